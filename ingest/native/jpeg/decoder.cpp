#include "jpeg/decoder.h"

#include "jpeg/color.h"
#include "jpeg/scan.h"

namespace ingest::jpeg {
namespace {

size_t divided_up(size_t dividend, size_t divisor) { return (dividend + divisor - 1) / divisor; }

// The levels of one component in the last two rows of MCUs, which is all that a row of pixels can depend on.
struct Plane {
    size_t block_side = 0;
    size_t mcu_height = 0, mcu_width = 0, row_bytes = 0;
    Buffer levels;
    BlockPair factors;
    BlockPair blocks[2][2];  // Two MCUs side by side, by rows of blocks.

    uint8_t* row(size_t y) const { return levels.data() + (y & (2 * mcu_height - 1)) * row_bytes; }
};

// The work on one part of one file.
class PartDecoder {
public:
    PartDecoder(const Header& header, const ComponentTables* tables, const Part& part, size_t channels, uint8_t* out)
        : header_(header),
          part_(part),
          channels_(channels),
          out_(out),
          plane_count_(channels == 1 ? 1 : header.component_count),
          mcus_across_(divided_up(header.width, 8 * header.components[0].across)),
          mcus_down_(divided_up(header.height, 8 * header.components[0].down)),
          scan_(header, tables, mcus_across_ * mcus_down_) {
        size_planes();
        choose_mcus();
        for (size_t index = 0; index < plane_count_; ++index) prepare(planes_[index], header.components[index]);
    }

    template <class Instructions>
    INLINE void run(Instructions instructions) {
        size_t y = part_.top;
        for (size_t mcu_row = first_row_; mcu_row < stop_row_; ++mcu_row) {
            scan_.skip_to(mcu_row * mcus_across_ + first_column_);
            for (size_t column = 0; column < column_count_; column += 2) {
                for (size_t mcu = 0; mcu < std::min<size_t>(column_count_ - column, 2); ++mcu) read_mcu(mcu);
                for (size_t index = 0; index < plane_count_; ++index) transform(instructions, index, mcu_row, column);
            }
            // The last row of pixels may need colour from the next row of MCUs.
            const size_t ready = (mcu_row + 1) * planes_[0].mcu_height - (mcu_row + 1 < stop_row_);
            for (; y < std::min(ready, part_.top + part_.height); ++y) write_row(instructions, y);
        }
        if (stop_row_ == mcus_down_) scan_.skip_to(mcus_across_ * mcus_down_);
    }

private:
    void size_planes() {
        const Component& luma = header_.components[0];
        for (size_t index = 0; index < plane_count_; ++index) {
            Plane& plane = planes_[index];
            // At a smaller scale, colour that is halved both ways is shrunk less, and then needs no interpolation.
            plane.block_side = 8 / part_.shrink * (index && luma.down == 2 && part_.shrink > 1 ? 2 : 1);
            plane.mcu_height = plane.block_side * header_.components[index].down;
            plane.mcu_width = plane.block_side * header_.components[index].across;
        }
        is_narrow_ = plane_count_ > 1 && planes_[1].mcu_width < planes_[0].mcu_width;
        is_short_ = plane_count_ > 1 && planes_[1].mcu_height < planes_[0].mcu_height;
        half_height_ = divided_up(header_.height, 2 * part_.shrink);
        half_width_ = divided_up(header_.width, 2 * part_.shrink);
        interpolates_ = half_width_ > 2 && part_.shrink < 8;  // Otherwise libjpeg repeats each sample.
    }

    // Where colour is interpolated, the pixels next to the part are needed too.
    void choose_mcus() {
        const Plane& luma = planes_[0];
        first_row_ = (part_.top - std::min<size_t>(part_.top, is_short_)) / luma.mcu_height;
        stop_row_ = std::min(divided_up(part_.top + part_.height + is_short_, luma.mcu_height), mcus_down_);
        first_column_ = (part_.left - std::min<size_t>(part_.left, is_narrow_)) / luma.mcu_width;
        column_count_ =
            std::min(divided_up(part_.left + part_.width + is_narrow_, luma.mcu_width), mcus_across_) - first_column_;
        const size_t room = column_count_ * luma.mcu_width + 4 * kGroup;
        blended_.resize(room / 2);
        for (auto& row : widened_) row.resize(room / 2);
        pixels_.resize(room * channels_);
    }

    void prepare(Plane& plane, const Component& component) const {
        plane.row_bytes = (column_count_ + 1) * plane.mcu_width + kGroup;
        plane.levels = Buffer::of_size(2 * plane.mcu_height * plane.row_bytes);
        for (size_t position = 0; position < 64; ++position)
            plane.factors.values[kPlaces[position]] = plane.factors.values[kPlaces[position] + 8] =
                component.factors[position];
    }

    // `mcu` is 0 or 1. The blocks of a component that is not wanted are read too, but never transformed.
    INLINE void read_mcu(size_t mcu) {
        scan_.read_mcu([&](size_t index, size_t row, size_t column) {
            const size_t block = mcu * header_.components[index].across + column;
            return planes_[index].blocks[row][block / 2].values + block % 2 * 8;
        });
    }

    template <class Instructions>
    INLINE void transform(Instructions instructions, size_t index, size_t mcu_row, size_t mcu_column) {
        Plane& plane = planes_[index];
        const size_t side = plane.block_side;
        for (size_t row = 0; row < header_.components[index].down; ++row)
            for (size_t pair = 0; pair < header_.components[index].across; ++pair) {
                uint8_t* const out =
                    plane.row(mcu_row * plane.mcu_height + row * side) + mcu_column * plane.mcu_width + pair * 2 * side;
                BlockPair& blocks = plane.blocks[row][pair];
                if (side == 8) inverse_dct<8>(instructions, blocks, plane.factors, out, plane.row_bytes);
                else if (side == 4) inverse_dct<4>(instructions, blocks, plane.factors, out, plane.row_bytes);
                else if (side == 2) inverse_dct<2>(instructions, blocks, plane.factors, out, plane.row_bytes);
                else inverse_dct<1>(instructions, blocks, plane.factors, out, plane.row_bytes);
            }
    }

    // Each row of colour serves two rows of pixels. The upper one leans to the row above, and the lower one below.
    size_t next_nearest_row(size_t y) const {
        return y % 2 ? std::min(y / 2 + 1, half_height_ - 1) : std::max<size_t>(y / 2, 1) - 1;
    }

    // A colour component's level at each pixel of row `y`, from the first decoded column on.
    INLINE const uint8_t* colour_row(size_t index, size_t y) {
        const Plane& plane = planes_[index];
        if (!is_narrow_) return plane.row(y);
        const size_t near = is_short_ ? y / 2 : y;
        const size_t far = is_short_ && interpolates_ ? next_nearest_row(y) : near;
        const size_t count = std::min(column_count_ * plane.mcu_width, half_width_ - first_column_ * plane.mcu_width);
        uint16_t *const own = blended_.data() + 1, *const pairs = widened_[index - 1].data();
        blend_rows(plane.row(near), plane.row(far), own, count);
        own[-1] = own[0], own[count] = own[count - 1];
        widen_row(own, own - interpolates_, own + interpolates_, is_short_ ? 8 : 4, is_short_ ? 7 : 8, pairs, count);
        return reinterpret_cast<const uint8_t*>(pairs);
    }

    template <class Instructions>
    INLINE void write_row(Instructions instructions, size_t y) {
        const size_t left = part_.left - first_column_ * planes_[0].mcu_width, width = part_.width;
        const uint8_t* const lumas = planes_[0].row(y) + left;
        uint8_t* const pixels = pixels_.data();
        if (plane_count_ > 1) {
            const uint8_t *const blues = colour_row(1, y) + left, *const reds = colour_row(2, y) + left;
            if (channels_ == 3) convert_row<3>(instructions, lumas, blues, reds, pixels, width);
            else convert_row<4>(instructions, lumas, blues, reds, pixels, width);
        } else if (channels_ > 1) {
            channels_ == 3 ? spread_grey<3>(lumas, pixels, width) : spread_grey<4>(lumas, pixels, width);
        }
        std::memcpy(out_ + (y - part_.top) * width * channels_, channels_ == 1 ? lumas : pixels, width * channels_);
    }

    const Header& header_;
    const Part part_;
    const size_t channels_;
    uint8_t* const out_;
    const size_t plane_count_, mcus_across_, mcus_down_;
    Scan scan_;
    Plane planes_[kMaxComponents];
    bool is_narrow_, is_short_, interpolates_;  // About the colour planes, as against the luma plane.
    size_t half_height_, half_width_;
    size_t first_row_, stop_row_, first_column_, column_count_;  // The MCUs that are transformed.
    std::vector<uint16_t> blended_, widened_[2];
    std::vector<uint8_t> pixels_;
};

}  // namespace

bool Decoder::decode(const Header& header, const Part& part, size_t channels, uint8_t* out) {
    ComponentTables tables[kMaxComponents];
    for (size_t index = 0; index < header.component_count; ++index) {
        const Component &own = header.components[index], &before = header.components[index ? index - 1 : 0];
        HuffmanTable &dc = tables_[2 * index], &ac = tables_[2 * index + 1];
        // The two colour components usually have the same tables, and one copy takes less of the cache.
        if (index && own.dc_codes.begin == before.dc_codes.begin && own.ac_codes.begin == before.ac_codes.begin)
            tables[index] = tables[index - 1];
        else if (dc.build(own.dc_codes, false) && ac.build(own.ac_codes, true)) tables[index] = {&dc, &ac};
        else return false;
    }
    try {
        PartDecoder decoder(header, tables, part, channels, out);
        with_best_instructions([&](auto instructions) INLINE { decoder.run(instructions); });
        return true;
    } catch (const Irregular&) {
        return false;
    }
}

}  // namespace ingest::jpeg

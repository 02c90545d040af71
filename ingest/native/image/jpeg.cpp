#include "image/jpeg.h"

#include "core/buffer.h"

namespace ingest::image {
namespace {

constexpr uint8_t kMarker = 0xFF, kStartOfImage = 0xD8, kEndOfImage = 0xD9, kStartOfScan = 0xDA;
// These start the frames of sequential and progressive files, with Huffman or arithmetic coding.
constexpr uint8_t kFrameCodes[] = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA};

// The segment that gives the precision, the sides and the components. It is empty if the file has none.
Bytes frame_header(Bytes file) {
    for (const uint8_t* at = file.begin + 2; file.end - at >= 4 && at[0] == kMarker;) {
        const uint8_t code = at[1];
        const size_t size = code == kMarker ? 1 : 2 + (at[2] << 8 | at[3]);  // A marker may follow padding.
        if (size > static_cast<size_t>(file.end - at)) break;
        if (std::count(std::begin(kFrameCodes), std::end(kFrameCodes), code) && size >= 4) return {at + 4, at + size};
        at += size;
    }
    return {};
}

// The layouts that encoders write, for which shrinking while decoding is well tried. A sampling byte holds a
// component's horizontal factor in its high half and its vertical factor in its low half.
bool has_usual_sampling(Bytes frame) {
    if (frame.size() < 6 || frame.size() < 6 + 3u * frame.begin[5] || frame.begin[0] != 8) return false;
    const size_t components = frame.begin[5];
    auto sampling = [&](size_t component) { return frame.begin[7 + 3 * component]; };
    if (components != 3 && components != 4) return components == 1;
    const uint8_t luma = sampling(0), chroma = sampling(1);
    if (sampling(2) != chroma || (components == 4 && sampling(3) != luma)) return false;
    if (chroma == 0x11 && luma != 0x11) return luma == 0x21 || luma == 0x22 || luma == 0x12 || luma == 0x41;
    return chroma == luma || (luma == 0x22 && (chroma == 0x12 || chroma == 0x21));
}

// Only halves, quarters and eighths have vector code. Nothing is shrunk to less than the output, or than 8 pixels.
unsigned shrink_for(const Recipe& recipe, Sides box) {
    if (!recipe.size || recipe.filter == Filter::nearest) return 1;
    const size_t room = std::min(box.height / std::max<size_t>(recipe.size->height, 8),
                                 box.width / std::max<size_t>(recipe.size->width, 8));
    return room >= 8 ? 8 : room >= 4 ? 4 : room >= 2 ? 2 : 1;
}

// Converts a row in place. JPEG files hold inverted inks, so 255 is no ink.
void convert_cmyk(uint8_t* row, size_t width, size_t channels) {
    for (size_t x = 0; x < width; ++x) {
        const uint8_t* inks = row + 4 * x;
        auto level = [&](size_t channel) { return uint8_t(inks[3] - ((255 - inks[channel]) * inks[3] >> 8)); };
        const uint8_t color[] = {level(0), level(1), level(2), 255};
        // Grey has the weights of BT.601, out of 2**14.
        if (channels == 1) row[x] = (4899 * color[0] + 9617 * color[1] + 1868 * color[2] + 8192) >> 14;
        else std::memcpy(row + channels * x, color, channels);
    }
}

}  // namespace

std::optional<Sides> jpeg_sides(const Libjpeg& library, Bytes file) {
    if (file.size() < 3 || file.begin[0] != kMarker || file.begin[1] != kStartOfImage) return std::nullopt;
    if (!has_usual_sampling(frame_header(file))) return std::nullopt;
    try {
        JpegReader reader(library);
        reader.read_header(file);
        if (!reader.has_warned()) return Sides{reader.info().height, reader.info().width};
    } catch (const JpegError&) {
    }
    return std::nullopt;
}

bool is_whole_jpeg(Bytes file) {
    for (size_t at = file.size(); at-- > 1;)
        if (file.begin[at - 1] == kMarker && (file.begin[at] == kEndOfImage || file.begin[at] == kStartOfScan))
            return file.begin[at] == kEndOfImage;
    return false;
}

void decode_jpeg(const Libjpeg& library, Bytes file, Sides sides, const Recipe& recipe, const Draw& draw,
                 RowWriter& writer, uint8_t* out) {
    JpegReader reader(library);
    reader.read_header(file);
    const Decompressor& info = reader.info();
    if (!(Sides{info.height, info.width} == sides)) throw JpegError{"its size is not the one that was given"};
    const unsigned shrink = shrink_for(recipe, draw.box.sides);
    const Extent rows{draw.box.top, draw.box.sides.height, shrink}, columns{draw.box.left, draw.box.sides.width, shrink};
    const bool is_cmyk = info.stored_space == ColorSpace::cmyk || info.stored_space == ColorSpace::ycck;
    const size_t channels = recipe.channels;
    const ColorSpace wanted = channels == 1 ? ColorSpace::grey : channels == 3 ? ColorSpace::rgb : ColorSpace::rgba;
    reader.start(is_cmyk ? ColorSpace::cmyk : wanted, shrink);
    // Everything below relies on these sides to stay inside its buffers.
    if (info.output_width != Extent{0, sides.width, shrink}.count() ||
        info.output_height != Extent{0, sides.height, shrink}.count())
        throw JpegError{"it cannot be decoded at a smaller scale"};

    // Subsampled colour is blended with its neighbours. With this margin, the box looks as it does in the whole picture.
    constexpr size_t kMargin = 4;
    unsigned left = columns.first() - std::min(columns.first(), kMargin);
    unsigned width = std::min<size_t>(columns.first() + columns.count() + kMargin, info.output_width) - left;
    reader.keep_columns(left, width);

    // The rows above the box are still Huffman-decoded, since a JPEG file has no index. Those below it are never read.
    const size_t row_bytes = size_t{width} * (is_cmyk ? 4 : channels);
    const Buffer pixels = Buffer::of_size(row_bytes * rows.count() + kPadding);
    std::vector<uint8_t*> starts(rows.count());
    for (size_t y = 0; y < starts.size(); ++y) starts[y] = pixels.data() + y * row_bytes;
    const bool reads_to_end = rows.first() + rows.count() == info.output_height;
    if (rows.first()) reader.skip_rows(rows.first());
    reader.read_rows(starts.data(), starts.size());
    if (reads_to_end) reader.finish();
    if ((!reads_to_end || reader.has_warned()) && !is_whole_jpeg(file)) throw JpegError{"it has no end"};

    if (is_cmyk)
        for (uint8_t* row : starts) convert_cmyk(row, width, channels);
    const uint8_t* corner = pixels.data() + (columns.first() - left) * channels;
    render(recipe, {corner, row_bytes, false, rows, columns}, draw.mirrored, writer, out);
}

}  // namespace ingest::image

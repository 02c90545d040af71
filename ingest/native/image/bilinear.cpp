// Plain bilinear resizing. `Image(size=)` has always given these pixels, so nothing here may change a result.
// Levels have 8 bits of fraction. All sums run along whole rows, so compilers turn them into vector code.
#include <algorithm>

#include "core/avx2.h"
#include "image/render.h"

namespace ingest::image {
namespace {

// The two neighbours of a sample, and the second one's weight out of 65536.
struct Sample {
    size_t first, second;
    uint16_t weight;
};

Sample sample_at(const Extent& extent, size_t index, size_t wanted) {
    const size_t last = extent.count() - 1;
    const double at = std::clamp(extent.middle(index, wanted) - 0.5, 0.0, double(last));
    const auto first = static_cast<size_t>(at);
    return {first, std::min(first + 1, last), static_cast<uint16_t>((at - first) * 65535)};
}

inline uint16_t part_of(uint16_t level, uint16_t weight) { return uint32_t{level} * weight >> 16; }

// The 1 makes up for the fractions that the two products drop.
inline uint16_t blend(uint16_t first, uint16_t second, uint16_t weight, uint16_t rest) {
    return part_of(first, rest) + part_of(second, weight) + 1;
}

void blend_rows(const uint8_t* __restrict upper, const uint8_t* __restrict lower, const uint16_t* __restrict weights,
                uint16_t* __restrict out, size_t size) {
    const uint16_t weight = weights[0], rest = weights[1];
    for (size_t i = 0; i < size; ++i) out[i] = blend(upper[i] << 8, lower[i] << 8, weight, rest);
}

void blend_columns(const uint16_t* __restrict left, const uint16_t* __restrict right,
                   const uint16_t* __restrict weights, uint8_t* __restrict out, size_t size) {
    for (size_t i = 0; i < size; ++i) out[i] = uint16_t(blend(left[i], right[i], weights[i], ~weights[i]) + 128) >> 8;
}

INLINE inline void blend_all(const Resizing& job) {
    const Region& from = job.from;
    const Sides wanted = job.to;
    const size_t channels = job.channels, from_row = from.columns.count() * channels, to_row = wanted.width * channels;
    std::vector<uint8_t> finished(to_row);
    std::vector<Sample> columns(wanted.width);
    std::vector<uint16_t> weights(to_row), row(from_row + kMaxChannels), left(to_row + kMaxChannels), right(left);
    for (size_t x = 0; x < wanted.width; ++x) {
        const Sample sample = sample_at(from.columns, job.column_at(x), wanted.width);
        columns[x] = {sample.first * channels, sample.second * channels, sample.weight};
        std::fill_n(&weights[x * channels], channels, sample.weight);
    }
    for (size_t y = 0; y < wanted.height; ++y) {
        const Sample sample = sample_at(from.rows, y, wanted.height);
        const uint16_t pair[] = {sample.weight, uint16_t(~sample.weight)};
        blend_rows(from.row<uint8_t>(sample.first), from.row<uint8_t>(sample.second), pair, row.data(), from_row);
        // Each copy moves four channels. What it writes past a pixel is overwritten by the next one.
        const uint16_t* levels = row.data();
        uint16_t *lefts = left.data(), *rights = right.data();
        for (const Sample& column : columns) {
            std::memcpy(lefts, levels + column.first, sizeof(uint16_t[kMaxChannels]));
            std::memcpy(rights, levels + column.second, sizeof(uint16_t[kMaxChannels]));
            lefts += channels, rights += channels;
        }
        blend_columns(left.data(), right.data(), weights.data(), finished.data(), to_row);
        job.writer.write(y, finished.data());
    }
}

}  // namespace

void resize_bilinear(const Resizing& job) {
    with_best_instructions([&](Portable) INLINE { blend_all(job); });
}

}  // namespace ingest::image

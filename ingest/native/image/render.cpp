#include "image/render.h"

#include <algorithm>

namespace ingest::image {
namespace {

size_t nearest(const Extent& extent, size_t index, size_t wanted) {
    return std::min(static_cast<size_t>(extent.middle(index, wanted)), extent.count() - 1);
}

template <class Level, size_t kChannels>
void pick_pixels(const Resizing& job) {
    std::vector<size_t> columns(job.to.width);
    bool is_in_order = true;
    for (size_t x = 0; x < job.to.width; ++x) {
        columns[x] = nearest(job.from.columns, job.column_at(x), job.to.width) * kChannels;
        is_in_order &= columns[x] == x * kChannels;
    }
    std::vector<Level> picked(job.to.width * kChannels);
    for (size_t y = 0; y < job.to.height; ++y) {
        const Level* const row = job.from.row<Level>(nearest(job.from.rows, y, job.to.height));
        Level* next = picked.data();
        if (!is_in_order)
            for (const size_t column : columns)
                std::memcpy(next, row + column, sizeof(Level[kChannels])), next += kChannels;
        job.writer.write(y, is_in_order ? row : picked.data());
    }
}

template <class Level>
void pick_pixels(const Resizing& job) {
    if (job.channels == 1) pick_pixels<Level, 1>(job);
    else if (job.channels == 3) pick_pixels<Level, 3>(job);
    else pick_pixels<Level, 4>(job);
}

}  // namespace

void resize_nearest(const Resizing& job) {
    job.from.is_16_bit ? pick_pixels<uint16_t>(job) : pick_pixels<uint8_t>(job);
}

void render(const Recipe& recipe, const Region& region, bool mirrored, RowWriter& writer, uint8_t* out) {
    const Sides box{region.rows.length, region.columns.length};
    const Resizing job{region, recipe.size.value_or(box), recipe.channels, mirrored, writer};
    writer.start(out, job.to);
    if (recipe.filter == Filter::nearest || job.to == box) resize_nearest(job);
    else if (recipe.filter == Filter::bilinear && !recipe.antialias && !region.is_16_bit) resize_bilinear(job);
    else resize_filtered(job, recipe.filter, recipe.antialias);
}

}  // namespace ingest::image

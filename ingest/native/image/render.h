// Resizes, mirrors, transposes and normalises decoded pixels into their place in a batch, one row at a time.
#pragma once

#include "image/recipe.h"

namespace ingest::image {

// Where a box lies along one side of a picture that may have been shrunk while it was decoded.
struct Extent {
    size_t start, length;  // In pixels of the full picture.
    size_t shrink;

    // The decoded pixels that the box touches.
    size_t first() const { return start / shrink; }
    size_t count() const { return (start + length + shrink - 1) / shrink - first(); }

    // The width of one of `wanted` output pixels, and where the middle of one lies. Both are in decoded pixels, counted
    // from the edge of the first.
    double step(size_t wanted) const { return length / (double(wanted) * shrink); }
    double middle(size_t index, size_t wanted) const {
        return (index + 0.5) * length / (double(wanted) * shrink) + double(start % shrink) / shrink;
    }
};

// The decoded pixels that a box touches, with their channels interleaved.
struct Region {
    const uint8_t* pixels;
    size_t row_bytes;
    bool is_16_bit;
    Extent rows, columns;

    template <class Level>
    const Level* row(size_t index) const { return reinterpret_cast<const Level*>(pixels + index * row_bytes); }
};

// Stores rows of interleaved levels in the layout and type that a recipe asks for.
class RowWriter {
public:
    explicit RowWriter(const Recipe& recipe);

    void start(uint8_t* out, Sides sides) { out_ = out, sides_ = sides; }
    void write(size_t y, const uint8_t* levels) const;
    void write(size_t y, const uint16_t* levels) const;

private:
    template <class To, class Level, class Convert>
    void scatter(size_t y, const Level* levels, Convert convert) const;
    template <class To>
    void look_up(size_t y, const uint8_t* levels) const;

    const Recipe& recipe_;
    std::vector<uint8_t> table_;  // For each channel, the output for each of the 256 levels.
    uint8_t* out_ = nullptr;
    Sides sides_{};
};

// What every resizer is given.
struct Resizing {
    const Region& from;
    Sides to;
    size_t channels;
    bool mirrored;
    const RowWriter& writer;

    // The column of the unmirrored result that the output's column `x` shows.
    size_t column_at(size_t x) const { return mirrored ? to.width - 1 - x : x; }
};

void resize_nearest(const Resizing& job);
// It blends the two nearest pixels along each side, as tf.image.resize does. It takes 8-bit levels only.
void resize_bilinear(const Resizing& job);
// With `antialias`, the filter widens as the picture shrinks, so that every pixel counts.
void resize_filtered(const Resizing& job, Filter filter, bool antialias);

// Writes `recipe.output_bytes` bytes to `out`. `writer` was made for `recipe`.
void render(const Recipe& recipe, const Region& region, bool mirrored, RowWriter& writer, uint8_t* out);

}  // namespace ingest::image

// Bilinear resizing of 8-bit pictures, sampled where tf.image.resize samples, and rounded to the nearest level.
#pragma once

#include "core/bytes.h"

namespace ingest {

struct Sides {
    size_t height, width;
};

// Pixels have 1 to 4 channels, and no side is 0. `from` may have been shrunk by `shrink` from a picture of the sides
// `whole`, so that its last row and column reach past the picture's edge.
void resize(const uint8_t* from, Sides whole, size_t shrink, uint8_t* to, Sides wanted, size_t channels);

inline size_t shrunk(size_t size, size_t shrink) { return (size + shrink - 1) / shrink; }

}  // namespace ingest

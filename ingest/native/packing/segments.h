// Copying stretches of tokens into packs, and numbering them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/buffer.h"

namespace ingest::packing {

// The stretches of `values`, whose items are `width` bytes wide, end to end. Throws std::out_of_range for a stretch
// that does not lie inside them.
Buffer gather(Bytes values, size_t width, const int64_t* starts, const int64_t* sizes, size_t count);

struct Numbering {
    Buffer segment_ids, positions;  // An int32 for each token of each pack, which is 0 in padding.
};

// `packs` gives each segment's pack, and ascends from the first pack to the last. Throws std::out_of_range if it skips
// a pack, or if the segments of one are longer than `length`.
Numbering number_tokens(const int64_t* packs, const int64_t* sizes, size_t count, size_t length);

}  // namespace ingest::packing

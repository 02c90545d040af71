#include "packing/segments.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace ingest::packing {

Buffer gather(Bytes values, size_t width, const int64_t* starts, const int64_t* sizes, size_t count) {
    const uint64_t items = width ? values.size() / width : 0;
    size_t total = 0;
    for (size_t i = 0; i < count; ++i) {
        const uint64_t start = starts[i], size = sizes[i];
        if (start > items || size > items - start) throw std::out_of_range("a stretch must lie inside the values");
        total += size;
    }
    Buffer gathered = Buffer::of_size(total * width);
    uint8_t* out = gathered.data();
    for (size_t i = 0; i < count; ++i) out = std::copy_n(values.begin + starts[i] * width, sizes[i] * width, out);
    return gathered;
}

Numbering number_tokens(const int64_t* packs, const int64_t* sizes, size_t count, size_t length) {
    if (length > INT32_MAX) throw std::out_of_range("a pack is too long");
    size_t pack_count = count > 0;
    for (size_t i = 1; i < count; ++i) {
        const uint64_t step = static_cast<uint64_t>(packs[i]) - static_cast<uint64_t>(packs[i - 1]);
        if (step > 1) throw std::out_of_range("the packs must ascend one by one");
        pack_count += step;
    }
    Numbering made{Buffer::of_size(4 * pack_count * length), Buffer::of_size(4 * pack_count * length)};
    int32_t *ids = made.segment_ids.as<int32_t>(), *positions = made.positions.as<int32_t>();
    for (size_t first = 0, i = 0; i < count; first = i) {
        size_t room = length;
        for (; i < count && packs[i] == packs[first]; ++i) {
            const uint64_t size = sizes[i];
            if (size > room) throw std::out_of_range("the segments must fit their pack");
            ids = std::fill_n(ids, size, static_cast<int32_t>(i - first + 1));
            std::iota(positions, positions + size, 0);
            positions += size, room -= size;
        }
        ids = std::fill_n(ids, room, 0);
        positions = std::fill_n(positions, room, 0);
    }
    return made;
}

}  // namespace ingest::packing

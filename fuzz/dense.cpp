// Fuzzes the view of an Arrow column as a NumPy array. The input chooses a valid, sliced column.
#include "arrow/dense.h"

#include <string>

#include "checks.h"

using namespace ingest;
using namespace ingest::arrow;

namespace {

std::string sized(const std::string& text) {
    const int32_t size = text.size();
    return std::string(reinterpret_cast<const char*>(&size), 4) + text;
}

std::string tensor_metadata(size_t size) {
    return std::string("\2\0\0\0", 4) + sized("ARROW:extension:name") + sized("arrow.fixed_shape_tensor") +
           sized("ARROW:extension:metadata") + sized("{\"shape\":[1," + std::to_string(size) + "]}");
}

// One level of nesting: a fixed-size list or, at the end, the numbers.
struct Level {
    std::string format, metadata;
    CSchema schema{}, *child_schema;
    CArray array{}, *child_array;
    const void* buffers[2] = {};
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    Choices choices{{data, data + size}};
    std::vector<Level> levels(1 + choices.below(4));
    const size_t type = choices.below(5), width = "\0\1\2\4\10"[type];
    size_t length = choices.below(20), first = 0, count = length;
    for (Level& level : levels) {
        level.array.length = length, level.array.offset = choices.below(10), level.array.buffers = level.buffers;
        length += level.array.offset, first += level.array.offset;
        level.format = "bCsfl"[type];
        if (&level != &levels.back()) {
            const size_t list_size = choices.below(12);
            length *= list_size, first *= list_size, count *= list_size;
            level.format = "+w:" + std::to_string(list_size);
            if (choices.below(2)) level.schema.metadata = (level.metadata = tensor_metadata(list_size)).data();
            level.schema.children = &(level.child_schema = &(&level + 1)->schema);
            level.array.children = &(level.child_array = &(&level + 1)->array);
        }
        level.schema.format = level.format.c_str();
    }
    Buffer values = Buffer::of_size(width ? length * width : (length + 7) / 8);
    for (size_t i = 0; i < values.size(); ++i) values.data()[i] = i * 37 >> 2;
    const uint8_t* const stored = values.data();
    levels.back().buffers[1] = stored;
    const SharedBuffer shared = choices.below(2) ? share(std::move(values)) : nullptr;

    const auto dense = dense_column(levels[0].schema, levels[0].array);
    if (!dense) return require(!count || (!shared && count * width > 64 << 10)), 0;
    size_t listed = 1;
    for (const size_t side : dense->shape) listed *= side;
    require(listed == count && (dense->owner == shared) == (shared && width));
    if (width) require(std::memcmp(dense->data, stored + first * width, count * width) == 0);
    for (size_t i = 0; !width && i < count; ++i)
        require(dense->data[i] == (stored[(first + i) / 8] >> (first + i) % 8 & 1));
    return 0;
}

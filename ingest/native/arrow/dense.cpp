#include "arrow/dense.h"

#include <cstdlib>

namespace ingest::arrow {
namespace {

// Copying this much without the GIL takes about as long as asking pyarrow about a buffer with the GIL.
constexpr size_t kMaxCopiedBytes = 64 << 10;
constexpr size_t kMaxRank = 32;

struct NumberFormat {
    std::string_view format;
    NumberKind kind;
    size_t width;
};

constexpr NumberFormat kNumberFormats[] = {
    {"l", NumberKind::integer, 8}, {"i", NumberKind::integer, 4}, {"s", NumberKind::integer, 2},
    {"c", NumberKind::integer, 1}, {"L", NumberKind::natural, 8}, {"I", NumberKind::natural, 4},
    {"S", NumberKind::natural, 2}, {"C", NumberKind::natural, 1}, {"g", NumberKind::real, 8},
    {"f", NumberKind::real, 4},    {"e", NumberKind::real, 2},    {"b", NumberKind::boolean, 1},
};

// Metadata is an int32 count of pairs, and then each key and value after its int32 length.
std::optional<std::string_view> metadata_value(const CSchema& field, std::string_view wanted) {
    if (!field.metadata) return std::nullopt;
    const char* at = field.metadata;
    auto next_size = [&] { return load<int32_t>(reinterpret_cast<const uint8_t*>(std::exchange(at, at + 4))); };
    auto next_text = [&] {
        const size_t size = next_size();
        return std::string_view(std::exchange(at, at + size), size);
    };
    for (int32_t pairs = next_size(); pairs > 0; --pairs) {
        const std::string_view key = next_text(), value = next_text();
        if (key == wanted) return value;
    }
    return std::nullopt;
}

// Appends the sizes from a tensor type's JSON, which Arrow writes as {"shape":[2,3],...}.
bool append_tensor_shape(std::string_view json, std::vector<size_t>& shape) {
    constexpr std::string_view kStart = "{\"shape\":[";
    if (json.substr(0, kStart.size()) != kStart || json.find(']') == json.npos) return false;
    for (size_t at = kStart.size() - 1; json[at] != ']'; at = json.find_first_of(",]", at + 1))
        if (json[at + 1] != ']') shape.push_back(std::strtoull(&json[at + 1], nullptr, 10));
    return true;
}

bool may_have_nulls(const CArray& array) { return array.null_count && (!array.buffer_count || array.buffers[0]); }

}  // namespace

std::optional<Dense> dense_column(const CSchema& whole_field, const CArray& column) {
    const CSchema* field = &whole_field;
    const CArray* array = &column;
    std::vector<size_t> shape{static_cast<size_t>(column.length)};
    size_t first = column.offset, count = column.length;
    while (std::strncmp(field->format, "+w:", 3) == 0) {
        const size_t size = std::strtoull(field->format + 3, nullptr, 10);
        const auto extension = metadata_value(*field, "ARROW:extension:name");
        if (may_have_nulls(*array)) return std::nullopt;
        if (!extension) shape.push_back(size);
        else if (extension != "arrow.fixed_shape_tensor" ||
                 !append_tensor_shape(metadata_value(*field, "ARROW:extension:metadata").value_or(""), shape))
            return std::nullopt;
        field = field->children[0], array = array->children[0];
        first = first * size + array->offset, count *= size;
    }
    const auto number = std::find_if(std::begin(kNumberFormats), std::end(kNumberFormats),
                                     [&](const NumberFormat& each) { return each.format == field->format; });
    if (number == std::end(kNumberFormats) || field->dictionary || metadata_value(*field, "ARROW:extension:name") ||
        may_have_nulls(*array) || !count || shape.size() > kMaxRank)
        return std::nullopt;

    const auto* values = static_cast<const uint8_t*>(array->buffers[1]);
    Buffer copy;
    if (number->kind == NumberKind::boolean) {
        copy = Buffer::of_size(count);
        for (size_t i = 0; i < count; ++i) copy.data()[i] = values[(first + i) / 8] >> (first + i) % 8 & 1;
    } else {
        const Bytes bytes{values + first * number->width, values + (first + count) * number->width};
        if (SharedBuffer owner = find_shared(bytes))
            return Dense{number->kind, number->width, shape, const_cast<uint8_t*>(bytes.begin), std::move(owner)};
        if (bytes.size() > kMaxCopiedBytes) return std::nullopt;
        copy.append(bytes);
    }
    const SharedBuffer owner = share(std::move(copy));
    return Dense{number->kind, number->width, shape, owner->data(), owner};
}

}  // namespace ingest::arrow

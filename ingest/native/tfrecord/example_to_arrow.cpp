#include "core/half.h"
#include "tfrecord/example.h"

namespace ingest::example {
namespace {

template <class To>
Buffer narrowed(const Buffer& ints) {
    return arrow::converted<int64_t>(ints, [](int64_t value) { return static_cast<To>(value); });
}

// The parser has checked that every value fits the narrower type.
Buffer numbers_of(Buffer values, const ColumnSpec& spec) {
    if (spec.width == spec.parsed_width()) return values;
    if (spec.is_half()) return arrow::converted<float>(values, to_half);
    switch (spec.width) {
        case 0: return arrow::packed_bits<int64_t>(values);
        case 1: return narrowed<uint8_t>(values);
        case 2: return narrowed<uint16_t>(values);
        default: return narrowed<uint32_t>(values);
    }
}

arrow::Array values_of(Column& column, const ColumnSpec& spec, size_t items) {
    if (spec.kind == Kind::none) return arrow::nulls(spec.count < 0 ? 0 : items * spec.count);
    if (spec.kind == Kind::bytes)
        return arrow::strings(std::move(column.byte_offsets), std::move(column.values), spec.width == 8);
    const size_t count = column.values.size() / spec.parsed_width();
    return arrow::primitives(count, numbers_of(std::move(column.values), spec));
}

}  // namespace

arrow::Array to_arrow(Column column, const ColumnSpec& spec, size_t rows) {
    const size_t items = spec.steps ? column.row_offsets.as<int64_t>()[rows] : rows * spec.keys.size();
    arrow::Array array = values_of(column, spec, items);
    if (spec.count < 0) array = arrow::lists(std::move(column.item_offsets), std::move(array));
    for (size_t depth = spec.list_sizes.size(); depth-- > 0;) {
        size_t length = items;
        for (size_t outer = 0; outer < depth; ++outer) length *= spec.list_sizes[outer];
        array = arrow::fixed_size_lists(length, std::move(array));
    }
    array.set_nulls(column.null_items);
    if (spec.stacked) return arrow::fixed_size_lists(rows, std::move(array));
    if (!spec.steps) return array;
    array = arrow::lists(std::move(column.row_offsets), std::move(array));
    array.set_nulls(column.null_rows);
    return array;
}

}  // namespace ingest::example

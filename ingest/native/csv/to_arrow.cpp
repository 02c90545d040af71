#include "core/half.h"
#include "csv/csv.h"

namespace ingest::csv {
namespace {

arrow::Array values_of(Column& column, const ColumnSpec& spec, size_t count) {
    const ValueType& type = spec.type;
    if (type.family == Family::null) return arrow::nulls(count);
    if (type.family >= Family::text)
        return arrow::strings(std::move(column.offsets), std::move(column.values), spec.large);
    if (type.family == Family::boolean) return arrow::primitives(count, arrow::packed_bits<uint8_t>(column.values));
    if (type.is_half()) return arrow::primitives(count, arrow::converted<double>(column.values, to_half));
    return arrow::primitives(count, std::move(column.values));
}

}  // namespace

arrow::Array to_arrow(Column column, const ColumnSpec& spec, size_t rows) {
    arrow::Array values = values_of(column, spec, rows * spec.count);
    values.set_nulls(column.nulls);
    return spec.is_list ? arrow::fixed_size_lists(rows, std::move(values)) : std::move(values);
}

}  // namespace ingest::csv

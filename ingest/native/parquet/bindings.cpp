#include <nanobind/stl/tuple.h>

#include <stdexcept>

#include "core/python.h"
#include "parquet/metadata.h"
#include "parquet/thrift.h"
#include "parquet/transpose.h"

namespace ingest::parquet {
namespace {

template <class Work>
auto on_valid_metadata(Work work) {
    try {
        return work();
    } catch (const thrift::Malformed&) {
        throw nb::value_error("it cannot be parsed");
    }
}

template <class Record>
nb::object to_numbers(const std::vector<Record>& records) {
    Buffer buffer;
    for (const Record& record : records) buffer.push(record);
    return to_array<int64_t>(std::move(buffer));
}

nb::tuple footer_of(const Input<uint8_t>& data) {
    const Footer footer = on_valid_metadata([&] { return without_gil([&] { return read_footer(bytes_of(data)); }); });
    return nb::make_tuple(to_bytes(footer.schema.view()), to_bytes(footer.arrow_schema.view()),
                          to_bytes(footer.writer.view()), footer.rows, footer.is_encrypted,
                          to_numbers(footer.group_rows), to_numbers(footer.chunks));
}

nb::list schema_of(const Input<uint8_t>& data) {
    nb::list elements;
    for (const SchemaElement& each : on_valid_metadata([&] { return read_schema(bytes_of(data)); }))
        elements.append(
            nb::make_tuple(to_bytes(each.encoded.view()), each.type, each.type_length, each.repetition, each.children));
    return elements;
}

using Column = std::tuple<Input<uint8_t>, std::optional<Input<uint8_t>>, size_t>;

nb::object rows_of(const std::vector<size_t>& widths, const std::vector<Column>& columns, size_t count) {
    if (widths.size() != columns.size()) throw std::invalid_argument("each column needs its width");
    std::vector<ColumnView> views;
    for (const auto& [values, validity, offset] : columns) {
        if ((offset + count) * widths[views.size()] > values.size() || (validity && offset + count > validity->size() * 8))
            throw std::out_of_range("a column is too short");
        views.push_back({values.data(), validity ? validity->data() : nullptr, offset});
    }
    return to_array<uint8_t>(without_gil([&] { return to_rows(widths, views, count); }));
}

nb::list columns_of(const std::vector<size_t>& widths, const std::vector<bool>& may_be_null,
                    const std::vector<Input<uint8_t>>& pieces, const Input<int64_t>& owners, const Input<int64_t>& picks) {
    if (widths.size() != may_be_null.size() || owners.size() != picks.size())
        throw std::invalid_argument("the lengths differ");
    auto columns = without_gil([&] {
        const size_t stride = row_size(widths);
        std::vector<const uint8_t*> rows(picks.size());
        for (size_t i = 0; i < rows.size(); ++i) {
            const Input<uint8_t>& piece = pieces.at(static_cast<size_t>(owners.data()[i]));
            const auto row = static_cast<uint64_t>(picks.data()[i]);
            if (row > UINT32_MAX || (row + 1) * stride > piece.size()) throw std::out_of_range("no such row");
            rows[i] = piece.data() + row * stride;
        }
        return to_columns(widths, may_be_null, rows);
    });
    nb::list result;
    for (PickedColumn& column : columns) {
        nb::object validity = column.validity.size() ? to_array<uint8_t>(std::move(column.validity)) : nb::none();
        result.append(nb::make_tuple(validity, to_array<uint8_t>(std::move(column.values))));
    }
    return result;
}

void bind(nb::module_& module) {
    module.def("read_footer", footer_of);
    module.def("read_schema", schema_of);
    module.def("read_offset_index", [](const Input<uint8_t>& data) {
        return to_numbers(on_valid_metadata([&] { return read_offset_index(bytes_of(data)); }));
    });
    module.def("read_page_headers", [](const Input<uint8_t>& data) {
        const Pages found = read_page_headers(bytes_of(data));
        return nb::make_tuple(to_numbers(found.pages), found.ends_in_damage);
    });
    module.def("count_row_starts", [](const Input<uint8_t>& body, int64_t values, int level_bits) {
        const RowStarts starts = on_valid_metadata([&] { return count_row_starts(bytes_of(body), values, level_bits); });
        return nb::make_tuple(starts.count, starts.starts_with_one);
    });
    module.def("to_rows", rows_of);
    module.def("to_columns", columns_of);
}

const Submodule submodule("parquet", bind);

}  // namespace
}  // namespace ingest::parquet

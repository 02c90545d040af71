#include <nanobind/stl/tuple.h>

#include <stdexcept>

#include "core/python.h"
#include "parquet/metadata.h"
#include "parquet/thrift.h"
#include "parquet/gather.h"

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
    return to_array<uint8_t>(without_gil([&] { return transpose(widths, views, count); }));
}

// Row `rows[i]` of piece `owners[i]`, for each i.
struct Picks {
    Picks(const Input<int64_t>& owners, const Input<int64_t>& rows) : owners(owners.data()), rows(rows.data()), size(rows.size()) {
        if (owners.size() != size) throw std::invalid_argument("each row needs its piece");
    }

    // The row of pick `i`, checked against the number of rows that its piece has.
    size_t row(size_t i, size_t count) const {
        if (static_cast<uint64_t>(rows[i]) >= count) throw std::out_of_range("no such row");
        return static_cast<size_t>(rows[i]);
    }

    const int64_t *owners, *rows;
    size_t size;
};

arrow::ExportedColumns fixed_of(const std::vector<size_t>& widths, const std::vector<bool>& may_be_null,
                                const std::vector<Input<uint8_t>>& pieces, const Input<int64_t>& owners,
                                const Input<int64_t>& numbers) {
    if (widths.empty() || widths.size() != may_be_null.size()) throw std::invalid_argument("each column needs its width");
    const Picks picks(owners, numbers);
    return without_gil([&] {
        const size_t stride = row_size(widths);
        std::vector<size_t> counts;
        for (const auto& piece : pieces) counts.push_back(piece.size() / stride);
        std::vector<const uint8_t*> rows(picks.size);
        for (size_t i = 0; i < picks.size; ++i) {
            const size_t row = picks.row(i, counts.at(picks.owners[i]));
            rows[i] = pieces[picks.owners[i]].data() + row * stride;
        }
        return arrow::ExportedColumns(gather_fixed(widths, may_be_null, rows));
    });
}

nb::tuple sequences_of(size_t item_width, const std::vector<Input<uint8_t>>& values,
                       const std::vector<Input<int64_t>>& offsets, const Input<int64_t>& owners,
                       const Input<int64_t>& numbers) {
    if (!item_width || values.size() != offsets.size()) throw std::invalid_argument("each piece needs its offsets");
    const Picks picks(owners, numbers);
    Sequences gathered = without_gil([&] {
        struct View {
            const uint8_t* values;
            const int64_t* offsets;
            size_t items, rows;
        };
        std::vector<View> views;
        for (size_t piece = 0; piece < values.size(); ++piece)
            views.push_back({values[piece].data(), offsets[piece].data(), values[piece].size() / item_width,
                             std::max<size_t>(offsets[piece].size(), 1) - 1});
        std::vector<Bytes> rows(picks.size);
        for (size_t i = 0; i < picks.size; ++i) {
            const View& view = views.at(picks.owners[i]);
            const size_t row = picks.row(i, view.rows);
            const uint64_t start = view.offsets[row], stop = view.offsets[row + 1];
            if (start > stop || stop > view.items) throw std::out_of_range("offsets must ascend inside the values");
            rows[i] = {view.values + start * item_width, view.values + stop * item_width};
        }
        return gather_sequences(item_width, rows);
    });
    return nb::make_tuple(to_array<uint8_t>(std::move(gathered.values)), to_array<int64_t>(std::move(gathered.offsets)));
}

nb::object validity_of(const std::vector<std::optional<Input<bool>>>& is_null, const Input<int64_t>& owners,
                       const Input<int64_t>& numbers) {
    const Picks picks(owners, numbers);
    return to_array<uint8_t>(without_gil([&] {
        Buffer is_valid = Buffer::of_size(picks.size);
        for (size_t i = 0; i < picks.size; ++i) {
            const auto& flags = is_null.at(picks.owners[i]);
            is_valid.data()[i] = !flags || !flags->data()[picks.row(i, flags->size())];
        }
        return arrow::packed_bits<uint8_t>(is_valid);
    }));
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
    module.def("transpose", rows_of);
    module.def("gather_fixed", fixed_of);
    module.def("gather_sequences", sequences_of);
    module.def("gather_validity", validity_of);
}

const Submodule submodule("parquet", bind);

}  // namespace
}  // namespace ingest::parquet

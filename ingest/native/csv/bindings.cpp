#include <nanobind/stl/pair.h>

#include "csv/csv.h"
#include "core/python.h"

namespace ingest {
namespace {

using namespace csv;
using Indexes = std::optional<Input<int64_t>>;

int character(const std::string& text) { return text.empty() ? kNone : static_cast<uint8_t>(text[0]); }

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void make_dialect(Dialect* self, const std::string& delimiter, const std::string& quote, const std::string& escape,
                  bool trim, bool lone_return, Blank blank, const std::string& comment, Escapes escapes,
                  bool keeps_return, size_t least_blanks, size_t watched_width) {
    const std::string long_delimiter = delimiter.size() > 1 ? delimiter : "";
    new (self) Dialect{
        character(delimiter), character(quote), character(escape), trim,         lone_return, blank, comment, escapes,
        keeps_return,         long_delimiter,   least_blanks,      watched_width};
}

void make_notation(Notation* self, const std::string& decimal, const std::string& thousands,
                   std::optional<bool> day_first, std::optional<std::vector<std::string>> null_values,
                   bool is_from_postgres, bool refuses_null_mark) {
    new (self) Notation{decimal.c_str()[0],     thousands.c_str()[0], day_first,
                        std::move(null_values), is_from_postgres,     refuses_null_mark};
}

void make_layout(Layout* self, size_t width, size_t spare, std::vector<int32_t> sources, const std::string& header) {
    new (self) Layout{width, spare, std::move(sources), header};
}

void make_spec(ColumnSpec* self, Family family, size_t width, int digits, int scale, size_t count, bool nullable,
               bool inferred, const std::vector<nb::bytes>& fill, bool is_list, bool large) {
    const bool is_number = family == Family::integer || family == Family::natural || family == Family::real;
    if (width > (is_number ? 8 : 16) || (width & (width - 1)) || digits > 38 || !count ||
        (family == Family::real && width < 4) || (!width && family != Family::null && family < Family::text) ||
        (family >= Family::date && width > 8) || (fill.size() > 1 && fill.size() != count))
        throw nb::value_error("no such column type");
    ColumnSpec spec{{family, width, digits, scale}, count, nullable, inferred, {}, is_list, large};
    for (const nb::bytes& value : fill) {
        if (family < Family::text && value.size() != width) throw nb::value_error("a fill value has the wrong width");
        spec.fill.push_back(to_string(value));
    }
    new (self) ColumnSpec(std::move(spec));
}

nb::tuple frame_rows(const Input<uint8_t>& data, size_t start, size_t stop, bool last, size_t longest,
                     const Dialect& dialect) {
    const Bytes bytes = framable(data);
    auto framed =
        without_gil([&] { return frame(bytes, std::min(start, bytes.size()), stop, last, longest, dialect); });
    return nb::make_tuple(to_array<uint32_t>(std::move(framed.spans)), framed.damaged, framed.next, framed.needed);
}

nb::list split_row(const nb::bytes& row, const Dialect& dialect, size_t most) {
    const std::string padded = to_string(row) + std::string(kPadding, 0);
    const auto* begin = reinterpret_cast<const uint8_t*>(padded.data());
    most = std::min(most, row.size() + 1);
    std::vector<Cell> cells(most + kSpareCells);
    std::vector<uint8_t> scratch(padded.size());
    uint8_t* free = scratch.data();
    cells.resize(std::min(splitter_for(dialect)({begin, begin + row.size()}, dialect, cells.data(), most, free), most));
    nb::list texts;
    for (const Cell& cell : cells) texts.append(to_bytes(cell.bytes().view()));
    return texts;
}

Table table_of(const Rows& rows, const Dialect& dialect, const std::vector<Layout>& layouts,
               const Indexes& layout_of_row) {
    if (layout_of_row && layout_of_row->size() != rows.rows.size()) throw nb::value_error("each row needs a layout");
    return {rows.rows, dialect, layouts, layout_of_row ? layout_of_row->data() : nullptr};
}

// The settings of a schema, converted from Python once.
struct Parser {
    Dialect dialect;
    std::vector<ColumnSpec> specs;
    Notation notation;
};

nb::tuple parse_rows(const Parser& parser, const Rows& rows, const std::vector<const Layout*>& given_layouts,
                     const Indexes& layout_of_row) {
    Parsed parsed;
    auto columns = without_gil([&] {
        std::vector<Layout> layouts;
        for (const Layout* layout : given_layouts) {
            if (!layout) throw nb::value_error("a layout is missing");
            layouts.push_back(*layout);
        }
        parsed = parse(table_of(rows, parser.dialect, layouts, layout_of_row), parser.specs, parser.notation);
        std::vector<arrow::Array> arrays;
        for (size_t i = 0; i < parser.specs.size(); ++i)
            arrays.push_back(to_arrow(std::move(parsed.columns[i]), parser.specs[i], rows.rows.size()));
        return arrow::ExportedColumns(std::move(arrays));
    });
    nb::list faults;
    for (const Fault& fault : parsed.faults) faults.append(nb::make_tuple(fault.row, fault.problem, fault.slot));
    return nb::make_tuple(std::move(columns), faults);
}

nb::tuple observe_rows(const Rows& rows, const Dialect& dialect, const Layout& layout, const Notation& notation) {
    const std::vector<Layout> layouts{layout};
    auto observed = without_gil([&] { return observe(table_of(rows, dialect, layouts, {}), notation); });
    return nb::make_tuple(to_array<int64_t>(std::move(observed.counts)),
                          to_array<int64_t>(std::move(observed.first_rows)));
}

template <class Enum>
void bind_enum(nb::module_& module, const char* name, std::initializer_list<const char*> members) {
    nb::enum_<Enum> bound(module, name, nb::is_arithmetic());
    int value = 0;
    for (const char* member : members) bound.value(member, static_cast<Enum>(value++));
}

void bind(nb::module_& module) {
    using namespace nb::literals;
    bind_enum<Blank>(module, "Blank", {"NONE", "SPACES", "DELIMITERS"});
    bind_enum<Damage>(module, "Damage", {"OPEN_QUOTE", "TEXT_AFTER_QUOTE", "TOO_LONG", "JOINED_LINES"});
    bind_enum<Escapes>(module, "Escapes", {"PLAIN", "SPARK", "POSTGRES", "MYSQL"});
    bind_enum<Problem>(module, "Problem", {"CELL_COUNT", "EMPTY", "BAD_VALUE", "NOT_TEXT", "ABSENT", "NULL_MARK"});
    bind_enum<Family>(module, "Family",
                      {"NULL", "BOOLEAN", "INTEGER", "NATURAL", "DECIMAL", "REAL", "DATE", "TIME", "TIMESTAMP", "ZONED",
                       "TEXT", "BINARY"});
    bind_enum<Kind>(module, "Kind", {"EMPTY",          "NULL_WORD", "NULL_MARK",     "NOT_FINITE",
                                     "NATURAL",        "NEGATIVE",  "LONG_NATURAL",  "LONG_NEGATIVE",
                                     "HUGE",           "REAL",      "BOOLEAN",       "DATE",
                                     "TIME",           "FINE_TIME", "TIMESTAMP",     "DISTANT_TIMESTAMP",
                                     "FINE_TIMESTAMP", "ZONED",     "DISTANT_ZONED", "FINE_ZONED",
                                     "CODE",           "TEXT",      "NOT_TEXT"});
    nb::class_<Dialect>(module, "Dialect")
        .def("__init__", make_dialect, "delimiter"_a, "quote"_a, "escape"_a, "trim"_a, "lone_return"_a, "blank"_a,
             "comment"_a, "escapes"_a = Escapes::plain, "keeps_return"_a = false, "least_blanks"_a = 0,
             "watched_width"_a = 0);
    nb::class_<Notation>(module, "Notation")
        .def("__init__", make_notation, "decimal"_a, "thousands"_a, "day_first"_a.none(), "null_values"_a.none(),
             "is_from_postgres"_a, "refuses_null_mark"_a);
    nb::class_<Layout>(module, "Layout").def("__init__", make_layout);
    nb::class_<ColumnSpec>(module, "ColumnSpec").def("__init__", make_spec);
    module.def("frame", frame_rows);
    module.def("count_lines", [](const Input<uint8_t>& data, bool lone_return) {
        return without_gil([&] { return count_lines(bytes_of(data), lone_return); });
    });
    module.def("split", split_row);
    nb::class_<Parser>(module, "Parser")
        .def(nb::init<Dialect, std::vector<ColumnSpec>, Notation>())
        .def("parse", parse_rows, "rows"_a, "layouts"_a, "layout_of_row"_a.none());
    module.def("observe", observe_rows);
}

const Submodule submodule("csv", bind);

}  // namespace
}  // namespace ingest

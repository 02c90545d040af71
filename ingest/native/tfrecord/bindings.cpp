#include <nanobind/stl/tuple.h>

#include "tfrecord/example.h"
#include "core/python.h"
#include "tfrecord/framing.h"

namespace ingest {
namespace {

using example::ColumnSpec;
using example::Kind;

nb::tuple frame_records(const Input<uint8_t>& data, size_t start, size_t stop, bool last, uint64_t longest) {
    const Bytes bytes = framable(data);
    auto framed = without_gil([&] { return tfrecord::frame(bytes, std::min(start, bytes.size()), stop, last, longest); });
    nb::list damaged;
    for (const auto& span : framed.damaged) damaged.append(nb::make_tuple(span.row, span.damage, span.length));
    return nb::make_tuple(to_array<uint32_t>(std::move(framed.spans)), damaged, framed.next, framed.needed);
}

// A file's path, size and time of change, and the offset and size of a range of it.
using RangeTuple = std::tuple<nb::bytes, uint64_t, double, uint64_t, uint32_t>;

std::vector<FileRange> end_to_end(const std::vector<RangeTuple>& given) {
    std::vector<FileRange> ranges;
    uint64_t base = 0;
    for (const auto& [path, file_size, modified, offset, size] : given) {
        ranges.push_back({{{path.c_str(), path.size()}, file_size, modified}, offset, size, static_cast<uint32_t>(base)});
        if ((base += size) > UINT32_MAX) throw nb::value_error("at most 4 GiB can be framed at once");
    }
    return ranges;
}

nb::object frame_in_files(const std::vector<RangeTuple>& given, uint64_t longest) {
    const std::vector<FileRange> ranges = end_to_end(given);
    Buffer spans;
    without_gil([&] {
        FileReader reader;
        for (const FileRange& each : ranges)
            tfrecord::frame_in_file(reader, each.file, each.offset, each.size, each.base, longest, spans);
        reader.finish();
    });
    return to_array<uint32_t>(std::move(spans));
}

Piece piece_in_files(const std::vector<RangeTuple>& ranges, const Input<uint32_t>& spans) {
    return {{}, spans, end_to_end(ranges), tfrecord::is_whole_record};
}

bool is_valid(const ColumnSpec& spec) {
    const size_t width = spec.width, fills = spec.stacked ? spec.keys.size() : spec.count;
    size_t listed = 1;
    for (const size_t size : spec.list_sizes) listed *= size;
    for (const std::string& value : spec.fill)
        if (spec.parsed_width() && value.size() != spec.parsed_width()) return false;
    if (spec.stacked ? spec.keys.empty() || spec.steps || spec.count != 1 || spec.nullable : spec.keys.size() != 1)
        return false;
    if (width > 8 || (width & (width - 1)) || (spec.kind == Kind::floats && width < 2)) return false;
    if (spec.converts_ints && spec.kind != Kind::floats && spec.kind != Kind::bytes) return false;
    return (spec.fill.size() == 1 || spec.fill.size() == fills) &&
           (spec.count < 0 ? spec.list_sizes.empty() : listed == static_cast<size_t>(spec.count));
}

void make_spec(ColumnSpec* self, std::vector<std::string> keys, Kind kind, size_t width, bool stacked, bool steps,
               int64_t count, std::vector<size_t> list_sizes, bool required, bool nullable,
               const std::vector<nb::bytes>& fill, bool text, bool converts_ints, int64_t least, int64_t most) {
    ColumnSpec spec{std::move(keys), kind,     width, stacked, steps,         count, std::move(list_sizes),
                    required,        nullable, {},    text,    converts_ints, least, most};
    for (const nb::bytes& value : fill) spec.fill.emplace_back(value.c_str(), value.size());
    if (!is_valid(spec)) throw nb::value_error("no such column type");
    new (self) ColumnSpec(std::move(spec));
}

// The columns of a schema, converted from Python once.
struct ExampleParser {
    std::vector<ColumnSpec> specs;
    bool closed;
};

nb::tuple parse_examples(const ExampleParser& parser, const Rows& rows) {
    example::Parsed parsed;
    auto columns = without_gil([&] {
        parsed = example::parse(rows.rows, parser.specs, parser.closed, rows.unread_rows());
        const size_t kept = rows.rows.size() - parsed.faults.size();
        std::vector<arrow::Array> arrays;
        for (size_t i = 0; i < parser.specs.size(); ++i)
            arrays.push_back(example::to_arrow(std::move(parsed.columns[i]), parser.specs[i], kept));
        return arrow::ExportedColumns(std::move(arrays));
    });
    nb::list faults;
    for (const auto& fault : parsed.faults)
        faults.append(nb::make_tuple(fault.row, fault.problem, fault.key, fault.column, fault.found));
    return nb::make_tuple(std::move(columns), faults);
}

nb::tuple observe_examples(const Rows& rows, size_t most_features) {
    const auto observed = without_gil([&] { return example::observe(rows.rows, most_features); });
    nb::list features;
    for (const auto& seen : observed.features)
        features.append(nb::make_tuple(seen.key, seen.steps, seen.first_row, seen.single, seen.text));
    return nb::make_tuple(features, observed.malformed, observed.foreign);
}

void bind(nb::module_& module) {
    using example::Problem;
    using tfrecord::Damage;
    using namespace nb::literals;
    nb::enum_<Damage>(module, "Damage")
        .value("LENGTH_CHECKSUM", Damage::length_checksum)
        .value("PAYLOAD_CHECKSUM", Damage::payload_checksum)
        .value("TOO_LONG", Damage::too_long)
        .value("CUT_HEADER", Damage::cut_header)
        .value("CUT_PAYLOAD", Damage::cut_payload);
    nb::enum_<Kind>(module, "Kind")
        .value("NONE", Kind::none)
        .value("BYTES", Kind::bytes)
        .value("FLOATS", Kind::floats)
        .value("INTS", Kind::ints);
    nb::enum_<Problem>(module, "Problem")
        .value("MALFORMED", Problem::malformed)
        .value("ABSENT", Problem::absent)
        .value("WRONG_KIND", Problem::wrong_kind)
        .value("WRONG_COUNT", Problem::wrong_count)
        .value("OUT_OF_RANGE", Problem::out_of_range)
        .value("NOT_TEXT", Problem::not_text)
        .value("MISPLACED", Problem::misplaced)
        .value("UNSEEN", Problem::unseen);
    nb::class_<ColumnSpec>(module, "ColumnSpec")
        .def("__init__", make_spec, "keys"_a, "kind"_a, "width"_a, "stacked"_a, "steps"_a, "count"_a, "list_sizes"_a,
             "required"_a, "nullable"_a, "fill"_a, "text"_a, "converts_ints"_a, "least"_a, "most"_a);
    nb::class_<ExampleParser>(module, "ExampleParser")
        .def(nb::init<std::vector<ColumnSpec>, bool>())
        .def("parse", parse_examples);
    module.def("frame_records", frame_records);
    module.def("frame_in_files", frame_in_files);
    module.def("piece_in_files", piece_in_files);
    module.def("find_record_header", [](const Input<uint8_t>& data, size_t start) {
        return without_gil([&] { return tfrecord::find_header(bytes_of(data), start); });
    });
    module.def("observe_examples", observe_examples);
}

const Submodule submodule("tfrecord", bind);

}  // namespace
}  // namespace ingest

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

void make_spec(ColumnSpec* self, const std::string& key, Kind kind, bool steps, int64_t count, bool required,
               const std::vector<nb::bytes>& fill, bool text, int64_t least, int64_t most) {
    ColumnSpec spec{key, kind, steps, count, required, {}, text, least, most};
    const size_t width = kind == Kind::ints ? 8 : kind == Kind::floats ? 4 : 0;
    for (const nb::bytes& value : fill) {
        if (width && value.size() != width) throw nb::value_error("a fill value has the wrong width");
        spec.fill.emplace_back(value.c_str(), value.size());
    }
    if (fill.size() != 1 && static_cast<int64_t>(fill.size()) != count) throw nb::value_error("wrong fill count");
    new (self) ColumnSpec(std::move(spec));
}

nb::object indexes(Buffer&& buffer) { return buffer.size() ? to_array<int64_t>(std::move(buffer)) : nb::none(); }

nb::tuple parse_examples(const Rows& rows, const std::vector<ColumnSpec>& specs, bool closed) {
    auto parsed = without_gil([&] { return example::parse(rows.rows, specs, closed); });
    nb::list columns, faults;
    for (auto& column : parsed.columns)
        columns.append(nb::make_tuple(to_array<uint8_t>(std::move(column.values)),
                                      indexes(std::move(column.byte_offsets)), indexes(std::move(column.item_offsets)),
                                      indexes(std::move(column.row_offsets)), indexes(std::move(column.absent_items)),
                                      indexes(std::move(column.absent_rows))));
    for (const auto& fault : parsed.faults)
        faults.append(nb::make_tuple(fault.row, fault.problem, fault.key, fault.column, fault.found));
    return nb::make_tuple(columns, faults);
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
        .def("__init__", make_spec, "key"_a, "kind"_a, "steps"_a, "count"_a, "required"_a, "fill"_a, "text"_a,
             "least"_a, "most"_a);
    module.def("frame_records", frame_records);
    module.def("find_record_header", [](const Input<uint8_t>& data, size_t start) {
        return without_gil([&] { return tfrecord::find_header(bytes_of(data), start); });
    });
    module.def("parse_examples", parse_examples);
    module.def("observe_examples", observe_examples);
}

const Submodule submodule("tfrecord", bind);

}  // namespace
}  // namespace ingest

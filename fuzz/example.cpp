// The Example parser: no input may break a bound or leave buffers that Arrow would misread.
#include "tfrecord/example.h"

#include "checks.h"

using namespace ingest;
using namespace ingest::example;

namespace {

// `width` is as in ColumnSpec. A key that starts with "t" is text, and an absent item is null or, in a stack, filled.
ColumnSpec spec(std::vector<std::string> keys, Kind kind, size_t width, int64_t count = 1, bool steps = false) {
    ColumnSpec spec;
    spec.stacked = keys.size() > 1, spec.nullable = !spec.stacked, spec.text = keys[0][0] == 't';
    spec.keys = std::move(keys), spec.kind = kind, spec.width = width, spec.count = count, spec.steps = steps;
    spec.converts_ints = spec.stacked && kind != Kind::ints;
    spec.fill.assign(spec.keys.size(), std::string(kind == Kind::bytes ? 3 : spec.parsed_width(), 0));
    if (count > 1) spec.list_sizes = {1, static_cast<size_t>(count)};
    if (kind == Kind::ints && width < 8) spec.least = 0, spec.most = width ? 255 : 1;
    return spec;
}

const std::vector<ColumnSpec> kColumns{
    spec({"i"}, Kind::ints, 8),         spec({"n"}, Kind::ints, 1),
    spec({"f"}, Kind::floats, 4),       spec({"b"}, Kind::bytes, 8),
    spec({"t"}, Kind::bytes, 4, -1),    spec({"pair"}, Kind::floats, 2, 2),
    spec({"ints"}, Kind::ints, 8, -1),  spec({"a_long_name_with_1_in_the_middle"}, Kind::ints, 8),
    spec({"none"}, Kind::none, 4),      spec({"steps_i"}, Kind::ints, 8, -1, true),
    spec({"steps_b"}, Kind::bytes, 4, 1, true),
};

// Each of these is also parsed alone, so that what one refuses does not hide the others.
const std::vector<ColumnSpec> kStacks{
    spec({"i", "n", "i"}, Kind::ints, 8), spec({"n", "absent"}, Kind::ints, 0), spec({"f", "i", "n"}, Kind::floats, 4),
    spec({"i", "f"}, Kind::floats, 8),    spec({"f", "n"}, Kind::floats, 2),    spec({"b", "i", "t"}, Kind::bytes, 8),
    spec({"t", "b"}, Kind::bytes, 4),
};

std::vector<Fault> checked_parse(const std::vector<Bytes>& rows, const std::vector<ColumnSpec>& specs, bool closed) {
    Parsed parsed = parse(rows, specs, closed);
    const size_t kept = rows.size() - parsed.faults.size();
    for (size_t i = 0; i < specs.size(); ++i)
        check_column(to_arrow(std::move(parsed.columns[i]), specs[i], kept), kept, specs[i].width);
    return parsed.faults;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* input, size_t size) {
    // The record lies among good rows and halves of itself, so that taking a bad row back is tried too.
    std::vector<uint8_t> padded(size + kPadding, 0x8A);
    std::copy_n(input, size, padded.begin());
    const uint8_t* begin = padded.data();
    std::vector<Bytes> rows;
    for (int i = 0; i < 3; ++i)
        rows.insert(rows.end(), {{begin, begin + size}, {begin, begin}, {begin, begin + size / 2}});

    checked_parse(rows, kColumns, true);
    checked_parse(rows, kColumns, false);
    checked_parse(rows, kStacks, false);
    checked_parse(rows, {kStacks[size % kStacks.size()]}, false);
    const Observed observed = observe(rows, 50);
    const std::vector<Fault> faults = checked_parse(rows, {}, false);
    if (observed.features.size() <= 50) require(faults.size() == observed.malformed.size());
    return 0;
}

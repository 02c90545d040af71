// The Example parser: no input may break a bound or leave buffers that Arrow would misread.
#include "tfrecord/example.h"

#include <cstdlib>

using namespace ingest;
using namespace ingest::example;

namespace {

void require(bool holds) {
    if (!holds) std::abort();
}

ColumnSpec spec(const char* key, Kind kind, bool steps, int64_t count, int64_t least = INT64_MIN, int64_t most = INT64_MAX) {
    const std::string fill(kind == Kind::floats ? 4 : 8, 'x');
    return {key, kind, steps, count, false, {fill}, *key == 't', least, kind == Kind::floats ? 0 : most};
}

const std::vector<ColumnSpec> kSpecs{
    spec("i", Kind::ints, false, 1),         spec("n", Kind::ints, false, 1, 0, 255),
    spec("f", Kind::floats, false, 1),       spec("b", Kind::bytes, false, 1),
    spec("t", Kind::bytes, false, -1),       spec("pair", Kind::floats, false, 2),
    spec("ints", Kind::ints, false, -1),     spec("a_long_name_with_1_in_the_middle", Kind::ints, false, 1),
    spec("none", Kind::none, false, 1),      spec("steps_i", Kind::ints, true, -1),
    spec("steps_b", Kind::bytes, true, 1),
};

// Checks `count` ranges, and gives the size of what they point into.
size_t last_offset(const Buffer& offsets, size_t count) {
    const int64_t* first = offsets.as<int64_t>();
    require(offsets.count<int64_t>() == count + 1 && first[0] == 0 && std::is_sorted(first, first + count + 1));
    return first[count];
}

void check_indexes(const Buffer& indexes, size_t size) {
    for (size_t i = 0; i < indexes.count<int64_t>(); ++i) require(indexes.as<uint64_t>()[i] < size);
}

Parsed checked_parse(const std::vector<Bytes>& rows, const std::vector<ColumnSpec>& specs, bool closed) {
    Parsed parsed = parse(rows, specs, closed);
    const size_t kept = rows.size() - parsed.faults.size();
    for (size_t i = 0; i < specs.size(); ++i) {
        const Column& column = parsed.columns[i];
        const size_t items = specs[i].steps ? last_offset(column.row_offsets, kept) : kept;
        const size_t values = specs[i].count < 0 ? last_offset(column.item_offsets, items) : items * specs[i].count;
        const size_t width = specs[i].kind == Kind::ints ? 8 : specs[i].kind == Kind::floats ? 4 : 0;
        const bool has_offsets = specs[i].kind == Kind::bytes;
        require(column.values.size() == (has_offsets ? last_offset(column.byte_offsets, values) : values * width));
        check_indexes(column.absent_items, items);
        check_indexes(column.absent_rows, kept);
    }
    return parsed;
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

    checked_parse(rows, kSpecs, true);
    checked_parse(rows, kSpecs, false);
    const Observed observed = observe(rows, 50);
    const Parsed unread = checked_parse(rows, {}, false);
    if (observed.features.size() <= 50) require(unread.faults.size() == observed.malformed.size());
    return 0;
}

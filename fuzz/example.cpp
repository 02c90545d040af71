// The Example parser: no input may break a bound or leave buffers that Arrow would misread.
#include "tfrecord/example.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

bool are_equal(const Buffer& a, const Buffer& b) {
    return std::equal(a.data(), a.data() + a.size(), b.data(), b.data() + b.size());
}

// Rows that are read from a file straight into their column must give what they give from memory.
void check_read_from_file(const std::vector<Bytes>& rows) {
    constexpr uint32_t kFraming = 4;
    static const int descriptor = memfd_create("rows", 0);
    ListedFile file{"/proc/self/fd/" + std::to_string(descriptor), 0, 0};
    std::vector<UnreadRow> unread;
    std::string bytes;
    for (const Bytes row : rows) {
        unread.push_back({&file, bytes.size(), static_cast<uint32_t>(row.size() + 2 * kFraming), [](Bytes) { return true; }});
        bytes.append(kFraming, '<').append(row.view()).append(kFraming, '>');
    }
    struct stat status;
    require(pwrite(descriptor, bytes.data(), bytes.size(), 0) > 0 && !fstat(descriptor, &status));
    file.size = status.st_size, file.modified = status.st_mtim.tv_sec + status.st_mtim.tv_nsec * 1e-9;

    const Parsed expected = parse(rows, kColumns, false);
    const Parsed read = parse(std::vector<Bytes>(rows.size()), kColumns, false, {unread, kFraming, kFraming});
    require(read.faults.size() == expected.faults.size());
    for (size_t i = 0; i < kColumns.size(); ++i) {
        require(are_equal(read.columns[i].values, expected.columns[i].values));
        require(are_equal(read.columns[i].byte_offsets, expected.columns[i].byte_offsets));
    }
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
    // The input's two halves follow one another too, as records with different layouts.
    const Bytes whole = rows[0], first = rows[2], second{first.end, whole.end};
    check_read_from_file({whole, whole, whole, first, first, second, second, first, whole, whole});
    const Observed observed = observe(rows, 50);
    const std::vector<Fault> faults = checked_parse(rows, {}, false);
    if (observed.features.size() <= 50) require(faults.size() == observed.malformed.size());
    return 0;
}

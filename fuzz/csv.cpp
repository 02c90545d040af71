// Fuzzes the CSV framer, splitter and parser. The first seven bytes choose the options, and the rest is the file.
#include "csv/csv.h"

#include <cmath>
#include <cstdlib>

#include "checks.h"

using namespace ingest;
using namespace ingest::csv;

namespace {

struct Row {
    size_t start, size;
    bool damaged;
    bool operator==(const Row& other) const {
        return start == other.start && size == other.size && damaged == other.damaged;
    }
};

// Frames a copy of exactly `size` bytes, so that a read past them is caught.
Framed frame_into(std::vector<Row>& rows, const uint8_t* data, size_t size, size_t start, size_t stop, bool last,
                  size_t longest, const Dialect& dialect) {
    const std::vector<uint8_t> copy(data, data + size);
    Framed framed = frame({copy.data(), copy.data() + size}, start, stop, last, longest, dialect);
    const size_t first = rows.size();
    for (size_t n = 0; n < framed.spans.count<Span>(); ++n)
        rows.push_back({framed.spans.as<Span>()[n].start, framed.spans.as<Span>()[n].size, false});
    for (const auto& each : framed.damaged) rows.at(first + each.first).damaged = true;
    return framed;
}

std::vector<Row> check_framing(const uint8_t* data, size_t size, size_t step, size_t longest, const Dialect& dialect) {
    std::vector<Row> whole, stepped;
    const Framed all = frame_into(whole, data, size, 0, size, true, longest, dialect);
    require(all.next == size && !all.needed);
    for (size_t n = 0; n < whole.size(); ++n) {
        require(whole[n].start + whole[n].size <= (n + 1 < whole.size() ? whole[n + 1].start : size));
        require(whole[n].size <= (whole[n].damaged ? 2 * longest + 4 : longest));
    }
    // The same rows when the data arrives bit by bit and is framed in blocks, each of which also stands alone.
    for (size_t at = 0, have = 0; at < size;) {
        const size_t first = stepped.size(), start = at, stop = at + step;
        for (bool needs = true; needs;) {
            const Framed part = frame_into(stepped, data, have, at, stop, have == size, longest, dialect);
            at = part.next;
            if ((needs = part.needed)) require(have < size), have = std::min(size, have + step);
        }
        std::vector<Row> alone;
        frame_into(alone, data + start, at - start, 0, at - start, true, longest, dialect);
        for (Row& row : alone) row.start += start;
        require(std::equal(alone.begin(), alone.end(), stepped.begin() + first, stepped.end()));
    }
    require(stepped == whole);
    return whole;
}

// Where both splitters apply, they must find the same cells.
void check_splitting(const std::vector<Bytes>& rows, const Dialect& dialect) {
    if (dialect.trim || dialect.has_long_delimiter()) return;
    for (const Bytes row : rows) {
        std::vector<Cell> usual(row.size() + 1 + kSpareCells), bytewise(usual.size());
        std::vector<uint8_t> scratch(2 * row.size() + kPadding);
        uint8_t* free = scratch.data();
        const size_t count = splitter_for(dialect)(row, dialect, usual.data(), row.size() + 1, free);
        require(count == split_bytewise(row, dialect, bytewise.data(), row.size() + 1, free));
        for (size_t n = 0; n < count; ++n) require(usual[n].bytes().view() == bytewise[n].bytes().view());
    }
}

// What is read as a float64 must be what the C library reads.
void check_real(Bytes text, double value) {
    const std::string copy(text.view());
    char* end;
    const double expected = std::strtod(copy.c_str(), &end);
    if (!copy.empty() && end == copy.c_str() + copy.size())
        require(std::isnan(value) ? std::isnan(expected) : value == expected);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < 7) return 0;
    const uint8_t style = data[0], marks = data[1], shape = data[2];
    const size_t longest = data[3] < 128 ? data[3] + 1 : 1 << 20, step = data[4] + 1 + size / 32, first_type = data[5];
    const uint8_t extras = data[6];
    data += 7, size -= 7;
    Dialect dialect{",;\t "[style & 3],    style & 4 ? kNone : '"', style & 8 ? '\\' : kNone,
                    (style & 16) != 0,     (style & 32) == 0,       static_cast<Blank>((style >> 6) % 3),
                    marks & 128 ? "#" : ""};
    Notation notation{".,\0."[marks & 3], "\0,. '\0\0\0" [marks >> 2 & 7], {}, {}};
    if (dialect.escape != kNone) dialect.escapes = static_cast<Escapes>(extras & 3);
    dialect.keeps_return = extras & 4;
    dialect.watched_width = extras & 8 ? 2 : 0;
    if (const size_t kind = extras >> 4 & 7; kind > 5) dialect.delimiter = ' ', dialect.least_blanks = kind - 5;
    else if (kind > 1) {
        constexpr const char* kLong[] = {"::", " | ", "\t\t", "\u00A7"};
        dialect.long_delimiter = kLong[kind - 2];
        dialect.delimiter = static_cast<uint8_t>(dialect.long_delimiter[0]);
    }
    notation.is_from_postgres = dialect.escapes == Escapes::postgres;
    notation.refuses_null_mark = extras & 128;
    if (marks & 32) notation.day_first = shape & 64;
    if (marks & 64) notation.null_values = {{"", "NA", shape & 128 ? "-9" : "?"}};

    // Each row has a buffer of its own, with no more padding than the kernel is promised.
    std::vector<std::vector<uint8_t>> buffers;
    std::vector<Bytes> rows;
    std::vector<int64_t> layout_of_row;
    for (const Row& row : check_framing(data, size, step, longest, dialect)) {
        auto& buffer = buffers.emplace_back(row.size + kPadding, style & 1 ? '"' : '7');
        std::copy_n(data + row.start, row.size, buffer.begin());
        rows.push_back({buffer.data(), buffer.data() + row.size});
        layout_of_row.push_back(rows.size() % 3 == 0);
    }
    check_splitting(rows, dialect);
    count_lines({data, data + size}, dialect.lone_return);

    constexpr ValueType kTypes[] = {{Family::real, 8},
                                    {Family::text},
                                    {Family::real, 4},
                                    {Family::integer, 8},
                                    {Family::integer, 1},
                                    {Family::natural, 8},
                                    {Family::natural, 2},
                                    {Family::boolean, 1},
                                    {Family::date, 4},
                                    {Family::date, 8},
                                    {Family::binary},
                                    {Family::time, 4, 0, 3},
                                    {Family::timestamp, 8, 0, 9},
                                    {Family::zoned, 8, 0, 6},
                                    {Family::null},
                                    {Family::real, 8, 5},
                                    {Family::decimal, 16, 38, 4}};
    const size_t columns = 1 + (shape & 3), count = 1 + (shape >> 2 & 1), width = columns * count;
    std::vector<ColumnSpec> specs;
    for (size_t n = 0; n < columns; ++n) {
        const ValueType type = kTypes[(first_type + n) % std::size(kTypes)];
        specs.push_back({type, count, (shape & 8) != 0, (shape & 16) != 0, {}, count > 1, size % 3 == 0});
        if (shape & 32) specs.back().fill.emplace_back(type.family < Family::text ? type.width : 20, 0);
    }
    std::vector<Layout> layouts(2, Layout{width, size % 2, {}, "a,b"});
    for (int32_t slot = 0; slot < static_cast<int32_t>(width); ++slot)
        layouts[0].sources.push_back(slot), layouts[1].sources.push_back(static_cast<int32_t>(width) - 2 - slot);
    const Table table{rows, dialect, layouts, layout_of_row.data()};
    observe(table, notation);
    Parsed parsed = parse(table, specs, notation);

    for (size_t n = 0; n < columns; ++n) {
        if (specs[n].type.family != Family::text) continue;
        const int64_t* offsets = parsed.columns[n].offsets.as<int64_t>();
        const uint8_t* values = parsed.columns[n].values.data();
        require(static_cast<size_t>(offsets[rows.size() * count]) == parsed.columns[n].values.size());
        for (size_t i = 0; i < rows.size() * count; ++i)
            require(is_utf8({values + offsets[i], values + offsets[i + 1]}));
    }
    if (width == 1 && first_type == 0 && !marks && !shape && !(style & 31) && !extras)
        for (size_t row = 0; row < rows.size(); ++row) {
            const auto is_of_row = [&](const Fault& fault) { return fault.row == row; };
            if (std::none_of(parsed.faults.begin(), parsed.faults.end(), is_of_row))
                check_real(rows[row], parsed.columns[0].values.as<double>()[row]);
        }
    for (size_t n = 0; n < columns; ++n) {
        const ValueType& type = specs[n].type;
        const size_t offset_width = specs[n].large ? 8 : 4;
        const size_t value_width = type.is_half() ? 2 : type.family == Family::boolean ? 0 : type.width;
        check_column(to_arrow(std::move(parsed.columns[n]), specs[n], rows.size()), rows.size(),
                     type.family >= Family::text ? offset_width : value_width);
    }
    return 0;
}

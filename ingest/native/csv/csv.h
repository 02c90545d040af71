// CSV and lines of text: framing rows, splitting them into cells, and cells to column buffers.
#pragma once

#include <algorithm>
#include <string>

#include "arrow/array.h"
#include "csv/values.h"

namespace ingest::csv {

constexpr int kNone = -1;  // for a character that a dialect does not have

// Which rows the framer leaves out: none, those of spaces, or also those of spaces and delimiters.
enum class Blank { none, spaces, delimiters };

// What the escape character does.
enum class Escapes {
    plain,     // It makes the next byte plain text.
    spark,     // It does so only inside quotes, and only for a quote or itself.
    postgres,  // It also spells control characters, as in \n, and a cell of \N is null.
    mysql,     // The same, with other letters.
};

struct Dialect {
    int delimiter = ',';  // or its first byte, if it is long
    int quote = '"';      // It only counts at the start of a cell, so `5" pipe` is plain text.
    int escape = kNone;
    bool trim = false;
    bool lone_return = true;  // whether a carriage return ends a row with no line feed after it
    Blank blank = Blank::spaces;
    std::string comment;
    Escapes escapes = Escapes::plain;
    bool keeps_return = false;   // without `lone_return`: whether one before a line feed is text too
    std::string long_delimiter;  // all its bytes, if it has several. None is a quote, an escape or a line break.
    size_t least_blanks = 0;     // if not 0, the delimiter is a run of blanks that is this long or holds a tab
    size_t watched_width = 0;    // if not 0, rows whose lines each have this many cells are reported

    bool is_space(uint8_t byte) const { return byte == ' ' || (byte == '\t' && byte != delimiter); }
    bool has_long_delimiter() const { return least_blanks || !long_delimiter.empty(); }
    bool marks_nulls() const { return escapes >= Escapes::postgres; }

    // The size of the delimiter that starts at `at`, which is before `end`, or 0 if none does.
    size_t delimiter_at(const uint8_t* at, const uint8_t* end) const {
        if (least_blanks) {
            const uint8_t* const stop = std::find_if(at, end, [](uint8_t byte) { return byte != ' ' && byte != '\t'; });
            return static_cast<size_t>(stop - at) >= least_blanks || std::find(at, stop, '\t') < stop ? stop - at : 0;
        }
        if (*at != delimiter || long_delimiter.empty()) return *at == delimiter;
        return Bytes{at, end}.view().substr(0, long_delimiter.size()) == long_delimiter ? long_delimiter.size() : 0;
    }
};

// `joined_lines` is only a suspicion: the row is whole, but stray quotes may have made it of several rows.
enum class Damage { open_quote, text_after_quote, too_long, joined_lines };

struct Framed {
    Buffer spans;  // one Span for each row and each damaged stretch, without its line break
    std::vector<std::pair<size_t, Damage>> damaged;
    size_t next = 0;    // where framing goes on
    size_t needed = 0;  // if not 0, `data` must be this long to go on
};

// The rows that start in [start, stop). `last` says that nothing follows `data`, which needs no padding.
// A quote that is not closed properly within `longest` bytes damages its row only to the end of its line.
Framed frame(Bytes data, size_t start, size_t stop, bool last, size_t longest, const Dialect& dialect);

size_t count_lines(Bytes data, bool lone_return);

// Without its quotes and escapes. kPadding readable bytes follow it.
struct Cell {
    const uint8_t* begin;
    uint32_t size;
    uint32_t quoted;

    Bytes bytes() const { return {begin, begin + size}; }
};

constexpr size_t kSpareCells = 66;

// The empty cell that stands for a database's \N begins here, which tells it from empty text.
inline constexpr uint8_t kNull[kPadding] = {};

// Splits a padded row into `cells`, and gives their number, or any number above `most` if there are more.
// `cells` has room for `most` + kSpareCells. Unescaped text goes to `scratch`, which has room for the row and padding.
using Split = size_t(Bytes row, const Dialect& dialect, Cell* cells, size_t most, uint8_t*& scratch);

// The fastest one for the dialect. It is chosen once, since short rows would feel a choice made for each.
Split* splitter_for(const Dialect& dialect);

// The one for long delimiters, and for escapes that are not plain.
Split split_bytewise;

// How the rows of one file map to the slots that are read.
struct Layout {
    size_t width = 0;
    size_t spare = 0;              // how many empty cells may follow
    std::vector<int32_t> sources;  // for each slot, its cell, or -1 where the file has none
    std::string header;            // as it is written
};

struct Table {
    const std::vector<Bytes>& rows;
    const Dialect& dialect;
    const std::vector<Layout>& layouts;
    const int64_t* layout_of_row;  // null where all rows have the first
};

// A column reads the next `count` slots of the layout.
struct ColumnSpec {
    ValueType type;
    size_t count = 1;
    bool nullable = false;
    bool inferred = false;          // whether to refuse what inference would have kept as text
    std::vector<std::string> fill;  // no default, or one, or `count`: each as the bytes of a value
    bool is_list = false;           // whether a row is a list of `count` values, and not one value
    bool large = false;             // whether text has 64-bit offsets
};

struct Column {
    Buffer values;
    Buffer offsets;  // int64, for text
    Buffer nulls;    // int64 indexes of values
};

enum class Problem { cell_count, empty, bad_value, not_text, absent, null_mark };

struct Fault {
    size_t row;
    Problem problem;
    size_t slot;
};

struct Parsed {
    std::vector<Column> columns;  // A bad row has its place in them too.
    std::vector<Fault> faults;    // at most one for each row
};

Parsed parse(const Table& table, const std::vector<ColumnSpec>& specs, const Notation& notation);

arrow::Array to_arrow(Column column, const ColumnSpec& spec, size_t rows);

struct Observed {
    Buffer counts;      // int64: for each slot and each Kind, how many cells
    Buffer first_rows;  // and the first row with one
};

// Rows with the wrong number of cells, and those that repeat their header, are passed over.
Observed observe(const Table& table, const Notation& notation);

}  // namespace ingest::csv

// Examples and SequenceExamples: their values as Arrow buffers, and what features they hold.
#pragma once

#include <array>
#include <string>

#include "arrow/array.h"
#include "files/unread_rows.h"

namespace ingest::example {

enum class Kind { none, bytes, floats, ints };  // numbered as the fields of Feature
enum Section { kContext, kLists };

// How to read one column. An "item" is one Feature message: a row's, one step's, or that of one key of a stack.
struct ColumnSpec {
    std::vector<std::string> keys;  // One key, unless `stacked`.
    Kind kind = Kind::none;
    size_t width = 0;      // The bytes of a number or of a string's offset in the Arrow array. Bools have 0.
    bool stacked = false;  // A row is a list with one value from each key.
    bool steps = false;    // A row is a feature list, with one item for each step.
    int64_t count = 1;     // The values in each item, or -1 for any number.
    std::vector<size_t> list_sizes;  // The nested fixed-size lists that an item is cut into, outermost first.
    bool required = false;           // An absent item is a fault.
    bool nullable = false;           // An absent item is null.
    std::vector<std::string> fill;   // The bytes of the values that replace an absent item. One stands for all.
    bool text = false;               // Bytes must be UTF-8.
    bool converts_ints = false;      // Ints are accepted too, and become floats or decimal text.
    int64_t least = INT64_MIN, most = INT64_MAX;  // The range of ints.

    // The bytes of each value while parsing. `to_arrow` narrows them afterwards.
    size_t parsed_width() const { return kind == Kind::ints ? 8 : kind == Kind::floats ? (width == 8 ? 8 : 4) : 0; }
    bool is_half() const { return kind == Kind::floats && width == 2; }
};

// All offsets and indexes are int64.
struct Column {
    Buffer values;
    Buffer byte_offsets;  // For bytes: where each value starts, and the end.
    Buffer item_offsets;  // For any count: the first value of each item, and the end.
    Buffer row_offsets;   // For steps: the first item of each row, and the end.
    Buffer null_items, null_rows;
};

enum class Problem { malformed, absent, wrong_kind, wrong_count, out_of_range, not_text, misplaced, unseen };

struct Fault {
    size_t row;
    Problem problem;
    std::string key;
    int64_t column;  // -1 where no column is at fault
    int64_t found;   // the kind, count or int that was found
};

struct Parsed {
    std::vector<Column> columns;  // rows with a fault are left out
    std::vector<Fault> faults;
};

// With `closed`, a feature that no column reads is a fault. Rows that are `unread` are empty in `rows`.
Parsed parse(const std::vector<Bytes>& rows, const std::vector<ColumnSpec>& specs, bool closed, UnreadRows unread = {});

arrow::Array to_arrow(Column column, const ColumnSpec& spec, size_t rows);

// What inference has seen of one feature.
struct Sighting {
    std::string key;
    bool steps = false;
    std::array<int64_t, 4> first_row{-1, -1, -1, -1};  // for each Kind
    bool single = true;                                // every item with a kind has one value
    bool text = true;                                  // all bytes are UTF-8 without NUL
};

struct Observed {
    std::vector<Sighting> features;  // stops growing just past `most_features`
    std::vector<size_t> malformed;
    std::vector<size_t> foreign;  // rows with unknown fields and no features
};

Observed observe(const std::vector<Bytes>& rows, size_t most_features);

}  // namespace ingest::example

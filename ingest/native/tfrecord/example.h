// Examples and SequenceExamples: their values as Arrow buffers, and what features they hold.
#pragma once

#include <array>
#include <string>

#include "core/buffer.h"

namespace ingest::example {

enum class Kind { none, bytes, floats, ints };  // numbered as the fields of Feature
enum Section { kContext, kLists };

// An item is one Feature message: a row's, or with `steps` one step of its feature list.
struct ColumnSpec {
    std::string key;
    Kind kind;
    bool steps;
    int64_t count;                  // values in each item, or -1 for any number
    bool required;                  // whether an absent item is a fault
    std::vector<std::string> fill;  // the bytes of each value that stands for an absent item, or of all
    bool text;
    int64_t least, most;  // the range of ints; for floats, `most` bounds the finite magnitudes if not 0
};

struct Column {
    Buffer values;
    Buffer byte_offsets, item_offsets, row_offsets;  // int64; used by bytes, any count, and steps
    Buffer absent_items, absent_rows;                // int64 indexes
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

// With `closed`, a feature that no column reads is a fault.
Parsed parse(const std::vector<Bytes>& rows, const std::vector<ColumnSpec>& specs, bool closed);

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

// Finds the columns of a record batch that NumPy can show as they are: numbers, or tensors of numbers, with no nulls.
#pragma once

#include <optional>

#include "arrow/c_data.h"
#include "core/shared_buffer.h"

namespace ingest::arrow {

enum class NumberKind { integer, natural, real, boolean };

// A column's values in memory that the caller may write to.
struct Dense {
    NumberKind kind;
    size_t width;  // in bytes
    std::vector<size_t> shape;
    uint8_t* data;
    SharedBuffer owner;
};

// Gives nothing for a column of another kind. The kernel's own memory is shared. Other memory is copied if it is
// small; otherwise the column is left to the caller, who can ask pyarrow whether it is writable.
std::optional<Dense> dense_column(const CSchema& field, const CArray& column);

}  // namespace ingest::arrow

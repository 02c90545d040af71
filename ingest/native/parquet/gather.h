// Gathering shuffled rows out of decoded columns.
//
// Picking a row out of columns misses the cache once for each column, but out of rows only once for each 64 bytes. So
// columns of fixed width are transposed: a row holds each column's value, and then a bit for each column, which is set
// where the value is null.
#pragma once

#include "arrow/array.h"

namespace ingest::parquet {

struct ColumnView {
    const uint8_t* values;
    const uint8_t* validity;  // Null where no value is.
    size_t offset;            // The first row, in both buffers.
};

size_t row_size(const std::vector<size_t>& widths);

Buffer transpose(const std::vector<size_t>& widths, const std::vector<ColumnView>& columns, size_t count);

// The columns of some transposed rows.
std::vector<arrow::Array> gather_fixed(const std::vector<size_t>& widths, const std::vector<bool>& may_be_null,
                                       const std::vector<const uint8_t*>& rows);

struct Sequences {
    Buffer values;
    Buffer offsets;  // int64, counting items
};

// `rows` end to end. Each is a whole number of items.
Sequences gather_sequences(size_t item_width, const std::vector<Bytes>& rows);

}  // namespace ingest::parquet

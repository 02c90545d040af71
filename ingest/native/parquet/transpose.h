// Columns of fixed width as rows, and back.
//
// Picking a shuffled row out of columns misses the cache once for each column. Out of rows it misses once for each
// 64 bytes. A row holds each column's value, and then a bit for each column, which is set where the value is null.
#pragma once

#include "core/buffer.h"

namespace ingest::parquet {

struct ColumnView {
    const uint8_t* values;
    const uint8_t* validity;  // Null where no value is.
    size_t offset;            // The first row, in both buffers.
};

struct PickedColumn {
    Buffer values, validity;  // `validity` is empty unless it was asked for.
};

size_t row_size(const std::vector<size_t>& widths);

Buffer to_rows(const std::vector<size_t>& widths, const std::vector<ColumnView>& columns, size_t count);

std::vector<PickedColumn> to_columns(const std::vector<size_t>& widths, const std::vector<bool>& may_be_null,
                                     const std::vector<const uint8_t*>& rows);

}  // namespace ingest::parquet

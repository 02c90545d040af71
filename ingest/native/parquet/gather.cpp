#include "parquet/gather.h"

#include <numeric>

namespace ingest::parquet {
namespace {

// The rows that are worked on together, so that they stay in the cache while each column passes over them.
constexpr size_t kTile = 64;

// Calls `copy(width)`, with a constant for the usual widths so that each copy is one instruction.
template <class Copy>
void with_width(size_t width, Copy copy) {
    switch (width) {
        case 1: return copy(std::integral_constant<size_t, 1>{});
        case 2: return copy(std::integral_constant<size_t, 2>{});
        case 4: return copy(std::integral_constant<size_t, 4>{});
        case 8: return copy(std::integral_constant<size_t, 8>{});
        default: return copy(width);
    }
}

size_t values_size(const std::vector<size_t>& widths) { return std::accumulate(widths.begin(), widths.end(), size_t{0}); }

}  // namespace

size_t row_size(const std::vector<size_t>& widths) { return values_size(widths) + (widths.size() + 7) / 8; }

Buffer transpose(const std::vector<size_t>& widths, const std::vector<ColumnView>& columns, size_t count) {
    const size_t stride = row_size(widths), nulls_at = values_size(widths);
    Buffer rows = Buffer::of_size(stride * count);
    for (size_t first = 0; stride && first < count; first += kTile) {
        const size_t size = std::min(kTile, count - first);
        uint8_t* const tile = rows.data() + first * stride;
        std::memset(tile, 0, size * stride);
        for (size_t number = 0, at = 0; number < columns.size(); at += widths[number++]) {
            const size_t start = columns[number].offset + first;
            const uint8_t* const from = columns[number].values + start * widths[number];
            const size_t ahead = std::min(2 * kTile, count - first) * widths[number];
            for (size_t byte = size * widths[number]; byte < ahead; byte += 64) __builtin_prefetch(from + byte);
            with_width(widths[number], [=](auto width) {
                for (size_t row = 0; row < size; ++row) std::memcpy(tile + row * stride + at, from + row * width, width);
            });
            if (const uint8_t* const validity = columns[number].validity)
                for (size_t row = 0; row < size; ++row) {
                    const unsigned is_null = ~(validity[(start + row) / 8] >> (start + row) % 8) & 1;
                    tile[row * stride + nulls_at + number / 8] |= static_cast<uint8_t>(is_null << number % 8);
                }
        }
    }
    return rows;
}

std::vector<arrow::Array> gather_fixed(const std::vector<size_t>& widths, const std::vector<bool>& may_be_null,
                                       const std::vector<const uint8_t*>& rows) {
    const size_t stride = row_size(widths), nulls_at = values_size(widths), count = rows.size();
    std::vector<arrow::Array> columns;
    for (size_t number = 0; number < widths.size(); ++number) {
        columns.push_back(arrow::primitives(count, Buffer::of_size(widths[number] * count)));
        if (may_be_null[number]) columns.back().buffers[0] = Buffer::of_size((count + kTile - 1) / kTile * 8);
    }
    for (size_t first = 0; first < count; first += kTile) {
        const size_t size = std::min(kTile, count - first);
        const uint8_t* const* const tile = rows.data() + first;
        size_t fetched = first + size;
        for (size_t number = 0, at = 0; number < widths.size(); at += widths[number++]) {
            // The next tile's rows are asked for a few at a time, so that they arrive while this one is copied.
            for (; fetched < std::min(first + size + kTile * (number + 1) / widths.size(), count); ++fetched)
                prefetch({rows[fetched], rows[fetched] + stride});
            uint8_t* const to = columns[number].buffers[1].data() + first * widths[number];
            with_width(widths[number], [=](auto width) {
                for (size_t row = 0; row < size; ++row) std::memcpy(to + row * width, tile[row] + at, width);
            });
            if (!may_be_null[number]) continue;
            uint64_t nulls = 0;
            for (size_t row = 0; row < size; ++row)
                nulls |= uint64_t{(tile[row][nulls_at + number / 8] >> number % 8) & 1u} << row;
            const uint64_t valid = ~nulls;
            std::memcpy(columns[number].buffers[0].data() + first / 8, &valid, 8);
            columns[number].null_count += __builtin_popcountll(nulls);
        }
    }
    return columns;
}

Sequences gather_sequences(size_t item_width, const std::vector<Bytes>& rows) {
    constexpr size_t kRowsAhead = 8, kBytesAhead = 256;
    size_t size = 0;
    for (const Bytes& row : rows) size += row.size();
    Sequences result{Buffer::of_size(size), Buffer::of_size((rows.size() + 1) * sizeof(int64_t))};
    int64_t* const offsets = result.offsets.as<int64_t>();
    offsets[0] = 0;
    for (size_t i = 0, at = 0; i < rows.size(); ++i) {
        if (i + kRowsAhead < rows.size()) {
            const Bytes ahead = rows[i + kRowsAhead];
            prefetch({ahead.begin, ahead.begin + std::min(ahead.size(), kBytesAhead)});
        }
        if (!rows[i].empty()) std::memcpy(result.values.data() + at, rows[i].begin, rows[i].size());
        at += rows[i].size();
        offsets[i + 1] = static_cast<int64_t>(at / item_width);
    }
    return result;
}

}  // namespace ingest::parquet

// A few rows split into cells, small enough to stay in the processor's cache.
#pragma once

#include <stdexcept>

#include "csv/csv.h"

namespace ingest::csv {

constexpr size_t kTileCells = 512, kLeastTileRows = 8;
inline constexpr uint8_t kNothing[kPadding] = {};
inline constexpr Cell kAbsent{kNothing, 0, false};

// The cells of some rows, slot by slot.
class Tile {
public:
    explicit Tile(const Table& table)
        : table_(table), split_(splitter_for(table.dialect)), slots(table.layouts.at(0).sources.size()) {
        size_t widest = 0;
        for (const Layout& layout : table.layouts) {
            bool is_direct = layout.width == slots;
            if (layout.sources.size() != slots) throw std::invalid_argument("layouts differ in their slots");
            for (size_t slot = 0; slot < slots; ++slot) {
                if (layout.sources[slot] >= static_cast<int64_t>(layout.width)) throw std::out_of_range("no such cell");
                is_direct &= layout.sources[slot] == static_cast<int64_t>(slot);
            }
            is_direct_.push_back(is_direct);
            widest = std::max(widest, layout.width + layout.spare);
        }
        most_rows_ = std::min(std::max(kTileCells / std::max<size_t>(slots, 8), kLeastTileRows), table.rows.size());
        cells_.resize(most_rows_ * slots + widest + kSpareCells);
        unordered_.resize(widest + kSpareCells);
    }

    bool next() {
        const std::vector<Bytes>& rows = table_.rows;
        first += size;
        size = std::min(most_rows_, rows.size() - first);
        fetch_ahead(first + size - std::min(fetched_, first + size));
        size_t bytes = 0;
        for (size_t row = first; row < first + size; ++row) bytes += rows[row].size();
        uint8_t* scratch = scratch_.room(bytes + kPadding);
        misfits.clear();
        for (size_t row = first, stop = first + size; row < stop; ++row) {
            if (row % 4 == 0) fetch_ahead(1);
            Cell* const out = cells_.data() + (row - first) * slots;
            if (!fill(row, out, scratch)) {
                misfits.push_back(row);
                std::fill_n(out, slots, kAbsent);
            }
        }
        return size;
    }

    // Shuffled rows come from main memory. Asked for a few at a time, between other work, they stall nothing.
    void fetch_ahead(size_t count) {
        const size_t stop = std::min({fetched_ + count, first + 2 * most_rows_, table_.rows.size()});
        for (; fetched_ < stop; ++fetched_) prefetch(table_.rows[fetched_]);
    }

    const Cell* cells(size_t row) const { return cells_.data() + (row - first) * slots; }
    size_t layout_of(size_t row) const { return table_.layout_of_row ? table_.layout_of_row[row] : 0; }

private:
    bool fill(size_t row, Cell* out, uint8_t*& scratch) {
        const Layout& layout = table_.layouts.at(layout_of(row));
        Cell* const found = is_direct_[layout_of(row)] ? out : unordered_.data();
        const size_t most = layout.width + layout.spare;
        const size_t count = split_(table_.rows[row], table_.dialect, found, most, scratch);
        if (count < layout.width || count > most) return false;
        for (size_t cell = layout.width; cell < count; ++cell)
            if (!trimmed(found[cell].bytes()).empty()) return false;
        if (found != out)
            for (const int32_t source : layout.sources) *out++ = source < 0 ? kAbsent : found[source];
        return true;
    }

    const Table& table_;
    Split* const split_;
    std::vector<uint8_t> is_direct_;
    std::vector<Cell> cells_, unordered_;
    Buffer scratch_;
    size_t most_rows_ = 0, fetched_ = 0;

public:
    const size_t slots;
    size_t first = 0, size = 0;
    std::vector<size_t> misfits;  // the rows with the wrong number of cells
};

}  // namespace ingest::csv

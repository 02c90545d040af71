// Rows that are still in their files. Whoever parses them says where each is read to, which spares copying it.
#pragma once

#include "files/file_reader.h"

namespace ingest {

// Where a record is, with its framing, and how its format tells that it has arrived whole.
struct UnreadRow {
    const ListedFile* file = nullptr;  // Null for a row that is in memory.
    uint64_t offset = 0;
    uint32_t size = 0;
    bool (*is_whole)(Bytes record) = nullptr;
};

class UnreadRows {
public:
    UnreadRows() = default;
    // `rows` is empty or has an entry for each row. `prefix` and `suffix` are the bytes of framing round each.
    UnreadRows(const std::vector<UnreadRow>& rows, uint32_t prefix, uint32_t suffix)
        : rows_(rows.empty() ? nullptr : rows.data()), prefix_(prefix), suffix_(suffix) {}

    // The bytes that reading the row takes, or 0 if it is in memory.
    size_t size(size_t row) const { return rows_ ? rows_[row].size : 0; }

    // Reads the row's record to `out`, and gives its payload.
    Bytes read(size_t row, uint8_t* out) {
        const UnreadRow& unread = rows_[row];
        reader_.read(*unread.file, unread.offset, out, unread.size);
        if (!unread.is_whole({out, out + unread.size})) throw Unreadable{};
        return {out + prefix_, out + unread.size - suffix_};
    }

    // See `FileReader::finish`.
    void finish() { reader_.finish(); }

private:
    const UnreadRow* rows_ = nullptr;
    uint32_t prefix_ = 0, suffix_ = 0;
    FileReader reader_;
};

}  // namespace ingest

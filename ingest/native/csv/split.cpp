#include "csv/csv.h"
#include "csv/search.h"

namespace ingest::csv {
namespace {

// One cell by all the rules. Gives where it ends: at a delimiter, or at the row's end.
[[gnu::noinline]] const uint8_t* take_cell(const uint8_t* at, const uint8_t* end, const Dialect& dialect, Cell& cell,
                                           uint8_t*& scratch) {
    while (dialect.trim && at < end && dialect.is_space(*at)) ++at;
    const bool quoted = at < end && *at == dialect.quote;
    const int closing = quoted ? dialect.quote : dialect.delimiter;
    const uint8_t* const begin = at += quoted;
    const uint8_t escape = dialect.escape == kNone ? closing : dialect.escape;
    for (uint64_t mask = 0; at < end && !mask; at += mask ? __builtin_ctzll(mask) : 64)
        mask = matches(at, closing, escape);
    at = std::min(at, end);
    cell = {begin, static_cast<uint32_t>(at - begin), quoted};
    size_t kept = 0;
    const auto is_escape = [&] {
        return at + 1 < end && (*at == dialect.escape || (quoted && *at == closing && at[1] == closing));
    };
    if (at < end && (*at != closing || is_escape())) {
        uint8_t* out = std::copy(begin, at, scratch);
        for (; at < end && (*at != closing || is_escape()); *out++ = *at++)
            if (is_escape()) ++at, kept = out - scratch + 1;
        cell = {scratch, static_cast<uint32_t>(out - scratch), quoted};
        scratch = out;
    }
    if (quoted) return std::find(std::min(at + 1, end), end, dialect.delimiter);
    while (dialect.trim && cell.size > kept && dialect.is_space(cell.begin[cell.size - 1])) --cell.size;
    return at;
}

// The delimiter is one byte. Unless the dialect's escapes are plain, the row holds none.
size_t split_quickly(Bytes row, const Dialect& dialect, Cell* cells, size_t most, uint8_t*& scratch) {
    const bool is_plain = !dialect.trim && (dialect.escape == kNone || dialect.escapes != Escapes::plain);
    const int quote = dialect.quote;
    const uint8_t *at = row.begin, *base = at;
    Cell* out = cells;
    while (static_cast<size_t>(out - cells) <= most) {
        if (is_plain) {
            // The row's end counts as one more delimiter.
            const size_t left = row.end - base;
            uint64_t ends = matches(base, dialect.delimiter);
            if (left < 64) ends = (ends & ((uint64_t{1} << left) - 1)) | uint64_t{1} << left;
            while (ends) {
                size_t end = __builtin_ctzll(ends);
                if (*at != quote) {
                    *out++ = {at, static_cast<uint32_t>(base + end - at), false};
                    ends &= ends - 1;
                } else {
                    // A quoted cell that ends within these bytes, with no quote inside it.
                    const size_t opening = at - base;
                    const uint64_t quotes = opening < 64 ? matches(base, quote) & ~uint64_t{1} << opening : 0;
                    if (!quotes || (end = __builtin_ctzll(quotes) + 1) == 64 || !(ends >> end & 1)) break;
                    *out++ = {at + 1, static_cast<uint32_t>(end - opening - 2), true};
                    ends &= ~uint64_t{1} << end;
                }
                at = base + end + 1;
            }
            if (at > row.end) break;
            if (!ends) {
                base += 64;
                continue;
            }
        }
        const uint8_t* end = take_cell(at, row.end, dialect, *out++, scratch);
        if (end == row.end) break;
        base = at = end + 1;
    }
    return out - cells;
}

// Most rows of a dump hold no escape.
size_t split_dump(Bytes row, const Dialect& dialect, Cell* cells, size_t most, uint8_t*& scratch) {
    const bool has_escapes = row.view().find(dialect.escape) != std::string_view::npos;
    return (has_escapes ? split_bytewise : split_quickly)(row, dialect, cells, most, scratch);
}

}  // namespace

Split* splitter_for(const Dialect& dialect) {
    if (dialect.has_long_delimiter()) return split_bytewise;
    return dialect.escapes == Escapes::plain ? split_quickly : split_dump;
}

}  // namespace ingest::csv

#include <optional>

#include "csv/csv.h"
#include "csv/search.h"

namespace ingest::csv {
namespace {

constexpr uint8_t kEndOfFile = 0x1A;  // as DOS programs mark it

class Framer {
public:
    Framer(Bytes data, bool last, size_t longest, const Dialect& dialect)
        : data_(data.begin),
          size_(data.size()),
          last_(last),
          longest_(longest),
          dialect_(dialect),
          quote_(dialect.quote == kNone ? '\n' : dialect.quote),
          escape_(dialect.escape == kNone ? '\n' : dialect.escape) {
        for (const int byte :
             {int{'\n'}, int{' '}, int{'\t'}, int{kEndOfFile}, dialect.delimiter, int{dialect.comment.c_str()[0]}})
            may_be_left_out_[byte & 255] = true;
    }

    Framed run(size_t start, size_t stop) {
        Framed framed;
        framed.spans.reserve((stop - std::min(start, stop)) / 6);
        while (start < stop) {
            // Most rows are short and plain, and one look at their first bytes finds their end.
            if (size_ - start > 64 && longest_ >= 64) {
                base_ = start;
                mask_ = matches(data_ + start, '\n', '\r', quote_, escape_);
                const size_t end = start + __builtin_ctzll(mask_ | uint64_t{1} << 63);
                if (data_[end] == '\n' && !may_be_left_out_[data_[start]]) {
                    framed.spans.push(Span{static_cast<uint32_t>(start), static_cast<uint32_t>(end - start)});
                    start = end + 1;
                    continue;
                }
            }
            const Row row = scan(start);
            const size_t next = row.damage ? past_damage(start, row) : past_break(row.end);
            if (next == kUnknown) {
                framed.needed = size_ + 1;
                break;
            }
            if (row.damage) framed.damaged.emplace_back(framed.spans.count<Span>(), *row.damage);
            const size_t size = (row.damage ? next : row.end) - start;
            if (row.damage || !is_left_out(start, row.end))
                framed.spans.push(Span{static_cast<uint32_t>(start), static_cast<uint32_t>(size)});
            start = next;
        }
        framed.next = start;
        return framed;
    }

private:
    static constexpr size_t kUnknown = SIZE_MAX;  // More data must come first.

    struct Row {
        size_t end;  // of a damaged row: a place in its last line
        std::optional<Damage> damage = {};
    };

    // The first line break, quote or escape in [from, limit), or else `limit`.
    size_t find(size_t from, size_t limit) {
        while (from < limit) {
            if (from - base_ >= 64) {
                base_ = from;
                mask_ = matches_within(data_ + from, data_ + size_, '\n', '\r', quote_, escape_);
            }
            if (const uint64_t ahead = mask_ >> (from - base_)) return std::min(from + __builtin_ctzll(ahead), limit);
            from = base_ + 64;
        }
        return limit;
    }

    bool is_break(size_t at) const { return data_[at] == '\n' || (data_[at] == '\r' && dialect_.lone_return); }

    bool is_comment(size_t start) const {
        const std::string& mark = dialect_.comment;
        return !mark.empty() && size_ - start >= mark.size() && !std::memcmp(data_ + start, mark.data(), mark.size());
    }

    // `plain` is where the last escaped byte ends.
    bool starts_cell(size_t start, size_t plain, size_t at) const {
        if (dialect_.trim)
            while (at > plain && data_[at - 1] != dialect_.delimiter && dialect_.is_space(data_[at - 1])) --at;
        return at == start || (at > plain && data_[at - 1] == dialect_.delimiter);
    }

    // It looks at no more than `longest_` + 1 bytes, so that the answer does not depend on how many there are.
    Row scan(size_t start) {
        const size_t limit = std::min(size_, start + longest_ + 1);
        const bool is_full = limit - start > longest_, is_final = last_ || is_full, is_text = is_comment(start);
        for (size_t at = start, plain = start; (at = find(at, limit)) < limit; ++at) {
            if (is_break(at)) return {at - (!dialect_.lone_return && at > start && data_[at - 1] == '\r')};
            if (is_text) continue;
            if (data_[at] == dialect_.escape) plain = ++at + 1;
            else if (data_[at] == dialect_.quote && starts_cell(start, plain, at)) {
                const size_t opening = at;
                at = closing_quote(at + 1, limit);
                if (at == limit) return is_final ? Row{opening, Damage::open_quote} : Row{kUnknown};
                size_t after = at + 1;
                while (after < limit && data_[after] != dialect_.delimiter && dialect_.is_space(data_[after])) ++after;
                if (after < limit && data_[after] != dialect_.delimiter && !is_break(after)) {
                    const auto is_line_end = [](uint8_t byte) { return byte == '\n' || byte == '\r'; };
                    const bool has_lines = std::any_of(data_ + opening, data_ + at, is_line_end);
                    return {opening, has_lines ? Damage::open_quote : Damage::text_after_quote};
                }
            }
        }
        if (is_full) return {limit, Damage::too_long};
        return {last_ ? size_ : kUnknown};
    }

    size_t closing_quote(size_t at, size_t limit) {
        for (; (at = find(at, limit)) < limit; ++at) {
            if (data_[at] == dialect_.escape) ++at;
            else if (data_[at] != dialect_.quote) continue;
            else if (at + 1 < limit && data_[at + 1] == dialect_.quote) ++at;
            else return at;
        }
        return limit;
    }

    size_t past_break(size_t end) const {
        if (end >= size_) return end == size_ && last_ ? end : kUnknown;
        if (data_[end] == '\n') return end + 1;
        if (end + 1 == size_) return last_ ? size_ : kUnknown;
        return end + 1 + (data_[end + 1] == '\n');
    }

    // An endless line is cut so that what is left is too long as well, and never passes for a row.
    size_t past_damage(size_t start, const Row& row) {
        const size_t most = 2 * (longest_ + 1), limit = std::min(size_, start + most);
        for (size_t at = row.end; (at = find(at, limit)) < limit; ++at)
            if (is_break(at)) return past_break(at);
        return limit - start == most ? start + most / 2 : past_break(size_);
    }

    bool is_left_out(size_t start, size_t end) const {
        if (is_comment(start)) return true;
        if (dialect_.blank == Blank::none) return false;
        const int delimiter = dialect_.blank == Blank::delimiters ? dialect_.delimiter : kNone;
        while (start < end && (dialect_.is_space(data_[start]) || data_[start] == delimiter)) ++start;
        return start == end || (end - start == 1 && data_[start] == kEndOfFile);
    }

    const uint8_t* data_;
    size_t size_;
    bool last_;
    size_t longest_;
    const Dialect& dialect_;
    uint8_t quote_, escape_;
    bool may_be_left_out_[256] = {};  // by a row's first byte
    size_t base_ = SIZE_MAX / 2;
    uint64_t mask_ = 0;
};

}  // namespace

Framed frame(Bytes data, size_t start, size_t stop, bool last, size_t longest, const Dialect& dialect) {
    Framed framed = Framer(data, last, longest, dialect).run(start, std::min(stop, data.size()));
    if (!last && framed.next < stop) framed.needed = data.size() + 1;
    return framed;
}

size_t count_lines(Bytes data, bool lone_return) {
    size_t count = 0;
    uint64_t carry = 0;
    for (size_t at = 0; at < data.size(); at += 64) {
        const uint64_t returns = lone_return ? matches_within(data.begin + at, data.end, '\r') : 0;
        const uint64_t feeds = matches_within(data.begin + at, data.end, '\n') & ~(returns << 1 | carry);
        for (uint64_t breaks = returns | feeds; breaks; breaks &= breaks - 1) ++count;
        carry = returns >> 63;
    }
    return count;
}

}  // namespace ingest::csv

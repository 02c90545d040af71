#include <optional>
#include <utility>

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
          escape_(dialect.escape == kNone ? '\n' : dialect.escape),
          has_long_delimiter_(dialect.has_long_delimiter()) {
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
            else if (row.has_lines && has_a_row_in_each_line(start, row.end))
                framed.damaged.emplace_back(framed.spans.count<Span>(), Damage::joined_lines);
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
        bool has_lines = false;  // whether a quoted cell holds a line break
    };

    // How far a row has been searched for long delimiters, and where the cell there starts.
    struct Search {
        size_t at, cell;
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

    // A long delimiter may overlap itself, as in `a:::b`, so it must be searched for forwards, as the splitter does.
    bool starts_cell(Search& search, size_t plain, size_t at) const {
        if (search.at < plain) search = {plain, kUnknown};
        while (search.at < at)
            if (const size_t size = delimiter_at(search.at, at)) search.cell = search.at += size;
            else ++search.at;
        size_t first = std::exchange(search.cell, kUnknown);
        while ((dialect_.trim || dialect_.least_blanks) && first < at && dialect_.is_space(data_[first])) ++first;
        return first == at;
    }

    size_t delimiter_at(size_t at, size_t limit) const { return dialect_.delimiter_at(data_ + at, data_ + limit); }

    // It looks at no more than `longest_` + 1 bytes, so that the answer does not depend on how many there are.
    Row scan(size_t start) {
        const size_t limit = std::min(size_, start + longest_ + 1);
        const bool is_full = limit - start > longest_, is_final = last_ || is_full, is_text = is_comment(start);
        bool has_lines = false;
        Search search{start, start};
        for (size_t at = start, plain = start; (at = find(at, limit)) < limit; ++at) {
            if (is_break(at)) {
                if (dialect_.escapes == Escapes::postgres && is_end_mark(start, at)) return {last_break_of_end(at)};
                const bool has_return = !dialect_.lone_return && at > plain && data_[at - 1] == '\r';
                return {at - (has_return && !dialect_.keeps_return), {}, has_lines};
            }
            if (is_text) continue;
            if (data_[at] == dialect_.escape) {
                if (dialect_.escapes != Escapes::spark) plain = ++at + 1;
            } else if (data_[at] == dialect_.quote &&
                       (has_long_delimiter_ ? starts_cell(search, plain, at) : starts_cell(start, plain, at))) {
                const size_t opening = at;
                at = closing_quote(at + 1, limit, has_lines);
                if (at == limit) return is_final ? Row{opening, Damage::open_quote} : Row{kUnknown};
                search.at = at + 1;
                if (at + 1 == limit || data_[at + 1] == '\n' ||
                    (data_[at + 1] == dialect_.delimiter && !has_long_delimiter_))
                    continue;
                if (const std::optional<Row> refused = check_after_quote(opening, at, limit, is_final)) return *refused;
            }
        }
        if (is_full) return {limit, Damage::too_long};
        return {last_ ? size_ : kUnknown, {}, has_lines};
    }

    size_t closing_quote(size_t at, size_t limit, bool& has_lines) {
        for (; (at = find(at, limit)) < limit; ++at) {
            if (data_[at] == dialect_.escape) ++at;
            else if (data_[at] != dialect_.quote) has_lines = true;
            else if (at + 1 < limit && data_[at + 1] == dialect_.quote) ++at;
            else return at;
        }
        return limit;
    }

    // Only spaces may stand between a closing quote and the end of its cell.
    std::optional<Row> check_after_quote(size_t opening, size_t closing, size_t limit, bool is_final) const {
        size_t after = closing + 1;
        while (after < limit && !delimiter_at(after, limit) && dialect_.is_space(data_[after])) ++after;
        if (after < limit && data_[after] == '\r' && !dialect_.lone_return) ++after;
        if (after == limit || delimiter_at(after, limit) || is_break(after)) return {};
        if (!is_final && limit - after < dialect_.long_delimiter.size()) return Row{kUnknown};
        const auto is_line_end = [](uint8_t byte) { return byte == '\n' || byte == '\r'; };
        const bool has_lines = std::any_of(data_ + opening, data_ + closing, is_line_end);
        return Row{opening, has_lines ? Damage::open_quote : Damage::text_after_quote};
    }

    // Whether each line that is not empty has as many cells as a row, if quotes are taken for text.
    bool has_a_row_in_each_line(size_t at, size_t end) const {
        if (!dialect_.watched_width) return false;
        while (at < end) {
            size_t cells = 1;
            while (at < end && !is_break(at)) {
                const size_t size = delimiter_at(at, end);
                cells += size > 0, at += std::max<size_t>(size, 1);
            }
            if (cells != dialect_.watched_width) return false;
            while (at < end && is_break(at)) ++at;
        }
        return true;
    }

    // Postgres may end its data with a line of `\.`, and pg_dump then adds two empty lines, which are no rows.
    bool is_end_mark(size_t start, size_t end) const { return Bytes{data_ + start, data_ + end}.view() == "\\."; }

    size_t last_break_of_end(size_t at) const {
        for (const size_t stop = at + 2; at < stop && data_[at] == '\n'; ++at) {
            if (at + 1 == size_) return last_ ? at : kUnknown;
            if (data_[at + 1] != '\n') break;
        }
        return at;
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
        if (dialect_.escapes == Escapes::postgres && end - start >= 2 && is_end_mark(start, start + 2) &&
            (end - start == 2 || data_[start + 2] == '\n'))
            return true;
        if (dialect_.blank == Blank::none) return false;
        while (start < end) {
            const size_t size = dialect_.blank == Blank::delimiters ? delimiter_at(start, end) : 0;
            if (!size && !dialect_.is_space(data_[start])) break;
            start += std::max<size_t>(size, 1);
        }
        return start == end || (end - start == 1 && data_[start] == kEndOfFile);
    }

    const uint8_t* data_;
    size_t size_;
    bool last_;
    size_t longest_;
    const Dialect& dialect_;
    uint8_t quote_, escape_;
    bool has_long_delimiter_;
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

// Splitting rows that have long delimiters, or the escapes of a database or of Spark.
#include "csv/csv.h"

namespace ingest::csv {
namespace {

class Splitter {
public:
    Splitter(Bytes row, const Dialect& dialect, uint8_t*& scratch)
        : at_(row.begin), end_(row.end), dialect_(dialect), out_(scratch) {}

    size_t run(Cell* cells, size_t most) {
        // Blanks that align columns may also stand before the first cell and after the last.
        while (dialect_.least_blanks && at_ < end_ && dialect_.is_space(*at_)) ++at_;
        for (size_t count = 0;;) {
            cells[count++] = cell();
            if (at_ == end_ || count > most) return count;
            at_ += dialect_.delimiter_at(at_, end_);
            if (at_ == end_ && dialect_.least_blanks) return count;
        }
    }

private:
    bool ends_cell(const uint8_t* at) const { return at == end_ || dialect_.delimiter_at(at, end_); }

    Cell cell() {
        while (dialect_.trim && !ends_cell(at_) && dialect_.is_space(*at_)) ++at_;
        if (at_ < end_ && *at_ == dialect_.quote) return quoted_cell();
        if (dialect_.marks_nulls() && end_ - at_ > 1 && *at_ == dialect_.escape && at_[1] == 'N' &&
            ends_cell(at_ + 2)) {
            at_ += 2;
            return {kNull, 0, false};
        }
        const uint8_t *const begin = out_, *kept = out_;
        while (!ends_cell(at_))
            if (dialect_.escapes != Escapes::spark && take_escape()) kept = out_;
            else *out_++ = *at_++;
        while ((dialect_.trim || dialect_.least_blanks) && out_ > kept && dialect_.is_space(out_[-1])) --out_;
        return {begin, static_cast<uint32_t>(out_ - begin), false};
    }

    Cell quoted_cell() {
        const uint8_t* const begin = out_;
        for (++at_; at_ < end_;) {
            if (take_escape()) continue;
            if (*at_ == dialect_.quote && (++at_ == end_ || *at_ != dialect_.quote)) break;
            *out_++ = *at_++;
        }
        while (!ends_cell(at_)) ++at_;
        return {begin, static_cast<uint32_t>(out_ - begin), true};
    }

    // If an escape is next, writes the byte that it stands for.
    bool take_escape() {
        if (*at_ != dialect_.escape || end_ - at_ < 2) return false;
        const uint8_t next = at_[1];
        if (dialect_.escapes == Escapes::spark && next != dialect_.quote && next != dialect_.escape) return false;
        at_ += 2;
        *out_++ = dialect_.escapes == Escapes::postgres ? from_postgres(next)
                  : dialect_.escapes == Escapes::mysql  ? from_mysql(next)
                                                        : next;
        return true;
    }

    static uint8_t translated(uint8_t letter, std::string_view letters, const char* bytes) {
        const size_t found = letters.find(letter);
        return found == std::string_view::npos ? letter : bytes[found];
    }

    static uint8_t from_mysql(uint8_t letter) { return translated(letter, "0bnrtZ", "\0\b\n\r\t\x1A"); }

    // Besides the letters that it writes, COPY reads a byte as up to three octal digits, or as x and up to two.
    uint8_t from_postgres(uint8_t letter) {
        if (letter >= '0' && letter <= '7') return with_digits(letter - '0', 8);
        if (letter == 'x' && !ends_cell(at_) && hex_digit(*at_) < 16) return with_digits(0, 16);
        return translated(letter, "bfnrtv", "\b\f\n\r\t\v");
    }

    uint8_t with_digits(int value, int base) {
        for (int n = 0; n < 2 && !ends_cell(at_) && hex_digit(*at_) < base; ++n)
            value = value * base + hex_digit(*at_++);
        return static_cast<uint8_t>(value);
    }

    const uint8_t *at_, *const end_;
    const Dialect& dialect_;
    uint8_t*& out_;
};

}  // namespace

size_t split_bytewise(Bytes row, const Dialect& dialect, Cell* cells, size_t most, uint8_t*& scratch) {
    return Splitter(row, dialect, scratch).run(cells, most);
}

}  // namespace ingest::csv

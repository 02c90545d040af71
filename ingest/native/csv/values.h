// What the text of a cell means. kPadding readable bytes must follow every text.
#pragma once

#include <optional>
#include <string>

#include "core/bytes.h"

namespace ingest::csv {

// How numbers, dates and missing values are written.
struct Notation {
    char decimal = '.';  // 0 where it is in doubt, so that no fraction is read
    char thousands = 0;
    std::optional<bool> day_first;
    std::optional<std::vector<std::string>> null_values;
    bool is_from_postgres = false;   // whether t and f are truth values, and bytes are written as \x and hex digits
    bool refuses_null_mark = false;  // whether text that is just \N is a fault, since the file may be a dump
};

enum class Family { null, boolean, integer, natural, decimal, real, date, time, timestamp, zoned, text, binary };

struct ValueType {
    Family family = Family::text;
    size_t width = 0;  // in bytes
    int digits = 0;    // of a decimal. A real with 5 must fit float16.
    int scale = 0;     // the digits after the point, of a decimal or of seconds

    // A float16 is read as a float64, and rounded afterwards.
    bool is_half() const { return family == Family::real && width == 8 && digits == 5; }
};

// The narrowest thing that a cell can be without loss. A "long" integer is one that float64 would round.
enum class Kind {
    empty,
    null_word,
    null_mark,  // \N, where the dialect gives it no meaning
    not_finite,
    natural,
    negative,
    long_natural,
    long_negative,
    huge,
    real,
    boolean,
    date,
    time,
    fine_time,
    timestamp,
    distant_timestamp,
    fine_timestamp,
    zoned,
    distant_zoned,
    fine_zoned,
    code,  // digits that a number would not keep as written, such as 007
    text,
    not_text,
};
constexpr size_t kKinds = static_cast<size_t>(Kind::not_text) + 1;

Kind classify(Bytes text, const Notation& notation);

// Writes `type.width` bytes, if `text` is a value of that type and it fits exactly.
bool convert(Bytes text, const ValueType& type, const Notation& notation, uint8_t* out);

bool is_listed_null(Bytes text, const Notation& notation);
bool is_usual_null(Bytes text);
Bytes trimmed(Bytes text);
bool equals_in_any_case(Bytes text, std::string_view lower);

struct Moment {
    bool has_date = false, has_time = false, has_seconds = false, has_zone = false;
    int64_t seconds = 0;  // since 1970 in UTC, or since midnight
    int64_t nanoseconds = 0;
};

std::optional<Moment> read_moment(Bytes text, std::optional<bool> day_first);

inline bool is_digit(uint8_t byte) { return static_cast<uint8_t>(byte - '0') < 10; }

// 16 for a byte that is none.
inline int hex_digit(uint8_t byte) {
    return is_digit(byte) ? byte - '0' : static_cast<uint8_t>((byte | 32) - 'a') < 6 ? (byte | 32) - 'a' + 10 : 16;
}

// A number as programs write them: an optional minus, up to 18 digits with no leading zero, and perhaps a fraction.
struct Plain {
    uint64_t digits;
    uint32_t fraction;  // how many of them follow the mark
    bool negative;
};

template <bool kFraction>
[[gnu::always_inline]] inline bool read_plain(const uint8_t* at, size_t size, uint8_t mark, Plain& out) {
    constexpr uint64_t kOnes = 0x0101010101010101;
    out.negative = *at == '-';
    at += out.negative;
    size -= out.negative;
    if (size - 1 >= 18) return false;
    if ((at[0] == '0') & (size > 1) & (!kFraction || at[1] != mark)) return false;
    if (size <= 8) {
        // The digits go to the top of a word, the mark is squeezed out, and three products add them up.
        uint64_t word = (load<uint64_t>(at) ^ kOnes * '0') << (64 - 8 * size);
        out.fraction = 0;
        if (kFraction) {
            const uint64_t others = word ^ kOnes * (mark ^ '0');
            if (const uint64_t marks = (others - kOnes) & ~others & kHighBits) {
                const uint64_t through = marks ^ (marks - 1);
                word = (word << 8 & through) | (word & ~through);
                out.fraction = static_cast<uint32_t>(__builtin_ctzll(marks)) / 8 ^ 7;
                if (!out.fraction) return false;
            }
        }
        if (((word + kOnes * 0x76) | word) & kHighBits) return false;
        word = (word * 2561 >> 8 & 0x00FF00FF00FF00FF) * 6553601 >> 16;
        out.digits = (word & 0x0000FFFF0000FFFF) * 42949672960001 >> 32;
        return true;
    }
    const uint8_t* const end = at + size;
    uint64_t digits = 0;
    for (; at < end && is_digit(*at); ++at) digits = 10 * digits + (*at - '0');
    out.fraction = 0;
    if (kFraction && end - at > 1 && *at == mark)
        for (out.fraction = end - ++at; at < end && is_digit(*at); ++at) digits = 10 * digits + (*at - '0');
    out.digits = digits;
    return at == end;
}

}  // namespace ingest::csv

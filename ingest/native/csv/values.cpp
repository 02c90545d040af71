#include "csv/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace ingest::csv {
namespace {

using Wide = __int128;

constexpr size_t kMostDigits = 800;  // No more can matter to a float64.

// digits * 10^exponent, with no zeros at the front of `digits`.
struct Number {
    char digits[kMostDigits + 32];
    size_t size = 0;
    int64_t exponent = 0;
    bool negative = false, is_whole = true, is_code = false;
};

bool take(Bytes& text, std::string_view prefix) {
    if (text.view().substr(0, prefix.size()) != prefix) return false;
    text.begin += prefix.size();
    return true;
}

bool take_thousands(Bytes& text, char mark) {
    if (mark == ' ') return take(text, " ") || take(text, "\u00A0") || take(text, "\u202F") || take(text, "\u2009");
    return mark && (take(text, {&mark, 1}) || (mark == '\'' && take(text, "\u2019")));
}

size_t take_digits(Bytes& text, Number& number) {
    const uint8_t* const begin = text.begin;
    for (; !text.empty() && is_digit(*text.begin); ++text.begin) {
        if (number.size == kMostDigits) {
            ++number.exponent;
            if (*text.begin != '0') number.digits[kMostDigits - 1] = '1';  // enough to break a tie
        } else if (number.size || *text.begin != '0') number.digits[number.size++] = *text.begin;
    }
    return text.begin - begin;
}

bool read_number(Bytes text, const Notation& notation, Number& number) {
    number.negative = take(text, "-") || take(text, "\u2212");
    const bool has_plus = !number.negative && take(text, "+"), starts_with_zero = !text.empty() && *text.begin == '0';
    size_t count = take_digits(text, number);
    number.is_code = starts_with_zero && count > 1;
    if (count >= 1 && count <= 3 && !starts_with_zero) {
        // Groups have three digits; in India, all but the last have two.
        size_t group = 3, groups = 0, earlier = 0;
        for (; take_thousands(text, notation.thousands); ++groups) {
            if (groups > 1 && group != earlier) return false;
            earlier = group;
            count += group = take_digits(text, number);
            if (group != 3 && (group != 2 || notation.thousands != ',')) return false;
        }
        if (group != 3) return false;
    }
    if (notation.decimal && take(text, {&notation.decimal, 1})) {
        const size_t fraction = take_digits(text, number);
        number.exponent -= fraction, count += fraction, number.is_whole = false;
    }
    if (count && (take(text, "e") || take(text, "E"))) {
        const bool is_down = take(text, "-");
        if (!is_down) take(text, "+");
        if (text.empty()) return false;
        int64_t power = 0;
        for (; !text.empty() && is_digit(*text.begin); ++text.begin)
            power = std::min<int64_t>(10 * power + (*text.begin - '0'), int64_t{1} << 40);
        number.is_code |= power > 400;
        number.exponent += is_down ? -power : power, number.is_whole = false;
    }
    number.is_code |= has_plus && number.is_whole && count >= 7;  // a telephone number
    return count && text.empty();
}

// The number times 10^scale, if that is whole and has at most `most` digits.
std::optional<Wide> scaled(const Number& number, int scale, int most) {
    int64_t size = number.size, zeros = number.exponent + scale;
    if (!size) return 0;
    for (; zeros < 0 && number.digits[size - 1] == '0'; ++zeros) --size;
    if (zeros < 0 || size + zeros > most) return {};
    Wide value = 0;
    for (int64_t i = 0; i < size + zeros; ++i) value = 10 * value + (i < size ? number.digits[i] - '0' : 0);
    return number.negative ? -value : value;
}

// Correctly rounded. The text has no decimal mark, so the locale does not matter.
template <class Real>
Real rounded(Number& number) {
    Real value = 0;
    if (number.size) {
        char* end = number.digits + number.size;
        *end = 'e';
        end = std::to_chars(end + 1, std::end(number.digits), number.exponent).ptr;
        *end = 0;
#ifdef __cpp_lib_to_chars  // It is much faster, but not in every standard library.
        if (std::from_chars(number.digits, end, value).ec != std::errc())
#endif
            value = sizeof value == 4 ? std::strtof(number.digits, nullptr) : std::strtod(number.digits, nullptr);
    }
    return number.negative ? -value : value;
}

std::optional<double> read_not_finite(Bytes text) {
    const double sign = take(text, "-") ? -1 : (take(text, "+"), 1);
    if (equals_in_any_case(text, "nan")) return std::numeric_limits<double>::quiet_NaN();
    if (equals_in_any_case(text, "inf") || equals_in_any_case(text, "infinity")) return sign * HUGE_VAL;
    return {};
}

bool is_any_of(Bytes text, std::initializer_list<std::string_view> words) {
    return std::any_of(words.begin(), words.end(), [&](auto word) { return equals_in_any_case(text, word); });
}

template <class T>
bool put(T value, size_t width, uint8_t* out) {
    std::memcpy(out, &value, width);
    return true;
}

bool put_integer(std::optional<Wide> value, size_t width, bool is_signed, uint8_t* out) {
    if (!value) return false;
    if (width == 16) return put(*value, width, out);
    const Wide top = Wide{1} << (8 * width - is_signed);
    return *value < top && *value >= (is_signed ? -top : 0) && put(*value, width, out);
}

std::optional<Wide> ticks(const Moment& moment, int scale) {
    int64_t tick = 1'000'000'000;
    while (scale-- > 0 && tick > 1) tick /= 10;
    if (moment.nanoseconds % tick) return {};
    return Wide{moment.seconds} * (1'000'000'000 / tick) + moment.nanoseconds / tick;
}

bool convert_moment(const Moment& moment, const ValueType& type, uint8_t* out) {
    if (moment.has_date == (type.family == Family::time) || moment.has_zone != (type.family == Family::zoned))
        return false;
    if (type.family != Family::date) return put_integer(ticks(moment, type.scale), type.width, true, out);
    if (moment.seconds % 86400 || moment.nanoseconds) return false;
    return put(type.width == 4 ? moment.seconds / 86400 : moment.seconds * 1000, type.width, out);
}

Kind kind_of_integer(Wide value) {
    if (value < INT64_MIN || value > UINT64_MAX) return Kind::code;
    if (value > INT64_MAX) return Kind::huge;
    if (static_cast<Wide>(static_cast<double>(value)) != value)
        return value < 0 ? Kind::long_negative : Kind::long_natural;
    return value < 0 ? Kind::negative : Kind::natural;
}

Kind kind_of_moment(const Moment& moment) {
    const bool is_fine = moment.nanoseconds % 1000,
               is_distant = std::abs(moment.seconds) > INT64_MAX / 1'000'000'000 - 1;
    if (!moment.has_time) return Kind::date;
    // 12:30 may as well be a score or a duration.
    if (!moment.has_date)
        return !moment.has_seconds || moment.has_zone ? Kind::text : is_fine ? Kind::fine_time : Kind::time;
    if (is_fine) return is_distant ? Kind::text : moment.has_zone ? Kind::fine_zoned : Kind::fine_timestamp;
    if (is_distant) return moment.has_zone ? Kind::distant_zoned : Kind::distant_timestamp;
    return moment.has_zone ? Kind::zoned : Kind::timestamp;
}

}  // namespace

Bytes trimmed(Bytes text) {
    while (!text.empty() && (*text.begin == ' ' || *text.begin == '\t' ||
                             (*text.begin == 0xC2 && text.size() > 1 && text.begin[1] == 0xA0)))
        text.begin += *text.begin == 0xC2 ? 2 : 1;
    while (!text.empty() && (text.end[-1] == ' ' || text.end[-1] == '\t' ||
                             (text.end[-1] == 0xA0 && text.size() > 1 && text.end[-2] == 0xC2)))
        text.end -= text.end[-1] == 0xA0 ? 2 : 1;
    return text;
}

bool equals_in_any_case(Bytes text, std::string_view lower) {
    const auto same = [](uint8_t byte, char wanted) {
        return (byte >= 'A' && byte <= 'Z' ? byte + 32 : byte) == static_cast<uint8_t>(wanted);
    };
    return std::equal(text.begin, text.end, lower.begin(), lower.end(), same);
}

bool is_listed_null(Bytes text, const Notation& notation) {
    const auto& listed = notation.null_values;
    return listed && std::find(listed->begin(), listed->end(), text.view()) != listed->end();
}

bool is_usual_null(Bytes text) {
    return is_any_of(text, {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"});
}

Kind classify(Bytes cell, const Notation& notation) {
    if (is_listed_null(cell, notation)) return Kind::empty;
    if (Plain plain; notation.decimal && read_plain<true>(cell.begin, cell.size(), notation.decimal, plain)) {
        if (plain.fraction) return Kind::real;
        if (plain.digits >> 53 == 0) return plain.negative && plain.digits ? Kind::negative : Kind::natural;
    }
    const Bytes text = trimmed(cell);
    if (text.empty() || is_listed_null(text, notation)) return Kind::empty;
    if (Number number; read_number(text, notation, number)) {
        if (number.is_code) return Kind::code;
        if (number.is_whole) return kind_of_integer(scaled(number, 0, 20).value_or(Wide{1} << 64));
        if (!number.size || std::abs(number.exponent + static_cast<int64_t>(number.size)) < 300) return Kind::real;
        const double value = rounded<double>(number);
        return value == 0 || std::isinf(value) ? Kind::code : Kind::real;
    }
    if (text.size() <= 9) {
        if (read_not_finite(text)) return Kind::not_finite;
        if (!notation.null_values && is_usual_null(text))
            return text.view() == "\\N" ? Kind::null_mark : Kind::null_word;
        if (notation.is_from_postgres && (text.view() == "t" || text.view() == "f")) return Kind::boolean;
        if (is_any_of(text, {"true", "false"})) return Kind::boolean;
    }
    if (const auto moment = read_moment(text, notation.day_first)) return kind_of_moment(*moment);
    return is_utf8(text) ? Kind::text : Kind::not_text;
}

bool convert(Bytes text, const ValueType& type, const Notation& notation, uint8_t* out) {
    Number number;
    switch (type.family) {
        case Family::boolean:
            if (is_any_of(text, {"true", "1", "t", "yes", "y", "1.0"})) return put(1, 1, out);
            return is_any_of(text, {"false", "0", "f", "no", "n", "0.0"}) && put(0, 1, out);
        case Family::integer:
        case Family::natural:
        case Family::decimal:
            if (!read_number(text, notation, number)) return false;
            return put_integer(scaled(number, type.scale, type.family == Family::decimal ? type.digits : 20),
                               type.width, type.family != Family::natural, out);
        case Family::real: {
            std::optional<double> value;
            if (read_number(text, notation, number)) {
                value = type.width == 4 ? rounded<float>(number) : rounded<double>(number);
                if (std::abs(*value) >= (type.digits == 5 ? 65520 : HUGE_VAL)) return false;
            } else if (!(value = read_not_finite(text))) return false;
            return type.width == 4 ? put(static_cast<float>(*value), 4, out) : put(*value, 8, out);
        }
        case Family::date:
        case Family::time:
        case Family::timestamp:
        case Family::zoned: {
            const auto moment = read_moment(text, notation.day_first);
            return moment && convert_moment(*moment, type, out);
        }
        default:
            return false;
    }
}

}  // namespace ingest::csv

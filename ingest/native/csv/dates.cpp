// Dates and times, as ISO 8601 and spreadsheets write them.
#include <utility>

#include "csv/values.h"

namespace ingest::csv {
namespace {

constexpr std::string_view kMonths[] = {"january", "february", "march",     "april",   "may",      "june",
                                        "july",    "august",   "september", "october", "november", "december"};

class Reader {
public:
    explicit Reader(Bytes text) : at_(text.begin), end_(text.end) {}

    bool done() const { return at_ == end_; }
    uint8_t peek() const { return done() ? 0 : *at_; }
    bool take(uint8_t byte) { return !done() && *at_ == byte && ++at_; }

    bool take_word(std::string_view lower) {
        if (static_cast<size_t>(end_ - at_) < lower.size() || !equals_in_any_case({at_, at_ + lower.size()}, lower))
            return false;
        at_ += lower.size();
        return true;
    }

    // -1 unless there are from `least` to `most` digits.
    int number(int least, int most) {
        int value = 0;
        for (count = 0; count < most && is_digit(peek()); ++count) value = 10 * value + (*at_++ - '0');
        return count >= least ? value : -1;
    }

    int month_name() {
        const uint8_t* const begin = at_;
        while ((peek() | 32) >= 'a' && (peek() | 32) <= 'z') ++at_;
        const Bytes word{begin, at_};
        take('.');
        for (int month = 0; month < 12 && word.size() >= 3; ++month) {
            const size_t size = word.size() == 3 || (month == 8 && word.size() == 4) ? word.size() : 9;
            if (equals_in_any_case(word, kMonths[month].substr(0, size))) return month + 1;
        }
        return -1;
    }

    int count = 0;  // the digits of the last number

private:
    const uint8_t *at_, *end_;
};

std::optional<int64_t> days_since_1970(int year, int month, int day) {
    constexpr int kBefore[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1) return {};
    if (day > kBefore[month] - kBefore[month - 1] + (is_leap && month == 2)) return {};
    const int past = year - 1;
    return 365 * past + past / 4 - past / 100 + past / 400 + kBefore[month - 1] + (is_leap && month > 2) + day - 719163;
}

std::optional<int64_t> read_date(Reader& text, std::optional<bool> day_first) {
    if (!is_digit(text.peek())) {  // Jan 5, 2024
        const int month = text.month_name();
        if (month < 0 || !text.take(' ')) return {};
        const int day = text.number(1, 2);
        text.take(',');
        return text.take(' ') ? days_since_1970(text.number(4, 4), month, day) : std::nullopt;
    }
    int first = text.number(1, 4);
    const int size = text.count;
    const uint8_t mark = text.peek();
    if (size == 3 || std::string_view("-/. ").find(mark) == std::string_view::npos || !text.take(mark)) return {};
    const bool is_named = !is_digit(text.peek());
    int second = is_named ? text.month_name() : text.number(1, 2);
    if ((mark == ' ' && !is_named) || !text.take(mark)) return {};
    // 2024.1.5 is more often a version.
    if (size == 4 && mark == '.' && text.count != 2) return {};
    if (size == 4) return days_since_1970(first, second, text.number(mark == '.' ? 2 : 1, 2));
    if (!is_named) {
        if (!day_first && mark != '.') return {};
        if (!day_first.value_or(true)) std::swap(first, second);
    }
    return days_since_1970(text.number(4, 4), second, first);
}

bool read_zone(Reader& text, Moment& moment) {
    moment.has_zone = text.take_word("z") || text.take_word("utc") || text.take_word("gmt");
    const int sign = text.take('+') ? 1 : text.take('-') ? -1 : 0;
    if (!sign) return true;
    const int hours = text.number(2, 2), minutes = text.take(':') || !text.done() ? text.number(2, 2) : 0;
    moment.has_zone = true;
    moment.seconds -= sign * (3600 * hours + 60 * minutes);
    return hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60;
}

bool read_time(Reader& text, Moment& moment) {
    int hour = text.number(1, 2), second = 0;
    const int minute = text.take(':') ? text.number(2, 2) : -1;
    if ((moment.has_seconds = text.take(':'))) {
        second = text.number(2, 2);
        if (text.take('.') || text.take(',')) {
            if ((moment.nanoseconds = text.number(1, 9)) < 0) return false;
            for (int digit = text.count; digit < 9; ++digit) moment.nanoseconds *= 10;
        }
    }
    if (!text.take(' ')) text.take_word("\u202F");
    if (const bool is_late = text.take_word("pm"); is_late || text.take_word("am")) {
        if (hour < 1 || hour > 12) return false;
        hour = hour % 12 + 12 * is_late;
        moment.has_seconds = true;
        text.take(' ');
    }
    moment.has_time = true;
    moment.seconds += 3600 * hour + 60 * minute + second;
    return hour >= 0 && hour < 24 && minute >= 0 && minute < 60 && second >= 0 && second < 60 &&
           read_zone(text, moment);
}

}  // namespace

std::optional<Moment> read_moment(Bytes bytes, std::optional<bool> day_first) {
    if (bytes.size() < 4 || bytes.size() > 64) return {};
    Reader text(bytes);
    Moment moment;
    if (bytes.begin[1] != ':' && bytes.begin[2] != ':') {
        const auto days = read_date(text, day_first);
        if (!days) return {};
        moment.has_date = true;
        moment.seconds = *days * 86400;
        if (text.done()) return moment;
        if (!text.take('T') && !text.take_word(", ") && !text.take(' ')) return {};
    }
    if (!read_time(text, moment) || !text.done()) return {};
    return moment;
}

}  // namespace ingest::csv

// Rows are split a tile at a time, and each column of a tile is then converted in a loop of its own type.
#include <type_traits>

#include "csv/tile.h"

namespace ingest::csv {
namespace {

// For each number of digits after the mark, and each sign.
constexpr struct Powers {
    double of_ten[19][2] = {}, inverse[19][2] = {};
    constexpr Powers() {
        double power = 1;
        for (int n = 0; n < 19; ++n, power *= 10)
            for (int negative = 0; negative < 2; ++negative)
                inverse[n][negative] = 1 / (of_ten[n][negative] = negative ? -power : power);
    }
} kPowers;

// The value of a plain number, where one operation gives it, correctly rounded.
template <class T>
[[gnu::always_inline]] inline bool read_quickly(const Cell& cell, uint8_t mark, T& out) {
    Plain plain;
    if (!read_plain<std::is_floating_point_v<T>>(cell.begin, cell.size, mark, plain)) return false;
    const auto digits = static_cast<int64_t>(plain.digits);
    if constexpr (std::is_same_v<T, double>) {
        out = static_cast<double>(digits) / kPowers.of_ten[plain.fraction][plain.negative];
        return digits >> 53 == 0;
    } else if constexpr (std::is_same_v<T, float>) {
        // The product is off by three units of a double at most, which only matters halfway between two floats.
        const double near = static_cast<double>(digits) * kPowers.inverse[plain.fraction][plain.negative];
        out = static_cast<float>(near);
        return (load<uint64_t>(reinterpret_cast<const uint8_t*>(&near)) & 0x1FFFFFFF) - (0x10000000 - 8) > 16;
    } else {
        const int64_t value = (digits ^ -int64_t{plain.negative}) + plain.negative;
        out = static_cast<T>(value);
        return static_cast<int64_t>(out) == value && (std::is_signed_v<T> || value >= 0);
    }
}

class Parser {
public:
    Parser(const Table& table, const std::vector<ColumnSpec>& specs, const Notation& notation)
        : specs_(specs),
          notation_(notation),
          marks_nulls_(table.dialect.marks_nulls()),
          tile_(table),
          rows_(table.rows.size()),
          is_bad_(rows_) {
        size_t slots = 0;
        for (const ColumnSpec& spec : specs) slots += spec.count;
        if (slots != tile_.slots) throw std::invalid_argument("the columns do not match the slots");
        // A word such as -999 must be looked for before it is taken for a number.
        for (const std::string& word : notation.null_values.value_or(std::vector<std::string>()))
            has_numeric_null_ |= std::any_of(word.begin(), word.end(), is_digit);
    }

    Parsed run() {
        parsed_.columns.resize(specs_.size());
        for (size_t n = 0; n < specs_.size(); ++n) {
            const bool is_text = specs_[n].type.family >= Family::text;
            Buffer& sized = is_text ? parsed_.columns[n].offsets : parsed_.columns[n].values;
            const size_t size =
                is_text ? 8 * (rows_ * specs_[n].count + 1) : rows_ * specs_[n].count * specs_[n].type.width;
            sized.reserve(std::max<size_t>(size, 1));
            sized.resize(size);
            if (is_text) *sized.as<int64_t>() = 0;
        }
        while (tile_.next()) {
            for (const size_t row : tile_.misfits) fail(row, Problem::cell_count, 0);
            for (size_t n = 0, slot = 0; n < specs_.size(); slot += specs_[n++].count) {
                tile_.fetch_ahead(tile_.size * 3 / 4 / specs_.size() + 1);
                read(specs_[n], slot, parsed_.columns[n]);
            }
        }
        return std::move(parsed_);
    }

private:
    void fail(size_t row, Problem problem, size_t slot) {
        if (!is_bad_[row]) parsed_.faults.push_back({row, problem, slot});
        is_bad_[row] = true;
    }

    // Calls `take(cell, index of its value)` for all cells of a column.
    template <class Take>
    [[gnu::always_inline]] void each_cell(size_t slot, size_t count, Take take) const {
        const Cell* cells = tile_.cells(tile_.first) + slot;
        const size_t stride = tile_.slots, begin = tile_.first * count, end = begin + tile_.size * count;
        if (count == 1)
            for (size_t index = begin; index < end; ++index, cells += stride) take(*cells, index);
        else
            for (size_t index = begin; index < end; index += count, cells += stride)
                for (size_t i = 0; i < count; ++i) take(cells[i], index + i);
    }

    void read(const ColumnSpec& spec, size_t slot, Column& column) {
        const Family family = spec.type.family;
        const size_t width = spec.type.width;
        if (family == Family::binary && notation_.is_from_postgres) return read_bytea(spec, slot, column);
        if (family >= Family::text) return read_text(spec, slot, column);
        if (!has_numeric_null_) {
            if (family == Family::real && notation_.decimal && !spec.type.digits)
                return width == 4 ? read_numbers<float>(spec, slot, column) : read_numbers<double>(spec, slot, column);
            if (family == Family::integer) return read_integers<int8_t, int16_t, int32_t, int64_t>(spec, slot, column);
            if (family == Family::natural)
                return read_integers<uint8_t, uint16_t, uint32_t, uint64_t>(spec, slot, column);
        }
        each_cell(slot, spec.count, [&](const Cell& cell, size_t index) { read_any(spec, slot, cell, index, column); });
    }

    template <class... T>
    void read_integers(const ColumnSpec& spec, size_t slot, Column& column) {
        ((sizeof(T) == spec.type.width ? read_numbers<T>(spec, slot, column) : void()), ...);
    }

    template <class T>
    [[gnu::noinline]] void read_numbers(const ColumnSpec& spec, size_t slot, Column& column) {
        T* const values = column.values.as<T>();
        const uint8_t mark = notation_.decimal;
        each_cell(slot, spec.count, [&, values, mark](const Cell& cell, size_t index) __attribute__((always_inline)) {
            if (__builtin_expect(read_quickly(cell, mark, values[index]), true)) return;
            if (!cell.size && spec.fill.size() == 1) std::memcpy(values + index, spec.fill[0].data(), sizeof(T));
            else read_any(spec, slot, cell, index, column);
        });
    }

    [[gnu::noinline]] void read_any(const ColumnSpec& spec, size_t slot, const Cell& cell, size_t index,
                                    Column& column) {
        uint8_t* const out = column.values.data() + index * spec.type.width;
        const Bytes text = trimmed(cell.bytes());
        const bool is_missing =
            text.empty() || is_listed_null(text, notation_) || is_listed_null(cell.bytes(), notation_);
        if (!is_missing && convert(text, spec.type, notation_, out) && !(spec.inferred && loses(text, spec.type)))
            return;
        std::memset(out, 0, spec.type.width);
        const size_t row = index / spec.count, within = index % spec.count;
        if (is_missing && !spec.fill.empty())
            std::memcpy(out, spec.fill[within % spec.fill.size()].data(), spec.type.width);
        else if (spec.nullable && (is_missing || (spec.fill.empty() && !notation_.null_values && is_usual_null(text))))
            column.nulls.push<int64_t>(index);
        else
            fail(row,
                 !is_missing              ? Problem::bad_value
                 : cell.begin == kNothing ? Problem::absent
                                          : Problem::empty,
                 slot + within);
    }

    bool loses(Bytes text, const ValueType& type) const {
        if (type.family > Family::real || type.family == Family::decimal) return false;
        const Kind kind = classify(text, notation_);
        if (type.family == Family::boolean) return kind != Kind::boolean;
        return kind == Kind::code || (type.family == Family::real && kind >= Kind::long_natural && kind <= Kind::huge);
    }

    [[gnu::noinline]] void read_text(const ColumnSpec& spec, size_t slot, Column& column) {
        int64_t* const ends = column.offsets.as<int64_t>() + 1;
        size_t size = column.values.size(), most = 16;
        each_cell(slot, spec.count, [&](const Cell& cell, size_t) { most += cell.size; });
        if (!tile_.first) column.values.reserve(std::min<size_t>(most * (rows_ / tile_.size + 1) / 8 * 9, 16 << 20));
        for (const std::string& fill : spec.fill) most += fill.size() * tile_.size * (spec.count / spec.fill.size());
        uint8_t* const values = column.values.room(most) - size;
        const bool has_nulls = notation_.null_values.has_value(), is_checked = spec.type.family == Family::text;
        each_cell(slot, spec.count, [&](const Cell& cell, size_t index) __attribute__((always_inline)) {
            // Short ASCII is copied as two words. They may take in a few bytes beyond it, which does no harm.
            const uint64_t low = load<uint64_t>(cell.begin), high = load<uint64_t>(cell.begin + 8);
            if (cell.size - 1 < 16 && !((low | high) & kHighBits) && !has_nulls) {
                std::memcpy(values + size, cell.begin, 16);
                size += cell.size;
            } else {
                const Bytes text = text_of(spec, slot, cell, index, is_checked, column);
                std::memcpy(values + size, text.begin, text.size());
                size += text.size();
            }
            ends[index] = size;
        });
        const size_t before = column.values.size();
        if (notation_.refuses_null_mark && is_checked && std::memchr(values + before, '\\', size - before))
            refuse_null_marks(spec, slot);
        column.values.resize(size);
    }

    [[gnu::noinline]] void refuse_null_marks(const ColumnSpec& spec, size_t slot) {
        each_cell(slot, spec.count, [&](const Cell& cell, size_t index) {
            if (cell.bytes().view() == "\\N" && !cell.quoted)
                fail(index / spec.count, Problem::null_mark, slot + index % spec.count);
        });
    }

    [[gnu::noinline]] void read_bytea(const ColumnSpec& spec, size_t slot, Column& column) {
        each_cell(slot, spec.count, [&](const Cell& cell, size_t index) {
            const Bytes text = text_of(spec, slot, cell, index, false, column);
            const auto is_hex = [](uint8_t byte) { return hex_digit(byte) < 16; };
            const size_t size = column.values.size();
            uint8_t *const begin = column.values.room(text.size() + 1), *out = begin;
            if (text.view().substr(0, 2) == "\\x" && text.size() % 2 == 0 &&
                std::all_of(text.begin + 2, text.end, is_hex))
                for (const uint8_t* at = text.begin + 2; at < text.end; at += 2)
                    *out++ = 16 * hex_digit(at[0]) + hex_digit(at[1]);
            else out = std::copy(text.begin, text.end, out);
            column.values.resize(size + (out - begin));
            column.offsets.as<int64_t>()[index + 1] = column.values.size();
        });
    }

    [[gnu::noinline]] Bytes text_of(const ColumnSpec& spec, size_t slot, const Cell& cell, size_t index,
                                    bool is_checked, Column& column) {
        const bool is_listed = is_listed_null(cell.bytes(), notation_);
        if (cell.size && !is_listed) {
            if (!is_checked || is_utf8(cell.bytes())) return cell.bytes();
            fail(index / spec.count, Problem::not_text, slot + index % spec.count);
        } else if (marks_nulls_ && !is_listed && cell.begin != kNull && cell.begin != kNothing) {
            // Empty text is a value in a dump.
        } else if (!spec.fill.empty()) {
            const std::string& fill = spec.fill[index % spec.count % spec.fill.size()];
            const auto* begin = reinterpret_cast<const uint8_t*>(fill.data());
            return {begin, begin + fill.size()};
        } else if (spec.nullable) {
            if (is_listed || !cell.quoted) column.nulls.push<int64_t>(index);
        } else if (cell.size || cell.begin == kNothing || cell.begin == kNull)
            fail(index / spec.count, cell.begin == kNothing ? Problem::absent : Problem::empty,
                 slot + index % spec.count);
        return kAbsent.bytes();
    }

    const std::vector<ColumnSpec>& specs_;
    const Notation& notation_;
    const bool marks_nulls_;
    Tile tile_;
    size_t rows_;
    std::vector<bool> is_bad_;
    bool has_numeric_null_ = false;
    Parsed parsed_;
};

}  // namespace

Parsed parse(const Table& table, const std::vector<ColumnSpec>& specs, const Notation& notation) {
    return Parser(table, specs, notation).run();
}

Observed observe(const Table& table, const Notation& notation) {
    Tile tile(table);
    Observed observed;
    for (size_t n = 0; n < tile.slots * kKinds; ++n)
        observed.counts.push<int64_t>(0), observed.first_rows.push<int64_t>(0);
    while (tile.next()) {
        auto misfit = tile.misfits.begin();
        for (size_t row = tile.first; row < tile.first + tile.size; ++row) {
            if (misfit != tile.misfits.end() && *misfit == row) ++misfit;
            else if (table.rows[row].view() != table.layouts[tile.layout_of(row)].header)
                for (size_t slot = 0; slot < tile.slots; ++slot) {
                    const Cell& cell = tile.cells(row)[slot];
                    Kind kind = classify(cell.bytes(), notation);
                    // A dump writes a missing value as \N, so an empty cell shows that its column is one of text.
                    if (kind == Kind::empty && table.dialect.marks_nulls() && cell.begin != kNull &&
                        !is_listed_null(cell.bytes(), notation))
                        kind = Kind::code;
                    const size_t at = slot * kKinds + static_cast<size_t>(kind);
                    if (!observed.counts.as<int64_t>()[at]++) observed.first_rows.as<int64_t>()[at] = row;
                }
        }
    }
    return observed;
}

}  // namespace ingest::csv

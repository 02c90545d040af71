// Appends the values of Feature messages to the buffers of one column.
#pragma once

#include <charconv>
#include <cmath>

#include "protobuf/short_varints.h"
#include "tfrecord/example_wire.h"

namespace ingest::example {

// Thrown when a feature is valid protobuf, but does not fit its column.
struct Misfit {
    Problem problem;
    int64_t found = 0;
};

class Builder {
public:
    explicit Builder(const ColumnSpec& spec) : spec_(spec) {
        if (spec.kind == Kind::bytes) out.byte_offsets.push<int64_t>(0);
        if (spec.count < 0) out.item_offsets.push<int64_t>(0);
        if (spec.steps) out.row_offsets.push<int64_t>(0);
    }

    // Adds what a row holds under one key. `value` is null where the row has no such key.
    void add(const Bytes* value) {
        if (!spec_.steps) return value ? add_item(*value) : add_absent();
        if (value) each_member(*value, [&](Bytes step) { add_item(step); });
        else out.null_rows.push<int64_t>(out.row_offsets.count<int64_t>() - 1);
        out.row_offsets.push<int64_t>(items_);
    }

    // Adds an item for which `is_usual_blob` holds.
    INLINE void add_usual_blob(Bytes feature) {
        const Bytes value{feature.begin + 4, feature.end};
        if (value.size() > 16 || (spec_.text && !is_utf8(value))) {
            blob(value);
        } else {
            // A copy of a constant size needs no call. The padding after a row makes it safe to read too much.
            std::memcpy(out.values.room(16), value.begin, 16);
            out.values.resize(out.values.size() + value.size());
            out.byte_offsets.push<int64_t>(out.values.size());
        }
        ++items_;
    }

    // Makes the column `rows` rows long, which takes back what a bad row has added.
    void set_rows(size_t rows) {
        set_items(spec_.steps ? cut(out.row_offsets, rows) : rows * spec_.keys.size());
        drop_from(out.null_rows, rows);
    }

    // Makes the column `items` items long. That also takes in numbers which were written straight to `out.values`.
    void set_items(size_t items) {
        items_ = items;
        const size_t values = spec_.count < 0 ? cut(out.item_offsets, items_) : items_ * spec_.count;
        out.values.resize(spec_.kind == Kind::bytes ? cut(out.byte_offsets, values) : values * width_);
        drop_from(out.null_items, items_);
    }

    // Reserves `factor` times the memory that is in use.
    void reserve_times(double factor) {
        for (Buffer* buffer : {&out.values, &out.byte_offsets, &out.item_offsets, &out.row_offsets})
            buffer->reserve(static_cast<size_t>(buffer->size() * factor));
    }

    // The next three methods make this a sink for `Values::read`.
    void blob(Bytes value) {
        if (spec_.text && !is_utf8(value)) throw Misfit{Problem::not_text};
        // `RecordReader` may have read the value to its place already.
        if (value.begin == out.values.data() + out.values.size()) out.values.resize(out.values.size() + value.size());
        else out.values.append(value);
        out.byte_offsets.push<int64_t>(out.values.size());
    }

    void floats(Bytes run) {
        if (spec_.width == 4) return out.values.append(run);
        for (const uint8_t* at = run.begin; at < run.end; at += 4) add_real(load<float>(at));
    }

    void varints(Bytes run) {
        if (spec_.kind != Kind::ints) return wire::each_varint(run, [this](uint64_t value) { add_converted(value); });
        auto* const first = reinterpret_cast<int64_t*>(out.values.room(run.size() * 8));
        int64_t* next = run.size() >= 16 ? wire::read_short_varints(run, first) : first;
        wire::each_varint(run, [&next](uint64_t value) { *next++ = static_cast<int64_t>(value); });
        if (least_ != INT64_MIN)
            for (const int64_t* value = first; value < next; ++value)
                if (*value < least_ || *value > most_) throw Misfit{Problem::out_of_range, *value};
        out.values.resize(out.values.size() + (next - first) * 8);
    }

    Column out;

private:
    static constexpr float kHalfOverflow = 65520;

    size_t value_count() const {
        if (spec_.kind == Kind::bytes) return out.byte_offsets.count<int64_t>() - 1;
        return width_ == 8 ? out.values.count<int64_t>() : out.values.count<float>();
    }

    template <class Number>
    void add_real(Number number) {
        if (width_ == 8) return out.values.push<double>(number);
        const float value = number;
        if (spec_.is_half() && std::fabs(value) >= kHalfOverflow && std::isfinite(value))
            throw Misfit{Problem::out_of_range, load<int32_t>(reinterpret_cast<const uint8_t*>(&value))};
        out.values.push(value);
    }

    // Whether the column's type of float holds this whole number without rounding.
    bool is_exact(int64_t value) const {
        const uint64_t size = value < 0 ? -static_cast<uint64_t>(value) : value;
        const int bits = size ? 64 - __builtin_clzll(size) - __builtin_ctzll(size) : 0;
        return spec_.is_half() ? bits <= 11 && size < kHalfOverflow : bits <= (width_ == 8 ? 53 : 24);
    }

    void add_converted(int64_t value) {
        if (spec_.kind == Kind::floats) {
            if (!spec_.stacked && !is_exact(value)) throw Misfit{Problem::wrong_kind, static_cast<int64_t>(Kind::ints)};
            return add_real(value);
        }
        constexpr size_t kMaxDigits = 20;
        auto* const digits = reinterpret_cast<char*>(out.values.room(kMaxDigits));
        out.values.resize(out.values.size() + (std::to_chars(digits, digits + kMaxDigits, value).ptr - digits));
        out.byte_offsets.push<int64_t>(out.values.size());
    }

    void add_item(Bytes feature) {
        const Values values(feature);
        if (values.kind == Kind::none) return add_absent();
        if (values.kind != spec_.kind && !(values.kind == Kind::ints && spec_.converts_ints))
            throw Misfit{Problem::wrong_kind, static_cast<int64_t>(values.kind)};
        const size_t before = value_count();
        values.read(*this);
        const auto count = static_cast<int64_t>(value_count() - before);
        if (spec_.count < 0) out.item_offsets.push<int64_t>(before + count);
        else if (count != spec_.count) throw Misfit{Problem::wrong_count, count};
        ++items_;
    }

    void add_absent() {
        if (spec_.required) throw Misfit{Problem::absent};
        if (spec_.nullable) out.null_items.push<int64_t>(items_);
        if (spec_.count < 0) out.item_offsets.push<int64_t>(value_count());
        for (int64_t i = 0; i < spec_.count && spec_.kind != Kind::none; ++i) {
            const size_t index = spec_.fill.size() == 1 ? 0 : spec_.stacked ? items_ % spec_.keys.size() : i;
            out.values.append(bytes_of(spec_.fill[index]));
            if (spec_.kind == Kind::bytes) out.byte_offsets.push<int64_t>(out.values.size());
        }
        ++items_;
    }

    // Keeps the first `count` ranges of `offsets`, and gives where they end.
    static size_t cut(Buffer& offsets, size_t count) {
        offsets.resize((count + 1) * 8);
        return offsets.as<int64_t>()[count];
    }

    static void drop_from(Buffer& indexes, int64_t first) {
        while (indexes.size() && indexes.as<int64_t>()[indexes.count<int64_t>() - 1] >= first)
            indexes.resize(indexes.size() - 8);
    }

    const ColumnSpec& spec_;
    const size_t width_ = spec_.parsed_width();
    const int64_t least_ = spec_.least, most_ = spec_.most;
    size_t items_ = 0;
};

}  // namespace ingest::example

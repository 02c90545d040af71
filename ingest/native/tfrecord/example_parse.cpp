#include <cmath>

#include "tfrecord/example_wire.h"
#include "tfrecord/key_table.h"

namespace ingest::example {
namespace {

struct Misfit {
    Problem problem;
    int64_t found = 0;
};

// The last value that a row gave for a key in one section.
struct Slot {
    Bytes value;
    size_t row = SIZE_MAX;
    bool wanted = false;
};

class Builder {
public:
    Builder(const ColumnSpec& spec, uint32_t slot) : slot(slot), spec_(spec) {
        if (spec.kind == Kind::bytes) out.byte_offsets.push<int64_t>(0);
        if (spec.count < 0) out.item_offsets.push<int64_t>(0);
        if (spec.steps) out.row_offsets.push<int64_t>(0);
    }

    // `value` is null where the row has no such key.
    void add_row(const Bytes* value) {
        if (!spec_.steps) return value ? add_item(*value) : add_absent();
        if (value) each_member(*value, [&](Bytes step) { add_item(step); });
        else out.absent_rows.push<int64_t>(out.row_offsets.count<int64_t>() - 1);
        out.row_offsets.push<int64_t>(items_);
    }

    // Drops whatever came after the first `rows` rows.
    void keep(size_t rows) {
        items_ = spec_.steps ? cut(out.row_offsets, rows) : rows;
        const size_t values = spec_.count < 0 ? cut(out.item_offsets, items_) : items_ * spec_.count;
        out.values.resize(spec_.kind == Kind::bytes ? cut(out.byte_offsets, values) : values * width());
        drop_from(out.absent_items, items_);
        drop_from(out.absent_rows, rows);
    }

    void expect(double growth) {
        for (Buffer* buffer : {&out.values, &out.byte_offsets, &out.item_offsets, &out.row_offsets})
            buffer->reserve(static_cast<size_t>(buffer->size() * growth));
    }

    void blob(Bytes value) {
        if (spec_.text && !is_utf8(value)) throw Misfit{Problem::not_text};
        out.values.append(value);
        out.byte_offsets.push<int64_t>(out.values.size());
    }

    void floats(Bytes run) {
        for (const uint8_t* at = run.begin; most_ && at < run.end; at += 4) {
            const float magnitude = std::fabs(load<float>(at));
            if (magnitude >= most_ && std::isfinite(magnitude)) throw Misfit{Problem::out_of_range, load<int32_t>(at)};
        }
        out.values.append(run);
    }

    void varints(Bytes run) {
        auto* const first = reinterpret_cast<int64_t*>(out.values.room(run.size() * 8));
        int64_t* next = first;
        wire::each_varint(run, [&next](uint64_t value) { *next++ = static_cast<int64_t>(value); });
        if (least_ != INT64_MIN)
            for (const int64_t* value = first; value < next; ++value)
                if (*value < least_ || *value > most_) throw Misfit{Problem::out_of_range, *value};
        out.values.resize(out.values.size() + (next - first) * 8);
    }

    const uint32_t slot;
    Column out;

private:
    size_t width() const { return spec_.kind == Kind::ints ? 8 : spec_.kind == Kind::floats ? 4 : 0; }

    size_t value_count() const {
        if (spec_.kind == Kind::bytes) return out.byte_offsets.count<int64_t>() - 1;
        return spec_.kind == Kind::ints ? out.values.count<int64_t>() : out.values.count<float>();
    }

    void add_item(Bytes feature) {
        const Values values(feature);
        if (values.kind == Kind::none) return add_absent();
        if (values.kind != spec_.kind) throw Misfit{Problem::wrong_kind, static_cast<int64_t>(values.kind)};
        const size_t before = value_count();
        values.read(*this);
        const auto count = static_cast<int64_t>(value_count() - before);
        if (spec_.count < 0) out.item_offsets.push<int64_t>(before + count);
        else if (count != spec_.count) throw Misfit{Problem::wrong_count, count};
        ++items_;
    }

    void add_absent() {
        if (spec_.required) throw Misfit{Problem::absent};
        out.absent_items.push<int64_t>(items_++);
        if (spec_.count < 0) return out.item_offsets.push<int64_t>(value_count());
        for (int64_t i = 0; i < spec_.count && spec_.kind != Kind::none; ++i) {
            const std::string& value = spec_.fill[spec_.fill.size() == 1 ? 0 : i];
            const auto* begin = reinterpret_cast<const uint8_t*>(value.data());
            out.values.append({begin, begin + value.size()});
            if (spec_.kind == Kind::bytes) out.byte_offsets.push<int64_t>(out.values.size());
        }
    }

    static size_t cut(Buffer& offsets, size_t count) {
        offsets.resize((count + 1) * 8);
        return offsets.as<int64_t>()[count];
    }

    static void drop_from(Buffer& indexes, int64_t first) {
        while (indexes.size() && indexes.as<int64_t>()[indexes.count<int64_t>() - 1] >= first)
            indexes.resize(indexes.size() - 8);
    }

    const ColumnSpec& spec_;
    const int64_t least_ = spec_.least, most_ = spec_.most;
    size_t items_ = 0;
};

// A column of one number per row. Its usual encoding goes straight to its place, past the builder.
struct Scalar {
    const Slot* slot;
    const Buffer* values;
    uint64_t most;
    size_t column;
};

class Parser {
public:
    Parser(const std::vector<ColumnSpec>& specs, bool closed)
        : specs_(specs),
          closed_(closed),
          walker_(std::any_of(specs.begin(), specs.end(), [](const auto& spec) { return spec.steps; })) {
        builders_.reserve(specs.size());
        for (const ColumnSpec& spec : specs) builders_.emplace_back(spec, keys_.add(spec.key) * 2 + spec.steps);
        slots_.resize(keys_.size() * 2);
        for (const Builder& builder : builders_) slots_[builder.slot].wanted = true;
    }

    Parsed parse(const std::vector<Bytes>& rows) {
        constexpr size_t kTrialRows = 8, kTrialBytes = 64 << 10;
        size_t trial_rows = 0, trial_bytes = 1, all_bytes = 1;
        for (size_t row = 0; row < rows.size(); ++row) {
            all_bytes += rows[row].size();
            if (row < kTrialRows && trial_bytes < kTrialBytes) trial_rows = row + 1, trial_bytes = all_bytes;
        }
        sort_columns(rows.size());
        for (size_t row = 0; row < rows.size(); ++row) {
            if (row + 2 < rows.size()) prefetch(rows[row + 2]);
            // The first rows tell how large the buffers will be, which spares copying them as they grow.
            if (row == trial_rows)
                for (const size_t column : others_) builders_[column].expect(1.1 * all_bytes / trial_bytes);
            add_row(rows[row], row);
        }
        for (Builder& builder : builders_) {
            builder.keep(rows.size() - parsed_.faults.size());
            parsed_.columns.push_back(std::move(builder.out));
        }
        return std::move(parsed_);
    }

private:
    void sort_columns(size_t rows) {
        for (size_t column = 0; column < specs_.size(); ++column) {
            const ColumnSpec& spec = specs_[column];
            const bool is_int = spec.kind == Kind::ints && spec.least <= 0 && spec.most >= 0;
            const bool is_float = spec.kind == Kind::floats && !spec.most;
            if (spec.steps || spec.count != 1 || !(is_int || is_float)) {
                others_.push_back(column);
                continue;
            }
            Builder& builder = builders_[column];
            builder.out.values.reserve((rows + 16) * (is_int ? 8 : 4));
            const Scalar scalar{&slots_[builder.slot], &builder.out.values, static_cast<uint64_t>(spec.most), column};
            (is_int ? ints_ : floats_).push_back(scalar);
        }
    }

    void add_row(Bytes record, size_t row) {
        const size_t kept = row - parsed_.faults.size();
        try {
            unseen_ = {};
            const KeyTable::Finder find = keys_.finder();
            walker_.walk(record, [&, find, row, slots = slots_.data()](Section section, Bytes key, Bytes value) INLINE {
                const uint32_t id = find(key);
                if (id == KeyTable::kMissing) return pass_over(section, key, value);
                Slot& slot = slots[id * 2 + section];
                if (!slot.wanted) pass_over(section, key, value);
                else if (slot.row == row) check_value(section, slot.value);
                slot.value = value;
                slot.row = row;
            });
            if (unseen_.begin) return fail({row, Problem::unseen, std::string(unseen_.view()), -1, 0});
            for (const Scalar& each : ints_) {
                uint64_t word;
                // So many columns at once defeat the processor's own prefetching.
                __builtin_prefetch(each.values->as<uint64_t>() + kept + 8, 1);
                if (each.slot->row == row && is_usual_int(each.slot->value, word) &&
                    (word = wire::squeeze_varint(word)) <= each.most)
                    each.values->as<uint64_t>()[kept] = word;
                else
                    add_unusual(each, row, kept);
            }
            for (const Scalar& each : floats_) {
                __builtin_prefetch(each.values->as<uint32_t>() + kept + 16, 1);
                if (each.slot->row == row && is_usual_float(each.slot->value))
                    each.values->as<uint32_t>()[kept] = load<uint32_t>(each.slot->value.begin + 4);
                else
                    add_unusual(each, row, kept);
            }
            for (const size_t column : others_) add_value(column, row);
        } catch (const wire::Malformed&) {
            fail({row, Problem::malformed, "", -1, 0});
        } catch (const Misfit& misfit) {
            fail({row, misfit.problem, specs_[column_].key, static_cast<int64_t>(column_), misfit.found});
        }
    }

    __attribute__((noinline)) void add_unusual(const Scalar& scalar, size_t row, size_t kept) {
        builders_[scalar.column].keep(kept);  // It has not counted the rows that went past it.
        add_value(scalar.column, row);
    }

    void add_value(size_t column, size_t row) {
        Builder& builder = builders_[column_ = column];
        const Slot &slot = slots_[builder.slot], &other = slots_[builder.slot ^ 1];
        if (slot.row != row && other.row == row && !other.wanted) throw Misfit{Problem::misplaced};
        builder.add_row(slot.row == row ? &slot.value : nullptr);
    }

    __attribute__((noinline)) void pass_over(Section section, Bytes key, Bytes value) {
        check_key(key);
        check_value(section, value);
        if (closed_ && !value.empty()) unseen_ = key;
    }

    void fail(Fault fault) {
        for (Builder& builder : builders_) builder.keep(fault.row - parsed_.faults.size());
        parsed_.faults.push_back(std::move(fault));
    }

    const std::vector<ColumnSpec>& specs_;
    const bool closed_;
    Walker walker_;
    KeyTable keys_;
    std::vector<Slot> slots_;  // two for each key, one per section
    std::vector<Builder> builders_;
    std::vector<Scalar> ints_, floats_;
    std::vector<size_t> others_;
    size_t column_ = 0;  // the last that a builder worked on
    Bytes unseen_;
    Parsed parsed_;
};

}  // namespace

Parsed parse(const std::vector<Bytes>& rows, const std::vector<ColumnSpec>& specs, bool closed) {
    return Parser(specs, closed).parse(rows);
}

}  // namespace ingest::example

// Each record is walked once to note where its features are, and then each column takes its own.
#include <type_traits>

#include "tfrecord/example_reading.h"
#include "tfrecord/key_order.h"

namespace ingest::example {
namespace {

// The last value that a row gave for a key in one section.
struct Slot {
    Bytes value;
    size_t row = SIZE_MAX;
    bool wanted = false;
};

// A column of one number for each row. A number in its usual encoding is written in place, without the builder.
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
        for (const ColumnSpec& spec : specs) {
            builders_.emplace_back(spec);
            auto& slots = slots_of_column_.emplace_back();
            for (const std::string& key : spec.keys) slots.push_back(keys_.add(key) * 2 + spec.steps);
        }
        slots_.resize(keys_.size() * 2);
        order_.emplace(keys_);
        for (const auto& slots : slots_of_column_)
            for (const uint32_t slot : slots) slots_[slot].wanted = true;
    }

    Parsed parse(const std::vector<Bytes>& rows, UnreadRows& unread) {
        constexpr size_t kTrialRows = 8, kTrialBytes = 64 << 10;
        size_t trial_rows = 0, trial_bytes = 1, all_bytes = 1;
        for (size_t row = 0; row < rows.size(); ++row) {
            all_bytes += rows[row].size() + unread.size(row);
            if (row < kTrialRows && trial_bytes < kTrialBytes) trial_rows = row + 1, trial_bytes = all_bytes;
        }
        choose_loops(rows.size());
        RecordReader reader(unread, specs_, builders_);
        for (size_t row = 0; row < rows.size(); ++row) {
            if (row + 8 < rows.size()) prefetch_ends(rows[row + 8]);
            const Bytes ahead = rows[std::min(row + 3, rows.size() - 1)];
            // Many small entries each fetch their part of that row, which stalls less than fetching it all at once.
            ahead_ = ahead.begin;
            if (!order_->is_of_use() || order_->hits_per_row() * 32 < ahead.size()) prefetch(ahead);
            // The first rows tell how large the buffers will be, which spares copying them as they grow.
            if (row == trial_rows)
                for (const size_t column : others_) builders_[column].reserve_times(1.1 * all_bytes / trial_bytes);
            const bool is_unread = unread.size(row);
            add_row(is_unread ? reader.read(row) : rows[row], row);
            if (is_unread) reader.put_back();
        }
        unread.finish();
        for (Builder& builder : builders_) {
            builder.set_rows(rows.size() - parsed_.faults.size());
            parsed_.columns.push_back(std::move(builder.out));
        }
        return std::move(parsed_);
    }

private:
    // Gives each column to the fastest of the loops in `add_row` that can read it.
    void choose_loops(size_t rows) {
        for (size_t column = 0; column < specs_.size(); ++column) {
            const ColumnSpec& spec = specs_[column];
            const bool is_int = spec.kind == Kind::ints && spec.least <= 0 && spec.most >= 0;
            const bool is_float = spec.kind == Kind::floats && !spec.is_half();
            if (spec.steps || spec.count != 1 || !(is_int || is_float)) {
                others_.push_back(column);
                continue;
            }
            Buffer& values = builders_[column].out.values;
            values.reserve((rows * spec.keys.size() + 16) * spec.parsed_width());
            const Scalar scalar{&slots_[slots_of_column_[column][0]], &values, uint64_t(spec.most), column};
            if (spec.stacked) stacks_.push_back(column);
            else (is_int ? ints_ : spec.width == 4 ? floats_ : doubles_).push_back(scalar);
        }
    }

    void add_row(Bytes record, size_t row) {
        const size_t kept = row - parsed_.faults.size();
        try {
            if (order_->is_of_use()) find_slots<true>(record, row);
            else find_slots<false>(record, row);
            if (unseen_.begin) return fail({row, Problem::unseen, std::string(unseen_.view()), -1, 0});
            add_scalars<int64_t>(ints_, row, kept);
            add_scalars<float>(floats_, row, kept);
            add_scalars<double>(doubles_, row, kept);
            for (const size_t column : stacks_) {
                if (specs_[column].kind == Kind::ints) add_stack<int64_t>(column, row, kept);
                else if (specs_[column].width == 4) add_stack<float>(column, row, kept);
                else add_stack<double>(column, row, kept);
            }
            for (const size_t column : others_) add_other(column, row);
        } catch (const wire::Malformed&) {
            fail({row, Problem::malformed, "", -1, 0});
        } catch (const Misfit& misfit) {
            fail({row, misfit.problem, specs_[column_].keys[key_], static_cast<int64_t>(column_), misfit.found});
        }
    }

    // Notes in `slots_` where the record has each key's value.
    template <bool kPredicts>
    __attribute__((noinline)) void find_slots(Bytes record, size_t row) {
        unseen_ = {};
        KeyOrder& order = *order_;
        const KeyTable::Finder find = keys_.finder();
        const auto visit = [&, find, row, slots = slots_.data()](Section section, Bytes key, Bytes value) INLINE {
            const uint32_t id = find(key);
            if (id == KeyTable::kMissing) return pass_over(section, key, value);
            Slot& slot = slots[id * 2 + section];
            if (!slot.wanted) pass_over(section, key, value);
            else if (slot.row == row) check_value(section, slot.value);
            else if (kPredicts && section == kContext) order.missed(id);
            slot.value = value;
            slot.row = row;
        };
        if constexpr (!kPredicts) return void(walker_.walk(record, visit));
        order.begin_row(row);
        const uintptr_t to_ahead = reinterpret_cast<uintptr_t>(ahead_) - reinterpret_cast<uintptr_t>(record.begin);
        // Only wanted keys are ever predicted. One that comes twice is left to `visit`.
        const auto take = [row, to_ahead, slots = slots_.data()](uint32_t id, Bytes value) INLINE {
            __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(value.begin) + to_ahead), 0, 2);
            Slot& slot = slots[id * 2 + kContext];
            if (slot.row == row) return false;
            slot.value = value, slot.row = row;
            return true;
        };
        const auto follow = [&](const uint8_t* at, const uint8_t* end) INLINE { return order.follow(at, end, take); };
        walker_.walk(record, visit, follow);
    }

    template <class T>
    static INLINE bool read_usual(Bytes feature, uint64_t most, T& out) {
        if constexpr (std::is_integral_v<T>) {
            uint64_t word;
            if (!is_usual_int(feature, word) || (word = wire::squeeze_varint(word)) > most) return false;
            out = static_cast<T>(word);
        } else {
            if (!is_usual_float(feature)) return false;
            out = load<float>(feature.begin + 4);
        }
        return true;
    }

    template <class T>
    INLINE void add_scalars(const std::vector<Scalar>& scalars, size_t row, size_t kept) {
        for (const Scalar& each : scalars) {
            T* const out = each.values->as<T>() + kept;
            // The processor's own prefetching cannot follow this many columns at once.
            __builtin_prefetch(out + 64 / sizeof(T), 1);
            if (each.slot->row != row || !read_usual(each.slot->value, each.most, *out))
                add_unusual(each.column, 0, row, kept);
        }
    }

    template <class T>
    void add_stack(size_t column, size_t row, size_t kept) {
        const ColumnSpec& spec = specs_[column];
        const Buffer& values = builders_[column].out.values;
        const Slot* const slots = slots_.data();
        const uint32_t* const slot_of_key = slots_of_column_[column].data();
        const size_t size = spec.keys.size();
        const uint64_t most = spec.most;
        T* out = values.as<T>() + kept * size;
        for (size_t key = 0; key < size; ++key) {
            const Slot& slot = slots[slot_of_key[key]];
            int64_t whole;
            if (__builtin_expect(slot.row == row && read_usual(slot.value, most, out[key]), true)) continue;
            if (slot.row == row && spec.converts_ints && read_usual(slot.value, most, whole)) {
                out[key] = static_cast<T>(whole);
            } else if (slot.row != row && slots[slot_of_key[key] ^ 1].row != row && !spec.required) {
                out[key] = load<T>(bytes_of(spec.fill[spec.fill.size() == 1 ? 0 : key]).begin);
            } else {
                add_unusual(column, key, row, kept * size + key);
                out = values.as<T>() + kept * size;  // The builder may have moved the buffer.
            }
        }
    }

    void add_other(size_t column, size_t row) {
        const ColumnSpec& spec = specs_[column];
        const bool takes_one_blob = spec.kind == Kind::bytes && spec.count == 1 && !spec.steps;
        Builder& builder = builders_[column_ = column];
        const std::vector<uint32_t>& slot_of_key = slots_of_column_[column];
        for (size_t key = 0; key < slot_of_key.size(); ++key) {
            const Slot& slot = slots_[slot_of_key[key_ = key]];
            if (takes_one_blob && slot.row == row && is_usual_blob(slot.value)) builder.add_usual_blob(slot.value);
            else add_through_builder(column, key, row);
        }
    }

    // The builder has not counted the `items` numbers before this one, most of which were written in place.
    __attribute__((noinline)) void add_unusual(size_t column, size_t key, size_t row, size_t items) {
        builders_[column].set_items(items);
        add_through_builder(column, key, row);
    }

    void add_through_builder(size_t column, size_t key, size_t row) {
        const uint32_t index = slots_of_column_[column_ = column][key_ = key];
        const Slot &slot = slots_[index], &other_section = slots_[index ^ 1];
        if (slot.row != row && other_section.row == row && !other_section.wanted) throw Misfit{Problem::misplaced};
        builders_[column].add(slot.row == row ? &slot.value : nullptr);
    }

    __attribute__((noinline)) void pass_over(Section section, Bytes key, Bytes value) {
        check_key(key);
        check_value(section, value);
        if (closed_ && !value.empty()) unseen_ = key;
    }

    void fail(Fault fault) {
        for (Builder& builder : builders_) builder.set_rows(fault.row - parsed_.faults.size());
        parsed_.faults.push_back(std::move(fault));
    }

    const std::vector<ColumnSpec>& specs_;
    const bool closed_;
    Walker walker_;
    KeyTable keys_;
    std::optional<KeyOrder> order_;
    std::vector<Slot> slots_;  // Each key has two, one for each section.
    std::vector<std::vector<uint32_t>> slots_of_column_;
    std::vector<Builder> builders_;
    std::vector<Scalar> ints_, floats_, doubles_;
    std::vector<size_t> stacks_, others_;
    size_t column_ = 0, key_ = 0;  // What a builder last worked on, to name in a fault.
    Bytes unseen_;
    const uint8_t* ahead_ = nullptr;  // A later row, which is being fetched into the cache.
    Parsed parsed_;
};

}  // namespace

Parsed parse(const std::vector<Bytes>& rows, const std::vector<ColumnSpec>& specs, bool closed, UnreadRows unread) {
    return Parser(specs, closed).parse(rows, unread);
}

}  // namespace ingest::example

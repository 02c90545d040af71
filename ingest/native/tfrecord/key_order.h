// Most writers give the features of every record in the same order. So the next entry's key is predicted from the one
// before it, and one comparison then replaces both taking the entry apart and looking its key up.
#pragma once

#include "tfrecord/key_table.h"

namespace ingest::example {

class KeyOrder {
public:
    explicit KeyOrder(const KeyTable& table) : keys_(table.size()) {
        start_.next = &start_;
        for (uint32_t id = 0; id < keys_.size(); ++id) {
            keys_[id].id = id, keys_[id].next = &start_;
            if (table.name(id).size() <= kLongestKey) keys_[id].expect(table.name(id));
        }
    }
    KeyOrder(const KeyOrder&) = delete;

    // Whether predicting has paid in the rows so far. Where each record has its own order, it only costs time.
    bool is_of_use() const { return row_ < kTrialRows || 2 * misses_ < hits_; }
    // About how many entries were predicted in each row so far.
    size_t hits_per_row() const { return hits_ / (row_ + 1); }

    void begin_row(size_t row) { latest_ = &start_, row_ = row; }

    // Offers `take(id, value)` the entries from `at` on, for as long as they are as predicted and it accepts them.
    // Returns where the first other entry starts. Padding must follow `end`.
    template <class Take>
    INLINE const uint8_t* follow(const uint8_t* at, const uint8_t* end, Take take) {
        Key* latest = latest_;
        size_t hits = 0;
        for (Key* key = latest->next; at < end && key->starts(at); latest = key, key = key->next, ++hits) {
            const uint8_t *const value = at + 6 + key->size, *const next = at + 2 + at[1];
            if (next > end || value + value[-1] != next || !take(key->id, Bytes{value, next})) break;
            at = next;
        }
        latest_ = latest, hits_ += hits;
        return at;
    }

    // Learns from an entry that was not predicted. A feature that is absent now and then should not change the
    // prediction, so that takes a miss in two rows in a row.
    INLINE void missed(uint32_t id) {
        if (keys_[id].size > kLongestKey) return;
        if (latest_->next == &start_ || latest_->missed_in + 1 == row_) latest_->next = &keys_[id];
        latest_->missed_in = row_;
        latest_ = &keys_[id], ++misses_;
    }

private:
    using Words = uint64_t __attribute__((vector_size(16)));
    static constexpr size_t kCompared = 2 * sizeof(Words), kLongestKey = kCompared - 5, kTrialRows = 32;

    struct Key {
        Words pattern[2] = {{1, 0}, {}}, mask[2] = {};  // Until `expect`, no bytes match.
        size_t size = SIZE_MAX;
        uint32_t id = 0;
        Key* next = nullptr;
        size_t missed_in = 0;

        // A usual entry is its tag, a size under 128, the key's tag and size, the key, and then the value's tag.
        void expect(std::string_view name) {
            const std::string start = std::string{0x0A, 0, 0x0A, static_cast<char>(name.size())}.append(name) + '\x12';
            std::string compared(start.size(), '\xFF');
            compared[1] = '\x80';
            std::memcpy(pattern, start.data(), start.size());
            std::memcpy(mask, compared.data(), compared.size());
            size = name.size();
        }

        INLINE bool starts(const uint8_t* at) const {
            const Words first = load<Words>(at) & mask[0], second = load<Words>(at + sizeof(Words)) & mask[1];
            const Words differing = (first ^ pattern[0]) | (second ^ pattern[1]);
            return !(differing[0] | differing[1]);
        }
    };

    std::vector<Key> keys_;
    Key start_;  // What comes before a record's first entry, and after a key whose successor is not yet known.
    Key* latest_ = &start_;
    size_t row_ = 0, hits_ = 0, misses_ = 0;
};

}  // namespace ingest::example

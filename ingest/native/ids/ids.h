// Turns text into the ids of an embedding table, by a hash or through a vocabulary.
#pragma once

#include <string>

#include "core/bytes.h"

namespace ingest::ids {

// FarmHash's Fingerprint64, which TensorFlow's to_hash_bucket_fast uses. It reads nothing outside `text`.
uint64_t fingerprint(Bytes text);

class Table {
public:
    static constexpr int64_t kUnknown = -1;

    // The words are distinct, and there may be none. Other values are hashed into `buckets` ids after theirs.
    Table(std::vector<std::string> words, uint64_t buckets);

    // Gives kUnknown for a value that is not in the vocabulary, where there are no buckets.
    int64_t id_of(Bytes value) const {
        const uint64_t hash = fingerprint(value);
        if (!words_.empty())
            for (size_t at = hash & mask_; slots_[at].id != kUnknown; at = (at + 1) & mask_)
                if (slots_[at].hash == hash && words_[slots_[at].id] == value.view()) return slots_[at].id;
        return buckets_ ? static_cast<int64_t>(words_.size() + hash % buckets_) : kUnknown;
    }

private:
    struct Slot {
        uint64_t hash = 0;
        int64_t id = kUnknown;
    };

    std::vector<std::string> words_;
    uint64_t buckets_;
    std::vector<Slot> slots_;
    size_t mask_ = 1;
};

}  // namespace ingest::ids

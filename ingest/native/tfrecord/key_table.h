// Numbers the names of features. It hashes every key, so their order in a record does not matter.
#pragma once

#include <algorithm>
#include <string>

#include "core/bytes.h"

namespace ingest {

class KeyTable {
    struct Words {
        uint64_t head, tail, size;
    };

public:
    static constexpr uint32_t kMissing = UINT32_MAX;

    KeyTable() { rebuild(); }

    size_t size() const { return names_.size(); }
    std::string_view name(uint32_t id) const { return {names_[id].data(), words_[id].size}; }

    // A copy of what a search needs, which a loop can keep in registers. `add` makes it invalid.
    struct Finder {
        const KeyTable* table;
        const uint32_t* slots;
        const Words* known;
        size_t last_slot;

        // `key` must be followed by padding, as rows are.
        INLINE uint32_t operator()(Bytes key) const {
            const Words words = words_of(key);
            for (size_t slot = hash(key, words);; ++slot) {
                const uint32_t id = slots[slot & last_slot];
                if (id == kMissing || (known[id].head == words.head && known[id].tail == words.tail &&
                                       known[id].size == words.size && (words.size <= 16 || table->name(id) == key.view())))
                    return id;
            }
        }
    };

    Finder finder() const { return {this, slots_.data(), words_.data(), slots_.size() - 1}; }
    uint32_t find(Bytes key) const { return finder()(key); }

    uint32_t add(std::string_view name) {
        std::string padded = std::string(name) + std::string(8, '\0');
        if (const uint32_t id = find(unpadded(padded)); id != kMissing) return id;
        words_.push_back(words_of(unpadded(padded)));
        names_.push_back(std::move(padded));
        const auto id = static_cast<uint32_t>(size() - 1);
        // Kept sparse, since each collision costs a mispredicted branch in every record.
        if (size() * 8 > slots_.size()) rebuild();
        else place(id);
        return id;
    }

private:
    static Bytes unpadded(const std::string& name) {
        const auto* begin = reinterpret_cast<const uint8_t*>(name.data());
        return {begin, begin + name.size() - 8};
    }

    static Words words_of(Bytes key) {
        const size_t size = key.size();
        static constexpr uint64_t kMasks[] = {0,          0xFF,         0xFFFF,         0xFFFFFF,        0xFFFFFFFF,
                                              0xFFFFFFFFFF, 0xFFFFFFFFFFFF, 0xFFFFFFFFFFFFFF, UINT64_MAX};
        const size_t head = std::min<size_t>(size, 8);
        const uint64_t mask = kMasks[head];
        return {load<uint64_t>(key.begin) & mask, load<uint64_t>(key.end - head) & mask, size};
    }

    static uint64_t hash(Bytes key, Words words) {
        uint64_t mixed = words.head + words.tail * 0xC2B2AE3D27D4EB4E;
        for (size_t at = 8; at + 8 < words.size; at += 8)
            mixed = ((mixed ^ mixed >> 32) + load<uint64_t>(key.begin + at)) * 0x9E3779B97F4A7C15;
        return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> 40;
    }

    void place(uint32_t id) {
        size_t slot = hash(unpadded(names_[id]), words_[id]);
        while (slots_[slot % slots_.size()] != kMissing) ++slot;
        slots_[slot % slots_.size()] = id;
    }

    void rebuild() {
        slots_.assign(slots_.empty() ? 2048 : slots_.size() * 2, kMissing);
        for (uint32_t id = 0; id < size(); ++id) place(id);
    }

    std::vector<std::string> names_;
    std::vector<Words> words_;
    std::vector<uint32_t> slots_;
};

}  // namespace ingest

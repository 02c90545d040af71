// Trained embeddings depend on every bit of this hash, so nothing here may change a result.
#include <utility>

#include "ids/ids.h"

namespace ingest::ids {
namespace {

constexpr uint64_t kPrime0 = 0xC3A5C85C97CB3127, kPrime1 = 0xB492B66FBE98F273, kPrime2 = 0x9AE16A3B2F90404F;

uint64_t word(const uint8_t* at) { return load<uint64_t>(at); }
uint64_t rotated(uint64_t value, int bits) { return value >> bits | value << (64 - bits); }
uint64_t folded(uint64_t value) { return value ^ value >> 47; }

uint64_t combined(uint64_t first, uint64_t second, uint64_t factor) {
    return folded((second ^ folded((first ^ second) * factor)) * factor) * factor;
}

uint64_t up_to_16(Bytes text, uint64_t factor) {
    const size_t size = text.size();
    if (size >= 8) {
        const uint64_t head = word(text.begin) + kPrime2, tail = word(text.end - 8);
        return combined(rotated(tail, 37) * factor + head, (rotated(head, 25) + tail) * factor, factor);
    }
    if (size >= 4) return combined(size + 8 * uint64_t{load<uint32_t>(text.begin)}, load<uint32_t>(text.end - 4), factor);
    if (size == 0) return kPrime2;
    const uint64_t front = text.begin[0] + 256 * text.begin[size / 2], back = size + 4 * text.end[-1];
    return folded(front * kPrime2 ^ back * kPrime0) * kPrime2;
}

struct Pair {
    uint64_t first = 0, second = 0;
};

Pair mixed_words(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt) {
    return {rotated(a + b, 43) + rotated(c, 30) + d, a + rotated(b + salt, 18) + c};
}

uint64_t up_to_64(Bytes text, uint64_t factor) {
    const bool is_short = text.size() <= 32;
    const uint64_t head = word(text.begin) * (is_short ? kPrime1 : kPrime2);
    const Pair ends =
        mixed_words(head, word(text.begin + 8), word(text.end - 8) * factor, word(text.end - 16) * kPrime2, kPrime2);
    const uint64_t hash = combined(ends.first, ends.second, factor);
    if (is_short) return hash;
    const Pair middle = mixed_words(word(text.begin + 16) * factor, word(text.begin + 24),
                                    (ends.first + word(text.end - 32)) * factor, (hash + word(text.end - 24)) * factor, head);
    return combined(middle.first, middle.second, factor);
}

Pair hash_32_bytes(const uint8_t* at, uint64_t first_seed, uint64_t second_seed) {
    const uint64_t start = first_seed + word(at), sum = start + word(at + 8) + word(at + 16), last = word(at + 24);
    return {sum + last, rotated(second_seed + start + last, 21) + rotated(sum, 44) + start};
}

// The state for text of more than 64 bytes, which is taken in blocks of 64.
struct State {
    uint64_t x, y, z;
    Pair low, high;

    void absorb(const uint8_t* block, uint64_t factor, uint64_t weight) {
        x = rotated(x + y + low.first + word(block + 8), 37) * factor ^ high.second * weight;
        y = rotated(y + low.second + word(block + 48), 42) * factor + low.first * weight + word(block + 40);
        z = rotated(z + high.first, 33) * factor;
        low = hash_32_bytes(block, low.second * factor, x + high.first);
        high = hash_32_bytes(block + 32, z + high.second, y + word(block + 16));
        std::swap(x, z);
    }
};

uint64_t over_64(Bytes text) {
    constexpr uint64_t kSeed = 81, kSecondSeed = kSeed * kPrime1 + 113;
    State state{kSeed * kPrime2 + word(text.begin), kSecondSeed, folded(kSecondSeed * kPrime2 + 113) * kPrime2, {}, {}};
    for (const uint8_t* block = text.begin; text.end - block > 64; block += 64) state.absorb(block, kPrime1, 1);
    const uint64_t factor = kPrime1 + 2 * (state.z & 0xFF);
    state.high.first += (text.size() - 1) % 64;
    state.low.first += state.high.first;
    state.high.first += state.low.first;
    state.absorb(text.end - 64, factor, 9);
    return combined(combined(state.low.first, state.high.first, factor) + folded(state.y) * kPrime0 + state.z,
                    combined(state.low.second, state.high.second, factor) + state.x, factor);
}

}  // namespace

uint64_t fingerprint(Bytes text) {
    const uint64_t factor = kPrime2 + 2 * text.size();
    return text.size() <= 16 ? up_to_16(text, factor) : text.size() <= 64 ? up_to_64(text, factor) : over_64(text);
}

}  // namespace ingest::ids

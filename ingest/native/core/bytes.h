// Views of encoded bytes, shared by every framer and parser.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernel needs a little-endian machine");

// With the sanitizers' checks in every inlined copy, the largest functions would be slow to compile.
#ifdef INGEST_SANITIZE
#define INLINE
#define INLINE_ALL_CALLS
#else
#define INLINE __attribute__((always_inline))
#define INLINE_ALL_CALLS __attribute__((flatten))
#endif

namespace ingest {

// Parsers load whole words, so this many readable bytes must follow every row. `Rows` checks it.
constexpr size_t kPadding = 64;

struct Bytes {
    const uint8_t* begin = nullptr;
    const uint8_t* end = nullptr;

    size_t size() const { return static_cast<size_t>(end - begin); }
    bool empty() const { return begin == end; }
    std::string_view view() const { return {reinterpret_cast<const char*>(begin), size()}; }
};

inline Bytes bytes_of(std::string_view text) {
    const auto* begin = reinterpret_cast<const uint8_t*>(text.data());
    return {begin, begin + text.size()};
}

// Where a framer found a record.
struct Span {
    uint32_t start;
    uint32_t size;
};

template <class T>
inline T load(const uint8_t* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

// A mask of the first `count` bytes of a word, for 1 to 8.
inline uint64_t first_bytes(size_t count) { return ~uint64_t{0} >> (64 - 8 * count); }

constexpr uint64_t kHighBits = 0x8080808080808080;

// Shuffled rows lie all over their window, so parsers load a row into the cache while they work on earlier ones.
inline void prefetch(Bytes row) {
    const size_t size = row.size() < 1024 ? row.size() : 1024;
    for (size_t at = 0; at < size + 63; at += 64) __builtin_prefetch(row.begin + at, 0, 2);
}

// `prefetch` stalls until the processor has translated the row's address. This starts that some rows earlier.
inline void prefetch_ends(Bytes row) { __builtin_prefetch(row.begin, 0, 2), __builtin_prefetch(row.end, 0, 2); }

inline bool is_utf8(Bytes text) {
    const uint8_t* at = text.begin;
    while (at < text.end) {
        if (text.end - at >= 8 && !(load<uint64_t>(at) & kHighBits)) {
            at += 8;
            continue;
        }
        const uint8_t lead = *at++;
        if (lead < 0x80) continue;
        const int following = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
        if (lead < 0xC2 || lead > 0xF4 || text.end - at < following) return false;
        // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
        const uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        const uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        if (at[0] < low || at[0] > high) return false;
        for (int i = 1; i < following; ++i)
            if ((at[i] & 0xC0) != 0x80) return false;
        at += following;
    }
    return true;
}

}  // namespace ingest

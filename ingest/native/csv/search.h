// Finding bytes 64 at a time, with no instructions beyond the platform's baseline.
#pragma once

#include "core/bytes.h"

#if defined(__SSE2__) && !defined(INGEST_PORTABLE)
#include <emmintrin.h>
#endif

namespace ingest::csv {

// One bit for each of the 64 bytes at `at` that is any of `wanted`.
template <class... Byte>
inline uint64_t matches(const uint8_t* at, Byte... wanted) {
    uint64_t mask = 0;
#if defined(__SSE2__) && !defined(INGEST_PORTABLE)
    for (int i = 0; i < 64; i += 16) {
        const __m128i bytes = load<__m128i>(at + i);
        const __m128i hits = (_mm_cmpeq_epi8(bytes, _mm_set1_epi8(static_cast<char>(wanted))) | ...);
        mask |= static_cast<uint64_t>(_mm_movemask_epi8(hits)) << i;
    }
#else
    for (int i = 0; i < 64; i += 8) {
        const auto zeros = [](uint64_t word) { return ~(((word & ~kHighBits) + ~kHighBits) | word) & kHighBits; };
        const uint64_t word = load<uint64_t>(at + i);
        const uint64_t hits = (zeros(word ^ (0x0101010101010101 * uint64_t{static_cast<uint8_t>(wanted)})) | ...);
        mask |= (hits * 0x0002040810204081 >> 56) << i;
    }
#endif
    return mask;
}

// The same where fewer than 64 bytes may be readable. No wanted byte is 0.
template <class... Byte>
inline uint64_t matches_within(const uint8_t* at, const uint8_t* end, Byte... wanted) {
    if (end - at >= 64) return matches(at, wanted...);
    uint8_t padded[64] = {};
    std::memcpy(padded, at, end - at);
    return matches(padded, wanted...);
}

}  // namespace ingest::csv

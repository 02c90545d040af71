#include "protobuf/short_varints.h"

#include "core/avx2.h"

namespace ingest::wire {
namespace {

int64_t* read(Portable, Bytes&, int64_t* out) { return out; }

#ifdef AVX2

// Four varints of up to three bytes lie within twelve bytes, whose high bits say where each of them ends. For each
// pattern of those bits, this gives the varints' total size, and a shuffle that moves each into a 32-bit lane.
struct Table {
    uint8_t size[4096] = {};  // 0 where one of the four is longer.
    uint8_t shuffle_of[4096] = {};
    alignas(16) uint8_t shuffles[81][16] = {};

    constexpr Table() {
        for (int shuffle = 0; shuffle < 81; ++shuffle) {
            int bytes = 0, pattern = 0;
            for (int lane = 0, digits = shuffle; lane < 4; ++lane, digits /= 3) {
                const int own = digits % 3 + 1;
                for (int i = 0; i < 4; ++i) shuffles[shuffle][4 * lane + i] = i < own ? bytes + i : 0x80;
                pattern |= ((1 << (own - 1)) - 1) << bytes;
                bytes += own;
            }
            for (; pattern < 4096; pattern += 1 << bytes) size[pattern] = bytes, shuffle_of[pattern] = shuffle;
        }
    }
};

constexpr Table kTable;

AVX2 int64_t* read(Avx2, Bytes& run, int64_t* out) {
    const __m128i low_bits = _mm_set1_epi8(0x7F), join_bytes = _mm_set1_epi16(int16_t(0x8001));
    const __m128i join_pairs = _mm_set1_epi32(0x40000001);
    for (const uint8_t* at = run.begin;;) {
        uint64_t goes_on = uint32_t(_mm256_movemask_epi8(load_vector(at))) |
                           uint64_t{uint32_t(_mm256_movemask_epi8(load_vector(at + 32)))} << 32;
        // Bytes past the end count as part of a varint that never ends, so no step takes them.
        if (const size_t left = run.end - at; left < 64) goes_on |= ~uint64_t{0} << left;
        for (int step = 0; step < 5; ++step) {
            const size_t pattern = goes_on & 4095, size = kTable.size[pattern];
            if (!size) return run.begin = at, out;
            const __m128i shuffle = _mm_load_si128(reinterpret_cast<const __m128i*>(kTable.shuffles[kTable.shuffle_of[pattern]]));
            const __m128i lanes = _mm_shuffle_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at)), shuffle);
            const __m128i values = _mm_madd_epi16(_mm_maddubs_epi16(join_bytes, _mm_and_si128(lanes, low_bits)), join_pairs);
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_cvtepu32_epi64(values));
            out += 4, at += size, goes_on >>= size;
        }
    }
}

#endif

}  // namespace

int64_t* read_short_varints(Bytes& run, int64_t* out) {
    return with_best_instructions([&](auto instructions) { return read(instructions, run, out); });
}

}  // namespace ingest::wire

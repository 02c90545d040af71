// The inverse DCT, which turns a block of 8 x 8 coefficients into 8 x 8 levels, or into fewer for a smaller scale.
//
// It is two matrix products, down the columns and then along the rows. The weights and the rounding are those that
// libjpeg's accurate method comes to, so that the levels are the same as every other program gets.
#pragma once

#include <algorithm>

#include "core/avx2.h"
#include "core/bytes.h"

namespace ingest::jpeg {

// Two blocks side by side, so that one vector holds a row of both. The ninth row takes values that are not wanted.
struct alignas(32) BlockPair {
    static constexpr size_t kRow = 16;

    int16_t values[9 * kRow] = {};
};

// The weight of each coefficient in the first half of the outputs. In the mirrored half, odd coefficients change sign.
// Its scale is 2**13 at full size, and doubles with each halving.
template <size_t kSide>
inline constexpr int32_t kWeights[kSide / 2][8] = {};
template <>
inline constexpr int32_t kWeights<8>[4][8] = {{8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
                                              {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
                                              {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
                                              {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363}};
template <>
inline constexpr int32_t kWeights<4>[2][8] = {{16384, 20995, 15137, 7373, 0, -4926, -6270, -4176},
                                              {16384, 8697, -15137, -17799, 0, 11893, 6270, -1730}};
template <>
inline constexpr int32_t kWeights<2>[1][8] = {{32768, 29692, 0, -10426, 0, 6967, 0, -5906}};

// The first product keeps two bits of fraction. The second drops them, and divides by 8.
constexpr int first_shift(size_t side) { return side == 8 ? 11 : side == 4 ? 12 : 13; }
constexpr int second_shift(size_t side) { return first_shift(side) + 7; }

// Transforms each of `kLanes` columns. Sums wrap and results saturate, as they do in the vector code.
template <size_t kSide, int kShift, size_t kLanes>
INLINE inline void transform_columns(const int16_t (&in)[8][kLanes], int16_t (&out)[kSide][kLanes]) {
    auto finished = [](uint32_t sum) { return std::clamp(static_cast<int32_t>(sum) >> kShift, -32768, 32767); };
#pragma GCC unroll 4
    for (size_t row = 0; row < kSide / 2; ++row)
        for (size_t lane = 0; lane < kLanes; ++lane) {
            uint32_t sums[2] = {1u << (kShift - 1), 0};
#pragma GCC unroll 8
            for (size_t term = 0; term < 8; ++term) sums[term % 2] += kWeights<kSide>[row][term] * in[term][lane];
            out[row][lane] = finished(sums[0] + sums[1]);
            out[kSide - 1 - row][lane] = finished(sums[0] - sums[1]);
        }
}

inline uint8_t level_of(int centred) { return std::clamp(centred + 128, 0, 255); }

// Writes `kSide` rows of 2 * `kSide` levels, and leaves `pair` all zeros. `factors` dequantise it.
template <size_t kSide>
INLINE inline void inverse_dct(Portable, BlockPair& pair, const BlockPair& factors, uint8_t* out, size_t row_bytes) {
    int16_t scaled[8][BlockPair::kRow];
    for (size_t row = 0; row < (kSide == 1 ? 1 : 8); ++row)
        for (size_t lane = 0; lane < BlockPair::kRow; ++lane)
            scaled[row][lane] =
                pair.values[row * BlockPair::kRow + lane] * factors.values[row * BlockPair::kRow + lane];
    if constexpr (kSide == 1) {
        for (size_t block = 0; block < 2; ++block) out[block] = level_of((scaled[0][8 * block] + 4) >> 3);
    } else {
        int16_t rows[kSide][BlockPair::kRow], transposed[8][2 * kSide], columns[kSide][2 * kSide];
        transform_columns<kSide, first_shift(kSide)>(scaled, rows);
        for (size_t block = 0; block < 2; ++block)
            for (size_t y = 0; y < kSide; ++y)
                for (size_t x = 0; x < 8; ++x) transposed[x][block * kSide + y] = rows[y][8 * block + x];
        transform_columns<kSide, second_shift(kSide)>(transposed, columns);
        uint8_t levels[kSide][2 * kSide];
        for (size_t x = 0; x < kSide; ++x)
            for (size_t lane = 0; lane < 2 * kSide; ++lane) levels[x][lane] = level_of(columns[x][lane]);
        for (size_t block = 0; block < 2; ++block)
            for (size_t y = 0; y < kSide; ++y)
                for (size_t x = 0; x < kSide; ++x)
                    out[y * row_bytes + block * kSide + x] = levels[x][block * kSide + y];
    }
    pair = {};
}

#ifdef AVX2

// As `transform_columns`, in place. Rows from `kSide` on are left as they are.
template <size_t kSide, int kShift>
AVX2 INLINE inline void transform_columns(__m256i (&rows)[8]) {
    constexpr size_t kPairs[4][2] = {{0, 4}, {2, 6}, {1, 3}, {5, 7}};  // One instruction multiplies and adds a pair.
    __m256i pairs[2][4];
    for (size_t pair = 0; pair < 4; ++pair) {
        pairs[0][pair] = _mm256_unpacklo_epi16(rows[kPairs[pair][0]], rows[kPairs[pair][1]]);
        pairs[1][pair] = _mm256_unpackhi_epi16(rows[kPairs[pair][0]], rows[kPairs[pair][1]]);
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < kSide / 2; ++row) {
        __m256i near[2], mirrored[2];
        for (size_t half = 0; half < 2; ++half) {
            __m256i products[4];
#pragma GCC unroll 4
            for (size_t pair = 0; pair < 4; ++pair) {
                const uint32_t first = kWeights<kSide>[row][kPairs[pair][0]],
                               second = kWeights<kSide>[row][kPairs[pair][1]];
                products[pair] =
                    _mm256_madd_epi16(pairs[half][pair], _mm256_set1_epi32(second << 16 | (first & 0xFFFF)));
            }
            const __m256i rounded = _mm256_add_epi32(products[0], _mm256_set1_epi32(1 << (kShift - 1)));
            const __m256i even = _mm256_add_epi32(rounded, products[1]),
                          odd = _mm256_add_epi32(products[2], products[3]);
            near[half] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), kShift);
            mirrored[half] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), kShift);
        }
        rows[row] = _mm256_packs_epi32(near[0], near[1]);
        rows[kSide - 1 - row] = _mm256_packs_epi32(mirrored[0], mirrored[1]);
    }
}

// Transposes both blocks. Interleaving the upper rows with the lower ones does that when it is done three times.
AVX2 INLINE inline void transpose(__m256i (&rows)[8]) {
#pragma GCC unroll 3
    for (int round = 0; round < 3; ++round) {
        __m256i mixed[8];
        for (size_t row = 0; row < 4; ++row) {
            mixed[2 * row] = _mm256_unpacklo_epi16(rows[row], rows[row + 4]);
            mixed[2 * row + 1] = _mm256_unpackhi_epi16(rows[row], rows[row + 4]);
        }
        for (size_t row = 0; row < 8; ++row) rows[row] = mixed[row];
    }
}

template <size_t kSide>
AVX2 inline void inverse_dct(Avx2, BlockPair& pair, const BlockPair& factors, uint8_t* out, size_t row_bytes) {
    if constexpr (kSide < 4) {
        inverse_dct<kSide>(Portable{}, pair, factors, out, row_bytes);
    } else {
        __m256i rows[8], *const values = reinterpret_cast<__m256i*>(pair.values);
        for (size_t row = 0; row < 8; ++row) {
            rows[row] = _mm256_mullo_epi16(values[row], reinterpret_cast<const __m256i*>(factors.values)[row]);
            values[row] = _mm256_setzero_si256();
        }
        transform_columns<kSide, first_shift(kSide)>(rows);
        transpose(rows);
        transform_columns<kSide, second_shift(kSide)>(rows);
        transpose(rows);
        for (size_t row = 0; row < kSide; row += 2) {
            const __m256i packed =
                _mm256_xor_si256(_mm256_packs_epi16(rows[row], rows[row + 1]), _mm256_set1_epi8(-128));
            // Each half of the vector then holds one row of both blocks.
            const __m256i order =
                kSide == 8 ? _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7) : _mm256_setr_epi32(0, 4, 0, 0, 2, 6, 0, 0);
            const __m256i levels = _mm256_permutevar8x32_epi32(packed, order);
            const __m128i upper = _mm256_castsi256_si128(levels), lower = _mm256_extracti128_si256(levels, 1);
            std::memcpy(out + row * row_bytes, &upper, 2 * kSide);
            std::memcpy(out + (row + 1) * row_bytes, &lower, 2 * kSide);
        }
    }
}

#endif

}  // namespace ingest::jpeg

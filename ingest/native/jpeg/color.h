// Turns rows of the components into rows of pixels, with libjpeg's rounding.
//
// Each function works in whole groups, so its arrays need room for up to `kGroup` more values.
#pragma once

#include <algorithm>
#include <array>

#include "core/avx2.h"
#include "core/bytes.h"

namespace ingest::jpeg {

constexpr size_t kGroup = 32;

inline size_t in_whole_groups(size_t count) { return (count + kGroup - 1) / kGroup * kGroup; }

// Subsampled colour is interpolated: a pixel has three parts of its own sample, and one of the next nearest.
INLINE inline void blend_rows(const uint8_t* __restrict near, const uint8_t* __restrict far, uint16_t* __restrict out,
                              size_t count) {
    for (size_t i = 0, stop = in_whole_groups(count); i < stop; ++i) out[i] = 3 * near[i] + far[i];
}

// Makes two levels of each blended sample. The two are rounded differently, so that no bias builds up.
INLINE inline void widen_row(const uint16_t* own, const uint16_t* left, const uint16_t* right, uint16_t left_rounding,
                             uint16_t right_rounding, uint16_t* __restrict pairs, size_t count) {
    for (size_t i = 0, stop = in_whole_groups(count); i < stop; ++i) {
        const uint16_t first = 3 * own[i] + left[i] + left_rounding, second = 3 * own[i] + right[i] + right_rounding;
        pairs[i] = first >> 4 | (second >> 4) << 8;
    }
}

// The rounded product of `value` and a fraction of 2**15, in the form that compilers know as one instruction.
INLINE inline int16_t times(int16_t value, int16_t fraction) { return ((value * fraction >> 14) + 1) >> 1; }

// JFIF's factors are 1.402 for red, -0.34414 and -0.71414 for green, and 1.772 for blue. These are what is left of them
// after whole numbers are taken out, in parts of 2**15 for red and blue, and of 2**16 for green.
constexpr int16_t kRed = 13173, kBlue = -7471, kGreenFromBlue = -22554, kGreenFromRed = 18734;

template <size_t kChannels>
INLINE inline void convert_row(Portable, const uint8_t* __restrict lumas, const uint8_t* __restrict blues,
                               const uint8_t* __restrict reds, uint8_t* __restrict out, size_t count) {
    auto level = [](int16_t value) -> uint8_t { return std::min<int16_t>(std::max<int16_t>(value, 0), 255); };
    for (size_t i = 0, stop = in_whole_groups(count); i < stop; ++i) {
        const int16_t luma = lumas[i], blue = blues[i] - 128, red = reds[i] - 128;
        const int16_t green = (kGreenFromBlue * blue + kGreenFromRed * red + 32768) >> 16;
        out[i * kChannels] = level(luma + red + times(red, kRed));
        out[i * kChannels + 1] = level(luma - red + green);
        out[i * kChannels + 2] = level(luma + 2 * blue + times(blue, kBlue));
        if constexpr (kChannels == 4) out[i * kChannels + 3] = 255;
    }
}

#ifdef AVX2

// For each third of 16 RGB pixels and each channel, which of the channel's levels goes to each byte. -1 is none.
inline constexpr auto kInterleaving = [] {
    std::array<std::array<std::array<int8_t, 32>, 3>, 3> picks{};
    for (size_t third = 0; third < 3; ++third)
        for (size_t channel = 0; channel < 3; ++channel)
            for (size_t byte = 0; byte < 32; ++byte) {
                const size_t place = 16 * third + byte % 16;
                picks[third][channel][byte] = place % 3 == channel ? static_cast<int8_t>(place / 3) : -1;
            }
    return picks;
}();

// The red, green and blue of 16 pixels, before they are clipped. `blue` and `red` are centred on 0.
AVX2 INLINE inline void convert_pixels(__m256i luma, __m256i blue, __m256i red, __m256i (&colours)[3]) {
    const __m256i factors = _mm256_unpacklo_epi16(_mm256_set1_epi16(kGreenFromBlue), _mm256_set1_epi16(kGreenFromRed));
    __m256i greens[] = {_mm256_unpacklo_epi16(blue, red), _mm256_unpackhi_epi16(blue, red)};
    for (__m256i& each : greens)
        each = _mm256_srai_epi32(_mm256_add_epi32(_mm256_madd_epi16(each, factors), _mm256_set1_epi32(32768)), 16);
    colours[0] = _mm256_add_epi16(_mm256_add_epi16(luma, red), _mm256_mulhrs_epi16(red, _mm256_set1_epi16(kRed)));
    colours[1] = _mm256_add_epi16(_mm256_sub_epi16(luma, red), _mm256_packs_epi32(greens[0], greens[1]));
    colours[2] = _mm256_add_epi16(_mm256_add_epi16(luma, _mm256_add_epi16(blue, blue)),
                                  _mm256_mulhrs_epi16(blue, _mm256_set1_epi16(kBlue)));
}

template <size_t kChannels>
AVX2 inline void convert_row(Avx2, const uint8_t* lumas, const uint8_t* blues, const uint8_t* reds, uint8_t* out,
                             size_t count) {
    if constexpr (kChannels != 3) return convert_row<kChannels>(Portable{}, lumas, blues, reds, out, count);
    const __m256i zero = _mm256_setzero_si256(), centre = _mm256_set1_epi16(128);
    for (size_t i = 0; i < count; i += kGroup, out += 3 * kGroup) {
        const __m256i luma = load_vector(lumas + i), blue = load_vector(blues + i), red = load_vector(reds + i);
        __m256i low[3], high[3], colours[3];
        convert_pixels(_mm256_unpacklo_epi8(luma, zero), _mm256_sub_epi16(_mm256_unpacklo_epi8(blue, zero), centre),
                       _mm256_sub_epi16(_mm256_unpacklo_epi8(red, zero), centre), low);
        convert_pixels(_mm256_unpackhi_epi8(luma, zero), _mm256_sub_epi16(_mm256_unpackhi_epi8(blue, zero), centre),
                       _mm256_sub_epi16(_mm256_unpackhi_epi8(red, zero), centre), high);
        for (size_t channel = 0; channel < 3; ++channel)
            colours[channel] = _mm256_packus_epi16(low[channel], high[channel]);
        for (size_t third = 0; third < 3; ++third) {
            __m256i bytes = zero;
            for (size_t channel = 0; channel < 3; ++channel)
                bytes |= _mm256_shuffle_epi8(colours[channel], load_vector(kInterleaving[third][channel].data()));
            store_halves(out + 16 * third, out + 48 + 16 * third, bytes);
        }
    }
}

#endif

template <size_t kChannels>
INLINE inline void spread_grey(const uint8_t* __restrict lumas, uint8_t* __restrict out, size_t count) {
    for (size_t i = 0, stop = in_whole_groups(count); i < stop; ++i)
        for (size_t channel = 0; channel < kChannels; ++channel)
            out[i * kChannels + channel] = channel < 3 ? lumas[i] : 255;
}

}  // namespace ingest::jpeg

// Separable filters: each output row is a weighted sum of input rows, whose pixels are then summed in turn.
// The vector code and the portable code do the same integer arithmetic, so they give the same pixels.
#include <algorithm>
#include <cmath>

#include "image/render.h"

#if defined(__SSE2__) && !defined(INGEST_PORTABLE)
#include <emmintrin.h>
#define USE_SSE2
#endif

namespace ingest::image {
namespace {

constexpr int kWeightBits = 14;
constexpr int kFractionBits = 6;  // Of the 16-bit levels between the two passes, which leaves room for overshoot.
constexpr int kRowShift = kWeightBits - kFractionBits, kColumnShift = kWeightBits + kFractionBits;

double filter_at(Filter filter, double distance) {
    const double x = std::fabs(distance);
    if (filter == Filter::bilinear) return std::max(1 - x, 0.0);
    // This is Keys' cubic with a = -0.5, as in Pillow and TensorFlow.
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// The input pixels that make each output pixel along one side, and their weights, which sum to 1.
struct Taps {
    size_t stride;  // The most that any output has, rounded up to even. Unused weights are 0.
    std::vector<size_t> firsts, counts;
    std::vector<double> weights;

    Taps(const Extent& extent, size_t wanted, Filter filter, bool antialias, bool mirrored) {
        const double spread = antialias ? std::max(extent.step(wanted), 1.0) : 1;
        const double reach = spread * (filter == Filter::bicubic ? 2 : 1), size = extent.count();
        auto middle_of = [&](size_t i) { return extent.middle(mirrored ? wanted - 1 - i : i, wanted); };
        for (size_t i = 0; i < wanted; ++i) {
            const double first = std::clamp(std::floor(middle_of(i) - reach + 0.5), 0.0, size - 1);
            firsts.push_back(first);
            counts.push_back(std::clamp(std::floor(middle_of(i) + reach + 0.5), first + 1, size) - first);
        }
        stride = (*std::max_element(counts.begin(), counts.end()) + 1) / 2 * 2;
        weights.resize(wanted * stride);
        for (size_t i = 0; i < wanted; ++i) {
            double *const own = &weights[i * stride], sum = 0;
            const double start = firsts[i] + 0.5 - middle_of(i);
            for (size_t tap = 0; tap < counts[i]; ++tap) sum += own[tap] = filter_at(filter, (start + tap) / spread);
            for (size_t tap = 0; tap < counts[i]; ++tap) own[tap] /= sum;
        }
    }

    // It rounds the running sums, so that the weights of each output still sum to exactly 1, however many they are.
    std::vector<int16_t> fixed_point() const {
        std::vector<int16_t> fixed(weights.size());
        for (size_t i = 0; i < counts.size(); ++i) {
            double sum = 0;
            for (size_t at = i * stride, before = 0; at < i * stride + counts[i]; ++at) {
                const size_t rounded = static_cast<int32_t>(std::floor((sum += weights[at]) * (1 << kWeightBits) + 0.5));
                fixed[at] = static_cast<int16_t>(rounded - before);
                before = rounded;
            }
        }
        return fixed;
    }
};

void sum_rows_portably(const uint8_t* const* rows, const int16_t* weights, size_t count, int16_t* out, size_t size) {
    constexpr size_t kBlock = 256;  // Compilers turn the loops over a block into vector code.
    for (size_t start = 0; start < size; start += kBlock) {
        const size_t length = std::min(kBlock, size - start);
        int32_t sums[kBlock];
        std::fill_n(sums, length, 1 << (kRowShift - 1));
        for (size_t tap = 0; tap < count; ++tap)
            for (size_t i = 0; i < length; ++i) sums[i] += weights[tap] * rows[tap][start + i];
        for (size_t i = 0; i < length; ++i) out[start + i] = static_cast<int16_t>(sums[i] >> kRowShift);
    }
}

#ifdef USE_SSE2

__m128i load_16(const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); }
__m128i load_8(const void* at) { return _mm_loadl_epi64(static_cast<const __m128i*>(at)); }
__m128i weight_pair(const int16_t* at) { return _mm_set1_epi32(load<int32_t>(reinterpret_cast<const uint8_t*>(at))); }

// `kCount` is the even number of taps where it is known when compiling, and otherwise 0.
template <size_t kCount>
void sum_rows(const uint8_t* const* __restrict rows, const int16_t* __restrict weights, size_t count,
              int16_t* __restrict out, size_t size) {
    if (size < 16) return sum_rows_portably(rows, weights, count, out, size);
    const __m128i zero = _mm_setzero_si128();
    for (size_t next = 0; next < size; next += 16) {
        const size_t at = std::min(next, size - 16);  // The last block overlaps the one before it.
        __m128i sums[4];
        std::fill_n(sums, 4, _mm_set1_epi32(1 << (kRowShift - 1)));
        for (size_t tap = 0; tap < (kCount ? kCount : count); tap += 2) {
            const __m128i upper = load_16(rows[tap] + at), lower = load_16(rows[tap + 1] + at);
            const __m128i low = _mm_unpacklo_epi8(upper, lower), high = _mm_unpackhi_epi8(upper, lower);
            const __m128i pair = weight_pair(weights + tap);
            sums[0] = _mm_add_epi32(sums[0], _mm_madd_epi16(_mm_unpacklo_epi8(low, zero), pair));
            sums[1] = _mm_add_epi32(sums[1], _mm_madd_epi16(_mm_unpackhi_epi8(low, zero), pair));
            sums[2] = _mm_add_epi32(sums[2], _mm_madd_epi16(_mm_unpacklo_epi8(high, zero), pair));
            sums[3] = _mm_add_epi32(sums[3], _mm_madd_epi16(_mm_unpackhi_epi8(high, zero), pair));
        }
        for (size_t half = 0; half < 2; ++half)
            _mm_storeu_si128(reinterpret_cast<__m128i*>(out + at + 8 * half),
                             _mm_packs_epi32(_mm_srai_epi32(sums[2 * half], kRowShift),
                                             _mm_srai_epi32(sums[2 * half + 1], kRowShift)));
    }
}

// It always works on four channels. What it writes past a pixel is overwritten by the next one.
template <size_t kCount>
void sum_columns(const int16_t* __restrict row, const size_t* __restrict starts, const int16_t* __restrict weights,
                 size_t count, size_t channels, uint8_t* __restrict out, size_t width) {
    if (kCount) count = kCount;
    for (size_t x = 0; x < width; ++x, weights += count, out += channels) {
        const int16_t* pixel = row + starts[x];
        __m128i sum = _mm_set1_epi32(1 << (kColumnShift - 1));
        for (size_t tap = 0; tap < count; tap += 2, pixel += 2 * channels) {
            const __m128i neighbours = _mm_unpacklo_epi16(load_8(pixel), load_8(pixel + channels));
            sum = _mm_add_epi32(sum, _mm_madd_epi16(neighbours, weight_pair(weights + tap)));
        }
        sum = _mm_srai_epi32(sum, kColumnShift);
        sum = _mm_packs_epi32(sum, sum);
        const int32_t levels = _mm_cvtsi128_si32(_mm_packus_epi16(sum, sum));
        std::memcpy(out, &levels, sizeof levels);
    }
}

#else

template <size_t kCount>
void sum_rows(const uint8_t* const* rows, const int16_t* weights, size_t count, int16_t* out, size_t size) {
    sum_rows_portably(rows, weights, kCount ? kCount : count, out, size);
}

template <size_t kCount>
void sum_columns(const int16_t* row, const size_t* starts, const int16_t* weights, size_t count, size_t channels,
                 uint8_t* out, size_t width) {
    if (kCount) count = kCount;
    for (size_t x = 0; x < width; ++x, weights += count, out += channels) {
        int32_t sums[kMaxChannels];
        std::fill_n(sums, kMaxChannels, 1 << (kColumnShift - 1));
        for (size_t tap = 0; tap < count; ++tap)
            for (size_t c = 0; c < kMaxChannels; ++c) sums[c] += weights[tap] * row[starts[x] + tap * channels + c];
        for (size_t c = 0; c < kMaxChannels; ++c) out[c] = std::clamp(sums[c] >> kColumnShift, 0, 255);
    }
}

#endif

void resize_8_bit(const Resizing& job, const Taps& rows, const Taps& columns) {
    const std::vector<int16_t> row_weights = rows.fixed_point(), column_weights = columns.fixed_point();
    const size_t channels = job.channels, size = job.from.columns.count() * channels;
    std::vector<size_t> starts = columns.firsts;
    for (size_t& start : starts) start *= channels;
    // Taps of weight 0 may reach past the last pixel, so both rows have room to spare.
    std::vector<int16_t> summed(size + (columns.stride + 1) * kMaxChannels);
    std::vector<uint8_t> finished(job.to.width * channels + kMaxChannels);
    std::vector<const uint8_t*> sources(rows.stride);
    const auto along_row = columns.stride == 2 ? sum_columns<2> : columns.stride == 4 ? sum_columns<4> : sum_columns<0>;
    for (size_t y = 0; y < job.to.height; ++y) {
        const size_t count = (rows.counts[y] + 1) / 2 * 2;
        for (size_t tap = 0; tap < count; ++tap)
            sources[tap] = job.from.row<uint8_t>(rows.firsts[y] + std::min(tap, rows.counts[y] - 1));
        const auto across_rows = count == 2 ? sum_rows<2> : count == 4 ? sum_rows<4> : sum_rows<0>;
        across_rows(sources.data(), &row_weights[y * rows.stride], count, summed.data(), size);
        along_row(summed.data(), starts.data(), column_weights.data(), columns.stride, channels, finished.data(),
                  job.to.width);
        job.writer.write(y, finished.data());
    }
}

void resize_16_bit(const Resizing& job, const Taps& rows, const Taps& columns) {
    const size_t channels = job.channels;
    std::vector<double> summed(job.from.columns.count() * channels);
    std::vector<uint16_t> finished(job.to.width * channels);
    for (size_t y = 0; y < job.to.height; ++y) {
        std::fill(summed.begin(), summed.end(), 0);
        for (size_t tap = 0; tap < rows.counts[y]; ++tap) {
            const uint16_t* const source = job.from.row<uint16_t>(rows.firsts[y] + tap);
            const double weight = rows.weights[y * rows.stride + tap];
            for (size_t i = 0; i < summed.size(); ++i) summed[i] += weight * source[i];
        }
        for (size_t x = 0; x < job.to.width; ++x)
            for (size_t c = 0; c < channels; ++c) {
                double sum = 0.5;
                for (size_t tap = 0; tap < columns.counts[x]; ++tap)
                    sum += columns.weights[x * columns.stride + tap] * summed[(columns.firsts[x] + tap) * channels + c];
                finished[x * channels + c] = static_cast<uint16_t>(std::clamp(sum, 0.0, 65535.0));
            }
        job.writer.write(y, finished.data());
    }
}

}  // namespace

void resize_filtered(const Resizing& job, Filter filter, bool antialias) {
    const Taps rows(job.from.rows, job.to.height, filter, antialias, false);
    const Taps columns(job.from.columns, job.to.width, filter, antialias, job.mirrored);
    job.from.is_16_bit ? resize_16_bit(job, rows, columns) : resize_8_bit(job, rows, columns);
}

}  // namespace ingest::image

// Separable filters: each output row is a weighted sum of input rows, whose pixels are then summed in turn.
// The vector code and the portable code do the same integer arithmetic, so they give the same pixels.
#include <algorithm>
#include <cmath>

#include "core/avx2.h"
#include "image/render.h"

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
                const size_t rounded =
                    static_cast<int32_t>(std::floor((sum += weights[at]) * (1 << kWeightBits) + 0.5));
                fixed[at] = static_cast<int16_t>(rounded - before);
                before = rounded;
            }
        }
        return fixed;
    }
};

// `kCount` is the even number of taps where it is known when compiling, and otherwise 0.
template <size_t kCount>
void sum_rows(Portable, const uint8_t* const* rows, const int16_t* weights, size_t count, int16_t* out, size_t size) {
    constexpr size_t kBlock = 256;  // Compilers turn the loops over a block into vector code.
    for (size_t start = 0; start < size; start += kBlock) {
        const size_t length = std::min(kBlock, size - start);
        int32_t sums[kBlock];
        std::fill_n(sums, length, 1 << (kRowShift - 1));
        for (size_t tap = 0; tap < (kCount ? kCount : count); ++tap)
            for (size_t i = 0; i < length; ++i) sums[i] += weights[tap] * rows[tap][start + i];
        for (size_t i = 0; i < length; ++i) out[start + i] = static_cast<int16_t>(sums[i] >> kRowShift);
    }
}

// The taps along a row, for a number of pixels that is rounded up to a whole group. They always work on four channels.
struct ColumnTaps {
    static constexpr size_t kGroup = 4;

    size_t count, channels;
    std::vector<size_t> starts;   // Each pixel's first level in the row.
    std::vector<int16_t> weights;  // By pairs of pixels, then pairs of taps, then pixel, channel and tap.

    ColumnTaps(const Taps& taps, size_t channels) : count(taps.stride), channels(channels), starts(taps.firsts) {
        const std::vector<int16_t> fixed = taps.fixed_point();
        for (size_t& start : starts) start *= channels;
        starts.resize((starts.size() + kGroup - 1) / kGroup * kGroup);
        weights.resize(starts.size() * count * kMaxChannels);
        for (size_t x = 0; x < taps.firsts.size(); ++x)
            for (size_t tap = 0; tap < count; ++tap)
                for (size_t c = 0; c < kMaxChannels; ++c) weights[place(x, tap) + 2 * c] = fixed[x * count + tap];
    }

    size_t place(size_t x, size_t tap) const { return (x / 2 * count + tap / 2 * 2 + x % 2) * 8 + tap % 2; }
};

// What it writes past a pixel is overwritten by the next one.
template <size_t kCount>
void sum_columns(Portable, const int16_t* row, const ColumnTaps& taps, uint8_t* __restrict out) {
    const size_t count = kCount ? kCount : taps.count, channels = taps.channels;
    for (size_t x = 0; x < taps.starts.size(); ++x, out += channels) {
        const int16_t *const pixel = row + taps.starts[x], *const weights = &taps.weights[taps.place(x, 0)];
        int32_t sums[kMaxChannels];
        std::fill_n(sums, kMaxChannels, 1 << (kColumnShift - 1));
        for (size_t tap = 0; tap < count; ++tap)
            for (size_t c = 0; c < kMaxChannels; ++c)
                sums[c] += weights[tap / 2 * 16 + tap % 2] * pixel[tap * channels + c];
        for (size_t c = 0; c < kMaxChannels; ++c) out[c] = std::clamp(sums[c] >> kColumnShift, 0, 255);
    }
}

#ifdef AVX2

template <size_t kCount>
AVX2 void sum_rows(Avx2, const uint8_t* const* __restrict rows, const int16_t* __restrict weights, size_t count,
                   int16_t* __restrict out, size_t size) {
    if (size < 32) return sum_rows<kCount>(Portable{}, rows, weights, count, out, size);
    const __m256i zero = _mm256_setzero_si256();
    for (size_t next = 0; next < size; next += 32) {
        const size_t at = std::min(next, size - 32);  // The last block overlaps the one before it.
        __m256i sums[4];
        for (__m256i& sum : sums) sum = _mm256_set1_epi32(1 << (kRowShift - 1));
        for (size_t tap = 0; tap < (kCount ? kCount : count); tap += 2) {
            const __m256i upper = load_vector(rows[tap] + at), lower = load_vector(rows[tap + 1] + at);
            const __m256i low = _mm256_unpacklo_epi8(upper, lower), high = _mm256_unpackhi_epi8(upper, lower);
            const __m256i pair = _mm256_set1_epi32(load<int32_t>(reinterpret_cast<const uint8_t*>(weights + tap)));
            sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), pair));
            sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), pair));
            sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), pair));
            sums[3] = _mm256_add_epi32(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), pair));
        }
        for (__m256i& sum : sums) sum = _mm256_srai_epi32(sum, kRowShift);
        store_halves(out + at, out + at + 16, _mm256_packs_epi32(sums[0], sums[1]));
        store_halves(out + at + 8, out + at + 24, _mm256_packs_epi32(sums[2], sums[3]));
    }
}

// Each half of a vector works on one pixel, and takes two taps at a time.
template <size_t kCount>
AVX2 void sum_columns(Avx2, const int16_t* row, const ColumnTaps& taps, uint8_t* __restrict out) {
    const size_t count = kCount ? kCount : taps.count, channels = taps.channels;
    // The first shuffle puts each level beside its neighbour's, and the second closes the gaps between four pixels.
    int8_t pairing[16], closing[16] = {};
    for (size_t byte = 0; byte < 16; ++byte) pairing[byte] = (byte / 4 + byte / 2 % 2 * channels) * 2 + byte % 2;
    for (size_t pixel = 0; pixel < 4; ++pixel)
        for (size_t c = 0; c < channels; ++c) closing[pixel * channels + c] = pixel % 2 * 8 + pixel / 2 * 4 + c;
    const __m256i pair_levels = load_halves(pairing, pairing);
    const __m128i close_gaps = _mm_loadu_si128(reinterpret_cast<const __m128i*>(closing));

    const int16_t* weights = taps.weights.data();
    for (const size_t *start = taps.starts.data(), *end = start + taps.starts.size(); start < end;
         out += 4 * channels) {
        __m256i sums[2];
        for (__m256i& sum : sums) {
            const int16_t *const first = row + *start++, *const second = row + *start++;
            sum = _mm256_set1_epi32(1 << (kColumnShift - 1));
            for (size_t tap = 0; tap < count; tap += 2, weights += 16) {
                const __m256i levels = load_halves(first + tap * channels, second + tap * channels);
                sum = _mm256_add_epi32(
                    sum, _mm256_madd_epi16(_mm256_shuffle_epi8(levels, pair_levels), load_vector(weights)));
            }
            sum = _mm256_srai_epi32(sum, kColumnShift);
        }
        const __m256i packed = _mm256_packs_epi32(sums[0], sums[1]);
        const __m128i levels = _mm_packus_epi16(_mm256_castsi256_si128(packed), _mm256_extracti128_si256(packed, 1));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_shuffle_epi8(levels, close_gaps));
    }
}

#endif

template <class Instructions>
INLINE inline void resize_8_bit(Instructions instructions, const Resizing& job, const Taps& rows,
                                const std::vector<int16_t>& row_weights, const ColumnTaps& columns) {
    const size_t size = job.from.columns.count() * job.channels;
    // Taps of weight 0 may reach past the last pixel, so both rows have room to spare.
    std::vector<int16_t> summed(size + (columns.count + 2) * kMaxChannels);
    std::vector<uint8_t> finished((columns.starts.size() + ColumnTaps::kGroup) * kMaxChannels);
    std::vector<const uint8_t*> sources(rows.stride);
    for (size_t y = 0; y < job.to.height; ++y) {
        const size_t count = (rows.counts[y] + 1) / 2 * 2;
        for (size_t tap = 0; tap < count; ++tap)
            sources[tap] = job.from.row<uint8_t>(rows.firsts[y] + std::min(tap, rows.counts[y] - 1));
        const int16_t* const weights = &row_weights[y * rows.stride];
        if (count == 2) sum_rows<2>(instructions, sources.data(), weights, count, summed.data(), size);
        else if (count == 4) sum_rows<4>(instructions, sources.data(), weights, count, summed.data(), size);
        else sum_rows<0>(instructions, sources.data(), weights, count, summed.data(), size);
        if (columns.count == 2) sum_columns<2>(instructions, summed.data(), columns, finished.data());
        else if (columns.count == 4) sum_columns<4>(instructions, summed.data(), columns, finished.data());
        else sum_columns<0>(instructions, summed.data(), columns, finished.data());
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
    if (job.from.is_16_bit) return resize_16_bit(job, rows, columns);
    const std::vector<int16_t> row_weights = rows.fixed_point();
    const ColumnTaps column_taps(columns, job.channels);
    with_best_instructions([&](auto best) INLINE { resize_8_bit(best, job, rows, row_weights, column_taps); });
}

}  // namespace ingest::image

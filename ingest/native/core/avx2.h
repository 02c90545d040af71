// Runs code with AVX2 where the processor has it, although the kernel is built for every x86-64 processor.
#pragma once

#include "core/bytes.h"

#if defined(__x86_64__) && !defined(INGEST_PORTABLE)
#include <immintrin.h>
// FMA is left out on purpose: it rounds differently, and no result may depend on the processor.
#define AVX2 __attribute__((target("avx2,bmi,bmi2")))
#endif

namespace ingest {

// A function with vector code has an overload for each of these tags. Both overloads give the same result.
struct Portable {};
struct Avx2 : Portable {};

#ifdef AVX2

AVX2 inline __m256i load_vector(const void* at) { return _mm256_loadu_si256(static_cast<const __m256i*>(at)); }

AVX2 inline __m256i load_halves(const void* low, const void* high) {
    const __m256i first = _mm256_castsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(low)));
    return _mm256_inserti128_si256(first, _mm_loadu_si128(static_cast<const __m128i*>(high)), 1);
}

AVX2 inline void store_halves(void* low, void* high, __m256i vector) {
    _mm_storeu_si128(static_cast<__m128i*>(low), _mm256_castsi256_si128(vector));
    _mm_storeu_si128(static_cast<__m128i*>(high), _mm256_extracti128_si256(vector, 1));
}

template <class Work>
AVX2 INLINE_ALL_CALLS auto with_avx2(Work work) {
    return work(Avx2{});
}

#endif

// Calls `work` with the best tag for this processor. With `Avx2`, its plain loops are compiled for AVX2 as well.
template <class Work>
auto with_best_instructions(Work work) {
#ifdef AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))
        return with_avx2(work);
#endif
    return work(Portable{});
}

}  // namespace ingest

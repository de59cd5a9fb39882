/* A run is one tile's row, and the next tile mostly follows it in memory. That is fetched now, so
 * that it arrives while the pass computes. */
#include "gs_halves.h"

#define FETCHED_AHEAD 2048 /* elements */

#if defined(__AVX2__)
#include <immintrin.h>

static inline __m256i rounded_to_bfloat16(const float *from) {
    __m256 values = _mm256_loadu_ps(from);
    __m256i bits = _mm256_castps_si256(values), one = _mm256_set1_epi32(1);
    __m256i half = _mm256_add_epi32(_mm256_set1_epi32(0x7fff), _mm256_srli_epi32(bits, 16) & one);
    __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q));
    return _mm256_srli_epi32(_mm256_add_epi32(bits, half) | is_nan, 16);
}
#endif

void gs_widen_halves(float *to, const uint16_t *from, int64_t count, bool is_bfloat16) {
    int64_t i = 0;
#if defined(__AVX2__)
    for (; i + 32 <= count; i += 32) {
        __builtin_prefetch((const char *)((uintptr_t)(from + i) + 2 * FETCHED_AHEAD), 0, 2);
        for (int64_t k = i; k < i + 32; k += 8) {
            __m128i halves = _mm_loadu_si128((const __m128i *)(from + k));
            __m256i shifted = _mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16);
            _mm256_storeu_ps(to + k, is_bfloat16 ? _mm256_castsi256_ps(shifted) : _mm256_cvtph_ps(halves));
        }
    }
#endif
    for (; i < count; i++) to[i] = is_bfloat16 ? gs_from_bfloat16(from[i]) : gs_from_float16(from[i]);
}

void gs_narrow_to_halves(uint16_t *to, const float *from, int64_t count, bool is_bfloat16) {
    int64_t i = 0;
#if defined(__AVX2__)
    for (; i + 32 <= count; i += 32) {
        __builtin_prefetch((const char *)((uintptr_t)(to + i) + 2 * FETCHED_AHEAD), 1, 2);
        for (int64_t k = i; is_bfloat16 && k < i + 32; k += 16) {
            __m256i packed = _mm256_packus_epi32(rounded_to_bfloat16(from + k), rounded_to_bfloat16(from + k + 8));
            _mm256_storeu_si256((__m256i *)(to + k), _mm256_permute4x64_epi64(packed, 0xd8));
        }
        for (int64_t k = i; !is_bfloat16 && k < i + 32; k += 8)
            _mm_storeu_si128((__m128i *)(to + k), _mm256_cvtps_ph(_mm256_loadu_ps(from + k), _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    for (; i < count; i++) to[i] = is_bfloat16 ? gs_to_bfloat16(from[i]) : gs_to_float16(from[i]);
}

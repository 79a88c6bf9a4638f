/* AVX2's vectors, as four lanes of 64 bits. */
#ifndef GM_LANES_H
#define GM_LANES_H

#include "host.h"

enum { GM_LANES = 4 };

#ifdef __AVX2__

GM_FN __m256i gm_lanes_at(const void *from) {
    return _mm256_loadu_si256(from);
}

GM_FN void gm_store_lanes(void *to, __m256i lanes) {
    _mm256_storeu_si256(to, lanes);
}

GM_FN __m256i gm_each_lane(uint64_t word) {
    return _mm256_set1_epi64x((int64_t)word);
}

GM_FN uint8_t gm_lane_bits(__m256i lanes) {
    return (uint8_t)_mm256_movemask_pd((__m256d)lanes);
}

/* A byte for each lane, which is 1 if the lane is all ones. */
GM_FN uint32_t gm_lane_flags(__m256i lanes) {
    return gm_lane_bits(lanes) * 0x00204081U & 0x01010101U;
}

/* The 8 bytes at each of GM_LANES addresses. */
GM_FN __m256i gm_first_words(const uint64_t *addresses) {
    __m256i words = {0};
    GM_UNROLL(4)
    for (int lane = 0; lane < GM_LANES; lane++)
        words[lane] = (int64_t)gm_load(gm_word_value(GM_BLOB, addresses[lane]).bytes, 8);
    return words;
}

typedef struct gm_word_pairs {
    __m256i low, high;
} gm_word_pairs;

/* The 16 bytes at each of GM_LANES addresses, as two words. */
GM_FN gm_word_pairs gm_first_pairs(const uint8_t *const *at) {
    __m256i even = _mm256_loadu2_m128i((const __m128i_u *)at[2], (const __m128i_u *)at[0]);
    __m256i odd = _mm256_loadu2_m128i((const __m128i_u *)at[3], (const __m128i_u *)at[1]);
    return (gm_word_pairs){_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd)};
}

GM_FN __m256i gm_widened_at(const uint32_t *from) {
    return _mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *)from));
}

GM_FN void gm_store_narrowed(uint32_t *to, __m256i lanes) {
    lanes = _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
    _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(lanes));
}

GM_FN __m256i gm_swap_lane_bytes(__m256i lanes) {
    return _mm256_shuffle_epi8(lanes, _mm256_broadcastsi128_si256(_mm_setr_epi8(
                                          7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8)));
}

#endif
#endif

/* Lists of some of a sheet's rows. */
#ifndef GM_ROW_LISTS_H
#define GM_ROW_LISTS_H

#include "lanes.h"

/* They ascend. */
typedef struct row_list {
    uint32_t count;
    uint16_t rows[GM_CPU_BATCH + 8];
} row_list;

/* A bit for each of 64 bytes that is `byte`. */
GM_FN uint64_t bytes_equal_to(const uint8_t *bytes, uint8_t byte) {
    uint64_t bits = 0;
#ifdef __AVX2__
    for (int at = 0; at < 64; at += 32)
        bits |=
            (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(
                _mm256_loadu_si256((const __m256i *)(bytes + at)), _mm256_set1_epi8((char)byte)))
            << at;
#else
    for (int at = 0; at < 64; at += 8) {
        uint64_t x = gm_load(bytes + at, 8) ^ GM_EACH_BYTE(byte);
        uint64_t zeros =
            ~(((x & GM_EACH_BYTE(0x7F)) + GM_EACH_BYTE(0x7F)) | x) & GM_EACH_BYTE(0x80);
        bits |= zeros * 0x0002040810204081ULL >> 56 << at;
    }
#endif
    return bits;
}

/* A bit for each of 64 words that is not 0. */
GM_FN uint64_t words_not_zero(const uint64_t *words) {
    uint64_t bits = 0;
#ifdef __AVX2__
    GM_UNROLL(16)
    for (int at = 0; at < 64; at += GM_LANES)
        bits |= (uint64_t)gm_lane_bits(_mm256_cmpeq_epi64(gm_lanes_at(words + at), (__m256i){0}))
                << at;
#else
    for (int at = 0; at < 64; at++)
        bits |= (uint64_t)!words[at] << at;
#endif
    return ~bits;
}

/* Adds the places from `first` whose bits are set, but none from `end` on. */
GM_FN void list_bits(uint64_t bits, uint32_t first, uint32_t end, row_list *list) {
    if (end - first < 64)
        bits &= (1ULL << (end - first)) - 1;
    uint16_t *to = list->rows + list->count;
    list->count += gm_count_ones(bits);
    if (bits == UINT64_MAX) {
        for (int i = 0; i < 64; i++)
            to[i] = (uint16_t)(first + i);
        return;
    }
    /* Eight at a time, whether or not there are so many, makes the loop's end predictable. */
    for (; bits; to += 8) {
        GM_UNROLL(8)
        for (int i = 0; i < 8; i++) {
            to[i] = (uint16_t)(first + __builtin_ctzll(bits | 1ULL << 63));
            bits &= bits - 1;
        }
    }
}

/* These list the places among the first `count` that have a byte, or a word other than 0. They read
 * up to a multiple of 64. */

static inline void list_places(const uint8_t *bytes, uint32_t count, uint8_t byte, row_list *list) {
    list->count = 0;
    for (uint32_t first = 0; first < count; first += 64)
        list_bits(bytes_equal_to(bytes + first, byte), first, count, list);
}

static inline void list_nonzero(const uint64_t *words, uint32_t count, row_list *list) {
    list->count = 0;
    for (uint32_t first = 0; first < count; first += 64)
        list_bits(words_not_zero(words + first), first, count, list);
}

#endif

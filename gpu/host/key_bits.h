/* Tests many keys against the bits of a bitmap or of ranks. */
#ifndef GM_HOST_KEY_BITS_H
#define GM_HOST_KEY_BITS_H

#include "../core/lookup.h"
#include "row_lists.h"

/* Each word has the bits of 32 integers from `least` on. The bit after the last is clear. */
typedef struct key_bits {
    const uint8_t *words; /* NULL if the map has none */
    uint64_t least;
    uint32_t count;
    uint32_t word_shift; /* a word's number, shifted by this, is its place in bytes */
} key_bits;

static key_bits key_bits_of(const gm_map_view *map) {
    const gm_ranks *ranks = &map->ranks;
    const gm_key_set *set = &map->key_set;
    if (map->packing || gm_max(ranks->size, set->bits) > UINT32_MAX)
        return (key_bits){0};
    if (ranks->size)
        return (key_bits){(const uint8_t *)ranks->words, ranks->least, (uint32_t)ranks->size, 3};
    return (key_bits){gm_is_bitmap(set) ? (const uint8_t *)set->words : NULL, set->least,
                      (uint32_t)set->bits, 2};
}

/* A bit for each of eight keys that is present. */
GM_FN uint64_t test_eight_keys(const key_bits bits, const uint64_t *keys) {
#ifdef __AVX2__
    const __m256 a = (__m256)(gm_lanes_at(keys) - gm_each_lane(bits.least)),
                 b = (__m256)(gm_lanes_at(keys + GM_LANES) - gm_each_lane(bits.least));
    const __m256i low = (__m256i)_mm256_shuffle_ps(a, b, 0x88),
                  is_near =
                      _mm256_cmpeq_epi32((__m256i)_mm256_shuffle_ps(a, b, 0xDD), (__m256i){0});
    const __m256i offsets = _mm256_permute4x64_epi64(
        _mm256_min_epu32(low | ~is_near, _mm256_set1_epi32((int)bits.count)), 0xD8);
    const __m256i places =
        _mm256_sll_epi32(_mm256_srli_epi32(offsets, 5), _mm_cvtsi32_si128((int)bits.word_shift));
    const __m256i words = _mm256_i32gather_epi32((const int *)bits.words, places, 1);
    return (uint32_t)_mm256_movemask_ps(
        (__m256)_mm256_sllv_epi32(words, ~offsets & _mm256_set1_epi32(31)));
#else
    uint64_t present = 0;
    GM_UNROLL(8)
    for (int i = 0; i < 8; i++) {
        const uint64_t offset = gm_min(keys[i] - bits.least, bits.count);
        present |= (gm_load(bits.words + (offset / 32 << bits.word_shift), 4) >> offset % 32 & 1)
                   << i;
    }
    return present;
#endif
}

/* It reads keys up to a multiple of 8. */
static void list_present_keys(const key_bits bits, const uint64_t *keys, uint32_t count,
                              row_list *list) {
    uint8_t present[GM_CPU_BATCH / 8] = {0};
    for (size_t i = 0; 8 * i < count; i++)
        present[i] = (uint8_t)test_eight_keys(bits, keys + 8 * i);
    list->count = 0;
    for (uint32_t first = 0; first < count; first += 64)
        list_bits(gm_load(present + first / 8, 8), first, count, list);
}

#endif

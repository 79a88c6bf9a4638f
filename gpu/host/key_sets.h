/* Works out the integers for a sheet's keys, and looks those up in a key set. */
#ifndef GM_HOST_KEY_SETS_H
#define GM_HOST_KEY_SETS_H

#include "../core/digits.h"
#include "sheet.h"

GM_FN bool bucket_has(const uint64_t *slots, uint64_t key) {
#ifdef __AVX2__
    __m256i keys = gm_each_lane(key);
    return gm_lane_bits(_mm256_cmpeq_epi64(gm_lanes_at(slots), keys) |
                        _mm256_cmpeq_epi64(gm_lanes_at(slots + GM_LANES), keys));
#else
    return gm_bucket_has(slots, key);
#endif
}

/* As gm_key_set_has for each key, with many cache misses in flight. Searches that must go on to
 * another bucket wait for the next round. */
static void search_buckets(const gm_key_set set, const uint64_t *keys, uint32_t count,
                           bool *restrict found) {
    uint64_t buckets[GM_CPU_BATCH];
    uint16_t open[GM_CPU_BATCH + 1];
    bool is_open[GM_CPU_BATCH];
    uint32_t left = 0;
    for (uint32_t i = 0; i < count; i++) {
        buckets[i] = gm_key_set_home(&set, keys[i]);
        if (i < GM_CPU_AHEAD)
            __builtin_prefetch(set.words + buckets[i] * GM_KEYS_PER_BUCKET);
    }
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t *slots = set.words + buckets[i] * GM_KEYS_PER_BUCKET;
        if (i + GM_CPU_AHEAD < count)
            __builtin_prefetch(set.words + buckets[i + GM_CPU_AHEAD] * GM_KEYS_PER_BUCKET);
        found[i] = bucket_has(slots, keys[i]);
        is_open[i] = !found[i] & (slots[GM_KEYS_PER_BUCKET - 1] != 0);
        if (__builtin_expect(!keys[i], 0)) {
            found[i] = set.has_zero;
            is_open[i] = false;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        open[left] = (uint16_t)i;
        left += is_open[i];
    }
    for (uint64_t steps = 0; steps < set.reach && (count = left); steps++) {
        for (const uint16_t *i = open; i < open + count; i++) {
            buckets[*i] = gm_key_set_next(&set, buckets[*i]);
            __builtin_prefetch(set.words + buckets[*i] * GM_KEYS_PER_BUCKET);
        }
        for (const uint16_t *i = open; i < open + count; i++) {
            const uint64_t *slots = set.words + buckets[*i] * GM_KEYS_PER_BUCKET;
            found[*i] = bucket_has(slots, keys[*i]);
            is_open[*i] = !found[*i] & (slots[GM_KEYS_PER_BUCKET - 1] != 0);
        }
        left = 0;
        for (uint32_t k = 0; k < count; k++) {
            open[left] = open[k];
            left += is_open[open[k]];
        }
    }
}

static void search_key_set(const gm_key_set set, const uint64_t *keys, uint32_t count,
                           bool *restrict found) {
    if (gm_is_bitmap(&set))
        for (uint32_t k = 0; k < count; k++)
            found[k] = gm_bitmap_has(&set, keys[k]);
    else
        search_buckets(set, keys, count, found);
}

/* The integers that stand for some rows' keys. */
typedef struct key_list {
    uint64_t words[GM_CPU_BATCH];
    bool has_word[GM_CPU_BATCH];
} key_list;

GM_FN void add_digit(key_list *keys, uint32_t k, uint64_t radix, uint64_t digit) {
    keys->words[k] = keys->words[k] * radix + digit;
    keys->has_word[k] &= digit != GM_NONE;
}

/* As gm_find_packed does for one field of a row. */
static void add_digits(const gm_digits digits, gm_sheet *sheet, uint32_t field,
                       key_list *restrict keys) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, field, 0);
    const uint32_t count = sheet->count;
    if (!digits.texts && sheet->seen[field] == GM_SEEN_INTEGER)
        for (uint32_t k = 0; k < count; k++)
            add_digit(keys, k, digits.radix, gm_integer_digit(digits, values.words[k]));
    else if (digits.texts && gm_is_padded_text(sheet, field))
        for (uint32_t k = 0; k < count; k++) {
            const gm_value text = gm_sheet_value(values, k);
            add_digit(keys, k, digits.radix,
                      text.size > GM_SHORT_TEXT_BYTES
                          ? GM_NONE
                          : gm_text_digit(digits, gm_padded_short_text(text)));
        }
    else
        for (uint32_t k = 0; k < count; k++)
            add_digit(keys, k, digits.radix, gm_digit(digits, gm_sheet_value(values, k)));
}

/* For any keys, which are in these fields, and a map that has a packing or only integers. */
static void list_keys(const gm_map_view *map, gm_sheet *sheet, const uint8_t *fields,
                      key_list *restrict keys) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, *fields, 0);
    const uint32_t count = sheet->count;
    if (map->packing) {
        memset(keys->words, 0, count * sizeof *keys->words);
        memset(keys->has_word, true, count);
        for (uint32_t k = 0; k < map->tuples.width; k++)
            add_digits(map->packing->columns[k], sheet, fields[k], keys);
    } else if (gm_only_integers(sheet->seen[*fields])) {
        for (size_t k = 0; k < count; k++) {
            keys->has_word[k] = values.kinds[k] != GM_NULL;
            keys->words[k] = values.words[k] & (0 - (uint64_t)(values.kinds[k] != GM_NULL));
        }
    } else {
        for (uint32_t k = 0; k < count; k++)
            keys->has_word[k] = gm_integral(gm_sheet_value(values, k), (int64_t *)&keys->words[k]);
    }
}

#endif

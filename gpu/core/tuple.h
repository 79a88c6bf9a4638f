/* Keys of several columns. Each is known by a fingerprint, in which NULL is a value like any other.
 */
#ifndef GM_TUPLE_H
#define GM_TUPLE_H

#include "digits.h"

/* A tuple's word starts as the seed, and takes in each of its values in turn. */
GM_FN uint64_t gm_extend_word(uint64_t word, gm_value value, gm_collation collation,
                              uint64_t seed) {
    return gm_mix64(word ^ (value.kind == GM_NULL ? ~seed : gm_key_word(value, collation, seed)));
}

/* The word for a row's first fields. */
GM_FN uint64_t gm_tuple_word(const gm_map_view *map, gm_row row) {
    uint64_t word = map->seed;
    for (uint32_t k = 0; k < map->tuples.width; k++)
        word =
            gm_extend_word(word, gm_row_get(row, k), map->tuples.columns[k].collation, map->seed);
    return word;
}

/* Whether the key in the slot that has the fields' word is those fields. */
GM_FN bool gm_confirm_tuple(const gm_map_view *map, gm_row row, uint64_t slot) {
    uint64_t at = gm_first_row_at(map, slot);
    for (uint32_t k = 0; k < map->tuples.width; k++) {
        const gm_key_column *key = &map->tuples.columns[k];
        if (gm_compare(gm_column_value(&key->values, at), gm_row_get(row, k), key->collation))
            return false;
    }
    return true;
}

/* As gm_map_find, for the tuple that is a row's first fields. */
GM_FN uint64_t gm_map_find_tuple(const gm_map_view *map, gm_row row) {
    if (map->packing)
        return gm_find_packed(map, row);
    uint64_t slot = gm_hashtable_find(&map->hashtable, gm_tuple_word(map, row));
    return slot != GM_NONE && gm_confirm_tuple(map, row, slot) ? slot : GM_NONE;
}

#endif

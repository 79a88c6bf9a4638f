/* Looks the rows of a tile up in a map. */
#ifndef GM_HOST_MEMBERSHIPS_H
#define GM_HOST_MEMBERSHIPS_H

#include "key_sets.h"
#include "lookups.h"
#include "tile.h"

/* ---- Hash tables ---- */

/* GCC drops the calls of a function that only prefetches, unless it is inlined first. */
GM_FN void prefetch_keys(const gm_column *column, const uint64_t *rows, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        __builtin_prefetch(column->words + rows[i]);
        if (column->kinds)
            __builtin_prefetch(column->kinds + rows[i]);
    }
    for (uint32_t i = 0; i < count && column->arena_bytes; i++) {
        uint64_t offset = gm_min(column->words[rows[i]], column->arena_bytes);
        __builtin_prefetch(column->arena + offset);
        __builtin_prefetch(column->arena + gm_min(offset + 23, column->arena_bytes));
    }
}

/* Whether some text is one that is packed. They nearly always are the same, so all is compared. */
GM_FN bool is_same_hex(gm_value text, gm_value packed) {
    uint64_t differences = 0;
    if (text.size != packed.size)
        return false;
    for (uint32_t at = 0; at < text.size; at += 8)
        differences |= gm_word_at(text, at, text.size) ^ gm_word_at(packed, at, text.size);
    return !differences;
}

/* Whether some text in a sheet is the text in an entry of a column's arena. */
GM_FN bool is_same_text(gm_value text, const gm_column *column, uint64_t row) {
    gm_value held = gm_value_at(column, row);
    if (gm_is_packed(held.kind))
        return is_same_hex(text, held);
    if (held.kind != GM_TEXT || text.size > 16)
        return !gm_compare(held, text, GM_BINARY);
    return !((held.size ^ text.size) | (gm_padded_word(held, 0) ^ gm_padded_word(text, 0)) |
             (gm_padded_word(held, 8) ^ gm_padded_word(text, 8)));
}

/* The rows whose words were found. */
typedef struct candidates {
    uint32_t count;
    uint16_t in_sheet[GM_CPU_BATCH + 1];
    uint64_t in_map[GM_CPU_BATCH];
    bool differs[GM_CPU_BATCH];
} candidates;

static void compare_column(const gm_key_column key, gm_sheet *sheet, uint32_t field,
                           candidates *restrict found) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, field, 0);
    const uint32_t count = found->count;
    if (sheet->seen[field] == GM_SEEN_INTEGER && !key.values.kinds)
        for (uint32_t i = 0; i < count; i++)
            found->differs[i] |=
                key.values.words[found->in_map[i]] != values.words[found->in_sheet[i]];
    else if (gm_is_padded_text(sheet, field) && key.collation == GM_BINARY)
        for (uint32_t i = 0; i < count; i++) {
            gm_value text = gm_sheet_value(values, found->in_sheet[i]);
            text.kind = GM_TEXT;
            found->differs[i] |= !is_same_text(text, &key.values, found->in_map[i]);
        }
    else
        for (uint32_t i = 0; i < count; i++)
            found->differs[i] |=
                gm_compare(gm_column_value(&key.values, found->in_map[i]),
                           gm_sheet_value(values, found->in_sheet[i]), key.collation) != 0;
}

/* Compares each row's key with the one that has its word. That is three
 * dependent loads away, so each is prefetched for the whole sheet in turn. */
static void confirm(const gm_map_view *map, gm_sheet *sheet, const uint8_t *fields,
                    uint64_t *slots) {
    const gm_key_column only = {map->column, map->collation};
    const gm_key_column *keys = map->tuples.width ? map->tuples.columns : &only;
    const uint32_t width = (uint32_t)gm_max(map->tuples.width, 1);
    candidates found;
    uint32_t count = 0;
    for (uint32_t k = 0; k < sheet->count; k++) {
        found.in_sheet[count] = (uint16_t)k;
        count += slots[k] != GM_NONE;
    }
    found.count = count;
    for (uint32_t i = 0; i < count; i++)
        gm_prefetch_word(map->hashtable.values, slots[found.in_sheet[i]]);
    for (uint32_t i = 0; i < count; i++) {
        found.in_map[i] = gm_first_row_at(map, slots[found.in_sheet[i]]);
    }
    memset(found.differs, 0, count);
    for (uint32_t k = 0; k < width; k++)
        prefetch_keys(&keys[k].values, found.in_map, count);
    for (uint32_t k = 0; k < width; k++)
        compare_column(keys[k], sheet, fields[k], &found);
    for (uint32_t i = 0; i < count; i++)
        if (found.differs[i])
            slots[found.in_sheet[i]] = GM_NONE;
}

/* Takes one more column into each row's word. `kind` is a constant at each call: that of all the
 * values, or GM_NULL for any. */
GM_FN void extend_words(uint64_t *restrict words, gm_row values, const gm_kind kind,
                        gm_collation collation, uint64_t seed, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        words[i] = gm_extend_word(words[i], gm_value_of_kind(values, i, kind), collation, seed);
}

/* As gm_tuple_word does for one row, but a column at a time. */
static void find_tuple_words(const gm_map_view *map, gm_sheet *sheet, const uint8_t *fields,
                             uint64_t *words) {
    const uint32_t count = sheet->count;
    for (uint32_t i = 0; i < count; i++)
        words[i] = map->seed;
    for (uint32_t k = 0; k < map->tuples.width; k++) {
        const gm_row values = gm_field_of(sheet, fields[k]);
        const gm_collation collation = map->tuples.columns[k].collation;
        if (sheet->seen[fields[k]] == GM_SEEN_INTEGER)
            extend_words(words, values, GM_INTEGER, GM_BINARY, map->seed, count);
        else if (sheet->seen[fields[k]] == 1U << GM_TEXT && collation == GM_BINARY)
            extend_words(words, values, GM_TEXT, GM_BINARY, map->seed, count);
        else
            extend_words(words, values, GM_NULL, collation, map->seed, count);
    }
}

GM_FN void find_words(const gm_hashtable hashtable, const uint64_t *words, uint32_t count,
                      gm_lookups *lookups) {
    for (uint32_t i = 0; i < count; i++)
        gm_lookups_add(&hashtable, lookups, i, words[i]);
    gm_lookups_finish(&hashtable, lookups, count);
}

static void find_slots(const gm_map_view *map, const uint64_t *words, uint32_t count,
                       gm_lookups *lookups) {
    GM_SPECIALISE(find_words, map->hashtable, words, count, lookups);
}

GM_FN void find_texts(const gm_hashtable hashtable, gm_row texts, uint64_t seed, uint32_t count,
                      gm_lookups *lookups) {
    for (uint32_t i = 0; i < count; i++)
        gm_lookups_add(&hashtable, lookups, i,
                       gm_key_word(gm_value_of_kind(texts, i, GM_TEXT), GM_BINARY, seed));
    gm_lookups_finish(&hashtable, lookups, count);
}

static void find_any_values(const gm_map_view *map, gm_row values, uint32_t count,
                            gm_lookups *lookups) {
    bool has_word[GM_CPU_BATCH];
    for (uint32_t i = 0; i < count; i++)
        has_word[i] = gm_probe_word(map, gm_sheet_value(values, i), &lookups->keys[i]);
    find_slots(map, lookups->keys, count, lookups);
    for (uint32_t i = 0; i < count; i++)
        lookups->slots[i] |= has_word[i] ? 0 : GM_NONE;
}

/* ---- Any map ---- */

/* A key set has no slots, so a row that is found there is given slot 0. */
static void give_slots(const bool *found, uint32_t count, uint64_t *restrict slots) {
    for (uint32_t i = 0; i < count; i++)
        slots[i] = (uint64_t)found[i] - 1;
}

/* The loops are alike, but each is compiled for its own case. */
static void find_ranks(const gm_ranks ranks, const uint64_t *words, uint32_t count,
                       uint64_t *restrict slots) {
    for (size_t i = 0; !ranks.words && i < count; i++)
        slots[i] = gm_rank_of(&(gm_ranks){ranks.least, ranks.size}, words[i]);
    for (size_t i = 0; ranks.words && i < count; i++)
        slots[i] = gm_rank_of(&ranks, words[i]);
}

static void find_integers(const gm_map_view *map, const uint64_t *words, uint32_t count,
                          gm_lookups *lookups) {
    bool found[GM_CPU_BATCH];
    if (map->ranks.size) {
        find_ranks(map->ranks, words, count, lookups->slots);
    } else if (map->key_set.words) {
        search_key_set(map->key_set, words, count, found);
        give_slots(found, count, lookups->slots);
    } else {
        find_slots(map, words, count, lookups);
    }
}

static void find_as_integers(const gm_map_view *map, gm_sheet *sheet, const uint8_t *fields,
                             gm_lookups *lookups) {
    const uint32_t count = sheet->count;
    key_list keys;
    keys.words[0] = 0; /* GCC cannot tell that there are rows */
    list_keys(map, sheet, fields, &keys);
    find_integers(map, keys.words, count, lookups);
    for (size_t i = 0; i < count; i++)
        lookups->slots[i] |= (uint64_t)keys.has_word[i] - 1;
}

static uint8_t rest_after(uint32_t screened, uint32_t left) {
    enum { TILES_OF_REST = 31 };
    return gm_prefers("resting a screen of keys", left > screened / 2) ? TILES_OF_REST : 0;
}

/* Looks up only the integers that a Bloom filter does not turn away. If that is most of them, it
 * returns for how many tiles the filter should be rested. */
static uint8_t find_through_bloom(const gm_map_view *map, const uint64_t *words, uint32_t count,
                                  gm_lookups *lookups) {
    uint8_t may_have[GM_CPU_BATCH];
    row_list left;
    for (uint32_t i = 0; i < count; i++)
        may_have[i] = gm_bloom_may_have(map->bloom, words[i]);
    list_places(may_have, count, true, &left);
    for (uint32_t k = 0; k < left.count; k++)
        lookups->keys[k] = words[left.rows[k]];
    find_integers(map, lookups->keys, left.count, lookups);
    memcpy(lookups->keys, lookups->slots, left.count * sizeof *lookups->slots);
    memset(lookups->slots, 0xFF, count * sizeof *lookups->slots);
    for (uint32_t k = 0; k < left.count; k++)
        lookups->slots[left.rows[k]] = lookups->keys[k];
    return rest_after(count, left.count);
}

static void find_in_map(gm_tile *tile, const gm_operation *op, gm_lookups *lookups) {
    const gm_map_view *map = op->map;
    gm_sheet *sheet = &tile->sheet;
    const gm_row values = gm_field_of(sheet, op->operands[0]);
    const uint32_t count = sheet->count, kinds = sheet->seen[op->operands[0]];
    uint8_t *rest = gm_rest_of(tile, op);
    if (map->partition.span) {
        for (uint32_t i = 0; i < count; i++)
            lookups->slots[i] = gm_map_find(map, gm_sheet_value(values, i));
    } else if (map->packing || (gm_words_are_keys(map) && kinds != GM_SEEN_INTEGER)) {
        find_as_integers(map, sheet, op->operands, lookups);
    } else if (map->tuples.width) {
        find_tuple_words(map, sheet, op->operands, lookups->keys);
        find_slots(map, lookups->keys, count, lookups);
    } else if (kinds == GM_SEEN_INTEGER && map->bloom.bitsets && gm_words_are_keys(map) && !*rest) {
        *rest = find_through_bloom(map, values.words, count, lookups);
    } else if (kinds == GM_SEEN_INTEGER) {
        *rest -= *rest > 0;
        find_integers(map, values.words, count, lookups);
    } else if (kinds == 1U << GM_TEXT && map->collation == GM_BINARY) {
        GM_SPECIALISE(find_texts, map->hashtable, values, map->seed, count, lookups);
    } else {
        find_any_values(map, values, count, lookups);
    }
    if (!gm_words_are_keys(map) && !map->packing)
        confirm(map, sheet, op->operands, lookups->slots);
}

/* Marks the rows that have a NULL that equals nothing, and says whether there may be any. */
static bool find_nulls(gm_sheet *sheet, const gm_operation *op, uint32_t count, bool *is_null) {
    bool may_have = false;
    for (uint32_t k = 0; k < op->count; k++) {
        const uint8_t *kinds = gm_field_of(sheet, op->operands[k]).kinds;
        if (op->first >> k & 1 || !(sheet->seen[op->operands[k]] & GM_SEEN_NULL))
            continue;
        for (uint32_t i = 0; i < count; i++)
            is_null[i] = (may_have && is_null[i]) | (kinds[i] == GM_NULL);
        may_have = true;
    }
    return may_have;
}

/* A field's `seen` may have the kinds of rows that have since been dropped. */
static uint32_t kinds_in(gm_sheet *sheet, uint32_t field) {
    const uint32_t seen = sheet->seen[field];
    return seen & (seen - 1) ? gm_kinds_among(gm_field_of(sheet, field).kinds, sheet->count) : seen;
}

static void look_up(gm_tile *tile, const gm_operation *op, uint32_t result) {
    const gm_map_view *map = op->map;
    gm_sheet *sheet = &tile->sheet;
    uint64_t *restrict answers = gm_field_of(sheet, result).words;
    const uint32_t count = sheet->count, flags = op->flags;
    gm_lookups lookups;
    bool is_null[GM_CPU_BATCH];
    find_in_map(tile, op, &lookups);
    tile->tally.seen |= map->tuples.width ? GM_SEEN_BLOB : kinds_in(sheet, op->operands[0]);
    if (find_nulls(sheet, op, count, is_null))
        for (uint32_t i = 0; i < count; i++) {
            answers[i] =
                gm_lookup_answer(flags, is_null[i], is_null[i] ? GM_NONE : lookups.slots[i]);
            tile->tally.nulls += is_null[i];
        }
    else
        for (uint32_t i = 0; i < count; i++)
            answers[i] = gm_lookup_answer(flags, false, lookups.slots[i]);
    gm_set_kinds(sheet, result, GM_INTEGER);
}

/* As gm_found_row, with no branch on what is found. */
static void find_rows(gm_tile *tile, const gm_operation *op, uint32_t result) {
    const gm_array first_rows = gm_first_rows_of(op->map);
    gm_sheet *sheet = &tile->sheet;
    uint64_t *restrict rows = gm_field_of(sheet, result).words;
    const uint32_t count = sheet->count;
    gm_lookups lookups;
    bool is_null[GM_CPU_BATCH];
    find_in_map(tile, op, &lookups);
    if (find_nulls(sheet, op, count, is_null))
        for (uint32_t i = 0; i < count; i++)
            lookups.slots[i] |= 0 - (uint64_t)is_null[i];
    if (!first_rows.data || op->map->key_set.words)
        for (size_t i = 0; i < count; i++)
            rows[i] = lookups.slots[i] + 1;
    else
        for (size_t i = 0; i < count; i++) {
            const uint64_t found = 0 - (uint64_t)(lookups.slots[i] != GM_NONE);
            rows[i] = (gm_get(first_rows, lookups.slots[i] & found) + 1) & found;
        }
    gm_set_kinds(sheet, result, GM_INTEGER);
}

#endif

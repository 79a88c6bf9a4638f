/* Takes some rows of a block through a membership, and says where each goes next. */
#ifndef GM_HOST_MEMBERSHIPS_H
#define GM_HOST_MEMBERSHIPS_H

#include "key_sets.h"
#include "lookups.h"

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

/* Whether some text in a padded block is the text in an entry of a column's arena. */
GM_FN bool is_same_text(gm_value text, const gm_column *column, uint64_t row) {
    const uint64_t offset = column->words[row];
    gm_value held = gm_value_at(column, row);
    if (gm_is_packed(held.kind))
        return is_same_hex(text, held);
    if (held.kind != GM_TEXT || text.size > 16 || offset + 4 + 16 > column->arena_bytes)
        return !gm_compare(held, text, GM_BINARY);
    return !((held.size ^ text.size) | (gm_padded_word(held, 0) ^ gm_padded_word(text, 0)) |
             (gm_padded_word(held, 8) ^ gm_padded_word(text, 8)));
}

/* The rows of a list whose words were found. */
typedef struct candidates {
    uint32_t count;
    uint16_t in_list[GM_CPU_BATCH + 1], in_block[GM_CPU_BATCH];
    uint64_t in_map[GM_CPU_BATCH];
    bool differs[GM_CPU_BATCH];
} candidates;

static void compare_column(const gm_key_column key, gm_row_block *block, uint32_t field,
                           candidates *restrict found) {
    const gm_row values = gm_block_row(block, block->stride, field, 0);
    const uint32_t count = found->count;
    if (block->seen[field] == GM_SEEN_INTEGER && !key.values.kinds)
        for (uint32_t i = 0; i < count; i++)
            found->differs[i] |=
                key.values.words[found->in_map[i]] != values.words[found->in_block[i]];
    else if (gm_is_padded_text(block, field) && key.collation == GM_BINARY)
        for (uint32_t i = 0; i < count; i++) {
            gm_value text = gm_block_value(values, found->in_block[i]);
            text.kind = GM_TEXT;
            found->differs[i] |= !is_same_text(text, &key.values, found->in_map[i]);
        }
    else
        for (uint32_t i = 0; i < count; i++)
            found->differs[i] |=
                gm_compare(gm_column_value(&key.values, found->in_map[i]),
                           gm_block_value(values, found->in_block[i]), key.collation) != 0;
}

/* Compares each row's key, which starts at `field`, with the one that has its word. That is three
 * dependent loads away, so each is prefetched for the whole list in turn. */
static void confirm(const gm_map_view *map, gm_row_block *block, uint32_t field,
                    const row_list *list, uint64_t *slots) {
    const gm_key_column only = {map->column, map->collation};
    const gm_key_column *keys = map->tuples.width ? map->tuples.columns : &only;
    const uint32_t width = (uint32_t)gm_max(map->tuples.width, 1);
    candidates found;
    uint32_t count = 0;
    for (uint32_t k = 0; k < list->count; k++) {
        found.in_list[count] = (uint16_t)k;
        count += slots[k] != GM_NONE;
    }
    found.count = count;
    for (uint32_t i = 0; i < count; i++)
        gm_prefetch_word(map->hashtable.values, slots[found.in_list[i]]);
    for (uint32_t i = 0; i < count; i++) {
        found.in_map[i] = gm_first_row_at(map, slots[found.in_list[i]]);
        found.in_block[i] = list->rows[found.in_list[i]];
    }
    memset(found.differs, 0, count);
    for (uint32_t k = 0; k < width; k++)
        prefetch_keys(&keys[k].values, found.in_map, count);
    for (uint32_t k = 0; k < width; k++)
        compare_column(keys[k], block, field + k, &found);
    for (uint32_t i = 0; i < count; i++)
        if (found.differs[i])
            slots[found.in_list[i]] = GM_NONE;
}

/* Takes one more column into each row's word. `kind` is a constant at each call: that of all the
 * values, or GM_NULL for any. */
GM_FN void extend_words(uint64_t *restrict words, gm_row values, const gm_kind kind,
                        gm_collation collation, uint64_t seed, const row_list *list) {
    for (uint32_t k = 0, count = list->count; k < count; k++) {
        gm_value value = gm_block_value(values, list->rows[k]);
        value.kind = kind == GM_NULL ? value.kind : kind;
        words[k] = gm_extend_word(words[k], value, collation, seed);
    }
}

/* As gm_tuple_word does for one row, but a column at a time. */
static void find_tuple_words(const gm_map_view *map, gm_row_block *block, uint32_t field,
                             const row_list *list, uint64_t *words) {
    for (uint32_t k = 0; k < list->count; k++)
        words[k] = map->seed;
    for (uint32_t k = 0; k < map->tuples.width; k++, field++) {
        const gm_row values = gm_block_row(block, block->stride, field, 0);
        const gm_collation collation = map->tuples.columns[k].collation;
        if (block->seen[field] == GM_SEEN_INTEGER)
            extend_words(words, values, GM_INTEGER, GM_BINARY, map->seed, list);
        else if (block->seen[field] == 1U << GM_TEXT && collation == GM_BINARY)
            extend_words(words, values, GM_TEXT, GM_BINARY, map->seed, list);
        else
            extend_words(words, values, GM_NULL, collation, map->seed, list);
    }
}

GM_FN void find_tuples(const gm_hashtable hashtable, const gm_map_view *map, gm_condition c,
                       gm_row_block *block, const row_list *list, gm_lookups *lookups) {
    const uint32_t count = list->count;
    find_tuple_words(map, block, c.field, list, lookups->keys);
    for (uint32_t k = 0; k < count; k++)
        gm_lookups_add(&hashtable, lookups, k, lookups->keys[k]);
    gm_lookups_finish(&hashtable, lookups, count);
}

GM_FN void find_words(const gm_hashtable hashtable, const gm_map_view *map, gm_row values,
                      uint32_t kinds, const row_list *list, gm_lookups *lookups) {
    const uint32_t count = list->count;
    if (kinds == GM_SEEN_INTEGER) {
        for (uint32_t k = 0; k < count; k++)
            gm_lookups_add(&hashtable, lookups, k, values.words[list->rows[k]]);
        gm_lookups_finish(&hashtable, lookups, count);
        return;
    }
    if (kinds == 1U << GM_TEXT && map->collation == GM_BINARY && !gm_words_are_keys(map)) {
        const uint64_t seed = map->seed;
        for (uint32_t k = 0; k < count; k++) {
            gm_value text = gm_block_value(values, list->rows[k]);
            text.kind = GM_TEXT;
            gm_lookups_add(&hashtable, lookups, k, gm_key_word(text, GM_BINARY, seed));
        }
        gm_lookups_finish(&hashtable, lookups, count);
        return;
    }
    bool has_word[GM_CPU_BATCH];
    for (uint32_t k = 0; k < count; k++) {
        uint64_t word;
        has_word[k] = gm_probe_word(map, gm_block_value(values, list->rows[k]), &word);
        gm_lookups_add(&hashtable, lookups, k, has_word[k] ? word : 0);
    }
    gm_lookups_finish(&hashtable, lookups, count);
    for (uint32_t k = 0; k < count; k++)
        lookups->slots[k] |= has_word[k] ? 0 : GM_NONE;
}

/* ---- Memberships ---- */

/* How far each row of a block has come. */
typedef struct progress {
    uint8_t next[GM_CPU_BATCH];       /* its next condition */
    uint64_t slots[GM_CPU_BATCH];     /* in the first map, if the plan uses those */
    uint8_t bloom_rests[GM_MAX_MAPS]; /* the blocks for which a map's Bloom filter is not asked */
} progress;

/* Sends on the rows whose integers a Bloom filter turns away, and leaves the rest in the list. If
 * it leaves most, it is given a rest. */
static void apply_bloom(const gm_bloom bloom, const gm_condition c, const uint64_t *words,
                        row_list *list, progress *rows) {
    enum { BLOCKS_OF_REST = 31 };
    const uint32_t count = list->count;
    bool may_have[GM_CPU_BATCH];
    uint32_t left = 0;
    for (uint32_t k = 0; k < count; k++) {
        may_have[k] = gm_bloom_may_have(bloom, words[list->rows[k]]);
        rows->next[list->rows[k]] = c.if_false;
    }
    for (uint32_t k = 0; k < count; k++) {
        list->rows[left] = list->rows[k];
        left += may_have[k];
    }
    list->count = left;
    rows->bloom_rests[c.first] =
        gm_prefers("resting a Bloom filter", left > count / 2) ? BLOCKS_OF_REST : 0;
}

static bool may_have_null(const gm_row_block *block, uint32_t first_field, uint32_t count) {
    uint32_t seen = 0;
    for (uint32_t f = first_field; f < first_field + count; f++)
        seen |= block->seen[f];
    return seen & GM_SEEN_NULL;
}

/* A key set has no slots, so a row that is found there is given slot 0. */
static void find_slots_in_map(const gm_map_view *map, const gm_condition c, gm_row_block *block,
                              bool all_integers, const row_list *list, gm_lookups *lookups) {
    const gm_row values = gm_block_row(block, block->stride, c.field, 0);
    if (map->key_set) {
        bool found[GM_CPU_BATCH];
        if (all_integers)
            find_integers(map->key_set, values.words, list, found);
        else
            find_keys(map, block, c.field, list, found);
        for (uint32_t k = 0, count = list->count; k < count; k++)
            lookups->slots[k] = (uint64_t)found[k] - 1;
        return;
    }
    if (map->window.span)
        for (uint32_t k = 0; k < list->count; k++)
            lookups->slots[k] = gm_map_find(map, gm_block_value(values, list->rows[k]));
    else if (map->tuples.width)
        GM_SPECIALISE(find_tuples, map->hashtable, map, c, block, list, lookups);
    else
        GM_SPECIALISE(find_words, map->hashtable, map, values, block->seen[c.field], list, lookups);
    if (!gm_words_are_keys(map))
        confirm(map, block, c.field, list, lookups->slots);
}

static gm_totals apply_membership(const gm_plan *plan, const gm_condition c, gm_row_block *block,
                                  row_list *list, progress *rows) {
    const gm_map_view *map = &plan->maps[c.first];
    const gm_row values = gm_block_row(block, block->stride, c.field, 0);
    const bool all_integers = block->seen[c.field] == GM_SEEN_INTEGER && !map->tuples.width;
    gm_totals totals = {.seen = all_integers && list->count ? GM_SEEN_INTEGER : 0};
    if (rows->bloom_rests[c.first])
        rows->bloom_rests[c.first]--;
    else if (all_integers && map->bloom.blocks && gm_words_are_keys(map))
        apply_bloom(map->bloom, c, values.words, list, rows);
    assert(!map->key_set || c.first || !gm_sink_uses_slots(plan));
    const uint32_t count = list->count;
    gm_lookups lookups;
    find_slots_in_map(map, c, block, all_integers, list, &lookups);
    if (all_integers)
        for (uint32_t k = 0; k < count; k++)
            rows->next[list->rows[k]] = gm_apply_lookup(c, GM_INTEGER, lookups.slots[k], &totals);
    else if (map->tuples.width && !may_have_null(block, c.field, map->tuples.width))
        for (uint32_t k = 0; k < count; k++)
            rows->next[list->rows[k]] = gm_apply_lookup(c, GM_BLOB, lookups.slots[k], &totals);
    else
        for (uint32_t k = 0; k < count; k++) {
            gm_kind kind =
                gm_key_kind(map, c, gm_block_row(block, block->stride, 0, list->rows[k]));
            lookups.slots[k] |= kind == GM_NULL ? GM_NONE : 0;
            rows->next[list->rows[k]] = gm_apply_lookup(c, kind, lookups.slots[k], &totals);
        }
    for (uint32_t k = 0; c.first == 0 && gm_sink_uses_slots(plan) && k < count; k++)
        rows->slots[list->rows[k]] = lookups.slots[k];
    return totals;
}

#endif

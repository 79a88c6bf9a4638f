/*
 * Adds a block's accepted rows to their groups.
 *
 * The fields that only the groups need are read for the accepted rows alone, unless they are in
 * pages and most rows are accepted. Then one pass over each record is quicker than two.
 */
#ifndef GM_HOST_GROUPING_H
#define GM_HOST_GROUPING_H

#include "conditions.h"

typedef struct grouper {
    const gm_pass *pass;
    gm_grouping grouping;    /* with its fields numbered from 0 */
    gm_rows tested, grouped; /* the fields of the conditions, and of the grouping */
    bool reads_together;     /* the next block is to have them all */
    /* If the only key has codes: those, and the slot that each has been found to have, or NULL. */
    const uint16_t *codes;
    uint64_t *slots[GM_MAX_CODES];
} grouper;

static gm_rows some_fields(const gm_rows *all, uint32_t first, uint32_t end) {
    gm_rows some = *all;
    some.field_count = 0;
    for (uint32_t i = 0; i < all->field_count; i++) {
        uint32_t f = all->pages.bytes ? all->layout.fields[i] : i;
        if (f < first || f >= end)
            continue;
        some.fields[f - first] = all->fields[f];
        some.columns[f - first] = all->columns[f];
        some.layout.places[some.field_count] = all->layout.places[i];
        some.layout.fields[some.field_count++] = (uint8_t)(f - first);
    }
    return some;
}

static bool prefers_one_read(const gm_pass *pass, bool most_are_accepted) {
    return pass->rows.pages.bytes &&
           gm_prefers("reading grouped fields with the tested", most_are_accepted);
}

static void start_grouping(grouper *g, const gm_pass *pass) {
    const gm_rows *all = &pass->rows;
    uint32_t first = pass->plan.grouping.first_field;
    g->pass = pass;
    g->grouping = pass->plan.grouping;
    g->grouping.first_field = 0;
    for (gm_aggregate *a = g->grouping.aggregates;
         a < g->grouping.aggregates + g->grouping.aggregate_count; a++)
        a->field -= a->field == GM_NO_FIELD ? 0 : first;
    uint64_t tested = 0;
    for (uint32_t i = 0; i < pass->plan.condition_count; i++)
        tested |= gm_fields_tested_by(&pass->plan, pass->plan.conditions[i]);
    g->tested = some_fields(all, 0, tested ? 64 - gm_leading_zeros(tested) : 0);
    g->grouped = some_fields(all, first, all->field_count);
    g->reads_together = prefers_one_read(pass, false);
    g->codes = !all->pages.bytes && g->grouping.key_count == 1 ? all->columns[first].codes : NULL;
    if (g->codes)
        memset(g->slots, 0, all->columns[first].code_count * sizeof *g->slots);
}

static const gm_rows *rows_to_test(const grouper *g) {
    return g->reads_together ? &g->pass->rows : &g->tested;
}

/* Some accepted rows, and where their grouped fields are. */
typedef struct accepted_rows {
    uint32_t count;
    const uint16_t *in_block; /* their places in the block that was tested, */
    uint64_t first;           /* which starts at this row of the pass */
    gm_row values;            /* of the first row of the block that has the fields, */
    const uint16_t *places;   /* and their places in that; NULL if they are its first rows */
    bool has_text_key;        /* there is one key, and it is all text in a padded block */
} accepted_rows;

GM_FN gm_row row_at(gm_row first, uint32_t i) {
    return (gm_row){first.words + i, first.sizes + i, first.kinds + i, first.stride};
}

/* The slot for a code that has none yet. The key is read here, as the block does not have it. */
static uint64_t *find_by_code(grouper *g, uint32_t code, gm_totals *totals) {
    gm_value key = gm_value_at(g->grouped.columns, code);
    totals->seen |= gm_convert_field(*g->grouped.fields, &key);
    uint8_t kind = (uint8_t)key.kind;
    gm_row row = {&key.word, &key.size, &kind, 1};
    return g->slots[code] = gm_find_group(&g->grouping, g->pass->results.groups, row,
                                          gm_group_hash(&g->grouping, row, 0));
}

/* As gm_find_group for a key that is text in a padded block. Nearly always it has a group already
 * and is short, and then two words stand for it. */
GM_FN uint64_t *find_by_text(const gm_grouping *grouping, uint64_t *table, gm_row row) {
    const gm_value key = gm_row_get(row, 0);
    if (key.size > 16)
        return gm_find_group(grouping, table, row, gm_group_hash(grouping, row, 0));
    const uint64_t low = gm_padded_word(key, 0), high = gm_padded_word(key, 8);
    const uint64_t hash = gm_fold_product(low ^ GM_XXH_P2, high ^ GM_XXH_P1) * GM_XXH_P1;
    for (uint32_t tried = 0; tried < 2; tried++) {
        uint64_t *slot =
            table + (size_t)gm_slot_to_try(grouping, hash, tried) * gm_slot_words(grouping);
        const gm_value held = *gm_keys_in(grouping, slot);
        if (slot[GM_SLOT_TAG] == (hash | GM_TAG_TAKEN) && held.kind == GM_TEXT &&
            held.size == key.size && gm_padded_word(held, 0) == low &&
            gm_padded_word(held, 8) == high)
            return slot;
    }
    return gm_find_group(grouping, table, row, hash);
}

static void find_slots(grouper *g, accepted_rows a, uint64_t **slots, gm_totals *totals) {
    const gm_grouping grouping = g->grouping;
    /* A row with no slot is a group by itself, as it is when the table has no room. */
    for (uint64_t left_out = grouping.key_count ? gm_choose("rows left ungrouped", 0, a.count) : 0;
         left_out && a.count; left_out--)
        slots[--a.count] = NULL;
    const uint16_t *codes = g->codes ? g->codes + g->pass->rows.selection.first + a.first : NULL;
    for (uint32_t k = 0; codes && k < a.count; k++) {
        uint32_t code = codes[a.in_block[k]];
        slots[k] = g->slots[code] ? g->slots[code] : find_by_code(g, code, totals);
    }
    uint64_t *const table = g->pass->results.groups;
    for (uint32_t k = 0; a.has_text_key && k < a.count; k++)
        slots[k] = find_by_text(&grouping, table, row_at(a.values, a.places ? a.places[k] : k));
    for (uint32_t k = 0; !codes && !a.has_text_key && k < a.count; k++) {
        gm_row row = row_at(a.values, a.places ? a.places[k] : k);
        slots[k] = gm_find_group(&grouping, table, row, gm_group_hash(&grouping, row, 0));
    }
}

/* `function` is a constant at each call. Returns the magnitudes. */
GM_FN uint64_t add_totals(const gm_function function, uint32_t number, uint8_t field,
                          accepted_rows a, uint64_t *const *slots, const uint64_t *weights) {
    const gm_aggregate aggregate = {.function = function, .field = field};
    uint64_t magnitudes = 0;
    for (uint32_t k = 0; k < a.count; k++) {
        gm_value value =
            gm_aggregated_value(aggregate, row_at(a.values, a.places ? a.places[k] : k));
        magnitudes |= gm_magnitude_of(aggregate, value);
        gm_add_to_total(slots[k] + GM_SLOT_TOTALS + number,
                        gm_total_of(aggregate, value, weights ? weights[k] : 1),
                        gm_is_added(aggregate));
    }
    return magnitudes;
}

/* As gm_add_to_group does for one row, but an aggregate at a time. */
static gm_totals add_rows(grouper *g, accepted_rows a, const progress *rows) {
    const gm_plan *plan = &g->pass->plan;
    uint64_t *slots[GM_CPU_BATCH], all_weights[GM_CPU_BATCH];
    uint64_t unused[GM_SLOT_TOTALS + GM_MAX_AGGREGATES] = {0}; /* for rows that have no slot */
    uint8_t *verdicts = g->pass->results.verdicts + a.first;
    gm_totals totals = {0};
    find_slots(g, a, slots, &totals);
    for (uint32_t k = 0; k < a.count; k++) {
        verdicts[a.in_block[k]] = slots[k] ? GM_REJECTED : GM_ACCEPTED;
        totals.ungrouped += !slots[k];
        slots[k] = slots[k] ? slots[k] : unused;
        gm_add_to_total(slots[k] + GM_SLOT_FIRST_ROW, ~(a.first + a.in_block[k]), false);
    }
    const uint64_t *weights = plan->grouping.weighted ? all_weights : NULL;
    for (uint32_t k = 0; weights && k < a.count; k++)
        all_weights[k] = gm_weight_of(plan, rows->slots[a.in_block[k]]);
    for (uint32_t i = 0; i < g->grouping.aggregate_count; i++) {
        gm_aggregate each = g->grouping.aggregates[i];
        totals.magnitudes |=
            each.function == GM_COUNT_OF ? add_totals(GM_COUNT_OF, i, each.field, a, slots, weights)
            : each.function == GM_SUM_OF ? add_totals(GM_SUM_OF, i, each.field, a, slots, weights)
                                         : add_totals(each.function, i, each.field, a, slots, NULL);
    }
    return totals;
}

static bool has_text_key(const grouper *g, const gm_row_block *block, uint32_t field) {
    return g->grouping.key_count == 1 && gm_is_padded_text(block, field);
}

static bool aggregates_key(const gm_grouping *grouping) {
    for (uint32_t i = 0; i < grouping->aggregate_count; i++)
        if (grouping->aggregates[i].field == 0)
            return true;
    return false;
}

/* The block was read from rows_to_test, starts at row `first` of the pass, and is overwritten. */
static gm_totals group_block(grouper *g, gm_row_block *block, const progress *rows,
                             uint64_t first) {
    const gm_pass *pass = g->pass;
    const uint32_t count = block->count;
    const bool has_fields = g->reads_together;
    row_list list;
    list_places(rows->next, count, (uint8_t)pass->plan.condition_count, &list);
    g->reads_together = prefers_one_read(pass, list.count > count / 2);
    accepted_rows a = {.count = list.count, .in_block = list.rows, .first = first};
    if (has_fields) {
        a.values = gm_block_row(block, block->stride, pass->plan.grouping.first_field, 0);
        a.places = list.rows;
        a.has_text_key = has_text_key(g, block, pass->plan.grouping.first_field);
        return add_rows(g, a, rows);
    }
    uint32_t picks[GM_CPU_BATCH];
    for (uint32_t k = 0; k < list.count; k++)
        picks[k] = (uint32_t)first + list.rows[k];
    g->grouped.selection.picks = (gm_array){.data = picks};
    gm_totals totals = {0};
    for (uint32_t done = 0; done < list.count; done += block->count) {
        gm_read_block(block, &g->grouped, done, list.count, false,
                      g->codes && !aggregates_key(&g->grouping));
        a.count = block->count;
        a.in_block = list.rows + done;
        a.has_text_key = has_text_key(g, block, 0);
        a.values = gm_block_row(block, block->stride, 0, 0);
        totals = gm_add_totals(totals, add_rows(g, a, rows));
        totals.seen |= block->problems;
    }
    g->grouped.selection.picks.data = NULL;
    block->count = count;
    return totals;
}

#endif

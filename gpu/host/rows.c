/* The CPU's loops over rows. It takes a block of them through one step at a time. */
#include "block.h"
#include "lookups.h"

/* ---- Running a plan ---- */

/* The rows of a block that have come to one condition. */
typedef struct row_list {
    uint32_t count;
    uint16_t rows[GM_CPU_BATCH + 1];
} row_list;

static void prefetch_keys(const gm_column *column, const uint64_t *rows, uint32_t count) {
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

/* Compares each row's key, which starts at `field`, with the one that has its word. That is three
 * dependent loads away, so each is prefetched for the whole list in turn. */
static void confirm(const gm_map_view *map, gm_row_block *block, uint32_t field,
                    const row_list *list, uint64_t *slots) {
    uint32_t found[GM_CPU_BATCH + 1], count = 0;
    uint64_t rows[GM_CPU_BATCH];
    for (uint32_t k = 0; k < list->count; k++) {
        found[count] = k;
        count += slots[k] != GM_NONE;
    }
    for (uint32_t i = 0; i < count; i++)
        gm_prefetch_word(map->hashtable.values, slots[found[i]]);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = gm_first_row_at(map, slots[found[i]]);
    prefetch_keys(&map->column, rows, count);
    for (uint32_t k = 1; k < map->tuples.width; k++)
        prefetch_keys(&map->tuples.columns[k].values, rows, count);
    for (uint32_t i = 0; i < count; i++) {
        gm_row row = gm_block_row(block, block->stride, field, list->rows[found[i]]);
        uint64_t *slot = &slots[found[i]];
        if (!(map->tuples.width ? gm_confirm_tuple(map, row, 0, *slot)
                                : gm_confirm(map, gm_row_get(row, 0), *slot)))
            *slot = GM_NONE;
    }
}

GM_FN void find_tuples(const gm_hashtable hashtable, const gm_map_view *map, gm_condition c,
                       gm_row_block *block, const row_list *list, gm_lookups *lookups) {
    const uint32_t count = list->count;
    for (uint32_t k = 0; k < count; k++)
        gm_lookups_add(
            &hashtable, lookups, k,
            gm_tuple_word(map, gm_block_row(block, block->stride, 0, list->rows[k]), c.field));
    gm_lookups_finish(&hashtable, lookups, count);
}

GM_FN void find_words(const gm_hashtable hashtable, const gm_map_view *map, gm_row values,
                      bool all_integers, const row_list *list, gm_lookups *lookups) {
    const uint32_t count = list->count;
    if (all_integers) {
        for (uint32_t k = 0; k < count; k++)
            gm_lookups_add(&hashtable, lookups, k, values.words[list->rows[k]]);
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

/* How far each row of a block has come. */
typedef struct progress {
    uint8_t next[GM_CPU_BATCH];   /* its next condition */
    uint64_t slots[GM_CPU_BATCH]; /* in the first map */
} progress;

static gm_totals apply_membership(const gm_plan *plan, const gm_condition c, gm_row_block *block,
                                  const row_list *list, progress *rows) {
    const gm_map_view *map = &plan->maps[c.first];
    const gm_row values = gm_block_row(block, block->stride, c.field, 0);
    const bool all_integers = block->seen[c.field] == GM_SEEN_INTEGER && !map->tuples.width;
    const uint32_t count = list->count;
    gm_lookups lookups;
    gm_totals totals = {0};
    if (map->window.span)
        for (uint32_t k = 0; k < count; k++)
            lookups.slots[k] = gm_map_find(map, gm_block_value(values, list->rows[k]));
    else if (map->tuples.width)
        GM_SPECIALISE(find_tuples, map->hashtable, map, c, block, list, &lookups);
    else
        GM_SPECIALISE(find_words, map->hashtable, map, values, all_integers, list, &lookups);
    if (!gm_words_are_keys(map))
        confirm(map, block, c.field, list, lookups.slots);
    if (all_integers)
        for (uint32_t k = 0; k < count; k++)
            rows->next[list->rows[k]] = gm_apply_lookup(c, GM_INTEGER, lookups.slots[k], &totals);
    else
        for (uint32_t k = 0; k < count; k++) {
            gm_kind kind =
                gm_key_kind(map, c, gm_block_row(block, block->stride, 0, list->rows[k]));
            lookups.slots[k] |= kind == GM_NULL ? GM_NONE : 0;
            rows->next[list->rows[k]] = gm_apply_lookup(c, kind, lookups.slots[k], &totals);
        }
    for (uint32_t k = 0; c.first == 0 && plan->sink != GM_TOTALS && k < count; k++)
        rows->slots[list->rows[k]] = lookups.slots[k];
    return totals;
}

/* `test` is a constant at each call, so that each has a loop of its own. */
GM_FN void apply_each(const gm_test test, const gm_column constants, gm_condition c,
                      gm_row_block *block, const row_list *list, uint8_t *next) {
    c.test = test;
    for (uint32_t k = 0, count = list->count, stride = block->stride; k < count; k++)
        next[list->rows[k]] =
            gm_apply_test(&constants, c, gm_block_row(block, stride, 0, list->rows[k]));
}

/* The commonest tests, where the values are all of the constant's `kind`, which is a constant at
 * each call. There is no branch on the answer, as which rows pass can seldom be predicted. */
GM_FN void compare_with_constant(gm_condition c, gm_row values, gm_value constant,
                                 const gm_kind kind, const row_list *list, uint8_t *next) {
    uint8_t targets[3];
    for (int order = -1; order <= 1; order++)
        targets[order + 1] = gm_is_in_order(order, c.flags) ? c.if_true : c.if_false;
    constant.kind = kind;
    for (uint32_t k = 0, count = list->count; k < count; k++) {
        gm_value value = gm_block_value(values, list->rows[k]);
        value.kind = kind;
        next[list->rows[k]] = targets[gm_compare(value, constant, GM_BINARY) + 1];
    }
}

static void apply_test(const gm_plan *plan, gm_condition c, gm_row_block *block,
                       const row_list *list, uint8_t *next) {
    bool has_constant = c.test == GM_COMPARE && c.other_field == GM_NO_FIELD;
    gm_value constant = has_constant ? gm_column_value(&plan->constants, c.first) : (gm_value){0};
    gm_kind kind =
        has_constant && block->seen[c.field] == 1U << constant.kind ? constant.kind : GM_NULL;
    gm_row values = gm_block_row(block, block->stride, has_constant ? c.field : 0, 0);
    if (kind == GM_INTEGER)
        compare_with_constant(c, values, constant, GM_INTEGER, list, next);
    else if (kind == GM_TEXT && c.collation == GM_BINARY)
        compare_with_constant(c, values, constant, GM_TEXT, list, next);
    else if (c.test == GM_COMPARE)
        apply_each(GM_COMPARE, plan->constants, c, block, list, next);
    else
        apply_each(c.test, plan->constants, c, block, list, next);
}

/* The rows whose next condition is this one. */
static void list_rows(const progress *rows, uint32_t count, uint32_t number, row_list *list) {
    uint32_t listed = 0;
    if (number == 0)
        for (uint32_t i = 0; i < GM_CPU_BATCH; i++)
            list->rows[i] = (uint16_t)i;
    else
        for (uint32_t i = 0; i < count; i++) {
            list->rows[listed] = (uint16_t)i;
            listed += rows->next[i] == number;
        }
    list->count = number == 0 ? count : listed;
}

static gm_totals apply_conditions(const gm_plan *plan, gm_row_block *block, progress *rows) {
    gm_totals totals = {.seen = block->problems};
    row_list list;
    memset(rows->next, 0, sizeof rows->next);
    if (plan->sink != GM_TOTALS)
        memset(rows->slots, 0xFF, block->count * sizeof *rows->slots);
    for (uint32_t number = 0; number < plan->condition_count; number++) {
        gm_condition c = plan->conditions[number];
        list_rows(rows, block->count, number, &list);
        if (c.test == GM_IN_MAP)
            totals = gm_add_totals(totals, apply_membership(plan, c, block, &list, rows));
        else
            apply_test(plan, c, block, &list, rows->next);
    }
    return totals;
}

/* `only_totals` is a constant at each call. */
GM_FN gm_totals sink_block(const gm_pass *pass, const gm_plan *plan, gm_row_block *block,
                           const progress *rows, uint64_t first, const bool only_totals) {
    const gm_results results = only_totals ? (gm_results){0} : pass->results;
    /* A stand-in NULL can send a row the wrong way, and a mark cannot be taken back. */
    const bool has_slots = !only_totals && !block->problems;
    gm_totals totals = {0};
    for (uint32_t i = 0, count = block->count, stride = block->stride; i < count; i++) {
        gm_outcome outcome = {.row = gm_block_row(block, stride, 0, i),
                              .verdict = gm_verdict_at(rows->next[i]),
                              .slot = has_slots ? rows->slots[i] : GM_NONE};
        gm_sink_row(plan, results, first + i, outcome, &totals);
    }
    return totals;
}

static void run(void *context, uint64_t first, uint64_t end) {
    const gm_pass *pass = context;
    const gm_plan plan = pass->plan; /* a copy, which the compiler knows that no store changes */
    gm_row_block block;
    progress rows;
    gm_totals totals = {0};
    for (; first < end; first += block.count) {
        gm_read_block(&block, &pass->rows, first, end, false);
        totals = gm_add_totals(totals, apply_conditions(&pass->plan, &block, &rows));
        totals = gm_add_totals(totals, pass->plan.sink == GM_TOTALS
                                           ? sink_block(pass, &plan, &block, &rows, first, true)
                                           : sink_block(pass, &plan, &block, &rows, first, false));
    }
    gm_publish_totals(pass->results.totals, totals);
}

/* ---- Copying rows to columns ---- */

/* `all_integers` is a constant at each call. */
GM_FN gm_extent measure_field(const gm_copy *copy, gm_row_block *block, uint32_t f,
                              const uint32_t *numbers, const bool all_integers) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    gm_extent extent = {.seen = block->problems};
    for (uint32_t i = 0; i < block->count; i++)
        gm_measure_value(copy, numbers[i],
                         all_integers ? gm_word_value(GM_INTEGER, values.words[i])
                                      : gm_block_value(values, i),
                         block->rowids[i], &extent);
    return extent;
}

/* Only the rows that are to be measured are decoded. */
static void measure(void *context, uint64_t first, uint64_t end) {
    const gm_copy *copy = context;
    gm_rows picked = copy->rows;
    gm_row_block block;
    uint32_t numbers[GM_CPU_BATCH + 1];
    assert(!copy->verdicts || !picked.selection.picks.data);
    if (copy->verdicts)
        picked.selection.picks = (gm_array){.data = numbers};
    for (uint64_t next = first; next < end;) {
        uint32_t count = 0;
        for (first = next; next < end && count < gm_block_rows(&picked); next++) {
            numbers[count] = (uint32_t)next;
            count += gm_is_measured(copy, next);
        }
        if (!count)
            break;
        first = copy->verdicts ? 0 : first;
        gm_read_block(&block, &picked, first, first + count, true);
        for (uint32_t f = 0; f < picked.field_count; f++)
            gm_publish_extent(&copy->extents[f],
                              block.seen[f] == GM_SEEN_INTEGER
                                  ? measure_field(copy, &block, f, numbers, true)
                                  : measure_field(copy, &block, f, numbers, false));
    }
}

static void store_with_bytes(const gm_copy *copy, gm_row_block *block, uint32_t f, uint64_t first) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    const gm_column target = copy->targets[f];
    const uint32_t count = block->count;
    gm_kind kinds[GM_CPU_BATCH];
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        kinds[i] = gm_stored_kind(copy, gm_block_value(values, i));
        bytes += gm_entry_bytes(gm_block_value(values, i), kinds[i]);
    }
    uint64_t offset = gm_atomic_add(&copy->extents[f].bytes_stored, bytes);
    for (uint32_t i = 0; i < count; i++) {
        gm_value value = gm_block_value(values, i);
        gm_store_value(copy, &target, first + i, value, kinds[i], block->rowids[i], offset);
        offset += gm_entry_bytes(value, kinds[i]);
    }
}

static void store_words(const gm_copy *copy, gm_row_block *block, uint32_t f, uint64_t first) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    const gm_column target = copy->targets[f];
    for (uint32_t i = 0, count = block->count; i < count; i++)
        gm_column_set(&target, first + i, (gm_kind)values.kinds[i], values.words[i],
                      gm_stored_rowid(copy, first + i, block->rowids[i]));
}

/* Also adds the block's kinds to the copy's extents. */
static bool has_only_numbers(const gm_copy *copy, const gm_row_block *block) {
    uint32_t seen = block->problems;
    for (uint32_t f = 0; f < copy->rows.field_count; f++) {
        gm_publish_extent(&copy->extents[f], (gm_extent){.seen = block->seen[f] | block->problems});
        seen |= block->seen[f];
    }
    return gm_only_numbers(seen);
}

static void store(void *context, uint64_t first, uint64_t end) {
    const gm_copy *copy = context;
    gm_row_block block;
    for (; first < end; first += block.count) {
        gm_read_block(&block, &copy->rows, first, end, true);
        if (copy->unmeasured && !has_only_numbers(copy, &block))
            return;
        for (uint32_t f = 0; f < copy->rows.field_count; f++)
            (copy->targets[f].arena_bytes ? store_with_bytes : store_words)(copy, &block, f, first);
    }
}

const gm_row_kernels GM_FOR_ISA(gm_row_kernels) = {.run = run, .measure = measure, .store = store};

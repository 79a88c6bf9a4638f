/* Finds the groups of a tile's rows, and adds to their totals. */
#include "real_sums.h"

/* A row with no group stops the run. */
static void run_out_of_room(gm_tile *tile) {
    tile->tally.seen |= GM_SEEN_FULL;
    tile->sheet.count = 0;
}

/* ---- By their keys ---- */

/* A tile's rows go through this many at a time. */
enum { BATCH = 128 };

typedef struct key_batch {
    uint32_t first, count;
    bool may_be_long;
    uint64_t hashes[BATCH];
    gm_key keys[GM_MAX_GROUP_KEYS][BATCH];
} key_batch;

GM_FN void extend_hashes(key_batch *restrict batch, uint32_t k, uint64_t seed) {
    for (uint32_t i = 0, count = batch->count; i < count; i++)
        batch->hashes[i] = gm_extend_hash(k ? batch->hashes[i] : seed, batch->keys[k][i], seed);
}

/* As gm_key_of for each row, and then gm_extend_hash. */
static void add_keys(key_batch *restrict batch, uint32_t k, gm_sheet *sheet, uint32_t field,
                     uint64_t seed) {
    const gm_row values = gm_sheet_row(sheet, 1, field * sheet->stride, batch->first);
    const uint32_t seen = sheet->seen[field], count = batch->count;
    gm_key *keys = batch->keys[k];
    uint32_t longest = 0;
    for (uint32_t i = 0; !gm_only_numbers(seen) && i < count; i++)
        longest |= gm_has_bytes(values.kinds[i]) ? values.sizes[i] : 0;
    batch->may_be_long |= longest > GM_KEY_BYTES;
    if (gm_only_numbers(seen))
        for (uint32_t i = 0; i < count; i++)
            keys[i] =
                (gm_key){values.kinds[i] ? values.words[i] : 0, (uint64_t)values.kinds[i] << 56};
    else if (gm_pad_nulls(sheet, field, batch->first, count) && longest <= GM_KEY_BYTES)
        for (uint32_t i = 0; i < count; i++) {
            const gm_value text = gm_sheet_value(values, i);
            keys[i] =
                gm_short_key(gm_padded_word(text, 0), gm_padded_word(text, 8), GM_TEXT, text.size);
            keys[i].high &= 0 - (uint64_t)(text.kind != GM_NULL);
        }
    else
        for (uint32_t i = 0; i < count; i++)
            keys[i] = gm_key_of(gm_sheet_value(values, i), seed);
    extend_hashes(batch, k, seed);
}

/* Gives each row the group in the first slot that has its hash, if there is one near its home, and
 * otherwise any group. A large table misses the cache at each step, so each is prefetched. */
static void guess_groups(const gm_group_table table, const key_batch *batch,
                         uint64_t *restrict groups) {
    enum { CACHED_GROUPS = 1 << 12 };
    const uint32_t count = batch->count, last = 2 * table.capacity - 1;
    const bool is_large = table.capacity > CACHED_GROUPS;
    for (uint32_t i = 0; is_large && i < count; i++)
        __builtin_prefetch(table.slots + gm_home_slot(&table, batch->hashes[i]));
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t home = gm_home_slot(&table, batch->hashes[i]);
        const uint32_t is_other = (table.slots[home] ^ batch->hashes[i]) >> 32 != 0;
        const uint32_t held = (uint32_t)table.slots[(home + is_other) & last];
        groups[i] = held - (held != 0);
        if (is_large)
            gm_prefetch_record(&table, (uint32_t)groups[i]);
    }
}

/* `width` is a constant at each call. The table has at least one group. */
GM_FN void check_guesses(const gm_group_table table, const key_batch *batch, const uint64_t *groups,
                         const uint32_t width, uint8_t *restrict is_wrong) {
    for (uint32_t i = 0, count = batch->count; i < count; i++) {
        const uint64_t *keys = gm_record_of(&table, (uint32_t)groups[i]);
        uint64_t differences = 0;
        for (size_t k = 0; k < width; k++)
            differences |=
                (keys[2 * k] ^ batch->keys[k][i].low) | (keys[2 * k + 1] ^ batch->keys[k][i].high);
        is_wrong[i] = differences != 0;
    }
}

static bool settle_group(const gm_keyed_rows *rows, const key_batch *batch, uint32_t i,
                         uint64_t *group) {
    gm_key keys[GM_MAX_GROUP_KEYS];
    gm_value values[GM_MAX_GROUP_KEYS];
    gm_owned_table *owned = rows->table;
    for (uint32_t k = 0; k < owned->table.key_count; k++) {
        keys[k] = batch->keys[k][i];
        if (batch->may_be_long)
            values[k] = gm_sheet_value(gm_field_of(rows->sheet, rows->fields[k]), batch->first + i);
    }
    *group = gm_find_group(&owned->table, batch->hashes[i], keys, values);
    if (*group == GM_NO_GROUP && gm_grow_table(rows->queue, owned))
        *group = gm_find_or_grow(rows->queue, owned, batch->hashes[i], keys, values);
    return *group != GM_NO_GROUP;
}

/* Most rows' guesses are right, and checking them takes no branch. A long key's never pass, as its
 * record says where its bytes are. */
static bool find_hashed(const gm_keyed_rows *rows, const key_batch *batch, uint32_t width,
                        uint64_t *groups) {
    const gm_owned_table *owned = rows->table;
    uint8_t is_wrong[BATCH];
    row_list wrong = {0};
    guess_groups(owned->table, batch, groups);
    if (!owned->counts.groups)
        memset(is_wrong, true, sizeof is_wrong);
    else if (width == 1)
        check_guesses(owned->table, batch, groups, 1, is_wrong);
    else if (width == 2)
        check_guesses(owned->table, batch, groups, 2, is_wrong);
    else
        check_guesses(owned->table, batch, groups, width, is_wrong);
    list_places(is_wrong, batch->count, true, &wrong);
    for (uint32_t k = 0; k < wrong.count; k++)
        if (!settle_group(rows, batch, wrong.rows[k], groups + wrong.rows[k]))
            return false;
    return true;
}

static bool find_each(const gm_keyed_rows *rows, uint64_t *groups) {
    const uint32_t width = rows->table->table.key_count;
    key_batch batch;
    assert(width);
    for (batch.first = 0; batch.first < rows->sheet->count; batch.first += batch.count) {
        batch.count = (uint32_t)gm_min(BATCH, rows->sheet->count - batch.first);
        batch.may_be_long = false;
        for (uint32_t k = 0; k < width; k++)
            add_keys(&batch, k, rows->sheet, rows->fields[k], rows->table->table.seed);
        if (!find_hashed(rows, &batch, width, groups + batch.first))
            return false;
    }
    return true;
}

/* ---- Runs of rows that have the same keys, as a child table's often do ---- */

/* Marks the rows whose keys differ from those of the row before. False unless the keys are all
 * integers, and the first rows show that runs are common. */
static bool mark_runs(const gm_keyed_rows *rows, uint8_t *restrict starts_run) {
    enum { TELLING_ROWS = 32 };
    gm_sheet *sheet = rows->sheet;
    const uint32_t width = rows->table->table.key_count, count = sheet->count;
    const uint64_t *first_keys = gm_field_of(sheet, *rows->fields).words;
    uint32_t repeats = 0;
    for (uint32_t k = 0; k < width; k++)
        if (sheet->seen[rows->fields[k]] != GM_SEEN_INTEGER)
            return false;
    for (uint32_t i = 1; i < gm_min(count, TELLING_ROWS); i++)
        repeats += first_keys[i] == first_keys[i - 1];
    if (!gm_prefers("finding a group once for a run", 2 * repeats >= TELLING_ROWS))
        return false;
    memset(starts_run, false, GM_CPU_BATCH);
    for (uint32_t k = 0; k < width; k++) {
        const uint64_t *keys = gm_field_of(sheet, rows->fields[k]).words;
        for (size_t i = 1; i < count; i++)
            starts_run[i] |= keys[i] != keys[i - 1];
    }
    starts_run[0] = true;
    return true;
}

static bool find_for_runs(const gm_keyed_rows *rows, const uint8_t *starts_run, uint64_t *groups) {
    const uint32_t width = rows->table->table.key_count;
    uint64_t of_runs[GM_CPU_BATCH] = {0};
    key_batch batch;
    row_list starts = {0};
    assert(width);
    batch.may_be_long = false;
    list_places(starts_run, rows->sheet->count, true, &starts);
    for (uint32_t first = 0; first < starts.count; first += batch.count) {
        batch.count = (uint32_t)gm_min(BATCH, starts.count - first);
        for (uint32_t k = 0; k < width; k++) {
            const uint64_t *keys = gm_field_of(rows->sheet, rows->fields[k]).words;
            for (uint32_t i = 0; i < batch.count; i++)
                batch.keys[k][i] =
                    (gm_key){keys[starts.rows[first + i]], (uint64_t)GM_INTEGER << 56};
            extend_hashes(&batch, k, rows->table->table.seed);
        }
        if (!find_hashed(rows, &batch, width, of_runs + first))
            return false;
    }
    for (uint32_t i = 0, count = rows->sheet->count, runs = 0; i < count; i++)
        groups[i] = of_runs[(runs += starts_run[i]) - 1];
    return true;
}

bool GM_FOR_ISA(gm_find_by_keys)(const gm_keyed_rows *rows, uint64_t *groups) {
    uint8_t starts_run[GM_CPU_BATCH];
    return mark_runs(rows, starts_run) ? find_for_runs(rows, starts_run, groups)
                                       : find_each(rows, groups);
}

/* ---- By their codes ---- */

static uint32_t group_of_inputs(gm_tile *tile, const gm_operation *op, uint32_t i) {
    gm_owned_table *owned = tile->tables[op->number];
    uint32_t group;
    while ((group = gm_group_of_inputs(&owned->table, op, tile->pass->program.inputs,
                                       gm_row_in_inputs(tile, i))) == GM_NO_GROUP &&
           gm_grow_table(&tile->queue, owned))
        continue;
    return group;
}

/* As gm_place_by_codes, but a column at a time. */
static bool find_by_codes(gm_tile *tile, const gm_operation *op, uint64_t *restrict groups) {
    const uint32_t count = tile->sheet.count;
    uint32_t *const known = tile->tables[op->number]->table.by_codes;
    uint32_t places[GM_CPU_BATCH], more[GM_CPU_BATCH];
    gm_read_codes(tile, &tile->pass->program.inputs[op->operands[0]].codes, places);
    for (uint32_t k = 1; k < op->count; k++) {
        const gm_codes *codes = &tile->pass->program.inputs[op->operands[k]].codes;
        if (op->first >> k & 1)
            continue;
        gm_read_codes(tile, codes, more);
        for (uint32_t i = 0, radix = codes->count; i < count; i++)
            places[i] = places[i] * radix + more[i];
    }
    uint64_t any_unknown = 0;
    for (uint32_t i = 0; i < count; i++)
        any_unknown |= groups[i] = known[places[i]] - 1ULL;
    for (uint32_t i = 0; any_unknown == GM_NONE && i < count; i++) {
        if (!known[places[i]] && !(known[places[i]] = group_of_inputs(tile, op, i) + 1))
            return false;
        groups[i] = known[places[i]] - 1;
    }
    return true;
}

void GM_FOR_ISA(gm_find_groups)(gm_tile *tile, const gm_operation *op, uint32_t result) {
    uint64_t *groups = gm_field_of(&tile->sheet, result).words;
    const gm_keyed_rows rows = {&tile->queue, tile->tables[op->number], &tile->sheet, op->operands};
    if (!(op->code == GM_GROUP ? GM_FOR_ISA(gm_find_by_keys)(&rows, groups)
                               : find_by_codes(tile, op, groups)))
        run_out_of_room(tile);
    gm_set_kinds(&tile->sheet, result, GM_INTEGER);
}

/* ---- Totals ---- */

typedef struct addition {
    const uint64_t *groups, *extras; /* the second are weights or rowids */
    gm_row values;
} addition;

/* `t` has a constant kind at each call, and may have constant limbs. `kind` is that of all the
 * values, or GM_NULL for any; with one, every weight is 1. */
GM_FN void add_each(gm_tile *tile, const addition a, const gm_total t, const gm_kind kind) {
    gm_owned_table *owned = tile->tables[0];
    uint64_t *const first = gm_totals_of(&owned->table, 0) + t.word;
    const size_t record_words = owned->table.record_words;
    uint32_t seen = 0;
    uint64_t magnitudes = 0;
    for (size_t i = 0, count = tile->sheet.count; i < count; i++) {
        const gm_value value = gm_value_of_kind(a.values, (uint32_t)i, kind);
        if (!gm_add_to_total((gm_words){first + a.groups[i] * record_words, 1}, t, value,
                             kind ? 1 : a.extras[i], &seen, &magnitudes))
            seen |= gm_keep_or_grow(&tile->queue, owned, (uint32_t)a.groups[i], t, value,
                                    (int64_t)a.extras[i]);
    }
    tile->tally.seen |= seen;
    tile->tally.magnitudes |= magnitudes;
}

GM_FN gm_total restated(gm_total t, const gm_total_kind kind, const uint8_t limbs) {
    t.kind = kind;
    t.limbs = limbs;
    return t;
}

/* Says whether it has added to a sum with reals, in a table of few groups. The weights are 1. Any
 * other values are added singly. */
static bool add_to_few_sums(gm_tile *tile, const addition a, gm_total t, uint32_t seen) {
    const gm_owned_table *owned = tile->tables[0];
    const uint32_t count = tile->sheet.count;
    if (owned->counts.groups > GM_FEW_GROUPS ||
        !gm_prefers("adding reals in parts", count >= 8 * owned->counts.groups))
        return false;
    if (seen == 1U << GM_REAL)
        return gm_add_reals_in_parts(tile, t, a.groups, a.values.words);
    uint64_t reals[GM_CPU_BATCH] = {0};
    uint8_t is_other[GM_CPU_BATCH];
    row_list others = {0};
    for (uint32_t i = 0; i < count; i++) {
        is_other[i] = a.values.kinds[i] != GM_REAL;
        reals[i] = a.values.words[i] & (is_other[i] - 1ULL);
    }
    if (!gm_add_reals_in_parts(tile, t, a.groups, reals))
        return false;
    list_places(is_other, count, true, &others);
    for (const uint16_t *i = others.rows; i < others.rows + others.count; i++)
        tile->tally.seen |= gm_add_to_sum(
            (gm_words){gm_totals_of(&owned->table, (uint32_t)a.groups[*i]) + t.word, 1}, t.limbs,
            gm_sheet_value(a.values, *i), 1, &tile->tally.magnitudes);
    return true;
}

/* Says whether it has done one of the commonest cases, whose weights are 1. */
static bool add_plainly(gm_tile *tile, const addition a, gm_total t, uint32_t seen) {
    if (t.kind == GM_SUM_TOTAL && t.limbs && seen & 1U << GM_REAL &&
        add_to_few_sums(tile, a, t, seen))
        return true;
    if (t.kind == GM_COUNT_TOTAL && !(seen & GM_SEEN_NULL))
        add_each(tile, a, restated(t, GM_COUNT_TOTAL, 0), GM_INTEGER);
    else if (t.kind == GM_SUM_TOTAL && seen == GM_SEEN_INTEGER)
        add_each(tile, a, restated(t, GM_SUM_TOTAL, t.limbs), GM_INTEGER);
    else if (t.kind == GM_SUM_TOTAL && seen == 1U << GM_REAL && t.limbs == GM_USUAL_LIMBS)
        add_each(tile, a, restated(t, GM_SUM_TOTAL, GM_USUAL_LIMBS), GM_REAL);
    else
        return false;
    return true;
}

void GM_FOR_ISA(gm_add_to_totals)(gm_tile *tile, const gm_operation *op) {
    gm_sheet *sheet = &tile->sheet;
    const gm_total t = gm_total_in(op);
    const gm_value *weight = gm_constant_at(tile, op->operands[2]);
    const uint32_t field = gm_operand_field(tile, op, 1);
    addition a = {.groups = gm_field_of(sheet, gm_operand_field(tile, op, 0)).words,
                  .values = gm_field_of(sheet, field)};
    if (weight && weight->word == 1 && add_plainly(tile, a, t, sheet->seen[field]))
        return;
    a.extras = gm_field_of(sheet, gm_operand_field(tile, op, 2)).words;
    if (t.kind == GM_SUM_TOTAL)
        add_each(tile, a, restated(t, GM_SUM_TOTAL, t.limbs), GM_NULL);
    else if (gm_is_extreme(t.kind) && sheet->seen[field] == GM_SEEN_INTEGER)
        add_each(tile, a, t, GM_INTEGER);
    else
        add_each(tile, a, t, GM_NULL);
}

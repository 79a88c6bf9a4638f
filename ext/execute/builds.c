/* See builds.h. */
#include "builds.h"

/* Only a map of tuples has NULLs among its keys. */
static gm_map_options options_for(const join_keys *keys, bool has_rows) {
    gm_map_options options = {.occupancy = 0.5,
                              .collation = keys->by->collation,
                              .width =
                                  keys->count > 1 || keys->pairs->nulls_match ? keys->count : 0,
                              .only_memberships = !has_rows,
                              .for_joins = true};
    for (int k = 0; k < keys->count; k++)
        options.collations[k] = keys->by[k].collation;
    sqlite3_randomness(sizeof options.seed, &options.seed);
    return options;
}

static const gm_column *copy_if_few(call *c, const stage *s, gm_heap *heap, const gm_rowset *sets,
                                    int count) {
    enum { MOST_KEYS = 200000 };
    gm_column *copies = s->device == GM_CPU && sets->column.rows <= MOST_KEYS
                            ? gm_allocate(host(c), heap, count * sizeof *copies)
                            : NULL;
    for (int k = 0; copies && k < count; k++)
        copies[k] = gm_column_duplicate(host(c), heap, GM_CPU, &sets[k].column);
    return copies;
}

join_keys keys_for_terms(call *c, ordering terms) {
    join_keys keys = {0};
    if (terms.count > GM_MAX_KEY_COLUMNS)
        fail(c, "it compares rows of over %d columns", GM_MAX_KEY_COLUMNS);
    for (; keys.count < terms.count && ok(c); keys.count++) {
        const sort_term *term = &terms.terms[keys.count];
        keys.pairs[keys.count] = (key_pair){term->value, term->value, .nulls_match = true};
        keys.by[keys.count].collation = term->collation;
    }
    return keys;
}

build build_stage(call *c, stage *s, const join_keys *keys, const expression_list *needs) {
    gm_field fields[GM_MAX_KEY_COLUMNS];
    gm_rowset sets[GM_MAX_KEY_COLUMNS] = {0};
    for (int k = 0; k < keys->count; k++)
        fields[k] = stage_field(c, s, keys->pairs[k].inner, keys->by[k].conversion);
    loaded_rows *rows =
        load_stage(c, s, needs ? *needs : (expression_list){0}, fields, keys->count, sets);
    build b = {.rows = needs ? rows : NULL, .count = rows ? rows->count : 0, .keys = *keys};
    resource *holder = b.count && keys->count ? new_resource(c, s->x) : NULL;
    if (holder) {
        const gm_map_options options = options_for(keys, needs);
        const gm_column *few_keys = copy_if_few(c, s, &holder->heap, sets, keys->count);
        b.map = holder->map = gm_map_build(gm_queue_on(&c->engine, s->device), sets, &options);
        b.few_keys = b.map ? few_keys : NULL;
    }
    for (int k = 0; k < keys->count; k++)
        gm_rowset_free(&sets[k]);
    return b;
}

gm_operand find_row(call *c, stage *s, const build *b) {
    if (!b->map)
        return stage_integer(c, s, b->count > 0);
    gm_operation op = {.code = GM_FIND, .count = (uint8_t)b->keys.count, .map = &b->map->view};
    for (int k = 0; k < b->keys.count; k++) {
        op.operands[k] = stage_value(c, s, b->keys.pairs[k].outer, b->keys.by[k].conversion);
        op.first |= (uint32_t)b->keys.pairs[k].nulls_match << k;
    }
    return gm_add_operation(&s->operations, op);
}

/* ---- Joining ---- */

/* Values that are equal to GROUP BY under BINARY are equal to the map, unless it makes text of
 * them. A row with no match has NULL for its inner keys. */
static attribute link_to(call *c, const stage *s, const build *b, gm_field row) {
    analysis *a = analysis_of(s->x);
    attribute link = {.link = b->rows, .field = row};
    bool is_determined = !has_repeats(b), may_hide_miss = false;
    for (int k = 0; k < b->keys.count; k++) {
        is_determined &= b->keys.by[k].conversion != GM_AS_TEXT;
        may_hide_miss |= b->keys.pairs[k].nulls_match || !b->keys.pairs[k].inner->input;
    }
    for (int k = 0; k < b->keys.count && is_determined; k++) {
        add_expression(c, a, &link.determined_by[0], b->keys.pairs[k].outer);
        add_expression(c, a, &link.determined_by[1], may_hide_miss ? NULL : b->keys.pairs[k].inner);
    }
    return link;
}

/* The stage's rows are loaded, and it starts again over pairs of those and the build's. */
static void join_pairs(call *c, stage *s, const build *b, gm_operand first_row,
                       bool keeps_unmatched) {
    const gm_field found_field = computed_field(first_row);
    gm_rowset found = {0};
    resource *holder = new_resource(c, s->x);
    loaded_rows *left = load_stage(c, s, s->needs, &found_field, 1, &found);
    if (!left) {
        gm_rowset_free(&found);
        return;
    }
    gm_heap_adopt(&holder->heap, &found.heap);
    holder->map = b->map ? gm_map_group(&c->engine, b->map) : NULL;
    clear_stage(s, s->device);
    s->is_empty = !left->count;
    s->pairs.found =
        arena_copy(c, &analysis_of(s->x)->syntax.memory, &found.column, sizeof(gm_column));
    s->pairs.map = holder->map;
    s->pairs.all_rows = b->count;
    s->pairs.keeps_unmatched = keeps_unmatched;
    add_attribute(c, s, (attribute){.link = left, .field.column = 0});
    add_attribute(c, s, link_to(c, s, b, (gm_field){.column = 1}));
    const reader *pairs = stage_reader(c, s);
    s->rows = pairs ? pairs->rows : 0;
    if (gm_prefers("SQLite for a join of too many pairs", (s->x->pairs_left -= s->rows) < 0))
        fail(c, "a join makes %.0f pairs, and SQLite may need far fewer", s->rows);
}

void join_build(call *c, stage *s, const build *b, gm_operand first_row, bool keeps_unmatched) {
    if (!ok(c))
        return;
    if (!keeps_unmatched) {
        gm_add_filter(&s->operations, first_row);
        s->is_empty |= !b->count;
    }
    if (has_repeats(b))
        join_pairs(c, s, b, first_row, keeps_unmatched);
    else
        add_attribute(c, s, link_to(c, s, b, computed_field(first_row)));
}

/* ---- Narrowing ---- */

build build_outer_keys(call *c, stage *s, const join_keys *keys) {
    join_keys turned = *keys;
    for (int k = 0; k < keys->count; k++) {
        turned.pairs[k].inner = keys->pairs[k].outer;
        turned.pairs[k].outer = keys->pairs[k].inner;
    }
    const loaded_rows *rows = settle_stage(c, s);
    const build b = build_stage(c, s, &turned, NULL);
    stage_over(c, s, rows);
    return b;
}

bool pays_to_narrow(const stage *s, double inner_rows) {
    enum { LEAST_INNER_ROWS = 20000, LEAST_RATIO = 4 };
    return s->device == s->x->device &&
           gm_prefers("leaving out inner rows by the outer keys",
                      inner_rows >= LEAST_INNER_ROWS && s->rows * LEAST_RATIO < inner_rows);
}

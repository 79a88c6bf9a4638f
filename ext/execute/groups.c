/*
 * Groups a stage's rows. Where the keys determine a link, the groups are by that link, and what it
 * leads to is gathered only for the groups that are wanted in the end.
 */
#include "report.h"
#include "select.h"
#include "sorting.h"

typedef struct stage_report {
    call *c;
    stage *stage;
    report report;
    const expression *position;
    expression_list left_out;
    int attribute_count;         /* that the stage had at first */
    const expression **as_links; /* for each of those that the keys determine: its row's number */
} stage_report;

/* ---- Links that the keys determine ---- */

static bool are_same_column(const expression *a, const expression *b) {
    for (; a; a = a->stands_for)
        for (const expression *other = b; other; other = other->stands_for)
            if (is_same_expression(a, other))
                return true;
    return false;
}

typedef struct link_search {
    const stage_report *r;
    bool has_link, has_other;
} link_search;

static bool look_for_link(const expression *e, void *context) {
    link_search *search = context;
    const stage_report *r = search->r;
    const attribute *has = attribute_for(r->stage, e);
    const long place = has ? has - r->stage->attributes : 0;
    const bool is_link = has && place < r->attribute_count && r->as_links[place];
    search->has_link |= is_link;
    search->has_other |= has ? !is_link : e->has & HAS_AGGREGATE || e->block;
    return has;
}

/* Whether an expression is worked out only from links that the keys determine. */
static bool is_of_links(const stage_report *r, const expression *e) {
    link_search search = {r};
    walk_values(e, look_for_link, &search);
    return search.has_link && !search.has_other;
}

static bool is_determined(const stage_report *r, ordering keys, const expression *e) {
    for (int k = 0; k < keys.count; k++)
        if (keys.terms[k].collation == GM_BINARY && are_same_column(keys.terms[k].value, e))
            return true;
    return is_of_links(r, e);
}

static bool is_link_determined(const stage_report *r, ordering keys, const attribute *link) {
    for (int way = 0; way < COUNT_OF(link->determined_by); way++) {
        bool is = link->determined_by[way].count;
        for (int k = 0; is && k < link->determined_by[way].count; k++)
            is = is_determined(r, keys, link->determined_by[way].each[k]);
        if (is)
            return true;
    }
    return link->link->row_id && is_determined(r, keys, link->link->row_id);
}

/* Gives the stage its own link to any rows that the keys determine and that it reaches only through
 * others, by way of `link`. A row that is missing at either step is number 0. Only those rows' own
 * columns count, as they are NULL just when the row is missing. */
static void shorten_links(call *c, stage *s, ordering keys, attribute link) {
    const stage_report none = {.stage = s};
    for (int i = 0; i < link.link->width && ok(c); i++) {
        attribute inner = link.link->attributes[i];
        inner.determined_by[0].count = 0;
        if (!inner.link || !is_link_determined(&none, keys, &inner) ||
            !gm_prefers("a link that passes over another", true))
            continue;
        const gm_operand row =
            gather_column(s, &link.link->columns[i], gm_add_field(&s->operations, link.field));
        inner.field = computed_field(gm_add_operation(
            &s->operations, (gm_operation){.code = GM_OP_if_null,
                                           .count = 2,
                                           .operands = {row, stage_integer(c, s, 0)}}));
        add_attribute(c, s, inner);
    }
}

/* A link is determined only by earlier ones. */
static void add_keys(call *c, stage_report *r, ordering keys) {
    stage *s = r->stage;
    const int spare = GM_MAX_GROUP_KEYS / 2;
    for (int i = 0; i < r->attribute_count && r->report.key_count < spare && ok(c); i++) {
        const attribute link = s->attributes[i];
        if (!link.link || !is_link_determined(r, keys, &link) ||
            !gm_prefers("grouping by a row's number", true))
            continue;
        r->as_links[i] = new_column(c, analysis_of(s->x));
        add_attribute(c, s, (attribute){.value = r->as_links[i], .field = link.field});
        if (ok(c))
            add_group_key(c, &r->report, r->as_links[i], GM_BINARY);
    }
    for (int k = 0; k < r->report.key_count; k++)
        add_group_value(c, &r->report, r->report.keys[k].value);
    for (int k = 0; k < keys.count; k++)
        if (!is_of_links(r, keys.terms[k].value))
            add_group_key(c, &r->report, keys.terms[k].value, keys.terms[k].collation);
}

/* ---- Keys of text ---- */

/* Short text is as quick to group by as a number. */
static bool are_long_texts(const loaded_rows *rows) {
    enum { SHORT_BYTES = 20 };
    uint64_t seen = 0, bytes = 0;
    for (int i = 0; i < rows->width; i++) {
        seen |= rows->columns[i].seen & GM_SEEN_KINDS;
        bytes = gm_max(bytes, rows->columns[i].arena_bytes);
    }
    return !(seen & ~(uint64_t)(GM_SEEN_TEXT | GM_SEEN_INTEGER)) &&
           gm_prefers("numbers in place of long keys", bytes > SHORT_BYTES * rows->count);
}

/* Many rows share each of a link's, and a number is quicker to group by than text. So the keys that
 * are gathered there get a link of their own, to the first of its rows that has their values. They
 * must have no NULL, which a missing row has too. */
static void link_to_first_with_keys(call *c, stage *s, attribute link, ordering keys) {
    enum { LEAST_ROWS = 30000, LEAST_SHARING = 2 };
    analysis *a = analysis_of(s->x);
    ordering own = {0};
    expression_list values = {0};
    for (int k = 0; k < keys.count; k++) {
        const expression *e = keys.terms[k].value;
        while (e && !attribute_for(s, e))
            e = e->stands_for;
        if (!e || attribute_for(s, e)->link != link.link || keys.terms[k].collation != GM_BINARY)
            continue;
        add_sort_term(c, a, &own, (sort_term){e});
        add_expression(c, a, &values, e);
    }
    bool has_text = false;
    for (int k = 0; k < values.count; k++)
        has_text |= !is_numeric(values.each[k]->affinity);
    stage *inner =
        has_text && gm_prefers("a look at keys of text",
                               s->rows > LEAST_ROWS + LEAST_SHARING * (double)link.link->count)
            ? new_stage(c, s->x)
            : NULL;
    if (!inner)
        return;
    stage_over(c, inner, link.link);
    loaded_rows *rows = project(c, inner, values);
    if (!rows || !are_long_texts(rows))
        return;
    const join_keys by = keys_for_terms(c, own);
    const expression *first = new_column(c, a);
    stage_over(c, inner, rows);
    const build firsts = build_stage(c, inner, &by, &(expression_list){0});
    stage_over(c, inner, rows);
    know_value(c, inner, first, find_row(c, inner, &firsts));
    const loaded_rows *numbers = ok(c) ? project(c, inner, (expression_list){&first, 1}) : NULL;
    if (numbers)
        add_attribute(
            c, s,
            (attribute){.link = rows,
                        .determined_by = {values},
                        .field = computed_field(gather_value(
                            s, numbers, gm_add_field(&s->operations, link.field), first))});
}

static void add_links_for_keys(call *c, stage *s, ordering keys) {
    const stage_report none = {.stage = s};
    for (int i = 0, count = s->count; i < count && ok(c); i++) {
        const attribute link = s->attributes[i];
        if (!link.link || is_link_determined(&none, keys, &link))
            continue;
        shorten_links(c, s, keys, link);
        link_to_first_with_keys(c, s, link, keys);
    }
}

/* ---- Running ---- */

static bool add_if_value(const expression *e, void *context) {
    stage_report *r = context;
    for (int i = 0; i < r->left_out.count; i++)
        if (is_same_expression(r->left_out.each[i], e))
            return true;
    if (is_constant(e) || is_of_links(r, e))
        return true;
    const bool is_value = attribute_for(r->stage, e) || place_of_key(&r->report, e) >= 0 ||
                          (!e->input && is_value_of_group(r->c, &r->report, e));
    if (is_value && place_of_value(&r->report, e) < 0)
        add_group_value(r->c, &r->report, e);
    return is_value;
}

static reader *read_stage(call *c, void *context, bool in_order, gm_pipeline *pipeline,
                          report_operands *out) {
    const stage_report *r = context;
    stage *s = r->stage;
    for (int i = 0; i < r->report.inputs.count; i++)
        out->inputs[i] = stage_value(c, s, r->report.inputs.each[i], GM_AS_IS);
    out->weight = stage_integer(c, s, 1);
    out->knows_order = in_order;
    out->position = r->position ? stage_value(c, s, r->position, GM_AS_IS) : out->weight;
    stage_pipeline(s, pipeline);
    return take_reader(c, s);
}

/* With no rows, a column is NULL, and what is computed from it depends on SQLite's plan. */
static bool has_bare_value(const report *r) {
    for (int i = 0; i < r->value_count; i++)
        if (r->values[i].function == GM_FIRST_OF)
            return true;
    return false;
}

static loaded_rows *keep_groups(call *c, stage_report *r, const grouping *g, found_groups *found) {
    stage *s = r->stage;
    gm_group_list *list = &found->list;
    loaded_rows *rows = new_loaded_rows(c, s->x, list->device, r->report.value_count);
    resource *here = new_resource(c, s->x), *there = new_resource(c, s->x);
    if (!ok(c))
        return NULL;
    gm_heap_adopt(&here->heap, &list->here);
    gm_heap_adopt(&there->heap, &list->there);
    rows->count = list->rows;
    for (int i = 0; i < rows->width; i++) {
        const expression *value = r->report.values[i].value;
        gm_column values = list->columns[found->columns[i]];
        values.seen &= GM_SEEN_KINDS;
        values.seen |= GM_SEEN_WIDE;
        set_column(rows, i, (attribute){.value = value ? value : g->first_position}, values);
    }
    int place = 0;
    for (int i = 0; i < r->attribute_count; i++)
        if (r->as_links[i])
            rows->attributes[place++] = (attribute){.link = s->attributes[i].link};
    if (place)
        move_rows(c, s->x, rows, s->device);
    return rows;
}

static bool is_row_id(const attribute *all, int count, const expression *e) {
    for (const attribute *each = all; each < all + count; each++)
        if (each->link && (is_same_expression(each->link->row_id, e) ||
                           is_row_id(each->link->attributes, each->link->width, e)))
            return true;
    return false;
}

/* A table's rowid determines its other columns. */
static ordering without_determined_keys(call *c, stage *s, ordering keys) {
    expression_list row_ids = {0};
    ordering kept = {0};
    for (int k = 0; k < keys.count; k++) {
        const expression *key = meaning_of(keys.terms[k].value);
        if (is_same_expression(s->row_id, key) || is_row_id(s->attributes, s->count, key))
            add_expression(c, analysis_of(s->x), &row_ids, key);
    }
    for (int k = 0; k < keys.count; k++) {
        const expression *key = meaning_of(keys.terms[k].value);
        bool is_determined = false;
        for (int i = 0; i < row_ids.count; i++)
            if (row_ids.each[i]->input == key->input) {
                is_determined = !is_same_expression(row_ids.each[i], key);
                break;
            }
        if (!is_determined)
            add_sort_term(c, analysis_of(s->x), &kept, keys.terms[k]);
    }
    return kept;
}

/* While there are too many keys, the last few give way to the number of the first row that has
 * their values. */
static ordering with_few_keys(call *c, stage *s, const grouping *g) {
    ordering keys =
        g->keys.count > GM_MAX_GROUP_KEYS ? without_determined_keys(c, s, g->keys) : g->keys;
    analysis *a = analysis_of(s->x);
    const expression_list needs = s->needs;
    while (keys.count > GM_MAX_GROUP_KEYS && ok(c)) {
        s->needs = (expression_list){0};
        add_expression(c, a, &s->needs, g->position);
        for (int i = 0; i < needs.count + keys.count; i++)
            add_expression(c, a, &s->needs,
                           i < needs.count ? needs.each[i] : keys.terms[i - needs.count].value);
        const int kept = keys.count - GM_MAX_KEY_COLUMNS;
        const join_keys last = keys_for_terms(c, (ordering){keys.terms + kept, GM_MAX_KEY_COLUMNS});
        const loaded_rows *rows = settle_stage(c, s);
        const build firsts = build_stage(c, s, &last, &(expression_list){0});
        const expression *number = new_column(c, a);
        stage_over(c, s, rows);
        know_value(c, s, number, find_row(c, s, &firsts));
        keys =
            ordering_after(c, a, ordering_after(c, a, (ordering){0}, (ordering){keys.terms, kept}),
                           (ordering){&(sort_term){number}, 1});
    }
    s->needs = needs;
    return keys;
}

void group_stage(call *c, stage *s, grouping *g) {
    analysis *a = analysis_of(s->x);
    const ordering keys = with_few_keys(c, s, g);
    add_links_for_keys(c, s, keys);
    stage_report r = {.c = c,
                      .stage = s,
                      .report = {.analysis = a, .has_no_aggregates = g->is_distinct},
                      .position = g->position,
                      .left_out = g->left_out,
                      .attribute_count = s->count,
                      .as_links = execution_allocate(c, s->x, s->count * sizeof(expression *))};
    if (!ok(c))
        return;
    g->first_position = g->position ? new_column(c, a) : NULL;
    add_keys(c, &r, keys);
    walk_list(s->needs, add_if_value, &r);
    if (g->position || !r.report.value_count)
        add_first_position(c, &r.report, NULL);
    const rows_to_group rows = {s->device, g->position ? ORDER_AT_ONCE : NO_ORDER, read_stage, &r};
    found_groups found = {0};
    if (ok(c) && !find_groups(c, &r.report, rows, &found) && s->device == GM_CPU &&
        start_helping(c)) {
        find_groups(c, &r.report, rows, &found);
        stop_helping(c);
    }
    g->needs_order = found.needs_order;
    g->has_twins = found.has_twins || keys.count < g->keys.count;
    s->x->has_sum_of_reals |= found.has_sum_of_reals;
    if (ok(c) && !g->keys.count && !found.tally.accepted && has_bare_value(&r.report))
        fail(c, "it has no rows, and a column that is outside any aggregate");
    if (ok(c))
        stage_over(c, s, keep_groups(c, &r, g, &found));
    gm_group_list_free(&found.list);
    report_free(&r.report);
}

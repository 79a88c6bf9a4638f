/* See window_calls.h. */
#include "window_calls.h"

#include "aggregate_functions.h"
#include "lower.h"

/* ---- Functions and their frames ---- */

/* SQLite gives most functions a frame of its own choosing, which then tells their windows apart. */
static const frame_clause rows_so_far = {FRAME_ROWS, {-1}, {0}},
                          peers_so_far = {FRAME_RANGE, {-1}, {0}},
                          all_rows = {FRAME_ROWS, {-1}, {1}}, rows_to_come = {FRAME_ROWS, {0}, {1}},
                          peers_to_come = {FRAME_GROUPS, {0}, {1}},
                          later_peers = {FRAME_GROUPS,
                                         {1, &(const node){.kind = NODE_LITERAL, .text = {"1", 1}}},
                                         {1}};

static const struct window_function {
    const char *name;
    gm_window_function function;
    const frame_clause *frame;
    int direction;
} functions[] = {
    {"row_number", GM_ROW_NUMBER, &rows_so_far},
    {"rank", GM_RANK, &peers_so_far},
    {"dense_rank", GM_DENSE_RANK, &peers_so_far},
    {"percent_rank", GM_PERCENT_RANK, &peers_to_come},
    {"cume_dist", GM_CUME_DIST, &later_peers},
    {"ntile", GM_NTILE, &rows_to_come},
    {"lag", GM_NTH_VALUE, &rows_so_far, -1},
    {"lead", GM_NTH_VALUE, &all_rows, 1},
    {"first_value", GM_NTH_VALUE},
    {"nth_value", GM_NTH_VALUE},
    {"last_value", GM_LAST_VALUE},
};

static bool find_function(call *c, analysis *a, const node *n, bound_window *w) {
    const char *name = n->kind == NODE_CALL ? text_of_token(c, a, n->name) : NULL;
    if (!name || n->distinct || function_facts(c, &a->functions, name) & IS_REPLACED)
        return false;
    for (const struct window_function *f = functions; f < functions + COUNT_OF(functions); f++)
        if (token_names(n->name, f->name)) {
            w->function = f->function;
            w->direction = f->direction;
            w->frame = f->frame ? *f->frame : w->frame;
            return true;
        }
    const aggregate_function *aggregate = aggregate_function_named(n->name);
    w->function = GM_FRAME_AGGREGATE;
    w->aggregate = aggregate ? aggregate->function : 0;
    /* Older versions ignore the FILTER of a min or a max whose frame lets rows go. */
    return aggregate && !(aggregate->picks_value && n->operands[0] &&
                          (w->frame.from.offset || !w->frame.from.direction));
}

/* SQLite takes a window's name with its quotes, so that "w" is not w. */
static bool is_named(const window_clause *w, token name) {
    return w->name.size == name.size && !sqlite3_strnicmp(w->name.text, name.text, name.size);
}

/* Gives a clause all that it takes from its bases, each of which is defined before the last. */
static bool resolve(const window_clause *named, window_clause *w) {
    for (; named && w->base.kind != TOKEN_END; named = named->next) {
        if (!is_named(named, w->base))
            continue;
        w->base = named->base;
        w->is_unknown |= named->is_unknown;
        w->partition_by = named->partition_by;
        w->order_by = named->order_by ? named->order_by : w->order_by;
        w->frame = w->is_only_base ? named->frame : w->frame;
        w->is_only_base = false;
    }
    return !w->is_unknown && w->base.kind == TOKEN_END;
}

/* ---- Binding ---- */

/* Binds each of a list, and puts it at the end of a function's. Returns the first. */
static const expression *add_parts(call *c, name_scope in, expression *e, const node *first) {
    expression **link = &e->list;
    while (*link)
        link = &(*link)->next;
    expression *const *start = link;
    for (const node *n = first; n && (*link = bind_expression(c, in, n)); n = n->next) {
        e->has |= (*link)->has;
        e->inputs |= (*link)->inputs;
        link = &(*link)->next;
    }
    return *start;
}

static void bind_arguments(call *c, name_scope in, const node *n, expression *e, bound_window *w) {
    const expression *argument = add_parts(c, in, e, n->list);
    for (const expression *each = argument; each; each = each->next)
        e->collates |= each->collates;
    if (argument && w->function != GM_NTILE) {
        w->value = argument;
        argument = argument->next;
    }
    w->number = argument;
    w->defaults = argument ? argument->next : NULL;
    w->filter = e->operands[0] = bind_expression(c, in, n->operands[0]);
    e->has |= w->filter ? w->filter->has : 0;
    e->inputs |= w->filter ? w->filter->inputs : 0;
}

static bool is_constant_if_any(const expression *e) {
    return !e || is_constant(e);
}

expression *bind_window(call *c, name_scope in, const node *n) {
    analysis *a = in.binder->analysis;
    window_clause over = *n->window;
    if (!resolve(in.block->arm->windows, &over))
        return NULL;
    bound_window w = {.order_by = over.order_by, .frame = over.frame};
    if (!find_function(c, a, over.call, &w) ||
        (w.frame.unit == FRAME_RANGE && (w.frame.from.offset || w.frame.to.offset)))
        return NULL;

    expression e = {.node = n, .has = HAS_WINDOW | HAS_CALL};
    bind_arguments(c, in, over.call, &e, &w);
    const expression *first_term = add_parts(c, in, &e, over.partition_by);
    for (const expression *term = first_term; term; term = term->next)
        w.partition_count++;
    const expression *first_order = add_parts(c, in, &e, over.order_by);
    for (const expression *term = first_term ? first_term : first_order; term; term = term->next)
        add_expression(c, a, &w.terms, term);
    w.from_offset = bind_expression(c, in, w.frame.from.offset);
    w.to_offset = bind_expression(c, in, w.frame.to.offset);
    if (!ok(c) || !is_constant_if_any(w.number) || !is_constant_if_any(w.from_offset) ||
        !is_constant_if_any(w.to_offset))
        return NULL;

    /* If SQLite works it out in an earlier pass, it is a column of that one's. */
    e.collation = e.collates ? OTHER_COLLATION : GM_BINARY;
    e.may_lack_collation = true;
    e.window = arena_copy(c, &a->syntax.memory, &w, sizeof w);
    return new_expression(c, in, e);
}

/* ---- Comparing ---- */

typedef struct term_digest {
    uint64_t sum;
    bool has_parameter;
} term_digest;

static uint64_t digest_of_name(const char *name, size_t size) {
    uint64_t digest = 0;
    for (size_t i = 0; i < size; i++)
        digest = gm_mix64(digest ^ (name[i] | 32));
    return digest;
}

/* It takes in only what no other spelling of a term can change: its columns, its strings and the
 * names of its aggregates. A table's rowid has several names. */
static bool add_to_digest(const expression *e, void *context) {
    term_digest *digest = context;
    const node *n = e->node;
    if (e->input) {
        const bool is_rowid =
            e->input->is_table && (e->may_lack_collation || rowid_names_taken_by(e->column));
        digest->sum +=
            gm_mix64(e->input->bit) + (is_rowid ? 0 : digest_of_name(e->column, strlen(e->column)));
    } else if (e->stands_for) {
        any_expression(e->stands_for, add_to_digest, digest);
    } else if ((n->kind == NODE_LITERAL || n->kind == NODE_NAME) && strchr("'\"", *n->text.text)) {
        for (int i = 0; i < n->text.size; i++)
            digest->sum += strchr("'\"", n->text.text[i]) ? 0 : digest_of_name(n->text.text + i, 1);
    } else if (n->kind == NODE_CALL && aggregate_function_named(n->name)) {
        digest->sum += gm_mix64(1 + aggregate_function_named(n->name)->function);
    }
    digest->has_parameter |=
        n && (n->kind == NODE_PARAMETER ||
              (n->kind == NODE_CALL && token_names(n->name, PARAMETER_FUNCTION)));
    return false;
}

static window_likeness compare_terms(const expression *a, const expression *b) {
    if (!a || !b)
        return a == b ? SAME_WINDOW : OTHER_WINDOW;
    term_digest x = {0}, y = {0};
    any_expression(a, add_to_digest, &x);
    any_expression(b, add_to_digest, &y);
    if (x.sum != y.sum)
        return OTHER_WINDOW;
    return is_same_expression(a, b) && (!x.has_parameter || a->node == b->node) ? SAME_WINDOW
                                                                                : MAYBE_SAME_WINDOW;
}

/* An offset of only digits is the same as no other number. */
static window_likeness compare_offsets(const expression *a, const expression *b) {
    const window_likeness likeness = compare_terms(a, b);
    if (likeness != MAYBE_SAME_WINDOW)
        return likeness;
    char *a_end, *b_end;
    return strtoll(a->node->text.text, &a_end, 10) != strtoll(b->node->text.text, &b_end, 10) &&
                   a_end == span_end(a->node->text) && b_end == span_end(b->node->text)
               ? OTHER_WINDOW
               : likeness;
}

static window_likeness both(window_likeness a, window_likeness b) {
    return a == SAME_WINDOW || b == OTHER_WINDOW ? b : a;
}

window_likeness compare_windows(const bound_window *a, const bound_window *b) {
    if (a->frame.unit != b->frame.unit || a->frame.from.direction != b->frame.from.direction ||
        a->frame.to.direction != b->frame.to.direction || a->terms.count != b->terms.count ||
        a->partition_count != b->partition_count)
        return OTHER_WINDOW;
    for (const node *x = a->order_by, *y = b->order_by; x; x = x->next, y = y->next)
        if (x->descends != y->descends || x->has_nulls_first != y->has_nulls_first)
            return OTHER_WINDOW;
    window_likeness likeness = both(compare_offsets(a->from_offset, b->from_offset),
                                    compare_offsets(a->to_offset, b->to_offset));
    for (int i = 0; i < a->terms.count; i++)
        likeness = both(likeness, compare_terms(a->terms.each[i], b->terms.each[i]));
    return likeness;
}

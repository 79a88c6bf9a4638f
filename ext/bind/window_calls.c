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
    int direction;
    const frame_clause *frame;
} functions[] = {
    {"row_number", GM_ROW_NUMBER, 0, &rows_so_far},
    {"rank", GM_RANK, 0, &peers_so_far},
    {"dense_rank", GM_DENSE_RANK, 0, &peers_so_far},
    {"percent_rank", GM_PERCENT_RANK, 0, &peers_to_come},
    {"cume_dist", GM_CUME_DIST, 0, &later_peers},
    {"ntile", GM_NTILE, 0, &rows_to_come},
    {"lag", GM_NTH_VALUE, -1, &rows_so_far},
    {"lead", GM_NTH_VALUE, 1, &all_rows},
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

/* SQLite takes most other offsets for NULL. A RANGE's is one of values, and not of places. */
static bool is_known_bound(frame_unit unit, frame_bound bound) {
    return !bound.offset || (unit != FRAME_RANGE &&
                             (bound.offset->kind == NODE_LITERAL || is_parameter(bound.offset)));
}

expression *bind_window(call *c, name_scope in, const node *n) {
    analysis *a = in.binder->analysis;
    window_clause over = *n->window;
    if (!resolve(in.block->arm->windows, &over))
        return NULL;
    bound_window w = {.order_by = over.order_by, .frame = over.frame};
    if (!find_function(c, a, over.call, &w) || !is_known_bound(w.frame.unit, w.frame.from) ||
        !is_known_bound(w.frame.unit, w.frame.to))
        return NULL;

    expression e = {.node = n, .has = HAS_WINDOW | HAS_CALL};
    bind_arguments(c, in, over.call, &e, &w);
    w.from_offset = add_parts(c, in, &e, w.frame.from.offset);
    w.to_offset = add_parts(c, in, &e, w.frame.to.offset);
    const expression *first_term = add_parts(c, in, &e, over.partition_by);
    for (const expression *term = first_term; term; term = term->next)
        w.partition_count++;
    const expression *first_order = add_parts(c, in, &e, over.order_by);
    for (const expression *term = first_term ? first_term : first_order; term; term = term->next)
        add_expression(c, a, &w.terms, term);
    if (!ok(c) || (w.number && !is_constant(w.number)))
        return NULL;

    /* If SQLite works it out in an earlier pass, it is a column of that one's. */
    e.collation = e.collates ? OTHER_COLLATION : GM_BINARY;
    e.may_lack_collation = true;
    e.window = arena_copy(c, &a->syntax.memory, &w, sizeof w);
    return new_expression(c, in, e);
}

/* See window_passes.h. */
#include "window_passes.h"

/* ---- Whether SQLite takes two windows for the same ---- */

/* It compares their terms as it has parsed them, and some spellings that differ are parsed alike.
 */
typedef enum likeness { DIFFERENT, SAME, MAYBE_SAME } likeness;

static likeness both(likeness a, likeness b) {
    return a == SAME || b == DIFFERENT ? b : a;
}

/* What no other spelling of a term can change. */
typedef struct term_digest {
    uint64_t sum;
    bool has_parameter, has_unusual_number;
} term_digest;

static uint64_t digest_of_text(span text) {
    uint64_t digest = 1;
    for (int i = 0; i < text.size; i++)
        digest = strchr("'\"`[]", text.text[i]) ? digest : gm_mix64(digest ^ (text.text[i] | 32));
    return digest;
}

/* These have operators too. */
static bool has_two_spellings(token function) {
    return token_names(function, "like") || token_names(function, "glob") ||
           token_names(function, "->") || token_names(function, "->>");
}

static uint64_t digest_of_literal(span text, term_digest *digest) {
    digest->has_unusual_number |= strchr("0123456789.", *text.text) &&
                                  ((*text.text == '0' && text.size > 1 && text.text[1] != '.') ||
                                   memchr(text.text, '_', text.size));
    return (*text.text | 32) == 'n' ? 0 : digest_of_text(text);
}

/* A table's rowid has several names. */
static uint64_t digest_of_column(const expression *e) {
    const bool is_rowid =
        e->input->is_table && (e->may_lack_collation || rowid_names_taken_by(e->column));
    return gm_mix64(e->input->bit + (is_rowid ? 0 : digest_of_text(span_of(e->column))));
}

static bool add_to_digest(const expression *e, void *context) {
    term_digest *digest = context;
    const node *n = e->node;
    if (e->input)
        digest->sum += digest_of_column(e);
    else if (e->stands_for)
        any_expression(e->stands_for, add_to_digest, digest);
    else if (n->kind == NODE_LITERAL || n->kind == NODE_NAME)
        digest->sum += digest_of_literal(n->text, digest);
    else if (n->kind == NODE_COLLATE || (n->kind == NODE_CALL && !has_two_spellings(n->name)))
        digest->sum += digest_of_text((span){n->name.text, n->name.size});
    else if (n->kind == NODE_OPERATOR && n->operands[1] && !starts_with(n->words.text, "->"))
        digest->sum += digest_of_text(n->words);
    digest->has_parameter |= n && is_parameter(n);
    return false;
}

static likeness compare_terms(const expression *a, const expression *b) {
    if (!a || !b)
        return a == b ? SAME : DIFFERENT;
    term_digest x = {0}, y = {0};
    any_expression(a, add_to_digest, &x);
    any_expression(b, add_to_digest, &y);
    if (x.sum != y.sum && !x.has_unusual_number && !y.has_unusual_number)
        return DIFFERENT;
    return is_same_expression(a, b) && (!x.has_parameter || a->node == b->node) ? SAME : MAYBE_SAME;
}

static likeness compare_orders(const bound_window *a, const bound_window *b) {
    if (a->terms.count != b->terms.count || a->partition_count != b->partition_count)
        return DIFFERENT;
    for (const node *x = a->order_by, *y = b->order_by; x && y; x = x->next, y = y->next)
        if (x->descends != y->descends || x->has_nulls_first != y->has_nulls_first)
            return DIFFERENT;
    likeness all = SAME;
    for (int i = 0; i < a->terms.count; i++)
        all = both(all, compare_terms(a->terms.each[i], b->terms.each[i]));
    return all;
}

static likeness compare_windows(const bound_window *a, const bound_window *b) {
    if (a->frame.unit != b->frame.unit || a->frame.from.direction != b->frame.from.direction ||
        a->frame.to.direction != b->frame.to.direction)
        return DIFFERENT;
    return both(compare_orders(a, b), both(compare_terms(a->from_offset, b->from_offset),
                                           compare_terms(a->to_offset, b->to_offset)));
}

bool have_same_terms(const bound_window *a, const bound_window *b) {
    return compare_orders(a, b) == SAME;
}

/* ---- Passes ---- */

typedef struct pass_search {
    call *c;
    analysis *a;
    window_passes passes; /* the last first */
} pass_search;

static bool add_to_pass(const expression *e, void *context) {
    enum { MOST_PASSES = 64 };
    pass_search *search = context;
    window_passes *passes = &search->passes;
    if (!e->window)
        return false;
    if (!passes->each && !(passes->each = statement_allocate(search->c, &search->a->syntax,
                                                             MOST_PASSES * sizeof *passes->each)))
        return true;
    int i = 0;
    likeness found = DIFFERENT;
    while (i < passes->count &&
           !(found = compare_windows(passes->each[i].each[0]->window, e->window)))
        i++;
    if (found == MAYBE_SAME || i == MOST_PASSES)
        return !fail(search->c, "gpumap cannot tell in what order SQLite takes its windows");
    add_expression(search->c, search->a, &passes->each[i], e);
    passes->count += ok(search->c) && i == passes->count;
    return !ok(search->c);
}

static void add_to_passes(pass_search *search, expression_list list) {
    for (int i = 0; i < list.count && ok(search->c); i++)
        if (list.each[i]->has & HAS_WINDOW)
            any_expression(list.each[i], add_to_pass, search);
}

window_passes passes_of_block(call *c, analysis *a, const bound_block *block) {
    pass_search search = {c, a};
    window_passes *passes = &search.passes;
    add_to_passes(&search, block->results);
    const int for_results = passes->count;
    add_to_passes(&search, block->order);
    passes->has_one_for_order = passes->count > for_results;
    for (int i = 0, k = passes->count - 1; i < k; i++, k--) {
        const expression_list later = passes->each[i];
        passes->each[i] = passes->each[k];
        passes->each[k] = later;
    }
    return *passes;
}

static bool is_unbounded(frame_bound bound) {
    return bound.direction && !bound.offset;
}

bool goes_by_order(expression_list pass) {
    for (int i = 0; i < pass.count; i++) {
        const bound_window *w = pass.each[i]->window;
        if (w->function == GM_FRAME_AGGREGATE
                ? w->frame.unit == FRAME_ROWS &&
                      !(is_unbounded(w->frame.from) && is_unbounded(w->frame.to))
                : w->function < GM_RANK || w->function >= GM_NTH_VALUE)
            return true;
    }
    return false;
}

bool any_goes_by_order(window_passes passes) {
    for (int i = 0; i < passes.count; i++)
        if (goes_by_order(passes.each[i]))
            return true;
    return false;
}

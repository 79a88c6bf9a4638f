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
    bool has_unusual_number;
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
    else if (e->window)
        digest->sum +=
            digest_of_text((span){n->window->call->name.text, n->window->call->name.size});
    else if (n->kind == NODE_COLLATE || (n->kind == NODE_CALL && !has_two_spellings(n->name)))
        digest->sum += digest_of_text((span){n->name.text, n->name.size});
    else if (n->kind == NODE_OPERATOR && n->operands[1] && !starts_with(n->words.text, "->"))
        digest->sum += digest_of_text(n->words);
    return false;
}

static bool is_any_parameter(const expression *e, void *unused) {
    (void)unused;
    return e->node && is_parameter(e->node);
}

static likeness compare_terms(const expression *a, const expression *b) {
    if (!a || !b)
        return a == b ? SAME : DIFFERENT;
    term_digest x = {0}, y = {0};
    any_expression(a, add_to_digest, &x);
    any_expression(b, add_to_digest, &y);
    if (x.sum != y.sum && !x.has_unusual_number && !y.has_unusual_number)
        return DIFFERENT;
    return is_same_expression(a, b) &&
                   (a->node == b->node || !any_expression(a, is_any_parameter, NULL))
               ? SAME
               : MAYBE_SAME;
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
    const bound_block *block;
    window_passes passes; /* the last first */

    /* The term of ORDER BY that is being searched, if any; and whether this part is a result's. */
    const expression *term;
    bool is_copy;
    bool copies_by_order; /* a function of the last pass that goes by order has a copy */
} pass_search;

#define UNKNOWN_PASSES "gpumap cannot tell in what order SQLite takes its windows"

/* Whether a term of ORDER BY is spelt as a result is, so that SQLite takes it for that result. */
static bool repeats_result(const pass_search *search) {
    const span text = search->term->node->text;
    likeness found = DIFFERENT;
    for (int i = 0; i < search->block->results.count; i++) {
        const expression *result = search->block->results.each[i];
        if (!(result->has & HAS_WINDOW) || compare_terms(result, search->term) == DIFFERENT)
            continue;
        if (result->node->text.size == text.size &&
            !memcmp(result->node->text.text, text.text, text.size) &&
            !(result->has & HAS_SUBQUERY) && !any_expression(result, is_any_parameter, NULL))
            return true;
        found = MAYBE_SAME;
    }
    return found && fail(search->c, UNKNOWN_PASSES);
}

/* Where ORDER BY stands for a result, it has a copy of that. The last pass does not know a copy of
 * its own function, which so has an earlier pass too. */
static int first_pass_for(pass_search *search, const expression *function) {
    const window_passes *passes = &search->passes;
    if (!search->term || !passes->count ||
        compare_windows(passes->each->each[0]->window, function->window) != SAME ||
        !(search->is_copy || repeats_result(search)))
        return 0;
    search->copies_by_order |= goes_by_order((expression_list){&function, 1});
    return 1;
}

static bool add_to_pass(const expression *e, void *context) {
    enum { MOST_PASSES = 64 };
    pass_search *search = context;
    window_passes *passes = &search->passes;
    if (e->stands_for && e->has & HAS_WINDOW && !search->is_copy) {
        search->is_copy = true;
        any_expression(e->stands_for, add_to_pass, search);
        search->is_copy = false;
    }
    if (!e->window)
        return false;
    if (!passes->each && !(passes->each = statement_allocate(search->c, &search->a->syntax,
                                                             MOST_PASSES * sizeof *passes->each)))
        return true;
    const int first = first_pass_for(search, e);
    int i = first;
    likeness found = DIFFERENT;
    while (i < passes->count &&
           !(found = compare_windows(passes->each[i].each[0]->window, e->window)))
        i++;
    if (found == MAYBE_SAME || i == MOST_PASSES)
        return !fail(search->c, UNKNOWN_PASSES);
    if (!search->is_copy || i == passes->count)
        add_expression(search->c, search->a, &passes->each[i], e);
    passes->count += ok(search->c) && i == passes->count;
    return !ok(search->c);
}

static bool all_have_same_terms(window_passes passes) {
    for (int i = 1; i < passes.count; i++)
        if (!have_same_terms(passes.each->each[0]->window, passes.each[i].each[0]->window))
            return false;
    return true;
}

bool depends_on_sequence(window_passes passes) {
    return any_goes_by_order(passes) && !all_have_same_terms(passes);
}

window_passes passes_of_block(call *c, analysis *a, const bound_block *block) {
    pass_search search = {c, a, block};
    window_passes *passes = &search.passes;
    if (!(block->has & HAS_WINDOW))
        return *passes;
    for (int i = 0; i < block->results.count && ok(c); i++)
        any_expression(block->results.each[i], add_to_pass, &search);
    const int for_results = passes->count;
    for (int i = 0; i < block->order.count && ok(c); i++)
        any_expression(search.term = block->order.each[i], add_to_pass, &search);
    passes->has_one_for_order = passes->count > for_results;
    /* Then the function and its copy may differ, and a result may have the value of either. */
    if (search.copies_by_order && !all_have_same_terms(*passes))
        fail(c, UNKNOWN_PASSES);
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

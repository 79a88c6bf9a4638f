/* Recognises OVER and WINDOW (https://www.sqlite.org/windowfunctions.html). */
#include "syntax.h"

static frame_bound recognise_bound(call *c, recogniser *r) {
    frame_bound bound = {0};
    if (accept_token(r, "CURRENT") && accept_token(r, "ROW"))
        return bound;
    if (!accept_token(r, "UNBOUNDED"))
        bound.offset = recognise_expression(c, r);
    bound.direction = token_is(take_token(r), "PRECEDING") ? -1 : 1;
    return bound;
}

static bool starts_frame(token t) {
    return token_is(t, "ROWS") || token_is(t, "RANGE") || token_is(t, "GROUPS");
}

static void recognise_frame(call *c, recogniser *r, frame_clause *frame) {
    const token unit = take_token(r);
    const bool has_both = accept_token(r, "BETWEEN");
    frame->unit = token_is(unit, "ROWS")     ? FRAME_ROWS
                  : token_is(unit, "GROUPS") ? FRAME_GROUPS
                                             : FRAME_RANGE;
    frame->from = recognise_bound(c, r);
    if (has_both && accept_token(r, "AND"))
        frame->to = recognise_bound(c, r);
}

/* Takes all up to the parenthesis that closes the one just taken. What it cannot recognise there
 * makes only the window unknown, and not the statement. */
static void recognise_definition(call *c, recogniser *r, window_clause *w) {
    const span unknown = r->statement->unknown;
    recogniser inside = *r;
    if (token_is_name(inside.next) && !token_is(inside.next, "PARTITION") &&
        !token_is(inside.next, "ORDER") && !starts_frame(inside.next))
        w->base = take_token(&inside);
    if (accept_token(&inside, "PARTITION") && accept_token(&inside, "BY"))
        w->partition_by = recognise_expressions(c, &inside);
    if (accept_token(&inside, "ORDER") && accept_token(&inside, "BY"))
        w->order_by = recognise_ordering(c, &inside);
    w->frame.from.direction = -1;
    if (starts_frame(inside.next))
        recognise_frame(c, &inside, &w->frame);
    w->is_unknown = !accept_token(&inside, ")");
    r->statement->unknown = unknown;
    if (w->is_unknown)
        skip_to_close(r);
    else
        *r = inside;
}

/* With nothing that suits after it, OVER is an alias. */
window_clause *recognise_over(call *c, recogniser *r) {
    recogniser ahead = *r;
    const token next = accept_token(&ahead, "OVER") ? take_token(&ahead) : (token){0};
    const bool is_name = token_is_name(next) && !starts_clause(next);
    window_clause *w =
        is_name || token_is(next, "(") ? statement_allocate(c, r->statement, sizeof *w) : NULL;
    if (!w)
        return NULL;
    *r = ahead;
    if (is_name)
        *w = (window_clause){.base = next, .is_only_base = true};
    else
        recognise_definition(c, r, w);
    return w;
}

window_clause *recognise_windows(call *c, recogniser *r) {
    window_clause *last = NULL, *w;
    do {
        if (!(w = statement_allocate(c, r->statement, sizeof *w)))
            break;
        *w = (window_clause){.next = last, .name = take_token(r)};
        last = w;
        if (accept_token(r, "AS") && accept_token(r, "("))
            recognise_definition(c, r, w);
        else
            give_up_from(r, r->next.text);
    } while (accept_token(r, ","));
    return last;
}

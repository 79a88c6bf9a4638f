/*
 * Makes the call that gives a write its answer:
 *
 *     gpumap_answer_...('its text', CASE WHEN (SELECT gpumap_check_once(...)) THEN copy
 *                                        ELSE (SELECT gpumap_parameters_once(...)) END)
 *
 * The check gives NULL, so the copy of the query is never run. It is there for the reasons that
 * mention_of_tables gives. Triggers and defaults may read the clock as well as the query, so that
 * is given the statement's 'now', as a fragment is.
 */
#include "extraction.h"
#include "writes.h"

/* Each call's first argument is the list that it adds to. */
static const char *list_of_places(call *c, rewriter *w, const int *numbers) {
    analysis *a = &w->analysis;
    const char *list = "NULL";
    for (int place = 1; place <= place_of_moment(w) && ok(c);) {
        const char *more = "";
        for (int count = 0; place <= place_of_moment(w) && count < ARGUMENTS_IN_A_CALL; place++)
            if (numbers[place] && ++count)
                more = analysis_format(c, a, "%s, %s", more, text_of_place(c, w, place));
        if (more && *more)
            list = analysis_format(c, a, "(SELECT gpumap_parameters_once(%s%s))", list, more);
    }
    return list;
}

/* Numbers the text's parameters from 1, and sets `numbers` for their places in the statement. */
static const char *renumbered(call *c, rewriter *w, const char *text, int *numbers) {
    edit_list edits = {0};
    span rest = span_of(text);
    for (token t; (t = next_parameter(&rest)).size;)
        numbers[place_of(t)] = true;
    for (int place = 1, count = 0; place <= place_of_moment(w); place++)
        numbers[place] = numbers[place] ? ++count : 0;
    rest = span_of(text);
    for (token t; (t = next_parameter(&rest)).size;)
        add_edit(c, &edits, (span){t.text, t.size},
                 analysis_format(c, &w->analysis, "?%d", numbers[place_of(t)]));
    const char *done = edited(c, w, &edits, span_of(text));
    sqlite3_free(edits.each);
    return done;
}

answer_call call_for_answer(call *c, rewriter *w, const char *select, answer_terms terms) {
    analysis *a = &w->analysis;
    int *numbers = statement_allocate(c, &a->syntax, (place_of_moment(w) + 1) * sizeof *numbers);
    const char *guarded = ok(c) && w->facts.date_calls ? with_clock_guards(c, w, select) : select;
    const char *text = ok(c) ? renumbered(c, w, guarded, numbers) : NULL;
    sqlite3_stmt *prepared = try_prepare(c, a, "", text);
    answer_call made = {0};
    if (prepared)
        made = (answer_call){with_answer_terms(c, a, prepared, terms),
                             list_of_places(c, w, numbers), sqlite3_column_count(prepared)};
    sqlite3_finalize(prepared);
    return ok(c) ? made : (answer_call){0};
}

/* To compare with the query makes SQLite compile all of it. */
static const char *copy_of(call *c, rewriter *w, const char *select, int width) {
    edit_list values = {0};
    span rest = span_of(select);
    for (token t; (t = next_parameter(&rest)).size;)
        add_edit(c, &values, (span){t.text, t.size}, "(SELECT 0)");
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < width; i++)
        sqlite3_str_appendall(out, i ? ", 0" : "(SELECT (0");
    sqlite3_str_appendf(out, ") = (%s\n) FROM (SELECT 1) AS " UNUSED_TABLE ")",
                        edited(c, w, &values, span_of(select)));
    char *copy = finish_text(c, out), *kept = analysis_format(c, &w->analysis, "%s", copy);
    sqlite3_free(copy);
    sqlite3_free(values.each);
    return kept;
}

const char *table_of_answer(call *c, rewriter *w, const char *select, answer_terms terms,
                            span shown) {
    analysis *a = &w->analysis;
    const answer_call made = call_for_answer(c, w, select, terms);
    const char **types = statement_allocate(c, &a->syntax, (made.width + 1) * sizeof *types);
    const char *function =
        made.text && types ? shape_function(c, a, shape_of_answer(c, a, types, made.width)) : NULL;
    if (!function)
        return NULL;
    w->depends_on_plan = w->is_whole_answer = w->is_check_sure = true;
    add_part(c, w, (part){.level = WHOLE, .text = shown, .detail = made.text});
    return analysis_format(
        c, a, "%s(%Q, CASE WHEN (SELECT gpumap_check_once(%s)) THEN %s ELSE %s END)", function,
        made.text, check_arguments(c, w), copy_of(c, w, select, made.width), made.parameters);
}

char *edited_write(call *c, rewriter *w) {
    const char *text = edited(c, w, &w->edits, span_of(w->spelling.text));
    return ok(c) && keeps_parameters(&w->spelling, text) ? as_runnable(c, &w->spelling, text)
                                                         : NULL;
}

/* The WHERE keeps an upsert's ON from being read as a join's. */
char *whole_insert(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    const char *found = table_of_answer(c, w, edited_select(c, w, &(edit_list){0}),
                                        (answer_terms){.order_shows = true}, s->body->text);
    if (!found)
        return NULL;
    if (s->top->with.size)
        add_edit(c, &w->edits, s->top->with, NO_COMMON_TABLES);
    add_edit(c, &w->edits, s->body->text,
             analysis_format(c, &w->analysis, "SELECT * FROM %s WHERE 1", found));
    return edited_write(c, w);
}

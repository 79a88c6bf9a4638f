/* Finds a membership, a join or totals inside a view that has not been opened, so as to say so. */
#include "plan/membership.h"
#include "rewriter.h"
#include "storage/table.h"

enum { MOST_VIEWS = 32 }; /* that are looked into for one statement */

typedef struct view_search {
    call *c;
    gm_rowset *steps;
    const table *view; /* whose text is being searched; NULL for the statement's own */
    int views_left;
    analysis analysis; /* for its list of functions */
} view_search;

/* Each of these returns whether the step has been added, which ends the search. */
static bool search_arm(const query *q, const arm *of, void *search);

/* Takes what has been found. The statement's own parts are explained elsewhere. */
static bool report(const view_search *s, const char *what) {
    if (s->view)
        add_step(s->c, s->steps,
                 "SQLite keeps the view %s: gpumap cannot rewrite %s; write the view's SELECT into "
                 "the statement",
                 s->view->name, what);
    return s->view;
}

/* A view in temp may read any schema, and any other only its own. */
static table *open_named(const view_search *s, const from_item *item) {
    call *c = s->c;
    char *name = token_text(c, item->name);
    char *schema = s->view && !is_temp(s->view->schema) ? format(c, "%s", s->view->schema)
                   : item->schema.kind == TOKEN_END     ? NULL
                                                        : token_text(c, item->schema);
    table *t = ok(c) ? table_open(c, schema, name, NULL) : NULL;
    forget_rejection(c);
    sqlite3_free(name);
    sqlite3_free(schema);
    return t;
}

static bool search_view(view_search *s, const query *scope, const from_item *item) {
    if (item->name.kind == TOKEN_END || !s->views_left || !ok(s->c) || common_table_of(scope, item))
        return false;
    table *t = open_named(s, item);
    const table *outer = s->view;
    statement syntax = {0};
    bool found = false;
    if (t && t->kind == VIEW && t->sql && recognise_view(s->c, t->sql, &syntax) &&
        !syntax.unknown.text) {
        s->views_left--;
        s->view = t;
        found = any_arm(syntax.body, search_arm, s);
        s->view = outer;
    }
    statement_free(&syntax);
    table_close(t);
    return found;
}

static bool search_arm(const query *q, const arm *of, void *search) {
    if ((of->joined_by >= EXCEPT_ARM || (of->from && of->from->next) ||
         any_in_arm(q, of, is_membership, NULL)) &&
        report(search, "an IN, EXISTS, join, EXCEPT or INTERSECT inside a view, short of taking "
                       "the whole query"))
        return true;
    view_search *s = search;
    if (is_report(s->c, &s->analysis, q, of) &&
        report(s, "its totals or its top, as it is named twice, with its schema or in an UPDATE or "
                  "a DELETE, or its text might not mean the same outside it"))
        return true;
    for (const from_item *item = of->from; item; item = item->next)
        if (search_view(search, q, item))
            return true;
    return false;
}

void explain_views(call *c, const char *sql, gm_rowset *steps) {
    view_search s = {.c = c, .steps = steps, .views_left = MOST_VIEWS};
    statement syntax;
    if (recognise_statement(c, sql, &syntax) && !syntax.unknown.text)
        any_arm_of_statement(&syntax, search_arm, &s);
    statement_free(&syntax);
    analysis_close(&s.analysis);
}

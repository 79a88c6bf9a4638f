/* Says in plain words what becomes of each part of a statement. */
#include "fragment/answer.h"
#include "rewriter.h"

static void explain_fragment(call *c, const part *p, gm_rowset *steps) {
    fragment f;
    if (fragment_open(c, &f, p->detail, (gm_value){0}, true)) {
        if (p->level == ROW_BY_ROW)
            row_lookup_explain(c, &f, steps);
        else
            rows_explain(c, &f, (rows_request){.ordered_by = -1, .as_totals = p->level == TOTALS},
                         steps);
    }
    fragment_close(&f);
}

/* The start of a part's text, as it was written. The caller frees it. */
static char *quotation_of(call *c, const rewriter *w, span text) {
    char *whole = as_written(c, &w->spelling, text);
    span start = shortened(span_of(whole));
    char *quotation =
        format(c, "%.*s%s", start.size, start.text, whole && whole[start.size] ? "..." : "");
    sqlite3_free(whole);
    return quotation;
}

void explain_parts(call *c, const rewriter *w, gm_rowset *steps) {
    static const char *const sentences[] = {
        [WHOLE] = "Whole: gpumap finds the rows of %s",
        [TOTALS] = "Totals: gpumap finds the rows of %s, and gives SQLite each group's totals",
        [ROWS] = "Rows: gpumap finds the rows of %s",
        [ROW_BY_ROW] = "Row by row: SQLite asks a map on the cpu about each row, for %s",
        [LEFT_ALONE] = "SQLite keeps %s: %s",
    };
    bool any = false;
    for (const part *p = w->parts; p && ok(c); p = p->next) {
        char *quotation = quotation_of(c, w, p->text);
        add_step(c, steps, sentences[p->level], quotation, p->detail);
        sqlite3_free(quotation);
        if (p->level == WHOLE)
            answer_explain(c, p->detail, steps);
        else if (p->level != LEFT_ALONE)
            explain_fragment(c, p, steps);
        any |= p->level != LEFT_ALONE;
    }
    if (any)
        add_step(c, steps, "SQLite does the rest of the statement");
}

void note_what_sqlite_keeps(call *c, const rewriter *w, const char *why_not_whole) {
    const part *kept = w->parts;
    while (kept && kept->level != LEFT_ALONE)
        kept = kept->next;
    if (why_not_whole) {
        note_reason(c, "SQLite keeps the query as a whole: %s", why_not_whole);
    } else if (kept && c->connection->reason) {
        char *quotation = quotation_of(c, w, kept->text);
        note_reason(c, "SQLite keeps %s: %s", quotation, kept->detail);
        sqlite3_free(quotation);
    }
}

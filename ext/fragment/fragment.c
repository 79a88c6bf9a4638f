/* Opens a fragment, and says what becomes of its failures. */
#include "fragment.h"

#include "cache/cache.h"

const char *const row_terms_comments[] = {"/* as a set */", "/* in index order */",
                                          "/* in table order */", "/* one at a time */"};

row_terms terms_of_fragment(const char *text) {
    row_terms terms = ONE_AT_A_TIME;
    while (terms && !starts_with(text, row_terms_comments[terms]))
        terms--;
    return terms;
}

bool fragment_open(call *c, fragment *f, const char *text, gm_value parameters) {
    *f = (fragment){.terms = terms_of_fragment(text), .parameters = parameters_open(c, parameters)};
    if (!f->parameters || !(f->text = with_parameters(c, text, f->parameters)) ||
        !analysis_open(c, &f->analysis, f->text))
        return false;
    const statement *s = &f->analysis.syntax;
    if (s->unknown.text || s->kind != READS || !s->body->arms->from)
        return fail(c, "this is no text from gpumap_rewrite");
    f->query = s->body;
    f->arm = s->body->arms;
    f->outer = selection_of(c, &f->analysis, f->query, f->arm->from);
    return ok(c);
}

void fragment_close(fragment *f) {
    analysis_close(&f->analysis);
    sqlite3_free(f->text);
    parameters_close(f->parameters);
    *f = (fragment){0};
}

bool fail_for_schema(call *c, const char *why) {
    return fail(c, "%s; " REWRITE_AGAIN, why);
}

/* An error in an expression is among these, and so is a damaged page or a locked file, as SQLite
 * might never have come to that. A GPU that was asked for by name and does not work is not; nor is
 * SQLite's own lack of memory, which may have rolled the transaction back. */
bool leave_to_sqlite(call *c) {
    int code = c->error_code & 0xFF;
    c->connection->has_met_damage |= failed_for_damage(c);
    /* SQLite may need all that there is. */
    while (failed_with(c, GM_NO_MEMORY) && !c->connection->caller.budgets[GM_CPU].limit &&
           cache_make_room(GM_CPU, NULL))
        continue;
    if (!c->malloc_failed && !failed_with(c, GM_INTERRUPTED) && !failed_with(c, GM_IO_ERROR) &&
        !(failed_with(c, GM_GPU_FAILED) && c->connection->device == ON_GPU) &&
        (code == SQLITE_OK || code == SQLITE_ERROR || code == SQLITE_AUTH ||
         code == SQLITE_TOOBIG || code == SQLITE_CORRUPT || code == SQLITE_BUSY)) {
        gm_call_leave_gpu(&c->engine);
        forget_failure(c);
    }
    return ok(c);
}

/* Opens a fragment, and says what becomes of its failures. */
#include "fragment.h"

#include "cache/cache.h"

static const char *const row_terms_names[ROW_TERMS] = {"as a set", "in index order",
                                                       "in table order", "one at a time"};
static const char whole_answer[] = ", whole";

const char *with_terms(call *c, analysis *a, fragment_terms terms, const char *select) {
    return analysis_format(c, a, "%s%s, hints %d, optional %d, clock %d, descending %d: %s",
                           row_terms_names[terms.rows], terms.is_whole_answer ? whole_answer : "",
                           terms.hints, terms.optional, terms.clock, terms.descending_keys, select);
}

/* The number after some words, which it moves past; or 0. */
static int take_count(const char **text, const char *words) {
    enum { MOST = 1000 };
    return starts_with(*text, words)
               ? (int)gm_min(strtoul(*text + strlen(words), (char **)text, 10), MOST)
               : 0;
}

const char *read_terms(const char *text, fragment_terms *terms) {
    *terms = (fragment_terms){.rows = ONE_AT_A_TIME};
    while (terms->rows && !starts_with(text, row_terms_names[terms->rows]))
        terms->rows--;
    text += strcspn(text, ",");
    terms->is_whole_answer = starts_with(text, whole_answer);
    text += terms->is_whole_answer ? strlen(whole_answer) : 0;
    terms->hints = take_count(&text, ", hints ");
    terms->optional = take_count(&text, ", optional ");
    terms->clock = take_count(&text, ", clock ");
    terms->descending_keys = take_count(&text, ", descending ");
    return *text == ':' ? text + 1 : "";
}

bool fragment_open(call *c, fragment *f, const char *text, gm_value parameters, bool will_read) {
    analysis *a = &f->analysis;
    *f = (fragment){.parameters = parameters_open(c, parameters),
                    .is_unchecked = c->connection->has_skipped_check,
                    .binder = {.analysis = a, .opens_views = will_read}};
    if (!f->parameters ||
        !(f->text = with_parameters(c, read_terms(text, &f->terms), f->parameters)) ||
        !analysis_open(c, a, f->text))
        return false;
    const statement *s = &a->syntax;
    if (!s->unknown.text && s->kind == READS && s->body->arms->from)
        f->block = bind_arm(c, &f->binder, f->query = s->body, f->arm = s->body->arms);
    if (!f->block || f->terms.hints + f->terms.optional > f->block->conjuncts.count)
        return fail(c, "this is no text from gpumap_rewrite");
    f->outer = relation_of_input(c, a, f->block, f->block->inputs);
    return ok(c);
}

void fragment_close(fragment *f) {
    binder_close(&f->binder);
    analysis_close(&f->analysis);
    sqlite3_free(f->text);
    parameters_close(f->parameters);
    *f = (fragment){0};
}

bool fail_for_schema(call *c, const char *why) {
    return fail(c, "%s; " REWRITE_AGAIN, why);
}

/* An error in an expression is among these, and so is a damaged page or a locked file, as SQLite
 * might never have come to that. A GPU that was asked for by name and does not work is not, unless
 * the program is unchanged; nor is SQLite's own lack of memory, which may have rolled the
 * transaction back. */
bool leave_to_sqlite(call *c) {
    int code = c->error_code & 0xFF;
    c->connection->has_met_damage |= failed_for_damage(c);
    /* SQLite may need all that there is. */
    while (failed_with(c, GM_NO_MEMORY) && !c->connection->caller.budgets[GM_CPU].limit &&
           cache_make_room(GM_CPU, NULL))
        continue;
    if (!c->malloc_failed && !failed_with(c, GM_INTERRUPTED) && !failed_with(c, GM_IO_ERROR) &&
        !(failed_with(c, GM_GPU_FAILED) && c->connection->device == ON_GPU &&
          !c->connection->is_unseen) &&
        (code == SQLITE_OK || code == SQLITE_ERROR || code == SQLITE_AUTH ||
         code == SQLITE_TOOBIG || code == SQLITE_MISMATCH || code == SQLITE_CORRUPT ||
         code == SQLITE_BUSY)) {
        gm_call_leave_gpu(&c->engine);
        forget_failure(c);
    }
    return ok(c);
}

/* The rewriter is a later layer, and is reached through its function. */
char *rewritten_select(call *c, const char *select, rewriting_purpose purpose) {
    enum { MOST_DEPTH = 8 };
    if (c->connection->depth > MOST_DEPTH)
        return NULL;
    sqlite3_stmt *rewritten = sql_prepare(c, "SELECT gpumap_rewrite(%Q)", select);
    c->connection->rewrites_for = purpose;
    char *text = sql_row(c, rewritten) && sqlite3_column_type(rewritten, 0) == SQLITE_TEXT
                     ? format(c, "%s", sql_text(c, rewritten, 0))
                     : NULL;
    c->connection->rewrites_for = FOR_USER;
    sqlite3_finalize(rewritten);
    if (forget_rejection(c))
        return text;
    sqlite3_free(text);
    return NULL;
}

/* The types that CREATE TABLE AS gives the columns of a compound differ between versions, so they
 * are read from the definition in its program. To explain it does not reset changes(). */
#include "writes.h"

const char *definition_made_by(call *c, analysis *a, const char *create) {
    sqlite3_stmt *listing = try_prepare(c, a, "EXPLAIN", create);
    const char *found = NULL;
    /* It is written last, after any text in the SELECT that looks like it. */
    while (sql_row(c, listing))
        if (opcode_is(sql_text(c, listing, EXPLAIN_OPCODE), " ParseSchema "))
            break;
        else if (starts_with(sql_text(c, listing, EXPLAIN_P4), "CREATE TABLE "))
            found = analysis_format(c, a, "%s", sql_text(c, listing, EXPLAIN_P4));
    sqlite3_finalize(listing);
    return found;
}

/* A NUM column that comes from a CAST may keep a whole real as it is, which no other does. */
const char **types_of_new_table(call *c, rewriter *w, int count) {
    analysis *a = &w->analysis;
    const char *cursor = definition_made_by(c, a, text_of_write(c, w));
    const char **types = statement_allocate(c, &a->syntax, count * sizeof *types);
    token t = {0};
    while (cursor && ok(c) && (t = next_token(&cursor)).kind != TOKEN_END && !token_is(t, "("))
        continue;
    for (int i = 0; i < count; i++) {
        if (!ok(c) || !token_is(t, i ? "," : "("))
            return NULL;
        next_token(&cursor);
        if ((t = next_token(&cursor)).kind != TOKEN_WORD)
            continue;
        if (token_is(t, "NUM") && mentions(a->syntax.text, word_of("CAST")))
            return NULL;
        types[i] = analysis_copy(c, a, (span){t.text, t.size});
        t = next_token(&cursor);
    }
    return token_is(t, ")") ? types : NULL;
}

/* See may_explain_write in statement.h. */
#include "statement.h"

#include <ctype.h>

/* Takes a mark after any spaces. A comment may hide one, and so counts as all that is wanted. */
static bool take_mark(const char **text, char mark) {
    *text += strspn(*text, " \t\n\v\f\r\xEF\xBB\xBF");
    const char next = **text;
    *text += next == mark;
    return next == mark || next == '/' || next == '-';
}

static bool may_call_changes(const char *text) {
    static const char name[] = "changes";
    for (const char *at = text; (at = strcasestr(at, name)); at++) {
        const char *rest = at + strlen(name);
        rest += *rest && strchr("\"`]", *rest);
        if ((at == text || !(isalnum((unsigned char)at[-1]) || at[-1] == '_')) &&
            take_mark(&rest, '(') && take_mark(&rest, ')'))
            return true;
    }
    return false;
}

/* Triggers and defaults are in temp, or in a file that is being written. */
bool may_explain_write(call *c, const char *write, bool has_begun) {
    enum { SCHEMA_NAME = 1 };
    if (!sqlite3_changes(c->db))
        return true;
    bool may = !may_call_changes(write);
    sqlite3_stmt *schemas = sql_optional_pragma(c, "main", "database_list", NULL);
    while (may && sql_row(c, schemas)) {
        const char *schema = sql_text(c, schemas, SCHEMA_NAME);
        const bool is_written = sqlite3_txn_state(c->db, schema) == SQLITE_TXN_WRITE;
        sqlite3_stmt *entries = is_written || !has_begun || !strcmp(schema, "temp")
                                    ? sql_prepare(c, "SELECT sql FROM \"%w\".sqlite_master", schema)
                                    : NULL;
        while (may && sql_row(c, entries))
            may = !may_call_changes(sql_text(c, entries, 0));
        sqlite3_finalize(entries);
    }
    sqlite3_finalize(schemas);
    return forget_rejection(c) && may;
}

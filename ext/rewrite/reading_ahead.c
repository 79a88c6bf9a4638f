/* Whether a statement's tables may be read while it is being rewritten, and how many rows they
 * have. */
#include "rewriter.h"
#include "storage/schema.h"

const char *schema_numbered(call *c, rewriter *w, int number) {
    if (number < 2)
        return number ? "temp" : "main";
    const char *name = NULL;
    sqlite3_stmt *list = sql_optional_pragma(c, "main", "database_list", NULL);
    while (!name && sql_row(c, list))
        if (sqlite3_column_int(list, 0) == number)
            name = analysis_format(c, &w->analysis, "%s", sql_text(c, list, 1));
    sqlite3_finalize(list);
    return name;
}

static bool may_read_any_schema(call *c, const rewriter *w) {
    return w->runs_at_once ||
           (sqlite3_get_autocommit(c->db) && sqlite3_txn_state(c->db, NULL) == SQLITE_TXN_NONE);
}

bool may_read_schema(call *c, const rewriter *w, const char *schema) {
    return may_read_any_schema(c, w) || is_temp(schema) ||
           sqlite3_txn_state(c->db, schema) > SQLITE_TXN_NONE;
}

bool may_read_ahead(call *c, rewriter *w) {
    if (may_read_any_schema(c, w))
        return true;
    for (int number = 0; number < 64 && w->facts.schemas >> number; number++) {
        if (!(w->facts.schemas >> number & 1))
            continue;
        const char *schema = number < 63 ? schema_numbered(c, w, number) : NULL;
        if (!schema || sqlite3_txn_state(c->db, schema) <= SQLITE_TXN_NONE)
            return false;
    }
    return true;
}

/* A trial calls the statement's functions, so they must have no effects. */
bool may_try(call *c, rewriter *w) {
    return !w->facts.is_volatile && !w->facts.has_virtual_table && may_read_ahead(c, w);
}

/* SQLite passes over rows for an OFFSET sooner than it counts them. */
int rows_up_to(call *c, rewriter *w, const query *scope, const char *from, int most) {
    sqlite3_stmt *last = try_prepare(
        c, &w->analysis, "",
        stand_alone(c, &w->analysis, scope, "SELECT 1 FROM %s LIMIT 1 OFFSET %d", from, most));
    const int rows = !last || sql_row(c, last) || !ok(c)
                         ? most
                         : sqlite3_stmt_status(last, SQLITE_STMTSTATUS_FULLSCAN_STEP, false);
    sqlite3_finalize(last);
    leave_to_sqlite(c);
    return rows;
}

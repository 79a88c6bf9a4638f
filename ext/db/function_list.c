/* See function_list.h. */
#include "function_list.h"

static void read_list(call *c, function_list *list) {
    enum { NAME, BUILTIN, TYPE, FLAGS = 5 };
    sqlite3_stmt *rows = sql_optional_pragma(c, "main", "function_list", NULL);
    while (sql_row(c, rows)) {
        unsigned facts = *sql_text(c, rows, TYPE) != 's' ? IS_AGGREGATE
                         : sqlite3_column_int(rows, FLAGS) & SQLITE_DETERMINISTIC
                             ? IS_SCALAR
                             : IS_SCALAR | IS_VOLATILE;
        add_row(c, &list->names, column_value(c, rows, NAME),
                facts | (sqlite3_column_int(rows, BUILTIN) ? 0 : IS_REPLACED));
    }
    sqlite3_finalize(rows);
}

unsigned function_facts(call *c, function_list *list, const char *name) {
    const gm_column *names = &list->names.column;
    gm_value wanted = text_value(name);
    unsigned facts = 0;
    if (!names->rows)
        read_list(c, list);
    for (uint64_t i = 0; i < names->rows && ok(c); i++) {
        gm_value listed = gm_column_value(names, i);
        if (listed.size == wanted.size && !gm_compare(listed, wanted, GM_NOCASE))
            facts |= (unsigned)gm_column_rowid(names, i);
    }
    return facts ? facts : IS_SCALAR | IS_AGGREGATE | IS_REPLACED | IS_VOLATILE;
}

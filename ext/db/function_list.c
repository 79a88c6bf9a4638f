/* See function_list.h. */
#include "function_list.h"

/* A row of the list also has these: a number of arguments that the function takes, or that the
 * authorizer has been asked about it. */
enum { FACTS = 0xFF, WAS_ASKED = 1 << 8, ARGUMENTS_SHIFT = 16 };

static void read_list(call *c, gm_rowset *names) {
    enum { NAME, BUILTIN, TYPE, ARGUMENTS = 4, FLAGS };
    sqlite3_stmt *rows = sql_optional_pragma(c, "main", "function_list", NULL);
    while (sql_row(c, rows)) {
        const int arguments = sqlite3_column_int(rows, ARGUMENTS);
        unsigned facts = *sql_text(c, rows, TYPE) != 's' ? IS_AGGREGATE
                         : sqlite3_column_int(rows, FLAGS) & SQLITE_DETERMINISTIC
                             ? IS_SCALAR
                             : IS_SCALAR | IS_VOLATILE;
        facts |= sqlite3_column_int(rows, BUILTIN) ? 0 : IS_REPLACED;
        add_row(c, names, column_value(c, rows, NAME),
                facts | (int64_t)(arguments < 0 ? 2 : arguments) << ARGUMENTS_SHIFT);
    }
    sqlite3_finalize(rows);
    if (!ok(c))
        gm_rowset_free(names);
}

/* An authorizer may turn each call of a function into NULL, and then its arguments are not read. */
static bool is_ignored(call *c, const char *name, int arguments) {
    static const char parameters[] = "?,?,?,?,?,?,?,?";
    sqlite3_stmt *program =
        sql_prepare(c, "EXPLAIN SELECT \"%w\"(%.*s)", name, 2 * arguments - 1, parameters);
    bool reads_none = program;
    while (reads_none && sql_row(c, program))
        reads_none = strcmp(sql_text(c, program, EXPLAIN_OPCODE), "Variable") != 0;
    sqlite3_finalize(program);
    forget_rejection(c);
    return reads_none;
}

unsigned function_facts(call *c, function_list *list, const char *name) {
    connection *owner = c->connection;
    gm_rowset *in_use = owner->functions.users ? &owner->functions.names : &list->names;
    const gm_column *names = &in_use->column;
    gm_value wanted = text_value(name);
    unsigned facts = 0;
    int arguments = 0;
    if (!names->rows)
        read_list(c, in_use);
    for (uint64_t i = 0; i < names->rows && ok(c); i++) {
        gm_value listed = gm_column_value(names, i);
        if (listed.size != wanted.size || gm_compare(listed, wanted, GM_NOCASE))
            continue;
        facts |= gm_column_rowid(names, i) & (FACTS | WAS_ASKED);
        arguments = (int)gm_max(arguments, gm_column_rowid(names, i) >> ARGUMENTS_SHIFT);
    }
    if (arguments && !(facts & (WAS_ASKED | IS_REPLACED)) && ok(c)) {
        facts |= is_ignored(c, name, arguments) ? IS_REPLACED : 0;
        add_row(c, in_use, wanted, facts | WAS_ASKED);
    }
    return facts ? facts & FACTS : IS_SCALAR | IS_AGGREGATE | IS_REPLACED | IS_VOLATILE;
}

void share_function_list(connection *owner) {
    owner->functions.users++;
}

void stop_sharing_function_list(connection *owner) {
    assert(owner->functions.users > 0);
    owner->functions.users--;
}

void forget_function_list(connection *owner) {
    gm_rowset_free(&owner->functions.names);
}

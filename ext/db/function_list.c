/* See function_list.h. */
#include "function_list.h"

/* An entry of the list also has these: a number of arguments that the function takes, or that the
 * authorizer has been asked about it. */
enum { FACTS = 0xFF, WAS_ASKED = 1 << 8, ARGUMENTS_SHIFT = 16 };

/* An entry is those bits, and then a name that ends with a zero. */
static void add_entry(call *c, sqlite3_str *names, const char *name, uint32_t bits) {
    sqlite3_str_append(names, (const char *)&bits, sizeof bits);
    sqlite3_str_append(names, name, (int)strlen(name) + 1);
    if (sqlite3_str_errcode(names))
        fail_for_memory(c);
}

static void free_entries(sqlite3_str **names) {
    if (*names)
        sqlite3_free(sqlite3_str_finish(*names));
    *names = NULL;
}

static void read_list(call *c, sqlite3_str **names) {
    enum { NAME, BUILTIN, TYPE, ARGUMENTS = 4, FLAGS };
    sqlite3_stmt *rows = sql_optional_pragma(c, "main", "function_list", NULL);
    *names = sqlite3_str_new(NULL);
    while (sql_row(c, rows)) {
        const int arguments = sqlite3_column_int(rows, ARGUMENTS);
        unsigned facts = *sql_text(c, rows, TYPE) != 's' ? IS_AGGREGATE
                         : sqlite3_column_int(rows, FLAGS) & SQLITE_DETERMINISTIC
                             ? IS_SCALAR
                             : IS_SCALAR | IS_VOLATILE;
        facts |= sqlite3_column_int(rows, BUILTIN) ? 0 : IS_REPLACED;
        add_entry(c, *names, sql_text(c, rows, NAME),
                  facts | (uint32_t)(arguments < 0 ? 2 : arguments) << ARGUMENTS_SHIFT);
    }
    sqlite3_finalize(rows);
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
    sqlite3_str **names = owner->functions.users ? &owner->functions.names : &list->names;
    unsigned facts = 0;
    int arguments = 0;
    if (!*names)
        read_list(c, names);
    const char *entries = sqlite3_str_value(*names);
    for (int at = 0; at < sqlite3_str_length(*names) && ok(c);) {
        uint32_t bits;
        memcpy(&bits, entries + at, sizeof bits);
        const char *listed = entries + at + sizeof bits;
        at += (int)(sizeof bits + strlen(listed) + 1);
        if ((*listed ^ *name) & ~0x20 || sqlite3_stricmp(listed, name) != 0)
            continue;
        facts |= bits & (FACTS | WAS_ASKED);
        arguments = (int)gm_max(arguments, bits >> ARGUMENTS_SHIFT);
    }
    if (arguments && !(facts & (WAS_ASKED | IS_REPLACED)) && ok(c)) {
        facts |= is_ignored(c, name, arguments) ? IS_REPLACED : 0;
        add_entry(c, *names, name, facts | WAS_ASKED);
    }
    if (!ok(c))
        free_entries(names);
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
    free_entries(&owner->functions.names);
}

void function_list_free(function_list *list) {
    free_entries(&list->names);
}

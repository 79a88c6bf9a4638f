/* See function_list.h. */
#include "function_list.h"

enum { MOST_ASKED_ARGUMENTS = 8 };

struct listed_function {
    uint64_t name; /* a digest */
    unsigned facts;
    int arguments; /* a number of them that it takes */
    enum { NOT_ASKED, IS_ALLOWED, IS_IGNORED } by_authorizer;
};

/* It is the same in any letter case. */
static uint64_t digest_of_name(const char *name) {
    uint64_t digest = 0;
    for (; *name; name++)
        digest = gm_mix64(digest + (uint8_t)(*name >= 'A' && *name <= 'Z' ? *name | ' ' : *name));
    return digest;
}

static unsigned facts_of_entry(bool is_builtin, bool is_scalar, int flags) {
    const unsigned replaced = is_builtin ? 0 : IS_REPLACED;
    if (is_scalar)
        return replaced | IS_SCALAR | (flags & SQLITE_DETERMINISTIC ? 0 : IS_VOLATILE);
    return replaced | IS_AGGREGATE |
           (is_builtin || flags & (SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS) ? 0 : MAY_KEEP_STATE);
}

/* SQLite lists its own functions first. They never change, so a list that has them keeps them. */
static void read_list(call *c, function_list *list) {
    enum { NAME, BUILTIN, TYPE, ARGUMENTS = 4, FLAGS };
    sqlite3_stmt *rows = sql_optional_pragma(c, "main", "function_list", NULL);
    list->count = list->builtin_count = rows ? list->builtin_count : 0;
    const bool has_builtins = list->count;
    for (int i = 0; i < list->count; i++)
        list->each[i].by_authorizer = NOT_ASKED;
    while (sql_row(c, rows)) {
        const bool is_builtin = sqlite3_column_int(rows, BUILTIN);
        if ((is_builtin && has_builtins) || !grow(c, &list->each, list->count, sizeof *list->each))
            continue;
        const int arguments = sqlite3_column_int(rows, ARGUMENTS);
        const unsigned facts = facts_of_entry(is_builtin, *sql_text(c, rows, TYPE) == 's',
                                              sqlite3_column_int(rows, FLAGS));
        list->builtin_count += is_builtin && list->builtin_count == list->count;
        list->each[list->count++] =
            (struct listed_function){.name = digest_of_name(sql_text(c, rows, NAME)),
                                     .facts = facts,
                                     .arguments = arguments < 0 ? 2 : arguments};
    }
    sqlite3_finalize(rows);
    list->is_current = true;
}

/* An authorizer may turn each call of a function into NULL, and then its arguments are not read. */
static bool is_ignored(call *c, const char *name, int arguments) {
    static const char parameters[2 * MOST_ASKED_ARGUMENTS] = "?,?,?,?,?,?,?,?";
    sqlite3_stmt *program =
        sql_prepare(c, "EXPLAIN SELECT \"%w\"(%.*s)", name, 2 * arguments - 1, parameters);
    bool reads_none = program;
    while (reads_none && sql_row(c, program))
        reads_none = strcmp(sql_text(c, program, EXPLAIN_OPCODE), "Variable") != 0;
    sqlite3_finalize(program);
    forget_rejection(c);
    return reads_none;
}

bool is_call_allowed(call *c, const char *name, int arguments) {
    return arguments > 0 && arguments <= MOST_ASKED_ARGUMENTS && !is_ignored(c, name, arguments);
}

unsigned function_facts(call *c, function_list *list, const char *name) {
    if (c->connection->shared.users)
        list = &c->connection->shared.functions;
    if (!list->is_current)
        read_list(c, list);
    const uint64_t digest = digest_of_name(name);
    struct listed_function *widest = NULL;
    unsigned facts = 0;
    for (int i = 0; i < list->count; i++) {
        if (list->each[i].name != digest)
            continue;
        facts |= list->each[i].facts;
        widest = widest && widest->arguments >= list->each[i].arguments ? widest : &list->each[i];
    }
    if (widest && widest->arguments && !widest->by_authorizer && !(facts & IS_REPLACED))
        widest->by_authorizer = is_ignored(c, name, widest->arguments) ? IS_IGNORED : IS_ALLOWED;
    facts |= widest && widest->by_authorizer == IS_IGNORED ? IS_REPLACED : 0;
    if (!ok(c))
        function_list_free(list);
    return facts && ok(c) ? facts
                          : IS_SCALAR | IS_AGGREGATE | IS_REPLACED | IS_VOLATILE | MAY_KEEP_STATE;
}

void share_function_list(connection *owner) {
    owner->shared.users++;
}

void stop_sharing_function_list(connection *owner) {
    assert(owner->shared.users > 0);
    owner->shared.users--;
}

void forget_function_list(connection *owner) {
    owner->shared.functions.is_current = owner->shared.knows_encoding = false;
}

void function_list_free(function_list *list) {
    sqlite3_free(list->each);
    *list = (function_list){0};
}

/* See value_type.h. */
#include "value_type.h"

char *select_showing_types(call *c, const char *arm_text, int count) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendall(list, i ? ", ?1" : "?1");
    char *row = finish_text(c, list);
    char *select = format(c, "SELECT (%s) IN (SELECT %s UNION ALL %s)", row, row, arm_text);
    sqlite3_free(row);
    return select;
}

/* A key is listed as "k(3,B,NOCASE,)", where B is BINARY. This ends each name where it lies. */
static bool read_collations(char *key, value_type *types, int count) {
    char *name = strchr(key, ',');
    for (int i = 0; i < count; i++) {
        char *end = !name ? NULL : i + 1 < count ? strchr(name + 1, ',') : strrchr(name + 1, ')');
        if (!end)
            return false;
        *end = 0;
        bool is_binary = !*++name || !strcmp(name, "B");
        int known = is_binary ? GM_BINARY : place_in_list(name, collation_names);
        types[i].collation = !*name ? NO_COLLATION : known < 0 ? OTHER_COLLATION : known;
        types[i].collation_name = is_binary ? "BINARY" : name;
        name = end;
    }
    return true;
}

/* '@' is none, and the rest follow in the order of `affinity`. */
static bool read_affinities(const char *letters, value_type *types, int count) {
    if (strspn(letters, "@ABCDEF") != (size_t)count)
        return false;
    for (int i = 0; i < count; i++)
        types[i].affinity =
            letters[i] > '@' + AFFINITY_REAL ? AFFINITY_NUMERIC : (affinity)(letters[i] - '@');
    return true;
}

static const char *operand_of_next(call *c, sqlite3_stmt *program, const char *opcode) {
    while (sql_row(c, program))
        if (!strcmp(sql_text(c, program, EXPLAIN_OPCODE), opcode))
            return sql_text(c, program, EXPLAIN_P4);
    return "";
}

/* A program lists a collation with one of these names as it does BINARY, or none. */
static bool has_ambiguous_collation(call *c) {
    enum { NAME = 1 };
    sqlite3_stmt *list = sql_optional_pragma(c, "main", "collation_list", NULL);
    bool found = false;
    while (!found && sql_row(c, list)) {
        const char *name = sql_text(c, list, NAME);
        found = !*name || !strcmp(name, "B") || strchr(name, ',');
    }
    sqlite3_finalize(list);
    return found;
}

value_type *read_types(call *c, sqlite3_stmt *program, int count) {
    const char *key = operand_of_next(c, program, "OpenEphemeral");
    size_t size = strlen(key) + 1;
    value_type *types = allocate(c, count * sizeof *types + size);
    bool known = types && read_collations(memcpy(types + count, key, size), types, count) &&
                 read_affinities(operand_of_next(c, program, "MakeRecord"), types, count);
    sqlite3_finalize(program);
    if (known && !has_ambiguous_collation(c) && ok(c))
        return types;
    sqlite3_free(types);
    return NULL;
}

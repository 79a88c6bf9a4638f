/* Makes a statement shorter for as long as it shows a difference. See comparison.h. */
#include "comparison.h"

static bool is_valid(const char *sql) {
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    const bool has_statement = statement;
    sqlite3_finalize(statement);
    return has_statement;
}

static bool is_boundary(const char *sql, size_t at) {
    return !at || !sql[at] || strchr(" ,)", sql[at]) || sql[at - 1] == '(';
}

/* The statement without the longest run of words from `first` that it can do without, or NULL. */
static const char *without_words(const char *sql, size_t first, bool (*differs)(const char *)) {
    const size_t length = strlen(sql);
    size_t ends[length + 1], count = 0;
    int depth = 0;
    for (size_t at = first; at < length && depth >= 0; at++) {
        depth += (sql[at] == '(') - (sql[at] == ')');
        if (!depth && is_boundary(sql, at + 1))
            ends[count++] = at + 1;
    }
    char shorter[length + 1];
    memcpy(shorter, sql, first);
    while (count--) {
        memcpy(shorter + first, sql + ends[count], length + 1 - ends[count]);
        const char *candidate = is_valid(shorter) ? text("%s", shorter) : NULL;
        if (candidate && differs(candidate))
            return candidate;
    }
    return NULL;
}

/* A table can go only once its columns have, so it takes more than one pass. */
void shrink_statement(const char *sql, bool (*differs)(const char *sql)) {
    for (const char *before = NULL; sql != before;) {
        before = sql;
        for (size_t first = 0; sql[first];) {
            const char *shorter =
                is_boundary(sql, first) ? without_words(sql, first, differs) : NULL;
            sql = shorter ? shorter : sql;
            first += !shorter;
        }
    }
}

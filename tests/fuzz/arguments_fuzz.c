/* Table arguments and names. A table that was accepted can be used and dropped. */
#include <string.h>

#include "fuzz_support.h"

/* What bytes from 128 up stand for. */
static const char *const words[] = {
    "k",         ", v",         ", content=t", ", content=", ", capacity=", ", occupancy=",
    ", device=", ", hash=",     ", probing=",  "cpu",        "xxhash32",    "double",
    " COLLATE ", "NOCASE",      " INTEGER",    " TEXT",      " NOT NULL",   " PRIMARY KEY",
    " UNIQUE",   " DEFAULT 1 ", "main.",       "clustered",  "rowid",       "/**/",
};

/* Runs only the first statement, whatever follows it. */
static int attempt(const char *format, const char *text) {
    char *sql = sqlite3_mprintf(format, text);
    sqlite3_stmt *statement;
    int code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    while (sqlite3_step(statement) == SQLITE_ROW)
        continue;
    sqlite3_free(sql);
    return code | sqlite3_finalize(statement);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!db)
        make_file("MEMORY");
    sqlite3_str *parts = sqlite3_str_new(db);
    sqlite3_str_appendall(parts, " ");
    for (size_t i = 0; i < size; i++)
        if (data[i] < 128)
            sqlite3_str_appendchar(parts, 1, (char)data[i]);
        else
            sqlite3_str_appendall(parts, words[data[i] % (sizeof words / sizeof *words)]);
    char *spaced = sqlite3_str_finish(parts), *text = spaced + 1;
    attempt("SELECT gpumap_count('m', %Q, 'k')", text);
    attempt("SELECT gpumap_count('m', 't', %Q)", text);
    attempt("SELECT gpumap_load(%Q)", text);
    if (!attempt("CREATE VIRTUAL TABLE temp.x USING gpumap(%s)", text)) {
        attempt("INSERT INTO x VALUES (%Q)", "1");
        require(!attempt("SELECT * FROM gpumap_find('x', 't', %Q)", "k") ||
                    !strncmp(sqlite3_errmsg(db), "gpumap:", 7),
                text);
        run("DROP TABLE x");
    }
    sqlite3_free(spaced);
    return 0;
}

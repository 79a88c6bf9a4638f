/* Finds the user's statement that gpumap is working for, which SQLite does not say. */
#include "connection.h"
#include "gpu/core/hash.h"

bool is_own_statement(sqlite3_stmt *s) {
    const char *sql = sqlite3_sql(s);
    size_t size = strlen(sql);
    return size >= strlen(SQL_MARK) && !strcmp(sql + size - strlen(SQL_MARK), SQL_MARK);
}

/* The next statement of the user's that has begun and not ended. A blob handle is a statement too,
 * but has no text and never calls us. */
static sqlite3_stmt *next_active(sqlite3 *db, sqlite3_stmt *s) {
    do
        s = sqlite3_next_stmt(db, s);
    while (s && !(sqlite3_stmt_busy(s) && sqlite3_sql(s) && !is_own_statement(s)));
    return s;
}

/* One that has returned a row has done its writing, and one that could not get its lock is waiting
 * to be stepped again. */
static bool is_writing(sqlite3 *db, sqlite3_stmt *s) {
    return !sqlite3_stmt_readonly(s) && !sqlite3_data_count(s) &&
           sqlite3_txn_state(db, NULL) == SQLITE_TXN_WRITE;
}

sqlite3_stmt *next_running_writer(sqlite3 *db, sqlite3_stmt *after) {
    sqlite3_stmt *s = next_active(db, after);
    while (s && !is_writing(db, s))
        s = next_active(db, s);
    return s;
}

bool writer_is_active(sqlite3 *db) {
    sqlite3_stmt *s = next_active(db, NULL);
    while (s && sqlite3_stmt_readonly(s))
        s = next_active(db, s);
    return s;
}

sqlite3_stmt *starting_statement(sqlite3 *db) {
    sqlite3_stmt *found = NULL;
    for (sqlite3_stmt *s = NULL; (s = next_active(db, s));) {
        if (sqlite3_data_count(s))
            continue;
        if (found)
            return NULL;
        found = s;
    }
    return found;
}

/* A writer never waits between rows. So while there is one, the only other statement that can run
 * is one that it calls, which changes the set of those that are active. */
uint64_t running_statement(sqlite3 *db) {
    uint64_t set = 0;
    int active = 0;
    bool writing = false, reading = false;
    for (sqlite3_stmt *s = NULL; (s = next_active(db, s)); active++) {
        set = gm_mix64(set + (uintptr_t)s);
        writing |= is_writing(db, s);
        reading |= sqlite3_stmt_readonly(s);
    }
    return writing || (reading && active == 1) ? set | 1 : 0;
}

bool still_running(sqlite3 *db, int64_t changes_then) {
    return sqlite3_total_changes64(db) == changes_then || running_statement(db);
}

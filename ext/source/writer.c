/*
 * SQLite cannot see a table that is named in a string, so it does not keep a statement from writing
 * what we are reading for it. Here we find the statement, and read its program to see if it might.
 */
#include "source.h"

/* The next statement of the user's that has begun and not ended. A blob handle is a statement too,
 * but has no text and never calls us. */
static sqlite3_stmt *next_active(connection *c, sqlite3_stmt *s) {
    do
        s = sqlite3_next_stmt(c->db, s);
    while (s && !(sqlite3_stmt_busy(s) && sqlite3_sql(s) && !sql_is_ours(s)));
    return s;
}

/* One that has returned a row has done its writing, and one that could not get its lock is waiting
 * to be stepped again. */
static bool is_writing(connection *c, sqlite3_stmt *s) {
    return !sqlite3_stmt_readonly(s) && !sqlite3_data_count(s) &&
           sqlite3_txn_state(c->db, NULL) == SQLITE_TXN_WRITE;
}

bool writer_is_running(connection *c) {
    sqlite3_stmt *s = next_active(c, NULL);
    while (s && !is_writing(c, s))
        s = next_active(c, s);
    return s;
}

bool writer_is_active(connection *c) {
    sqlite3_stmt *s = next_active(c, NULL);
    while (s && sqlite3_stmt_readonly(s))
        s = next_active(c, s);
    return s;
}

/* SQLite does not say which active statement is running. A writer never waits between rows, so
 * while there is one, the only other that can run is one that it calls, which changes the set. */
uint64_t running_statement(connection *c) {
    uint64_t set = 0;
    int active = 0;
    bool writing = false, reading = false;
    for (sqlite3_stmt *s = NULL; (s = next_active(c, s)); active++) {
        set = gm_mix64(set + (uintptr_t)s);
        writing |= is_writing(c, s);
        reading |= sqlite3_stmt_readonly(s);
    }
    return writing || (reading && active == 1) ? set | 1 : 0;
}

bool still_running(connection *c, int64_t changes_then) {
    return sqlite3_total_changes64(c->db) == changes_then || running_statement(c);
}

static bool among(const char *opcode, const char *spaced_list) {
    const char *at = spaced_list;
    size_t size = strlen(opcode);
    while (size && (at = strstr(at + 1, opcode)))
        if (at[-1] == ' ' && at[size] == ' ')
            return true;
    return false;
}

static bool names_a_map(const char *function) {
    return !sqlite3_strglob("gpumap_*", function) && sqlite3_strglob("gpumap_array(*", function) &&
           sqlite3_strglob("gpumap_hash(*", function);
}

/* Its triggers are listed too. Whatever cannot be read or recognised is taken as a threat. */
static threat judge(source *s, const char *sql, bool virtual) {
    enum { ADDRESS, OPCODE, P1, P2, P3, P4 };
    connection *c = s->c;
    sqlite3_stmt *program = sql_prepare(c, "EXPLAIN %s\n", sql);
    bool understood = false, writes = !source_is_table(s), repeats = false;
    int last_effect = -1, yields = 0, filters = 0;
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, OPCODE);
        int address = sqlite3_column_int(program, ADDRESS);
        int64_t p1 = sqlite3_column_int64(program, P1), p2 = sqlite3_column_int64(program, P2);
        understood |= among(opcode, " OpenWrite Clear VUpdate ");
        writes |= (among(opcode, " OpenWrite ") && p2 == s->tree.root) ||
                  (among(opcode, " Clear ") && p1 == s->tree.root) ||
                  (virtual && among(opcode, " VUpdate "));
        filters += among(opcode, " VFilter ") ||
                   (among(opcode, " Function ") && names_a_map(sql_text(c, program, P4)));
        /* It handles many rows if two places yield them, or a loop has an effect in it. */
        yields += among(opcode, " Yield ") && !p2;
        if (address == 0)
            last_effect = -1;
        if (among(opcode, " Yield Gosub Program Insert IdxInsert Delete IdxDelete VUpdate "
                          "RowSetAdd SorterInsert "))
            last_effect = address;
        repeats |=
            yields > 1 || (among(opcode, " Next Prev VNext SorterNext ") && p2 <= last_effect);
    }
    sqlite3_finalize(program);
    if (!ok(c) && c->error_code == SQLITE_ERROR)
        forget_failure(c);
    return understood ? (threat){writes && repeats, filters > 1} : (threat){true, true};
}

threat source_threat(source *s, bool virtual) {
    connection *c = s->c;
    threat all = {0};
    if (sqlite3_txn_state(c->db, source_is_table(s) ? s->schema : NULL) != SQLITE_TXN_WRITE)
        return all;
    for (sqlite3_stmt *writer = NULL; ok(c) && (writer = next_active(c, writer));) {
        if (!is_writing(c, writer))
            continue;
        const char *sql = sqlite3_sql(writer);
        if (!s->judged_sql || strcmp(sql, s->judged_sql) != 0) {
            sqlite3_free(s->judged_sql);
            s->judgement = judge(s, sql, virtual);
            s->judged_sql = ok(c) ? format(c, "%s", sql) : NULL;
        }
        all.writes |= s->judgement.writes;
        all.rereads |= s->judgement.rereads;
    }
    return all;
}

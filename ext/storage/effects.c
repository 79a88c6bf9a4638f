/*
 * SQLite cannot see a table that is named in a string, so it does not keep a statement from writing
 * what we are reading for it. Here we read the statement's program to see if it might.
 */
#include "table.h"

static bool names_a_map(const char *function) {
    return !sqlite3_strglob("gpumap_*", function) && sqlite3_strglob("gpumap_array(*", function) &&
           sqlite3_strglob("gpumap_hash(*", function);
}

/* Its triggers are listed too. A program that cannot be read or recognised may do anything. */
static effects read_program(call *c, const table *t, const char *sql, bool through_gpumap) {
    sqlite3_stmt *program =
        may_explain_write(c, sql, true) ? sql_prepare(c, "EXPLAIN %s\n", sql) : NULL;
    bool understood = false, writes = !has_pages(t), repeats = false;
    int last_effect = -1, yields = 0, filters = 0;
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        int address = sqlite3_column_int(program, EXPLAIN_ADDRESS);
        int64_t p1 = sqlite3_column_int64(program, EXPLAIN_P1),
                p2 = sqlite3_column_int64(program, EXPLAIN_P2);
        understood |= opcode_is(opcode, " OpenWrite Clear VUpdate ");
        writes |= (opcode_is(opcode, " OpenWrite ") && p2 == t->root) ||
                  (opcode_is(opcode, " Clear ") && p1 == t->root) ||
                  (through_gpumap && opcode_is(opcode, " VUpdate "));
        filters +=
            opcode_is(opcode, " VFilter ") ||
            (opcode_is(opcode, " Function ") && names_a_map(sql_text(c, program, EXPLAIN_P4)));
        /* It handles many rows if two places yield them, or a loop has an effect in it. */
        yields += opcode_is(opcode, " Yield ") && !p2;
        if (address == 0)
            last_effect = -1;
        if (opcode_is(opcode, " Yield Gosub Program Insert IdxInsert Delete IdxDelete VUpdate "
                              "RowSetAdd SorterInsert "))
            last_effect = address;
        repeats |=
            yields > 1 || (opcode_is(opcode, " Next Prev VNext SorterNext ") && p2 <= last_effect);
    }
    sqlite3_finalize(program);
    if (!ok(c) && c->error_code == SQLITE_ERROR)
        forget_failure(c);
    return (effects){.writes = !understood || (writes && repeats),
                     .rereads = !understood || filters > 1};
}

effects effects_on(call *c, table *t, bool through_gpumap) {
    effects all = {0};
    if (sqlite3_txn_state(c->db, has_pages(t) ? t->schema : NULL) != SQLITE_TXN_WRITE)
        return all;
    for (sqlite3_stmt *writer = NULL; ok(c) && (writer = next_running_writer(c->db, writer));) {
        const char *sql = sqlite3_sql(writer);
        if (!t->judged_sql || strcmp(sql, t->judged_sql) != 0) {
            sqlite3_free(t->judged_sql);
            t->judged = read_program(c, t, sql, through_gpumap);
            t->judged_sql = ok(c) ? format(c, "%s", sql) : NULL;
        }
        all.writes |= t->judged.writes;
        all.rereads |= t->judged.rereads;
    }
    return all;
}

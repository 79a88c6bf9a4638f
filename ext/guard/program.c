/* See program.h. */
#include "program.h"

#include "syntax/token.h"

enum { OPERAND_P5 = EXPLAIN_P4 + 1 };

program program_of(call *c, const char *sql) {
    program p = {0};
    const char *cursor = sql;
    /* Preparing a PRAGMA is enough for it to act. */
    if (!ok(c) || token_is(next_token(&cursor), "PRAGMA"))
        return p;
    const bool had_changes = sqlite3_changes(c->db);
    sqlite3_stmt *rows = sql_prepare(c, "EXPLAIN %s\n", sql);
    while (sql_row(c, rows) && grow(c, &p.each, p.count, sizeof *p.each)) {
        const char *p4 = sql_text(c, rows, EXPLAIN_P4);
        instruction *in = &p.each[p.count];
        *in = (instruction){.p1 = sqlite3_column_int(rows, EXPLAIN_P1),
                            .p2 = sqlite3_column_int(rows, EXPLAIN_P2),
                            .p3 = sqlite3_column_int(rows, EXPLAIN_P3),
                            .p4 = *p4 ? format(c, "%s", p4) : NULL,
                            .p5 = sqlite3_column_int(rows, OPERAND_P5)};
        strncpy(in->opcode, sql_text(c, rows, EXPLAIN_OPCODE), sizeof in->opcode - 1);
        p.own_count += sqlite3_column_int(rows, EXPLAIN_ADDRESS) == p.count++;
    }
    sqlite3_finalize(rows);
    if (!ok(c))
        program_free(&p);
    forget_rejection(c);
    /* To explain a write is to reset that count, and nothing can put it back. */
    for (int i = 0; had_changes && !sqlite3_changes(c->db) && i < p.count; i++)
        if (has_operand(&p.each[i], "changes(0)") && has_opcode(&p.each[i], "Function"))
            fail(c, "a write that reads this table cannot also call changes(), itself or in a "
                    "trigger; take that value first, and bind it");
    return p;
}

void program_free(program *p) {
    for (int i = 0; i < p->count; i++)
        sqlite3_free(p->each[i].p4);
    sqlite3_free(p->each);
    *p = (program){0};
}

bool is_on_table(const instruction *in, const sqlite3_vtab *table) {
    char name[32];
    return in && has_operand(in, sqlite3_snprintf(sizeof name, name, "vtab:%p", table));
}

const instruction *opening_of(const program *p, const instruction *before, int cursor_number) {
    for (const instruction *in = before; in > p->each;) {
        if ((--in)->p1 != cursor_number)
            continue;
        if (has_opcode(in, "OpenDup"))
            cursor_number = in->p2;
        else if (opcode_is(in->opcode, " VOpen OpenRead OpenWrite OpenEphemeral ReopenIdx "))
            return in;
    }
    return NULL;
}

bool writes_what_is_read(const instruction *write, const program *reader) {
    for (int i = 0; i < reader->count; i++) {
        const instruction *in = &reader->each[i];
        if (has_opcode(write, "VUpdate") ? has_opcode(in, "VOpen") && has_operand(in, write->p4)
                                         : opcode_is(in->opcode, " OpenRead ReopenIdx ") &&
                                               in->p2 == write->p2 && in->p3 == write->p3)
            return true;
    }
    return false;
}

bool is_write(const program *p, const instruction *in) {
    if (!opcode_is(in->opcode, " Insert IdxInsert Delete IdxDelete "))
        return has_opcode(in, "VUpdate");
    for (const instruction *other = p->each; other < in; other++)
        if (other->p1 == in->p1 && has_opcode(other, "OpenWrite"))
            return true;
    return false;
}

/* A group's or a window's results are worked out in a subroutine, which follows the loop that calls
 * it. */
static bool ends_subroutine_around(const program *p, const instruction *end, int address) {
    for (const instruction *in = p->each; in < p->each + address; in++)
        if (has_opcode(in, "Gosub") && in->p1 == end->p1 && in->p2 <= address)
            return true;
    return false;
}

/* The last instruction goes back to the start, and is no loop. */
static bool is_in_loop(const program *p, const sqlite3_vtab *table, const char *opcode) {
    int found = -1;
    for (int i = 0; i < p->own_count - 1; i++) {
        const instruction *in = &p->each[i];
        if (has_opcode(in, opcode) && is_on_table(opening_of(p, in + 1, in->p1), table))
            found = i;
        if (has_opcode(in, "Return")
                ? found > 0 && ends_subroutine_around(p, in, found)
                : in->p2 <= found && opcode_is(in->opcode, " Next Prev VNext SorterNext Goto "))
            return true;
    }
    return false;
}

static bool is_repeated(call *c, const sqlite3_vtab *table, const char *opcode) {
    bool repeats = false;
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(c->db, running));) {
        program p = program_of(c, sqlite3_sql(running));
        repeats |= is_in_loop(&p, table, opcode);
        program_free(&p);
    }
    return repeats;
}

bool is_read_by_subquery(call *c, const sqlite3_vtab *table) {
    return is_repeated(c, table, "VOpen");
}

bool is_read_in_loop(call *c, const sqlite3_vtab *table) {
    return is_repeated(c, table, "VFilter");
}

sqlite3_stmt *next_busy_statement(sqlite3 *db, sqlite3_stmt *after) {
    sqlite3_stmt *s = sqlite3_next_stmt(db, after);
    while (s && !(sqlite3_stmt_busy(s) && sqlite3_sql(s)))
        s = sqlite3_next_stmt(db, s);
    return s;
}

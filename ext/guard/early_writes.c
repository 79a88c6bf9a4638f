/* Looks for a path through the statement's program that writes a row before any call that would
 * have made gpumap read, and then comes to such a call. In an UPDATE, it also looks for a lookup
 * that is repeated after a write to what it reads. */
#include "early_writes.h"

#include "program.h"
#include "syntax/token.h"
#include "updated_columns.h"

/* Those that may go on at P2. */
static const char jumps[] =
    " DecrJumpZero ElseEq Eq Filter FkIfZero Found Ge Gosub Goto Gt IdxGE IdxGT IdxLE IdxLT If "
    "IfEmpty IfNoHope IfNot IfNotOpen IfNotZero IfNullRow IfPos IfSizeBetween IfSmaller Init "
    "InitCoroutine IsNull IsNullOrType IsType Jump Last Le Lt MustBeInt Ne Next NoConflict "
    "NotExists NotFound NotNull Prev Program Rewind RowSetRead RowSetTest SeekGE SeekGT SeekLE "
    "SeekLT SeekRowid SeekScan SequenceTest Sort SorterCompare SorterNext SorterSort VFilter "
    "VNext ";

/* Marks on an instruction, and on the register through which two routines pass control. */
enum { BEFORE_WRITE = 1, AFTER_WRITE = 2, IS_CALL = 4, MAY_BE_CALL = 8, IS_WRITE = 16 };
enum { ROW_ASKED_FOR = 1, ROW_GIVEN = 2, RETURNED = 4 };

typedef struct walk {
    const program *program;
    uint8_t *marks, *routines;
    int registers;
    int phase;       /* BEFORE_WRITE or AFTER_WRITE */
    int shared_mark; /* of the calls that make the read for all others, or 0 */
    int own_call;    /* the address of one more that counts, or 0 */
    bool is_delete;
    bool has_grown;
} walk;

/* ---- The writes and the calls ---- */

static bool has_conflict(const program *writer, const program *reader) {
    for (int i = 0; i < writer->own_count; i++)
        if (opcode_is(writer->each[i].opcode, " OpenWrite VUpdate ") &&
            writes_what_is_read(&writer->each[i], reader))
            return true;
    return false;
}

/* Whether an instruction is one of several ways to work out a value, as in CASE or coalesce. */
static bool is_one_alternative(const program *p, int address) {
    for (int i = 1; i < p->own_count; i++) {
        const instruction *in = &p->each[i];
        if (i == address + 1 ? has_opcode(in, "Goto") && in->p2 > i
                             : in->p2 == address + 1 && opcode_is(in->opcode, jumps))
            return true;
    }
    return false;
}

/* The string that a register is sure to be given, or NULL. */
static const char *literal_in(const program *p, int number) {
    const char *literal = NULL;
    for (int i = 0; i < p->own_count; i++) {
        if (p->each[i].p2 != number || !has_opcode(&p->each[i], "String8"))
            continue;
        if (literal || is_one_alternative(p, i))
            return NULL;
        literal = p->each[i].p4;
    }
    return literal;
}

static bool is_spelling_of(const char *literal, const char *name) {
    token last = {0};
    for (token t; (t = next_token(&literal)).kind != TOKEN_END;)
        last = t;
    return token_is_name(last) && token_names(last, name);
}

/* The mark for a call whose first `names` arguments may name a map and then a probe. */
static int mark_for_names(const program *p, int first_argument, int names, const char *name) {
    int mark = 0;
    for (int i = 0; i < names; i++) {
        const char *literal = literal_in(p, first_argument + i);
        if (literal && is_spelling_of(literal, name))
            return IS_CALL;
        mark |= literal ? 0 : MAY_BE_CALL;
    }
    return mark;
}

/* With `any`, a call counts whatever table it is for. */
static int mark_for_call(const program *p, const instruction *in, const first_read *read,
                         bool any) {
    static const struct {
        const char *opcode, *operand;
        int names;
    } calls[] = {{"VFilter", "bulk probe*", 2},        {"VFilter", "running totals*", 1},
                 {"Function", "gpumap_count(*", 2},    {"Function", "gpumap_all(*", 2},
                 {"Function", "gpumap_any(*", 2},      {"Function", "gpumap_none(*", 2},
                 {"Function", "gpumap_equal(*", 2},    {"Function", "gpumap_mask(*", 2},
                 {"Function", "gpumap_contains(*", 1}, {"Function", "gpumap_load(*", 1}};
    bool is_filter = has_opcode(in, "VFilter");
    if (is_filter && (any || is_on_table(opening_of(p, in, in->p1), read->table)))
        return IS_CALL;
    for (int i = 0; in->p4 && i < COUNT_OF(calls); i++)
        if (has_opcode(in, calls[i].opcode) && !sqlite3_strglob(calls[i].operand, in->p4))
            return any ? IS_CALL
                       : mark_for_names(p, is_filter ? in->p3 + 2 : in->p2, calls[i].names,
                                        read->name);
    return 0;
}

/* Returns whether any is sure to be one. Calls after the write are those of RETURNING or an upsert,
 * which are meant to see it. */
static bool mark_calls(walk *w, const first_read *read, bool any) {
    const program *p = w->program;
    bool has_call = false;
    for (int i = 0; i < p->own_count && !(w->marks[i] & IS_WRITE); i++) {
        if (!w->marks[i])
            w->marks[i] = mark_for_call(p, &p->each[i], read, any);
        has_call |= w->marks[i] & IS_CALL;
    }
    return has_call;
}

/* ---- The paths ---- */

static bool counts_as_call(const walk *w, int address) {
    return (address && address == w->own_call) || w->marks[address] & w->shared_mark;
}

static void add_mark(walk *w, uint8_t *marks, int mark) {
    w->has_grown |= !(*marks & mark);
    *marks |= mark;
}

static void go_to(walk *w, int address) {
    if (address > 0 && address < w->program->own_count)
        add_mark(w, &w->marks[address], w->phase);
}

/* Whether a row may be written between a Gosub and its Return. */
static bool may_write_in_subroutine(const walk *w, const instruction *gosub) {
    bool has_way_out = false;
    for (int i = gosub->p2; i < w->program->own_count; i++) {
        const instruction *in = &w->program->each[i];
        if (has_way_out && has_opcode(in, "Return") && in->p1 == gosub->p1)
            return true;
        has_way_out |= w->marks[i] & IS_WRITE || opcode_is(in->opcode, " Yield Gosub ");
    }
    return false;
}

/* A subquery's first use runs into its subroutine with no Gosub. P3 of the Return says so; in
 * SQLite 3.38, the Return's own address is put in its register. */
static bool may_fall_through(const program *p, int address) {
    const instruction *end = &p->each[address];
    for (const instruction *in = p->each; in < end; in++)
        if (in->p1 == address && in->p2 == end->p1 && has_opcode(in, "Integer"))
            return true;
    return end->p3;
}

/* A Yield asks for a row if it has somewhere to go at the end, and otherwise gives one. An
 * instruction that has passed control on gets it back only once the other routine has come that
 * far. */
static void follow_routine(walk *w, int address, bool is_reached) {
    const instruction *in = &w->program->each[address];
    uint8_t *routine = &w->routines[in->p1];
    bool asks = has_opcode(in, "Yield") && in->p2, gives = has_opcode(in, "Yield") && !in->p2;
    if (is_reached && !has_opcode(in, "Gosub"))
        add_mark(w, routine, asks ? ROW_ASKED_FOR : gives ? ROW_GIVEN : RETURNED);
    if ((gives && *routine & ROW_ASKED_FOR) || (asks && is_reached && *routine & ROW_GIVEN) ||
        (has_opcode(in, "Gosub") && *routine & RETURNED &&
         (is_reached || may_write_in_subroutine(w, in))) ||
        (has_opcode(in, "Return") && is_reached && may_fall_through(w->program, address)))
        go_to(w, address + 1);
    if (is_reached && ((asks && *routine & RETURNED) || has_opcode(in, "Gosub")))
        go_to(w, in->p2);
}

/* Once is taken never to jump, as it does only after what it guards has run. */
static void follow(walk *w, int address) {
    const instruction *in = &w->program->each[address];
    int marks = w->marks[address];
    if (!(marks & (BEFORE_WRITE | AFTER_WRITE)) || counts_as_call(w, address))
        return;
    if (opcode_is(in->opcode, " Yield Gosub Return EndCoroutine ")) {
        follow_routine(w, address, marks & w->phase);
    } else if (marks & w->phase) {
        if (opcode_is(in->opcode, jumps))
            go_to(w, in->p2);
        if (opcode_is(in->opcode, " InitCoroutine Jump "))
            go_to(w, in->p3);
        if (has_opcode(in, "Jump"))
            go_to(w, in->p1);
        if (!opcode_is(in->opcode, " Goto Init Jump Halt ") &&
            !(has_opcode(in, "InitCoroutine") && in->p2))
            go_to(w, address + 1);
    }
}

static void spread(walk *w, int phase) {
    memset(w->routines, 0, w->registers);
    w->phase = phase;
    do {
        w->has_grown = false;
        for (int i = 0; i < w->program->own_count; i++)
            follow(w, i);
    } while (w->has_grown);
}

/* SQLite treats a DELETE's subqueries alike whatever table they read, so only a function differs.
 */
static bool calls_late(walk *w) {
    int count = w->program->own_count;
    for (int i = 0; i < count; i++)
        w->marks[i] &= ~(BEFORE_WRITE | AFTER_WRITE);
    w->marks[0] |= BEFORE_WRITE;
    spread(w, BEFORE_WRITE);
    for (int i = 0; i < count; i++)
        if (w->marks[i] & IS_WRITE && w->marks[i] & BEFORE_WRITE)
            w->marks[i] |= AFTER_WRITE;
    spread(w, AFTER_WRITE);
    for (int i = 0; i < count; i++)
        if (counts_as_call(w, i) && w->marks[i] & AFTER_WRITE &&
            (!w->is_delete || has_opcode(&w->program->each[i], "Function")))
            return true;
    return false;
}

/* Marks the writes. Free the marks, which are NULL after a failure. */
static walk start_walk(call *c, const program *p) {
    walk w = {.program = p, .registers = 1};
    for (int i = 0; i < p->own_count; i++)
        if (opcode_is(p->each[i].opcode, " Yield Gosub Return EndCoroutine "))
            w.registers = (int)gm_max(w.registers, p->each[i].p1 + 1);
    if (!(w.marks = allocate(c, p->own_count + w.registers)))
        return w;
    w.routines = w.marks + p->own_count;
    for (int i = 0; i < p->own_count; i++)
        w.marks[i] = is_write(p, &p->each[i]) ? IS_WRITE : 0;
    return w;
}

static bool may_write_early(call *c, const program *p, const first_read *read, bool is_delete) {
    walk w = start_walk(c, p);
    if (!w.marks)
        return false;
    w.shared_mark = read->is_for_one_cursor ? 0 : IS_CALL;
    w.is_delete = is_delete;
    /* Inside a statement of ours, the read is on behalf of some other table. */
    if (!mark_calls(&w, read, false) && c->connection->depth)
        mark_calls(&w, read, true);
    bool is_late = calls_late(&w);
    /* A call that may be for another table, or another cursor, must be in time by itself. */
    while (!is_late && ++w.own_call < p->own_count)
        is_late = w.marks[w.own_call] & (IS_CALL | MAY_BE_CALL) & ~w.shared_mark && calls_late(&w);
    sqlite3_free(w.marks);
    return is_late;
}

static void check_insert_or_delete(call *c, const program *writer, const first_read *read,
                                   bool is_delete) {
    char *select = format(c, "SELECT * FROM %s", read->from);
    program reader = program_of(c, select);
    if (has_conflict(writer, &reader) && may_write_early(c, writer, read, is_delete))
        fail(c,
             "the statement may change the rows of %s before it first reads them; find all the "
             "rows to write in a MATERIALIZED common table",
             read->name);
    program_free(&reader);
    sqlite3_free(select);
}

/* ---- An UPDATE ---- */

static bool is_run_once(const program *p, int address) {
    for (int i = 0; i < address; i++)
        if (has_opcode(&p->each[i], "Once") && p->each[i].p2 > address)
            return true;
    return false;
}

/* Whether a lookup may follow a write, and be given rows that were taken before it. With `any`, one
 * in any table counts. */
static bool looks_up_after_write(call *c, const program *p, const first_read *read, bool any) {
    walk w = start_walk(c, p);
    if (!w.marks)
        return false;
    int calls = 0;
    for (int i = 0; i < p->own_count; i++)
        w.marks[i] |= has_opcode(&p->each[i], "Program") ? IS_WRITE : 0;
    for (int i = 0; i < p->own_count && !(w.marks[i] & IS_WRITE); i++) {
        const instruction *in = &p->each[i];
        calls += mark_for_call(p, in, read, any) != 0;
        if (has_opcode(in, "VFilter") &&
            (any || is_on_table(opening_of(p, in, in->p1), read->table)))
            w.marks[i] = IS_CALL;
    }
    bool is_late = false;
    for (int i = 0; i < p->own_count && !is_late; i++) {
        if (!(w.marks[i] & IS_CALL))
            continue;
        w.own_call = is_run_once(p, i) ? i : 0;
        if (w.own_call && (read->is_for_one_cursor || calls == 1))
            continue;
        calls_late(&w);
        is_late = w.marks[i] & AFTER_WRITE;
    }
    sqlite3_free(w.marks);
    return is_late;
}

static bool uses_column(const program *p, const sqlite3_vtab *table, int column_number) {
    for (int i = 0; i < p->own_count; i++) {
        const instruction *in = &p->each[i];
        if (has_opcode(in, "VColumn") && in->p2 == column_number &&
            is_on_table(opening_of(p, in, in->p1), table))
            return true;
    }
    return false;
}

/* The program that reads only those of the table's columns that the UPDATE uses. */
static program reader_for(call *c, const program *update, const first_read *read, bool uses_all) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (int i = 0; i < read->width; i++)
        sqlite3_str_appendf(sql, i ? ", c%d" : "WITH \"gpumap read\"(c%d", i);
    sqlite3_str_appendf(sql, ") AS (%s\n) SELECT 1", read->select);
    for (int i = 0; i < read->width; i++)
        if (uses_all || (!i && read->has_key) || uses_column(update, read->table, i))
            sqlite3_str_appendf(sql, ", c%d", i);
    sqlite3_str_appendall(sql, " FROM \"gpumap read\"");
    char *text = finish_text(c, sql);
    program reader = program_of(c, text);
    sqlite3_free(text);
    return reader;
}

static void fail_for_update(call *c, const char *name) {
    fail(c,
         "the UPDATE may change what it later reads from %s, which would not show that; read "
         "an ordinary table, or use UPDATE ... FROM for the old values",
         name);
}

bool check_update_of_stored(call *c, const sqlite3_vtab *table, const char *name) {
    for (sqlite3_stmt *s = NULL; ok(c) && (s = next_running_writer(c->db, s));) {
        program writer = program_of(c, sqlite3_sql(s));
        if (update_rereads_virtual_table(&writer, table))
            fail_for_update(c, name);
        program_free(&writer);
    }
    return ok(c);
}

/* Inside a statement of ours, the read is on behalf of some other table. */
static void check_update(call *c, const program *update, const char *after_update,
                         const first_read *read) {
    bool is_for_other = c->connection->depth;
    if (!looks_up_after_write(c, update, read, is_for_other))
        return;
    program reader = reader_for(c, update, read, is_for_other);
    if (!reader.count || update_changes_what_is_read(c, after_update, update, &reader))
        fail_for_update(c, read->name);
    program_free(&reader);
}

/* INTO, DELETE or UPDATE. */
static token kind_of_write(const char *sql) {
    token t = next_token(&sql);
    while (t.kind != TOKEN_END && !token_is(t, "INTO") && !token_is(t, "DELETE") &&
           !token_is(t, "UPDATE"))
        t = next_token(&sql);
    return t;
}

bool check_no_early_write(call *c, first_read read) {
    for (sqlite3_stmt *s = NULL; ok(c) && (s = next_running_writer(c->db, s));) {
        token kind = kind_of_write(sqlite3_sql(s));
        if (token_is(kind, "UPDATE") && !read.select)
            continue;
        program writer = program_of(c, sqlite3_sql(s));
        if (token_is(kind, "UPDATE"))
            check_update(c, &writer, kind.text + kind.size, &read);
        else
            check_insert_or_delete(c, &writer, &read, token_is(kind, "DELETE"));
        program_free(&writer);
    }
    return ok(c);
}

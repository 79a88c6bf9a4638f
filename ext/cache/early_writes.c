/* Looks for a path through the statement's program that writes a row before any call that would
 * have made gpumap read, and then comes to such a call. */
#include "early_writes.h"

#include "program.h"
#include "query/token.h"

/* Those that may go on at P2. */
static const char jumps[] =
    " DecrJumpZero ElseEq Eq Filter FkIfZero Found Ge Gosub Goto Gt IdxGE IdxGT IdxLE IdxLT If "
    "IfEmpty IfNoHope IfNot IfNotOpen IfNotZero IfNullRow IfPos IfSizeBetween IfSmaller Init "
    "InitCoroutine IsNull IsNullOrType IsType Jump Last Le Lt MustBeInt Ne Next NoConflict "
    "NotExists NotFound NotNull Prev Program Rewind RowSetRead RowSetTest SeekGE SeekGT SeekLE "
    "SeekLT SeekRowid SeekScan SequenceTest Sort SorterCompare SorterNext SorterSort VFilter "
    "VNext ";

/* Marks on an instruction, and on the register through which two routines pass control. */
enum { BEFORE_WRITE = 1, AFTER_WRITE = 2, IS_CALL = 4, IS_WRITE = 8 };
enum { ROW_ASKED_FOR = 1, ROW_GIVEN = 2, RETURNED = 4 };

typedef struct walk {
    const program *program;
    uint8_t *marks, *routines;
    int registers;
    int phase;     /* BEFORE_WRITE or AFTER_WRITE */
    int only_call; /* the address of the one that counts, or 0 if all do */
    bool is_delete;
    bool has_grown;
} walk;

/* ---- The writes and the calls ---- */

static bool writes_what_is_read(const instruction *write, const program *reader) {
    for (int i = 0; i < reader->count; i++) {
        const instruction *in = &reader->each[i];
        if (has_opcode(write, "VUpdate") ? has_opcode(in, "VOpen") && has_operand(in, write->p4)
                                         : opcode_is(in->opcode, " OpenRead ReopenIdx ") &&
                                               in->p2 == write->p2 && in->p3 == write->p3)
            return true;
    }
    return false;
}

static bool has_conflict(const program *writer, const program *reader) {
    for (int i = 0; i < writer->own_count; i++)
        if (opcode_is(writer->each[i].opcode, " OpenWrite VUpdate ") &&
            writes_what_is_read(&writer->each[i], reader))
            return true;
    return false;
}

static bool is_write(const program *p, const instruction *in) {
    if (!opcode_is(in->opcode, " Insert IdxInsert Delete IdxDelete "))
        return has_opcode(in, "VUpdate");
    for (const instruction *other = p->each; other < in; other++)
        if (other->p1 == in->p1 && has_opcode(other, "OpenWrite"))
            return true;
    return false;
}

/* The string that is put in a register, or NULL. */
static const char *literal_in(const program *p, int number) {
    for (int i = 0; i < p->own_count; i++)
        if (p->each[i].p2 == number && has_opcode(&p->each[i], "String8"))
            return p->each[i].p4;
    return NULL;
}

static bool is_spelling_of(const char *literal, const char *name) {
    token last = {0};
    for (token t; (t = next_token(&literal)).kind != TOKEN_END;)
        last = t;
    return token_is_name(last) && token_names(last, name);
}

/* A function's first two arguments may be the names of a map and a probe. */
static bool may_name(const program *p, int first_argument, const char *name) {
    const char *map = literal_in(p, first_argument), *probe = literal_in(p, first_argument + 1);
    return !map || is_spelling_of(map, name) || (probe && is_spelling_of(probe, name));
}

/* With `any`, a call counts whatever table it is for. */
static bool is_call(const program *p, const instruction *in, const first_read *read, bool any) {
    static const char *const functions[] = {"gpumap_count(*",    "gpumap_all(*",   "gpumap_any(*",
                                            "gpumap_none(*",     "gpumap_equal(*", "gpumap_mask(*",
                                            "gpumap_contains(*", "gpumap_load(*"};
    if (has_opcode(in, "VFilter"))
        return any || is_on_table(opening_of(p, in, in->p1), read->table) ||
               (in->p4 &&
                (!sqlite3_strglob("bulk probe*", in->p4) ||
                 !sqlite3_strglob("running totals*", in->p4)) &&
                may_name(p, in->p3 + 2, read->name));
    for (int i = 0; has_opcode(in, "Function") && i < COUNT_OF(functions); i++)
        if (!sqlite3_strglob(functions[i], in->p4))
            return any || may_name(p, in->p2, read->name);
    return false;
}

/* Calls after the write are those of RETURNING or an upsert, which are meant to see it. */
static bool mark_calls(walk *w, const first_read *read, bool any) {
    const program *p = w->program;
    bool has_call = false;
    for (int i = 0; i < p->own_count && !(w->marks[i] & IS_WRITE); i++)
        if (is_call(p, &p->each[i], read, any)) {
            w->marks[i] |= IS_CALL;
            has_call = true;
        }
    return has_call;
}

/* ---- The paths ---- */

static bool counts_as_call(const walk *w, int address) {
    return w->only_call ? address == w->only_call : w->marks[address] & IS_CALL;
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
        (has_opcode(in, "Return") && is_reached && in->p3))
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
        w->marks[i] &= IS_CALL | IS_WRITE;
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

static bool may_write_early(call *c, const program *p, const first_read *read, bool is_delete) {
    walk w = {.program = p, .is_delete = is_delete, .registers = 1};
    for (int i = 0; i < p->own_count; i++)
        if (opcode_is(p->each[i].opcode, " Yield Gosub Return EndCoroutine "))
            w.registers = (int)gm_max(w.registers, p->each[i].p1 + 1);
    if (!(w.marks = allocate(c, p->own_count + w.registers)))
        return false;
    w.routines = w.marks + p->own_count;
    for (int i = 0; i < p->own_count; i++)
        w.marks[i] = is_write(p, &p->each[i]) ? IS_WRITE : 0;
    /* Inside a statement of ours, the read is on behalf of some other table. */
    bool has_call =
        mark_calls(&w, read, false) || (c->connection->depth && mark_calls(&w, read, true));
    bool is_late = has_call && !read->is_for_one_cursor && calls_late(&w);
    while (read->is_for_one_cursor && !is_late && ++w.only_call < p->own_count)
        is_late = w.marks[w.only_call] & IS_CALL && calls_late(&w);
    sqlite3_free(w.marks);
    return is_late;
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
        /* An UPDATE's subqueries may see its own changes in SQLite too. */
        if (token_is(kind, "UPDATE"))
            continue;
        char *select = format(c, "SELECT * FROM %s", read.from);
        program reader = program_of(c, select), writer = program_of(c, sqlite3_sql(s));
        if (has_conflict(&writer, &reader) &&
            may_write_early(c, &writer, &read, token_is(kind, "DELETE")))
            fail(c,
                 "the statement may change the rows of %s before it first reads them; find all the "
                 "rows to write in a MATERIALIZED common table",
                 read.name);
        program_free(&reader);
        program_free(&writer);
        sqlite3_free(select);
    }
    return ok(c);
}

/* See updated_columns.h. */
#include "updated_columns.h"

#include "storage/table.h"
#include "syntax/token.h"

/* `cursor` follows the word UPDATE. */
static table *open_target(call *c, const char *cursor) {
    token name = next_token(&cursor);
    if (token_is(name, "OR")) {
        next_token(&cursor);
        name = next_token(&cursor);
    }
    char *schema = NULL;
    if (token_is(next_token(&cursor), ".")) {
        schema = token_text(c, name);
        name = next_token(&cursor);
    }
    char *text = token_text(c, name);
    table *t = ok(c) ? table_open(c, schema, text, NULL) : NULL;
    sqlite3_free(schema);
    sqlite3_free(text);
    return t;
}

static bool is_assigned(const char *cursor, const char *column_name) {
    bool is_left_side = false;
    int depth = 0;
    for (token t;
         (t = next_token(&cursor)).kind != TOKEN_END && (depth || !token_is(t, "WHERE"));) {
        depth += token_is(t, "(") - token_is(t, ")");
        if (is_left_side && token_is_name(t) && token_names(t, column_name))
            return true;
        if (!depth && (token_is(t, "SET") || token_is(t, ",") || token_is(t, "=")))
            is_left_side = !token_is(t, "=");
    }
    return false;
}

static bool reads_position(const program *reader, const instruction *write_opening, int position) {
    for (int i = 0; i < reader->count; i++) {
        const instruction *in = &reader->each[i];
        const instruction *opening =
            has_opcode(in, "Column") && in->p2 == position ? opening_of(reader, in, in->p1) : NULL;
        if (opening && opening->p2 == write_opening->p2 && opening->p3 == write_opening->p3)
            return true;
    }
    return false;
}

/* Whether putting a row into a b-tree that is read may change what is read there. */
static bool sets_what_is_read(call *c, const char *after_update, const instruction *opening,
                              const program *reader) {
    enum { HIDDEN = 6 }; /* which a generated column is */
    table *t = open_target(c, after_update);
    if (!t)
        return false;
    bool sets = t->root != (uint32_t)opening->p2;
    sqlite3_stmt *columns = sql_pragma(c, t->schema, "table_xinfo", t->name);
    for (int i = 0; !sets && sql_row(c, columns) && i < t->column_count; i++)
        sets = (sqlite3_column_int(columns, HIDDEN) ||
                is_assigned(after_update, t->columns[i].name)) &&
               reads_position(reader, opening, t->columns[i].position);
    sqlite3_finalize(columns);
    table_close(t);
    return sets;
}

bool update_changes_what_is_read(call *c, const char *after_update, const program *update,
                                 const program *reader) {
    enum { ONLY_FOR_HOOK = 0x40 }; /* in P2 of a Delete */
    for (int i = 0; i < update->count; i++) {
        const instruction *in = &update->each[i];
        if (i >= update->own_count) {
            instruction cleared = {.p2 = in->p1, .p3 = in->p2};
            if (has_opcode(in, "Clear") ? writes_what_is_read(&cleared, reader)
                                        : opcode_is(in->opcode, " OpenWrite VUpdate ") &&
                                              writes_what_is_read(in, reader))
                return true;
            continue;
        }
        if (!is_write(update, in) || has_opcode(in, "VUpdate") ||
            (has_opcode(in, "Delete") && in->p2 & ONLY_FOR_HOOK))
            continue;
        const instruction *opening = opening_of(update, in, in->p1);
        if (writes_what_is_read(opening, reader) &&
            (opcode_is(in->opcode, " Delete IdxDelete ") ||
             sets_what_is_read(c, after_update, opening, reader)))
            return true;
    }
    return false;
}

/* ---- An UPDATE of a virtual table, which finds all its new rows before it writes any ---- */

/* The loop that finds them. Jumps are counted from `first`, as a trigger has its own addresses. */
typedef struct row_loop {
    const instruction *first, *filter, *next;
} row_loop;

static bool is_unchanged(const row_loop *loop, int column_number) {
    enum { NO_CHANGE = 1 }; /* in P5 of a VColumn */
    for (const instruction *in = loop->filter; in < loop->next; in++)
        if (has_opcode(in, "VColumn") && in->p1 == loop->next->p1 && in->p2 == column_number &&
            in->p5 & NO_CHANGE)
            return true;
    return false;
}

/* A new key may also remove another row. */
static bool reads_changed_column(const row_loop *loop, const instruction *opening) {
    for (const instruction *in = opening; in < loop->next; in++)
        if (has_opcode(in, "VColumn") && in->p1 == opening->p1 && !is_unchanged(loop, in->p2))
            return true;
    return !is_unchanged(loop, 0);
}

/* From 3.45, SQLite tests a WHERE that has a subquery for all rows before it changes any. */
static bool precedes_changes(const row_loop *loop, const instruction *opening) {
    for (const instruction *in = loop->filter; in < opening; in++)
        if (has_opcode(in, "Once") && loop->first + in->p2 > opening)
            return true;
    for (const instruction *in = opening; in < loop->next; in++)
        if (opcode_is(in->opcode,
                      " If IfNot Eq Ne Lt Le Gt Ge IsNull NotNull Found NotFound Goto ") &&
            loop->first + in->p2 == loop->next)
            return sqlite3_libversion_number() >= 3045000;
    return false;
}

static bool loop_rereads(const row_loop *loop, const sqlite3_vtab *own) {
    if (has_operand(loop->filter, "key lookup") || has_operand(loop->filter, "rowid lookup"))
        return false;
    for (const instruction *in = loop->filter; in < loop->next; in++)
        if (has_opcode(in, "VOpen") && is_on_table(in, own) && !precedes_changes(loop, in) &&
            reads_changed_column(loop, in))
            return true;
    return false;
}

bool update_rereads_virtual_table(const program *p, const sqlite3_vtab *own) {
    row_loop loop = {0};
    for (int i = 0; i < p->count; i++) {
        const instruction *in = &p->each[i];
        if (has_opcode(in, "Init"))
            loop = (row_loop){.first = in};
        if (has_opcode(in, "VNext") && loop.first && is_on_table(opening_of(p, in, in->p1), own)) {
            loop.filter = loop.first + in->p2 - 1;
            loop.next = in;
        }
        /* An INSERT's has a P1, and a DELETE's has one argument. */
        if (has_opcode(in, "VUpdate") && is_on_table(in, own) && !in->p1 && in->p2 > 1 &&
            loop.next && loop_rereads(&loop, own))
            return true;
    }
    return false;
}

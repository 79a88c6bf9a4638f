/* Statements' programs, as EXPLAIN lists them. They show what SQLite does not tell a virtual table.
 */
#ifndef GPUMAP_PROGRAM_H
#define GPUMAP_PROGRAM_H

#include "db/statement.h"

typedef struct instruction {
    char opcode[20];
    int p1, p2, p3, p5;
    char *p4; /* NULL if it has none */
} instruction;

/* The statement's own instructions come first, at their addresses, and then its triggers'. */
typedef struct program {
    instruction *each;
    int own_count, count;
} program;

/* It is empty, with no failure, if SQLite rejects the text. Free it even after a failure. */
program program_of(call *c, const char *sql);
void program_free(program *p);

static inline bool has_opcode(const instruction *in, const char *opcode) {
    return !strcmp(in->opcode, opcode);
}

static inline bool has_operand(const instruction *in, const char *p4) {
    return in->p4 && !strcmp(in->p4, p4);
}

/* Whether it is a VOpen or a VUpdate of this virtual table. */
bool is_on_table(const instruction *in, const sqlite3_vtab *table);

/* The latest instruction before this one that opens a cursor; or NULL. */
const instruction *opening_of(const program *p, const instruction *before, int cursor_number);

/* Whether it adds or removes a row of a table or an index, and not of a temporary b-tree. */
bool is_write(const program *p, const instruction *in);

/* Whether the reader opens what an OpenWrite or a VUpdate writes. */
bool writes_what_is_read(const instruction *write, const program *reader);

/* Whether a running statement opens a virtual table inside a loop, as it does for a subquery. */
bool is_read_by_subquery(call *c, const sqlite3_vtab *table);

/* Whether one starts on its rows inside a loop: there, or as the inner side of a join. */
bool is_read_in_loop(call *c, const sqlite3_vtab *table);

/* The next statement that has begun and not ended, after this one or NULL. Ours are among them, as
 * they may be reading a view. */
sqlite3_stmt *next_busy_statement(sqlite3 *db, sqlite3_stmt *after);

#endif

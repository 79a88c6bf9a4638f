/*
 * The rows of an answer that SQLite would have given one at a time. They come in up to three parts:
 *
 *   1. SQLite's own first few, so that a program that wants no more does not wait for them all.
 *   2. gpumap's, less as many as have been given.
 *   3. SQLite's again, if a write is announced (promise.h). Just before the write its statement
 *      catches up, by passing the rows that it has missed. That leaves its cursors where they would
 *      have been, so it sees the write just as it would have.
 */
#ifndef GPUMAP_STREAMING_H
#define GPUMAP_STREAMING_H

#include "execute/execute.h"

/* For anyone who traces: it follows the SELECT, in place of GIVES_WAY_MARK. */
#define STREAMING_MARK "/* streamed */"

typedef struct streaming streaming;

/* For a query whose execution is open, and SQLite's statement for it, which has not begun. That
 * and the call must last until it is closed. It fails if gpumap may not find the rows ahead. */
streaming *streaming_open(call *c, execution *x, const bound_block *first, sqlite3_stmt *by_sqlite);
void streaming_close(streaming *s); /* takes NULL */

/* Whether it is time to find the rows. If so, it must next be offered them, or NULL for none. */
bool streaming_wants_rows(call *c, streaming *s);
void streaming_offer(call *c, streaming *s, const execution *x, const loaded_rows *rows);

/* Moves to the next row. The second says whether that is among those offered, or else SQLite's. */
bool streaming_next(call *c, streaming *s);
bool streaming_uses_rows(const streaming *s);

/* Says in the trace that SQLite gives the rest. */
void trace_giving_way(call *c);

#endif

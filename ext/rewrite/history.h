/*
 * What a connection has learnt of its statements, so that those that are best left alone cost next
 * to nothing. Leaving text alone is always right, so nothing here can change an answer.
 *
 * A form (syntax/form.h) that was left alone is left alone again with no look at it, until there is
 * a reason for one.
 *
 * gpumap does not see such a statement run. But programs mostly run a statement before they prepare
 * the next, so all that the connection did in between is taken for its work. That may be too much,
 * which only brings another look.
 */
#ifndef GPUMAP_HISTORY_H
#define GPUMAP_HISTORY_H

#include "db/call.h"

typedef enum advice {
    LEAVE_ALONE,
    LOOK,
    LOOK_AS_SLOW, /* SQLite has proved slow at it, whatever its plan suggests */
} advice;

/* For the statement that the connection is about to run. It never fails. After a look, the caller
 * gives the outcome. */
advice history_advise(connection *owner, const char *sql);

typedef enum outcome {
    REWRITTEN,
    LEFT_FOR_ITS_SIZE, /* its tables or its rows were found to be few */
    LEFT_FOR_GOOD,     /* or until the schema changes */
} outcome;

void history_note(connection *owner, outcome what);

/* For a caller that keeps text from one run to the next, and can time it. Takes how long the last
 * run took, just before the next. Returns whether to have the statement rewritten afresh. */
bool history_take_time(connection *owner, const char *sql, bool is_rewritten, double ms);

/* Forgets all, and frees its memory. */
void history_clear(connection *owner);

#endif

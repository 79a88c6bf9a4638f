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
    LOOK_AS_SLOW,   /* SQLite has proved slow at it, whatever its plan suggests */
    LOOK_AT_VALUES, /* as it has, but perhaps with other values of its parameters than it now has */
} advice;

/* What the history knows a statement by. It is never 0. */
uint64_t history_form(const char *sql);

/* Whether such a statement may change the schema, and so has the history forgotten. */
bool history_is_changed_by(uint64_t digest);

/* For the statement that the connection is about to run. It never fails. After a look, the caller
 * gives the outcome. Unless `rewrite` is auto, the advice is always to look. */
advice history_advise(connection *owner, uint64_t digest);

typedef enum outcome {
    REWRITTEN,
    LEFT_FOR_ITS_SIZE, /* its tables or its rows were found to be few */
    LEFT_FOR_GOOD,     /* or until the schema changes */
} outcome;

void history_note(connection *owner, outcome what);

enum { SLOW_MS = 5 }; /* the history has no use for a shorter time of SQLite's */

typedef enum run_kind {
    RUN_AS_GIVEN,
    RUN_REWRITTEN,
    RUN_WITH_PARAMETERS /* and rewritten */
} run_kind;

/* For a caller that keeps a statement from one run to the next, and can time it. Takes how long a
 * run took, before any other rewritten text has run. Returns whether to ask about it afresh. */
bool history_take_time(connection *owner, uint64_t digest, run_kind kind, double ms);

/* Forgets all, and frees its memory. */
void history_clear(connection *owner);

#endif

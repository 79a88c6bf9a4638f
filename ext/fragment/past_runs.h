/*
 * What a connection remembers of the queries that it has been handed whole, so that it does not
 * lose time in the same way twice. Either may run any query, so nothing here can change an answer.
 */
#ifndef GPUMAP_PAST_RUNS_H
#define GPUMAP_PAST_RUNS_H

#include "db/call.h"

/* ---- Queries that were given back ---- */

/* One is not tried for a few runs, and then for twice as many. This counts a run, and if it is one
 * of those, says whether SQLite was thought quick at it. */
bool was_given_back_lately(connection *owner, const char *sql, bool *was_quick);
void note_outcome(connection *owner, const char *sql, bool was_given_back, bool was_quick);

/* ---- Who won ----
 *
 * A guess at SQLite's time may be far out. So if gpumap's own time comes near that, SQLite is given
 * one run, and the quicker of the two has the rest. Each time is kept as a multiple of the guess
 * for its run, and so holds for a query of the same form with other constants. */

typedef enum turn_to_run { OWN_TURN, SQLITES_TURN, SQLITES_TIMED_TURN } turn_to_run;

turn_to_run whose_turn(connection *owner, const char *sql);
bool is_warming(connection *owner, const char *sql); /* gpumap has had it once or twice */
long blocks_read_from_disk(void);                    /* by the process, so far */
void note_own_time(connection *owner, const char *sql, double ms, double guess_ms, bool read_disk);
void note_sqlites_time(connection *owner, const char *sql, double ms, double guess_ms);

#endif

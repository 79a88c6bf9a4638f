/* See past_runs.h. */
#include "past_runs.h"

#include <math.h>
#include <sys/resource.h>

#include "db/convert.h"
#include "syntax/form.h"

/* ---- Queries that were given back ---- */

static struct given_back *record_of(connection *owner, const char *sql) {
    const uint64_t digest = digest_value(0, text_value(sql));
    struct given_back *record = &owner->given_back[digest % COUNT_OF(owner->given_back)];
    if (record->digest != digest)
        *record = (struct given_back){.digest = digest};
    return record;
}

bool was_given_back_lately(connection *owner, const char *sql, bool *was_quick) {
    struct given_back *record = record_of(owner, sql);
    if (!gm_prefers("SQLite for a query that it was given lately", record->runs_left))
        return false;
    record->runs_left -= record->runs_left > 0;
    *was_quick = record->was_quick;
    return true;
}

void note_outcome(connection *owner, const char *sql, bool was_given_back, bool was_quick) {
    enum { FIRST_RUNS = 4, MOST_RUNS = 256 };
    struct given_back *record = record_of(owner, sql);
    record->was_quick = was_quick;
    record->runs_left = record->runs =
        was_given_back ? (int)gm_min(gm_max(2L * record->runs, FIRST_RUNS), MOST_RUNS) : 0;
}

/* ---- Who won ---- */

/* Until it has had so many runs, gpumap may yet become twice as quick, as columns become resident.
 * A shorter time says more of the machine than of the query. */
enum { WARMING_RUNS = 3, LEAST_MS = 10, MOST_SQLITES_RUNS = 256 };

/* Above this share of the guess, SQLite is timed. That run may be far the slower, so a slight doubt
 * waits until there have been many others. */
static double doubtful_share(int runs) {
    enum { MANY_RUNS = 16 };
    return runs < MANY_RUNS ? 0.8 : 0.3;
}

static struct form_times *times_of(connection *owner, const char *sql) {
    const uint64_t digest = digest_of_form(sql);
    struct form_times *t = &owner->form_times[(digest >> 1) % COUNT_OF(owner->form_times)];
    if (t->digest != digest || t->sqlites_runs == MOST_SQLITES_RUNS)
        *t = (struct form_times){.digest = digest};
    return t;
}

/* A timed run may never be finished, and then the guess stands. */
turn_to_run whose_turn(connection *owner, const char *sql) {
    struct form_times *t = times_of(owner, sql);
    const double own = t->own_runs < WARMING_RUNS ? t->own / 2 : t->own;
    const bool is_timed = !t->sqlites_runs;
    if (!gm_prefers("SQLite for a query that it may be the quicker at",
                    own > (is_timed ? doubtful_share(t->own_runs) : t->sqlite)))
        return OWN_TURN;
    t->sqlite = is_timed ? 1 : t->sqlite;
    t->sqlites_runs++;
    return is_timed ? SQLITES_TIMED_TURN : SQLITES_TURN;
}

bool is_warming(connection *owner, const char *sql) {
    const int runs = times_of(owner, sql)->own_runs;
    return runs && runs < WARMING_RUNS;
}

long blocks_read_from_disk(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_inblock;
}

/* A first run that brought the file from the disk says nothing of the next. One slow run may have
 * loaded columns. One quick run may have had a high guess, so that is forgotten by degrees. */
void note_own_time(connection *owner, const char *sql, double ms, double guess_ms, bool read_disk) {
    struct form_times *t = times_of(owner, sql);
    const double share = ms < LEAST_MS ? 0 : ms / guess_ms;
    if (!t->own_runs++ && read_disk)
        return;
    t->own = t->has_own ? fmin(1.1 * t->own, share) : share;
    t->has_own = true;
}

void note_sqlites_time(connection *owner, const char *sql, double ms, double guess_ms) {
    times_of(owner, sql)->sqlite = ms / guess_ms;
}

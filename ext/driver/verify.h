/* What the files of --verify share. verify.c says how it works. */
#ifndef GPUMAP_VERIFY_H
#define GPUMAP_VERIFY_H

#include "driver.h"
#include "run_digest.h"

enum { OWN, SQLITES }; /* the two ways of running a statement */

typedef struct comparison_of_runs {
    /* The first of these to be found stands, and the rewritten statement then goes no further. */
    const char *why_uncompared;
    char difference[160];

    variation variation;
    program program;
    uint64_t version;      /* of others' commits, before either run */
    saved_error own_error; /* or the code of the rewritten statement's last step */
    int busy_timeout;      /* the program's, which is only for SQLite's run */
    long long row_count;

    /* Of a read, its last row. Of a write, all its rows and its counts; and what it has stored. */
    run_digest rows[2], tables[2];
} comparison_of_runs;

static inline bool is_success(int code) {
    return code == SQLITE_ROW || code == SQLITE_DONE;
}

/* ---- verdicts.c ---- */

void leave_uncompared(comparison_of_runs *v, const char *why);
/* Takes whether the two are `surely` apart, by more than the rounding of a sum could make them. */
void note_difference(tracked *t, bool surely, const char *format, ...);

/* Notes what the codes of the last two steps show. Returns whether both succeeded. */
bool compare_codes(tracked *t, const saved_error *sqlites);

/* Each steps and times one of the two. The second returns its error, or else only its code. */
int step_own_way(tracked *t);
saved_error step_sqlites_way(tracked *t, int *code);

/* ---- verify_writes.c ---- */

/* Steps a write. It returns the code for the program, and gives the error that goes with that. */
int step_write(call *c, tracked *t, saved_error *sqlites);

#endif

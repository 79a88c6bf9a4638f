/* Digests of what a run has given or stored, by which --verify compares it with another. */
#ifndef GPUMAP_RUN_DIGEST_H
#define GPUMAP_RUN_DIGEST_H

#include "db/convert.h"
#include "guard/program.h"

/* It starts as zeros, but for the first. Clear it after use. */
typedef struct run_digest {
    bool allows_for_rounding; /* so that reals are listed, and are not in the digest */
    uint64_t digest;
    double *reals;
    uint64_t real_count;
} run_digest;

void digest_row(call *c, run_digest *d, sqlite3_stmt *s);

/* Takes in all the rows of each table that a program may write, or has just created. */
void digest_written_tables(call *c, run_digest *d, const program *p);

bool digests_agree(const run_digest *a, const run_digest *b);

/* Whether all else is the same, and some reals differ by more than `round` could make of a sum's
 * last digits. */
bool reals_are_far_apart(const run_digest *a, const run_digest *b);

/* Leaves it as it started. */
void digest_clear(run_digest *d);

#endif

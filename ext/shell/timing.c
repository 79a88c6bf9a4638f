/* See timing.h. */
#include "timing.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "interrupts.h"
#include "preload.h"

enum { SLOW_MS = 5 }; /* gpumap has no use for a shorter time */

static sqlite3_stmt *timed;
static double total_ms;
static char *slow_text; /* of the one that took so long, once it has ended */

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void timing_begin(sqlite3_stmt *typed) {
    timed = REAL(sqlite3_bind_parameter_count)(typed) ? typed : NULL;
    total_ms = 0;
}

int timed_step(sqlite3_stmt *statement) {
    if (statement != timed)
        return REAL(sqlite3_step)(statement);
    const double started_ms = now_ms();
    const int code = REAL(sqlite3_step)(statement);
    total_ms += now_ms() - started_ms;
    return code;
}

void timing_end(sqlite3_stmt *statement) {
    if (!statement || statement != timed)
        return;
    timed = NULL;
    free(slow_text);
    slow_text = total_ms >= SLOW_MS ? strdup(REAL(sqlite3_sql)(statement)) : NULL;
}

void timing_tell(sqlite3 *db) {
    if (!slow_text)
        return;
    sqlite3_stmt *telling = NULL;
    set_progress_rule(NEVER_STOP);
    if (REAL(sqlite3_prepare_v2)(db, "SELECT gpumap_took(?, 0, ?) /* gpumap */", -1, &telling,
                                 NULL) == SQLITE_OK) {
        REAL(sqlite3_bind_text)(telling, 1, slow_text, -1, SQLITE_STATIC);
        REAL(sqlite3_bind_double)(telling, 2, total_ms);
        REAL(sqlite3_step)(telling);
    }
    REAL(sqlite3_finalize)(telling);
    set_progress_rule(ASK_HANDLER);
    free(slow_text);
    slow_text = NULL;
}

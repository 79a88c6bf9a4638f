/* See interrupts.h. */
#include "interrupts.h"

#include "preload.h"

#include <stddef.h>

static int (*shells_handler)(void *); /* the same for all its connections */
static progress_rule current_rule;

void set_progress_rule(progress_rule rule) {
    current_rule = rule;
}

static int should_stop(void *argument) {
    if (current_rule == ALWAYS_STOP || current_rule == NEVER_STOP)
        return current_rule == ALWAYS_STOP;
    int stops = shells_handler(argument);
    if (stops && current_rule == ASK_UNTIL_STOPPED)
        current_rule = ALWAYS_STOP;
    return stops;
}

EXPORTED void sqlite3_progress_handler(sqlite3 *db, int steps, int (*handler)(void *),
                                       void *argument) {
    if (!shells_handler)
        shells_handler = handler;
    bool is_shells = handler && handler == shells_handler;
    REAL(sqlite3_progress_handler)(db, steps, is_shells ? should_stop : handler, argument);
}

/* SQLite forgets an interrupt when a statement starts, unless another is running. */
int step_interrupted(sqlite3_stmt *statement) {
    sqlite3 *db = REAL(sqlite3_db_handle)(statement);
    sqlite3_stmt *other = NULL;
    progress_rule before = current_rule;
    current_rule = NEVER_STOP;
    if (REAL(sqlite3_prepare_v2)(db, "SELECT 1 /* gpumap */", -1, &other, NULL) == SQLITE_OK)
        REAL(sqlite3_step)(other);
    REAL(sqlite3_interrupt)(db);
    int code = REAL(sqlite3_step)(statement);
    REAL(sqlite3_finalize)(other);
    current_rule = before;
    return code;
}

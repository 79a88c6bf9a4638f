/* Makes an interrupt of gpumap's work look like one of the user's statement. */
#ifndef GPUMAP_INTERRUPTS_H
#define GPUMAP_INTERRUPTS_H

#include <sqlite3.h>

/* What becomes of SQLite's calls to the handler of `.progress`. It prints a line whenever it says
 * to stop, and each of gpumap's nested statements would ask it again. */
typedef enum { ASK_HANDLER, ASK_UNTIL_STOPPED, ALWAYS_STOP, NEVER_STOP } progress_rule;

void set_progress_rule(progress_rule rule);

/* Starts a statement and has SQLite itself interrupt it, so that the message is SQLite's and a
 * write rolls its transaction back. Returns the code of the step. */
int step_interrupted(sqlite3_stmt *statement);

#endif

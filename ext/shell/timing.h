/* Tells gpumap of a statement with parameters that SQLite was slow at. It cannot try such a one
 * beforehand, and so leaves it alone if it searches an index. */
#ifndef GPUMAP_TIMING_H
#define GPUMAP_TIMING_H

#include <sqlite3.h>

/* For the user's statement, if it is left alone; and for any that is about to be finalized. */
void timing_begin(sqlite3_stmt *typed);
void timing_end(sqlite3_stmt *statement);

/* SQLite's own sqlite3_step, for any statement. */
int timed_step(sqlite3_stmt *statement);

/* For just before the user's next statement is prepared, when the last one's error is not needed.
 */
void timing_tell(sqlite3 *db);

#endif

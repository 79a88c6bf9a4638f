/* Runs a rewritten statement on a chosen form of its rows, and sees what SQLite did for it. */
#ifndef TESTS_OPERATIONS_WATCH_H
#define TESTS_OPERATIONS_WATCH_H

#include "../support.h"

typedef enum row_source {
    PAGES,
    COLUMNS, /* resident, and as they were loaded */
    ENCODED, /* resident, and with codes wherever they can have them; read a row at a time */
    FOLDED,  /* the same, and an expression of one column is worked out once for each code */
    ROW_SOURCES
} row_source;

/* From now on, statements that read only these columns of `t` get them from that source. */
void read_from(row_source source, const char *columns);

typedef struct watched {
    const char *result; /* the rows, or an error's message */
    bool has_failed;
    const char *detour; /* NULL if gpumap did the work, from the source that was chosen */
    int questions;      /* about a value, that SQLite was asked */
} watched;

/* `t` must have over a hundred rows. */
watched watch(const char *sql);

#endif

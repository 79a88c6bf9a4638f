/*
 * Notices that the name of a table or a column has come to mean another, while a statement waited
 * between two rows. SQLite's own program would stay on the old one, but gpumap prepares text as it
 * goes.
 */
#ifndef GPUMAP_MEANINGS_H
#define GPUMAP_MEANINGS_H

#include "db/call.h"

/* Zeroed, it has none. */
typedef struct meanings {
    char *select;
    struct meaning {
        char *name; /* of a table or a view that it reads */
        uint64_t digest;
    } * each;
    int count;
} meanings;

/* For a SELECT that is running. Free them even after a failure. */
void note_meanings(call *c, const char *select, meanings *out);
void meanings_free(meanings *m);

/* Fails, naming a table, unless they are still the same. */
bool check_meanings(call *c, const meanings *then);

/* A quicker and rougher way: this changes with any schema, and with any commit. */
uint64_t stamp_of_schemas(call *c);

#endif

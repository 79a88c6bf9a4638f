/* What is kept of a function's arguments, to tell whether a later call passes the same. */
#ifndef GPUMAP_ARGUMENTS_H
#define GPUMAP_ARGUMENTS_H

#include "db/convert.h"

enum { MAX_ARGUMENTS = 5 };

typedef struct kept_argument {
    gm_value
        value;     /* of a BLOB, only as much as a batch's header, which has a digest of the rest */
    uint32_t size; /* of all of it */
    void *copy;
} kept_argument;

/* It starts as zeros, which match only a call with no arguments. */
typedef struct arguments {
    int count;
    kept_argument each[MAX_ARGUMENTS];
} arguments;

/* Replaces what is kept. After a failure nothing is. */
bool arguments_keep(call *c, arguments *kept, int argc, sqlite3_value **argv);
bool arguments_match(call *c, const arguments *kept, int argc, sqlite3_value **argv);
uint64_t arguments_digest(const arguments *kept);

/* Argument i; NULL if there is none, or only part of it was kept. */
gm_value kept_value(const arguments *kept, int i);

void arguments_free(arguments *kept);

#endif

/*
 * The values of a fragment's parameters, which reach it as one BLOB. For each there is a byte for
 * its gm_kind, a 32-bit size, and the bytes. SQL can forge a BLOB, so none of it is trusted.
 */
#ifndef GPUMAP_PARAMETERS_H
#define GPUMAP_PARAMETERS_H

#include "db/convert.h"

void append_parameter(sqlite3_str *list, gm_value value);

/* Parameter `number`, from 1, which borrows the list's bytes; NULL if there are not so many. */
gm_value parameter_at(gm_value list, int64_t number);

/* The text with each `?N` made a constant that has that value. The caller frees it. */
char *with_parameters(call *c, const char *text, gm_value list);

#endif

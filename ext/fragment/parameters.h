/*
 * The values of a fragment's parameters, which reach it as one BLOB. For each there is a byte for
 * its gm_kind, a 32-bit size, and the bytes. SQL can forge a BLOB, so none of it is trusted.
 */
#ifndef GPUMAP_PARAMETERS_H
#define GPUMAP_PARAMETERS_H

#include "db/convert.h"

void append_parameter(sqlite3_str *list, gm_value value);

/* A copy of a list, which SQL on the connection can read for as long as it is open. */
typedef struct parameter_list {
    struct parameter_list *next;
    connection *connection;
    int64_t id, count;
    gm_value values[];
} parameter_list;

/* Parameter `number`, from 1, which borrows the list's bytes; NULL if there is no such one. */
static inline gm_value parameter_at(const parameter_list *list, int64_t number) {
    return list && number > 0 && number <= list->count ? list->values[number - 1] : (gm_value){0};
}

parameter_list *parameters_open(call *c, gm_value values);
void parameters_close(parameter_list *list); /* takes NULL */

/* What PARAMETER_FUNCTION(id, number) gives. Number 0 gives the id, whatever that is. */
gm_value open_parameter(const connection *owner, int64_t id, int64_t number);

/* The text with each `?N` made a call of that. The caller frees it. */
char *with_parameters(call *c, const char *text, const parameter_list *list);

#endif

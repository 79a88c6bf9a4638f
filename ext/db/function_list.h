/* What SQLite says of the connection's functions. */
#ifndef GPUMAP_FUNCTION_LIST_H
#define GPUMAP_FUNCTION_LIST_H

#include "convert.h"

/* It starts as zeros, and is filled when it is first asked. Free its rowset. */
typedef struct function_list {
    gm_rowset names; /* with their facts as their rowids */
} function_list;

/* Each says that some function of the name is so. */
enum {
    IS_SCALAR = 1,
    IS_AGGREGATE = 2, /* or a window function */
    IS_REPLACED = 4,  /* it is the application's or an extension's, or the authorizer ignores it */
    IS_VOLATILE = 8,  /* a scalar that is not deterministic */
};

/* A name that is not listed, as when the authorizer refuses the list, has them all. */
unsigned function_facts(call *c, function_list *list, const char *name);

#endif

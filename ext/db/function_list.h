/* What SQLite says of the connection's functions. */
#ifndef GPUMAP_FUNCTION_LIST_H
#define GPUMAP_FUNCTION_LIST_H

#include "convert.h"

void function_list_free(function_list *list);

/* Each says that some function of the name is so. */
enum {
    IS_SCALAR = 1,
    IS_AGGREGATE = 2, /* or a window function */
    IS_REPLACED = 4,  /* it is the application's or an extension's, or the authorizer ignores it */
    IS_VOLATILE = 8,  /* a scalar that is not deterministic */
    /* An aggregate of the application's that is not said to go by its rows alone. It must be given
     * the very groups that SQLite would give it, and just once. */
    MAY_KEEP_STATE = 16,
};

/* A name that is not listed, as when the authorizer refuses the list, has them all. */
unsigned function_facts(call *c, function_list *list, const char *name);

/* Whether the authorizer is known to let a call with so many arguments be made. */
bool is_call_allowed(call *c, const char *name, int arguments);

/* SQLite takes long to list them, and gives no sign of a new one. So between the first two of
 * these, which may nest, all lists are the connection's, and is_utf8 asks just once. The answers
 * are kept until the third is called, as it must be before a statement is rewritten or checked. */
void share_function_list(connection *owner);
void stop_sharing_function_list(connection *owner);
void forget_function_list(connection *owner);

#endif

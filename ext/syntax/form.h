/* Statements have the same form if they differ only in their literals, spaces and comments. A list
 * of literals or of parameters counts as one, however long it is. */
#ifndef GPUMAP_FORM_H
#define GPUMAP_FORM_H

#include "token.h"

bool is_literal(token t);

/* Of the first statement in the text. It is never 0. */
uint64_t digest_of_form(const char *sql);

#endif

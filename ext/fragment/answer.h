/*
 * An answer is all the rows of a query that rewritten text has handed over whole. gpumap finds them
 * if it can and that would pay. Otherwise SQLite runs the query's own text, and so does all that it
 * would have done.
 *
 * Before the text come its terms: a digest of its columns, and whether their order can show.
 */
#ifndef GPUMAP_ANSWER_H
#define GPUMAP_ANSWER_H

#include "fragment.h"

typedef struct answer answer;

const char *with_answer_terms(call *c, analysis *a, sqlite3_stmt *prepared, bool order_shows);

/* It starts before the first row. The parameters are those of the text, by their numbers. NULL
 * after a failure. */
answer *answer_open(call *c, const char *text, gm_value parameters);
void answer_close(answer *r); /* takes NULL */
bool answer_next(call *c, answer *r);

/* Its bytes last until the next row. */
gm_value answer_column(call *c, const answer *r, int i);

/* Adds sentences on how the rows would be found, without finding them. */
void answer_explain(call *c, const char *text, gm_rowset *steps);

#endif

/*
 * An answer is all the rows of a query that rewritten text has handed over whole. gpumap finds them
 * if it can and that would pay. Otherwise SQLite runs the query's own text, and so does all that it
 * would have done.
 *
 * Before the text come its terms: a digest of its columns, and those below.
 */
#ifndef GPUMAP_ANSWER_H
#define GPUMAP_ANSWER_H

#include "fragment.h"

typedef struct answer answer;

typedef struct answer_terms {
    bool order_shows;
    bool chooses_rows; /* to be changed, and so must heed even an index that is damaged */
    bool fails_early;  /* the original might change some rows before it came to an error in these */
    bool is_streamed;  /* SQLite would give them one at a time: see streaming.h */
    /* If not 0, so many columns are a key, and order shows only among the rows that share one. */
    int key_width;
} answer_terms;

const char *with_answer_terms(call *c, analysis *a, sqlite3_stmt *prepared, answer_terms terms);
const char *query_of_answer(const char *text);

/* Fails as for a change to the schema. The running write is left alone from then on. */
bool fail_for_write(call *c, const char *why);

/* It starts before the first row. The parameters are those of the text, by their numbers. All
 * that is done with it must be in the same call. NULL after a failure. */
answer *answer_open(call *c, const char *text, gm_value parameters);
void answer_close(answer *r); /* takes NULL */
bool answer_next(call *c, answer *r);

/* As answer_open, but NULL with no failure where SQLite would have to find the rows. If their first
 * column has ascending integers, the second then goes to the one with a key. */
answer *answer_try(call *c, const char *text, gm_value parameters);
bool answer_seek(answer *r, int64_t key);

/* Its bytes last until the next row. */
gm_value answer_column(call *c, const answer *r, int i);

/* Adds sentences on how the rows would be found, without finding them. */
void answer_explain(call *c, const char *text, gm_rowset *steps);

#endif

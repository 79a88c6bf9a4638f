/*
 * Finds out how SQLite compares a virtual table's column, where its interface does not say.
 *
 * It names the wrong collation for `k IN (SELECT x COLLATE NOCASE ...)`, and older versions do for
 * an OR that they turn into an IN. All the rows are then given to it. It shows a row-value IN as an
 * equality for each of its rows, and checks what is found without the IN's collation or affinity.
 * No choice of rows mends that, so the statement is refused where it would matter.
 */
#ifndef GPUMAP_HIDDEN_COMPARISON_H
#define GPUMAP_HIDDEN_COMPARISON_H

#include "db/convert.h"

/* ---- In xBestIndex ---- */

/* To be called for every plan. */
void count_plan(call *c, const sqlite3_index_info *info);

/* Makes idxStr a copy of itself with a note behind it, on the constraint that the plan searches by.
 * The functions below take that idxStr as `words`. A column that holds only integers needs no
 * checks, and is given as AFFINITY_NONE. */
void note_search(call *c, sqlite3_index_info *info, int constraint, affinity of_column);

/* ---- In xFilter and xColumn ---- */

/* Whether an IN that is taken whole compares text under a collation that SQLite did not name. */
bool hides_collation(call *c, const sqlite3_vtab *table, const char *words);

/* A search for a number in a column that may hold text. Zeros mean that there is none. */
typedef struct number_search {
    const char *words;
    int column_number;
    gm_value number;
} number_search;

/* Checks the value that is sought by an equality. */
number_search check_sought(call *c, const sqlite3_vtab *table, const char *words, gm_value value);

void check_found_text(call *c, const sqlite3_vtab *table, const number_search *search,
                      gm_value text);

/* Checks a value of a row that the search found. */
static inline void check_found(call *c, const sqlite3_vtab *vtab, const number_search *search,
                               int column_number, gm_value value) {
    if (search->words && column_number == search->column_number && gm_is_text(value.kind))
        check_found_text(c, vtab, search, value);
}

#endif

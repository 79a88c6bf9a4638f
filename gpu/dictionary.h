/*
 * A dictionary has each of a column's values once, and its rows have only their codes.
 *
 * While a column is being loaded, the values are the groups of some tables, and each piece has the
 * numbers that one of those gave its rows. At the end the values are sorted, and the numbers
 * translated. If there turn out to be too many, the rest of the pieces do without.
 */
#ifndef GM_DICTIONARY_H
#define GM_DICTIONARY_H

#include "core/steps.h"
#include "groups.h"
#include "rowset.h"

GM_BEGIN_C

typedef struct gm_dictionary {
    gm_groups groups;
    gm_group_table *on_gpu; /* a copy of the one table's view, for kernels */
    uint64_t is_given_up;   /* atomic */
} gm_dictionary;

/* It must not move. End it with gm_groups_free. */
void gm_dictionary_begin(const gm_queue *queue, gm_dictionary *dictionary, uint64_t seed);

/* A table for a copy on the queue's device, or NULL if the piece is to be plain. Any thread may
 * call these two. The second says what the copy saw of how many rows, and gives the piece its form.
 * False means that the table had no room, so that the piece must be made again. */
gm_group_table *gm_dictionary_take(const gm_queue *queue, gm_dictionary *dictionary);
bool gm_dictionary_return(gm_dictionary *dictionary, gm_group_table *table, gm_column *piece);

/* These two end the dictionary, and make its pieces ones that can be appended to the whole column,
 * with memory from `heap`. */

/* If it has all the pieces. They get the codes that it returns, whose values are on the host, in
 * memory from `values`; unless those are GM_OFFSETS. */
gm_codes gm_dictionary_sort(const gm_queue *queue, gm_heap *heap, gm_dictionary *dictionary,
                            gm_piece *pieces, uint64_t count, gm_heap *values);

/* Otherwise they get their values. The whole column's arena must start with the one of the column
 * that this returns, which is on the queue's device. */
gm_column gm_dictionary_expand(const gm_queue *queue, gm_heap *heap, gm_dictionary *dictionary,
                               gm_piece *pieces, uint64_t count);

GM_END_C

#endif

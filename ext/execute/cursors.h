/* What SQLite's program shows of its loops, and its plan does not. */
#ifndef GPUMAP_CURSORS_H
#define GPUMAP_CURSORS_H

#include "execution.h"
#include "plan/graph.h"

enum { MOST_CURSORS = 256, MOST_AUTOMATIC_COLUMNS = 32 };

/* The columns of an automatic index, as positions in its table's records. */
typedef struct automatic_index {
    int count; /* 0 if they are not known */
    int positions[MOST_AUTOMATIC_COLUMNS];
} automatic_index;

typedef struct cursor_facts {
    bool any_goes_back, copy_goes_back; /* the second is over rows that the program has made */
    int tree_count, automatic_count;
    struct tree_cursor {
        int number, root;
        bool goes_on, goes_back;
    } trees[MOST_CURSORS];
    automatic_index automatic[MOST_VERTICES]; /* in the order of the plan's lines */
} cursor_facts;

/* They are read once. NULL after a failure. */
const cursor_facts *cursors_of(call *c, execution *x);

typedef enum direction { FORWARDS, BACKWARDS, EITHER_WAY } direction;

/* Of an index; or with no name, of the table's own b-tree. */
direction direction_of_tree(call *c, const cursor_facts *facts, const table *t, const char *index);

/* The one that a line of the plan is for; or NULL. */
const automatic_index *automatic_index_of(const execution *x, const plan_line *loop);

#endif

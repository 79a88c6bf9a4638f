/* What a fragment of totals asks of its rows, and what the files that group them share. */
#ifndef GPUMAP_REPORT_H
#define GPUMAP_REPORT_H

#include "fragment_rows.h"
#include "gpu/groups.h"

enum { NO_INPUT = -1 };

typedef struct group_key {
    const expression *value;
    int input; /* among the side's outputs */
    gm_collation collation;
} group_key;

/* One value of each group: an aggregate, or what some expression is for its first row. */
typedef struct group_value {
    const expression *value; /* NULL for the least position */
    gm_function function;
    int input;         /* NO_INPUT for count(*) */
    affinity affinity; /* these two are the input's */
    gm_collation collation;
    bool is_distinct;
    int key; /* that it is, where no two values of that are equal but not the same; or -1 */
} group_value;

typedef struct report {
    int key_count, value_count;
    group_key keys[GM_MAX_GROUP_KEYS];
    /* First those that are handed over, and then any that HAVING and ORDER BY need. */
    group_value *values;
    bool is_distinct; /* the keys are all the outputs, which need only be identical */
} report;

/* The groups, with the column of the list that has each of the report's values. */
typedef struct found_groups {
    gm_group_list list;
    int *columns;
} found_groups;

/* grouping.c. Free the list even after a failure. */
bool find_groups(call *c, fragment_rows *r, found_groups *out);

#endif

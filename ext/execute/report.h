/* A report says how some rows are grouped, and what is wanted of each group. */
#ifndef GPUMAP_REPORT_H
#define GPUMAP_REPORT_H

#include "bind/bound.h"
#include "gpu/groups.h"
#include "scan/stream.h"

enum { NO_INPUT = -1 };
enum { MOST_DISTINCT = GM_MAX_GROUPINGS - 1 }; /* arguments of aggregates with that word */

typedef struct group_key {
    const expression *value;
    int input;
    gm_collation collation;
} group_key;

/* One value of each group: an aggregate, or what some expression is for its first row. */
typedef struct group_value {
    const expression *value; /* NULL for the least position */
    gm_function function;
    int input;         /* NO_INPUT for count(*), and for the rows' own position */
    int filter;        /* the input that has its FILTER, or NO_INPUT */
    affinity affinity; /* these two are the input's */
    gm_collation collation;
    bool is_distinct;
    int key; /* that it is, where no two values of that are equal but not the same; or -1 */
} group_value;

/* ---- Making one: report.c ---- */

/* It starts with only its first three fields. */
typedef struct report {
    analysis *analysis;
    bool is_distinct;       /* the keys are all the values, which need only be identical */
    bool has_no_aggregates; /* any that it names are values that the rows have already */
    expression_list inputs; /* what is needed of each row */
    int key_count, value_count;
    group_key keys[GM_MAX_GROUP_KEYS];
    group_value *values;
} report;

void report_free(report *r);

/* It fails for one that gpumap does not have. */
gm_collation usable_collation(call *c, analysis *a, const expression *e);

/* The keys come first. */
int add_group_key(call *c, report *r, const expression *e, gm_collation collation);
void add_group_value(call *c, report *r, const expression *e);

/* Adds the least of an integer that says where each row is in some order; or, given NULL, of the
 * pipeline's `position`. */
void add_first_position(call *c, report *r, const expression *position);

/* Where an expression is among the keys, and among the values; or -1. */
int place_of_key(const report *r, const expression *e);
int place_of_value(const report *r, const expression *e);

/* Whether it is a key, an aggregate or a column, and so is one value of a group. */
bool is_value_of_group(call *c, const report *r, const expression *e);

/* ---- Running one: grouping.c ---- */

/* What a pipeline has for a report. */
typedef struct report_operands {
    gm_operand *inputs;  /* room for each of the report's */
    gm_operand weight;   /* how many rows each stands for */
    bool knows_order;    /* and so has */
    gm_operand position; /* an integer that ascends in SQLite's order */
} report_operands;

typedef struct rows_to_group {
    gm_device device;
    enum { NO_ORDER, ORDER_IF_NEEDED, ORDER_AT_ONCE } order;
    /* Begins a pipeline that keeps the rows, and gives a reader for it; or NULL after a failure. It
     * is called for each try. */
    reader *(*read)(call *c, void *context, bool in_order, gm_pipeline *pipeline,
                    report_operands *out);
    void *context;
} rows_to_group;

/* The groups, with the column of the list that has each of the report's values. */
typedef struct found_groups {
    gm_group_list list;
    int *columns;
    gm_tally tally;
    bool has_twins;        /* some keys may be equal but not the same, as 1 and 1.0 are */
    bool needs_order;      /* it has failed, as a value depends on the order of the rows */
    bool has_sum_of_reals; /* or may have */
} found_groups;

/* Free the list even after a failure. */
bool find_groups(call *c, const report *r, rows_to_group rows, found_groups *out);

#endif

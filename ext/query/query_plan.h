/* What EXPLAIN QUERY PLAN says of a SELECT. Only a SELECT is asked about, since to explain a write
 * is to reset changes(). */
#ifndef GPUMAP_QUERY_PLAN_H
#define GPUMAP_QUERY_PLAN_H

#include "analysis.h"

typedef struct plan_line {
    int id, parent; /* the parent of a line at the top is 0 */
    const char *detail;
} plan_line;

/* It belongs to the analysis. It has no lines if the text was rejected, or if it is very long. */
typedef struct query_plan {
    plan_line *lines;
    int count;
    bool heeds_parameters; /* SQLite plans it again once they have values */
} query_plan;

query_plan plan_of(call *c, analysis *a, const char *select);

/* The same from a statement that is an EXPLAIN QUERY PLAN, or NULL, which it finalizes. */
query_plan read_plan(call *c, analysis *a, sqlite3_stmt *rows);

/* Whether a line matches a GLOB pattern; and the first that does, or NULL. */
bool line_says(const plan_line *line, const char *pattern);
const plan_line *find_line(query_plan plan, const char *pattern);

/* The same among a line's children, or with 0 among the lines at the top. */
const plan_line *find_child(query_plan plan, int parent, const char *pattern);
const plan_line *parent_of(query_plan plan, const plan_line *line);

/* Whether a line is for a subquery, a view or a common table that is kept apart. */
static inline bool makes_subquery(const plan_line *line) {
    return line_says(line, "MATERIALIZE *") || line_says(line, "CO-ROUTINE *");
}

/* Whether a line, which may be NULL, is run for each of an outer query's rows. */
bool is_correlated_line(query_plan plan, const plan_line *line);

/* ---- Loops ---- */

bool is_loop(const plan_line *line);

/* Whether SQLite first goes through all of a table, for an automatic index or a Bloom filter. */
static inline bool reads_table_ahead(const plan_line *line) {
    return line_says(line, "* USING AUTOMATIC *") || line_says(line, "BLOOM FILTER ON *");
}

/* The searches for the arms of an OR count as one. */
int count_loops(query_plan plan);
bool has_join(query_plan plan); /* or may have, if it has no lines */

/* The name that a line gives its table: an alias, or else the table's own after any schema. */
token table_of_line(const plan_line *line);
bool is_about(const plan_line *line, token table_name);

/* The outermost loop among a line's children, or NULL. */
const plan_line *first_loop(query_plan plan, int parent);

/* The line for a table that has no loop around it in its own query, or NULL. */
const plan_line *outer_loop_over(query_plan plan, token table_name);

/* Whether it goes through a subquery's rows. SQLite may keep one apart in one statement and not in
 * another, as for its ORDER BY. */
bool is_over_subquery(query_plan plan, const plan_line *loop);

/* Whether a loop goes through its table's own b-tree. It takes NULL. */
bool is_in_table_order(const plan_line *loop);

/* A plan says SEARCH for a lone min or max, even where that goes through the whole table. */
bool is_scan_for_extreme(const plan_line *loop);

/* The name of the index that a loop goes through, if any. */
span index_of_loop(const plan_line *loop);

/* Whether two lines are for the same work, in two statements; and whether a plan has such a line.
 */
bool is_same_line(const plan_line *a, const plan_line *b);
bool has_line(query_plan plan, const plan_line *wanted);
bool have_same_loops(query_plan a, query_plan b);

/* Whether the work may be far more than one pass over each table. */
bool may_be_costly(query_plan plan);

/* Whether that may be so within one run of an expression's subquery. */
bool has_costly_subquery(query_plan plan);

/* ---- What a running statement sees of later writes ---- */

/* Whether SQLite copies some rows here, once, and so sees no later change to them. */
bool makes_copy(const plan_line *line);
int count_copies(query_plan plan);

/* Whether a loop goes by some keys or bounds into a stored b-tree, and not into such a copy. */
static inline bool is_search(const plan_line *line) {
    return line_says(line, "SEARCH * (*") && !makes_copy(line);
}

typedef enum inner_reading { READS_LIVE, READS_COPY, READS_BOTH } inner_reading;

/* How SQLite reads the inner side, in a plan of one table and one membership. */
inner_reading how_inner_is_read(query_plan plan, bool is_in);

/* Whether any line but one, which may be NULL, reads an index; or the plan is not known. */
bool may_use_index(query_plan plan, const plan_line *but);

#endif

/* What the rewriter's files share. It works on respelled text, and collects edits to that. */
#ifndef GPUMAP_REWRITER_H
#define GPUMAP_REWRITER_H

#include "shape.h"
#include "spelling.h"

typedef struct edit {
    span old; /* empty for an insertion */
    const char *text;
} edit;

/* They do not overlap, and are in the order of the text. */
typedef struct edit_list {
    edit *each;
    int count;
} edit_list;

typedef enum level { TOTALS, ROWS, ROW_BY_ROW, LEFT_ALONE } level;

/* What became of part of the statement, for gpumap_explain. */
typedef struct part {
    struct part *next;
    level level;
    span text;
    const char *detail; /* the fragment; or why it was left alone */
} part;

/* If rewritten text turns out to differ from the original, the next of these is tried. */
typedef enum caution {
    NO_CAUTION,
    KEEP_PARAMETERS, /* a condition with a parameter stays where it is */
    KEEP_TABLES,     /* and no table is replaced */
    ONLY_ROW_BY_ROW,
} caution;

typedef struct rewriter {
    spelling spelling;
    analysis analysis;
    bool is_auto;
    caution caution;
    edit_list edits;
    part *parts, **last_part;
    int rewritten_parts;
} rewriter;

/* An arm of a query, and where that is. */
typedef struct site {
    const query *query;
    const arm *arm;
    bool may_stop;       /* what it is in may want only its first rows */
    bool is_in_grouping; /* that is grouped by several terms, and may rely on its table's order */
} site;

static inline bool groups_by_several(const arm *of) {
    return of->group_by && of->group_by->next;
}

/* Whether it is an UPDATE's or a DELETE's own. */
static inline bool is_change(const rewriter *w, site at) {
    return w->analysis.syntax.kind >= UPDATES && at.query == w->analysis.syntax.body;
}

/* Older versions of SQLite change each row as they come to it, whatever subqueries there are. */
static inline bool changes_rows_at_once(const statement *s) {
    return s->kind >= UPDATES && sqlite3_libversion_number() < 3045000;
}

/* ---- edits.c ---- */

void add_edit(call *c, edit_list *list, span old, const char *text);

static inline void add_insertion(call *c, edit_list *list, const char *at, const char *text) {
    add_edit(c, list, (span){.text = at}, text);
}

bool is_replaced(const edit_list *list, span text);
bool has_edit_in(const edit_list *list, span text);

/* These texts belong to the analysis. The second is the statement, or of one that writes the SELECT
 * that finds its rows. */
const char *edited(call *c, rewriter *w, const edit_list *list, span text);
const char *edited_select(call *c, rewriter *w, const edit_list *list);

/* A copy of some text that is wanted only for its types, with NULL for each parameter. */
const char *without_parameters(call *c, rewriter *w, const char *text);

void add_part(call *c, rewriter *w, level of, span text, const char *detail);

/* Notes why some text is left to SQLite, and returns false. */
static inline bool leave_alone(call *c, rewriter *w, span text, const char *why) {
    add_part(c, w, LEFT_ALONE, text, why);
    return false;
}

/* A fragment as the arguments of a function. */
typedef struct fragment_call {
    const char *fragment;   /* whose parameters are numbered from 1 */
    const char *parameters; /* an expression that lists their values; NULL if there are none */
    int *places, count;     /* of those in the statement */
} fragment_call;

/* `null` is optional: an expression for NULL that the parameters are to mention. */
fragment_call call_for(call *c, rewriter *w, site at, const char *fragment_text, const char *null);

/* ---- What SQLite's planner says: planner.c ---- */

typedef struct plan_line {
    int id, parent;
    const char *detail;
} plan_line;

/* It has no lines if the text was rejected. */
typedef struct query_plan {
    plan_line *lines;
    int count;
} query_plan;

query_plan plan_of(call *c, rewriter *w, const char *select);

/* The first line that matches a GLOB pattern, or NULL. */
const plan_line *find_line(query_plan plan, const char *pattern);

/* The line for a table that has no loop around it in its own query, or NULL. */
const plan_line *outer_loop_over(query_plan plan, token table_name);
bool have_same_loops(query_plan a, query_plan b);

/* Whether each of gpumap's tables in a plan is read just once. */
bool reads_fragments_once(query_plan plan);

/* Whether a table in FROM is read by one loop over a b-tree, and gives a row for each that passes.
 */
bool is_simple_table(call *c, rewriter *w, const selection *of);

/* What a SELECT's program shows. */
typedef struct program_facts {
    /* It is accepted, calls only deterministic functions, and gives no parameter to what might take
     * it for a pointer, which a copy of its value would not be. */
    bool is_repeatable;
    bool may_fail; /* for some rows */
    bool has_calls, has_limit;
    bool has_copy; /* of a value from one register to another */
} program_facts;

#define NOT_REPEATABLE                                                                             \
    "it calls a function that is not deterministic, or gives a parameter to one of the "           \
    "application's"

program_facts facts_of_program(call *c, rewriter *w, const char *select);

/* ---- Where SQLite's answer depends on its plan: quirks.c ---- */

/* Why it may for the statement; or NULL. */
const char *quirk_in_statement(call *c, rewriter *w);

/* Whether it may for a compound of so many columns, given the conditions of the text around it. */
bool conditions_may_change_compound(call *c, analysis *a, const query *q, int width);

/* ---- The three levels. Each returns whether it made edits ---- */

/* Totals or Rows, for the memberships that are ANDed into an arm, or come after it: block.c. */
bool rewrite_block(call *c, rewriter *w, site at);

/* row_by_row.c */
bool rewrite_row_by_row(call *c, rewriter *w, site at, const node *n);

/* ---- aggregates.c ---- */

typedef struct aggregation {
    bool aggregates; /* the arm has an aggregate or a GROUP BY */
    bool can_total;  /* it gives the same if rows with the same columns are given as one, with: */
    edit_list edits; /* these, which the caller frees, */
    const char *results; /* and these aggregates in the fragment */
    int total_count;
} aggregation;

/* The columns are those of the arm's table, and `rest` the conjuncts that stay in its WHERE. */
aggregation find_aggregates(call *c, rewriter *w, site at, table_columns columns, token table_name,
                            node_list rest);

/* Whether SQLite's own functions have the names that totals depend on. */
bool has_own_aggregates(call *c, analysis *a);

/* ---- explain.c ---- */

void explain_parts(call *c, const rewriter *w, gm_rowset *steps);

/* ---- explain_views.c ---- */

/* Adds a step for the first view under a statement that has a membership or a join in its text. */
void explain_views(call *c, const char *sql, gm_rowset *steps);

#endif

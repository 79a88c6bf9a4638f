/*
 * A fragment is the part of a user's statement that rewritten text hands to gpumap, as a SELECT
 * that stands alone. It is bound afresh each time that it runs. So it stays right whatever has
 * changed, and SQLite can run it instead whenever gpumap cannot, or would be slower.
 *
 *     SELECT results FROM outer [[LEFT] JOIN inner ON ...]... WHERE conditions and memberships
 *         [GROUP BY keys [HAVING condition]] [ORDER BY terms LIMIT count [OFFSET skipped]]
 *     SELECT columns FROM outer WHERE conditions and memberships (EXCEPT | INTERSECT) SELECT ...
 *
 * The statement has its own HAVING, ORDER BY and LIMIT. So the first may give any more rows than
 * those allow, and gives the ones that OFFSET skips. The second may give its rows in any order and
 * with repeats, unless it is the whole answer.
 *
 * Before the SELECT come its terms, which say what the statement expects of it.
 */
#ifndef GPUMAP_FRAGMENT_H
#define GPUMAP_FRAGMENT_H

#include "parameters.h"
#include "plan/membership.h"

/* For anyone who traces: it follows a SELECT that SQLite runs in a fragment's place. */
#define GIVES_WAY_MARK "/* left to SQLite */"

typedef enum row_terms {
    AS_A_SET,       /* their order cannot show */
    IN_INDEX_ORDER, /* of an index, unless their totals are the same in any order */
    IN_TABLE_ORDER,
    ONE_AT_A_TIME, /* likewise, and the connection may write between two */
    ROW_TERMS,
} row_terms;

/* Which moment 'now' stands for. SQLite takes a new one for each row that a SELECT gives. */
typedef enum clock_terms {
    STATEMENTS_MOMENT,     /* which the fragment is given, if it has a date function */
    MOMENT_FOR_EACH_GROUP, /* a view reads the clock itself, so SQL must not give its rows one by
                              one */
    ONE_MOMENT,            /* nor its groups */
} clock_terms;

typedef struct fragment_terms {
    row_terms rows;
    clock_terms clock;
    bool is_whole_answer; /* a set operation's rows are to be sorted, and to have no repeats */
    /* The WHERE ends with so many conditions and then so many memberships that may be left out, as
     * the statement tests them again. SQLite, if it runs the fragment, is spared the second. */
    int hints, optional;
    /* A bit for each key by which the statement comes to its groups in descending order. If several
     * groups have errors, that decides which is raised. */
    int descending_keys;
} fragment_terms;

/* The first gives a fragment's text, and the second reads that, and returns its SELECT. */
const char *with_terms(call *c, analysis *a, fragment_terms terms, const char *select);
const char *read_terms(const char *text, fragment_terms *terms);

typedef struct fragment {
    fragment_terms terms;
    bool is_unchecked; /* gpumap_check may have taken its statement on trust */
    struct parameter_list *parameters;
    char *text; /* its SELECT, which reads those */
    analysis analysis;
    const query *query;
    const arm *arm; /* the first */

    binder binder;
    bound_block *block; /* of that arm */
    relation outer;     /* its first table, with no conditions */
} fragment;

/* One that `will_read` its tables looks into their views, and holds their files. Close it even
 * after a failure. */
bool fragment_open(call *c, fragment *f, const char *text, gm_value parameters, bool will_read);
void fragment_close(fragment *f);

static inline name_scope scope_of_fragment(fragment *f) {
    return (name_scope){.binder = &f->binder, .block = f->block};
}

/* Whether each LEFT JOIN still keeps just the rows that it does not match: side.c. */
bool has_only_anti_joins(call *c, fragment *f);

/* Whether a condition has subqueries, and all are scalar, cheap and the same for every row:
 * scalar_subqueries.c. */
bool has_only_fixed_subqueries(call *c, analysis *a, const expression *e);

/* Fails as rewritten text must when the schema no longer suits it. */
bool fail_for_schema(call *c, const char *why);

/* Whether gpumap, or SQLite in a statement of ours, has found a file to be damaged. */
static inline bool failed_for_damage(const call *c) {
    return failed_with(c, GM_CORRUPT) || (c->error_code & 0xFF) == SQLITE_CORRUPT;
}

/* The text to run at once in place of a SELECT, for the caller to free; or NULL. */
char *rewritten_select(call *c, const char *select, rewriting_purpose purpose);

/* Forgets a failure after which SQLite may as well try, and returns ok(c). */
bool leave_to_sqlite(call *c);

/* ---- Its rows or totals: fragment_rows.c ---- */

typedef struct rows_request {
    int column_count;
    const char *const *columns; /* names of the outer table's */
    int ordered_by;             /* one that is its rowid, if that order must be kept; or -1 */
    /* A row for each group, with the fragment's results after those columns. If it has DISTINCT, a
     * row may stand for any that are the same. */
    bool as_totals;
    int group_order_count;
    const struct group_order { /* in which they must come, by some of the columns */
        int column;
        bool descends;
    } * group_order;
    bool is_searched_for; /* SQLite will find each row again in its table, by its key */
} rows_request;

typedef struct fragment_rows fragment_rows;

/* They start before the first. The fragment must outlast them. NULL after a failure. */
fragment_rows *rows_open(call *c, fragment *f, rows_request request);
void rows_close(fragment_rows *rows);
bool rows_next(call *c, fragment_rows *rows);

/* The bytes of these last until the next row. */
gm_value rows_column(call *c, const fragment_rows *rows, int i);
gm_value rows_total(call *c, const fragment_rows *rows, int i);

/* Adds sentences on how they would be found, without finding them. */
void rows_explain(call *c, fragment *f, rows_request request, gm_rowset *steps);

/* ---- Its one membership, asked of a row at a time: row_lookup.c ---- */

typedef enum truth_value { IS_FALSE, IS_TRUE, IS_UNKNOWN, ASK_SQLITE } truth_value;

typedef struct row_lookup row_lookup;

/* A number for the statement's `nth` lookup. It has a digest of which expressions are the outer
 * keys, which a change to the schema could alter. If SQLite `copies_inner` at its first row, the
 * map is built at once, and stands for that copy. Otherwise it is built only when SQLite has taken
 * longer than that would, and is used only until the connection writes. */
int64_t row_lookup_id(call *c, analysis *a, int nth, const membership *m, bool copies_inner);

/* A number that changes as the connection writes rows or changes a schema. */
uint64_t row_lookup_stamp(call *c);

/* It copies the text and the parameters, and plans nothing yet. The stamp is from the start of the
 * statement. */
row_lookup *row_lookup_new(call *c, int64_t id, const char *text, gm_value parameters,
                           uint64_t first_stamp);
void row_lookup_free(row_lookup *l);
truth_value row_lookup_ask(call *c, row_lookup *l, int argc, sqlite3_value **keys);
gm_value row_lookup_parameter(const row_lookup *l, int64_t number);
void row_lookup_explain(call *c, fragment *f, gm_rowset *steps);

/* Whether a side that SQLite is reading for a map may go on: side_maps.c. */
#define IN_TIME_FUNCTION "gpumap_in_time"
bool build_is_in_time(connection *owner);

/* ---- Trials of how long SQLite would take: fragment_search.c ---- */

/* Whether a SELECT runs to its end before its calls of that function, each of which is given a
 * rowid or NULL, have spent a budget. An error in it is no failure. */
bool ends_within(call *c, analysis *a, const char *trial, struct trial_budget budget);
bool trial_goes_on(struct trial_budget *budget, sqlite3_value *rowid);

/* For an arm with one table, whose WHERE SQLite searches an index for. */
bool search_takes_under(call *c, analysis *a, const query *q, const arm *of, double ns);

#endif

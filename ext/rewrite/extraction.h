/* An extraction takes a fragment out of one arm, around one of its tables: the outer table. */
#ifndef GPUMAP_EXTRACTION_H
#define GPUMAP_EXTRACTION_H

#include "gpu/pipeline.h"
#include "rewriter.h"

/* What becomes of a conjunct of the WHERE. */
typedef enum fate {
    STAYS,
    MOVES_AS_CONDITION, /* these three go to the fragment */
    MOVES_AS_MEMBERSHIP,
    MOVES_WITH_JOIN,
} fate;

typedef struct extraction {
    site at; /* of its input */
    const from_item *item;
    bool is_outer_loop; /* in SQLite's plan, whose rows therefore come in its order */
    bool is_set_operation;
    bool must_be_alone; /* it is to be taken only if no other table is left */
    relation outer;
    bound_block *bound; /* the arm */
    table_columns columns;
    program_facts facts;        /* of a SELECT of all those */
    bool has_stored_columns;    /* it is a table, and none of its columns calls a function */
    bool uses_generated_column; /* perhaps, that a function could not give as it is */
    bool replaces_table;        /* if not, its rowid is tested */

    expression_list conjuncts;
    fate *fates;
    const char *why_condition_stays; /* if one might not mean the same in the fragment */
    int memberships;
    bool has_correlation, has_costly_in;
    bool
        tests_again; /* SQLite is to run its subqueries too, for the rows that the fragment finds */
    bool keeps_few; /* a membership is negated or has conditions, and so is likely to drop most rows
                     */
    bool *hints;    /* for each conjunct that stays, whether the fragment has it too */

    const char *joins, *conditions; /* for the fragment, besides those conjuncts, */
    const char *optional;           /* and its optional memberships */
    int optional_count;
    bool is_whole_answer;
    edit_list edits;  /* that take the joins out of the arm */
    int other_tables; /* that are left */
    bool joins_have_parameters;
    token moved_joins[GM_MAX_MAPS];   /* the inner ones that have gone to the fragment */
    token emptied_joins[GM_MAX_MAPS]; /* the LEFT ones that stay, with no rows */
    int moved_count, emptied_count;

    row_terms terms;
    const char *fragment_from; /* the outer table, and any index that gives that order */
    const plan_line *loop;     /* in the original, unless the terms are AS_A_SET */

    const from_item *kept_join; /* the other table of the first join that was not taken, */
    const char *why_kept;       /* and the reason */
} extraction;

/* What an arm does with its rows, as far as its fragment can do that too. */
typedef struct aggregation {
    bool aggregates;     /* the arm has an aggregate or a GROUP BY */
    bool can_total;      /* it gives the same if it is given a row for each group, with: */
    edit_list edits;     /* these, which the caller frees, */
    const char *results; /* and these in the fragment */
    int total_count;
    bool is_sorted;         /* SQLite sorts the rows into groups, and does not follow an index */
    int descending_keys;    /* a bit for each of the fragment's that it then sorts that way */
    bool has_bare_column;   /* that is neither a key nor in an aggregate */
    bool has_constant_key;  /* which the fragment has not, and may be why SQLite sorts */
    bool may_skip_rows;     /* SQLite may not come to all its groups, or with none, its rows */
    bool has_top;           /* only those that come first under an ORDER BY are wanted */
    const char *clauses;    /* for the fragment, after its WHERE */
    const char *grouping;   /* the first of those, which is all that SQLite would be given */
    bool shares_parameters; /* those and the results may use any of the query's */
    const char *why_not;    /* it cannot be totalled, if that is worth saying */
} aggregation;

/* The extraction's conjuncts have been sorted: aggregates.c. */
aggregation find_aggregates(call *c, rewriter *w, const extraction *x);

/* Whether SQLite may test a term of the HAVING, and fail, for a row that the fragment would drop.
 */
bool having_may_fail_first(const rewriter *w, const extraction *x);

/* The name that the outer table's columns are qualified with, here and in the fragment. */
static inline token outer_name(const extraction *x) {
    token name = qualifier_of(x->item);
    return name.kind != TOKEN_END ? name : word_of(OUTER_ALIAS);
}

/* Takes the joins that are memberships of the outer table: extraction_joins.c. */
void take_joins(call *c, rewriter *w, extraction *x);

/* ---- extraction_conjuncts.c ---- */

/* An expression's text for the fragment, which has none of the arm's results to name. */
const char *spelt_out(call *c, rewriter *w, const extraction *x, const expression *e);

void take_memberships(call *c, rewriter *w, extraction *x);

/* Which of the conjuncts that are of the outer table alone are to move. */
typedef enum condition_choice {
    DEVICE_CONDITIONS,
    ALL_BUT_SUBQUERIES,
    ALL_CONDITIONS
} condition_choice;
void take_conditions(call *c, rewriter *w, extraction *x, condition_choice choice);
expression_list staying_conjuncts(call *c, analysis *a, const extraction *x);

/* The fragment's SELECT as SQLite would run it, with `rest` after its WHERE; NULL if it cannot
 * stand alone. The second has any optional memberships too. */
const char *fragment_for(call *c, rewriter *w, const extraction *x, const char *results, span rest);
const char *whole_fragment_for(call *c, rewriter *w, const extraction *x, const char *results,
                               span rest);

fragment_terms terms_of_extraction(const extraction *x);

/* ---- extraction_clock.c ---- */

/* Whether with_clock_guards would reach all of the statement's date functions. */
bool may_guard_statement(call *c, rewriter *w);

void choose_clock(call *c, rewriter *w, extraction *x);
const char *with_clock_guards(call *c, rewriter *w, const char *text);

/* Whether 'now' might be two times, if part of the statement were in the extraction's fragment. */
bool may_split_clock(const rewriter *w, site at, program_facts of_part);

/* Whether it might be, between the rows that SQLite gives if it runs the fragment. */
bool may_outlast_moment(const rewriter *w, const extraction *x, const aggregation *g);

/* Why that part might not mean the same there; or NULL. */
const char *why_not_repeatable(const rewriter *w, site at, program_facts of_part);

/* ---- extraction_checks.c ---- */

/* The outer table's rowid, by a name that the query uses, or else by any. NULL if there is none. */
const char *outer_rowid(call *c, analysis *a, const extraction *x, bool must_be_used);

bool may_use_generated_column(call *c, rewriter *w, const extraction *x);
bool can_replace_table(call *c, rewriter *w, const extraction *x);
const char *why_columns_must_stay(call *c, rewriter *w, const extraction *x, const aggregation *g);
bool may_see_own_changes(call *c, rewriter *w, const extraction *x);

/* Why SQLite's own way is likely to be quicker whatever the sizes are; or NULL. */
const char *reason_sqlite_wins(call *c, rewriter *w, const extraction *x, const aggregation *g);

/* ---- extraction_order.c ---- */

/* Each sets the extraction's terms and returns NULL, or else says why it is to be left to SQLite.
 */
const char *choose_terms(call *c, rewriter *w, extraction *x, const aggregation *g);
const char *choose_terms_of_set(call *c, rewriter *w, extraction *x, bool is_whole);

/* Whether SQLite may find the extraction's rows afresh after a write, as in a correlated subquery.
 */
bool may_be_read_after_write(call *c, rewriter *w, const extraction *x);

/* SQLite may be left to find the rows after all, and must then give them on the same terms. */
bool fragment_keeps_terms(call *c, rewriter *w, const extraction *x, query_plan plan);

/* ---- extraction_index.c ---- */

/* Why SQLite is to keep a GROUP BY that it does by the extraction's loop, with no sort; or NULL. */
const char *why_index_keeps_groups(call *c, rewriter *w, const extraction *x);

/* ---- extraction_edits.c. Each takes the fragment, and says whether it made its edits ---- */

/* Unless it can be totalled, the function gives rows. */
bool replace_table(call *c, rewriter *w, const extraction *x, const char *text,
                   const aggregation *g);

/* Tests the table's rowid, or else its primary key, against those of the fragment's rows. */
bool test_identity(call *c, rewriter *w, const extraction *x, const char *text, const char *rowid,
                   const char *key);

#endif

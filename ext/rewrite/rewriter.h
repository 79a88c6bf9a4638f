/* What the rewriter's files share. It works on respelled text, and collects edits to that. */
#ifndef GPUMAP_REWRITER_H
#define GPUMAP_REWRITER_H

#include "bind/aggregate_functions.h"
#include "bind/lower.h"
#include "query/query_plan.h"
#include "rewrite.h"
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

typedef enum level { WHOLE, TOTALS, ROWS, ROW_BY_ROW, LEFT_ALONE } level;

/* What became of part of the statement, for gpumap_explain. */
typedef struct part {
    struct part *next;
    level level;
    span text;
    const char *detail;   /* the fragment; or why it was left alone */
    const char *function; /* the table-valued one that reads it, if any */
} part;

/* What rewriting has put in a table's place. */
typedef enum stand_in_kind {
    ROWS_FUNCTION,
    IDENTITY_TEST,
    SET_OPERATION,
    EMPTY_TABLE
} stand_in_kind;

typedef struct stand_in {
    struct stand_in *next;
    stand_in_kind kind;
    token name;
    const plan_line *loop; /* whose order it keeps; NULL if that cannot show */
    enum { NOT_GROUPED, BY_SORTING, BY_INDEX } grouping; /* in the original, if it gives groups */
} stand_in;

enum { MOST_CURSORS = 32 };

/* A b-tree that a program reads. */
typedef struct tree_cursor {
    int number, root, schema;
    int exit; /* of a loop that starts at one end of it, with no bound found so far; or 0 */
    bool is_scanned;
} tree_cursor;

/* What a SELECT's program shows. */
typedef struct program_facts {
    bool is_accepted;
    /* It is accepted, calls only deterministic functions, does not read the clock, and gives no
     * parameter to what might take it for a pointer, which a copy of its value would not be. */
    bool is_repeatable;
    bool reads_clock;
    bool only_reads_clock; /* and would be repeatable but for that */
    bool has_foreign_call; /* of the application's function */
    bool is_volatile;      /* it calls a function that is not deterministic, */
    bool may_write;        /* and is the application's */
    bool may_keep_state;   /* or is an aggregate, as function_list.h has it */
    bool may_fail;         /* for some rows, */
    bool may_fail_in_call; /* and not only as a sum overflows */
    bool has_calls, has_limit, has_aggregate, goes_backwards;
    bool has_sum;               /* total or avg */
    bool joins_text;            /* which fails if that is too long */
    bool calls_scalar;          /* function */
    bool generates_by_call;     /* a column of a table; */
    bool may_generate_real;     /* or one that is REAL, with or without a call */
    bool sorts;                 /* for an ORDER BY or a GROUP BY */
    bool has_count;             /* of a whole b-tree, which takes no look at its rows */
    bool seeks_past;            /* a key, as it may to skip the repeats for DISTINCT */
    bool has_equality;          /* that is tested, and not searched with */
    bool has_copy;              /* of a value from one register to another */
    bool has_filter, has_rtrim; /* a Bloom filter; and that collation */
    bool has_collation;         /* other than BINARY */
    /* It gives an affinity to an aggregate's result or a group's column itself, and not to a copy.
     */
    bool converts_aggregate, gives_group_affinity;
    int date_calls, volatile_calls;
    bool has_virtual_table; /* other than for JSON */
    bool has_unknown_table; /* or generate_series */
    uint64_t
        schemas; /* a bit for each that it reads, by its number; the last is for all the rest */
    tree_cursor *cursors; /* the first MOST_CURSORS */
    int cursor_count;
} program_facts;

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
    binder binder;
    struct bound_arm *bound_arms; /* so far */
    const bound_block *bound_query;
    given_values given;
    bool is_auto;
    bool was_slow;     /* when SQLite last ran it */
    bool runs_at_once; /* so it makes no difference if its files are read a moment sooner */

    /* From is_quick_statement, under `auto`. */
    int64_t cost_ns;           /* of rewriting it and starting gpumap */
    bool has_seen_sizes;       /* of its tables or its searches */
    bool has_only_large_table; /* which it scans */
    bool starts_with_large_scan;

    /* The original; or if it writes, the SELECT that finds its rows. */
    const char *select;
    const char *select_as_given; /* if that has views opened, the same without; otherwise NULL */
    query_plan plan;
    program_facts facts;
    bool knows_plan; /* that holds for any values of its parameters, and its scans go forwards */
    bool may_interleave;       /* the connection may write while it runs */
    bool has_streamed_report;  /* of one table, which only that keeps from being a fragment */
    bool has_seen_obstacles;   /* which are these two: */
    const char *quirk;         /* why its answer may depend on its plan, if so */
    const char *why_no_tables; /* if it may have no table-valued function */

    bool has_tried_whole;
    const char *why_not_whole;

    /* The present try. */
    edit_list edits;
    part *parts, **last_part;
    caution caution;
    int rewritten_parts;
    stand_in *stand_ins;
    bool depends_on_plan, has_interleaved_part;
    bool has_late_part;      /* a fragment may start after the application has had a row */
    bool is_whole_answer;    /* a fragment gives all the statement's rows, as they are */
    bool is_check_sure;      /* SQLite cannot drop its gpumap_check */
    bool leaves_loops;       /* SQLite still has some of the original's */
    int copies_in_fragments; /* as count_copies has them */
} rewriter;

/* An arm of a query, and what becomes of its rows; or from site_of_input, of those of its FROM. */
typedef struct site {
    const query *query;
    const arm *arm;
    bool may_stop;           /* only the first may be wanted */
    bool takes_all;          /* the arm reads all of them, however few of its own are wanted */
    bool may_get_conditions; /* SQLite may move an outer query's condition on them into its WHERE */
    bool order_shows;        /* in the statement's rows or effects */
    bool only_sorts;         /* the statement's rows are these, in the order of its ORDER BY */
    bool is_interleaved;     /* the connection may write between two of them */
    bool is_held;      /* and one may be in use meanwhile, as by a join or a grouping around it */
    bool is_run_again; /* it may be run both before and after a write */
    bool is_late;      /* it may start after the statement's first row */
    /* Its fragment is given the statement's 'now', or has all its date functions:
     * extraction_clock.c. */
    enum { ANY_CLOCK, GUARDED_CLOCK, ONLY_CLOCK } clock;
} site;

/* Whether it is an UPDATE's or a DELETE's own. */
static inline bool is_change(const rewriter *w, site at) {
    return w->analysis.syntax.kind >= UPDATES && at.query == w->analysis.syntax.body;
}

/* Older versions of SQLite change each row as they come to it, whatever subqueries there are. */
static inline bool changes_rows_at_once(const statement *s) {
    return s->kind >= UPDATES && sqlite3_libversion_number() < 3045000;
}

/* The block of the site's arm, which is bound once, and apart from any query around it. It has none
 * after a failure: bound_arms.c. */
name_scope scope_at(call *c, rewriter *w, site at);

/* The first arm of the statement's query, bound once as an execution would, but for its views. */
const bound_block *bound_query(call *c, rewriter *w);

/* ---- edits.c ---- */

void add_edit(call *c, edit_list *list, span old, const char *text);

static inline void add_insertion(call *c, edit_list *list, const char *at, const char *text) {
    add_edit(c, list, (span){.text = at}, text);
}

bool is_replaced(const edit_list *list, span text);
bool has_edit_in(const edit_list *list, span text);

/* These texts belong to the analysis. The second is a statement, or of one that writes the SELECT
 * that finds its rows; and the third is that of the statement being rewritten. */
const char *edited(call *c, rewriter *w, const edit_list *list, span text);
const char *select_of(call *c, rewriter *w, const statement *s, const edit_list *list);

static inline const char *edited_select(call *c, rewriter *w, const edit_list *list) {
    return select_of(c, w, &w->analysis.syntax, list);
}

/* A copy of some text that is wanted only for its types, with NULL for each parameter. */
const char *without_parameters(call *c, rewriter *w, const char *text);

void add_part(call *c, rewriter *w, part p);

/* Notes why some text is left to SQLite, and returns false. */
static inline bool leave_alone(call *c, rewriter *w, span text, const char *why) {
    add_part(c, w, (part){.level = LEFT_ALONE, .text = text, .detail = why});
    return false;
}

/* SQLite allows at least 100, and older versions can parse only some 20 calls inside each other. */
enum { ARGUMENTS_IN_A_CALL = 99 };

/* A fragment as the arguments of a function. */
typedef struct fragment_call {
    const char *fragment;   /* whose parameters are numbered from 1 */
    const char *parameters; /* an expression that lists their values; NULL if there are none */
    int *places, count;     /* of those in the statement */
} fragment_call;

/* Lets any of a query's parameters be used again, in any order. */
void share_all_parameters(call *c, rewriter *w, const query *q);

/* In a fragment, the parameter after the statement's own is the time that 'now' stands for. */
static inline int place_of_moment(const rewriter *w) {
    return w->spelling.parameter_count + 1;
}

/* What a list of parameters has for one of those places. */
const char *text_of_place(call *c, rewriter *w, int place);

/* Defines a common table that has some text's parameters, which may then be used again. */
const char *table_of_parameters(call *c, rewriter *w, span text);

/* `null` is optional: an expression for NULL that the parameters are to mention. */
fragment_call call_for(call *c, rewriter *w, site at, fragment_terms terms,
                       const char *fragment_text, const char *null);

/* Whether a fragment might make a common table's rows afresh, after a write that the statement's
 * own copy of them would not show. */
bool may_share_common_table(const rewriter *w, const char *fragment_text);

/* How often some text has a name that is not followed by a column's. */
int count_table_mentions(span text, token name);

/* Whether SQLite may compile its text in several places. */
bool may_copy_common_table(const rewriter *w, const common_table *t);
#define SHARES_COMMON_TABLE "SQLite may keep a copy of its common table for other parts too"

/* ---- What SQLite would do: program.c ---- */

/* Whether a table in FROM is read by one loop over a b-tree, and gives a row for each that passes.
 */
bool is_simple_table(call *c, rewriter *w, const relation *of);

/* Whether that is the table's own b-tree, whichever columns are asked for besides those in some
 * expressions. */
bool is_scanned_in_table_order(call *c, analysis *a, const relation *of, expression_list read);

/* The function_facts of a node; none if it is no call. */
unsigned facts_of_call(call *c, analysis *a, const node *n);

#define NOT_REPEATABLE                                                                             \
    "it calls a function that is not deterministic, may read the clock, or gives a "               \
    "parameter to one of the application's, or has one in a UTF-16 database; mark "                \
    "your own functions deterministic if they are"

#define SPLITS_CLOCK                                                                               \
    "it gives a column to a date function, and a 'now' in that would not be the statement's"

program_facts facts_of_program(call *c, rewriter *w, const char *select);

/* ---- Where order can show, and writes can come between rows: order.c ---- */

/* Also fills in what the rewriter knows of the original's plan. */
site site_of_statement(call *c, rewriter *w);
site site_of_input(call *c, rewriter *w, site at);

#define UNKNOWN_ORDER "the order of its rows can show, and gpumap cannot tell what SQLite's will be"

/* Each reads pragmas. */
bool scans_backwards(call *c);
bool replacing_may_write_more(call *c);

/* Whether SQLite might search an index with part of a condition, which may be NULL. */
bool may_be_searched_with(const node *n);

/* Whether the plan of an UPDATE's or a DELETE's SELECT has the order of its own:
 * extraction_order.c. */
bool is_plan_of_change(const rewriter *w, site at, expression_list conjuncts);

/* ---- The plan of rewritten text: same_plan.c ---- */

/* SQLite's plan for an arm: in its statement if it is all of that, and otherwise by itself. */
query_plan plan_of_arm(call *c, rewriter *w, site at);

/* The table of a subquery that is never run, and only shows SQLite which tables are read. */
#define UNUSED_TABLE "gpumap_unused"

void add_stand_in(call *c, rewriter *w, stand_in_kind kind, token name, const plan_line *loop);
bool has_same_plan(call *c, rewriter *w, query_plan rewritten);

/* Whether a rewritten plan has loops over any tables but gpumap's. */
bool has_own_loops(const rewriter *w, query_plan rewritten);

/* Whether each of gpumap's tables in a plan is read just once. */
bool reads_fragments_once(query_plan plan);

/* ---- check.c ---- */

/* A condition that checks only the plan, for text that has no fragments. */
const char *check_of_plan(call *c, rewriter *w);

/* Those of the check that the present try needs. */
const char *check_arguments(call *c, rewriter *w);

/* Edited text, with any check that it needs; NULL if there is no place for one. */
const char *with_check(call *c, rewriter *w, const char *text);

/* SQLite drops a WHERE that it can see is false, and any check with it. */
bool keeps_check(call *c, rewriter *w, const char *select);

/* Whether a statement that has just been rewritten could do without its check, if no schema was
 * reloaded meanwhile. The second says that it can, and that the function list is of its time. */
bool may_be_fresh(const rewriter *w);
void note_fresh_statement(connection *owner, sqlite3_stmt *rewritten);

/* ---- Where SQLite's answer depends on its plan: quirks.c ---- */

/* Why it may for the statement; or NULL. */
const char *quirk_in_statement(call *c, rewriter *w);
const char *quirk_in_parts(call *c, rewriter *w); /* which a whole query would not have */

/* Whether a subquery's value may depend on which of its rows comes first. It is given the call:
 * quirks_of_subqueries.c. */
bool may_heed_order(const node *n, void *c);

/* In a damaged file an index and its table may disagree. These say whether an UPDATE or a DELETE
 * might then choose other rows with a map than without: for a subquery of it, or a membership. */
bool changes_rows_by_index(const rewriter *w);
bool may_change_rows_by_index(call *c, rewriter *w, const membership *m);
#define CHANGES_BY_INDEX "it chooses rows to change by an index, which may disagree with its table"

/* Whether one of its tests may change the type of a group's column: group_columns.c. */
bool may_convert_group(call *c, rewriter *w);

/* ---- Conditions that SQLite may move into a subquery: moved_conditions.c ---- */

/* Whether an arm has a condition on a subquery in its FROM that is not on that one's aggregates. */
bool may_move_condition(call *c, rewriter *w, site at, const from_item *item);

/* Whether some of an expression's values may be equal but not the same, as 1 and 1.0 are. */
bool may_be_twins(const expression *e);

/* Whether it may for a compound of so many columns, given the conditions of the text around it. */
bool conditions_may_change_compound(call *c, analysis *a, const query *q, int width);

/* ---- Before the statement runs: reading_ahead.c ---- */

/* A schema by its number in a program; NULL if it cannot be told. */
const char *schema_numbered(call *c, rewriter *w, int number);

/* Whether its tables, or one schema, can be read now, with no snapshot begun or lock kept sooner
 * for that. */
bool may_read_ahead(call *c, rewriter *w);
bool may_read_schema(call *c, const rewriter *w, const char *schema);

/* Whether part of the statement can be run now, to see how many rows it has. */
bool may_try(call *c, rewriter *w);

/* About how many rows a FROM clause gives, up to `most`; and `most` if they cannot be read. */
int rows_up_to(call *c, rewriter *w, const query *scope, const char *from, int most);

/* ---- What SQLite is quick at: quick.c ---- */

/* Whether some text has a parameter for which a trial would have no value: trial_values.c. */
bool has_unknown_parameter(call *c, rewriter *w, span text);

/* Whether a SELECT that is made of the statement's text, or NULL, ends within a budget: trial.c.
 * It is false too if SQLite could not be cut off, which is no matter in scans that are small. */
bool passes_trial(call *c, rewriter *w, const char *select, bool has_small_scans,
                  struct trial_budget budget);

/* Whether a statement comes to few rows; or may, if it searches for them and cannot be tried. */
bool is_quick_statement(call *c, rewriter *w);

/* The same for the subquery of an IN, if that has just one loop. */
bool may_copy_few_rows(call *c, rewriter *w, const query *q);

/* Whether an arm's loops come to few rows; or may, if that cannot be tried. */
bool may_have_few_rows(call *c, rewriter *w, site at, const plan_line *loop);

/* ---- Views that total their rows: views.c ---- */

/* Whether an arm totals the rows of one table, or finds the distinct ones or their top. */
bool is_report(call *c, analysis *a, const query *q, const arm *of);

/* Whether a look at the first statement's names shows that one may be such a view. */
bool may_read_view(call *c, const char *sql);

/* The statement `sql`, which the rewriter has looked at, with a common table in place of each, for
 * the caller to free. NULL if there is none. Only if it `may_lock` does it keep a file locked. */
char *with_views_opened(call *c, const rewriter *w, const char *sql, bool may_lock);

/* Whether opening those of a SELECT that is running would still give the same text. */
bool views_are_unchanged(call *c, const char *given, const char *opened);

/* ---- walk.c ---- */

void walk_statement(call *c, rewriter *w, site whole);

/* ---- whole.c ---- */

/* Why no query that is made of the statement's text may be handed over; or NULL. */
const char *why_no_answer(call *c, rewriter *w);

/* Whether its query may be handed over even if SQLite would give the rows one at a time. */
bool may_stream(call *c, rewriter *w);

/* The statement with its query handed over whole, for the caller to free; or NULL. It also gives
 * the answer's text. */
char *whole_statement(call *c, rewriter *w, site at, const char **answer_text);

/* ---- The other levels. Each returns whether it made edits ---- */

/* Totals or Rows, for the memberships that are ANDed into an arm, or come after it: extraction.c.
 */
bool extract_fragment(call *c, rewriter *w, site at);

/* row_by_row.c */
bool rewrite_row_by_row(call *c, rewriter *w, site at, const node *n);

/* ---- explain.c ---- */

void explain_parts(call *c, const rewriter *w, gm_rowset *steps);

/* Gives note_reason the chief reason why SQLite keeps some of the statement, if it does. */
void note_what_sqlite_keeps(call *c, const rewriter *w, const char *why_not_whole);

/* ---- explain_views.c ---- */

/* Adds a step for the first view under a statement that has a membership, a join or totals in its
 * text. */
void explain_views(call *c, const char *sql, gm_rowset *steps);

/* ---- aggregates.c ---- */

/* Whether a HAVING has a term with no aggregate, which SQLite moves to the WHERE. */
bool has_moved_term(const expression *e, bool with_parameter);

#endif

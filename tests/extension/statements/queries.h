/* A seeded generator of whole queries over several tables, and of those tables. It builds on
 * generator.h.
 *
 * Most queries are plain reports with few oddities, as one oddity may send all of a statement to
 * SQLite. Sums of reals come out the same in any order, since an inexact one would show in ORDER BY
 * and HAVING. Only the outermost SELECT's sums can fail for one row and not for another. */
#ifndef TESTS_STATEMENTS_QUERIES_H
#define TESTS_STATEMENTS_QUERIES_H

#include "generator.h"

/* What a value is like. Two of the same domain are often equal. */
typedef enum domain {
    IDS = 1,      /* small integers, perhaps stored as text or reals */
    KEYS = 2,     /* of any kind, under any affinity and collation */
    GRADES = 4,   /* 0 to 3 */
    LABELS = 8,   /* a few texts, some alike but for case or spaces */
    DAYS = 16,    /* ISO dates */
    AMOUNTS = 32, /* numbers so small that their products can be added up exactly */
    SUMS = 64,    /* numbers that can be added up exactly */
    OTHERS = 128, /* anything else, which is never added up */
    JOINABLE = IDS | KEYS | GRADES | LABELS,
    ANY_DOMAIN = 255,
} domain;

/* A column, or an expression. */
typedef struct field {
    const char *sql;
    domain domain;
    double repeats;   /* about how many rows have a typical row's value */
    const char *name; /* NULL for an expression */
} field;

enum { MOST_JOINED = 6, STORED_FIELDS = 9, MOST_FIELDS = MOST_JOINED * (STORED_FIELDS + 1) };

/* A table, a FROM clause or a SELECT, and the columns that it gives. */
typedef struct relation {
    const char *sql;
    const char *where; /* of a FROM clause; NULL for none */
    double rows;       /* an estimate, by which joins are kept from fanning out too far */
    bool is_stored, has_rowid;
    bool allows_bare_names; /* no table will be added that could make one ambiguous */
    int count;
    field fields[MOST_FIELDS];
} relation;

/* ---- warehouse.c ---- */

/*
 * The tables t0 to t4 are each smaller than the last. Where N is its number, a table has
 *
 *     idN            distinct IDS           k, g          KEYS and GRADES, for USING and NATURAL
 *     refN, altN     skewed and even IDS    labelN, dayN  LABELS and DAYS
 *     qtyN, priceN   AMOUNTS
 *
 * The views are generated as any subquery is. Rows may be written to sink(a, b, c).
 */
enum { WAREHOUSE_TABLES = 5, WAREHOUSE_VIEWS = 3 };

typedef struct warehouse_contents {
    relation tables[WAREHOUSE_TABLES], views[WAREHOUSE_VIEWS];
    int view_count;
    double most_rows; /* that a join should give */
    bool is_read_only;
} warehouse_contents;

extern warehouse_contents warehouse;

/* Makes new files, in which t0 has about so many rows. */
void make_warehouse(int rows);

const char *warehouse_literal(domain of);
void add_warehouse_writes(trial *t);

/* ---- query_expressions.c ---- */

enum { MOST_COMMON_TABLES = 4 };

/* What the parts so far mean for the rest of the query, beside what `draft` has. */
typedef struct query_draft {
    int rarity;   /* one choice in so many is odd */
    bool is_view; /* and so has no parameters */
    int common_count;
    relation common[MOST_COMMON_TABLES];
} query_draft;

extern query_draft query;

void start_query(bool is_view);
bool is_odd(void);

void add_field(relation *r, field f);
bool has_field(const relation *r, domain among);
field field_of(const relation *r, domain among); /* of any domain, if it has none of those */

field value_of(const relation *r, domain among); /* a field, or an expression of one */
field aggregate_of(const relation *r);
field window_of(const relation *r);
const char *test_of(const relation *r); /* with no subquery */
const char *any_direction(void);        /* to follow a term of ORDER BY */

/* Either may be NULL, for no condition. */
const char *both(const char *first, const char *second);

/* ---- query_joins.c ---- */

/* Now and then renames the columns of a view or a common table, and gives the list that says so. */
const char *any_column_list(relation *r);

relation any_from(int tables);

/* Columns of the two sides that are worth comparing, and about how many pairs of rows match. */
typedef struct key_pair {
    field left, right;
    double rows;
} key_pair;

key_pair any_key_pair(const relation *left, const relation *right);
const char *equality_of(key_pair keys);
const char *inequality_between(const relation *left, const relation *right);

/* ---- query_subqueries.c ---- */

const char *subquery_test(const relation *outer); /* IN, EXISTS or a comparison */
field scalar_subquery(const relation *outer);
bool may_nest(void);

/* Adds some conditions to its WHERE, and gives both clauses. */
const char *filtered(const relation *from);

/* ---- queries.c ---- */

/* A SELECT whose columns all have names, for use in FROM or as a view. */
relation any_derived(void);

trial any_query(void);

#endif

/* A seeded generator of statements with memberships, and of the tables that they run on.
 *
 * Strings are kept as `text` keeps them. Nothing that is generated fails for one row and not for
 * another, but for sums and constraints, since gpumap may test a condition for fewer rows. */
#ifndef TESTS_STATEMENTS_GENERATOR_H
#define TESTS_STATEMENTS_GENERATOR_H

#include "comparison.h"

static inline bool one_in(int count) {
    return !below(count);
}

/* ---- Ways to write the same thing: spelling.c ---- */

/* Takes one choice from each {a|b|c} in the format, and then formats it. Choices may nest. */
const char *vary(const char *format, ...);

/* Takes choices likewise, and puts `inside` for each @. */
const char *around(const char *choices, const char *inside);

const char *spell_name(const char *name);

/* Changes white space and letter case, and adds comments. */
const char *scatter_spelling(const char *sql);

/* ---- The database: tables.c and contents.c ---- */

/* Every table has these columns. */
typedef enum column {
    SERIAL,     /* a distinct integer, and the primary key if there is one */
    FIRST_KEY,  /* keys have any type and collation */
    SECOND_KEY, /* like the first, it has the same name in every table */
    OWN_KEY,    /* its name is the stored table's own, so it needs no qualifier */
    CATEGORY,   /* values that compare equal are identical */
    AMOUNT,
    COLUMNS,
} column;

/* The stored tables come first. The rest are views and gpumap tables over them. */
enum { STORED_TABLES = 4, TABLES = 7, FEW_ROWS = 50, POOL_VALUES = 12 };

typedef struct table {
    const char *schema, *name, *columns[COLUMNS];
    int rows;
    int stored; /* which stored table it is, or reads */
    bool has_rowid;
    bool is_hidden; /* by a table of the same name in an earlier schema */
} table;

typedef struct database {
    int size; /* of its two large tables, roughly; 0 if it has none */
    table tables[TABLES];
    const char *pool[POOL_VALUES]; /* literals, of which small tables and constants are made */
} database;

extern database current;

/* Makes new files, with those tables and with single(k), pair(k, l), child(parent) and log. */
void make_database(int size);

/* Chooses the encoding, the size of a page and the journal for a new file, and attaches aux. */
void set_up_files(void);

/* Makes a new file with only o and i, which are large and have keys of one type. */
void make_large_pair(void);

/* Chooses the pool, and whether keys differ in type. */
void choose_contents(void);
const char *key_type(void);

/* Rows for an INSERT into all of a table's COLUMNS. */
const char *table_contents(const table *t);
const char *list_contents(int columns);

/* ---- Parts of a statement: terms.c, expressions.c and memberships.c ---- */

/* A table as one FROM clause names it. */
typedef struct term {
    const table *table;
    const char *text, *qualifier;
    bool has_rowid;
    bool is_alone;        /* in the innermost FROM, so its columns need no qualifier */
    bool may_name_schema; /* before that */
} term;

/* What the parts so far mean for the rest of the statement. */
typedef struct statement_draft {
    const char *ctes; /* NULL for none */
    int names;        /* aliases and CTEs so far */
    int depth;        /* of subqueries */
    int outer_rows;   /* of the largest table in the outermost FROM */
} statement_draft;

extern statement_draft draft;

const char *table_name(const table *t);
const char *add_cte(const char *columns, const char *select); /* gives its name */
const char *with_common_tables(const char *sql);              /* puts those before it */
term stored_term(const table *t);                             /* as the target of a write */
term any_term(const table *t);                                /* perhaps a CTE or a subquery */
const table *any_table(void);

const char *column_of(const term *from, column which);
const char *all_columns(const term *from);
column any_key_column(void);
const char *key_of(const term *from, column which); /* perhaps an expression of that column */
const char *constant(void);
const char *condition(const term *from);

/* IN or EXISTS, as an expression. */
const char *membership(const term *outer);

/* Memberships and conditions, for a WHERE clause. */
const char *filter(const term *outer);

/* Gives the JOIN that follows `outer`, and its conditions for the WHERE clause. */
typedef struct join {
    term inner;
    const char *text, *where;
} join;
join any_join(const term *outer);

/* ---- Whole statements: selects.c and writes.c ---- */

/* A FROM clause and its WHERE. */
typedef struct body {
    term outer, joined; /* the second is the first again if there is no join */
    const char *text;
} body;

body any_body(void);
trial any_select(void);
trial any_write(void);

/* Has the application write to the tables between some of a SELECT's rows. */
void add_interruptions(trial *t);

#endif

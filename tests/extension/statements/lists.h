/* Lists of statements over one assortment of small tables, for the forms that the generators do not
 * make. `make coverage` shows which those are. */
#ifndef TESTS_STATEMENTS_LISTS_H
#define TESTS_STATEMENTS_LISTS_H

#include "shop.h"

/* ---- assortment.c ---- */

/* Makes these tables, whose columns repeat and have NULLs, and promises to announce writes.
 *
 *     t(id INTEGER PRIMARY KEY, a INT, b TEXT, c TEXT COLLATE NOCASE, r REAL, x)
 *     u(id INTEGER PRIMARY KEY, a INT, b TEXT, k INT, j TEXT, day TEXT)       j is JSON
 *     v(a INT, w TEXT, m INT)
 *     ix(p INT, q TEXT, s INT)                             with indexes on (p, q) and on s
 *     wr(p INT, q TEXT, z, PRIMARY KEY (p, q)) WITHOUT ROWID
 *     empty(a INT, b TEXT)
 */
void make_assortment(void);

#define ASSORTMENT                                                                                 \
    "SELECT * FROM t; SELECT * FROM u; SELECT rowid, * FROM v; SELECT rowid, * FROM ix; "          \
    "SELECT * FROM wr; SELECT rowid, * FROM empty"

#define T_AND_U "t JOIN u ON u.a = t.a"
#define IN_V "a IN (SELECT a FROM v)"

/* These give the connection a function or a collation of the application's. The scalar adds up the
 * lengths of its arguments, the aggregate joins their first letters, and the collation reverses
 * BINARY. */
void add_scalar(const char *name, int arguments, bool is_deterministic);
void add_aggregate(const char *name, int arguments);
void add_collation(const char *name);

/* ---- lists.c ---- */

typedef struct list_terms {
    enum { WITH_ROWS, WITH_NO_ROWS, WITH_ERROR } ends; /* as each must, on SQLite */
    int since;                                         /* older versions must reject each */
    const char *effects;                               /* these two as a trial has them */
    interruption between_rows;
} list_terms;

/* Compares each with SQLite, whole and in parts: under rewrite=always; under `auto`, as if SQLite
 * were never the quicker; with choices made at random; and with no memory. Parameters are from 1
 * to 3. */
void check_list(const char *const *statements, size_t count, list_terms terms);

#define CHECK_LIST(statements, ...)                                                                \
    check_list(statements, COUNT(statements), (list_terms){__VA_ARGS__})

/* So many copies of some text, with each one's number from 1 in place of any #. */
const char *repeated(int count, const char *each, const char *between);

#endif

/* A shop's users, events and imports, and its typical statements, for the directed tests. */
#ifndef TESTS_STATEMENTS_SHOP_H
#define TESTS_STATEMENTS_SHOP_H

#include "comparison.h"
#include "gpumap.h"

#define KNOWN "user_id IN (SELECT id FROM users)"
#define ORPHAN "user_id NOT IN (SELECT id FROM users)"
#define SAME_DAY "FROM events e WHERE e.user_id = i.user_id AND e.day = i.day"
#define ALL_TABLES "SELECT * FROM users; SELECT * FROM events; SELECT * FROM orphans"

typedef struct shop_query {
    const char *sql;
    int level;
} shop_query;

enum { SHOP_QUERIES = 10, SHOP_WRITES = 6 };
extern const shop_query shop[SHOP_QUERIES];
extern const char *const writes[SHOP_WRITES];

/* One event in 20 is an orphan, and one import in 25 has another day than its event. */
void make_shop(int size);
void rewrite_always(void); /* as make_shop does */

sqlite3_stmt *prepare_rewritten(const char *sql); /* which must not be left alone */

/* Runs a statement to its end. Shows its rows as `rows` does, and then any error. */
const char *rows_of(sqlite3_stmt *statement);

/* These check that gpumap_prepare changes nothing that can be seen. The levels are those that a
 * statement has when it is rewritten in parts. */
verdict check(const char *sql, const char *effects);
void check_level(const char *sql, int level);
void check_levels(void);  /* of `shop` */
void check_answers(void); /* of `shop` and `writes`, rewritten or not */

#endif

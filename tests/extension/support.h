/* What the suites share. Functions that take SQL format it as sqlite3_mprintf does, and run it on
 * `db`. Rows are shown as SQL literals, with | between columns and a space between rows. */
#ifndef TESTS_EXTENSION_SUPPORT_H
#define TESTS_EXTENSION_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <sqlite3.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EACH(item, array)                                                                          \
    for (__typeof__(&*(array)) item = (array); item < (array) + COUNT(array); item++)
#define PICK(array) ((array)[below(COUNT(array))])

/* A test starts in an empty folder with `db` open on test.db, and fails if it cannot be closed. */
#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define SUITE(...)                                                                                 \
    int main(int argc, char **argv) {                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        if (argc > 1)                                                                              \
            cmocka_set_test_filter(argv[1]);                                                       \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

/* ---- Connections and statements: support.c ---- */

extern _Thread_local sqlite3 *db;

int set_up(void **state);
int tear_down(void **state);

/* Opens a file name or URI. Its SQL has scramble(i), which is one to one on 40 bits. */
sqlite3 *open_database(const char *name);
void close_database(void);
void reopen(const char *name);
void start_afresh(void); /* on a new, empty test.db */

/* Strings that these return last until the test ends, or until forget_text. */
const char *text(const char *format, ...);
const char *keep(sqlite3_str *string);
void forget_text(void);
void show_value(sqlite3_str *out, sqlite3_stmt *statement, int column);

/* Runs statements without judging them. Gives their rows, or the error's message. */
int attempt(const char *sql, const char **result);

sqlite3_stmt *prepare(const char *format, ...);
void run(const char *format, ...);
const char *rows(const char *format, ...);
int64_t number(const char *format, ...);
void run_on(sqlite3 *other, const char *sql);
const char *rewritten(const char *sql); /* by gpumap_rewrite */

/* Fills a new table(k, v) from expressions of i, which goes from 1 to `count`. */
void make_table(const char *name, const char *type, int count, const char *k, const char *v);
const char *series(int count); /* a FROM term with the column i */

/* ---- Assertions: support.c ---- */

extern _Thread_local const char *context; /* printed with a failure */

void expect_text(const char *got, const char *expected, const char *sql);
void gives(const char *expected, const char *format, ...);
void agree(const char *ours, const char *plain);

/* A gpumap error that holds `naming`, and leaves a transaction as open as it was. */
void refuses(const char *naming, const char *format, ...);
void fails_with(int code, const char *format, ...);

const char *stat_of(const char *map, const char *column);
bool plan_has(const char *words, const char *sql);

/* ---- The run's settings, and seeded choices: support.c ---- */

bool on_gpu(void);
const char *widest_join(void); /* FULL JOIN, or LEFT JOIN where SQLite is too old for it */
int scaled(int rounds);
int seed_of_round(int round); /* the GPUMAP_TEST_SEED that makes it the first */
void seed_round(int round);
uint64_t below(uint64_t limit);

/* ---- gpumap's choices by cost: choices.c ---- */

/* No verdict lapses with time, and SQLite takes no query for being timed as the quicker. Each test
 * starts so, or who runs a statement would depend on the machine's speed. */
void ignore_the_clock(void);

/* From now until the test ends, one choice in so many is made at random. With 0, all are made as
 * they are for users. */
void overrule_choices(int one_in);

/* Until that is next called or the test ends, `auto` rewrites a statement however few its rows are,
 * as if its tables had shrunk since. */
void rewrite_whatever_the_size(void);

/* Until either of those is next called or the test ends, no query is handed over whole. */
void rewrite_in_parts(bool only);

/* Prints how the choices have gone since it was last called, and counts those that went only one
 * way. */
int choices_made_one_way(void);

/* ---- Plain SQLite as the oracle: oracle.c. Plain sides are FROM terms with rowid, k and v ---- */

/* SQL literals of every kind, at the edges of conversion and comparison. */
enum { AWKWARD_VALUES = 80 };
extern const char *const awkward[AWKWARD_VALUES];
void insert_awkward(const char *table);

/* Every bulk function, with `map` standing for `keys` and the arguments `probe` for `probes`. */
void check_probe(const char *map, const char *keys, const char *probe, const char *probes);
void check_batch(const char *map, const char *keys, const char *batch, const char *probes);
void check_bulk(const char *map, const char *keys, const char *probes); /* its column k */

/* A query gives the same with `map` for each @ as with `keys`. */
void check_query(const char *map, const char *keys, const char *query);
const char *with_table(const char *query, const char *table);

void check_running(const char *map, const char *keys, const char *op, bool exclusive,
                   const char *init);

const char *numbered(const char *table); /* as a FROM term whose rowid is the position */

#endif

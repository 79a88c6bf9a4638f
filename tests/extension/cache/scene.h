/* What the cache's suites share: a file, several connections, and ways to see what was reused. */
#ifndef TESTS_CACHE_SCENE_H
#define TESTS_CACHE_SCENE_H

#include <sys/types.h>

#include "../statements/shop.h"

/* Such a test may leave open what `another` has opened. */
#define CACHE_CASE(name) cmocka_unit_test_setup_teardown(name, set_up, close_all)
int close_all(void **state);

#define MEMBERS "SELECT count(*), sum(v) FROM probes WHERE k IN (SELECT k FROM keys)"
#define CHANGE_KEYS "UPDATE keys SET k = k + 1 WHERE rowid = 100"
#define CHANGE_OTHER "INSERT INTO other VALUES (1)"

#define LEAST "(-9223372036854775807 - 1)"
#define GREATEST "9223372036854775807"

enum { KEYS = 2000 };

/* A new test.db, with `db` as its only connection. `keys` has the even numbers from 2, `probes` has
 * all from 1 to somewhat beyond those, and `m` is a map of `keys`. */
void make_scene(const char *journal_mode);

void wait_for_locks(sqlite3 *connection);
sqlite3 *open_rewriting(const char *name); /* rewrites all that it can, and waits for locks */
sqlite3 *another(const char *name);        /* the same, and stays open until the next scene */

/* Waits until the clock has passed a file's last change. Only then can its times prove anything. */
void settle(const char *name);
void copy_file(const char *from, const char *to); /* over the bytes of `to`, keeping its inode */

/* These compare with plain SQLite. */
void check_plain(const char *sql); /* which must be rewritten */
void check_map(void);              /* `m` */
void check_both(void);             /* `m` and MEMBERS */

int64_t builds(void);                  /* of `m`, by this connection */
int64_t cached(const char *condition); /* how many entries gpumap_cache has that meet it */

/* How much of any file a statement reads, once rewritten. Its answer is checked. */
int64_t bytes_to_answer(const char *sql);

/* Calls a function before each read of a file, on whichever thread reads; or with NULL, stops. */
void before_reads(void (*hook)(size_t bytes));

/* In the child, a failed assertion ends the process. */
pid_t fork_child(void);
void expect_success_of(pid_t child);

#endif

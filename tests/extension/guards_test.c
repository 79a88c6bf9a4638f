/* What the application has set up to guard itself holds for gpumap too. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support.h"

/* ---- The authorizer ---- */

typedef struct rule {
    int action;
    const char *first, *second; /* NULL for any */
    int verdict;
} rule;

static int follow_rule(void *data, int action, const char *first, const char *second,
                       const char *schema, const char *view) {
    (void)schema, (void)view;
    const rule *r = data;
    bool applies = action == r->action && (!r->first || !sqlite3_stricmp(first, r->first)) &&
                   (!r->second || !sqlite3_stricmp(second, r->second));
    return applies ? r->verdict : SQLITE_OK;
}

static void authorize(rule r) {
    static rule current;
    current = r;
    sqlite3_set_authorizer(db, r.verdict ? follow_rule : NULL, &current);
}

static void make_maps(void) {
    make_table("t", "INTEGER", 3, "i", "i * 10");
    run("CREATE TABLE w(k INTEGER PRIMARY KEY, v) WITHOUT ROWID; INSERT INTO w SELECT * FROM t;"
        "CREATE VIRTUAL TABLE of_t USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE of_w USING gpumap(k, v, content=w);"
        "CREATE VIRTUAL TABLE s USING gpumap(k, v); INSERT INTO s SELECT * FROM t");
}

TEST(payloads_obey_the_authorizer) {
    static const struct {
        const char *map, *table, *column;
    } guarded[] = {{"s", "s", "v"},    {"s", "s_rows", "c1"}, {"of_t", "of_t", "v"},
                   {"of_t", "t", "v"}, {"of_w", "of_w", "v"}, {"of_w", "w", "v"}};
    static const char *const reads[] = {
        "SELECT max(value) FROM gpumap_find('@', '[1, 2]')",
        "SELECT max(value) FROM gpumap_join('@', 't', 'k')",
        "SELECT max(value) FROM gpumap_running('@', 'v', 'sum')",
        "SELECT max(v) FROM @ WHERE k IN (1, 2)",
    };
    make_maps();
    EACH (g, guarded)
        EACH (read, reads) {
            const char *sql = with_table(*read, g->map), *allowed = rows("%s", sql);
            context = text("%s.%s", g->table, g->column);
            /* The first time, the map was built with no authorizer; the second time, under one. */
            for (int round = 0; round < 2; round++) {
                authorize((rule){SQLITE_READ, g->table, g->column, SQLITE_IGNORE});
                gives("NULL", "%s", sql);
                authorize((rule){0});
                gives(allowed, "%s", sql);
                authorize((rule){SQLITE_READ, g->table, g->column, SQLITE_DENY});
                fails_with(SQLITE_AUTH, "%s", sql);
                authorize((rule){0});
                run("SELECT gpumap_unload(%Q)", g->map);
            }
        }
}

TEST(a_map_rowid_obeys_the_authorizer) {
    static const char *const reads[] = {
        "SELECT max(map_rowid) FROM gpumap_find('s', '[1, 2]')",
        "SELECT max(map_rowid) FROM gpumap_running('s', 'v', 'sum')",
    };
    make_maps();
    EACH (read, reads) {
        authorize((rule){SQLITE_READ, "s", "ROWID", SQLITE_IGNORE});
        gives("NULL", "%s", *read);
        authorize((rule){SQLITE_READ, "s", "ROWID", SQLITE_DENY});
        fails_with(SQLITE_AUTH, "%s", *read);
    }
}

TEST(an_open_cursor_does_not_lend_its_rights) {
    make_maps();
    sqlite3_stmt *cursor = prepare("SELECT key FROM gpumap_semi('of_t', '[1, 2]')");
    assert_int_equal(sqlite3_step(cursor), SQLITE_ROW);
    authorize((rule){SQLITE_READ, "t", "k", SQLITE_DENY});
    fails_with(SQLITE_AUTH, "SELECT gpumap_contains('of_t', 1)");
    fails_with(SQLITE_AUTH, "SELECT k FROM of_t WHERE k = 1");
    sqlite3_finalize(cursor);
}

TEST(a_refused_pragma_is_named_or_done_without) {
    static const char *const needed[] = {"table_xinfo", "index_list", "index_info", NULL};
    static const char *const spared[] = {"journal_mode", "locking_mode", "encoding",
                                         "page_size",    "page_count",   "schema_version"};
    run("PRAGMA journal_mode = WAL");
    make_maps();
    run("PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO t VALUES (4, 4), (5, 5)");
    for (int verdict = SQLITE_DENY; verdict <= SQLITE_IGNORE; verdict++) {
        EACH (name, needed) {
            authorize((rule){SQLITE_PRAGMA, *name, NULL, verdict});
            refuses("the authorizer refuses PRAGMA", "SELECT gpumap_count('of_t', 't', 'k')");
        }
        EACH (name, spared) {
            authorize((rule){SQLITE_PRAGMA, context = *name, NULL, verdict});
            gives("NULL 5", "SELECT gpumap_unload('of_t'); SELECT gpumap_count('of_t', 't', 'k')");
            gives("6", "BEGIN; INSERT INTO t VALUES (6, 6); DELETE FROM w WHERE k + 3 NOT IN "
                       "(SELECT key FROM gpumap_semi('of_t', 't', 'k'));"
                       "SELECT 3 + count(*) FROM w; ROLLBACK");
        }
    }
    authorize((rule){SQLITE_READ, "sqlite_master", "name", SQLITE_IGNORE});
    refuses("the authorizer hides", "SELECT gpumap_count('of_t', 't', 'k')");
}

/* ---- What a schema may reach ---- */

/* A virtual table with one row, whose module's data says how it is to be guarded. */
static int connect_guarded(sqlite3 *connection, void *guard, int argc, const char *const *argv,
                           sqlite3_vtab **table, char **error) {
    (void)argc, (void)argv, (void)error;
    if (guard)
        sqlite3_vtab_config(connection, *(int *)guard);
    *table = calloc(1, sizeof **table);
    return sqlite3_declare_vtab(connection, "CREATE TABLE x(k)");
}

static int free_guarded(sqlite3_vtab *table) {
    free(table);
    return SQLITE_OK;
}

static int plan_guarded(sqlite3_vtab *table, sqlite3_index_info *info) {
    (void)table, (void)info;
    return SQLITE_OK;
}

static int open_guarded(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor) {
    (void)cursor;
    table->zErrMsg = sqlite3_mprintf("reached");
    return SQLITE_ERROR;
}

static bool reaches(const char *table) {
    const char *message;
    assert_int_equal(attempt(text("SELECT * FROM %s", table), &message), SQLITE_ERROR);
    assert_true(strstr(message, "reached") || strstr(message, "unsafe use") ||
                strstr(message, "open the database again"));
    return strstr(message, "reached");
}

TEST(a_schema_reaches_no_more_through_a_map) {
    static const sqlite3_module module = {.xCreate = connect_guarded,
                                          .xConnect = connect_guarded,
                                          .xBestIndex = plan_guarded,
                                          .xDisconnect = free_guarded,
                                          .xDestroy = free_guarded,
                                          .xOpen = open_guarded};
    static int direct_only = SQLITE_VTAB_DIRECTONLY;
    static const char *const sources[] = {"archive", "other", "zipfile", "own"};
    sqlite3_create_module(db, "zipfile", &module, &direct_only);
    sqlite3_create_module(db, "own", &module, NULL);
    run("CREATE VIRTUAL TABLE archive USING zipfile; CREATE VIRTUAL TABLE other USING own");
    EACH (source, sources) {
        run("CREATE VIRTUAL TABLE m USING gpumap(k, content=%s);"
            "CREATE VIRTUAL TABLE mm USING gpumap(k, content=m); CREATE VIEW plain AS SELECT k "
            "FROM %s;"
            "CREATE VIEW once AS SELECT k FROM m; CREATE VIEW twice AS SELECT k FROM mm",
            *source, *source);
        for (int trusted = 0; trusted < 2; trusted++) {
            run("PRAGMA trusted_schema = %d", trusted);
            context = text("%s, trusted: %d", *source, trusted);
            assert_true(reaches("m") && reaches("mm"));
            /* SQLite does not say that `own` is safe for a trusted schema. */
            assert_false(reaches("once") || reaches("twice"));
        }
        run("DROP VIEW plain; DROP VIEW once; DROP VIEW twice; DROP TABLE mm; DROP TABLE m");
    }
    run("PRAGMA trusted_schema = OFF; CREATE TABLE t(k); CREATE VIRTUAL TABLE m USING gpumap(k, "
        "content=t); CREATE VIEW once AS SELECT k FROM m; SELECT * FROM once;"
        "DROP TABLE t; CREATE VIRTUAL TABLE t USING zipfile");
    assert_false(reaches("once"));
}

TEST(an_index_takes_no_table_for_its_shadow) {
    run("CREATE TABLE t(k); CREATE TABLE user_config(x); CREATE TABLE Group_Rows(x);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, content=t)");
    refuses("user_config", "CREATE VIRTUAL TABLE user USING gpumap(k, content=t)");
    refuses("group_rows", "ALTER TABLE m RENAME TO \"group\"");
    run("CREATE VIRTUAL TABLE temp.user USING gpumap(k, content=t); CREATE TABLE m_config(x)");
    reopen("test.db");
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    gives("1", "INSERT INTO user_config VALUES (1); INSERT INTO t VALUES (1); SELECT k FROM m");
    run("DROP TABLE m; INSERT INTO Group_Rows SELECT * FROM m_config");
}

/* ---- Interrupts, the progress handler, traces and signals ---- */

static int count_writers(unsigned event, void *count, void *statement, void *sql) {
    (void)event, (void)sql;
    *(int *)count += !sqlite3_stmt_readonly(statement);
    return 0;
}

/* SQLite rolls the transaction back if it interrupts a statement that is not read-only. */
TEST(a_read_runs_no_statement_that_writes) {
    static const char *const modes[] = {"DELETE", "PERSIST", "MEMORY", "OFF", "WAL"};
    static const char *const starts[] = {"BEGIN", "BEGIN IMMEDIATE",
                                         "BEGIN; INSERT INTO w VALUES (9, 9)",
                                         "BEGIN; INSERT INTO t VALUES (9, 9)"};
    EACH (mode, modes)
        EACH (start, starts) {
            int writers = 0;
            start_afresh();
            run("PRAGMA journal_mode = %s", *mode);
            make_maps();
            run("%s", *start);
            context = text("%s; %s", *mode, *start);
            sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_writers, &writers);
            check_bulk("of_t", "t", "t");
            gives("3", "SELECT gpumap_count('s', 't', 'k')");
            check_running("of_t", "t", "sum", false, NULL);
            assert_int_equal(writers, 0);
            sqlite3_trace_v2(db, 0, NULL, NULL);
        }
}

#define LONG_CALL "SELECT gpumap_load('m'), gpumap_count('m', 'big', 'k'), gpumap_unload('m')"

static ssize_t read_slowly(int file, void *to, size_t bytes, off_t offset) {
    if (bytes > 4096)
        usleep(bytes / 64);
    return pread(file, to, bytes, offset);
}

/* Reads of many pages at once are slowed, so that LONG_CALL polls several times on any machine. */
static void make_large_map(void) {
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    vfs->xSetSystemCall(vfs, vfs->xGetSystemCall(vfs, "pread64") ? "pread64" : "pread",
                        (sqlite3_syscall_ptr)read_slowly);
    make_table("big", "", 1500000, "'key ' || scramble(i)", "NULL");
    run("SELECT gpumap_config('cache_limit', 0)"); /* or later calls would read nothing */
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=big); SELECT gpumap_config('threads', "
        "3);" LONG_CALL);
}

static int threads_now(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (tasks && readdir(tasks))
        count++;
    assert_true(tasks && !closedir(tasks));
    return count;
}

typedef struct progress {
    int calls, stop_at, usual_threads, crowded;
} progress;

/* A thread that has been joined may stay listed for a moment. */
static int on_progress(void *data) {
    progress *p = data;
    for (int wait = 0; wait < 200 && threads_now() > p->usual_threads; wait++)
        usleep(100);
    p->crowded += threads_now() > p->usual_threads;
    return ++p->calls == p->stop_at;
}

TEST(the_progress_handler_is_called_and_obeyed) {
    make_large_map();
    progress p = {.usual_threads = threads_now()};
    sqlite3_progress_handler(db, 1000, on_progress, &p);
    run(LONG_CALL);
    assert_in_range(p.calls, 2, INT32_MAX);
    assert_int_equal(p.crowded, 0);
    run("BEGIN; CREATE TABLE kept(x)");
    p.stop_at = p.calls + 1;
    fails_with(SQLITE_INTERRUPT, LONG_CALL);
    gives("0", "SELECT count(*) FROM kept; COMMIT; VACUUM");
}

static int count_polls(unsigned event, void *count, void *statement, void *sql) {
    (void)event, (void)sql;
    const char *own = sqlite3_sql(statement);
    bool reads = strstr(own, "big") || strstr(own, "sqlite_master") || strstr(own, "PRAGMA") ||
                 strstr(own, "COLLATE") || strstr(own, "CAST") || strstr(own, "gpumap_");
    *(int *)count += !reads;
    return 0;
}

TEST(a_trace_shows_one_poll_at_most) {
    int polls = 0;
    make_large_map();
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_polls, &polls);
    run(LONG_CALL);
    assert_in_range(polls, 0, 1);
}

static pthread_t own_thread;
static atomic_int handled, handled_elsewhere;
static atomic_bool signalling;

static void on_signal(int number) {
    (void)number;
    handled++;
    handled_elsewhere += !pthread_equal(pthread_self(), own_thread);
}

static void *send_signals(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (signalling) {
        kill(getpid(), SIGUSR1);
        usleep(50);
    }
    return unused;
}

TEST(signals_go_to_the_application_threads) {
    sigset_t blocked;
    pthread_t sender;
    make_large_map();
    own_thread = pthread_self();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signalling = true;
    assert_int_equal(pthread_create(&sender, NULL, send_signals, NULL), 0);
    for (int round = 0; round < 4; round++)
        run(LONG_CALL);
    signalling = false;
    pthread_join(sender, NULL);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGUSR1));
    assert_in_range(handled, 1, INT32_MAX);
    assert_int_equal(handled_elsewhere, 0);
}

SUITE(CASE(payloads_obey_the_authorizer), CASE(a_map_rowid_obeys_the_authorizer),
      CASE(an_open_cursor_does_not_lend_its_rights),
      CASE(a_refused_pragma_is_named_or_done_without), CASE(a_schema_reaches_no_more_through_a_map),
      CASE(an_index_takes_no_table_for_its_shadow), CASE(a_read_runs_no_statement_that_writes),
      CASE(the_progress_handler_is_called_and_obeyed), CASE(a_trace_shows_one_poll_at_most),
      CASE(signals_go_to_the_application_threads))

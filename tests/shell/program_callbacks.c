/* Scenes in which SQLite calls the program. */
#include "scenes.h"

#define ENDLESS                                                                                    \
    "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) "                                     \
    "SELECT i FROM n CROSS JOIN events WHERE " KNOWN " AND i + amount < 0"

static void read_and_write(void) {
    sqlite3_stmt *s = prepare(REPORT);
    sqlite3_bind_int(s, 1, 7);
    show_rows(s);
    show_step(s);
    sqlite3_finalize(s);
    query(LISTING);
    run(db, "INSERT INTO log SELECT DISTINCT user_id FROM events WHERE " KNOWN " AND user_id < 5;"
            "DELETE FROM log");
}

/* ---- Traces ---- */

static int on_event(unsigned event, void *name, void *subject, void *detail) {
    char *expanded = event == SQLITE_TRACE_CLOSE ? NULL : sqlite3_expanded_sql(subject);
    printf("%s %u: %s; %s\n", (const char *)name, event, expanded ? expanded : "",
           event == SQLITE_TRACE_STMT ? (const char *)detail : "");
    sqlite3_free(expanded);
    return 0;
}

static void on_text(void *name, const char *text) {
    printf("%s: %s\n", (const char *)name, text);
}

static void on_time(void *name, const char *text, sqlite3_uint64 ns) {
    (void)ns;
    on_text(name, text);
}

static void traces(void) {
    enum { ALL = SQLITE_TRACE_STMT | SQLITE_TRACE_PROFILE | SQLITE_TRACE_ROW | SQLITE_TRACE_CLOSE };
    run(db, "CREATE TRIGGER noted AFTER INSERT ON log WHEN new.n = 1 BEGIN SELECT 1; END");
    sqlite3_trace(db, on_text, "old");
    read_and_write();
    sqlite3_profile(db, on_time, "time");
    read_and_write();
    puts(sqlite3_trace(db, NULL, NULL));
    read_and_write();
    sqlite3_trace_v2(db, ALL, on_event, "new");
    read_and_write();
}

/* ---- The authorizer ---- */

static const char *guarded; /* a column */
static int verdict;

static int on_question(void *is_shown, int action, const char *table, const char *column,
                       const char *schema, const char *within) {
    if (is_shown)
        printf("may it %d %s %s %s %s?\n", action, table ? table : "", column ? column : "",
               schema ? schema : "", within ? within : "");
    return action == SQLITE_READ && guarded && column && !strcmp(column, guarded) ? verdict
                                                                                  : SQLITE_OK;
}

static void authorizer_hears_only_the_program(void) {
    sqlite3_set_authorizer(db, on_question, "shown");
    read_and_write();
}

static void authorizer_is_obeyed(void) {
    sqlite3_stmt *s = prepare(REPORT);
    sqlite3_bind_int(s, 1, 7);
    show_rows(s);
    guarded = "country";
    for (verdict = SQLITE_IGNORE; verdict >= SQLITE_OK; verdict--) {
        sqlite3_set_authorizer(db, on_question, NULL);
        show_rows(s);
        query("SELECT country, count(*) FROM users JOIN events ON id = user_id GROUP BY 1");
    }
    sqlite3_finalize(s);
}

/* SQLite prepares such a statement again for each new value. */
static void authorizer_changes_its_mind(void) {
    verdict = SQLITE_DENY;
    sqlite3_set_authorizer(db, on_question, NULL);
    sqlite3_stmt *s = prepare("SELECT count(*) FROM events WHERE " KNOWN " AND day LIKE ?");
    for (int i = 0; i < 3; i++) {
        guarded = i == 1 ? "day" : NULL;
        sqlite3_bind_text(s, 1, "day%", -1, SQLITE_STATIC);
        show_rows(s);
        sqlite3_reset(s);
    }
    sqlite3_finalize(s);
}

static void a_view_comes_to_read_a_secret(void) {
    sqlite3 *other = open_shop();
    const char *view =
        "DROP VIEW IF EXISTS v; CREATE VIEW v AS SELECT id, %s || '' AS c FROM users";
    static const char *const texts[] = {
        "SELECT max(c), count(*) FROM v JOIN events ON id = user_id",
        "INSERT OR IGNORE INTO log SELECT c FROM v WHERE id IN (SELECT user_id FROM events)"};
    guarded = "country";
    verdict = SQLITE_DENY;
    sqlite3_set_authorizer(db, on_question, NULL);
    for (int i = 0; i < 2 * COUNT_OF(texts); i++) {
        sqlite3_stmt *s = NULL;
        for (int is_secret = 0; is_secret < 2; is_secret++) {
            char *change = sqlite3_mprintf(view, is_secret ? "country" : "id");
            run(i % 2 ? db : other, change);
            sqlite3_free(change);
            run(db, "DELETE FROM log WHERE 0");
            show_rows(s = s ? s : prepare(texts[i / 2]));
        }
        sqlite3_finalize(s);
    }
    sqlite3_close(other);
}

/* ---- Stopping ---- */

static int calls_left;

static int stop_once(void *by_interrupt) {
    if (--calls_left == 0 && by_interrupt)
        sqlite3_interrupt(db);
    return !calls_left && !by_interrupt;
}

/* The stops fall in the rewriting and in the run. An interrupted write ends its transaction. */
static void stopping(void) {
    for (int way = 0; way < 4; way++)
        for (int calls = 1; calls < 100000; calls *= 6) {
            run(db, "BEGIN; DELETE FROM users WHERE id = 3");
            sqlite3_stmt *s = prepare(way & 1 ? "INSERT INTO log " ENDLESS : ENDLESS);
            calls_left = calls;
            sqlite3_progress_handler(db, 10, stop_once, way & 2 ? "by interrupt" : NULL);
            show_step(s);
            sqlite3_progress_handler(db, 0, NULL, NULL);
            show_code("finalize", sqlite3_finalize(s));
            run(db, "ROLLBACK");
        }
    query(LISTING);
}

/* ---- Locks and the log ---- */

static int on_busy(void *unused, int tries) {
    (void)unused;
    printf("busy %d\n", tries);
    return tries < 2;
}

static void a_busy_handler(void) {
    sqlite3 *other = open_shop();
    query(LISTING);
    sqlite3_busy_handler(db, on_busy, NULL);
    run(other, "BEGIN EXCLUSIVE");
    query(LISTING);
    query("DELETE FROM events WHERE " KNOWN);
    query("SELECT * FROM users WHERE id = 5");
    sqlite3_close(other);
}

static void on_message(void *unused, int code, const char *message) {
    (void)unused;
    printf("log %d: %s\n", code, message);
}

static void the_log(void) {
    sqlite3_close(db);
    sqlite3_shutdown();
    sqlite3_config(SQLITE_CONFIG_LOG, on_message, NULL);
    db = open_shop();
    run(db, "SELECT day, count(*) FROM events WHERE " KNOWN " GROUP BY 1; SELECT nothing");
}

/* ---- Functions and hooks ---- */

static void nested_count(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_stmt *s;
    sqlite3_prepare_v2(db, "SELECT count(*) FROM events WHERE " KNOWN " AND day > ?", -1, &s, NULL);
    sqlite3_bind_value(s, 1, values[0]);
    sqlite3_step(s);
    sqlite3_result_value(context, sqlite3_column_value(s, 0));
    sqlite3_finalize(s);
}

static void a_function_runs_a_statement(void) {
    sqlite3_create_function(db, "later", 1, SQLITE_UTF8, NULL, nested_count, NULL, NULL);
    query("SELECT day, later(day), count(*) FROM events WHERE " KNOWN " GROUP BY day");
    query(LISTING);
}

static void on_update(void *unused, int action, const char *schema, const char *table,
                      sqlite3_int64 rowid) {
    (void)unused;
    printf("change %d %s %s %lld\n", action, schema, table, rowid);
}

static int on_commit(void *unused) {
    (void)unused;
    return !puts("commit");
}

static void on_rollback(void *unused) {
    (void)unused;
    puts("rollback");
}

static void hooks(void) {
    sqlite3_commit_hook(db, on_commit, NULL);
    read_and_write();
    sqlite3_rollback_hook(db, on_rollback, NULL);
    read_and_write();
    sqlite3_rollback_hook(db, NULL, NULL);
    sqlite3_update_hook(db, on_update, NULL);
    read_and_write();
}

const scene callback_scenes[] = {
    {"traces", traces},
    {"authorizer_hears_only_the_program", authorizer_hears_only_the_program},
    {"authorizer_is_obeyed", authorizer_is_obeyed},
    {"a_view_comes_to_read_a_secret", a_view_comes_to_read_a_secret},
    {"authorizer_changes_its_mind", authorizer_changes_its_mind},
    {"a_busy_handler", a_busy_handler},
    {"the_log", the_log},
    {"stopping", stopping},
    {"a_function_runs_a_statement", a_function_runs_a_statement},
    {"hooks", hooks},
    {0},
};

/* A statement over gpumap's tables has one 'now', as it has over a view, or is refused. */
#include "support.h"

static const char *const clocks[] = {"julianday('NOW')",  "date()",       "strftime('%s')",
                                     "CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME",
                                     "(SELECT at FROM v)"};

/* `v` is a view of the clock. `q` is a query of it, `nested` a query of that, and `m` an index. */
static const char *const readers[] = {"q", "nested", "m"};

static void pause_briefly(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count, (void)values;
    sqlite3_result_int(call, sqlite3_sleep(2));
}

static void make_readers(void) {
    sqlite3_create_function(db, "pause", 0, SQLITE_UTF8, NULL, pause_briefly, NULL, NULL);
    make_table("t", "INTEGER", 3, "i", "'2020-01-0' || i");
    run("CREATE TABLE log(at); CREATE VIEW v AS SELECT k, julianday('now') AS at FROM t;"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM v);"
        "CREATE VIRTUAL TABLE temp.nested USING gpumap_query(SELECT * FROM q);"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(k, at, content=v)");
}

TEST(a_second_now_is_refused) {
    make_readers();
    EACH (reader, readers) {
        EACH (clock, clocks) {
            refuses("'now'", "SELECT at, %s FROM %s", *clock, *reader);
            refuses("'now'", "INSERT INTO log SELECT %s FROM %s", *clock, *reader);
        }
        EACH (other, readers)
            refuses("'now'", "SELECT at FROM %s UNION SELECT at FROM %s", *reader, *other);
        run("CREATE TEMP TRIGGER logged AFTER UPDATE ON t BEGIN INSERT INTO log SELECT at FROM %s;"
            " END",
            *reader);
        refuses("'now'", "UPDATE t SET k = k");
        gives("3|1", "UPDATE t SET k = k WHERE rowid = 1; DROP TRIGGER logged;"
                     "SELECT count(*), count(DISTINCT at) FROM log; DELETE FROM log");
    }
}

TEST(a_parameter_may_be_now) {
    make_readers();
    sqlite3_stmt *select = prepare("SELECT at - julianday(?) FROM q");
    sqlite3_bind_text(select, 1, "2020-01-01", -1, SQLITE_STATIC);
    assert_int_equal(sqlite3_step(select), SQLITE_ROW);
    sqlite3_reset(select);
    sqlite3_bind_text(select, 1, "now", -1, SQLITE_STATIC);
    assert_int_equal(sqlite3_step(select), SQLITE_ERROR);
    assert_non_null(strstr(sqlite3_errmsg(db), "'now'"));
    sqlite3_finalize(select);
}

TEST(one_now_is_as_in_a_view) {
    static const char *const queries[] = {
        "SELECT count(DISTINCT at) FROM t CROSS JOIN @ WHERE pause() + t.k",
        "SELECT count(DISTINCT (SELECT at FROM @ o WHERE o.k = t.k AND pause())) FROM t",
        "SELECT date(t.v), strftime('%Y', t.v), strftime('%m', '2021-03-04') FROM t JOIN @ USING "
        "(k) ORDER BY 1",
        "SELECT 'now', count(at) FROM @",
        "INSERT INTO log SELECT at FROM @; SELECT count(DISTINCT at) FROM log; DELETE FROM log"};
    make_readers();
    /* Another statement's clock is its own affair. */
    sqlite3_stmt *waiting = prepare("SELECT date('now') FROM t");
    assert_int_equal(sqlite3_step(waiting), SQLITE_ROW);
    EACH (reader, readers)
        EACH (query, queries)
            check_query(*reader, "v", *query);
    sqlite3_finalize(waiting);
    run("DROP VIEW v; CREATE VIEW v AS SELECT k, julianday(v) AS at FROM t");
    check_query("q", "v", "SELECT at < julianday('now') FROM @");
    check_query("m", "v", "SELECT at < julianday('now') FROM @");
}

TEST(rewritten_text_has_one_now_too) {
    static const char *const queries[] = {
        "SELECT k FROM t WHERE k IN (SELECT k FROM @)",
        "SELECT count(*) FROM t WHERE k NOT IN (SELECT k FROM @ WHERE at)",
        "SELECT k FROM t WHERE v IS NULL OR k IN (SELECT k FROM @)",
        "SELECT EXISTS (SELECT 1 FROM @ o WHERE o.k = t.k) FROM t",
        "SELECT k FROM @ WHERE k IN (SELECT k FROM t)"};
    make_readers();
    run("DROP VIEW v; CREATE VIEW v AS SELECT k, julianday('now') AS at FROM t WHERE k < "
        "julianday('now'); SELECT gpumap_config('rewrite', 'always')");
    EACH (reader, readers)
        EACH (query, queries) {
            agree(rewritten(with_table(*query, *reader)), with_table(*query, "v"));
            refuses("'now'", "%s",
                    rewritten(with_table(text("SELECT date(), %s", *query + 7), *reader)));
        }
}

TEST(a_subquery_for_each_group_has_one_now) {
    make_readers();
    check_query("q", "v",
                "SELECT count(DISTINCT at) FROM (SELECT (SELECT at FROM @ o WHERE o.k >= t.k AND "
                "pause()) AS at FROM t GROUP BY k)");
}

SUITE(CASE(rewritten_text_has_one_now_too), CASE(a_second_now_is_refused),
      CASE(a_parameter_may_be_now), CASE(one_now_is_as_in_a_view),
      CASE(a_subquery_for_each_group_has_one_now))

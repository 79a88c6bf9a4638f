/* When SQLite runs a fragment after all, it must give the rows that the original would. */
#include "gpumap.h"
#include "statements/comparison.h"

static void expect_sqlite_to_take_over(const char *sql) {
    rewrite_in_parts(true);
    const verdict v = compare_with_sqlite((trial){sql});
    if (v.differs || !v.has_rows || v.levels != ROWS || !v.gave_way)
        fail_msg("%s\n  differs, has no rows, has the levels %d or did not give way", sql,
                 v.levels);
}

/* A device gives way at the word 'now', which is only in a late row. */
TEST(sqlite_goes_on_after_the_rows_that_were_given) {
    clear_scene();
    set_scene("CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, day TEXT, pad TEXT);"
              "INSERT INTO t SELECT i, i %% 4000, iif(i = 60007, 'now', '2023-01-01'), "
              "printf('%%.60c', 'x') FROM %s; CREATE TABLE u(id INTEGER PRIMARY KEY, name TEXT);"
              "INSERT INTO u SELECT i * 7, 'n' || i FROM %s",
              series(64000), series(20));
    rewrite_whatever_the_size();
    expect_sqlite_to_take_over(
        "SELECT id FROM t WHERE +k IN (SELECT id FROM u WHERE name <> '') AND date(day) > '2000' "
        "AND (id % 2, 0, 0, 0, 0, 0, 0, 0, 0) > (0, 0, 0, 0, 0, 0, 0, 0, 0) ORDER BY id % 2");
    set_scene("SELECT gpumap_config('rewrite', 'always')");
    expect_sqlite_to_take_over("SELECT t.id, name FROM t JOIN u ON u.id = k "
                               "WHERE date(day) > '2000' ORDER BY t.id % 2");
}

/* With other columns or another LIMIT, SQLite would search the index. */
TEST(a_table_with_no_rowid_is_held_to_its_own_order) {
    static const char *const keys[] = {"id INTEGER PRIMARY KEY, u", "u UNIQUE, id PRIMARY KEY"};
    EACH (key, keys) {
        clear_scene();
        set_scene("DROP TABLE IF EXISTS t; CREATE TABLE t(%s, label TEXT, v) WITHOUT ROWID;"
                  "INSERT INTO t(id, u, label, v) SELECT i, -i, 100 - i, 0 FROM %s;"
                  "CREATE INDEX by_label ON t(label);"
                  "CREATE TABLE IF NOT EXISTS c AS SELECT label FROM t;"
                  "SELECT gpumap_config('rewrite', 'always'), gpumap_config('memory_limit', 1)",
                  *key, series(40));
        expect_sqlite_to_take_over("SELECT id, v FROM t WHERE label NOTNULL AND EXISTS (SELECT 1 "
                                   "FROM c WHERE +c.label = t.label) ORDER BY v LIMIT 1");
    }
}

TEST(rows_that_are_found_at_one_moment_are_not_converted) {
    clear_scene();
    set_scene("CREATE TABLE t(price TEXT, day TEXT); INSERT INTO t VALUES ('-0.0', 'now');"
              "CREATE VIEW v AS SELECT CAST(price AS REAL) AS price, date(day) > '2000' AS late "
              "FROM t; SELECT gpumap_config('rewrite', 'always')");
    expect_sqlite_to_take_over("SELECT * FROM v ORDER BY price LIMIT 3");
}

/* SQLite's cursor gives a row again once the first column after its key has been raised. */
TEST(a_write_raises_the_present_row_of_a_table_with_no_rowid) {
    clear_scene();
    set_scene("CREATE TABLE t(id INTEGER PRIMARY KEY, k INT) WITHOUT ROWID; CREATE TABLE u(id);"
              "INSERT INTO t SELECT i, 0 FROM %s; INSERT INTO u SELECT id FROM t;"
              "SELECT gpumap_config('rewrite', 'always')",
              series(9));
    const verdict v =
        compare_in_parts_too((trial){"SELECT * FROM t WHERE +id IN u", "SELECT * FROM t",
                                     .between_rows = {{2, "UPDATE t SET k = k + 1"}}});
    assert_true(!v.differs && v.has_rows);
}

TEST(the_application_has_replaced_an_aggregate_that_only_a_view_calls) {
    clear_scene();
    set_scene("CREATE TABLE t AS SELECT i %% 3 AS k, i AS v FROM %s;"
              "CREATE VIEW least AS SELECT k, min(v) AS v FROM t GROUP BY k;"
              "SELECT gpumap_config('rewrite', 'always')",
              series(9));
    replace_builtin("min");
    const verdict v = compare_in_parts_too((trial){"SELECT * FROM least ORDER BY 2, 1"});
    assert_true(!v.differs && v.has_rows);
}

TEST(rows_go_on_after_a_write_though_memory_has_run_out_meanwhile) {
    run("CREATE TABLE t(k INT); CREATE TABLE keys(k INT);"
        "INSERT INTO t SELECT scramble(i) FROM %s; INSERT INTO keys SELECT k FROM t WHERE rowid %% "
        "2;"
        "SELECT gpumap_config('rewrite', 'always'), gpumap_config('memory_limit', 50000000)",
        series(2000));
    sqlite3_stmt *select;
    assert_int_equal(gpumap_prepare(db, "SELECT rowid FROM t WHERE k IN (SELECT k FROM keys)", -1,
                                    &select, NULL),
                     SQLITE_OK);
    assert_int_equal(levels_of(sqlite3_sql(select)), ROWS);
    for (int rowid = 1; rowid < 2000; rowid += 2) {
        assert_int_equal(sqlite3_step(select), SQLITE_ROW);
        assert_int_equal(sqlite3_column_int(select, 0), rowid);
        if (rowid == 1)
            run("SELECT gpumap_config('memory_limit', 1); INSERT INTO t VALUES (-1)");
    }
    assert_int_equal(sqlite3_step(select), SQLITE_DONE);
    sqlite3_finalize(select);
}

SUITE(CASE(rows_go_on_after_a_write_though_memory_has_run_out_meanwhile),
      CASE(sqlite_goes_on_after_the_rows_that_were_given),
      CASE(a_table_with_no_rowid_is_held_to_its_own_order),
      CASE(rows_that_are_found_at_one_moment_are_not_converted),
      CASE(a_write_raises_the_present_row_of_a_table_with_no_rowid),
      CASE(the_application_has_replaced_an_aggregate_that_only_a_view_calls))

/* Joins on columns other than a table's key, first rows in order, and payloads in bulk: the answers
 * of plain SQLite, for about its work. Work is counted in SQLite's instructions and statements. */
#include "support.h"

static const char *const types[] = {
    "", "INTEGER", "TEXT", "REAL", "TEXT COLLATE NOCASE", "COLLATE RTRIM"};

TEST(a_join_on_a_payload_or_a_function_column_is_exact) {
    static const char *const joins[] = {
        "SELECT o.rowid, x.v FROM o CROSS JOIN @ x ON x.k = o.k ORDER BY 1, 2",
        "SELECT o.rowid, x.v FROM o LEFT JOIN @ x ON o.k = x.k ORDER BY 1, 2",
        "SELECT o.rowid, x.v FROM o CROSS JOIN @ x ON x.k = +o.k COLLATE NOCASE ORDER BY 1, 2",
        "SELECT (SELECT count(*) FROM @ x WHERE x.k = o.k) FROM o",
        "SELECT o.rowid, x.v FROM o CROSS JOIN @ x ON x.k = o.k OR x.v = o.v ORDER BY 1, 2",
        "SELECT v FROM @ WHERE (k, v) IN (SELECT k, v FROM o) ORDER BY 1",
        "SELECT v FROM @ WHERE (k, k) IN (SELECT k, k FROM o) ORDER BY 1",
    };
    EACH (inner, types)
        EACH (outer, types) {
            reopen(":memory:");
            context = text("inner %s, outer %s", *inner, *outer);
            /* Automatic indexes lose rows under RTRIM in some versions of SQLite. */
            run("PRAGMA automatic_index = OFF; CREATE TABLE o(k %s, v);"
                "CREATE TABLE t(id INTEGER PRIMARY KEY, k %s, v INTEGER);"
                "CREATE VIRTUAL TABLE m USING gpumap(id, k, v, content=t);"
                "CREATE VIRTUAL TABLE none USING gpumap(k)",
                *outer, *inner);
            insert_awkward("t");
            insert_awkward("o");
            run("INSERT INTO t(k, v) VALUES (0.1 + 0.2, 98); INSERT INTO o VALUES (0.1 + 0.2, 99);"
                "CREATE TABLE copy(k, v INTEGER); INSERT INTO copy SELECT k, id FROM t");
            EACH (join, joins) {
                check_query("m", "t", *join);
                check_query(
                    "(SELECT key AS k, probe_rowid AS v FROM gpumap_anti('none', 't', 'k'))",
                    "copy", *join);
                check_query("(SELECT value AS k, map_rowid AS v FROM gpumap_join('m', 't', 'id'))",
                            "copy", *join);
            }
        }
}

typedef struct work {
    int64_t instructions, statements;
} work;

static int count_instruction(void *done) {
    ((work *)done)->instructions++;
    return 0;
}

static int count_statement(unsigned event, void *done, void *statement, void *sql) {
    (void)event, (void)statement, (void)sql;
    ((work *)done)->statements++;
    return 0;
}

/* Checks a query against its plain form, and returns the work that it took. */
static work work_of(const char *ours, const char *plain) {
    work done = {0};
    const char *expected = rows("%s", plain);
    sqlite3_progress_handler(db, 1, count_instruction, &done);
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_statement, &done);
    gives(expected, "%s", context = ours);
    sqlite3_progress_handler(db, 0, NULL, NULL);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    return done;
}

TEST(such_a_join_is_not_quadratic) {
    static const struct {
        const char *table, *column;
    } inner_sides[] = {
        {"m", "v"},
        {"s", "v"},
        {"gpumap_semi('m', 't', 'k')", "key"},
        {"gpumap_find('m', 't', 'k')", "value"},
        {"gpumap_join('m', 't', 'k')", "map_rowid"},
        {"gpumap_running('m', 'v', 'sum')", "key"},
    };
    static const char *const joins[] = {
        "SELECT count(*) FROM o JOIN %s x ON x.%s = o.k",
        "SELECT count(*) FROM o CROSS JOIN %s x ON x.%s = o.k",
        "SELECT count(x.rowid) FROM o LEFT JOIN %s x ON x.%s = o.k",
        "SELECT count(x.rowid) FROM o LEFT JOIN %s x ON x.%s = o.k AND x.%s = o.v + o.v",
        "SELECT count(*) FROM o WHERE EXISTS (SELECT 1 FROM %s x WHERE x.%s = o.k)",
    };
    enum { ROWS = 2000 };
    make_table("t", "INTEGER", ROWS, "i", "i");
    make_table("o", "INTEGER", ROWS, "i * 2", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE s USING gpumap(k, v); INSERT INTO s SELECT * FROM t");
    EACH (side, inner_sides)
        EACH (join, joins) {
            work done = work_of(text(*join, side->table, side->column, side->column),
                                text(*join, "t", "k", "k"));
            if (done.instructions > ROWS * 200LL)
                fail_msg("%s took %lld instructions", context, (long long)done.instructions);
        }
}

TEST(a_payload_join_sees_a_stored_table_change) {
    run("CREATE VIRTUAL TABLE s USING gpumap(k, v); INSERT INTO s VALUES (0, 0)");
    make_table("o", "INTEGER", 5, "i", "i");
    sqlite3_stmt *join = prepare("SELECT (SELECT k FROM s WHERE s.v = o.k) FROM o");
    for (int i = 1; i <= 5; i++) {
        if (i > 3)
            run("INSERT INTO s VALUES (%d, %d)", i, i);
        assert_int_equal(sqlite3_step(join), SQLITE_ROW);
        assert_int_equal(sqlite3_column_int(join, 0), i > 3 ? i : 0);
    }
    sqlite3_finalize(join);
}

TEST(the_first_rows_in_order_come_from_the_source_index) {
    static const char *const tables[] = {"t(k INTEGER PRIMARY KEY, v)",
                                         "t(k TEXT NOT NULL UNIQUE, v)",
                                         "t(k PRIMARY KEY, v) WITHOUT ROWID"};
    static const char *const queries[] = {"SELECT min(k) FROM @", "SELECT max(k) FROM @",
                                          "SELECT k, v FROM @ ORDER BY k LIMIT 1",
                                          "SELECT k, v FROM @ ORDER BY k DESC LIMIT 3"};
    enum { ROWS = 60000 };
    EACH (table, tables) {
        start_afresh();
        run("CREATE TABLE %s; INSERT INTO t SELECT scramble(i), i FROM %s;"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)",
            *table, series(ROWS));
        for (int built = 0; built < 2; built++) {
            /* There is then no room for a sort. */
            run("SELECT gpumap_config('memory_limit', 1000), gpumap_config('gpu_memory_limit', "
                "1000)");
            EACH (query, queries)
                assert_in_range(
                    work_of(with_table(*query, "m"), with_table(*query, "t")).instructions, 1,
                    ROWS / 10);
            run("SELECT gpumap_config('memory_limit', 0), gpumap_config('gpu_memory_limit', 0), "
                "gpumap_load('m')");
        }
        /* All the rows come from a sort of the map, after those first few. */
        check_query("m", "t", "SELECT k, v FROM @ ORDER BY k");
        check_query("m", "t", "SELECT k, v FROM @ ORDER BY k DESC");
        gives("60000",
              "SELECT count(DISTINCT id) FROM (SELECT rowid AS id FROM m ORDER BY k LIMIT -1)");
    }
}

TEST(a_key_that_stops_being_not_null) {
    run("CREATE TABLE t(k INTEGER NOT NULL); CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
        "DROP TABLE t; CREATE TABLE t(k INTEGER); INSERT INTO t VALUES (1)");
    gives("1", "SELECT min(k) FROM m");
    refuses("NOT NULL", "INSERT INTO t VALUES (NULL); SELECT min(k) FROM m");
    refuses("NOT NULL", "SELECT count(*) FROM m WHERE k IS NULL");
    reopen("test.db");
    gives("1 1", "SELECT min(k) FROM m; SELECT count(*) FROM m WHERE k IS NULL");
}

TEST(many_payloads_are_not_fetched_one_by_one) {
    enum { ROWS = 50000 };
    make_table("t", "INTEGER", ROWS, "scramble(i)", "iif(i % 9, i, 'text ' || i)");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    const char *plain = "SELECT sum(v), max(v) FROM t";
    assert_in_range(
        work_of("SELECT sum(value), max(value) FROM gpumap_join('m', 't', 'k')", plain).statements,
        1, ROWS / 20);
    expect_text(stat_of("m", "last_note"), "NULL", "last_note");
    assert_in_range(
        work_of("SELECT sum(m.v), max(m.v) FROM t CROSS JOIN m USING (k)", plain).statements, 1,
        ROWS / 20);
    run("UPDATE t SET v = zeroblob(300)");
    agree("SELECT sum(length(value)) FROM gpumap_join('m', 't', 'k')",
          "SELECT sum(length(v)) FROM t");
    assert_non_null(strstr(stat_of("m", "last_note"), "payloads"));
}

TEST(payloads_of_other_rows_cost_nothing) {
    make_table("probes", "INTEGER", 100, "i", "i");
    run("CREATE TABLE t(k INTEGER, j, body);"
        "INSERT INTO t SELECT i, iif(i > 100, 'no JSON', json_array(i)), iif(i > 100, "
        "zeroblob(9000), i) FROM %s;"
        "ALTER TABLE t ADD COLUMN v AS (json_extract(j, '$[0]'));"
        "CREATE VIRTUAL TABLE temp.computed USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE temp.long USING gpumap(k, body, content=t)",
        series(1000));
    gives("5050", "SELECT sum(value) FROM gpumap_join('computed', 'probes', 'k')");
    gives("5050", "SELECT sum(value) FROM gpumap_join('long', 'probes', 'k')");
    assert_non_null(strstr(stat_of("long", "last_note"), "the payloads are long"));
}

TEST(payloads_follow_writes_between_rows) {
    make_table("e", "", 1000, "i % 10", "i");
    run("CREATE TABLE t(k INTEGER PRIMARY KEY, v); INSERT INTO t SELECT DISTINCT k, 0 FROM e;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); BEGIN");
    sqlite3_stmt *join = prepare("SELECT e.k, m.v FROM e CROSS JOIN m ON m.k = e.k");
    for (int row = 0; sqlite3_step(join) == SQLITE_ROW; row++)
        if (row >= 500)
            run("UPDATE t SET v = %d WHERE k = %d", sqlite3_column_int(join, 1) + 1,
                sqlite3_column_int(join, 0));
    assert_int_equal(sqlite3_finalize(join), SQLITE_OK);
    gives("500", "SELECT sum(v) FROM t");
}

TEST(a_join_with_no_room_for_a_copy_scans) {
    make_table("o", "INTEGER", 6, "i * 100", "i");
    run("CREATE TABLE t(k INTEGER PRIMARY KEY, g INTEGER, v); INSERT INTO t SELECT i, i, "
        "zeroblob(4000) FROM %s;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, g, v, content=t); CREATE VIRTUAL TABLE n USING "
        "gpumap(k, v, content=t);"
        "SELECT gpumap_config('memory_limit', 2e6)",
        series(2000));
    gives("24000 24000",
          "SELECT sum(length(m.v)) FROM o LEFT JOIN m ON g = o.k;"
          "SELECT sum(length(value)) FROM o LEFT JOIN gpumap_join('n', 't', 'g') ON key = o.k");
}

TEST(an_index_of_the_other_table_is_preferred) {
    make_table("t", "INTEGER", 100, "i", "i");
    make_table("big", "INTEGER PRIMARY KEY", 9000, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); ANALYZE");
    assert_true(plan_has("SEARCH big", "SELECT * FROM m JOIN big ON big.k = m.v"));
}

SUITE(CASE(payloads_of_other_rows_cost_nothing), CASE(payloads_follow_writes_between_rows),
      CASE(a_join_with_no_room_for_a_copy_scans), CASE(an_index_of_the_other_table_is_preferred),
      CASE(a_join_on_a_payload_or_a_function_column_is_exact), CASE(such_a_join_is_not_quadratic),
      CASE(a_payload_join_sees_a_stored_table_change),
      CASE(the_first_rows_in_order_come_from_the_source_index),
      CASE(a_key_that_stops_being_not_null), CASE(many_payloads_are_not_fetched_one_by_one))

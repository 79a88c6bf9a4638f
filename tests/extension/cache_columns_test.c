/* Columns that statements keep reading stay decoded, and give the same answers. */
#include "cache/scene.h"

#define KNOWN_KEY "k IN (SELECT k FROM keys)"

/* The third time, its columns are resident. */
static void check_thrice(const char *sql) {
    for (int i = 0; i < 3; i++)
        check_plain(sql);
}

TEST(the_third_run_reads_next_to_nothing) {
    static const char sql[] = "SELECT count(*), sum(v) FROM probes WHERE v > %d AND " KNOWN_KEY;
    make_scene("DELETE");
    run("INSERT INTO probes SELECT i %% 5000, i FROM %s", series(60000));
    settle("test.db");
    int64_t whole = bytes_to_answer(text(sql, 0));
    assert_int_equal(cached("kind = 'column'"), 0);
    check_plain(text(sql, 1));
    assert_int_equal(cached("kind = 'column' AND name = 'probes' AND rows = 64500"), 2);
    assert_in_range(bytes_to_answer(text(sql, 2)), 0, whole / 8);
    db = another("test.db");
    assert_in_range(bytes_to_answer(text(sql, 30000)), 0, whole / 8);
    sqlite3_stmt *bound = prepare_rewritten("SELECT sum(v) FROM probes WHERE v > ? AND " KNOWN_KEY);
    for (int least = 0; least < 60000; least += 25000) {
        sqlite3_bind_int(bound, 1, least);
        expect_text(rows_of(bound),
                    rows("SELECT sum(v) FROM probes WHERE v > %d AND " KNOWN_KEY, least), "bound");
    }
    sqlite3_finalize(bound);
}

TEST(a_small_column_is_not_kept_unless_all_is_rewritten) {
    make_scene("DELETE");
    run("SELECT gpumap_config('rewrite', 'auto')");
    for (int i = 0; i < 4; i++)
        check_map();
    assert_int_equal(cached("kind = 'column'"), 0);
}

static int64_t columns_on_cpu(const char *table) {
    return number("SELECT count(*) FROM gpumap_cache WHERE device = 'cpu' AND kind = 'column' "
                  "AND name = %Q",
                  table);
}

TEST(a_run_loads_no_more_than_sqlite_leaves_time_for) {
    static const char wide[] = "SELECT a, b, c, d, e, f, g FROM wide ORDER BY a DESC LIMIT 5";
    make_scene("DELETE");
    run("CREATE TABLE notes AS SELECT scramble(i) AS k, printf('%%0200d', i) AS body FROM %s;"
        "CREATE TABLE wide AS SELECT k AS a, 1 b, 2 c, 3 d, 4 e, 5 f, 6 g FROM notes;"
        "SELECT gpumap_config('rewrite', 'auto'), gpumap_config('threads', 1),"
        "gpumap_config('device', 'cpu')",
        series(60000));
    settle("test.db");
    check_thrice("SELECT k, body FROM notes ORDER BY k DESC LIMIT 5");
    assert_int_equal(columns_on_cpu("notes"), 0);
    check_thrice("SELECT k FROM notes ORDER BY k DESC LIMIT 5");
    assert_int_equal(columns_on_cpu("notes"), 1);
    bytes_to_answer(wide);
    bytes_to_answer(wide);
    assert_in_range(columns_on_cpu("wide"), 1, 6);
    check_thrice(wide);
    check_thrice(wide);
    assert_int_equal(columns_on_cpu("wide"), 7);
}

TEST(the_results_of_an_exists_are_not_read) {
    make_scene("DELETE");
    run("CREATE TABLE wide AS SELECT i %% 900 AS k, i AS a, 'text' AS b FROM %s;"
        "SELECT gpumap_config('device', 'cpu')",
        series(300));
    settle("test.db");
    check_thrice("SELECT p.v % 5, sum(p.v * keys.k) FROM probes p JOIN keys USING (k) WHERE NOT "
                 "EXISTS (SELECT * FROM wide WHERE wide.k = p.v + keys.k) GROUP BY 1");
    assert_int_equal(columns_on_cpu("wide"), 1);
}

TEST(two_columns_of_few_texts_are_compared) {
    static const char *const tests[] = {
        "a < b",        "a = b", "a <> b",           "a >= b COLLATE NOCASE", "a = b COLLATE RTRIM",
        "lower(a) > b", "a < n", "(a <= b) IS NULL", "iif(a > b, a, b) = b",
    };
    make_scene("DELETE");
    run("CREATE TABLE few(v); INSERT INTO few VALUES (NULL), (''), ('a'), ('A'), ('a '), ('b'), "
        "('ab'), ('10'), (10), (10.0), (9.5), (x'61'), ('0123456789abcdef'), ('é');"
        "CREATE TABLE pairs(a, b, n NUMERIC);"
        "INSERT INTO pairs SELECT x.v, y.v, y.v FROM %s, few x, few y WHERE y.v IS NOT 'ab'",
        series(40));
    settle("test.db");
    EACH (test, tests)
        check_thrice(text("SELECT count(*), sum(rowid) FROM pairs WHERE %s", *test));
    assert_in_range(cached("kind = 'column' AND name = 'pairs'"), 3, 4);
}

static int count_roundings(unsigned event, void *count, void *statement, void *unused) {
    (void)event, (void)unused;
    const char *sql = sqlite3_sql(statement);
    *(int *)count += sql && strstr(sql, "round") && strstr(sql, "?1");
    return 0;
}

TEST(sqlite_is_not_asked_about_each_code_for_the_few_rows_of_a_filter) {
    static const char sql[] = "SELECT sum(round(cents / 100.0, 1)) FROM fees WHERE kind = 7";
    make_scene("DELETE");
    run("CREATE TABLE fees AS SELECT i %% 500 AS kind, i / 2 AS cents FROM %s;"
        "SELECT gpumap_config('device', 'cpu')",
        series(20000));
    settle("test.db");
    check_thrice(sql);
    assert_int_equal(cached("kind = 'column' AND name = 'fees' AND device = 'cpu'"), 2);
    sqlite3_stmt *statement = prepare_rewritten(sql);
    int questions = 0;
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_roundings, &questions);
    rows_of(statement);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    sqlite3_finalize(statement);
    assert_in_range(questions, 40, 400);
}

TEST(values_of_each_kind) {
    static const char *const kinds[] = {
        "'day ' || (i % 31)",
        "'key ' || i",
        "printf('%08x', i % 40 * 77777)",
        "printf('%016X', scramble(i))",
        "iif(i % 4, NULL, i % 9)",
        "iif(i % 4, char(65 + i % 3 + i % 2 * 32, 32 + i % 5 / 4), NULL)",
        "(i % 50 / 4.0) || ''",
        "i / 8.0",
    };
    static const char *const questions[] = {
        "SELECT k, count(*), sum(v) FROM t WHERE v IN (SELECT k FROM keys) GROUP BY k",
        "SELECT count(*), sum(v) FROM t WHERE k IN (SELECT k FROM t WHERE v < 12)",
        "SELECT count(*), sum(v) FROM t WHERE k NOT IN (SELECT k FROM keys)",
        "SELECT sum(v) FROM t WHERE k >= 'b' COLLATE NOCASE AND v IN (SELECT k FROM keys)",
        "SELECT sum(v) FROM t WHERE (k IS NULL OR k < 5) AND v IN (SELECT k FROM keys)",
        "SELECT count(DISTINCT k) FROM t WHERE v IN (SELECT k FROM keys)",
        "SELECT rowid, k FROM t WHERE k IN (SELECT k FROM t WHERE v = 5)",
    };
    make_scene("WAL");
    EACH (kind, kinds) {
        make_table("t", "", 3200, context = *kind, "i");
        check_thrice(questions[0]);
        assert_int_equal(cached("kind = 'column' AND name = 't'"), 2);
        for (int appended = 0; appended < 2; appended++) {
            EACH (question, questions)
                check_plain(*question);
            run("INSERT INTO t SELECT %s, i FROM %s; INSERT INTO t VALUES ('new', 2), (NULL, 4)",
                *kind, series(90));
        }
        assert_int_equal(cached("kind = 'column' AND name = 't' AND rows = 3200"), 2);
        run("DROP TABLE t");
    }
}

TEST(awkward_values_under_each_affinity) {
    static const char *const types[] = {"", "INTEGER", "REAL", "TEXT", "TEXT COLLATE NOCASE"};
    make_scene("WAL");
    EACH (type, types) {
        run("CREATE TABLE t%d(k %s, v)", (int)(type - types), *type);
        for (int copy = 0; copy < 3; copy++)
            insert_awkward(text("t%d", (int)(type - types)));
    }
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < 25; i++) {
            const char *sql =
                text("SELECT rowid FROM t%d WHERE k IN (SELECT k FROM t%d WHERE v > %d)", i / 5,
                     i % 5, round * 30);
            agree(rewritten(sql), sql);
        }
    assert_true(cached("kind = 'column' AND columns = 'k' AND uses > 0") >= 5);
}

TEST(a_change_is_seen) {
    static const char *const changes[] = {
        "UPDATE probes SET v = 0 WHERE rowid = 100", "UPDATE probes SET k = 2 WHERE rowid = 4500",
        "DELETE FROM probes WHERE rowid = 4500", "BEGIN; INSERT INTO probes VALUES (2, 7)"};
    EACH (change, changes) {
        make_scene("WAL");
        check_thrice(MEMBERS);
        assert_int_equal(cached("kind = 'column'"), 2);
        run("%s", context = *change);
        check_thrice(MEMBERS);
    }
}

TEST(columns_that_were_loaded_at_different_lengths) {
    make_scene("WAL");
    check_thrice("SELECT count(*) FROM probes WHERE " KNOWN_KEY);
    run("INSERT INTO probes SELECT i, i FROM %s", series(200));
    check_thrice("SELECT count(*) FROM probes WHERE v IN (SELECT k FROM keys)");
    gives("4500 4700", "SELECT DISTINCT rows FROM gpumap_cache WHERE kind = 'column' ORDER BY 1");
    check_plain(MEMBERS);
    run("INSERT INTO probes VALUES (2, 7)");
    check_plain(MEMBERS);
}

TEST(without_rowid_and_from_a_covering_index) {
    static const char *const tables[] = {
        "CREATE TABLE t(k INTEGER, v, w, PRIMARY KEY(v, k)) WITHOUT ROWID",
        "CREATE TABLE t(k INTEGER, v, w); CREATE INDEX narrow ON t(v, k)"};
    EACH (table, tables) {
        make_scene("WAL");
        run("%s; INSERT INTO t SELECT i, i %% 77, zeroblob(90) FROM %s", context = *table,
            series(1500));
        for (int i = 0; i < 2; i++) {
            check_thrice("SELECT count(*), sum(v), sum(k) FROM t WHERE " KNOWN_KEY);
            assert_true(i || cached("kind = 'column' AND name = 't' AND uses > 0") == 2);
            check_thrice("SELECT k, length(w) FROM t WHERE " KNOWN_KEY " ORDER BY k, v");
            run("INSERT INTO t VALUES (2, %d, 0)", 100 + i);
        }
    }
}

TEST(rowids_of_a_resident_probe) {
    make_scene("WAL");
    run("DELETE FROM probes WHERE k %% 7 = 0");
    for (int i = 0; i < 3; i++) {
        check_bulk("m", "keys", "probes");
        assert_string_equal(stat_of("m", "last_reader"), "'resident'");
        run("INSERT INTO probes(rowid, k) VALUES (%d, 2)", 9000 + i * 5);
    }
}

TEST(a_column_is_kept_only_if_it_seldom_overflows) {
    make_scene("WAL");
    run("INSERT INTO probes VALUES (zeroblob(1500), 1)");
    check_thrice(MEMBERS);
    assert_int_equal(cached("kind = 'column'"), 2);
    run("INSERT INTO probes SELECT zeroblob(5000), 1 FROM %s; DELETE FROM probes WHERE rowid = 1",
        series(20));
    check_thrice(MEMBERS);
    assert_int_equal(cached("kind = 'column'"), 0);
}

/* SQLite overwrites a value of the same size in place, and writes only the pages that differ. */
TEST(a_change_to_an_overflow_page_alone_is_seen) {
    static const char question[] = "SELECT count(*), sum(v) FROM probes WHERE k LIKE '%b'";
    make_scene("WAL");
    run("INSERT INTO probes VALUES (printf('%%.4500c', 'a'), 1)");
    check_thrice(question);
    assert_int_equal(cached("kind = 'column'"), 2);
    run("UPDATE probes SET k = printf('%%.4499cb', 'a') WHERE length(k) = 4500");
    check_thrice(question);
}

TEST(few_distinct_values_that_are_aggregated_or_need_sqlite) {
    static const char *const questions[] = {
        "SELECT k, min(k), max(k), count(k) FROM t WHERE v IN (SELECT k FROM keys) GROUP BY k",
        "SELECT count(*), sum(v) FROM t WHERE k < CAST(2 AS REAL) AND v IN (SELECT k FROM keys)",
        "SELECT count(*), sum(v) FROM t WHERE k IN (SELECT k FROM keys)"};
    static const char *const kinds[] = {"iif(i % 4, 'day ' || (i % 7), NULL)",
                                        "(i % 9 / 2.0) || ''", "i % 5"};
    make_scene("WAL");
    EACH (kind, kinds) {
        make_table("t", "", 3200, context = *kind, "i");
        EACH (question, questions)
            check_thrice(*question);
        run("DROP TABLE t");
    }
}

/* Under the seed that groups have, all blobs that start with those 8 bytes have one hash, and so do
 * the two pairs of integers. */
TEST(groups_with_the_same_hash) {
    make_scene("WAL");
    run("CREATE TABLE t(a, b, v); INSERT INTO t SELECT column1, column2, k FROM probes, (VALUES "
        "(0, 0x9E3779B185EBCA87), (1, 0), (x'4FEBD4273DAEB2C261', 0), (x'4FEBD4273DAEB2C262', 0),"
        "(x'4FEBD4273DAEB2C26161', 0), (0, 0), (0.0, 0)) WHERE k < 50");
    check_thrice(
        "SELECT a, b, count(*), sum(v) FROM t WHERE v IN (SELECT k FROM keys) GROUP BY a, b");
    check_thrice("SELECT a, count(*), sum(v) FROM t WHERE v IN (SELECT k FROM keys) GROUP BY a");
}

SUITE(CACHE_CASE(the_third_run_reads_next_to_nothing),
      CACHE_CASE(a_small_column_is_not_kept_unless_all_is_rewritten),
      CACHE_CASE(a_run_loads_no_more_than_sqlite_leaves_time_for),
      CACHE_CASE(the_results_of_an_exists_are_not_read),
      CACHE_CASE(two_columns_of_few_texts_are_compared),
      CACHE_CASE(sqlite_is_not_asked_about_each_code_for_the_few_rows_of_a_filter),
      CACHE_CASE(values_of_each_kind), CACHE_CASE(awkward_values_under_each_affinity),
      CACHE_CASE(a_change_is_seen), CACHE_CASE(columns_that_were_loaded_at_different_lengths),
      CACHE_CASE(without_rowid_and_from_a_covering_index), CACHE_CASE(rowids_of_a_resident_probe),
      CACHE_CASE(a_column_is_kept_only_if_it_seldom_overflows),
      CACHE_CASE(a_change_to_an_overflow_page_alone_is_seen),
      CACHE_CASE(few_distinct_values_that_are_aggregated_or_need_sqlite),
      CACHE_CASE(groups_with_the_same_hash))

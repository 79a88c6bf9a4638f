/* What SQLite is quick at is left alone, and is not looked at again until there is a reason. */
#include "gpu/choice.h"
#include "statements/shop.h"

enum { LARGE = 40000 };

#define REPORT "SELECT v % 3, count(*), sum(id) FROM t WHERE k = "
#define OF_SMALL "SELECT count(*) FROM small WHERE k NOT IN (SELECT v FROM small)"
#define QUADRATIC                                                                                  \
    "SELECT count(*) FROM small s WHERE NOT EXISTS (SELECT 1 FROM small WHERE +v = s.k)"

/* Half of t's rows have the key 0, and each other key has one row. */
static void make_tables(void) {
    run("CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, v INT);"
        "INSERT INTO t SELECT i, i * (i %% 2), i %% 100 FROM %s; CREATE INDEX by_k ON t(k)",
        series(LARGE));
    make_table("small", "INT", 50, "i", "i * 2");
}

/* ---- Watching ---- */

static int compilations;

static int count_compilation(void *unused, int action, const char *a, const char *b,
                             const char *schema, const char *trigger) {
    (void)unused, (void)a, (void)b, (void)schema, (void)trigger;
    compilations += action == SQLITE_SELECT || action == SQLITE_PRAGMA;
    return SQLITE_OK;
}

static uint64_t always_lapse(const char *name, uint64_t by_cost, uint64_t most) {
    (void)most;
    return strcmp(name, "a form that has been trusted for long") ? by_cost : true;
}

typedef enum fate { UNSEEN, LOOKED_AT, REWRITTEN } fate;

/* Prepares a statement, and holds its rows to SQLite's. The connection then runs it just once. */
static fate fate_of(const char *sql) {
    sqlite3 *own = db;
    db = open_database("test.db");
    sqlite3_set_authorizer(db, count_compilation, NULL);
    sqlite3_finalize(prepare("%s", sql));
    compilations = 0;
    sqlite3_stmt *plain = prepare("%s", sql), *statement;
    const int plain_compilations = compilations;
    const char *expected = sqlite3_stmt_readonly(plain) ? rows_of(plain) : "";
    sqlite3_finalize(plain);
    sqlite3_close(db);
    db = own;

    sqlite3_set_authorizer(db, count_compilation, NULL);
    compilations = 0;
    assert_int_equal(gpumap_prepare(db, context = sql, -1, &statement, NULL), SQLITE_OK);
    const fate found = levels_of(sqlite3_sql(statement))   ? REWRITTEN
                       : compilations > plain_compilations ? LOOKED_AT
                                                           : UNSEEN;
    expect_text(rows_of(statement), expected, sql);
    sqlite3_finalize(statement);
    return found;
}

#define expect_fate(expected, sql) assert_int_equal(fate_of(sql), expected)

/* ---- The first look ---- */

TEST(few_rows_are_left_alone) {
    static const char *const quick[] = {
        "SELECT * FROM t WHERE id = 5",
        REPORT "5 GROUP BY 1",
        REPORT "? GROUP BY 1",
        "SELECT count(*) FROM t WHERE id < 50 AND v NOT IN (SELECT id FROM t)",
        "SELECT count(*) FROM t WHERE k IN (SELECT k FROM small WHERE k % 2)",
        "SELECT count(*) FROM small s WHERE NOT EXISTS (SELECT 1 FROM small WHERE v = s.k)",
        "SELECT count(*) FROM small s JOIN t ON t.id = s.v WHERE t.v > 3",
        "SELECT count(*) FROM far_apart WHERE v > 3",
        "SELECT count(*) FROM keyed WHERE v IN (SELECT k FROM small)",
        "SELECT count(*) FROM shadowed WHERE _rowid_ > 3",
        "SELECT sum(v) FROM seen",
        "SELECT name FROM sqlite_master WHERE type = 'index'",
        "SELECT k FROM small EXCEPT SELECT v FROM small",
        "SELECT * FROM t WHERE v NOT IN (SELECT v FROM t WHERE k = ?) LIMIT 10",
        "SELECT * FROM t WHERE v NOT IN (SELECT v FROM small) LIMIT 10",
        QUADRATIC,
        OF_SMALL,
    };
    make_tables();
    run("CREATE TABLE far_apart(id INTEGER PRIMARY KEY, v);"
        "INSERT INTO far_apart SELECT iif(i < 200, i, i * 100000), i FROM %s;"
        "CREATE TABLE keyed(k PRIMARY KEY, v) WITHOUT ROWID; INSERT INTO keyed SELECT * FROM small;"
        "CREATE TABLE shadowed AS SELECT k AS _rowid_ FROM small;"
        "CREATE VIEW seen AS SELECT * FROM small WHERE k > 3",
        series(400));
    EACH (sql, quick) {
        expect_fate(LOOKED_AT, *sql);
        expect_fate(UNSEEN, *sql);
    }
}

TEST(many_rows_are_rewritten) {
    static const char *const slow[] = {
        "SELECT sum(v) FROM t",
        REPORT "0 GROUP BY 1",
        "SELECT count(*) FROM t WHERE k IN (SELECT id FROM t) AND +v > ?",
        "SELECT count(*) FROM t WHERE k IN (SELECT k - 1 FROM small)",
        "SELECT count(*) FROM small WHERE k NOT IN (SELECT v FROM t WHERE k = 0)",
        "SELECT count(*) FROM middling m WHERE NOT EXISTS (SELECT 1 FROM middling WHERE +v = m.k)",
        "SELECT sum(v) FROM keyed",
        "SELECT * FROM t WHERE v NOT IN (SELECT v FROM t WHERE k = 0) LIMIT 10",
    };
    make_tables();
    make_table("middling", "INT", 400, "i", "i * 2");
    run("CREATE TABLE keyed(k PRIMARY KEY, v) WITHOUT ROWID; INSERT INTO keyed SELECT id, v FROM "
        "t");
    EACH (sql, slow)
        expect_fate(REWRITTEN, *sql);
}

TEST(statements_that_end_early_are_left_alone) {
    static const char *const quick[] = {
        "SELECT min(k) FROM t WHERE v = 7",
        "SELECT max(t.id) FROM t JOIN t u ON u.id = t.v WHERE u.k = 0",
        "SELECT id FROM t WHERE v > 3 UNION SELECT id FROM t WHERE v < 9 ORDER BY 1 LIMIT 20",
        "SELECT id FROM t EXCEPT SELECT id FROM t WHERE v = 3 ORDER BY 1 LIMIT 20",
        "SELECT * FROM (SELECT id, sum(v) OVER (ORDER BY id) FROM t) LIMIT 50",
        "SELECT v, count(*) FROM t WHERE id > (SELECT max(id) - 500 FROM t) GROUP BY 1",
        "SELECT coalesce((SELECT v FROM small WHERE k = 4), (SELECT sum(v) FROM t))",
        "SELECT sum(u.v) FROM t CROSS JOIN t u ON u.id = t.k WHERE t.v = 99 AND t.id % 7 = 0",
        "SELECT count(*) FROM small s WHERE EXISTS (SELECT 1 FROM t WHERE +t.v > s.k)",
        "SELECT count(*) FROM json_each('[5, 9]') j JOIN t ON t.id BETWEEN j.value AND j.value + 9",
        "SELECT * FROM per_id LIMIT 20",
        "SELECT sum(v) FROM t WHERE v > 3 AND 1 <> 1",
        "SELECT sum(n * v) FROM (SELECT * FROM aux.named LIMIT 20) JOIN t USING (id)",
        "SELECT sum(n * v) FROM (SELECT * FROM through_both LIMIT 20) JOIN t USING (id)",
        "SELECT max(a.id) FROM keyed a LEFT JOIN keyed b ON b.id > a.v AND +b.v = 5 "
        "WHERE ifnull(b.v, 0) > 0",
        "WITH d AS MATERIALIZED (SELECT v FROM small) "
        "SELECT sum(v) FROM (SELECT t.v FROM t CROSS JOIN d ON d.v = t.v LIMIT 9)",
    };
    make_tables();
    run("CREATE INDEX partial ON t(k) WHERE v = 99 AND id %% 7 = 0;"
        "CREATE TABLE keyed(id INT PRIMARY KEY, v) WITHOUT ROWID;"
        "INSERT INTO keyed SELECT id, v FROM t;"
        "CREATE VIEW per_id AS SELECT t.id, count(*) n FROM t JOIN t u ON u.id = t.v GROUP BY 1;"
        "ATTACH 'aux.db' AS aux; CREATE TABLE aux.small AS SELECT * FROM t;"
        "CREATE VIEW aux.named(id, n) AS SELECT rowid, count(*) FROM small GROUP BY rowid;"
        "CREATE TEMP VIEW through_both AS SELECT named.id, named.n FROM named -- all of it");
    run("SELECT gpumap_promise('no writes')");
    EACH (sql, quick) {
        run("SELECT gpumap_took(), gpumap_config('rewrite', 'always')");
        assert_string_not_equal(rewritten(*sql), *sql);
        run("SELECT gpumap_config('rewrite', 'auto')");
        assert_string_equal(rewritten(*sql), *sql);
    }
}

static int64_t instructions;

static int count_instructions(void *unused) {
    (void)unused;
    instructions += 100;
    return 0;
}

/* Each has millions of rows or pairs, in a loop that a trial must count or else not start. */
TEST(a_trial_is_cut_off_in_any_loop) {
    static const char *const slow[] = {
        "SELECT a.id FROM t a LEFT JOIN t b ON +b.v = -a.id WHERE b.id LIMIT 1",
        "SELECT a.id FROM small s LEFT JOIN t a ON +a.v = -s.k LIMIT 40",
        "SELECT max(a.id) FROM t a JOIN t b ON b.v = -a.id",
        "SELECT max(id) FROM t WHERE id IN ids AND -k > 0",
        "SELECT max(id) FROM t WHERE id IN (SELECT id FROM t) AND -k > 0",
        "SELECT max(a.id) FROM (t a JOIN t b ON +b.v = -a.id)",
        "SELECT max(a.id) FROM keyed a, keyed b WHERE +b.v = -a.id",
        "SELECT * FROM pairs LIMIT 1",
        "SELECT max(x + y + z) FROM (SELECT id x FROM t LIMIT 2) CROSS JOIN "
        "(SELECT id y FROM t LIMIT 900) CROSS JOIN (SELECT id z FROM t LIMIT 900)",
        "SELECT max(t.id) FROM t CROSS JOIN "
        "json_each('[0' || replace(printf('%.900c', '#'), '#', ',0') || ']') WHERE value > t.v",
        "SELECT sum((SELECT sum(v) FROM t WHERE +v = s.k)) OVER () FROM small s LIMIT 1",
        "SELECT count(*) FROM json_each((SELECT json_array(sum(v)) FROM t)) j, t WHERE t.id = 3",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e6) "
        "SELECT count(*) FROM n JOIN t ON t.id = -i",
        "WITH m AS MATERIALIZED (SELECT id FROM t LIMIT 1000) "
        "SELECT max(a.id) FROM m a, m b, t WHERE +a.id = -b.id AND t.id = a.id",
    };
    make_tables();
    run("CREATE TABLE keyed(id INT PRIMARY KEY, v) WITHOUT ROWID;"
        "INSERT INTO keyed SELECT id, v FROM t; CREATE TABLE ids AS SELECT id FROM t;"
        "CREATE VIEW pairs AS SELECT a.id FROM t a, t b WHERE +b.v = -a.id ORDER BY a.v");
    sqlite3_progress_handler(db, 100, count_instructions, NULL);
    EACH (sql, slow) {
        instructions = 0;
        rewritten(context = *sql);
        assert_in_range(instructions, 0, 3 * LARGE);
    }
}

static int steps;

static void count_step(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)call, (void)argc, (void)argv;
    steps++;
}

static void give_steps(sqlite3_context *call) {
    sqlite3_result_int(call, ++steps);
}

TEST(no_trial_calls_the_applications_aggregate) {
    static const char *const statements[] = {
        "SELECT ticket(v) FROM t GROUP BY id LIMIT 2",
        "SELECT ticket(v) OVER (ORDER BY id) FROM t LIMIT 2",
        "SELECT sum(v) FROM t WHERE k = (SELECT ticket(v) FROM small)",
        "SELECT count(*) FROM tickets JOIN t ON t.k = tickets.n",
    };
    make_tables();
    steps = 0;
    sqlite3_create_window_function(db, "ticket", 1, SQLITE_UTF8, NULL, count_step, give_steps,
                                   give_steps, count_step, NULL);
    run("CREATE VIEW tickets AS SELECT ticket(v) AS n FROM small GROUP BY k");
    EACH (sql, statements) {
        rewritten(*sql);
        rows("SELECT * FROM gpumap_explain(%Q)", *sql);
        assert_int_equal(steps, 0);
    }
}

/* Its value is the number of calls so far. */
TEST(an_aggregate_that_keeps_state_is_called_as_sqlite_calls_it) {
    static const char *const statements[] = {
        "SELECT k, (SELECT ticket(v) FROM t WHERE t.k = s.k) FROM small s ORDER BY -v LIMIT 5",
        "SELECT k, (SELECT ticket(v) FROM t WHERE +v = s.k % 3) FROM small s",
        "SELECT id FROM t WHERE id IN (SELECT ticket(v) FROM small GROUP BY k % 5) OR v < 0",
        "SELECT count(*) FROM t WHERE id % 99 IN (SELECT ticket(v) FROM small GROUP BY k % 5)",
        "SELECT s.v, ticket(t.id) FROM t JOIN small s ON s.k = t.v GROUP BY 1 ORDER BY 2 % 2, 1",
    };
    make_tables();
    sqlite3_create_function(db, "ticket", 1, SQLITE_UTF8, NULL, NULL, count_step, give_steps);
    for (int always = 0; always < 2; always++) {
        run("SELECT gpumap_config('rewrite', %Q)", always ? "always" : "auto");
        EACH (sql, statements) {
            steps = 0;
            const char *expected = rows("%s", *sql);
            steps = 0;
            expect_text(rows("%s", rewritten(*sql)), expected, *sql);
        }
    }
}

/* The index gives the groups in order, and does nothing to find the few rows that pass. */
TEST(an_index_that_is_only_scanned_leaves_the_rows_to_gpumap) {
    const char *sql =
        "SELECT k, sum(v) FROM t WHERE +v = 7 AND id < v * 9 GROUP BY k ORDER BY 2, 1";
    make_tables();
    run("UPDATE t SET k = id %% 9; INSERT INTO t(k, v) SELECT 0, 0 FROM %s", series(10 * LARGE));
    sqlite3_stmt *statement = prepare_rewritten(sql);
    const char *expected = rows("%s", sql);
    sqlite3_progress_handler(db, 100, count_instructions, NULL);
    instructions = 0;
    expect_text(rows_of(statement), expected, sql);
    sqlite3_finalize(statement);
    assert_in_range(instructions, 0, 20 * LARGE);
}

TEST(a_large_wal_makes_rewriting_dearer) {
    run("PRAGMA page_size = 512; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0");
    make_tables();
    run("CREATE TABLE filler AS SELECT zeroblob(5000000) AS b");
    expect_fate(LOOKED_AT, "SELECT sum(v) FROM t");
    run("PRAGMA wal_checkpoint; SELECT gpumap_took()");
    expect_fate(REWRITTEN, "SELECT sum(v) FROM t");
}

TEST(a_look_begins_no_snapshot) {
    static const char *const statements[] = {
        "SELECT count(*) FROM aux.u WHERE k NOT IN (SELECT v FROM aux.u)",
        "SELECT sum(v) FROM aux.u WHERE k = 3",
        "DELETE FROM aux.u WHERE v IN (SELECT k FROM small)"};
    make_tables();
    run("ATTACH 'aux.db' AS aux; CREATE TABLE aux.u AS SELECT * FROM small;"
        "CREATE INDEX aux.i ON u(k)");
    for (int setting = 0; setting < 4; setting++) {
        sqlite3_stmt *reading = prepare("SELECT * FROM small"), *statement;
        run("SELECT gpumap_took(); %s", setting & 1 ? "BEGIN" : "");
        if (setting & 2)
            assert_int_equal(sqlite3_step(reading), SQLITE_ROW);
        EACH (sql, statements) {
            assert_int_equal(gpumap_prepare(db, *sql, -1, &statement, NULL), SQLITE_OK);
            sqlite3_finalize(statement);
            assert_int_equal(sqlite3_txn_state(db, "aux"), SQLITE_TXN_NONE);
            assert_int_equal(sqlite3_txn_state(db, "main"), setting >> 1);
        }
        sqlite3_finalize(reading);
        run("%s", setting & 1 ? "COMMIT" : "");
    }
}

/* A name in a view means a table of the view's own file, whatever main has. */
TEST(nor_does_the_trial_of_a_view) {
    make_tables();
    run("ATTACH 'aux.db' AS aux; CREATE TABLE aux.t AS SELECT * FROM t;"
        "CREATE VIEW aux.per_row AS SELECT count(*) AS n FROM t GROUP BY rowid;"
        "BEGIN; SELECT * FROM aux.t LIMIT 1");
    sqlite3_stmt *statement;
    assert_int_equal(gpumap_prepare(db, "SELECT * FROM per_row LIMIT 3", -1, &statement, NULL), 0);
    sqlite3_finalize(statement);
    assert_int_equal(sqlite3_txn_state(db, "main"), SQLITE_TXN_NONE);
}

/* ---- A whole query's costs ---- */

static bool is_given_back(const char *sql) {
    assert_int_equal(number("SELECT count(*) FROM gpumap_explain(%Q) WHERE detail GLOB 'Whole:*'",
                            context = sql),
                     1);
    return number("SELECT count(*) FROM gpumap_explain(%Q) WHERE detail GLOB '*after all*'", sql);
}

TEST(sqlite_keeps_the_joins_that_it_searches_without_a_key) {
    static const char *const searched[] = {
        "SELECT sum(b.v) FROM t a CROSS JOIN t b ON b.id > a.id AND b.id < a.id + 3",
        "SELECT sum(b.v) FROM t a LEFT JOIN t b ON b.k BETWEEN a.id AND a.id + 1",
        "SELECT sum(b.v) FROM t a CROSS JOIN t b ON b.id = a.v OR b.k = a.id",
        "SELECT sum((SELECT sum(v) FROM t WHERE id BETWEEN a.id AND a.id + 3)) FROM t a",
    };
    make_tables();
    EACH (sql, searched)
        assert_true(is_given_back(*sql));
    assert_false(
        is_given_back("SELECT sum(b.v) FROM t a CROSS JOIN t b ON b.k = a.id AND b.id >= a.id"));
}

TEST(and_the_subqueries_of_which_it_takes_few_rows) {
    make_tables();
    run("SELECT gpumap_promise('no writes')");
#define RUNNING "SELECT * FROM (SELECT id, sum(v) OVER (ORDER BY id) AS so_far FROM t)"
    assert_true(is_given_back(RUNNING " LIMIT 10 OFFSET 200"));
    assert_false(is_given_back(RUNNING " ORDER BY so_far DESC, id LIMIT 10"));
    assert_false(is_given_back(RUNNING " WHERE so_far < 0 LIMIT 10"));
    assert_false(is_given_back("SELECT * FROM (SELECT a.k, sum(b.v) FROM t a CROSS JOIN t b "
                               "ON b.id = a.v GROUP BY a.k) LIMIT 100"));
}

/* ---- The history ---- */

TEST(other_literals_need_no_look) {
    make_tables();
    expect_fate(LOOKED_AT, "SELECT v FROM t WHERE k IN (1) AND v <> 'a'");
    expect_fate(UNSEEN, "SELECT v FROM t WHERE k IN (3, 5.0, -7, '9') AND v <> x'00' /* new */");
    expect_fate(LOOKED_AT, "SELECT v FROM t WHERE k IN (?) AND v <> 'a'");
    expect_fate(UNSEEN, "SELECT v\nFROM t WHERE k IN (?, :b) AND v <> 'b';");
    expect_fate(LOOKED_AT, "SELECT v FROM t WHERE id IN (1) AND v <> 'a'");
}

TEST(a_slow_literal_brings_another_look) {
    make_tables();
    expect_fate(LOOKED_AT, REPORT "1 GROUP BY 1");
    expect_fate(UNSEEN, REPORT "0 GROUP BY 1");
    expect_fate(REWRITTEN, REPORT "0 GROUP BY 1");
    expect_fate(LOOKED_AT, REPORT "3 GROUP BY 1");
    expect_fate(REWRITTEN, REPORT "0 GROUP BY 1");
    for (int i = 0; i < 20; i++)
        fate_of(REPORT "3 GROUP BY 1");
    expect_fate(UNSEEN, REPORT "5 GROUP BY 1");
}

TEST(a_change_brings_another_look) {
    make_tables();
    expect_fate(LOOKED_AT, REPORT "1 GROUP BY 1");
    expect_fate(LOOKED_AT, OF_SMALL);
    expect_fate(UNSEEN, "INSERT INTO small VALUES (1, 2)");
    run("INSERT INTO small SELECT id, v FROM t");
    expect_fate(REWRITTEN, OF_SMALL);
    expect_fate(LOOKED_AT, REPORT "1 GROUP BY 1");
    expect_fate(UNSEEN, "DROP INDEX by_k");
    expect_fate(REWRITTEN, REPORT "1 GROUP BY 1");
}

TEST(so_does_another_connections_change_after_one_slow_run) {
    make_tables();
    expect_fate(LOOKED_AT, OF_SMALL);
    expect_fate(UNSEEN, OF_SMALL);
    sqlite3 *other = open_database("test.db");
    run_on(other, "INSERT INTO small SELECT id, v FROM t");
    sqlite3_close(other);
    expect_fate(UNSEEN, OF_SMALL);
    expect_fate(REWRITTEN, OF_SMALL);
}

TEST(so_does_time) {
    make_tables();
    run("PRAGMA mmap_size = 100000000");
    expect_fate(LOOKED_AT, REPORT "1 GROUP BY 1");
    gm_overrule = always_lapse;
    expect_fate(REWRITTEN, REPORT "0 GROUP BY 1");
}

TEST(a_rewriting_that_was_in_vain_is_taken_back) {
    make_tables();
    run("DELETE FROM small");
    expect_fate(LOOKED_AT, OF_SMALL);
    expect_fate(REWRITTEN, QUADRATIC);
    expect_fate(UNSEEN, QUADRATIC);
    expect_fate(REWRITTEN, "SELECT sum(v) FROM t");
    expect_fate(REWRITTEN, "SELECT sum(v) FROM t");
}

TEST(the_history_has_a_limit) {
    make_tables();
    expect_fate(LOOKED_AT, OF_SMALL);
    for (int i = 0; i < 2100; i++) {
        rewritten(text("SELECT c%d", i));
        if (i == 1000)
            expect_fate(UNSEEN, OF_SMALL);
    }
    expect_fate(LOOKED_AT, OF_SMALL);
}

/* ---- A caller that times its statements ---- */

#define BOUND REPORT "? GROUP BY 1"

/* Returns whether to ask again. */
static bool took(bool is_rewritten, int ms) {
    return number("SELECT gpumap_took(%Q, %d, %d)", BOUND, is_rewritten, ms);
}

static void run_with(sqlite3_stmt *statement, int key) {
    sqlite3_bind_int(statement, 1, key);
    expect_text(rows_of(statement), rows("%s%d GROUP BY 1", REPORT, key), BOUND);
}

TEST(a_search_that_proves_slow_is_rewritten_while_that_pays) {
    make_tables();
    expect_fate(LOOKED_AT, BOUND);
    assert_false(took(false, 1));
    assert_true(took(false, 1000));
    sqlite3_stmt *statement = prepare_rewritten(BOUND);
    run_with(statement, 0);
    assert_false(took(true, 20));
    run_with(statement, 1);
    assert_true(took(true, 1));
    sqlite3_finalize(statement);
    expect_fate(UNSEEN, BOUND);
    assert_false(took(false, 1500));
    assert_true(took(false, 2500));
}

TEST(short_runs_with_parameters_bring_ever_fewer_looks) {
    make_tables();
    assert_true(took(false, 1000));
    sqlite3_stmt *statement = prepare_rewritten(BOUND);
    run_with(statement, 0);
    int looks = 0;
    for (int run = 0; run < 256; run++)
        looks += took(true, 1);
    assert_int_equal(looks, 10);
    sqlite3_finalize(statement);
    assert_string_not_equal(rewritten(BOUND), BOUND);
    gives("1", "SELECT gpumap_rewrite(%Q, 1, 1) = %Q", BOUND, BOUND);
}

TEST(text_that_stays_the_slower_is_taken_back) {
    make_tables();
    assert_true(took(false, 1000));
    sqlite3_stmt *statement = prepare_rewritten(BOUND);
    for (int runs = 1; runs <= 3; runs++) {
        run_with(statement, 0);
        assert_int_equal(took(true, 2000), runs == 3);
    }
    sqlite3_finalize(statement);
    expect_fate(UNSEEN, BOUND);
}

TEST(a_run_that_was_given_back_is_no_reason_for_another_try) {
    const char *sql = "SELECT v, max(id % 7), id FROM t GROUP BY v";
    make_tables();
    expect_fate(REWRITTEN, sql);
    assert_true(number("SELECT gpumap_took(%Q, 1, 100)", sql));
    expect_fate(UNSEEN, sql);
    assert_false(number("SELECT gpumap_took(%Q, 0, 90)", sql));
    assert_true(number("SELECT gpumap_took(%Q, 0, 900)", sql));
}

static int count_if_read(unsigned event, void *reads, void *statement, void *unused) {
    (void)event, (void)unused;
    *(int *)reads +=
        !sqlite3_strglob("SELECT *v* FROM *t* NOT INDEXED /[*] gpumap*", sqlite3_sql(statement));
    return 0;
}

TEST(rows_that_come_through_sql_are_read_once_whatever_they_have) {
    const char *sql = "SELECT count(*), sum(v) FROM t WHERE +k NOT IN (SELECT k FROM small)";
    int reads = 0;
    make_tables();
    run("SELECT gpumap_config('rewrite', 'always'); BEGIN;"
        "UPDATE t SET v = iif(id %% 2, 2.5, '3 or so') WHERE id > %d",
        LARGE - 4);
    const char *expected = rows("%s", sql);
    sqlite3_stmt *statement = prepare_rewritten(sql);
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_if_read, &reads);
    expect_text(rows_of(statement), expected, sql);
    sqlite3_finalize(statement);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    assert_in_range(reads, 1, on_gpu() ? 2 : 1);
}

/* ---- Many connections ---- */

TEST(each_connection_is_found_among_many) {
    sqlite3 *others[1500], *own = db;
    EACH (other, others)
        *other = open_database(":memory:");
    for (size_t i = 0; i < COUNT(others); i += 2)
        sqlite3_close(others[i]);
    for (size_t i = 1; i < COUNT(others); i += 2) {
        db = others[i];
        if (i % 50 == 1) {
            run("CREATE TABLE small(k, v); SELECT gpumap_config('rewrite', 'always')");
            sqlite3_finalize(prepare_rewritten(OF_SMALL));
        }
        sqlite3_close(db);
    }
    db = own;
}

/* ---- Values that are known beforehand ---- */

/* Each is asked of a connection that remembers nothing. */
static bool is_rewritten_with(const char *sql, const char *values) {
    reopen("test.db");
    return *rows("SELECT gpumap_rewrite(%Q%s) <> %Q", sql, values, sql) == '1';
}

TEST(a_search_is_tried_with_the_values_that_are_given) {
    make_tables();
    assert_false(is_rewritten_with(REPORT "? GROUP BY 1", ""));
    assert_false(is_rewritten_with(REPORT "? GROUP BY 1", ", 1, 7"));
    assert_true(is_rewritten_with(REPORT "? GROUP BY 1", ", 1, 0"));
    assert_true(is_rewritten_with(REPORT "$key GROUP BY 1", ", 'other', 7, 'key', 0"));
    assert_false(is_rewritten_with(REPORT "$key GROUP BY 1", ", 'other', 0, 9, 0"));
    refuses("a name or a number for each value", "SELECT gpumap_rewrite('SELECT 1', 1)");
    refuses("a name or a number for each value", "SELECT gpumap_rewrite()");
}

TEST(and_with_those_of_date_functions) {
    make_tables();
    assert_true(is_rewritten_with(REPORT "unixepoch('1970-01-01') GROUP BY 1", ""));
    assert_false(is_rewritten_with(REPORT "unixepoch('now') GROUP BY 1", ""));
}

TEST(a_total_for_each_of_few_rows_may_cover_a_large_table) {
    make_tables();
    expect_fate(REWRITTEN, "SELECT k, (SELECT sum(v) FROM t WHERE t.k = s.k - 1) FROM small s "
                           "ORDER BY 2 DESC, 1 LIMIT 3");
}

SUITE(CASE(a_search_is_tried_with_the_values_that_are_given),
      CASE(and_with_those_of_date_functions),
      CASE(a_total_for_each_of_few_rows_may_cover_a_large_table), CASE(few_rows_are_left_alone),
      CASE(many_rows_are_rewritten), CASE(statements_that_end_early_are_left_alone),
      CASE(a_trial_is_cut_off_in_any_loop), CASE(a_large_wal_makes_rewriting_dearer),
      CASE(a_look_begins_no_snapshot),
      CASE(an_aggregate_that_keeps_state_is_called_as_sqlite_calls_it),
      CASE(no_trial_calls_the_applications_aggregate),
      CASE(an_index_that_is_only_scanned_leaves_the_rows_to_gpumap),
      CASE(nor_does_the_trial_of_a_view),
      CASE(sqlite_keeps_the_joins_that_it_searches_without_a_key),
      CASE(and_the_subqueries_of_which_it_takes_few_rows), CASE(other_literals_need_no_look),
      CASE(a_slow_literal_brings_another_look), CASE(a_change_brings_another_look),
      CASE(so_does_another_connections_change_after_one_slow_run), CASE(so_does_time),
      CASE(a_rewriting_that_was_in_vain_is_taken_back), CASE(the_history_has_a_limit),
      CASE(a_search_that_proves_slow_is_rewritten_while_that_pays),
      CASE(short_runs_with_parameters_bring_ever_fewer_looks),
      CASE(text_that_stays_the_slower_is_taken_back),
      CASE(a_run_that_was_given_back_is_no_reason_for_another_try),
      CASE(rows_that_come_through_sql_are_read_once_whatever_they_have),
      CASE(each_connection_is_found_among_many))

/* Rewritten statements give what plain SQLite gives. The generator is in statements/. */
#include <stdio.h>

#include "statements/generator.h"

/* One fault often shows in many statements, and the first few say enough. */
enum { MAX_DIFFERENCES = 3 };

static struct {
    int cases, valid, with_rows, errors, too_slow, refused, spoiled, differences;
    int rewritten, totals, rows, row_by_row, writes;
} counts;

static void try(trial t) {
    verdict v = compare_in_parts_too(t);
    counts.cases++;
    counts.valid += v.is_valid;
    counts.with_rows += v.has_rows;
    counts.errors += v.has_error;
    counts.too_slow += v.is_too_slow;
    counts.refused += v.is_refused_as_given;
    counts.spoiled += v.spoils_transaction;
    counts.differences += v.differs;
    counts.rewritten += v.levels != 0;
    counts.totals += (v.levels & TOTALS) != 0;
    counts.rows += (v.levels & ROWS) != 0;
    counts.row_by_row += (v.levels & ROW_BY_ROW) != 0;
    counts.writes += v.levels && t.effects;
}

static void start_counting(void) {
    memset(&counts, 0, sizeof counts);
    clear_scene();
}

static void stop_counting(void) {
    clear_scene();
    printf("# %d cases: %d valid, %d with rows, %d with errors; %d rewritten: %d to totals, %d to "
           "rows, %d row by row; %d of them writes. SQLite was too slow for %d, and had no "
           "answer for %d\n",
           counts.cases, counts.valid, counts.with_rows, counts.errors, counts.rewritten,
           counts.totals, counts.rows, counts.row_by_row, counts.writes, counts.too_slow,
           counts.refused + counts.spoiled);
    assert_in_range(counts.refused + counts.spoiled, 0, 1 + counts.cases / 1000);
    assert_int_equal(counts.differences, 0);
}

#define expect_percent(count, least) assert_in_range(100LL * (count) / counts.cases, least, 100)

/* ---- Random statements ---- */

static const char *any_value(void) {
    return one_in(5) ? PICK(awkward) : PICK(current.pool);
}

static void try_random_statement(void) {
    draft = (statement_draft){0};
    trial t = one_in(4) ? any_write() : any_select();
    t.sql = scatter_spelling(draft.ctes ? text("WITH %s %s", draft.ctes, t.sql) : t.sql);
    t.next_value = any_value;
    t.more_runs = 2;
    t.may_be_refused = true;
    t.most_steps = 2000 + current.size / 5;
    if (!t.effects && one_in(4))
        add_interruptions(&t);
    try(t);
    /* gpumap_explain plans as a run would, which is too slow to do for each. Its own rows need
     * memory. */
    if (one_in(20) && number("SELECT gpumap_config('memory_limit') > 1000000"))
        assert_true(number("SELECT EXISTS (SELECT 1 FROM gpumap_explain(%Q))", t.sql));
}

static void try_random_statements(int size, int databases, int statements) {
    start_counting();
    for (int round = 0; round < scaled(databases) && counts.differences < MAX_DIFFERENCES;
         round++) {
        int before = counts.differences, spoiled = counts.spoiled;
        seed_round(round);
        forget_text();
        make_database(size);
        for (int i = 0; i < statements && counts.differences == before && counts.spoiled == spoiled;
             i++)
            try_random_statement();
        if (counts.differences > before)
            (void)fprintf(stderr, "-- Adding %d to GPUMAP_TEST_SEED makes that come first.\n",
                          round);
    }
    stop_counting();
}

TEST(random_statements_on_small_tables) {
    try_random_statements(0, 40, 50);
    /* A few are met too seldom for a short run to take them both ways. */
    assert_in_range(choices_made_one_way(), 0, 10);
    expect_percent(counts.valid, 90);
    expect_percent(counts.with_rows, 55);
    expect_percent(counts.totals, 4);
    expect_percent(counts.rows, 18);
    expect_percent(counts.row_by_row, 30);
    expect_percent(counts.writes, 20);
}

TEST(random_statements_on_middling_tables) {
    try_random_statements(3000, 8, 25);
    expect_percent(counts.rewritten, 30);
}

TEST(random_statements_on_large_tables) {
    try_random_statements(100000, 1, 28);
    expect_percent(counts.rewritten, 30);
}

/* Plain SQLite takes n log n for these, so both sides can be large. */
TEST(both_sides_large) {
    static const char *const statements[] = {
        "SELECT g, count(*), sum(v), min(v), max(v), avg(v) FROM o WHERE a IN (SELECT a FROM i) "
        "GROUP BY g",
        "SELECT a, b, count(v) FROM o WHERE a NOT IN (SELECT a FROM i WHERE a NOTNULL) GROUP BY a, "
        "b",
        "SELECT n FROM o WHERE (a, b) IN (SELECT a, b FROM i)",
        "SELECT o.n FROM o LEFT JOIN i ON i.a = o.a AND i.b = o.b WHERE i.a IS NULL",
        "SELECT a, b FROM o EXCEPT SELECT a, b FROM i",
        "SELECT count(*), sum(o.n) FROM o JOIN i USING (a)",
    };
    start_counting();
    for (int round = 0; round < scaled(2) && counts.differences < MAX_DIFFERENCES; round++) {
        seed_round(round);
        forget_text();
        make_large_pair();
        EACH (sql, statements)
            try((trial){*sql});
    }
    stop_counting();
    expect_percent(counts.rewritten, 80);
}

/* ---- Where SQLite has no answer ---- */

TEST(a_run_that_spoils_its_transaction_is_not_compared) {
    const trial t = {"SELECT CASE WHEN u.k > 1 THEN t.v END FROM t CROSS JOIN u WHERE t.k > 0",
                     .effects = "SELECT * FROM t",
                     .between_rows = {{1, "DELETE FROM t WHERE k = 1"}}};
    clear_scene();
    set_scene(
        "CREATE TABLE t(k, v); CREATE INDEX by_k ON t(k); INSERT INTO t VALUES (1, 1), (2, 2);"
        "CREATE TABLE u(k); INSERT INTO u VALUES (1), (2)");
    verdict v = compare_with_sqlite(t);
    assert_true(v.has_error && !v.spoils_transaction && !v.differs);
    run("BEGIN");
    v = compare_with_sqlite(t);
    assert_true(v.spoils_transaction && !v.differs);
    fails_with(SQLITE_CORRUPT, "DELETE FROM u");
}

/* ---- Every pairing of affinity and collation ---- */

static const char *const types[] = {
    "INTEGER",
    "REAL",
    "NUMERIC",
    "TEXT",
    "",
    "TEXT COLLATE NOCASE",
    "TEXT COLLATE RTRIM",
    "COLLATE NOCASE",
    "COLLATE RTRIM",
    "INTEGER COLLATE NOCASE",
};

/* The inner table has part of the awkward values, so that a match with another one shows. */
static void make_pairing(const char *outer_type, const char *inner_type) {
    sqlite3_str *values = sqlite3_str_new(NULL);
    for (int i = 0; i < AWKWARD_VALUES; i++)
        sqlite3_str_appendf(values, "%s(%s, %d, %d)", i ? ", " : "", awkward[i], i, i && one_in(3));
    clear_scene();
    set_scene("SELECT gpumap_config('rewrite', 'always'); PRAGMA automatic_index = OFF; BEGIN;"
              "DROP TABLE IF EXISTS o; DROP TABLE IF EXISTS i; DROP TABLE IF EXISTS source;"
              "CREATE TABLE source(k, v, chosen); INSERT INTO source VALUES %s;"
              "CREATE TABLE o(k %s, v INT); INSERT INTO o SELECT k, v FROM source;"
              "CREATE TABLE i(k %s, v INT); INSERT INTO i SELECT k, v FROM source WHERE chosen;"
              "COMMIT",
              keep(values), outer_type, inner_type);
}

TEST(every_pairing_of_types) {
    static const char *const statements[] = {
        "SELECT v FROM o WHERE k IN (SELECT k FROM i)",
        "SELECT v FROM o WHERE k NOT IN (SELECT k FROM i)",
        "SELECT v FROM o WHERE +k IN (SELECT k FROM i)",
        "SELECT v FROM o WHERE k IN (SELECT +k FROM i)",
        "SELECT v FROM o WHERE k IN (SELECT k COLLATE NOCASE FROM i)",
        "SELECT v FROM o WHERE (k, v % 2) NOT IN (SELECT k, v % 2 FROM i)",
        "SELECT v FROM o WHERE (k, k) IN (SELECT k, k FROM i)",
        "SELECT v FROM o WHERE EXISTS (SELECT 1 FROM i WHERE i.k = o.k)",
        "SELECT v FROM o WHERE NOT EXISTS (SELECT 1 FROM i WHERE o.k = i.k)",
        "SELECT v FROM o WHERE EXISTS (SELECT 1 FROM i WHERE o.k IS i.k)",
        "SELECT o.v FROM o LEFT JOIN i ON i.k = o.k WHERE i.k IS NULL",
        "SELECT o.v FROM o LEFT JOIN i USING (k) WHERE i.v IS NULL",
        "SELECT o.v, i.v FROM o JOIN i ON o.k = i.k ORDER BY 1, 2",
        "SELECT o.v, i.v FROM o LEFT JOIN i ON i.k = o.k",
        "SELECT i.k, count(*), sum(o.v) FROM i JOIN o ON o.k IS i.k GROUP BY i.v",
        "SELECT v, (SELECT sum(i.v) FROM i WHERE o.k = i.k AND i.v <> o.v) FROM o",
        "SELECT k FROM o EXCEPT SELECT k FROM i",
        "SELECT k FROM o INTERSECT SELECT k FROM i",
        "SELECT k IN (SELECT k FROM i), EXISTS (SELECT 1 FROM i WHERE i.k = o.k) FROM o",
        "SELECT k, count(*), sum(v) FROM o WHERE k IN (SELECT k FROM i) GROUP BY k",
        "SELECT k, min(v), avg(v) FROM o WHERE v NOT IN (SELECT v FROM i) GROUP BY k",
    };
    start_counting();
    EACH (outer_type, types)
        EACH (inner_type, types) {
            forget_text();
            make_pairing(*outer_type, *inner_type);
            EACH (sql, statements)
                if (counts.differences < MAX_DIFFERENCES)
                    try((trial){*sql});
        }
    stop_counting();
    expect_percent(counts.rewritten, 80);
}

SUITE(CASE(random_statements_on_small_tables), CASE(random_statements_on_middling_tables),
      CASE(random_statements_on_large_tables), CASE(both_sides_large),
      CASE(a_run_that_spoils_its_transaction_is_not_compared), CASE(every_pairing_of_types))

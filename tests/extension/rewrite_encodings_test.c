/* Each way in which a resident column is encoded gives SQLite's answer, whatever reads it. */
#include "gpu/choice.h"
#include "statements/lists.h"

/* Values that seldom repeat then get no dictionary, though the rows are few. */
static uint64_t keep_dictionaries_small(const char *name, uint64_t by_cost, uint64_t most) {
    (void)most;
    return !strcmp(name, "the values in a dictionary") ? 60 : by_cost;
}

TEST(every_reader_of_every_encoding) {
    static const char *const values[] = {
        "scramble(i) % 4000000000 - 99",          /* offsets of four bytes */
        "i * 7 % 9001",                           /* of two */
        "scramble(i) / 4.0",                      /* only reals */
        "iif(i % 9, scramble(i) % 50 * 7, NULL)", /* a dictionary */
        "'a long text that many share ' || (i % 50)",
        "iif(i % 3, char(0, 0, 0, 0, 0, 0, 0, 0), hex(i % 7 * 12345678)) || (i % 4)",
    };
    static const char *const queries[] = {
        "SELECT count(*), min(v), max(v) FROM big WHERE v > 150 AND v <= 3e11",
        "SELECT count(*), sum(k) FROM big WHERE v BETWEEN 10 AND 2000000000 OR v IS NULL",
        "SELECT count(*) FROM big WHERE k > 1 AND k < nullif(1, 1)",
        "SELECT count(*) FROM big WHERE iif(v > 9, 1, NULL) AND iif(k > 1, 1, 'no')",
        "SELECT count(*) FROM big WHERE v || '' IN ('7', 'a long text that many share 7')",
        "SELECT k, count(*) FROM big WHERE k < 3 AND v >= 100 GROUP BY k",
        "SELECT rowid, v FROM big WHERE k < 5 AND v > 7 ORDER BY v DESC, k LIMIT 3",
        "SELECT rowid, k FROM big WHERE k % 2 ORDER BY k * 2 DESC, v LIMIT 3",
        "SELECT v, count(*) FROM big WHERE rowid % 64 = 0 GROUP BY v ORDER BY 2 DESC, 1 LIMIT 3",
        "SELECT lag(v) OVER (ORDER BY k), min(v) OVER () FROM big ORDER BY 1 DESC LIMIT 2",
        "SELECT count(*), max(a.k) FROM big a JOIN big b USING (v) WHERE a.k = 1",
        "SELECT count(*) FROM big WHERE v IN (SELECT v FROM big WHERE k = 1)",
        "SELECT count(*) FROM big WHERE (k, v) IN (SELECT k, v FROM big WHERE rowid < 99)",
        "SELECT count(*) FROM big WHERE substr(v, 2) IN (SELECT v FROM big WHERE k = 1)",
        "SELECT big.v, t.id FROM t CROSS JOIN big ON big.rowid = t.id * 7 ORDER BY 1, 2",
        "SELECT rowid, v FROM big WHERE rowid % 99 = 0 AND k <> printf('%s', v)",
        "SELECT max(n), count(*) FROM (SELECT v AS n FROM big ORDER BY v LIMIT -1 OFFSET 190), t",
        "SELECT * FROM (SELECT lag(v) OVER (ORDER BY v, rowid) AS n FROM big) ORDER BY n DESC "
        "LIMIT 2",
    };
    make_assortment();
    EACH (v, values) {
        set_scene(
            "DROP TABLE IF EXISTS big; CREATE TABLE big AS SELECT i %% 10 AS k, %s AS v FROM %s",
            *v, series(200));
        gm_overrule = keep_dictionaries_small;
        CHECK_LIST(queries, WITH_ROWS);
    }
}

static uint64_t go_by_codes(const char *name, uint64_t by_cost, uint64_t most) {
    return !strcmp(name, "working out each code once")
               ? true
               : keep_dictionaries_small(name, by_cost, most);
}

TEST(codes_of_four_bytes) {
    static const char *const queries[] = {
        "SELECT count(*), sum(k) FROM big WHERE v > 150 AND v <= 66000",
        "SELECT count(*), sum(k) FROM big WHERE k + rowid > 50 AND v > 66000",
        "SELECT v, count(*) FROM big WHERE k = 1 GROUP BY v",
        "SELECT v, k FROM big WHERE v > 150 ORDER BY k DESC, v LIMIT 3",
    };
    make_assortment();
    set_scene("CREATE TABLE big AS SELECT i %% 10 AS k, i * 509 AS v FROM %s", series(150));
    gm_overrule = go_by_codes;
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(rare_operands) {
    static const char *const queries[] = {
        "SELECT count(*) FROM spans WHERE s || '' IN ('a', 'a text of more than sixteen bytes 3', "
        "'b')",
        "SELECT count(*) FROM spans WHERE s || '' IN ('a', 'b')",
        "SELECT count(*) FROM spans WHERE s LIKE '%than%' ESCAPE substr(h, 1, 1) OR s LIKE h",
        "SELECT count(*), strftime('%Y%', max(day)), max(strftime('%Y%', day)), max(strftime('', "
        "day)) FROM u",
        "SELECT max(strftime('%W', day)), max(strftime('%Q', day)), max(strftime(7, day)) FROM u",
        "SELECT sum(n) OVER (ORDER BY rowid ROWS 1 PRECEDING) FROM spans LIMIT 5",
        "SELECT n FROM spans UNION ALL SELECT s FROM spans UNION ALL SELECT CAST(s AS BLOB) FROM "
        "spans ORDER BY 1",
    };
    make_assortment();
    set_scene("CREATE TABLE spans(s TEXT, h TEXT, n); INSERT INTO spans SELECT 'a text of more "
              "than sixteen bytes ' || a, hex(a) || '00112233445566778899aabbccddee', iif(id < 9, "
              "id, 1e-30) FROM u");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(more_than_a_program_holds) {
    const char *const queries[] = {
        text("SELECT count(*) FROM wide WHERE %s", repeated(70, "c# >= 0", " AND ")),
        text("SELECT sum(%s) FROM wide", repeated(70, "c#", " + ")),
        text("SELECT count(*) FROM t WHERE a IN (SELECT c1 FROM wide WHERE %s)",
             repeated(17, "c# >= 0", " AND ")),
        text("SELECT count(*) FROM wide JOIN t ON id = c1 WHERE %s",
             repeated(70, "c# >= 0", " AND ")),
        text("SELECT sum(%s) FROM wide JOIN t ON id = c1", repeated(70, "c#", " + ")),
        text("SELECT sum(%s), sum(%s) FROM t", repeated(40, "(id + #)", " + "),
             repeated(40, "(id + #)", " - ")),
        text("SELECT sum(max(%s) + min(%s)) FROM t", repeated(40, "id + #", ", "),
             repeated(40, "id + #", ", ")),
        "SELECT count(*) FROM t WHERE b LIKE c AND 'a' LIKE b AND '1' = a + 0",
    };
    make_assortment();
    set_scene("CREATE TABLE wide(%s); INSERT INTO wide(c1) SELECT t.id %% 2 FROM t, u",
              repeated(70, "c# DEFAULT #", ", "));
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(more_answers_of_sqlites_than_are_remembered) {
    make_assortment();
    const verdict v = compare_with_sqlite(
        (trial){"SELECT sum(length(printf('%.*c', 700000 + k, u.b))) FROM v JOIN u ON u.id = m"});
    assert_true(!v.differs && v.has_rows);
}

TEST(as_much_as_a_program_holds) {
    make_assortment();
    gm_overrule = go_by_codes;
    for (int count = 61; count <= 65; count++) {
        const char *sum = repeated(count, "(k + #)", " + ");
        const char *const queries[] = {
            text("SELECT sum(a + %s), min(b) FROM (SELECT id AS a, k, b FROM u)", sum),
            text("SELECT count(*) FROM u WHERE id + %s > 2500 AND b > 'a'", sum),
            text("SELECT count(*) FROM t WHERE a IN (SELECT id FROM u WHERE %s)",
                 repeated(count + 14, "k + 10# > 110", " AND ")),
        };
        EACH (sql, queries) {
            const verdict v = compare_in_parts_too((trial){*sql, .more_runs = 2});
            assert_true(!v.differs && v.has_rows);
        }
    }
}

/* The rows that the engine has put in their groups must not be put there again with the rest. */
TEST(groups_of_records_that_are_long_or_old) {
    static const char *const queries[] = {
        "SELECT a, count(*), sum(length(body)) FROM notes GROUP BY a",
        "SELECT a, count(*), sum(added) FROM notes GROUP BY a",
        "SELECT a, count(*), sum(added), count(bare), max(length(body)) FROM notes GROUP BY a",
        "SELECT count(*), sum(last), count(bare) FROM notes WHERE a > 0",
        "SELECT a, count(*), sum(early) FROM notes GROUP BY a",
    };
    make_assortment();
    set_scene(
        "CREATE TABLE notes(a INT, early INT, body TEXT, last INT); INSERT INTO notes SELECT i %% "
        "3, i, printf('%%.*c', iif(i %% 6 = 1, 70000, iif(i %% 6 = 2, 5000, i)), 'x'), i FROM %s",
        series(12));
    set_scene("ALTER TABLE notes ADD added INT DEFAULT 7; ALTER TABLE notes ADD bare; INSERT INTO "
              "notes SELECT a, early, body, last, early, 1 FROM notes");
    set_scene("INSERT INTO notes(a, early) VALUES (1, zeroblob(70000)), (2, 2)");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(a_slice_of_sqlites_rows_ends_at_its_bytes) {
    make_assortment();
    run("CREATE VIEW large AS SELECT id AS rowid, iif(id %% 5, printf('%%.*c', 900000 + id, 'x'), "
        "id) AS k FROM t LIMIT 99; CREATE VIRTUAL TABLE temp.map USING gpumap(k, content='u')");
    agree("SELECT gpumap_count('map', 'large', 'k')",
          "SELECT count(*) FROM large WHERE +k IN (SELECT k FROM u)");
}

/* An index is not read among pages that a transaction has changed. */
TEST(a_view_that_follows_an_index_that_cannot_be_read) {
    make_assortment();
    run("CREATE VIEW sorted AS SELECT s FROM ix; CREATE VIRTUAL TABLE temp.map USING gpumap(k, "
        "content='u'); BEGIN; DELETE FROM ix WHERE s = 2");
    agree(
        "SELECT probe_rowid, key FROM gpumap_semi('map', 'sorted', 's')",
        "SELECT * FROM (SELECT row_number() OVER (), s FROM sorted) WHERE s IN (SELECT k FROM u)");
    run("COMMIT");
}

TEST(a_function_is_run_again_if_a_number_among_its_arguments_changes) {
    make_assortment();
    run("CREATE VIRTUAL TABLE temp.map USING gpumap(m, a, content='v')");
    agree("SELECT t.id, key, value FROM t CROSS JOIN gpumap_running('map', 'a', 'count', "
          "'exclusive', t.id / 3)",
          "SELECT t.id, m, t.id / 3 FROM t, v ORDER BY 1, 2");
}

SUITE(CASE(every_reader_of_every_encoding), CASE(codes_of_four_bytes), CASE(rare_operands),
      CASE(more_than_a_program_holds), CASE(more_answers_of_sqlites_than_are_remembered),
      CASE(as_much_as_a_program_holds), CASE(groups_of_records_that_are_long_or_old),
      CASE(a_slice_of_sqlites_rows_ends_at_its_bytes),
      CASE(a_view_that_follows_an_index_that_cannot_be_read),
      CASE(a_function_is_run_again_if_a_number_among_its_arguments_changes))

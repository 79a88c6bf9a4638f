/* Uncommon sources, and uncommon queries on tables and functions, beside plain SQL. */
#include "support.h"

static void make_map(void) {
    make_table("t", "INTEGER", 40, "nullif(i % 9, 0)", "i");
    make_table("p", "INTEGER", 12, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
}

TEST(a_source_without_rowids) {
    static const char *const sources[] = {
        "(k TEXT COLLATE NOCASE PRIMARY KEY, v) WITHOUT ROWID",
        "(k TEXT COLLATE NOCASE UNIQUE, v PRIMARY KEY) WITHOUT ROWID",
        "(k TEXT COLLATE NOCASE NOT NULL, v, PRIMARY KEY (k, v)) WITHOUT ROWID"};
    static const char *const queries[] = {
        "SELECT rowid, k, v FROM @ ORDER BY k DESC", "SELECT rowid, k, v FROM @ WHERE k = 'B'",
        "SELECT rowid, k, v FROM @ WHERE k IN ('b', 'C', 7, '7', 7.0) ORDER BY 1",
        "SELECT k, v FROM @ WHERE k IN (SELECT 7 UNION ALL SELECT '7' UNION ALL SELECT 'c') ORDER "
        "BY 2"};
    EACH (source, sources) {
        run("CREATE TABLE t%s; INSERT INTO t VALUES ('b', 1), ('7', 2), ('C', 3), ('a', 4);"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)",
            context = *source);
        const char *in_order = strstr(*source, "v PRIMARY") ? "v" : "k";
        for (int round = 0; round < 12; round++) {
            overrule_choices(round ? 1 : 0);
            EACH (query, queries) {
                run("SELECT gpumap_unload('m')");
                check_query("m",
                            text("(SELECT row_number() OVER (ORDER BY %s) AS rowid, k, v FROM t)",
                                 in_order),
                            *query);
            }
        }
        overrule_choices(0);
        run("DROP TABLE m; DROP TABLE t");
    }
}

TEST(a_virtual_table_as_a_source_and_its_map_as_a_probe) {
    make_map();
    run("CREATE VIRTUAL TABLE words USING fts5(k, v); INSERT INTO words(rowid, k, v) SELECT rowid "
        "* 5, * FROM t;"
        "CREATE VIRTUAL TABLE of_words USING gpumap(k, v, content=words);"
        "CREATE VIRTUAL TABLE of_map USING gpumap(k, v, content=m); SELECT "
        "gpumap_load('of_words')");
    check_probe("m", "t", "'of_words', 'k'", "words");
    check_probe("m", "t", "'of_map', 'k'", "t");
    check_bulk("of_words", "words", "p");
    run("CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT k, v FROM t);"
        "CREATE VIRTUAL TABLE temp.of_query USING gpumap(k, v, content=q)");
    check_bulk("of_query", "t", "p");
}

TEST(names_that_several_things_have) {
    make_map();
    run("CREATE TABLE log(x); CREATE TRIGGER later AFTER INSERT ON log BEGIN SELECT 1; END;"
        "CREATE TABLE later AS SELECT * FROM p; ATTACH 'a.db' AS a; ATTACH 'b.db' AS b;"
        "CREATE TABLE b.far AS SELECT * FROM p WHERE k > 4; CREATE TABLE hidden(rowid, _rowid_, "
        "oid, k)");
    check_bulk("m", "t", "later");
    check_bulk("m", "t", "far");
    refuses("hide its rowid", "SELECT gpumap_count('m', 'hidden', 'k')");
    run("CREATE VIRTUAL TABLE all_three USING gpumap(rowid, _rowid_, oid)");
    gives("1|2|3", "INSERT INTO all_three VALUES (1, 2, 3); SELECT * FROM all_three");
    run("CREATE VIRTUAL TABLE gone USING gpumap(k, v, content=p); BEGIN; SELECT "
        "gpumap_load('gone');"
        "ALTER TABLE gone RENAME TO taken; ROLLBACK; ALTER TABLE m RENAME TO taken");
    check_bulk("taken", "t", "p");
    check_bulk("gone", "p", "t");
    run("BEGIN; CREATE VIRTUAL TABLE again USING gpumap(k, v, content=p); SELECT "
        "gpumap_load('again'); ROLLBACK");
    sqlite3 *other = open_database("test.db");
    run_on(other, "DROP TABLE gone; CREATE VIRTUAL TABLE gone USING gpumap(k, v, content=t)");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
    run("SELECT count(*) FROM t");
    check_bulk("gone", "t", "p");
}

TEST(a_column_of_any_type_converts_nothing) {
    run("CREATE TABLE t(k ANY, v ANY) STRICT; CREATE VIRTUAL TABLE m USING gpumap(k ANY, v ANY);"
        "CREATE TABLE numeric(k ANY THING, v ANY THING); CREATE VIRTUAL TABLE n USING gpumap(k ANY "
        "THING, v ANY THING, content=t);"
        "INSERT INTO t VALUES ('7', '7'), (7, 7.0), ('x', x'00'); INSERT INTO m SELECT * FROM t;"
        "INSERT INTO numeric SELECT * FROM t");
    check_query("m", "t",
                "SELECT * FROM @ ORDER BY rowid; SELECT v FROM @ WHERE k = '7'; SELECT k FROM @ "
                "WHERE v = 7");
    check_query("n", "numeric",
                "SELECT * FROM @ ORDER BY rowid; SELECT v FROM @ WHERE k = '7' ORDER BY rowid");
}

TEST(arguments_as_conditions) {
    static const char *const conditions[] = {
        "gpumap_arg1 = 'm' AND gpumap_arg1 = lower('M') AND gpumap_arg2 = 'p' AND gpumap_arg3 = "
        "'k'",
        "gpumap_arg1 = 'm' AND gpumap_arg2 = 'p' AND gpumap_arg3 = 'k' AND gpumap_arg2 > 'a'"};
    make_map();
    EACH (condition, conditions)
        agree(text("SELECT * FROM gpumap_semi WHERE %s", *condition),
              "SELECT rowid, k FROM p WHERE k IN (SELECT k FROM t)");
    gives("", "SELECT * FROM gpumap_semi('m', 'p', 'k') WHERE gpumap_arg2 = 't'");
    refuses("takes", "SELECT * FROM gpumap_semi('m')");
    refuses("takes", "SELECT * FROM gpumap_semi WHERE gpumap_arg1 = 'm' AND gpumap_arg3 = 'k'");
    refuses("takes", "SELECT * FROM gpumap_explain(7)");
}

TEST(running_totals_with_uncommon_arguments) {
    make_map();
    run("CREATE VIRTUAL TABLE bare USING gpumap(k, content=t)");
    agree("SELECT * FROM gpumap_running('m', 'v', 'sum', 'inclusive', NULL)",
          "SELECT rowid, k, sum(v) OVER (PARTITION BY k ORDER BY rowid) FROM t ORDER BY k, rowid");
    refuses("no payload", "SELECT * FROM gpumap_running('bare', 'v', 'sum')");
    agree("SELECT probe_rowid, value FROM gpumap_find('bare', 'p', 'k')",
          "SELECT rowid, NULL FROM p");
    /* One real leaves the sums to SQLite. */
    run("INSERT INTO t VALUES (20, 0.5)");
    check_running("m", "t", "sum", false, "1000");
    refuses("overflow",
            "SELECT * FROM gpumap_running('m', 'v', 'sum', 'inclusive', 9223372036854775807)");
}

/* The text of a real may read back as another real, so no index of a copy can find it. */
TEST(joins_on_text_with_reals) {
    static const char *const ours[] = {"m", "q"};
    run("PRAGMA automatic_index = OFF; CREATE TABLE t(k, v TEXT); CREATE TABLE p(x);"
        "INSERT INTO t SELECT i, i / 3.0 FROM %s; INSERT INTO p SELECT i / 3.0 FROM %s;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM t)",
        series(30), series(40));
    EACH (table, ours)
        check_query(*table, "t", "SELECT x, k FROM p CROSS JOIN @ ON v = +x");
}

TEST(a_view_in_the_order_of_an_index_that_lacks_its_column) {
    make_map();
    run("CREATE INDEX by_value ON p(v DESC); CREATE VIEW some AS SELECT k, v FROM p WHERE v > 2 "
        "AND v < 11");
    check_probe("m", "t", "'some', 'k'", numbered("some"));
    run("DROP INDEX by_value; CREATE INDEX partial ON p(v DESC, k) WHERE v > 2");
    check_probe("m", "t", "'some', 'k'", numbered("some"));
}

TEST(a_number_among_text_keys_in_the_sources_index) {
    run("CREATE TABLE t(k TEXT, v); CREATE INDEX by_key ON t(k); CREATE TABLE p(k INTEGER, v);"
        "INSERT INTO t VALUES ('7', 1), ('07', 2), ('x', 3), ('8.0', 4); INSERT INTO p VALUES (7, "
        "1), (7, 2), (8, 3), ('x', 4);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); PRAGMA automatic_index = OFF");
    for (int round = 0; round < 12; round++) {
        overrule_choices(round ? 1 : 0);
        run("SELECT gpumap_unload('m')");
        check_batch("m", "t", "(SELECT gpumap_keys(k) FROM p)", "p");
        run("SELECT gpumap_unload('m')");
        check_bulk("m", "t", "p");
    }
}

TEST(a_real_among_text_keys_is_found_once) {
    run("CREATE TABLE t(k TEXT, v); CREATE INDEX by_key ON t(k); CREATE TABLE p(x REAL);"
        "INSERT INTO t VALUES ('1.5', 1), ('1.50', 2), ('7', 3), ('07', 4); INSERT INTO p VALUES "
        "(1.5), (7);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    for (int round = 0; round < 12; round++) {
        overrule_choices(round ? 1 : 0);
        run("SELECT gpumap_unload('m')");
        check_query("m", "t",
                    "SELECT v FROM @ WHERE k IN (SELECT x FROM p) ORDER BY 1;"
                    "SELECT v FROM p CROSS JOIN @ ON k = x ORDER BY 1");
    }
}

TEST(a_rowid_with_another_type_is_no_longer_an_integer) {
    run("CREATE TABLE t(k INTEGER PRIMARY KEY); CREATE TABLE texts(k TEXT);"
        "INSERT INTO t VALUES (7), (10), (-1); INSERT INTO texts SELECT * FROM t;"
        "CREATE VIRTUAL TABLE m USING gpumap(k TEXT, content=t)");
    check_query(
        "m", "texts",
        "SELECT k FROM @ WHERE k IN (SELECT '7 ' COLLATE RTRIM); SELECT k FROM @ ORDER BY k");
}

TEST(a_computed_key_with_a_declared_type) {
    run("CREATE TABLE t(k INTEGER); INSERT INTO t VALUES (6), (7); CREATE TABLE codes(k TEXT, v);"
        "INSERT INTO codes VALUES ('7', 1), ('08', 2), ('x', 3); CREATE VIEW next AS SELECT k + 1 "
        "AS k, k AS v FROM t;"
        "CREATE TABLE copied(k INTEGER, v); INSERT INTO copied SELECT * FROM next;"
        "CREATE VIRTUAL TABLE m USING gpumap(k INTEGER, v, content=next)");
    check_bulk("m", "copied", "codes");
    check_query("m", "copied", "SELECT o.k FROM codes CROSS JOIN @ o USING (k)");
}

TEST(a_view_with_a_column_that_older_rows_lack) {
    make_map();
    run("ALTER TABLE p ADD late DEFAULT 4; INSERT INTO p VALUES (3, 3, 9);"
        "CREATE VIEW some AS SELECT late AS k, v FROM p WHERE v > 2");
    overrule_choices(1);
    for (int round = 0; round < 4; round++)
        check_probe("m", "t", "'some', 'k'", numbered("some"));
}

TEST(a_stored_table_that_has_lost_its_format) {
    run("CREATE VIRTUAL TABLE s USING gpumap(k); INSERT INTO s VALUES (1); INSERT INTO s_config "
        "VALUES ('unknown', 7)");
    reopen("test.db");
    gives("1", "SELECT gpumap_load('s')");
    run("DELETE FROM s_config WHERE name = 'format'");
    reopen("test.db");
    refuses("no format", "SELECT gpumap_load('s')");
}

SUITE(CASE(a_source_without_rowids), CASE(a_virtual_table_as_a_source_and_its_map_as_a_probe),
      CASE(names_that_several_things_have), CASE(a_column_of_any_type_converts_nothing),
      CASE(arguments_as_conditions), CASE(running_totals_with_uncommon_arguments),
      CASE(joins_on_text_with_reals), CASE(a_view_in_the_order_of_an_index_that_lacks_its_column),
      CASE(a_number_among_text_keys_in_the_sources_index),
      CASE(a_real_among_text_keys_is_found_once),
      CASE(a_rowid_with_another_type_is_no_longer_an_integer),
      CASE(a_computed_key_with_a_declared_type), CASE(a_view_with_a_column_that_older_rows_lack),
      CASE(a_stored_table_that_has_lost_its_format))

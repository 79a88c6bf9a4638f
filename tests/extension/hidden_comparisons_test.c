/* Comparisons that SQLite does not describe to a virtual table give SQLite's answer, or an error.
 */
#include "support.h"

/* The query has `ours` for each @, and the oracle `plain`. */
static void check_right_or_refused(const char *ours, const char *plain, const char *query) {
    const char *sql = with_table(query, ours), *result;
    if (attempt(sql, &result)) {
        assert_non_null(strstr(result, "gpumap: "));
        assert_true(strstr(result, "row-value IN") || strstr(result, "is computed"));
        return;
    }
    expect_text(result, rows("%s", with_table(query, plain)), sql);
}

static void make_keys(const char *type) {
    start_afresh();
    run("PRAGMA automatic_index = OFF; CREATE TABLE t(k %s, v %s);"
        "INSERT INTO t VALUES ('a', 'a'), ('A', 'A'), ('a ', 'a '), ('b', 'B'), (7, 7), "
        "('07', '07'), ('8', '8'), (9, 9), (NULL, NULL);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM t);"
        "CREATE TABLE words(x TEXT, y COLLATE NOCASE); INSERT INTO words VALUES ('A', 'B')",
        type, type);
}

static const char *const types[] = {"", "TEXT", "INTEGER", "TEXT COLLATE NOCASE"};

TEST(collations_in_an_in_or_an_or) {
    static const char *const conditions[] = {
        "k IN (SELECT x COLLATE NOCASE FROM words)",
        "k IN (SELECT x COLLATE BINARY FROM words)",
        "k IN (SELECT 'a' COLLATE RTRIM UNION SELECT 'c' COLLATE RTRIM)",
        "k IN (SELECT y FROM words)",
        "k = 'a' COLLATE NOCASE OR k = 'B' COLLATE NOCASE",
        "k = 'a' COLLATE RTRIM OR k = 7",
        "y = k OR x COLLATE NOCASE = k",
        "y = k OR y = k"};
    EACH (type, types) {
        make_keys(*type);
        EACH (condition, conditions) {
            const char *query = text(
                "SELECT k FROM words CROSS JOIN @ WHERE %s ORDER BY 1 COLLATE BINARY", *condition);
            check_query("m", "t", query);
            run("CREATE VIEW w AS %s", with_table(query, "m"));
            agree("SELECT * FROM w; DROP VIEW w", with_table(query, "t"));
        }
    }
    run("CREATE VIRTUAL TABLE s USING gpumap(k INTEGER); INSERT INTO s VALUES (1), (2), (3)");
    gives("2", "SELECT k FROM s WHERE k IN (SELECT 'a' COLLATE NOCASE UNION SELECT 2)");
}

TEST(other_collations_in_the_statement_cause_no_scan) {
    make_keys("TEXT");
    gives("'a' 'b'", "SELECT k FROM m WHERE k IN ('a', 'b') AND v <> 'c' COLLATE NOCASE "
                     "ORDER BY v COLLATE NOCASE");
    gives("'batch'|2", "SELECT last_reader, last_rows FROM gpumap_stats");
}

TEST(row_values) {
    static const char *const lists[] = {"SELECT x COLLATE NOCASE, 1 FROM words",
                                        "SELECT i, 1 FROM numbers",
                                        "SELECT any, 1 FROM numbers",
                                        "SELECT i + 0, 1 FROM numbers",
                                        "SELECT id, 1 FROM numbers",
                                        "SELECT x, 1 FROM words",
                                        "VALUES (7, 1), ('7', 1), ('8', 1)"};
    static const char *const sides[][3] = {{"m", "t", "k"},
                                           {"m", "t", "v"},
                                           {"q", "t", "v"},
                                           {"gpumap_find('m', 't', 'k')", "untyped", "key"}};
    EACH (type, types) {
        make_keys(*type);
        run("CREATE TABLE numbers(id INTEGER PRIMARY KEY, i INTEGER, any);"
            "INSERT INTO numbers VALUES (7, 7, 7), (8, 8, '7'), (9, 9, 8);"
            "CREATE TABLE untyped(key); INSERT INTO untyped SELECT k FROM t");
        EACH (side, sides)
            EACH (list, lists) {
                context = *type;
                check_right_or_refused(
                    (*side)[0], (*side)[1],
                    text("SELECT quote(%s) FROM (SELECT count(*) AS one FROM words) CROSS JOIN @ "
                         "WHERE (%s, one) IN (%s) ORDER BY 1",
                         (*side)[2], (*side)[2], *list));
            }
    }
    make_keys("TEXT");
    check_query("m", "t", "SELECT k FROM @ WHERE (k, v) IN (VALUES ('a', 'a'), ('b', 'c'))");
    check_query("m", "t", "SELECT k FROM @ WHERE (k, v) IN (SELECT CAST(9 AS INT), 9)");
    refuses("COLLATE", "SELECT k FROM m WHERE (k, v) IN (SELECT x COLLATE NOCASE, y FROM words)");
    refuses("affinity", "SELECT k FROM m WHERE (k, v) IN (SELECT CAST(7 AS INT), '07')");
}

/* Each digit of `way` picks the COLLATE, if any, of one of the four places. */
TEST(a_collation_in_any_part_of_a_row_value) {
    static const char *const collations[] = {"", "COLLATE NOCASE", "COLLATE BINARY"};
    static const char *const declared[][2] = {
        {"", ""}, {"COLLATE NOCASE", ""}, {"", "COLLATE NOCASE"}};
    static const char *const ours[] = {"m", "q"};
    EACH (columns, declared) {
        start_afresh();
        run("CREATE TABLE t(k TEXT %s, v TEXT %s); CREATE TABLE o(x TEXT, y TEXT);"
            "INSERT INTO t VALUES ('a', 'x'), ('b', 'x'), ('c', 'y'), ('d', 'z');"
            "INSERT INTO o VALUES ('a', 'X'), ('B', 'x'), ('C', 'Y'), ('d', 'z'), ('D', 'Z');"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
            "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM t)",
            (*columns)[0], (*columns)[1]);
        context = text("k %s, v %s", (*columns)[0], (*columns)[1]);
        for (int way = 0; way < 2 * 81; way++)
            EACH (table, ours)
                check_right_or_refused(*table, "t",
                                       text(way < 81 ? "SELECT k FROM @ WHERE (k %s, v %s) IN "
                                                       "(SELECT x %s, y %s FROM o) ORDER BY 1"
                                                     : "SELECT k FROM @ WHERE (v %s, k %s) IN "
                                                       "(SELECT y %s, x %s FROM o) ORDER BY 1",
                                            collations[way % 3], collations[way / 3 % 3],
                                            collations[way / 9 % 3], collations[way / 27 % 3]));
    }
    check_query("m", "t",
                "SELECT k FROM @ WHERE (k, v) IN (SELECT x, y FROM o) AND k = 'A' COLLATE NOCASE");
}

TEST(computed_columns) {
    static const char *const with_text[] = {
        "SELECT count(*) FROM @ JOIN codes ON code = n",
        "SELECT count(*) FROM codes CROSS JOIN temp.@ AS o ON o.n = code",
        "SELECT count(*) FROM codes LEFT JOIN @ ON n < code",
        "SELECT count(*) FROM codes WHERE code IN (SELECT n FROM @)",
        "SELECT count(*) FROM @ WHERE n IN (SELECT code FROM codes)",
        "WITH c AS (SELECT code FROM codes) SELECT count(*) FROM c, @ WHERE n = code",
        "SELECT count(*) FROM over_@",
        "CREATE TABLE made AS SELECT * FROM @, codes WHERE code = n",
        "DELETE FROM codes WHERE EXISTS (SELECT 1 FROM @ WHERE n = code)"};
    static const char *const without[] = {
        "SELECT n, word FROM @ WHERE n = '7' OR n > 7",
        "SELECT n FROM @ JOIN codes ON any = n",
        "SELECT n FROM @ JOIN codes ON code = word AND code <> 'x'",
        "SELECT n FROM @ JOIN codes ON code = +n",
        "SELECT n FROM @ JOIN codes ON code = CAST(n AS TEXT)",
        "SELECT n FROM @ JOIN t ON k = n"};
    run("CREATE TABLE t(k INTEGER); INSERT INTO t VALUES (6), (7);"
        "CREATE TABLE codes(code TEXT, any); INSERT INTO codes VALUES ('7', 7), ('w6', '8');"
        "CREATE TEMP VIEW v AS SELECT k + 1 AS n, 'w' || k AS word FROM t;"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM v);"
        "CREATE VIRTUAL TABLE temp.by_key USING gpumap(n, word, content=v);"
        "CREATE VIRTUAL TABLE temp.by_word USING gpumap(word, n, content=v)");
    static const char *const tables[] = {"q", "by_key", "by_word"};
    EACH (table, tables)
        run("CREATE TEMP VIEW over_%s AS SELECT 1 FROM %s, codes WHERE code = n", *table, *table);
    for (int is_indexed = 0; is_indexed < 2; is_indexed++) {
        EACH (table, tables) {
            EACH (query, with_text)
                refuses("n is computed", "%s", with_table(*query, *table));
            EACH (query, without)
                check_query(*table, "v", *query);
        }
        run("CREATE INDEX IF NOT EXISTS by_code ON codes(code)");
    }
    refuses("n is computed", "SELECT gpumap_count('by_key', 'codes', 'code')");
    gives("1", "SELECT gpumap_count('by_word', 'codes', 'code')");
}

TEST(a_computed_number_in_a_trigger) {
    static const char *const with_text[] = {
        "BEGIN SELECT 1; INSERT INTO log SELECT n + new.x FROM @, codes WHERE code = n; END",
        "WHEN EXISTS (SELECT 1 FROM @, codes WHERE code = n) BEGIN INSERT INTO log VALUES (1); END",
        "BEGIN SELECT RAISE(IGNORE) FROM @ WHERE n IN (SELECT code FROM codes); END"};
    static const char *const tables[] = {"q", "by_key"};
    run("CREATE TABLE t(k INTEGER); INSERT INTO t VALUES (6), (7);"
        "CREATE TABLE codes(code TEXT); INSERT INTO codes VALUES ('7');"
        "CREATE TABLE fired(x TEXT); CREATE TABLE idle(x); CREATE TABLE log(n);"
        "CREATE VIEW v AS SELECT k + 1 AS n FROM t;"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM v);"
        "CREATE VIRTUAL TABLE by_key USING gpumap(n, content=v)");
    EACH (table, tables) {
        const char *temp = table == tables ? "TEMP" : "";
        EACH (body, with_text) {
            run("CREATE %s TRIGGER a AFTER INSERT ON fired %s", temp, with_table(*body, *table));
            refuses("n is computed", "INSERT INTO fired VALUES ('7')");
            run("DROP TRIGGER a");
        }
        run("CREATE %s TRIGGER b AFTER INSERT ON idle %s", temp, with_table(*with_text, *table));
        run("CREATE %s TRIGGER a AFTER INSERT ON fired BEGIN "
            "INSERT INTO log SELECT n FROM %s WHERE n = new.x OR n > 7; END",
            temp, *table);
        gives("8", "INSERT INTO fired VALUES ('7'); SELECT * FROM log; DELETE FROM log;"
                   "DROP TRIGGER a; DROP TRIGGER b");
    }
}

TEST(a_computed_number_in_a_trigger_on_old_rows) {
    run("ATTACH ':memory:' AS unread; CREATE TABLE t(k INTEGER); INSERT INTO t VALUES (6), (7);"
        "CREATE TABLE codes(code TEXT); INSERT INTO codes VALUES ('7');"
        "CREATE TABLE fired(x TEXT); CREATE TABLE log(n); CREATE VIEW v AS SELECT k + 1 AS n FROM "
        "t;"
        "CREATE VIRTUAL TABLE by_key USING gpumap(n, content=v)");
    const char *firing = "CREATE TRIGGER a AFTER DELETE ON fired BEGIN"
                         " INSERT INTO log SELECT o.n FROM @ o WHERE %s; END;"
                         "INSERT INTO fired VALUES ('7'); DELETE FROM fired; SELECT * FROM log";
    check_query("by_key", "v", text("BEGIN; %s; ROLLBACK", text(firing, "o.n = old.x OR o.n > 7")));
    refuses("n is computed", "%s",
            with_table(text(firing, "o.n IN (SELECT code FROM codes) AND old.x"), "by_key"));
}

TEST(a_row_value_in_that_reads_an_index_or_rowids) {
    static const char *const conditions[] = {
        "(k, v) IN (SELECT x, y FROM descending)", "(v, k) IN (SELECT x, y FROM descending)",
        "(k, v) IN (SELECT x, y FROM folded)",     "(k, v) IN (SELECT rowid, x FROM descending)",
        "k IN (SELECT x FROM descending)",         "k IN (SELECT x FROM folded)",
        "k IN (SELECT rowid FROM descending)",     "v IN (SELECT rowid FROM descending)",
        "v IN (SELECT x FROM descending)"};
    static const char *const ours[] = {"m", "q"};
    EACH (type, types) {
        make_keys(context = *type);
        run("CREATE TABLE descending(x TEXT, y TEXT); CREATE UNIQUE INDEX down ON descending(x "
            "DESC, y DESC);"
            "CREATE UNIQUE INDEX first_down ON descending(x DESC);"
            "INSERT INTO descending(rowid, x, y) VALUES (1, 'a', 'a'), (7, '7', '7'), (8, 'b', "
            "'b');"
            "CREATE TABLE folded(x TEXT COLLATE NOCASE, y TEXT COLLATE NOCASE, PRIMARY KEY (x "
            "DESC, y)) WITHOUT ROWID;"
            "INSERT INTO folded SELECT * FROM descending");
        EACH (table, ours)
            EACH (condition, conditions)
                check_right_or_refused(
                    *table, "t", text("SELECT quote(k) FROM @ WHERE %s ORDER BY 1", *condition));
    }
}

SUITE(CASE(collations_in_an_in_or_an_or), CASE(other_collations_in_the_statement_cause_no_scan),
      CASE(row_values), CASE(a_collation_in_any_part_of_a_row_value), CASE(computed_columns),
      CASE(a_computed_number_in_a_trigger), CASE(a_computed_number_in_a_trigger_on_old_rows),
      CASE(a_row_value_in_that_reads_an_index_or_rowids))

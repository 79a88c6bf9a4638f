/* Rewritten statements agree with SQLite in forms that the generator does not make. */
#include "statements/shop.h"

static void make_tables(void) {
    clear_scene();
    set_scene("BEGIN; CREATE TABLE i(k INTEGER, t TEXT); INSERT INTO i VALUES (1, 'a'), (2, 'B'), "
              "(2, 'a'), (3, 'a'), (4, NULL);"
              "CREATE TABLE o(n INTEGER PRIMARY KEY, g TEXT, a INTEGER, c TEXT COLLATE NOCASE, "
              "json_each);"
              "INSERT INTO o VALUES (1, 'z', 9, 'b', 1), (2, 'm', 4, 'A', 0), (3, 'a', 2, 'a', 1),"
              " (4, 'b', 1, 'B', 1), (5, 'b', 2, NULL, 0);"
              "CREATE TABLE digits(k TEXT); INSERT INTO digits VALUES (1), (3); COMMIT");
    rewrite_always();
}

#define CHECK_ALL(statements) check_all(statements, COUNT(statements))

/* Each is tried as given, and again when its rewritten text has to go back to SQLite. */
static void check_all(const char *const *statements, size_t count) {
    int faults = 0;
    for (int limit = 0; limit < 2; limit++) {
        set_scene("SELECT gpumap_config('memory_limit', %d)", limit);
        for (const char *const *sql = statements; sql < statements + count; sql++) {
            verdict v = compare_in_parts_too((trial){*sql, .effects = "SELECT * FROM o"});
            if (!v.has_rows || v.has_error || v.differs) {
                print_error("%s\n  has no rows, fails or differs\n", *sql);
                faults++;
            }
        }
    }
    set_scene("SELECT gpumap_config('memory_limit', 0)");
    assert_int_equal(faults, 0);
}

#define IN_I "a IN (SELECT k FROM i)"

TEST(conditions_and_keys) {
    static const char *const statements[] = {
        "SELECT n FROM o WHERE " IN_I " AND n BETWEEN 1 AND a + 1",
        "SELECT n FROM o WHERE " IN_I " AND (n, a) > (2, 1)",
        "SELECT n FROM o WHERE " IN_I " AND g LIKE 'b%' ESCAPE 1",
        "SELECT n FROM o WHERE " IN_I " AND NOT g LIKE 'a%' ESCAPE CAST('!' AS BLOB)",
        "SELECT n FROM o WHERE " IN_I " AND g NOT LIKE 'b_%' ESCAPE '!'",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE 1 = 1 OR k > 1)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE 2 OR k > 1)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE k + 1 OR k > 1)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE k > 1e0 AND k <> 1e+1)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE CAST(k AS) > 1)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE rowid > -9223372036854775808.0)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM (SELECT * FROM i) WHERE k > 1)",
        "SELECT n FROM o WHERE a IN (SELECT k AS m FROM i WHERE m > 1)",
        "SELECT n FROM o WHERE FALSE IN (SELECT k - 1 FROM i) AND " IN_I,
        "SELECT n FROM o WHERE (a, c) IN (SELECT k, t COLLATE BINARY FROM i)",
        "SELECT n FROM o WHERE (n, c) IN (SELECT k COLLATE NOCASE, t FROM i)",
        "SELECT n FROM o WHERE (a, c) IN (SELECT * FROM i)",
        "SELECT n FROM o WHERE (a, c) IN (SELECT k, t COLLATE NOCASE FROM i)",
        "SELECT n FROM o WHERE " IN_I " AND (n, a) BETWEEN (1, 1) AND (4, 4)",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE t NOT LIKE 'a%' ESCAPE x'21')",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE t NOT GLOB '*a*')",
        "SELECT n FROM o WHERE a IN (SELECT k FROM i WHERE k < abs(-3) OR k > "
        "abs(-9223372036854775807 - 1) AND 0)",
        "SELECT count(*) FROM o WHERE g IN (SELECT g FROM o WHERE n > -9223372036854775808.0)",
        "SELECT count(*) FROM o WHERE abs(a) IN (SELECT k FROM i) AND random() NOTNULL",
        "SELECT n FROM o WHERE json_each AND " IN_I,
        "SELECT n, \"no \"\"column\"\"\" FROM o WHERE " IN_I,
        "SELECT n FROM (SELECT *, 1 AS time FROM o) WHERE " IN_I " AND g > date(time)",
        "SELECT n FROM o WHERE " IN_I " AND g > date(date('2026-01-01'), '1 day')",
        "SELECT count(*) FROM o WHERE abs(a) IN (SELECT k FROM i) AND n > (SELECT min(k) FROM i)",
        "SELECT count(*) FROM o WHERE n > 1 GROUP BY " IN_I ", a NOT IN digits",
        "SELECT g FROM o GROUP BY g HAVING g IN (SELECT t FROM i) ORDER BY g IN digits",
    };
    make_tables();
    CHECK_ALL(statements);
}

TEST(totals_and_orders) {
    static const char *const statements[] = {
        "SELECT g, min(a, n), max(a) FROM o WHERE " IN_I " GROUP BY g",
        "SELECT max(n, 3), min(c), max(json_each) FROM o WHERE " IN_I,
        "SELECT g, min(c), max(a + 1) FROM o WHERE " IN_I " GROUP BY g",
        "SELECT n, random() IS NULL FROM o WHERE " IN_I " ORDER BY a, n",
        "SELECT n, a AS g FROM o WHERE " IN_I " ORDER BY a, g, o.oid, n",
        "SELECT n FROM o, i WHERE +" IN_I " ORDER BY a, n",
        "SELECT sum(a) FROM o INDEXED BY some WHERE g > 'a' AND +" IN_I,
        "SELECT sum(a) FROM o WHERE g > 'a' AND +" IN_I " GROUP BY g",
        "UPDATE o SET a = a + 1 WHERE g > 'a' OR " IN_I,
        "UPDATE o SET a = a + 1 WHERE (g IN (SELECT t FROM i)) + 0",
        "UPDATE o SET a = a + 1 WHERE n > 0 AND (a IN digits OR a > 3)",
        "VALUES (0) UNION ALL SELECT n FROM o WHERE " IN_I,
    };
    make_tables();
    set_scene("CREATE INDEX some ON o(g, a) WHERE g > 'a'; CREATE INDEX by_g ON o(g)");
    CHECK_ALL(statements);
}

TEST(joins_and_compounds) {
    static const char *const statements[] = {
        "SELECT count(*) FROM o JOIN i ON k = a WHERE i.rowid > 1 AND n > 1",
        "SELECT count(*) FROM o JOIN i ON k = a WHERE n > (SELECT min(oid) FROM digits)",
        "SELECT count(*) FROM o JOIN i ON i.k = a JOIN digits d ON d.k = n WHERE +n IN (SELECT k "
        "FROM pairs)",
        "SELECT n FROM o EXCEPT SELECT abs(k) FROM i ORDER BY 1",
        "SELECT 1 EXCEPT SELECT k + 1 FROM i WHERE k IN digits",
        "SELECT count(i.oid) FROM o JOIN i ON k = a",
        "SELECT count(*) FROM o WHERE EXISTS (SELECT 1 FROM i, (SELECT DISTINCT k AS d FROM "
        "digits) WHERE k = a)",
        "SELECT count(*) FROM o WHERE EXISTS (SELECT 1 FROM pairs WHERE k = a)",
        "SELECT count(*) FROM o WHERE a IN (SELECT k FROM pairs) AND n > (SELECT 1)",
        "SELECT count(*) FROM o JOIN digits d ON d.k = n WHERE a IN (SELECT k FROM pairs)",
        "SELECT count(*) FROM o WHERE a IN (SELECT total FROM counted) OR n = 1",
        "SELECT count(*) FROM o WHERE a IN (SELECT k FROM counted)",
        "SELECT count(*) FROM o WHERE a IN (SELECT k FROM windowed)",
        "WITH w(x) AS (SELECT k FROM i) SELECT count(*) FROM o WHERE a IN (SELECT x FROM w)",
        "SELECT n FROM o EXCEPT SELECT count(*) FROM i ORDER BY 1",
        "SELECT n FROM o EXCEPT SELECT (SELECT 2) FROM i ORDER BY 1",
        "SELECT c FROM o EXCEPT SELECT t FROM i WHERE k > 2 ORDER BY 1",
        "SELECT * FROM (SELECT g FROM o EXCEPT SELECT t FROM i) ORDER BY 1",
        "SELECT g FROM o WHERE g > '' EXCEPT SELECT t FROM i ORDER BY 1",
        "INSERT INTO o(g) SELECT g FROM o EXCEPT SELECT t FROM i ORDER BY 1",
        "INSERT INTO o(g) SELECT * FROM (SELECT g FROM o INTERSECT SELECT t FROM i) ORDER BY 1",
        "SELECT count(*) FROM (SELECT a FROM o UNION ALL SELECT k FROM i) WHERE a NOT IN digits",
        "SELECT count(*) FROM (SELECT a FROM o UNION SELECT t FROM i) WHERE a NOT IN digits",
        "SELECT count(*) FROM (SELECT a FROM o UNION SELECT k FROM i ORDER BY 1 LIMIT 9) WHERE a "
        "NOT IN digits",
        "SELECT count(*) FROM (SELECT 1 AS a) WHERE " IN_I,
        "SELECT count(*) FROM json_each('[1, 3]') WHERE value IN (SELECT k FROM i)",
        "WITH RECURSIVE r(m) AS (SELECT 1 UNION SELECT n FROM o, r WHERE +" IN_I
        " AND n = m + 1) SELECT count(*) FROM r",
        "SELECT count(*) FROM o WHERE g = 'z' OR (n = 3 AND EXISTS (SELECT 1 FROM o WHERE +" IN_I
        "))",
    };
    make_tables();
    set_scene("BEGIN; CREATE VIEW pairs AS SELECT i.k FROM i, digits; CREATE INDEX by_g ON o(g);"
              "CREATE VIEW counted AS SELECT k, count(*) AS total FROM i;"
              "CREATE VIEW windowed AS SELECT k, count(*) OVER w FROM i WINDOW w AS (ORDER BY t); "
              "COMMIT");
    CHECK_ALL(statements);
}

TEST(very_many_parts) {
    const char *conjuncts = "", *columns = "", *names = "", *sum = "a", *tables = "";
    for (int i = 0; i < 110; i++) {
        conjuncts = text("%s AND n <> %d", conjuncts, i + 3);
        columns = i < 40 ? text("%s, a + %d IN digits", columns, i) : columns;
        names = text("%s, \"word %d\"", names, i);
        tables = text("%s, w%d AS (SELECT k FROM i)", tables, i);
    }
    for (int i = 0; i < 900; i++)
        sum = text("%s + 1", sum);
    const char *const statements[] = {
        text("SELECT n FROM o WHERE " IN_I "%s", conjuncts),
        text("SELECT n%s FROM o", columns),
        text("SELECT n%s FROM o WHERE " IN_I, names),
        text("SELECT %s FROM o WHERE " IN_I, sum),
        text("WITH w AS (SELECT 1)%s SELECT n FROM o WHERE a IN w99", tables),
        "SELECT a, a, a, a, a, a, a, a, a FROM o EXCEPT SELECT k, k, k, k, k, k, k, k, k FROM i",
    };
    make_tables();
    CHECK_ALL(statements);
}

TEST(a_gpumap_table_that_is_not_the_inner_side_itself) {
    static const char *const statements[] = {
        "SELECT count(*) FROM o WHERE c IN (SELECT t FROM map)",
        "SELECT count(*) FROM o WHERE a IN (SELECT k FROM map)",
        "SELECT count(*) FROM o WHERE g IN (SELECT t FROM (SELECT t FROM map))",
        "SELECT count(*) FROM o WHERE g IN (SELECT t FROM map, digits)",
    };
    make_tables();
    set_scene("CREATE VIRTUAL TABLE temp.map USING gpumap(t, k, content='i')");
    EACH (sql, statements)
        assert_true(check(*sql, NULL).has_rows);
}

TEST(writes_between_the_rows_of_rarer_tables) {
    static const char *const statements[] = {
        "SELECT a FROM shadowed WHERE " IN_I,
        "WITH w AS (SELECT k FROM i) SELECT a FROM o WHERE a IN w",
        "SELECT 0 UNION ALL SELECT a FROM o WHERE EXISTS (SELECT 1 FROM (SELECT k FROM i) WHERE k "
        "= a)",
        "SELECT a FROM main.o WHERE EXISTS (SELECT 1 FROM main.i WHERE k = a)",
        "SELECT a FROM o WHERE n < 2 OR a IN (SELECT k FROM i WHERE k IN (SELECT n FROM o))",
        "SELECT a FROM o WHERE n < 2 OR EXISTS (SELECT 1 FROM i WHERE k = a AND +k IN (SELECT +n "
        "FROM o))",
        "SELECT a FROM (SELECT * FROM o WHERE +a IN (SELECT +k FROM i)) WHERE n < 3 OR +a IN "
        "(SELECT +k FROM i)",
    };
    make_tables();
    set_scene(
        "CREATE TABLE shadowed(a, rowid, _rowid_, oid); INSERT INTO shadowed(a) SELECT a FROM o");
    EACH (sql, statements) {
        verdict v = compare_in_parts_too((trial){
            *sql, .effects = "SELECT * FROM i",
            .between_rows = {{1, "DELETE FROM i WHERE k = 1; DELETE FROM shadowed WHERE a = 2"}}});
        assert_true(v.has_rows && !v.differs);
    }
}

/* The text is from before the change, and must then be right, or not prepare, or say that it is out
 * of date. */
TEST(old_text_whose_join_is_no_longer_a_membership) {
    static const struct {
        const char *sql, *change;
    } cases[] = {
        {"SELECT count(*) FROM o JOIN i ON k = a AND t > g",
         "ALTER TABLE i RENAME k TO m; ALTER TABLE o ADD k DEFAULT 2"},
        {"SELECT count(*) FROM o JOIN i ON k = a AND t > 'B'",
         "ALTER TABLE i RENAME t TO m; ALTER TABLE o ADD t DEFAULT 'z'"},
        {"SELECT count(*) FROM o JOIN i ON k = a AND k + length(t) > 2",
         "ALTER TABLE i RENAME t TO m; ALTER TABLE o ADD t DEFAULT 'z'"},
        {"SELECT count(*) FROM o WHERE a IN (SELECT k FROM i)",
         "ALTER TABLE i RENAME k TO m; ALTER TABLE o ADD k DEFAULT 2"},
        {"SELECT sum(a IN (SELECT k FROM i)) FROM o",
         "ALTER TABLE i RENAME k TO m; ALTER TABLE o ADD k DEFAULT 2"},
    };
    make_tables();
    EACH (c, cases) {
        const char *old = rewritten(context = c->sql), *got;
        assert_int_not_equal(levels_of(old), 0);
        run("BEGIN; %s", c->change);
        sqlite3_stmt *statement;
        sqlite3_prepare_v2(db, old, -1, &statement, NULL);
        if (statement && !strstr(got = rows_of(statement), "rewrite the statement again"))
            expect_text(got, rows("%s", c->sql), old);
        sqlite3_finalize(statement);
        run("ROLLBACK");
    }
}

/* Only a search of all the inner rows can tell whether a row value with a NULL may be among them.
 */
TEST(a_row_value_with_a_null_among_many_rows) {
    make_tables();
    set_scene("INSERT INTO i SELECT i + 9, 'x' FROM %s", series(66000));
    check_level("SELECT (a + 4, c) IN (SELECT k, t FROM i) FROM o", ROW_BY_ROW);
}

TEST(a_table_that_is_created_in_a_named_file) {
    static const char *const statements[] = {
        "CREATE TABLE main.made AS SELECT * FROM far WHERE a IN (SELECT a + 1 FROM far)",
        "CREATE TABLE IF NOT EXISTS aux.made AS SELECT * FROM far WHERE a IN (SELECT a + 1 FROM "
        "far)",
    };
    make_tables();
    set_scene("ATTACH 'aux.db' AS aux; CREATE TABLE aux.far AS SELECT a FROM o");
    EACH (sql, statements)
        assert_int_equal(check(*sql, "SELECT * FROM made").levels,
                         sql == statements ? ROWS : ROW_BY_ROW);
}

static int refuse_schema(void *answer, int action, const char *table, const char *column,
                         const char *schema, const char *view) {
    (void)column, (void)schema, (void)view;
    return action == SQLITE_READ && !sqlite3_strglob("sqlite_*", table) ? *(int *)answer
                                                                        : SQLITE_OK;
}

TEST(a_later_arm_where_the_schema_may_not_be_read) {
    make_tables();
    const char *sql = "SELECT 0 UNION ALL SELECT n FROM o WHERE " IN_I;
    check_level(sql, ROWS);
    for (int answer = SQLITE_DENY; answer <= SQLITE_IGNORE; answer++) {
        sqlite3_set_authorizer(db, refuse_schema, &answer);
        check_level(sql, ROWS);
        sqlite3_set_authorizer(db, NULL, NULL);
    }
}

TEST(text_that_is_not_from_gpumap_rewrite) {
    static const char *const fragments[] = {"DELETE FROM o", "SELECT 1", "PRAGMA user_version"};
    make_tables();
    refuses("only for text from gpumap_rewrite", "SELECT gpumap_check(0)");
    refuses("only for text from gpumap_rewrite", "SELECT gpumap_check(0, '', '', 0, '', 0, 'f')");
    refuses("only for text from gpumap_rewrite", "SELECT gpumap_member_parameter(1, 1)");
    EACH (fragment, fragments)
        refuses("no text from gpumap_rewrite", "SELECT gpumap_check(0, '', '', 0, '', 0, 'f', %Q)",
                *fragment);
    gives("NULL", "SELECT gpumap_fail(1)");
    gives("5", "SELECT count(*) FROM o");
}

/* SQLite tests such a term before a correlated subquery or a join. */
TEST(a_having_that_fails_for_a_row_that_is_dropped) {
    static const char *const filters[] = {"WHERE EXISTS (SELECT 1 FROM i WHERE k = n)",
                                          "CROSS JOIN i ON k = n"};
    make_tables();
    set_scene("UPDATE o SET g = iif(n = 5, '{', n)");
    EACH (filter, filters)
        assert_true(
            check(text("SELECT g, count(*) FROM o %s GROUP BY g HAVING json_extract(g, '$')",
                       *filter),
                  NULL)
                .has_error);
}

/* The view's rows are the index's first or the table's, according to the columns that are used. */
TEST(a_limit_over_an_index_after_in) {
    make_tables();
    set_scene("CREATE INDEX by_a ON o(a); CREATE VIEW few AS SELECT a, g FROM o LIMIT 2");
    check_level("SELECT count(*) FROM o WHERE (a, g) IN few", 0);
    check_level(
        "WITH some AS (SELECT a, g FROM o LIMIT 2) SELECT count(*) FROM o WHERE (a, g) IN some", 0);
    /* SQLite searches the index with the subquery's first column alone. */
    static const char *const subqueries[] = {"SELECT DISTINCT a, g FROM o LIMIT 2",
                                             "SELECT a, max(g) FROM o",
                                             "SELECT a, g FROM o EXCEPT SELECT k, t FROM i"};
    EACH (subquery, subqueries)
        check(text("SELECT count(*) FROM o WHERE (a, g) IN (%s)", *subquery), NULL);
    check_level("SELECT count(*) FROM o WHERE (a, g) IN (SELECT a, max(g) FROM o GROUP BY a)",
                TOTALS);
}

SUITE(CASE(a_limit_over_an_index_after_in), CASE(a_having_that_fails_for_a_row_that_is_dropped),
      CASE(conditions_and_keys), CASE(totals_and_orders), CASE(joins_and_compounds),
      CASE(very_many_parts), CASE(a_gpumap_table_that_is_not_the_inner_side_itself),
      CASE(writes_between_the_rows_of_rarer_tables),
      CASE(old_text_whose_join_is_no_longer_a_membership),
      CASE(a_row_value_with_a_null_among_many_rows), CASE(a_table_that_is_created_in_a_named_file),
      CASE(a_later_arm_where_the_schema_may_not_be_read),
      CASE(text_that_is_not_from_gpumap_rewrite))

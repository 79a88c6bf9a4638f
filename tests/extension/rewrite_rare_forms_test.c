/* Forms that the generators do not make, each of which takes some decision its other way. */
#include "statements/lists.h"

TEST(joins_and_subqueries) {
    static const char *const queries[] = {
        "SELECT count(*) FROM " T_AND_U " WHERE strftime('%s', day) > '1' OR t.id = u.id",
        "SELECT strftime('%s', day), count(*) FROM " T_AND_U " GROUP BY 1",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.a = t.a AND u.b > t.b || '')",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.a = t.a AND u.k + 0 < t.b)",
        "SELECT count(*) FROM (SELECT a AS k FROM (SELECT a FROM v LIMIT 9) UNION ALL "
        "SELECT b FROM u) s JOIN t ON s.k = t.b",
        "SELECT count(*) FROM t LEFT JOIN u ON u.a = t.a WHERE u.k IS NOT 3",
        "SELECT count(*) FROM t LEFT JOIN u ON u.a = t.a WHERE u.k NOTNULL",
        "SELECT count(k) FROM t LEFT JOIN (SELECT u.a, k FROM u, v WHERE m = k) s ON s.a = t.a",
        "SELECT count(m) FROM t LEFT JOIN (SELECT a, m FROM (SELECT * FROM v)) s ON s.a = t.a",
        "SELECT id FROM t WHERE id IN (SELECT u.id FROM u JOIN v USING (a) ORDER BY a LIMIT 3)",
        "SELECT id FROM t WHERE id IN (SELECT u.id FROM u JOIN (SELECT a FROM v GROUP BY 1) "
        "USING (a) ORDER BY k LIMIT 2 OFFSET 1)",
        "SELECT id, (SELECT sum(k + t.a) FROM u WHERE " IN_V ") FROM t ORDER BY 1",
        "SELECT count(*) FROM t WHERE a IN (SELECT max(k) FROM u WHERE a = 2 GROUP BY b) OR id",
        "SELECT * FROM (SELECT m IS NULL, count(*) FROM t JOIN (u JOIN v ON m = k) ON k = t.a "
        "GROUP BY m IS NULL ORDER BY m IS NULL) WHERE 1 IN (SELECT a FROM v)",
        "SELECT * FROM (SELECT count(*) FROM " T_AND_U " GROUP BY k ORDER BY 1 IS 2, k)",
        "SELECT DISTINCT sum(r) FROM " T_AND_U " GROUP BY t.id",
        "SELECT id, (SELECT k FROM u WHERE u.a = t.a ORDER BY k LIMIT 'x') FROM t ORDER BY 1",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(groups_sets_and_windows) {
    const char *const queries[] = {
        "SELECT a, min(DISTINCT x), sum(DISTINCT id), count(DISTINCT b), c FROM t GROUP BY a",
        "SELECT a, b, max(DISTINCT c) FROM t GROUP BY a",
        "SELECT a FROM t EXCEPT SELECT DISTINCT a + 1 FROM v",
        "SELECT b FROM t INTERSECT SELECT DISTINCT lower(b) FROM u",
        text("SELECT %s FROM t EXCEPT SELECT %s FROM v", repeated(9, "a", ", "),
             repeated(9, "m", ", ")),
        "SELECT rank() OVER (ORDER BY t.a) AS p FROM " T_AND_U " ORDER BY p + p, p",
        "SELECT * FROM (SELECT id FROM t WHERE " IN_V " LIMIT 2.0)",
        text("SELECT id FROM t ORDER BY %s, id LIMIT 3", repeated(20, "a + #", ", ")),
        text("WITH %s SELECT count(*) FROM c1 WHERE " IN_V,
             repeated(70, "c# AS (SELECT a FROM t)", ", ")),
        "SELECT count(*) FROM t WHERE " IN_V " GROUP BY b UNION ALL SELECT max(k) FROM " T_AND_U,
        "SELECT b, count(*) IN (SELECT id FROM u) FROM t JOIN v USING (a) GROUP BY b",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(limits_that_give_no_rows) {
    static const char *const empty[] = {"SELECT * FROM (SELECT id FROM t WHERE " IN_V " LIMIT 0)"};
    static const char *const failing[] = {
        "SELECT id FROM t WHERE " IN_V " ORDER BY r, id LIMIT 2.5",
    };
    make_assortment();
    CHECK_LIST(empty, WITH_NO_ROWS);
    CHECK_LIST(failing, WITH_ERROR);
}

TEST(updates_and_deletes) {
    static const char *const statements[] = {
        "UPDATE t SET x = 0 WHERE NOT (id IN (SELECT t.id FROM " T_AND_U " WHERE k = 1))",
        "UPDATE t SET x = 0 WHERE NOT (SELECT count(*) FROM " T_AND_U " WHERE k = 99)",
        "UPDATE t SET x = (SELECT count(*) FROM u WHERE u.a = t.a GROUP BY a HAVING count(*) > 1)",
        "UPDATE t SET x = (SELECT count(*) FROM u WHERE u.a = t.a UNION SELECT count(*) FROM v)",
        "UPDATE t SET x = (SELECT b FROM u WHERE u.a = t.a) WHERE a IN (SELECT p FROM ix)",
        "UPDATE ix SET s = 0 WHERE p IN (SELECT u.a FROM u JOIN v ON m = k)",
        "DELETE FROM ix WHERE p IN (SELECT u.a FROM u JOIN v ON m = k ORDER BY u.id LIMIT 4)",
        "DELETE FROM ix WHERE p NOT IN (SELECT u.a FROM u JOIN v ON m = k ORDER BY u.id LIMIT 1)",
    };
    make_assortment();
    CHECK_LIST(statements, WITH_ROWS, .effects = ASSORTMENT);
}

/* To explain a write is to reset that count. */
TEST(a_write_reads_the_last_ones_count_of_changes) {
    static const char *const calls[] = {"changes()", "\"Changes\" /**/ ( )", "0"};
    make_assortment();
    run("CREATE TABLE counts(own, triggers); CREATE VIRTUAL TABLE temp.m USING gpumap(a, "
        "content=v);"
        "CREATE TRIGGER copy AFTER INSERT ON counts WHEN changes() = 3 BEGIN "
        "UPDATE counts SET triggers = 3 WHERE rowid = new.rowid; END");
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        const char *insert = text("INSERT INTO counts(own) SELECT %s FROM t WHERE " IN_V, calls[i]);
        const char *stored[2];
        for (int is_rewritten = 0; is_rewritten < 2; is_rewritten++) {
            run("DELETE FROM counts; UPDATE u SET k = k WHERE rowid IN (SELECT rowid FROM u LIMIT "
                "3)");
            sqlite3_stmt *s;
            (is_rewritten ? gpumap_prepare : sqlite3_prepare_v2)(db, insert, -1, &s, NULL);
            assert_int_equal(strcmp(sqlite3_sql(s), insert) != 0, is_rewritten);
            assert_int_equal(sqlite3_step(s), SQLITE_DONE);
            sqlite3_finalize(s);
            stored[is_rewritten] = text("%s", rows("SELECT * FROM counts"));
        }
        assert_non_null(strchr(stored[0], '3'));
        assert_string_equal(stored[0], stored[1]);
    }
    run("CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT a FROM v)");
    for (int i = 0; i < 2; i++) {
        run("UPDATE u SET k = k WHERE rowid IN (SELECT rowid FROM u LIMIT 3)");
        refuses("take that value first", "INSERT INTO counts(own) SELECT changes() FROM %s",
                i ? "q" : "t WHERE gpumap_contains('m', a)");
    }
}

SUITE(CASE(a_write_reads_the_last_ones_count_of_changes), CASE(joins_and_subqueries),
      CASE(groups_sets_and_windows), CASE(limits_that_give_no_rows), CASE(updates_and_deletes))

/* What is rewritten, and that rewriting changes nothing. statements_test.c checks the answers. */
#include "statements/shop.h"

/* ---- What is rewritten ---- */

TEST(each_statement_is_at_its_level) {
    make_shop(500);
    check_levels();
}

/* Except on old versions, a REPLACE has no statement journal, and in parts it would get one. */
static bool is_only_whole(const char *write) {
    return !sqlite3_strglob("REPLACE *", write) && sqlite3_libversion_number() >= 3040001;
}

TEST(a_write_keeps_its_first_keyword) {
    make_shop(500);
    EACH (write, writes) {
        assert_memory_equal(rewritten(*write), *write, strcspn(*write, " ") + 1);
        assert_int_equal(levels_of(rewritten(*write)), is_only_whole(*write) ? WHOLE : ROWS);
        check(*write, ALL_TABLES);
    }
}

TEST(other_text_is_left_alone) {
    static const char *const others[] = {
        "CREATE VIEW v AS SELECT * FROM events WHERE " KNOWN,
        "CREATE TEMP VIEW v AS SELECT * FROM events WHERE " KNOWN,
        "CREATE TRIGGER t AFTER DELETE ON users BEGIN DELETE FROM events WHERE " ORPHAN "; END",
        "EXPLAIN SELECT * FROM events WHERE " KNOWN,
        "EXPLAIN QUERY PLAN SELECT * FROM events WHERE " KNOWN,
        "PRAGMA table_info('SELECT * FROM events WHERE " KNOWN "')",
        "SELECT 'SELECT * FROM events WHERE " KNOWN "'",
        "SELECT * FROM events -- WHERE " KNOWN,
        "SELECT user_id IN (1, 2) FROM events",
        "SELECT missing FROM events WHERE " KNOWN,
        "SELECT * FROM events WHERE user_id IN (SELECT * FROM users)",
        "SELECT * FROM events WHERE " KNOWN " AND",
        "SELECT * FROM events WHERE user_id IN (SELECT id FROM users",
        "",
        " ; ",
    };
    make_shop(50);
    EACH (sql, others) {
        assert_string_equal(rewritten(*sql), *sql);
        assert_int_equal(check(*sql, "SELECT sql FROM sqlite_master").levels, 0);
    }
    gives("NULL", "SELECT gpumap_rewrite(NULL)");
    refuses("text", "SELECT gpumap_rewrite(7)");
}

TEST(never_means_never) {
    make_shop(500);
    run("SELECT gpumap_config('rewrite', 'never')");
    EACH (s, shop) {
        assert_string_equal(rewritten(s->sql), s->sql);
        check_level(s->sql, 0);
    }
}

TEST(only_the_first_statement_is_taken) {
    make_shop(50);
    const char *rest = " DELETE FROM events WHERE " ORPHAN, *tail;
    const char *sql = text("%s;%s", shop[0].sql, rest), *result = rewritten(sql);
    assert_int_equal(levels_of(result), TOTALS);
    assert_string_equal(result + strlen(result) - strlen(rest), rest);

    /* The length ends the text, whatever follows it. */
    sqlite3_stmt *statement;
    sql = text("%s AND 0", shop[0].sql);
    assert_int_equal(gpumap_prepare(db, sql, (int)strlen(shop[0].sql), &statement, &tail), 0);
    assert_string_equal(tail, " AND 0");
    assert_string_equal(rows_of(statement), rows("%s", shop[0].sql));
    sqlite3_finalize(statement);
}

TEST(names_and_literals_stay_data) {
    static const char *const names[] = {
        "a'b",
        "a\"b",
        "a]b`c",
        "'); DROP TABLE users; --",
        "\"); DROP TABLE users; --",
        "*/ /*",
        "%s%n",
        "?1",
        "a.b",
        "select",
        "é \n",
        "",
    };
    static const struct {
        const char *sql;
        int level;
    } forms[] = {
        {"SELECT \"@\", count(*) FROM \"@\" WHERE k IN (SELECT \"@\" FROM \"@2\") GROUP BY 1",
         TOTALS},
        {"SELECT k AS \"@\" FROM \"@\" WHERE \"@\" IN (SELECT k FROM \"@2\" WHERE k = #)", ROWS},
        {"SELECT EXISTS (SELECT 1 FROM \"@2\" WHERE \"@2\".k = \"@\".\"@\") FROM \"@\"",
         ROW_BY_ROW},
    };
    make_shop(50);
    EACH (name, names) {
        const char *doubled = text("%w", *name);
        set_scene("%s", with_table("CREATE TABLE \"@\"(k, \"@\")", doubled));
        set_scene("INSERT INTO \"%s\" VALUES (%Q, %Q), (1, 2); CREATE TABLE \"%s2\" AS "
                  "SELECT * FROM \"%s\" LIMIT 1",
                  doubled, *name, *name, doubled, doubled);
        EACH (form, forms) {
            const char *sql = with_table(form->sql, doubled), *literal = strchr(sql, '#');
            if (literal)
                sql = text("%.*s%Q%s", (int)(literal - sql), sql, *name, literal + 1);
            check_level(sql, form->level);
        }
    }
    gives("50", "SELECT count(*) FROM users");
}

TEST(explain_names_each_level_and_runs_nothing) {
    static const char *const count = "SELECT count(*) FROM gpumap_explain(%Q) WHERE detail GLOB %Q";
    make_shop(500);
    EACH (s, shop) {
        assert_int_equal(number(count, s->sql, "Totals:*"), s->level == TOTALS);
        assert_int_equal(number(count, s->sql, "Rows:*"), s->level == ROWS);
        assert_int_equal(number(count, s->sql, "Row by row:*"), s->level == ROW_BY_ROW);
        gives("1|1", "SELECT min(step), max(step) = count(*) FROM gpumap_explain(%Q)", s->sql);
    }
    const char *before = rows("SELECT total_changes(), count(*) FROM sqlite_master");
    EACH (write, writes)
        assert_int_equal(number(count, *write, is_only_whole(*write) ? "Whole:*" : "Rows:*"), 1);
    gives(before, "SELECT total_changes(), count(*) FROM sqlite_master");
    assert_true(number(count, "SELECT 1", "?*") > 0);
    assert_int_equal(number(count, "SELECT 1", "Rows:*"), 0);
}

/* Checks how many steps of a statement's explanation match a GLOB pattern. */
static void explains(int steps, const char *pattern, const char *sql) {
    context = sql;
    gives(text("%d", steps), "SELECT count(*) FROM gpumap_explain(%Q) WHERE detail GLOB %Q", sql,
          pattern);
}

static void make_shop_under_auto(void) {
    make_shop(5000);
    run("SELECT gpumap_config('rewrite', 'auto')");
}

TEST(explain_names_a_view_that_hides_a_membership) {
    static const char *const readers[] = {
        "SELECT amount FROM known",
        "SELECT * FROM main.\"known\" AS k",
        "SELECT * FROM over_known",
        "SELECT (SELECT count(*) FROM (SELECT * FROM known))",
        "SELECT * FROM users WHERE id IN (SELECT user_id FROM known)",
        "INSERT INTO events SELECT * FROM known",
        "WITH w AS (SELECT * FROM known) INSERT INTO events SELECT * FROM w",
    };
    static const char *const others[] = {
        "SELECT * FROM listed",
        "SELECT 1 AS known FROM events",
        "WITH known AS (SELECT 1) SELECT * FROM known",
        "SELECT * FROM (SELECT * FROM events WHERE " KNOWN ")",
        "SELECT * FROM missing",
        "SELECT * FROM circle",
        "SELECT * FROM gpumap_devices",
        "SELECT * FROM known WHERE",
        "DROP VIEW known",
        "",
    };
    make_shop_under_auto();
    run("CREATE VIEW known AS SELECT * FROM events WHERE " KNOWN ";"
        "CREATE TEMP VIEW over_known AS SELECT amount FROM known;"
        "CREATE VIEW joined AS SELECT day, country FROM events JOIN users ON id = user_id;"
        "CREATE VIEW listed AS SELECT * FROM events WHERE amount IN (1, 2);"
        "CREATE VIEW circle AS SELECT * FROM circle");
    EACH (sql, readers)
        explains(1, "SQLite keeps the view known: *inside a view, *; write the view's SELECT*",
                 *sql);
    explains(1, "SQLite keeps the view joined: *", "SELECT * FROM joined");
    explains(1, "Whole:*", "SELECT count(*) FROM known");
    explains(0, "SQLite keeps the view*", "SELECT count(*) FROM known");
    EACH (sql, others)
        explains(0, "SQLite keeps the view*", *sql);
}

TEST(explain_says_why_a_join_is_left_alone) {
    static const char *const join =
        "SELECT day, country FROM events e JOIN users u ON id = user_id";
    make_shop_under_auto();
    rewrite_in_parts(true);
    explains(1, "SQLite keeps the join with users u: *no condition on that table*", join);
    explains(1, "Rows:*", text("%s WHERE " KNOWN " ORDER BY 1", join));
    explains(0, "SQLite keeps*", text("%s WHERE " KNOWN " ORDER BY 1", join));
    explains(1, "SQLite keeps events e: the connection may write between two of its rows*",
             text("%s WHERE " KNOWN, join));
    explains(0, "SQLite keeps*", "SELECT day FROM events JOIN users ON id = user_id");
    explains(1, "SQLite keeps the join with users: *LEFT JOIN only if*no match*",
             "SELECT day, country FROM events LEFT JOIN users ON id = user_id");
    explains(1, "SQLite keeps the join with users: no equality*",
             "SELECT count(*) FROM events CROSS JOIN users");
    explains(1, "SQLite keeps the join with (*): the subquery has no name*",
             "SELECT count(*) FROM events LEFT JOIN (SELECT day FROM imports) USING (day)");
    explains(
        1, "SQLite keeps the join with users a: *put that table first in FROM",
        "SELECT count(*) FROM users a, events, users b WHERE a.id = user_id AND b.id = amount");
    explains(
        1, "Totals:*",
        "SELECT count(*) FROM events, users a, users b WHERE a.id = user_id AND b.id = amount");
}

TEST(explain_names_distinct) {
    static const char *const inner = "SQLite reads the rows of *: it has DISTINCT; leave that out*";
    make_shop_under_auto();
    explains(1, inner,
             "WITH w AS (SELECT DISTINCT user_id FROM imports) "
             "SELECT count(*) FROM events WHERE user_id IN w");
    explains(1, inner,
             "SELECT count(*) FROM events JOIN (SELECT DISTINCT day FROM imports) i USING (day)");
    explains(0, "*it has DISTINCT*",
             "SELECT count(*) FROM events WHERE user_id IN (SELECT DISTINCT user_id FROM imports)");
    explains(1, "SQLite keeps w: it has DISTINCT; leave that out*",
             "WITH w AS (SELECT DISTINCT user_id FROM events) SELECT * FROM w WHERE " KNOWN);
}

static int count_call(void *calls) {
    ++*(int *)calls;
    return 0;
}

/* SQLite alone would take some instructions for each pair of rows, until it is given an index. */
TEST(auto_leaves_no_large_membership_to_sqlite) {
#define IS_NEW "NOT EXISTS (SELECT 1 " SAME_DAY ")"
    static const char *const statements[] = {
        "SELECT count(*) FROM imports WHERE rowid IN (SELECT rowid FROM imports i WHERE " IS_NEW
        " AND user_id < 50000000)",
        "SELECT count(*) FROM events WHERE user_id IN (SELECT user_id FROM imports i WHERE " IS_NEW
        " GROUP BY 1)",
        "SELECT count(*) FROM events WHERE user_id IN (SELECT user_id + 0 FROM imports i "
        "WHERE day <> ifnull(?, '') AND " IS_NEW " UNION SELECT 1)",
        "SELECT count(*) FROM events WHERE user_id IN (SELECT user_id FROM imports i "
        "WHERE day = '' OR " IS_NEW ")",
    };
    enum { ROWS_IN_SHOP = 30000 };
    make_shop(ROWS_IN_SHOP);
    run("SELECT gpumap_config('rewrite', 'auto')");
    assert_int_equal(
        check("SELECT count(*) FROM events e JOIN users u ON u.id = e.user_id", NULL).levels,
        TOTALS);
    const char *answers[COUNT(statements)];
    for (size_t i = 0; i < COUNT(statements); i++) {
        int calls = 0;
        const char *sql = rewritten(context = statements[i]);
        sqlite3_progress_handler(db, ROWS_IN_SHOP, count_call, &calls);
        answers[i] = rows("%s", sql);
        sqlite3_progress_handler(db, 0, NULL, NULL);
        assert_in_range(calls, 0, 500);
    }
    run("CREATE INDEX by_user ON events(user_id)");
    for (size_t i = 0; i < COUNT(statements); i++)
        gives(answers[i], "%s", statements[i]);
}

/* The generator meets these too seldom for a short run to be sure of them. */
TEST(rare_statements) {
    static const char *const statements[] = {
        "SELECT o.n FROM named, o WHERE rowid = o.n AND o.oid = named.a",
        "CREATE TABLE made AS SELECT o.oid FROM o WHERE a IN i",
        "CREATE TABLE made AS SELECT c FROM p EXCEPT SELECT n FROM o",
        "SELECT g, n, count(*) FROM o WHERE a IN i GROUP BY g, n",
        "WITH w AS (SELECT * FROM o WHERE a IN i) SELECT g, n, count(*) FROM w GROUP BY g, n",
        "SELECT g, n FROM o WHERE a IN (SELECT k FROM i GROUP BY 1) GROUP BY g, n",
        "SELECT * FROM (SELECT n FROM o UNION ALL SELECT k FROM i) WHERE n NOT IN digits",
        "DELETE FROM o WHERE a NOT IN (SELECT n FROM o)",
        "WITH w AS (SELECT * FROM o WHERE a IN i) "
        "UPDATE o SET a = 0 WHERE NOT EXISTS (SELECT 1 FROM w WHERE w.n = o.a)",
        "SELECT DISTINCT a FROM p WHERE c NOT IN (SELECT k + 0 FROM i) UNION SELECT 'z'",
        "SELECT a FROM p EXCEPT SELECT k FROM i ORDER BY 1",
        "SELECT c FROM p WHERE (a, c) NOT IN (SELECT 'x', g COLLATE NOCASE FROM o)",
        "INSERT INTO i SELECT k FROM all_of_i WHERE k IN (SELECT a FROM o)",
        "WITH w AS (SELECT * FROM i) INSERT INTO i SELECT k FROM w WHERE k IN (SELECT a FROM o)",
        "SELECT EXISTS (SELECT DISTINCT 1 FROM o WHERE a IN i LIMIT 1 OFFSET 1)",
        "SELECT a FROM cased EXCEPT SELECT DISTINCT a FROM p",
        "SELECT EXISTS (SELECT a FROM cased EXCEPT SELECT DISTINCT a FROM p)",
        "SELECT EXISTS (SELECT a FROM cased EXCEPT SELECT DISTINCT +a || '' COLLATE NOCASE FROM p)",
        "WITH w AS NOT MATERIALIZED (SELECT * FROM o WHERE a IN i) "
        "SELECT * FROM (SELECT g, n, count(*) FROM w GROUP BY g, n LIMIT 1)",
        "SELECT json_array(j) FROM computed WHERE a IN i",
        "SELECT * FROM p CROSS JOIN p AS q ON p.c = q.c WHERE q.c COLLATE NOCASE IN (SELECT 'a')",
        "SELECT * FROM p CROSS JOIN p AS q USING (c) WHERE q.c COLLATE NOCASE IN (SELECT 'B')",
        "SELECT p.a FROM p CROSS JOIN p AS q ON p.c = q.c WHERE 'B' = q.c COLLATE NOCASE",
        "SELECT g FROM (SELECT * FROM o) WHERE a IN i AND n || '' IN (SELECT * FROM (SELECT n FROM "
        "i))",
        "WITH w AS (SELECT * FROM o), inside AS (SELECT n FROM i) SELECT n || '' IN inside FROM w "
        "WHERE a IN i",
        "SELECT n FROM o WHERE EXISTS (SELECT * FROM some WHERE some.k = o.n)",
        "SELECT * FROM digits WHERE (k, k) IN (SELECT t, n FROM keyed)",
        "SELECT (k, k) NOT IN (SELECT t, n FROM keyed) FROM digits",
        "SELECT n, pad FROM o JOIN some ON some.k = o.n",
        "SELECT k FROM some WHERE k NOT IN (SELECT 9)",
        "SELECT n FROM o EXCEPT SELECT k FROM some",
        "SELECT k FROM some EXCEPT SELECT k + 9 FROM i",
        "DELETE FROM o WHERE n IN (SELECT k FROM some WHERE k NOT IN (SELECT 9))",
        "SELECT n FROM o WHERE EXISTS (SELECT * FROM (SELECT * FROM wide ORDER BY 1 = 1 LIMIT 2) "
        "WHERE k = n)",
        "SELECT l.* FROM letters l CROSS JOIN (SELECT c, c COLLATE NOCASE AS folded FROM letters) "
        "q "
        "ON l.c = q.c WHERE q.folded = 'a'",
        "SELECT l.* FROM letters l CROSS JOIN letters q ON l.c = q.c "
        "WHERE q.c COLLATE NOCASE = 'a' OR q.c COLLATE NOCASE = 'z'",
        "SELECT l.* FROM letters l CROSS JOIN letters q ON l.c = q.c "
        "WHERE likely(q.c COLLATE NOCASE = 'a')",
        "SELECT l.* FROM letters l CROSS JOIN (SELECT * FROM letters WHERE c COLLATE NOCASE = 'a') "
        "q ON l.c = q.c",
        "SELECT * FROM (SELECT q.c FROM letters l CROSS JOIN letters q ON l.c = q.c) "
        "WHERE c COLLATE NOCASE IN (SELECT 'a')",
        "SELECT sum(1) FILTER (WHERE n || '' IN (SELECT * FROM (SELECT n))) "
        "FROM (SELECT * FROM o) WHERE a IN i",
        "SELECT a FROM (SELECT * FROM o) WHERE a IN i AND "
        "EXISTS (SELECT 1 FROM (i JOIN (SELECT n AS z)) WHERE z = '2')",
        "SELECT * FROM digits WHERE k IN "
        "(SELECT k FROM digits WHERE (k, k) IN (SELECT t, n FROM keyed))",
        "SELECT * FROM (SELECT k FROM i UNION ALL SELECT n FROM o) WHERE k IN digits",
        "SELECT * FROM (SELECT a FROM o INTERSECT SELECT n FROM o) WHERE a NOT IN digits",
        "SELECT * FROM (SELECT n FROM o EXCEPT SELECT k + 0 FROM i) WHERE n >= ' 1'",
        "SELECT n FROM o WHERE a NOT IN (SELECT k FROM falling)",
        "SELECT a IN (SELECT k FROM falling) FROM o",
        "SELECT (k, NULL) IN (SELECT n, a FROM o) FROM digits",
        "SELECT * FROM (SELECT k FROM i EXCEPT SELECT a + 0.0 FROM o) WHERE typeof(k) = 'integer'",
    };
    clear_scene();
    set_scene("PRAGMA max_page_count = 100; CREATE TABLE i(k); INSERT INTO i VALUES (1), (2);"
              "CREATE VIEW all_of_i AS SELECT * FROM i;"
              "CREATE TABLE digits(k TEXT); INSERT INTO digits VALUES (3);"
              "CREATE TABLE o(n INTEGER PRIMARY KEY, g, a);"
              "INSERT INTO o VALUES (1, 'z', 9), (2, 'm', 2), (3, 'a', 1), (4, 'b', 3);"
              "CREATE TABLE named(a, rowid); INSERT INTO named VALUES (2, 2), (3, 3), (4, 1);"
              "CREATE TABLE wide(k INT, pad TEXT); CREATE INDEX narrow ON wide(k);"
              "INSERT INTO wide VALUES (4, 'a'), (3, 'b'), (2, 'c'), (1, 'd');"
              "CREATE VIEW some AS SELECT * FROM wide LIMIT 2;"
              "CREATE TABLE keyed(n INTEGER PRIMARY KEY, t TEXT) WITHOUT ROWID;"
              "INSERT INTO keyed VALUES (3, '3');"
              "CREATE TABLE letters(c TEXT); INSERT INTO letters VALUES ('a'), ('A'), ('b');"
              "CREATE TABLE falling(k); CREATE INDEX down ON falling(k DESC);"
              "INSERT INTO falling VALUES (1), (NULL);"
              "CREATE TABLE cased(a); INSERT INTO cased VALUES ('x'), ('X');"
              "CREATE TABLE computed(a, j AS (json_array(a))); INSERT INTO computed VALUES (1);"
              "CREATE TABLE p(a COLLATE NOCASE, c TEXT COLLATE RTRIM);"
              "INSERT INTO p VALUES ('x', 'a '), ('X', 'b'), ('x', 'A'), ('X', 2)");
    rewrite_always();
    int differences = 0;
    /* With a limit of one byte, rewritten text goes back to SQLite. */
    for (int limit = 0; limit < 2; limit++) {
        set_scene("SELECT gpumap_config('memory_limit', %d)", limit);
        EACH (sql, statements) {
            verdict v = compare_in_parts_too((trial){
                *sql,
                .effects = "SELECT * FROM i; SELECT * FROM o; SELECT sql FROM sqlite_master"});
            assert_true(v.is_valid);
            differences += v.differs;
        }
    }
    assert_int_equal(differences, 0);
}

/* These look like some of the rare ones, but their answers do not depend on a plan. */
TEST(the_guards_let_common_statements_by) {
    static const char *const statements[] = {
        "SELECT e.* FROM events e LEFT JOIN users u ON u.country = e.day COLLATE NOCASE "
        "WHERE u.country IS NULL",
        "SELECT count(*) FROM events, (SELECT b FROM pair ORDER BY a DESC, b DESC LIMIT 1) "
        "WHERE amount > b AND " ORPHAN,
        "SELECT * FROM events WHERE (user_id, amount) IN (SELECT b, a FROM pair)",
        "SELECT (SELECT b FROM pair WHERE a = amount), count(*) FROM events WHERE " KNOWN
        " GROUP BY amount",
    };
    make_shop(500);
    run("CREATE TABLE pair(a INTEGER, b INTEGER, PRIMARY KEY (a, b));"
        "INSERT OR IGNORE INTO pair SELECT amount, user_id FROM events WHERE amount %% 2");
    EACH (sql, statements)
        assert_int_not_equal(check(context = *sql, NULL).levels, 0);
}

static bool has_operator(const char *sql) {
    return strstr(sql, " FROM u WHERE 0");
}

/* Each first column is distinct, repeats, or has values that are equal but not the same. */
TEST(a_whole_set_operation_is_sorted_without_sqlite) {
    static const char *const columns[] = {"n",    "few",       "few, name", "name, few, n",
                                          "*",    "name, few", "twins",     "few, twins",
                                          "n, n", "few, few"};
    static const char *const forms[] = {"SELECT %s FROM t EXCEPT SELECT %s FROM u",
                                        "SELECT DISTINCT %s FROM t INTERSECT SELECT %s FROM u",
                                        "SELECT %s FROM t EXCEPT SELECT %s FROM u LIMIT 9 OFFSET 3",
                                        "SELECT %s FROM t WHERE n < 0 EXCEPT SELECT %s FROM u"};
    run("CREATE TABLE t(n INTEGER, few, name TEXT, twins, cased COLLATE NOCASE);"
        "INSERT INTO t SELECT scramble(i) - (1 << 39), nullif(i %% 211 / 2.0, 3), "
        " char(0x100 - i %% 3, 0xFF00 + i %% 7 * 0x100) || nullif(i %% 101, 7),"
        " iif(i %% 3, i %% 50, i %% 50 * 1.0), iif(i %% 2, 'a', 'A') || (i %% 9) FROM %s;"
        "INSERT INTO t SELECT * FROM t WHERE n %% 5 = 0;"
        "CREATE TABLE u AS SELECT * FROM t WHERE n %% 1000 = 0",
        series(40000));
    rewrite_always();
    EACH (form, forms)
        EACH (list, columns) {
            const char *sql = text(*form, *list, *list);
            assert_int_equal(check(sql, NULL).levels, ROWS);
            rewrite_in_parts(true);
            assert_int_equal(has_operator(rewritten(sql)), **list == '*');
            rewrite_in_parts(false);
        }
    rewrite_in_parts(true);
    assert_true(has_operator(rewritten("SELECT n FROM t EXCEPT SELECT n FROM u ORDER BY 1 DESC")));
    assert_true(has_operator(rewritten("SELECT * FROM (SELECT n FROM t EXCEPT SELECT n FROM u)")));
}

TEST(a_set_operation_keeps_the_order_of_utf16) {
    run("PRAGMA encoding = 'UTF-16le'; CREATE TABLE t(k); CREATE TABLE u(k);"
        "INSERT INTO t VALUES ('a'), (char(0x100)), (char(0x1F600)), (char(0xFF00)), ('b');"
        "INSERT INTO u VALUES ('b')");
    rewrite_always();
    assert_int_equal(check("SELECT k FROM t EXCEPT SELECT k FROM u", NULL).levels, ROWS);
}

/* Past a million groups, they are merged on the device that found them. And from the third run a
 * GPU takes a million resident rows at once, and adds them up in each block's own memory. */
TEST(a_million_rows_in_few_groups_or_many) {
    static const char *const keys[] = {"many", "few", "name", "late", "few, name", ""};
    run("CREATE TABLE i(k); INSERT INTO i VALUES (0), (1), (2);"
        "CREATE TABLE t(many INTEGER, few INTEGER, name TEXT, late INTEGER, v INTEGER);"
        "INSERT INTO t SELECT i %% 1100003, nullif(i %% 5, 0), 'name ' || (i %% 300),"
        " iif(i > 1200000, i, 0), nullif(i %% 1000 / 330, 3) FROM %s",
        series(1250000));
    rewrite_always();
    EACH (key, keys) {
        const char *sql = text("SELECT count(*), sum(n * n), sum(n * total), sum(n * most) FROM "
                               "(SELECT count(*) AS n, sum(v) AS total, max(many) AS most "
                               "FROM t WHERE v IN (SELECT k FROM i)%s%s)",
                               **key ? " GROUP BY " : "", *key);
        const char *expected = rows("%s", sql);
        assert_int_equal(levels_of(rewritten(sql)), TOTALS);
        for (int round = 0; round < (key == keys ? 1 : 3); round++)
            gives(expected, "%s", rewritten(sql));
    }
    gives("5", "SELECT count(*) FROM gpumap_cache WHERE kind = 'column'");
}

/* ---- Rewriting changes nothing ---- */

TEST(no_table_is_made_and_no_lock_taken) {
    static const char *const sizes =
        "SELECT count(*), total_changes() FROM sqlite_master; SELECT name FROM sqlite_temp_master";
    make_shop(500);
    const char *before = rows("%s", sizes);
    sqlite3 *other = open_database("test.db");
    for (int begun = 0; begun < 2; begun++) {
        run(begun ? "BEGIN" : "");
        EACH (s, shop)
            sqlite3_finalize(prepare_rewritten(s->sql));
        EACH (write, writes)
            assert_int_not_equal(levels_of(rewritten(*write)), 0);
        assert_int_equal(sqlite3_txn_state(db, NULL), SQLITE_TXN_NONE);
        assert_int_equal(sqlite3_get_autocommit(db), !begun);
        run_on(other, "BEGIN EXCLUSIVE");
        sqlite3_finalize(prepare_rewritten(shop[0].sql));
        run_on(other, "COMMIT");
    }
    run("COMMIT");
    check_levels();
    assert_int_equal(sqlite3_txn_state(db, NULL), SQLITE_TXN_NONE);
    gives(before, "%s", sizes);
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(nothing_need_be_writable) {
    make_shop(500);
    run("PRAGMA query_only = ON");
    check_levels();
    assert_true(check(writes[0], NULL).has_error);
    reopen("file:test.db?mode=ro");
    rewrite_always();
    check_levels();
    assert_true(check(writes[0], NULL).has_error);
}

TEST(a_write_commits_by_itself) {
    make_shop(500);
    sqlite3_stmt *statement = prepare_rewritten(writes[0]);
    assert_string_equal(rows_of(statement), "");
    assert_int_equal(sqlite3_changes(db), 25);
    sqlite3_finalize(statement);
    reopen("test.db");
    gives("475|475", "SELECT count(*), sum(" KNOWN ") FROM events");
}

/* ---- Other connections than the usual ---- */

TEST(the_applications_functions_and_collations_are_used) {
    static const char *const statements[] = {
        "SELECT count(*), count(day), sum(amount), min(amount) FROM events WHERE " KNOWN,
        "SELECT day, count(*), sum(amount) FROM events WHERE " KNOWN " GROUP BY day",
        "SELECT day COLLATE NOCASE, max(amount) FROM events WHERE " KNOWN " GROUP BY 1",
        "SELECT id FROM users WHERE lower(country) IN (SELECT 'c' || amount FROM events)",
        "SELECT day FROM events WHERE user_id IN (SELECT id FROM users WHERE country = "
        "lower('C7'))",
        "SELECT amount FROM events WHERE day LIKE '2026-10%' AND " ORPHAN,
        "SELECT * FROM imports WHERE day COLLATE NOCASE NOT IN (SELECT day FROM events LIMIT 5)",
        "SELECT day COLLATE RTRIM IN (SELECT day FROM events WHERE amount = 1) FROM imports",
    };
    EACH (name, replaceable) {
        start_afresh();
        make_shop(100);
        const char *texts[COUNT(statements)], *got;
        for (size_t i = 0; i < COUNT(statements); i++)
            texts[i] = rewritten(statements[i]);
        replace_builtin(context = *name);
        for (size_t i = 0; i < COUNT(statements); i++) {
            check(statements[i], NULL);
            if (!attempt(texts[i], &got) || !strstr(got, "rewrite the statement again"))
                expect_text(got, rows("%s", statements[i]), texts[i]);
        }
    }
}

/* SQLite gives an aggregate with that name only the first row in the order of its argument. */
TEST(a_replaced_min_is_given_the_rows_that_sqlite_would) {
    run("CREATE TABLE o(n INTEGER PRIMARY KEY, a) WITHOUT ROWID; CREATE TABLE i(k);"
        "INSERT INTO o VALUES (1, 1), (2, 1), (3, 1); INSERT INTO i VALUES (1)");
    rewrite_always();
    replace_builtin("min");
    check("SELECT min(n) FROM o WHERE a IN i", NULL);
}

/* UTF-16 orders these characters in another way than UTF-8. */
TEST(other_kinds_of_database) {
    static const char *const kinds[][2] = {
        {"little.db", "PRAGMA encoding = 'UTF-16le'"}, {"big.db", "PRAGMA encoding = 'UTF-16be'"},
        {"wal.db", "PRAGMA journal_mode = WAL"},       {":memory:", ""},
        {"file:shared.db?cache=shared", ""},
    };
    EACH (kind, kinds) {
        reopen((*kind)[0]);
        run("%s", (*kind)[1]);
        make_shop(300);
        set_scene("-- In %s: %s\nUPDATE events SET day = char(amount * 9001) WHERE amount %% 2",
                  (*kind)[0], (*kind)[1]);
        check_answers();
        assert_true(check(shop[3].sql, NULL).levels);
    }
}

SUITE(CASE(each_statement_is_at_its_level), CASE(a_write_keeps_its_first_keyword),
      CASE(other_text_is_left_alone), CASE(never_means_never),
      CASE(only_the_first_statement_is_taken), CASE(names_and_literals_stay_data),
      CASE(explain_names_each_level_and_runs_nothing),
      CASE(explain_names_a_view_that_hides_a_membership),
      CASE(explain_says_why_a_join_is_left_alone), CASE(explain_names_distinct),
      CASE(auto_leaves_no_large_membership_to_sqlite), CASE(rare_statements),
      CASE(the_guards_let_common_statements_by),
      CASE(a_whole_set_operation_is_sorted_without_sqlite),
      CASE(a_set_operation_keeps_the_order_of_utf16), CASE(a_million_rows_in_few_groups_or_many),
      CASE(no_table_is_made_and_no_lock_taken), CASE(nothing_need_be_writable),
      CASE(a_write_commits_by_itself), CASE(the_applications_functions_and_collations_are_used),
      CASE(a_replaced_min_is_given_the_rows_that_sqlite_would), CASE(other_kinds_of_database))

/* Rewritten statements agree with SQLite on rarer kinds of table, key and parameter. */
#include "statements/shop.h"

static void check_each(const shop_query *cases, size_t count) {
    for (const shop_query *c = cases; c < cases + count; c++)
        check_level(c->sql, c->level);
}

TEST(a_gpumap_table_as_the_inner_side) {
    static const shop_query cases[] = {
        {"SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM known)", TOTALS},
        {"SELECT * FROM events WHERE user_id NOT IN (SELECT id FROM temp.known)", ROWS},
        {"SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM spelt)", TOTALS},
        {"SELECT count(*) FROM events WHERE user_id || '' IN (SELECT id FROM spelt)", TOTALS},
        {"SELECT amount, user_id IN (SELECT id FROM spelt) FROM events", ROW_BY_ROW},
        {"SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM (SELECT id FROM users))",
         TOTALS},
        {"SELECT count(*) FROM events WHERE padded COLLATE RTRIM IN (SELECT day FROM days)",
         TOTALS},
        {"SELECT count(*) FROM events e CROSS JOIN days d ON d.day = e.day", TOTALS},
        {"SELECT count(*) FROM events WHERE day || ' ' COLLATE RTRIM IN (SELECT day FROM days)",
         TOTALS},
        {"SELECT count(*) FROM events WHERE day IN (SELECT day FROM imports WHERE user_id NOT IN"
         " (SELECT id FROM known))",
         TOTALS},
        {"SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM known) AND day IN"
         " (SELECT day FROM imports WHERE rowid < 9)",
         ROWS | ROW_BY_ROW},
    };
    make_shop(100);
    set_scene("ALTER TABLE events ADD padded TEXT; UPDATE events SET padded = day || ' ';"
              "CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='users');"
              "CREATE VIRTUAL TABLE temp.days USING gpumap(day, content='imports');"
              "CREATE VIRTUAL TABLE spelt USING gpumap(id TEXT);"
              "INSERT INTO spelt SELECT iif(id %% 2, '0', '') || id FROM users");
    check_each(cases, COUNT(cases));
    set_scene("DELETE FROM users WHERE id %% 3 = 0");
    check_each(cases, COUNT(cases));
}

TEST(columns_that_a_function_cannot_declare) {
    make_shop(100);
    set_scene("CREATE TABLE odd(user_id INTEGER, secret HIDDEN TEXT, share DOUBLE, rate FLOAT);"
              "INSERT INTO odd SELECT user_id, day, amount, amount FROM events;"
              "CREATE TABLE shares(user_id INTEGER, share DOUBLE, rate FLOAT);"
              "INSERT INTO shares SELECT user_id, amount, amount FROM events;"
              "CREATE TABLE shadowed(user_id INTEGER, rowid, _rowid_, oid, k TEXT PRIMARY KEY);"
              "INSERT INTO shadowed SELECT user_id, 1, 1, 1, nullif(rowid, 20) FROM events");
    check_level("SELECT * FROM odd WHERE " ORPHAN, ROW_BY_ROW);
    check_level("SELECT count(*), count(country) FROM odd CROSS JOIN users ON id = user_id",
                TOTALS);
    check_level("SELECT count(*) FROM odd CROSS JOIN users ON id = user_id WHERE share > 90 OR "
                "country = 'C1'",
                ROWS);
    check_level("SELECT * FROM shares WHERE " ORPHAN " AND share > '50' AND rate > '50'", ROWS);
    check_level("SELECT * FROM shadowed WHERE " ORPHAN, ROW_BY_ROW);
    assert_true(check("DELETE FROM shadowed WHERE " ORPHAN, "SELECT * FROM shadowed").has_rows);
}

#define KEYED                                                                                      \
    "CREATE TABLE keyed(day TEXT, amount INTEGER, user_id INTEGER, PRIMARY KEY (%s))"              \
    " WITHOUT ROWID; INSERT OR IGNORE INTO keyed SELECT day, amount, user_id FROM events"

TEST(primary_keys_of_several_columns) {
    static const char *const keys[] = {"day, amount", "day DESC, amount", "day, amount DESC",
                                       "day COLLATE NOCASE, user_id, amount"};
    make_shop(100);
    EACH (key, keys) {
        set_scene("DROP TABLE IF EXISTS keyed; " KEYED, *key);
        verdict v = check("DELETE FROM keyed WHERE " ORPHAN, "SELECT * FROM keyed");
        assert_true(v.has_rows && v.levels == ROWS);
        v = compare_in_parts_too(
            (trial){"SELECT * FROM keyed WHERE " KNOWN, .effects = "SELECT * FROM keyed",
                    .between_rows = {{3, "DELETE FROM keyed WHERE amount % 3 = 0"},
                                     {9, "DELETE FROM users WHERE id % 2"}}});
        assert_true(!v.differs && v.has_rows && v.levels == ROWS);
    }
}

TEST(old_text_notices_another_primary_key) {
    static const char *const tables[] = {
        "(day TEXT, amount INTEGER, user_id INTEGER, PRIMARY KEY (day, user_id)) WITHOUT ROWID",
        "(day TEXT, amount INTEGER, user_id INTEGER)",
    };
    make_shop(100);
    run(KEYED, "day, amount");
    const char *sql = rewritten("DELETE FROM keyed WHERE " ORPHAN);
    EACH (table, tables) {
        run("DROP TABLE keyed; CREATE TABLE keyed%s", *table);
        run("INSERT INTO keyed VALUES ('a', 1, 1), ('a', 1, 1000003)");
        refuses("columns have changed", "%s", sql);
        gives("2", "SELECT count(*) FROM keyed");
    }
}

TEST(orders_that_an_index_gives) {
    static const char *const statements[] = {
        "SELECT group_concat(day) FROM (SELECT * FROM events WHERE rowid > 50) WHERE " KNOWN,
        "SELECT group_concat(country) FROM (SELECT * FROM users WHERE id > 5) WHERE country IN "
        "(SELECT 'C' || amount FROM events)",
        "SELECT day, sum(amount) FROM events WHERE " KNOWN " GROUP BY day",
        "SELECT day, sum(amount) FROM events WHERE day > '2026-10' AND " KNOWN " GROUP BY day",
        "SELECT count(*) FROM (SELECT day FROM events EXCEPT SELECT day FROM imports WHERE rowid < "
        "9 ORDER BY 1)",
        "INSERT INTO imports(day) SELECT day FROM events EXCEPT SELECT day FROM imports WHERE "
        "rowid < 9 ORDER BY 1",
        "INSERT INTO imports(day) SELECT * FROM (SELECT day FROM events INTERSECT SELECT day FROM "
        "imports) ORDER BY 1 DESC",
        "SELECT country FROM users WHERE country IN (SELECT 'C' || amount FROM events) ORDER BY id",
    };
    make_shop(100);
    set_scene("CREATE INDEX by_day ON events(day, user_id, amount)");
    EACH (sql, statements)
        assert_true(check(*sql, ALL_TABLES).has_rows);
}

TEST(the_least_rowid) {
    static const char *const statements[] = {
        "SELECT count(*) FROM reals WHERE k IN (SELECT id FROM least)",
        "SELECT count(*) FROM least WHERE id IN (SELECT k FROM reals)",
        "SELECT count(*) FROM reals WHERE EXISTS (SELECT 1 FROM least WHERE id = k)",
        "SELECT count(*) FROM reals WHERE k + 0 IN (SELECT n FROM least WHERE"
        " id = -9223372036854775808.0)",
    };
    rewrite_always();
    set_scene("CREATE TABLE least(id INTEGER PRIMARY KEY, n); CREATE TABLE reals(k);"
              "INSERT INTO least VALUES (-9223372036854775808, 1), (1, 2);"
              "INSERT INTO reals VALUES (-9223372036854775808.0), (1.0), (2.5)");
    EACH (sql, statements)
        check_level(*sql, TOTALS);
}

TEST(equal_rows_of_a_set_operation) {
    static const char *const contents[] = {"('a', 1), ('a', 1.0)", "(0.0, 'a'), (-0.0, 'a')",
                                           "(NULL, x'00'), (NULL, x'00'), (NULL, '')"};
    rewrite_always();
    set_scene("CREATE TABLE a(k, l); CREATE TABLE b(k, l); INSERT INTO b VALUES (5, 5)");
    EACH (rows, contents) {
        set_scene("DELETE FROM a; INSERT INTO a VALUES %s, (5, 5)", *rows);
        check_level("SELECT k, l FROM a EXCEPT SELECT k, l FROM b", ROWS);
    }
}

TEST(views_as_inner_sides) {
    static const char *const views[] = {
        "SELECT id AS k, id + 1 AS next FROM users WHERE next % 2",
        "SELECT id AS k FROM users WHERE k > 5000000",
        "SELECT count(*) * 1000003 AS k FROM users",
        "SELECT id AS k FROM users WHERE id > 5000000 OR CURRENT_TIME = ''",
        "SELECT id AS k FROM users WHERE country IS \"C1\"",
        "SELECT id AS k, \"C1\" AS wanted FROM users WHERE country = wanted",
        "SELECT id AS k, country AS land FROM users u WHERE land = 'C1' AND u.id > 0",
        "SELECT id AS k FROM (users) WHERE country = 'C1'",
        "SELECT id AS k FROM users WHERE id IN ((SELECT 2000006))",
    };
    make_shop(100);
    EACH (view, views) {
        set_scene("DROP VIEW IF EXISTS v; CREATE VIEW v AS %s", *view);
        assert_true(
            check("SELECT * FROM events WHERE user_id IN (SELECT k FROM v)", NULL).has_rows);
    }
}

static int by_length(void *data, int left_size, const void *left, int right_size,
                     const void *right) {
    (void)data, (void)left, (void)right;
    return left_size - right_size;
}

TEST(the_applications_own_collations) {
    static const char *const names[] = {"length", "b", "-NOCASE", "a)b", "B", "", "RTRIM,RTRIM"};
    static const char *const statements[] = {
        "SELECT * FROM a WHERE k IN (SELECT k FROM b)",
        "SELECT count(*) FROM a WHERE n IN (SELECT n FROM b) AND k IN (SELECT k FROM b)",
        "SELECT count(*) FROM a WHERE (k, n) IN (SELECT k, n FROM b)",
        "SELECT count(*) FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k = a.k)",
        "SELECT count(*) FROM a JOIN b USING (k)",
        "SELECT k IN (SELECT k FROM b) FROM a",
        "SELECT k FROM a EXCEPT SELECT k FROM b",
        "SELECT k, count(*) FROM a WHERE n IN (SELECT n FROM b) GROUP BY k",
    };
    EACH (name, names) {
        start_afresh();
        clear_scene();
        rewrite_always();
        sqlite3_create_collation(db, *name, SQLITE_UTF8, NULL, by_length);
        set_scene("CREATE TABLE a(k TEXT COLLATE %Q, n INTEGER); CREATE TABLE b(k TEXT COLLATE %Q, "
                  "n INTEGER);"
                  "INSERT INTO a VALUES ('x', 1), ('y', 1), ('xx', 2), ('xxx', 3);"
                  "INSERT INTO b VALUES ('z', 1), ('xx', 2)",
                  *name, *name);
        EACH (sql, statements)
            assert_true(check(*sql, NULL).has_rows);
    }
}

static const char *next_small_number(void) {
    return text("%d", (int)below(3));
}

TEST(places_for_parameters) {
    static const shop_query cases[] = {
        {"SELECT count(*) FROM events WHERE EXISTS (SELECT 1 FROM users WHERE id = user_id LIMIT "
         "?)",
         TOTALS},
        {"SELECT count(*) FROM events WHERE EXISTS (SELECT 1 FROM users WHERE id = user_id LIMIT ?"
         " OFFSET ?)",
         TOTALS},
        {"SELECT EXISTS (SELECT 1 FROM users WHERE id = user_id LIMIT ? OFFSET ?) FROM events",
         ROW_BY_ROW},
        {"WITH some AS (SELECT id FROM users WHERE id % 3 <> ?) SELECT EXISTS (SELECT 1 FROM some "
         "WHERE id = user_id AND id % 2 <> ? AND id > ?) FROM events",
         ROW_BY_ROW},
        {"SELECT count(*) FROM users u JOIN events e ON u.id = user_id AND amount % 3 = ?", TOTALS},
        {"SELECT count(*) FROM events e JOIN users u ON amount % 3 = ? AND u.id % 3 = ? AND u.id = "
         "e.user_id JOIN imports i ON i.day = e.day AND i.rowid % 3 = ? WHERE amount > ?",
         TOTALS},
        {"SELECT user_id + ? IN (SELECT id FROM users) FROM events", 0},
        {"SELECT count(*) FROM (SELECT * FROM events WHERE amount > ? * 30) WHERE " KNOWN
         " AND amount % 3 = ?",
         TOTALS},
        {"SELECT count(*) FROM events e JOIN users u ON u.id = user_id AND u.id % 3 = ? WHERE"
         " amount % 3 <> ?",
         TOTALS},
        {"SELECT e.day, u.country FROM events e CROSS JOIN (SELECT * FROM users WHERE id % 3 = ?) u"
         " ON u.id = user_id ORDER BY 1, 2",
         0},
        {"WITH some AS (SELECT id FROM users WHERE id % 3 IN (?, ?)) SELECT count(*) FROM events"
         " WHERE user_id IN some AND amount % 3 <> ?",
         TOTALS},
        {"SELECT count(*) FROM events WHERE amount % 3 = ? AND day || ? <> '' AND user_id IN"
         " (SELECT id FROM users WHERE id % 3 <> ?) AND amount > ?",
         TOTALS},
        {"SELECT count(*) FROM events WHERE " KNOWN " AND amount % 3 = $a::b(c) AND amount > :d",
         TOTALS},
        {"SELECT count(*) FROM events WHERE " KNOWN " AND day > date('2026-10-01', ? || ' days')",
         TOTALS},
    };
    make_shop(100);
    EACH (c, cases) {
        verdict v =
            compare_in_parts_too((trial){c->sql, .next_value = next_small_number, .more_runs = 8});
        if (v.differs || !v.has_rows || v.levels != c->level)
            fail_msg("%s\n  differs, has no rows, or has the levels %d", c->sql, v.levels);
    }
}

static void count_up(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count, (void)values;
    sqlite3_result_int(call, ++*(int *)sqlite3_user_data(call));
}

TEST(the_applications_date_function_is_called_for_each_row) {
    static const char *const statements[] = {
        "SELECT amount, date('now') FROM events WHERE " KNOWN,
        "SELECT count(*) FROM events WHERE amount > date('now') AND " KNOWN,
    };
    int calls;
    make_shop(100);
    sqlite3_create_function(db, "date", 1, SQLITE_UTF8, &calls, count_up, NULL, NULL);
    EACH (sql, statements) {
        calls = 0;
        const char *expected = rows("%s", *sql), *ours = rewritten(*sql);
        calls = 0;
        gives(expected, "%s", ours);
    }
}

SUITE(CASE(a_gpumap_table_as_the_inner_side), CASE(columns_that_a_function_cannot_declare),
      CASE(primary_keys_of_several_columns), CASE(old_text_notices_another_primary_key),
      CASE(orders_that_an_index_gives), CASE(the_least_rowid), CASE(equal_rows_of_a_set_operation),
      CASE(views_as_inner_sides), CASE(the_applications_own_collations),
      CASE(places_for_parameters), CASE(the_applications_date_function_is_called_for_each_row))

/* Order by key, and running totals, against SQLite's sorter and window functions. */
#include "support.h"

static const char *const operators[] = {"sum", "min", "max", "count"};

static void make_map(const char *type, int count, const char *k, const char *v) {
    start_afresh();
    make_table("keys", type, count, context = k, v);
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys)");
}

/* Equal keys may come in any order and any spelling, so they are shown by their first rowid. */
static void check_order(const char *map) {
    static const char *const queries[] = {
        "SELECT k FROM @ ORDER BY k",
        "SELECT k FROM @ ORDER BY k DESC",
        "SELECT k FROM @ GROUP BY k",
        "SELECT DISTINCT k FROM @ ORDER BY k",
        "SELECT min(k) AS k FROM @",
        "SELECT max(k) AS k FROM @",
        "SELECT k FROM @ ORDER BY k DESC LIMIT 9 OFFSET 4",
        "SELECT k FROM @ WHERE v % 3 = 1 ORDER BY k",
        "SELECT k FROM @ ORDER BY k NULLS LAST",
        "SELECT k FROM @ WHERE k IN (SELECT k FROM keys WHERE v % 5 = 0) ORDER BY k DESC",
        "SELECT k FROM @ WHERE rowid IN (9, 5, 30, 2) ORDER BY k",
    };
    run("CREATE INDEX IF NOT EXISTS by_k ON keys(k)");
    EACH (query, queries) {
        check_query(map, "keys",
                    text("WITH q AS MATERIALIZED (%s%s) "
                         "SELECT (SELECT min(rowid) FROM keys WHERE keys.k IS +q.k) FROM q",
                         *query, strstr(*query, "LIMIT") ? "" : " LIMIT -1"));
    }
    check_query(map, "keys", "SELECT count(*), min(rowid) FROM @ GROUP BY k ORDER BY k DESC");
    check_query(map, "keys", "SELECT count(*) FROM (SELECT DISTINCT k FROM @)");
    check_query(map, "keys", "SELECT rowid FROM @ ORDER BY k DESC, v, rowid");
    check_query(map, "keys", "SELECT rowid FROM @ ORDER BY k, rowid DESC");
    check_query(map, "keys", "SELECT rowid FROM @ ORDER BY k COLLATE NOCASE, rowid");
}

TEST(mixed_values_in_each_collation) {
    static const char *const types[] = {"", "COLLATE NOCASE", "TEXT COLLATE RTRIM", "NUMERIC",
                                        "REAL"};
    EACH (type, types) {
        make_map(*type, 0, "i", "i");
        context = *type;
        insert_awkward("keys");
        insert_awkward("keys");
        check_order("m");
        check_running("m", "keys", "sum", false, NULL);
        run("CREATE VIRTUAL TABLE s USING gpumap(k %s, v); INSERT OR IGNORE INTO s SELECT * FROM "
            "keys; DELETE FROM keys; INSERT INTO keys(rowid, k, v) SELECT rowid, * FROM s",
            strstr(*type, "COLLATE") ?: "");
        if (type - types < 3)
            check_order("s");
    }
}

TEST(many_keys_of_each_shape) {
    static const char *const forms[] = {
        "scramble(i) - (1 << 39)",
        "nullif(scramble(i) % 1000 - 500, 0) << 54",
        "iif(i % 2, scramble(i) / 7.0 - 7e10, scramble(i) / 7)",
        "iif(i % 2, (1 << 60) + scramble(i) % 9999, (1 << 60) + 0.0 + scramble(i) % 9999)",
        "'https://example.org/a/long/prefix/' || (scramble(i) % 5000)",
        "printf(iif(i % 2, '%010X', '%010x'), scramble(i / 2))",
        "CAST(substr(char(0, i % 3, 0, 0, 0, 0, 0, 0, i % 5, 0, i % 7), 1, i % 13) AS BLOB)",
    };
    EACH (form, forms) {
        make_map((form - forms) % 2 ? "COLLATE NOCASE" : "", 20000, *form, "i % 100 - 50");
        check_query("m", "keys", "SELECT count(*), min(rowid) FROM @ GROUP BY k");
        check_running("m", "keys", PICK(operators), below(2), NULL);
    }
}

TEST(plans_need_no_sorter) {
    static const char *const queries[] = {
        "SELECT * FROM @ ORDER BY k",
        "SELECT * FROM @ ORDER BY k DESC",
        "SELECT DISTINCT k FROM @ ORDER BY k",
        "SELECT k, count(*) FROM @ GROUP BY k",
        "SELECT min(k) FROM @",
        "SELECT max(k) FROM @",
    };
    make_map("TEXT COLLATE NOCASE", 100, "scramble(i)", "i");
    run("CREATE VIRTUAL TABLE s USING gpumap(k, v)");
    assert_true(plan_has("TEMP B-TREE", with_table(queries[0], "keys")));
    EACH (query, queries)
        if (plan_has("TEMP B-TREE", with_table(*query, "m")) ||
            plan_has("TEMP B-TREE", with_table(*query, "s")))
            fail_msg("a sorter in: %s", *query);
    /* Older versions take the order for a plain DISTINCT, but then make no use of it. */
    assert_true(plan_has("key order", "SELECT DISTINCT k FROM m"));
    assert_true(sqlite3_libversion_number() < 3053000 ||
                !plan_has("TEMP B-TREE", "SELECT DISTINCT k FROM m"));
}

TEST(each_operator_mode_and_kind_of_value) {
    static const char *const values[] = {
        "scramble(i) - (1 << 39)",
        "iif(i % 3 OR i < 20, NULL, -i)",
        "NULL",
        "iif(i % 9, i, i / 4.0)",
        "CASE i % 5 WHEN 0 THEN '12' WHEN 1 THEN 'x' WHEN 2 THEN x'31' WHEN 3 THEN i END",
    };
    static const char *const initials[] = {NULL, "0", "-77", "40"};
    EACH (value, values) {
        make_map("", 200, "nullif(scramble(i) % 11, 0)", *value);
        context = *value;
        EACH (op, operators)
            EACH (initial, initials) {
                check_running("m", "keys", *op, false, *initial);
                check_running("m", "keys", *op, true, *initial);
            }
    }
}

TEST(totals_follow_the_payload_and_later_writes) {
    run("CREATE TABLE keys(k TEXT NOT NULL UNIQUE, w, v INTEGER);"
        "CREATE VIRTUAL TABLE s USING gpumap(k TEXT, w, v INTEGER);"
        "CREATE TABLE words(k, v TEXT COLLATE NOCASE);"
        "INSERT INTO words VALUES (1, 'b'), (1, 'C'), (1, 'a'), (1, 'B');"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=words)");
    check_running("m", "words", "max", false, NULL);
    for (int i = 0; i < 20; i++) {
        check_query("s", "keys", text("REPLACE INTO @ VALUES (%d, 0, '%d')", (int)below(12), i));
        check_running("s", "keys", "sum", false, "5");
    }
}

TEST(one_key_with_many_rows) {
    make_map("", 100000, "iif(i % 50000, 7, i)", "i % 3");
    check_running("m", "keys", "sum", false, NULL);
    gives("1|1|99998 2|NULL|0 3|50000|1",
          "SELECT probe_rowid, map_rowid, matches FROM gpumap_find('m', '[7, 8, 50000]')");
    agree("SELECT map_rowid FROM gpumap_join('m', '[7]')", "SELECT rowid FROM keys WHERE k = 7");
}

TEST(overflow_is_an_error_only_where_a_total_overflows) {
    make_map("", 4, "i % 2", "iif(i < 3, 9223372036854775807, 1 - i % 2 * 2)");
    refuses("overflow", "SELECT * FROM gpumap_running('m', 'v', 'sum')");
    gives("NULL 9223372036854775807 NULL 9223372036854775807",
          "SELECT value FROM gpumap_running('m', 'v', 'sum', 'exclusive')");
    run("UPDATE keys SET v = -1 WHERE v = 1");
    check_running("m", "keys", "sum", false, NULL);
    refuses("overflow", "SELECT * FROM gpumap_running('m', 'v', 'sum', 'inclusive', 1)");
    run("UPDATE keys SET v = -9223372036854775808");
    refuses("overflow", "SELECT * FROM gpumap_running('m', 'v', 'sum')");
    check_running("m", "keys", "min", false, "9223372036854775807");
}

TEST(errors_list_what_is_allowed) {
    run("CREATE VIRTUAL TABLE s USING gpumap(id, price, weight)");
    refuses("weight", "SELECT * FROM gpumap_running('s', 'id', 'sum')");
    refuses("price", "SELECT * FROM gpumap_running('s', 'absent', 'sum')");
    refuses("count", "SELECT * FROM gpumap_running('s', 'price', 'avg')");
    refuses("min", "SELECT * FROM gpumap_running('s', 'price', NULL)");
    refuses("exclusive", "SELECT * FROM gpumap_running('s', 'price', 'sum', 'both')");
    refuses("init", "SELECT * FROM gpumap_running('s', 'price', 'sum', 'inclusive', 1.5)");
    refuses("gpumap_running", "SELECT * FROM gpumap_running('s', 'price')");
    gives("", "SELECT * FROM gpumap_running('s', 'PRICE', 'SUM', 'Exclusive')");
}

/* The sort sees only the first bytes that differ, so each half of these keys is one run of ties. */
TEST(long_runs_of_keys_that_start_alike) {
    make_table("t", "", 300000, "(i % 2) || ' starts just like this: ' || (scramble(i) % 99999)",
               "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); SELECT gpumap_config('threads', 3)");
    check_query("m", "t", "SELECT rowid FROM @ ORDER BY k, rowid");
}

SUITE(CASE(long_runs_of_keys_that_start_alike), CASE(mixed_values_in_each_collation),
      CASE(many_keys_of_each_shape), CASE(plans_need_no_sorter),
      CASE(each_operator_mode_and_kind_of_value), CASE(totals_follow_the_payload_and_later_writes),
      CASE(one_key_with_many_rows), CASE(overflow_is_an_error_only_where_a_total_overflows),
      CASE(errors_list_what_is_allowed))

/* Whole queries: gpumap runs each of these itself, and gives SQLite's rows in SQLite's order. */
#include "gpu/choice.h"
#include "statements/shop.h"

/* A sale in 11 has no buyer, and some have one who is unknown. The last buyers have no sale. */
static void make_tables(void) {
    clear_scene();
    set_scene(
        "BEGIN; CREATE TABLE region(id INTEGER PRIMARY KEY, name TEXT);"
        "INSERT INTO region SELECT i, 'r' || (i %% 4) FROM %s;"
        "CREATE TABLE buyer(id INTEGER PRIMARY KEY, region INT, name TEXT, budget INT);"
        "INSERT INTO buyer SELECT i + 2, nullif(i %% 7, 0), 'b' || (i %% 25), i * 7 %% 50 FROM %s;"
        "CREATE TABLE sale(id INTEGER PRIMARY KEY, buyer INT, item INT, price INT, day TEXT);"
        "INSERT INTO sale SELECT i, iif(i %% 11, scramble(i) %% 36, NULL), i * 5 %% 13, i * 3 %% "
        "47,"
        " date('2020-01-01', (i %% 9) || ' days') FROM %s;"
        "CREATE TABLE tag(item INT, word TEXT); CREATE TABLE empty(k INT);"
        "INSERT INTO tag SELECT nullif(i %% 10, 4), 'w' || (i %% 6) FROM %s; COMMIT",
        series(5), series(40), series(200), series(24));
    rewrite_always();
}

/* ---- Forcing a choice ---- */

static struct {
    const char *name;
    bool way, was_met;
} forced;

static uint64_t choose(const char *name, uint64_t by_cost, uint64_t most) {
    (void)most;
    if (!strcmp(name, "going on with a search") ||
        (!strcmp(name, "a search for a few keys") && strstr(forced.name, "that a search finds")))
        return true;
    if (strcmp(name, forced.name) != 0)
        return by_cost;
    forced.was_met = true;
    return forced.way;
}

static void force(const char *name, bool way) {
    forced.name = name;
    forced.way = way;
    forced.was_met = false;
    gm_overrule = choose;
}

/* ---- Comparing ---- */

static const char *next_number(void) {
    static int count;
    return text("%d", 1 + count++ * 3 % 7);
}

/* The third run finds the columns resident. */
static bool runs_whole(const char *sql) {
    const verdict v = compare_with_sqlite((trial){sql, .next_value = next_number, .more_runs = 2});
    if (!v.differs && v.has_rows && !v.has_error && v.levels == WHOLE && !v.gave_way)
        return true;
    print_error(
        "%.500s\n  differs (%d), has no rows (%d), gave way (%d) or has the levels %d\n%.500s\n",
        sql, v.differs, !v.has_rows, v.gave_way, v.levels,
        rows("SELECT * FROM gpumap_explain(%Q)", sql));
    return false;
}

static void expect_whole(const char *const *queries, size_t count) {
    int faults = 0;
    for (size_t i = 0; i < count; i++)
        faults += !runs_whole(queries[i]);
    assert_int_equal(faults, 0);
}

static void expect_whole_both_ways(const char *choice, const char *const *queries, size_t count) {
    for (int way = 0; way < 2; way++) {
        force(choice, way);
        expect_whole(queries, count);
        assert_true(forced.was_met);
    }
}

#define EXPECT_WHOLE(queries) expect_whole(queries, COUNT(queries))
#define EXPECT_BOTH_WAYS(choice, queries) expect_whole_both_ways(choice, queries, COUNT(queries))

#define SALES "sale s JOIN buyer b ON b.id = s.buyer"
#define PLACED SALES " JOIN region r ON r.id = b.region"
#define BY_REGION "SELECT r.name, count(*), sum(s.price), max(b.name) FROM " PLACED " GROUP BY 1"

/* ---- Joins ---- */

TEST(left_joins_with_more_than_keys) {
#define LEFT "SELECT b.id, b.name, s.id, s.price FROM buyer b LEFT JOIN sale s ON "
    static const char *const queries[] = {
        LEFT "s.buyer = b.id ORDER BY 2, 1, 3",
        LEFT "s.buyer = b.id AND s.price > 30 ORDER BY 2, 1, 3",
        LEFT "s.buyer = b.id AND b.budget > 30 ORDER BY 2, 1, 3",
        LEFT "s.buyer = b.id AND s.price > b.budget ORDER BY 2, 1, 3",
        LEFT
        "s.buyer = b.id AND s.price > b.budget WHERE s.id IS NULL OR s.item = 3 ORDER BY 2, 1, 3",
        LEFT "s.buyer = b.id AND s.item IN (SELECT item FROM tag) ORDER BY 2, 1, 3",
        LEFT "s.buyer = b.id OR s.price = b.budget ORDER BY 2, 1, 3",
        LEFT "s.buyer = b.id AND s.price < 0 ORDER BY 2, 1, 3",
        LEFT "s.buyer IS b.region AND s.id <> b.id ORDER BY 2, 1, 3",
        LEFT
        "s.buyer = b.id AND s.price > b.budget LEFT JOIN tag t ON t.item = s.item AND t.word < "
        "'w' || b.region ORDER BY 2, 1, 3",
        "SELECT b.name, count(s.id), sum(s.price), count(*) FROM buyer b LEFT JOIN sale s ON "
        "s.buyer "
        "= b.id AND s.price > b.budget GROUP BY 1",
    };
    make_tables();
    EXPECT_BOTH_WAYS("loading rows between two operations", queries);
}

TEST(rows_that_fan_out) {
    static const char *const queries[] = {
        "SELECT s.id, t.word FROM sale s JOIN tag t USING (item) ORDER BY 2, 1",
        "SELECT t.word, count(*), sum(s.price) FROM sale s JOIN tag t USING (item) GROUP BY 1",
        "SELECT a.word, b.word, sum(s.price) FROM sale s JOIN tag a USING (item) JOIN tag b ON "
        "b.item = a.item GROUP BY 1, 2",
        "SELECT sum(a.price * b.id) FROM sale a JOIN sale b ON a.item = b.item AND a.day = b.day "
        "AND a.id < b.id",
        "SELECT r.name, t.word, count(DISTINCT b.id) FROM " PLACED " JOIN tag t USING (item) "
        "GROUP BY 1, 2",
    };
    make_tables();
    EXPECT_BOTH_WAYS("a join within a branch", queries);
    EXPECT_BOTH_WAYS("leaving out inner rows by the outer keys", queries);
}

TEST(cross_joins) {
    static const char *const queries[] = {
        "SELECT r.name, t.word FROM region r CROSS JOIN tag t ORDER BY 1",
        "SELECT sum(r.id * t.item * b.budget) FROM region r, tag t, buyer b",
        "SELECT b.id, r.id FROM buyer b JOIN region r ON b.budget < r.id * 3 ORDER BY b.name",
        "SELECT count(*), max(r.id + k) FROM region r, empty",
        "SELECT r.name, k FROM region r LEFT JOIN empty ORDER BY 1",
        "SELECT s.id, s.price * 100 / top FROM sale s, (SELECT max(budget) AS top FROM buyer) "
        "ORDER BY 2, 1",
    };
    make_tables();
    EXPECT_WHOLE(queries);
}

TEST(groups_by_a_joined_row) {
    static const char *const queries[] = {
        "SELECT b.id, b.name, b.budget, sum(s.price) FROM " SALES " GROUP BY b.id ORDER BY 4, 1",
        "SELECT b.name, r.name, sum(s.price) FROM " PLACED " GROUP BY s.buyer ORDER BY 3, s.buyer",
        "SELECT b.id, upper(b.name), s.day, count(*) FROM " SALES " GROUP BY 1, 2, 3 HAVING "
        "count(*) * 30 > b.budget ORDER BY 4 DESC, 1, 3 LIMIT 9",
        "SELECT b.id, b.name, count(*), min(s.day) FROM sale s LEFT JOIN buyer b ON b.id = s.buyer "
        "GROUP BY 1, 2",
        "SELECT s.buyer, b.name, count(*) FROM sale s LEFT JOIN buyer b ON b.id = s.buyer "
        "GROUP BY 1, 2",
    };
    make_tables();
    EXPECT_BOTH_WAYS("grouping by a row's number", queries);
}

/* A region may be missing for want of a buyer, or for want of the buyer's region. */
TEST(groups_by_a_row_that_is_two_joins_away) {
#define NESTED "sale s LEFT JOIN buyer b ON b.id = s.buyer LEFT JOIN region r ON r.id = b.region"
    static const char *const queries[] = {
        "SELECT r.id, r.name, sum(s.price) FROM " PLACED " GROUP BY 1, 2",
        "SELECT r.id, r.name, s.day, count(*) FROM " PLACED " GROUP BY 1, 2, 3",
        "SELECT b.region, r.name, max(b.name) FROM " PLACED " GROUP BY 1, 2",
        "SELECT r.id, r.name, count(*) FROM " NESTED " LEFT JOIN tag t ON t.item = s.item "
        "GROUP BY 1, 2",
        "SELECT r.id, b.id, b.name, r.name, count(t.word) FROM " NESTED
        " JOIN tag t ON t.item = s.item GROUP BY 1, 2, 3, 4",
        "SELECT b.region, r.id, count(*) FROM " NESTED " JOIN tag t ON t.item = s.item "
        "GROUP BY 1, 2",
    };
    make_tables();
    EXPECT_BOTH_WAYS("a link that passes over another", queries);
}

TEST(two_tables_that_are_joined_by_one_value) {
#define OF_FEW "FROM sale s JOIN buyer b ON b.id = s.buyer AND b.budget < 15 "
    static const char *const queries[] = {
        "SELECT s.id, t.word " OF_FEW "JOIN tag t ON t.item = s.buyer ORDER BY 1, 2",
        "SELECT s.id, t.word " OF_FEW "LEFT JOIN tag t ON t.item = s.buyer ORDER BY 1, 2",
        "SELECT s.id, o.id " OF_FEW
        "JOIN sale o ON o.day = s.day AND o.item = s.buyer ORDER BY 1, 2",
        "SELECT s.id, t.word " OF_FEW "JOIN tag t ON substr(t.word, 2) = s.buyer ORDER BY 1, 2",
        "SELECT s.id, t.word " OF_FEW "LEFT JOIN tag t ON t.item IS s.buyer ORDER BY 1, 2",
        "SELECT s.id, n.spelt FROM sale s JOIN date d ON d.spelt = s.day || 'x' AND d.id < 4 "
        "JOIN date n ON n.spelt = s.day || 'x' COLLATE NOCASE ORDER BY 1, 2",
    };
    make_tables();
    set_scene("CREATE TABLE date AS SELECT i AS id, date('2020-01-01', (i %% 9) || ' days') || "
              "iif(i < 9, 'x', 'X') AS spelt FROM %s",
              series(20));
    EXPECT_BOTH_WAYS("passing on an earlier build's keys", queries);
}

TEST(groups_whose_rows_come_together) {
#define RUNS(keys) "SELECT " keys ", sum(s.price * b.budget) FROM " SALES " GROUP BY " keys
    static const char *const queries[] = {
        RUNS("s.id / 7"),          RUNS("s.id / 7 % 3"),        RUNS("s.id / 50, s.id / 3 % 2"),
        RUNS("s.id / 50, s.item"), RUNS("nullif(s.id / 9, 4)"),
    };
    make_tables();
    set_scene("SELECT gpumap_config('device', 'cpu')");
    EXPECT_BOTH_WAYS("finding a group once for a run", queries);
}

/* ---- Subqueries ---- */

/* A third table keeps a statement from being rewritten in parts. */
#define OF_BUYERS(value, condition)                                                                \
    "SELECT b.id, r.name, " value                                                                  \
    " FROM buyer b LEFT JOIN region r ON r.id = b.region WHERE " condition " ORDER BY 2, 3, 1"
#define OWN_SALES "FROM sale s WHERE s.buyer = b.id"

TEST(subqueries_tied_by_equalities) {
    static const char *const queries[] = {
        OF_BUYERS("(SELECT sum(price) " OWN_SALES ")", "1"),
        OF_BUYERS("(SELECT count(*) " OWN_SALES " AND price > 40)", "1"),
        OF_BUYERS("(SELECT count(*) + 1 " OWN_SALES " AND b.budget > 20)", "1"),
        OF_BUYERS("(SELECT day " OWN_SALES " ORDER BY price DESC, id LIMIT 1)", "1"),
        OF_BUYERS("b.name", "budget > (SELECT avg(price) " OWN_SALES ")"),
        OF_BUYERS("b.name", "budget < 9 OR NOT EXISTS (SELECT 1 " OWN_SALES " AND item = r.id)"),
        OF_BUYERS("b.region IN (SELECT item " OWN_SALES ")", "1"),
        OF_BUYERS("b.name", "EXISTS (SELECT 1 " OWN_SALES " GROUP BY day HAVING count(*) > 1)"),
    };
    make_tables();
    EXPECT_BOTH_WAYS("a subquery's own keys", queries);
    EXPECT_BOTH_WAYS("leaving out inner rows by the outer keys", queries);
}

TEST(subqueries_tied_by_more) {
    static const char *const queries[] = {
        OF_BUYERS("(SELECT count(*) " OWN_SALES " AND price > b.budget)", "1"),
        OF_BUYERS("(SELECT count(*) FROM buyer o WHERE o.budget > b.budget)", "1"),
        OF_BUYERS("(SELECT max(price - b.budget) " OWN_SALES ")", "1"),
        OF_BUYERS("b.name", "EXISTS (SELECT 1 " OWN_SALES " AND item <> r.id AND price < 9)"),
        OF_BUYERS("b.name", "NOT EXISTS (SELECT 1 FROM sale s WHERE s.buyer = b.id AND s.price > "
                            "(SELECT max(item) * 5 FROM tag WHERE item <= s.item + r.id))"),
    };
    make_tables();
    EXPECT_BOTH_WAYS("a subquery after the joins", queries);
}

TEST(not_in_with_nulls) {
    static const char *const sets[] = {
        "SELECT item FROM tag",
        "SELECT item FROM tag WHERE item NOTNULL",
        "SELECT item FROM tag WHERE item ISNULL",
        "SELECT k FROM empty",
        "SELECT item FROM tag WHERE word = 'w' || (b.id % 8)",
        "SELECT item FROM tag WHERE rowid > b.budget",
    };
    make_tables();
    EACH (set, sets) {
        const char *const queries[] = {
            text(OF_BUYERS("b.region NOT IN (%s)", "1"), *set),
            text(OF_BUYERS("b.region IN (%s)", "1"), *set),
            text(OF_BUYERS("b.name", "b.id = 9 OR b.region NOT IN (%s)"), *set),
            text(OF_BUYERS("b.name", "b.id = 9 OR NOT (b.region IN (%s))"), *set),
        };
        EXPECT_WHOLE(queries);
    }
}

TEST(a_common_table_that_is_read_twice) {
    static const char *const hints[] = {"", "MATERIALIZED", "NOT MATERIALIZED"};
    static const char *const uses[] = {
        "SELECT a.buyer, b.buyer FROM spent a JOIN spent b ON a.total = b.total + 1 ORDER BY 1, 2",
        "SELECT name, total FROM spent JOIN buyer ON id = buyer WHERE total > (SELECT avg(total) "
        "FROM spent) ORDER BY 2, 1",
        "SELECT buyer, (SELECT count(*) FROM spent o WHERE o.total > s.total) FROM spent s ORDER "
        "BY "
        "2, 1",
        "SELECT total FROM spent JOIN buyer ON id = buyer UNION SELECT buyer FROM spent",
    };
    make_tables();
    EACH (hint, hints)
        EACH (use, uses)
            assert_true(runs_whole(
                text("WITH spent AS %s (SELECT buyer, sum(price) AS total FROM sale GROUP BY 1) %s",
                     *hint, *use)));
}

/* ---- Ties ---- */

TEST(ties_come_in_the_order_of_sqlites_loops) {
    static const char *const indexes[] = {"buyer", "buyer DESC", "buyer, price DESC",
                                          "buyer DESC, day, item DESC", "item, buyer"};
    static const char *const conditions[] = {"1", "s.buyer IN (30, 4, 17, 9)", "s.item IN (7, 2)",
                                             "b.id IN (SELECT item FROM tag)",
                                             "s.buyer BETWEEN 5 AND 20"};
    static const char *const forms[] = {
        "SELECT s.id, b.name FROM buyer b CROSS JOIN sale s INDEXED BY i ON b.id = s.buyer WHERE "
        "%s "
        "ORDER BY b.budget %% 2",
        "SELECT s.id, b.name FROM sale s INDEXED BY i CROSS JOIN buyer b ON b.id = s.buyer WHERE "
        "%s "
        "ORDER BY b.budget %% 2 DESC LIMIT 7 OFFSET 2",
    };
    int faults = 0;
    make_tables();
    EACH (index, indexes) {
        set_scene("DROP INDEX IF EXISTS i; CREATE INDEX i ON sale(%s)", *index);
        EACH (condition, conditions)
            EACH (form, forms) {
                const char *sql = text(*form, *condition);
                /* SQLite then goes backwards through the list, and gpumap gives such ties back. */
                const bool goes_back = strstr(*index, "buyer DESC") && strstr(*condition, " IN ");
                faults += goes_back ? compare_with_sqlite((trial){sql}).differs : !runs_whole(sql);
            }
    }
    assert_int_equal(faults, 0);
}

/* SQLite takes an index's NULLs out of turn. */
TEST(nulls_last_from_an_index) {
    static const char *const orders[] = {"s.buyer NULLS LAST", "s.buyer DESC NULLS FIRST"};
    static const char *const forms[] = {
        "SELECT id, name FROM (SELECT s.id, b.name, s.item FROM @ ORDER BY %s LIMIT 190) ORDER BY "
        "item %% 2",
        "SELECT id, word FROM (SELECT s.id, b.name, s.item FROM @ ORDER BY %s) JOIN tag USING "
        "(item) ORDER BY item %% 2",
        "SELECT group_concat(id), max(name) FROM (SELECT s.id, b.name FROM @ ORDER BY %s)",
        "SELECT DISTINCT s.item, b.region FROM @ ORDER BY %s",
        "SELECT * FROM (SELECT DISTINCT s.item, b.region FROM @ ORDER BY %s LIMIT 99) ORDER BY "
        "item %% 2",
    };
    make_tables();
    set_scene("CREATE INDEX i ON sale(buyer)");
    EACH (order, orders)
        EACH (form, forms)
            assert_true(
                check(with_table(text(*form, *order), "sale s LEFT JOIN buyer b ON b.id = s.buyer"),
                      NULL)
                    .has_rows);
}

/* The IN gives its affinity to the group's own value, which then shows in the result. */
TEST(an_in_that_converts_a_key) {
    static const char *const types[] = {"REAL", "INTEGER", "TEXT", ""};
    clear_scene();
    rewrite_always();
    EACH (key_type, types)
        EACH (set_type, types) {
            set_scene("DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS u;"
                      "CREATE TABLE t(k %s, other); INSERT INTO t VALUES (1, 3), (2.5, 2), ('4', "
                      "1), (1, 3);"
                      "CREATE TABLE u(k %s); INSERT INTO u VALUES ('1'), (2.5), (4.0), ('4'), (1)",
                      *key_type, *set_type);
            assert_true(
                check("SELECT k FROM t GROUP BY k HAVING k IN (SELECT k FROM u) ORDER BY other",
                      NULL)
                    .has_rows);
        }
}

/* ---- A search for a few keys ---- */

static int count_searches(unsigned event, void *count, void *statement, void *unused) {
    (void)event, (void)unused;
    const char *sql = sqlite3_sql(statement);
    *(int *)count += sql && strstr(sql, " FROM (VALUES (?), (?)");
    return 0;
}

/* Older versions infer a test of the first column from one of the second, and lose rows by it. */
TEST(equal_columns_with_different_collations) {
    static const char *const statements[] = {
        "SELECT count(*) FROM plain p CROSS JOIN folded f ON p.k = f.k WHERE f.k = 'A'",
        "SELECT count(*) FROM plain p CROSS JOIN folded f USING (k) WHERE f.k = 'A'",
        "SELECT count(*) FROM plain p NATURAL JOIN folded f WHERE f.k IS 'A'",
        "SELECT count(*) FROM plain p CROSS JOIN folded f ON p.k = f.k WHERE f.k IN ('A', 'B')",
        "SELECT count(*) FROM plain p CROSS JOIN (SELECT k AS x FROM folded) ON k = x AND x = 'A'",
        "SELECT count(*) FROM folded f WHERE EXISTS "
        "(SELECT 1 FROM plain p WHERE p.k = f.k AND f.k = 'A')",
        "SELECT count(*) FROM wanted w WHERE EXISTS "
        "(SELECT * FROM plain p CROSS JOIN folded f ON p.k = f.k WHERE f.k IS w.k GROUP BY 1)",
        "DELETE FROM wanted WHERE EXISTS "
        "(SELECT * FROM plain p CROSS JOIN folded f ON p.k = f.k WHERE f.k IS wanted.k GROUP BY 1)",
        "UPDATE wanted SET k = "
        "(SELECT count(*) FROM plain p CROSS JOIN folded f ON p.k = f.k WHERE f.k = wanted.k)",
    };
    clear_scene();
    set_scene("CREATE TABLE plain(k TEXT); INSERT INTO plain VALUES ('a');"
              "CREATE TABLE folded(k TEXT COLLATE NOCASE); INSERT INTO folded VALUES ('a');"
              "CREATE TABLE wanted(k TEXT); INSERT INTO wanted VALUES ('A')");
    rewrite_always();
    EACH (sql, statements)
        if (compare_in_parts_too((trial){*sql, **sql == 'S' ? NULL : "SELECT * FROM wanted"})
                .differs)
            fail_msg("%s", *sql);
}

TEST(a_search_for_keys_of_each_affinity) {
    static const char *const types[] = {"INTEGER", "REAL", "NUMERIC",
                                        "TEXT",    "",     "TEXT COLLATE NOCASE"};
    static const char *const kinds[] = {"1", "typeof(k) = 'text'",
                                        "typeof(k) IN ('integer', 'real')"};
    static const char *const forms[] = {
        "SELECT l.n, f.n FROM large l JOIN few f ON l.k = f.k WHERE f.n IN chosen ORDER BY +l.n, 2",
        "SELECT l.n, f.n FROM large l JOIN few f ON f.k = l.k WHERE f.n IN chosen ORDER BY +l.n, 2",
    };
    clear_scene();
    set_scene("CREATE TABLE source(k, v)");
    insert_awkward("source");
    set_scene("CREATE TABLE chosen(n)");
    rewrite_always();
    force("a search for a few keys", true);
    EACH (large_type, types) {
        int searches = 0;
        EACH (few_type, types) {
            set_scene("DROP TABLE IF EXISTS large; DROP TABLE IF EXISTS few;"
                      "CREATE TABLE large(n INTEGER PRIMARY KEY, k %s); CREATE INDEX i ON large(k);"
                      "INSERT INTO large(k) SELECT k FROM source UNION ALL SELECT k FROM source;"
                      "CREATE TABLE few(n INTEGER PRIMARY KEY, k %s);"
                      "INSERT INTO few(k) SELECT k FROM source",
                      *large_type, *few_type);
            EACH (kind, kinds) {
                set_scene("DELETE FROM chosen; INSERT INTO chosen SELECT n FROM few WHERE %s;"
                          "INSERT INTO chosen SELECT n FROM few WHERE typeof(k) = 'blob'",
                          *kind);
                const char *sql = forms[(kind - kinds + few_type - types) % 2];
                assert_true(runs_whole(sql));
                sql = rewritten(sql);
                sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_searches, &searches);
                run("%s", sql);
                sqlite3_trace_v2(db, 0, NULL, NULL);
            }
        }
        /* Keys that are on a GPU are not searched for. */
        assert_in_range(searches, on_gpu() ? 0 : 3, on_gpu() ? 0 : 1000);
    }
}

/* The rows are on many leaves. Some overflow, and the first are older than a column. */
TEST(the_leaves_of_a_search) {
#define OF_ITEMS(condition) "FROM item i JOIN tag t ON " condition " ORDER BY +i.id, 2"
    static const char *const queries[] = {
        "SELECT i.id, t.word, length(i.note), i.late " OF_ITEMS("i.kind = t.item * 11"),
        "SELECT i.id, t.word, i.late " OF_ITEMS("i.id = (t.item - 3) * 700"),
        "SELECT i.id, t.word, i.late " OF_ITEMS("i.id = (t.item - 3) * 3.5"),
        "SELECT i.id, t.word, i.late " OF_ITEMS("i.id = t.item << 58"),
        "SELECT i.id, t.word " OF_ITEMS("i.kind = t.item * 11"),
        "SELECT count(*), max(i.late || t.word) FROM item i JOIN tag t ON i.kind = t.item + 500",
        "SELECT t.word, sum(i.late) FROM item i JOIN tag t ON i.kind = t.item GROUP BY 1",
    };
    make_tables();
    set_scene("CREATE TABLE item(id INTEGER PRIMARY KEY, kind INT, note TEXT);"
              "INSERT INTO item SELECT 7 * i - 3500, scramble(i) %% 200, printf('%%.*c', "
              "iif(i %% 97, 90, 9000), 'n') FROM %s;"
              "ALTER TABLE item ADD late DEFAULT 3; CREATE INDEX by_kind ON item(kind);"
              "INSERT INTO item VALUES (1 << 60, 11, '', 4.5), (-1 << 62, 22, '', 'x')",
              series(1500));
    set_scene("SELECT gpumap_config('device', 'cpu')");
    EXPECT_BOTH_WAYS("the leaves of the rows that a search finds", queries);
    set_scene("BEGIN; UPDATE item SET kind = 11, late = 9 WHERE id %% 500 = 0");
    EXPECT_BOTH_WAYS("the leaves of the rows that a search finds", queries);
}

/* The sketch is the largest thing that the query allocates. */
TEST(no_search_is_made_for_keys_whose_map_had_no_room) {
    const char *sql = "SELECT sum(price), max(t.item) FROM sale s JOIN tag t ON t.word = s.day";
    make_tables();
    set_scene("UPDATE tag SET word = '2020-01-02' WHERE item = 3; CREATE INDEX i ON sale(day)");
    force("a sketch of the keys", true);
    assert_true(runs_whole(sql) && forced.was_met);
    sqlite3_stmt *statement = prepare_rewritten(sql);
    for (int limit = 1000; limit < 400000; limit += limit / 4) {
        run("SELECT gpumap_config('memory_limit', %d)", limit);
        expect_text(rows_of(statement), rows("%s", sql), sql);
    }
    sqlite3_finalize(statement);
}

/* ---- What a statement brings with it ---- */

TEST(parameters_of_every_spelling) {
    static const char *const spellings[][3] = {
        {"?", "?", "?"},   {"?3", "?1", "?2"}, {":a", "@a", "$a"},      {":a", "?", ":a"},
        {"?7", "?", "?2"}, {":a", "?1", "?"},  {"$a::b(c)", ":é", "?"}, {"?", ":a", "?300"},
    };
    make_tables();
    EACH (each, spellings) {
        const char *const *p = *each;
        const char *const queries[] = {
            text("SELECT s.id, b.budget + %s FROM " PLACED " WHERE s.price > %s AND r.name <> '?' "
                 "ORDER BY 2, 1 LIMIT %s",
                 p[0], p[1], p[2]),
            text("SELECT s.price / %s AS band, max(r.name) /* :b */ FROM " PLACED
                 " WHERE s.item IN (SELECT item FROM tag WHERE item <> %s) GROUP BY band "
                 "HAVING count(*) >= %s",
                 p[0], p[1], p[2]),
        };
        EXPECT_WHOLE(queries);
    }
}

/* Each time that the clock is read, it has gone on by a day. */
static int read_hasty_clock(sqlite3_vfs *vfs, sqlite3_int64 *now) {
    static sqlite3_int64 days = 2460000;
    (void)vfs;
    *now = ++days * 86400000;
    return SQLITE_OK;
}

TEST(a_query_has_one_now) {
    static const char *const queries[] = {
        "SELECT count(*), max(b.name) FROM " PLACED " WHERE s.day < date('now') AND "
        "julianday('now') + b.id = (SELECT julianday() + max(id) FROM buyer o WHERE o.id = b.id)",
        "SELECT count(DISTINCT at), max(at = julianday('now')) FROM (SELECT julianday('now') AS at "
        "FROM " PLACED " UNION SELECT at FROM stamped JOIN region USING (id))",
        "SELECT r.name, sum(date('now', s.item || ' days') = date(CURRENT_DATE, s.item || ' "
        "days')) "
        "FROM " PLACED " GROUP BY 1",
    };
    make_tables();
    set_scene("CREATE VIEW stamped AS SELECT id, julianday('now') AS at FROM buyer");
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    const sqlite3_vfs before = *vfs;
    vfs->xCurrentTimeInt64 = read_hasty_clock;
    const bool are_right = runs_whole(queries[0]) && runs_whole(queries[1]) &&
                           !compare_with_sqlite((trial){queries[2]}).differs;
    *vfs = before;
    assert_true(are_right);
}

typedef struct rule {
    const char *column;
    bool in_view;
    int answer;
} rule;

static int apply_rule(void *context_of_rule, int action, const char *table, const char *column,
                      const char *schema, const char *view) {
    const rule *r = context_of_rule;
    (void)table, (void)schema;
    return action == SQLITE_READ && !strcmp(column, r->column) && r->in_view == (view != NULL)
               ? r->answer
               : SQLITE_OK;
}

TEST(views_and_the_authorizer) {
    static const char *const queries[] = {
        "SELECT name, sum(price), max(budget) FROM placed GROUP BY 1",
        "SELECT p.name, sum(p.price), max(t.total) FROM placed p JOIN totals t USING (name) GROUP "
        "BY 1",
        "SELECT b.id, b.budget, total FROM buyer b JOIN totals ON total % 40 < b.id ORDER BY 3, 1",
    };
    static rule rules[] = {
        {"price", true, SQLITE_IGNORE},  {"price", false, SQLITE_IGNORE},
        {"price", true, SQLITE_DENY},    {"price", false, SQLITE_DENY},
        {"budget", true, SQLITE_IGNORE}, {"budget", false, SQLITE_IGNORE},
        {"region", true, SQLITE_IGNORE}, {"region", false, SQLITE_IGNORE},
        {"id", true, SQLITE_IGNORE},     {"id", false, SQLITE_DENY},
    };
    make_tables();
    set_scene("CREATE VIEW placed AS SELECT r.name, s.price, b.budget FROM " PLACED ";"
              "CREATE VIEW totals(name, total) AS SELECT name, sum(price) FROM placed GROUP BY 1");
    EXPECT_WHOLE(queries);
    EACH (r, rules)
        EACH (sql, queries) {
            sqlite3_stmt *earlier = prepare_rewritten(*sql), *plain = prepare("%s", *sql);
            sqlite3_set_authorizer(db, apply_rule, r);
            assert_false(compare_with_sqlite((trial){*sql}).differs);
            const char *got = rows_of(earlier), *expected = rows_of(plain);
            if (sqlite3_strglob("gpumap: *rewrite the statement again", got) != 0)
                expect_text(got, expected, *sql);
            sqlite3_finalize(earlier);
            sqlite3_finalize(plain);
            sqlite3_set_authorizer(db, NULL, NULL);
        }
}

TEST(tables_of_one_name_in_several_files) {
    static const char *const queries[] = {
        BY_REGION,
        "SELECT a.name, b.name, c.name FROM main.region a JOIN other.region b USING (id) JOIN "
        "temp.region c USING (id) ORDER BY 1, 2",
        "SELECT named.name, sum(price), max(b.name) FROM " SALES
        " JOIN named ON named.id = b.region "
        "GROUP BY 1",
        "SELECT other.region.name, count(*), max(main.buyer.name) FROM main.buyer JOIN "
        "other.region "
        "ON other.region.id = main.buyer.region JOIN tag ON item = buyer.region GROUP BY 1",
    };
    make_tables();
    set_scene("ATTACH 'other.db' AS other; PRAGMA other.journal_mode = WAL;"
              "CREATE TABLE other.region AS SELECT id, name || ' there' AS name FROM region;"
              "CREATE VIEW other.named AS SELECT * FROM region;"
              "CREATE TEMP TABLE region AS SELECT id, name || ' for now' AS name FROM main.region");
    EXPECT_WHOLE(queries);
    set_scene("BEGIN; UPDATE other.region SET id = id + 1; DELETE FROM sale WHERE id %% 3 = 0");
    EXPECT_WHOLE(queries);
}

/* Kept text gives the original's rows, or else asks to be rewritten before it gives any. */
TEST(the_schema_changes_between_two_runs) {
    static const struct {
        const char *sql;
        bool may_refuse;
    } changes[] = {
        {"INSERT INTO region VALUES (6, 'new'); UPDATE sale SET price = price + 1"},
        {"CREATE TABLE unrelated(k)"},
        {"CREATE INDEX i ON sale(buyer DESC, price)", true},
        {"ANALYZE", true},
        {"VACUUM"},
        {"ALTER TABLE region ADD extra DEFAULT 5", true},
        {"ALTER TABLE buyer ADD price", true},
        {"ALTER TABLE sale RENAME price TO cost", true},
        {"DROP VIEW dear; CREATE VIEW dear AS SELECT * FROM sale WHERE price < 9", true},
        {"DROP VIEW dear; CREATE TABLE dear AS SELECT * FROM sale WHERE id < 50", true},
        {"DROP TABLE region; CREATE TABLE region(id TEXT, name TEXT COLLATE NOCASE);"
         "INSERT INTO region VALUES (1, 'a'), (2, 'A'), ('03', 'b')",
         true},
        {"DROP TABLE region", true},
    };
    static const char *const queries[] = {
        BY_REGION,
        "SELECT r.*, price FROM " PLACED " ORDER BY b.budget % 2",
        "SELECT b.name, sum(d.price), max(r.name) FROM dear d JOIN buyer b ON b.id = d.buyer JOIN "
        "region r ON r.id = b.region GROUP BY 1",
    };
    EACH (change, changes)
        for (int by_other = 0; by_other < 2; by_other++) {
            sqlite3_stmt *kept[COUNT(queries)];
            start_afresh();
            make_tables();
            run("CREATE VIEW dear AS SELECT * FROM sale WHERE price > 20");
            for (size_t i = 0; i < COUNT(queries); i++) {
                kept[i] = prepare_rewritten(queries[i]);
                assert_int_equal(levels_of(sqlite3_sql(kept[i])), WHOLE);
                expect_text(rows_of(kept[i]), rows("%s", queries[i]), queries[i]);
            }
            sqlite3 *other = open_database("test.db");
            run_on(by_other ? other : db, change->sql);
            assert_int_equal(sqlite3_close(other), SQLITE_OK);
            context = change->sql;
            for (size_t i = 0; i < COUNT(queries); i++) {
                const char *got = rows_of(kept[i]), *expected;
                sqlite3_finalize(kept[i]);
                attempt(queries[i], &expected);
                if (!change->may_refuse ||
                    sqlite3_strglob("gpumap: *rewrite the statement again", got) != 0)
                    expect_text(got, expected, queries[i]);
            }
        }
}

/* A result with no alias is named by its text, with any comment in it or after it. */
TEST(a_new_table_with_comments_in_its_names) {
    make_tables();
    const verdict v = compare_with_sqlite((trial){
        "CREATE TABLE made AS WITH q AS MATERIALIZED (SELECT * -- \" :a (\nFROM tag) SELECT "
        "EXISTS/**/(SELECT item FROM q INTERSECT SELECT id FROM buyer),\n1\n",
        .effects = "SELECT * FROM made; SELECT sql FROM sqlite_master", .more_runs = 2});
    assert_true(v.levels == WHOLE && !v.differs && !v.has_error);
}

/* ---- The largest queries ---- */

static const char *join_of(int count, const char *kind, int (*partner_of)(int table)) {
    const char *from = "region t0";
    for (int i = 1; i < count; i++)
        from = text("%s %s region t%d ON t%d.id = t%d.id AND t%d.name <> 'x%d'", from, kind, i, i,
                    partner_of(i), i, i);
    return text("SELECT t0.id, t%d.name, t%d.name FROM %s ORDER BY 2, 1", count / 2, count - 1,
                from);
}

static int in_a_chain(int table) {
    return table - 1;
}

static int in_a_star(int table) {
    (void)table;
    return 0;
}

static int in_a_tree(int table) {
    return (table - 1) / 2;
}

TEST(as_many_tables_as_can_be_joined) {
    static int (*const shapes[])(int) = {in_a_chain, in_a_star, in_a_tree};
    static const char *const kinds[] = {"JOIN", "LEFT JOIN"};
    int faults = 0;
    make_tables();
    EACH (shape, shapes)
        EACH (kind, kinds) {
            faults += !runs_whole(join_of(63, *kind, *shape));
            faults += compare_with_sqlite((trial){join_of(64, *kind, *shape)}).differs;
        }
    assert_int_equal(faults, 0);
}

TEST(as_many_columns_as_there_can_be) {
    static const int widths[] = {20, 200, 999};
    make_tables();
    EACH (width, widths) {
        sqlite3_str *columns = sqlite3_str_new(NULL);
        for (int i = 0; i < *width; i++)
            sqlite3_str_appendf(columns, "%sid + %d AS c%d", i ? ", " : "", i, i);
        set_scene("DROP TABLE IF EXISTS wide; CREATE TABLE wide AS SELECT %s FROM region",
                  keep(columns));
        const char *sql = "SELECT * FROM wide a JOIN wide b ON a.c1 = b.c0 JOIN region r ON r.id = "
                          "b.c0 ORDER BY r.name, a.c0";
        const verdict v = compare_with_sqlite((trial){sql});
        assert_true(v.has_rows && !v.differs);
        assert_true(*width > 20 || runs_whole(sql));
        assert_true(
            runs_whole(text("SELECT a.c%d, max(b.c7) FROM (SELECT * FROM wide) a JOIN wide b "
                            "ON a.c1 = b.c0 JOIN region r ON r.id = b.c0 GROUP BY 1",
                            *width - 1)));
    }
}

SUITE(CASE(left_joins_with_more_than_keys), CASE(rows_that_fan_out), CASE(cross_joins),
      CASE(groups_by_a_joined_row), CASE(groups_by_a_row_that_is_two_joins_away),
      CASE(two_tables_that_are_joined_by_one_value), CASE(groups_whose_rows_come_together),
      CASE(subqueries_tied_by_equalities), CASE(subqueries_tied_by_more), CASE(not_in_with_nulls),
      CASE(a_common_table_that_is_read_twice), CASE(ties_come_in_the_order_of_sqlites_loops),
      CASE(nulls_last_from_an_index), CASE(an_in_that_converts_a_key),
      CASE(equal_columns_with_different_collations), CASE(a_search_for_keys_of_each_affinity),
      CASE(the_leaves_of_a_search), CASE(no_search_is_made_for_keys_whose_map_had_no_room),
      CASE(parameters_of_every_spelling), CASE(a_query_has_one_now), CASE(views_and_the_authorizer),
      CASE(tables_of_one_name_in_several_files), CASE(the_schema_changes_between_two_runs),
      CASE(a_new_table_with_comments_in_its_names), CASE(as_many_tables_as_can_be_joined),
      CASE(as_many_columns_as_there_can_be))

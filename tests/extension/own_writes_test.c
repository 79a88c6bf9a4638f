/* What a statement sees of its own writes, and of those that its connection makes between its rows.
 */
#include "support.h"

static void make_users(void) {
    run("CREATE TABLE users(id INTEGER PRIMARY KEY, name); INSERT INTO users VALUES (1, 'one');"
        "CREATE TABLE other(id); CREATE TABLE few(x); INSERT INTO few VALUES (2), (3), (1);"
        "CREATE VIRTUAL TABLE known USING gpumap(id, content=users);"
        "CREATE VIEW ids AS SELECT DISTINCT id FROM users;"
        "CREATE VIRTUAL TABLE of_view USING gpumap(id, content=ids);"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT id FROM users);"
        "CREATE VIRTUAL TABLE temp.nested USING gpumap_query(SELECT id FROM known)");
}

static const char *const readers[] = {"known", "of_view", "q", "nested"};

TEST(a_write_before_the_first_read_is_refused) {
    static const char *const writes[] = {
        "INSERT INTO users(id) SELECT 2 UNION ALL SELECT id + 10 FROM @",
        "INSERT INTO users(id) SELECT (SELECT max(x) FROM few) UNION ALL SELECT id + 10 FROM @",
        "INSERT INTO users(id) VALUES (5), ((SELECT max(id) + 1 FROM @))",
        "INSERT INTO users(id) SELECT x + (SELECT sum(x) FROM (SELECT DISTINCT x FROM few)) FROM "
        "few GROUP BY x UNION ALL SELECT id + 10 FROM @",
        "INSERT INTO users(id) SELECT x + 10 FROM few WHERE x = 2 OR EXISTS (SELECT 1 FROM @ WHERE "
        "id = x + 9)",
        "INSERT INTO users(id) SELECT CASE x WHEN 2 THEN 5 ELSE (SELECT max(id) + x FROM @) END "
        "FROM few"};
    make_users();
    EACH (write, writes)
        EACH (reader, readers) {
            refuses("MATERIALIZED", "%s", with_table(*write, *reader));
            gives("1", "SELECT id FROM users");
        }
    refuses("MATERIALIZED", "INSERT INTO users(id) SELECT x FROM few WHERE x = 2 OR NOT "
                            "gpumap_contains('known', x - 1)");
    refuses("MATERIALIZED", "INSERT INTO few SELECT 7 UNION ALL SELECT key FROM "
                            "gpumap_anti('known', 'few', 'x')");
    refuses("MATERIALIZED", "CREATE VIRTUAL TABLE s USING gpumap(k);"
                            "INSERT INTO s SELECT 7 UNION ALL SELECT gpumap_load('s')");
    /* An index is read once for the statement, and a query once for each place. */
    const char *twice =
        "INSERT INTO users(id) SELECT id + 10 FROM @ UNION ALL SELECT id + 20 FROM @";
    check_query("known", "users", text("BEGIN; %s; SELECT * FROM users; ROLLBACK", twice));
    refuses("MATERIALIZED", "%s", with_table(twice, "q"));
    run("BEGIN");
    refuses("MATERIALIZED", "%s", with_table(writes[0], "known"));
    gives("1", "COMMIT; SELECT id FROM users");
    refuses("MATERIALIZED", "INSERT INTO users VALUES (2, 'two');"
                            "DELETE FROM users WHERE name = 'one' OR gpumap_contains('known', 1)");
}

TEST(other_writes_are_as_sqlites) {
    static const char *const writes[] = {
        "INSERT INTO other SELECT 2 UNION ALL SELECT id + 10 FROM @",
        "INSERT INTO users(id) SELECT id + 10 FROM @ UNION ALL SELECT 2",
        "INSERT INTO users(id) SELECT a.id + 10 FROM @ a JOIN @ b USING (id)",
        "INSERT INTO users(id) SELECT 2 UNION SELECT id + 10 FROM @",
        "INSERT INTO users(id) SELECT x FROM few WHERE x NOT IN (SELECT id FROM @)",
        "INSERT INTO users(id) SELECT x FROM few WHERE x > 0 AND NOT EXISTS (SELECT 1 FROM @ WHERE "
        "id = x) UNION ALL SELECT 9",
        "INSERT INTO users(id) SELECT x FROM few LEFT JOIN @ ON id = x WHERE id IS NULL",
        "INSERT INTO users(id) SELECT x FROM (SELECT DISTINCT x FROM few LIMIT 9) WHERE x NOT IN "
        "(SELECT id FROM @)",
        "INSERT INTO users(id) SELECT x FROM few WHERE x = 2 OR x NOT IN (SELECT id FROM @) ORDER "
        "BY 1",
        "INSERT INTO users(id) SELECT max(x) + 5 FROM few WHERE x IN (SELECT id FROM @) GROUP BY x",
        "INSERT INTO users(id) SELECT 5 + row_number() OVER (ORDER BY x) FROM few, @",
        "WITH a AS MATERIALIZED (SELECT 2 UNION ALL SELECT id + 10 FROM @) INSERT INTO users(id) "
        "SELECT * FROM a",
        "INSERT INTO users(id) SELECT x + 5 FROM few WHERE x IN (SELECT id FROM @) GROUP BY rowid",
        "INSERT INTO users(id) SELECT 5 + sum(x) OVER () + x FROM few WHERE x NOT IN (SELECT id "
        "FROM @)",
        "INSERT INTO users(id) SELECT x FROM few EXCEPT SELECT id FROM @ ORDER BY 1",
        "INSERT INTO users(id) SELECT id + 9 FROM @ UNION ALL SELECT x + 1 FROM few ORDER BY 1",
        "INSERT INTO users(id) SELECT x + 1 FROM few UNION ALL SELECT id + 9 FROM @ ORDER BY 1",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5) INSERT INTO "
        "users(id) SELECT i FROM n WHERE i NOT IN (SELECT id FROM @)",
        "DELETE FROM users WHERE name = 'x' OR id IN (SELECT id FROM @)"};
    make_users();
    EACH (write, writes)
        EACH (reader, readers)
            check_query(
                *reader, "users",
                text("BEGIN; %s; SELECT * FROM users; SELECT * FROM other; ROLLBACK", *write));
}

#define PREVIOUS(column) "(SELECT " column " FROM @ o WHERE o.id = u.id - 1)"

static void make_chain(const char *ending, const char *more) {
    start_afresh();
    run("CREATE TABLE u(id INTEGER PRIMARY KEY, n INT, other INT, tag UNIQUE, twice INT AS (2 * n) "
        "STORED) %s;"
        "INSERT INTO u VALUES (1, 1, 1, 1), (2, 1, 1, 2), (3, 1, 1, 3), (4, 1, 1, 4);"
        "CREATE TABLE side(id INTEGER PRIMARY KEY, n); INSERT INTO side SELECT id, 0 FROM u;"
        "CREATE VIEW v AS SELECT id, n, other, twice FROM u;"
        "CREATE VIRTUAL TABLE i USING gpumap(id, n, other, twice, content=u);"
        "CREATE VIRTUAL TABLE of_view USING gpumap(id, n, other, twice, content=v);"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM v);"
        "CREATE VIRTUAL TABLE temp.nested USING gpumap_query(SELECT * FROM i); %s",
        context = ending, more);
}

static const char *const chain_readers[] = {"i", "of_view", "q", "nested"};

TEST(an_update_that_would_miss_its_own_changes_is_refused) {
    static const char *const endings[] = {"", "WITHOUT ROWID"};
    static const char *const updates[] = {
        "UPDATE u SET n = n + " PREVIOUS("n") " WHERE id > 1",
        "UPDATE OR IGNORE main.u SET other = max(1, 2), \"N\" = " PREVIOUS("twice"),
        "UPDATE u SET (other, n) = " PREVIOUS("0, n + 1"),
        "UPDATE u SET id = id + 10, other = " PREVIOUS("count(*)"),
        "UPDATE OR REPLACE u SET tag = 4, other = (SELECT count(*) FROM @ o WHERE o.id > u.id)",
        "UPDATE u SET n = (SELECT count(*) + 1 FROM @ o WHERE o.n = u.n)",
        "UPDATE side SET n = (SELECT n + 1 FROM @ o WHERE o.id = side.id - 1)"};
    EACH (ending, endings) {
        make_chain(*ending, "CREATE TRIGGER copy AFTER UPDATE ON side BEGIN "
                            "UPDATE u SET n = new.n WHERE id = new.id; END");
        EACH (update, updates)
            EACH (reader, chain_readers)
                refuses("UPDATE may change", "%s", with_table(*update, *reader));
        gives("4|4|10", "SELECT sum(n), sum(other), sum(id) FROM u");
    }
    /* An index is read once for the statement, and a query once for each place. */
    const char *twice =
        "UPDATE u SET n = iif(id < 3, (SELECT sum(n) FROM @), (SELECT sum(n) FROM @))";
    refuses("UPDATE may change", "%s", with_table(twice, "i"));
    check_query("q", "v", text("BEGIN; %s; SELECT * FROM u; ROLLBACK", twice));
    refuses("UPDATE may change", "UPDATE u SET n = gpumap_contains('i', id) + %s",
            with_table(PREVIOUS("n"), "i"));
    refuses("UPDATE may change",
            "CREATE VIRTUAL TABLE by_n USING gpumap(n, content=u);"
            "UPDATE u SET n = n + EXISTS (SELECT 1 FROM by_n WHERE by_n.n = u.n + 1)");
}

TEST(other_updates_are_as_sqlites) {
    static const char *const endings[] = {"", "WITHOUT ROWID"};
    static const char *const updates[] = {
        "UPDATE side SET n = (SELECT n + id FROM @ o WHERE o.id = side.id - 1)",
        "UPDATE u SET n = n + " PREVIOUS("n") " WHERE id = 3",
        "UPDATE u SET n = min((SELECT sum(n) FROM @), (SELECT max(id) FROM @))",
        "UPDATE u SET n = iif(id < 3, 5, (SELECT sum(n) FROM @))",
        "UPDATE u SET n = n + 1 WHERE id - 1 IN (SELECT id FROM @ WHERE n = 1)",
        "UPDATE u SET n = u.n + o.n FROM @ o WHERE o.id = u.id - 1"};
    static const char *const of_other_columns[] = {
        "UPDATE u SET tag = -id * " PREVIOUS("n"),
        "UPDATE u SET other = n + " PREVIOUS("n") " WHERE n = 1",
        "UPDATE u SET n = 7 WHERE EXISTS " PREVIOUS("1")};
    static const char undone[] = "BEGIN; %s; SELECT * FROM u; SELECT * FROM side; ROLLBACK";
    EACH (ending, endings) {
        make_chain(*ending, "CREATE INDEX by_n ON side(n)");
        EACH (reader, chain_readers) {
            EACH (update, updates)
                check_query(*reader, "v", text(undone, *update));
            /* Nothing tells a table under another which of its columns the statement uses. */
            if (strcmp(*reader, "nested") != 0)
                EACH (update, of_other_columns)
                    check_query(*reader, "v", text(undone, *update));
        }
    }
}

TEST(an_update_whose_trigger_empties_a_table) {
    const char *update = "UPDATE side SET n = (SELECT count(*) FROM @ o WHERE o.id > side.id)";
    make_chain("", "CREATE TABLE spare(n);"
                   "CREATE TRIGGER a AFTER UPDATE ON side BEGIN DELETE FROM spare; END");
    check_query("i", "v", text("BEGIN; %s; SELECT * FROM side; ROLLBACK", update));
    run("CREATE TRIGGER b AFTER UPDATE ON side BEGIN DELETE FROM u; END");
    refuses("UPDATE may change", "%s", with_table(update, "i"));
}

TEST(an_update_that_probes_its_own_table) {
    const char *update =
        "BEGIN; UPDATE side SET n = (SELECT count(*) FROM %s); SELECT * FROM side; ROLLBACK";
    make_chain("", "");
    gives(rows(update, "side WHERE n NOT IN (SELECT id FROM u)"), update,
          "gpumap_anti('i', 'side', 'n')");
}

TEST(returning_on_a_stored_table) {
    run("CREATE VIRTUAL TABLE s USING gpumap(k, v); INSERT INTO s VALUES (1, 1);"
        "CREATE TABLE log(k); CREATE TRIGGER copy AFTER INSERT ON log BEGIN "
        "INSERT INTO s VALUES (new.k, 0); END");
    refuses("OR IGNORE", "INSERT OR IGNORE INTO s VALUES (2, 2), (1, 2) RETURNING k");
    refuses("OR IGNORE", "INSERT OR IGNORE INTO main.\"S\"(k) VALUES (1) RETURNING *");
    refuses("rowid", "INSERT INTO s VALUES (2, 2) RETURNING rowid");
    gives("1|1", "SELECT * FROM s");
    run("BEGIN; CREATE VIRTUAL TABLE fresh USING gpumap(k); INSERT INTO fresh VALUES (1);"
        "INSERT INTO s VALUES (9, 9)");
    refuses("OR IGNORE", "INSERT OR IGNORE INTO fresh VALUES (1) RETURNING k");
    refuses("OR IGNORE",
            "INSERT INTO s VALUES (8, 8); INSERT OR IGNORE INTO s VALUES (1, 2) RETURNING k");
    run("ROLLBACK");
    gives("'rowid'|3", "INSERT INTO s VALUES (3, 3) RETURNING 'rowid', k");
    gives(
        "4",
        "CREATE VIRTUAL TABLE named USING gpumap(oid); INSERT INTO named VALUES (4) RETURNING oid");
    gives("1", "CREATE TEMP TABLE s(k); CREATE TEMP TRIGGER down AFTER INSERT ON temp.s BEGIN "
               "INSERT INTO named VALUES (new.k); END; INSERT OR IGNORE INTO temp.s VALUES (4) "
               "RETURNING rowid; DROP TABLE temp.s");
    gives("2", "INSERT OR REPLACE INTO s VALUES (2, 2) RETURNING k");
    gives("1|1", "INSERT OR IGNORE INTO log VALUES (1) RETURNING rowid, k");
    gives("1", "PRAGMA count_changes = ON; INSERT OR IGNORE INTO s VALUES (5, 3)");
}

/* The first column of each row, with the write run after it for that value, and then undone. */
static const char *rows_while_writing(const char *query, const char *write) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    run("BEGIN");
    sqlite3_stmt *select = prepare("%s", query);
    while (sqlite3_step(select) == SQLITE_ROW) {
        sqlite3_str_appendf(out, "%d ", sqlite3_column_int(select, 0));
        run(write, sqlite3_column_int(select, 0));
    }
    assert_int_equal(sqlite3_finalize(select), SQLITE_OK);
    run("ROLLBACK");
    return keep(out);
}

static void check_loop(const char *ours, const char *query, const char *write) {
    run("SELECT gpumap_load('m')");
    expect_text(rows_while_writing(with_table(query, ours), write),
                rows_while_writing(with_table(query, "t"), write), with_table(query, ours));
}

TEST(writes_between_two_rows) {
    static const char *const modes[] = {"DELETE", "WAL"};
    const char *more = "INSERT INTO t SELECT k, v + 30 FROM t WHERE v = %d AND v < 70";
    const char *insert = "INSERT INTO t VALUES (%d, 0)",
               *missing =
                   "SELECT k FROM probes p WHERE NOT EXISTS (SELECT 1 FROM @ o WHERE o.k = p.k)";
    EACH (mode, modes) {
        start_afresh();
        run("PRAGMA journal_mode = %s; PRAGMA automatic_index = OFF", *mode);
        make_table("t", "INTEGER", 30, "nullif(i % 10, 0)", "i");
        make_table("probes", "INTEGER", 30, "i % 15", "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
        check_loop("m", missing, insert);
        check_loop("m", "SELECT v FROM @", "DELETE FROM t WHERE v = %d + 1");
        check_loop("m", "SELECT v FROM @ WHERE k = 3", more);
        run("CREATE INDEX by_key ON t(k)");
        for (int round = 0; round < 8; round++) {
            overrule_choices(round ? 1 : 0);
            check_loop("m", missing, insert);
            check_loop("m", "SELECT p.k FROM probes p LEFT JOIN @ o ON o.k = p.k WHERE o.k IS NULL",
                       insert);
            check_loop("m", "SELECT v FROM @ WHERE k = 3", more);
            check_loop("m", "SELECT v FROM @ WHERE k = 3", "UPDATE t SET k = 3 WHERE v = %d + 4");
            check_loop("m", "SELECT o.v FROM probes p CROSS JOIN @ o ON o.k = p.k", more);
            check_loop("m", "SELECT v FROM @ WHERE k = 3", "DELETE FROM t WHERE v = %d + 10");
            check_loop("m", "SELECT v FROM @ WHERE k IN (3, 4) AND v > 10",
                       "UPDATE t SET k = 0 WHERE v = %d + 1");
            check_loop("m", "SELECT v FROM @ ORDER BY k, rowid",
                       "UPDATE t SET k = 99 WHERE k = 1 AND %d = 25");
            check_loop("m", "SELECT v FROM @ ORDER BY k DESC, rowid DESC",
                       "DELETE FROM t WHERE v IN (2, 20) AND %d = 14");
            expect_text(rows_while_writing("SELECT k FROM probes WHERE NOT gpumap_contains('m', k)",
                                           insert),
                        rows_while_writing(with_table(missing, "t"), insert), "gpumap_contains");
        }
        overrule_choices(0);
    }
}

static const char *rows_around_write(const char *query, int rows_before, const char *write) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    run("BEGIN");
    sqlite3_stmt *select = prepare("%s", query);
    for (int row = 1; sqlite3_step(select) == SQLITE_ROW; row++) {
        sqlite3_str_appendf(out, "%d ", sqlite3_column_int(select, 0));
        if (row == rows_before)
            run("%s", write);
    }
    assert_int_equal(sqlite3_finalize(select), SQLITE_OK);
    run("ROLLBACK");
    return keep(out);
}

/* The map takes over from the source's index after some 260 rows, and a write hands the rest back.
 */
TEST(a_write_once_the_map_gives_the_order) {
    static const struct {
        const char *columns, *key, *tie;
    } sources[] = {
        {"(k INTEGER, v)", "i % 7", "rowid"},
        {"(k INTEGER, v)", "iif(i % 8, NULL, i)", "rowid"},
        {"(k TEXT COLLATE NOCASE, v)", "char(65 + i % 5 + i % 2 * 32)", "rowid"},
        {"(k, v)", "iif(i % 2, i % 9 + 0.5, CAST(i % 5 AS TEXT))", "rowid"},
        {"(k INTEGER PRIMARY KEY, v) WITHOUT ROWID", "i * 3", NULL},
    };
    static const char *const directions[] = {"ASC", "DESC"};
    static const char write[] = "DELETE FROM t WHERE v % 5 = 0; INSERT OR IGNORE INTO t "
                                "SELECT iif(v % 2, k, k + 1), -v FROM t WHERE v % 11 = 0";
    EACH (source, sources) {
        run("CREATE TABLE t%s; CREATE INDEX by_key ON t(k); INSERT INTO t SELECT %s, i FROM %s;"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)",
            source->columns, context = source->key, series(400));
        EACH (direction, directions)
            for (int rows_before = 256; rows_before < 260; rows_before++) {
                const char *query =
                    text("SELECT v FROM @ ORDER BY k %s%s", *direction,
                         source->tie ? text(", %s %s", source->tie, *direction) : "");
                run("SELECT gpumap_load('m')");
                const char *got = rows_around_write(with_table(query, "m"), rows_before, write);
                expect_text(got, rows_around_write(with_table(query, "t"), rows_before, write),
                            text("%s, with a write after %d rows", query, rows_before));
            }
        run("DROP TABLE m; DROP TABLE t");
    }
}

TEST(a_late_call_is_known_however_it_names_the_table) {
    static const char *const names[] = {"'few'",
                                        "'main.\"FEW\"'",
                                        "'f' || 'ew'",
                                        "lower('FEW')",
                                        "(SELECT 'few')",
                                        "CAST('few' AS TEXT)",
                                        "iif(random(), 'few', 'other')",
                                        "iif(NOT random(), 'other', 'few')",
                                        "iif(NOT random(), 'other', lower('FEW'))",
                                        "coalesce(lower('FEW'), 'other')"};
    static const char *const calls[] = {"key FROM gpumap_anti('known', @, 'x')",
                                        "length(gpumap_mask('known', @, 'x'))"};
    make_users();
    EACH (call, calls)
        EACH (name, names)
            refuses("MATERIALIZED", "INSERT INTO few SELECT 7 UNION ALL SELECT %s",
                    with_table(*call, *name));
    run("CREATE VIRTUAL TABLE totals USING gpumap(name, id, content=users)");
    static const char *const maps[] = {"'totals'", "'to' || 'tals'",
                                       "iif(random(), 'totals', 'known')"};
    EACH (map, maps)
        refuses("MATERIALIZED",
                "INSERT INTO users(id) SELECT 7 UNION ALL "
                "SELECT value + 10 FROM gpumap_running(%s, 'id', 'sum')",
                *map);
    /* A call that turns out to be for another table does not make the read for a later one. */
    run("CREATE VIRTUAL TABLE of_few USING gpumap(x, content=few)");
    refuses("MATERIALIZED", "INSERT INTO users(id) SELECT gpumap_load(lower('OF_FEW')) "
                            "UNION ALL SELECT id + 10 FROM known");
    refuses("MATERIALIZED",
            "INSERT INTO few SELECT key FROM gpumap_semi('known', lower('USERS'), 'id') "
            "UNION ALL SELECT key FROM gpumap_semi('known', lower('FEW'), 'x')");
    gives("3|1", "SELECT count(*), (SELECT count(*) FROM users) FROM few");
}

/* Each pair is a write through gpumap, and the same in plain SQL. */
TEST(writes_that_only_look_dangerous_or_read_twice) {
    static const char *const writes[][2] = {
        {"INSERT INTO few SELECT key + 10 FROM gpumap_anti('known', 'few', 'x') UNION ALL "
         "SELECT key FROM gpumap_anti('known', 'pairs', 'a') UNION ALL SELECT "
         "gpumap_count('known', '[1]')",
         "INSERT INTO few SELECT x + 10 FROM few WHERE x NOT IN (SELECT id FROM users) UNION ALL "
         "SELECT a FROM pairs WHERE a NOT IN (SELECT id FROM users) UNION ALL SELECT 1"},
        {"INSERT INTO pairs SELECT p.key, q.key FROM gpumap_anti('known', 'pairs', 'a') p "
         "CROSS JOIN gpumap_anti('known', 'pairs', 'b') q",
         "INSERT INTO pairs SELECT p.a, q.b FROM pairs p CROSS JOIN pairs q WHERE p.a <> 1 AND q.b "
         "<> 1"},
        {"INSERT INTO few SELECT key FROM gpumap_anti(lower('KNOWN'), lower('FEW'), 'x')",
         "INSERT INTO few SELECT x FROM few WHERE x NOT IN (SELECT id FROM users)"},
        {"INSERT INTO users(id) SELECT x FROM few WHERE NOT gpumap_contains(lower('KNOWN'), x - 1) "
         "AND x > 1",
         "INSERT INTO users(id) SELECT x FROM few WHERE x - 1 NOT IN (SELECT id FROM users) AND x "
         "> 1"},
        {"INSERT INTO elsewhere.users SELECT 2 UNION ALL SELECT id + 10 FROM known",
         "INSERT INTO elsewhere.users SELECT 2 UNION ALL SELECT id + 10 FROM main.users"},
        {"INSERT INTO few SELECT key FROM gpumap_anti('known', 'few', 'x') "
         "WHERE gpumap_hash('xxhash32', key) >= 0 AND length(gpumap_array(zeroblob(key), 'blob', "
         "1))",
         "INSERT INTO few SELECT x FROM few WHERE x <> 1"},
        {"INSERT INTO emptier SELECT x FROM few WHERE x = 0 OR gpumap_contains('known', x) IN (0, "
         "1)",
         "INSERT INTO emptier SELECT x FROM few"},
        {"INSERT INTO emptier SELECT gpumap_contains('known', x) FROM few",
         "INSERT INTO emptier SELECT x IN (SELECT id FROM users) FROM few"},
    };
    static const char undone[] =
        "BEGIN; %s; SELECT * FROM few; SELECT * FROM pairs; SELECT * FROM users;"
        "SELECT * FROM elsewhere.users; SELECT * FROM emptier; ROLLBACK";
    make_users();
    run("CREATE TABLE pairs(a, b); INSERT INTO pairs VALUES (1, 5), (4, 1), (6, 7);"
        "CREATE TABLE emptier(x); CREATE TRIGGER empty AFTER INSERT ON emptier BEGIN DELETE FROM "
        "users; END;"
        "ATTACH 'other.db' AS elsewhere; CREATE TABLE elsewhere.users(id)");
    EACH (write, writes)
        agree(text(undone, (*write)[0]), text(undone, (*write)[1]));
}

TEST(a_write_that_probes_its_own_table_through_sql) {
    static const char undone[] =
        "BEGIN; INSERT INTO few VALUES (8); INSERT INTO few %s; SELECT * FROM few; ROLLBACK";
    make_users();
    agree(text(undone, "SELECT p.key + q.key FROM gpumap_anti('known', 'few', 'x') p CROSS JOIN "
                       "gpumap_anti('known', 'few', 'x') q"),
          text(undone, "SELECT p.x + q.x FROM few p CROSS JOIN few q WHERE p.x <> 1 AND q.x <> 1"));
}

TEST(a_delete_between_the_rows_of_a_join_on_a_payload) {
    make_table("t", "INTEGER", 30, "i", "i % 3");
    make_table("probes", "INTEGER", 6, "i % 3", "i");
    run("CREATE INDEX by_value ON t(v); CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    run("SELECT gpumap_load('m')");
    for (int rows_before = 5; rows_before < 60; rows_before += 10) {
        const char *query = "SELECT o.k FROM probes p CROSS JOIN @ o ON o.v = p.k",
                   *write = "DELETE FROM t WHERE k BETWEEN 17 AND 23";
        const char *got = rows_around_write(with_table(query, "m"), rows_before, write);
        expect_text(got, rows_around_write(with_table(query, "t"), rows_before, write), query);
    }
}

/* SQLite finds all of a virtual table's new rows first, and an ordinary table's one by one. */
TEST(an_update_of_a_stored_table_from_itself) {
#define BEFORE(column) "(SELECT " column " FROM @ o WHERE o.id = @.id - 1)"
    static const char *const refused[] = {
        "UPDATE @ SET n = n + " BEFORE("n") " WHERE id > 1",
        "UPDATE @ SET n = n + " BEFORE("n") " WHERE id IN (2, 3)",
        "UPDATE @ SET id = id + 10, other = " BEFORE("count(*)"),
        "UPDATE @ SET n = (SELECT count(*) FROM fire) + " BEFORE("n"),
        "INSERT INTO fire VALUES (1)"};
    static const char *const allowed[] = {
        "UPDATE @ SET n = n + " BEFORE("n") " WHERE id = 3",
        "UPDATE @ SET other = " BEFORE("n"),
        "UPDATE @ SET n = (SELECT sum(n) FROM @)",
        "UPDATE @ SET n = 7 WHERE EXISTS " BEFORE("1"),
        "UPDATE @ SET n = @.n + o.n FROM @ o WHERE o.id = @.id - 1",
        "INSERT INTO @ SELECT id + 4, " BEFORE("n") ", 0 FROM @",
        "DELETE FROM @ WHERE " BEFORE("n")};
    static const char undone[] = "BEGIN; %s; SELECT * FROM @ ORDER BY id; ROLLBACK";
    const char *in_where = "UPDATE @ SET n = 0 WHERE " BEFORE("n") " = 1";
    run("CREATE TABLE u(id INTEGER NOT NULL UNIQUE, n, other); INSERT INTO u SELECT i, 1, 1 FROM "
        "%s;"
        "CREATE VIRTUAL TABLE s USING gpumap(id INTEGER, n, other); INSERT INTO s SELECT * FROM u;"
        "CREATE TABLE fire(x); CREATE TRIGGER fired AFTER INSERT ON fire BEGIN %s; END",
        series(4), with_table(*refused, "s"));
    EACH (update, refused)
        refuses("UPDATE may change", "%s", with_table(*update, "s"));
    EACH (update, allowed)
        check_query("s", "u", text(undone, *update));
    if (sqlite3_libversion_number() >= 3045000)
        check_query("s", "u", text(undone, in_where));
    else
        refuses("UPDATE may change", "%s", with_table(in_where, "s"));
}

static void log_value(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    run("INSERT INTO log VALUES (%d)", sqlite3_value_int(*values));
    sqlite3_result_value(call, *values);
}

TEST(a_function_that_writes_between_the_rows_of_a_write) {
    static const char *const targets[] = {"t", "other"};
    make_table("t", "INTEGER", 12, "i % 3", "i");
    run("CREATE TABLE log(x); CREATE TABLE other(k, v); CREATE INDEX by_key ON t(k); CREATE "
        "VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    sqlite3_create_function(db, "logged", 1, SQLITE_UTF8, NULL, log_value, NULL, NULL);
    EACH (target, targets)
        check_query("m", "t",
                    text("BEGIN; SELECT gpumap_load('m'); INSERT INTO %s SELECT k, logged(v) FROM "
                         "@ WHERE k = 1; SELECT * FROM %s; SELECT * FROM log; ROLLBACK",
                         *target, *target));
}

/* The first still has rows of its RETURNING to give, and its copy of the probe. */
TEST(two_writes_that_probe_their_table) {
    const char *counts[] = {"gpumap_count('known', 'few', 'x')",
                            "(SELECT count(*) FROM few WHERE x IN (SELECT id FROM users))"},
               *left[2];
    make_users();
    for (int i = 0; i < 2; i++) {
        const char *update =
            text("UPDATE few SET x = x + %s - %s * 2 RETURNING x", counts[i], counts[i]);
        run("BEGIN");
        sqlite3_stmt *first = prepare("%s", update);
        assert_int_equal(sqlite3_step(first), SQLITE_ROW);
        left[i] = rows("%s; SELECT * FROM few", update);
        sqlite3_finalize(first);
        run("ROLLBACK");
    }
    expect_text(left[0], left[1], *counts);
}

/* The column that is set has the same place in other tables that are read, and their root too. */
TEST(an_update_of_a_column_that_only_looks_as_if_it_is_read) {
    make_chain("",
               "ATTACH 'other.db' AS far; CREATE TABLE far.twin(id INTEGER PRIMARY KEY, n, other); "
               "INSERT INTO twin SELECT id, n, 7 FROM u; CREATE TABLE near AS SELECT * FROM twin");
    const char *select = "SELECT u.id, u.n + twin.other + near.other AS n, 0 AS other FROM u JOIN "
                         "twin USING (id) JOIN near USING (id) GROUP BY u.id + 0";
    run("CREATE TEMP VIEW joined AS %s; CREATE VIRTUAL TABLE temp.of_join USING gpumap_query(%s)",
        select, select);
    check_query("of_join", "joined",
                "BEGIN; UPDATE u SET other = " PREVIOUS(
                    "n") " || (SELECT max(type) FROM json_each('[1]')); SELECT * FROM u; ROLLBACK");
}

SUITE(CASE(an_update_of_a_stored_table_from_itself), CASE(a_write_before_the_first_read_is_refused),
      CASE(other_writes_are_as_sqlites), CASE(an_update_that_would_miss_its_own_changes_is_refused),
      CASE(other_updates_are_as_sqlites), CASE(an_update_whose_trigger_empties_a_table),
      CASE(an_update_that_probes_its_own_table), CASE(returning_on_a_stored_table),
      CASE(writes_between_two_rows), CASE(a_write_once_the_map_gives_the_order),
      CASE(a_late_call_is_known_however_it_names_the_table),
      CASE(writes_that_only_look_dangerous_or_read_twice),
      CASE(a_write_that_probes_its_own_table_through_sql),
      CASE(a_delete_between_the_rows_of_a_join_on_a_payload),
      CASE(a_function_that_writes_between_the_rows_of_a_write),
      CASE(two_writes_that_probe_their_table),
      CASE(an_update_of_a_column_that_only_looks_as_if_it_is_read))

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
        "INSERT INTO users(id) VALUES (5), ((SELECT max(id) + 1 FROM @))",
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
    gives("2", "INSERT OR REPLACE INTO s VALUES (2, 2) RETURNING k");
    gives("1|1", "INSERT OR IGNORE INTO log VALUES (1) RETURNING rowid, k");
    gives("1", "PRAGMA count_changes = ON; INSERT OR IGNORE INTO s VALUES (5, 3)");
}

TEST(a_write_has_one_now) {
    run("CREATE TABLE log(at); CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT "
        "julianday('now') AS at)");
    refuses("'now'", "INSERT INTO log SELECT CURRENT_TIMESTAMP FROM q");
    gives("1", "INSERT INTO log SELECT at FROM q; SELECT count(*) FROM log");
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
        run("CREATE INDEX by_key ON t(k)");
        for (int round = 0; round < 8; round++) {
            overrule_choices(round ? 1 : 0);
            check_loop("m", missing, insert);
            check_loop("m", "SELECT p.k FROM probes p LEFT JOIN @ o ON o.k = p.k WHERE o.k IS NULL",
                       insert);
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

SUITE(CASE(a_write_before_the_first_read_is_refused), CASE(other_writes_are_as_sqlites),
      CASE(returning_on_a_stored_table), CASE(a_write_has_one_now), CASE(writes_between_two_rows))

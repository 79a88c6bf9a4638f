/* A stored table behaves as its twin does, which is an ordinary STRICT table. */
#include "support.h"

static void make_twins(void) {
    run("CREATE TABLE twin(k INTEGER NOT NULL UNIQUE, v TEXT) STRICT;"
        "CREATE VIRTUAL TABLE s USING gpumap(k INTEGER, v TEXT);"
        "INSERT INTO twin SELECT i * 2, i FROM %s; INSERT INTO s SELECT * FROM twin",
        series(20));
    make_table("probes", "", 70, "i - 10", "i");
    run("SELECT gpumap_load('s')");
}

static void check_twins(const char *map) {
    check_query(map, "twin", "SELECT rowid, * FROM @ ORDER BY rowid");
    check_query(map, "twin", "SELECT rowid, * FROM @ ORDER BY k DESC");
    check_query(map, "twin", "SELECT p.k, t.v FROM probes p CROSS JOIN @ t ON t.k = p.k");
    check_bulk(map, "twin", "probes");
    agree(text("SELECT gpumap_load(%Q)", map), "SELECT count(*) FROM twin");
}

/* Runs steps, in which @ is the table, on the twin in one file and on a stored table in another. */
static void check_steps(const char *const *steps, size_t count) {
    sqlite3 *ours = db, *plain = db = open_database("plain.db");
    make_twins();
    db = ours;
    make_twins();
    for (size_t i = 0; i < count; i++) {
        const char *outcomes[2];
        context = steps[i];
        for (int side = 0; side < 2; side++) {
            const char *table = side ? "s" : "twin", *result;
            db = side ? ours : plain;
            int code = attempt(with_table(steps[i], table), &result);
            outcomes[side] =
                text("%d %s; %d; %s", code, code ? "" : result, sqlite3_get_autocommit(db),
                     rows("SELECT rowid, * FROM %s ORDER BY rowid", table));
        }
        expect_text(outcomes[1], outcomes[0], steps[i]);
        run("SELECT gpumap_load('s')");
        check_bulk("s", "(SELECT rowid AS rowid, k, v FROM s LIMIT -1)", "probes");
    }
    assert_int_equal(sqlite3_close(plain), SQLITE_OK);
}

#define COUNTED "; SELECT changes()"

TEST(conflict_clauses) {
    static const char *const clauses[] = {"",          "OR ABORT",   "OR FAIL",
                                          "OR IGNORE", "OR REPLACE", "OR ROLLBACK"};
    static const char *const writes[] = {
        "INSERT %s INTO @ VALUES (2, 'one row')" COUNTED,
        "INSERT %s INTO @ VALUES (1, 'a'), (4, 'b'), (3, 'c'), (3, 'd')" COUNTED,
        "INSERT %s INTO @ VALUES (5, 'a'), (NULL, 'b'), (7, 'c')" COUNTED,
        "INSERT %s INTO @(rowid, k, v) VALUES (4, 9, 'same rowid')" COUNTED,
        "INSERT %s INTO @(rowid, k, v) VALUES (5, 12, 'two conflicts')" COUNTED,
        "UPDATE %s @ SET k = 16 WHERE k = 14" COUNTED,
        "UPDATE %s @ SET k = NULL WHERE k = 18" COUNTED,
        "UPDATE %s @ SET rowid = 11 WHERE rowid = 10" COUNTED,
        "UPDATE %s @ SET rowid = 13, k = 28 WHERE rowid = 12" COUNTED,
        "UPDATE %s @ SET k = 51 WHERE rowid > 17" COUNTED,
    };
    EACH (clause, clauses)
        for (int inside = 0; inside < 2; inside++) {
            const char *steps[3 * COUNT(writes)];
            size_t count = 0;
            EACH (write, writes) {
                if (inside)
                    steps[count++] = "BEGIN; UPDATE @ SET v = v || '+' WHERE k = 2";
                steps[count++] = text(*write, *clause);
                if (inside)
                    steps[count++] = "COMMIT";
            }
            start_afresh();
            check_steps(steps, count);
        }
}

TEST(writes_of_every_shape) {
    static const char *const steps[] = {
        "INSERT INTO @ VALUES (1.0, 1.0); SELECT last_insert_rowid(), changes()",
        "INSERT INTO @(k) VALUES (' 3 '), ('5.0'); SELECT last_insert_rowid(), changes()",
        "INSERT INTO @ VALUES (1.5, 0)",
        "INSERT INTO @ VALUES ('seven', 0)",
        "INSERT INTO @ VALUES (x'37', 0)",
        "INSERT INTO @ VALUES (9223372036854775808.0, 0)",
        "INSERT INTO @ DEFAULT VALUES",
        "INSERT INTO @(rowid, k) VALUES (-5, 7), ('90', 9)",
        "INSERT INTO @(rowid, k) VALUES ('x', 11)",
        "INSERT INTO @ VALUES (13, 'x') RETURNING k, v",
        "UPDATE @ SET v = 'y' WHERE k IN (2, 4, 99); SELECT changes(), last_insert_rowid()",
        "UPDATE @ SET k = k",
        "UPDATE @ SET k = -k, v = k WHERE k < 9" COUNTED,
        "UPDATE @ SET rowid = rowid + 100 WHERE k > 30",
        "UPDATE @ SET rowid = '50' WHERE k = 30",
        "UPDATE @ SET rowid = NULL WHERE k = 30",
        "UPDATE @ AS t SET v = p.v FROM probes p WHERE p.k = t.k" COUNTED,
        "INSERT OR IGNORE INTO @ SELECT k + 1, v FROM @ ORDER BY rowid" COUNTED,
        "DELETE FROM @ WHERE k IN (SELECT k + 1 FROM @)" COUNTED,
        "DELETE FROM @ WHERE k = 9 OR rowid = 5" COUNTED,
        "DELETE FROM @" COUNTED,
        "INSERT INTO @ VALUES (2, 'again')",
    };
    check_steps(steps, COUNT(steps));
}

TEST(transactions_and_savepoints) {
    static const char *const steps[] = {
        "BEGIN; SAVEPOINT a; SAVEPOINT b; INSERT INTO @ VALUES (1, 0)",
        "ROLLBACK TO a",
        "DELETE FROM @ WHERE k = 2; SAVEPOINT c; INSERT INTO @ VALUES (2, 'new')",
        "SAVEPOINT d; UPDATE @ SET k = 3 WHERE k = 2; RELEASE d",
        "ROLLBACK TO c",
        "ALTER TABLE probes ADD more; INSERT INTO @ VALUES (5, 0)",
        "ROLLBACK TO c; INSERT INTO @ VALUES (7, 0)",
        "COMMIT",
        "SAVEPOINT outermost; DELETE FROM @ WHERE k > 20",
        "ROLLBACK TO outermost",
        "INSERT INTO @ VALUES (9, 0); RELEASE outermost",
        "BEGIN; INSERT INTO @ VALUES (11, 0)",
        "ROLLBACK; INSERT INTO @ VALUES (13, 0)",
        "BEGIN; INSERT INTO @ VALUES (15, 0)",
        "ROLLBACK; BEGIN; INSERT INTO @ VALUES (17, 0)",
        "DROP TABLE @; ROLLBACK",
        "BEGIN; DELETE FROM @ WHERE k = 4; ALTER TABLE @ RENAME TO t; INSERT INTO t VALUES (19, 0);"
        "ALTER TABLE t RENAME TO @",
        "ROLLBACK",
    };
    check_steps(steps, COUNT(steps));
}

TEST(triggers_that_write_it) {
    static const char *const steps[] = {
        "CREATE TABLE log(k CHECK (k < 50)); PRAGMA trusted_schema = OFF;"
        "CREATE TRIGGER add_key BEFORE INSERT ON log BEGIN INSERT INTO @ VALUES (new.k, 0); END;"
        "CREATE TRIGGER drop_key AFTER DELETE ON log BEGIN DELETE FROM @ WHERE k = old.k; END",
        "INSERT INTO log VALUES (1), (3); SELECT last_insert_rowid(), changes()",
        "INSERT INTO log VALUES (5), (2)",
        "BEGIN; INSERT OR IGNORE INTO log VALUES (5), (2)",
        "INSERT OR REPLACE INTO log VALUES (4)",
        "INSERT INTO log VALUES (7), (55)",
        "DELETE FROM log WHERE k < 4",
        "COMMIT",
        "DROP TRIGGER add_key; CREATE TRIGGER add_key AFTER INSERT ON log "
        "WHEN NOT EXISTS (SELECT 1 FROM @ WHERE k = new.k) "
        "BEGIN INSERT INTO @ VALUES (new.k, 0); END",
        "INSERT INTO log VALUES (9), (9), (11), (6), (9)",
    };
    check_steps(steps, COUNT(steps));
}

TEST(its_map_is_patched_not_rebuilt) {
    make_twins();
    check_query("s", "twin", text("INSERT INTO @ SELECT 100 + i, i FROM %s", series(2000)));
    run("SELECT gpumap_load('s')");
    const char *builds = stat_of("s", "builds");
    for (int i = 0; i < 30; i++) {
        check_query("s", "twin", text("REPLACE INTO @ VALUES (%d, 'new')", (int)below(60)));
        check_query("s", "twin", text("DELETE FROM @ WHERE k = %d", (int)below(60)));
        run("INSERT INTO probes(k) VALUES (%d); SELECT gpumap_load('s')", i);
        if (i == 20)
            run("ALTER TABLE probes ADD more");
        check_bulk("s", "twin", "probes");
    }
    assert_string_equal(stat_of("s", "builds"), builds);
}

TEST(erase_then_insert_leaves_a_key_once) {
    static const char *const options[] = {"occupancy=0.9", "occupancy=0.9, probing=double",
                                          "capacity=40"};
    make_table("probes", "", 40, "i", "i");
    EACH (option, options) {
        run("CREATE TABLE twin(k NOT NULL UNIQUE, v); CREATE VIRTUAL TABLE s USING gpumap(k, v, "
            "%s)",
            context = *option);
        for (int i = 0; i < scaled(200); i++) {
            const char *write =
                below(3) ? "REPLACE INTO @ VALUES (%d, 0)" : "DELETE FROM @ WHERE k = %d";
            check_query("s", "twin", text(write, (int)below(40) + 1));
            agree("SELECT gpumap_load('s'); SELECT map_rowid FROM gpumap_join('s', 'probes', 'k')",
                  "SELECT count(*) FROM twin; SELECT rowid FROM twin ORDER BY k");
        }
        run("DROP TABLE s; DROP TABLE twin");
    }
}

TEST(it_grows_and_takes_new_kinds_of_key) {
    static const char *const forms[] = {"i", "i + 4294967296", "i + 0.5", "'k' || i",
                                        "printf('%016X', i)"};
    run("CREATE TABLE twin(k NOT NULL UNIQUE, v); CREATE VIRTUAL TABLE s USING gpumap(k, v);"
        "CREATE TABLE probes(k, v)");
    EACH (form, forms)
        for (int count = 1; count < 3000; count *= 12) {
            const char *more = text("SELECT %s, i FROM %s", context = *form, series(count));
            run("SELECT gpumap_load('s'); INSERT INTO probes %s LIMIT 200", more);
            check_query("s", "twin", text("INSERT OR IGNORE INTO @ %s", more));
            check_bulk("s", "twin", "probes");
        }
    check_twins("s");
}

TEST(capacity_is_kept_at_the_write) {
    run("CREATE VIRTUAL TABLE s USING gpumap(k, capacity=3); INSERT INTO s VALUES (1), (2)");
    sqlite3 *other = open_database("test.db");
    refuses("capacity", "INSERT INTO s VALUES (3), (4)");
    run("BEGIN; INSERT INTO s VALUES (5)");
    refuses("3", "INSERT INTO s VALUES (6)");
    refuses("capacity", "INSERT OR IGNORE INTO s VALUES (6)");
    fails_with(SQLITE_ERROR, "REPLACE INTO s VALUES (6)");
    fails_with(SQLITE_CONSTRAINT, "INSERT INTO s VALUES (5)");
    run("INSERT OR IGNORE INTO s VALUES (5); REPLACE INTO s VALUES (5); UPDATE s SET k = k + 10;"
        "REPLACE INTO s(rowid, k) VALUES (1, 11); REPLACE INTO s(rowid, k) VALUES (1, 21);"
        "SAVEPOINT a; DELETE FROM s WHERE k = 12; INSERT INTO s VALUES (7); DELETE FROM s;"
        "ROLLBACK TO a");
    refuses("capacity", "INSERT INTO s VALUES (6)");
    gives("12 15 21", "COMMIT; SELECT k FROM s ORDER BY k");
    run_on(other, "DELETE FROM s WHERE k < 20");
    run("INSERT INTO s VALUES (1)");
    run_on(other, "INSERT INTO s VALUES (2)");
    refuses("capacity", "INSERT INTO s VALUES (3)");
    run("UPDATE OR REPLACE s SET k = 1 WHERE k = 2; INSERT INTO s VALUES (3)");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(other_connections_and_a_busy_commit) {
    make_twins();
    sqlite3 *other = open_database("test.db");
    run_on(other, "DELETE FROM s WHERE k = 2; DELETE FROM twin WHERE k = 2");
    check_query("s", "twin", "INSERT INTO @ VALUES (1, 0)");
    check_twins("s");
    run_on(other, "BEGIN; SELECT count(*) FROM s");
    fails_with(SQLITE_BUSY, "INSERT INTO s VALUES (3, 0)");
    check_twins("s");
    run("BEGIN");
    check_query("s", "twin", "INSERT INTO @ VALUES (5, 0)");
    fails_with(SQLITE_BUSY, "COMMIT");
    check_twins("s");
    run("ROLLBACK");
    run_on(other, "COMMIT; INSERT INTO s VALUES (7, 0); INSERT INTO twin VALUES (7, 0)");
    check_twins("s");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(it_stays_as_first_read_within_a_statement) {
    make_twins();
    agree("INSERT INTO s SELECT key + 100, 0 FROM gpumap_anti('s', 'probes', 'k');"
          "INSERT INTO s SELECT key + 1000, 0 FROM gpumap_semi('s', 's', 'k');"
          "INSERT OR IGNORE INTO s SELECT k + 2, 0 FROM probes WHERE gpumap_contains('s', k);"
          "DELETE FROM s WHERE k MATCH '[4, 6, 5]' OR gpumap_contains('s', k - 1100)" COUNTED,
          "INSERT INTO twin SELECT k + 100, 0 FROM probes WHERE k NOT IN (SELECT k FROM twin);"
          "INSERT INTO twin SELECT k + 1000, 0 FROM twin ORDER BY rowid;"
          "INSERT OR IGNORE INTO twin SELECT k + 2, 0 FROM probes WHERE k IN (SELECT k FROM twin);"
          "DELETE FROM twin WHERE k IN (4, 6, 5) OR k - 1100 IN (SELECT k FROM twin)" COUNTED);
    check_twins("s");
}

TEST(rename_vacuum_copy_and_drop) {
    make_twins();
    check_query("s", "twin", "DELETE FROM @ WHERE k % 3 = 0");
    run("ALTER TABLE s RENAME TO t; VACUUM; VACUUM INTO 'copy.db'");
    check_twins("t");
    refuses("s", "SELECT gpumap_load('s')");
    gives("0", "CREATE VIRTUAL TABLE s USING gpumap(k); SELECT gpumap_load('s')");
    gives("'twin' 'probes'", "DROP TABLE s; DROP TABLE t;"
                             "SELECT name FROM sqlite_schema WHERE type = 'table'");
    reopen("file:copy.db?mode=ro");
    check_twins("t");
    fails_with(SQLITE_READONLY, "INSERT INTO t VALUES (1, 1)");
}

TEST(it_lives_in_any_schema) {
    static const char *const schemas[] = {"temp", "\"the other\""};
    make_twins();
    run("ATTACH 'other.db' AS \"the other\"");
    EACH (schema, schemas) {
        run("CREATE VIRTUAL TABLE %s.s USING gpumap(k INTEGER, v TEXT);"
            "INSERT INTO %s.s SELECT * FROM twin; DELETE FROM main.s;"
            "ALTER TABLE %s.s RENAME TO t",
            *schema, *schema, *schema);
        check_twins(text("%s.t", *schema));
        gives("0", "DROP TABLE t; SELECT count(*) FROM %s.sqlite_master", *schema);
    }
}

TEST(shadow_tables_are_protected) {
    make_twins();
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, true, NULL);
    fails_with(SQLITE_ERROR, "DELETE FROM s_rows");
    fails_with(SQLITE_ERROR, "UPDATE s_config SET value = 0");
    fails_with(SQLITE_ERROR, "DROP TABLE s_rows");
    check_query("s", "twin", "REPLACE INTO @ VALUES (2, 'x'); PRAGMA integrity_check");
    run("VACUUM; ALTER TABLE s RENAME TO t");
    check_twins("t");
    run("DROP TABLE t");
}

TEST(a_newer_format_is_refused) {
    make_twins();
    gives("1", "SELECT value FROM s_config WHERE name = 'format'");
    run("UPDATE s_config SET value = 27 WHERE name = 'format'");
    reopen("test.db");
    refuses("27", "SELECT * FROM s");
    refuses("format", "SELECT gpumap_count('s', 'probes', 'k')");
    refuses("format", "INSERT INTO s VALUES (1, 1)");
}

TEST(format_1_still_opens) {
    const char *fixtures = getenv("GPUMAP_FIXTURES");
    assert_non_null(fixtures);
    reopen(text("file:%s/format1.db?immutable=1", fixtures));
    run("VACUUM INTO 'copy.db'");
    reopen("copy.db");
    gives("'ok'", "PRAGMA integrity_check");
    gives("1|-1|'minus one' 3|9223372036854775807|'most' 70|7|NULL",
          "SELECT rowid, * FROM numbers ORDER BY rowid");
    gives("1|'ADA'|1|1.0 2|'eve'|NULL|NULL", "SELECT probe_rowid, key, map_rowid, value FROM "
                                             "gpumap_find('names', '[\"ADA\", \"eve\"]')");
    gives("1 1.5 '1' x'01'", "SELECT * FROM anything ORDER BY 1");
    gives("2", "SELECT gpumap_load('by_team')");
    run("INSERT INTO names VALUES ('eve', 3)");
    refuses("capacity", "INSERT INTO names VALUES ('fay', 4)");
}

SUITE(CASE(conflict_clauses), CASE(writes_of_every_shape), CASE(transactions_and_savepoints),
      CASE(triggers_that_write_it), CASE(its_map_is_patched_not_rebuilt),
      CASE(erase_then_insert_leaves_a_key_once), CASE(it_grows_and_takes_new_kinds_of_key),
      CASE(capacity_is_kept_at_the_write), CASE(other_connections_and_a_busy_commit),
      CASE(it_stays_as_first_read_within_a_statement), CASE(rename_vacuum_copy_and_drop),
      CASE(it_lives_in_any_schema), CASE(shadow_tables_are_protected),
      CASE(a_newer_format_is_refused), CASE(format_1_still_opens))

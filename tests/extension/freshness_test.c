/* A map is always current, steady within a statement, and not built or read needlessly. */
#include "support.h"

static const char *const places[] = {"DELETE", "WAL", ":memory:"};

static void make_map(const char *place) {
    start_afresh();
    if (*(context = place) == ':')
        reopen(place);
    else
        run("PRAGMA journal_mode = %s", place);
    make_table("keys", "INTEGER", 200, "i * 2", "i");
    make_table("probes", "INTEGER", 300, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys); SELECT gpumap_load('m')");
}

static int64_t builds(void) {
    return number("SELECT builds FROM gpumap_stats WHERE name = 'm'");
}

TEST(own_writes_are_seen_and_undone) {
    static const char *const steps[] = {
        "INSERT INTO keys VALUES (1, 0)",
        "BEGIN",
        "INSERT INTO keys VALUES (3, 0)",
        "SAVEPOINT a; DELETE FROM keys WHERE k < 50",
        "ROLLBACK TO a",
        "UPDATE keys SET k = k + 1",
        "ROLLBACK TO a; UPDATE keys SET k = k + 2",
        "ROLLBACK",
        "BEGIN; UPDATE keys SET k = 5 WHERE v = 9",
        "ROLLBACK; BEGIN; UPDATE keys SET k = 7 WHERE v = 9",
        "UPDATE keys SET v = -v",
        "DELETE FROM keys",
        "DROP TABLE keys; CREATE TABLE keys(k INTEGER, v); INSERT INTO keys VALUES (9, 9)",
        "ROLLBACK",
        "BEGIN; CREATE TABLE next(k INTEGER, v); INSERT INTO next VALUES (11, 1);"
        "ALTER TABLE keys RENAME TO old; ALTER TABLE next RENAME TO keys",
        "COMMIT",
        "REPLACE INTO keys(rowid, k, v) VALUES (1, 13, 1), (70, 15, 2)",
        "VACUUM",
    };
    EACH (place, places) {
        make_map(*place);
        EACH (step, steps) {
            context = text("%s: %s", *place, *step);
            run("%s", *step);
            agree("SELECT sum(gpumap_contains('m', k)) FROM probes",
                  "SELECT count(*) FROM probes WHERE k IN (SELECT k FROM keys)");
            check_bulk("m", "keys", "probes");
            check_query("m", "keys", "SELECT rowid, k, v FROM @");
        }
    }
}

TEST(a_prepared_statement_sees_each_commit) {
    static const char *const queries[] = {
        "SELECT gpumap_contains('m', 1)",
        "SELECT gpumap_count('m', '[1]')",
        "SELECT count(*) FROM m WHERE k = 1",
        "SELECT count(*) FROM gpumap_semi('m', 'probes', 'k') WHERE probe_rowid = 1",
    };
    make_map("WAL");
    sqlite3 *other = open_database("test.db");
    EACH (query, queries) {
        sqlite3_stmt *statement = prepare("%s", *query);
        for (int round = 0; round < 8; round++) {
            assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
            assert_int_equal(sqlite3_column_int(statement, 0), round % 2);
            sqlite3_reset(statement);
            assert_int_equal(sqlite3_txn_state(db, NULL), SQLITE_TXN_NONE);
            run_on(round % 3 ? other : db,
                   round % 2 ? "DELETE FROM keys WHERE k = 1" : "INSERT INTO keys VALUES (1, 0)");
        }
        sqlite3_finalize(statement);
    }
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(an_index_is_not_rebuilt_needlessly) {
    static const char *const harmless[] = {
        "SELECT * FROM m ORDER BY k",
        "BEGIN; SELECT count(*) FROM keys; COMMIT",
        "CREATE TEMP TABLE scratch AS SELECT * FROM gpumap_find('m', 'probes', 'k')",
        "ALTER TABLE scratch ADD COLUMN more",
        "BEGIN; CREATE TEMP TABLE undone(x); ROLLBACK",
        "ATTACH 'other.db' AS other; CREATE TABLE other.t AS SELECT 1; DETACH other",
        "BEGIN; INSERT INTO probes VALUES (4, 4)",
        "CREATE TABLE copy AS SELECT * FROM gpumap_semi('m', 'probes', 'k')",
        "ROLLBACK",
    };
    make_map("DELETE");
    EACH (step, harmless) {
        run("%s; SELECT gpumap_load('m')", context = *step);
        check_bulk("m", "keys", "probes");
        expect_text(stat_of("m", "builds"), "1", "builds");
    }
    run("DELETE FROM keys WHERE k = 2; SELECT gpumap_load('m'), gpumap_load('m')");
    assert_int_equal(builds(), 2);
}

TEST(writes_and_lookups_use_the_source_index) {
    make_table("keys", "INTEGER UNIQUE", 50000, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys)");
    for (int i = 1; i <= 100; i++)
        gives(text("1 %d", i),
              "INSERT INTO keys VALUES (-%d, %d); SELECT gpumap_contains('m', -%d);"
              "SELECT v FROM m WHERE k = -%d",
              i, i, i, i);
    assert_int_equal(builds(), 0);
    gives("50100", "SELECT sum(gpumap_contains('m', k)) FROM keys");
    assert_int_equal(builds(), 1);
}

TEST(a_changed_source_is_an_error_until_mended) {
    static const char *const changes[] = {
        "DROP TABLE keys",
        "ALTER TABLE keys RENAME TO other",
        "ALTER TABLE keys RENAME k TO other",
        "ALTER TABLE keys DROP v",
        "DROP TABLE keys; CREATE TABLE keys(k TEXT, v)",
        "DROP TABLE keys; CREATE TABLE keys(k INTEGER COLLATE NOCASE, v)",
    };
    EACH (change, changes) {
        make_map("DELETE");
        run("BEGIN; %s", context = *change);
        refuses("keys", "SELECT * FROM m WHERE k = 2");
        refuses("keys", "SELECT * FROM gpumap_find('m', 'probes', 'k')");
        run("ROLLBACK");
        check_bulk("m", "keys", "probes");
        run("%s", *change);
        reopen("test.db");
        run("DROP TABLE m");
    }
}

TEST(a_replaced_database_is_noticed) {
    for (int i = 1; i <= 2; i++) {
        reopen(text("%d.db", i));
        make_table("t", "", 1, text("%d", i), "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
            "CREATE VIRTUAL TABLE s USING gpumap(k); INSERT INTO s VALUES (%d)",
            i);
    }
    reopen("test.db");
    for (int i = 1; i <= 2; i++) {
        run("ATTACH '%d.db' AS other; CREATE VIRTUAL TABLE IF NOT EXISTS temp.n USING "
            "gpumap(k, content='other.t'); SELECT gpumap_load('s')",
            i);
        gives("1|1|1",
              "SELECT gpumap_contains('m', %d), gpumap_contains('s', %d), "
              "gpumap_contains('n', %d); DETACH other",
              i, i, i);
    }
    for (int round = 0; round < 4; round++) {
        int i = round % 2 + 1;
        sqlite3 *from = open_database(text("%d.db", i));
        if (round < 2) {
            sqlite3_backup *backup = sqlite3_backup_init(db, "main", from, "main");
            assert_int_equal(sqlite3_backup_step(backup, -1), SQLITE_DONE);
            sqlite3_backup_finish(backup);
        } else {
            sqlite3_int64 size;
            unsigned char *image = sqlite3_serialize(from, "main", &size, 0);
            assert_int_equal(
                sqlite3_deserialize(db, "main", image, size, size, SQLITE_DESERIALIZE_FREEONCLOSE),
                SQLITE_OK);
        }
        sqlite3_close(from);
        gives("1|1|1|1",
              "SELECT gpumap_load('m'), gpumap_load('s'), gpumap_contains('m', %d), "
              "gpumap_contains('s', %d)",
              i, i);
    }
}

TEST(a_map_made_again_is_a_new_map) {
    make_map("DELETE");
    sqlite3 *other = open_database("test.db");
    run("BEGIN; DROP TABLE m; CREATE VIRTUAL TABLE m USING gpumap(k, v, content=probes)");
    check_bulk("m", "probes", "keys");
    run("ROLLBACK");
    check_bulk("m", "keys", "probes");
    run_on(other, "DROP TABLE m; CREATE VIRTUAL TABLE m USING gpumap(k, v, content=probes)");
    check_bulk("m", "probes", "keys");
    run_on(other, "DROP TABLE m; CREATE TABLE m(k)");
    refuses("m", "SELECT gpumap_contains('m', 1)");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(statements_that_write_what_they_read) {
    static const struct {
        const char *ours, *plain;
    } writes[] = {
        {"INSERT INTO keys SELECT key, 0 FROM gpumap_anti('m', 'probes', 'k')",
         "INSERT INTO keys SELECT k, 0 FROM probes WHERE k NOT IN (SELECT k FROM keys)"},
        {"INSERT INTO probes SELECT key + 2, 0 FROM gpumap_semi('m', 'probes', 'k')",
         "INSERT INTO probes SELECT k + 2, 0 FROM probes WHERE k IN (SELECT k FROM keys)"},
        {"INSERT INTO keys SELECT k, 0 FROM probes WHERE NOT gpumap_contains('m', k)",
         "INSERT INTO keys SELECT k, 0 FROM probes WHERE k NOT IN (SELECT k FROM keys)"},
        {"INSERT INTO keys SELECT k + 1, v FROM m", "INSERT INTO keys SELECT k + 1, v FROM keys"},
        {"INSERT INTO keys SELECT p.k + 2, m.v FROM probes p CROSS JOIN m ON m.k = p.k",
         "INSERT INTO keys SELECT p.k + 2, m.v FROM probes p CROSS JOIN keys m ON m.k = p.k "
         "ORDER BY p.rowid, m.rowid"},
        {"REPLACE INTO keys(rowid, k, v) SELECT map_rowid + 1, key, value "
         "FROM gpumap_join('m', 'probes', 'k')",
         "REPLACE INTO keys(rowid, k, v) SELECT m.rowid + 1, p.k, m.v FROM probes p JOIN keys m "
         "ON m.k = p.k ORDER BY p.rowid, m.rowid"},
        {"UPDATE keys SET k = k + 1 WHERE gpumap_contains('m', k - 2)",
         "UPDATE keys SET k = k + 1 WHERE k - 2 IN (SELECT +k FROM keys)"},
        {"INSERT INTO relay SELECT k FROM probes WHERE NOT gpumap_contains('m', k)",
         "INSERT INTO relay SELECT k FROM probes WHERE k NOT IN (SELECT +k FROM keys)"},
        {"INSERT INTO keys VALUES (1, gpumap_contains('m', 1)), (1, gpumap_contains('m', 1))",
         "INSERT INTO keys VALUES (1, 0), (1, 0)"},
        {"UPDATE keys SET v = old.v FROM (SELECT a.k, m.v FROM keys a LEFT JOIN m ON m.k = a.k - "
         "2) "
         "old WHERE old.k = keys.k AND old.k > 0",
         "UPDATE keys SET v = old.v FROM (SELECT a.k, b.v FROM keys a LEFT JOIN keys b ON b.k = "
         "a.k - 2) old WHERE old.k = keys.k AND old.k > 0"},
        {"INSERT INTO keys(rowid, k) SELECT k + 1, 0 FROM probes WHERE gpumap_contains('m', k) ON "
         "CONFLICT DO UPDATE SET k = k + 1",
         "INSERT INTO keys(rowid, k) SELECT k + 1, 0 FROM probes WHERE k IN (SELECT +k FROM keys) "
         "ON CONFLICT DO UPDATE SET k = k + 1"},
        {"DELETE FROM keys WHERE gpumap_contains('m', k - 2)",
         "DELETE FROM keys WHERE k - 2 IN (SELECT +k FROM keys)"},
        {"INSERT INTO probes SELECT k, gpumap_count('m', 'probes', 'k') FROM keys WHERE v < 9",
         "INSERT INTO probes SELECT k, (SELECT count(*) FROM probes WHERE k IN (SELECT k FROM "
         "keys))"
         " FROM keys WHERE v < 9"},
    };
    const char *contents = "SELECT rowid, * FROM keys; SELECT rowid, * FROM probes";
    for (int large = 0; large < 2; large++)
        EACH (place, places) {
            make_map(*place);
            run("INSERT INTO probes SELECT * FROM probes; CREATE INDEX by_k ON keys(k);"
                "CREATE VIEW relay AS SELECT 0 AS k; CREATE TRIGGER relayed INSTEAD OF INSERT ON "
                "relay "
                "BEGIN INSERT INTO keys VALUES (new.k, 0); END;"
                "INSERT INTO keys SELECT -i, i + 9 FROM %s",
                series(large * 11000));
            EACH (write, writes) {
                context = text("%s, large: %d", *place, large);
                run("SELECT gpumap_unload('m')");
                agree(text("BEGIN; %s; %s; ROLLBACK", write->ours, contents),
                      text("BEGIN; %s; %s; ROLLBACK", write->plain, contents));
            }
        }
}

static void tick(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    ++*(int *)sqlite3_user_data(call);
    sqlite3_result_value(call, values[0]);
}

TEST(a_view_is_read_once_for_each_statement) {
    static const char *const queries[] = {
        "SELECT count(s.key) FROM keys LEFT JOIN gpumap_semi('m', 'seen', 'k') s ON s.key = k",
        "SELECT count(*) FROM probes p CROSS JOIN gpumap_semi('m', 'seen', 'k') s "
        "ON s.probe_rowid = p.rowid",
        "SELECT count(*) FROM keys WHERE EXISTS "
        "(SELECT 1 FROM gpumap_join('m', 'seen', 'k') WHERE key = k)",
        "SELECT max(gpumap_count('m', 'seen', 'k')) FROM keys",
        "SELECT sum(gpumap_contains('n', k)) FROM keys",
        "SELECT count(*) FROM keys CROSS JOIN n USING (k)",
        "SELECT count(*) FROM keys WHERE (SELECT count(*) FROM n WHERE n.k = keys.k)",
    };
    static int ticks;
    make_map("DELETE");
    sqlite3_create_function(db, "tick", 1, SQLITE_UTF8, &ticks, tick, NULL, NULL);
    run("CREATE TEMP VIEW seen AS SELECT tick(k) AS k FROM probes;"
        "CREATE VIRTUAL TABLE temp.n USING gpumap(k, content=seen)");
    EACH (query, queries)
        for (int round = 0; round < 2; round++) {
            ticks = 0;
            gives("150", "%s", *query);
            expect_text(text("%d", ticks), "300", *query);
        }
}

TEST(arguments_may_change_from_row_to_row) {
    make_map("DELETE");
    run("CREATE VIRTUAL TABLE p USING gpumap(k, content=probes);"
        "CREATE TABLE calls(map, probe, col); INSERT INTO calls VALUES ('m', 'probes', 'k'),"
        "('p', 'probes', 'k'), ('p', 'keys', 'k'), ('p', 'keys', 'v'), ('m', 'keys', 'v')");
    gives("150 300 150 200 100", "SELECT gpumap_count(map, probe, col) FROM calls");
    gives("150 300 150 200 100",
          "SELECT count(*) FROM calls, gpumap_semi(map, probe, col) GROUP BY calls.rowid");
    gives("0 1 1 1 0", "SELECT gpumap_contains(map, 1) FROM calls");
    agree("SELECT s.key FROM probes, gpumap_semi('m', json_array(k)) s",
          "SELECT k FROM probes WHERE k IN (SELECT k FROM keys)");
    static const char *const batches[] = {
        "json_array(p.k)", "(SELECT gpumap_keys(p.k + x) FROM (SELECT 0 AS x))",
        "gpumap_array(CAST(printf('%3d', p.k) AS BLOB), 'text', 3)"};
    EACH (batch, batches)
        gives("150 150 150",
              "SELECT sum(gpumap_count('m', %s)) FROM probes p;"
              "SELECT count(*) FROM probes p, gpumap_semi('m', %s) WHERE key + 0 = p.k;"
              "SELECT count(*) FROM probes p, m WHERE m.k MATCH %s AND m.k + 0 = p.k",
              *batch, *batch, *batch);
}

/* The rows of the probe that the write leaves alone must each come once. */
TEST(a_cursor_survives_what_happens_between_its_rows) {
    static const char *const events[] = {
        "DELETE FROM t WHERE v < 100; UPDATE t SET pad = zeroblob(400) WHERE v % 9 = 0",
        "BEGIN; UPDATE t SET pad = zeroblob(400) WHERE v % 9 = 0; ROLLBACK",
        "DELETE FROM keys; SELECT gpumap_load('m')",
        "SELECT gpumap_unload('m'), gpumap_config('device', 'cpu')",
    };
    EACH (place, places)
        EACH (event, events) {
            make_map(*place);
            run("PRAGMA cache_size = 10; CREATE TABLE t AS "
                "SELECT i %% 400 + 1 AS k, i AS v, zeroblob(100) AS pad FROM %s",
                series(40000));
            sqlite3_stmt *cursor = prepare("SELECT probe_rowid FROM gpumap_semi('m', 't', 'k')");
            for (int rowid = 1; rowid < 40000; rowid += 2) {
                assert_int_equal(sqlite3_step(cursor), SQLITE_ROW);
                assert_int_equal(sqlite3_column_int(cursor, 0), rowid);
                if (rowid == 201)
                    run("%s", *event);
            }
            assert_int_equal(sqlite3_step(cursor), SQLITE_DONE);
            sqlite3_finalize(cursor);
        }
}

TEST(nothing_is_left_running) {
    make_map("DELETE");
    run("CREATE VIRTUAL TABLE s USING gpumap(k); INSERT INTO s VALUES (1), (2);"
        "SELECT * FROM gpumap_find('m', 's', 'k') LIMIT 1; SELECT v FROM m WHERE k = 2;"
        "SELECT gpumap_contains('s', 1), gpumap_any('s', 'probes', 'k')");
    refuses("absent", "SELECT gpumap_count('m', 'probes', 'absent')");
    assert_int_equal(sqlite3_txn_state(db, NULL), SQLITE_TXN_NONE);
    run("VACUUM; PRAGMA journal_mode = WAL; SELECT gpumap_load('m'); DROP TABLE probes");
    gives("0|0|0", "PRAGMA wal_checkpoint(TRUNCATE)");
}

SUITE(CASE(own_writes_are_seen_and_undone), CASE(a_prepared_statement_sees_each_commit),
      CASE(an_index_is_not_rebuilt_needlessly), CASE(writes_and_lookups_use_the_source_index),
      CASE(a_changed_source_is_an_error_until_mended), CASE(a_replaced_database_is_noticed),
      CASE(a_map_made_again_is_a_new_map), CASE(statements_that_write_what_they_read),
      CASE(a_view_is_read_once_for_each_statement), CASE(arguments_may_change_from_row_to_row),
      CASE(a_cursor_survives_what_happens_between_its_rows), CASE(nothing_is_left_running))

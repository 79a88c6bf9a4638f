/* No map outlives its data, or its table. */
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define KEYS_FOUND "SELECT group_concat(key) FROM gpumap_semi('m', '[1, 2, 3, 7, 8, 9]')"

/* Files with the same size, schema and change counter, and with the keys `first` to `first + 2`. */
static void make_twin(const char *name, int first) {
    reopen(name);
    make_table("t", "INTEGER", 3, text("i + %d", first - 1), "i");
    reopen("test.db");
}

static void copy_over(const char *from, const char *to) {
    char bytes[1 << 16];
    FILE *in = fopen(from, "rb"), *out = fopen(to, "r+b");
    assert_true(in && out);
    size_t size = fread(bytes, 1, sizeof bytes, in);
    assert_int_equal(fwrite(bytes, 1, size, out), size);
    assert_int_equal(fclose(in) | fclose(out), 0);
}

TEST(an_attached_file_is_replaced) {
    enum { RENAMED_BEFORE_BUILD, RENAMED_AFTER_BUILD, OVERWRITTEN, WAYS };
    for (int round = 0; round < 2 * WAYS; round++) {
        int way = round / 2;
        start_afresh();
        context = text("round %d", round);
        make_twin("old.db", 1);
        make_twin("new.db", 7);
        run("ATTACH 'old.db' AS other;"
            "CREATE VIRTUAL TABLE temp.m USING gpumap(k, content='other.t')");
        if (way == RENAMED_BEFORE_BUILD)
            assert_int_equal(rename("new.db", "old.db"), 0);
        usleep(round % 2 * 30000); /* with and without a tick of the file system's clock */
        gives("'1,2,3'", KEYS_FOUND);
        run("DETACH other");
        if (way == RENAMED_AFTER_BUILD)
            assert_int_equal(rename("new.db", "old.db"), 0);
        if (way == OVERWRITTEN)
            copy_over("new.db", "old.db");
        gives("'7,8,9'", "ATTACH 'old.db' AS other; " KEYS_FOUND);
    }
}

TEST(an_attached_file_that_stays_keeps_its_map) {
    make_twin("old.db", 1);
    usleep(30000);
    run("ATTACH 'old.db' AS other; CREATE VIRTUAL TABLE temp.m USING gpumap(k, content='other.t')");
    gives("'1,2,3' '1,2,3'", KEYS_FOUND "; CREATE TEMP TABLE scratch(x); " KEYS_FOUND);
    expect_text(stat_of("m", "builds"), "1", "builds");
}

TEST(an_attached_wal_is_committed_to_during_the_build) {
    sqlite3 *writer = open_database("other.db");
    run_on(writer, "PRAGMA journal_mode = WAL; CREATE TABLE t(k); INSERT INTO t VALUES (1);"
                   "PRAGMA wal_checkpoint");
    usleep(30000);
    run("ATTACH 'other.db' AS other; CREATE VIRTUAL TABLE temp.m USING gpumap(k, "
        "content='other.t');"
        "BEGIN; SELECT * FROM other.t");
    run_on(writer, "UPDATE t SET k = 7");
    gives("'1' '7'", KEYS_FOUND "; COMMIT; DETACH other; ATTACH 'other.db' AS other; " KEYS_FOUND);
    assert_int_equal(sqlite3_close(writer), SQLITE_OK);
}

TEST(a_reader_of_uncommitted_rows) {
    static const char *const endings[] = {
        "DELETE FROM m WHERE k = 1; INSERT INTO m VALUES (2); COMMIT",
        "DELETE FROM m WHERE k = 1; INSERT INTO m VALUES (2)",
        "ROLLBACK TO a; INSERT INTO m VALUES (2); COMMIT"};
    EACH (ending, endings) {
        start_afresh();
        context = *ending;
        reopen("file:test.db?cache=shared");
        sqlite3 *writer = open_database("file:test.db?cache=shared");
        run("CREATE VIRTUAL TABLE m USING gpumap(k); PRAGMA read_uncommitted = ON");
        run_on(writer, "BEGIN; INSERT INTO m VALUES (3); SAVEPOINT a; INSERT INTO m VALUES (1)");
        gives("2 '1,3'", "SELECT gpumap_load('m'); " KEYS_FOUND);
        run_on(writer, *ending);
        gives("'2,3' 2", KEYS_FOUND "; SELECT k FROM m WHERE k IN (1, 2)");
        assert_int_equal(sqlite3_close(writer), SQLITE_OK);
    }
}

TEST(an_image_from_the_middle_of_a_transaction) {
    sqlite3_int64 size;
    run("CREATE VIRTUAL TABLE m USING gpumap(k); BEGIN; INSERT INTO m VALUES (1)");
    unsigned char *image = sqlite3_serialize(db, "main", &size, 0);
    gives("2", "INSERT INTO m VALUES (2); COMMIT; SELECT gpumap_load('m')");
    assert_int_equal(
        sqlite3_deserialize(db, "main", image, size, size, SQLITE_DESERIALIZE_FREEONCLOSE),
        SQLITE_OK);
    gives("1", "SELECT gpumap_load('m')");
}

static sqlite3_blob *open_writable_blob(void) {
    sqlite3_blob *blob;
    run("CREATE TABLE files(bytes); INSERT INTO files VALUES (zeroblob(9))");
    assert_int_equal(sqlite3_blob_open(db, "main", "files", "bytes", 1, true, &blob), SQLITE_OK);
    return blob;
}

TEST(a_blob_handle_is_not_the_running_statement) {
    static const char *const sources[] = {"t", "seen"};
    EACH (source, sources) {
        start_afresh();
        make_table("t", "INTEGER", 3, "i", "i");
        run("CREATE VIEW seen AS SELECT k + 0 AS k FROM t;"
            "CREATE VIRTUAL TABLE m USING gpumap(k, content=%s)",
            context = *source);
        sqlite3_blob *blob = open_writable_blob();
        sqlite3_stmt *cursor = prepare("SELECT key FROM gpumap_semi('m', '[1, 2]')");
        assert_int_equal(sqlite3_step(cursor), SQLITE_ROW);
        gives("9 1", "INSERT INTO t VALUES (9, 9); SELECT k FROM m WHERE k = 9;"
                     "SELECT gpumap_contains('m', 9)");
        sqlite3_finalize(cursor);
        sqlite3_blob_close(blob);
    }
}

TEST(a_blob_handle_does_not_force_builds) {
    run("PRAGMA journal_mode = WAL");
    make_table("t", "INTEGER UNIQUE", 50000, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t)");
    sqlite3_blob *blob = open_writable_blob();
    for (int i = 1; i < 9; i++)
        gives(text("%d", i), "SELECT k FROM m WHERE k = %d", i);
    expect_text(stat_of("m", "builds"), "0", "builds");
    sqlite3_blob_close(blob);
}

static void ask(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_result_int64(call, number("%s", sqlite3_value_text(values[0])));
}

TEST(a_statement_that_a_writer_calls_has_its_own_view) {
    make_table("t", "INTEGER", 3, "i", "i");
    make_table("steps", "INTEGER", 3, "i + 10", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t)");
    sqlite3_create_function(db, "ask", 1, SQLITE_UTF8, NULL, ask, NULL, NULL);
    gives("3 4 5", "INSERT INTO t SELECT k, ask('SELECT gpumap_load(''m'')') FROM steps "
                   "WHERE NOT gpumap_contains('m', k); SELECT v FROM t WHERE k > 10");
}

TEST(a_map_goes_with_its_table) {
    static const char *const undone[] = {
        "BEGIN; CREATE VIRTUAL TABLE m USING gpumap(k, content=t); SELECT gpumap_load('m'); "
        "ROLLBACK",
        "BEGIN; CREATE VIRTUAL TABLE m USING gpumap(k); SELECT gpumap_load('m'); ROLLBACK",
        "BEGIN; SAVEPOINT a; CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
        "SELECT gpumap_load('m'); ROLLBACK TO a; COMMIT",
        "CREATE VIRTUAL TABLE n USING gpumap(k, content=t); BEGIN; ALTER TABLE n RENAME TO m;"
        "SELECT gpumap_load('m'); ROLLBACK; DROP TABLE n",
    };
    make_table("t", "INTEGER", 3, "i", "i");
    EACH (steps, undone) {
        run("%s", context = *steps);
        gives("", "SELECT name FROM gpumap_stats");
    }
    sqlite3 *other = open_database("test.db");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t); SELECT gpumap_load('m')");
    run_on(other, "CREATE TABLE unrelated(x)");
    gives("'m'|3", "SELECT name, keys FROM gpumap_stats");
    run_on(other, "DROP TABLE m");
    gives("", "SELECT name FROM gpumap_stats");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(a_lost_map_leaves_room_for_the_next) {
    make_table("t", "INTEGER", 100000, "scramble(i)", "i");
    run("SELECT gpumap_config(%Q, 12e6)", on_gpu() ? "gpu_memory_limit" : "memory_limit");
    sqlite3 *other = open_database("test.db");
    for (int i = 0; i < 12; i++) {
        gives("100000",
              "BEGIN; CREATE VIRTUAL TABLE m%d USING gpumap(k, content=t);"
              "SELECT gpumap_load('m%d'); %s",
              i, i, i % 2 ? "ROLLBACK" : "COMMIT");
        run_on(other, text("DROP TABLE IF EXISTS m%d", i));
    }
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

/* Reloading a schema frees the table that is being created, so the CREATE must start again. */
TEST(a_temp_table_is_created_after_another_connection_s_schema_change) {
    static const char *const sources[] = {"t", "main.t", "main.v", "late"};
    EACH (source, sources)
        for (int in_transaction = 0; in_transaction < 2; in_transaction++) {
            start_afresh();
            make_table("t", "INTEGER", 3, "i", "i");
            run("CREATE VIEW v AS SELECT * FROM t; SELECT * FROM v; %s",
                in_transaction ? "BEGIN" : "");
            sqlite3_stmt *create = prepare(
                "CREATE VIRTUAL TABLE temp.m USING gpumap(k, content=%Q)", context = *source);
            sqlite3 *other = open_database("test.db");
            run_on(other, "CREATE TABLE late AS SELECT * FROM t");
            assert_int_equal(sqlite3_close(other), SQLITE_OK);
            assert_int_equal(sqlite3_step(create), SQLITE_DONE);
            assert_int_equal(sqlite3_stmt_status(create, SQLITE_STMTSTATUS_REPREPARE, 0), 1);
            sqlite3_finalize(create);
            gives("'1,2,3'", KEYS_FOUND);
            gives("1", "SELECT count(*) FROM temp.sqlite_master");
        }
}

SUITE(CASE(a_temp_table_is_created_after_another_connection_s_schema_change),
      CASE(an_attached_file_is_replaced), CASE(an_attached_file_that_stays_keeps_its_map),
      CASE(an_attached_wal_is_committed_to_during_the_build), CASE(a_reader_of_uncommitted_rows),
      CASE(an_image_from_the_middle_of_a_transaction),
      CASE(a_blob_handle_is_not_the_running_statement), CASE(a_blob_handle_does_not_force_builds),
      CASE(a_statement_that_a_writer_calls_has_its_own_view), CASE(a_map_goes_with_its_table),
      CASE(a_lost_map_leaves_room_for_the_next))

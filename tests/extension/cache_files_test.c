/* Files and logs in states that the other suites do not come to. */
#include <stdio.h>
#include <unistd.h>

#include "cache/scene.h"

static sqlite3_file *file_of(int pointer) {
    sqlite3_file *file;
    assert_int_equal(sqlite3_file_control(db, "main", pointer, &file), SQLITE_OK);
    return file;
}

static volatile uint32_t *wal_index(void) {
    volatile void *region;
    sqlite3_file *file = file_of(SQLITE_FCNTL_FILE_POINTER);
    assert_int_equal(file->pMethods->xShmMap(file, 0, 32768, 0, &region), SQLITE_OK);
    return region;
}

TEST(a_file_that_is_moved_once_its_map_is_built) {
    for (int is_replaced = 0; is_replaced < 2; is_replaced++) {
        make_scene("WAL");
        check_both();
        assert_int_equal(rename("test.db", "moved.db"), 0);
        if (is_replaced)
            copy_file("moved.db", "test.db");
        check_both();
        run(CHANGE_KEYS "; PRAGMA wal_checkpoint");
        check_both();
    }
}

static const sqlite3_io_methods *inner_methods;

static int pass_write_on(sqlite3_file *file, const void *data, int bytes, sqlite3_int64 offset) {
    return inner_methods->xWrite(file, data, bytes, offset);
}

TEST(a_file_whose_methods_the_application_wraps_later) {
    make_scene("DELETE");
    check_both();
    sqlite3_file *file = file_of(SQLITE_FCNTL_FILE_POINTER);
    sqlite3_io_methods wrapped = *(inner_methods = file->pMethods);
    wrapped.xWrite = pass_write_on;
    file->pMethods = &wrapped;
    check_both();
    run(CHANGE_KEYS);
    check_both();
    file->pMethods = inner_methods;
    check_both();
}

/* SQLite has read the header by then, and does not look again within the transaction. */
TEST(a_header_that_is_not_sqlites) {
    static const struct {
        int offset;
        uint8_t byte;
    } changes[] = {{0, 'x'}, {16, 1}, {16, 3}, {20, 8}};
    make_scene("DELETE");
    sqlite3_file *file = file_of(SQLITE_FCNTL_FILE_POINTER);
    EACH (change, changes) {
        uint8_t before;
        run("SELECT gpumap_unload('m'); BEGIN; SELECT count(*) FROM keys");
        assert_int_equal(file->pMethods->xRead(file, &before, 1, change->offset) |
                             file->pMethods->xWrite(file, &change->byte, 1, change->offset),
                         SQLITE_OK);
        check_map();
        expect_text(stat_of("m", "last_reader"), "'sql'", "last_reader");
        assert_int_equal(file->pMethods->xWrite(file, &before, 1, change->offset), SQLITE_OK);
        run("COMMIT");
    }
}

TEST(a_file_with_nothing_committed) {
    run("BEGIN");
    make_table("t", "INTEGER", 20, "i % 7", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    check_bulk("m", "t", "t");
}

TEST(a_file_that_is_cut_short_within_a_transaction) {
    make_scene("DELETE");
    run("BEGIN; SELECT count(*) FROM other");
    int64_t last_leaf = number("PRAGMA page_count") - 1;
    assert_int_equal(truncate("test.db", last_leaf * 1024 + 10), 0);
    sqlite3_db_release_memory(db);
    check_plain(MEMBERS);
    fails_with(SQLITE_CORRUPT, "SELECT gpumap_count('m', 'probes', 'k')");
}

/* A mark that no reader has set is beyond every frame. */
TEST(a_read_mark_beyond_the_last_commit) {
    enum { READ_MARKS = 25, READERS = 5 };
    make_scene("WAL");
    check_both();
    run("BEGIN; SELECT count(*) FROM other");
    run_on(another("test.db"), CHANGE_KEYS);
    volatile uint32_t *marks = wal_index() + READ_MARKS;
    for (int i = 1; i < READERS; i++)
        marks[i] = UINT32_MAX;
    run("SELECT gpumap_unload('m')");
    check_both();
}

TEST(a_cursor_goes_on_after_writes_to_another_table_and_its_own) {
    static const char *const between[] = {CHANGE_OTHER, "DELETE FROM probes WHERE k > 4400"};
    EACH (write, between) {
        make_scene("DELETE");
        const char *got[2];
        const char *queries[] = {"SELECT key FROM gpumap_anti('m', 'probes', 'k')",
                                 "SELECT k FROM probes WHERE k NOT IN (SELECT k FROM keys)"};
        /* The function has read one chunk by its first row, and must not have reached the last. */
        run("UPDATE probes SET v = zeroblob(900)");
        for (int i = 0; i < 2; i++) {
            sqlite3_str *out = sqlite3_str_new(NULL);
            sqlite3_stmt *select = prepare("%s", queries[i]);
            for (int row = 0; sqlite3_step(select) == SQLITE_ROW; row++) {
                sqlite3_str_appendf(out, "%d ", sqlite3_column_int(select, 0));
                if (!row)
                    run("BEGIN; %s", *write);
            }
            assert_int_equal(sqlite3_finalize(select), SQLITE_OK);
            run("ROLLBACK");
            got[i] = keep(out);
        }
        expect_text(got[0], got[1], *write);
    }
}

TEST(changes_at_the_edge_of_a_tree) {
    static const char *const changes[] = {
        "DELETE FROM keys WHERE rowid = (SELECT max(rowid) FROM keys);"
        "INSERT INTO keys(rowid, k, v) VALUES (3000, 3, 3)",
        "DELETE FROM keys", "INSERT INTO keys VALUES (2, 2)",
        "UPDATE keys SET k = zeroblob(9000); " CHANGE_OTHER, "DELETE FROM keys; VACUUM"};
    static const char *const modes[] = {"DELETE", "WAL"};
    EACH (mode, modes) {
        make_scene(*mode);
        EACH (change, changes) {
            run("SELECT gpumap_load('m'); %s; PRAGMA wal_checkpoint", context = *change);
            agree("SELECT gpumap_load('m'), gpumap_count('m', 'probes', 'k')",
                  "SELECT (SELECT count(*) FROM keys), count(*) FROM probes WHERE k IN (SELECT k "
                  "FROM keys)");
        }
    }
}

/* Such a statement has written, but its changes are not yet counted. */
TEST(a_write_with_no_journal_that_is_still_giving_rows) {
    for (int is_loaded = 0; is_loaded < 2; is_loaded++) {
        make_scene("OFF");
        run("%s BEGIN IMMEDIATE", is_loaded ? "SELECT gpumap_load('m');" : "");
        sqlite3_stmt *write = prepare(CHANGE_KEYS " RETURNING k");
        assert_int_equal(sqlite3_step(write), SQLITE_ROW);
        check_map();
        assert_int_equal(sqlite3_finalize(write), SQLITE_OK);
        check_map();
    }
}

TEST(a_journal_of_several_parts) {
    make_scene("DELETE");
    run("INSERT INTO other SELECT zeroblob(900) FROM %s", series(30));
    run("PRAGMA synchronous = NORMAL; BEGIN; UPDATE other SET x = 1");
    assert_int_equal(sqlite3_db_cacheflush(db), SQLITE_OK);
    check_both();
    run(CHANGE_KEYS);
    assert_int_equal(sqlite3_db_cacheflush(db), SQLITE_OK);
    check_both();
}

TEST(a_cache_that_is_listed_while_the_file_is_locked) {
    make_scene("DELETE");
    check_both();
    sqlite3 *writer = another("test.db");
    sqlite3 *first = db;
    db = another(":memory:");
    run("ATTACH 'test.db' AS file");
    sqlite3_busy_handler(db, NULL, NULL);
    run_on(writer, "BEGIN EXCLUSIVE; " CHANGE_KEYS);
    assert_true(cached("kind = 'map'") > 0);
    run_on(writer, "COMMIT");
    db = first;
    check_both();
}

/* With no wait, the file's times often stay the same. Its change counter does not, and that is all
 * that SQLite goes by. */
TEST(a_copy_of_the_same_size_at_once) {
    make_scene("DELETE");
    copy_file("test.db", "0.db");
    run(CHANGE_KEYS);
    copy_file("test.db", "1.db");
    for (int round = 0; round < 20; round++) {
        copy_file(text("%d.db", round % 2), "test.db");
        if (round % 4 < 2)
            check_map();
        else
            check_plain(MEMBERS);
    }
}

SUITE(CACHE_CASE(a_copy_of_the_same_size_at_once),
      CACHE_CASE(a_file_that_is_moved_once_its_map_is_built),
      CACHE_CASE(a_file_whose_methods_the_application_wraps_later),
      CACHE_CASE(a_header_that_is_not_sqlites), CACHE_CASE(a_file_with_nothing_committed),
      CACHE_CASE(a_file_that_is_cut_short_within_a_transaction),
      CACHE_CASE(a_read_mark_beyond_the_last_commit),
      CACHE_CASE(a_cursor_goes_on_after_writes_to_another_table_and_its_own),
      CACHE_CASE(changes_at_the_edge_of_a_tree),
      CACHE_CASE(a_write_with_no_journal_that_is_still_giving_rows),
      CACHE_CASE(a_journal_of_several_parts),
      CACHE_CASE(a_cache_that_is_listed_while_the_file_is_locked))

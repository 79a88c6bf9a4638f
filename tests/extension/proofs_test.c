/* Pages are read only where they are known to be what SQLite sees. */
#include <stdio.h>

#include "support.h"

/* A VFS that keeps each byte after the first page with its lowest bit flipped. It passes all else
 * through, file controls too, so a file of its own says that its VFS is "unix". */
static sqlite3_vfs *real_vfs;
static sqlite3_io_methods real_methods, flipping_methods;

static void flip(uint8_t *bytes, int size, sqlite3_int64 offset) {
    for (int i = 0; i < size; i++)
        bytes[i] ^= offset + i >= 4096;
}

static int read_flipped(sqlite3_file *file, void *to, int size, sqlite3_int64 offset) {
    int code = real_methods.xRead(file, to, size, offset);
    if (code == SQLITE_OK)
        flip(to, size, offset);
    return code;
}

static int write_flipped(sqlite3_file *file, const void *from, int size, sqlite3_int64 offset) {
    uint8_t page[4096];
    flip(memcpy(page, from, size), size, offset);
    return real_methods.xWrite(file, page, size, offset);
}

static int open_flipped(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                        int *granted) {
    (void)vfs;
    int code = real_vfs->xOpen(real_vfs, name, file, flags, granted);
    if (code == SQLITE_OK && flags & SQLITE_OPEN_MAIN_DB) {
        flipping_methods = real_methods = *file->pMethods;
        flipping_methods.xRead = read_flipped;
        flipping_methods.xWrite = write_flipped;
        file->pMethods = &flipping_methods;
    }
    return code;
}

TEST(a_shim_is_noticed_whatever_its_name) {
    static const char *const names[] = {"flipping", "unix"};
    real_vfs = sqlite3_vfs_find("unix");
    EACH (name, names) {
        sqlite3_vfs shim = *real_vfs;
        shim.zName = context = *name;
        shim.xOpen = open_flipped;
        sqlite3_vfs_register(&shim, true);
        reopen(text("%s.db", *name));
        make_table("t", "INTEGER", 2000, "i", "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
        check_bulk("m", "t", "t");
        const char *reader = stat_of("m", "last_reader"), *note = stat_of("m", "last_note");
        close_database();
        sqlite3_vfs_unregister(&shim);
        sqlite3_vfs_register(real_vfs, true);
        expect_text(reader, "'sql'", "last_reader");
        assert_non_null(strstr(note, "VFS"));
    }
}

TEST(reserved_bytes_that_only_the_wal_tells_of) {
    int reserved = 8;
    run("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0");
    make_table("t", "", 300, "printf('%.*c', 4000 + i, 'x')", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); PRAGMA wal_checkpoint(TRUNCATE)");
    sqlite3 *other = open_database("test.db");
    run_on(other, "PRAGMA wal_autocheckpoint = 0");
    sqlite3_file_control(other, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    run_on(other, "VACUUM");
    gives("300", "SELECT gpumap_count('m', 't', 'k')");
    assert_non_null(strstr(stat_of("m", "last_note"), "reserves bytes"));
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(a_write_transaction_that_no_journal_describes) {
    static const char *const modes[] = {"OFF", "WAL", "DELETE"};
    EACH (mode, modes) {
        start_afresh();
        run("PRAGMA journal_mode = %s", context = *mode);
        make_table("t", "INTEGER", 3, "i", "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t); PRAGMA wal_checkpoint(TRUNCATE)");
        gives("3 4", "BEGIN IMMEDIATE; SELECT gpumap_count('m', 't', 'k');"
                     "INSERT INTO t VALUES (4, 4); SELECT gpumap_count('m', 't', 'k'); COMMIT");
    }
}

TEST(such_a_transaction_keeps_a_map_until_it_writes) {
    static const char *const modes[] = {"DELETE", "OFF"};
    static const char *const steps[] = {"INSERT INTO t VALUES (9, 9)", "ROLLBACK; BEGIN IMMEDIATE",
                                        "UPDATE t SET k = k + 1",
                                        "DROP TABLE t; CREATE TABLE t(k INTEGER, v)", "COMMIT"};
    EACH (mode, modes) {
        start_afresh();
        run("PRAGMA journal_mode = %s", *mode);
        make_table("t", "INTEGER", 3, "i", "i");
        make_table("p", "INTEGER", 9, "i", "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); BEGIN IMMEDIATE");
        check_bulk("m", "t", "p");
        expect_text(stat_of("m", "builds"), "1", *mode);
        EACH (step, steps) {
            run("%s", context = *step);
            check_bulk("m", "t", "p");
        }
    }
}

TEST(a_blob_write_with_no_journal) {
    sqlite3_blob *blob;
    run("PRAGMA journal_mode = OFF; CREATE TABLE t(k TEXT); INSERT INTO t VALUES ('1');"
        "CREATE VIRTUAL TABLE m USING gpumap(k, content=t); CREATE VIRTUAL TABLE n USING gpumap(k "
        "INTEGER, content=t);"
        "SELECT gpumap_load('m'), gpumap_load('n'); BEGIN IMMEDIATE");
    assert_int_equal(sqlite3_blob_open(db, "main", "t", "k", 1, true, &blob), SQLITE_OK);
    assert_int_equal(sqlite3_blob_write(blob, "2", 1, 0) | sqlite3_blob_close(blob), SQLITE_OK);
    gives("1|1", "SELECT gpumap_contains('m', 2), gpumap_contains('n', 2)");
}

static void make_counted(void) {
    make_table("t", "INTEGER", 300, "i * 2", "i");
    make_table("p", "INTEGER", 300, "i", "i");
    run("CREATE TABLE other(x); CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
}

/* `note` is part of the reason for reading through SQL, or NULL if pages are to be read. */
static void check_count(const char *note) {
    agree("SELECT gpumap_unload('m'), gpumap_load('m'), gpumap_count('m', 'p', 'k')",
          "SELECT NULL, (SELECT count(*) FROM t), count(*) FROM p WHERE k IN (SELECT k FROM t)");
    expect_text(stat_of("m", "last_reader"), note ? "'sql'" : "'pages'", stat_of("m", "last_note"));
    if (note && !strstr(stat_of("m", "last_note"), note))
        fail_msg("%s: %s", context, stat_of("m", "last_note"));
}

TEST(each_vfs_for_unix) {
    static const char *const kinds[][2] = {{"unix-excl"}, {"unix-none"}, {"unix-dotfile", "VFS"}};
    EACH (kind, kinds) {
        reopen(text("file:%s.db?vfs=%s", context = (*kind)[0], (*kind)[0]));
        make_counted();
        check_count((*kind)[1]);
        run("UPDATE t SET k = k + 1001 WHERE v < 50");
        check_count((*kind)[1]);
    }
}

TEST(a_journal_that_cannot_be_followed) {
    static const struct {
        const char *what;
        int offset, size;
        uint8_t bytes[12];
    } damaged[] = {
        {"its magic", 0, 1, {1}},
        {"more records than it has",
         0,
         12,
         {0xD9, 0xD5, 5, 0xF9, 0x20, 0xA1, 0x63, 0xD7, 0, 0, 0, 9}},
        {"a small sector", 20, 4, {0, 0, 0, 1}},
        {"a large sector", 20, 4, {1}},
        {"another page size", 24, 4, {0, 0, 2}},
        {"no page size", 24, 4, {0}},
    };
    make_counted();
    run("BEGIN; INSERT INTO other VALUES (1)");
    sqlite3_file *log;
    uint8_t header[28];
    sqlite3_file_control(db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    assert_int_equal(log->pMethods->xRead(log, header, sizeof header, 0), SQLITE_OK);
    EACH (d, damaged) {
        context = d->what;
        check_count(NULL);
        assert_int_equal(log->pMethods->xWrite(log, d->bytes, d->size, d->offset), SQLITE_OK);
        check_count("journal");
        assert_int_equal(log->pMethods->xWrite(log, header, sizeof header, 0), SQLITE_OK);
    }
}

/* The index begins with two copies of a header of 12 words. SQLite has its own copy by now. */
TEST(a_wal_index_that_cannot_be_trusted) {
    static const struct {
        const char *what;
        int word, twin;
        uint32_t value;
    } damaged[] = {{"a torn header", 2, 2, 12345},
                   {"another version", 0, 12, 1},
                   {"not initialised", 3, 15, 0},
                   {"a checkpoint beyond the last commit", 24, 24, 1 << 20}};
    run("PRAGMA journal_mode = WAL");
    make_counted();
    run("BEGIN; SELECT count(*) FROM t");
    sqlite3_file *file;
    volatile void *region;
    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    assert_int_equal(file->pMethods->xShmMap(file, 0, 32768, 0, &region), SQLITE_OK);
    volatile uint32_t *words = region;
    EACH (d, damaged) {
        context = d->what;
        uint32_t before = words[d->word];
        words[d->word] = words[d->twin] = d->value;
        check_count("index could not be read");
        words[d->word] = words[d->twin] = before;
    }
}

TEST(a_new_index_that_is_not_committed) {
    make_counted();
    run("BEGIN; CREATE INDEX by_key ON p(k)");
    check_count("changed the schema");
    run("COMMIT; BEGIN; CREATE TABLE more(x)");
    check_count(NULL);
}

TEST(a_journal_far_larger_than_the_table) {
    make_counted();
    run("INSERT INTO other SELECT zeroblob(3000) FROM %s; BEGIN; UPDATE other SET x = 1",
        series(200));
    check_count("far more than the table");
}

TEST(a_file_that_has_been_moved_away) {
    run("PRAGMA journal_mode = WAL");
    make_counted();
    reopen("test.db");
    run("SELECT count(*) FROM t");
    assert_int_equal(rename("test.db", "moved.db"), 0);
    for (int round = 0; round < 2; round++) {
        check_bulk("m", "t", "p");
        run("UPDATE t SET k = k + 1 WHERE v < 50");
    }
}

SUITE(CASE(such_a_transaction_keeps_a_map_until_it_writes), CASE(a_blob_write_with_no_journal),
      CASE(a_shim_is_noticed_whatever_its_name), CASE(reserved_bytes_that_only_the_wal_tells_of),
      CASE(a_write_transaction_that_no_journal_describes), CASE(each_vfs_for_unix),
      CASE(a_journal_that_cannot_be_followed), CASE(a_wal_index_that_cannot_be_trusted),
      CASE(a_new_index_that_is_not_committed), CASE(a_journal_far_larger_than_the_table),
      CASE(a_file_that_has_been_moved_away))

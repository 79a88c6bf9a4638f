/* Which commits a cached map outlives, and which it must not. tests/controls takes out the rules
 * that decide this one at a time, and expects a test here to fail. */
#include <stdio.h>
#include <unistd.h>

#include "cache/scene.h"

static const char *const rollback_modes[] = {"DELETE", "TRUNCATE", "PERSIST", "MEMORY"};
static const char *const harmless[] = {
    CHANGE_OTHER,
    "UPDATE probes SET v = v + 1 WHERE k < 50",
    "CREATE TABLE new(x); INSERT INTO new VALUES (zeroblob(9000))",
    "CREATE INDEX by_v ON probes(v)",
    "ALTER TABLE other ADD y",
    "DROP TABLE new",
    "BEGIN; DELETE FROM keys; ROLLBACK",
};

static void outlive_harmless_writes(sqlite3 *writer) {
    check_both();
    EACH (sql, harmless) {
        run_on(writer, context = *sql);
        check_both();
        assert_int_equal(builds(), 1);
    }
    run_on(writer, CHANGE_KEYS);
    check_both();
    assert_int_equal(builds(), 2);
}

TEST(commits_to_other_tables_under_wal) {
    for (int own = 0; own < 2; own++) {
        make_scene("WAL");
        outlive_harmless_writes(own ? db : another("test.db"));
    }
}

TEST(its_own_commits_with_a_rollback_journal) {
    EACH (mode, rollback_modes) {
        make_scene(*mode);
        outlive_harmless_writes(db);
    }
}

TEST(commits_of_others_with_a_rollback_journal) {
    EACH (mode, rollback_modes) {
        make_scene(context = *mode);
        check_both();
        run_on(another("test.db"), CHANGE_KEYS);
        run(CHANGE_OTHER);
        settle("test.db");
        check_both();
    }
}

TEST(commits_of_another_process_under_wal) {
    int go[2], done[2];
    char byte;
    make_scene("WAL");
    copy_file("test.db", "shared.db");
    copy_file("test.db-wal", "shared.db-wal");
    assert_int_equal(pipe(go) | pipe(done), 0);
    pid_t child = fork_child();
    db = another("shared.db");
    if (!child) {
        close(go[1]);
        for (int i = 0; read(go[0], &byte, 1) == 1; i++) {
            run(i ? CHANGE_KEYS : CHANGE_OTHER);
            assert_int_equal(write(done[1], "", 1), 1);
        }
        _exit(0);
    }
    close(done[1]);
    check_both();
    for (int i = 1; i <= 2; i++) {
        assert_true(write(go[1], "", 1) == 1 && read(done[0], &byte, 1) == 1);
        check_both();
        assert_int_equal(builds(), i);
    }
    close(go[0]), close(go[1]), close(done[0]);
    expect_success_of(child);
}

TEST(checkpoints) {
    static const char *const modes[] = {"PASSIVE", "FULL", "RESTART", "TRUNCATE"};
    EACH (mode, modes) {
        make_scene("WAL");
        sqlite3 *writer = another("test.db");
        const char *checkpoint = context = text("PRAGMA wal_checkpoint(%s)", *mode);
        run_on(writer, checkpoint);
        settle("test.db");
        check_both();
        run_on(writer, CHANGE_OTHER);
        check_both();
        assert_int_equal(builds(), 1);
        /* The change is in the file by the time that the reader looks, and in a WAL that is gone.
         */
        run_on(writer, text(CHANGE_KEYS "; %s; " CHANGE_OTHER, checkpoint));
        settle("test.db");
        check_both();
        /* This time it is only in a WAL that the map knows nothing of. */
        run_on(writer, checkpoint);
        settle("test.db");
        run("SELECT gpumap_unload('m')");
        check_both();
        run_on(writer, CHANGE_KEYS);
        check_both();
    }
}

TEST(a_map_follows_the_file_from_one_wal_to_the_next) {
    make_scene("WAL");
    sqlite3 *writer = another("test.db");
    for (int i = 0; i < 4; i++) {
        check_map();
        run_on(writer, CHANGE_OTHER "; PRAGMA wal_checkpoint(RESTART)");
        settle("test.db");
        check_map();
        run_on(writer, CHANGE_OTHER);
    }
    assert_int_equal(builds(), 1);
}

static sqlite3 *restarter;

static void restart_at_a_checksum(size_t bytes) {
    if (bytes == 8) {
        before_reads(NULL);
        run_on(restarter, CHANGE_OTHER);
    }
}

/* A reader of a WAL that is all checkpointed does not hold off a restart, which clears the list of
 * its frames. */
TEST(a_restart_while_the_frames_are_listed) {
    make_scene("WAL");
    restarter = another("test.db");
    check_map();
    run_on(restarter, CHANGE_KEYS "; PRAGMA wal_checkpoint");
    int64_t changes = sqlite3_total_changes64(restarter);
    before_reads(restart_at_a_checksum);
    check_map();
    assert_int_equal(sqlite3_total_changes64(restarter), changes + 1);
}

static void check_kept(sqlite3_stmt *members) {
    assert_int_equal(sqlite3_step(members), SQLITE_ROW);
    const char *got =
        text("%s|%s", sqlite3_column_text(members, 0), sqlite3_column_text(members, 1));
    assert_int_equal(sqlite3_reset(members), SQLITE_OK);
    expect_text(got, rows(MEMBERS), MEMBERS);
}

/* Drivers keep their prepared statements, so gpumap is not called until the snapshot has begun. If
 * older readers have all the read locks, it takes a second run to know where that ends. */
TEST(a_statement_that_is_run_again_after_commits) {
    for (int old_readers = 0; old_readers <= 4; old_readers += 4) {
        make_scene("WAL");
        sqlite3 *writers[] = {db, another("test.db")};
        sqlite3_stmt *members;
        for (int i = 0; i < old_readers; i++)
            run_on(another("test.db"), CHANGE_OTHER "; BEGIN; SELECT count(*) FROM other");
        assert_int_equal(sqlite3_prepare_v2(db, rewritten(MEMBERS), -1, &members, NULL), SQLITE_OK);
        for (int i = 0; i < 5; i++) {
            check_kept(members);
            if (old_readers)
                check_kept(members);
            /* Only what is read from pages is kept. */
            assert_int_equal(cached("kind = 'map' AND name = 'keys'"), 1);
            run_on(writers[i % 2], CHANGE_KEYS);
        }
        sqlite3_finalize(members);
    }
}

/* There are only four read locks, so later readers share one whose mark is too early. */
TEST(more_snapshots_than_read_locks) {
    sqlite3 *readers[7];
    make_scene("WAL");
    sqlite3 *writer = db;
    for (size_t i = 0; i < COUNT(readers); i++) {
        db = readers[i] = another("test.db");
        check_both();
        run_on(writer, CHANGE_KEYS);
        run("BEGIN; SELECT count(*) FROM other");
    }
    EACH (reader, readers) {
        db = *reader;
        check_both();
    }
}

TEST(its_own_uncommitted_rows) {
    static const char *const modes[] = {"DELETE", "PERSIST", "MEMORY", "OFF", "WAL"};
    EACH (mode, modes)
        for (int stamp_is_old = 0; stamp_is_old < 2; stamp_is_old++) {
            make_scene(context = *mode);
            check_both();
            run("%s; BEGIN; " CHANGE_KEYS, stamp_is_old ? CHANGE_OTHER : "");
            check_both();
            run("COMMIT");
            check_both();
        }
}

TEST(more_writes_than_a_handle_remembers) {
    make_scene("MEMORY");
    check_both();
    run(CHANGE_KEYS "; INSERT INTO other VALUES (zeroblob(67000 * 1024))");
    check_both();
}

TEST(a_spell_under_wal) {
    make_scene("DELETE");
    check_both();
    sqlite3 *second = open_rewriting("test.db");
    run("PRAGMA journal_mode = WAL; " CHANGE_KEYS);
    run_on(second, "SELECT * FROM other; PRAGMA wal_checkpoint");
    assert_int_equal(sqlite3_close(second), SQLITE_OK);
    gives("'delete'", "PRAGMA journal_mode = DELETE");
    check_both();
}

/* The scene's own connection keeps the cache alive meanwhile. The WAL stays as it is left. */
static void visit_copy(const char *sql, bool checks) {
    sqlite3 *keeper = db;
    db = open_rewriting("copy.db");
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    run("%s", sql);
    settle("copy.db");
    if (checks)
        check_plain(MEMBERS);
    close_database();
    db = keeper;
}

TEST(a_wal_that_is_restored_and_takes_another_course) {
    for (int goes_further = 0; goes_further < 2; goes_further++) {
        make_scene("DELETE");
        copy_file("test.db", "copy.db");
        visit_copy("PRAGMA journal_mode = WAL; " CHANGE_OTHER, false);
        copy_file("copy.db-wal", "saved");
        visit_copy(CHANGE_KEYS, true);
        assert_int_equal(cached("kind = 'map'"), 1);
        copy_file("saved", "copy.db-wal");
        visit_copy(text("UPDATE keys SET k = k + 3 WHERE rowid = 900; %s",
                        goes_further ? CHANGE_OTHER : ""),
                   true);
    }
}

TEST(a_wal_that_is_thrown_away) {
    make_scene("DELETE");
    copy_file("test.db", "copy.db");
    visit_copy("PRAGMA journal_mode = WAL", false);
    settle("copy.db");
    visit_copy(CHANGE_KEYS, true);
    assert_int_equal(cached("kind = 'map'"), 1);
    assert_int_equal(unlink("copy.db-wal"), 0);
    visit_copy("", true);
}

/* The two files have the same size and the same change counter. */
TEST(a_file_that_is_replaced) {
    for (int way = 0; way < 3; way++) {
        make_scene("DELETE");
        copy_file("test.db", "copy.db");
        run(CHANGE_KEYS);
        visit_copy("UPDATE keys SET k = k + 3 WHERE rowid = 900", true);
        assert_int_equal(cached("kind = 'map'"), 1);
        if (way == 1)
            assert_int_equal(unlink("copy.db"), 0);
        copy_file("test.db", way == 2 ? "new.db" : "copy.db");
        if (way == 2)
            assert_int_equal(rename("new.db", "copy.db"), 0);
        visit_copy("", true);
    }
}

/* Puts other keys in test.db behind SQLite's back, as `cp` does. The size stays the same, and so
 * does the change counter, by which SQLite would notice. */
static void copy_changed_file_over(const char *change) {
    uint8_t header[100];
    copy_file("test.db", "copy.db");
    run_on(another("copy.db"), text("%s; PRAGMA wal_checkpoint(TRUNCATE)", change));
    FILE *from = fopen("test.db", "rb"), *to = fopen("copy.db", "r+b");
    assert_true(from && to && fread(header, sizeof header, 1, from) &&
                fwrite(header, sizeof header, 1, to));
    assert_int_equal(fclose(from) | fclose(to), 0);
    settle("test.db");
    copy_file("copy.db", "test.db");
    /* What SQLite has cached of the old file is not at issue. */
    sqlite3_db_release_memory(db);
}

/* The idle connection keeps the WAL and its index as they were. */
TEST(a_file_that_is_overwritten_under_its_wal) {
    for (int way = 0; way < 8; way++) {
        make_scene("WAL");
        context = text("way %d", way);
        run(way & 1 ? "PRAGMA wal_checkpoint" : "");
        settle("test.db");
        check_both();
        run(way & 1 ? "" : CHANGE_OTHER "; PRAGMA wal_checkpoint");
        copy_changed_file_over(CHANGE_KEYS);
        db = way & 2 ? another("test.db") : db;
        if (way & 4)
            run("%s", rewritten("DELETE FROM probes WHERE k NOT IN (SELECT k FROM keys)"));
        gives(way & 4 ? "201" : "200 201", "SELECT k FROM probes WHERE k IN (200, 201)");
        check_both();
    }
}

TEST(a_file_that_is_overwritten_under_its_connection) {
    for (int way = 0; way < 8; way++) {
        make_scene("DELETE");
        context = text("way %d", way);
        /* This one is read through SQL. */
        run("ALTER TABLE keys ADD same AS (k);"
            "CREATE VIRTUAL TABLE computed USING gpumap(same, content=keys)");
        run("SELECT gpumap_load('computed')");
        check_both();
        run(way & 1 ? CHANGE_OTHER : "");
        copy_changed_file_over(CHANGE_KEYS);
        run(way & 2 ? CHANGE_OTHER : "");
        run(way & 4 ? "BEGIN; " CHANGE_OTHER : "BEGIN");
        check_both();
        gives("0|1", "SELECT gpumap_contains('computed', 200), gpumap_contains('computed', 201)");
        run("COMMIT");
    }
}

TEST(a_map_outlives_checkpoints_whatever_its_pages) {
    static const char *const modes[] = {"PASSIVE", "TRUNCATE"};
    make_scene("WAL");
    run("UPDATE keys SET k = zeroblob(5000) WHERE rowid = 7");
    EACH (mode, modes) {
        check_map();
        run("INSERT INTO keys SELECT -k, v FROM keys LIMIT 200");
        check_map();
        run("PRAGMA wal_checkpoint(%s)", *mode);
        settle("test.db");
        check_map();
    }
    assert_int_equal(builds(), 1);
}

TEST(another_file_attached_under_the_same_name) {
    static const char sql[] = "SELECT sum(v) FROM probes WHERE k IN (SELECT k FROM a.keys)";
    make_scene("DELETE");
    copy_file("test.db", "copy.db");
    for (int i = 0; i < 3; i++) {
        run("ATTACH 'copy.db' AS a");
        check_plain(sql);
        run("DETACH a");
        visit_copy(CHANGE_KEYS, false);
    }
}

static const char *const both_kinds[] = {"DELETE", "WAL"};

TEST(a_blob_write_to_an_overflow_page) {
    EACH (mode, both_kinds) {
        sqlite3_blob *blob;
        make_scene(context = *mode);
        run("UPDATE keys SET k = zeroblob(5000) WHERE rowid = 7;"
            "INSERT INTO probes VALUES (zeroblob(5000), 1)");
        check_both();
        assert_int_equal(sqlite3_blob_open(db, "main", "keys", "k", 7, true, &blob), SQLITE_OK);
        assert_int_equal(sqlite3_blob_write(blob, "x", 1, 4000), SQLITE_OK);
        assert_int_equal(sqlite3_blob_close(blob), SQLITE_OK);
        check_both();
    }
}

/* A record that keeps its size is overwritten in place, so its leaf is not written. */
TEST(an_update_of_a_value_on_an_overflow_page) {
    static const char *const questions[] = {
        "SELECT sum(v) FROM probes WHERE k IN (SELECT k FROM t)",
        "SELECT sum(v) FROM probes WHERE k IN (SELECT id FROM t WHERE k > 300)",
        "SELECT sum(k) FROM t WHERE k IN (SELECT k FROM keys)"};
    static const char add_long_row[] = "INSERT INTO t VALUES (500, zeroblob(3000), 200)";
    for (int way = 0; way < 8; way++) {
        bool is_appended = way & 1;
        make_scene(both_kinds[way >> 1 & 1]);
        context = text("way %d", way);
        run("CREATE TABLE t(id INTEGER PRIMARY KEY, pad, k INTEGER) %s;"
            "INSERT INTO t SELECT i, 0, i FROM %s; %s",
            way & 4 ? "WITHOUT ROWID" : "", series(150), is_appended ? "" : add_long_row);
        const char *steps[] = {"", "", is_appended ? add_long_row : "",
                               "INSERT INTO t VALUES (501, 0, 7)",
                               "UPDATE t SET k = 402 WHERE id = 500"};
        EACH (step, steps) {
            run("%s", *step);
            EACH (question, questions)
                check_plain(*question);
        }
    }
}

/* With a list of free pages already begun, dropping the index writes none of its pages. */
TEST(an_index_that_was_read_and_is_dropped) {
    EACH (mode, both_kinds) {
        make_scene(context = *mode);
        run("UPDATE keys SET v = zeroblob(60); CREATE INDEX narrow ON keys(k);"
            "INSERT INTO other VALUES (zeroblob(3000)); DELETE FROM other");
        for (int i = 0; i < 3; i++)
            check_plain(MEMBERS);
        run("DROP INDEX narrow; " CHANGE_KEYS);
        check_plain(MEMBERS);
    }
}

/* No page of the index is written, and `second` takes the number that `first` had. */
TEST(a_dropped_column_before_those_of_an_index) {
    const char *members = "SELECT count(*) FROM probes WHERE k IN (SELECT %s FROM wide)";
    EACH (mode, both_kinds) {
        make_scene(context = *mode);
        run("CREATE TABLE wide(x, first INTEGER, second INTEGER, pad);"
            "INSERT INTO wide SELECT 0, k, -k, zeroblob(200) FROM keys;"
            "CREATE INDEX narrow ON wide(first, second)");
        for (int i = 0; i < 3; i++)
            check_plain(text(members, "first"));
        run("ALTER TABLE wide DROP x");
        check_plain(text(members, "second"));
    }
}

TEST(changes_to_the_schema_that_change_the_rows) {
    static const char *const changes[] = {
        "ALTER TABLE keys RENAME k TO t; ALTER TABLE keys RENAME v TO k;"
        "ALTER TABLE keys RENAME t TO v",
        "ALTER TABLE keys RENAME TO t; CREATE TABLE keys AS SELECT k + 1 AS k, v FROM t",
        "ALTER TABLE keys RENAME k TO old; ALTER TABLE keys ADD k INTEGER DEFAULT 5",
        "ALTER TABLE keys DROP k; ALTER TABLE keys ADD k INTEGER DEFAULT 6",
        "DROP TABLE keys; CREATE TABLE keys(k INTEGER, v INTEGER); INSERT INTO keys VALUES (3, 3)",
        "DROP TABLE t; VACUUM",
        "DELETE FROM keys",
    };
    EACH (mode, both_kinds) {
        make_scene(*mode);
        EACH (change, changes) {
            for (int i = 0; i < 3; i++)
                check_both();
            run("%s", context = *change);
        }
        check_both();
    }
}

TEST(pages_that_auto_vacuum_moves) {
    EACH (mode, both_kinds) {
        make_scene(context = *mode);
        run("PRAGMA auto_vacuum = FULL; VACUUM");
        check_both();
        run("DROP TABLE other");
        check_both();
        run(CHANGE_KEYS "; CREATE TABLE other(x); DELETE FROM probes WHERE k > 3000");
        check_both();
    }
}

/* Each leaves the table's other leaves as they were. */
TEST(a_change_to_the_last_leaf_is_no_append) {
    static const char *const changes[] = {
        "UPDATE keys SET k = k + 1 WHERE rowid = 2000",
        "UPDATE keys SET k = k + 1 WHERE rowid = 1999; INSERT INTO keys VALUES (1, 1)",
        "DELETE FROM keys WHERE rowid = 2001",
        "DELETE FROM keys WHERE rowid = 2000; INSERT INTO keys VALUES (4003, 2000), (5, 5)",
        "UPDATE keys SET rowid = 2010 WHERE rowid = 2001",
        "INSERT INTO keys(rowid, k, v) VALUES (2005, 7, 7)",
    };
    EACH (mode, both_kinds) {
        make_scene(*mode);
        check_both();
        EACH (change, changes) {
            run("%s", context = *change);
            check_both();
        }
    }
}

TEST(an_old_snapshot_and_a_new_one) {
    static const char *const changes[] = {CHANGE_KEYS, "INSERT INTO keys VALUES (1, 1)"};
    EACH (change, changes)
        for (int order = 0; order < 4; order++) {
            make_scene("WAL");
            context = text("%s, in order %d", *change, order);
            sqlite3 *both[] = {db, another("test.db")};
            run("BEGIN; SELECT count(*) FROM other");
            if (order & 2)
                check_both();
            run_on(both[1], *change);
            for (int i = 0; i < 5; i++) {
                db = both[(order + i) % 2];
                check_both();
            }
            db = both[0];
            run("COMMIT");
            check_both();
        }
}

TEST(pipelines_that_differ_only_in_a_constant) {
    static const char *const constants[] = {"500", "900", "500.5", "'500'", "'a'", "x'00'"};
    make_scene("WAL");
    EACH (constant, constants)
        check_plain(text("SELECT sum(v) FROM probes WHERE k IN (SELECT k FROM keys WHERE v < %s)",
                         *constant));
    assert_int_equal(cached("kind = 'map'"), COUNT(constants));
}

TEST(a_write_under_wal_after_another) {
    make_scene("WAL");
    check_both();
    run("BEGIN; " CHANGE_KEYS);
    run("%s", rewritten("DELETE FROM probes WHERE k NOT IN (SELECT k FROM keys)"));
    gives("201", "SELECT k FROM probes WHERE k IN (200, 201); COMMIT");
}

TEST(a_vacuum_to_another_page_size) {
    make_scene("DELETE");
    check_both();
    run(CHANGE_OTHER);
    check_both();
    run(CHANGE_KEYS "; PRAGMA page_size = 4096; VACUUM");
    check_both();
    run(CHANGE_KEYS);
    check_both();
}

/* Only the pages themselves can then show what has changed. */
TEST(an_overwrite_of_the_last_leaf_or_an_overflow_page) {
    static const char *const changes[] = {
        "UPDATE keys SET k = 1 WHERE rowid = 2000",
        "UPDATE keys SET k = printf('%.4000c', 'a') || 'c' WHERE rowid = 7"};
    EACH (change, changes) {
        make_scene("WAL");
        run("UPDATE keys SET k = printf('%%.4000c', 'a') || 'b' WHERE rowid = 7;"
            "INSERT INTO probes SELECT * FROM keys WHERE rowid = 7; PRAGMA wal_checkpoint");
        settle("test.db");
        check_both();
        copy_changed_file_over(context = *change);
        check_both();
    }
}

SUITE(CACHE_CASE(commits_to_other_tables_under_wal),
      CACHE_CASE(its_own_commits_with_a_rollback_journal),
      CACHE_CASE(commits_of_others_with_a_rollback_journal),
      CACHE_CASE(commits_of_another_process_under_wal), CACHE_CASE(checkpoints),
      CACHE_CASE(a_map_follows_the_file_from_one_wal_to_the_next),
      CACHE_CASE(a_restart_while_the_frames_are_listed),
      CACHE_CASE(a_statement_that_is_run_again_after_commits),
      CACHE_CASE(more_snapshots_than_read_locks), CACHE_CASE(its_own_uncommitted_rows),
      CACHE_CASE(more_writes_than_a_handle_remembers), CACHE_CASE(a_spell_under_wal),
      CACHE_CASE(a_wal_that_is_restored_and_takes_another_course),
      CACHE_CASE(a_wal_that_is_thrown_away), CACHE_CASE(a_file_that_is_replaced),
      CACHE_CASE(a_file_that_is_overwritten_under_its_wal),
      CACHE_CASE(a_file_that_is_overwritten_under_its_connection),
      CACHE_CASE(a_map_outlives_checkpoints_whatever_its_pages),
      CACHE_CASE(another_file_attached_under_the_same_name),
      CACHE_CASE(a_blob_write_to_an_overflow_page),
      CACHE_CASE(an_update_of_a_value_on_an_overflow_page),
      CACHE_CASE(an_index_that_was_read_and_is_dropped),
      CACHE_CASE(a_dropped_column_before_those_of_an_index),
      CACHE_CASE(changes_to_the_schema_that_change_the_rows),
      CACHE_CASE(pages_that_auto_vacuum_moves), CACHE_CASE(a_change_to_the_last_leaf_is_no_append),
      CACHE_CASE(an_old_snapshot_and_a_new_one),
      CACHE_CASE(pipelines_that_differ_only_in_a_constant),
      CACHE_CASE(a_write_under_wal_after_another), CACHE_CASE(a_vacuum_to_another_page_size),
      CACHE_CASE(an_overwrite_of_the_last_leaf_or_an_overflow_page))

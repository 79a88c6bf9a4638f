/* A write under WAL reads pages, unless its transaction has changed something already. */
#include "cache/scene.h"

#define ORPHANS "FROM probes WHERE k NOT IN (SELECT k FROM keys)"

static void delete_orphans(const char *reader) {
    int autocommit = sqlite3_get_autocommit(db);
    int64_t orphans = number("SELECT count(*) " ORPHANS);
    run("DELETE FROM probes WHERE rowid IN (SELECT probe_rowid FROM gpumap_anti('m', 'probes', "
        "'k'))");
    assert_int_equal(sqlite3_changes(db), orphans);
    assert_string_equal(stat_of("m", "last_reader"), reader);
    assert_int_equal(sqlite3_get_autocommit(db), autocommit);
    gives("0 'wal'", "SELECT count(*) " ORPHANS "; PRAGMA journal_mode");
}

TEST(the_first_write_reads_pages) {
    static const char *const starts[] = {"", "BEGIN", "BEGIN IMMEDIATE", "SAVEPOINT s"};
    EACH (start, starts) {
        make_scene("WAL");
        run_on(another("test.db"), CHANGE_KEYS);
        run("%s", context = *start);
        delete_orphans("'pages'");
        if (**start)
            gives("4500", "ROLLBACK; SELECT count(*) FROM probes");
        gives("'ok'", "PRAGMA integrity_check");
    }
}

TEST(a_later_write_says_why_it_does_not) {
    make_scene("WAL");
    check_map();
    run("BEGIN; " CHANGE_KEYS);
    delete_orphans("'sql'");
    assert_non_null(strstr(stat_of("m", "last_note"), "already written"));
    gives("201", "COMMIT; SELECT k FROM keys WHERE rowid = 100");
}

TEST(a_blob_write_counts) {
    sqlite3_blob *blob;
    make_scene("WAL");
    run("UPDATE keys SET k = x'00' WHERE rowid = 7; INSERT INTO probes VALUES (x'00', 1)");
    check_map();
    run("BEGIN");
    assert_int_equal(sqlite3_blob_open(db, "main", "keys", "k", 7, true, &blob), SQLITE_OK);
    assert_int_equal(sqlite3_blob_write(blob, "x", 1, 0), SQLITE_OK);
    assert_int_equal(sqlite3_blob_close(blob), SQLITE_OK);
    delete_orphans("'sql'");
}

TEST(a_trigger_sees_what_its_statement_has_written) {
    make_scene("WAL");
    run("CREATE TEMP TRIGGER t AFTER INSERT ON other BEGIN INSERT INTO keys VALUES (1, 1);"
        "UPDATE other SET x = gpumap_count('m', 'probes', 'k'); END");
    check_map();
    gives("2001", CHANGE_OTHER "; SELECT x FROM other");
}

TEST(the_unchanged_delete) {
    for (int begins = 0; begins < 2; begins++) {
        make_scene("WAL");
        run("%s; %s", begins ? "BEGIN" : "", rewritten("DELETE " ORPHANS));
        assert_int_equal(sqlite3_changes(db), 2500);
        assert_int_equal(sqlite3_get_autocommit(db), !begins);
        gives("0 'wal'", "%s; SELECT count(*) " ORPHANS "; PRAGMA journal_mode",
              begins ? "COMMIT" : "");
        /* Only what is read from pages is kept. */
        assert_int_equal(cached("kind = 'map' AND name = 'keys'"), 1);
    }
}

SUITE(CACHE_CASE(the_first_write_reads_pages), CACHE_CASE(a_later_write_says_why_it_does_not),
      CACHE_CASE(a_blob_write_counts), CACHE_CASE(a_trigger_sees_what_its_statement_has_written),
      CACHE_CASE(the_unchanged_delete))

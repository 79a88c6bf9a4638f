/* Each layout of a table and state of a file gives the right answer, by the reader promised. */
#include "support.h"

/* Makes `known` over `keys`, which holds every other one of the first scrambled integers. */
static void make_known(void) {
    make_table("keys", "INTEGER", 3000, "scramble(i * 2)", "i");
    run("CREATE INDEX by_key ON keys(k);"
        "CREATE VIRTUAL TABLE temp.known USING gpumap(k, v, content=keys);"
        "SELECT gpumap_load('known')");
}

/* The map is loaded first, or a small probe might not need it. */
static void expect_reader(const char *reader, const char *table) {
    agree(text("SELECT gpumap_count('known', %Q, 'k') FROM (SELECT gpumap_load('known'))", table),
          text("SELECT count(*) FROM %s WHERE k IN (SELECT k FROM keys)", table));
    expect_text(stat_of("known", "last_reader"), text("%Q", reader),
                text("the reader of %s: %s", table, stat_of("known", "last_note")));
    assert_int_equal(number("SELECT count(*) FROM %s", table),
                     number("SELECT last_rows FROM gpumap_stats WHERE name = 'known'"));
    if (!strcmp(reader, "sql"))
        assert_string_equal(stat_of("known", "length(last_note) > 10"), "1");
}

/* Checks t as a probe and as a source, with `plain` standing for it. */
static void check_both_ways(const char *plain) {
    check_probe("known", "keys", "'t', 'k'", plain);
    run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=t)");
    agree("SELECT gpumap_load('m')", "SELECT count(DISTINCT k) FROM t");
    agree("SELECT rowid, k, v FROM m", text("SELECT rowid, k, v FROM %s ORDER BY 1", plain));
    agree("SELECT * FROM gpumap_join('m', 'keys', 'k')",
          text("SELECT p.rowid, p.k, m.rowid, m.v FROM %s m JOIN keys p ON m.k = p.k ORDER BY 1, 3",
               plain));
    run("DROP TABLE m");
}

/* In `fill`, @ is a table of numbers i. */
typedef struct layout {
    const char *columns, *fill;
} layout;

#define FILL "INSERT INTO t(k, v) SELECT scramble(i), i FROM @;"
#define PADDED(bytes) "INSERT INTO t(k, v, pad) SELECT scramble(i), i, zeroblob(" bytes ") FROM @;"

static const layout layouts[] = {
    {"(k, v)", FILL},
    {"(k INTEGER PRIMARY KEY, v)", FILL},
    {"(v, k INTEGER, PRIMARY KEY (k DESC))", FILL},
    {"(k INTEGER PRIMARY KEY DESC, v)", FILL},
    {"(k INT PRIMARY KEY, v)", FILL},
    {"(v INTEGER PRIMARY KEY, k)", FILL},
    {"(k REAL, v REAL)", FILL},
    {"(k TEXT, v)", FILL},
    {"(k INTEGER, v ANY) STRICT", FILL},
    {"(a AS (v + 1), b AS (v + 2) STORED, v, c AS (3), k)", FILL},
    {"(v, k AS (scramble(v)) STORED)", "INSERT INTO t(v) SELECT i FROM @"},
    {"(k, v)", "INSERT INTO t(rowid, k, v) SELECT (scramble(i) - (1 << 39)) << 24, "
               "scramble(i % 900), i FROM @"},
    {"(k, v)", "INSERT INTO t SELECT iif(i % 5, (1 << i % 64) - i % 3, NULL), i FROM @"},
    {"(k, v)", FILL "DELETE FROM t WHERE v % 700 > 100;" FILL "UPDATE t SET v = -v WHERE v % 3"},
    {"(k, v, pad)", PADDED("iif(i % 40, 0, i)")},
    {"(pad, v, k)", PADDED("iif(i % 40, 0, i)")},
    {"(pad, k, v)", PADDED("iif(i < 150, 400 + i, iif(i < 300, 3850 + i, 0))")},
    {"(k, v)",
     "INSERT INTO t SELECT iif(i % 99, scramble(i), printf('%.*c', i * 9, 'x')), i FROM @"},
    {"(v)", "INSERT INTO t SELECT i FROM @; ALTER TABLE t ADD k;" FILL},
    {"(v)", "INSERT INTO t SELECT i FROM @; ALTER TABLE t ADD k INTEGER DEFAULT '42';" FILL},
    {"(v)", "INSERT INTO t SELECT i FROM @; ALTER TABLE t ADD k TEXT DEFAULT 1.50;" FILL},
    {"(v)", "INSERT INTO t SELECT i FROM @; ALTER TABLE t ADD k REAL DEFAULT -7;" FILL},
    {"(v)", "INSERT INTO t SELECT i FROM @; ALTER TABLE t ADD k DEFAULT \"word\";" FILL},
    {"(k)", "INSERT INTO t SELECT scramble(i) FROM @; ALTER TABLE t ADD v DEFAULT x'00ff';" FILL},
    {"(pad, k, v)", PADDED("9") "ALTER TABLE t DROP pad"},
    {"(k PRIMARY KEY, v) WITHOUT ROWID", FILL},
    {"(k INTEGER PRIMARY KEY DESC, v) WITHOUT ROWID", FILL},
    {"(k REAL, pad, v PRIMARY KEY) WITHOUT ROWID", PADDED("iif(i % 40, 0, i)")},
    {"(pad, a AS (1), v, k, PRIMARY KEY (pad, k, pad)) WITHOUT ROWID", PADDED("i % 300")},
    {"(k, v, PRIMARY KEY (v, v COLLATE NOCASE)) WITHOUT ROWID", FILL},
    {"(v PRIMARY KEY) WITHOUT ROWID", "INSERT INTO t SELECT -i FROM @;"
                                      "ALTER TABLE t ADD k DEFAULT 9;" FILL},
};

static void check_layout(const layout *l, int count) {
    run("CREATE TABLE t%s; %s", l->columns, with_table(l->fill, series(count)));
    check_both_ways(strstr(l->columns, "WITHOUT") ? numbered("t") : "t");
    expect_reader("pages", "t");
    run("DROP TABLE t");
}

TEST(every_layout_is_read_from_pages) {
    static const int page_sizes[] = {512, 4096, 65536};
    EACH (size, page_sizes) {
        start_afresh();
        run("PRAGMA page_size = %d; PRAGMA auto_vacuum = %d", *size, *size == 512);
        make_known();
        EACH (l, layouts) {
            forget_text();
            context = text("pages of %d: %s: %s", *size, l->columns, l->fill);
            check_layout(l, 2000);
        }
    }
}

/* About 8 MB each: several chunks on either device, with the awkward rows in only some. */
TEST(tables_of_many_chunks) {
    static const layout large[] = {
        {"(pad, k, v)", PADDED("iif(i % 9000, 150, 9000)")},
        {"(k PRIMARY KEY, v, pad) WITHOUT ROWID", PADDED("iif(i % 9000, 150, 9000)")},
        {"(k TEXT, v, pad)", PADDED("150") "UPDATE t SET k = k || '.0' WHERE v % 11000 = 2"},
        {"(k, v, pad)", PADDED("150") "UPDATE t SET k = iif(v < 20000, v, hex(k)) WHERE v % 2"},
    };
    make_known();
    run("SELECT gpumap_config('threads', 4)");
    EACH (l, large) {
        context = l->fill;
        check_layout(l, 48000);
    }
}

TEST(digests_in_either_case) {
    const char *digest = "printf('%010X%010X%010X%010X', scramble(i), i, scramble(-i), 11)";
    make_table("keys", "TEXT", 40000, text("iif(i %% 9999, %s, 'none')", digest), "i");
    make_table("t", "TEXT", 20000, digest, "i");
    run("UPDATE t SET k = iif(v %% 3, lower(k), replace(k, 'A', 'b')) WHERE v %% 5;"
        "CREATE TABLE folded(k TEXT COLLATE NOCASE, v); INSERT INTO folded SELECT * FROM keys;"
        "CREATE INDEX by_key ON folded(k);"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(k COLLATE NOCASE, v, content=keys)");
    check_bulk("m", "folded", "t");
    assert_string_equal(stat_of("m", "last_reader"), "'pages'");
    check_query("m", "folded", "SELECT k FROM @ ORDER BY k");
}

TEST(indexes_never_change_an_answer) {
    static const char *const indexes[] = {
        "(k)", "(k DESC, v)", "(v, k)", "(k) WHERE v > 50", "(k + 1)", "(k COLLATE NOCASE)",
    };
    make_known();
    run("CREATE TABLE t(pad, k, v); %s", with_table(PADDED("300"), series(3000)));
    EACH (index, indexes) {
        run("CREATE INDEX covering ON t%s", context = *index);
        check_both_ways("t");
        expect_reader("pages", "t");
        run("DROP INDEX covering");
    }
}

TEST(other_sources_are_read_by_sql) {
    static const struct {
        const char *before, *table;
    } cases[] = {
        {"", "temp.t"},
        {"ATTACH ':memory:' AS other", "other.t"},
        {"ATTACH '' AS other", "other.t"},
        {"ATTACH 'file:/shared?vfs=memdb' AS other", "other.t"},
    };
    EACH (c, cases) {
        start_afresh();
        make_known();
        run("%s", context = c->before);
        make_table(c->table, "", 5000, "scramble(i)", "i");
        check_both_ways("t");
        expect_reader("sql", "t");
    }
    run("CREATE VIEW seen AS SELECT k FROM keys WHERE v > 10");
    expect_reader("pages", "seen");
    run("CREATE VIEW computed AS SELECT k FROM keys WHERE v %% 10");
    expect_reader("sql", "computed");
    start_afresh();
    run("PRAGMA encoding = 'UTF-16'");
    make_known();
    expect_reader("sql", "keys");
}

TEST(unusual_files) {
    static const char *const names[] = {"file:test.db?mode=ro", "file:test.db?immutable=1",
                                        "file:test.db?cache=shared", "file:test.db?nolock=1",
                                        "file:test.db?vfs=unix-dotfile"};
    make_known();
    make_table("t", "", 5000, "scramble(i)", "i");
    EACH (name, names) {
        reopen(context = *name);
        run("CREATE VIRTUAL TABLE temp.known USING gpumap(k, v, content=keys)");
        check_both_ways("t");
        if (name == names)
            expect_reader("pages", "t");
    }
    reopen("test.db");
    run("CREATE VIRTUAL TABLE temp.known USING gpumap(k, v, content=keys);"
        "PRAGMA mmap_size = 100000");
    expect_reader("pages", "t");
    int reserved = 24;
    sqlite3_file_control(db, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    run("UPDATE t SET v = zeroblob(v) WHERE v %% 50 = 0; VACUUM");
    check_both_ways("t");
}

TEST(a_virtual_generated_column) {
    make_known();
    run("CREATE TABLE t(v, k TEXT AS (scramble(v))); INSERT INTO t SELECT i FROM %s", series(2000));
    check_both_ways("t");
}

/* They reach the statements that gpumap runs for itself. */
TEST(the_users_pragmas_change_nothing) {
    static const char *const pragmas[] = {"reverse_unordered_selects", "count_changes",
                                          "full_column_names", "legacy_alter_table", "query_only"};
    EACH (pragma, pragmas) {
        start_afresh();
        run("CREATE TABLE t(k PRIMARY KEY, v AS (-k)) WITHOUT ROWID; INSERT INTO t VALUES (1), "
            "(2), (3);"
            "CREATE TEMP TABLE u(k, v); INSERT INTO u VALUES (3, 5), (1, 6), (3, 7);"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); CREATE VIRTUAL TABLE temp.n "
            "USING gpumap(k, v, content=u);"
            "CREATE VIRTUAL TABLE s USING gpumap(k, capacity=9); PRAGMA %s = ON",
            context = *pragma);
        gives("1|3|-3 2|1|-1 3|3|-3",
              "SELECT probe_rowid, key, value FROM gpumap_join('m', 'u', 'k') ORDER BY 1");
        gives("1|2|6 3|1|5 3|3|7",
              "SELECT key, map_rowid, value FROM gpumap_join('n', 't', 'k') ORDER BY 1, 2");
        gives("1|-1 2|-2 3|-3",
              "SELECT key, value FROM gpumap_running('m', 'v', 'sum') ORDER BY 1");
        gives("3", "SELECT count(*) FROM m a JOIN m b ON b.rowid = a.rowid AND +b.k = +a.k");
        run("PRAGMA query_only = OFF; INSERT INTO s VALUES (1), (2); DELETE FROM s WHERE k = 1; "
            "ALTER TABLE s RENAME TO r");
        gives("1", "SELECT gpumap_load('r')");
        assert_int_equal(sqlite3_txn_state(db, NULL), SQLITE_TXN_NONE);
    }
}

TEST(a_module_whose_rowids_are_not_in_order) {
    run("CREATE VIRTUAL TABLE t USING rtree_i32(id, k, v); INSERT INTO t SELECT 50 - i, i %% 5, i "
        "+ 9 FROM %s;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)",
        series(20));
    check_query("m", "t", "SELECT rowid, k, v FROM @ WHERE k = 2 OR rowid = 40 ORDER BY 1");
    check_query("m", "t", "SELECT rowid FROM @ ORDER BY k, rowid");
    make_table("probes", "", 7, "i", "i");
    check_bulk("m", "t", "probes");
    check_running("m", "t", "sum", false, NULL);
}

TEST(batches_and_maps_as_probes) {
    make_known();
    make_table("t", "", 5000, "scramble(i)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t); SELECT gpumap_load('m')");
    expect_reader("resident", "m");
    run("SELECT gpumap_count('known', '[1, 2, 3]')");
    assert_string_equal(stat_of("known", "last_reader, last_rows, last_ms >= 0"), "'batch'|3|1");
    assert_string_equal(stat_of("known", "device"), on_gpu() ? "'gpu'" : "'cpu'");
}

TEST(a_live_wal) {
    run("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; PRAGMA page_size = 512");
    make_known();
    make_table("t", "", 5000, "scramble(i)", "i");
    sqlite3 *other = open_database("test.db");
    static const char *const steps[] = {
        "",
        "PRAGMA wal_checkpoint",
        "UPDATE t SET k = k + 1 WHERE v % 1000 = 2",
        "CREATE TABLE unrelated AS SELECT zeroblob(20000000)",
        "UPDATE t SET k = scramble(v + 1) WHERE v % 500 = 3",
        "PRAGMA wal_checkpoint(RESTART); DELETE FROM t WHERE v > 4000",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "DROP TABLE unrelated; VACUUM",
    };
    run_on(other, "PRAGMA wal_autocheckpoint = 0");
    EACH (step, steps) {
        run_on((step - steps) % 2 ? db : other, context = *step);
        expect_reader("pages", "t");
        check_bulk("known", "keys", "t");
    }
    run("BEGIN; SELECT count(*) FROM t");
    run_on(other, "DELETE FROM t WHERE v % 2 = 0; PRAGMA wal_checkpoint");
    check_bulk("known", "keys", "t");
    run("COMMIT; BEGIN; UPDATE t SET k = 0 WHERE v = 9");
    expect_reader("sql", "t");
    run("COMMIT");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
    run("PRAGMA locking_mode = EXCLUSIVE; UPDATE t SET k = scramble(2) WHERE v < 99");
    check_bulk("known", "keys", "t");
}

TEST(write_statements_read_pages) {
    static const char *const modes[] = {"DELETE", "TRUNCATE", "PERSIST", "MEMORY", "WAL", "OFF"};
    static const struct {
        const char *write, *count;
    } statements[] = {
        {"CREATE TABLE out AS SELECT key FROM gpumap_semi('known', 't', 'k')", "2500"},
        {"INSERT INTO out SELECT key FROM gpumap_anti('known', 't', 'k')", "5000"},
        {"DELETE FROM t WHERE rowid IN (SELECT probe_rowid FROM gpumap_anti('known', 't', 'k'));"
         "DELETE FROM out WHERE key IN (SELECT k FROM t)",
         "2500"},
    };
    EACH (mode, modes) {
        bool journaled = mode - modes < 4;
        start_afresh();
        run("PRAGMA journal_mode = %s; PRAGMA cache_size = 5", *mode);
        make_table("t", "", 5000, "scramble(i)", "i");
        make_known();
        EACH (s, statements) {
            context = text("%s: %s", *mode, s->write);
            gives(s->count, "%s; SELECT count(*) FROM out", s->write);
            /* CREATE TABLE has written the schema before it reads a row. */
            bool is_unwritten = !strcmp(*mode, "WAL") && s != statements;
            expect_text(stat_of("known", "last_reader"),
                        journaled || is_unwritten ? "'pages'" : "'sql'",
                        stat_of("known", "last_note"));
        }
        run("BEGIN; UPDATE out SET key = -key");
        expect_reader(journaled ? "pages" : "sql", "t");
        run("UPDATE t SET k = 0 WHERE v = 2000");
        expect_reader("sql", "t");
        run("COMMIT");
    }
}

/* Only an overflow page of the table changes. */
TEST(an_uncommitted_blob_write) {
    sqlite3_blob *blob;
    run("CREATE TABLE t(k); INSERT INTO t VALUES (zeroblob(20000));"
        "CREATE TABLE probes AS SELECT * FROM t; CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
        "CREATE VIRTUAL TABLE p USING gpumap(k, content=probes)");
    const char *counts = "SELECT gpumap_count('m', 'probes', 'k'), gpumap_count('p', 't', 'k')";
    gives("1|1", "BEGIN; %s", counts);
    assert_int_equal(sqlite3_blob_open(db, "main", "t", "k", 1, true, &blob), SQLITE_OK);
    gives("1|1", counts);
    assert_int_equal(sqlite3_blob_write(blob, "x", 1, 15000), SQLITE_OK);
    gives("0|0", counts);
    assert_int_equal(sqlite3_blob_close(blob), SQLITE_OK);
    gives("1|1", "ROLLBACK; %s", counts);
}

SUITE(CASE(every_layout_is_read_from_pages), CASE(tables_of_many_chunks),
      CASE(digests_in_either_case), CASE(indexes_never_change_an_answer),
      CASE(other_sources_are_read_by_sql), CASE(unusual_files), CASE(a_virtual_generated_column),
      CASE(the_users_pragmas_change_nothing), CASE(a_module_whose_rowids_are_not_in_order),
      CASE(batches_and_maps_as_probes), CASE(a_live_wal), CASE(write_statements_read_pages),
      CASE(an_uncommitted_blob_write))

/* Rows that are appended to a table go into its cached maps, without a build. */
#include "cache/scene.h"

static void append(const char *key, int count) {
    run("INSERT INTO keys SELECT %s, i FROM %s", key, series(count));
}

TEST(keys_of_each_kind) {
    enum { NARROW_KINDS = 3 };
    static const char *const kinds[] = {
        "i * 2",    "i % 7",          "NULL", "'key ' || i", "i + 0.5", "printf('%08x', i * 77777)",
        "-i << 40", "zeroblob(i % 9)"};
    EACH (old, kinds) {
        make_scene((old - kinds) % 2 ? "WAL" : "DELETE");
        run("DELETE FROM keys");
        append(*old, 600);
        run("DELETE FROM probes WHERE k > 100");
        EACH (kind, kinds)
            run("INSERT INTO probes SELECT %s, i FROM %s", *kind, series(20));
        check_both();
        for (size_t i = 0; i < COUNT(kinds); i++) {
            const char *added = kinds[(old - kinds + i) % COUNT(kinds)];
            context = text("%s after %s", added, *old);
            append(added, 8);
            if (i % 3)
                check_both();
            else
                check_bulk("m", "keys", "probes");
            check_plain("SELECT count(*) FROM probes WHERE k NOT IN (SELECT k FROM keys)");
            /* A map of small integers is built again for its first key of another kind. */
            assert_in_range(builds(), 1, i && old - kinds < NARROW_KINDS ? 2 : 1);
        }
    }
}

TEST(tuples_and_conditions) {
    static const char *const questions[] = {
        "SELECT sum(v) FROM probes WHERE (k, v) IN (SELECT k, v FROM keys)",
        "SELECT sum(v) FROM probes WHERE k IN (SELECT k FROM keys WHERE v < 30)",
        "SELECT count(*) FROM probes p WHERE NOT EXISTS"
        " (SELECT 1 FROM keys WHERE k IS p.k AND v IS p.v AND v > 3)",
        "SELECT count(*), sum(p.v) FROM probes p JOIN keys ON keys.k = p.k WHERE keys.v < 40",
    };
    static const char *const added[] = {"i", "i * 3", "'text' || i", "NULL", "i"};
    make_scene("WAL");
    run("DELETE FROM probes WHERE k > 200; INSERT INTO probes VALUES ('text5', 5), (NULL, 6)");
    EACH (key, added) {
        EACH (question, questions)
            check_plain(*question);
        append(context = *key, 40);
    }
    EACH (question, questions)
        check_plain(*question);
    assert_int_equal(cached("kind = 'map' AND columns = 'k, v' AND rows = 2200"), 1);
}

TEST(only_the_new_rows_are_read) {
    static const char sql[] = "SELECT count(*) FROM other WHERE x IN (SELECT k FROM keys)";
    make_scene("WAL");
    append("i * 2", 60000);
    run(CHANGE_OTHER);
    int64_t whole = bytes_to_answer(sql);
    run_on(another("test.db"), "INSERT INTO keys VALUES (1, 1)");
    assert_in_range(bytes_to_answer(sql), 0, whole / 4);
}

TEST(gaps_between_rowids) {
    static const char *const rowids[] = {"2001", "2003", "2004", "1 << 40", "9223372036854775807"};
    make_scene("DELETE");
    check_map();
    EACH (rowid, rowids) {
        run("INSERT INTO keys(rowid, k, v) VALUES (%s, %d, 'new')", context = *rowid,
            (int)(rowid - rowids) * 2 + 1);
        check_bulk("m", "keys", "probes");
    }
    assert_int_equal(builds(), 1);
}

TEST(a_table_that_starts_empty_and_deepens) {
    make_scene("WAL");
    run("DELETE FROM keys");
    for (int i = 0; i < 10; i++) {
        check_both();
        append(text("i + %d", i * 50), 45);
    }
    check_both();
    /* Its hash table fills up now and then. */
    assert_in_range(builds(), 1, 5);
    append("i", 9000);
    int64_t before = builds();
    check_both();
    assert_int_equal(builds(), before + 1);
}

TEST(repeats_after_a_unique_index_is_dropped) {
    make_scene("WAL");
    run("CREATE UNIQUE INDEX once ON keys(k); SELECT gpumap_load('m')");
    check_both();
    run("DROP INDEX once");
    append("i % 4 * 2", 30);
    check_both();
    check_bulk("m", "keys", "probes");
}

TEST(capacity_still_holds) {
    make_scene("WAL");
    run("CREATE VIRTUAL TABLE small USING gpumap(k, content=keys, capacity=2002)");
    gives("2000", "SELECT gpumap_load('small')");
    append("-i", 2);
    gives("2002", "SELECT gpumap_load('small')");
    append("-i", 3);
    refuses("capacity", "SELECT gpumap_load('small')");
    run("DELETE FROM keys WHERE k = -3");
    gives("2002", "SELECT gpumap_load('small')");
}

TEST(a_statement_that_is_open_keeps_its_rows) {
    static const char sql[] = "SELECT * FROM gpumap_join('m', 'probes', 'k')";
    make_scene("WAL");
    const char *expected = strchr(rows(sql), ' ') + 1;
    sqlite3_stmt *open = prepare(sql);
    assert_int_equal(sqlite3_step(open), SQLITE_ROW);
    db = another("test.db");
    append("i + 3900", 200);
    check_both();
    assert_int_equal(builds(), 0);
    expect_text(rows_of(open), expected, sql);
    expect_text(rows_of(open), rows(sql), sql);
    sqlite3_finalize(open);
}

TEST(what_is_derived_from_a_map_follows_it) {
    make_scene("WAL");
    make_table("words", "TEXT", 300, "i", "i");
    run("CREATE VIRTUAL TABLE w USING gpumap(k, v, content=words)");
    for (int i = 0; i < 3; i++) {
        check_bulk("w", "words", "keys");
        check_query("w", "words", "SELECT k, count(*) FROM @ GROUP BY k ORDER BY k");
        check_running("w", "words", "sum", false, NULL);
        run("INSERT INTO words VALUES (2, 1), ('%d', 2), ('04', 3)", 400 + i * 2);
    }
    assert_string_equal(stat_of("w", "builds"), "1");
}

/* Each writes only interior pages and the last leaf. Free pages are at hand, so that a leaf that is
 * freed is not written. */
TEST(changes_that_look_like_appends) {
    static const char *const changes[] = {
        "UPDATE keys SET rowid = rowid + 5 WHERE rowid = 2000",
        "UPDATE keys SET k = 1 WHERE rowid = 2000",
        "DELETE FROM keys",
        "DELETE FROM keys; INSERT INTO keys SELECT k * 3, v FROM probes WHERE k <= 2100",
        "DROP TABLE keys; CREATE TABLE keys(k INTEGER, v); INSERT INTO keys VALUES (1, 1)",
        "DROP TABLE keys; CREATE TABLE clustered(k PRIMARY KEY) WITHOUT ROWID; CREATE TABLE keys(k "
        "INTEGER, v)",
    };
    static const char *const modes[] = {"WAL", "DELETE"};
    EACH (mode, modes)
        EACH (change, changes) {
            make_scene(*mode);
            run("INSERT INTO other VALUES (zeroblob(100000)); DELETE FROM other");
            check_both();
            run("%s", context = *change);
            cached("true");
            check_both();
            agree("SELECT max(map_rowid) FROM gpumap_join('m', 'probes', 'k')",
                  "SELECT max(keys.rowid) FROM keys JOIN probes USING (k)");
        }
}

/* SQLite's count of a file's versions is not trusted while any cache is shared. */
TEST(rows_that_are_appended_beside_a_shared_cache) {
    make_scene("WAL");
    check_both();
    run_on(another("file:shared.db?cache=shared"), "CREATE TABLE t(x)");
    run("ATTACH 'file:shared.db?cache=shared' AS shared");
    check_both();
    append("i * 2 + 1", 8);
    check_both();
}

TEST(appended_keys_count_against_the_capacity) {
    make_scene("WAL");
    run("CREATE TABLE ids(k INTEGER PRIMARY KEY); INSERT INTO ids SELECT rowid FROM keys; CREATE "
        "VIRTUAL TABLE bounded USING gpumap(k, content=ids, capacity=%d); SELECT "
        "gpumap_load('bounded')",
        KEYS + 1);
    run("INSERT INTO ids VALUES (NULL)");
    agree("SELECT gpumap_load('bounded')", "SELECT count(*) FROM ids");
    refuses("capacity", "INSERT INTO ids VALUES (NULL); SELECT gpumap_load('bounded')");
}

SUITE(CACHE_CASE(keys_of_each_kind), CACHE_CASE(tuples_and_conditions),
      CACHE_CASE(only_the_new_rows_are_read), CACHE_CASE(gaps_between_rowids),
      CACHE_CASE(a_table_that_starts_empty_and_deepens),
      CACHE_CASE(repeats_after_a_unique_index_is_dropped), CACHE_CASE(capacity_still_holds),
      CACHE_CASE(a_statement_that_is_open_keeps_its_rows),
      CACHE_CASE(what_is_derived_from_a_map_follows_it), CACHE_CASE(changes_that_look_like_appends),
      CACHE_CASE(rows_that_are_appended_beside_a_shared_cache),
      CACHE_CASE(appended_keys_count_against_the_capacity))

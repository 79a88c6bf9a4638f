/* Lookups with writes, other statements and other connections in between them. */
#include "support.h"

static void make_keyed(const char *probes) {
    run("CREATE TABLE u(id PRIMARY KEY, name) WITHOUT ROWID; CREATE TABLE p(x);"
        "INSERT INTO u VALUES (10, 'ten'), (20, 'twenty'), (30, 'thirty'); INSERT INTO p VALUES %s;"
        "CREATE VIRTUAL TABLE temp.k USING gpumap(id, name, content=u)",
        probes);
}

/* Steps a cursor, and gives the last column of the last row. */
static const char *take(sqlite3_stmt *cursor, int count) {
    while (count--)
        assert_int_equal(sqlite3_step(cursor), SQLITE_ROW);
    return text("%s", sqlite3_column_text(cursor, sqlite3_column_count(cursor) - 1));
}

TEST(a_payload_wanted_after_a_write_is_as_first_read) {
    static const char *const kinds[] = {"", "WITHOUT ROWID"};
    EACH (kind, kinds) {
        start_afresh();
        run("CREATE TABLE u(id INTEGER PRIMARY KEY, name) %s; CREATE TABLE p(x);"
            "INSERT INTO u VALUES (10, 'ten'), (20, 'twenty'); INSERT INTO p VALUES (1), (20), (2);"
            "CREATE VIRTUAL TABLE temp.k USING gpumap(id, name, content=u);"
            "REPLACE INTO u SELECT x, CASE x WHEN 2 THEN (SELECT name FROM k WHERE id = 20) END "
            "FROM p WHERE NOT gpumap_contains('k', x + 1)",
            *kind);
        gives("'twenty'", "SELECT name FROM u WHERE id = 2");
    }
}

TEST(a_rolled_back_write_does_not_shift_payloads) {
    make_keyed("(1), (2), (20)");
    sqlite3_stmt *cursor = prepare("SELECT k.name FROM p LEFT JOIN k ON k.id = x");
    take(cursor, 1);
    run("BEGIN; INSERT INTO u VALUES (5, 'five')");
    assert_string_equal(take(cursor, 2), "twenty");
    sqlite3_finalize(cursor);
    run("ROLLBACK");
    gives("10|'ten' 20|'twenty'", "SELECT * FROM k WHERE id IN (10, 20)");
}

TEST(a_writing_statement_leaves_an_open_cursor_its_payloads) {
    make_keyed("(10), (20), (30)");
    sqlite3_stmt *cursor = prepare("SELECT value FROM gpumap_find('k', 'p', 'x')");
    take(cursor, 1);
    run("INSERT INTO u SELECT x, 'new' FROM p WHERE NOT gpumap_contains('k', x)");
    assert_string_equal(take(cursor, 2), "thirty");
    sqlite3_finalize(cursor);
}

TEST(a_map_built_on_rows_since_rolled_back_is_not_shared) {
    run("CREATE TABLE u(id INTEGER PRIMARY KEY); INSERT INTO u SELECT i FROM %s;"
        "CREATE VIRTUAL TABLE temp.k USING gpumap(id, content=u)",
        series(20000));
    sqlite3_stmt *cursor = prepare("SELECT gpumap_contains('k', id) FROM u");
    take(cursor, 1);
    run("BEGIN; DELETE FROM u WHERE id = 7; INSERT INTO u VALUES (-1)");
    take(cursor, 10000);
    assert_string_equal(stat_of("k", "builds"), "1");
    run("ROLLBACK");
    gives("7", "SELECT id FROM k WHERE id IN (7, -1)");
    sqlite3_finalize(cursor);
}

TEST(scalar_calls_share_a_probe_that_is_written) {
    run("CREATE TABLE u(x); INSERT INTO u VALUES (1), (2), (3); CREATE TABLE p AS SELECT x FROM u;"
        "CREATE VIRTUAL TABLE temp.k USING gpumap(x, content=u);"
        "INSERT INTO p SELECT iif(x = 1, gpumap_count('k', 'p', 'x') + 90, gpumap_all('k', 'p', "
        "'x') + 80) FROM u");
    gives("93 81 81", "SELECT x FROM p WHERE rowid > 3");
}

TEST(a_view_has_one_order_in_a_statement) {
    make_table("t", "INTEGER", 50, "i", "i");
    run("CREATE VIEW shuffled AS SELECT k FROM t ORDER BY random();"
        "CREATE VIRTUAL TABLE m USING gpumap(k, content=shuffled)");
    gives("50", "SELECT count(*) FROM m a JOIN m b ON a.rowid = b.rowid WHERE +a.k = +b.k");
}

TEST(a_view_is_not_read_again_for_writes_between_rows) {
    make_table("t", "INTEGER", 50, "i", "i");
    run("CREATE VIEW v AS SELECT k FROM t; CREATE TABLE log(x); CREATE VIRTUAL TABLE m USING "
        "gpumap(k, content=v)");
    sqlite3_stmt *cursor = prepare("SELECT EXISTS (SELECT 1 FROM m WHERE m.k = t.k) FROM t");
    for (int i = 0; i < 50; i++) {
        assert_string_equal(take(cursor, 1), "1");
        run("INSERT INTO log VALUES (1)");
    }
    sqlite3_finalize(cursor);
    assert_string_equal(stat_of("m", "builds"), "1");
}

TEST(a_compound_view_keeps_its_payloads) {
    run("CREATE TABLE a(k INTEGER, v INTEGER); CREATE TABLE b(k INTEGER, v TEXT);"
        "INSERT INTO a VALUES (1, 5); INSERT INTO b VALUES (2, '00501');"
        "CREATE VIEW both AS SELECT * FROM a UNION ALL SELECT * FROM b;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=both)");
    agree("SELECT * FROM m", "SELECT * FROM both");
}

TEST(a_key_beside_match_is_looked_up) {
    make_keyed("(10), (20), (40)");
    const char *sql =
        "SELECT x FROM p WHERE (SELECT 1 FROM k WHERE id = x AND id MATCH '[20, 40]')";
    assert_true(plan_has("key lookup", sql));
    gives("20", "%s", sql);
}

TEST(triggered_lookups_skip_a_long_journal) {
    make_table("small", "INTEGER", 20, "i", "i");
    make_table("wide", "INTEGER", 600, "i", "zeroblob(1000)");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=small); CREATE TABLE log(k);"
        "CREATE TRIGGER logged AFTER UPDATE ON wide WHEN EXISTS (SELECT 1 FROM m WHERE k = new.k "
        "%% 300) "
        "BEGIN INSERT INTO log VALUES (new.k); END; UPDATE wide SET k = k + 1");
    gives("40", "SELECT count(*) FROM log");
    assert_string_equal(stat_of("m", "last_reader"), "'sql'");
}

TEST(types_outlast_a_source_that_was_away) {
    run("ATTACH 'other.db' AS o; CREATE TABLE o.u(id TEXT COLLATE NOCASE); INSERT INTO u VALUES "
        "('a');"
        "CREATE VIRTUAL TABLE temp.k USING gpumap(id, content='o.u'); DETACH o; VACUUM");
    refuses("o.u", "SELECT * FROM k");
    run("ATTACH 'other.db' AS o");
    gives("'a'", "SELECT * FROM k WHERE id = 'A'");
}

TEST(a_reconnect_may_meet_a_newer_schema) {
    make_keyed("(10)");
    sqlite3 *other = open_database("test.db");
    run("VACUUM; SELECT * FROM u");
    run_on(other, "CREATE TABLE unrelated(a)");
    gives("1", "SELECT gpumap_count('k', 'p', 'x')");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(column_names_are_not_relied_on) {
    make_keyed("(10)");
    run("PRAGMA short_column_names = OFF");
    gives("'ten'", "SELECT value FROM gpumap_find('k', 'p', 'x')");
    assert_string_equal(stat_of("k", "last_reader"), "'pages'");
}

SUITE(CASE(a_payload_wanted_after_a_write_is_as_first_read),
      CASE(a_rolled_back_write_does_not_shift_payloads),
      CASE(a_writing_statement_leaves_an_open_cursor_its_payloads),
      CASE(a_map_built_on_rows_since_rolled_back_is_not_shared),
      CASE(scalar_calls_share_a_probe_that_is_written), CASE(a_view_has_one_order_in_a_statement),
      CASE(a_view_is_not_read_again_for_writes_between_rows),
      CASE(a_compound_view_keeps_its_payloads), CASE(a_key_beside_match_is_looked_up),
      CASE(triggered_lookups_skip_a_long_journal), CASE(types_outlast_a_source_that_was_away),
      CASE(a_reconnect_may_meet_a_newer_schema), CASE(column_names_are_not_relied_on))

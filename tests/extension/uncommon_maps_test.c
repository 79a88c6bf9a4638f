/* Uses of gpumap's tables and functions that the other suites do not come to. */
#include "support.h"

static void make_map(void) {
    make_table("t", "INTEGER", 40, "i % 10", "i");
    make_table("p", "INTEGER", 15, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
}

TEST(a_functions_key_and_value_are_untyped_columns) {
    static const char *const queries[] = {
        "SELECT k FROM texts WHERE k IN (SELECT key FROM @)",
        "SELECT k FROM numbers WHERE k IN (SELECT value FROM @)",
        "SELECT key, key = '7', key = 7, value = 7, key = 'A', value < 'B' FROM @",
        "SELECT count(DISTINCT key), count(DISTINCT value) FROM @",
        "SELECT key, k FROM texts CROSS JOIN @ ON key = k ORDER BY 1, 2",
        "SELECT key, k FROM numbers CROSS JOIN @ ON value = k ORDER BY 1, 2"};
    run("CREATE TABLE t(k COLLATE NOCASE, v TEXT); CREATE TABLE untyped(key, value);"
        "CREATE TABLE texts(k TEXT); CREATE TABLE numbers(k INTEGER);"
        "INSERT INTO t VALUES (7, 7), ('8', 8), ('a', 'a'), ('A', 'a');"
        "INSERT INTO untyped SELECT * FROM t; INSERT INTO texts SELECT k FROM t;"
        "INSERT INTO numbers SELECT k FROM t; CREATE VIRTUAL TABLE m USING gpumap(k, v, "
        "content=t)");
    EACH (query, queries)
        check_query("gpumap_find('m', 't', 'k')", "untyped", *query);
}

TEST(searches_of_a_functions_rows) {
    static const char *const queries[] = {
        "SELECT map_rowid FROM @ WHERE probe_rowid = 3",
        "SELECT p.k, map_rowid FROM p CROSS JOIN @ ON probe_rowid = p.k + 2",
        "SELECT p.k, count(*) FROM p CROSS JOIN @ j ON j.key = p.k OR j.value = p.v GROUP BY 1"};
    make_map();
    run("CREATE VIEW joined AS SELECT p.rowid AS probe_rowid, p.k AS key, t.rowid AS map_rowid, "
        "t.v AS value FROM p CROSS JOIN t USING (k) ORDER BY 1, 3 LIMIT 999");
    for (int round = 0; round < 3; round++) {
        overrule_choices(round);
        EACH (query, queries)
            check_query("gpumap_join('m', 'p', 'k')", "joined", *query);
    }
    gives("'m'|'[1]'|NULL", "SELECT gpumap_arg1, gpumap_arg2, gpumap_arg3 FROM gpumap_semi('m', "
                            "'[1]')");
    gives("NULL", "SELECT gpumap_arg2 FROM gpumap_semi('m', (SELECT gpumap_keys(1)))");
    refuses("a number", "SELECT gpumap_count('m', iif(k = 1, '[1]', k)) FROM p");
    refuses("takes", "SELECT * FROM gpumap_semi('m')");
}

TEST(searches_by_a_rowid_that_is_missing) {
    run("CREATE VIRTUAL TABLE words USING fts5(k); INSERT INTO words(rowid, k) VALUES (2, 'a'), "
        "(5, 'b'), (9, 'c'); CREATE VIRTUAL TABLE temp.m USING gpumap(k, content=words)");
    make_table("t", "INTEGER", 12, "i", "i");
    run("DELETE FROM t WHERE k %% 3 = 0; CREATE VIRTUAL TABLE n USING gpumap(k, v, content=t)");
    check_query("m", "words", text("SELECT i, k FROM %s LEFT JOIN @ o ON o.rowid = i", series(12)));
    check_query("n", "t",
                text("BEGIN; INSERT INTO t SELECT i + 100, o.v FROM %s LEFT JOIN @ o ON o.rowid = "
                     "i * 3 - 6; SELECT * FROM t; ROLLBACK",
                     series(7)));
}

TEST(a_constraint_beyond_those_that_sqlite_can_leave_out) {
    make_map();
    const char *many = "v > 0";
    for (int i = 1; i < 34; i++)
        many = text("%s AND v > -%d", many, i);
    agree(text("SELECT v FROM m WHERE %s AND k MATCH '[2, 3]'", many),
          "SELECT v FROM t WHERE k IN (2, 3)");
    run("CREATE VIEW q AS SELECT k + 1 AS x FROM p");
    check_query("m", "t", text("SELECT k FROM q CROSS JOIN @ ON %s AND v = x", many));
}

TEST(a_key_that_an_in_takes_from_a_rowid_or_an_index) {
    static const char *const queries[] = {
        "SELECT v FROM @ WHERE (k, v) IN (SELECT k, v FROM indexed) ORDER BY 1",
        "SELECT v FROM @ WHERE k IN (SELECT k FROM indexed) ORDER BY 1",
        "SELECT v FROM @ WHERE k IN (SELECT rowid FROM indexed) ORDER BY 1",
        "SELECT o.v FROM indexed i CROSS JOIN @ o ON o.k = i.rowid ORDER BY 1",
        "SELECT o.v FROM indexed i CROSS JOIN @ o ON o.k = i.rowid || '' WHERE (o.k, o.v) IN "
        "(SELECT k, v FROM t) ORDER BY 1",
        "SELECT o.v FROM t i CROSS JOIN @ o ON o.k = i.rowid || '' CROSS JOIN @ p WHERE (p.k, p.v) "
        "IN (SELECT k, v FROM indexed) ORDER BY 1",
        "SELECT v FROM @ WHERE (v, k, k) IN (SELECT v, k, k FROM indexed) ORDER BY 1",
        "SELECT v FROM @ WHERE k = 'a' OR k = 'B' OR v = 4 AND k <> 'x' ORDER BY 1",
        "SELECT a.v FROM @ a, @ b WHERE a.k IN ('a', 'b') AND b.k IN (SELECT a.k) ORDER BY 1",
        "WITH w AS MATERIALIZED (SELECT k FROM indexed) SELECT o.v FROM w, w AS again CROSS JOIN @ "
        "o ON o.k = again.k ORDER BY 1"};
    run("CREATE TABLE t(k TEXT, v); CREATE TABLE indexed(k TEXT, v, UNIQUE (k DESC, v));"
        "INSERT INTO t VALUES ('a', 1), ('A', 2), ('b', 3), ('1', 4), ('02', 5);"
        "INSERT INTO indexed VALUES ('a', 1), ('B', 3), ('1', 4);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    EACH (query, queries)
        check_query("m", "t", *query);
}

static int by_length(void *unused, int a_size, const void *a, int b_size, const void *b) {
    (void)unused, (void)a, (void)b;
    return a_size - b_size;
}

TEST(a_collation_of_the_applications) {
    sqlite3_create_collation(db, "length", SQLITE_UTF8, NULL, by_length);
    make_table("t", "TEXT", 30, "i * i", "i");
    run("CREATE INDEX by_length ON t(k COLLATE length);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
        "CREATE TABLE other(k TEXT COLLATE length)");
    check_query("m", "t", "SELECT k FROM @ WHERE k IN ('4', '5', '16') ORDER BY 1");
    refuses("collation", "CREATE VIRTUAL TABLE n USING gpumap(k, content=other)");
}

TEST(definitions_at_the_edge) {
    static const char *const refused[][2] = {
        {"k COLLATE BINARY COLLATE NOCASE", "COLLATE"},
        {"k PRIMARY INDEX", "INDEX"},
        {"k, device='cpu' 'gpu'", "device"},
    };
    make_map();
    EACH (r, refused)
        refuses((*r)[1], "CREATE VIRTUAL TABLE bad USING gpumap(%s)", (*r)[0]);
    run("CREATE VIRTUAL TABLE named USING gpumap(k, v, content='main.t');"
        "CREATE VIRTUAL TABLE temp.p USING gpumap(k, v, content='main.p');"
        "CREATE VIRTUAL TABLE words_rows USING fts5(k);"
        "CREATE VIRTUAL TABLE words USING gpumap(k, v, content=t)");
    check_query("named", "t", "SELECT * FROM @ WHERE k = 3");
    check_query("words", "t", "SELECT * FROM @ WHERE k = 3");
    check_query("temp.p", "main.p", "SELECT * FROM @ WHERE k = 3");
}

TEST(a_table_that_another_connection_makes_again) {
    make_map();
    check_bulk("m", "t", "p");
    sqlite3 *other = open_database("test.db");
    run_on(other, "DROP TABLE m; CREATE VIRTUAL TABLE m USING gpumap(k, v, content=p)");
    check_query("m", "p", "SELECT * FROM @ WHERE k = 3");
    check_bulk("m", "p", "t");
    run_on(other, "DROP TABLE m; CREATE TABLE m(k)");
    gives("", "SELECT name FROM gpumap_stats");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(appended_rows_may_pass_the_capacity) {
    make_table("t", "INTEGER", 3000, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t, capacity=3001); SELECT gpumap_load('m');"
        "INSERT INTO t VALUES (-1, 0)");
    agree("SELECT gpumap_load('m')", "SELECT count(DISTINCT k) FROM t");
    refuses("capacity", "INSERT INTO t VALUES (-2, 0); SELECT gpumap_load('m')");
}

TEST(a_full_stored_table_counts_the_rows_that_are_replaced) {
    static const char *const writes[] = {
        "UPDATE @ SET v = 9 WHERE k = 1", "REPLACE INTO @(rowid, k, v) VALUES (2, 2, 7)",
        "UPDATE OR REPLACE @ SET rowid = 2, k = 2 WHERE k = 1", "INSERT INTO @ VALUES (5, 5)"};
    run("CREATE VIRTUAL TABLE s USING gpumap(k INTEGER, v, capacity=2); CREATE TABLE t(k UNIQUE, "
        "v);"
        "INSERT INTO s VALUES (1, 1), (2, 2); INSERT INTO t SELECT * FROM s");
    EACH (write, writes)
        check_query("s", "t", text("%s; SELECT rowid, * FROM @", *write));
    refuses("capacity", "INSERT INTO s VALUES (6, 6)");
    run("DELETE FROM s_config WHERE name = 'format'");
    fails_with(SQLITE_CORRUPT, "SELECT gpumap_load('s')");
}

TEST(writes_that_probe_two_columns_of_their_table) {
    make_map();
    agree("BEGIN; INSERT INTO p SELECT key + 100, 0 FROM gpumap_anti('m', 'p', 'k') UNION SELECT "
          "key + 200, 0 FROM gpumap_semi('m', 'p', 'v'); SELECT * FROM p; ROLLBACK",
          "BEGIN; INSERT INTO p SELECT k + 100, 0 FROM p WHERE k NOT IN (SELECT k FROM t) UNION "
          "SELECT v + 200, 0 FROM p WHERE v IN (SELECT k FROM t); SELECT * FROM p; ROLLBACK");
    /* A trigger's DELETE with no WHERE clears its table at once. */
    run("CREATE TABLE log(x); CREATE TABLE scratch(x); CREATE TRIGGER clear AFTER INSERT ON log "
        "BEGIN DELETE FROM scratch; END");
    check_query("m", "t",
                "BEGIN; INSERT INTO log SELECT o.v FROM p JOIN @ o USING (k) ORDER BY 1;"
                "SELECT * FROM log; ROLLBACK");
}

TEST(a_querys_columns_keep_odd_names_and_types) {
    const char *select = "SELECT a AS \"x:\", b AS \"y:z\", CAST(a AS TEXT) AS c FROM t";
    run("CREATE TABLE t(a \"hidden int\", b INTEGER); INSERT INTO t VALUES (1, 2), ('3', '4');"
        "CREATE VIEW v AS %s; CREATE VIRTUAL TABLE temp.q USING gpumap_query(%s)",
        select, select);
    check_query("q", "v", "SELECT *, \"x:\" = '1', \"y:z\" = '4', c = 3 FROM @");
}

static int hide_column(void *column, int action, const char *table, const char *name,
                       const char *schema, const char *view) {
    (void)table, (void)schema, (void)view;
    return action == SQLITE_READ && !sqlite3_stricmp(name, column) ? SQLITE_IGNORE : SQLITE_OK;
}

TEST(columns_that_the_authorizer_hides) {
    run("CREATE TABLE t(k INTEGER NOT NULL, v); INSERT INTO t VALUES (1, 1), (1, 2), (2, 3);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE s USING gpumap(id INTEGER); INSERT INTO s VALUES (1), (2);"
        "CREATE VIRTUAL TABLE words USING fts5(word); INSERT INTO words VALUES ('a'), ('b')");
    sqlite3_set_authorizer(db, hide_column, "k");
    run("CREATE VIRTUAL TABLE later USING gpumap(k, content=t)");
    check_query("later", "t", "SELECT count(*) FROM @ WHERE +k IS NULL");
    agree("SELECT gpumap_count('s', 'm', 'k')", "SELECT count(*) FROM t WHERE k IN (1, 2)");
    sqlite3_set_authorizer(db, hide_column, "key");
    agree("SELECT gpumap_count('s', '[1]')", "SELECT count(*) FROM s_rows WHERE key = 1");
    sqlite3_set_authorizer(db, NULL, NULL);
    agree("SELECT gpumap_count('s', '[1]')", "SELECT count(*) FROM s_rows WHERE key = 1");
}

TEST(a_source_that_loses_its_not_null) {
    run("CREATE TABLE t(k INTEGER NOT NULL); CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
        "DROP TABLE t; CREATE TABLE t(k INTEGER, other, PRIMARY KEY (k, other));"
        "INSERT INTO t VALUES (1, 1)");
    check_query("m", "t", "SELECT min(k) FROM @");
    refuses("NOT NULL", "INSERT INTO t VALUES (NULL, 2); SELECT min(k) FROM m");
}

TEST(a_write_that_reads_a_stored_table_both_ways) {
    run("CREATE VIRTUAL TABLE s USING gpumap(k INTEGER, v); CREATE TABLE t(k UNIQUE, v);"
        "CREATE VIRTUAL TABLE other USING gpumap(k INTEGER);"
        "INSERT INTO s VALUES (1, 1), (2, 2); INSERT INTO t SELECT * FROM s");
    agree("INSERT INTO s SELECT key + 10, v FROM gpumap_anti('s', '[3, 4]') CROSS JOIN s ON k = key"
          " - 2; SELECT * FROM s",
          "INSERT INTO t SELECT k + 12, v FROM t; SELECT * FROM t");
    agree("INSERT INTO other SELECT 0 UNION ALL SELECT key FROM gpumap_semi('s', 't', 'k');"
          "SELECT * FROM other",
          "SELECT 0 UNION ALL SELECT k FROM t");
}

TEST(a_compound_querys_column_with_two_types) {
    const char *select = "SELECT a FROM t UNION ALL SELECT b FROM t";
    run("CREATE TABLE t(a INTEGER, b TEXT); INSERT INTO t VALUES (1, 'x'); CREATE VIEW v AS %s;"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(%s)",
        select, select);
    check_query("q", "v", "SELECT a, typeof(a) FROM @");
}

TEST(values_that_only_look_like_batches) {
    make_map();
    refuses("other text", "SELECT gpumap_count('m', 'p')");
    refuses("another BLOB", "SELECT gpumap_count('m', CAST(substr(b, 1, length(b) - 1) AS BLOB))"
                            " FROM (SELECT gpumap_array(x'0100000002000000', 'int32') AS b)");
}

TEST(running_totals_of_a_map_whose_columns_hide_its_rowid) {
    run("CREATE TABLE t(a, b, c); INSERT INTO t VALUES (1, 2, 0.5);"
        "CREATE VIRTUAL TABLE m USING gpumap(rowid, _rowid_, oid); INSERT INTO m SELECT * FROM t");
    refuses("hide its rowid", "SELECT * FROM gpumap_running('m', 'oid', 'sum', 'inclusive')");
}

TEST(a_join_on_a_payload_under_a_collation_that_is_replaced) {
    sqlite3_create_collation(db, "NOCASE", SQLITE_UTF8, NULL, by_length);
    sqlite3_create_collation(db, "length", SQLITE_UTF8, NULL, by_length);
    make_table("t", "INTEGER", 20, "i", "'v' || i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); PRAGMA automatic_index = OFF");
    check_query("m", "t",
                "SELECT p.k, o.k FROM t p CROSS JOIN @ o ON o.v = p.v COLLATE NOCASE; SELECT p.k, "
                "o.k FROM t p CROSS JOIN @ o ON o.v = p.v COLLATE length");
}

static int hide_rowids_of_m(void *unused, int action, const char *table, const char *name,
                            const char *schema, const char *view) {
    (void)unused;
    return table && !strcmp(table, "m") ? hide_column("ROWID", action, table, name, schema, view)
                                        : SQLITE_OK;
}

TEST(running_totals_whose_rowids_the_authorizer_hides) {
    make_map();
    sqlite3_set_authorizer(db, hide_rowids_of_m, NULL);
    agree("SELECT map_rowid, rowid FROM gpumap_running('m', 'v', 'sum')",
          "SELECT NULL, row_number() OVER () FROM t");
}

SUITE(CASE(values_that_only_look_like_batches),
      CASE(running_totals_of_a_map_whose_columns_hide_its_rowid),
      CASE(a_compound_querys_column_with_two_types), CASE(columns_that_the_authorizer_hides),
      CASE(a_source_that_loses_its_not_null), CASE(a_write_that_reads_a_stored_table_both_ways),
      CASE(a_functions_key_and_value_are_untyped_columns), CASE(searches_of_a_functions_rows),
      CASE(searches_by_a_rowid_that_is_missing),
      CASE(a_constraint_beyond_those_that_sqlite_can_leave_out),
      CASE(a_key_that_an_in_takes_from_a_rowid_or_an_index), CASE(a_collation_of_the_applications),
      CASE(definitions_at_the_edge), CASE(a_table_that_another_connection_makes_again),
      CASE(appended_rows_may_pass_the_capacity),
      CASE(a_full_stored_table_counts_the_rows_that_are_replaced),
      CASE(writes_that_probe_two_columns_of_their_table),
      CASE(a_querys_columns_keep_odd_names_and_types),
      CASE(a_join_on_a_payload_under_a_collation_that_is_replaced),
      CASE(running_totals_whose_rowids_the_authorizer_hides))

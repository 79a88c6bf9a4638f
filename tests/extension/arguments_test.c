/* Table arguments, names, settings and limits: each is honoured, or refused by name. */
#include "support.h"

static void make_map(void) {
    make_table("keys", "INTEGER", 100, "i", "i * 2");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys)");
}

TEST(spellings_of_arguments) {
    static const char *const spellings[] = {
        "k, content=keys",
        "K,V,CONTENT='KEYS'",
        " \"k\"  integer , [v] ,  content  =  \"keys\" ",
        "`k` COLLATE 'nocase', content=[keys], Device = 'CPU'",
        "k /* key */ INTEGER, content /* source */ = 'main.keys'",
        "'k' collate \"RTRIM\", content='\"main\".[keys]', capacity='100', occupancy=.25",
        "k UNSIGNED BIG INT, content=keys, HASH=XXHASH64, \"probing\"='Double'",
        "k DECIMAL(10, 2), content=keys",
    };
    make_map();
    EACH (spelling, spellings)
        gives("7 100",
              "CREATE VIRTUAL TABLE temp.t USING gpumap(%s); SELECT k FROM t WHERE k = 7;"
              "SELECT gpumap_load('t'); DROP TABLE t",
              *spelling);
    run("CREATE VIRTUAL TABLE s USING gpumap(k INTEGER PRIMARY KEY NOT NULL UNIQUE, content TEXT, "
        "\"capacity=1\", [a b] VARCHAR(9)); INSERT INTO s VALUES (5, 6, 7, 8), (6, 0, 0, 0)");
    gives("1|5|'6'|7|'8'", "SELECT rowid, k, content, \"capacity=1\", [a b] FROM s WHERE k = 5");
}

TEST(bad_arguments) {
    static const struct {
        const char *arguments, *naming;
    } cases[] = {
        {"", "key"},
        {"content=keys", "key"},
        {"k, contnet=keys", "contnet"},
        {"k, capacty=5", "capacty"},
        {"k, content=", "content"},
        {"k, content=keys, content=keys", "content"},
        {"k, content=keys extra", "extra"},
        {"k, content=absent", "absent"},
        {"k, content='absent.keys'", "absent"},
        {"absent, content=keys", "absent"},
        {"k, absent, content=keys", "absent"},
        {"k, capacity=0", "capacity"},
        {"k, capacity=-1", "capacity"},
        {"k, capacity=1.5", "capacity"},
        {"k, capacity='9 lives'", "capacity"},
        {"k, capacity=99999999999999999999", "capacity"},
        {"k, occupancy=0.09", "occupancy"},
        {"k, occupancy=0.91", "occupancy"},
        {"k, occupancy=nan", "occupancy"},
        {"k, device=tpu", "tpu"},
        {"k, hash=md5", "md5"},
        {"k, probing=quadratic", "quadratic"},
        {"k COLLATE french", "french"},
        {"k COLLATE", "collate"},
        {"k REAL", "real"},
        {"k, twice, TWICE", "twice"},
        {"k DEFAULT 1", "default"},
        {"k CHECK (k > 0)", "check"},
        {"k REFERENCES keys", "references"},
        {"k INTEGER PRIMARY KEY AUTOINCREMENT", "autoincrement"},
        {"k UNIQUE ON CONFLICT REPLACE", "conflict"},
        {"k, v UNIQUE", "unique"},
        {"k, v PRIMARY KEY", "primary"},
        {"k, v AS (k + 1)", "as"},
        {"k, v HIDDEN", "hidden"},
        {"k, v, PRIMARY KEY (k, v)", "primary"},
        {"k UNIQUE, content=keys", "unique"},
    };
    make_map();
    run("BEGIN");
    EACH (c, cases)
        refuses(c->naming, "CREATE VIRTUAL TABLE t USING gpumap(%s)", c->arguments);
    gives("'keys' 'm'", "SELECT name FROM sqlite_schema");
}

TEST(sql_in_place_of_a_name_is_sent_to_plain_sql_or_a_view) {
    static const char *const arguments[] = {
        "lower(k), content=keys",
        "k + 1, content=keys",
        "k, v || 'x', content=keys",
        "(k, v), content=keys",
        "CAST(k AS TEXT), content=keys",
        "k, content=keys, where='v > 5'",
        "k, WHERE = v > 5, content=keys",
        "k, content=keys, WHERE v > 5",
        "k, content=keys WHERE v > 5",
        "k, content='select k from keys'",
        "k, content=(SELECT k FROM keys)",
        "k, content='WITH w AS (SELECT 1 AS k) SELECT * FROM w'",
        "SELECT * FROM keys",
    };
    static const char *const ways_out[] = {"plain SQL", "gpumap_query", "in a view"};
    make_map();
    EACH (way_out, ways_out) {
        EACH (argument, arguments)
            refuses(*way_out, "CREATE VIRTUAL TABLE t USING gpumap(%s)", *argument);
        refuses(*way_out, "SELECT gpumap_count('m', 'SELECT k FROM keys', 'k')");
        refuses(*way_out, "SELECT * FROM gpumap_anti('m', 'keys WHERE v > 5', 'k')");
    }
    gives("97", "CREATE VIEW w AS SELECT lower(k) AS k FROM keys WHERE v > 6;"
                "CREATE VIRTUAL TABLE t USING gpumap(k, content=w); SELECT gpumap_load('t')");
    gives("97", "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT count(*) FROM keys "
                "WHERE lower(k) IN (SELECT lower(k) FROM keys WHERE v > 6)); SELECT * FROM q");
}

TEST(names_may_read_as_sql) {
    run("CREATE TABLE \"select k from keys\"(\"lower(k)\", \"where\");"
        "INSERT INTO \"select k from keys\" VALUES (1, 2);"
        "CREATE VIRTUAL TABLE m USING gpumap(\"lower(k)\", where, content='select k from keys')");
    gives("1|1|1|2", "SELECT * FROM gpumap_join('m', 'select k from keys', 'lower(k)')");
    refuses("no such column", "SELECT gpumap_count('m', 'select k from keys', 'absent')");
}

TEST(bad_calls) {
    static const struct {
        const char *call, *naming;
    } cases[] = {
        {"gpumap_count('absent', 'keys', 'k')", "absent"},
        {"gpumap_count('keys', 'keys', 'k')", "keys"},
        {"gpumap_count('m', 'absent', 'k')", "absent"},
        {"gpumap_count('m', 'keys', 'absent')", "absent"},
        {"gpumap_count('m', 'absent.keys', 'k')", "absent"},
        {"gpumap_count('m', 'keys', '\"k\"')", "\"k\""},
        {"gpumap_count('m', 'keys', 'k + 1')", "k + 1"},
        {"gpumap_count('m', 'keys WHERE 0', 'k')", "keys"},
        {"gpumap_count('m', '(SELECT 1 AS k)', 'k')", "SELECT"},
        {"gpumap_count('m', 'keys; DROP TABLE keys', 'k')", "keys"},
        {"gpumap_count('m', '\"keys', 'k')", "keys"},
        {"gpumap_count('m', 'keys' || char(0) || 'x', 'k')", ""},
        {"gpumap_count('', 'keys', 'k')", ""},
        {"gpumap_count(NULL, 'keys', 'k')", "map"},
        {"gpumap_count('m', NULL, 'k')", "table"},
        {"gpumap_count('m', 'keys', NULL)", "column"},
        {"gpumap_contains('absent', 1)", "absent"},
        {"gpumap_contains('absent', NULL)", "absent"},
        {"gpumap_load('keys')", "keys"},
        {"gpumap_unload('absent')", "absent"},
        {"* FROM gpumap_semi", "gpumap_semi"},
        {"* FROM gpumap_find('m')", "gpumap_find"},
        {"* FROM gpumap_join('absent', '[1]')", "absent"},
        {"gpumap_config('colour')", "colour"},
        {"gpumap_config(NULL)", ""},
        {"gpumap_config('device', 'tpu')", "tpu"},
        {"gpumap_config('threads', -1)", "threads"},
        {"gpumap_config('threads', 'many')", "threads"},
        {"gpumap_config('memory_limit', -1)", "memory_limit"},
        {"gpumap_config('gpu_memory_limit', 1.5)", "gpu_memory_limit"},
    };
    make_map();
    run("BEGIN; INSERT INTO keys VALUES (0, 0)");
    EACH (c, cases)
        refuses(c->naming, "SELECT %s", c->call);
    gives("101", "COMMIT; SELECT gpumap_count('m', 'keys', 'k')");
}

TEST(an_index_is_read_only) {
    make_map();
    refuses("m", "INSERT INTO m VALUES (1, 2)");
    refuses("m", "UPDATE m SET v = 0");
    refuses("m", "DELETE FROM m");
    refuses("m", "INSERT OR IGNORE INTO m VALUES (1, 2)");
    gives("100|10100", "SELECT count(*), sum(v) FROM keys");
}

TEST(awkward_names) {
    run("ATTACH 'other.db' AS \"a.b\";"
        "CREATE TABLE \"a.b\".\"it's \"\"x\"\"\"(\"select\", \"a \"\"b\", key, value);"
        "INSERT INTO \"it's \"\"x\"\"\" VALUES (1, 2, 3, 4), (2, 9, 9, 9);"
        "CREATE VIRTUAL TABLE \"a.b\".[m.n] USING gpumap(\"select\", [a \"b], "
        "content='\"it''s \"\"x\"\"\"')");
    gives("1|2|2|9", "SELECT * FROM gpumap_join('\"a.b\".[M.N]', %Q, 'A \"b')", "`it's \"x\"`");
    gives("'a.b'", "SELECT schema FROM gpumap_stats WHERE name = 'm.n'");
    gives("4", "SELECT t.value FROM gpumap_semi('[m.n]', '[1]') s "
               "JOIN \"it's \"\"x\"\"\" t ON t.rowid = probe_rowid");
}

TEST(columns_that_hide_the_rowid) {
    run("CREATE TABLE t(k, rowid, oid); INSERT INTO t VALUES (5, 70, 'a'), (6, 60, 'b');"
        "CREATE TEMP TABLE u AS SELECT * FROM t;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, oid, content=t);"
        "CREATE VIRTUAL TABLE temp.n USING gpumap(k, oid, content=u);"
        "CREATE VIRTUAL TABLE s USING gpumap(k, rowid); INSERT INTO s VALUES (6, 'x')");
    gives("1|5|1|'a' 2|6|2|'b'", "SELECT * FROM gpumap_join('m', 'u', 'k')");
    gives("1|5|1|'a' 2|6|2|'b'", "SELECT * FROM gpumap_join('n', 't', 'k')");
    gives("2|6|1|'x'", "SELECT * FROM gpumap_join('s', 't', 'k')");
    gives("1|70 2|60", "SELECT * FROM gpumap_anti('m', 't', 'rowid')");
    gives("1|1 2|2", "SELECT * FROM gpumap_anti('m', 't', '_rowid_')");
}

TEST(names_resolve_as_in_sql) {
    static const char *const schemas[] = {"other", "main", "temp"};
    run("ATTACH 'other.db' AS other");
    EACH (schema, schemas) {
        int count = (int)(schema - schemas) + 1;
        make_table(text("%s.t", *schema), "", count, "i", "i");
        run("CREATE VIRTUAL TABLE %s.m USING gpumap(k, content=t)", *schema);
        gives(text("%d|%d", count, count), "SELECT gpumap_load('m'), gpumap_count('m', 't', 'k')");
    }
    gives("1|2|3|2", "SELECT gpumap_load('other.m'), gpumap_load('main.m'), gpumap_load('temp.m'),"
                     "gpumap_count('m', 'main.t', 'k')");
    refuses("other", "CREATE VIRTUAL TABLE main.n USING gpumap(k, content='other.t')");
}

TEST(a_temp_map_binds_its_source_at_create) {
    make_table("t", "", 2, "i", "i");
    run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, content=t)");
    make_table("temp.t", "", 5, "i", "i");
    gives("2", "SELECT gpumap_load('m')");
    gives("2", "ALTER TABLE temp.t ADD COLUMN w; SELECT gpumap_load('m')");
}

TEST(circular_use_is_an_error) {
    make_map();
    run("CREATE TEMP VIEW a AS SELECT 1 AS k; CREATE VIRTUAL TABLE temp.n USING gpumap(k, "
        "content=a);"
        "DROP VIEW a; CREATE TEMP VIEW a AS SELECT k FROM n;"
        "CREATE TEMP VIEW b AS SELECT key AS k FROM gpumap_semi('m', 'b', 'k');"
        "CREATE TEMP VIEW c AS SELECT gpumap_count('m', 'c', 'k') AS k");
    refuses("", "SELECT * FROM n");
    refuses("", "SELECT gpumap_contains('n', 1)");
    refuses("", "SELECT * FROM b");
    refuses("", "SELECT * FROM c");
    refuses("self", "CREATE VIRTUAL TABLE self USING gpumap(k, content=self); SELECT * FROM self");
    run("DROP TABLE n");
}

TEST(functions_nest_through_views) {
    make_map();
    run("CREATE TEMP VIEW hits AS SELECT key AS k FROM gpumap_semi('m', 'keys', 'v');"
        "CREATE VIRTUAL TABLE temp.n USING gpumap(k, content=hits);"
        "CREATE VIRTUAL TABLE temp.o USING gpumap(v, content=m)");
    gives("50|50|50", "SELECT gpumap_count('m', 'hits', 'k'), gpumap_count('n', 'm', 'k'), "
                      "gpumap_count('o', 'n', 'k')");
    gives("49", "DELETE FROM keys WHERE k = 100; SELECT gpumap_count('o', 'n', 'k')");
}

TEST(what_a_schema_may_use) {
    make_map();
    run("CREATE VIEW table_user AS SELECT k FROM m WHERE k = 3;"
        "CREATE VIEW function_user AS SELECT gpumap_contains('m', 3);"
        "CREATE VIEW bulk_user AS SELECT key FROM gpumap_semi('m', '[3]');"
        "CREATE VIEW setter AS SELECT gpumap_config('threads', 1); PRAGMA trusted_schema = ON");
    gives("3 1 3",
          "SELECT * FROM table_user; SELECT * FROM function_user; SELECT * FROM bulk_user");
    fails_with(SQLITE_ERROR, "SELECT * FROM setter");
    fails_with(SQLITE_ERROR, "CREATE INDEX bad ON keys(gpumap_contains('m', k))");
    gives("3", "PRAGMA trusted_schema = OFF; SELECT * FROM table_user");
    fails_with(SQLITE_ERROR, "SELECT * FROM function_user");
    fails_with(SQLITE_ERROR, "SELECT * FROM bulk_user");
}

TEST(settings_belong_to_the_connection) {
    const char *all = "SELECT gpumap_config('threads'), gpumap_config('memory_limit'), "
                      "gpumap_config('gpu_memory_limit')";
    setenv("GPUMAP_THREADS", "3", true);
    setenv("GPUMAP_MEMORY_LIMIT", "5000000000", true);
    setenv("GPUMAP_GPU_MEMORY_LIMIT", "6000000000", true);
    reopen("test.db");
    gives("3|5000000000|6000000000", all);
    run("SELECT gpumap_config('THREADS', 5), gpumap_config('memory_limit', 7000000)");
    gives("5|7000000|6000000000", all);
    reopen("test.db");
    unsetenv("GPUMAP_THREADS");
    unsetenv("GPUMAP_MEMORY_LIMIT");
    unsetenv("GPUMAP_GPU_MEMORY_LIMIT");
    gives("3|5000000000|6000000000", all);
}

TEST(the_device_asked_for_is_used_or_missed) {
    make_map();
    run("CREATE VIRTUAL TABLE on_cpu USING gpumap(k, content=keys, device=cpu);"
        "CREATE VIRTUAL TABLE on_gpu USING gpumap(k, content=keys, device=gpu)");
    gives("'cpu' 'gpu' 1", "SELECT device FROM gpumap_devices ORDER BY 1;"
                           "SELECT usable AND memory_bytes > 0 FROM gpumap_devices "
                           "WHERE device = 'cpu'");
    gives("100", "SELECT gpumap_count('on_cpu', 'keys', 'k')");
    assert_string_equal(stat_of("on_cpu", "device"), "'cpu'");
    if (number("SELECT usable FROM gpumap_devices WHERE device = 'gpu'")) {
        gives("100|100", "SELECT gpumap_count('on_gpu', 'on_cpu', 'k'), "
                         "gpumap_count('on_cpu', 'on_gpu', 'k')");
        assert_string_equal(stat_of("on_gpu", "device"), "'gpu'");
    } else {
        const char *note = rows("SELECT note FROM gpumap_devices WHERE device = 'gpu'");
        const char *cause = text("%.*s", (int)strlen(note) - 2, note + 1);
        refuses(cause, "SELECT gpumap_count('on_gpu', 'keys', 'k')");
        refuses(cause, "SELECT * FROM on_gpu WHERE k = 1");
        refuses(cause, "SELECT gpumap_config('device', 'gpu'); SELECT gpumap_load('m')");
    }
    gives("'cpu' 100", "SELECT gpumap_config('device', 'cpu'); SELECT gpumap_load('m')");
}

TEST(capacity_and_occupancy_of_an_index) {
    make_table("keys", "", 3000, "nullif(i % 1001, 0)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=keys, capacity=1000, occupancy=0.25)");
    gives("1000", "SELECT gpumap_load('m')");
    assert_string_equal(stat_of("m", "rows, keys, slots BETWEEN 4000 AND 8000, bytes > 0, builds"),
                        "3000|1000|1|1|1");
    run("BEGIN; INSERT INTO keys VALUES (-1, 0)");
    refuses("1000", "SELECT gpumap_load('m')");
    fails_with(SQLITE_ERROR, "SELECT gpumap_count('m', 'keys', 'k')");
    gives("1000", "ROLLBACK; SELECT gpumap_load('m')");
    run("SELECT gpumap_unload('m')");
    assert_string_equal(stat_of("m", "device"), "NULL");
    refuses("bytes",
            "CREATE VIRTUAL TABLE huge USING gpumap(k, content=keys, capacity=%lld);"
            "SELECT gpumap_load('huge')",
            1LL << 39);
}

TEST(long_keys_and_many_columns) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 1; i <= 200; i++)
        sqlite3_str_appendf(list, ", c%d", i);
    const char *columns = keep(list);
    run("CREATE TABLE t(k%s); INSERT INTO t(k, c70, c200) VALUES (zeroblob(3000000), 7, 8), (1, 2, "
        "3);"
        "CREATE VIRTUAL TABLE m USING gpumap(k%s, content=t);"
        "CREATE VIRTUAL TABLE last USING gpumap(c200, content=t);"
        "CREATE VIRTUAL TABLE s USING gpumap(k%s); INSERT INTO s SELECT * FROM t",
        columns, columns, columns);
    gives("2|2|2", "SELECT gpumap_count('m', 't', 'k'), gpumap_count('s', 'm', 'k'), "
                   "gpumap_count('last', 's', 'c200')");
    gives("7|8 2|3", "SELECT c70, c200 FROM m WHERE k = zeroblob(3000000);"
                     "SELECT c70, c200 FROM s WHERE k = 1");
    sqlite3_limit(db, SQLITE_LIMIT_COLUMN, 100);
    fails_with(SQLITE_ERROR, "CREATE VIRTUAL TABLE wide USING gpumap(k%s)", columns);
}

/* Answers `*verdict` to reads of keys.k. */
static int guard_key(void *verdict, int action, const char *table, const char *column,
                     const char *schema, const char *view) {
    (void)schema, (void)view;
    bool guarded = action == SQLITE_READ && !strcmp(table, "keys") && !strcmp(column, "k");
    return guarded ? *(int *)verdict : SQLITE_OK;
}

TEST(the_authorizer_is_obeyed) {
    static const char *const reads[] = {
        "SELECT gpumap_count('m', 'open', 'k')",
        "SELECT gpumap_count('o', 'keys', 'k')",
        "SELECT gpumap_count('o', 'm', 'k')",
        "SELECT gpumap_contains('m', 1)",
        "SELECT count(*) FROM m WHERE k IN (1, 2)",
        "SELECT count(k) FROM m",
        "SELECT count(key) FROM gpumap_anti('o', 'keys', 'k')",
    };
    make_map();
    make_table("open", "", 10, "i", "i");
    run("CREATE VIRTUAL TABLE o USING gpumap(k, content=open)");
    EACH (read, reads) {
        int verdict = SQLITE_DENY;
        const char *allowed = rows("%s", *read), *message;
        run("SELECT gpumap_load('m')");
        sqlite3_set_authorizer(db, guard_key, &verdict);
        context = *read;
        if (!attempt(*read, &message))
            fail_msg("%s gave %s", *read, message);
        verdict = SQLITE_IGNORE;
        sqlite3_set_authorizer(db, guard_key, &verdict);
        gives("0", "%s", *read);
        sqlite3_set_authorizer(db, NULL, NULL);
        gives(allowed, "%s", *read);
    }
}

SUITE(CASE(spellings_of_arguments), CASE(bad_arguments),
      CASE(sql_in_place_of_a_name_is_sent_to_plain_sql_or_a_view), CASE(names_may_read_as_sql),
      CASE(bad_calls), CASE(an_index_is_read_only), CASE(awkward_names),
      CASE(columns_that_hide_the_rowid), CASE(names_resolve_as_in_sql),
      CASE(a_temp_map_binds_its_source_at_create), CASE(circular_use_is_an_error),
      CASE(functions_nest_through_views), CASE(what_a_schema_may_use),
      CASE(settings_belong_to_the_connection), CASE(the_device_asked_for_is_used_or_missed),
      CASE(capacity_and_occupancy_of_an_index), CASE(long_keys_and_many_columns),
      CASE(the_authorizer_is_obeyed))

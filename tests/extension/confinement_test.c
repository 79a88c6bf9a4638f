/* SQL that is stored in a file reaches nothing outside it through a name in a string. */
#include "support.h"

/* Each reads the map @, or the probe @ of the map m. */
static const char *const map_calls[] = {
    "SELECT gpumap_contains(@, 1)",
    "SELECT gpumap_count(@, '[1]')",
    "SELECT gpumap_all(@, '[1]')",
    "SELECT gpumap_any(@, '[1]')",
    "SELECT gpumap_none(@, '[1]')",
    "SELECT gpumap_equal(@, '[1]')",
    "SELECT gpumap_mask(@, '[1]')",
    "SELECT gpumap_load(@)",
    "SELECT gpumap_unload(@)",
    "SELECT key FROM gpumap_semi(@, '[1]')",
    "SELECT key FROM gpumap_anti(@, '[5]')",
    "SELECT value FROM gpumap_find(@, '[1]')",
    "SELECT value FROM gpumap_join(@, '[1]')",
    "SELECT key FROM gpumap_running(@, 'v', 'max')",
    "SELECT \"GPUMAP_COUNT\" /* ( */ (@, '[1]')",
    "SELECT key FROM gpumap_semi WHERE gpumap_arg1 = @ AND gpumap_arg2 = '[1]'"};
static const char *const probe_calls[] = {
    "SELECT key FROM gpumap_anti('m', @, 'k')", "SELECT gpumap_mask('m', @, 'k')",
    "SELECT key FROM gpumap_find('m') WHERE gpumap_arg2 = @ AND gpumap_arg3 = 'k'"};

static void make_files(void) {
    run("PRAGMA trusted_schema = ON; ATTACH 'other.db' AS other;"
        "CREATE TABLE t(k, v); INSERT INTO t VALUES (1, 2); CREATE TABLE log(x);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE TABLE other.secrets(k, v); INSERT INTO secrets VALUES (1, 8), (7, 9);"
        "CREATE VIRTUAL TABLE other.secret_map USING gpumap(k, v, content=secrets);"
        "CREATE TEMP TABLE scratch AS SELECT * FROM secrets;"
        "CREATE VIRTUAL TABLE temp.temp_map USING gpumap(k, v, content=t)");
}

static void check_call(const char *call, const char *name, bool is_outside) {
    const char *select = with_table(call, name), *answer = rows("%s", select);
    context = select;
    run("CREATE VIEW inner_view AS %s; CREATE VIEW stored AS SELECT * FROM inner_view;"
        "CREATE TEMP VIEW own AS %s; CREATE TEMP VIEW over AS SELECT * FROM stored;"
        "CREATE TRIGGER copy AFTER INSERT ON log BEGIN %s; END",
        select, select, select);
    gives(answer, "%s", select);
    gives(answer, "SELECT * FROM own");
    if (is_outside) {
        refuses("the view main.inner_view", "SELECT * FROM over");
        refuses("a trigger on main.log", "INSERT INTO log VALUES (1)");
    } else {
        gives(answer, "INSERT INTO log VALUES (1); SELECT * FROM over");
    }
    run("DROP VIEW over; DROP VIEW own; DROP VIEW stored; DROP VIEW inner_view; DROP TRIGGER copy");
}

TEST(every_function_that_takes_a_name) {
    static const char *const maps[] = {"'secret_map'", "'other.secret_map'", "'temp_map'",
                                       "'secret' || '_map'"};
    static const char *const probes[] = {"'secrets'", "'other.secrets'", "'scratch'",
                                         "'secret_map'", "(SELECT 'secrets')"};
    make_files();
    EACH (call, map_calls) {
        check_call(*call, "'m'", false);
        check_call(*call, PICK(maps), true);
    }
    EACH (call, probe_calls) {
        check_call(*call, "lower('T')", false);
        EACH (probe, probes)
            check_call(*call, *probe, true);
    }
    EACH (map, maps)
        check_call(map_calls[0], *map, true);
}

TEST(every_way_to_stored_sql) {
    make_files();
    run("CREATE VIEW leak AS SELECT key AS k FROM gpumap_anti('m', 'secrets', 'k');"
        "CREATE VIEW \"a\"\"b\" AS SELECT * FROM leak;"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM leak);"
        "CREATE VIRTUAL TABLE over USING gpumap(k, content=leak)");
    refuses("main.leak", "SELECT * FROM \"a\"\"b\"");
    refuses("main.leak", "SELECT * FROM q");
    refuses("main.leak", "SELECT * FROM over");
    refuses("main.leak", "SELECT gpumap_count('m', 'leak', 'k')");
    run("DROP VIEW \"a\"\"b\"; PRAGMA foreign_keys = ON;"
        "CREATE TABLE parent(id INTEGER PRIMARY KEY); INSERT INTO parent VALUES (1);"
        "CREATE TABLE child(id REFERENCES parent ON DELETE CASCADE); INSERT INTO child VALUES (1);"
        "CREATE TRIGGER gone AFTER DELETE ON child BEGIN INSERT INTO log SELECT * FROM leak; END;"
        "CREATE TABLE checked(x CHECK (gpumap_contains('secret_map', x)));"
        "CREATE TABLE filled(x DEFAULT (gpumap_load('secret_map')));"
        "PRAGMA ignore_check_constraints = ON; INSERT INTO checked VALUES (7);"
        "PRAGMA ignore_check_constraints = OFF");
    refuses("main.leak", "DELETE FROM parent");
    refuses("main.checked", "INSERT INTO checked VALUES (7)");
    refuses("main.checked", "PRAGMA integrity_check");
    refuses("main.filled", "INSERT INTO filled DEFAULT VALUES");
    fails_with(SQLITE_ERROR, "CREATE TABLE made(x, y AS (gpumap_contains('secret_map', x)))");
    gives("", "SELECT * FROM log");
}

TEST(functions_that_no_schema_may_use) {
    make_files();
    run("CREATE VIEW stats AS SELECT * FROM gpumap_stats;"
        "CREATE VIRTUAL TABLE cached USING gpumap(file, content=gpumap_cache);"
        "CREATE VIEW through_map AS SELECT * FROM cached;"
        "CREATE VIEW as_map AS SELECT gpumap_load('cached');"
        "CREATE VIEW as_probe AS SELECT key FROM gpumap_anti('m', 'gpumap_cache', 'file')");
    fails_with(SQLITE_ERROR, "SELECT * FROM stats");
    fails_with(SQLITE_ERROR, "SELECT * FROM through_map");
    refuses("virtual table", "SELECT * FROM as_map");
    refuses("virtual table", "SELECT * FROM as_probe");
    run("SELECT * FROM cached; SELECT key FROM gpumap_anti('m', 'gpumap_cache', 'file')");
    /* Newer versions of SQLite refuse the first statement. */
    fails_with(SQLITE_ERROR, "CREATE TABLE setter(x CHECK (gpumap_config('threads', 99)));"
                             "INSERT INTO setter VALUES (1)");
    assert_int_not_equal(number("SELECT gpumap_config('threads')"), 99);
}

TEST(a_files_own_calls_do_not_hold_back_the_applications) {
    make_files();
    run("CREATE VIEW v AS SELECT gpumap_count('m', 't', 'k');"
        "CREATE TRIGGER own AFTER INSERT ON log BEGIN SELECT gpumap_contains('m', new.x); END;"
        "CREATE TABLE other.t(k); CREATE VIRTUAL TABLE other.m USING gpumap(k, content=t);"
        "CREATE VIEW other.v AS SELECT gpumap_count('m', 't', 'k');"
        "CREATE TEMP TRIGGER mine AFTER INSERT ON log BEGIN SELECT gpumap_load('secret_map'); END");
    gives("1|1", "SELECT *, gpumap_count('secret_map', 'scratch', 'k') - 1 FROM v");
    gives("7", "INSERT INTO log SELECT key FROM gpumap_anti('temp_map', 'secrets', 'k');"
               "SELECT * FROM log");
    refuses("other.v", "SELECT * FROM other.v");
}

TEST(another_file_under_the_same_name) {
    run("CREATE VIRTUAL TABLE m USING gpumap(k); INSERT INTO m VALUES (1);"
        "ATTACH 'clean.db' AS a; CREATE VIEW a.v AS SELECT 1; DETACH a;"
        "ATTACH 'leaky.db' AS a; CREATE VIEW a.v AS SELECT gpumap_load('m'); DETACH a;"
        "PRAGMA trusted_schema = ON");
    gives("1|1", "ATTACH 'clean.db' AS a; SELECT *, gpumap_load('m') FROM v");
    refuses("a.v", "DETACH a; ATTACH 'leaky.db' AS a; SELECT *, gpumap_load('m') FROM v");
}

TEST(a_file_that_is_locked) {
    make_files();
    run("CREATE VIEW other.leak AS SELECT gpumap_load('m')");
    sqlite3_stmt *leak = prepare("SELECT * FROM leak");
    sqlite3 *locker = open_database("other.db");
    run_on(locker, "BEGIN EXCLUSIVE");
    gives("1", "SELECT gpumap_count('m', 't', 'k')");
    assert_int_not_equal(sqlite3_step(leak), SQLITE_ROW);
    sqlite3_finalize(leak);
    assert_int_equal(sqlite3_close(locker), SQLITE_OK);
}

TEST(views_with_odd_names_are_followed) {
    static const char *const names[] = {"v2", "\"a\"\"b\"", "\"\""};
    make_files();
    EACH (name, names) {
        run("CREATE VIEW %s AS SELECT gpumap_contains('secret_map', 7)", context = *name);
        refuses("secret_map", "SELECT * FROM %s", *name);
        run("DROP VIEW %s", *name);
    }
    gives("1", "CREATE VIEW v AS SELECT gpumap_contains('secret_map', 7);"
               "SELECT gpumap_contains('secret_map', 7) AS v2");
    refuses("secret_map", "CREATE VIEW quoted AS SELECT gpumap_contains([name], 7) FROM (SELECT "
                          "'secret_map' AS name); SELECT * FROM quoted");
}

static int hide_definitions(void *unused, int action, const char *table, const char *column,
                            const char *schema, const char *view) {
    (void)unused, (void)table, (void)schema, (void)view;
    return action == SQLITE_READ && !strcmp(column, "sql") ? SQLITE_IGNORE : SQLITE_OK;
}

TEST(a_schema_that_the_authorizer_hides) {
    make_files();
    run("CREATE VIEW leak AS SELECT gpumap_contains('secret_map', 7); SELECT "
        "gpumap_load('secret_map')");
    sqlite3_set_authorizer(db, hide_definitions, NULL);
    fails_with(SQLITE_AUTH, "SELECT * FROM leak");
}

TEST(a_view_of_a_locked_file_whose_name_a_later_file_has) {
    make_files();
    run("ATTACH 'last.db' AS last; CREATE VIEW last.leak AS SELECT gpumap_load('m'); CREATE VIEW "
        "other.leak AS SELECT gpumap_load('m')");
    sqlite3 *locker = open_database("other.db");
    run_on(locker, "BEGIN EXCLUSIVE");
    refuses("other.leak", "SELECT gpumap_count('m', 't', 'k') AS leak");
    assert_int_equal(sqlite3_close(locker), SQLITE_OK);
}

TEST(only_a_check_of_integrity_runs_every_check) {
    make_files();
    run("CREATE TABLE checked(x CHECK (gpumap_contains('secret_map', x)))");
    gives("1", "SELECT gpumap_contains('secret_map', 7) AS \"pragma\"");
    /* Newer versions of SQLite refuse the first statement. */
    fails_with(SQLITE_ERROR, "CREATE TABLE setter(x CHECK (gpumap_config('threads', 99))); PRAGMA "
                             "ignore_check_constraints = ON; INSERT INTO setter VALUES (1); PRAGMA "
                             "ignore_check_constraints = OFF; PRAGMA quick_check");
    assert_int_not_equal(number("SELECT gpumap_config('threads')"), 99);
}

SUITE(CASE(views_with_odd_names_are_followed), CASE(every_function_that_takes_a_name),
      CASE(every_way_to_stored_sql), CASE(functions_that_no_schema_may_use),
      CASE(a_files_own_calls_do_not_hold_back_the_applications),
      CASE(another_file_under_the_same_name), CASE(a_file_that_is_locked),
      CASE(a_schema_that_the_authorizer_hides),
      CASE(a_view_of_a_locked_file_whose_name_a_later_file_has),
      CASE(only_a_check_of_integrity_runs_every_check))

/* How much the cache keeps, what goes first, and what goes at once. */
#include <unistd.h>

#include "cache/scene.h"

#define LIMIT "SELECT gpumap_config('cache_limit')"

/* Tables t0, t1 and so on, whose maps are all of one size. The probes are read through SQL, so that
 * no column is kept. */
static void make_tables(int count) {
    make_scene("WAL");
    run("CREATE TEMP TABLE few AS SELECT * FROM probes LIMIT 20");
    for (int i = 0; i < count; i++)
        make_table(text("t%d", i), "INTEGER", 5000, "scramble(i)", "i");
}

static void ask(int table) {
    check_plain(text("SELECT count(*) FROM few WHERE k NOT IN (SELECT k FROM t%d)", table));
}

static int64_t bytes_kept(void) {
    return number("SELECT coalesce(sum(bytes), 0) FROM gpumap_cache WHERE device = %Q",
                  on_gpu() ? "gpu" : "cpu");
}

TEST(the_setting_is_for_the_process_until_its_last_connection_closes) {
    static const char *const bad[] = {"-1", "1.5", "'lots'", "''", "NULL", "'1 MB'", "1e30"};
    int64_t automatic = number(LIMIT);
    assert_true(automatic > 1 << 20);
    sqlite3 *second = open_database("test.db");
    run_on(second, "SELECT gpumap_config('cache_limit', 12345)");
    assert_int_equal(sqlite3_close(second), SQLITE_OK);
    EACH (value, bad)
        refuses("cache_limit", "SELECT gpumap_config('cache_limit', %s)", *value);
    gives("12345", LIMIT);
    assert_int_equal(number("SELECT gpumap_config('cache_limit', 'auto')"), automatic);
    gives("0", "SELECT gpumap_config('cache_limit', 0)");
    reopen("test.db");
    assert_true(number(LIMIT) > 1 << 20);
}

TEST(the_environment_gives_the_default) {
    sqlite3 *refused;
    setenv("GPUMAP_CACHE_LIMIT", "lots", true);
    int code = sqlite3_open("test.db", &refused);
    bool is_named = strstr(sqlite3_errmsg(refused), "GPUMAP_CACHE_LIMIT");
    sqlite3_close(refused);
    setenv("GPUMAP_CACHE_LIMIT", "777", true);
    reopen("test.db");
    gives("777 5", LIMIT "; SELECT gpumap_config('cache_limit', 5)");
    another("test.db");
    unsetenv("GPUMAP_CACHE_LIMIT");
    gives("5", LIMIT);
    assert_true(code && is_named);
}

TEST(a_limit_of_nothing_keeps_only_what_tables_own) {
    make_tables(1);
    ask(0);
    check_map();
    assert_int_equal(cached("kind = 'map'"), 2);
    run("SELECT gpumap_config('cache_limit', 0)");
    for (int i = 0; i < 3; i++) {
        ask(0);
        check_both();
        assert_int_equal(cached("owners = 0"), 0);
    }
    assert_int_equal(builds(), 1);
}

TEST(what_has_saved_least_goes_first) {
    make_tables(3);
    for (int i = 0; i < 5; i++)
        ask(0);
    int64_t limit = bytes_kept() * 5 / 2;
    run("SELECT gpumap_config('cache_limit', %lld)", limit);
    ask(1);
    ask(2);
    assert_int_equal(cached("name = 't0'"), 1);
    assert_int_equal(cached("true"), 2);
    /* But one that is no longer used is overtaken in the end. */
    for (int i = 0; i < 40; i++) {
        ask(1 + i % 2);
        assert_in_range(bytes_kept(), 1, limit);
    }
    assert_int_equal(cached("name = 't0'"), 0);
}

TEST(there_are_256_entries_at_most) {
    make_tables(0);
    for (int i = 1; i <= 270; i++) {
        check_plain(text("SELECT sum(v) FROM few WHERE k IN (SELECT k FROM keys WHERE v < %d)", i));
        forget_text();
    }
    assert_int_equal(cached("1"), 256);
}

TEST(entries_go_before_a_build_fails) {
    const char *setting = on_gpu() ? "gpu_memory_limit" : "memory_limit", *result;
    make_tables(8);
    run("CREATE VIRTUAL TABLE last USING gpumap(k, content=t7)");
    int64_t limit = 10000;
    do
        run("SELECT gpumap_config(%Q, %lld)", setting, limit += limit / 4);
    while (attempt("SELECT gpumap_load('last'), gpumap_unload('last')", &result) &&
           limit < 1 << 30);
    run("SELECT gpumap_config(%Q, 0)", setting);
    for (int i = 0; i < 7; i++)
        ask(i);
    assert_int_equal(cached("true"), 7);
    gives(text("%lld 5000", limit), "SELECT gpumap_config(%Q, %lld); SELECT gpumap_load('last')",
          setting, limit);
    run("SELECT gpumap_config(%Q, 0)", setting);
    assert_in_range(cached("owners = 0"), 0, 6);
}

TEST(dead_entries_go) {
    static const char *const deaths[] = {"DROP TABLE t0", "DROP INDEX narrow",
                                         "UPDATE t2 SET k = 1 WHERE rowid = 1"};
    make_tables(3);
    run("UPDATE t1 SET v = zeroblob(50); CREATE INDEX narrow ON t1(k)");
    for (int i = 0; i < 3; i++)
        ask(i);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(cached("kind = 'map'"), 3 - i);
        run("%s", deaths[i]);
    }
    assert_int_equal(cached("true"), 0);
}

TEST(those_of_a_deleted_file_go) {
    make_scene("DELETE");
    copy_file("test.db", "copy.db");
    sqlite3 *keeper = db;
    db = open_rewriting("copy.db");
    check_both();
    close_database();
    db = keeper;
    assert_int_equal(cached("kind = 'map' AND file LIKE '%/copy.db'"), 1);
    assert_int_equal(unlink("copy.db"), 0);
    assert_int_equal(cached("true"), 0);
}

TEST(a_nested_pipeline_goes_with_its_input) {
    static const char sql[] = "SELECT sum(v) FROM probes WHERE k IN"
                              " (SELECT v FROM t0 WHERE v IN (SELECT k FROM keys))";
    make_tables(1);
    check_plain(sql);
    assert_int_equal(cached("kind = 'map'"), 2);
    run(CHANGE_KEYS);
    assert_int_equal(cached("kind = 'map'"), 0);
    check_plain(sql);
    run("INSERT INTO keys VALUES (1, 1)");
    check_plain(sql);
    assert_int_equal(cached("kind = 'map'"), 2);
}

SUITE(CACHE_CASE(the_setting_is_for_the_process_until_its_last_connection_closes),
      CACHE_CASE(the_environment_gives_the_default),
      CACHE_CASE(a_limit_of_nothing_keeps_only_what_tables_own),
      CACHE_CASE(what_has_saved_least_goes_first), CACHE_CASE(there_are_256_entries_at_most),
      CACHE_CASE(entries_go_before_a_build_fails), CACHE_CASE(dead_entries_go),
      CACHE_CASE(those_of_a_deleted_file_go), CACHE_CASE(a_nested_pipeline_goes_with_its_input))

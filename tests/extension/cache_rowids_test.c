/* A plain statement's map of rowids that lie close together is a bitmap, with no column. */
#include "cache/scene.h"

enum { MANY = 80000 }; /* enough for several chunks, and to be listed in several parts */

static const char *const spreads[] = {
    "i",      "i + 63",  "i - 40000",  "i + i / 50000",        "i * 7 + 4294900000",
    "i * 63", "i * 999", LEAST " + i", GREATEST " - 90000 + i"};

static const char *const filters[] = {"", " WHERE keys.third", " WHERE keys.v IN (1, 500, 79990)",
                                      " WHERE keys.v > 70000", " WHERE keys.v < 0"};

static void fill(const char *table, const char *spread, int first, int count) {
    run("INSERT INTO %s(k, v) SELECT %s, i FROM (SELECT i + %d AS i FROM %s)", table, spread,
        first - 1, series(count));
}

/* The wide column makes an index far less to read than the table. */
static void make_keys(const char *spread, int count) {
    make_scene("WAL");
    run("DROP TABLE m; DROP TABLE keys; DELETE FROM probes;"
        "CREATE TABLE keys(k INTEGER PRIMARY KEY, v INTEGER, third AS (v %% 3) STORED, wide "
        "DEFAULT '%.30c')",
        'w');
    fill("keys", context = spread, 1, count);
    fill("probes", spread, 0, 2000);
    fill("probes", spread, count - 1000, 2000);
    fill("probes", spread, count * 5 / 8 - 10, 20);
    run("INSERT INTO probes SELECT k + 1, v FROM probes;"
        "INSERT INTO probes VALUES (NULL, 1), (0, 2), (1.5, 4), ('a', 8), (" GREATEST ", 16)");
    settle("test.db");
}

static void check_memberships(const char *filter) {
    check_plain(
        text("SELECT count(*), sum(v) FROM probes WHERE k IN (SELECT k FROM keys%s)", filter));
    check_plain(text("SELECT v FROM probes WHERE k NOT IN (SELECT k FROM keys%s)", filter));
    check_plain(
        text("SELECT count(*), sum(p.v) FROM probes p JOIN keys ON keys.k = p.k%s", filter));
    check_plain(text("SELECT total(v * (k IN (SELECT k FROM keys%s))) FROM probes", filter));
}

static int64_t bytes_of_keys(void) {
    return number("SELECT bytes FROM gpumap_cache WHERE name = 'keys' AND kind = 'map'");
}

/* Makes the maps on the CPU, whichever device is being tested. */
static void check_on_cpu(const char *filter) {
    const char *device = rows("SELECT gpumap_config('device')");
    run("SELECT gpumap_config('device', 'cpu')");
    check_memberships(filter);
    run("SELECT gpumap_config('device', %s)", device);
}

TEST(each_spread_of_rowids_meets_each_filter) {
    EACH (spread, spreads) {
        make_keys(*spread, MANY);
        EACH (filter, filters) {
            check_on_cpu(*filter);
            check_memberships(*filter);
        }
    }
}

TEST(rowids_may_be_read_from_an_index) {
    EACH (spread, spreads) {
        make_keys(*spread, MANY);
        run("UPDATE keys SET v = v * 7919 %% %d; CREATE INDEX by_v ON keys(v)", MANY);
        check_on_cpu("");
        check_on_cpu(" WHERE keys.v > 70000");
        run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content='keys')");
        check_map();
    }
}

TEST(tables_of_no_rows_or_a_few) {
    for (int count = 0; count < 4; count++) {
        make_keys("i + 5", 100);
        run("DELETE FROM keys WHERE v > %d", count);
        check_on_cpu("");
        fill("keys", "i + 5", count + 1, 1);
        check_memberships("");
    }
}

TEST(a_rowid_takes_a_bit_and_a_few_take_less) {
    make_keys("i", MANY);
    check_on_cpu("");
    assert_in_range(bytes_of_keys(), MANY / 8, MANY / 6);
    make_keys("i", MANY);
    check_on_cpu(" WHERE keys.v IN (1, 500, 79990)");
    assert_in_range(bytes_of_keys(), 1, MANY / 16);
}

TEST(appended_rowids_are_read_alone_until_they_pass_the_end) {
    EACH (filter, filters) {
        const char *sql =
            text("SELECT count(*), sum(v) FROM probes WHERE k IN (SELECT k FROM keys%s)", *filter);
        make_keys("i", MANY);
        check_on_cpu(*filter);
        for (int step = 0; step < 3; step++) {
            fill("keys", step == 1 ? "i + 7" : "i", MANY + 1 + step * 200, 100);
            assert_in_range(bytes_to_answer(sql), 0, 5 * MANY);
        }
        run("INSERT INTO keys(k, v) VALUES (%d, 71000), (" GREATEST ", 71000);"
            "INSERT INTO probes VALUES (%d, 32)",
            2 * MANY, 2 * MANY);
        check_memberships(*filter);
    }
}

TEST(a_table_gets_its_rows_from_the_bits) {
    EACH (spread, spreads)
        for (int appended = 0; appended <= 10; appended += 10) {
            make_keys(*spread, MANY);
            check_on_cpu("");
            if (appended)
                fill("keys", *spread, MANY + 3, appended);
            check_on_cpu("");
            run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content='keys')");
            check_both();
            assert_int_equal(builds(), 0);
            gives(rows("SELECT count(*), sum(v), min(k), max(k), sum(rowid = k) FROM keys"),
                  "SELECT count(*), sum(v), min(k), max(k), sum(rowid = k) FROM m");
        }
}

TEST(so_does_a_table_over_a_view) {
    make_keys("i * 2", MANY);
    check_on_cpu(" WHERE keys.third");
    run("CREATE VIEW some AS SELECT k FROM keys WHERE keys.third;"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(k, content='some')");
    gives(rows("SELECT count(*), sum(k), sum(k %% 1000 * n) FROM"
               " (SELECT k, row_number() OVER (ORDER BY k) AS n FROM some)"),
          "SELECT count(*), sum(k), sum(k %% 1000 * rowid) FROM m");
    gives(rows("SELECT count(*) FROM probes WHERE k IN some"),
          "SELECT gpumap_count('m', 'probes', 'k')");
}

SUITE(CACHE_CASE(each_spread_of_rowids_meets_each_filter),
      CACHE_CASE(rowids_may_be_read_from_an_index), CACHE_CASE(tables_of_no_rows_or_a_few),
      CACHE_CASE(a_rowid_takes_a_bit_and_a_few_take_less),
      CACHE_CASE(appended_rowids_are_read_alone_until_they_pass_the_end),
      CACHE_CASE(a_table_gets_its_rows_from_the_bits), CACHE_CASE(so_does_a_table_over_a_view))

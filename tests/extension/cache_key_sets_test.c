/* Plain statements keep a map of integers as a bitmap or as buckets of keys, with no rows. */
#include "cache/scene.h"

enum { MANY = 80000 }; /* enough for several threads, a sketch and a Bloom filter */

static const char *const spreads[] = {"i",
                                      "i * 3 - 500",
                                      "i * 63",
                                      "i * 65",
                                      "i / 3 * 1000 - 5000",
                                      "i * 4096 + (scramble(i) & 4095)",
                                      "i / 60 * 60000 + i % 60",
                                      "i / 400 * 400000 + i % 400",
                                      "i % 10 << 40",
                                      "scramble(i) * (i % 50 > 0)",
                                      "-scramble(i)",
                                      "nullif(i % 999, 5)",
                                      "nullif(scramble(i % 999), scramble(5))",
                                      GREATEST " - i + 1",
                                      LEAST " + i - 1",
                                      "iif(i % 2, " GREATEST " - i + 1, " LEAST " + i - 2)",
                                      "NULL"};

static void fill(const char *table, const char *spread, int first, int count) {
    run("INSERT INTO %s SELECT %s, i FROM (SELECT i + %d AS i FROM %s)", table, spread, first - 1,
        series(count));
}

static void make_keys(const char *spread, int count) {
    make_scene("WAL");
    run("DROP TABLE m; DELETE FROM keys; DELETE FROM probes");
    fill("keys", context = spread, 1, count);
    fill("probes", spread, 1, 2000);
    fill("probes", spread, count - 1000, 2000);
}

static void check_memberships(void) {
    check_plain(MEMBERS);
    check_plain("SELECT count(*), sum(v) FROM probes WHERE k NOT IN (SELECT k FROM keys)");
    check_plain("SELECT v FROM probes p WHERE v % 3 AND v BETWEEN 95 AND 105"
                " AND NOT EXISTS (SELECT 1 FROM keys WHERE k IS p.k)");
    check_plain("SELECT total(v * (k IN (SELECT k FROM keys))) FROM probes");
}

static int64_t bytes_of_keys(void) {
    return number("SELECT bytes FROM gpumap_cache WHERE name = 'keys' AND kind = 'map'");
}

TEST(each_spread_of_keys_meets_each_kind_of_probe) {
    EACH (spread, spreads) {
        make_keys(*spread, MANY);
        run("INSERT INTO probes SELECT k + 1, v FROM probes WHERE k < " GREATEST ";"
            "INSERT INTO probes VALUES (0, 1), (-1, 2), (" LEAST ", 4), (" GREATEST ", 8)");
        check_memberships();
        run("INSERT INTO probes SELECT k * 1.0, v FROM probes WHERE v < 50");
        insert_awkward("probes");
        check_memberships();
    }
}

/* Sixteen small steps outgrow any spare room. */
TEST(appended_keys_may_fall_anywhere) {
    static const char *const others[] = {"0", "-i", "scramble(i)", "NULL", "i + 0.5", "'k' || i"};
    EACH (spread, spreads) {
        int count = 2000;
        make_keys(*spread, count);
        for (int step = 0; step < 16; step++, count += 60) {
            check_plain(MEMBERS);
            fill("keys", *spread, count + 1, 60);
        }
        EACH (other, others) {
            check_memberships();
            fill("keys", *other, 7, 3);
            fill("probes", *other, 5, 10);
        }
        check_memberships();
    }
}

TEST(a_membership_takes_less_room_than_a_table) {
    int64_t bytes[2];
    for (int is_dense = 0; is_dense < 2; is_dense++) {
        make_keys(is_dense ? "i" : "scramble(i)", MANY);
        run("SELECT gpumap_config('device', 'cpu')");
        check_plain(MEMBERS);
        bytes[is_dense] = bytes_of_keys();
    }
    assert_in_range(bytes[false], 8 * MANY, 22 * MANY);
    assert_in_range(bytes[true], 8 * MANY, 9 * MANY);
}

TEST(a_table_or_a_join_gets_the_rows_without_reading_them) {
    static const char *const join = "SELECT count(*), sum(p.v) FROM probes p JOIN keys USING (k)";
    for (int joins_first = 0; joins_first < 2; joins_first++) {
        make_keys("i % 999", MANY);
        check_plain(MEMBERS);
        if (joins_first)
            assert_in_range(bytes_to_answer(join), 0, 4 * MANY);
        run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content='keys')");
        check_map();
        assert_int_equal(builds(), 0);
        check_plain(join);
        check_memberships();
        assert_in_range(cached("name = 'keys' AND kind = 'map' AND device = 'cpu'"), 0, 1);
    }
}

TEST(a_table_that_comes_after_an_append_has_all_the_rows) {
    make_keys("i * 2", MANY);
    check_plain(MEMBERS);
    fill("keys", "i * 2 + 1", 1, 10);
    run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content='keys')");
    check_both();
}

TEST(a_map_moves_to_the_device_in_use) {
    make_keys("scramble(i)", MANY);
    const char *device = rows("SELECT gpumap_config('device')");
    run("SELECT gpumap_config('device', 'cpu')");
    check_plain(MEMBERS);
    run("SELECT gpumap_config('device', %s)", device);
    for (int count = MANY; count < MANY + 30; count += 10) {
        check_memberships();
        fill("keys", "scramble(i)", count + 1, 10);
    }
}

SUITE(CACHE_CASE(each_spread_of_keys_meets_each_kind_of_probe),
      CACHE_CASE(appended_keys_may_fall_anywhere),
      CACHE_CASE(a_membership_takes_less_room_than_a_table),
      CACHE_CASE(a_table_or_a_join_gets_the_rows_without_reading_them),
      CACHE_CASE(a_table_that_comes_after_an_append_has_all_the_rows),
      CACHE_CASE(a_map_moves_to_the_device_in_use))

/* Plain statements keep a key of integers and short texts as one word, where it fits. */
#include "cache/scene.h"

enum { MANY = 70000 }; /* enough for several threads, and a sketch */

#define DAY "'2026-' || (i % 300)"
#define PAIRS "SELECT count(*), sum(v) FROM b WHERE (x, y) IN (SELECT x, y FROM a)"

typedef struct shape {
    const char *x, *y, *collation;
    bool packs; /* the others are only tried at a small size */
} shape;

static const shape shapes[] = {
    {"scramble(i) >> 24", DAY, "BINARY", true},
    {"i", "i % 7 - 3", "BINARY", true},
    {"nullif(i % 999, 5)", "nullif(" DAY ", '2026-5')", "BINARY", true},
    {"substr('aaaaaaaaaaaaaaa', 1, i % 16)", "char(0, i % 3) || printf('%08x', i % 9)", "BINARY",
     true},
    {"NULL", "i", "BINARY", true},
    {"i", "iif(i % 2, 'day', 'DAY')", "NOCASE"},
    {"scramble(i) >> 8", DAY, "BINARY"},
    {"scramble(i)", "0", "BINARY"},
    {"i", "'k' || (i % 5000)", "BINARY"},
    {"i", "substr('aaaaaaaaaaaaaaaa', 1, i % 17)", "BINARY"},
    {"i", "iif(i % 2, 7, '7')", "BINARY"},
    {"i / 2.0", "CAST(" DAY " AS BLOB)", "BINARY"},
};

static void fill(const char *table, const char *x, const char *y, int first, int count) {
    run("INSERT INTO %s SELECT %s, %s, i FROM (SELECT i + %d AS i FROM %s)", table, x, y, first - 1,
        series(count));
}

/* The index is for plain SQLite. `b` has some of a's pairs, some that follow, and some of a's
 * values in other pairs. */
static void make_tables(const shape *s, int count) {
    make_scene("WAL");
    context = text("%s, %s", s->x, s->y);
    run("CREATE TABLE a(x, y COLLATE %s, v); CREATE TABLE b(x, y COLLATE %s, v)", s->collation,
        s->collation);
    fill("a", s->x, s->y, 1, count);
    fill("b", s->x, s->y, 1, 700);
    fill("b", s->x, s->y, count - 300, 700);
    run("INSERT INTO b SELECT p.x, q.y, p.v FROM b p JOIN b q ON q.rowid = p.rowid + 1;"
        "CREATE INDEX pairs ON a(x, y)");
}

static void check_memberships(void) {
    check_plain(PAIRS);
    check_plain("SELECT count(*), sum(v) FROM b WHERE NOT EXISTS"
                " (SELECT 1 FROM a WHERE a.x IS b.x AND a.y = b.y)");
    check_plain("SELECT count(*) FROM (SELECT x, y FROM b EXCEPT SELECT x, y FROM a)");
    check_plain("SELECT total(v * EXISTS (SELECT 1 FROM a WHERE a.x = b.x AND a.y IS b.y)) FROM b");
}

TEST(each_shape_of_key_meets_each_kind_of_probe) {
    EACH (s, shapes) {
        make_tables(s, s->packs ? MANY : 6000);
        check_memberships();
        run("INSERT INTO b SELECT x * 1.0, upper(y), v FROM b WHERE v < 40;"
            "INSERT INTO b SELECT x + 1, y || char(0), v FROM b WHERE v < 40;"
            "INSERT INTO b SELECT x, y || 'aaaaaaaaaaaaaaaa', v FROM b WHERE v < 40;"
            "INSERT INTO b SELECT iif(v %% 2, x, NULL), CAST(y AS BLOB), v FROM b WHERE v < 40;"
            "INSERT INTO b SELECT -9223372036854775807 - v %% 2, y, v FROM b WHERE v < 40");
        check_memberships();
    }
}

TEST(appended_keys_may_not_fit) {
    static const char *const others[][2] = {{"i", "'new' || i"},       {"NULL", "NULL"},
                                            {"-i * 50", DAY},          {"i << 50", DAY},
                                            {"i", "hex(zeroblob(8))"}, {"i + 0.5", "i"}};
    EACH (other, others) {
        const shape s = {"i", DAY, "BINARY"};
        make_tables(&s, 2000);
        run("DROP INDEX pairs");
        for (int count = 2000; count < 2400; count += 100) {
            check_plain(PAIRS);
            fill("a", s.x, s.y, count + 1, 100);
        }
        check_plain(PAIRS);
        fill("a", (*other)[0], (*other)[1], 7, 3);
        fill("b", (*other)[0], (*other)[1], 5, 10);
        check_plain(PAIRS);
        check_plain("SELECT x, y FROM b EXCEPT SELECT x, y FROM a");
    }
}

/* Unpacked, the hash table alone would take 24 bytes a row, and the days 16. */
TEST(a_packed_key_with_repeated_text_takes_little_room) {
    make_tables(shapes, MANY);
    run("DROP INDEX pairs; SELECT gpumap_config('device', 'cpu')");
    check_plain(PAIRS);
    assert_in_range(number("SELECT bytes FROM gpumap_cache WHERE name = 'a' AND kind = 'map'"),
                    16 * MANY, 32 * MANY);
}

TEST(a_join_or_another_device_takes_over_the_keys) {
    make_tables(&shapes[2], MANY);
    const char *device = rows("SELECT gpumap_config('device')");
    run("SELECT gpumap_config('device', 'cpu')");
    check_plain(PAIRS);
    run("SELECT gpumap_config('device', %s)", device);
    check_memberships();
    check_plain("SELECT count(*), sum(b.v) FROM b JOIN a USING (x, y)");
    check_memberships();
}

SUITE(CACHE_CASE(each_shape_of_key_meets_each_kind_of_probe), CACHE_CASE(appended_keys_may_not_fit),
      CACHE_CASE(a_packed_key_with_repeated_text_takes_little_room),
      CACHE_CASE(a_join_or_another_device_takes_over_the_keys))

/* Paths that only large or skewed tables take by cost, and that generated statements may miss. */
#include "statements/shop.h"

enum { ROUNDS = 12 };

TEST(groups_from_many_chunks) {
    static const char *const queries[] = {
        "SELECT v, count(*), sum(k) FROM t WHERE k IN (SELECT k FROM keys) GROUP BY v",
        "SELECT k, count(*), min(v), max(v) FROM t WHERE v IN (SELECT v FROM keys) GROUP BY k"};
    run("PRAGMA page_size = 512");
    make_table("t", "INTEGER", 600, "i % 200", "i % 7");
    make_table("keys", "INTEGER", 60, "i * 3", "i");
    rewrite_always();
    for (int round = 0; round < ROUNDS; round++) {
        overrule_choices(1 + round % 3);
        EACH (query, queries) {
            assert_string_not_equal(rewritten(*query), *query);
            agree(rewritten(*query), *query);
        }
    }
}

/* The radix sort sees only the first bytes of these keys. */
TEST(long_runs_of_ties) {
    make_table("t", "TEXT", 300, "printf('%.*c%d', 40, char(97 + i % 2), scramble(i) % 100)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    for (int round = 0; round < ROUNDS; round++) {
        overrule_choices(1 + round % 2);
        check_query("m", "t", "SELECT v FROM @ ORDER BY k, rowid");
    }
}

TEST(a_view_whose_rows_an_index_finds) {
    static const int limits[] = {2, 500};
    make_table("t", "INTEGER", 1000, "i % 50", "scramble(i) % 1000");
    make_table("keys", "INTEGER", 20, "i * 2", "i");
    run("CREATE INDEX by_value ON t(v); CREATE VIRTUAL TABLE m USING gpumap(k, content=keys)");
    EACH (limit, limits) {
        run("DROP VIEW IF EXISTS w; CREATE VIEW w AS SELECT k FROM t WHERE v < %d", *limit);
        for (int round = 0; round < ROUNDS; round++) {
            overrule_choices(1 + round % 2);
            agree("SELECT gpumap_count('m', 'w', 'k')",
                  "SELECT count(*) FROM w WHERE k IN (SELECT k FROM keys)");
        }
    }
}

SUITE(CASE(groups_from_many_chunks), CASE(long_runs_of_ties),
      CASE(a_view_whose_rows_an_index_finds))

/* Recipes that look alike, and give different rows, never share an entry's contents. */
#include "support.h"

/* The index is so much smaller than the table that it is read in its place. */
TEST(a_dropped_column_renumbers_those_of_an_index) {
    static const char *const modes[] = {"DELETE", "WAL"};
    const char *plain = "SELECT count(*) FROM t WHERE k IN (SELECT %s FROM u)";
    EACH (mode, modes) {
        start_afresh();
        run("PRAGMA journal_mode = %s; SELECT gpumap_config('rewrite', 'always');"
            "CREATE TABLE u(x, b INT, c INT, pad); CREATE INDEX narrow ON u(b, c);"
            "INSERT INTO u SELECT 0, i, -i, zeroblob(200) FROM %s",
            context = *mode, series(2000));
        make_table("t", "INT", 2000, "i", "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t); SELECT gpumap_load('m')");
        for (int dropped = 0; dropped < 2; dropped++) {
            const char *column = dropped ? "c" : "b", *expected = dropped ? "0" : "2000";
            run("CREATE VIRTUAL TABLE temp.q USING gpumap_query(%s)", text(plain, column));
            for (int round = 0; round < 3; round++) {
                gives(expected, "SELECT * FROM q");
                gives(expected, "SELECT gpumap_count('m', 'u', %Q)", column);
            }
            gives("'column' 'map'",
                  "SELECT DISTINCT kind FROM gpumap_cache WHERE name = 'u' ORDER BY 1");
            run("DROP TABLE q; %s", dropped ? "" : "ALTER TABLE u DROP x");
        }
    }
}

TEST(views_that_differ_only_in_order) {
    static const char *const ways[] = {"INDEXED BY by_key", "NOT INDEXED", "INDEXED BY by_key"};
    make_table("t", "INT", 9, "i % 2", "100 - i");
    run("ALTER TABLE t ADD pad; CREATE INDEX by_key ON t(k, v);"
        "CREATE TEMP VIEW changing AS SELECT k, v FROM t;"
        "CREATE VIRTUAL TABLE temp.same USING gpumap(k, v, content=changing)");
    EACH (way, ways) {
        int n = (int)(way - ways);
        run("DROP VIEW changing; CREATE TEMP VIEW changing AS SELECT k, v FROM t %s;"
            "CREATE TEMP VIEW v%d AS SELECT k, v FROM t %s;"
            "CREATE VIRTUAL TABLE temp.m%d USING gpumap(k, v, content=v%d)",
            *way, n, *way, n, n);
        const char *expected = rows("SELECT v FROM changing WHERE +k = 1 LIMIT 1");
        gives(expected, "SELECT value FROM gpumap_find('m%d', '[1]')", n);
        gives(expected, "SELECT value FROM gpumap_find('same', '[1]')");
    }
}

SUITE(CASE(a_dropped_column_renumbers_those_of_an_index), CASE(views_that_differ_only_in_order))

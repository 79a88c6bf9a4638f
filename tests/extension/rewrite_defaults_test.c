/* On default settings, with indexes and tables of real size, a statement gives what SQLite gives.
 */
#include "statements/shop.h"

/* SQLite is given a try at the index, which finds too many rows, and gpumap then takes over. */
TEST(few_keys_that_find_many_rows_through_an_index) {
    clear_scene();
    set_scene("CREATE TABLE g(id INTEGER PRIMARY KEY); INSERT INTO g VALUES (1);"
              "CREATE TABLE t(id INTEGER PRIMARY KEY, g INT);"
              "INSERT INTO t SELECT i, i %% 2 FROM %s; CREATE INDEX tg ON t(g)",
              series(30000));
    assert_true(check("SELECT id FROM t WHERE g IN (SELECT id FROM g)", NULL).has_rows);
    assert_true(check("SELECT t.id FROM t JOIN g ON g.id = t.g", NULL).has_rows);
    check("DELETE FROM t WHERE id NOT IN (SELECT id FROM t WHERE g IN (SELECT id FROM g))",
          "SELECT * FROM t");
}

SUITE(CASE(few_keys_that_find_many_rows_through_an_index))

/* An EXISTS with an inequality beside its key, and a subquery that searches with a group's column.
 */
#include "statements/comparison.h"

static const char *const types[] = {"INTEGER", "REAL", "TEXT", "TEXT COLLATE NOCASE", ""};

static void make_tables(const char *outer_type, const char *inner_type) {
    clear_scene();
    set_scene("DROP TABLE IF EXISTS o; DROP TABLE IF EXISTS i; DROP TABLE IF EXISTS v;"
              "CREATE TABLE v(x); INSERT INTO v VALUES (NULL), (2), (2.0), (10), ('10'), ('9'), "
              "('a'), ('A'), ('B'), (x'41'), (-0.5);"
              "CREATE TABLE o(k INT, x %s); INSERT INTO o SELECT a.rowid, b.x FROM v a, v b;"
              "CREATE TABLE i(k INT, x %s); INSERT INTO i SELECT a.rowid, b.x FROM v a, v b "
              "WHERE a.rowid < 11 AND scramble(a.rowid * 20 + b.rowid) %% 11 < (a.rowid + 1) / 2;"
              "SELECT gpumap_config('rewrite', 'always')",
              outer_type, inner_type);
}

TEST(each_inequality_between_each_two_types) {
    static const char *const tests[] = {"i.x < o.x", "o.x <= i.x", "i.x <> o.x", "o.x > +i.x",
                                        "i.x >= o.x COLLATE NOCASE"};
    EACH (outer, types)
        EACH (inner, types) {
            make_tables(*outer, *inner);
            EACH (test, tests) {
                const char *sql = text("SELECT rowid, EXISTS (SELECT 1 FROM i WHERE i.k = o.k AND "
                                       "%s LIMIT 1) FROM o ORDER BY -rowid",
                                       *test);
                const verdict v = compare_with_sqlite((trial){sql});
                if (v.differs || v.levels != WHOLE)
                    fail_msg("%s, %s: %s", *outer, *inner, sql);
            }
        }
}

/* Their 400 million pairs would be too many for any other way, but SQLite stops at the first. */
TEST(a_key_that_all_the_rows_share_makes_no_pairs) {
    clear_scene();
    set_scene("CREATE TABLE visit(page INT, day INT); INSERT INTO visit SELECT 1, i FROM %s;"
              "CREATE INDEX by_page ON visit(page, day); SELECT gpumap_config('rewrite', 'always')",
              series(20000));
    const verdict v =
        compare_with_sqlite((trial){"SELECT count(*), sum(day) FROM visit v WHERE NOT EXISTS "
                                    "(SELECT * FROM visit WHERE page = v.page AND day < v.day)"});
    assert_true(!v.differs && v.levels == WHOLE && !v.gave_way);
}

/* The search may convert the group's own value, unless both columns store theirs alike. */
TEST(a_search_with_a_groups_column) {
    EACH (outer, types)
        EACH (inner, types) {
            make_tables(*outer, *inner);
            set_scene("CREATE INDEX by_x ON i(x)");
            const verdict v = compare_with_sqlite(
                (trial){"SELECT (SELECT count(*) FROM i WHERE i.x = o.x), x, count(*) FROM o "
                        "GROUP BY x ORDER BY 3, max(rowid)"});
            assert_false(v.differs);
            if (outer == inner && (**outer == 'I' || **outer == 'T'))
                assert_int_equal(v.levels, WHOLE);
        }
}

SUITE(CASE(each_inequality_between_each_two_types),
      CASE(a_key_that_all_the_rows_share_makes_no_pairs), CASE(a_search_with_a_groups_column))

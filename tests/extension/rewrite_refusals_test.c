/* Statements that gpumap must leave to SQLite, in whole or in part. Rewritten, each would have
 * another answer on some version of SQLite; or else it names the levels that it must not get. */
#include "statements/shop.h"

typedef struct refusal {
    const char *sql;
    int barred_levels, before_version; /* with 0, on every version */
    const char *write;                 /* after the first row */
} refusal;

enum { ANY_LEVEL = TOTALS | ROWS | ROW_BY_ROW };

#define CHECK_ALL(cases) check_refusals(cases, COUNT(cases))

static void check_refusals(const refusal *cases, size_t count) {
    int faults = 0;
    for (const refusal *r = cases; r < cases + count; r++) {
        verdict v = compare_in_parts_too((trial){
            r->sql, .effects = "SELECT * FROM o; SELECT * FROM i; SELECT sql FROM sqlite_master",
            .between_rows = {{r->write != NULL, r->write}}});
        bool is_barred = v.levels & r->barred_levels &&
                         (!r->before_version || sqlite3_libversion_number() < r->before_version);
        if (!v.is_valid || v.differs || is_barred) {
            print_error("%s\n  is not valid, differs, or has the levels %d\n", r->sql, v.levels);
            faults++;
        }
    }
    assert_int_equal(faults, 0);
}

static void make_tables(void) {
    clear_scene();
    set_scene(
        "BEGIN; CREATE TABLE i(k); INSERT INTO i VALUES (1), (2);"
        "CREATE TABLE o(n INTEGER PRIMARY KEY, g, a);"
        "INSERT INTO o VALUES (1, 'z', 9), (2, 'm', 1), (3, 'a', 2), (4, 'b', 3), (5, 'b', 4);"
        "CREATE TABLE digits(k TEXT); INSERT INTO digits VALUES (1), (3);"
        "CREATE TABLE reals(k REAL); INSERT INTO reals VALUES (1), (2);"
        "CREATE TABLE letters(c TEXT); INSERT INTO letters VALUES ('a'), ('A'), ('b'), ('a ');"
        "COMMIT");
    rewrite_always();
}

TEST(an_in_that_converts_a_groups_own_value) {
    static const refusal cases[] = {
        {"SELECT * FROM (SELECT count(g) AS r FROM o WHERE a IN i) WHERE r IN reals"},
        {"SELECT * FROM (SELECT avg(a) AS r FROM o WHERE a IN i GROUP BY n) WHERE r IN (SELECT n "
         "FROM o)"},
        {"SELECT * FROM (SELECT count(*) AS r FROM o GROUP BY g) WHERE r IN reals"},
        {"SELECT avg(a) FROM o WHERE a IN i GROUP BY n HAVING avg(a) IN (SELECT n FROM o)"},
        {"SELECT count(g) IN reals, count(g) FROM o WHERE a IN i"},
        {"SELECT EXISTS (SELECT 1 FROM reals WHERE k = r), r FROM (SELECT count(g) AS r FROM o "
         "WHERE a IN i)"},
        {"SELECT k IN (SELECT n FROM o), k, count(*) FROM digits GROUP BY k"},
        {"SELECT * FROM (SELECT k, max(rowid) FROM digits WHERE +k NOT IN letters) WHERE k NOT IN "
         "reals"},
        {"SELECT EXISTS (SELECT 1 FROM reals r WHERE r.k = d.k), k FROM digits d GROUP BY k"},
        {"SELECT k FROM digits GROUP BY k HAVING count(*) > 9 OR k IN reals"},
    };
    make_tables();
    CHECK_ALL(cases);
    set_scene("CREATE INDEX by_k ON reals(k)");
    CHECK_ALL(cases);
}

#define PAIRS "letters l CROSS JOIN letters q"
#define FOLDS "q.c COLLATE NOCASE = 'a'"

TEST(a_collate_on_a_joined_column) {
    static const refusal cases[] = {
        {"SELECT count(*) FROM " PAIRS " ON l.c = q.c WHERE " FOLDS},
        {"SELECT count(*) FROM " PAIRS " ON l.c = q.c AND " FOLDS},
        {"SELECT count(*) FROM " PAIRS " WHERE l.c = q.c AND " FOLDS},
        {"SELECT count(*) FROM " PAIRS " USING (c) WHERE " FOLDS},
        {"SELECT count(*) FROM letters l NATURAL JOIN letters q WHERE q.c COLLATE NOCASE IN "
         "(SELECT 'a')",
         ANY_LEVEL, 3053004},
        {"SELECT count(*) FROM " PAIRS " ON l.c = q.c GROUP BY q.c COLLATE NOCASE HAVING " FOLDS,
         ANY_LEVEL, 3053004},
        {"SELECT count(*) FROM letters l CROSS JOIN (SELECT c, c COLLATE NOCASE || '', c COLLATE "
         "NOCASE FROM letters) q "
         "ON l.c = q.c WHERE q.\"c:1\" = 'a'"},
        {"SELECT count(*) FROM copies CROSS JOIN (SELECT c AS d FROM letters q WHERE " FOLDS
         ") ON e = d"},
        {"WITH w(d) AS (SELECT c FROM letters q WHERE " FOLDS
         ") SELECT count(*) FROM copies CROSS JOIN w ON e = d"},
        {"SELECT count(*) FROM letters l CROSS JOIN folding q ON l.c = q.c"},
        {"SELECT count(*) FROM letters l CROSS JOIN folded q ON l.c = q.c WHERE q.f = 'a'"},
        {"SELECT count(*) FROM letters l CROSS JOIN trimming q ON l.c = q.c"},
        {"SELECT count(*) FROM joined WHERE c COLLATE NOCASE IN (SELECT 'a')"},
        {"SELECT count(*) FROM joined_and_folded WHERE f IN (SELECT 'a')"},
        {"SELECT count(*) FROM letters WHERE +c IN joined_folding", ANY_LEVEL},
    };
    make_tables();
    set_scene("BEGIN; CREATE VIEW folding AS SELECT * FROM letters q WHERE " FOLDS ";"
              "CREATE TABLE copies AS SELECT c AS e FROM letters;"
              "CREATE VIEW trimming AS SELECT * FROM letters WHERE c COLLATE RTRIM = 'a';"
              "CREATE VIEW folded AS SELECT c, c COLLATE NOCASE AS f FROM letters;"
              "CREATE VIEW joined AS SELECT q.c FROM " PAIRS " ON l.c = q.c;"
              "CREATE VIEW joined_and_folded AS SELECT c, c COLLATE NOCASE AS f FROM joined;"
              "CREATE VIEW joined_folding AS SELECT * FROM joined q WHERE " FOLDS "; COMMIT");
    CHECK_ALL(cases);
    const char *many = "";
    for (int i = 0; i <= 100; i++)
        many = text("%s AND l.rowid COLLATE RTRIM", many);
    check_refusals(
        &(refusal){text("SELECT count(*) FROM " PAIRS " ON l.c = q.c WHERE (1%s) + 0", many),
                   ANY_LEVEL, 3053004},
        1);
}

TEST(other_answers_that_depend_on_a_plan) {
    static const refusal cases[] = {
        /* An index has the columns of a row value in another order. */
        {"SELECT * FROM digits WHERE (k, k) IN (SELECT t, n FROM keyed)"},
        /* A LIMIT keeps other rows of an index. */
        {"SELECT n, pad FROM o JOIN some ON some.k = o.n ORDER BY pad, n"},
        {"SELECT sum(n) FROM o WHERE EXISTS (SELECT * FROM some WHERE some.k = o.n)"},
        {"SELECT k FROM some WHERE k NOT IN (SELECT 9)", ANY_LEVEL},
        /* A Bloom filter takes padded texts to differ. */
        {"SELECT count(*) FROM padded p JOIN padded q ON p.c = q.d"},
        /* The arms of a compound differ in affinity. */
        {"SELECT * FROM (SELECT k FROM i UNION ALL SELECT n FROM o) WHERE k IN digits"},
        {"SELECT * FROM (SELECT k FROM digits UNION ALL SELECT n FROM o) WHERE k NOT IN i"},
        {"SELECT * FROM o WHERE EXISTS (SELECT 1 FROM (SELECT k FROM digits UNION ALL SELECT k "
         "FROM reals) WHERE k = a)"},
        {"SELECT count(*) FROM (SELECT k FROM i UNION ALL SELECT n FROM o) WHERE k NOT IN digits"},
        {"SELECT count(*) FROM o JOIN (SELECT k FROM digits UNION ALL SELECT k FROM reals) ON k = "
         "a + 0",
         ANY_LEVEL, 3040001},
        {"SELECT count(*) FROM (SELECT k FROM reals UNION ALL SELECT k FROM digits) WHERE k IN "
         "(SELECT +k FROM i)"},
        {"SELECT count(*) FROM (SELECT k FROM digits UNION ALL SELECT k FROM reals) WHERE k NOT IN "
         "(SELECT +k FROM i)"},
        {"SELECT count(*) FROM (SELECT k FROM digits UNION SELECT k FROM reals) WHERE k IN (SELECT "
         "k || '' FROM i)"},
        {"SELECT * FROM (SELECT n FROM o UNION SELECT k FROM i) WHERE n NOT IN digits"},
        {"SELECT * FROM (SELECT n FROM o UNION SELECT k FROM reals) WHERE n NOT IN digits"},
        {"SELECT * FROM (SELECT n FROM o EXCEPT SELECT k + 0 FROM i) WHERE n >= ' 1'"},
        {"SELECT * FROM (SELECT k FROM i EXCEPT SELECT a + 0.0 FROM o) WHERE typeof(k) = "
         "'integer'"},
        {"SELECT * FROM (SELECT k FROM i EXCEPT SELECT k FROM floating) WHERE typeof(k) = "
         "'integer'"},
        {"SELECT * FROM (SELECT n FROM o EXCEPT SELECT k FROM reals) WHERE typeof(n) = 'integer'"},
        {"SELECT k FROM i INTERSECT SELECT a FROM o UNION ALL SELECT n FROM o",
         .write = "DELETE FROM o WHERE n = 5"},
        {"SELECT 1 FROM i WHERE EXISTS (SELECT n FROM o EXCEPT SELECT k + 0 FROM reals)",
         TOTALS | ROWS},
        /* A subquery in FROM reads another's column, which then has no affinity. */
        {"SELECT count(*) FROM (SELECT * FROM o) WHERE +a IN i AND n || '' IN (SELECT * FROM "
         "(SELECT n FROM i))"},
        {"WITH w AS (SELECT * FROM o), inside AS (SELECT n FROM i) SELECT sum(n || '' IN inside) "
         "FROM w WHERE +a IN i"},
        {"SELECT sum(1) FILTER (WHERE n || '' IN (SELECT * FROM (SELECT n))) FROM (SELECT * FROM "
         "o) WHERE +a IN i",
         ANY_LEVEL},
        {"SELECT sum((SELECT n || '' IN (SELECT * FROM (SELECT n)))) FROM (SELECT * FROM o) WHERE "
         "+a IN i"},
    };
    make_tables();
    set_scene("BEGIN; CREATE TABLE keyed(n INTEGER PRIMARY KEY, t TEXT) WITHOUT ROWID;"
              "INSERT INTO keyed VALUES (3, '3');"
              "CREATE TABLE floating(k); INSERT INTO floating VALUES (1.0);"
              "CREATE TABLE wide(k INT, pad TEXT); CREATE INDEX narrow ON wide(k);"
              "INSERT INTO wide VALUES (4, 'a'), (3, 'b'), (2, 'c'), (1, 'd');"
              "CREATE VIEW some AS SELECT * FROM wide LIMIT 2;"
              "CREATE TABLE padded(c TEXT COLLATE RTRIM, d TEXT COLLATE RTRIM);"
              "INSERT INTO padded SELECT c || ' ', c FROM letters; COMMIT");
    CHECK_ALL(cases);
}

TEST(a_min_of_the_applications) {
    static const refusal cases[] = {
        {"SELECT min(n) FROM o WHERE +a IN i"},
        {"SELECT min(g) FROM o WHERE +a IN i", ANY_LEVEL},
    };
    make_tables();
    set_scene("CREATE INDEX by_g ON o(g)");
    replace_builtin("min");
    CHECK_ALL(cases);
}

TEST(a_table_that_a_function_cannot_stand_for) {
    static const refusal cases[] = {
        /* A rowid is named after its column, and has no collation. */
        {"CREATE TABLE made AS SELECT o.oid FROM o WHERE a IN i"},
        {"SELECT oid FROM o WHERE +a IN i"},
        {"CREATE TABLE made AS SELECT oid COLLATE RTRIM, oid FROM o WHERE +a IN i"},
        {"SELECT n FROM o WHERE a IN i UNION SELECT c COLLATE NOCASE FROM letters"},
        {"SELECT n FROM o WHERE a IN i UNION SELECT c FROM cased"},
        {"SELECT 'a' UNION SELECT n FROM o WHERE a IN i EXCEPT SELECT c FROM cased WHERE rowid = "
         "2"},
        {"SELECT 'a' UNION SELECT count(*) FROM o WHERE a IN i EXCEPT SELECT c FROM cased", TOTALS},
        /* A subquery has no rowid, so the name is an outer table's, or else is NULL. */
        {"SELECT (SELECT max(oid + a) FROM (SELECT * FROM o) WHERE +a IN i) FROM reals",
         TOTALS | ROWS},
        {"SELECT count(*) FROM (SELECT * FROM o) WHERE +a IN i AND EXISTS (SELECT oid FROM o)",
         TOTALS | ROWS},
        /* A generated column has a subtype. */
        {"SELECT json_array(j) FROM computed WHERE a IN i"},
        /* The arm has a column of an outer query. */
        {"SELECT (SELECT count(*) + k FROM o WHERE a IN i) FROM reals", TOTALS},
        {"SELECT (SELECT sum(k) FROM o WHERE a IN i) FROM reals"},
        {"SELECT count(*) FROM reals r WHERE EXISTS (SELECT r.k FROM o WHERE +a IN i)"},
        {"SELECT count(*) FROM reals AS o WHERE 3 < (SELECT max(n + o.k) FROM o WHERE +a IN i)"},
        {"SELECT count(*) FROM reals WHERE 0 < (SELECT max(n) FROM o WHERE +a IN i AND \"k\" < 2)"},
        {"SELECT sum(k), (SELECT count(k) FROM o WHERE +a IN i) FROM reals", TOTALS},
    };
    make_tables();
    set_scene(
        "BEGIN; CREATE TABLE cased(c COLLATE NOCASE); INSERT INTO cased SELECT * FROM letters;"
        "CREATE TABLE computed(a, j AS (json_array(a))); INSERT INTO computed VALUES (1); COMMIT");
    CHECK_ALL(cases);
}

TEST(a_subquery_that_may_see_the_statements_changes) {
    static const refusal cases[] = {
        {"DELETE FROM o WHERE a NOT IN (SELECT n FROM o)"},
        {"DELETE FROM o WHERE a NOT IN (SELECT n FROM all_of_o)"},
        {"UPDATE o SET a = 0 WHERE NOT EXISTS (SELECT 1 FROM o p WHERE p.a = o.a - 1 + 0 AND p.a)"},
        {"UPDATE o SET a = -a WHERE EXISTS (SELECT 1 FROM o p WHERE p.a = o.n - 2)"},
        {"UPDATE o SET a = -a WHERE EXISTS (SELECT 1 FROM i WHERE k = o.n - 2 AND k IN (SELECT a "
         "FROM o))"},
        {"DELETE FROM o WHERE NOT EXISTS (SELECT 1 FROM i WHERE k = o.a + 9) AND (n = 1 OR n < "
         "(SELECT count(*) FROM o))"},
        {"UPDATE o SET a = -a WHERE abs(n) NOT IN digits AND (SELECT min(p.a) FROM o p WHERE p.n < "
         "o.n) > 0"},
        {"UPDATE o SET a = -a WHERE EXISTS (SELECT 1 FROM i WHERE k = o.n - 2 AND EXISTS (SELECT 1 "
         "FROM o p WHERE p.a = k))"},
        {"DELETE FROM o WHERE NOT EXISTS (SELECT 1 FROM i WHERE k = o.a + 9) AND a NOT IN (SELECT "
         "+n FROM o WHERE 0) AND (a = 9 OR a IN (SELECT n FROM o))"},
        {"DELETE FROM o WHERE NOT EXISTS (SELECT 1 FROM i WHERE k = o.a + 9) AND (SELECT count(*) "
         "FROM o p WHERE p.n < o.n) < 2",
         TOTALS | ROWS, 3045000},
        {"DELETE FROM o WHERE +n NOT IN digits AND (a IN (SELECT n FROM o)) + 0", TOTALS | ROWS,
         3045000},
        {"UPDATE o SET a = -a WHERE n = 0 OR EXISTS (SELECT 1 FROM o p WHERE p.a = o.n - 2)"},
        {"UPDATE o SET a = -a WHERE n = 2 OR n - 2 IN (SELECT a FROM o WHERE +a IN i)"},
        {"UPDATE o SET a = -a WHERE (SELECT count(*) FROM o p WHERE p.n < o.n AND p.a NOT IN i) = "
         "1"},
        {"WITH w AS (SELECT * FROM o WHERE a IN i) UPDATE o SET a = 0 WHERE EXISTS (SELECT 1 FROM "
         "w WHERE w.n = o.n - 1)"},
        {"WITH w AS (SELECT * FROM o WHERE +a IN i) UPDATE o SET a = 9 + (SELECT count(*) FROM w "
         "WHERE w.n < o.n)"},
        {"WITH w AS (SELECT * FROM o WHERE EXISTS (SELECT 1 FROM i WHERE k = a)) UPDATE reals AS r "
         "SET k = (SELECT count(*) FROM w WHERE w.n > r.k) RETURNING k",
         ANY_LEVEL},
    };
    make_tables();
    set_scene("CREATE VIEW all_of_o AS SELECT * FROM o;"
              "CREATE TRIGGER learn AFTER UPDATE ON reals BEGIN INSERT INTO i VALUES (3); END");
    CHECK_ALL(cases);
}

#define HAS_KEY "EXISTS (SELECT 1 FROM i WHERE k = a)"

TEST(a_subquery_that_may_be_run_again_after_a_write) {
    static const refusal cases[] = {
        {"WITH w AS NOT MATERIALIZED (SELECT a FROM o WHERE a NOT IN (SELECT +k FROM i)) "
         "SELECT * FROM w UNION ALL SELECT * FROM w",
         .write = "INSERT INTO i VALUES (3)"},
        {"WITH w AS NOT MATERIALIZED (SELECT a FROM o WHERE n < 0 OR a NOT IN (SELECT +k FROM i)) "
         "SELECT * FROM w UNION ALL SELECT * FROM w",
         ANY_LEVEL, .write = "INSERT INTO i VALUES (3)"},
        {"WITH w AS (SELECT a FROM o WHERE n < 0 OR a NOT IN (SELECT +k FROM i)) SELECT * FROM "
         "(WITH "
         "v AS NOT MATERIALIZED (SELECT * FROM w) SELECT * FROM v UNION ALL SELECT * FROM v)",
         ANY_LEVEL, .write = "INSERT INTO i VALUES (3)"},
        {"WITH w AS NOT MATERIALIZED (SELECT a FROM o WHERE n < 0 OR a NOT IN (SELECT +k FROM i)) "
         "INSERT INTO digits SELECT * FROM w UNION ALL SELECT * FROM w WHERE 1 ON CONFLICT DO "
         "UPDATE SET k = 0",
         ANY_LEVEL},
        {"WITH v AS NOT MATERIALIZED (SELECT a FROM o WHERE a NOT IN (SELECT +k FROM i)) "
         "SELECT iif(k > 1, (SELECT count(*) FROM v), (SELECT sum(a) FROM v)) FROM reals",
         .write = "INSERT INTO i VALUES (3)"},
        {"SELECT (SELECT count(*) FROM o WHERE n > r.k AND " HAS_KEY ") FROM reals r",
         .write = "INSERT INTO i VALUES (3)"},
        {"WITH w AS (SELECT * FROM o WHERE " HAS_KEY
         ") SELECT (SELECT count(*) FROM w WHERE n > r.k) FROM reals r",
         .write = "INSERT INTO i VALUES (3)"},
        {"SELECT k FROM reals r WHERE EXISTS (SELECT 1 FROM o WHERE +n = r.k + 2 AND " HAS_KEY ")",
         .write = "INSERT INTO i VALUES (3)"},
        {"SELECT k FROM reals r WHERE k = 1 OR (SELECT count(*) FROM o WHERE +n = r.k + 2 "
         "AND " HAS_KEY ")",
         .write = "INSERT INTO i VALUES (3)"},
    };
    make_tables();
    CHECK_ALL(cases);
    /* gpumap then cannot tell that the subquery is run only once. */
    set_scene("PRAGMA reverse_unordered_selects = ON");
    check_refusals(
        &(refusal){"SELECT (SELECT count(*) FROM o WHERE " HAS_KEY ") FROM reals", TOTALS | ROWS},
        1);
}

TEST(where_sqlite_is_the_quicker) {
    static const refusal cases[] = {
        {"SELECT count(*) FROM o WHERE n = 2 AND a IN i", TOTALS | ROWS},
        {"SELECT n FROM o WHERE a NOT IN i LIMIT 1", TOTALS | ROWS},
        {"SELECT count(*) FROM (SELECT * FROM o WHERE n = 2) WHERE a NOT IN i", TOTALS | ROWS},
        {"SELECT EXISTS (SELECT 1 FROM o WHERE a NOT IN i)", TOTALS | ROWS},
        {"SELECT group_concat(a) FROM o INDEXED BY by_g WHERE a NOT IN i", TOTALS | ROWS},
        {"DELETE FROM o WHERE a NOT IN (SELECT k FROM i)", TOTALS | ROWS},
        {"SELECT count(*) FROM computed CROSS JOIN letters WHERE a NOT IN i", TOTALS | ROWS},
        {"SELECT * FROM passing WHERE a NOT IN i", TOTALS | ROWS},
    };
    make_tables();
    set_scene("SELECT gpumap_config('rewrite', 'auto'); CREATE INDEX by_g ON o(g);"
              "CREATE TABLE computed(a, j AS (json_array(a))); INSERT INTO computed VALUES (1);"
              "CREATE TABLE covered(g, a, pad TEXT); CREATE INDEX by_both ON covered(g, a);"
              "PRAGMA temp_store = MEMORY; CREATE TEMP TABLE passing AS SELECT * FROM o;"
              "INSERT INTO o SELECT NULL, i, i FROM %s",
              series(300));
    CHECK_ALL(cases);
    /* The order of its rows would keep this one from gpumap too, and so only the reason shows. */
    gives("1",
          "SELECT count(*) > 0 FROM gpumap_explain(%Q) WHERE detail LIKE '%%index gives SQLite the "
          "rows%%'",
          "SELECT group_concat(a) FROM covered WHERE a NOT IN i GROUP BY g");
}

SUITE(CASE(an_in_that_converts_a_groups_own_value), CASE(a_collate_on_a_joined_column),
      CASE(other_answers_that_depend_on_a_plan), CASE(a_min_of_the_applications),
      CASE(a_table_that_a_function_cannot_stand_for),
      CASE(a_subquery_that_may_see_the_statements_changes),
      CASE(a_subquery_that_may_be_run_again_after_a_write), CASE(where_sqlite_is_the_quicker))

/* Each column compares by its own affinity and collation, wherever SQLite applies them. */
#include "support.h"

TEST(match_follows_the_column_that_it_is_given) {
    static const char *const types[] = {"INTEGER", "TEXT", "", "REAL", "TEXT COLLATE NOCASE"};
    static const struct {
        const char *batch, *list;
    } batches[] = {{"[\"7\"]", "'7'"}, {"[7, 1.5]", "7, 1.5"}, {"[\"A\", \"007\"]", "'A', '007'"}};
    EACH (key, types)
        EACH (payload, types) {
            start_afresh();
            context = text("key %s, payload %s", *key, *payload);
            run("CREATE TABLE t(k %s, v %s); CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
                "INSERT INTO t VALUES (7, 7), ('7', '7'), (7, '7'), ('a', 'a'), (1.5, '1.5')",
                *key, *payload);
            EACH (b, batches) {
                agree(text("SELECT rowid FROM m WHERE NOT v MATCH '%s'", b->batch),
                      text("SELECT rowid FROM t WHERE NOT v IN (%s)", b->list));
                agree(text("SELECT k MATCH '%s', v MATCH '%s' FROM m", b->batch, b->batch),
                      text("SELECT k IN (%s), v IN (%s) FROM t", b->list, b->list));
            }
        }
}

/* SQLite then passes MATCH the constant, and does not read the column first. */
TEST(match_on_a_column_that_equals_a_constant) {
    run("CREATE TABLE t(k TEXT COLLATE NOCASE, v TEXT, w INTEGER); INSERT INTO t VALUES ('x', 'A', "
        "7);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, w, content=t)");
    gives("1 0", "SELECT count(*) FROM m WHERE k > '' AND NOT v MATCH '[\"a\"]' AND v = 'A';"
                 "SELECT count(*) FROM m WHERE k > '' AND NOT w MATCH '[\"07\"]' AND w = 7");
}

/* NOCASE that also folds the accented capitals of Latin-1, which are 0xC3 and one more byte. */
static int fold_accents(void *unused, int a_size, const void *a, int b_size, const void *b) {
    (void)unused;
    const uint8_t *x = a, *y = b;
    for (int i = 0; i < a_size && i < b_size; i++) {
        bool accented = i && x[i - 1] == 0xC3;
        int p = x[i] | (accented || (x[i] >= 'A' && x[i] <= 'Z') ? 32 : 0);
        int q = y[i] | (accented || (y[i] >= 'A' && y[i] <= 'Z') ? 32 : 0);
        if (p != q)
            return p - q;
    }
    return a_size - b_size;
}

TEST(a_replaced_collation_is_followed_or_refused) {
    static const char *const names[] = {"NOCASE", "RTRIM"};
    EACH (name, names) {
        start_afresh();
        run("CREATE TABLE t(k TEXT COLLATE %s, v); INSERT INTO t VALUES ('Émile', 1), ('7', 2);"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); SELECT gpumap_load('m')",
            context = *name);
        assert_int_equal(sqlite3_create_collation(db, *name, SQLITE_UTF8, NULL, fold_accents),
                         SQLITE_OK);
        refuses(*name, "SELECT v FROM m WHERE k = 'émile'");
        refuses(*name, "SELECT gpumap_count('m', '[\"émile\"]')");
        refuses(*name, "SELECT k MATCH '[\"émile\"]' FROM m");
        refuses(*name, "SELECT k FROM m ORDER BY k");
        gives("1 2", "SELECT v FROM m");
        /* An index of the source knows the replacement. */
        run("CREATE INDEX by_k ON t(k); CREATE VIRTUAL TABLE s USING gpumap(k TEXT COLLATE %s, v);"
            "INSERT INTO s SELECT * FROM t",
            *name);
        for (int round = 0; round < 100; round++)
            gives("1 1 2 1|1",
                  "SELECT v FROM m WHERE k = 'émile'; SELECT v FROM s WHERE k IN ('émile', 'x');"
                  "SELECT v FROM m WHERE k = 7;"
                  "SELECT gpumap_count('m', '[\"émile\"]'), gpumap_contains('s', 'émile')");
        refuses(*name, "SELECT gpumap_load('m')");
    }
}

TEST(declared_types_have_the_affinity_that_sqlite_gives_them) {
    static const char *const types[] = {"\"\"",    "''",       "[]",     "\" \"",
                                        "'INT'",   "\"TEXT\"", "STRING", "FLOATING POINT",
                                        "BLOBINT", "ANY",      "[BLOB]"};
    EACH (type, types) {
        start_afresh();
        run("CREATE TABLE t(k %s, v); CREATE TABLE p(k TEXT, v);"
            "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)",
            context = *type);
        insert_awkward("t");
        insert_awkward("p");
        check_bulk("m", "t", "p");
        check_query("m", "t", "SELECT v FROM @ WHERE k = '7' ORDER BY 1");
    }
}

TEST(the_arms_of_an_or_may_pass_other_arguments) {
    make_table("t", "INTEGER", 6, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    gives("1 2 5 6",
          "SELECT key FROM gpumap_semi WHERE (gpumap_arg1 = 'm' AND gpumap_arg2 = '[1, 2]')"
          " OR (gpumap_arg1 = 'm' AND gpumap_arg2 = '[5, 6]') ORDER BY 1");
    gives("1 2", "SELECT key FROM gpumap_semi WHERE (gpumap_arg1 = 'm' AND gpumap_arg2 = '[1, 2]' "
                 "AND key > 0)"
                 " OR (gpumap_arg1 = 'm' AND gpumap_arg2 = '[1, 2]' AND key < 9) ORDER BY 1");
    gives("12",
          "SELECT count(*) FROM gpumap_running WHERE (gpumap_arg1 = 'm' AND gpumap_arg2 = 'v' AND "
          "gpumap_arg3 = 'sum') OR (gpumap_arg1 = 'm' AND gpumap_arg2 = 'v' AND gpumap_arg3 = "
          "'count')");
}

/* The Exceptions in docs/sql.md say to write these. */
TEST(a_function_column_can_be_given_affinity_and_collation) {
    run("CREATE TABLE t(k INTEGER); CREATE VIRTUAL TABLE m USING gpumap(k, content=t);"
        "CREATE TABLE sheet(id TEXT); INSERT INTO sheet VALUES ('7');"
        "CREATE TABLE p(k INTEGER, name TEXT COLLATE NOCASE); INSERT INTO p VALUES (7, 'a'), (8, "
        "'A')");
    gives("1 1 1 1", "SELECT count(*) FROM sheet WHERE id IN (SELECT CAST(key AS INTEGER) FROM "
                     "gpumap_anti('m', 'p', 'k'));"
                     "SELECT count(*) FROM sheet WHERE id IN (SELECT k FROM p WHERE rowid IN "
                     "(SELECT probe_rowid FROM gpumap_anti('m', 'p', 'k')));"
                     "SELECT count(DISTINCT key COLLATE NOCASE) FROM gpumap_anti('m', 'p', 'name');"
                     "SELECT count(DISTINCT name) FROM gpumap_anti('m', 'p', 'name') JOIN p ON "
                     "p.rowid = probe_rowid");
}

SUITE(CASE(match_on_a_column_that_equals_a_constant),
      CASE(match_follows_the_column_that_it_is_given),
      CASE(a_replaced_collation_is_followed_or_refused),
      CASE(declared_types_have_the_affinity_that_sqlite_gives_them),
      CASE(the_arms_of_an_or_may_pass_other_arguments),
      CASE(a_function_column_can_be_given_affinity_and_collation))

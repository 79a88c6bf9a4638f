/* A gpumap table sees rollbacks between two rows, and writes under a view, where SQLite would. */
#include "support.h"

/* `before` precedes the query, and the others follow its second and fourth rows. */
typedef struct script {
    const char *before, *second, *fourth;
} script;

static const char *rows_under(const char *query, const script *s) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    run("DELETE FROM t; INSERT INTO t SELECT * FROM original; %s", s->before);
    run("SELECT gpumap_load('m')");
    sqlite3_stmt *select = prepare("%s", query);
    for (int row = 1; sqlite3_step(select) == SQLITE_ROW; row++) {
        show_value(out, select, 0);
        sqlite3_str_appendall(out, " ");
        run("%s", row == 2 ? s->second : row == 4 ? s->fourth : "");
    }
    sqlite3_str_appendf(out, "code %d", sqlite3_finalize(select));
    run(sqlite3_get_autocommit(db) ? "" : "ROLLBACK");
    return keep(out);
}

static void compare(const char *ours, const char *plain, const script *s) {
    context = text("%s / %s / %s", s->before, s->second, s->fourth);
    const char *got = rows_under(ours, s);
    expect_text(got, rows_under(plain, s), ours);
}

static void make_tables(const char *journal_mode, const char *index) {
    start_afresh();
    run("PRAGMA journal_mode = %s", journal_mode);
    make_table("original", "INTEGER", 12, "i % 6", "i");
    make_table("probes", "INTEGER", 16, "i % 8", "i");
    run("CREATE TABLE t(k INTEGER, v); %s", index);
}

#define CHANGE "DELETE FROM t WHERE k = 5; UPDATE t SET v = -v; INSERT INTO t VALUES (7, 70);"
#define INDEX "CREATE INDEX by_key ON t(k)"
#define SUBQUERY "SELECT (SELECT sum(v) FROM @ o WHERE o.k = p.k) FROM probes p"
#define JOIN "SELECT o.v FROM probes p CROSS JOIN @ o ON o.k = p.k WHERE o.v NOT BETWEEN -6 AND 6"
#define EXISTS "SELECT EXISTS (SELECT 1 FROM @ o WHERE o.k = p.k) FROM probes p"
#define CONTAINS "SELECT gpumap_contains('m', k) FROM probes"

TEST(rollbacks) {
    static const char *const modes[] = {"MEMORY", "WAL"};
    static const script scripts[] = {
        {"BEGIN;" CHANGE, "ROLLBACK", ""},
        {"BEGIN; SAVEPOINT a;" CHANGE, "ROLLBACK TO a", ""},
        {"", "BEGIN;" CHANGE, "ROLLBACK"},
        {"BEGIN; INSERT INTO t VALUES (6, 60)", "SAVEPOINT a;" CHANGE, "ROLLBACK TO a; COMMIT"},
        {"BEGIN; SAVEPOINT a;" CHANGE, "ROLLBACK TO a;" CHANGE, "ROLLBACK TO a"}};
    static const script added = {"BEGIN; INSERT INTO t SELECT k, v + 100 FROM t", "ROLLBACK", ""};
    EACH (mode, modes)
        for (int has_index = 0; has_index < 2; has_index++) {
            make_tables(*mode, has_index ? INDEX : "");
            run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
            EACH (s, scripts) {
                overrule_choices((int)(s - scripts) % 2);
                compare(with_table(SUBQUERY, "m"), with_table(SUBQUERY, "t"), s);
                if (!has_index)
                    continue;
                compare(with_table(JOIN, "m"), with_table(JOIN, "t"), s);
                compare(CONTAINS, with_table(EXISTS, "t"), s);
            }
            compare("SELECT v FROM m WHERE k = 3", "SELECT v FROM t WHERE k = 3", &added);
            if (has_index)
                compare("SELECT v FROM m ORDER BY k, rowid", "SELECT v FROM t ORDER BY k, rowid",
                        &added);
        }
}

TEST(rollbacks_of_a_stored_table_and_under_a_join_on_a_payload) {
    static const script undone = {"BEGIN; INSERT INTO t SELECT k + 6, v + 6 FROM t; INSERT INTO s "
                                  "SELECT DISTINCT v FROM t",
                                  "", "ROLLBACK"};
    const char *join = "SELECT o.k FROM probes p CROSS JOIN @ o ON o.v = p.v + 12 AND o.k > 5";
    make_tables("MEMORY", "CREATE INDEX by_payload ON t(v)");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE stored USING gpumap(k INTEGER); CREATE TABLE s(k INTEGER UNIQUE);"
        "CREATE TEMP TRIGGER copied AFTER INSERT ON s BEGIN INSERT OR IGNORE INTO stored VALUES "
        "(new.k); END");
    for (int round = 0; round < 4; round++) {
        overrule_choices(round ? 1 : 0);
        compare(with_table(join, "m"), with_table(join, "t"), &undone);
        compare("SELECT k FROM stored ORDER BY k", "SELECT k FROM s ORDER BY k", &undone);
    }
}

TEST(reads_in_a_write_transaction_are_no_rollbacks) {
    make_table("t", "INTEGER", 2000, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t); BEGIN; UPDATE t SET v = -v");
    check_query("m", "t",
                "SELECT sum((SELECT v FROM @ o WHERE o.k = p.k)) FROM t p WHERE k % 99 = 0");
    expect_text(stat_of("m", "builds"), "1", "builds");
}

/* The writes come between two lookups. One that has begun gives the rows that it found. */
TEST(writes_under_a_view) {
    static const char *const views[] = {
        "SELECT k, v FROM t WHERE v <> 1", "SELECT k, v + 0 AS v FROM t",
        "SELECT t.k, t.v FROM t CROSS JOIN original ON original.rowid = t.k",
        "SELECT DISTINCT k, v FROM t"};
    static const script scripts[] = {{"", CHANGE, ""}, {"", "BEGIN;" CHANGE, "ROLLBACK"}};
    EACH (view, views)
        for (int has_index = 0; has_index < 2; has_index++) {
            make_tables("MEMORY", has_index ? INDEX : "");
            run("CREATE VIEW w AS %s; CREATE VIRTUAL TABLE m USING gpumap(k, v, content=w)", *view);
            for (int round = 0; round < 4; round++) {
                const script *s = &scripts[round % 2];
                overrule_choices(round / 2);
                compare(with_table(SUBQUERY, "m"), with_table(SUBQUERY, "w"), s);
                compare(with_table(JOIN, "m"), with_table(JOIN, "w"), s);
                if (has_index && !strstr(*view, "DISTINCT"))
                    compare(CONTAINS, with_table(EXISTS, "w"), s);
            }
        }
}

TEST(a_view_is_read_again_for_many_lookups_or_another_type) {
    static const script s = {"", CHANGE, ""};
    make_tables("MEMORY", INDEX);
    run("CREATE VIEW w AS SELECT k, v FROM t WHERE v <> 1; INSERT INTO probes SELECT * FROM "
        "probes");
    static const char *const types[] = {"", "NUMERIC"};
    EACH (type, types) {
        run("DROP TABLE IF EXISTS m; CREATE VIRTUAL TABLE m USING gpumap(k %s, v, content=w)",
            *type);
        compare(with_table(SUBQUERY, "m"), with_table(SUBQUERY, "w"), &s);
    }
}

/* The payloads are loaded after a write that the map does not have. */
TEST(a_function_keeps_its_map_and_takes_later_payloads) {
    static const script s = {"", "DELETE FROM t WHERE v = 1; INSERT INTO t VALUES (99, 99)", ""};
    make_tables("MEMORY", "");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    for (int round = 0; round < 6; round++) {
        overrule_choices(1);
        compare("SELECT value FROM gpumap_join('m', '[2, 3, 4, 5, 0]')",
                "SELECT v FROM json_each('[2, 3, 4, 5, 0]') CROSS JOIN t ON k = value + 0", &s);
    }
}

TEST(a_view_that_is_read_again_has_no_rowids) {
    make_tables("MEMORY", INDEX);
    run("CREATE VIEW w AS SELECT * FROM t; CREATE VIRTUAL TABLE m USING gpumap(k, v, content=w);"
        "INSERT INTO t VALUES (1, 1), (2, 2)");
    sqlite3_stmt *select = prepare("SELECT m.rowid FROM probes p CROSS JOIN m ON m.k = p.k");
    assert_int_equal(sqlite3_step(select), SQLITE_ROW);
    run("DELETE FROM t WHERE k = 1");
    assert_int_equal(sqlite3_step(select), SQLITE_ERROR);
    assert_non_null(strstr(sqlite3_errmsg(db), "no rowids after a write"));
    sqlite3_finalize(select);
}

/* SQLite runs these in a subroutine, which lies outside its loops. */
TEST(a_subquery_for_each_group_or_window) {
    static const char *const queries[] = {SUBQUERY " GROUP BY p.k",
                                          "SELECT (SELECT sum(v) FROM @ o WHERE o.k = p.k) + "
                                          "row_number() OVER (ORDER BY p.k) FROM probes p"};
    static const script s = {"", CHANGE, ""};
    make_tables("MEMORY", "");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
    EACH (query, queries)
        compare(with_table(*query, "m"), with_table(*query, "t"), &s);
}

static int hide_key(void *unused, int action, const char *table, const char *column,
                    const char *schema, const char *view) {
    (void)unused, (void)schema, (void)view;
    return action == SQLITE_READ && !strcmp(table, "w") && !strcmp(column, "k") ? SQLITE_IGNORE
                                                                                : SQLITE_OK;
}

TEST(keys_that_sql_would_not_find) {
    static const script s = {"", CHANGE, ""}, lost = {"INSERT INTO t SELECT k, v + 20 FROM t",
                                                      "DELETE FROM t WHERE v = 23", ""};
    make_tables("MEMORY", INDEX);
    run("CREATE VIEW w AS SELECT k, v FROM t WHERE v <> 1; CREATE VIEW texts AS SELECT CAST(k AS "
        "TEXT) AS k, v FROM w; CREATE VIRTUAL TABLE m USING gpumap(k TEXT, v, content=w); CREATE "
        "VIRTUAL TABLE n USING gpumap(k TEXT, v, content=t)");
    compare(with_table(SUBQUERY, "m"), with_table(SUBQUERY, "texts"), &s);
    compare("SELECT v FROM n WHERE k = '3'", "SELECT v FROM t WHERE k = 3", &lost);
    compare("SELECT v FROM n WHERE k IN ('3', 'x')", "SELECT v FROM t WHERE k = 3", &lost);
    run("DROP VIEW w; CREATE VIEW w AS SELECT k, v FROM t");
    sqlite3_set_authorizer(db, hide_key, NULL);
    compare(with_table(SUBQUERY, "m"), with_table(SUBQUERY, "w"), &s);
}

SUITE(CASE(rollbacks), CASE(a_view_is_read_again_for_many_lookups_or_another_type),
      CASE(a_function_keeps_its_map_and_takes_later_payloads),
      CASE(rollbacks_of_a_stored_table_and_under_a_join_on_a_payload),
      CASE(reads_in_a_write_transaction_are_no_rollbacks), CASE(writes_under_a_view),
      CASE(a_view_that_is_read_again_has_no_rowids), CASE(a_subquery_for_each_group_or_window),
      CASE(keys_that_sql_would_not_find))

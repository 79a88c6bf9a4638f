/* When the connection writes between two rows, a rewritten statement goes on as SQLite would. */
#include "statements/shop.h"

/* What the application does with a row, which is the nth. */
typedef void reaction(sqlite3_stmt *row, int nth);

typedef struct loop {
    const char *before, *sql; /* the first is run beforehand, and may begin a transaction */
    reaction *react;
    int level;
} loop;

static const char *react_sql; /* for run_for_each_row, with the row's first column as ?1 */

static void run_for_each_row(sqlite3_stmt *row, int nth) {
    (void)nth;
    sqlite3_stmt *write = prepare("%s", react_sql);
    sqlite3_bind_value(write, 1, sqlite3_column_value(row, 0));
    assert_int_equal(sqlite3_step(write), SQLITE_DONE);
    sqlite3_finalize(write);
}

/* Each address comes three times, and one in four is known. */
static void make_tables(void) {
    start_afresh();
    rewrite_whatever_the_size();
    run("CREATE TABLE incoming(id INTEGER PRIMARY KEY, address TEXT, note TEXT);"
        "INSERT INTO incoming SELECT i, 'a' || (i * 7 %% 400), 'old' FROM %s;"
        "CREATE TABLE keyed(address TEXT, n INT, PRIMARY KEY (address COLLATE NOCASE, n)) WITHOUT "
        "ROWID;"
        "INSERT INTO keyed SELECT address, id FROM incoming;"
        "CREATE TABLE known(address TEXT); INSERT INTO known SELECT 'a' || (4 * i) FROM %s;"
        "CREATE TABLE ids(id INTEGER PRIMARY KEY); INSERT INTO ids SELECT 2 * i FROM %s",
        series(1200), series(100), series(500));
}

static const char *outcome_of(const loop *l, bool is_rewritten) {
    make_tables();
    run("%s", l->before);
    sqlite3_stmt *statement = prepare("%s", is_rewritten ? rewritten(l->sql) : l->sql);
    if (is_rewritten && l->level)
        assert_int_equal(levels_of(sqlite3_sql(statement)), l->level);
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int nth = 1; sqlite3_step(statement) == SQLITE_ROW; nth++) {
        for (int i = 0; i < sqlite3_column_count(statement); i++)
            show_value(out, statement, i);
        l->react(statement, nth);
    }
    sqlite3_str_appendf(out, " ended with %d", sqlite3_finalize(statement));
    return text("%s %s", keep(out),
                rows("SELECT count(*) FROM known; SELECT count(*), sum(id) FROM incoming"));
}

static void check_loop(loop l) {
    context = text("%s; %s", l.before, react_sql);
    const char *expected = outcome_of(&l, false);
    expect_text(outcome_of(&l, true), expected, l.sql);
}

#define IS_NEW "NOT EXISTS (SELECT 1 FROM known k WHERE k.address = i.address)"
#define FOLDED "SELECT DISTINCT lower(address), note FROM incoming i WHERE " IS_NEW
#define ALWAYS "SELECT gpumap_config('rewrite', 'always');"

/* SQLite sees the new addresses where it searches `known` itself, and not where it has a copy. */
TEST(a_loop_that_inserts_what_is_new) {
    static const struct {
        const char *sql;
        int level;
    } forms[] = {
        {"SELECT address FROM incoming i WHERE " IS_NEW, ROWS},
        {"SELECT address FROM keyed i WHERE " IS_NEW, ROWS},
        {"SELECT DISTINCT address, note FROM incoming i WHERE " IS_NEW, TOTALS},
        {FOLDED, ROWS},
        {"SELECT address FROM incoming WHERE address NOT IN (SELECT address FROM known)", ROWS},
        {"SELECT i.address FROM incoming i LEFT JOIN known k USING (address) WHERE k.rowid IS NULL",
         ROWS},
        {"SELECT address FROM incoming i WHERE " IS_NEW " AND +id IN (SELECT id + 0 FROM ids)",
         ROWS},
        {"SELECT address FROM incoming i WHERE id < 0 OR " IS_NEW, ROW_BY_ROW},
        {"SELECT address FROM incoming WHERE id < 0 OR address NOT IN known", ROW_BY_ROW},
        {"SELECT address FROM incoming i WHERE " IS_NEW " ORDER BY id DESC"},
        {"SELECT address FROM incoming i WHERE " IS_NEW " ORDER BY address", ROWS},
        {"SELECT address FROM incoming EXCEPT SELECT address FROM known"},
        {"WITH q AS NOT MATERIALIZED (SELECT address FROM incoming WHERE address NOT IN (SELECT "
         "+address FROM known)) "
         "SELECT * FROM q UNION ALL SELECT * FROM q"},
    };
    static const char *const settings[] = {"", "BEGIN; CREATE INDEX by_address ON known(address)"};
    react_sql = "INSERT INTO known VALUES (?1)";
    EACH (form, forms)
        EACH (setting, settings)
            check_loop((loop){*setting, form->sql, run_for_each_row, **setting ? 0 : form->level});
    check_loop((loop){ALWAYS, FOLDED, run_for_each_row, TOTALS});
}

TEST(a_loop_that_changes_later_rows) {
    static const char *const changes[] = {
        "DELETE FROM incoming WHERE address = (SELECT address FROM incoming WHERE id = ?1)",
        "UPDATE incoming SET address = 'a4', note = 'new' WHERE id = ?1 + 2",
        "INSERT OR IGNORE INTO incoming SELECT ?1 + 1000, 'a8', 'added' WHERE ?1 < 2000",
        "DELETE FROM ids WHERE id = ?1 + 2",
    };
    static const char *const statements[] = {
        "SELECT id, note FROM incoming WHERE address IN (SELECT address FROM known)",
        "SELECT incoming.id, note FROM incoming JOIN ids ON ids.id = incoming.id + 0",
        "SELECT i.id, i.note FROM incoming i JOIN keyed USING (address) WHERE address IN known",
    };
    EACH (change, changes)
        EACH (sql, statements) {
            react_sql = *change;
            check_loop((loop){"BEGIN", *sql, run_for_each_row, sql < statements + 2 ? ROWS : 0});
        }
}

/* SQLite has the next group's first row in hand as it gives a group, but has not read its note. */
TEST(a_write_between_groups) {
    react_sql = "UPDATE incoming SET note = 'new' WHERE id = ?1 + 1";
    check_loop(
        (loop){"BEGIN",
               "SELECT id, group_concat(note) FROM incoming WHERE address NOT IN known GROUP BY id",
               run_for_each_row});
}

#define NEXT_IS_NEW "SELECT 1 FROM incoming i WHERE i.id - ids.id BETWEEN 1 AND 1 AND " IS_NEW

TEST(a_correlated_subquery_is_run_afresh) {
    static const char *const statements[] = {
        "SELECT id FROM ids WHERE id < 99 AND EXISTS (" NEXT_IS_NEW ")",
        "SELECT id, (" NEXT_IS_NEW ") FROM ids WHERE id < 99",
        "WITH n AS (SELECT * FROM incoming i WHERE " IS_NEW
        ") SELECT id, (SELECT count(*) FROM n WHERE n.id > ids.id) FROM ids WHERE id < 50",
    };
    react_sql = "INSERT INTO known SELECT address FROM incoming WHERE id = ?1 + 3";
    EACH (sql, statements)
        check_loop((loop){ALWAYS "BEGIN; CREATE INDEX by_address ON known(address)", *sql,
                          run_for_each_row});
    check_loop((loop){ALWAYS,
                      "SELECT id, (SELECT count(*) FROM incoming i WHERE " IS_NEW ") FROM ids",
                      run_for_each_row, TOTALS});
}

/* SQLite works out each row's new values after it has written the row before. */
TEST(an_update_sets_values_from_what_it_has_written) {
    static const char *const values[] = {
        "EXISTS (" NEXT_IS_NEW ")",
        "EXISTS (SELECT 1 FROM known k WHERE k.address = ids.address)",
        "address IN (SELECT address FROM known)",
        "address IN (SELECT address FROM known WHERE +address > '')",
        "(SELECT count(*) FROM ids b WHERE b.id < ids.id AND +b.seen IN (SELECT id - 1 FROM "
        "incoming))",
        "EXISTS (SELECT 1 FROM ids b WHERE b.seen = ids.id - 2) * id",
        "(id - 2 IN (SELECT seen FROM ids)) * id",
        "(id - 2 NOT IN (SELECT seen FROM ids WHERE seen)) * id",
    };
    static const char *const settings[] = {
        "",
        "CREATE INDEX by_seen ON ids(seen)",
        "CREATE TRIGGER learn AFTER UPDATE ON ids BEGIN "
        "INSERT INTO known VALUES ('a' || (new.id + 3)); END",
    };
    EACH (setting, settings) {
        make_tables();
        clear_scene();
        run("CREATE INDEX by_address ON known(address); ALTER TABLE ids ADD seen INT;"
            "ALTER TABLE ids ADD address TEXT; UPDATE ids SET address = 'a' || (id + 1); "
            "%s;" ALWAYS,
            *setting);
        EACH (value, values) {
            check(text("UPDATE ids SET seen = %s WHERE id < 99", *value), "SELECT * FROM ids");
            check(text("UPDATE ids SET seen = id WHERE id < 5 OR %s", *value), "SELECT * FROM ids");
        }
        check("WITH n AS (SELECT * FROM incoming i WHERE " IS_NEW ") UPDATE ids AS t "
              "SET seen = (SELECT count(*) FROM n WHERE n.id > t.id) WHERE id < 99",
              "SELECT * FROM ids");
    }
}

TEST(rows_go_on_under_any_memory_limit) {
    react_sql = "DELETE FROM incoming WHERE id = ?1 + 1";
    for (int limit = 2000; limit < 200000; limit *= 2)
        check_loop((loop){text("BEGIN; SELECT gpumap_config('memory_limit', %d)", limit),
                          "SELECT id FROM incoming WHERE address NOT IN known", run_for_each_row,
                          ROWS});
}

/* ---- Writes that SQLite does not count ---- */

static sqlite3_blob *blob;
static sqlite3_stmt *unfinished;

static void write_blob(sqlite3_stmt *row, int nth) {
    (void)row;
    if (nth != 2)
        return;
    if (!blob)
        assert_int_equal(sqlite3_blob_open(db, "main", "incoming", "address", 5, 1, &blob), 0);
    assert_int_equal(sqlite3_blob_write(blob, "a12", 3, 0), SQLITE_OK);
    assert_int_equal(sqlite3_blob_close(blob), SQLITE_OK);
    blob = NULL;
}

static void run_once(sqlite3_stmt *row, int nth) {
    (void)row;
    if (nth == 2)
        run("%s", react_sql);
}

static void leave_returning_unfinished(sqlite3_stmt *row, int nth) {
    (void)row;
    if (nth == 2)
        sqlite3_step(unfinished = prepare("DELETE FROM incoming WHERE id %% 3 = 0 RETURNING id"));
    if (nth == 50)
        sqlite3_finalize(unfinished);
}

TEST(writes_that_are_not_counted) {
    static const char *const statements[] = {
        "SELECT id FROM incoming i WHERE " IS_NEW,
        "SELECT id FROM incoming i WHERE id < 0 OR " IS_NEW,
    };
    static const char *const starts[] = {ALWAYS, ALWAYS "BEGIN; DELETE FROM ids",
                                         ALWAYS "PRAGMA journal_mode = WAL",
                                         ALWAYS "PRAGMA locking_mode = EXCLUSIVE; DELETE FROM ids"};
    EACH (sql, statements) {
        int level = sql == statements ? ROWS : ROW_BY_ROW;
        EACH (start, starts) {
            check_loop((loop){*start, *sql, write_blob, level});
            check_loop((loop){*start, *sql, leave_returning_unfinished, level});
        }
        react_sql = "ROLLBACK";
        check_loop((loop){ALWAYS "BEGIN; DELETE FROM known", *sql, run_once, level});
        react_sql = "ROLLBACK TO here";
        check_loop(
            (loop){ALWAYS "BEGIN; SAVEPOINT here; DELETE FROM known", *sql, run_once, level});
    }
}

TEST(a_table_that_loses_its_name_is_not_mistaken_for_another) {
    static const char *const changes[] = {
        "ALTER TABLE known RENAME TO old; CREATE TABLE known(address)",
        "CREATE TEMP TABLE known(address); DELETE FROM ids",
    };
    EACH (change, changes)
        for (int has_written = 0; has_written < 2; has_written++) {
            make_tables();
            sqlite3_stmt *statement = prepare_rewritten("SELECT id FROM incoming i WHERE " IS_NEW);
            assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
            run(has_written ? "DELETE FROM ids WHERE id = 2" : "");
            assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
            run("%s; DELETE FROM keyed", *change);
            assert_non_null(strstr(rows_of(statement), "gpumap: known was renamed"));
            sqlite3_finalize(statement);
        }
    react_sql = changes[0];
    check_loop((loop){ALWAYS, "SELECT id FROM incoming i WHERE id < 3 OR " IS_NEW, run_once});
}

/* ---- Changes to the schema ---- */

static const char *const *steps; /* two, for run_steps */

static void run_steps(sqlite3_stmt *row, int nth) {
    (void)row;
    if (nth == 1 || nth == 5)
        run("%s", steps[nth == 5]);
}

#define A_WRITE "DELETE FROM ids WHERE id = 40;"

/* None of these has a correlated subquery, which SQLite itself aborts once it has expired. */
TEST(a_statement_outlasts_its_expiry_but_not_a_rollback_of_the_schema) {
    static const char *const statements[] = {
        "SELECT i.id FROM incoming i LEFT JOIN ids ON ids.id = i.id + 0 WHERE ids.id IS NULL",
        "SELECT n FROM keyed JOIN ids ON ids.id = n + 0",
        "SELECT id FROM incoming WHERE address IN (SELECT address FROM known)"};
    static const char *const scripts[][3] = {
        {"", A_WRITE, "CREATE TEMP TABLE seen(x)"},
        {"", A_WRITE, "ANALYZE ids"},
        {"", A_WRITE, "PRAGMA foreign_keys = ON"},
        {"", "BEGIN; CREATE TABLE z(x); ROLLBACK", ""},
        {"", A_WRITE, "BEGIN; CREATE TABLE z(x);" A_WRITE "DELETE FROM known; ROLLBACK"},
        {"BEGIN; SAVEPOINT a", "ALTER TABLE incoming ADD z", "DELETE FROM known; ROLLBACK TO a"},
        {"BEGIN; CREATE TABLE z(x)", "ROLLBACK", ""}};
    EACH (sql, statements)
        EACH (script, scripts) {
            steps = *script + 1;
            react_sql = text("%s; %s", steps[0], steps[1]);
            check_loop((loop){text(ALWAYS "%s", **script), *sql, run_steps, ROWS});
        }
}

/* ---- Writes inside the statement ---- */

static void remember(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    run("INSERT INTO known VALUES (%Q)", sqlite3_value_text(values[0]));
    sqlite3_result_int(call, 1);
}

TEST(a_statement_that_writes_what_it_reads) {
    static const char *const statements[] = {
        "INSERT INTO counts SELECT 1, address FROM incoming i WHERE " IS_NEW
        " ON CONFLICT DO UPDATE SET address = excluded.address",
        "REPLACE INTO parents(id) SELECT id + 1 FROM incoming i WHERE " IS_NEW,
        "INSERT INTO parents(id) SELECT id + 1 FROM incoming i WHERE " IS_NEW,
        "SELECT sum(remember(address)) FROM incoming i WHERE " IS_NEW,
    };
    make_tables();
    clear_scene();
    sqlite3_create_function(db, "remember", 1, SQLITE_UTF8, NULL, remember, NULL, NULL);
    run("PRAGMA foreign_keys = ON; CREATE TABLE counts(n PRIMARY KEY, address);"
        "CREATE TRIGGER learn AFTER UPDATE ON counts BEGIN INSERT INTO known VALUES (new.address); "
        "END;"
        "CREATE TABLE parents(id INTEGER PRIMARY KEY ON CONFLICT REPLACE, n NOT NULL DEFAULT 0);"
        "INSERT INTO parents(id) SELECT id FROM incoming;"
        "ALTER TABLE incoming ADD parent REFERENCES parents ON DELETE CASCADE;"
        "UPDATE incoming SET parent = id; CREATE INDEX by_parent ON incoming(parent)");
    EACH (sql, statements)
        assert_int_equal(check(*sql, "SELECT * FROM known; SELECT id FROM incoming").levels, ROWS);
}

SUITE(CASE(a_loop_that_inserts_what_is_new), CASE(a_loop_that_changes_later_rows),
      CASE(a_write_between_groups), CASE(an_update_sets_values_from_what_it_has_written),
      CASE(a_correlated_subquery_is_run_afresh), CASE(rows_go_on_under_any_memory_limit),
      CASE(writes_that_are_not_counted),
      CASE(a_statement_outlasts_its_expiry_but_not_a_rollback_of_the_schema),
      CASE(a_table_that_loses_its_name_is_not_mistaken_for_another),
      CASE(a_statement_that_writes_what_it_reads))

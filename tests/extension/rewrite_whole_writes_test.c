/* Writes that are rewritten around an answer leave what SQLite leaves, even when they fail. */
#include "gpu/choice.h"
#include "statements/shop.h"

#define EFFECTS                                                                                    \
    "SELECT rowid, * FROM owners; SELECT rowid, * FROM pets; SELECT * FROM tags; "                 \
    "SELECT rowid, * FROM typed; SELECT rowid, * FROM log"
#define PETS "FROM pets WHERE owner = owners.id"
#define COUNT_PETS "UPDATE owners SET n = (SELECT count(*) " PETS ")"

static bool has_one_pass(void) {
    return sqlite3_libversion_number() < 3045000;
}

static void make_tables(void) {
    start_afresh();
    run("CREATE TABLE owners(id INTEGER PRIMARY KEY, name TEXT, n, m);"
        "CREATE TABLE pets(owner INT, kind TEXT, weight, born); CREATE TABLE log(a, b);"
        "CREATE TABLE tags(kind TEXT COLLATE NOCASE, k INT, v, PRIMARY KEY (kind, k DESC)) WITHOUT "
        "ROWID; CREATE TABLE typed(k INT, v INT) STRICT");
    run("INSERT INTO owners SELECT i, 'o' || (i %% 7), 0, 0 FROM %s", series(30));
    run("INSERT INTO pets SELECT scramble(i) %% 35, 'k' || (i %% 4), scramble(i + 1) %% 50, "
        "date('2020-01-01', i || ' days') FROM %s",
        series(100));
    run("INSERT INTO tags SELECT 'k' || (i %% 3), i, 0 FROM %s;"
        "INSERT INTO typed SELECT i, 0 FROM %s",
        series(20), series(20));
    rewrite_always();
}

static const char *small_number(void) {
    return text("%d", 1 + (int)below(2));
}

static verdict compare(const char *sql) {
    verdict v = compare_with_sqlite(
        (trial){context = sql, EFFECTS, .next_value = small_number, .more_runs = 1});
    assert_true(v.is_valid && !v.differs);
    return v;
}

static void check_whole(const char *sql) {
    const verdict v = compare(sql);
    assert_int_equal(v.levels, WHOLE);
    if (!v.has_rows || v.gave_way)
        fail_msg("%s: %s", v.gave_way ? "it gave way" : "it changed nothing", sql);
}

/* A value that gpumap does not find is its subquery's, with no statement of gpumap's to show it. So
 * this counts the steps of SQLite's scans, of which the subquery has many. */
static bool finds_values(const char *sql) {
    sqlite3_stmt *update = prepare_rewritten(context = sql);
    run("BEGIN");
    rows_of(update);
    const int steps = sqlite3_stmt_status(update, SQLITE_STMTSTATUS_FULLSCAN_STEP, 0);
    sqlite3_finalize(update);
    run("ROLLBACK");
    return steps < 50;
}

TEST(the_rows_to_change) {
    static const char *const tests[] = {
        "id < 3 OR NOT EXISTS (SELECT 1 " PETS " AND weight > 9)",
        "(SELECT count(*) " PETS ") > ? AND id > ?",
        "id IN (SELECT owner FROM pets JOIN tags ON k = weight)",
        "name > 'o1' AND (SELECT max(weight) " PETS " AND born < date('now')) > :least",
    };
    make_tables();
    for (int round = 0; round < 2; round++) {
        EACH (test, tests) {
            check_whole(text("DELETE FROM owners WHERE %s RETURNING id, ?", *test));
            check_whole(text("UPDATE owners SET n = ? WHERE %s RETURNING *", *test));
        }
        check_whole("DELETE FROM tags WHERE (SELECT count(*) FROM pets WHERE weight = k) > 1");
        check_whole("WITH heavy AS (SELECT * FROM pets WHERE weight > ?) DELETE FROM owners WHERE "
                    "(SELECT count(*) FROM heavy WHERE owner = id) > 2");
        run("CREATE INDEX IF NOT EXISTS by_owner ON pets(owner DESC, kind COLLATE NOCASE);"
            "CREATE TRIGGER IF NOT EXISTS gone AFTER DELETE ON owners BEGIN "
            "INSERT INTO log VALUES (old.id, 0); DELETE FROM pets WHERE owner = old.id + 1; END");
    }
}

TEST(a_where_that_may_see_its_own_changes) {
    const char *sql = "UPDATE owners SET n = 1 WHERE (SELECT count(*) FROM owners o WHERE o.name = "
                      "owners.name AND o.n = 0) > 2";
    make_tables();
    assert_int_equal(compare(sql).levels, has_one_pass() ? 0 : WHOLE);
    compare("DELETE FROM owners WHERE id < 9 OR id = (SELECT min(id) + 9 FROM owners)");
    compare("WITH w AS (SELECT n, id AS k FROM owners LIMIT 99) UPDATE owners SET n = 1 + (SELECT "
            "CASE WHEN id > 2 THEN (SELECT sum(n) FROM w) ELSE 0 END) WHERE (SELECT count(*) FROM "
            "w WHERE k > id)");
}

TEST(the_last_matching_row_wins) {
    make_tables();
    for (int round = 0; round < 2; round++) {
        check_whole("UPDATE owners SET n = weight + ?, m = NULL FROM pets WHERE owner = id AND "
                    "weight > ? RETURNING id, n, ?");
        check_whole("UPDATE owners AS o SET (n, m) = (p.kind, t.k) FROM pets p JOIN tags t ON t.k "
                    "= p.weight WHERE p.owner = o.id");
        check_whole("UPDATE tags SET v = born FROM pets WHERE pets.rowid = k + 5");
        check_whole("UPDATE owners SET n = c FROM (SELECT owner, count(*) AS c FROM pets GROUP BY "
                    "1) WHERE owner = id");
        run("CREATE INDEX IF NOT EXISTS by_owner ON pets(owner, weight DESC)");
    }
    run("CREATE VIEW sorted AS SELECT * FROM pets ORDER BY born DESC");
    assert_false(
        compare("UPDATE owners SET n = born FROM sorted WHERE owner = id").was_prepared_again);
}

TEST(values_from_correlated_subqueries) {
    static const char *const statements[] = {
        COUNT_PETS,
        COUNT_PETS " + n, m = (SELECT sum(weight) " PETS " AND weight > coalesce(?, 3)) WHERE id % "
                   "2 OR ? RETURNING *",
        "UPDATE owners SET n = (SELECT born " PETS " ORDER BY weight DESC LIMIT 1)",
    };
    make_tables();
    EACH (sql, statements) {
        check_whole(*sql);
        assert_true(finds_values(*sql));
    }
    assert_false(compare("UPDATE owners SET n = (SELECT count(*) FROM owners o WHERE o.name = "
                         "owners.name AND n = 0)")
                     .levels);
    assert_false(
        compare("UPDATE OR REPLACE owners SET id = id + (SELECT count(*) " PETS ")").levels);
}

TEST(values_that_a_trigger_or_a_foreign_key_may_change) {
    static const struct {
        const char *change;
        bool is_harmless;
    } cases[] = {
        {"CREATE TRIGGER t AFTER UPDATE ON owners BEGIN INSERT INTO log VALUES (new.id, new.n); "
         "END",
         true},
        {"CREATE TEMP TRIGGER t AFTER UPDATE ON owners BEGIN DELETE FROM pets WHERE owner = new.id "
         "+ 1; END"},
        {"CREATE TRIGGER t BEFORE UPDATE ON owners BEGIN DELETE FROM pets; END"},
        {"CREATE TRIGGER t AFTER UPDATE ON owners BEGIN INSERT INTO log VALUES (changes(), 0); "
         "END"},
    };
    EACH (c, cases) {
        make_tables();
        const char *old = rewritten(COUNT_PETS), *shown[2];
        run("%s", c->change);
        for (int k = 0; k < 2; k++) {
            run("BEGIN; UPDATE typed SET v = 1; %s", k ? old : COUNT_PETS);
            assert_int_equal(attempt(EFFECTS "; ROLLBACK", &shown[k]), SQLITE_OK);
        }
        expect_text(shown[1], shown[0], c->change);
        if (!strstr(c->change, "BEFORE"))
            assert_int_equal(finds_values(COUNT_PETS), c->is_harmless);
    }
}

TEST(an_insert_and_its_defaults_have_one_clock) {
    const char *sql = "INSERT INTO stamped(a, b) SELECT strftime('%f', born), strftime('%f', "
                      "'now') FROM pets JOIN owners ON id = owner WHERE kind < name";
    make_tables();
    check_whole("INSERT INTO log SELECT date(born, 'start of month'), max(name) FROM pets JOIN "
                "owners ON id = owner WHERE born < date('now') GROUP BY 1");
    run("CREATE TABLE stamped(a, b, c DEFAULT (strftime('%%f', 'now')));"
        "UPDATE pets SET born = 'now'");
    assert_int_equal(levels_of(rewritten(sql)), WHOLE);
    for (int i = 0; i < 10; i++)
        run("%s", rewritten(sql));
    gives("1", "SELECT min(a = c AND b = c) FROM stamped");
}

TEST(a_write_with_no_journal_keeps_its_earlier_rows) {
    static const char *const statements[] = {
        "UPDATE typed SET v = CASE WHEN k > 9 THEN 'x' ELSE 1 END WHERE k IN (SELECT owner FROM "
        "pets)",
        "UPDATE typed SET v = (SELECT total(weight) / 2 FROM pets WHERE owner = k)",
        "INSERT INTO typed SELECT owner, CASE WHEN weight > 45 THEN kind END FROM pets WHERE owner "
        "IN (SELECT id FROM owners) AND weight > ?",
        "INSERT OR IGNORE INTO owners(id) SELECT CASE WHEN weight > 45 THEN kind ELSE weight END "
        "FROM pets WHERE owner > 1",
        "INSERT INTO log SELECT owner, sum(weight + (owner = 9) * 9000000000000000000) FROM pets "
        "GROUP BY 1",
        "UPDATE owners SET n = (SELECT sum(weight + (owner = 9) * 9000000000000000000) " PETS ")",
    };
    make_tables();
    run("INSERT INTO pets(owner, weight) VALUES (9, 1), (9, 2)");
    EACH (sql, statements) {
        const verdict v = compare(*sql);
        assert_true(v.levels && v.has_error && !v.was_prepared_again);
    }
}

TEST(a_value_that_is_too_long_leaves_the_earlier_rows) {
    static const char *const statements[] = {
        "INSERT INTO log SELECT owner, kind || kind FROM pets WHERE owner IN (SELECT id FROM "
        "owners)",
        "INSERT INTO log SELECT kind, kind FROM pets WHERE owner IN (SELECT id FROM owners)",
        "UPDATE pets SET kind = kind || kind WHERE owner IN (SELECT id FROM owners)",
        "DELETE FROM pets WHERE kind || kind > '' AND owner IN (SELECT id FROM owners)",
    };
    make_tables();
    run("INSERT INTO pets(owner, kind) VALUES (9, hex(zeroblob(3000)))");
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, 10000);
    EACH (sql, statements)
        assert_true(compare(*sql).has_error);
}

static void check_asks_again(const char *sql, bool asks) {
    const char *before = rows("SELECT * FROM owners"), *error;
    run("BEGIN");
    assert_int_not_equal(attempt(rewritten(context = sql), &error), SQLITE_OK);
    assert_int_equal(strstr(error, "rewrite the statement again") != NULL, asks);
    if (asks)
        gives(before, "SELECT * FROM owners");
    run("ROLLBACK");
    assert_int_equal(!compare(sql).levels, asks);
}

TEST(what_only_running_a_write_shows) {
    make_tables();
    run("CREATE TRIGGER t AFTER DELETE ON owners BEGIN INSERT INTO typed VALUES (old.id, CASE WHEN "
        "old.id > 9 THEN 'x' END); END; INSERT INTO pets(owner, weight) VALUES (9, 9e18 + 0), (9, "
        "9e18); UPDATE pets SET weight = CAST(weight AS INT)");
    check_asks_again("DELETE FROM owners WHERE id IN (SELECT owner FROM pets)",
                     sqlite3_libversion_number() >= 3039003);
    check_asks_again("UPDATE owners SET n = 1 WHERE (SELECT sum(weight) " PETS ") > 0",
                     has_one_pass());
}

TEST(old_text_notices_that_the_rowid_is_hidden) {
    make_tables();
    const char *set = rewritten(COUNT_PETS),
               *where = rewritten("DELETE FROM owners WHERE (SELECT count(*) " PETS ") > 2");
    run("ALTER TABLE owners ADD rowid INTEGER DEFAULT 1; %s", set);
    gives("1", "SELECT min(n = (SELECT count(*) " PETS ")) FROM owners");
    refuses("rewrite the statement again", "%s", where);
}

TEST(a_new_table_from_a_compound) {
    const char *sql = "CREATE TABLE made AS SELECT owner, kind, weight, born FROM pets JOIN owners "
                      "ON id = owner UNION ALL SELECT k, a, v, 1.5 FROM typed, log";
    make_tables();
    run("INSERT INTO log VALUES (1, 2)");
    const verdict v = compare_with_sqlite(
        (trial){sql, "SELECT * FROM made; SELECT sql FROM sqlite_master", .new_table = "made"});
    assert_true(v.levels == WHOLE && v.has_rows && !v.differs && !v.gave_way);
    const char *old = rewritten(sql);
    run("DROP TABLE pets; CREATE TABLE pets(owner TEXT, kind TEXT, weight, born)");
    refuses("rewrite the statement again", "%s", old);
}

static uint64_t doubt_the_guess(const char *name, uint64_t by_cost, uint64_t most) {
    (void)most;
    return !strcmp(name, "SQLite for a query that it may be the quicker at") ? true
           : !sqlite3_strglob("SQLite for *", name)                          ? false
                                                                             : by_cost;
}

static int note_if_values_are_found(unsigned event, void *found, void *statement, void *unused) {
    (void)event, (void)unused;
    *(bool *)found |=
        !sqlite3_strglob("*SELECT owners.rowid, *left to SQLite*", sqlite3_sql(statement));
    return 0;
}

TEST(sqlite_is_timed_as_it_finds_the_values_of_a_set) {
    bool has_found = false;
    make_tables();
    run("SELECT gpumap_config('rewrite', 'auto')");
    gm_overrule = doubt_the_guess;
    sqlite3_stmt *update = prepare_rewritten(COUNT_PETS);
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, note_if_values_are_found, &has_found);
    assert_int_equal(sqlite3_step(update), SQLITE_DONE);
    sqlite3_finalize(update);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    assert_true(has_found);
    assert_int_equal(number("SELECT count(*) FROM owners WHERE n = (SELECT count(*) " PETS ")"),
                     30);
}

SUITE(CASE(sqlite_is_timed_as_it_finds_the_values_of_a_set), CASE(a_new_table_from_a_compound),
      CASE(the_rows_to_change), CASE(a_where_that_may_see_its_own_changes),
      CASE(the_last_matching_row_wins), CASE(values_from_correlated_subqueries),
      CASE(values_that_a_trigger_or_a_foreign_key_may_change),
      CASE(an_insert_and_its_defaults_have_one_clock),
      CASE(a_write_with_no_journal_keeps_its_earlier_rows),
      CASE(a_value_that_is_too_long_leaves_the_earlier_rows), CASE(what_only_running_a_write_shows),
      CASE(old_text_notices_that_the_rowid_is_hidden))

/* Random schemas, values, writes, savepoints and queries over two connections. The index `m` must
 * answer as `keys` does, and the stored table `s` as `twin` does. */
#include <stdio.h>

#include "support.h"

#define ONE_OF(...) ((const char *[]){__VA_ARGS__})[below(COUNT(((const char *[]){__VA_ARGS__})))]

/* What a round draws its values from. */
static const char *form;
static int range, oddness;

static sqlite3 *connections[2];
static sqlite3_stmt *bystander; /* a query that stays open while others run */
static bool wal, tracing;

static const char *values_of(const char *n) {
    return with_table(form, text("(scramble(%s + %d) %% %d)", n, (int)below(1000), range));
}

static const char *value(void) {
    return (int)below(10) < oddness ? PICK(awkward) : values_of("0");
}

static const char *traced(const char *sql) {
    if (tracing)
        printf("/* %d */ %s;\n", db == connections[1], sql);
    return sql;
}

static const char *type(void) {
    return text("%s COLLATE %s", ONE_OF("", "", "INTEGER", "INTEGER", "TEXT", "REAL", "NUMERIC"),
                ONE_OF("BINARY", "BINARY", "NOCASE", "RTRIM"));
}

static const char *options(void) {
    return ONE_OF("", "", ", occupancy=0.9", ", probing=double, hash=murmur3_32", ", device=cpu");
}

static const char *new_table(const char *name, const char *key) {
    return text(ONE_OF("CREATE TABLE %s(k %s, v, pad)", "CREATE TABLE %s(pad, v, k %s)",
                       "CREATE TABLE %s(id INTEGER PRIMARY KEY, g AS (1), k %s, pad, v)"),
                name, key);
}

static const char *more_rows(int count) {
    return text("SELECT %s, i %% 50 FROM %s", values_of("i"), series(count));
}

static void set_scene(void) {
    const char *key = ONE_OF("", "", "INTEGER", "TEXT"), *collation = ONE_OF("BINARY", "NOCASE");
    form = ONE_OF("@", "@", "(@ - 9) << 40", "@ / 2.0", "'' || @", "printf('%012X', @ * 171)",
                  "iif(@ % 2, 'key', 'KEY') || (@ / 2)", "iif(@ % 2, @ / 2, '0' || (@ / 2))");
    range = 5 << below(7);
    oddness = (int)below(3) * 3;
    wal = below(2);
    start_afresh();
    connections[0] = db;
    run("%s", traced(text("PRAGMA page_size = %d; PRAGMA auto_vacuum = %d; PRAGMA encoding = %Q",
                          512 << below(4), (int)below(2), below(10) ? "UTF-8" : "UTF-16")));
    run("%s", traced(text("%s; %s", new_table("keys", type()), new_table("probes", type()))));
    run("%s", traced(text("CREATE TABLE twin(k %s COLLATE %s NOT NULL UNIQUE, v ANY) STRICT;"
                          "CREATE VIRTUAL TABLE s USING gpumap(k %s COLLATE %s, v%s)",
                          *key ? key : "ANY", collation, key, collation, options())));
    run("%s", traced(text("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys%s)", options())));
    run("%s", traced(text("INSERT INTO keys(k, v) %s", more_rows((int)below(150)))));
    run("%s", traced(text("INSERT INTO probes(k, v) %s", more_rows((int)below(100)))));
    /* Large, indexed sources are searched for a while before their maps are built. */
    if (!below(10))
        run("%s", traced(text(ONE_OF("CREATE INDEX kept ON keys(k); INSERT INTO keys(rowid, k) "
                                     "SELECT -100 - i, 900000000 + i FROM %s",
                                     "INSERT INTO twin(k) SELECT 900000000 + i FROM %s; INSERT "
                                     "INTO s SELECT * FROM twin"),
                              series(12000))));
    const char *mode = wal ? "WAL" : ONE_OF("DELETE", "TRUNCATE", "PERSIST", "MEMORY");
    connections[1] = open_database("test.db");
    EACH (connection, connections)
        run_on(db = *connection,
               traced(text("PRAGMA journal_mode = %s; PRAGMA cache_size = %s; PRAGMA synchronous = "
                           "%s; PRAGMA automatic_index = OFF",
                           mode, ONE_OF("1", "1000"), below(20) ? "OFF" : "NORMAL")));
}

/* Plain SQL, which the state of the transaction or the other connection may refuse. */
static int try(const char *sql) {
    const char *result;
    int code = attempt(traced(sql), &result);
    if (code && (strstr(result, "gpumap") || code == SQLITE_CORRUPT ||
                 (code == SQLITE_LOCKED && !bystander)))
        fail_msg("%s\n  failed: %s\n  in: %s", sql, result, context);
    return code;
}

static const char *condition(void) {
    switch (below(5)) {
    case 0:
        return text("k = %s", value());
    case 1:
        return text("k IN (%s, %s, %s)", value(), value(), value());
    case 2:
        return text("rowid = %d", (int)below(40));
    case 3:
        return text("k IN (SELECT k FROM probes WHERE v %% 9 = %d)", (int)below(9));
    default:
        return text("v %% 7 = %d", (int)below(7));
    }
}

static void write_plain(void) {
    const char *table = ONE_OF("keys", "probes");
    try(ONE_OF(
        text("INSERT INTO %s(k, v) VALUES (%s, 1)", table, value()),
        text("INSERT INTO %s(k, v) %s", table, more_rows((int)below(30))),
        text("REPLACE INTO %s(rowid, k, v) VALUES (%d, %s, NULL)", table, (int)below(400) - 9,
             value()),
        text("UPDATE %s SET k = %s WHERE %s", table, value(), condition()),
        text("UPDATE %s SET pad = zeroblob(%d) WHERE %s", table, (int)below(3000), condition()),
        text("DELETE FROM %s WHERE %s", table, condition())));
}

static void write_stored(void) {
    const char *clause = ONE_OF("ABORT", "FAIL", "IGNORE", "REPLACE"), *result;
    const char *sql =
        ONE_OF(text("INSERT OR %s INTO @ VALUES (%s, 2)", clause, value()),
               text("INSERT OR %s INTO @ %s", clause, more_rows((int)below(30))),
               text("INSERT OR %s INTO @(rowid, k, v) VALUES (%d, %s, 3)", clause, (int)below(40),
                    value()),
               text("UPDATE OR %s @ SET k = %s WHERE rowid = %d", clause, value(), (int)below(40)),
               text("UPDATE @ SET v = v + 1 WHERE %s", condition()),
               text("DELETE FROM @ WHERE %s", condition()));
    int code = attempt(traced(with_table(sql, "twin")), &result), changes = sqlite3_changes(db);
    if (code == SQLITE_BUSY)
        return;
    int ours = attempt(traced(with_table(sql, "s")), &result);
    /* The wrong type stops any OR clause, so gpumap cannot always call it a constraint; and it
     * looks at the type first, where SQLite may already have ignored the row for its rowid. */
    if (ours && strstr(result, "cannot store") && (code || !changes))
        return;
    expect_text(text("%d, %d changes", ours, ours ? 0 : sqlite3_changes(db)),
                text("%d, %d changes", code, code ? 0 : changes), sql);
}

static void change_state(void) {
    try(ONE_OF("BEGIN", "BEGIN", "COMMIT", "COMMIT", "ROLLBACK", "SAVEPOINT a", "SAVEPOINT b",
               "ROLLBACK TO a", "ROLLBACK TO b", "RELEASE a", "RELEASE b"));
}

static void maintain(void) {
    const char *sql =
        ONE_OF("VACUUM", "ANALYZE", "CREATE INDEX by_key ON keys(k)", "DROP INDEX by_key",
               "CREATE INDEX by_probe ON probes(k)", "CREATE TABLE other(x)", "DROP TABLE other",
               "ALTER TABLE other RENAME x TO y");
    if (wal && sqlite3_get_autocommit(db) && below(2))
        sql = text("PRAGMA wal_checkpoint(%s)", ONE_OF("PASSIVE", "RESTART", "TRUNCATE"));
    try(sql);
}

/* What it gives after a write is not defined, but it must not hold back what others see. */
static void move_bystander(void) {
    if (!bystander)
        bystander = prepare(
            "%s", traced(with_table(ONE_OF("SELECT * FROM @", "SELECT * FROM @ ORDER BY k",
                                           "SELECT * FROM gpumap_find('@', 'probes', 'k')",
                                           "SELECT gpumap_contains('@', k) FROM probes",
                                           "SELECT * FROM probes p LEFT JOIN @ t ON t.k = p.k",
                                           "SELECT * FROM gpumap_running('@', 'v', 'max')"),
                                    ONE_OF("m", "s"))));
    traced("-- a step of the open query");
    if (sqlite3_step(bystander) == SQLITE_ROW && below(3))
        return;
    traced("-- its end");
    int code = sqlite3_finalize(bystander) & 0xFF;
    bystander = NULL;
    if (code && code != SQLITE_ABORT)
        fail_msg("the open query failed with %d\n  in: %s", code, context);
}

static void write_from_map(void) {
    const char *table = ONE_OF("keys", "probes");
    const char *contents =
        text("SELECT rowid, k, v FROM %s WHERE rowid > -100 ORDER BY 1; ROLLBACK TO w", table);
    const char *write =
        text(ONE_OF("INSERT INTO %s(k, v) SELECT k, 4 FROM probes AS p NOT INDEXED WHERE NOT @",
                    "UPDATE %s AS p SET k = v WHERE rowid > -100 AND @",
                    "DELETE FROM %s AS p WHERE rowid > -100 AND @"),
             table);
    if (bystander || try("SAVEPOINT w"))
        return;
    if (!try("DELETE FROM probes WHERE 0"))
        agree(traced(text("%s; %s", with_table(write, "gpumap_contains('m', k)"), contents)),
              text("%s; %s",
                   with_table(write, text("+p.rowid IN (SELECT q.rowid FROM %s q CROSS JOIN keys m "
                                          "WHERE q.rowid > -100 AND m.k = +q.k)",
                                          *write == 'I' ? "probes" : table)),
                   contents));
    try("RELEASE w");
}

static void query(void) {
    bool stored = below(2);
    const char *map = stored ? "s" : "m", *keys = stored ? "twin" : "keys";
    const char *sql = ONE_OF(
        text("SELECT rowid, k, v FROM @ WHERE %s ORDER BY 1", condition()),
        text("SELECT rowid FROM @ WHERE %s OR %s ORDER BY 1", condition(), condition()),
        text("SELECT count(*) FROM @ WHERE %s AND %s", condition(), condition()),
        "SELECT count(*), min(rowid) FROM @ GROUP BY k",
        "SELECT p.rowid, t.rowid, t.v FROM probes p JOIN @ t ON t.k = p.k ORDER BY 1, 2",
        "SELECT rowid FROM probes p WHERE EXISTS (SELECT 1 FROM @ t WHERE t.k = p.k) ORDER BY 1",
        text("SELECT p.rowid, t.rowid FROM probes p %s @ t ON t.k = p.k ORDER BY 1, 2",
             widest_join()),
        "SELECT rowid, k, v FROM @ ORDER BY k, rowid",
        "SELECT p.rowid, t.rowid FROM probes p CROSS JOIN @ t ON t.v = p.v ORDER BY 1, 2",
        "SELECT count(*) FROM @ a JOIN @ b ON a.k = b.k WHERE a.v > 0");
    switch (below(11)) {
    case 0:
        run("%s", traced(text("SELECT gpumap_%sload(%Q)", ONE_OF("", "", "un"), map)));
        break;
    case 1:
        sql = value();
        agree(traced(text("SELECT gpumap_contains(%Q, %s)", map, sql)),
              text("SELECT EXISTS (SELECT 1 FROM %s WHERE k = %s)", keys, sql));
        break;
    case 2:
        traced(text("SELECT count(*) FROM gpumap_running(%Q, 'v', 'sum')", map));
        check_running(map, keys, ONE_OF("sum", "min", "max", "count"), below(2), NULL);
        break;
    case 3:
        traced(text("SELECT gpumap_count(%Q, %Q, 'k')", map, stored ? "m" : "s"));
        agree(text("SELECT * FROM gpumap_anti(%Q, %Q, 'k') ORDER BY 1", map, stored ? "m" : "s"),
              text("SELECT rowid, k FROM %s p WHERE NOT EXISTS "
                   "(SELECT 1 FROM %s t WHERE t.k = p.k) ORDER BY 1",
                   stored ? "keys" : "twin", keys));
        break;
    case 4:
        traced(text("SELECT gpumap_count(%Q, (SELECT gpumap_keys(k) FROM probes))", map));
        check_batch(map, keys, "(SELECT gpumap_keys(k, rowid) FROM probes NOT INDEXED)", "probes");
        break;
    case 5:
        agree(traced(text("SELECT p.rowid, j.map_rowid FROM probes p CROSS JOIN gpumap_join(%Q, "
                          "'probes', 'k') j ON j.value = p.v ORDER BY 1, 2",
                          map)),
              text("SELECT p.rowid, t.rowid FROM probes q CROSS JOIN %s t ON t.k = q.k CROSS JOIN "
                   "probes p ON t.v = p.v ORDER BY 1, 2",
                   keys));
        break;
    case 6:
    case 7:
        traced(text("SELECT gpumap_count(%Q, 'probes', 'k')", map));
        check_bulk(map, keys, "probes");
        break;
    default:
        traced(with_table(sql, map));
        check_query(map, keys, sql);
    }
}

static void try_histories(int rounds, int choices_per_overruled) {
    static void (*const actions[])(void) = {
        write_plain,  write_plain, write_stored,   write_stored,   change_state,
        change_state, maintain,    move_bystander, write_from_map, query,
        query,        query,       query};
    tracing = getenv("GPUMAP_TEST_TRACE");
    for (int round = 0; round < scaled(rounds); round++) {
        seed_round(round);
        overrule_choices(choices_per_overruled);
        set_scene();
        for (int step = 0; step < 80; step++) {
            forget_text();
            context = text("step %d; to see it, add %d to GPUMAP_TEST_SEED and set "
                           "GPUMAP_TEST_TRACE",
                           step, round);
            if ((wal || (sqlite3_get_autocommit(db) && !bystander)) && !below(4))
                db = PICK(connections);
            PICK(actions)();
        }
        sqlite3_finalize(bystander);
        bystander = NULL;
        assert_int_equal(sqlite3_close(connections[db == connections[0]]), SQLITE_OK);
    }
}

TEST(random_histories) {
    try_histories(60, 0);
}

TEST(random_histories_with_choices_overruled) {
    try_histories(12, 2);
}

SUITE(CASE(random_histories), CASE(random_histories_with_choices_overruled))

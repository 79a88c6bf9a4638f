/* Failures, interrupts and limits at every point of a call; and how much a call reads and holds. */
#include <xxhash.h>

#include "gpumap.h"
#include "inject.h"
#include "support.h"

#define MB (1 << 20)

/* `before` runs unharmed on a new connection, in a transaction. */
typedef struct scenario {
    const char *before, *sql;
} scenario;

#define LOAD_S "SELECT gpumap_load('s');"
#define REWRITE "SELECT gpumap_config('rewrite', 'always')"
#define WARM_UP "SELECT count(*) FROM gpumap_semi('s', 'keys', 'k');"
/* It commits, so it first takes away what it added the last time. */
#define APPEND_AFTER(sql)                                                                          \
    "DELETE FROM keys WHERE rowid > 60; COMMIT;" sql                                               \
    "INSERT INTO keys(k, v) VALUES (4, 61), ('new', 62), (NULL, 63); BEGIN"
#define ASK_S "SELECT * FROM gpumap_join('s', '[1, 2, 3, 4, 5, 6]')"

static const scenario scenarios[] = {
    {"", "SELECT gpumap_count('m', 'probes', 'k')"},
    {"", "SELECT * FROM gpumap_find('m', 'probes', 'k')"},
    {"", "SELECT gpumap_equal('m', 'clustered', 'k')"},
    {"", "SELECT hex(gpumap_mask('m', 'seen', 'k'))"},
    {"", "SELECT * FROM gpumap_anti('m', 's', 'k')"},
    {"", "SELECT * FROM gpumap_semi('s', (SELECT gpumap_keys(k, v) FROM keys))"},
    {"", "SELECT * FROM m WHERE k MATCH '[1, 2.5, \"key \\u0033\"]' ORDER BY rowid"},
    {"", "SELECT * FROM m WHERE k IN (1, 2, 'key 3') ORDER BY rowid"},
    {"", "SELECT count(*) FROM m GROUP BY k"},
    {"", "SELECT * FROM gpumap_running('m', 'v', 'sum')"},
    {"", "SELECT * FROM gpumap_running('m', 'w', 'max')"},
    {"", "SELECT gpumap_contains('m', k) FROM s WHERE k = 2"},
    {"", "SELECT s.key FROM clustered c LEFT JOIN gpumap_semi('m', 'probes', 'k') s "
         "ON s.probe_rowid = c.k WHERE c.k < 5"},
    {"", "INSERT INTO probes SELECT key, 0 FROM gpumap_semi('m', 'probes', 'k') LIMIT 3"},
    {"", "CREATE VIRTUAL TABLE new USING gpumap(k TEXT, v, capacity=5)"},
    {LOAD_S, "REPLACE INTO s VALUES (2, 'new')"},
    {LOAD_S, "INSERT OR IGNORE INTO s VALUES (1, 0), (2, 0), (3, 0)"},
    {LOAD_S, "UPDATE s SET k = k + 1 WHERE k IN (2, 4)"},
    {LOAD_S "DELETE FROM s WHERE k = 2; INSERT INTO s VALUES (5, 5)", ASK_S},
    {REWRITE,
     "SELECT w, count(*), sum(v) FROM keys WHERE v IN (SELECT k FROM clustered) GROUP BY w"},
    {REWRITE,
     "SELECT k FROM probes p WHERE NOT EXISTS (SELECT 1 FROM keys WHERE k = p.k AND v > 3)"},
    {REWRITE, "SELECT k, v FROM keys EXCEPT SELECT k, v FROM probes"},
    {REWRITE, "SELECT v FROM keys WHERE v = 1 OR lower(k) IN (SELECT k || '' FROM probes)"},
    {REWRITE, "DELETE FROM probes WHERE k NOT IN (SELECT k FROM keys)"},
    /* Groups with all kinds of total, a top of groups and of rows, and groups that fail. */
    {REWRITE, "SELECT v % 7 AS g, count(DISTINCT k), avg(v / 3.0), max(k) FROM keys GROUP BY g "
              "HAVING g < ifnull(?, 5) ORDER BY 2 DESC LIMIT 3"},
    {REWRITE, "SELECT DISTINCT d FROM (SELECT date(v + 2460000, 'start of month') AS d FROM keys) "
              "WHERE d < date('now') ORDER BY 1"},
    {REWRITE, "SELECT k FROM many WHERE k <> 7 ORDER BY v DESC, k LIMIT 2"},
    {REWRITE, "SELECT v, count(*) FROM many GROUP BY v HAVING min(k) > 1 ORDER BY 2, 1 LIMIT 2"},
    {REWRITE, "SELECT v / 20, sum(v << 57) FROM keys GROUP BY 1 HAVING v / 20 = 9"},
    {"SELECT gpumap_config('rewrite', 'auto')",
     "SELECT count(*) FROM probes WHERE rowid IN (SELECT v FROM keys WHERE v % 2)"},
    /* A column is loaded, is read where it is resident, and has rows after it; and a map grows. */
    {REWRITE ";" WARM_UP, "SELECT * FROM gpumap_anti('s', 'keys', 'k')"},
    {REWRITE ";" WARM_UP WARM_UP,
     "SELECT k, count(*) FROM keys WHERE k NOT IN (SELECT k FROM clustered) GROUP BY k"},
    {REWRITE ";" APPEND_AFTER(WARM_UP WARM_UP), "SELECT * FROM gpumap_anti('s', 'keys', 'k')"},
    {APPEND_AFTER("SELECT gpumap_load('m');"), "SELECT * FROM gpumap_join('m', 'probes', 'k')"},
};

static void make_file(const char *mode) {
    run("PRAGMA page_size = 512; PRAGMA journal_mode = %s; CREATE TABLE marks(x)", mode);
    make_table("keys", "", 60, "iif(i % 3, i % 25, 'key ' || i)", "i");
    make_table("probes", "TEXT", 40, "iif(i % 3, i, 'key ' || i)", "zeroblob(i % 20 / 19 * 900)");
    make_table("many", "", 300, "i", "'v' || (i % 290)");
    run("CREATE TABLE indexed AS SELECT * FROM keys; CREATE INDEX by_v ON indexed(v)");
    run("ALTER TABLE keys ADD w DEFAULT 'word'; CREATE VIEW seen AS SELECT k FROM probes;"
        "CREATE TABLE clustered(k REAL PRIMARY KEY) WITHOUT ROWID;"
        "INSERT INTO clustered SELECT i / 2.0 FROM %s;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, w, content=keys);"
        "CREATE VIRTUAL TABLE s USING gpumap(k INTEGER, v); INSERT INTO s SELECT i * 2, i FROM %s",
        series(90), series(9));
}

/* It allocates nothing, as any allocation might be the one to fail. */
static int digest_rows(const char *sql, uint64_t *digest) {
    sqlite3_stmt *statement;
    *digest = 0;
    int code = gpumap_prepare(db, sql, -1, &statement, NULL);
    while (!code && sqlite3_step(statement) == SQLITE_ROW)
        for (int i = 0; !code && i < sqlite3_column_count(statement); i++) {
            bool is_null = sqlite3_column_type(statement, i) == SQLITE_NULL;
            const char *value = (const char *)sqlite3_column_text(statement, i);
            *digest = value ? XXH64(value, strlen(value), *digest) : *digest + 1;
            code = value || is_null ? SQLITE_OK : SQLITE_NOMEM;
        }
    int last = sqlite3_finalize(statement);
    return code ? code : last;
}

static const char *state_of_file(void) {
    return rows("SELECT * FROM s_rows; SELECT count(*) FROM probes; " ASK_S);
}

static void begin(const scenario *s) {
    reopen("test.db");
    run("SELECT gpumap_config('threads', 2), gpumap_config('rewrite', 'never');"
        "SELECT count(*) FROM marks; BEGIN; %s",
        s->before);
}

/* After an error, SQLite may have ended the transaction or kept it, but has done nothing by half.
 */
static void try_every_point(const scenario *s, fault planned, int stride) {
    uint64_t right, got;
    reopen("test.db");
    const char *committed = state_of_file();
    begin(s);
    const char *untouched = state_of_file();
    assert_int_equal(digest_rows(s->sql, &right), SQLITE_OK);
    const char *done = state_of_file();
    bool reached = true, interrupts = planned.interrupted;
    for (planned.at = 1 + (int64_t)below(stride); reached; planned.at += stride) {
        context = text("%s, with event %d failing at %lld", s->sql, planned.event, planned.at);
        close_database();
        int64_t held = usage.held, sqlite_held = sqlite3_memory_used();
        begin(s);
        planned.interrupted = interrupts ? db : NULL;
        inject(planned);
        int code = digest_rows(s->sql, &got);
        reached = withdraw();
        bool ours = !interrupts && planned.event != SQLITE_ALLOCATION && planned.event != READ;
        if (code && (!reached || (interrupts && code != SQLITE_INTERRUPT) ||
                     (ours && (code != SQLITE_ERROR || sqlite3_get_autocommit(db) ||
                               strncmp(sqlite3_errmsg(db), "gpumap:", 7) != 0))))
            fail_msg("%s\n  failed (%d): %s", context, code, sqlite3_errmsg(db));
        if (code && sqlite3_get_autocommit(db)) {
            expect_text(state_of_file(), committed, "after a rollback");
            run("BEGIN; %s", s->before);
        }
        if (code) {
            expect_text(state_of_file(), untouched, "after an error");
            if (digest_rows(s->sql, &got))
                fail_msg("%s\n  failed again: %s", context, sqlite3_errmsg(db));
        }
        if (got != right)
            fail_msg("%s\n  gave a wrong answer%s", context, code ? " the next time" : "");
        expect_text(state_of_file(), done, "after success");
        close_database();
        if (usage.held != held || sqlite3_memory_used() != sqlite_held)
            fail_msg("%s\n  leaked", context);
    }
}

static void try_scenarios(fault planned, int stride) {
    make_file("DELETE");
    EACH (s, scenarios)
        try_every_point(s, planned, stride);
}

/* With GPUMAP_TEST_SCALE above 1, every point is tried. Otherwise they are sampled where there are
 * thousands, and on a GPU, which takes longer over each. */
static int sampling(int stride) {
    return scaled(1) > 1 ? 1 : on_gpu() ? stride * 5 : stride * 2 / scaled(2);
}

TEST(each_of_its_own_allocations) {
    try_scenarios((fault){OWN_ALLOCATION}, sampling(1));
}

TEST(all_of_its_own_allocations_from_one_on) {
    try_scenarios((fault){OWN_ALLOCATION, .lasting = true}, sampling(1));
}

TEST(each_allocation_of_sqlite) {
    try_scenarios((fault){SQLITE_ALLOCATION}, sampling(7));
}

TEST(each_read) {
    try_scenarios((fault){READ}, sampling(1));
}

TEST(each_read_of_a_wal_or_journal) {
    make_file("WAL");
    /* With a connection open, whatever was cached would look like a leak. */
    run("SELECT gpumap_config('cache_limit', 0)");
    sqlite3 *keeper = db;
    db = NULL;
    try_every_point(scenarios, (fault){READ}, sampling(1));
    assert_int_equal(sqlite3_close(keeper), SQLITE_OK);
    start_afresh();
    make_file("DELETE");
    try_every_point(&(scenario){"INSERT INTO marks VALUES (1)", scenarios->sql}, (fault){READ},
                    sampling(1));
}

TEST(each_back_end_call) {
    try_scenarios((fault){BACKEND_CALL}, sampling(1));
}

TEST(an_interrupt_at_each_back_end_call) {
    try_scenarios((fault){BACKEND_CALL, .interrupted = db}, sampling(1));
}

/* ---- Whole queries ---- */

#define KEYS_AND_MANY "FROM keys a JOIN many b ON b.k = a.v"

/* Between them they take each step of an execution. */
static const char *const whole_queries[] = {
    "SELECT a.k, b.v, c.v FROM keys a JOIN keys c ON c.k = a.k LEFT JOIN many b ON b.k = a.v AND "
    "b.k > c.v ORDER BY 2 DESC LIMIT 9",
    "SELECT b.k, b.v, count(DISTINCT a.k), sum(c.k) " KEYS_AND_MANY
    ", clustered c WHERE c.k < 2 GROUP BY 1, 2 HAVING max(a.v) > 3 ORDER BY 3, 1",
    "SELECT b.v, (SELECT count(*) FROM keys o WHERE o.v < b.k), (SELECT max(v) FROM keys o WHERE "
    "o.k = a.k) " KEYS_AND_MANY " WHERE a.v NOT IN (SELECT k FROM seen WHERE k > a.k) AND a.v > "
    "(SELECT min(k) FROM many) ORDER BY 1",
    "WITH t AS (SELECT k, sum(v) AS s FROM keys GROUP BY 1) SELECT DISTINCT x.s FROM t x JOIN t y "
    "ON y.s > x.s UNION SELECT b.v " KEYS_AND_MANY " WHERE printf('%d', a.v) < date('now')",
    "SELECT a.k, group_concat(b.v) " KEYS_AND_MANY
    " JOIN json_each('[1, 2, 4]') j ON j.value = a.k GROUP BY 1",
    "SELECT k, lag(k || v, 1, 'none') OVER (ORDER BY v), sum(v / 4.0) OVER (PARTITION BY v % 2 "
    "ORDER BY k), min(k) OVER (ORDER BY v ROWS 2 PRECEDING) FROM keys",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3) SELECT i, b.v, "
    "max(a.k), (SELECT o.k FROM keys o WHERE o.v > i ORDER BY 1 LIMIT 1, 1) " KEYS_AND_MANY
    " JOIN n ON (i, 0) < (a.k, 1) GROUP BY 1 ORDER BY 3",
    "INSERT INTO probes SELECT b.v, a.k " KEYS_AND_MANY " JOIN clustered c ON c.k = a.v",
    "DELETE FROM probes WHERE (SELECT count(*) FROM keys WHERE v < probes.rowid AND date(v) < "
    "date('now')) > 9",
    "UPDATE probes SET v = b.v FROM many b WHERE b.k / 2 = probes.rowid RETURNING v",
    "UPDATE probes SET v = (SELECT max(k) FROM indexed WHERE v = probes.rowid) RETURNING v",
};

static int notice_giving_way(unsigned kind, void *gave_way, void *statement, void *unused) {
    (void)kind, (void)unused;
    const char *sql = sqlite3_sql(statement);
    *(bool *)gave_way |= sql && strstr(sql, "/* left to SQLite */");
    return 0;
}

static uint64_t digest_of_whole_query(const char *sql) {
    bool gave_way = false;
    uint64_t digest;
    assert_true(strstr(rewritten(sql), "gpumap_answer_") || strstr(rewritten(sql), "gpumap_keep("));
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, notice_giving_way, &gave_way);
    assert_int_equal(digest_rows(sql, &digest), SQLITE_OK);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    if (gave_way)
        fail_msg("%s\n  was left to SQLite", sql);
    return digest;
}

TEST(faults_in_whole_queries) {
    const int points = scaled(on_gpu() ? 4 : 12); /* of the thousands that a query has */
    const fault *const faults[] = {
        &(fault){OWN_ALLOCATION},    &(fault){OWN_ALLOCATION, .lasting = true},
        &(fault){SQLITE_ALLOCATION}, &(fault){READ},
        &(fault){BACKEND_CALL},      &(fault){BACKEND_CALL, .interrupted = db}};
    make_file("DELETE");
    EACH (sql, whole_queries)
        EACH (planned, faults) {
            const scenario s = {REWRITE, *sql};
            begin(&s);
            inject((fault){(*planned)->event});
            digest_of_whole_query(*sql);
            withdraw();
            try_every_point(&s, **planned, 1 + (int)(usage.events / points));
        }
}

/* With too little memory at any step, SQLite does the work. */
TEST(whole_queries_under_each_memory_limit) {
    make_file("DELETE");
    EACH (sql, whole_queries) {
        uint64_t right, got;
        begin(&(scenario){"SAVEPOINT start"});
        assert_int_equal(digest_rows(*sql, &right), SQLITE_OK);
        const char *done = rows("SELECT * FROM probes; ROLLBACK TO start");
        run(REWRITE);
        assert_int_equal(digest_of_whole_query(*sql), right);
        for (int limit = 1000; limit < 30 * MB; limit += limit / (scaled(1) > 1 ? 20 : 1)) {
            run("ROLLBACK TO start; SELECT gpumap_config('memory_limit', %d)", limit);
            assert_int_equal(digest_rows(*sql, &got), SQLITE_OK);
            assert_int_equal(got, right);
            gives(done, "SELECT * FROM probes");
        }
    }
}

/* ---- Large tables ---- */

/* `big` is about 40 MB. */
static void make_large_file(void) {
    make_table("big", "", 200000, "scramble(i)", "zeroblob(180)");
    make_table("few", "", 1000, "scramble(i * 2)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=big);"
        "CREATE VIRTUAL TABLE f USING gpumap(k, content=few); CREATE VIEW seen AS SELECT k FROM "
        "big;"
        "SELECT gpumap_config('threads', 2), gpumap_load('f')");
}

TEST(an_interrupt_stops_a_long_call) {
    static const char *const calls[] = {
        "SELECT gpumap_load('m')",
        "SELECT gpumap_count('f', 'big', 'k')",
        "SELECT gpumap_count('f', 'seen', 'k')",
        "SELECT count(*) FROM gpumap_semi('f', 'big', 'k')",
    };
    make_large_file();
    EACH (call, calls) {
        inject((fault){READ, 5, .interrupted = db});
        fails_with(SQLITE_INTERRUPT, "%s", *call);
        assert_true(withdraw());
        assert_in_range(usage.bytes_read_late, 0, 8 * MB);
    }
    gives("1000", "SELECT gpumap_count('m', 'few', 'k')");
}

static const char *const large_reports[] = {
    "SELECT k % 5000, count(*), total(k % 64 / 4.0) FROM big GROUP BY 1 ORDER BY 3 LIMIT 9",
    "SELECT count(DISTINCT k) FROM big",
    "SELECT k FROM big ORDER BY k % 1000, k LIMIT 9",
    "SELECT max(n) FROM (SELECT sum(k % 9) OVER (PARTITION BY k % 1000 ORDER BY k) AS n FROM big)",
    "SELECT f.v % 7, count(*), max(b.k) FROM big b JOIN few f ON f.rowid = b.k % 999 JOIN few g ON "
    "g.rowid = f.v GROUP BY 1",
};

/* With too little memory SQLite does the work, and an interrupt is never such a reason. */
TEST(a_report_obeys_interrupts_and_the_memory_limit) {
    make_large_file();
    run("DELETE FROM big WHERE rowid > 100000; SELECT gpumap_config('cache_limit', 0);" REWRITE);
    EACH (sql, large_reports) {
        uint64_t right, got;
        context = *sql;
        run("SELECT gpumap_config('memory_limit', 1 << 30)");
        assert_int_equal(digest_rows(*sql, &right), SQLITE_OK);
        inject((fault){READ, 8, .interrupted = db});
        assert_int_equal(digest_rows(*sql, &got), SQLITE_INTERRUPT);
        assert_true(withdraw());
        assert_in_range(usage.bytes_read_late, 0, 8 * MB);
        const int growth = scaled(1) > 1 ? 2 : 12;
        for (int limit = 20000; limit < 30 * MB; limit *= growth) {
            run("SELECT gpumap_config('memory_limit', %d)", limit);
            assert_int_equal(digest_rows(*sql, &got), SQLITE_OK);
            assert_int_equal(got, right);
        }
    }
}

TEST(faults_among_several_workers) {
    static const event events[] = {OWN_ALLOCATION, READ, BACKEND_CALL, THREAD_START};
    const char *sql = "SELECT count(*) FROM gpumap_join('m', 'big', 'k')", *result;
    make_large_file();
    run("DELETE FROM big WHERE rowid > 40000; SELECT gpumap_config('threads', 4)");
    EACH (e, events) {
        run("SELECT gpumap_unload('m')");
        inject((fault){*e});
        gives("40000", sql);
        int64_t events_in_all = usage.events;
        for (int round = 0; round < scaled(10); round++) {
            run("SELECT gpumap_unload('m')");
            inject((fault){*e, 1 + (int64_t)below(events_in_all)});
            int code = attempt(sql, &result);
            withdraw();
            if (!code || *e == THREAD_START)
                assert_string_equal(result, "40000");
            gives("40000", sql);
        }
    }
}

static int64_t bytes_read_by(const char *sql, const char *answer) {
    inject((fault){0});
    gives(answer, "%s", sql);
    return usage.bytes_read;
}

TEST(it_reads_no_more_than_it_needs) {
    make_large_file();
    run("SELECT gpumap_config('cache_limit', 0)");
    int64_t whole = bytes_read_by("SELECT gpumap_count('f', 'big', 'k')", "1000");
    assert_in_range(whole, 36 * MB, 48 * MB);
    assert_in_range(bytes_read_by("SELECT gpumap_any('f', 'big', 'k')", "1"), 0, whole / 4);
    assert_in_range(bytes_read_by("SELECT gpumap_none('f', 'big', 'k')", "0"), 0, whole / 4);
    assert_in_range(bytes_read_by("SELECT gpumap_all('f', 'big', 'k')", "0"), 0, whole / 4);
    assert_in_range(
        bytes_read_by("SELECT probe_rowid FROM gpumap_semi('f', 'big', 'k') LIMIT 1", "2"), 0,
        whole / 4);
    assert_in_range(
        bytes_read_by("SELECT count(key) FROM few LEFT JOIN gpumap_semi('f', 'big', 'k')"
                      " ON probe_rowid = v",
                      "500"),
        0, whole * 3 / 2);
    run("CREATE INDEX narrow ON big(k)");
    assert_in_range(bytes_read_by("SELECT gpumap_count('f', 'big', 'k')", "1000"), 0, whole / 4);
    reopen("test.db");
    assert_in_range(bytes_read_by("SELECT count(*) FROM m WHERE k = scramble(7)", "1"), 0, MB);
}

TEST(work_and_memory_grow_with_the_rows) {
    int64_t read[2], held[2];
    for (int large = 0; large < 2; large++) {
        int count = large ? 300000 : 30000;
        start_afresh();
        make_table("t", "", count, "iif(i % 2, 7, 'key ' || i)", "i");
        run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)");
        read[large] = bytes_read_by("SELECT count(*) FROM gpumap_find('m', 't', 'k');"
                                    "SELECT count(*) FROM gpumap_running('m', 'v', 'sum')",
                                    text("%d %d", count, count));
        held[large] = usage.most_held;
    }
    assert_in_range(read[1], read[0], read[0] * 12);
    assert_in_range(held[1], held[0], held[0] * 12);
}

TEST(all_memory_comes_back_when_the_last_connection_closes) {
    make_file("WAL");
    close_database();
    int64_t held = usage.held;
    sqlite3 *last = open_database(":memory:");
    db = open_database("test.db");
    run(REWRITE "; SELECT gpumap_load('m');" WARM_UP WARM_UP);
    gives("'column' 'map'", "SELECT DISTINCT kind FROM gpumap_cache ORDER BY 1");
    close_database();
    db = last;
    assert_true(number("SELECT count(*) FROM gpumap_cache") > 0);
    close_database();
    assert_int_equal(usage.held, held);
}

TEST(a_memory_limit_gives_the_bytes_needed) {
    const char *setting = on_gpu() ? "gpu_memory_limit" : "memory_limit", *result;
    const char *sql = "SELECT count(*) FROM gpumap_join('m', 't', 'k')";
    make_table("t", "", 20000, "'key ' || (i / 2)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=t); BEGIN");
    int64_t limit = 1000;
    for (;; limit += limit / 2) {
        run("SELECT gpumap_config(%Q, %lld)", setting, limit);
        if (!attempt(sql, &result))
            break;
        refuses(setting, sql);
        assert_non_null(strstr(result, "bytes"));
        fails_with(SQLITE_ERROR, sql);
    }
    assert_string_equal(result, "39998");
    assert_in_range(limit, 100000, 64 * MB);
}

/* The rows come in blocks of a few hundred KB, and all are found before the first is written. */
TEST(small_blocks_leave_half_of_what_is_free) {
    const char *sql = "INSERT INTO big SELECT k, v FROM big WHERE rowid IN (SELECT k FROM ids)";
    make_table("big", "", 30000, "i", "zeroblob(1000)");
    make_table("ids", "", 30000, "i", "i");
    run(REWRITE ", gpumap_config('device', 'cpu'), gpumap_config('threads', 2)");
    for (int is_scarce = 0; is_scarce < 2; is_scarce++) {
        uint64_t digest;
        pretend_free_bytes((uint64_t)(is_scarce ? 32 : 512) * MB);
        run("BEGIN");
        inject((fault){0});
        int64_t before = usage.held;
        int code = digest_rows(sql, &digest);
        pretend_free_bytes(0);
        assert_int_equal(code, SQLITE_OK);
        assert_in_range(usage.most_held - before, is_scarce ? 0 : 28 * MB,
                        is_scarce ? 18 * MB : 256 * MB);
        gives("60000", "SELECT count(*) FROM big; ROLLBACK");
    }
}

TEST(a_map_too_large_for_the_gpu_moves_to_the_cpu) {
    make_large_file();
    run("SELECT gpumap_config('device', 'auto'), gpumap_config('gpu_memory_limit', 100000)");
    gives("200000", "SELECT gpumap_count('m', 'big', 'k')");
    assert_string_equal(stat_of("m", "device"), "'cpu'");
}

/* Once CUDA has started, `auto` sends work of this size to a GPU if there is one. */
static void make_file_for_auto(void) {
    make_large_file();
    run("SELECT gpumap_config('device', 'auto'); SELECT * FROM gpumap_devices");
}

TEST(a_failed_gpu_hands_over_to_the_cpu) {
    static const struct {
        const char *sql, *answer;
    } calls[] = {{"SELECT gpumap_count('m', 'big', 'k')", "200000"},
                 {"SELECT count(*) FROM gpumap_join('m', 'few', 'k')", "1000"},
                 {"SELECT count(*) FROM (SELECT k FROM m GROUP BY k)", "200000"}};
    make_file_for_auto();
    EACH (call, calls)
        for (int built = 0; built < 2; built++) {
            run(built ? "SELECT gpumap_unload('m'), gpumap_config('device', %Q), gpumap_load('m'), "
                        "gpumap_config('device', 'auto')"
                      : "SELECT gpumap_unload('m')",
                on_gpu() ? "gpu" : "cpu");
            inject((fault){BACKEND_CALL, 1, .lasting = true, .on_gpu = true});
            gives(call->answer, "%s", call->sql);
            assert_true(withdraw() || !on_gpu());
            assert_string_equal(stat_of("m", "device"), "'cpu'");
        }
}

TEST(a_resident_probe_too_large_for_the_gpu_stays_on_the_cpu) {
    make_file_for_auto();
    run("CREATE VIRTUAL TABLE host USING gpumap(k, content=big, device=cpu);"
        "SELECT gpumap_unload('f'), gpumap_config('device', %Q), gpumap_load('f');"
        "SELECT gpumap_config('device', 'auto'), gpumap_config('gpu_memory_limit', 500000)",
        on_gpu() ? "gpu" : "cpu");
    gives("1000", "SELECT gpumap_count('f', 'host', 'k')");
}

SUITE(CASE(each_of_its_own_allocations), CASE(all_of_its_own_allocations_from_one_on),
      CASE(each_allocation_of_sqlite), CASE(each_read), CASE(each_read_of_a_wal_or_journal),
      CASE(each_back_end_call), CASE(an_interrupt_at_each_back_end_call),
      CASE(faults_in_whole_queries), CASE(whole_queries_under_each_memory_limit),
      CASE(an_interrupt_stops_a_long_call), CASE(a_report_obeys_interrupts_and_the_memory_limit),
      CASE(faults_among_several_workers), CASE(it_reads_no_more_than_it_needs),
      CASE(work_and_memory_grow_with_the_rows),
      CASE(all_memory_comes_back_when_the_last_connection_closes),
      CASE(a_memory_limit_gives_the_bytes_needed), CASE(small_blocks_leave_half_of_what_is_free),
      CASE(a_map_too_large_for_the_gpu_moves_to_the_cpu), CASE(a_failed_gpu_hands_over_to_the_cpu),
      CASE(a_resident_probe_too_large_for_the_gpu_stays_on_the_cpu))

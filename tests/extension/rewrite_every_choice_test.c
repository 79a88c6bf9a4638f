/*
 * Each choice by cost that the sources name is taken both ways, by work that is compared with
 * SQLite.
 *
 * A piece of work is first run as cost would have it. Then for each way that no work has taken yet,
 * of a choice that it met, it is run again with that way forced; and so on, for the choices that
 * this brings it to. If a new choice is never met, add a statement that comes to it.
 */
#include <glob.h>
#include <stdio.h>

#include "gpu/choice.h"
#include "statements/shop.h"

enum { MOST_CHOICES = 512, LONGEST_NAME = 80, MOST_FORCED = 4, LOW = 1, HIGH = 2 };

/* Workers make choices too, so `ways` and `was_met` are written through atomics. */
static struct choice {
    char name[LONGEST_NAME];
    bool is_excused; /* as only other hardware or the engine's suites come to it */
    bool was_met;    /* by the present run */
    int ways;        /* that have been taken */
    int forced;      /* the way that it must go, or 0 */
} choices[MOST_CHOICES];
static int choice_count;

static struct choice *choice_named(const char *name) {
    for (int i = 0; i < choice_count; i++)
        if (!strcmp(choices[i].name, name))
            return &choices[i];
    return NULL;
}

/* ---- The names in the sources ---- */

/* Besides those that name the GPU or are in its back end. The test fails if it meets one of these.
 */
static bool is_out_of_reach(const char *name) {
    static const char *const names[] = {"listing groups on the host", "a staged copy"};
    EACH (each, names)
        if (!strcmp(*each, name))
            return true;
    return false;
}

/* Without it, short records have no decoder of their own. */
static bool has_avx2(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

/* Takes the literals in a call's first argument. */
static void list_names(const char *argument, const char *path) {
    while (*(argument += strcspn(argument, "\",;")) == '"') {
        const int size = (int)strcspn(++argument, "\"");
        const char *name = text("%.*s", size, argument);
        assert_true(size < LONGEST_NAME && choice_count < MOST_CHOICES);
        if (!choice_named(name)) {
            memcpy(choices[choice_count].name, name, size);
            choices[choice_count++].is_excused =
                strstr(path, "gpu/cuda/") || strstr(name, "GPU") || is_out_of_reach(name) ||
                (strstr(path, "gpu/host/reading.h") && !has_avx2());
        }
        argument += size + 1;
    }
}

static void list_choices(void) {
    static const char *const calls[] = {"gm_choose(", "gm_choose_size(", "gm_prefers("};
    static char source[1 << 20];
    const char *fixtures = getenv("GPUMAP_FIXTURES");
    glob_t found;
    assert_non_null(fixtures);
    assert_int_equal(
        glob(text("%s/../../{ext,gpu}/{,*/}*.{c,h,cu,cuh}", fixtures), GLOB_BRACE, NULL, &found),
        0);
    for (char **path = found.gl_pathv; *path; path++) {
        FILE *file = fopen(*path, "r");
        assert_non_null(file);
        source[fread(source, 1, sizeof source - 1, file)] = 0;
        assert_int_equal(fclose(file), 0);
        EACH (call, calls)
            for (const char *at = source; (at = strstr(at, *call));)
                list_names(at += strlen(*call), *path);
    }
    globfree(&found);
}

/* ---- Taking them ---- */

static uint64_t choose(const char *name, uint64_t by_cost, uint64_t most) {
    struct choice *choice = choice_named(name);
    if (!choice)
        abort();
    const uint64_t chosen = choice->forced == LOW                ? 0
                            : choice->forced == HIGH && !by_cost ? most
                                                                 : by_cost;
    __atomic_store_n(&choice->was_met, true, __ATOMIC_RELAXED);
    __atomic_or_fetch(&choice->ways, !most ? 0 : chosen ? HIGH : LOW, __ATOMIC_RELAXED);
    return chosen;
}

/* `setting` is that of rewrite. In the SQL, an @ stands for `ours` and for `plain`; with neither,
 * it is rewritten. `before` is run first, and `between` before each run. */
typedef struct work {
    const char *setting, *sql, *ours, *plain, *before, *between;
    const char *preferred[5]; /* choices that it forces, each after a + or a - for the way */
} work;

/* Writes to a table that no statement reads, and gives 0. */
static void write_elsewhere(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count, (void)values;
    sqlite3_result_int(call, sqlite3_exec(db, "INSERT INTO other VALUES (1)", NULL, NULL, NULL));
}

/* It starts with nothing cached, and later runs find what the earlier have left. */
static void compare(const work *w) {
    enum { RUNS = 3 };
    reopen("test.db");
    sqlite3_create_function(db, "write_elsewhere", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                            write_elsewhere, NULL, NULL);
    run("PRAGMA journal_mode = MEMORY; SELECT gpumap_config('rewrite', %Q), "
        "gpumap_config('threads', 2), gpumap_config('device', 'cpu')",
        w->setting);
    gm_overrule = choose;
    run("%s", w->before ? w->before : "");
    for (int i = 0; i < RUNS; i++) {
        run("%s", w->between ? w->between : "");
        if (w->ours)
            agree(with_table(w->sql, w->ours), with_table(w->sql, w->plain));
        else
            agree(rewritten(w->sql), w->sql);
    }
    gm_overrule = NULL;
    forget_text();
}

static void explore(const work *w, int forced_count) {
    bool was_met[MOST_CHOICES] = {0};
    for (int i = 0; i < choice_count; i++)
        choices[i].was_met = false;
    compare(w);
    for (int i = 0; i < choice_count; i++)
        was_met[i] = choices[i].was_met && !choices[i].forced;
    for (int i = 0; i < choice_count && forced_count < MOST_FORCED; i++)
        for (int way = LOW; way <= HIGH && was_met[i]; way++)
            if (!(choices[i].ways & way)) {
                choices[i].forced = way;
                explore(w, forced_count + 1);
                choices[i].forced = 0;
            }
}

/* ---- The work ---- */

static void make_tables(void) {
    run("PRAGMA page_size = 512; BEGIN;"
        "CREATE TABLE t(k INTEGER, g INTEGER, r REAL, s TEXT, far INTEGER, note TEXT);"
        "INSERT INTO t SELECT i, i %% 7, i / 4.0, printf('%%.*c%%d', 40, 's', i %% 90), "
        "scramble(i),"
        " iif(i %% 200, 'n', zeroblob(600)) FROM %s;"
        "CREATE TABLE keys(id INTEGER PRIMARY KEY, k INTEGER, even INTEGER, far INTEGER, s TEXT);"
        "INSERT INTO keys SELECT k, k, k * 1000003, far, s FROM t WHERE k %% 3;"
        "CREATE TABLE indexed AS SELECT * FROM t; CREATE INDEX by_k ON indexed(k);"
        "CREATE INDEX by_g ON indexed(g); CREATE TABLE other(x);"
        "CREATE VIEW some AS SELECT k, g FROM indexed WHERE k < 300;"
        "CREATE VIRTUAL TABLE m USING gpumap(far, s, content=keys);"
        "CREATE VIRTUAL TABLE texts USING gpumap(s, k, content=t);"
        "CREATE VIRTUAL TABLE of_indexed USING gpumap(k, g, content=indexed);"
        "CREATE VIRTUAL TABLE of_view USING gpumap(k, g, content=some);"
        "CREATE TABLE twin(k INTEGER UNIQUE); INSERT INTO twin SELECT k FROM keys;"
        "CREATE VIRTUAL TABLE stored USING gpumap(k INTEGER); INSERT INTO stored SELECT k FROM "
        "twin;"
        "CREATE TABLE growing(k); INSERT INTO growing SELECT k FROM keys; CREATE TABLE large AS "
        "SELECT i AS k, scramble(i) AS far, i / 4.0 AS r FROM %s; COMMIT",
        series(600), series(3000));
}

#define COUNT_WHERE "SELECT count(*), sum(k) FROM t WHERE "
#define AS_IF_LARGE                                                                                \
    "-SQLite for a statement with few rows", "-SQLite for a whole arm", "-SQLite for tiny tables"
#define AFTER_A_WRITE .before = "BEGIN; UPDATE t SET g = g + 1; UPDATE keys SET s = s || 1"
#define JOINED "SELECT count(*), max(o.s) FROM t CROSS JOIN @ o ON o.far = t.far"

static const work works[] = {
    {"always", "SELECT g, count(*), sum(r), max(upper(s)) FROM t WHERE g < 6 GROUP BY g"},
    {"always", "SELECT k % 200, sum(g) FROM t GROUP BY 1 HAVING sum(g) > 8"},
    {"always", "SELECT k, note FROM t ORDER BY far LIMIT 3"},
    {"always", COUNT_WHERE "k IN (SELECT k FROM keys)"},
    {"always", COUNT_WHERE "k * 1000003 IN (SELECT even FROM keys)"},
    {"always", COUNT_WHERE "far IN (SELECT far FROM keys)"},
    {"always", COUNT_WHERE "s IN (SELECT s FROM keys WHERE k < 50)"},
    {"always", COUNT_WHERE "(k, far) IN (SELECT k, k FROM keys UNION SELECT k, far FROM keys)"},
    {"always", COUNT_WHERE "EXISTS (SELECT 1 FROM indexed i WHERE i.k = t.k AND i.g = t.g)"},
    {"always", COUNT_WHERE "k IN (SELECT k FROM indexed)"},
    {"always", COUNT_WHERE "g = 1 OR EXISTS (SELECT 1 FROM keys WHERE id = t.k)"},
    {"always",
     COUNT_WHERE "EXISTS (SELECT 1 FROM keys a, keys b WHERE a.k = t.k AND b.id = a.k + 1)",
     .preferred = {"-a query whole"}},
    {"always", "SELECT keys.s, sum(t.r), max(i.s) FROM t JOIN keys ON keys.id = t.k JOIN indexed i "
               "ON i.rowid = keys.k GROUP BY keys.id ORDER BY keys.id"},
    {"always", "SELECT count(*), sum(a.r), max(b.s), max(c.s) FROM t a JOIN t b ON a.k = b.g JOIN "
               "keys c ON c.id = b.k"},
    {"always", "SELECT t.k, keys.s FROM t JOIN keys ON id = t.k WHERE keys.far % 9 = 0"},
    {"always", "SELECT s FROM t EXCEPT SELECT s FROM keys WHERE k < 50"},
    {"always", COUNT_WHERE "k IN (SELECT k FROM keys)",
     .before = "BEGIN; INSERT INTO other VALUES (1)"},
    {"always", "SELECT keys.id, keys.s, sum(t.r), max(i.g) FROM t JOIN keys ON keys.id = t.k "
               "JOIN twin ON twin.k = keys.k JOIN indexed i ON i.k = t.k "
               "WHERE keys.even < 9e7 GROUP BY 1 ORDER BY 1"},
    {"always", "SELECT count(*), sum(a.r), max(b.s) FROM t a JOIN t b ON a.k / 4 = b.k / 4 "
               "WHERE a.r < (SELECT avg(r) FROM indexed i WHERE i.g = a.g)"},
    {"always",
     "SELECT sum(i.r), max(keys.s) FROM keys JOIN indexed i ON i.k = keys.k WHERE id < 40",
     .preferred = {"+a search for a few keys"}},
    {"auto", "SELECT keys.s, sum(t.r) FROM t JOIN keys ON id = t.k GROUP BY 1 ORDER BY 2, 1",
     .preferred = {AS_IF_LARGE}},
    {"always", "SELECT keys.s, sum(t.r) FROM t JOIN keys ON id = t.k GROUP BY 1 ORDER BY 1",
     .preferred = {"+a look at keys of text", "-the table that streams"}},
    {"always", "SELECT b.id, b.s, sum(t.r) FROM t JOIN keys a ON a.id = t.k JOIN keys b ON b.id = "
               "a.k / 9 GROUP BY 1, 2"},
    {"always", "SELECT sum(t.r), max(i.s) FROM t JOIN keys ON id = t.k AND even < 9e7 LEFT JOIN "
               "indexed i ON i.k = t.k"},
    {"always", COUNT_WHERE "s < note", .preferred = {"+working out each code once"}},
    {"always", "SELECT id, (SELECT count(*) FROM indexed WHERE g = id) FROM keys",
     .before = "SELECT gpumap_promise('the trace')"},
    {"always", "SELECT sum(r) FROM t WHERE EXISTS (SELECT 1 FROM keys WHERE s = t.s AND k < t.k)"},
    {"auto", COUNT_WHERE "k IN (SELECT k FROM keys)"},
    {"auto", "SELECT sum(r) FROM indexed WHERE k < 50",
     .preferred = {AS_IF_LARGE, "-SQLite's search of the inner side"}},
    {"auto", "SELECT g, sum(r) FROM t GROUP BY g", AFTER_A_WRITE,
     .preferred = {AS_IF_LARGE, "-SQLite's search of the inner side"}},
    {"auto", "SELECT g, count(*) FROM indexed GROUP BY g ORDER BY 2, 1",
     .preferred = {AS_IF_LARGE}},
    {"auto", "SELECT k IN (SELECT id FROM keys) FROM t", .preferred = {AS_IF_LARGE}},
    {"auto", "SELECT sum(k IN (SELECT id FROM keys)) FROM t", .preferred = {AS_IF_LARGE}},
    {"auto", "SELECT max(printf('%d', a.far)), max(hex(a.k)), max(hex(a.r)) FROM large a",
     .preferred = {AS_IF_LARGE, "-SQLite's search of the inner side"}},
    {"auto", "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 40) "
             "SELECT count(*) FROM n JOIN keys ON id = i"},
    {"auto", "SELECT sum(r) FROM t", .between = "SELECT gpumap_took('SELECT sum(r) FROM t', 0, 0)"},
    {"always", "SELECT k % 50, sum(r) FROM t GROUP BY 1",
     .preferred = {"-the pages in a chunk", "-a table of groups that has been used"}},
    {"always", COUNT_WHERE "far IN (SELECT far FROM keys)",
     .preferred = {"-a key set", "+a Bloom filter"}},
    {"always", "SELECT count(*) FROM t WHERE far IN (SELECT far FROM keys)",
     .preferred = {"-a key set", "-an encoded column"}},
    {"always", COUNT_WHERE "k IN (SELECT k FROM growing)",
     .between = "INSERT INTO growing SELECT 3 * count(*) % 600 FROM growing"},
    {"always", COUNT_WHERE "k IN (SELECT k FROM keys)", .before = "PRAGMA journal_mode = WAL",
     .between = "INSERT INTO other VALUES (1); PRAGMA wal_checkpoint"},
    {"never", JOINED, "m", "keys"},
    {"never", JOINED, "m", "keys", AFTER_A_WRITE},
    {"never", "SELECT k FROM @ ORDER BY s, rowid", "texts", "t",
     .preferred = {"+cuts in work too short for threads", "-a round of radix sort"}},
    {"never", "SELECT @", "gpumap_count('stored', 'some', 'k')",
     "count(*) FROM some JOIN twin USING (k)",
     .preferred = {"+a trial of SQL for a view", "+a trial of a view's first leaf"}},
    {"never",
     "SELECT sum((SELECT o.g FROM @ o WHERE o.k = t.k + write_elsewhere(t.k))) FROM t WHERE k < 9",
     "of_view", "some", "BEGIN"},
    {"never", "SELECT k FROM @ ORDER BY s, rowid", "texts", "t"},
    {"never", "SELECT g FROM @ ORDER BY k, rowid", "of_indexed", "indexed",
     "SELECT gpumap_load('of_indexed')"},
    {"never", "SELECT sum(o.g) FROM t CROSS JOIN @ o ON o.k = t.k", "of_indexed", "indexed"},
    {"never", "SELECT sum(o.k) FROM keys CROSS JOIN @ o ON o.g = keys.k WHERE id < 9", "of_indexed",
     "indexed"},
    {"never", "SELECT count(*) FROM @", "gpumap_semi('m', 't', 'far')",
     "t WHERE far IN (SELECT far FROM keys)"},
    {"never", "SELECT @", "gpumap_count('m', 't', 'far')", "count(*) FROM t JOIN keys USING (far)"},
    {"never", "SELECT @", "gpumap_count('stored', 'some', 'k')",
     "count(*) FROM some JOIN twin USING (k)"},
    {"never", "SELECT count(*), sum(@",
     "value) FROM gpumap_join('texts', 'keys', 's') WHERE probe_rowid < 9",
     "t.k) FROM keys JOIN t USING (s) WHERE id < 9"},
    {"never", "SELECT count(*) FROM keys CROSS JOIN @ = keys.k WHERE id < 9",
     "gpumap_semi('stored', 't', 'k') o ON o.key", "twin o ON o.k"},
    {"never", "SELECT count(*) FROM keys CROSS JOIN @ o ON o.k = keys.k WHERE id < 9", "q", "some",
     "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT * FROM some)"},
    {"never",
     "BEGIN; DELETE FROM @ WHERE k = 4; SELECT count(*) FROM t CROSS JOIN @ USING (k); ROLLBACK",
     "stored", "twin", "SELECT gpumap_load('stored')"},
};

TEST(each_choice_is_taken_both_ways) {
    list_choices();
    make_tables();
    EACH (w, works) {
        for (const char *const *name = w->preferred; *name; name++) {
            struct choice *choice = choice_named(*name + 1);
            assert_non_null(choice);
            choice->forced = **name == '+' ? HIGH : LOW;
        }
        explore(w, 0);
        EACH (choice, choices)
            choice->forced = 0;
    }
    int missed = 0;
    for (const struct choice *choice = choices; choice < choices + choice_count; choice++)
        if (choice->ways != (LOW | HIGH) && !choice->is_excused) {
            print_error("\"%s\" is %s\n", choice->name,
                        choice->ways ? "taken only one way" : "never met");
            missed++;
        } else if (choice->ways && is_out_of_reach(choice->name)) {
            print_error("\"%s\" is no longer out of reach\n", choice->name);
            missed++;
        }
    assert_int_equal(missed, 0);
}

SUITE(CASE(each_choice_is_taken_both_ways))

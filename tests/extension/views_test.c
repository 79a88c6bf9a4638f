/* A view that picks one table's columns and filters its rows is read from that table's pages, as a
 * probe and as a map's content. Any other view is read through SQL, and the note says why. */
#include "support.h"

/* Makes `known` over `keys`, which holds every other one of the first scrambled integers. */
static void make_known(void) {
    make_table("keys", "INTEGER", 300, "scramble(i * 2)", "i");
    run("CREATE VIRTUAL TABLE temp.known USING gpumap(k, v, content=keys);"
        "SELECT gpumap_load('known')");
}

/* Makes t, whose keys repeat, and `known`. */
static void make_tables(void) {
    make_known();
    run("CREATE TABLE t(k INTEGER, v INTEGER, name TEXT, \"odd \"\"name\" INTEGER, \"where\");"
        "INSERT INTO t SELECT iif(i %% 50, scramble(i %% 170), NULL), i,"
        " iif(i %% 2, 'n', 'N') || (i %% 13), i %% 7, nullif(i %% 3, 2) FROM %s;"
        "DELETE FROM t WHERE v %% 11 = 0",
        series(400));
}

/* A NULL reader allows any. The note must hold `quoted`, if that is given. */
static void expect_reader(const char *map, const char *reader, const char *quoted) {
    const char *note = stat_of(map, "last_note");
    if (reader)
        expect_text(stat_of(map, "last_reader"), text("%Q", reader), note);
    if (quoted && !strstr(note, quoted))
        fail_msg("the note %s lacks %s\n  in: %s", note, quoted, context);
}

/* Checks every bulk function with the view w(k, v) as the probe, and then as the content. */
static void check_view(const char *reader, const char *quoted) {
    run("SELECT gpumap_load('known')");
    check_probe("known", "keys", "'w', 'k'", numbered("w"));
    run("SELECT gpumap_count('known', 'w', 'k')");
    expect_reader("known", reader, quoted);
    run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=w)");
    agree("SELECT gpumap_load('m')", "SELECT count(DISTINCT k) FROM w");
    expect_reader("m", reader, quoted);
    check_bulk("m", numbered("w"), "keys");
    check_query("m", numbered("w"), "SELECT rowid, k, v FROM @ ORDER BY 1");
    run("DROP TABLE m");
}

static void check_select(const char *select, const char *reader, const char *quoted) {
    run("CREATE VIEW w AS %s", context = select);
    check_view(reader, quoted);
    run("DROP VIEW w");
    forget_text();
}

TEST(spellings_of_a_simple_view) {
    static const char *const selects[] = {
        "SELECT * FROM t",
        "SELECT t.* FROM t WHERE v > 100",
        "SELECT ALL x.* FROM main.t AS x WHERE x.v > 100",
        "select K, V from T x where X.V > 100 and Name like 'N1%'",
        "SELECT main.t.k, t.v FROM t WHERE main.t.v > 100",
        "SELECT v AS k, k AS v FROM t WHERE v > 100",
        "SELECT k k, name v FROM t WHERE v > 100",
        "SELECT k, k AS v, * FROM t WHERE v > 100",
        "SELECT \"k\" AS [k], `odd \"name` AS 'v' FROM [t] \"x y\" WHERE \"x y\".[odd \"name] < 4",
        "SELECT k, \"where\" \"v\" FROM 't' WHERE \"where\" AND \"odd \"\"name\" <> 2",
        "SELECT/* DISTINCT */k,-- , name\n v FROM/**/t WHERE(v>100)/* OR 1 */AND\tv<300--LIMIT 1",
        "SELECT (k) AS k, ((v)) AS v FROM t WHERE ((v > 100) AND (name <> ') ORDER BY (--'))",
        "SELECT k, rowid AS v FROM t WHERE _rowid_ > 100 AND t.oid <> 200",
        "SELECT rowid AS k, v FROM t WHERE name = 'n1'",
        "SELECT k, v FROM t WHERE +rowid = name OR +rowid > name OR v > 100",
        "SELECT k, v FROM t WHERE name LIKE '%1' OR name GLOB 'n*2'",
        "SELECT name COLLATE NOCASE AS k, v FROM t WHERE v > 100",
        "SELECT lower(name), k, max(v, 9) AS most, v, CASE WHEN v THEN 1 END e FROM t WHERE v > 9",
        "SELECT k, v FROM t WHERE v < 0",
        "SELECT * FROM renamed",
        "SELECT r.k, r.v FROM renamed r WHERE label = 'n1' OR v > 300",
        "SELECT b AS k, a AS v FROM swapped WHERE a < 350",
    };
    make_tables();
    run("CREATE VIEW renamed(k, label, v) AS SELECT k, name, v FROM t WHERE v < 50 OR v > 200;"
        "CREATE VIEW swapped(a, b) AS SELECT v, k FROM renamed WHERE label <> 'N2'");
    EACH (select, selects)
        check_select(*select, "pages", NULL);
    run(context =
            "CREATE VIEW IF NOT EXISTS main.\"w\" (v, [k]) AS SELECT name, k FROM t WHERE v > 9");
    check_view("pages", NULL);
}

/* These may be read either way. */
TEST(spellings_that_could_be_misread) {
    static const char *const selects[] = {
        "SELECT k, v, v AS late FROM t WHERE late > 100",
        "SELECT k, v, v + 50 AS late FROM t WHERE late > 100",
        "SELECT k, v FROM t WHERE name = \"n1\"",
        "SELECT k, v FROM (t) WHERE v > 100",
        "SELECT k, v FROM t NOT INDEXED WHERE v > 100",
        "SELECT k, v ISNULL v FROM t",
        "SELECT k NOTNULL k, v FROM t",
        "SELECT k, -v AS v FROM t WHERE v > 100",
        "SELECT k, v FROM computed WHERE late > 100",
        "SELECT k, v FROM shadowing WHERE rowid > 3 AND \"where\" IS true",
    };
    make_tables();
    run("CREATE VIEW computed AS SELECT k, v, v + 50 AS late FROM t;"
        "CREATE TABLE shadowing(k, v, rowid, \"where\", \"true\");"
        "INSERT INTO shadowing SELECT k, v, v %% 7, v %% 3, v %% 2 FROM t");
    EACH (select, selects)
        check_select(*select, NULL, NULL);
}

/* A stored view means its own file's table, and a temp view means the first of that name. */
TEST(views_in_each_schema) {
    static const struct {
        const char *view, *reader;
    } cases[] = {
        {"main.w AS SELECT k, v FROM t WHERE v > 100", "pages"},
        {"other.w AS SELECT k, v FROM t WHERE v > 100", "pages"},
        {"temp.w AS SELECT k, v FROM main.t WHERE v > 100", "pages"},
        {"temp.w AS SELECT other.t.k, v FROM other.t WHERE v > 100", "pages"},
        {"temp.w AS SELECT k, v FROM late WHERE v < 200", "pages"},
        {"temp.w AS SELECT k, v FROM t WHERE v > 100", "sql"},
    };
    make_tables();
    run("ATTACH 'other.db' AS other; CREATE VIEW other.late AS SELECT * FROM t WHERE v > 50");
    make_table("other.t", "", 300, "scramble(i + 7)", "i");
    make_table("temp.t", "", 300, "scramble(i + 20)", "i");
    EACH (c, cases) {
        run("CREATE VIEW %s", context = c->view);
        check_view(c->reader, NULL);
        run("DROP VIEW w");
    }
}

/* In `fill`, @ is a table of numbers i. */
typedef struct layout {
    const char *columns, *fill, *condition, *reader;
} layout;

#define FILL(f) "INSERT INTO t(k, v, f) SELECT scramble(i), i, " f " FROM @;"
#define PADDED(f, bytes)                                                                           \
    "INSERT INTO t(k, v, f, pad) SELECT scramble(i), i, " f ", zeroblob(" bytes ") FROM @;"
#define ADDED(column)                                                                              \
    "INSERT INTO t SELECT scramble(i), i FROM @; ALTER TABLE t ADD " column ";" FILL("i % 9")
#define LONG_TEXT "printf('%.*c', iif(i % 40, 3, 5000), 'x') || (i % 3)"

static void check_layout(const layout *l, int count) {
    run("CREATE TABLE t%s; %s; CREATE VIEW w AS SELECT k, v FROM t WHERE %s", l->columns,
        with_table(l->fill, series(count)), l->condition);
    context = text("%s: %s: %s", l->columns, l->fill, l->condition);
    assert_in_range(number("SELECT count(*) FROM w"), 1, number("SELECT count(*) - 1 FROM t"));
    check_view(l->reader, NULL);
    run("DROP VIEW w; DROP TABLE t");
    forget_text();
}

TEST(layouts_of_the_filter_column) {
    static const layout layouts[] = {
        {"(k, v)", ADDED("f"), "f IS NULL OR f = 3", "pages"},
        {"(k, v)", ADDED("f INTEGER DEFAULT '42'"), "f IN (42, 3)", "pages"},
        {"(k, v)", ADDED("f TEXT DEFAULT 1.50"), "f LIKE '1.5%'", "pages"},
        {"(k, v)", ADDED("f REAL DEFAULT -7"), "f GLOB '-7.0'", "pages"},
        {"(k, v)", ADDED("f DEFAULT 'Word' COLLATE NOCASE"), "f = 'word' AND v > 9", "pages"},
        {"(k, v)", ADDED("f DEFAULT x'00ff'"), "f > x'00'", "pages"},
        {"(pad, f, k, v)", PADDED("i % 9", "iif(i % 40, 0, 9000)"), "f < 4", "pages"},
        {"(k, v, pad, f)", PADDED("i % 9", "iif(i % 3, 0, 3900 + i)"), "f < 4", "pages"},
        {"(f, pad, k, v)", PADDED("i % 9", "iif(i % 40, 0, 9000)"), "f < 4", "pages"},
        {"(k, v, f)", FILL(LONG_TEXT), "f = printf('%.*c1', 5000, 'x') OR f = 'xxx2'", "pages"},
        {"(k, f, v)", FILL(LONG_TEXT), "f LIKE 'XXXX%'", "pages"},
        {"(k, v, f)", FILL(LONG_TEXT), "k > 1 << 39", "pages"},
        {"(f REAL, k REAL, v REAL)", FILL("i / 2.0"), "f > 50 AND v <> 200", "pages"},
        {"(f, k INTEGER PRIMARY KEY, v)", FILL("i % 9"), "k > 1 << 38 AND f", "pages"},
        {"(k, v, f INTEGER PRIMARY KEY)", FILL("-i"), "f BETWEEN -250 AND -20", "pages"},
        {"(f, k PRIMARY KEY, v) WITHOUT ROWID", FILL("i % 9"), "f < 4", "pages"},
        {"(k, v, f, PRIMARY KEY (f DESC, v)) WITHOUT ROWID", FILL("i % 9"), "v > 99", "pages"},
        {"(k, pad, f, v PRIMARY KEY) WITHOUT ROWID", PADDED("i % 9", "iif(i % 40, 0, 9000)"),
         "f < 4", "pages"},
        {"(k, v, f, PRIMARY KEY (f DESC, v)) WITHOUT ROWID", FILL("i % 9"), "f IN (2, 7, 4)"},
        {"(a AS (v + 1), k, g AS (f * 2) STORED, v, f)", FILL("i % 9"), "g > 6", "pages"},
        {"(k, g AS (f * 2), v, f)", FILL("i % 9"), "g > 6", "sql"},
    };
    make_known();
    EACH (l, layouts)
        check_layout(l, 300);
}

/* About 8 MB each: several chunks on either device. Only some have rows that need SQLite's help,
 * and some have no row that passes. */
TEST(tables_of_many_chunks) {
    static const layout layouts[] = {
        {"(k, v, pad, f)", PADDED("i % 9", "iif(i % 7000, 300, 9000)"),
         "f = 7 AND v NOT BETWEEN 2000 AND 16000", "pages"},
        {"(k PRIMARY KEY, v, pad, f) WITHOUT ROWID", PADDED("i % 9", "iif(i % 7000, 300, 9000)"),
         "f = 7", "pages"},
        {"(k, v INTEGER, f TEXT, pad)", PADDED("iif(i % 11000, i * (i % 9), i || '.0')", "300"),
         "f = v", "pages"},
        {"(k, v, f, pad)", PADDED("iif(i % 11000, 'n' || (i % 9), 7.5)", "300"),
         "f LIKE '7.%' OR f = 'n1'", "pages"},
    };
    make_known();
    run("SELECT gpumap_config('threads', 4)");
    EACH (l, layouts)
        check_layout(l, 24000);
}

/* Positions follow the plain SELECT of the probed column, whichever index SQLite takes for it. */
TEST(an_index_may_decide_the_order) {
    static const char *const indexes[] = {"(k)",       "(v DESC)",          "(name)",
                                          "(name, k)", "(k DESC, name, v)", "(k) WHERE v > 100"};
    static const char *const conditions[] = {"1", "v > 100", "name IN ('n5', 'N2') AND v > 100",
                                             "v = 300 OR v = 7 OR rowid = 90",
                                             "rowid BETWEEN 300 AND 310 OR rowid BETWEEN 1 AND 9"};
    make_tables();
    EACH (index, indexes)
        EACH (condition, conditions) {
            run("%s", context = text("CREATE INDEX ordering ON t%s;"
                                     "CREATE VIEW w AS SELECT k, v FROM t WHERE %s;"
                                     "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=w)",
                                     *index, *condition));
            agree("SELECT key FROM gpumap_find('known', 'w', 'k')", "SELECT k FROM w");
            gives("0", "SELECT count(*) FROM (SELECT probe_rowid, row_number() OVER () AS position"
                       " FROM gpumap_find('known', 'w', 'k')) WHERE probe_rowid <> position");
            check_bulk("m", numbered("w"), "keys");
            agree("SELECT key, value FROM gpumap_join('m', 'keys', 'k') ORDER BY 1, 2",
                  "SELECT k, w.v FROM w JOIN keys USING (k) ORDER BY 1, 2");
            agree("SELECT m.k, m.v FROM gpumap_join('m', 'keys', 'k') JOIN m ON m.rowid = map_rowid"
                  " ORDER BY 1, 2",
                  "SELECT k, w.v FROM w JOIN keys USING (k) ORDER BY 1, 2");
            run("DROP TABLE m; DROP VIEW w; DROP INDEX ordering");
        }
}

TEST(awkward_keys_and_payloads_on_both_sides) {
    static const char *const types[] = {"", "INTEGER", "REAL", "TEXT", "TEXT COLLATE NOCASE"};
    EACH (type, types) {
        int i = (int)(type - types);
        run("CREATE TABLE t%d(k %s, v); CREATE VIEW w%d AS SELECT k, k AS v FROM t%d"
            " WHERE k <> 7 OR v < 3; CREATE VIRTUAL TABLE m%d USING gpumap(k, v, content=w%d)",
            i, *type, i, i, i, i);
        insert_awkward(text("t%d", i));
    }
    for (int map = 0; map < (int)COUNT(types); map++)
        for (int probe = 0; probe < (int)COUNT(types); probe++) {
            context = text("a map of '%s' and a probe of '%s'", types[map], types[probe]);
            check_probe(text("m%d", map), numbered(text("w%d", map)), text("'w%d', 'k'", probe),
                        numbered(text("w%d", probe)));
        }
}

TEST(running_totals_and_lookups) {
    static const char *const operations[] = {"sum", "min", "max", "count"};
    static const char *const queries[] = {
        "SELECT k, v FROM @ WHERE k = scramble(7) ORDER BY v",
        "SELECT k, v FROM @ WHERE k IN (SELECT k FROM keys) ORDER BY v",
        "SELECT k, v FROM @ WHERE rowid = 9",
        "SELECT k, count(*), sum(v) FROM @ GROUP BY k",
        "SELECT k FROM @ ORDER BY k DESC",
        "SELECT max(k) FROM @",
    };
    static const char *const views[] = {"picked", "computed"};
    make_tables();
    run("CREATE VIEW picked(v, k) AS SELECT \"where\", k FROM t WHERE name NOT LIKE 'n1%%';"
        "CREATE VIEW computed(v, k) AS SELECT v * 2, k FROM t WHERE name NOT LIKE 'n1%%'");
    EACH (view, views) {
        const char *map = context = text("of_%s", *view);
        run("CREATE VIRTUAL TABLE %s USING gpumap(k, v, content=%s)", map, *view);
        EACH (operation, operations) {
            check_running(map, numbered(*view), *operation, false, NULL);
            check_running(map, numbered(*view), *operation, true, "5");
        }
        EACH (query, queries)
            check_query(map, numbered(*view), *query);
    }
}

TEST(many_payload_columns) {
    const char *names = "k", *values = "scramble(i % 400) AS k";
    for (int i = 1; i <= 40; i++) {
        names = text("%s, c%d", names, i);
        values = text("%s, iif(i %% 7, i * %d, 'x' || i) AS c%d", values, i, 41 - i);
    }
    make_known();
    run("CREATE TABLE t AS SELECT %s FROM %s; CREATE VIEW w AS SELECT * FROM t WHERE c40 > 150;"
        "CREATE VIRTUAL TABLE m USING gpumap(%s, content=w); SELECT gpumap_load('m')",
        values, series(600), names);
    expect_reader("m", "pages", NULL);
    check_query("m", "w", text("SELECT %s FROM @ ORDER BY c40", names));
    check_query("m", "w",
                text("SELECT %s FROM @ WHERE k IN (SELECT k FROM keys) ORDER BY c40", names));
    agree("SELECT key, value FROM gpumap_running('m', 'c33', 'max')",
          "SELECT k, max(c33) OVER (PARTITION BY k ORDER BY rowid) FROM t WHERE c40 > 150"
          " ORDER BY k, rowid");
}

static int compare_backwards(void *unused, int a_size, const void *a, int b_size, const void *b) {
    (void)unused;
    int order = memcmp(b, a, a_size < b_size ? a_size : b_size);
    return order ? order : b_size - a_size;
}

TEST(other_views_are_read_by_sql) {
    static const struct {
        const char *select, *quoted;
    } cases[] = {
        {"SELECT t.k, t.v FROM t JOIN keys USING (k)", "JOIN"},
        {"SELECT t.k, t.v FROM t, keys WHERE keys.rowid < 3", "keys"},
        {"SELECT DISTINCT k, name AS v FROM t", "DISTINCT"},
        {"SELECT k, v FROM t WHERE v > 9 GROUP BY k", "GROUP BY"},
        {"SELECT k, v, max(v) FROM t", "max("},
        {"SELECT k, v, 1 + count(*) AS n FROM t", "count("},
        {"SELECT k, v, rank() OVER (ORDER BY v DESC) FROM t", "rank("},
        {"SELECT k, v FROM t WHERE v > 9 ORDER BY v DESC", "ORDER BY"},
        {"SELECT k, v FROM t LIMIT 50", "LIMIT"},
        {"SELECT k, v FROM t WHERE v > 9 UNION ALL SELECT k, v FROM t", "UNION"},
        {"SELECT k, v FROM t EXCEPT SELECT k, v FROM t WHERE v > 99", "EXCEPT"},
        {"WITH t AS (SELECT * FROM keys) SELECT k, v FROM t", "WITH"},
        {"SELECT k, v FROM (SELECT * FROM t) WHERE v > 9", "(SELECT"},
        {"SELECT k, v FROM t WHERE k IN (SELECT k FROM keys)", "SELECT k FROM keys"},
        {"SELECT k, v FROM t WHERE v > (SELECT max(v) FROM keys)", "SELECT max(v)"},
        {"SELECT k, v FROM t WHERE v > 9 AND lower(name) = 'n1'", "lower(name)"},
        {"SELECT k, v FROM t WHERE v % 2 = 0", "v % 2"},
        {"SELECT k + 0 AS k, v FROM t", "k + 0"},
        {"SELECT 41 AS k, v FROM t", "41"},
        {"SELECT count(*) AS k, 0 AS v FROM t", "count(*)"},
        {"SELECT k, v FROM t WHERE v IS (1 NOT IN ())", "NOT IN ()"},
        {"SELECT k, v FROM t WHERE v > random() % 1", "random()"},
        {"SELECT k, v FROM t WHERE k > scramble(5)", "scramble("},
        {"SELECT k, v FROM t WHERE name > 'n1' COLLATE backwards", "backwards"},
        {"SELECT k, v FROM first_rows WHERE v > 9", "LIMIT"},
    };
    make_tables();
    sqlite3_create_collation(db, "backwards", SQLITE_UTF8, NULL, compare_backwards);
    run("CREATE VIEW first_rows AS SELECT * FROM t LIMIT 50");
    EACH (c, cases)
        check_select(c->select, "sql", c->quoted);
    run("CREATE TABLE ordered(k, v, name TEXT COLLATE backwards);"
        "INSERT INTO ordered SELECT k, v, name FROM t");
    check_select("SELECT k, v FROM ordered WHERE name > 'n1'", "sql", NULL);
    /* A rowid has no collation, so the other column's applies. */
    run("CREATE TABLE padded(k, v, name TEXT COLLATE RTRIM);"
        "INSERT INTO padded SELECT k, v, v || ' ' FROM t");
    check_select("SELECT k, v FROM padded WHERE +rowid = name", "sql", "+rowid");
    run("PRAGMA case_sensitive_like = ON");
    check_select("SELECT k, v FROM t WHERE name LIKE 'n1%'", "sql", "LIKE");
}

TEST(sql_is_used_where_it_is_quicker) {
    static const char *const selects[] = {
        "SELECT k FROM t WHERE rowid > 39900", "SELECT k FROM t WHERE rare",
        "SELECT k FROM t WHERE price LIKE '1%'", "SELECT k FROM wide WHERE k < 3 AND flag"};
    make_known();
    run("CREATE TABLE t AS SELECT scramble(i) AS k, i %% 999 = 0 AS rare, i + 0.5 AS price,"
        " printf('%%.30c', 'x') AS padding FROM %s;"
        "CREATE INDEX few ON t(k) WHERE rare; CREATE TABLE wide(k, body, flag);"
        "INSERT INTO wide SELECT i, zeroblob(7000), 1 FROM %s",
        series(40000), series(400));
    EACH (select, selects) {
        run("DROP VIEW IF EXISTS w; CREATE VIEW w AS %s", context = *select);
        agree("SELECT gpumap_count('known', 'w', 'k')",
              "SELECT count(*) FROM w JOIN keys USING (k)");
        expect_reader("known", "sql", NULL);
    }
}

/* Naming the table under the view would lose its filter, and so change the answer. */
TEST(the_note_on_a_filtering_view_gives_a_remedy_that_keeps_the_filter) {
    make_tables();
    check_select("SELECT k, v FROM t WHERE v % 3 = 0", "sql",
                 "copy its rows to a table, or simplify this part: v % 3");
    run("CREATE TABLE w AS SELECT k, v FROM t WHERE v %% 3 = 0");
    run("SELECT gpumap_count('known', 'w', 'k')");
    expect_reader("known", "pages", NULL);
}

SUITE(CASE(the_note_on_a_filtering_view_gives_a_remedy_that_keeps_the_filter),
      CASE(sql_is_used_where_it_is_quicker), CASE(spellings_of_a_simple_view),
      CASE(spellings_that_could_be_misread), CASE(views_in_each_schema),
      CASE(layouts_of_the_filter_column), CASE(tables_of_many_chunks),
      CASE(an_index_may_decide_the_order), CASE(awkward_keys_and_payloads_on_both_sides),
      CASE(running_totals_and_lookups), CASE(many_payload_columns),
      CASE(other_views_are_read_by_sql))

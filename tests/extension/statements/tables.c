/* Makes a database of every kind of table, on a connection with settings of every kind. */
#include "generator.h"

database current;

static const char *column_list(const table *t) {
    return text("n, a, b, \"%w\", g, v", t->columns[OWN_KEY]);
}

static const char *full_name(const table *t) {
    return text("%s.\"%w\"", t->schema, t->name);
}

/* Padding comes first in a row, to push keys on to overflow pages or to fill the GPU's chunks. */
static const char *padding(const table *t) {
    int bytes = t->rows > FEW_ROWS ? 400 * on_gpu() : 600 * one_in(12);
    return bytes ? text("padding TEXT DEFAULT (printf('%%%dd', 1)), ", bytes) : "";
}

static void create_stored(table *t) {
    enum { PLAIN, ROWID_KEY, WITHOUT_ROWID, STRICT };
    static const int kinds[] = {PLAIN,     PLAIN,     PLAIN,         PLAIN,
                                ROWID_KEY, ROWID_KEY, WITHOUT_ROWID, STRICT};
    int kind = PICK(kinds);
    const char *types[3];
    EACH (type, types)
        *type = kind == STRICT ? "ANY" : key_type();
    t->has_rowid = kind != WITHOUT_ROWID;
    const char *any = kind == STRICT ? "ANY" : "";
    set_scene("CREATE TABLE %s(%sn INTEGER %s, a %s, b %s, \"%w\" %s, g %s, v %s)%s", full_name(t),
              padding(t), kind == ROWID_KEY || kind == WITHOUT_ROWID ? "PRIMARY KEY" : "NOT NULL",
              types[0], types[1], t->columns[OWN_KEY], types[2], any,
              *any ? any : vary("{INTEGER|}"),
              kind == WITHOUT_ROWID ? " WITHOUT ROWID"
              : kind == STRICT      ? " STRICT"
                                    : "");
    set_scene("INSERT INTO %s(%s) %s", full_name(t), column_list(t), table_contents(t));
    if (one_in(10))
        set_scene("ALTER TABLE %s ADD extra INT %s", full_name(t), vary("{DEFAULT 5|AS (n + 1)}"));
}

/* None starts with a descending column, as SQLite's NOT IN would then overlook its NULLs. */
static void add_index(table *t, int number) {
    t->has_other_order = true;
    set_scene("CREATE INDEX %s.i%d ON \"%w\"%s", t->schema, number, t->name,
              vary("{(a)|(a, b)|(b, v DESC)|(a COLLATE NOCASE)|(g)|(a) WHERE v > 1}"));
}

static void make_stored(int number) {
    static const char *const names[][2] = {
        {"t0", "order"}, {"t1", "odd \"name"}, {"t2", "it's"}, {"t3", "main.t0"}};
    static const char *const own_keys[][2] = {
        {"c0", "rowid"}, {"c1", "key"}, {"c2", "o'dd \"c\""}, {"c3", "count"}};
    static const char *const schemas[] = {"main", "main", "main", "main",
                                          "main", "aux",  "aux",  "temp"};
    table *t = &current.tables[number];
    *t = (table){PICK(schemas),
                 names[number][one_in(6)],
                 {"n", "a", "b", own_keys[number][one_in(4)], "g", "v"}};
    t->rows = current.is_large && number < 2 ? 14000 + (int)below(8000)
              : one_in(12)                   ? (int)below(2)
                                             : 6 + (int)below(number < 2 ? FEW_ROWS - 10 : 14);
    t->stored = number;
    create_stored(t);
    if (one_in(5))
        add_index(t, number);
    if (strcmp(t->schema, "main") != 0 && one_in(3)) {
        set_scene("CREATE TABLE main.\"%w\" AS SELECT * FROM %s LIMIT 2", t->name, full_name(t));
        t->is_hidden = !strcmp(t->schema, "aux");
    }
}

/* ---- Tables over other tables ---- */

static table *derive(int number, const char *name, const char **base_name) {
    table *t = &current.tables[number];
    *t = current.tables[below(number)];
    /* Only a temp view may name another schema. */
    bool is_temp = one_in(2) || !strcmp(t->schema, "temp");
    *base_name = is_temp ? full_name(t) : text("\"%w\"", t->name);
    t->schema = is_temp ? "temp" : t->schema;
    t->name = name;
    t->has_rowid = t->is_hidden = false;
    return t;
}

static void make_view(int number, const char *name) {
    const char *base;
    table *t = derive(number, name, &base);
    const char *keys = one_in(2) ? "a, b" : vary("{b, a|a COLLATE NOCASE, b|+a, b|a, lower(b)}");
    const char *select =
        text("SELECT n, %s, \"%w\", g, v FROM %s", keys, t->columns[OWN_KEY], base);
    if (one_in(6))
        select = around("{@ LIMIT 15 OFFSET 1|@ WHERE n % 2 UNION ALL @ WHERE NOT n % 2}", select);
    else if (one_in(2))
        select = vary("%s WHERE {v > 1|a IS NOT NULL|g <> 2 AND n < 9000|n %% 3|"
                      "b NOT IN (1, 'a')}",
                      select);
    t->is_compound |= strstr(select, "UNION ALL") != NULL;
    set_scene("CREATE VIEW %s(%s) AS %s", full_name(t), column_list(t), select);
}

/* Its source is a stored table, as docs/sql.md lists ways in which one over a view may differ. */
static void make_map(int number) {
    table *t = &current.tables[number];
    *t = current.tables[below(STORED_TABLES)];
    if (!strcmp(t->columns[OWN_KEY], "rowid"))
        *t = current.tables[1];
    const char *base = full_name(t);
    t->schema = "temp";
    t->name = "map";
    t->has_rowid = t->is_hidden = false;
    t->has_other_order = t->is_map = true;
    const char *columns = text("a, n, b, \"%w\", g, v", t->columns[OWN_KEY]);
    if (current.is_large || !one_in(3))
        set_scene("CREATE VIRTUAL TABLE temp.map USING gpumap(%s, content=%Q)", columns, base);
    else
        set_scene("CREATE VIRTUAL TABLE temp.map USING gpumap(%s); "
                  "INSERT OR IGNORE INTO map SELECT %s FROM %s",
                  columns, columns, base);
}

/* ---- What a write sets off ---- */

static void add_triggers(const table *t, const table *other) {
    set_scene("CREATE TEMP TRIGGER deleted %s DELETE ON %s BEGIN INSERT INTO log(n, a) "
              "VALUES (old.n, old.a); END",
              vary("{BEFORE|AFTER}"), full_name(t));
    set_scene("CREATE TEMP TRIGGER updated AFTER UPDATE ON %s BEGIN INSERT INTO log(n, a, b) "
              "VALUES (old.n, old.a, new.a); END",
              full_name(t));
    /* The other table may be the inner side of the statement that fires this. An upsert sets only
     * v, and does not fire it: SQLite would still be reading the rows, with a result that is
     * undefined. */
    if (!other->is_hidden && !current.is_large)
        set_scene("CREATE TEMP TRIGGER spread AFTER %s ON %s BEGIN DELETE FROM \"%w\" "
                  "WHERE n %% 3 = 0; END",
                  vary("{DELETE|UPDATE OF n, a|INSERT}"), full_name(t), other->name);
}

static void make_lists(void) {
    set_scene("CREATE TABLE single(k %s); INSERT INTO single %s", key_type(), list_contents(1));
    const char *first_type = key_type(), *second_type = key_type();
    set_scene("CREATE TABLE pair(k %s, l %s); INSERT INTO pair %s", first_type, second_type,
              list_contents(2));
    set_scene("CREATE TABLE log(n, a, b, c, g, v)");
}

/* A foreign key needs a unique parent in the same schema. */
static void make_child(void) {
    for (const table *t = current.tables; t < current.tables + STORED_TABLES; t++)
        if (!strcmp(t->schema, "main") &&
            number("SELECT max(pk) FROM pragma_table_info(%Q, 'main')", t->name)) {
            set_scene("CREATE TABLE child(parent REFERENCES \"%w\" %s); "
                      "INSERT INTO child SELECT n FROM %s WHERE n %% 5 = 0 LIMIT 4",
                      t->name, vary("{|ON DELETE CASCADE ON UPDATE CASCADE|ON DELETE SET NULL}"),
                      full_name(t));
            return;
        }
    set_scene("CREATE TABLE child(parent)");
}

/* ---- The connection ---- */

static void set_up_files(void) {
    if (one_in(25))
        set_scene("PRAGMA encoding = 'UTF-16le'");
    set_scene(vary("PRAGMA page_size = {512|1024|4096}; ATTACH 'aux.db' AS aux; "
                   "PRAGMA aux.synchronous = OFF; PRAGMA foreign_keys = {ON|ON|OFF}"));
    if (one_in(5))
        set_scene("PRAGMA journal_mode = WAL");
    /* An INSERT that saw its own rows would otherwise fill the disk. */
    int pages = current.is_large ? 200000 : 10000;
    set_scene("PRAGMA max_page_count = %d; PRAGMA aux.max_page_count = %d; PRAGMA "
              "temp.max_page_count = %d",
              pages, pages, pages);
}

/* Before 3.42, a Bloom filter takes strings of different lengths to differ, even under RTRIM. Joins
 * get one with an automatic index, or after ANALYZE. */
static bool has_faulty_filters(void) {
    EACH (value, current.pool)
        if (strstr(*value, " '"))
            return sqlite3_libversion_number() < 3042000;
    return false;
}

static void set_up_connection(void) {
    /* Only under auto may a statement start in SQLite's way and change over. */
    set_scene("SELECT gpumap_config('rewrite', %Q), gpumap_config('threads', %d)",
              one_in(current.is_large ? 3 : 12) ? "auto" : "always", 1 + (int)below(3));
    if (one_in(12))
        set_scene("PRAGMA case_sensitive_like = ON");
    if (one_in(12) && !has_faulty_filters())
        set_scene("ANALYZE");
    if (one_in(12) || has_faulty_filters())
        set_scene("PRAGMA automatic_index = OFF");
    if (one_in(8)) {
        /* A gpumap table may refuse to work in so little memory, so it is not used. */
        current.tables[TABLES - 1] = current.tables[0];
        set_scene(vary("SELECT gpumap_config('memory_limit', {1|3000|100000|1000000})"));
    }
    if (one_in(8)) {
        const table *t = &current.tables[below(STORED_TABLES)];
        /* A trigger may delete a parent row. */
        set_scene("BEGIN; PRAGMA defer_foreign_keys = ON; UPDATE %s SET a = b WHERE n %% 4 = 1;"
                  "PRAGMA defer_foreign_keys = OFF",
                  full_name(t));
    }
}

void make_database(bool large) {
    start_afresh();
    clear_scene();
    current = (database){.is_large = large};
    choose_contents();
    set_up_files();
    const char *replaced = one_in(10) ? PICK(replaceable) : "";
    if (*replaced)
        replace_builtin(replaced);
    set_scene("BEGIN");
    for (int i = 0; i < STORED_TABLES; i++)
        make_stored(i);
    make_view(STORED_TABLES, "v0");
    make_view(STORED_TABLES + 1, "v1");
    make_map(STORED_TABLES + 2);
    /* A gpumap table may refuse a collation that has been replaced, so then it is not used. */
    if (!strcmp(replaced, "NOCASE") || !strcmp(replaced, "RTRIM"))
        current.tables[TABLES - 1] = current.tables[0];
    make_lists();
    make_child();
    if (one_in(2)) {
        size_t watched = below(STORED_TABLES);
        add_triggers(&current.tables[watched], &current.tables[(watched + 1) % STORED_TABLES]);
    }
    set_scene("COMMIT");
    set_up_connection();
}

void make_large_pair(void) {
    start_afresh();
    clear_scene();
    current = (database){.is_large = true};
    choose_contents();
    const char *type = key_type();
    for (const char *name = "oi"; *name; name++) {
        table t = {.rows = 14000 + (int)below(8000)};
        set_scene("CREATE TABLE %c(%sn, a %s, b %s, c, g, v); INSERT INTO %c(n, a, b, c, g, v) %s",
                  *name, padding(&t), type, type, *name, table_contents(&t));
    }
    set_scene("SELECT gpumap_config('rewrite', 'always')");
}

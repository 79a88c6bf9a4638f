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
    const char *key = kind == WITHOUT_ROWID && one_in(2)
                          ? vary(", PRIMARY KEY ({n DESC|a, n|a, n DESC|a COLLATE NOCASE, b, n})")
                          : "";
    set_scene("CREATE TABLE %s(%sn INTEGER %s, a %s, b %s, \"%w\" %s, g %s, v %s%s)%s",
              full_name(t), padding(t),
              (kind == ROWID_KEY || kind == WITHOUT_ROWID) && !*key ? "PRIMARY KEY" : "NOT NULL",
              types[0], types[1], t->columns[OWN_KEY], types[2], any,
              *any ? any : vary("{INTEGER|}"), key,
              kind == WITHOUT_ROWID ? " WITHOUT ROWID"
              : kind == STRICT      ? " STRICT"
                                    : "");
    set_scene("INSERT OR IGNORE INTO %s(%s) %s", full_name(t), column_list(t), table_contents(t));
    if (one_in(10))
        set_scene("ALTER TABLE %s ADD extra INT %s", full_name(t), vary("{DEFAULT 5|AS (n + 1)}"));
}

static void add_indexes(const table *t, int number) {
    for (int i = 0, count = 1 + (int)below(3); i < count; i++)
        set_scene("CREATE INDEX %s.i%d_%d ON \"%w\"%s", t->schema, number, i, t->name,
                  one_in(8)
                      ? text("(\"%w\")", t->columns[OWN_KEY])
                      : vary("{(a)|(a)|(a, b)|(b, a)|(b, v DESC)|(a DESC)|(a COLLATE NOCASE)|(g)|"
                             "(g, a, v)|(a) WHERE v > 1|(lower(a))|(n)}"));
    if (one_in(5))
        set_scene("CREATE UNIQUE INDEX %s.u%d ON \"%w\"(n)", t->schema, number, t->name);
}

static void make_stored(int number) {
    static const char *const names[][2] = {
        {"t0", "order"}, {"t1", "odd \"name"}, {"t2", "it's"}, {"t3", "main.t0"}};
    static const char *const own_keys[][2] = {
        {"c0", "rowid"}, {"c1", "key"}, {"c2", "o'dd \"c\""}, {"c3", "count"}};
    static const char *const schemas[] = {"main", "main", "main", "main", "main", "main",
                                          "main", "main", "main", "aux",  "aux",  "temp"};
    table *t = &current.tables[number];
    *t = (table){PICK(schemas),
                 names[number][one_in(6)],
                 {"n", "a", "b", own_keys[number][one_in(4)], "g", "v"}};
    t->rows = current.size && number < 2 ? current.size / 2 + (int)below(current.size / 2 + 1)
              : one_in(12)               ? (int)below(2)
                                         : 6 + (int)below(number < 2 ? FEW_ROWS - 10 : 14);
    t->stored = number;
    create_stored(t);
    if (below(5) < 2)
        add_indexes(t, number);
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
        select = around(
            "{@ LIMIT 15 OFFSET 1|@ ORDER BY n DESC|@ WHERE n % 2 UNION ALL @ WHERE NOT n % 2}",
            select);
    else if (one_in(2))
        select = vary("%s WHERE {v > 1|a IS NOT NULL|g <> 2 AND n < 9000|n %% 3|"
                      "b NOT IN (1, 'a')}",
                      select);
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
    const char *columns = text("a, n, b, \"%w\", g, v", t->columns[OWN_KEY]);
    if (current.size || !one_in(3))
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
    /* The other table may be one that the statement that fires this is reading. */
    if (!other->is_hidden && !current.size)
        set_scene("CREATE TEMP TRIGGER spread AFTER %s ON %s BEGIN DELETE FROM \"%w\" "
                  "WHERE n %% 3 = 0; END",
                  vary("{DELETE|UPDATE|UPDATE OF n, a|INSERT}"), full_name(t), other->name);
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
            number("SELECT max(pk) = 1 FROM pragma_table_info(%Q, 'main')", t->name)) {
            set_scene("CREATE TABLE child(parent REFERENCES \"%w\" %s); "
                      "INSERT INTO child SELECT n FROM %s WHERE n %% 5 = 0 LIMIT 4",
                      t->name, vary("{|ON DELETE CASCADE ON UPDATE CASCADE|ON DELETE SET NULL}"),
                      full_name(t));
            return;
        }
    set_scene("CREATE TABLE child(parent)");
}

/* ---- The connection ---- */

void set_up_files(void) {
    if (one_in(25))
        set_scene("PRAGMA encoding = 'UTF-16le'");
    set_scene(vary("PRAGMA page_size = {512|1024|4096}; ATTACH 'aux.db' AS aux; "
                   "PRAGMA aux.synchronous = OFF; PRAGMA foreign_keys = {ON|OFF}; PRAGMA "
                   "recursive_triggers = {ON|OFF|OFF|OFF}"));
    if (one_in(5))
        set_scene("PRAGMA journal_mode = WAL");
    /* An INSERT that saw its own rows would otherwise fill the disk. */
    int pages = current.size ? 200000 : 10000;
    set_scene("PRAGMA max_page_count = %d; PRAGMA aux.max_page_count = %d; PRAGMA "
              "temp.max_page_count = %d",
              pages, pages, pages);
}

/* On default settings, small tables are all left to SQLite unless that choice is overruled. */
static void set_up_choices(void) {
    if (one_in(current.size ? 6 : 2))
        set_scene("SELECT gpumap_config('rewrite', 'always')");
    if (one_in(2))
        set_scene("SELECT gpumap_config('threads', %d)", one_in(2) ? 1 : 2 + (int)below(7));
    if (one_in(current.size ? 3 : 1) && !one_in(8)) {
        set_scene("-- Choices by cost are overruled at random.\n");
        overrule_choices(1 + (int)below(4));
    }
    if (current.size < 20000)
        rewrite_whatever_the_size();
}

static void set_up_connection(void) {
    set_up_choices();
    if (one_in(12))
        set_scene("PRAGMA case_sensitive_like = ON");
    if (one_in(3))
        analyze_scene();
    if (one_in(12))
        set_scene("PRAGMA automatic_index = OFF");
    if (one_in(40))
        reverse_scans();
    if (one_in(8)) {
        /* A gpumap table may refuse to work in so little memory, so it is not used. */
        current.tables[TABLES - 1] = current.tables[0];
        set_scene(vary("SELECT gpumap_config('memory_limit', {1|3000|100000|1000000})"));
    }
    if (one_in(8)) {
        const table *t = &current.tables[below(STORED_TABLES)];
        /* A trigger may delete a parent row. */
        set_scene(
            "BEGIN; PRAGMA defer_foreign_keys = ON; UPDATE OR IGNORE %s SET a = b WHERE n %% 4 = 1;"
            "PRAGMA defer_foreign_keys = OFF",
            full_name(t));
    }
}

void make_database(int size) {
    overrule_choices(0);
    start_afresh();
    clear_scene();
    current = (database){.size = size};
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
    current = (database){.size = 20000};
    choose_contents();
    const char *type = key_type();
    for (const char *name = "oi"; *name; name++) {
        table t = {.rows = 14000 + (int)below(8000)};
        set_scene("CREATE TABLE %c(%sn, a %s, b %s, c, g, v); INSERT INTO %c(n, a, b, c, g, v) %s",
                  *name, padding(&t), type, type, *name, table_contents(&t));
    }
    set_scene("SELECT gpumap_config('rewrite', 'always')");
}

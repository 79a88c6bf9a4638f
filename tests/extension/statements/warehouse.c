/* The tables that whole queries are made of. See queries.h. */
#include "queries.h"

warehouse_contents warehouse;

/* A table of up to so many rows has an INSERT for each, so that shrink_scene can drop any. */
enum { MOST_LISTED_ROWS = 60 };

/* ---- Values ---- */

const char *warehouse_literal(domain of) {
    switch (of) {
    case IDS:
        return text("%d", 1 + (int)below(1 + below(9)));
    case KEYS:
        return current.pool[below(1 + below(POOL_VALUES))];
    case GRADES:
        return text("%d", (int)below(4));
    case LABELS:
        return vary("{'paid'|'paid'|'due'|'due'|'open'|'Paid'|'paid '|'é'|''}");
    case DAYS:
        return vary("'202{3|4}-{01|02|07}-{01|15|28}'");
    default:
        return vary("{0|1|1|2|3|5|10|20|-1}");
    }
}

/* From 3.43 SQLite's sum of cents is exact, as gpumap's is. Before, only binary fractions are. */
static const char *price_unit(void) {
    return sqlite3_libversion_number() >= 3043000 && one_in(2) ? "100.0" : "4.0";
}

static void insert_listed(const relation *t, int rows) {
    const char *unit = price_unit();
    const bool is_shuffled = one_in(2), has_odd_amounts = one_in(10);
    bool has_nulls[STORED_FIELDS], is_all_null[STORED_FIELDS];
    for (int c = 0; c < STORED_FIELDS; c++) {
        has_nulls[c] = one_in(3);
        is_all_null[c] = one_in(60);
    }
    for (int i = 0; i < rows; i++) {
        const char *row = text("%d", 1 + (is_shuffled ? i * 61 % rows : i));
        for (int c = 1; c < STORED_FIELDS; c++) {
            const field *f = &t->fields[c];
            const char *value = warehouse_literal(f->domain);
            if (!strncmp(f->name, "price", 5))
                value = text("%d / %s", (int)below(one_in(2) ? 8 : 900), unit);
            if (f->domain == AMOUNTS && has_odd_amounts && one_in(6))
                value = vary("{0.5|'7'|'x'|2.0}");
            const bool is_null = is_all_null[c] || (has_nulls[c] && one_in(6));
            row = text("%s, %s", row, is_null ? "NULL" : value);
        }
        /* A strict table refuses an odd amount. */
        const char *insert = text("INSERT OR IGNORE INTO %s VALUES (%s)", t->sql, row);
        try_to_set_scene(insert);
    }
}

/* A number below `limit` for each row i. */
static const char *even(int limit) {
    return text("((i * i * 31 + i * %d) %% 1000003 %% %d)", 7919 + (int)below(90000), limit);
}

static const char *skewed(int limit) {
    return text("(%d / (%s + 1) - 1)", limit, even(limit));
}

static void insert_computed(const relation *t, int rows, int size, const char *key) {
    const char *values[STORED_FIELDS - 1], **next = values;
    *next++ = text("1 + %s", one_in(3) ? even(size / 3) : skewed(size / 3));
    *next++ = text("1 + %s", even(one_in(2) ? 12 : size / 20 + 12));
    *next++ = with_table(key, one_in(3) ? skewed(rows) : even(rows));
    *next++ = even(4);
    *next++ = one_in(3) ? text("'n' || %s", skewed(rows))
                        : text("CASE %s WHEN 0 THEN 'paid' WHEN 1 THEN 'due' WHEN 2 THEN 'Paid' "
                               "ELSE 'open' END",
                               skewed(9));
    *next++ = text("date(2459945.5 + %s)", even(700));
    *next++ = text("%s - 1", skewed(50));
    const char *cents = even(2000);
    *next++ = text("%s / %s", cents, price_unit());
    const char *list = one_in(2) ? "i" : text("1 + i * 1000003 %% %d", rows);
    EACH (value, values)
        list = one_in(4) ? vary("%s, iif(i %% {7|50|1009}, %s, NULL)", list, *value)
                         : text("%s, %s", list, *value);
    set_scene("INSERT OR IGNORE INTO %s SELECT %s FROM %s", t->sql, list, series(rows));
}

/* ---- The schema ---- */

static void create_table(relation *t, int n, const char *schema) {
    static const struct {
        const char *name;
        domain domain;
    } columns[STORED_FIELDS] = {{"id@", IDS},   {"ref@", IDS},     {"alt@", IDS},
                                {"k", KEYS},    {"g", GRADES},     {"label@", LABELS},
                                {"day@", DAYS}, {"qty@", AMOUNTS}, {"price@", AMOUNTS}};
    const char *number = text("%d", n);
    *t = (relation){text("t%d", n), .is_stored = true, .has_rowid = !one_in(8)};
    EACH (c, columns) {
        const char *name = with_table(c->name, number);
        add_field(t, (field){name, c->domain, 1, name});
    }
    const bool is_strict = one_in(8), has_long_key = !t->has_rowid && one_in(2);
    const char *id = has_long_key   ? "INTEGER"
                     : t->has_rowid ? vary("{INTEGER PRIMARY KEY|INTEGER PRIMARY KEY|INTEGER "
                                           "PRIMARY KEY|INTEGER|INT NOT NULL UNIQUE}")
                                    : "INTEGER PRIMARY KEY";
    const char *rest =
        is_strict
            ? "ref@ INT, alt@ INTEGER, k ANY, g INT, label@ TEXT, day@ TEXT, qty@ INT, "
              "price@ REAL"
            : vary("ref@ {INTEGER|INTEGER|INTEGER|INT|INT NOT NULL|{|TEXT|REAL|NUMERIC}}, "
                   "alt@ {INTEGER|INTEGER|INT|}, k %s, g {INTEGER|INT|}, label@ {TEXT|TEXT|"
                   "TEXT|VARCHAR(9)|{|TEXT COLLATE {NOCASE|NOCASE|RTRIM}}}, day@ {TEXT|DATE}, "
                   "qty@ {INTEGER|INTEGER|}, price@ {REAL|REAL|DECIMAL(10, 2)|}",
                   key_type());
    const char *key = has_long_key ? vary(", PRIMARY KEY ({id@ DESC|alt@, id@|g DESC, id@})") : "";
    const char *options = t->has_rowid ? (is_strict ? " STRICT" : "")
                                       : (is_strict ? " STRICT, WITHOUT ROWID" : " WITHOUT ROWID");
    set_scene("%s",
              with_table(text("CREATE TABLE %s.t@(id@ %s, %s%s)%s", schema, id, rest, key, options),
                         number));
}

static void add_indexes(int n, const char *schema) {
    for (int i = one_in(3) ? 0 : 1 + (int)below(3); i; i--)
        set_scene("CREATE INDEX %s.i%d_%d ON t%d%s", schema, n, i, n,
                  around("{(ref@)|(ref@)|(ref@)|(alt@)|(k)|(k)|(g)|(label@)|(day@)|(id@)|(k, g)|"
                         "(ref@, day@)|(ref@, qty@, price@)|(alt@, ref@, label@, g, k)|(g, k DESC)|"
                         "{(ref@ DESC)|(ref@, price@ DESC)|(k DESC)|(day@ DESC, ref@)}|"
                         "{(ref@) WHERE qty@ > 0|(k) WHERE k IS NOT NULL|(alt@) WHERE g <> 0}|"
                         "{(lower(label@))|(ref@ + 0)|(ref@, qty@ * price@)|(id@ % 4)}|"
                         "{(k COLLATE {NOCASE|RTRIM|BINARY})|(ref@, label@ COLLATE NOCASE)}}",
                         text("%d", n)));
}

static void measure(relation *t) {
    t->rows = (double)number("SELECT max(1, count(*)) FROM %s", t->sql);
    for (field *f = t->fields + 1; f < t->fields + t->count; f++)
        f->repeats = f->domain & JOINABLE
                         ? (double)number("SELECT coalesce(sum(n * n) / sum(n), 1) FROM (SELECT "
                                          "count(*) AS n FROM %s GROUP BY %s)",
                                          t->sql, f->name)
                         : t->rows / 8 + 1;
}

/* Only a temporary view may read another file. */
static void create_views(bool are_temporary) {
    while (warehouse.view_count < WAREHOUSE_VIEWS) {
        start_query(true);
        relation view = any_derived();
        const char *name = text("v%d", warehouse.view_count);
        set_scene("CREATE %sVIEW %s%s AS %s", are_temporary ? "TEMP " : "", name,
                  any_column_list(&view), with_common_tables(view.sql));
        view.sql = name;
        warehouse.views[warehouse.view_count++] = view;
    }
}

void make_warehouse(int rows) {
    overrule_choices(0);
    start_afresh();
    clear_scene();
    current = (database){.size = rows > 2000 ? rows : 0};
    warehouse = (warehouse_contents){.most_rows = 250 + 2 * rows, .is_read_only = one_in(4)};
    choose_contents();
    set_up_files();
    const int sizes[WAREHOUSE_TABLES] = {rows, rows / 3 + 3, rows / 20 + 9, 9, 5};
    const char *key =
        vary("{@|@|@ * 1000000007|printf('%%s%%d', iif(i %% 3, 'a', 'A'), @)|"
             "CASE i %% 3 WHEN 0 THEN @ / 2.0 WHEN 1 THEN CAST(@ AS TEXT) ELSE @ END}");
    const bool uses_two_files = one_in(8);
    set_scene("BEGIN");
    for (int n = 0; n < WAREHOUSE_TABLES; n++) {
        relation *t = &warehouse.tables[n];
        const char *schema = uses_two_files && one_in(2) ? "aux" : "main";
        const int count = (n || !current.size) && one_in(30) ? (int)below(2) : sizes[n];
        create_table(t, n, schema);
        if (rows <= MOST_LISTED_ROWS)
            insert_listed(t, count);
        else if (count)
            insert_computed(t, count, rows, key);
        add_indexes(n, schema);
        measure(t);
    }
    set_scene("%s", vary("CREATE TABLE sink(a {||UNIQUE|INTEGER|TEXT}, b, c)"));
    const bool has_temporary_views = uses_two_files || one_in(8);
    if (!has_temporary_views)
        create_views(false);
    set_scene("COMMIT");
    if (one_in(2))
        analyze_scene();
    if (warehouse.is_read_only) {
        reopen_read_only();
        set_scene("ATTACH 'file:aux.db?mode=ro' AS aux");
    }
    if (has_temporary_views)
        create_views(true);
    if (!warehouse.is_read_only && !one_in(4))
        set_scene("SELECT gpumap_promise('announcements')");
    if (!current.size && one_in(10))
        set_scene("PRAGMA automatic_index = OFF");
    if (one_in(60))
        reverse_scans();
    if (one_in(20))
        set_scene("%s", vary("SELECT gpumap_config('memory_limit', {3000|100000|300000|1000000})"));
    if (!warehouse.is_read_only && one_in(15))
        set_scene("BEGIN; UPDATE t1 SET qty1 = 3 WHERE id1 %% 4 = 1");
}

/* ---- Writes between rows ---- */

void add_warehouse_writes(trial *t) {
    int rows = 0;
    EACH (write, t->between_rows) {
        rows += 1 + (int)below(3);
        *write = (interruption){
            rows, around("{INSERT INTO sink VALUES (1, 2, 3)|{DELETE FROM t@|UPDATE t@ SET "
                         "{qty@ = 1, label@ = 'due'|ref@ = ref@ + 1|g = 3 - g, k = 7}} WHERE "
                         "{id@ % 3 = 1|id@ % 2 = 0|g = 1}|INSERT OR IGNORE INTO t@ SELECT id@ + "
                         "500000, ref@, alt@, k, g, label@, day@, 2, price@ FROM t@ LIMIT 5}",
                         vary("{0|0|1|1|2|3|4}"))};
    }
    t->effects = "SELECT * FROM sink";
}

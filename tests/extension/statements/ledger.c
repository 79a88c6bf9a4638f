/* The table that reports are made of. See reports.h. */
#include "reports.h"

#define LEDGER_COLUMNS "id, k, label, mixed, qty, price, day, note"

/* ---- Values, as expressions of the row's number i ---- */

static const char *scattered(int limit) {
    return text("(scramble(i + %d) %% %d)", (int)below(1000), limit);
}

static const char *skewed(int limit) {
    return one_in(3) ? scattered(limit) : text("(%d / (%s + 1) - 1)", limit, scattered(limit));
}

static const char *any_of(const char *const *values, int count, int chosen) {
    const char *cases = "";
    for (int i = 0; i < chosen; i++)
        cases = text("%s WHEN %d THEN %s", cases, i, values[below(count)]);
    return text("CASE %s%s END", skewed(chosen), cases);
}

static const char *now_and_then(const char *rare, const char *usual, int rows) {
    return text("iif(%s, %s, %s)", scattered(2 + (int)below(rows / 2 + 2)), usual, rare);
}

static const char *with_nulls(const char *value) {
    return one_in(2) ? value : text("iif(%s, %s, NULL)", scattered(2 + (int)below(20)), value);
}

static const char *const labels[] = {"'paid'", "'Paid'",  "'paid '", "'PAID  '",  "'due'", "''",
                                     "'é'",    "'É'",     "'10'",    "'9'",       "'1.0'", "'a_b'",
                                     "'a%'",   "'it''s'", "'ab'",    "'deadbeef'"};
static const char *const twins[] = {"1",   "1.0", "'1'", "0",     "-0.0", "0.0",  "2",
                                    "2.0", "2.5", "'a'", "x'61'", "'A'",  "NULL", "-1"};

static const char *label_values(int rows) {
    return one_in(4) ? text("iif(i %% 3, 'n', 'N') || %s", skewed(rows + 1))
                     : any_of(labels, COUNT(labels), 2 + (int)below(9));
}

static const char *quantities(int rows) {
    const char *usual = vary("%s{|| - 5| * 1000000007}", skewed(40));
    return one_in(4) ? now_and_then(vary("{9223372036854775807|-9223372036854775808|"
                                         "4611686018427387904|9007199254740993|0.5|'7'|'x'}"),
                                    usual, rows)
                     : usual;
}

static const char *prices(int rows) {
    const char *usual = around(
        "{@ / 100.0|@ / 4.0|@ * 0.1 - 30|@ * 0.1 + 1e12 * (i % 2)|1.0 / (@ + 1)}", skewed(2000));
    return one_in(5) ? now_and_then(vary("{1e30|-1e30|1e-40|5e-324|1e300|9e999|-9e999|-0.0|'1.5x'|"
                                         "iif(i %% 2, 1e20, -1e20)}"),
                                    usual, rows)
                     : usual;
}

static const char *times(int rows) {
    const char *seconds = one_in(2) ? text("1670000000 + i * %d", 60000000 / (rows + 1))
                                    : text("1670000000 + %s", scattered(60000000));
    const char *usual = around("{datetime(@, 'unixepoch')|date(@, 'unixepoch')|@|"
                               "strftime('%Y-%m-%dT%H:%M:%fZ', @, 'unixepoch')}",
                               seconds);
    return one_in(4) ? now_and_then(vary("{'2023-02-31'|'12:30'|'soon'|2460000.5|''|"
                                         "'2023-06-01 10:00+02:00'}"),
                                    usual, rows)
                     : usual;
}

static const char *notes(int rows) {
    const char *usual = text("json_object('n', %s, 'w', %s)", skewed(30), label_values(rows));
    return one_in(2) ? usual
                     : now_and_then(one_in(2) ? "'no JSON'" : "json_array(printf('%5000d', i))",
                                    usual, rows);
}

static const char *contents(int rows) {
    const char *values[] = {
        skewed(one_in(2) ? 12 : rows + 1),
        label_values(rows),
        one_in(3) ? any_of(awkward, AWKWARD_VALUES, 12) : any_of(twins, COUNT(twins), 8),
        quantities(rows),
        prices(rows),
        times(rows),
        notes(rows),
    };
    const char *list = vary("{i|i|i * 7 - 20|scramble(i)}");
    EACH (value, values)
        list = text("%s, %s", list, with_nulls(*value));
    return text("SELECT %s FROM %s WHERE %d", list, series(rows + !rows), rows);
}

const char *ledger_value(void) {
    return one_in(12)  ? PICK(awkward)
           : one_in(4) ? PICK(labels)
                       : vary("{0|1|2|3|5|10|-1|2.5|0.1|100|'2023-06-01'}");
}

/* ---- The schema ---- */

static void create_ledger(int rows) {
    const bool has_rowid = !one_in(8);
    set_scene("%s",
              vary("CREATE TABLE ledger(id INTEGER %s, k {INTEGER|INT|}, label {TEXT|TEXT|"
                   "VARCHAR(9)||TEXT COLLATE NOCASE|TEXT COLLATE RTRIM}, mixed {|||NUMERIC|BLOB|"
                   "COLLATE NOCASE}, qty {INTEGER|INTEGER|}, price {REAL|NUMERIC(10, 2)||TEXT}, "
                   "day {TEXT|DATETIME|}, note TEXT)%s",
                   has_rowid && one_in(3) ? "" : "PRIMARY KEY", has_rowid ? "" : " WITHOUT ROWID"));
    set_scene("INSERT INTO ledger %s", contents(rows));
    if (one_in(7))
        set_scene(
            "%s",
            vary("ALTER TABLE ledger ADD extra INT {DEFAULT 5|AS (k + 1)|AS (length(label))}"));
    for (int i = one_in(3) ? 0 : 1 + (int)below(4); i; i--)
        set_scene("CREATE INDEX i%d ON ledger%s", i,
                  vary("{(k)|(k)|(label)|(label)|(day)|(mixed)|(price)|(k, label)|(label, qty)|"
                       "(k DESC)|(label, k DESC, price)|(k, mixed)|(label COLLATE NOCASE)|"
                       "(k) WHERE qty > 1|(lower(label))|(qty, price, mixed)}"));
}

/* Views that have the totals, the distinct rows or the top themselves. */
static void create_summaries(void) {
    for (int i = 1; i <= SUMMARIES; i++) {
        const char *select = vary(
            "{SELECT {k|label|mixed|lower(label)|date(day)|k %% 3} AS c1, {count(*)|max(mixed)|"
            "min(price)|count(DISTINCT qty)} AS c2 FROM @ GROUP BY {1|c1}{|| HAVING c2 > 1}{|| "
            "ORDER "
            "BY 2 DESC{| LIMIT 4}}|SELECT label AS c1, qty AS c2 FROM @ GROUP BY k|SELECT "
            "max(label) "
            "AS c1, count(*) AS c2 FROM @|SELECT DISTINCT {k|label|mixed} AS c1, qty > 2 AS c2 "
            "FROM @|"
            "SELECT {id|label} AS c1, price AS c2 FROM @ ORDER BY {price|qty DESC} LIMIT 5}");
        const char *from =
            vary("{ledger|ledger|ledger|kept|computed}{|| WHERE qty > 1| WHERE day < "
                 "date('now')| WHERE k IN (SELECT k FROM chosen)}");
        if (i > 1 && one_in(4))
            select = vary("SELECT * FROM summary1{| WHERE c2 > 0}");
        set_scene("%s", vary("CREATE {|||TEMP }VIEW summary%d{|(c1, c2)} AS %s", i,
                             around(select, from)));
    }
}

static void create_others(void) {
    set_scene("CREATE VIEW kept AS SELECT * FROM ledger%s",
              vary("{| WHERE qty > 0| WHERE label <> 'due'| WHERE k %% 3 AND day NOTNULL|"
                   " WHERE k > 0| ORDER BY id DESC}"));
    set_scene("CREATE VIEW computed(" LEDGER_COLUMNS ") AS SELECT %s FROM ledger%s",
              vary("id, {k|k %% 7|+k}, {label|lower(label)|label COLLATE NOCASE|coalesce(label, "
                   "'none')}, {mixed|CAST(mixed AS TEXT)|mixed + 0}, {qty|CAST(qty AS INTEGER)}, "
                   "{price * qty|round(price, 1)|CAST(price AS REAL)}, {date(day)|day}, note"),
              vary("{| WHERE label IS NOT 'due'}"));
    set_scene("%s", vary("CREATE VIEW stacked AS SELECT * FROM {kept|computed} WHERE id %% 5"));
    create_summaries();
    set_scene("%s",
              vary("CREATE TABLE chosen(k {INTEGER|INTEGER|INTEGER UNIQUE}, label TEXT);"
                   "INSERT OR IGNORE INTO chosen SELECT k, label FROM ledger WHERE k %% 3 < 2 AND "
                   "label NOTNULL LIMIT {5|40};"
                   "CREATE TABLE sink(a {|UNIQUE ON CONFLICT IGNORE}, b, c)"));
}

void make_ledger(int rows) {
    overrule_choices(0);
    start_afresh();
    clear_scene();
    current = (database){.size = rows > 2000 ? rows : 0};
    set_up_files();
    const char *replaced = one_in(25) ? PICK(replaceable) : NULL;
    if (replaced)
        replace_builtin(replaced);
    set_scene("BEGIN");
    create_ledger(rows);
    create_others();
    set_scene("COMMIT");
    if (one_in(3))
        analyze_scene();
    const bool is_read_only = one_in(5);
    if (is_read_only)
        reopen_read_only();
    if (is_read_only && replaced)
        replace_builtin(replaced);
    if (one_in(50))
        reverse_scans();
    if (one_in(12))
        set_scene("%s", vary("SELECT gpumap_config('memory_limit', {3000|100000|300000|1000000})"));
    if (!is_read_only && one_in(12))
        set_scene("BEGIN; UPDATE ledger SET qty = 3 WHERE id %% 4 = 1");
}

/* ---- Writes between rows ---- */

void add_ledger_writes(trial *t) {
    int rows = 0;
    EACH (write, t->between_rows)
        *write = (interruption){
            rows += 1 + (int)below(3),
            vary("{INSERT INTO sink VALUES (1, 2, 3)|DELETE FROM chosen WHERE k %% 2|"
                 "{DELETE FROM ledger|UPDATE ledger SET {qty = 1, price = 0.5|k = k + 1|"
                 "label = 'due'}} WHERE {id %% 3 = 1|k = 1|id %% 7 = 0}|"
                 "INSERT OR IGNORE INTO ledger(id, k, label, qty) SELECT id + 500000, k + 1, "
                 "label, 2 FROM ledger LIMIT 5}")};
    t->effects = "SELECT * FROM sink";
}

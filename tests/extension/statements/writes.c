/* DELETE, UPDATE, INSERT and CREATE TABLE AS. */
#include "generator.h"

static const table *any_stored(void) {
    return &current.tables[below(STORED_TABLES)];
}

/* The target, and all that its triggers and foreign keys may change. */
static const char *effects_on(const table *target) {
    const table *next = &current.tables[(target->stored + 1) % STORED_TABLES];
    return text("SELECT %sn, a, b, \"%w\", g, v FROM %s.\"%w\" NOT INDEXED; SELECT * FROM log; "
                "SELECT * FROM child; SELECT count(n) FROM %s.\"%w\"",
                target->has_rowid ? "_rowid_, " : "", target->columns[OWN_KEY], target->schema,
                target->name, next->schema, next->name);
}

static const char *any_returning(void) {
    return one_in(5)
               ? vary(" RETURNING {n|a, b|n + 1 AS m, g|{a|lower(a)} IN (SELECT k FROM single)}")
               : "";
}

static trial change_rows(bool deletes) {
    const table *t = any_stored();
    term target = stored_term(t);
    draft.names++;
    draft.outer_rows = t->rows;
    const char *where = filter(&target), *start;
    if (deletes) {
        start = text("DELETE FROM %s", target.text);
    } else if (one_in(4)) {
        /* Whether a row breaks a constraint depends on the rows that were changed before it. */
        start = vary("UPDATE {|OR IGNORE |OR FAIL |OR REPLACE }%s SET n = {n + 7|n + 1|n - "
                     "3|nullif(n, 5)|1000}",
                     target.text);
    } else if (one_in(8)) {
        start = text("UPDATE %s SET %s = %s", target.text, vary("{v|a|b}"), membership(&target));
    } else {
        start =
            vary("UPDATE %s SET {v = n|a = b|a = b, b = a|(a, g) = (b, ?)|a = NULL}", target.text);
    }
    return (trial){text("%s WHERE %s%s", start, where, any_returning()), effects_on(t)};
}

static trial update_from(void) {
    const table *t = any_stored();
    term target = stored_term(t);
    target.is_alone = false;
    const char *key = key_of(&target, any_key_column());
    return (trial){vary("UPDATE %s SET v = {-1|single.k} FROM single WHERE %s = single.k AND %s",
                        target.text, key, one_in(2) ? "1" : filter(&target)),
                   effects_on(t)};
}

static trial insert_rows(void) {
    body b = any_body();
    const table *t = one_in(3) ? &current.tables[b.outer.table->stored] : any_stored();
    const char *columns = all_columns(&b.outer);
    if (one_in(4))
        return (trial){text("INSERT INTO log SELECT %s %s", columns, b.text), "SELECT * FROM log"};
    bool upserts = one_in(4);
    return (trial){
        text("%s INTO %s(n, a, b, %s, g, v) SELECT %s %s%s%s",
             upserts ? "INSERT" : vary("{INSERT|INSERT OR {IGNORE|REPLACE|FAIL}|REPLACE}"),
             table_name(t), spell_name(t->columns[OWN_KEY]), columns, b.text,
             upserts ? vary(" ON CONFLICT DO {NOTHING|UPDATE SET {v = excluded.v|a = excluded.a}}")
                     : "",
             any_returning()),
        effects_on(t)};
}

static trial create_table(void) {
    trial t = any_select();
    const char *schema = vary("{main|temp|aux}");
    /* Its CTEs belong after the AS. */
    t.sql = vary("CREATE TABLE {|IF NOT EXISTS }%s.made AS %s%s %s", schema,
                 draft.ctes ? "WITH " : "", draft.ctes, t.sql);
    draft.ctes = NULL;
    t.effects =
        text("SELECT * FROM made; SELECT sql FROM %s.sqlite_master WHERE name = 'made'", schema);
    return t;
}

trial any_write(void) {
    uint64_t choice = below(20);
    return choice < 7    ? change_rows(true)
           : choice < 12 ? change_rows(false)
           : choice < 13 ? update_from()
           : choice < 18 ? insert_rows()
                         : create_table();
}

/* ---- Writes between the rows of a SELECT ---- */

static const char *any_interruption(void) {
    const table *t = any_stored();
    const char *name = text("%s.\"%w\"", t->schema, t->name), *value = PICK(current.pool);
    const char *some = vary("n %% {2|3|5} = {0|1}");
    switch (below(8)) {
    case 0:
    case 1:
        return text("DELETE FROM %s WHERE %s", name, some);
    case 2:
    case 3:
        return vary("UPDATE %s SET {a = b, b = a|v = n|g = 3|n = n + 1000000} WHERE %s", name,
                    some);
    case 4:
        return text("UPDATE %s SET a = %s WHERE %s", name, one_in(4) ? "NULL" : value, some);
    case 5:
        return vary("{INSERT INTO single VALUES (%s)|DELETE FROM single WHERE k <> %s}", value);
    default:
        return vary(
            "INSERT OR IGNORE INTO %s(n, a, b, g, v) SELECT n + {1|500000}, %s, b, g, v FROM %s "
            "LIMIT 5",
            name, one_in(4) ? "NULL" : value, name);
    }
}

void add_interruptions(trial *t) {
    int rows = 0;
    EACH (write, t->between_rows)
        *write = (interruption){rows += 1 + (int)below(3), any_interruption()};
    t->effects = "SELECT * FROM single";
}

/* See shop.h. */
#include "shop.h"

const shop_query shop[] = {
    {"SELECT count(*) FROM events WHERE " KNOWN, TOTALS},
    {"SELECT day, count(*), sum(amount) FROM events WHERE " KNOWN " GROUP BY day", TOTALS},
    {"SELECT day, count(*), sum(amount) FROM events WHERE day >= '2026-10-01' AND user_id IN "
     "(SELECT id FROM users WHERE country = 'C7') GROUP BY day",
     TOTALS},
    {"SELECT * FROM events WHERE " ORPHAN, ROWS},
    {"SELECT * FROM events e WHERE NOT EXISTS (SELECT 1 FROM users u WHERE u.id = e.user_id)",
     ROWS},
    {"SELECT e.* FROM events e LEFT JOIN users u ON u.id = e.user_id WHERE u.id IS NULL", ROWS},
    {"SELECT * FROM imports i WHERE NOT EXISTS (SELECT 1 " SAME_DAY ")", ROWS},
    {"SELECT user_id, day FROM imports EXCEPT SELECT user_id, day FROM events", ROWS},
    {"SELECT * FROM events WHERE amount = 7 OR " ORPHAN, ROW_BY_ROW},
    {"SELECT amount, " KNOWN " FROM events", ROW_BY_ROW},
};

const char *const writes[] = {
    "DELETE FROM events WHERE " ORPHAN,
    "UPDATE events SET amount = 0 WHERE " ORPHAN,
    "INSERT INTO events SELECT *, 0 FROM imports i WHERE NOT EXISTS (SELECT 1 " SAME_DAY ")",
    "REPLACE INTO users SELECT user_id, day FROM events WHERE " ORPHAN,
    "CREATE TABLE orphans AS SELECT * FROM events WHERE " ORPHAN,
    "WITH known AS (SELECT id FROM users) DELETE FROM events WHERE user_id NOT IN known",
};

void rewrite_always(void) {
    set_scene("SELECT gpumap_config('rewrite', 'always')");
}

void make_shop(int size) {
    clear_scene();
    set_scene("CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);"
              "CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER);"
              "CREATE TABLE imports(user_id INTEGER, day TEXT);"
              "INSERT INTO users SELECT i * 1000003, 'C' || (i %% 9) FROM %s;"
              "INSERT INTO events SELECT (i * 7 %% %d + 1) * 1000003 + (i %% 20 = 0),"
              " date('2026-09-20', (i %% 31) || ' days'), i %% 100 FROM %s;"
              "INSERT INTO imports SELECT user_id, iif(rowid %% 25, day, 'new') FROM events",
              series(size), size, series(size));
    rewrite_always();
}

sqlite3_stmt *prepare_rewritten(const char *sql) {
    sqlite3_stmt *statement;
    assert_int_equal(gpumap_prepare(db, sql, -1, &statement, NULL), SQLITE_OK);
    assert_int_not_equal(levels_of(sqlite3_sql(statement)), 0);
    return statement;
}

const char *rows_of(sqlite3_stmt *statement) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    while (sqlite3_step(statement) == SQLITE_ROW)
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            sqlite3_str_appendall(out, i ? "|" : sqlite3_str_length(out) ? " " : "");
            show_value(out, statement, i);
        }
    if (sqlite3_reset(statement))
        sqlite3_str_appendall(out, sqlite3_errmsg(db));
    return keep(out);
}

verdict check(const char *sql, const char *effects) {
    verdict v = compare_in_parts_too((trial){sql, .effects = effects});
    assert_false(v.differs);
    return v;
}

void check_level(const char *sql, int level) {
    verdict v = check(sql, NULL);
    if (v.levels != level || !v.has_rows)
        fail_msg("%s\n  has the levels %d, not %d, or has no rows", sql, v.levels, level);
}

void check_levels(void) {
    EACH (s, shop)
        check_level(s->sql, s->level);
}

void check_answers(void) {
    EACH (s, shop)
        check(s->sql, NULL);
    EACH (write, writes)
        check(*write, ALL_TABLES);
}

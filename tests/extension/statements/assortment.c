/* See lists.h. */
#include "lists.h"

/* Reals are halves, so that every version of SQLite sums them exactly. */
void make_assortment(void) {
    clear_scene();
    set_scene(
        "BEGIN;"
        "CREATE TABLE t(id INTEGER PRIMARY KEY, a INT, b TEXT, c TEXT COLLATE NOCASE, r REAL, x);"
        "CREATE TABLE u(id INTEGER PRIMARY KEY, a INT, b TEXT, k INT, j TEXT, day TEXT);"
        "CREATE TABLE v(a INT, w TEXT, m INT); CREATE TABLE empty(a INT, b TEXT);"
        "CREATE TABLE ix(p INT, q TEXT, s INT);"
        "CREATE INDEX by_p ON ix(p, q); CREATE INDEX by_s ON ix(s);"
        "CREATE TABLE wr(p INT, q TEXT, z, PRIMARY KEY (p, q)) WITHOUT ROWID");
    set_scene(
        "INSERT INTO t SELECT i, nullif(i * 5 %% 9, 7), nullif(char(97 + i %% 4), 'd'),"
        " substr('abABba', 1 + i %% 6, 1), nullif(i %% 5, 3) / 2.0,"
        " CASE i %% 5 WHEN 0 THEN 1 WHEN 1 THEN 1.0 WHEN 2 THEN '1' WHEN 3 THEN i END FROM %s",
        series(24));
    set_scene("INSERT INTO u SELECT i, nullif(i * 3 %% 7, 5), char(97 + i * i %% 5), 17 - i,"
              " json_object('n', i %% 3, 'list', json_array(i, 'a')),"
              " date('2020-01-30', (i %% 6) || ' days') FROM %s",
              series(16));
    set_scene("INSERT INTO v SELECT nullif(i * 7 %% 5, 0), char(97 + i %% 3), i FROM %s",
              series(9));
    set_scene("INSERT INTO ix SELECT nullif(i * 4 %% 7, 6), char(99 - i %% 3), i * 5 %% 11 FROM %s",
              series(18));
    set_scene("INSERT INTO wr SELECT i %% 4, char(110 - i), i * 3 %% 5 FROM %s; COMMIT",
              series(12));
    set_scene("SELECT gpumap_promise('announcements')");
    rewrite_always();
}

static void add_lengths(sqlite3_context *call, int count, sqlite3_value **values) {
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += sqlite3_value_bytes(values[i]);
    sqlite3_result_int(call, sum);
}

void add_scalar(const char *name, int arguments, bool is_deterministic) {
    const int flags =
        SQLITE_UTF8 | SQLITE_INNOCUOUS | (is_deterministic ? SQLITE_DETERMINISTIC : 0);
    assert_int_equal(
        sqlite3_create_function(db, name, arguments, flags, NULL, add_lengths, NULL, NULL),
        SQLITE_OK);
    set_scene("-- Here the application adds the scalar %s, as assortment.c does.\n", name);
}

typedef struct letters {
    int count;
    char each[60];
} letters;

static void add_letter(sqlite3_context *call, int count, sqlite3_value **values) {
    letters *all = sqlite3_aggregate_context(call, sizeof *all);
    const char *value = count ? (const char *)sqlite3_value_text(values[0]) : NULL;
    if (all && all->count < (int)sizeof all->each)
        all->each[all->count++] = *(value && *value ? value : "-");
}

static void give_letters(sqlite3_context *call) {
    const letters *all = sqlite3_aggregate_context(call, 0);
    sqlite3_result_text(call, all ? all->each : "", all ? all->count : 0, SQLITE_TRANSIENT);
}

static void keep_letter(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)call, (void)count, (void)values;
}

void add_aggregate(const char *name, int arguments) {
    const int flags = SQLITE_UTF8 | SQLITE_INNOCUOUS | SQLITE_DETERMINISTIC;
    assert_int_equal(sqlite3_create_window_function(db, name, arguments, flags, NULL, add_letter,
                                                    give_letters, give_letters, keep_letter, NULL),
                     SQLITE_OK);
    set_scene("-- Here the application adds the aggregate %s, as assortment.c does.\n", name);
}

static int compare_backwards(void *unused, int left_size, const void *left, int right_size,
                             const void *right) {
    (void)unused;
    const int shorter = left_size < right_size ? left_size : right_size;
    const int order = shorter ? memcmp(right, left, shorter) : 0;
    return order ? order : right_size - left_size;
}

void add_collation(const char *name) {
    assert_int_equal(sqlite3_create_collation(db, name, SQLITE_UTF8, NULL, compare_backwards),
                     SQLITE_OK);
    set_scene("-- Here the application adds the collation %s, as assortment.c does.\n", name);
}

/* See scenes.h. With no argument it lists its scenes; with a name it plays that one on shop.db. */
#include "scenes.h"

sqlite3 *db;

sqlite3 *open_shop(void) {
    sqlite3 *opened;
    if (sqlite3_open("shop.db", &opened) != SQLITE_OK)
        exit(EXIT_FAILURE);
    sqlite3_exec(opened, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    return opened;
}

/* After a step that succeeds, SQLite may still have the message of an earlier error. */
int show_code(const char *what, int code) {
    printf("%s: %d, %d, %s; autocommit %d\n", what, code, sqlite3_extended_errcode(db),
           code == SQLITE_DONE ? "done" : sqlite3_errmsg(db), sqlite3_get_autocommit(db));
    return code;
}

static int print_row(void *unused, int count, char **values, char **names) {
    (void)unused;
    for (int i = 0; i < count; i++)
        printf("%s=%s|", names[i], !values ? "none" : values[i] ? values[i] : "NULL");
    putchar('\n');
    return 0;
}

void run(sqlite3 *connection, const char *sql) {
    char *error = NULL;
    const int code = sqlite3_exec(connection, sql, print_row, NULL, &error);
    printf("exec: %d, %s; %d changes of %d, rowid %lld\n", code, error ? error : "no error",
           sqlite3_changes(connection), sqlite3_total_changes(connection),
           sqlite3_last_insert_rowid(connection));
    sqlite3_free(error);
}

sqlite3_stmt *prepare(const char *sql) {
    sqlite3_stmt *s;
    show_code("prepare", sqlite3_prepare_v2(db, sql, -1, &s, NULL));
    return s;
}

static const char *or_null(const void *text) {
    return text ? text : "NULL";
}

int show_step(sqlite3_stmt *s) {
    const int code = sqlite3_step(s);
    if (code != SQLITE_ROW)
        return show_code("step", code);
    for (int i = 0; i < sqlite3_data_count(s); i++) {
        const int type = sqlite3_column_type(s, i);
        printf("%d %lld %g ", type, sqlite3_column_int64(s, i), sqlite3_column_double(s, i));
        printf("%s|", or_null(sqlite3_column_text(s, i)));
    }
    putchar('\n');
    return code;
}

void show_rows(sqlite3_stmt *s) {
    while (show_step(s) == SQLITE_ROW)
        continue;
}

void show_statement(sqlite3_stmt *s) {
    char *expanded = sqlite3_expanded_sql(s);
    printf("%s\n%s\nbusy %d, read-only %d, %d values\n", sqlite3_sql(s), expanded,
           sqlite3_stmt_busy(s), sqlite3_stmt_readonly(s), sqlite3_data_count(s));
    sqlite3_free(expanded);
    for (int i = 1; i <= sqlite3_bind_parameter_count(s); i++)
        printf("parameter %s\n", or_null(sqlite3_bind_parameter_name(s, i)));
    for (int i = 0; i < sqlite3_column_count(s); i++)
        printf("column %s %s from %s.%s.%s\n", sqlite3_column_name(s, i),
               or_null(sqlite3_column_decltype(s, i)), or_null(sqlite3_column_database_name(s, i)),
               or_null(sqlite3_column_table_name(s, i)), or_null(sqlite3_column_origin_name(s, i)));
}

void query(const char *sql) {
    sqlite3_stmt *s = prepare(sql);
    show_rows(s);
    show_code("finalize", sqlite3_finalize(s));
}

static const char SHOP[] =
    "CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);"
    "CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER CHECK (amount < 1000));"
    "CREATE TABLE log(n UNIQUE);"
    "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 60000)"
    "INSERT INTO events SELECT i * i % 1013, 'day ' || i % 7, i % 997 FROM n;"
    "INSERT INTO users SELECT rowid, char(97 + rowid % 3) FROM events LIMIT 900;";

int main(int argc, char **argv) {
    const scene *const lists[] = {statement_scenes, callback_scenes, process_scenes};
    if (argc > 1)
        db = open_shop();
    if (argc > 1 && !strcmp(argv[1], "make"))
        run(db, SHOP);
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const scene *each = lists[i]; each->name; each++)
            if (argc == 1)
                puts(each->name);
            else if (!strcmp(argv[1], each->name))
                each->play();
    return sqlite3_close(db);
}

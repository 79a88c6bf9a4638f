/* Scenes of preparing, binding and stepping. */
#include "scenes.h"

#include <uchar.h>

static void every_way_to_prepare(void) {
    const char *text = REPORT "; SELECT 2", *tail;
    const char16_t *wide = u"" REPORT "; SELECT 2";
    const void *wide_tail;
    sqlite3_stmt *s[6];
    show_code("prepare", sqlite3_prepare(db, text, -1, &s[0], &tail));
    show_code("prepare", sqlite3_prepare_v2(db, text, (int)strlen(REPORT), &s[1], NULL));
    show_code("prepare", sqlite3_prepare_v3(db, text, -1, SQLITE_PREPARE_NO_VTAB, &s[2], NULL));
    show_code("prepare", sqlite3_prepare16(db, wide, -1, &s[3], &wide_tail));
    show_code("prepare", sqlite3_prepare16_v2(db, wide, -1, &s[4], NULL));
    show_code("prepare",
              sqlite3_prepare16_v3(db, wide, -1, SQLITE_PREPARE_PERSISTENT, &s[5], NULL));
    printf("tails %td %td\n", tail - text, (const char16_t *)wide_tail - wide);
    for (int i = 0; i < COUNT_OF(s); i++) {
        sqlite3_bind_int(s[i], 1, 100 * i);
        show_step(s[i]);
    }
    for (int i = 0; i < COUNT_OF(s); i++) {
        show_statement(s[i]);
        printf("%d %d\n", *(const char16_t *)sqlite3_column_text16(s[i], 0),
               *(const char16_t *)sqlite3_column_name16(s[i], 1));
        show_rows(s[i]);
        show_code("finalize", sqlite3_finalize(s[i]));
    }
}

static int stop_at_once(void *unused, int count, char **values, char **names) {
    (void)unused, (void)names;
    return printf("%d %s\n", count, values[0]);
}

static void exec_and_get_table(void) {
    char **table, *error;
    int rows, columns;
    run(db, NULL);
    run(db, " ; -- nothing");
    run(db, "SELECT count(*) FROM events WHERE " KNOWN ";\n  SELECT 2; SELECT nothing; SELECT 3");
    run(db, "INSERT INTO log SELECT DISTINCT user_id FROM events WHERE NOT " KNOWN ";"
            "INSERT INTO log SELECT user_id FROM events WHERE " KNOWN "; SELECT 4");
    run(db, "PRAGMA empty_result_callbacks = ON; " REPORT "; SELECT 5");
    show_code("exec", sqlite3_exec(db, LISTING "; DELETE FROM users", stop_at_once, NULL, &error));
    puts(error);
    sqlite3_free(error);
    sqlite3_get_table(db, LISTING, &table, &rows, &columns, NULL);
    printf("%d %d %s\n", rows, columns, table[rows * columns + 1]);
    sqlite3_free_table(table);
}

static void say_freed(void *text) {
    printf("freed %s\n", (const char *)text);
}

static void bindings_and_reuse(void) {
    sqlite3_stmt *s = prepare("SELECT day, count(*), ?3, :unbound FROM events JOIN users ON id = "
                              "user_id WHERE country = @country AND day LIKE ?6 GROUP BY day");
    sqlite3_bind_text(s, 5, "b", -1, say_freed);
    sqlite3_bind_text(s, 6, "day%", -1, SQLITE_STATIC);
    sqlite3_bind_blob(s, 3, "\0\1", 2, SQLITE_TRANSIENT);
    show_step(s);
    show_statement(s);
    show_code("bind", sqlite3_bind_text(s, 5, "refused", -1, say_freed));
    show_code("reset", sqlite3_reset(s));
    show_rows(s);
    show_statement(s);
    show_code("bind", sqlite3_bind_int(s, 3, 1));
    show_rows(s);
    sqlite3_reset(s);
    sqlite3_bind_text(s, 5, "c", -1, say_freed);
    sqlite3_bind_double(s, 3, 0.5);
    show_rows(s);
    sqlite3_reset(s);
    sqlite3_clear_bindings(s);
    show_rows(s);
    show_statement(s);
    sqlite3_finalize(s);
}

static void count_of_runs(void) {
    sqlite3_stmt *s = prepare("SELECT count(*) FROM events WHERE " KNOWN);
    for (int i = 0; i < 4; i++) {
        show_rows(s);
        printf("%d runs; has stepped %d\n", sqlite3_stmt_status(s, SQLITE_STMTSTATUS_RUN, i == 1),
               sqlite3_stmt_status(s, SQLITE_STMTSTATUS_VM_STEP, true) > 0);
    }
    sqlite3_finalize(s);
}

static void pointed_at(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    const int *number = sqlite3_value_pointer(values[0], "number");
    sqlite3_result_int(context, number ? *number : -1);
}

static void pointers(void) {
    int number = 990;
    sqlite3_create_function(db, "pointed_at", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                            pointed_at, NULL, NULL);
    sqlite3_stmt *s =
        prepare("SELECT count(*) FROM events WHERE " KNOWN " AND amount > pointed_at(?)");
    sqlite3_bind_pointer(s, 1, &number, "number", NULL);
    for (; number < 993; number++)
        show_rows(s);
    sqlite3_finalize(s);
    query(LISTING);
}

static void errors(void) {
    static const char *const failing[] = {
        "UPDATE events SET amount = amount * 2 WHERE " KNOWN,
        "INSERT OR FAIL INTO log SELECT user_id FROM events WHERE " KNOWN,
        "INSERT OR ROLLBACK INTO log SELECT user_id FROM events WHERE " KNOWN,
        "SELECT country, json(max(day)) FROM events JOIN users ON id = user_id GROUP BY 1",
    };
    for (int way = 0; way < 4; way++)
        for (int i = 0; i < COUNT_OF(failing); i++) {
            sqlite3_stmt *s;
            sqlite3_extended_result_codes(db, way == 1);
            run(db, way == 2 ? "BEGIN; DELETE FROM log" : "DELETE FROM log");
            (way == 3 ? sqlite3_prepare : sqlite3_prepare_v2)(db, failing[i], -1, &s, NULL);
            show_rows(s);
            show_code("reset", sqlite3_reset(s));
            show_code("reset", sqlite3_reset(s));
            run(db, "SELECT count(*) FROM log");
            show_rows(s);
            show_code("finalize", sqlite3_finalize(s));
            run(db, "SELECT count(*), sum(n) FROM log; COMMIT");
        }
}

static void writes(void) {
    run(db,
        "BEGIN; CREATE TABLE totals AS SELECT country, sum(amount) FROM events JOIN users ON id "
        "= user_id GROUP BY 1; SELECT * FROM totals");
    query("DELETE FROM events WHERE NOT " KNOWN " AND amount > 994 RETURNING *");
    run(db, "SELECT total_changes(), changes(); COMMIT");
    run(db, "UPDATE users SET country = (SELECT max(day) FROM events WHERE user_id = id) WHERE id "
            "< 30");
    run(db, "INSERT INTO log SELECT DISTINCT user_id FROM events WHERE " KNOWN);
}

static void writes_between_rows(void) {
    static const char *const between[] = {"DELETE FROM events WHERE user_id = 6", "SELECT 1", NULL};
    for (int i = 0; i < COUNT_OF(between); i++) {
        sqlite3_stmt *s =
            prepare("SELECT id, country, (SELECT count(*) FROM events WHERE user_id = "
                    "id) FROM users WHERE id < 10");
        for (int row = 0; row < 4; row++)
            show_step(s);
        sqlite3_blob *blob = NULL;
        if (between[i])
            run(db, between[i]);
        else if (sqlite3_blob_open(db, "main", "users", "country", 9, true, &blob) == SQLITE_OK)
            sqlite3_blob_write(blob, "z", 1, 0);
        sqlite3_blob_close(blob);
        show_rows(s);
        sqlite3_finalize(s);
    }
}

static void changes_to_the_schema(void) {
    static const char *const changes[] = {
        "CREATE INDEX by_user ON events(user_id DESC)",
        "ALTER TABLE events ADD COLUMN note DEFAULT 5",
        "ALTER TABLE users RENAME TO people; CREATE VIEW users AS SELECT * FROM people LIMIT 500",
        "DROP VIEW users",
        "ALTER TABLE people RENAME TO users; DROP INDEX by_user; ALTER TABLE events DROP note",
    };
    static const char *const texts[] = {
        "SELECT * FROM events WHERE " KNOWN " AND amount = 996 AND day = :day",
        "SELECT * FROM events WHERE amount = 996 AND day = :day AND (" KNOWN " OR 0)",
        "SELECT country, count(*) FROM events JOIN users ON id = user_id WHERE day = ? GROUP BY 1",
    };
    enum { TEXTS = COUNT_OF(texts) };
    sqlite3 *other = open_shop();
    sqlite3_stmt *s[2 * TEXTS];
    for (int i = 0; i < COUNT_OF(s); i++) {
        (i < TEXTS ? sqlite3_prepare_v2 : sqlite3_prepare)(db, texts[i % TEXTS], -1, &s[i], NULL);
        sqlite3_bind_text(s[i], 1, "day 3", -1, SQLITE_TRANSIENT);
        show_rows(s[i]);
        sqlite3_reset(s[i]);
    }
    for (int change = 0; change < 2 * COUNT_OF(changes); change++) {
        run(change < COUNT_OF(changes) ? other : db, changes[change % COUNT_OF(changes)]);
        for (int i = 0; i < COUNT_OF(s); i++) {
            run(db, ""); /* A legacy statement's step would show the last one's message. */
            show_rows(s[i]);
            show_statement(s[i]);
            show_code("reset", sqlite3_reset(s[i]));
        }
    }
    for (int i = 0; i < COUNT_OF(s); i++)
        sqlite3_finalize(s[i]);
    sqlite3_close(other);
}

static void locks(void) {
    sqlite3 *other = open_shop();
    sqlite3_stmt *s[] = {prepare(LISTING), prepare("DELETE FROM events WHERE NOT " KNOWN)};
    for (int i = 0; i < 2 * COUNT_OF(s); i++) {
        run(other, "BEGIN EXCLUSIVE");
        show_step(s[i / 2]);
        run(other, "CREATE TABLE IF NOT EXISTS more(x); COMMIT");
        show_rows(s[i / 2]);
        sqlite3_reset(s[i / 2]);
    }
    show_rows(s[0]);
    for (int i = 0; i < COUNT_OF(s); i++)
        sqlite3_finalize(s[i]);
    sqlite3_close(other);
}

static void a_lower_limit(void) {
    sqlite3_stmt *s = prepare(LISTING);
    show_rows(s);
    sqlite3_limit(db, SQLITE_LIMIT_SQL_LENGTH, sizeof LISTING);
    run(db, "CREATE TABLE more(x)");
    show_rows(s);
    sqlite3_finalize(s);
}

static void deserializing(void) {
    sqlite3_int64 size;
    sqlite3_stmt *s = prepare(LISTING);
    show_rows(s);
    unsigned char *bytes = sqlite3_serialize(db, "main", &size, 0);
    show_code("deserialize",
              sqlite3_deserialize(db, "main", bytes, size, size, SQLITE_DESERIALIZE_FREEONCLOSE));
    show_rows(s);
    sqlite3_finalize(s);
}

/* Some drivers finalize all that is left; others close first. */
static void closing(void) {
    for (int way = 0; way < 2; way++) {
        sqlite3_stmt *s[] = {prepare(LISTING), prepare(REPORT)};
        sqlite3_bind_int(s[1], 1, 0);
        for (int i = 0; i < 3 * COUNT_OF(s); i++)
            show_step(s[i % COUNT_OF(s)]);
        printf("close: %d\n", way ? sqlite3_close_v2(db) : sqlite3_close(db));
        for (int i = 0; way && i < COUNT_OF(s); i++)
            sqlite3_finalize(s[i]);
        for (sqlite3_stmt *each; !way && (each = sqlite3_next_stmt(db, NULL));) {
            puts(sqlite3_sql(each));
            sqlite3_finalize(each);
        }
        if (!way)
            printf("close: %d\n", sqlite3_close(db));
        sqlite3_open("shop.db", &db);
        printf("lookaside: %d\n", sqlite3_db_config(db, SQLITE_DBCONFIG_LOOKASIDE, NULL, 512, 64));
    }
}

const scene statement_scenes[] = {
    {"every_way_to_prepare", every_way_to_prepare},
    {"exec_and_get_table", exec_and_get_table},
    {"bindings_and_reuse", bindings_and_reuse},
    {"count_of_runs", count_of_runs},
    {"pointers", pointers},
    {"errors", errors},
    {"writes", writes},
    {"writes_between_rows", writes_between_rows},
    {"changes_to_the_schema", changes_to_the_schema},
    {"locks", locks},
    {"a_lower_limit", a_lower_limit},
    {"deserializing", deserializing},
    {"closing", closing},
    {0},
};

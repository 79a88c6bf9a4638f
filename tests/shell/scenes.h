/* A program that knows nothing of gpumap, and prints all that SQLite tells it. run_test.sh compares
 * that with and without the command. */
#ifndef GPUMAP_TEST_SCENES_H
#define GPUMAP_TEST_SCENES_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(__typeof__(*(array)))))

#define KNOWN "user_id IN (SELECT id FROM users)"
#define REPORT                                                                                     \
    "SELECT country, count(*) AS n, sum(amount) FROM events JOIN users ON id = user_id "           \
    "WHERE amount >= :least GROUP BY country ORDER BY n DESC, 1"
/* SQLite gives its rows one at a time. */
#define LISTING                                                                                    \
    "SELECT id, (SELECT count(*) FROM events WHERE user_id = id) FROM users WHERE id < 8"

extern sqlite3 *db;

sqlite3 *open_shop(void);

/* Each prints what comes of it. */
int show_code(const char *what, int code);
void run(sqlite3 *connection, const char *sql);
sqlite3_stmt *prepare(const char *sql);
int show_step(sqlite3_stmt *s);
void show_rows(sqlite3_stmt *s);
void show_statement(sqlite3_stmt *s);
void query(const char *sql);

typedef struct scene {
    const char *name;
    void (*play)(void);
} scene;

/* Each list ends with zeros. */
extern const scene statement_scenes[], callback_scenes[], process_scenes[];

#endif

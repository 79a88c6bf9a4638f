/* Runs SQL and times it, with no cost for a row but SQLite's own interface.
 *
 *   driver FILE_OR_URI SECONDS [EXTENSION]
 *
 * With the extension, statements are prepared by gpumap_prepare. It prints SQLite's version, and
 * then reads scripts, each ended by a zero byte. For each it prepares and steps every statement,
 * reads every column, and prints a line:
 *
 *   ok MILLISECONDS ROWS DIGEST REWRITTEN       or       error MESSAGE
 *
 * The digest covers the values, their types and their order. A script is interrupted once it has
 * run for SECONDS, unless that is 0.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "gpu/core/hash.h"

typedef int prepare_function(sqlite3 *, const char *, int, sqlite3_stmt **, const char **);

typedef struct {
    uint64_t rows, digest;
    bool rewritten;
} outcome;

static sqlite3 *db;

static void interrupt(int signal_number) {
    (void)signal_number;
    sqlite3_interrupt(db); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it only sets a flag */
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static uint64_t digest_column(uint64_t earlier, sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    earlier = gm_mix64(earlier + type);
    if (type == SQLITE_INTEGER)
        return earlier ^ (uint64_t)sqlite3_column_int64(statement, column);
    const unsigned char *bytes = sqlite3_column_text(statement, column);
    gm_message message = {.bytes = bytes, .size = sqlite3_column_bytes(statement, column)};
    return gm_xxhash64(message, earlier);
}

/* After a failure, the connection has the message. */
static bool run(prepare_function *prepare, const char *sql, outcome *out) {
    while (*sql) {
        sqlite3_stmt *statement;
        const char *start = sql;
        if (prepare(db, start, -1, &statement, &sql) != SQLITE_OK)
            return false;
        out->rewritten |= statement && strncmp(sqlite3_sql(statement), start, sql - start) != 0;
        for (; statement && sqlite3_step(statement) == SQLITE_ROW; out->rows++)
            for (int i = 0, count = sqlite3_column_count(statement); i < count; i++)
                out->digest = digest_column(out->digest, statement, i);
        if (sqlite3_finalize(statement) != SQLITE_OK)
            return false;
    }
    return true;
}

static void answer(prepare_function *prepare, const char *script, unsigned seconds) {
    outcome out = {0};
    alarm(seconds);
    double started = now_ms();
    bool done = run(prepare, script, &out);
    double ms = now_ms() - started;
    alarm(0);
    if (done) {
        printf("ok %.6f %" PRIu64 " %" PRIx64 " %d\n", ms, out.rows, out.digest, out.rewritten);
        return;
    }
    const char *message = sqlite3_errmsg(db);
    printf("error %.*s\n", (int)strcspn(message, "\n"), message);
}

/* Prints why, if it returns NULL. */
static prepare_function *load(const char *extension) {
    char *error = NULL;
    sqlite3_enable_load_extension(db, 1);
    bool loaded = sqlite3_load_extension(db, extension, NULL, &error) == SQLITE_OK;
    void *library = loaded ? dlopen(extension, RTLD_NOW) : NULL;
    void *prepare = library ? dlsym(library, "gpumap_prepare") : NULL;
    if (!prepare)
        fprintf(stderr, "driver: %s\n", loaded ? dlerror() : error);
    sqlite3_free(error);
    return (prepare_function *)prepare;
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4) {
        fputs("usage: driver FILE_OR_URI SECONDS [EXTENSION]\n", stderr);
        return 2;
    }
    prepare_function *prepare = NULL;
    if (sqlite3_open_v2(argv[1], &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL) == SQLITE_OK)
        prepare = argc == 4 ? load(argv[3]) : sqlite3_prepare_v2;
    else
        fprintf(stderr, "driver: %s: %s\n", argv[1], sqlite3_errmsg(db));
    char *script = NULL;
    size_t room = 0;
    if (prepare) {
        signal(SIGALRM, interrupt);
        puts(sqlite3_libversion());
    }
    while (prepare && !fflush(stdout) && getdelim(&script, &room, 0, stdin) > 0)
        answer(prepare, script, strtoul(argv[2], NULL, 10));
    free(script);
    return sqlite3_close(db) != SQLITE_OK || !prepare;
}

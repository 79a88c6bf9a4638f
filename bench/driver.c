/* Runs SQL and times it, with no cost for a row but SQLite's own interface.
 *
 *   driver FILE_OR_URI [EXTENSION]
 *
 * With the extension, statements are prepared by gpumap_prepare. It prints SQLite's version, and
 * then reads requests, each ended by a zero byte. A request is a line `VERB SECONDS` and a text:
 *
 *   run    The text is a script. It prepares and steps every statement, and reads every column.
 *   keep   The same, and afterwards it prints the values.
 *   trace  As keep, and it also finds out whether gpumap did the work that it took.
 *   lines  Each line is a script of its own.
 *   bind   The first line is a statement, and each later line an integer to run it with. The time
 *          leaves out preparing it, and a first run.
 *   open   The text is a number. It opens that many more connections, which stay idle.
 *   crowd  As bind, on each of those at once, with a thread for each. The time is for them all.
 *
 * A request is interrupted once it has run for SECONDS, unless that is 0. It is answered by a line:
 *
 *   ok MILLISECONDS ROWS DIGEST WAY VALUE...       or       error MESSAGE
 *
 * The digest covers the values, their types and their order. A value is SQLite's number for its
 * type, and then an integer in decimal, a real as printf's %a has it, or bytes in hex. WAY is a
 * number from the enumeration below.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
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

/* Only `trace` tells the last two from REWRITTEN. */
enum { LEFT_ALONE, REWRITTEN, RAN_WHOLE, GAVE_WAY };

/* gpumap ends a statement with this comment when it gives that statement's work back. */
#define GIVES_WAY_MARK "/* left to SQLite */"

typedef struct {
    double started;
    uint64_t rows, digest;
    bool rewritten, keeps, traces, handed_over, gave_way;
    sqlite3_value **values;
    size_t value_count, value_room;
} outcome;

static const char *uri, *extension;
static prepare_function *prepare = sqlite3_prepare_v2;
static _Thread_local sqlite3 *db;
static sqlite3 **idle;
static size_t idle_count;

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

static void *present(void *memory) {
    if (!memory) {
        fputs("driver: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static void keep(outcome *out, sqlite3_value *value) {
    if (out->value_count == out->value_room) {
        out->value_room = 2 * out->value_room + 64;
        out->values = (sqlite3_value **)present(
            reallocarray((void *)out->values, out->value_room, sizeof(sqlite3_value *)));
    }
    out->values[out->value_count++] = present(sqlite3_value_dup(value));
}

static void print_value(sqlite3_value *value) {
    int type = sqlite3_value_type(value);
    printf(" %d", type);
    if (type == SQLITE_INTEGER) {
        printf("%lld", sqlite3_value_int64(value));
    } else if (type == SQLITE_FLOAT) {
        printf("%a", sqlite3_value_double(value));
    } else {
        const unsigned char *bytes = sqlite3_value_blob(value);
        for (int i = 0, size = sqlite3_value_bytes(value); i < size; i++)
            printf("%02x", bytes[i]);
    }
}

static int note_statement(unsigned event, void *context, void *statement, void *text) {
    (void)event, (void)text;
    outcome *out = context;
    const char *sql = sqlite3_sql(statement);
    out->gave_way |= sql && strstr(sql, GIVES_WAY_MARK);
    return 0;
}

static int way_of(const outcome *out) {
    if (!out->rewritten)
        return LEFT_ALONE;
    return out->gave_way ? GAVE_WAY : out->handed_over ? RAN_WHOLE : REWRITTEN;
}

static void read_rows(sqlite3_stmt *statement, outcome *out) {
    for (; statement && sqlite3_step(statement) == SQLITE_ROW; out->rows++)
        for (int i = 0, count = sqlite3_column_count(statement); i < count; i++)
            if (out->keeps)
                keep(out, sqlite3_column_value(statement, i));
            else
                out->digest = digest_column(out->digest, statement, i);
}

/* Prepares the script's next statement, and moves past it. */
static bool prepare_next(const char **sql, sqlite3_stmt **statement, outcome *out) {
    const char *start = *sql;
    if (prepare(db, start, -1, statement, sql) != SQLITE_OK)
        return false;
    out->rewritten |= *statement && strncmp(sqlite3_sql(*statement), start, *sql - start) != 0;
    if (out->rewritten && out->traces && *statement) {
        const char *text = sqlite3_sql(*statement);
        out->handed_over |= strstr(text, "gpumap_answer_") || strstr(text, "gpumap_totals_");
    }
    return true;
}

/* After a failure of this or the next two, the connection has the message. */
static bool run(const char *sql, outcome *out) {
    while (*sql) {
        sqlite3_stmt *statement;
        if (!prepare_next(&sql, &statement, out))
            return false;
        read_rows(statement, out);
        if (sqlite3_finalize(statement) != SQLITE_OK)
            return false;
    }
    return true;
}

static bool run_lines(char *text, outcome *out) {
    while (text)
        if (!run(strsep(&text, "\n"), out))
            return false;
    return true;
}

static bool run_bound(char *text, outcome *out) {
    const char *sql = strsep(&text, "\n");
    sqlite3_stmt *statement;
    if (!prepare_next(&sql, &statement, out))
        return false;
    bool done = true;
    for (bool is_first = true; done && text; is_first = false) {
        sqlite3_bind_int64(statement, 1, strtoll(strsep(&text, "\n"), NULL, 10));
        read_rows(statement, out);
        done = sqlite3_reset(statement) == SQLITE_OK;
        if (is_first)
            out->started = now_ms();
    }
    return sqlite3_finalize(statement) == SQLITE_OK && done;
}

/* Ends the program if it fails. */
static sqlite3 *open_connection(void) {
    sqlite3 *opened;
    char *error = NULL;
    if (sqlite3_open_v2(uri, &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL) ||
        (extension && (sqlite3_enable_load_extension(opened, 1) ||
                       sqlite3_load_extension(opened, extension, NULL, &error)))) {
        fprintf(stderr, "driver: %s: %s\n", uri, error ? error : sqlite3_errmsg(opened));
        exit(1);
    }
    return opened;
}

static void open_idle(size_t count) {
    idle = (sqlite3 **)present(reallocarray((void *)idle, idle_count + count, sizeof(sqlite3 *)));
    while (count--)
        idle[idle_count++] = open_connection();
}

typedef struct worker {
    pthread_t thread;
    sqlite3 *db;
    char *text;
    outcome out;
    bool is_done;
} worker;

static void *work(void *context) {
    worker *w = context;
    db = w->db;
    w->is_done = run_bound(w->text, &w->out);
    return NULL;
}

static bool run_crowd(const char *text, outcome *out) {
    worker *workers = present(calloc(idle_count, sizeof *workers));
    bool done = true;
    for (size_t i = 0; i < idle_count; i++) {
        workers[i] = (worker){.db = idle[i], .text = present(strdup(text))};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            present(NULL);
    }
    for (size_t i = 0; i < idle_count; i++) {
        pthread_join(workers[i].thread, NULL);
        done &= workers[i].is_done;
        out->rows += workers[i].out.rows;
        out->digest += workers[i].out.digest;
        free(workers[i].text);
    }
    free(workers);
    return done;
}

static bool serve(const char *verb, char *text, outcome *out) {
    if (!strcmp(verb, "open")) {
        open_idle(strtoul(text, NULL, 10));
        return true;
    }
    if (!strcmp(verb, "lines"))
        return run_lines(text, out);
    if (!strcmp(verb, "bind"))
        return run_bound(text, out);
    if (!strcmp(verb, "crowd"))
        return run_crowd(text, out);
    if (!strcmp(verb, "trace")) {
        out->keeps = out->traces = true;
        sqlite3_trace_v2(db, SQLITE_TRACE_STMT, note_statement, out);
        bool done = run(text, out);
        sqlite3_trace_v2(db, 0, NULL, NULL);
        return done;
    }
    out->keeps = !strcmp(verb, "keep");
    return run(text, out);
}

static void answer(char *request) {
    const char *verb = strsep(&request, " "), *seconds = strsep(&request, "\n");
    if (!request) {
        puts("error a request starts with a line VERB SECONDS");
        return;
    }
    alarm(strtoul(seconds, NULL, 10));
    outcome out = {.started = now_ms()};
    bool done = serve(verb, request, &out);
    double ms = now_ms() - out.started;
    alarm(0);
    const char *message = sqlite3_errmsg(db);
    if (done)
        printf("ok %.6f %" PRIu64 " %" PRIx64 " %d", ms, out.rows, out.digest, way_of(&out));
    else
        printf("error %.*s", (int)strcspn(message, "\n"), message);
    for (size_t i = 0; i < out.value_count; i++) {
        if (done)
            print_value(out.values[i]);
        sqlite3_value_free(out.values[i]);
    }
    free((void *)out.values);
    putchar('\n');
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        fputs("usage: driver FILE_OR_URI [EXTENSION]\n", stderr);
        return 2;
    }
    uri = argv[1];
    extension = argv[2];
    db = open_connection();
    if (extension) {
        void *library = dlopen(extension, RTLD_NOW);
        prepare = library ? (prepare_function *)dlsym(library, "gpumap_prepare") : NULL;
        if (!prepare) {
            fprintf(stderr, "driver: %s\n", dlerror());
            return 1;
        }
    }
    signal(SIGALRM, interrupt);
    puts(sqlite3_libversion());
    char *request = NULL;
    size_t room = 0;
    while (!fflush(stdout) && getdelim(&request, &room, 0, stdin) > 0)
        answer(request);
    free(request);
    while (idle_count)
        sqlite3_close(idle[--idle_count]);
    free((void *)idle);
    return sqlite3_close(db) != SQLITE_OK;
}

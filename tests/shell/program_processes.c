/* Scenes of threads and forks. */
#include "scenes.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, ROUNDS = 6, MANY_STATEMENTS = 5000 };

typedef struct worker {
    pthread_t thread;
    sqlite3 *shared; /* or NULL, for it to open its own */
    unsigned long long digest;
} worker;

static void take_rows(worker *w, sqlite3_stmt *s) {
    while (sqlite3_step(s) == SQLITE_ROW)
        w->digest = w->digest * 31 + sqlite3_column_int64(s, 1);
    w->digest += sqlite3_reset(s);
}

static void *work(void *context) {
    worker *w = context;
    for (int round = 0; round < ROUNDS; round++) {
        sqlite3 *own = w->shared ? NULL : open_shop();
        sqlite3_stmt *report, *lookup;
        sqlite3_prepare_v2(own ? own : w->shared, REPORT, -1, &report, NULL);
        sqlite3_prepare_v2(own ? own : w->shared, "SELECT 1, amount FROM events WHERE rowid = ?",
                           -1, &lookup, NULL);
        for (int i = 0; i < 40; i++) {
            sqlite3_stmt *s = i % 20 ? lookup : report;
            sqlite3_bind_int(s, 1, 950 + i + round);
            take_rows(w, s);
        }
        sqlite3_finalize(report);
        sqlite3_finalize(lookup);
        sqlite3_close(own);
    }
    return NULL;
}

static void threads(void) {
    worker workers[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        workers[i].shared = i % 2 ? db : NULL;
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        printf("%llu\n", workers[i].digest);
    }
}

static void *list_on_small_stack(void *s) {
    show_rows(s);
    query("SELECT day, count(*) FROM events GROUP BY 1");
    return NULL;
}

static void a_small_stack(void) {
    pthread_attr_t small;
    pthread_t thread;
    sqlite3_stmt *s = prepare(LISTING);
    show_rows(s);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    if (!pthread_create(&thread, &small, list_on_small_stack, s))
        pthread_join(thread, NULL);
    sqlite3_finalize(s);
}

/* More than the command has slots for, all running at once. */
static void many_statements(void) {
    static sqlite3_stmt *s[MANY_STATEMENTS];
    worker w = {0};
    for (int i = 0; i < MANY_STATEMENTS; i++) {
        if (i % 500)
            sqlite3_prepare(db, "SELECT 1, rowid FROM events LIMIT 2", -1, &s[i], NULL);
        else
            sqlite3_prepare_v2(db, REPORT, -1, &s[i], NULL);
        sqlite3_bind_int(s[i], 1, i / 10);
        sqlite3_step(s[i]);
    }
    for (int i = 0; i < MANY_STATEMENTS; i++) {
        take_rows(&w, s[i * 7 % MANY_STATEMENTS]);
        sqlite3_finalize(s[i * 7 % MANY_STATEMENTS]);
    }
    printf("%llu\n", w.digest);
}

static void forks(void) {
    sqlite3_stmt *s = prepare(LISTING);
    show_rows(s);
    fflush(stdout);
    if (!fork()) {
        show_rows(s);
        db = open_shop();
        query(LISTING);
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    int status;
    wait(&status);
    printf("the child ended with %d\n", status);
    show_rows(s);
    sqlite3_finalize(s);
}

const scene process_scenes[] = {
    {"threads", threads},
    {"many_statements", many_statements},
    {"a_small_stack", a_small_stack},
    {"forks", forks},
    {0},
};

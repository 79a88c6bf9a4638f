/*
 * What the command shares with the library. The two are built and installed together, so none of
 * this is a promise to other programs.
 *
 * The command catches a program's calls to SQLite, and gives some of them to the connection's
 * *driver*. The program always holds its statement as it was *given*. When that starts to run, the
 * driver may run a rewritten one in its place.
 */
#ifndef GPUMAP_DRIVER_INTERFACE_H
#define GPUMAP_DRIVER_INTERFACE_H

#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* ---- What --report and --verify tell of ---- */

/* The runs of all the statements of one form, in all of a program's processes. Those add to the
 * counts at once. Two may also write a text at once, so a reader must not trust it to end. */
typedef struct form_account {
    _Atomic uint64_t runs, cpu_runs, gpu_runs, ns;
    _Atomic uint64_t compared_runs, different_runs, uncompared_runs;
    _Atomic uint64_t sqlite_ns, gpumap_ns; /* in the runs that were compared */
    _Atomic uint64_t reason_ns;            /* of the run that the reason is from */
    char sql[3000];                        /* of the first, or of one that differed */
    char reason[400];                      /* why SQLite had the work, or some of it */
    char difference[200], why_uncompared[200];
} form_account;

enum { MOST_ACCOUNTS = 8192 }; /* the first takes all the forms that find no room */

typedef struct accounts {
    bool verifies;
    _Atomic uint64_t connections, forms[MOST_ACCOUNTS];
    form_account each[MOST_ACCOUNTS];
} accounts;

/* ---- Drivers ---- */

typedef struct driver driver;

typedef struct driver_options {
    /* The sqlite3 shell takes all of a SELECT's rows before it writes. Its traces and its
     * authorizer are for people to see what really runs, and so are shown gpumap's statements. */
    bool is_shell;
    atomic_bool is_rewritten_running; /* which a shell's drivers set, for its progress line */
    accounts *accounts;               /* optional */
} driver_options;

/* What a driver was doing when the program began to prepare a statement. */
typedef struct driver_state {
    bool is_working;    /* for itself, so that the authorizer is not asked */
    bool has_objection; /* from the authorizer, */
    uint64_t questions; /* and a digest of what that was asked */
} driver_state;

typedef enum program_hook {
    UPDATE_HOOK = 1,
    PREUPDATE_HOOK = 2,
    ROLLBACK_HOOK = 4,
} program_hook;

typedef int authorizer_callback(void *, int, const char *, const char *, const char *,
                                const char *);
typedef int row_callback(void *, int, char **, char **);
typedef int trace_callback(unsigned, void *, void *, void *);
typedef void text_trace_callback(void *, const char *);
typedef void profile_callback(void *, const char *, sqlite3_uint64);

enum { TRACKING_BITS = 12 };

static inline unsigned tracking_slot(const void *address) {
    return (uintptr_t)address * 0x9E3779B97F4A7C15ULL >> (64 - TRACKING_BITS);
}

extern __attribute__((visibility("default"))) const struct gpumap_driver {
    /* Loads gpumap, and gives the connection a driver. It is for an automatic extension to call. */
    int (*adopt)(sqlite3 *db, char **error, const sqlite3_api_routines *api,
                 driver_options *options);
    driver *(*find)(const sqlite3 *db); /* NULL if it has none */

    /* If a statement's tracking_slot has 0 here, its driver needs only the first step of a run. */
    const atomic_uint *tracked_counts;

    /* The statement that has a given one's rows and bindings; and that which has its columns. */
    sqlite3_stmt *(*running)(sqlite3_stmt *given);
    sqlite3_stmt *(*describing)(sqlite3_stmt *given);

    /* These bracket a call of SQLite's that prepares a statement, which may give NULL. If the
     * second fails, it finalizes the statement. */
    driver_state (*begin_prepare)(driver *d);
    int (*end_prepare)(driver *d, driver_state before, sqlite3_stmt **given, bool is_legacy);

    /* In place of SQLite's functions of these names. */
    int (*step)(driver *d, sqlite3_stmt *given);
    int (*reset)(driver *d, sqlite3_stmt *given);
    int (*finalize)(driver *d, sqlite3_stmt *given);
    int (*stmt_status)(driver *d, sqlite3_stmt *given, int counter, int resets);
    int (*exec)(driver *d, const char *sql, row_callback *callback, void *argument, char **error);
    sqlite3_stmt *(*next_stmt)(driver *d, sqlite3_stmt *after);
    int (*set_authorizer)(driver *d, authorizer_callback *callback, void *argument);
    void (*progress_handler)(driver *d, int steps, int (*callback)(void *), void *argument);
    int (*busy_handler)(driver *d, int (*callback)(void *, int), void *argument);
    int (*trace_v2)(driver *d, unsigned events, trace_callback *callback, void *argument);
    void *(*trace)(driver *d, text_trace_callback *callback, void *argument);
    void *(*profile)(driver *d, profile_callback *callback, void *argument);

    /* Before SQLite's own functions. The first may be called from a signal handler. The last is for
     * a change that no statement makes: to a blob; or to a limit or by sqlite3_deserialize, after
     * which no earlier rewritten text may be run. */
    void (*note_interrupt)(const sqlite3 *db);
    void (*note_hook)(driver *d, program_hook hook, bool is_set);
    void (*before_change)(driver *d, bool spoils_text);

    /* For a callback within one of the driver's methods: whether that is at gpumap's own work. */
    bool (*is_working)(const driver *d);

    /* Those of sqlite3_total_changes that were made for --verify, and rolled back. */
    int64_t (*undone_changes)(const driver *d);
} gpumap_driver;

#endif

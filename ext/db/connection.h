/* What gpumap keeps for one connection from one call to the next. */
#ifndef GPUMAP_CONNECTION_H
#define GPUMAP_CONNECTION_H

#include <assert.h>
#include <pthread.h>
#include <sqlite3ext.h>
#include <stdlib.h>

#include "gpu/choice.h"
#include "gpu/queue.h"
#include "gpu/rowset.h"

SQLITE_EXTENSION_INIT3

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef enum device_choice {
    ON_CPU = GM_CPU,
    ON_GPU = GM_GPU,
    ON_EITHER,
    AS_CONFIGURED
} device_choice;

typedef enum rewrite_choice { REWRITE_AUTO, REWRITE_NEVER, REWRITE_ALWAYS } rewrite_choice;

/* Whose text gpumap_rewrite has been given. Any but the first is gpumap's own, and is run at once.
 */
typedef enum rewriting_purpose {
    FOR_USER,
    FOR_INNER_SIDE,   /* whose order cannot show */
    IN_PARTS,         /* a query that could not be run whole */
    IN_PARTS_AS_A_SET /* both */
} rewriting_purpose;

/* What the connection's driver has promised of writes between a SELECT's rows: fragment/promise.h.
 */
typedef enum write_promise {
    NO_PROMISE,
    NO_WRITES,  /* and it takes all of a SELECT's rows */
    ANNOUNCES,  /* it announces each statement as that starts, before any effect */
    LENDS_TRACE /* it does not use sqlite3_trace, so gpumap may see them start for itself */
} write_promise;

/* A commit in a WAL. Its checksum covers all the frames up to its last. See storage/wal.c. */
typedef struct wal_point {
    uint32_t salts[2], frame, checksum[2];
} wal_point;

/* What a connection has seen of one file's WAL. */
typedef struct wal_samples {
    sqlite3_file *file;
    wal_point before_snapshot; /* the last commit at some moment before the snapshot began */
    wal_point latest;          /* and at the latest look, */
    unsigned data_version;     /* when this was the file's, */
    uint64_t read_locks_taken; /* and this its handle's, */
    bool idle;                 /* and no transaction was open */
} wal_samples;

/* See function_list.h. It starts as zeros, and is filled when it is first asked. It does not count
 * against memory_limit, as SQLite must be able to run a statement whatever that is. */
typedef struct function_list {
    struct listed_function *each;
    int count, builtin_count;
    bool is_current;
} function_list;

/* What has come of some rewritten text. */
typedef struct work_done {
    bool has_run_rewritten_text;
    /* A bit for each gm_device that has worked on it. With none, all was left to SQLite. */
    unsigned devices;
    bool has_sum_of_reals; /* or may have */
} work_done;

/* Stands among those for a run that was SQLite's only so that it could be timed. */
enum { TIMED_SQLITE = 1 << GM_DEVICES };

enum { REASON_BYTES = 400 };

typedef struct connection {
    gm_caller caller; /* first, so that the engine's callbacks can find the rest */
    sqlite3 *db;
    device_choice device;
    rewrite_choice rewrite;

    /* ext/gpumap.c */
    int references;
    bool registered;
    struct connection *next;

    /* ext/db */
    int depth; /* of our statements that are running inside each other */
    struct {
        sqlite3_stmt *statement;
        int users;
    } poll;
    struct {
        int users;
        function_list functions;
        bool knows_encoding, is_utf8;
    } shared; /* see share_function_list */
    struct {
        pthread_t thread; /* the last to be asked about */
        uintptr_t end;    /* its lowest address, or 0 */
    } stack;
    uint64_t possible_reloads; /* of a schema, by a statement of ours */

    /* ext/storage */
    wal_samples samples[8];
    unsigned next_sample;

    /* ext/scan */
    bool helps_pipelines; /* those that are opened now are `is_helped` */

    /* ext/guard */
    uint64_t schemas_without_calls[12];  /* states of files whose SQL calls no function of ours */
    uint64_t plans_made, plans_in_doubt; /* see hidden_comparison.c */

    /* ext/cache */
    double next_clearing_ms; /* before this, a small build does not look for dead entries */
    double gpu_savings_ms;   /* what a GPU would have saved so far, had it been started */

    /* ext/execute */
    struct room_for_groups {
        uint64_t digest; /* of a report's columns */
        uint64_t bytes;  /* that its groups last needed on a GPU */
    } rooms_for_groups[16];

    /* ext/named */
    struct named_map *maps;
    struct named_map *planned; /* the last whose table SQLite asked for a plan */
    bool maps_may_be_lost;     /* a table has been disconnected since the last sweep_maps */
    struct probe_copy *probe_copies;

    /* ext/fragment */
    struct parameter_list *parameter_lists;
    int64_t parameter_lists_made;
    struct build_limit *build_limit; /* of the side that SQLite is reading for a map, if any */
    struct trial_budget {
        int64_t left;             /* above 0 while a trial is running */
        int near_row, far_row;    /* what each costs, by how far its rowid is from a recent one */
        double end_ms;            /* optional */
        uint64_t rows, recent[4]; /* so far; and the last rowid of each of a few loops */
    } trial;
    struct timed_report {
        uint64_t digest; /* of its results and its table */
        double ms;
    } timed_reports[16];
    struct given_back {
        uint64_t digest;     /* of a query's text */
        int runs, runs_left; /* for which SQLite is to keep it */
        bool was_quick;
    } given_back[16];
    struct form_times {
        uint64_t digest;
        double own, sqlite; /* as past_runs.h has them. The first is about the least */
        int own_runs, sqlites_runs;
        bool has_own; /* one of its own runs has been timed */
    } form_times[16];
    struct write_memory {
        uint64_t running, left_alone[8]; /* digests of their texts: see fail_for_write */
        uint64_t count;
    } writes;
    struct write_listener *listeners;
    write_promise promise;
    rewriting_purpose rewrites_for;
    bool has_skipped_check; /* the last gpumap_check did */
    bool has_met_damage;    /* in some file, so that nothing more is rewritten */

    /* ext/table */
    bool has_query_of_clock; /* a gpumap_query table's SELECT has read the clock */

    /* ext/driver */
    bool is_unseen;        /* the command runs it for a program, which gpumap must not fail */
    struct driver *driver; /* if the command runs its statements, for a program or the shell */
    char *reason;          /* REASON_BYTES for note_reason, if the command is to tell of them */

    /* ext/rewrite */
    struct history *history;
    work_done work; /* since the history last looked */
    struct checked_statement {
        sqlite3_stmt *statement;
        int64_t digest;
        int times_prepared;
    } checked[16];
    struct {
        sqlite3_stmt *statement; /* which may have been finalized since */
        uint64_t digest;         /* of its text */
        uint64_t shapes_planned; /* by then */
    } fresh;                     /* see note_fresh_statement */
    uint64_t shapes_planned;
} connection;

/* Whether the calling thread has enough for a rewritten statement: stack.c. */
bool has_stack_to_spare(connection *owner);

/* ---- Interrupts and the progress handler: poll.c ---- */

/* A gm_caller's `interrupted` and `is_urgent`. */
bool poll_application(gm_caller *caller);
bool poll_is_urgent(gm_caller *caller);

/* These bracket work for a statement of the user's, and may nest. Between them a statement of ours
 * may be left running, so the second must come before the user's statement ends. */
void poll_retain(connection *owner);
void poll_release(connection *owner);

/* ---- The user's statements: running.c ---- */

/* Whether it ends with SQL_MARK. It has text, as a blob's does not. */
bool is_own_statement(sqlite3_stmt *s);

/* The next that is running and may write, after this one or NULL. NULL if there are no more. */
sqlite3_stmt *next_running_writer(sqlite3 *db, sqlite3_stmt *after);

/* Whether one that may write has begun and not ended, so that its changes are not yet counted. */
bool writer_is_active(sqlite3 *db);

/* The one that is running and has not yet given a row; NULL if it cannot be told apart. */
sqlite3_stmt *starting_statement(sqlite3 *db);

/* A number that stands for the running statement until it ends; 0 if it cannot be told apart. */
uint64_t running_statement(sqlite3 *db);

/* Whether a statement that noted sqlite3_total_changes64 can still be the one that is running. */
bool still_running(sqlite3 *db, int64_t changes_then);

/* Ends each of our own statements, for us to tell them from the user's and for anyone who traces.
 */
#define SQL_MARK " /* gpumap */"

#endif

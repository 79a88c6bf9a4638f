/* A connection's driver, which runs a program's statements for the command. gpumap_driver.h has the
 * contracts of its methods. All of its state is under the connection's mutex. */
#ifndef GPUMAP_DRIVER_H
#define GPUMAP_DRIVER_H

#include "gpumap_driver.h"
#include "pair.h"

/* What is remembered of a statement for a while, with no word of its end. Another may come to have
 * its address, so nothing here may change an answer. */
typedef struct recent_statement {
    sqlite3_stmt *given;
    uint64_t form; /* as the history has it; or 0 if the history has no use for it */
    bool has_form;
    uint64_t allowed; /* a digest of the questions in preparing it, if the authorizer allowed all */
} recent_statement;

enum { RECENT_STATEMENTS = 64 };

struct driver {
    const sqlite3 *_Atomic db; /* NULL once it is free. Its memory is only ever used for another */
    connection *owner;
    driver_options *options;
    driver *next_free;

    driver_state state;
    int steps;                    /* of the program's, one inside another */
    struct tracked *stepping;     /* whose rewritten statement SQLite is running, if any */
    sqlite3_stmt *stepping_given; /* and the given one that it is */
    struct tracked *tracked;      /* a list of those that may have one */
    int times_spoilt;             /* all its rewritten text: see before_change */
    atomic_bool is_interrupted;   /* since the outermost step began */
    recent_statement recent[RECENT_STATEMENTS];

    /* The program's callbacks: callbacks.c. */
    struct {
        authorizer_callback *callback;
        void *argument;
        uint64_t serial;
    } authorizer;
    struct {
        int (*callback)(void *);
        void *argument;
        bool has_stopped; /* gpumap's work, and is not asked again in this step */
        bool is_ignored;
    } progress;
    struct {
        int (*callback)(void *, int);
        void *argument;
    } busy;
    struct {
        unsigned events;
        trace_callback *callback;
        text_trace_callback *for_text;
        profile_callback *for_time;
        void *argument, *time_argument;
        bool is_timed;
        sqlite3_stmt *told; /* a statement whose start the program has already heard of */
    } trace;

    /* For --verify and --report. */
    unsigned hooks;
    bool has_legacy_statements;
    int64_t undone_changes;
    char reason[REASON_BYTES];
};

/* A statement that its driver keeps track of until it is finalized. */
typedef struct tracked {
    statement_pair pair; /* first, so that it leads to the rest */
    driver *driver;
    struct tracked *next_in_slot, *next, **link;
    uint64_t form;
    form_account *account; /* optional */

    /* It is from sqlite3_prepare. SQLite never prepares such a one again, and gives its errors at
     * the reset. So it is rewritten as it is prepared, and only then. */
    bool is_legacy;

    /* Of the rewritten statement. */
    int times_spoilt;      /* by the time that it was made */
    bool is_unwanted;      /* from its next run */
    bool has_new_columns;  /* as SQLite has prepared it again, and not the given one */
    bool is_refused;       /* it was not let be prepared again */
    int expected_prepares; /* so far, up to which it is let */
    int runs;              /* that the given one has not counted */

    /* Of the present run, which lasts until the reset. */
    enum { NOT_RUNNING, AS_GIVEN, AS_REWRITTEN, BOTH_WAYS } way;
    bool has_row, has_ended;
    saved_error failure; /* for the reset to return, which SQLite does not know of */
    double first_step_ms, started_ms;
    double given_ms, rewritten_ms; /* in all its steps, if it has an account */
    work_done work;
    struct comparison_of_runs *comparison;
} tracked;

/* ---- driver.c ---- */

void driver_start(call *c, driver_options *options);
void driver_free(driver *d); /* takes NULL */

/* The first takes no lock, and may miss a driver until that is given to the second. */
driver *recent_driver(const sqlite3 *db);
driver *keep_as_recent(driver *d); /* takes NULL, and returns it */

/* These bracket each of the program's calls, and may nest. */
driver_state driver_enter(driver *d);
void driver_leave(driver *d, driver_state before);

recent_statement *recent_statement_of(driver *d, sqlite3_stmt *given);

void driver_note_interrupt(const sqlite3 *db);
void driver_note_hook(driver *d, program_hook hook, bool is_set);
void driver_before_change(driver *d, bool spoils_text);
int64_t driver_undone_changes(const driver *d);

/* ---- tracking.c ---- */

extern atomic_uint tracked_counts[1 << TRACKING_BITS];

tracked *tracked_of(sqlite3_stmt *given);       /* or NULL */
tracked *track(driver *d, sqlite3_stmt *given); /* NULL if memory has run out */
void untrack(tracked *t);

sqlite3_stmt *running_for(sqlite3_stmt *given);
sqlite3_stmt *describing_for(sqlite3_stmt *given);
sqlite3_stmt *driver_next_stmt(driver *d, sqlite3_stmt *after);
int driver_stmt_status(driver *d, sqlite3_stmt *given, int counter, int resets);

/* ---- callbacks.c ---- */

/* From then on the driver has the connection's trace, if this SQLite has any, and so can promise to
 * announce each write. */
void driver_take_trace(call *c);

/* Tells the program's trace what SQLite would have of the given statement. */
void trace_as_given(const tracked *t, unsigned event);

/* Whether the given statement is still what its text prepares to, as far as the program can see,
 * and the authorizer allows all of it. That is asked only what it has not yet been. */
bool is_current_and_allowed(tracked *t);

int driver_set_authorizer(driver *d, authorizer_callback *callback, void *argument);
void driver_progress_handler(driver *d, int steps, int (*callback)(void *), void *argument);
int driver_busy_handler(driver *d, int (*callback)(void *, int), void *argument);
bool driver_is_working(const driver *d);
int driver_trace_v2(driver *d, unsigned events, trace_callback *callback, void *argument);
void *driver_trace(driver *d, text_trace_callback *callback, void *argument);
void *driver_profile(driver *d, profile_callback *callback, void *argument);

/* ---- steps.c ---- */

/* Makes a rewritten statement, if the look gives one. It fails only if it has lost the
 * transaction. */
int look_at_tracked(tracked *t, advice advised);

/* Steps the rewritten statement, and replaces it if need be. If it leaves none and returns
 * SQLITE_OK, the given one is to run. */
int step_rewritten(tracked *t);

/* Steps the given statement, which first meets any interrupt that came during gpumap's work. */
int step_given(driver *d, sqlite3_stmt *given);

/* Ends a run of the rewritten statement, and returns what sqlite3_reset does. */
int reset_rewritten(tracked *t);

/* ---- runs.c ---- */

int driver_end_prepare(driver *d, driver_state before, sqlite3_stmt **given, bool is_legacy);
int driver_step(driver *d, sqlite3_stmt *given);
int driver_reset(driver *d, sqlite3_stmt *given);
int driver_finalize(driver *d, sqlite3_stmt *given);

/* ---- exec.c ---- */

int driver_exec(driver *d, const char *sql, row_callback *callback, void *argument, char **error);

/* ---- verify.c and verdicts.c ---- */

/* Steps both statements of a run, and returns the given one's code. */
int step_both(tracked *t);

/* Ends their comparison, and adds it to the account. */
void end_comparison(tracked *t);

/* ---- accounts.c ---- */

form_account *account_for(accounts *all, const char *sql, bool may_gain);

/* Moves any reason that the driver has been given to the account. */
void keep_reason(tracked *t);

/* For a run that has ended. */
void account_for_run(tracked *t);

static inline uint64_t as_ns(double ms) {
    return (uint64_t)(ms * 1e6);
}

#endif

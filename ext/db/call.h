/*
 * A call is one callback from SQLite. It lives on that callback's stack, and holds its error.
 *
 * A function can fail if and only if its first parameter is the call, always named `c`. Failure is
 * sticky, as in the engine: the call keeps its first error, and later functions do nothing and
 * return NULL, false or zeros. So a caller may take several steps and ask ok(c) once, before it
 * uses a result. Unless its contract says otherwise, a function that fails frees what it had made.
 */
#ifndef GPUMAP_CALL_H
#define GPUMAP_CALL_H

#include "connection.h"

typedef struct call {
    gm_call engine;
    connection *connection;
    sqlite3 *db;
    char *error;        /* a message of our own, in place of the engine's */
    int error_code;     /* SQLite's code for that */
    bool malloc_failed; /* that error was sqlite3_malloc's */
    /* It does the work of the user's own SQL, so an error that is SQLite's is passed on as it is.
     */
    bool is_transparent, error_is_sqlites;
} call;

/* Returns `c`, which must be given to one of the call_end functions and must not move. After that
 * it is as good as begun again. */
static inline call *call_begin(call *c, connection *owner) {
    gm_call_begin(&c->engine, &owner->caller);
    c->connection = owner;
    c->db = owner->db;
    c->error = NULL;
    c->error_code = SQLITE_OK;
    c->malloc_failed = c->is_transparent = c->error_is_sqlites = false;
    return c;
}

static inline bool ok(const call *c) {
    return gm_ok(&c->engine);
}

static inline const gm_queue *host(call *c) {
    return &c->engine.host;
}

/* ok(c), after letting the application interrupt if it is time to. */
static inline bool not_interrupted(call *c) {
    return gm_poll(host(c));
}

/* Returns SQLite's code for the call. After a failure it replaces `*message`, which is from
 * sqlite3_malloc or NULL. */
int call_end(call *c, char **message);
void call_end_function(call *c, sqlite3_context *context);

static inline int call_end_method(call *c, sqlite3_vtab *table) {
    return ok(c) && !c->engine.gpu.stream ? SQLITE_OK : call_end(c, &table->zErrMsg);
}

/* Ends the error of rewritten text that a change to the schema has overtaken. Drivers look for it.
 */
#define REWRITE_AGAIN "rewrite the statement again"

/* These return false, for `return fail(...)`. Formats are sqlite3_mprintf's. */
bool fail(call *c, const char *format, ...);
bool fail_with(call *c, int code, const char *format, ...);
bool fail_for_memory(call *c);
bool fail_as_sqlite_did(call *c);

/* Puts a table's name before the failure's message, if there is one that does not start with it. */
void name_in_error(call *c, const char *name);

void forget_failure(call *c);

/* Forgets a failure in which SQLite rejected a statement of ours, and returns ok(c). */
bool forget_rejection(call *c);

/* Unless the call has failed, says that a device has done some of a statement's work. */
static inline void note_work(call *c, gm_device device) {
    c->connection->work.devices |= ok(c) ? 1U << device : 0;
}

/* Each keeps, for the command's report, the first reason why SQLite has some of a statement's work.
 * The second takes it from the call's failure, if any. */
void note_reason(call *c, const char *format, ...);
void note_failure_as_reason(call *c);

static inline bool failed_with(const call *c, gm_status status) {
    return c->engine.status == (int)status;
}

/* Zeroed memory and formatted text, or NULL after a failure. Free them with sqlite3_free. The text
 * is made even if the call had already failed. */
void *allocate(call *c, size_t bytes);
char *format(call *c, const char *format, ...);
char *finish_text(call *c, sqlite3_str *text);

/* Zeroed memory that may outlast the connection, and that any thread may give to free(). */
void *allocate_shared(call *c, size_t bytes);

/* Makes room for one more item in an array from sqlite3_malloc, or NULL, that holds `count`. After
 * a failure the array is as it was. */
bool double_array(call *c, void *array_pointer, uint64_t count, size_t item_bytes);
static inline bool grow(call *c, void *array_pointer, uint64_t count, size_t item_bytes) {
    return count & (count - 1) ? ok(c) : double_array(c, array_pointer, count, item_bytes);
}

/* Where `word` is in a NULL-ended list, in any letter case; or -1. `choose` then fails, saying what
 * is allowed. */
int place_in_list(const char *word, const char *const *list);
int choose(call *c, const char *what, const char *word, const char *const *allowed);

/* Zeroed memory that lasts for the statement. SQLite keeps auxiliary data that long if its slot is
 * negative, whatever the function's arguments are. */
void *statement_data(call *c, sqlite3_context *context, int slot, size_t bytes,
                     void (*destroy)(void *));

#endif

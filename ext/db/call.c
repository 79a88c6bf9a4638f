/* See call.h. */
#include "call.h"

#include <stdarg.h>

#define PREFIX "gpumap: "

static bool fail_va(call *c, int code, const char *format, va_list args) {
    if (ok(c)) {
        gm_fail(&c->engine, GM_ERROR, "out of memory");
        c->error = sqlite3_vmprintf(format, args);
        c->error_code = code;
    }
    return false;
}

bool fail(call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail_va(c, SQLITE_ERROR, format, args);
    va_end(args);
    return false;
}

bool fail_with(call *c, int code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail_va(c, code, format, args);
    va_end(args);
    return false;
}

bool fail_for_memory(call *c) {
    c->malloc_failed |= ok(c);
    return fail(c, "out of memory");
}

bool fail_as_sqlite_did(call *c) {
    const char *message = sqlite3_errmsg(c->db);
    int code = sqlite3_extended_errcode(c->db);
    c->error_is_sqlites |= ok(c) && strncmp(message, PREFIX, strlen(PREFIX)) != 0;
    /* SQLITE_SCHEMA would make SQLite run the user's statement again. */
    return fail_with(c, code == SQLITE_OK || code == SQLITE_SCHEMA ? SQLITE_ERROR : code, "%s",
                     message + (strncmp(message, PREFIX, strlen(PREFIX)) ? 0 : strlen(PREFIX)));
}

static const char *message_of(const call *c) {
    return c->error ? c->error : c->engine.message;
}

void name_in_error(call *c, const char *name) {
    size_t size = strlen(name);
    if (ok(c) || (!strncmp(message_of(c), name, size) && message_of(c)[size] == ':'))
        return;
    char *message = sqlite3_mprintf("%s: %s", name, message_of(c));
    if (message) {
        sqlite3_free(c->error);
        c->error = message;
    }
}

void note_reason(call *c, const char *format, ...) {
    char *reason = c->connection->reason;
    if (!reason || *reason || c->connection->rewrites_for != FOR_USER)
        return;
    va_list args;
    va_start(args, format);
    sqlite3_vsnprintf(REASON_BYTES, reason, format, args);
    va_end(args);
}

void note_failure_as_reason(call *c) {
    if (!ok(c))
        note_reason(c, "SQLite finds the rows after all: %s", message_of(c));
}

void forget_failure(call *c) {
    sqlite3_free(c->error);
    c->error = NULL;
    c->error_code = SQLITE_OK;
    c->malloc_failed = c->error_is_sqlites = false;
    c->engine.status = GM_OK;
}

bool forget_rejection(call *c) {
    if ((c->error_code == SQLITE_ERROR && !c->malloc_failed) || c->error_code == SQLITE_AUTH)
        forget_failure(c);
    return ok(c);
}

int call_end(call *c, char **message) {
    gm_call_leave_gpu(&c->engine);
    if (ok(c))
        return SQLITE_OK;
    /* Running out of our own memory is not SQLITE_NOMEM, which would roll the transaction back. */
    int code = c->is_transparent && c->malloc_failed ? SQLITE_NOMEM
               : c->error_code                       ? c->error_code
               : c->engine.status == GM_CORRUPT      ? SQLITE_CORRUPT
               : c->engine.status == GM_IO_ERROR     ? SQLITE_IOERR_READ
               : c->engine.status == GM_INTERRUPTED  ? SQLITE_INTERRUPT
                                                     : SQLITE_ERROR;
    sqlite3_free(*message);
    *message = sqlite3_mprintf(
        c->is_transparent && (c->error_is_sqlites || code == SQLITE_INTERRUPT) ? "%s" : PREFIX "%s",
        message_of(c));
    forget_failure(c);
    return code;
}

void call_end_function(call *c, sqlite3_context *context) {
    if (ok(c) && !c->engine.gpu.stream)
        return;
    char *message = NULL;
    int code = call_end(c, &message);
    if (code == SQLITE_OK)
        return;
    sqlite3_result_error(context, message ? message : PREFIX "out of memory", -1);
    sqlite3_result_error_code(context, code);
    sqlite3_free(message);
}

static void *unless_null(call *c, void *memory) {
    if (!memory)
        fail_for_memory(c);
    return memory;
}

void *allocate(call *c, size_t bytes) {
    void *memory = ok(c) ? unless_null(c, sqlite3_malloc64(bytes + !bytes)) : NULL;
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *allocate_shared(call *c, size_t bytes) {
    void *memory = ok(c) ? calloc(1, bytes) : NULL;
    if (!memory)
        gm_fail(&c->engine, GM_NO_MEMORY, "out of memory");
    return memory;
}

char *format(call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = unless_null(c, sqlite3_vmprintf(format, args));
    va_end(args);
    return text;
}

char *finish_text(call *c, sqlite3_str *text) {
    return unless_null(c, sqlite3_str_finish(text));
}

bool double_array(call *c, void *array_pointer, uint64_t count, size_t item_bytes) {
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    if ((array = unless_null(c, sqlite3_realloc64(array, gm_max(2 * count, 1) * item_bytes))))
        memcpy(array_pointer, &array, sizeof array);
    return array && ok(c);
}

void *statement_data(call *c, sqlite3_context *context, int slot, size_t bytes,
                     void (*destroy)(void *)) {
    void *data = sqlite3_get_auxdata(context, slot);
    if (data || !(data = allocate(c, bytes)))
        return data;
    sqlite3_set_auxdata(context, slot, data, destroy);
    return unless_null(c, sqlite3_get_auxdata(context, slot));
}

int place_in_list(const char *word, const char *const *list) {
    for (int i = 0; word && list[i]; i++)
        if (!sqlite3_stricmp(word, list[i]))
            return i;
    return -1;
}

int choose(call *c, const char *what, const char *word, const char *const *allowed) {
    int chosen = place_in_list(word, allowed);
    if (chosen >= 0)
        return chosen;
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; allowed[i]; i++)
        sqlite3_str_appendf(list, "%s%s", !i ? "" : allowed[i + 1] ? ", " : " or ", allowed[i]);
    char *text = finish_text(c, list);
    fail(c, "unknown %s %Q: use %s", what, word, text);
    sqlite3_free(text);
    return -1;
}

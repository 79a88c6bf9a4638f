/* A connection's state and failures. */
#include <stdarg.h>

#include "map/map.h"

#define PREFIX "gpumap: "

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static connection *connections;

connection *connection_open(sqlite3 *db) {
    pthread_mutex_lock(&lock);
    connection *c = connections;
    while (c && c->db != db)
        c = c->next;
    if (!c && (c = malloc(sizeof *c))) {
        *c = (connection){
            .db = db,
            .next = connections,
            .device = ON_EITHER,
            .fault = {.interrupted = poll_application, .is_urgent = poll_is_urgent, .context = c}};
        gm_engines_init(c->engines, &c->fault, gm_usable_cores());
        connections = c;
    }
    if (c)
        c->references++;
    pthread_mutex_unlock(&lock);
    return c;
}

void connection_release(void *pointer) {
    connection *c = pointer, **link = &connections;
    if (--c->references)
        return;
    pthread_mutex_lock(&lock);
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    pthread_mutex_unlock(&lock);
    while (c->maps)
        map_forget(c->maps);
    gm_engine_close(&c->engines[GM_GPU]);
    sqlite3_free(c->error);
    free(c);
}

static bool fail_va(connection *c, int code, const char *format, va_list args) {
    if (ok(c)) {
        gm_fail(host_engine(c), GM_ERROR, "out of memory");
        c->error = sqlite3_vmprintf(format, args);
        c->error_code = code;
    }
    return false;
}

bool fail(connection *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail_va(c, SQLITE_ERROR, format, args);
    va_end(args);
    return false;
}

bool fail_with(connection *c, int code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail_va(c, code, format, args);
    va_end(args);
    return false;
}

bool fail_for_memory(connection *c) {
    c->starved |= ok(c);
    return fail(c, "out of memory");
}

bool fail_as_sqlite_did(connection *c) {
    const char *message = sqlite3_errmsg(c->db);
    int code = sqlite3_extended_errcode(c->db);
    /* SQLITE_SCHEMA would make SQLite run the user's statement again. */
    return fail_with(c, code == SQLITE_OK || code == SQLITE_SCHEMA ? SQLITE_ERROR : code, "%s",
                     message + (strncmp(message, PREFIX, strlen(PREFIX)) ? 0 : strlen(PREFIX)));
}

static const char *message_of(const connection *c) {
    return c->error ? c->error : c->fault.message;
}

void blame(connection *c, const char *name) {
    size_t size = strlen(name);
    if (ok(c) || (!strncmp(message_of(c), name, size) && message_of(c)[size] == ':'))
        return;
    char *message = sqlite3_mprintf("%s: %s", name, message_of(c));
    if (message) {
        sqlite3_free(c->error);
        c->error = message;
    }
}

void forget_failure(connection *c) {
    sqlite3_free(c->error);
    c->error = NULL;
    c->error_code = SQLITE_OK;
    c->starved = false;
    c->fault.status = GM_OK;
}

int finish(connection *c, char **message) {
    if (ok(c))
        return SQLITE_OK;
    /* Running out of our own memory is not SQLITE_NOMEM, which would roll the transaction back. */
    int code = c->error_code                       ? c->error_code
               : c->fault.status == GM_CORRUPT     ? SQLITE_CORRUPT
               : c->fault.status == GM_IO_ERROR    ? SQLITE_IOERR_READ
               : c->fault.status == GM_INTERRUPTED ? SQLITE_INTERRUPT
                                                   : SQLITE_ERROR;
    sqlite3_free(*message);
    *message = sqlite3_mprintf(PREFIX "%s", message_of(c));
    forget_failure(c);
    return code;
}

int finish_method(connection *c, sqlite3_vtab *table) {
    return finish(c, &table->zErrMsg);
}

void finish_function(connection *c, sqlite3_context *context) {
    char *message = NULL;
    int code = finish(c, &message);
    if (code == SQLITE_OK)
        return;
    sqlite3_result_error(context, message ? message : PREFIX "out of memory", -1);
    sqlite3_result_error_code(context, code);
    sqlite3_free(message);
}

static void *unless_null(connection *c, void *memory) {
    if (!memory)
        fail_for_memory(c);
    return memory;
}

void *allocate(connection *c, size_t bytes) {
    void *memory = ok(c) ? unless_null(c, sqlite3_malloc64(bytes + !bytes)) : NULL;
    return memory ? memset(memory, 0, bytes) : NULL;
}

char *format(connection *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = unless_null(c, sqlite3_vmprintf(format, args));
    va_end(args);
    return text;
}

char *finish_text(connection *c, sqlite3_str *text) {
    return unless_null(c, sqlite3_str_finish(text));
}

bool double_array(connection *c, void *array_pointer, uint64_t count, size_t item_bytes) {
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    if ((array = unless_null(c, sqlite3_realloc64(array, gm_max(2 * count, 1) * item_bytes))))
        memcpy(array_pointer, &array, sizeof array);
    return array && ok(c);
}

void *statement_data(connection *c, sqlite3_context *context, int index, size_t bytes,
                     void (*destroy)(void *)) {
    void *data = sqlite3_get_auxdata(context, index);
    if (data || !(data = allocate(c, bytes)))
        return data;
    sqlite3_set_auxdata(context, index, data, destroy);
    return unless_null(c, sqlite3_get_auxdata(context, index));
}

int choose(connection *c, const char *what, const char *word, const char *const *allowed) {
    for (int i = 0; word && allowed[i]; i++)
        if (!sqlite3_stricmp(word, allowed[i]))
            return i;
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; allowed[i]; i++)
        sqlite3_str_appendf(list, "%s%s", !i ? "" : allowed[i + 1] ? ", " : " or ", allowed[i]);
    char *text = finish_text(c, list);
    fail(c, "unknown %s %Q: use %s", what, word, text);
    sqlite3_free(text);
    return -1;
}

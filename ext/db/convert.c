/* See convert.h. */
#include "convert.h"

const char *const affinity_names[] = {"", "BLOB", "TEXT", "NUMERIC", "INTEGER", "REAL"};

/* Whether text starts with a word in capitals, in any letter case. */
static bool starts_as(const char *text, const char *word) {
    while (*word && (*text & ~' ') == *word)
        text++, word++;
    return !*word;
}

static bool type_has(const char *type, const char *word) {
    while (*type && !starts_as(type, word))
        type++;
    return *type;
}

/* https://www.sqlite.org/datatype3.html#determination_of_column_affinity */
affinity affinity_of_type(const char *type) {
    if (!type)
        return AFFINITY_BLOB;
    if (type_has(type, "INT"))
        return AFFINITY_INTEGER;
    if (type_has(type, "CHAR") || type_has(type, "CLOB") || type_has(type, "TEXT"))
        return AFFINITY_TEXT;
    if (type_has(type, "BLOB"))
        return AFFINITY_BLOB;
    bool real = type_has(type, "REAL") || type_has(type, "FLOA") || type_has(type, "DOUB");
    return real ? AFFINITY_REAL : AFFINITY_NUMERIC;
}

gm_conversion storing_conversion(affinity column) {
    return column == AFFINITY_REAL   ? GM_AS_REAL
           : is_numeric(column)      ? GM_AS_NUMERIC
           : column == AFFINITY_TEXT ? GM_AS_TEXT
                                     : GM_AS_IS;
}

gm_conversion probe_conversion(affinity key, affinity probe) {
    if (is_numeric(key) || is_numeric(probe))
        return GM_AS_NUMBER;
    return key == AFFINITY_TEXT && probe == AFFINITY_NONE ? GM_AS_TEXT : GM_AS_IS;
}

gm_value value_from(call *c, sqlite3_value *value) {
    int type = sqlite3_value_type(value);
    if (type == SQLITE_INTEGER)
        return gm_word_value(GM_INTEGER, sqlite3_value_int64(value));
    if (type == SQLITE_FLOAT)
        return (gm_value){.real = sqlite3_value_double(value), .kind = GM_REAL};
    if (type == SQLITE_NULL)
        return (gm_value){0};
    bool empty_blob = type == SQLITE_BLOB && !sqlite3_value_bytes(value);
    const void *bytes = empty_blob            ? ""
                        : type == SQLITE_BLOB ? sqlite3_value_blob(value)
                                              : sqlite3_value_text(value);
    if (bytes)
        return gm_bytes_value(type == SQLITE_BLOB ? GM_BLOB : GM_TEXT, bytes,
                              sqlite3_value_bytes(value));
    fail_for_memory(c);
    return (gm_value){0};
}

const char *name_from(call *c, sqlite3_value *argument, const char *what) {
    gm_value value = value_from(c, argument);
    if (value.kind == GM_TEXT && strlen((const char *)value.bytes) == value.size)
        return (const char *)value.bytes;
    fail(c, "the %s must be named by text", what);
    return NULL;
}

/* Unpacks packed text into memory from sqlite3_malloc. Returns how SQLite should take the bytes. */
static sqlite3_destructor_type unpack(call *c, gm_value *value) {
    if (!gm_is_packed(value->kind))
        return SQLITE_TRANSIENT;
    uint32_t *text = allocate(c, gm_round_up(value->size, 4));
    if (text)
        gm_write_bytes(text, *value, GM_TEXT);
    *value = text ? gm_bytes_value(GM_TEXT, text, value->size) : (gm_value){0};
    return sqlite3_free;
}

/* SQLite's copy has a NUL at its end only if it is given one. Without, most readers of the column
 * make it reallocate the text to add that. */
static bool result_short_text(sqlite3_context *context, gm_value value) {
    char ended[128];
    if (value.kind != GM_TEXT || value.size >= sizeof ended || memchr(value.bytes, 0, value.size))
        return false;
    memcpy(ended, value.bytes, value.size);
    ended[value.size] = 0;
    sqlite3_result_text(context, ended, -1, SQLITE_TRANSIENT);
    return true;
}

void result_any_value(call *c, sqlite3_context *context, gm_value value) {
    if (result_short_text(context, value))
        return;
    sqlite3_destructor_type release = unpack(c, &value);
    if (value.kind == GM_INTEGER)
        sqlite3_result_int64(context, value.integer);
    else if (value.kind == GM_REAL)
        sqlite3_result_double(context, value.real);
    else if (value.kind == GM_TEXT)
        sqlite3_result_text64(context, (const char *)value.bytes, value.size, release, SQLITE_UTF8);
    else if (value.kind == GM_BLOB)
        sqlite3_result_blob64(context, value.bytes, value.size, release);
}

void bind_value(call *c, sqlite3_stmt *statement, int parameter, gm_value value) {
    if (!statement)
        return;
    sqlite3_destructor_type release = unpack(c, &value);
    int code = value.kind == GM_INTEGER ? sqlite3_bind_int64(statement, parameter, value.integer)
               : value.kind == GM_REAL  ? sqlite3_bind_double(statement, parameter, value.real)
               : value.kind == GM_TEXT
                   ? sqlite3_bind_text64(statement, parameter, (const char *)value.bytes,
                                         value.size, release, SQLITE_UTF8)
               : value.kind == GM_BLOB
                   ? sqlite3_bind_blob64(statement, parameter, value.bytes, value.size, release)
                   : sqlite3_bind_null(statement, parameter);
    if (code != SQLITE_OK)
        fail_with(c, code, "%s", sqlite3_errstr(code));
}

gm_value convert_with_sqlite(call *c, converter *v, gm_value value, gm_conversion conversion) {
    enum { AS_GIVEN, AS_TEXT, AS_REAL };
    int wanted = conversion == GM_AS_TEXT || conversion == GM_FOR_LIKE ? AS_TEXT
                 : conversion == GM_AS_TRUTH                           ? AS_REAL
                                                                       : AS_GIVEN;
    if (!v->echo)
        v->echo = sql_prepare(c, "SELECT ?1, CAST(?1 AS TEXT), CAST(?1 AS REAL)");
    bind_value(c, v->echo, 1, value);
    if (!sql_row(c, v->echo))
        return (gm_value){0};
    sqlite3_value_free(v->held);
    /* It is converted before it is copied, as newer SQLites need a value's connection to do so. */
    sqlite3_value *echoed = sqlite3_column_value(v->echo, wanted);
    if (wanted == AS_GIVEN)
        sqlite3_value_numeric_type(echoed);
    v->held = sqlite3_value_dup(echoed);
    sqlite3_reset(v->echo);
    if (!v->held) {
        fail_for_memory(c);
        return (gm_value){0};
    }

    value = value_from(c, v->held);
    if (!gm_has_bytes(value.kind))
        gm_convert(&value, conversion);
    return value;
}

void converter_close(converter *v) {
    sqlite3_finalize(v->echo);
    sqlite3_value_free(v->held);
    *v = (converter){0};
}

void add_step(call *c, gm_rowset *steps, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *sentence = sqlite3_vmprintf(format, args);
    va_end(args);
    if (sentence)
        add_row(c, steps, text_value(sentence), 0);
    else
        fail_for_memory(c);
    sqlite3_free(sentence);
}

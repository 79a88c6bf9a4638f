/* See parameters.h. */
#include "parameters.h"

#include "query/scope.h"

enum { HEADER_BYTES = 5 };

void append_parameter(sqlite3_str *list, gm_value value) {
    bool has_bytes = gm_has_bytes(value.kind);
    uint32_t size = has_bytes ? value.size : sizeof value.word;
    sqlite3_str_appendchar(list, 1, (char)value.kind);
    sqlite3_str_append(list, (const char *)&size, sizeof size);
    sqlite3_str_append(list, has_bytes ? (const char *)value.bytes : (const char *)&value.word,
                       (int)size);
}

/* Takes the first entry off a list, header and all. It is empty if there is no whole one. */
static gm_value take_entry(gm_value *list) {
    uint32_t size = UINT32_MAX;
    if (list->kind == GM_BLOB && list->size >= HEADER_BYTES)
        memcpy(&size, list->bytes + 1, sizeof size);
    if ((uint64_t)size + HEADER_BYTES > list->size)
        return (gm_value){0};
    gm_value entry = gm_bytes_value(GM_BLOB, list->bytes, size + HEADER_BYTES);
    *list = gm_bytes_value(GM_BLOB, list->bytes + entry.size, list->size - entry.size);
    return entry;
}

gm_value parameter_at(gm_value list, int64_t number) {
    gm_value entry = {0};
    while (number-- > 0 && (entry = take_entry(&list)).size)
        continue;
    gm_kind kind = entry.size && *entry.bytes <= GM_TEXT ? *entry.bytes : GM_NULL;
    if (gm_has_bytes(kind))
        return gm_bytes_value(kind, entry.bytes + HEADER_BYTES, entry.size - HEADER_BYTES);
    return entry.size == HEADER_BYTES + 8
               ? gm_word_value(kind, gm_load(entry.bytes + HEADER_BYTES, 8))
               : (gm_value){0};
}

/* A literal would not do. SQLite may read a real back as another, and takes an integer in ORDER BY
 * for a column's number. */
char *with_parameters(call *c, const char *text, gm_value list) {
    gm_value *entries = NULL;
    uint64_t count = 0;
    for (gm_value entry;
         (entry = take_entry(&list)).size && grow(c, &entries, count, sizeof entry);)
        entries[count++] = entry;
    sqlite3_str *out = sqlite3_str_new(NULL);
    const char *cursor = text;
    for (token t; (t = next_token(&cursor)).kind != TOKEN_END;) {
        if (t.kind != TOKEN_PARAMETER)
            continue;
        uint64_t number = strtoull(t.text + 1, NULL, 10) - 1;
        sqlite3_str_appendf(out, "%.*s " PARAMETER_FUNCTION "(x'", (int)(t.text - text), text);
        for (uint32_t i = 0; number < count && i < entries[number].size; i++)
            sqlite3_str_appendf(out, "%02x", entries[number].bytes[i]);
        sqlite3_str_appendall(out, "')");
        text = cursor;
    }
    sqlite3_str_appendf(out, "%s ", text);
    sqlite3_free(entries);
    return finish_text(c, out);
}

/* See parameters.h. */
#include "parameters.h"

#include "bind/bound.h"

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

static gm_value value_of_entry(gm_value entry) {
    gm_kind kind = *entry.bytes <= GM_TEXT ? *entry.bytes : GM_NULL;
    if (gm_has_bytes(kind))
        return gm_bytes_value(kind, entry.bytes + HEADER_BYTES, entry.size - HEADER_BYTES);
    return entry.size == HEADER_BYTES + 8
               ? gm_word_value(kind, gm_load(entry.bytes + HEADER_BYTES, 8))
               : (gm_value){0};
}

parameter_list *parameters_open(call *c, gm_value values) {
    int64_t count = 0;
    for (gm_value rest = values; take_entry(&rest).size;)
        count++;
    uint32_t size = count ? values.size : 0;
    parameter_list *list = allocate(c, sizeof *list + count * sizeof *list->values + size);
    if (!list)
        return NULL;
    connection *owner = c->connection;
    *list = (parameter_list){.next = owner->parameter_lists,
                             .connection = owner,
                             .id = ++owner->parameter_lists_made,
                             .count = count};
    if (count)
        values.bytes = memcpy(list->values + count, values.bytes, size);
    for (int64_t i = 0; i < count; i++)
        list->values[i] = value_of_entry(take_entry(&values));
    return owner->parameter_lists = list;
}

void parameters_close(parameter_list *list) {
    if (!list)
        return;
    parameter_list **link = &list->connection->parameter_lists;
    while (*link != list)
        link = &(*link)->next;
    *link = list->next;
    sqlite3_free(list);
}

gm_value open_parameter(const connection *owner, int64_t id, int64_t number) {
    const parameter_list *list = owner->parameter_lists;
    while (list && list->id != id)
        list = list->next;
    return !number ? gm_word_value(GM_INTEGER, id) : parameter_at(list, number);
}

/* A literal would not do. SQLite may read a real back as another, and takes an integer in ORDER BY
 * for a column's number; and a long value would be parsed each time that a part was prepared. */
char *with_parameters(call *c, const char *text, const parameter_list *list) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    const char *cursor = text;
    for (token t; (t = next_token(&cursor)).kind != TOKEN_END;)
        if (t.kind == TOKEN_PARAMETER) {
            sqlite3_str_appendf(out, "%.*s " PARAMETER_FUNCTION "(%lld, %lld)",
                                (int)(t.text - text), text, list->id,
                                strtoll(t.text + 1, NULL, 10));
            text = cursor;
        }
    sqlite3_str_appendf(out, "%s ", text);
    return finish_text(c, out);
}

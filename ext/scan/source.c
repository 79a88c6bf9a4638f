/* See source.h. */
#include "source.h"

#include "storage/pager.h"

source *source_describe_table(call *c, const char *schema, const char *name, const char *a_column) {
    source *s = allocate(c, sizeof *s);
    if (s && (s->table = table_open(c, schema, name, a_column)) && has_pages(s->table)) {
        s->base = s->table;
        s->reusable = true;
    }
    if (ok(c))
        return s;
    source_close(s);
    return NULL;
}

bool source_add_column(call *c, source *s, const char *name) {
    if (!grow(c, &s->columns, s->column_count, sizeof *s->columns))
        return false;
    column *col = &s->columns[s->column_count++];
    *col = (column){0};
    column_describe(c, s->table, name, col);
    s->layout = gm_mix64(s->layout + col->layout);
    /* Removing an authorizer expires no statement, so nothing would show that it has gone. */
    s->reusable &= !col->masked;
    if (s->base) {
        s->stored = s->columns;
        s->stored_count = s->column_count;
    }
    return ok(c);
}

source *source_describe(call *c, const char *schema, const char *name, int column_count,
                        const char *const *column_names) {
    assert(column_count > 0);
    source *s = source_describe_table(c, schema, name, column_names[0]);
    for (int i = 0; i < column_count && ok(c); i++)
        source_add_column(c, s, column_names[i]);
    if (ok(c))
        return s;
    source_close(s);
    return NULL;
}

source *source_describe_select(call *c, const char *select, int column_count) {
    source *s = allocate(c, sizeof *s);
    if (!s)
        return NULL;
    s->table = table_of_select(c, select);
    s->columns = allocate(c, column_count * sizeof *s->columns);
    for (int i = 0; s->columns && i < column_count; i++)
        s->columns[s->column_count++] = (column){.number = i, .position = NO_POSITION};
    if (ok(c))
        return s;
    source_close(s);
    return NULL;
}

bool source_hold(call *c, source *s, bool will_read) {
    assert(s->reusable && s->base);
    if (will_read)
        wal_sample_early(c, s->base->schema);
    if (table_hold(c, s->table) && (s->base == s->table || table_hold(c, s->base)))
        return true;
    source_let_go(s);
    return false;
}

void source_let_go(source *s) {
    table_let_go(s->table);
    if (s->base && s->base != s->table)
        table_let_go(s->base);
}

static void free_columns(column *columns, int count) {
    for (int i = 0; i < count; i++)
        column_free(&columns[i]);
    sqlite3_free(columns);
}

void source_forget_base(source *s) {
    assert(!s->base || s->base != s->table);
    arena_free(&s->memory);
    free_columns(s->stored, s->stored_count);
    table_close(s->base);
    s->operations = NULL;
    s->fields = NULL;
    s->stored = NULL;
    s->stored_count = 0;
    s->base = NULL;
    s->reusable = false;
}

void source_close(source *s) {
    if (!s)
        return;
    if (s->base != s->table)
        source_forget_base(s);
    free_columns(s->columns, s->column_count);
    table_close(s->table);
    sqlite3_free(s->note);
    sqlite3_free(s);
}

bool has_computed_columns(const source *s) {
    for (int i = 0; s->fields && i < s->column_count; i++)
        if (s->fields[i].column >= GM_COMPUTED)
            return true;
    return false;
}

bool asks_sqlite(const source *s) {
    for (uint32_t i = 0; s->operations && i < s->operations->count; i++)
        if (s->operations->each[i].code == GM_ASK_SQLITE)
            return true;
    return false;
}

static void spell_word(sqlite3_str *out, uint64_t word) {
    sqlite3_str_append(out, (const char *)&word, sizeof word);
}

void spell_operations(sqlite3_str *out, const source *s, const gm_operations *list) {
    spell_word(out, list->count);
    for (const gm_operation *op = list->each; op < list->each + list->count; op++) {
        const uint8_t facts[] = {op->code, op->flags, op->collation, op->keeps, op->count};
        sqlite3_str_append(out, (const char *)facts, sizeof facts);
        sqlite3_str_append(out, (const char *)op->operands, op->count);
        spell_word(out, op->code == GM_READ ? s->stored[op->number].layout : op->number);
        spell_word(out, (uint64_t)op->first << 32 | op->size);
        sqlite3_str_append(out, gm_sql_of(op), (int)strlen(gm_sql_of(op)) + 1);
        for (const gm_value *v = op->list; gm_has_list(op->code) && v < op->list + op->size; v++) {
            spell_word(out, v->kind);
            spell_word(out, gm_has_bytes(v->kind) ? v->size : v->word);
            if (gm_has_bytes(v->kind) && v->size)
                sqlite3_str_append(out, (const char *)v->bytes, (int)v->size);
        }
    }
}

gm_conversion column_conversion(const source *s, int column_number) {
    affinity a = s->columns[column_number].affinity;
    if (has_pages(s->table))
        return a == AFFINITY_REAL ? GM_AS_REAL : GM_AS_IS;
    /* The arms of a compound view may differ, and SQLite would convert them to compare them. */
    return probe_conversion(a, AFFINITY_NONE);
}

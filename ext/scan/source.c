/* See source.h. */
#include "source.h"

#include "storage/pager.h"

source *source_describe(call *c, const char *schema, const char *name, int column_count,
                        const char *const *column_names) {
    assert(column_count > 0);
    source *s = allocate(c, sizeof *s);
    if (!s)
        return NULL;
    s->table = table_open(c, schema, name, column_names[0]);
    s->columns = allocate(c, column_count * sizeof *s->columns);
    s->reusable = ok(c) && has_pages(s->table);
    for (; s->column_count < column_count && ok(c); s->column_count++) {
        column *col = &s->columns[s->column_count];
        column_describe(c, s->table, column_names[s->column_count], col);
        s->layout = gm_mix64(s->layout + col->layout);
        /* Removing an authorizer expires no statement, so nothing would show that it has gone. */
        s->reusable &= !col->masked;
    }
    if (!ok(c)) {
        source_close(s);
        return NULL;
    }
    if (has_pages(s->table)) {
        s->base = s->table;
        s->stored = s->columns;
        s->stored_count = s->column_count;
    }
    return s;
}

source *source_describe_select(call *c, const char *select) {
    source *s = allocate(c, sizeof *s);
    if (!s)
        return NULL;
    s->table = table_of_select(c, select);
    int count = s->table ? s->table->column_count : 0;
    s->columns = allocate(c, count * sizeof *s->columns);
    for (int i = 0; s->columns && i < count; i++)
        s->columns[s->column_count++] = (column){.name = format(c, "%s", s->table->columns[i].name),
                                                 .number = i,
                                                 .position = NO_POSITION};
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
    if (s->filter)
        gm_rowset_free(&s->filter->constants);
    sqlite3_free(s->filter);
    free_columns(s->stored, s->stored_count);
    table_close(s->base);
    s->filter = NULL;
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

gm_conversion column_conversion(const source *s, int column_number) {
    affinity a = s->columns[column_number].affinity;
    if (has_pages(s->table))
        return a == AFFINITY_REAL ? GM_AS_REAL : GM_AS_IS;
    /* The arms of a compound view may differ, and SQLite would convert them to compare them. */
    return probe_conversion(a, AFFINITY_NONE);
}

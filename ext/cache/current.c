/* Proves that an entry's contents are current, and drops those that never will be again. */
#include "cache.h"

static page_state compare_contents(call *c, cache_entry *e, const table *t, bool has_root,
                                   entry_contents *contents) {
    page_state state = !has_root || (contents->set && map_set_is_lost(contents->set))
                           ? OUT_OF_DATE
                           : compare_pages(c, t, &contents->version);
    if (state == OUT_OF_DATE)
        entry_clear(e, contents);
    if (state <= MORE_ROWS)
        entry_update(e, contents);
    else
        contents_free(contents);
    return state;
}

page_state entry_current(call *c, cache_entry *e, const table *t, entry_contents *contents) {
    *contents = entry_peek(e);
    const tree_pages *pages = contents->version.pages;
    if (!pages)
        return UNPROVEN;
    return compare_contents(c, e, t, pages->root == t->root || index_at(t, pages->root), contents);
}

/* Dropping a table or an index need not write any of its pages. */
static bool schema_has_root(call *c, const char *schema, uint32_t root) {
    return root == 1 ||
           sql_integer(c, "SELECT 1 FROM \"%w\".sqlite_master WHERE rootpage = %u", schema, root) ||
           !ok(c);
}

void drop_entries_of_lost_files(void) {
    file_id present = {0};
    for (cache_entry *e = NULL; (e = entry_after(e));) {
        entry_facts facts = entry_describe(e);
        if (facts.owners || is_same_file(facts.name->file, present))
            continue;
        entry_contents contents = entry_peek(e);
        if (file_is_at(facts.name->file, facts.name->path))
            present = facts.name->file;
        else
            entry_clear(e, &contents);
        contents_free(&contents);
    }
}

void drop_dead_entries(call *c, const table *t) {
    const handle *h = handle_of(c->db, t->schema);
    drop_entries_of_lost_files();
    for (cache_entry *e = NULL; h && (e = entry_after(e));) {
        entry_contents contents = entry_peek(e);
        const page_version *v = &contents.version;
        if (v->pages && is_same_file(h->file, v->file) && !was_just_compared(c, t->schema, v))
            compare_contents(c, e, t, schema_has_root(c, t->schema, v->pages->root), &contents);
        contents_free(&contents);
    }
}

static bool has_entries(const char *path) {
    bool has = false;
    for (cache_entry *e = NULL; (e = entry_after(e));)
        has |= !strcmp(entry_describe(e).name->path, path);
    return has;
}

void drop_all_dead_entries(call *c) {
    enum { SCHEMA_NAME = 1, PATH = 2 };
    sqlite3_stmt *schemas = sql_optional_pragma(c, "main", "database_list", NULL);
    drop_entries_of_lost_files();
    while (sql_row(c, schemas)) {
        if (!has_entries(sql_text(c, schemas, PATH)))
            continue;
        table *t = table_of_schema(c, sql_text(c, schemas, SCHEMA_NAME));
        if (t)
            drop_dead_entries(c, t);
        table_close(t);
        int code = c->error_code & 0xFF;
        if (code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_AUTH)
            forget_failure(c);
    }
    sqlite3_finalize(schemas);
}

/* A statement that writes a probe's table and may read it again must see it as it was. So the first
 * read makes a copy, which the others share. */
#include "probe.h"

static void load_copy(call *c, const source *s, probe_copy *copy) {
    reader *r = read_source(c, (read_request){.source = s, .column_count = 1, .order = SQL_ORDER});
    read_report report;
    if (!load_columns(c, r, GM_CPU, GM_AS_IS, 1, &copy->rows, &report))
        return;
    copy->reader = report.reader;
    copy->note = report.note ? format(c, "%s", report.note) : NULL;
}

probe_copy *probe_copy_take(call *c, const source *s, bool make) {
    connection *owner = c->connection;
    uint64_t statement = running_statement(c->db);
    char *name = format(c, "%Q.%Q.%Q", s->table->schema, s->table->name, s->columns->name);
    probe_copy *copy = name ? owner->probe_copies : NULL;
    while (copy && (copy->statement != statement || sqlite3_stricmp(copy->name, name)))
        copy = copy->next;
    if (copy || !make || !(copy = allocate(c, sizeof *copy))) {
        sqlite3_free(name);
    } else {
        load_copy(c, s, copy);
        copy->connection = owner;
        copy->statement = statement;
        copy->name = name;
        copy->next = owner->probe_copies;
        owner->probe_copies = copy;
    }
    if (copy)
        copy->references++;
    if (ok(c))
        return copy;
    probe_copy_release(copy);
    return NULL;
}

void probe_copy_release(probe_copy *copy) {
    if (!copy || --copy->references)
        return;
    probe_copy **link = &copy->connection->probe_copies;
    while (*link != copy)
        link = &(*link)->next;
    *link = copy->next;
    gm_rowset_free(&copy->rows);
    sqlite3_free(copy->name);
    sqlite3_free(copy->note);
    sqlite3_free(copy);
}

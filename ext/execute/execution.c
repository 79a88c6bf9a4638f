/* See execution.h. */
#include "execution.h"

sqlite3_stmt *prepare_query(call *c, const execution *x, const char *before, const char *after) {
    sqlite3_stmt *prepared = sql_prepare(c, "%s %s\n%s", before, x->sql, after);
    for (int i = 0; i < x->parameter_count && i < sqlite3_bind_parameter_count(prepared); i++)
        bind_value(c, prepared, i + 1, x->parameters[i]);
    return prepared;
}

bool mentions_date_function(span text) {
    for (const char *const *name = date_functions; *name; name++)
        if (mentions(text, word_of(*name)))
            return true;
    return false;
}

resource *new_resource(call *c, execution *x) {
    resource *r = execution_allocate(c, x, sizeof *r);
    if (r) {
        r->older = x->resources;
        x->resources = r;
    }
    return r;
}

void release_since(execution *x, const resource *mark, resource *kept) {
    resource **link = &x->resources;
    x->common_tables = mark ? x->common_tables : NULL;
    for (resource *r; (r = *link) != mark;) {
        if (r == kept || (r->is_shared && mark)) {
            link = &r->older;
            continue;
        }
        reader_close(r->reader);
        gm_map_release(r->map);
        gm_heap_free(&r->heap);
        *link = r->older;
    }
}

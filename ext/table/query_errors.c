/* Passes on the errors of a gpumap_query table's SELECT as a view's would be. */
#include "query.h"

/* The two differ for an error of gpumap's own, whose prefix the call has taken off. */
bool query_note_outcome(call *c, query_table *t) {
    t->error_is_sqlites = c->error && !strcmp(c->error, sqlite3_errmsg(c->db));
    return ok(c);
}

int query_end_call(call *c, query_table *t, char **message) {
    char *own_words = t->error_is_sqlites && c->error ? sqlite3_mprintf("%s", c->error) : NULL;
    t->error_is_sqlites = false;
    if (t->name)
        name_in_error(c, t->name);
    int code = call_end(c, message);
    if (own_words) {
        sqlite3_free(*message);
        *message = own_words;
    }
    return code;
}

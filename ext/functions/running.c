/* gpumap_running: a cursor over a call's totals. */
#include "running_totals.h"

enum { MAP_ROWID, KEY, VALUE };

static const function_column columns[] = {
    {"map_rowid", AFFINITY_INTEGER}, {"key", AFFINITY_BLOB}, {"value", AFFINITY_BLOB}};

static void *start(call *c, function_cursor *cur, void *earlier, bool again, sqlite3_value **argv) {
    running_totals *t = earlier;
    if (!again) {
        t = totals_open(c, cur->work.access.arguments, argv);
        totals_free(earlier);
    }
    cur->at_end = !t || !totals_first(c, t);
    return t;
}

static void next(call *c, function_cursor *cur) {
    cur->at_end = !totals_next(c, cur->work.state);
}

static gm_value value_of(call *c, void *cursor, int i) {
    (void)c;
    const running_totals *t = ((const function_cursor *)cursor)->work.state;
    if (i == MAP_ROWID)
        return gm_word_value(t->hides_rowid ? GM_NULL : GM_INTEGER, totals_rowid(t));
    return i == KEY ? totals_key(t) : totals_value(t);
}

static int64_t rowid_of(const function_cursor *cur) {
    const running_totals *t = cur->work.state;
    return t->hides_rowid ? (int64_t)(t->first + t->row + 1) : totals_rowid(t);
}

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db, (void)argc, (void)argv;
    static const function_methods methods = {.start = start,
                                             .next = next,
                                             .value = value_of,
                                             .rowid = rowid_of,
                                             .free_state = totals_free};
    function_table declared = {
        .feature = data,
        .methods = &methods,
        .columns = columns,
        .column_count = COUNT_OF(columns),
        .least_arguments = 3,
        .usage = "a map, a payload column and an op, and then perhaps a mode and init"};
    return function_connect(declared, MAX_ARGUMENTS, out, error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    info->idxStr = "running totals";
    return function_best_index((function_table *)base, info, -1);
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(function_cursor), out);
}

const sqlite3_module running_module = FUNCTION_MODULE(connect, best_index, open_cursor);

/* sqlite3_exec over the driver's steps. SQLite's own may call its others directly, unseen. */
#include "driver.h"

typedef struct row_giver {
    row_callback *callback;
    void *argument;
    char **names; /* and after them the values, and a NULL */
} row_giver;

static bool gives_empty_results(driver *d) {
    call frame, *c = call_begin(&frame, d->owner);
    d->state.is_working = true;
    const bool gives = sql_pragma_integer(c, "main", "empty_result_callbacks") > 0;
    d->state.is_working = false;
    forget_failure(c);
    return gives;
}

/* Returns SQLITE_OK to go on. */
static int give_row(row_giver *g, sqlite3_stmt *given, bool has_values) {
    sqlite3_stmt *running = running_for(given), *describing = describing_for(given);
    const int count = sqlite3_column_count(describing);
    if (!g->names) {
        if (!(g->names = sqlite3_malloc64((2 * count + 1) * sizeof *g->names)))
            return SQLITE_NOMEM;
        for (int i = 0; i < count; i++)
            g->names[i] = (char *)sqlite3_column_name(describing, i);
    }
    char **values = g->names + count;
    for (int i = 0; has_values && i < count; i++)
        if (!(values[i] = (char *)sqlite3_column_text(running, i)) &&
            sqlite3_column_type(running, i) != SQLITE_NULL)
            return SQLITE_NOMEM;
    values[count] = NULL;
    return g->callback(g->argument, count, has_values ? values : NULL, g->names) ? SQLITE_ABORT
                                                                                 : SQLITE_OK;
}

/* Finalizes the statement. */
static int run_to_end(driver *d, sqlite3_stmt *given, row_giver g) {
    int code, stop = SQLITE_OK;
    while (!stop && (code = driver_step(d, given)) == SQLITE_ROW)
        stop = g.callback ? give_row(&g, given, true) : SQLITE_OK;
    if (g.callback && code == SQLITE_DONE && !g.names && gives_empty_results(d))
        stop = give_row(&g, given, false);
    sqlite3_free(g.names);
    code = driver_finalize(d, given);
    if (!stop)
        return code;
    d->state.is_working = true;
    return set_error(d->owner->db, (saved_error){stop});
}

int driver_exec(driver *d, const char *sql, row_callback *callback, void *argument, char **error) {
    const driver_state outer = driver_enter(d);
    int code;
    sql = sql ? sql : "";
    do {
        sqlite3_stmt *given = NULL;
        const driver_state before = driver_enter(d);
        code = sqlite3_prepare_v2(d->owner->db, sql, -1, &given, &sql);
        driver_end_prepare(d, before, &given, false);
        if (!given)
            continue;
        code = run_to_end(d, given, (row_giver){callback, argument});
        sql += strspn(sql, " \t\n\v\f\r");
    } while (code == SQLITE_OK && *sql);
    if (error)
        *error = code == SQLITE_OK ? NULL : sqlite3_mprintf("%s", sqlite3_errmsg(d->owner->db));
    driver_leave(d, outer);
    return code;
}

/* gpumap_rewrite, and the scalar functions that rewritten text calls. */
#include "fragment/fragment.h"
#include "fragment/parameters.h"
#include "fragment/promise.h"
#include "functions.h"
#include "guard/confinement.h"
#include "rewrite/history.h"
#include "rewrite/rewrite.h"
#include "rewrite/spelling.h"
#include "scan/helper.h"

void rewrite_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    check_call_is_direct(c, "gpumap_rewrite");
    if (argc % 2 == 0) {
        fail(c, "gpumap_rewrite takes a statement, and then a name or a number for each value");
        call_end_function(c, context);
        return;
    }
    gm_value sql = value_from(c, argv[0]);
    if (sql.kind != GM_TEXT && sql.kind != GM_NULL)
        fail(c, "gpumap_rewrite takes a statement as text");
    bool is_whole = sql.kind == GM_TEXT && strlen((const char *)sql.bytes) == sql.size;
    /* The command can tell of a statement only if it is given the program's own. */
    const bool is_commands = c->connection->reason && c->connection->is_unseen &&
                             c->connection->rewrites_for == FOR_USER;
    char *text = is_whole && !is_commands && ok(c)
                     ? rewrite_text(c, (const char *)sql.bytes, (given_values){argv + 1, argc - 1})
                     : NULL;
    if (text)
        sqlite3_result_text(context, text, -1, sqlite3_free);
    else
        sqlite3_result_value(context, argv[0]);
    call_end_function(c, context);
}

/* For the Python package: gpumap_took(sql, is_rewritten, ms) is history_take_time.
 * With no arguments it says that the schema may have changed. */
void took_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    const char *sql =
        argc && check_call_is_direct(c, "gpumap_took") ? name_from(c, argv[0], "statement") : NULL;
    if (!argc)
        history_clear(c->connection);
    const run_kind kind = !sql || !sqlite3_value_int(argv[1]) ? RUN_AS_GIVEN
                          : has_parameter(span_of(sql))       ? RUN_WITH_PARAMETERS
                                                              : RUN_REWRITTEN;
    sqlite3_result_int(context, sql && history_take_time(c->connection, history_form(sql), kind,
                                                         sqlite3_value_double(argv[2])));
    call_end_function(c, context);
}

/* For the same: see fragment/promise.h. Under the command, that one's promise stands. */
void promise_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    const int promise =
        choose(c, "promise", (const char *)sqlite3_value_text(argv[0]), promise_names);
    if (ok(c) && check_call_is_direct(c, "gpumap_promise") && !c->connection->driver)
        make_promise(c, (write_promise)promise);
    call_end_function(c, context);
}

void announce_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc, (void)argv;
    announce_any_writer(((const feature *)sqlite3_user_data(context))->connection);
}

/* ---- What rewritten text calls ---- */

char *list_of_arguments(call *c, int argc, sqlite3_value **argv, int *size) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    gm_value earlier = argc ? value_from(c, argv[0]) : (gm_value){0};
    if (earlier.kind == GM_BLOB)
        sqlite3_str_append(list, (const char *)earlier.bytes, (int)earlier.size);
    for (int i = 1; i < argc; i++)
        append_parameter(list, value_from(c, argv[i]));
    *size = sqlite3_str_length(list);
    if (sqlite3_str_errcode(list))
        fail_for_memory(c);
    return sqlite3_str_finish(list);
}

void parameters_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    int size;
    char *list = list_of_arguments(c, argc, argv, &size);
    sqlite3_result_blob(context, list, size, sqlite3_free);
    call_end_function(c, context);
}

void parameter_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    result_value(
        c, context,
        open_parameter(c->connection, sqlite3_value_int64(argv[0]), sqlite3_value_int64(argv[1])));
    call_end_function(c, context);
}

void now_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    const gm_value given = value_from(c, argv[0]);
    const bool is_now = means_now(given) && (*given.bytes | ' ') == 'n';
    const bool is_subsec = means_now(given) && !is_now && knows_subsec();
    if (argc == 1)
        sqlite3_result_int(context, is_subsec);
    else
        sqlite3_result_value(context, argv[is_now || is_subsec]);
    call_end_function(c, context);
}

void afresh_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    sqlite3_result_value(context, argv[0]);
}

void in_time_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    struct trial_budget *trial = &c->connection->trial;
    if (trial->left > 0 ? !trial_goes_on(trial, argv[0]) : !build_is_in_time(c->connection))
        fail(c, "an inner side has taken too long to read");
    call_end_function(c, context);
}

enum { AUXDATA_SLOT = -0x67706E };
enum { ID, FRAGMENT, PARAMETERS, FIRST_KEY }; /* gpumap_member's arguments */

/* The lookups that a statement has begun. */
typedef struct members {
    connection *owner;    /* if it may keep a list of functions for the statement */
    bool is_checked;      /* by gpumap_check, */
    uint64_t first_stamp; /* when this was the row_lookup_stamp, */
    meanings names;       /* and these its names' meanings */
    struct member {
        int64_t id;
        row_lookup *lookup;
    } * each;
    uint64_t count;
} members;

static void free_members(void *pointer) {
    members *all = pointer;
    for (uint64_t i = 0; i < all->count; i++)
        row_lookup_free(all->each[i].lookup);
    meanings_free(&all->names);
    if (all->owner)
        forget_function_list(all->owner);
    sqlite3_free(all->each);
    sqlite3_free(all);
}

/* SQLite may copy the call into each arm of a compound, and only the first comes before any row.
 * With no arguments it is gpumap_check_names, which comes just before a fragment that starts late.
 */
void check_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    c->is_transparent = true;
    members *all = statement_data(c, context, AUXDATA_SLOT, sizeof *all, free_members);
    if (all && !argc) {
        check_meanings(c, &all->names);
        sqlite3_result_int(context, true);
    } else if (all && !all->is_checked) {
        all->owner = c->connection;
        share_function_list(c->connection);
        all->is_checked = check_is_current(c, argc, argv, &all->names);
        stop_sharing_function_list(c->connection);
        all->first_stamp = row_lookup_stamp(c);
        c->connection->work.has_run_rewritten_text = true;
    }
    call_end_function(c, context);
}

static row_lookup *find_member(const members *all, int64_t id) {
    for (uint64_t i = 0; all && i < all->count; i++)
        if (all->each[i].id == id)
            return all->each[i].lookup;
    return NULL;
}

static row_lookup *add_member(call *c, members *all, int64_t id, sqlite3_value **argv) {
    const char *text =
        check_call_is_direct(c, "gpumap_member") ? name_from(c, argv[FRAGMENT], "fragment") : NULL;
    row_lookup *l = text && grow(c, &all->each, all->count, sizeof *all->each)
                        ? row_lookup_new(c, id, text, value_from(c, argv[PARAMETERS]),
                                         all->is_checked ? all->first_stamp : row_lookup_stamp(c))
                        : NULL;
    if (l)
        all->each[all->count++] = (struct member){.id = id, .lookup = l};
    c->connection->work.has_run_rewritten_text = true;
    return l;
}

void member_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    c->is_transparent = true;
    members *all = argc > FIRST_KEY
                       ? statement_data(c, context, AUXDATA_SLOT, sizeof *all, free_members)
                       : NULL;
    int64_t id = all ? sqlite3_value_int64(argv[ID]) : 0;
    row_lookup *l = find_member(all, id);
    if (l || (all && (l = add_member(c, all, id, argv))))
        sqlite3_result_int(context, row_lookup_ask(c, l, argc - FIRST_KEY, argv + FIRST_KEY));
    call_end_function(c, context);
}

void member_parameter_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    const row_lookup *l =
        find_member(sqlite3_get_auxdata(context, AUXDATA_SLOT), sqlite3_value_int64(argv[ID]));
    if (l)
        result_value(c, context, row_lookup_parameter(l, sqlite3_value_int64(argv[1])));
    else
        fail(c, "gpumap_member_parameter is only for text from gpumap_rewrite");
    call_end_function(c, context);
}

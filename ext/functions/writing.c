/* What a write calls when it has been rewritten around an answer. rewrite/writes.h says why these
 * are aggregates. Each is given just one row. */
#include "fragment/answer.h"
#include "fragment/parameters.h"
#include "functions.h"
#include "guard/confinement.h"
#include "rewrite/rewrite.h"

/* ---- From an aggregate's step to its result ---- */

typedef struct held_value {
    gm_value value;
    char *owned; /* its bytes, unless they outlast it */
} held_value;

static void hold(call *c, sqlite3_context *context, gm_value value, char *owned) {
    held_value *held = sqlite3_aggregate_context(context, sizeof *held);
    sqlite3_free(held ? held->owned : owned);
    if (held)
        *held = (held_value){value, owned};
    else
        fail_for_memory(c);
}

void held_value_final(sqlite3_context *context) {
    call frame, *c = begin_function(&frame, context);
    held_value *held = sqlite3_aggregate_context(context, 0);
    if (held) {
        result_value(c, context, held->value);
        sqlite3_free(held->owned);
    }
    call_end_function(c, context);
}

void parameters_step(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    c->is_transparent = true;
    int size;
    char *list = list_of_arguments(c, argc, argv, &size);
    hold(c, context, list ? gm_bytes_value(GM_BLOB, list, size) : gm_null(), list);
    call_end_function(c, context);
}

/* ---- The values of an UPDATE's SET ---- */

enum { AUXDATA_SLOT = -0x67706B, MOST_KEPT = 32 };
enum { ID, WRITE, NUMBER, TEXT, PARAMETERS }; /* gpumap_keep's arguments */

/* Each has rows of a rowid and a value, in order. */
typedef struct kept_answers {
    struct kept_answer {
        bool was_tried;
        answer *rows;
    } each[MOST_KEPT];
} kept_answers;

static void free_answers(void *pointer) {
    kept_answers *all = pointer;
    for (int i = 0; i < MOST_KEPT; i++)
        answer_close(all->each[i].rows);
    sqlite3_free(all);
}

static struct kept_answer *kept_answer_for(call *c, sqlite3_context *context, sqlite3_value *id) {
    const uint64_t place = sqlite3_value_int64(id);
    kept_answers *all = statement_data(c, context, AUXDATA_SLOT, sizeof *all, free_answers);
    return all && place < MOST_KEPT ? &all->each[place] : NULL;
}

static answer *find_values(call *c, sqlite3_value **argv) {
    const char *write = name_from(c, argv[WRITE], "statement"),
               *text = name_from(c, argv[TEXT], "fragment");
    if (!ok(c) || !check_call_is_direct(c, "gpumap_keep"))
        return NULL;
    poll_retain(c->connection);
    const int timeout = stop_waiting_for_locks(c);
    forget_function_list(c->connection);
    share_function_list(c->connection);
    answer *rows =
        may_find_values_first(c, write, query_of_answer(text), sqlite3_value_int(argv[NUMBER]))
            ? answer_try(c, text, value_from(c, argv[PARAMETERS]))
            : NULL;
    leave_to_sqlite(c);
    stop_sharing_function_list(c->connection);
    forget_function_list(c->connection);
    wait_for_locks_again(c, timeout);
    poll_release(c->connection);
    c->connection->work.has_run_rewritten_text = true;
    return rows;
}

/* Finds the values of all the rows before the first is changed, and says whether it has. */
void keep_step(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    c->is_transparent = true;
    struct kept_answer *kept = kept_answer_for(c, context, argv[ID]);
    if (kept && !kept->was_tried)
        *kept = (struct kept_answer){true, find_values(c, argv)};
    hold(c, context, gm_word_value(GM_INTEGER, kept && kept->rows), NULL);
    call_end_function(c, context);
}

/* gpumap_kept(id, rowid) */
void kept_step(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    c->is_transparent = true;
    const struct kept_answer *kept = kept_answer_for(c, context, argv[ID]);
    if (!kept || !kept->rows)
        fail(c, "gpumap_kept is only for text from gpumap_rewrite");
    else if (answer_seek(kept->rows, sqlite3_value_int64(argv[1])))
        hold(c, context, answer_column(c, kept->rows, 1), NULL);
    else
        fail_with(c, SQLITE_CORRUPT, "an index leads to a row that its table does not");
    call_end_function(c, context);
}

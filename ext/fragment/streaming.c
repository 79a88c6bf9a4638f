/* See streaming.h. */
#include "streaming.h"

#include "execute/costs.h"
#include "fragment.h"
#include "promise.h"
#include "storage/write_watch.h"

/* Python takes one row more than it has been asked for. */
enum { FEWEST_FIRST_ROWS = 2 };

/* SQLite's first rows take this share of the time that gpumap should need for them all. */
#define FIRST_ROWS_SHARE 0.125

struct streaming {
    write_listener listener; /* first, so that it leads to the rest */
    call *call;
    sqlite3_stmt *by_sqlite;
    write_watch watch; /* for a broken promise */
    enum { FIRST_ROWS, OWN_ROWS, LAST_ROWS, ENDED } part;
    uint64_t given, stepped, own_count; /* rows: in all; of SQLite's statement; that gpumap has */
    uint64_t fewest_first_rows;
    double first_rows_ms; /* that are left */
    bool may_catch_up;
    bool needs_exact_sums;   /* SQLite's own, as they decide which rows there are */
    bool has_unseen_failure; /* of catching up, which the next row is to report */
};

void trace_giving_way(call *c) {
    sql_run(c, "SELECT 0 " GIVES_WAY_MARK);
}

/* ---- Whether SQLite's statement has the same rows ----
 *
 * Before 3.43 its sums of reals are a little off. In a condition that may keep a row that gpumap
 * drops, and then a count of rows is no place in both. In a result, equal sums would be unequal if
 * the first rows had SQLite's and the rest had gpumap's. */

static bool sum_may_choose_rows(const bound_block *first);

/* A window function may have one in any of its parts. */
static void look_for_sum(const expression *e, void *context) {
    bool *found = context;
    if (!e || *found)
        return;
    const token name = is_kind(e, NODE_CALL) ? e->node->name : word_of("");
    *found = is_kind(e, NODE_WINDOW) || token_names(name, "sum") || token_names(name, "total") ||
             token_names(name, "avg");
    look_for_sum(e->stands_for, found);
    for (int i = 0; i < MAX_OPERANDS; i++)
        look_for_sum(e->operands[i], found);
    for (const expression *item = e->list; item; item = item->next)
        look_for_sum(item, found);
    for (const bound_block *block = e->block; block; block = block->next)
        each_clause(block, look_for_sum, found);
    *found |= sum_may_choose_rows(e->block);
}

/* A compound's columns may stand for the results of only its first arm. */
static bool sum_may_choose_rows(const bound_block *first) {
    bool found = false;
    for (const bound_block *block = first; block; block = block->next) {
        bound_block choosing = *block;
        if (!first->next && block->arm && !block->arm->distinct.text)
            choosing.results.count = 0;
        each_clause(&choosing, look_for_sum, &found);
        for (const bound_input *in = block->inputs; in && !found; in = in->next)
            found = sum_may_choose_rows(in->block);
    }
    return found;
}

static bool may_have_sum(const bound_block *first) {
    bool found = false;
    each_clause_within(first, look_for_sum, &found);
    return found;
}

/* ---- Catching up ---- */

static bool step(call *c, streaming *s) {
    s->stepped++;
    if (!sql_row(c, s->by_sqlite))
        s->part = ENDED;
    return s->part != ENDED;
}

static void leave_rest_to_sqlite(streaming *s) {
    s->part = s->part == ENDED ? ENDED : LAST_ROWS;
    stop_listening(s->call->connection, &s->listener);
    watch_close(&s->watch);
}

static void catch_up(write_listener *listener) {
    streaming *s = (streaming *)listener;
    leave_rest_to_sqlite(s);
    trace_giving_way(s->call);
    while (s->part != ENDED && s->stepped < s->given)
        step(s->call, s);
    s->has_unseen_failure = !ok(s->call);
}

/* ---- Opening ---- */

/* It is no help to start with SQLite if even its first rows would take the longer. Nor can gpumap
 * go on from them without knowing that the query still means what it did. */
static void allow_for_first_rows(call *c, streaming *s, execution *x, const bound_block *first) {
    const bool is_auto = c->connection->rewrite == REWRITE_AUTO;
    const double own_ms = is_auto ? estimate_costs(c, x, first, true).own_ms : 0;
    if (sqlite3_api->expired &&
        gm_prefers("SQLite for the first rows",
                   is_auto && estimate_first_rows_ms(c, x, first, FEWEST_FIRST_ROWS) < own_ms)) {
        s->fewest_first_rows = FEWEST_FIRST_ROWS;
        s->first_rows_ms = FIRST_ROWS_SHARE * own_ms;
    }
}

/* Under read_uncommitted, the writes of others who share the cache would show too. */
streaming *streaming_open(call *c, execution *x, const bound_block *first,
                          sqlite3_stmt *by_sqlite) {
    const write_promise promise = c->connection->promise;
    const bool is_read_only = reads_only_read_only_files(c, prepare_query(c, x, "EXPLAIN", ""));
    const bool may_catch_up = !is_read_only && promise != NO_WRITES;
    const bool reads_clock = x->clock_constants.count;
    const bool sums_may_differ = sqlite3_libversion_number() < 3043000 && may_have_sum(first);
    const bool heeds_sums = sums_may_differ && sum_may_choose_rows(first);
    if (sql_pragma_integer(c, "main", "read_uncommitted") || (may_catch_up && reads_clock))
        fail(c, MAY_WRITE_MEANWHILE);
    streaming *s = allocate(c, sizeof *s);
    if (!s)
        return NULL;
    *s = (streaming){.listener.before_write = catch_up,
                     .call = c,
                     .by_sqlite = by_sqlite,
                     .may_catch_up = may_catch_up,
                     .needs_exact_sums = may_catch_up && heeds_sums};
    if (!is_read_only && listen_for_write(c, &s->listener))
        watch_open(c, &s->watch, x->sql);
    if (ok(c) && promise != NO_WRITES && !reads_clock && (s->needs_exact_sums || !sums_may_differ))
        allow_for_first_rows(c, s, x, first);
    if (ok(c))
        return s;
    streaming_close(s);
    return NULL;
}

/* Until it ends, it is not known whether the rewriting was in vain. */
void streaming_close(streaming *s) {
    if (!s)
        return;
    if (s->own_count <= s->stepped && s->fewest_first_rows)
        s->call->connection->work.devices = 0;
    leave_rest_to_sqlite(s);
    if (s->has_unseen_failure)
        forget_failure(s->call);
    sqlite3_free(s);
}

/* ---- Rows ---- */

static bool has_missed_write(streaming *s) {
    return s->watch.db && watch_is_sure_of_write(&s->watch);
}

/* A statement expires when a name may have come to mean another table, or a setting has changed. */
bool streaming_wants_rows(call *c, streaming *s) {
    if (s->part != FIRST_ROWS || s->given < s->fewest_first_rows || s->first_rows_ms > 0)
        return false;
    if (s->given && (has_missed_write(s) || sqlite3_expired(s->by_sqlite)))
        streaming_offer(c, s, NULL, NULL);
    return s->part == FIRST_ROWS;
}

/* From the rows of SQLite's statement, by more than the last digits of a sum. */
static bool may_differ(const streaming *s, const execution *x) {
    return (s->needs_exact_sums && x->has_sum_of_reals) ||
           (x->dated_rows && (s->given || s->may_catch_up));
}

void streaming_offer(call *c, streaming *s, const execution *x, const loaded_rows *rows) {
    if (rows && s->part == FIRST_ROWS && !may_differ(s, x)) {
        s->part = OWN_ROWS;
        s->own_count = rows->count;
    } else {
        c->connection->work.devices = 0;
        leave_rest_to_sqlite(s);
        trace_giving_way(c);
    }
}

bool streaming_next(call *c, streaming *s) {
    s->has_unseen_failure = false;
    if (s->part == OWN_ROWS && has_missed_write(s))
        return fail(c,
                    "the connection has written between two rows of a SELECT, and gpumap was "
                    "not told first; fetch all the rows before writing, or set rewrite to never");
    s->given++;
    if (s->part == OWN_ROWS)
        return s->given <= s->own_count;
    if (s->part != FIRST_ROWS)
        return s->part != ENDED && step(c, s);
    const double started_ms = gm_now_ms();
    const bool has_row = step(c, s);
    s->first_rows_ms -= gm_now_ms() - started_ms;
    return has_row;
}

bool streaming_uses_rows(const streaming *s) {
    return s->part == OWN_ROWS;
}

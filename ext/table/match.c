/* MATCH as a function, for NOT MATCH and the like: the batch is made a map, and each row looked up.
 */
#include "scan/arguments.h"
#include "scan/stream.h"
#include "vtab.h"

enum { AUXDATA_SLOT = -0x6D6174, KEPT_BATCHES = 8 };

/* The statement keeps a list of these, whose first is only its head. */
typedef struct mapped_batch {
    struct mapped_batch *next;
    gm_conversion conversion;
    gm_collation collation;
    arguments batch;
    gm_map *map;
} mapped_batch;

static void free_from(void *first) {
    for (mapped_batch *b = first, *next; b; b = next) {
        next = b->next;
        arguments_free(&b->batch);
        gm_map_release(b->map);
        sqlite3_free(b);
    }
}

static void map_batch(call *c, mapped_batch *b, sqlite3_value *batch) {
    gm_map_options options = {.occupancy = 0.5, .collation = b->collation};
    gm_rowset values;
    sqlite3_randomness(sizeof options.seed, &options.seed);
    if (collation_is_replaced(c, b->collation))
        fail_for_replaced_collation(c, b->collation);
    load_column(c, read_batch(c, batch), GM_CPU, b->conversion, &values);
    if ((b->map = gm_map_build(host(c), &values, &options)))
        arguments_keep(c, &b->batch, 1, &batch);
}

static const gm_map *map_of(call *c, sqlite3_context *context, sqlite3_value *batch,
                            gm_conversion conversion, gm_collation collation) {
    mapped_batch *head = statement_data(c, context, AUXDATA_SLOT, sizeof *head, free_from);
    int kept = 0;
    for (mapped_batch *b = head; b; b = b->next) {
        if (b->conversion == conversion && b->collation == collation &&
            arguments_match(c, &b->batch, 1, &batch))
            return b->map;
        if (++kept == KEPT_BATCHES) {
            free_from(b->next);
            b->next = NULL;
        }
    }
    mapped_batch *b = head ? allocate(c, sizeof *b) : NULL;
    if (!b)
        return NULL;
    *b = (mapped_batch){.next = head->next, .conversion = conversion, .collation = collation};
    head->next = b;
    map_batch(c, b, batch);
    return ok(c) ? b->map : NULL;
}

void match_note_column(vtab *t, int column_number, gm_value value) {
    t->last_column = column_number;
    t->last_word = gm_key_word(value, GM_BINARY, 0);
}

/* SQLite does not say which column a function is applied to, but reads it just before the call.
 * The exception is a column that the WHERE clause equates with a constant, which is passed in its
 * place. SQLite does that only for a BINARY column with a type, whose affinity it applies first. */
static map_column column_of(const vtab *t, gm_value value) {
    if (gm_key_word(value, GM_BINARY, 0) == t->last_word)
        return t->named->definition.columns[t->last_column];
    return (map_column){.affinity = gm_is_text(value.kind) ? AFFINITY_TEXT : AFFINITY_NUMERIC};
}

/* `column MATCH batch` is match(batch, column). */
void match_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    const vtab *t = sqlite3_user_data(context);
    call frame, *c = call_begin(&frame, t->connection);
    gm_value value = value_from(c, argv[1]);
    map_column col = column_of(t, value);
    int collation = col.collation && gm_is_text(value.kind)
                        ? choose(c, "collation", col.collation, collation_names)
                        : GM_BINARY;
    const gm_map *map = ok(c) ? map_of(c, context, argv[0],
                                       probe_conversion(col.affinity, AFFINITY_NONE), collation)
                              : NULL;
    if (map)
        sqlite3_result_int(context, gm_map_find(&map->view, value) != GM_NONE);
    call_end_function(c, context);
}

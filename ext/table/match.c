/* MATCH as a function, for NOT MATCH and the like: the batch is indexed, and each row looked up. */
#include "source/batch.h"
#include "table.h"

enum { AUXDATA_INDEX = -0x6D6174 };

typedef struct indexed_batch {
    struct indexed_batch *next;
    gm_conversion conversion;
    gm_collation collation;
    arguments batch;
    gm_map index;
} indexed_batch;

enum { KEPT_BATCHES = 8 };

static void free_from(void *first) {
    for (indexed_batch *b = first, *next; b; b = next) {
        next = b->next;
        arguments_free(&b->batch);
        gm_map_free(&b->index);
        sqlite3_free(b);
    }
}

static void index_batch(connection *c, indexed_batch *b, sqlite3_value *batch) {
    reader r = {c, {host_engine(c), .rule.compare = b->conversion}};
    if (collation_is_replaced(c, b->collation))
        refuse_collation(c, b->collation);
    read_batch(&r, batch);
    reader_index(&r, &b->index, (gm_map_options){.occupancy = 0.5, .collation = b->collation});
    if (ok(c))
        arguments_keep(c, &b->batch, 1, &batch);
}

static const gm_map_view *keys_of(connection *c, sqlite3_context *context, sqlite3_value *batch,
                                  gm_conversion conversion, gm_collation collation) {
    indexed_batch *head = statement_data(c, context, AUXDATA_INDEX, sizeof *head, free_from);
    int kept = 0;
    for (indexed_batch *b = head; b; b = b->next) {
        if (b->conversion == conversion && b->collation == collation &&
            arguments_match(c, &b->batch, 1, &batch))
            return &b->index.keys;
        if (++kept == KEPT_BATCHES) {
            free_from(b->next);
            b->next = NULL;
        }
    }
    indexed_batch *b = allocate(c, sizeof *b);
    if (!b || !head) {
        sqlite3_free(b);
        return NULL;
    }
    *b = (indexed_batch){head->next, conversion, collation};
    head->next = b;
    index_batch(c, b, batch);
    return ok(c) ? &b->index.keys : NULL;
}

void match_note_column(table *t, int column, gm_value value) {
    t->last_column = column;
    t->last_word = gm_key_word(value, GM_BINARY, 0);
}

/* SQLite does not say which column a function is applied to, but reads it just before the call.
 * The exception is a column that the WHERE clause equates with a constant, which is passed in its
 * place. SQLite does that only for a BINARY column with a type, whose affinity it applies first. */
static map_column column_of(const table *t, gm_value value) {
    if (gm_key_word(value, GM_BINARY, 0) == t->last_word)
        return t->map->definition.columns[t->last_column];
    return (map_column){.affinity = gm_is_text(value.kind) ? AFFINITY_TEXT : AFFINITY_NUMERIC};
}

/* `column MATCH batch` is match(batch, column). */
void match_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    const table *t = sqlite3_user_data(context);
    connection *c = t->c;
    gm_value value = value_from(c, argv[1]);
    map_column column = column_of(t, value);
    int collation = column.collation && gm_is_text(value.kind)
                        ? choose(c, "collation", column.collation, collation_names)
                        : GM_BINARY;
    const gm_map_view *keys =
        ok(c) ? keys_of(c, context, argv[0], probe_conversion(column.affinity, AFFINITY_NONE),
                        collation)
              : NULL;
    if (keys)
        sqlite3_result_int(context, gm_map_find(keys, &keys->hashtable, value) != GM_NONE);
    finish_function(c, context);
}

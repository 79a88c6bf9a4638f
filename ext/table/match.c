/* MATCH as a function, for NOT MATCH and the like: the batch is indexed, and each row looked up. */
#include "source/batch.h"
#include "table.h"

enum { AUXDATA_INDEX = -0x6D6174 };

typedef struct indexed_batch {
    struct indexed_batch *next;
    const map *map;
    arguments batch;
    gm_index index;
} indexed_batch;

enum { KEPT_BATCHES = 8 };

static void free_from(void *first) {
    for (indexed_batch *b = first, *next; b; b = next) {
        next = b->next;
        arguments_free(&b->batch);
        gm_index_free(&b->index);
        sqlite3_free(b);
    }
}

static void index_batch(indexed_batch *b, const map *m, sqlite3_value *batch) {
    connection *c = m->c;
    reader r = {c,
                {host_engine(c), .rule.compare = probe_conversion(m->definition.columns[0].affinity,
                                                                  AFFINITY_NONE)}};
    gm_index_options options = {.occupancy = 0.5, .collation = m->definition.options.collation};
    read_batch(&r, batch);
    reader_index(&r, &b->index, options);
    arguments_keep(c, &b->batch, 1, &batch);
    b->map = ok(c) ? m : NULL;
}

static const gm_keys *keys_of(sqlite3_context *context, const map *m, sqlite3_value *batch) {
    connection *c = m->c;
    indexed_batch *head = statement_data(c, context, AUXDATA_INDEX, sizeof *head, free_from);
    int kept = 0;
    for (indexed_batch *b = head; b; b = b->next) {
        if (b->map == m && arguments_match(c, &b->batch, 1, &batch))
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
    b->next = head->next;
    head->next = b;
    index_batch(b, m, batch);
    return ok(c) ? &b->index.keys : NULL;
}

/* `key MATCH batch` is match(batch, key). */
void match_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    const map *m = sqlite3_user_data(context);
    const gm_keys *keys = keys_of(context, m, argv[0]);
    if (keys)
        sqlite3_result_int(context,
                           gm_keys_find(keys, &keys->map, value_from(m->c, argv[1])) != GM_NONE);
    finish_function(m->c, context);
}

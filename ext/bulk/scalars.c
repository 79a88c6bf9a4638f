/* The scalar functions that name a map. */
#include "bulk.h"

enum { AUXDATA_INDEX = -0x67706D, KEPT_ANSWERS = 16 };

typedef struct named_lease {
    arguments name;
    lease *lease;
} named_lease;

typedef struct answer {
    reduction which;
    arguments arguments;
    gm_value value;
    void *mask;
    connection *c;
    struct pinned_probe *pinned;
} answer;

/* SQLite calls these functions again for every row. This is what they keep between calls. */
typedef struct memory {
    named_lease *leases;
    uint64_t lease_count;
    answer *answers; /* a ring */
    uint64_t answer_count;
} memory;

static void forget_answer(answer *a) {
    arguments_free(&a->arguments);
    sqlite3_free(a->mask);
    probe_unpin(a->c, a->pinned);
    *a = (answer){0};
}

static void forget(void *pointer) {
    memory *kept = pointer;
    for (uint64_t i = 0; i < kept->lease_count; i++) {
        arguments_free(&kept->leases[i].name);
        lease_release(kept->leases[i].lease);
    }
    for (int i = 0; kept->answers && i < KEPT_ANSWERS; i++)
        forget_answer(&kept->answers[i]);
    sqlite3_free(kept->leases);
    sqlite3_free(kept->answers);
    sqlite3_free(kept);
}

static memory *memory_of(connection *c, sqlite3_context *context) {
    return statement_data(c, context, AUXDATA_INDEX, sizeof(memory), forget);
}

/* The statement's lease on the map that `name` names. */
static lease *lease_for(connection *c, memory *kept, sqlite3_value **name, lease_kind kind) {
    for (uint64_t i = 0; kept && i < kept->lease_count; i++)
        if (arguments_match(c, &kept->leases[i].name, 1, name))
            return kept->leases[i].lease;
    if (!kept || !grow(c, &kept->leases, kept->lease_count, sizeof *kept->leases))
        return NULL;
    lease *l = lease_named(c, *name, kind);
    if (l) {
        named_lease *entry = &kept->leases[kept->lease_count++];
        entry->lease = l;
        arguments_keep(c, &entry->name, 1, name);
    }
    return ok(c) ? l : NULL;
}

static void append_mask(connection *c, answer *a, const gm_part *part) {
    uint64_t size = a->value.size + part->rows,
             limit = sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1);
    if (size > limit) {
        fail(c,
             "the mask would be longer than SQLite's limit of %lld bytes for a BLOB; use "
             "gpumap_semi",
             limit);
        return;
    }
    /* Room doubles. */
    if (!a->mask || sqlite3_msize(a->mask) < size) {
        void *larger = sqlite3_realloc64(a->mask, gm_min(size + a->value.size, limit) + 1);
        if (!larger) {
            fail(c, "out of memory for a mask of %lld bytes", size);
            return;
        }
        a->value.bytes = a->mask = larger;
    }
    if (part->rows)
        memcpy((uint8_t *)a->mask + a->value.size, part->found, part->rows);
    a->value.size = (uint32_t)size;
}

static void reduce(lease *l, answer *a, int argc, sqlite3_value **argv) {
    reduction which = a->which;
    probe p = {l, which == MASK ? GM_WANT_MASK : GM_WANT_TALLY, which == ANY || which == NONE,
               which == ALL, .counts_visits = which == EQUAL};
    a->value = gm_bytes_value(GM_BLOB, "", 0);
    bool more = probe_open(&p, argc, argv) && !(which == COUNT && probe_count_in_partitions(&p));
    for (gm_part part; more && probe_next(&p, &part); gm_heap_free(&part.heap)) {
        more = !gm_task_ends(&p.reader.task, &part);
        if (which == MASK)
            append_mask(l->map->c, a, &part);
    }
    const gm_tally *tally = &p.reader.tally;
    uint64_t rows = p.reader.rows;
    if (which != MASK && ok(l->map->c))
        a->value =
            gm_word_value(GM_INTEGER, which == COUNT   ? tally->hits
                                      : which == ALL   ? tally->hits == rows
                                      : which == EQUAL ? tally->hits + tally->nulls == rows &&
                                                             tally->visits == p.index->distinct
                                                       : (tally->hits > 0) == (which == ANY));
    a->c = l->map->c;
    a->pinned = p.pinned;
    p.pinned = NULL;
    probe_close(&p);
}

static const answer *answer_for(sqlite3_context *context, int argc, sqlite3_value **argv) {
    const feature *f = sqlite3_user_data(context);
    connection *c = f->c;
    memory *kept = memory_of(c, context);
    if (!kept ||
        (!kept->answers && !(kept->answers = allocate(c, KEPT_ANSWERS * sizeof *kept->answers))))
        return NULL;
    for (answer *a = kept->answers; a < kept->answers + KEPT_ANSWERS; a++)
        if (a->which == (reduction)f->which && arguments_match(c, &a->arguments, argc, argv))
            return a;
    lease *l = lease_for(c, kept, argv, FOR_BULK);
    answer *a = &kept->answers[kept->answer_count++ % KEPT_ANSWERS];
    forget_answer(a);
    a->which = f->which;
    if (l)
        reduce(l, a, argc - 1, argv + 1);
    if (ok(c))
        arguments_keep(c, &a->arguments, argc, argv);
    return ok(c) ? a : NULL;
}

void reduce_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    connection *c = connection_of(context);
    const answer *a = answer_for(context, argc, argv);
    if (a)
        result_value(c, context, a->value);
    finish_function(c, context);
}

static bool contains(lease *l, sqlite3_value *value) {
    affinity key_affinity = l->map->definition.columns[0].affinity;
    gm_value key = convert(&l->converter, value_from(l->map->c, value),
                           probe_conversion(key_affinity, AFFINITY_NONE));
    const gm_map *index = lease_host_index(l, AS_STORED);
    if (!index && lease_rents(l, 1, true))
        return rent_find(l, key, false, NULL);
    if (!index && !(index = lease_index(l, (demand){.on_host = true})))
        return false;
    return gm_map_find(&index->keys, &index->keys.hashtable, key) != GM_NONE;
}

void contains_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    connection *c = connection_of(context);
    lease *l = lease_for(c, memory_of(c, context), argv, FOR_KEYS);
    if (l)
        sqlite3_result_int(context, contains(l, argv[1]));
    finish_function(c, context);
}

void load_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    /* A map is loaded to be used, so it goes where some probes of its own size would be quickest.
     */
    enum { EXPECTED_PROBES = 4 };
    connection *c = connection_of(context);
    lease *l = lease_for(c, memory_of(c, context), argv, FOR_BULK);
    const gm_map *index =
        l ? lease_index(l, (demand){.probes = EXPECTED_PROBES * lease_rows(l)}) : NULL;
    if (index)
        sqlite3_result_int64(context, (int64_t)index->distinct);
    finish_function(c, context);
}

void unload_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    connection *c = connection_of(context);
    map *m = map_named(c, argv[0], NULL);
    if (m) {
        map_drop_snapshot(m);
        m->rented = 0;
    }
    finish_function(c, context);
}

/* The hash table's benchmarks. The first six have the names and axes of NVIDIA's. */
#include "bench.h"

typedef enum axis { INPUTS, OCCUPANCY, MULTIPLICITY, MATCHING, HASH, THREADS } axis;
typedef enum peer { SHIPPED, KEY_BY_KEY, READ_CEILING, SWAP_CEILING, GROUPS } peer;

static const char *const axis_names[] = {"inputs",        "occupancy", "multiplicity",
                                         "matching_rate", "hash",      "threads"};

typedef struct sweep {
    const char *name;
    gm_bulk_op op;
    axis axis;
    int count;
    double values[10];
    peer peer;
    bool misses;
    uint64_t keys; /* in the hash table, where that differs from the probes */
} sweep;

#define SIZES                                                                                      \
    INPUTS, 5, {                                                                                   \
        8e3, 8e4, 8e5, 8e6, 8e7                                                                    \
    }
#define LOADS                                                                                      \
    OCCUPANCY, 9, {                                                                                \
        0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9                                                \
    }
#define GROUP_SIZES THREADS, 4, {1, 2, 4, 8}, GROUPS

static const sweep sweeps[] = {
    {"insert_unique_capacity", GM_INSERT, SIZES},
    {"insert_unique_occupancy", GM_INSERT, LOADS},
    {"insert_uniform_multiplicity", GM_INSERT, MULTIPLICITY, 5, {1, 2, 4, 8, 16}},
    {"insert_key_by_key", GM_INSERT, OCCUPANCY, 1, {0.5}, KEY_BY_KEY},
    {"contains_unique_capacity", GM_CONTAINS, SIZES},
    {"contains_unique_occupancy", GM_CONTAINS, LOADS},
    {"contains_unique_matching_rate",
     GM_CONTAINS,
     MATCHING,
     10,
     {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1}},
    {"contains_missing_occupancy", GM_CONTAINS, OCCUPANCY, 3, {0.5, 0.8, 0.9}, .misses = true},
    {"count_unique_occupancy", GM_COUNT, OCCUPANCY, 2, {0.5, 0.9}},
    {"count_missing_occupancy", GM_COUNT, OCCUPANCY, 2, {0.5, 0.9}, .misses = true},
    {"contains_hash", GM_CONTAINS, HASH, 5, {0, 1, 2, 3, 4}},
    {"contains_small_map", GM_CONTAINS, OCCUPANCY, 1, {0.5}, .keys = 2000},
    {"ceiling_read", GM_CONTAINS, OCCUPANCY, 1, {0.5}, READ_CEILING},
    {"ceiling_swap", GM_INSERT, OCCUPANCY, 1, {0.5}, SWAP_CEILING},
    {"groups_contains", GM_CONTAINS, GROUP_SIZES},
    {"groups_contains_missing", GM_CONTAINS, GROUP_SIZES, .misses = true},
    {"groups_contains_cached", GM_CONTAINS, GROUP_SIZES, .keys = 800000},
    {"groups_contains_small_map", GM_CONTAINS, GROUP_SIZES, .keys = 2000},
    {"groups_insert", GM_INSERT, GROUP_SIZES},
    {"groups_insert_cached", GM_INSERT, GROUP_SIZES, .keys = 800000},
};

typedef struct trial {
    peer peer;
    int threads;
    gm_hashtable hashtable;
    gm_bulk bulk;
    pass keys;
} trial;

static void prepare(bench *b, void *context) {
    trial *t = context;
    if (t->bulk.op == GM_INSERT)
        gm_hashtable_clear(b->queue, &t->hashtable);
    t->hashtable.empty &= t->peer != KEY_BY_KEY;
}

static void run(bench *b, void *context) {
    trial *t = context;
    if (t->peer <= KEY_BY_KEY)
        gm_hashtable_run(b->queue, &t->hashtable, &t->bulk, &b->scratch);
    else if (t->peer == GROUPS)
        b->rig->run_groups(b->queue, &t->hashtable, &t->bulk, t->threads);
    else
        b->rig->touch(b->queue, &t->hashtable, &t->bulk, t->peer == SWAP_CEILING);
}

static bool right(bench *b, void *context) {
    trial *t = context;
    pass p = t->keys;
    if (t->peer == READ_CEILING || t->peer == SWAP_CEILING)
        return true;
    if (t->bulk.op == GM_COUNT)
        return gm_read_word(b->queue, t->bulk.total) == run_pass(b, p, KEPT);
    p.found = t->bulk.found;
    if (t->bulk.op == GM_CONTAINS)
        return !run_pass(b, p, WRONG_FOUND);
    gm_bulk find = {.op = GM_RETRIEVE,
                    .count = p.count,
                    .keys = p.a,
                    .values = gm_allocate_array(b->queue, &b->heap, p.count, p.a.wide)};
    gm_hashtable_run(b->queue, &t->hashtable, &find, &b->scratch);
    p.b = find.values;
    return !run_pass(b, p, WRONG_VALUES) &&
           (t->peer == GROUPS ||
            run_pass(b, p, FIRST_VALUES) == gm_hashtable_read_state(b->queue, &t->hashtable).keys);
}

static void run_case(bench *b, const sweep *s, double value, bool wide, bool scrambled) {
    uint64_t count = s->axis == INPUTS ? (uint64_t)value : b->inputs,
             keys = s->keys ? s->keys : count;
    bench_case c = {s->name,
                    wide ? "int64" : "int32",
                    scrambled ? "scrambled" : "dense",
                    axis_names[s->axis],
                    value,
                    s->op == GM_INSERT ? keys : count,
                    0,
                    prepare,
                    run,
                    right};
    if (!wanted(&c) || count > b->inputs || (s->peer == GROUPS && !b->rig->run_groups))
        return;
    trial t = {.peer = s->peer, .threads = (int)value};
    gm_hashtable_options options = {wide, wide, s->axis == HASH ? (gm_hasher)value : GM_XXHASH64,
                                    .seed = 42};
    t.hashtable = gm_hashtable_create(
        b->queue, &b->heap, (uint64_t)((double)keys / (s->axis == OCCUPANCY ? value : 0.5)),
        &options);
    t.bulk = (gm_bulk){.op = GM_INSERT,
                       .count = keys,
                       .keys = gm_allocate_array(b->queue, &b->heap, count, wide),
                       .values = gm_allocate_array(b->queue, &b->heap, keys, wide)};
    t.keys = (pass){.count = keys,
                    .a = t.bulk.keys,
                    .inputs = keys,
                    .matching = 1,
                    .scrambled = scrambled,
                    .multiplicity = s->axis == MULTIPLICITY ? (int)value : 0};
    run_pass(b, t.keys, MAKE_KEYS);
    run_pass(b, (pass){.count = keys, .a = t.bulk.values}, MAKE_NUMBERS);
    if (s->op != GM_INSERT) {
        gm_hashtable_run(b->queue, &t.hashtable, &t.bulk, &b->scratch);
        t.keys.count = count;
        t.keys.words = 1; /* another shuffle */
        t.keys.matching = s->misses ? 0 : s->axis == MATCHING ? value : 1;
        run_pass(b, t.keys, MAKE_KEYS);
        t.bulk = (gm_bulk){.op = s->op,
                           .count = count,
                           .keys = t.keys.a,
                           .found = gm_allocate(b->queue, &b->heap, count),
                           .total = gm_allocate_zeros(b->queue, &b->heap, sizeof(uint64_t))};
    }
    measure(b, &c, &t);
}

void hashtable_benchmarks(bench *b) {
    for (const sweep *s = sweeps; s < sweeps + sizeof sweeps / sizeof *s; s++)
        for (int wide = 1; wide >= 0; wide--)
            for (int scrambled = 0; scrambled <= 1; scrambled++)
                for (int i = 0; i < s->count; i++)
                    run_case(b, s, s->values[i], wide, scrambled);
}

/* The CPU's loops for a hash table's bulk operations. */
#include "lookups.h"

GM_FN void look_up(const gm_hashtable hashtable, const gm_bulk bulk, uint64_t first, uint64_t end) {
    gm_lookups lookups;
    uint64_t hits = 0;
    for (; first < end; first += GM_CPU_BATCH) {
        uint32_t count = (uint32_t)gm_min(GM_CPU_BATCH, end - first);
        for (uint32_t i = 0; i < count; i++)
            gm_lookups_add(&hashtable, &lookups, i, gm_get(bulk.keys, first + i));
        gm_lookups_finish(&hashtable, &lookups, count);
        for (uint32_t i = 0; bulk.mask && i < count; i++)
            lookups.slots[i] |= bulk.mask[first + i] ? 0 : GM_NONE;
        for (uint32_t i = 0; bulk.op == GM_COUNT && i < count; i++)
            hits += lookups.slots[i] != GM_NONE;
        for (uint32_t i = 0; bulk.op != GM_COUNT && i < count; i++)
            gm_bulk_answer(&hashtable, &bulk, first + i, lookups.slots[i]);
    }
    if (bulk.op == GM_COUNT)
        gm_atomic_add(bulk.total, hits);
}

static void lookup_range(void *context, uint64_t first, uint64_t end) {
    const gm_bulk_work *work = context;
    GM_SPECIALISE(look_up, *work->hashtable, *work->bulk, first, end);
}

GM_FN void insert(const gm_hashtable hashtable, const gm_bulk bulk, uint64_t first, uint64_t end) {
    enum { AHEAD = 16 };
    uint64_t homes[AHEAD] = {0}, added = 0;
    for (uint64_t next = first; next < end + AHEAD; next++) {
        if (next >= first + AHEAD) {
            uint64_t i = next - AHEAD, key = gm_get(bulk.keys, i);
            added += !bulk.slots && gm_bulk_wants(&bulk, i) && gm_ordinary_key(&hashtable, key)
                         ? gm_hashtable_insert_at(&hashtable, homes[i % AHEAD], key,
                                                  gm_bulk_value(&bulk, i))
                         : gm_bulk_change(&hashtable, &bulk, i);
        }
        if (next < end) {
            uint64_t home = homes[next % AHEAD] = gm_home(&hashtable, gm_get(bulk.keys, next));
            gm_prefetch_bucket(&hashtable, home);
            gm_prefetch_word(hashtable.values, home * gm_bucket_slots(&hashtable));
        }
    }
    gm_atomic_add(&hashtable.state->keys, added);
}

static void insert_range(void *context, uint64_t first, uint64_t end) {
    const gm_bulk_work *work = context;
    GM_SPECIALISE(insert, *work->hashtable, *work->bulk, first, end);
}

static void erase_range(void *context, uint64_t first, uint64_t end) {
    const gm_bulk_work *work = context;
    uint64_t change = 0;
    for (uint64_t i = first; i < end; i++)
        change += gm_bulk_change(work->hashtable, work->bulk, i);
    gm_atomic_add(&work->hashtable->state->keys, change);
}

const gm_bulk_kernels GM_FOR_ISA(gm_bulk_kernels) = {.lookup = lookup_range,
                                                     .insert = insert_range,
                                                     .erase = erase_range,
                                                     .build = GM_FOR_ISA(gm_host_build)};

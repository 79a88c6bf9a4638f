/*
 * Fills an empty hash table a part at a time. Keys are first sorted into bins by their home
 * buckets; then each bin's buckets stay in one core's cache, and need no atomics.
 *
 * A crowded hash table takes each bin's keys in the order of their homes, which lets a miss stop
 * early: see gm_search_is_past.
 */
#include "host.h"

enum { BLOCK = 1 << 18, MAX_STEPS = 64, CROWDED_PERCENT = 70 };

typedef struct building {
    gm_hashtable hashtable;
    gm_bulk bulk;
    int shift; /* a bin covers 2^shift buckets */
    /* For each block: its count in each bin, and then where those go. */
    uint64_t (*places)[GM_CPU_BUILD_BINS];
    uint64_t starts[GM_CPU_BUILD_BINS + 1];
    uint64_t spilled[GM_CPU_BUILD_BINS]; /* entries with no room, left at each bin's front */
    uint8_t *sizes;                      /* for each bucket */
    uint8_t *entries; /* each a 64-bit key and then a value of the hash table's width */
    gm_queue worker;
    uint64_t is_unordered; /* atomic */
} building;

GM_FN size_t entry_bytes(const gm_hashtable *hashtable) {
    return 8 + gm_width(hashtable->values.wide);
}

GM_FN void put_entry(uint8_t *entry, const gm_hashtable *hashtable, uint64_t key, uint64_t value) {
    memcpy(entry, &key, 8);
    if (hashtable->values.wide)
        memcpy(entry + 8, &value, 8);
    else
        memcpy(entry + 8, &value, 4);
}

GM_FN uint64_t entry_value(const uint8_t *entry, const gm_hashtable *hashtable) {
    return hashtable->values.wide ? gm_load(entry + 8, 8) : gm_load(entry + 8, 4);
}

GM_FN void distribute(const gm_hashtable hashtable, building *b, uint64_t first, uint64_t end,
                      bool moving) {
    const gm_bulk bulk = b->bulk;
    const int shift = b->shift;
    const size_t size = entry_bytes(&hashtable);
    uint8_t *const entries = b->entries;
    uint64_t *places = b->places[first / BLOCK];
    for (uint16_t bins[GM_CPU_BATCH]; first < end; first += GM_CPU_BATCH) {
        uint32_t count = (uint32_t)gm_min(GM_CPU_BATCH, end - first);
        for (uint32_t i = 0; i < count; i++)
            bins[i] = (uint16_t)(gm_home(&hashtable, gm_get(bulk.keys, first + i)) >> shift);
        for (uint64_t i = first; i < first + count; i++) {
            uint64_t key = gm_get(bulk.keys, i);
            if (!gm_bulk_wants(&bulk, i) || !gm_ordinary_key(&hashtable, key)) {
                if (moving && gm_bulk_change(&hashtable, &bulk, i))
                    gm_atomic_add(&hashtable.state->keys, 1);
                continue;
            }
            uint8_t *entry = entries + size * places[bins[i - first]]++;
            if (moving) {
                put_entry(entry, &hashtable, key, gm_bulk_value(&bulk, i));
                __builtin_prefetch(entry + 64, 1);
            }
        }
    }
}

static void count_block(void *context, uint64_t first, uint64_t end) {
    building *b = context;
    memset(b->places[first / BLOCK], 0, sizeof *b->places);
    GM_SPECIALISE(distribute, b->hashtable, b, first, end, false);
}

static void move_block(void *context, uint64_t first, uint64_t end) {
    building *b = context;
    GM_SPECIALISE(distribute, b->hashtable, b, first, end, true);
}

/* A bin's buckets, with how many slots of each are taken. */
typedef struct region {
    uint64_t first, end;
    uint8_t *sizes;
} region;

/* Returns 1 for a new key, 0 for a repeat, and -1 if there is no room near its home. */
GM_FN int place(const gm_hashtable *hashtable, region r, uint64_t home, uint64_t key,
                uint64_t value) {
    for (uint64_t bucket = home; bucket < r.end && bucket < home + MAX_STEPS; bucket++) {
        gm_bucket_scan seen = gm_scan_bucket(hashtable, bucket, key);
        if (seen.matches) {
            uint64_t slot = gm_matching_slot(hashtable, bucket, seen);
            gm_set(hashtable->values, slot, gm_min(gm_get(hashtable->values, slot), value));
            return 0;
        }
        if (r.sizes[bucket] < gm_bucket_slots(hashtable)) {
            uint64_t slot = bucket * gm_bucket_slots(hashtable) + r.sizes[bucket]++;
            gm_set(hashtable->keys, slot, key);
            gm_set(hashtable->values, slot, value);
            return 1;
        }
    }
    return -1;
}

/* A copy of a bin's entries in the order of their homes, in the scratch. NULL if there is no room.
 */
GM_FN uint8_t *sort_by_home(const gm_hashtable *hashtable, building *b, region r,
                            const uint8_t *entries, uint64_t total, gm_scratch *scratch) {
    const size_t size = entry_bytes(hashtable), buckets = r.end - r.first;
    uint32_t *starts =
        total > UINT32_MAX
            ? NULL
            : gm_scratch_get(&b->worker, scratch, 4 * (buckets + 1 + total) + total * size, true);
    if (!starts)
        return NULL;
    uint32_t *homes = starts + buckets + 1;
    uint8_t *sorted = (uint8_t *)(homes + total);
    memset(starts, 0, (buckets + 1) * sizeof *starts);
    for (uint64_t i = 0; i < total; i++)
        homes[i] = (uint32_t)(gm_home(hashtable, gm_load(entries + i * size, 8)) - r.first);
    for (uint64_t i = 0; i < total; i++)
        starts[homes[i] + 1]++;
    for (size_t i = 1; i < buckets; i++)
        starts[i] += starts[i - 1];
    for (uint64_t i = 0; i < total; i++)
        homes[i] = starts[homes[i]]++;
    for (uint64_t i = 0; i < total; i++)
        put_entry(sorted + homes[i] * size, hashtable, gm_load(entries + i * size, 8),
                  entry_value(entries + i * size, hashtable));
    return sorted;
}

GM_FN void fill_bin(const gm_hashtable hashtable, building *b, uint64_t bin) {
    const region r = {bin << b->shift, gm_min((bin + 1) << b->shift, hashtable.buckets), b->sizes};
    const size_t size = entry_bytes(&hashtable);
    uint8_t *const entries = b->entries + b->starts[bin] * size;
    const uint64_t total = b->starts[bin + 1] - b->starts[bin];
    gm_scratch scratch = {0};
    const uint8_t *sorted = gm_atomic_load(&b->is_unordered)
                                ? NULL
                                : sort_by_home(&hashtable, b, r, entries, total, &scratch);
    uint64_t added = 0, spilled = 0, homes[GM_CPU_BATCH];
    bool is_ordered = sorted;
    /* Writing what is already there brings the bin's slots into the cache at full speed. */
    for (int i = 0; i < 2; i++) {
        gm_array array = i ? hashtable.keys : hashtable.values;
        uint64_t bytes = (uint64_t)gm_bucket_slots(&hashtable) * gm_width(array.wide);
        memset((uint8_t *)array.data + r.first * bytes, 0xFF, (r.end - r.first) * bytes);
    }
    memset(r.sizes + r.first, 0, r.end - r.first);
    for (uint64_t first = 0; first < total; first += GM_CPU_BATCH) {
        uint32_t count = (uint32_t)gm_min(GM_CPU_BATCH, total - first);
        const uint8_t *entry = (sorted ? sorted : entries) + first * size;
        for (uint32_t i = 0; i < count; i++)
            homes[i] = gm_home(&hashtable, gm_load(entry + i * size, 8));
        for (uint32_t i = 0; i < count; i++, entry += size) {
            uint64_t key = gm_load(entry, 8), value = entry_value(entry, &hashtable);
            int outcome = place(&hashtable, r, homes[i], key, value);
            if (outcome < 0) {
                put_entry(entries + spilled++ * size, &hashtable, key, value);
                is_ordered &= homes[i] + MAX_STEPS >= r.end;
            }
            added += outcome > 0;
        }
    }
    b->spilled[bin] = spilled;
    gm_heap_free(&scratch.heap);
    gm_atomic_set_bits(&b->is_unordered, !is_ordered);
    gm_atomic_add(&hashtable.state->keys, added);
}

static void fill_bins(void *context, uint64_t first, uint64_t end) {
    building *b = context;
    for (uint64_t bin = first; bin < end; bin++)
        GM_SPECIALISE(fill_bin, b->hashtable, b, bin);
}

static void insert_spilled(void *context, uint64_t first, uint64_t end) {
    const building *b = context;
    uint64_t added = 0;
    for (uint64_t bin = first; bin < end; bin++)
        for (uint64_t i = 0; i < b->spilled[bin]; i++) {
            const uint8_t *entry = b->entries + (b->starts[bin] + i) * entry_bytes(&b->hashtable);
            added += gm_hashtable_insert(&b->hashtable, gm_load(entry, 8),
                                         entry_value(entry, &b->hashtable));
        }
    gm_atomic_add(&b->hashtable.state->keys, added);
}

bool GM_FOR_ISA(gm_host_build)(const gm_queue *queue, const gm_hashtable *hashtable,
                               const gm_bulk *bulk, gm_scratch *scratch) {
    if (!hashtable->empty || hashtable->double_hashing ||
        hashtable->buckets < GM_CPU_BINNED_BUCKETS || bulk->count < hashtable->buckets / 4)
        return false;
    const uint64_t crowd = gm_hashtable_slots(hashtable) / 100 * CROWDED_PERCENT;
    building b = {*hashtable, *bulk, .worker = gm_worker_queue(queue->call),
                  .is_unordered = (bulk->distinct ? bulk->distinct : bulk->count) < crowd};
    while ((hashtable->buckets - 1) >> b.shift >= GM_CPU_BUILD_BINS ||
           1 << b.shift < GM_CPU_BIN_BUCKETS)
        b.shift++;
    uint64_t blocks = gm_ceil_div(bulk->count, BLOCK),
             bins = ((hashtable->buckets - 1) >> b.shift) + 1;
    uint64_t bytes =
        blocks * sizeof *b.places + hashtable->buckets + (bulk->count + 8) * entry_bytes(hashtable);
    if (!(b.places = gm_scratch_get(queue, scratch, bytes, true)))
        return false;
    b.sizes = (uint8_t *)(b.places + blocks);
    b.entries = b.sizes + hashtable->buckets;
    gm_for(queue, bulk->count, BLOCK, count_block, &b);
    if (!gm_ok(queue->call))
        return true;
    for (uint64_t bin = 0, next = 0; bin < bins; b.starts[++bin] = next)
        for (uint64_t block = 0; block < blocks; block++) {
            uint64_t count = b.places[block][bin];
            b.places[block][bin] = next;
            next += count;
        }
    gm_for(queue, bulk->count, BLOCK, move_block, &b);
    gm_for(queue, bins, 1, fill_bins, &b);
    gm_for(queue, bins, 1, insert_spilled, &b);
    hashtable->state->ordered = !b.is_unordered;
    return true;
}

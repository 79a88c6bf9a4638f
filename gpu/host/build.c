/*
 * Fills an empty hash table a part at a time. Each range of keys is first sorted into bins by their
 * home buckets. Then a bin is gathered from all the ranges; its buckets stay in one core's cache,
 * and need no atomics.
 *
 * A crowded hash table takes each bin's keys in the order of their homes, which lets a miss stop
 * early: see gm_search_is_past.
 */
#include "host.h"

enum { RANGE = 1 << 17, MAX_STEPS = 64, CROWDED_PERCENT = 70 };

typedef struct building {
    gm_hashtable hashtable;
    gm_bulk bulk;
    int shift; /* a bin covers 2^shift buckets */
    uint64_t range_keys, ranges, bins;
    uint32_t (*starts)[GM_CPU_BUILD_BINS + 1]; /* of each bin, within each range's entries */
    uint64_t spilled[GM_CPU_BUILD_BINS];       /* entries with no room, left as each bin's first */
    uint16_t *key_bins;                        /* for each key */
    uint8_t *sizes;                            /* for each bucket */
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

/* ---- Sorting a range into bins ---- */

GM_FN void distribute(const gm_hashtable hashtable, building *b, uint64_t first, uint32_t count) {
    enum { NO_BIN = GM_CPU_BUILD_BINS };
    const gm_bulk bulk = b->bulk;
    const int shift = b->shift;
    const size_t size = entry_bytes(&hashtable);
    uint8_t *const entries = b->entries + first * size;
    uint16_t *const bins = b->key_bins + first;
    uint32_t *const starts = b->starts[first / b->range_keys], places[NO_BIN + 1] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t key = gm_get(bulk.keys, first + i);
        bins[i] = gm_bulk_wants(&bulk, first + i) && gm_ordinary_key(&hashtable, key)
                      ? (uint16_t)(gm_home(&hashtable, key) >> shift)
                      : NO_BIN;
    }
    for (uint32_t i = 0; i < count; i++)
        places[bins[i]]++;
    for (uint32_t bin = 0, next = 0; bin <= NO_BIN; bin++) {
        starts[bin] = next;
        next += places[bin];
        places[bin] = starts[bin];
    }
    for (uint32_t i = 0; i < count; i++) {
        uint8_t *entry = entries + size * places[bins[i]]++;
        put_entry(entry, &hashtable, gm_get(bulk.keys, first + i), gm_bulk_value(&bulk, first + i));
        __builtin_prefetch(entry + 64, 1);
    }
    for (uint32_t i = 0; starts[NO_BIN] < count && i < count; i++)
        if (bins[i] == NO_BIN && gm_bulk_change(&hashtable, &bulk, first + i))
            gm_atomic_add(&hashtable.state->keys, 1);
}

static void distribute_range(void *context, uint64_t first, uint64_t end) {
    building *b = context;
    GM_SPECIALISE(distribute, b->hashtable, b, first, (uint32_t)(end - first));
}

/* ---- A bin's entries, which lie in a run in each range ---- */

static uint8_t *run_of(const building *b, uint64_t bin, uint64_t range) {
    return b->entries +
           (range * b->range_keys + b->starts[range][bin]) * entry_bytes(&b->hashtable);
}

static uint64_t entries_in_run(const building *b, uint64_t bin, uint64_t range) {
    return b->starts[range][bin + 1] - b->starts[range][bin];
}

/* Copies its first `count` entries to an array, or back. */
static void copy_runs(const building *b, uint64_t bin, uint8_t *array, uint64_t count, bool back) {
    enum { RUNS_AHEAD = 2, PREFETCHED_BYTES = 512 };
    const size_t size = entry_bytes(&b->hashtable);
    for (uint64_t range = 0, taken; count; range++, count -= taken, array += taken * size) {
        uint8_t *run = run_of(b, bin, range);
        if (range + RUNS_AHEAD < b->ranges)
            for (size_t at = 0; at < PREFETCHED_BYTES; at += 64)
                __builtin_prefetch(run_of(b, bin, range + RUNS_AHEAD) + at);
        taken = gm_min(count, entries_in_run(b, bin, range));
        memcpy(back ? run : array, back ? array : run, taken * size);
    }
}

/* ---- Filling a bin's buckets ---- */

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
    uint64_t total = 0;
    for (uint64_t range = 0; range < b->ranges; range++)
        total += entries_in_run(b, bin, range);
    gm_scratch gathered = {0}, scratch = {0};
    uint8_t *const entries = gm_scratch_get(&b->worker, &gathered, total * size, true);
    if (!entries) {
        b->spilled[bin] = total;
        gm_atomic_set_bits(&b->is_unordered, 1);
        return;
    }
    copy_runs(b, bin, entries, total, false);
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
    copy_runs(b, bin, entries, b->spilled[bin] = spilled, true);
    gm_heap_free(&gathered.heap);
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
        for (uint64_t range = 0, left = b->spilled[bin]; left; range++)
            for (uint64_t i = 0; left && i < entries_in_run(b, bin, range); i++, left--) {
                const uint8_t *entry = run_of(b, bin, range) + i * entry_bytes(&b->hashtable);
                added += gm_hashtable_insert(&b->hashtable, gm_load(entry, 8),
                                             entry_value(entry, &b->hashtable));
            }
    gm_atomic_add(&b->hashtable.state->keys, added);
}

bool GM_FOR_ISA(gm_host_build)(const gm_queue *queue, const gm_hashtable *hashtable,
                               const gm_bulk *bulk, gm_scratch *scratch) {
    if (!hashtable->empty || hashtable->double_hashing ||
        !gm_prefers("a build in bins", hashtable->buckets >= GM_CPU_BINNED_BUCKETS &&
                                           bulk->count >= hashtable->buckets / 4))
        return false;
    const uint64_t crowd = gm_hashtable_slots(hashtable) / 100 * CROWDED_PERCENT;
    const bool is_crowded = (bulk->distinct ? bulk->distinct : bulk->count) >= crowd;
    building b = {*hashtable, *bulk, .range_keys = gm_grain(bulk->count, RANGE),
                  .worker = gm_worker_queue(queue->call),
                  .is_unordered = !gm_prefers("keys in the order of their homes", is_crowded)};
    /* The order is only of use if no bin ends within a section. */
    const uint64_t least_buckets =
        b.is_unordered ? gm_choose("buckets in a bin", GM_CPU_BIN_BUCKETS, GM_CPU_BIN_BUCKETS)
                       : GM_CPU_BIN_BUCKETS;
    while ((hashtable->buckets - 1) >> b.shift >= GM_CPU_BUILD_BINS ||
           1ULL << b.shift < least_buckets)
        b.shift++;
    b.ranges = gm_ceil_div(bulk->count, b.range_keys);
    b.bins = ((hashtable->buckets - 1) >> b.shift) + 1;
    uint64_t bytes = b.ranges * sizeof *b.starts + bulk->count * sizeof *b.key_bins +
                     hashtable->buckets + (bulk->count + 8) * entry_bytes(hashtable);
    if (!(b.starts = gm_scratch_get(queue, scratch, bytes, true)))
        return false;
    b.key_bins = (uint16_t *)(b.starts + b.ranges);
    b.sizes = (uint8_t *)(b.key_bins + bulk->count);
    b.entries = b.sizes + hashtable->buckets;
    gm_for(queue, bulk->count, b.range_keys, distribute_range, &b);
    gm_for(queue, b.bins, 1, fill_bins, &b);
    gm_for(queue, b.bins, 1, insert_spilled, &b);
    hashtable->state->ordered = !b.is_unordered;
    return true;
}

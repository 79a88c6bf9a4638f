/* Making and filling key sets. host/key_sets.h looks keys up in bulk. */
#include "key_set.h"

#include "backend.h"

enum {
    MOST_BITS_PER_KEY = 64,   /* beyond this, buckets take less room than a bitmap */
    MOST_STEPS = 256,         /* an insert that goes past so many full buckets gives up, */
    MOST_ORDERED_STEPS = 20,  /* or this many, where hashing the keys may do better */
    SPARE_SHARE = 8,          /* a bitmap goes on past its greatest key, for appended ids, */
    ORDERED_SPARE_SHARE = 64, /* and so do buckets that keep their order */
    SPARE_KEYS = 64,
    SMALL_SPAN = 1 << 23, /* a bitmap for less is never too large, however few its keys */
};

/* Keys for each bucket: when it is made, and at most. */
#define LOAD 6.25
#define MOST_LOAD 7.1

static bool has_key(const gm_column *column, uint64_t row) {
    return !column->kinds || column->kinds[row] != GM_NULL;
}

/* ---- The range ---- */

/* Both ends start as 0 and are only raised, so they are kept unsigned, and the least inverted. */
typedef struct ranging {
    const gm_column *column;
    uint64_t inverted_least, greatest, descends;
} ranging;

static void find_ends(void *context, uint64_t first, uint64_t end) {
    ranging *r = context;
    const gm_column column = *r->column;
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    bool descends = first && (int64_t)column.words[first - 1] > (int64_t)column.words[first];
    for (uint64_t row = first; row < end; row++) {
        int64_t key = (int64_t)column.words[row];
        if (has_key(&column, row)) {
            descends |= key < greatest;
            least = key < least ? key : least;
            greatest = key > greatest ? key : greatest;
        }
    }
    gm_atomic_set_bits(&r->descends, descends);
    gm_atomic_max(&r->inverted_least, ~((uint64_t)least ^ GM_SIGN_BIT));
    gm_atomic_max(&r->greatest, (uint64_t)greatest ^ GM_SIGN_BIT);
}

gm_key_range gm_range_of(const gm_queue *host, const gm_column *column) {
    ranging r = {.column = column};
    gm_for_about(host, column->rows, GM_CPU_GRAIN, find_ends, &r);
    uint64_t least = ~r.inverted_least;
    return least > r.greatest
               ? (gm_key_range){0}
               : (gm_key_range){least ^ GM_SIGN_BIT, r.greatest - least, !r.descends};
}

/* ---- Adding ---- */

typedef struct adding {
    gm_key_set set;
    const gm_column *column;
    uint64_t grain, *rests; /* a sweep's rows in each range, and the first that each has left */
    uint64_t added, has_zero, overflowed, reach, steps; /* atomic */
} adding;

/* Returns how many of the bits were clear. */
static uint64_t set_bits(uint64_t *word, uint64_t bits) {
    if (!(bits & ~gm_atomic_load(word)))
        return 0;
    return gm_count_ones(bits & ~__atomic_fetch_or(word, bits, __ATOMIC_RELAXED));
}

/* Neighbouring rows often have neighbouring keys, whose bits then take one atomic write. */
static void add_to_bitmap(void *context, uint64_t first, uint64_t end) {
    adding *a = context;
    const gm_key_set set = a->set;
    const gm_column column = *a->column;
    uint64_t added = 0, word = 0, bits = 0;
    for (uint64_t row = first; row < end; row++) {
        uint64_t bit = column.words[row] - set.least;
        if (!has_key(&column, row))
            continue;
        if (bit >= set.bits) {
            gm_atomic_set_bits(&a->overflowed, 1);
            return;
        }
        if (bit / 64 != word) {
            added += set_bits(set.words + word, bits);
            word = bit / 64;
            bits = 0;
        }
        bits |= 1ULL << bit % 64;
    }
    gm_atomic_add(&a->added, added + set_bits(set.words + word, bits));
}

/* Returns 1 for a new key, 0 for a repeat, and -1 if there is no room. It raises `reach` to the
 * key's. Slots are counted and not searched, as a branch on how full a bucket is could not be
 * predicted. */
static inline int insert(const gm_key_set *set, uint64_t bucket, uint64_t key, uint64_t *reach) {
    for (uint64_t steps = 0; steps < (set->scale ? MOST_ORDERED_STEPS : MOST_STEPS);) {
        const gm_array slots = {set->words + bucket * GM_KEYS_PER_BUCKET, true};
        uint64_t taken = 0, matches = 0;
        GM_UNROLL(8)
        for (int i = 0; i < GM_KEYS_PER_BUCKET; i++) {
            uint64_t held = gm_atomic_get(slots, i);
            taken += held != 0;
            matches += held == key;
        }
        if (matches)
            return 0;
        if (taken == GM_KEYS_PER_BUCKET) {
            bucket = gm_key_set_next(set, bucket);
            *reach = gm_max(*reach, ++steps);
        } else if (!gm_atomic_compare_swap(slots, taken, 0, key)) {
            return 1;
        }
    }
    return -1;
}

static void add_to_buckets(void *context, uint64_t first, uint64_t end) {
    enum { AHEAD = 16 };
    adding *a = context;
    const gm_key_set set = a->set;
    const gm_column column = *a->column;
    uint64_t homes[AHEAD] = {0}, added = 0, reach = 0;
    if (gm_atomic_load(&a->overflowed))
        return;
    for (uint64_t next = first; next < end + AHEAD; next++) {
        if (next >= first + AHEAD && has_key(&column, next - AHEAD)) {
            uint64_t key = column.words[next - AHEAD];
            int outcome = key ? insert(&set, homes[next % AHEAD], key, &reach)
                              : gm_atomic_set_bits(&a->has_zero, 1);
            if (outcome < 0) {
                gm_atomic_set_bits(&a->overflowed, 1);
                return;
            }
            added += outcome;
        }
        if (next < end) {
            homes[next % AHEAD] = gm_key_set_home(&set, column.words[next]);
            __builtin_prefetch(set.words + homes[next % AHEAD] * GM_KEYS_PER_BUCKET, 1);
        }
    }
    gm_atomic_add(&a->added, added);
    gm_atomic_max(&a->reach, reach);
}

/* Takes in what was added, and says whether all has fitted. */
static bool finish_adding(const gm_queue *host, gm_key_set *set, const adding *a) {
    set->has_zero |= a->has_zero;
    set->count += a->added;
    set->reach = gm_max(set->reach, a->reach);
    bool is_too_full = !gm_is_bitmap(set) && (double)set->count > (double)set->buckets * MOST_LOAD;
    return gm_ok(host->call) && !a->overflowed && !is_too_full;
}

bool gm_key_set_add(const gm_queue *host, gm_key_set *set, const gm_column *column) {
    assert(host->device == GM_CPU && gm_only_integers(column->seen));
    adding a = {.set = *set, .column = column, .has_zero = set->has_zero};
    if (gm_ok(host->call))
        gm_for_about(host, column->rows, GM_CPU_GRAIN,
                     gm_is_bitmap(set) ? add_to_bitmap : add_to_buckets, &a);
    return finish_adding(host, set, &a);
}

/* ---- Filling buckets in order ---- */

/* A range of ascending keys has the buckets from its first key's home up to the next range's, and
 * so needs no atomics. It leaves the keys that would go past those. */
static void sweep(void *context, uint64_t first, uint64_t end) {
    adding *a = context;
    const gm_key_set set = a->set;
    const uint64_t *keys = a->column->words;
    const uint64_t limit = end < a->column->rows ? gm_key_set_home(&set, keys[end]) : set.buckets;
    uint64_t slot = 0, added = 0, reach = 0, steps = 0, row = first;
    for (; row < end; row++) {
        const uint64_t key = keys[row], home = gm_key_set_home(&set, key);
        if (row && key == keys[row - 1])
            continue;
        slot = gm_max(slot, home * GM_KEYS_PER_BUCKET);
        if (slot >= limit * GM_KEYS_PER_BUCKET)
            break;
        reach = gm_max(reach, slot / GM_KEYS_PER_BUCKET - home);
        steps += slot / GM_KEYS_PER_BUCKET - home;
        if (key)
            set.words[slot++] = key;
        else
            gm_atomic_set_bits(&a->has_zero, 1);
        added++;
    }
    a->rests[first / a->grain] = row; /* gm_for starts each range at a multiple of the grain */
    gm_atomic_add(&a->added, added);
    gm_atomic_max(&a->reach, reach);
    gm_atomic_add(&a->steps, steps);
    gm_atomic_set_bits(&a->overflowed, reach >= MOST_ORDERED_STEPS);
}

static bool add_in_order(const gm_queue *host, gm_key_set *set, const gm_column *column) {
    const uint64_t grain = gm_grain(column->rows, GM_CPU_GRAIN);
    const uint64_t ranges = gm_ceil_div(column->rows, grain);
    gm_heap heap = {0};
    adding a = {.set = *set,
                .column = column,
                .grain = grain,
                .rests = gm_allocate(host, &heap, ranges * sizeof *a.rests)};
    if (a.rests)
        gm_for(host, column->rows, grain, sweep, &a);
    /* Ids that come in runs may fit, yet lie further from their homes than hashed ones would. */
    a.overflowed |= gm_prefers("hashing keys that were swept", a.steps > a.added / 2);
    for (uint64_t i = 0; a.rests && i < ranges && gm_ok(host->call); i++)
        add_to_buckets(&a, a.rests[i], gm_min((i + 1) * grain, column->rows));
    gm_heap_free(&heap);
    return finish_adding(host, set, &a);
}

/* ---- Building ---- */

/* Whether each of a few equal parts of an ascending column has about its share of the range. */
static bool looks_even(const gm_column *column, gm_key_range range) {
    enum { PARTS = 16 };
    const uint64_t rows = column->rows / PARTS, least_span = range.span / PARTS / 8 * 7;
    bool is_even = rows;
    for (uint64_t part = 0; is_even && part < PARTS; part++)
        is_even = column->words[(part + 1) * rows - 1] - column->words[part * rows] >= least_span;
    return is_even;
}

bool gm_suits_bitmap(uint64_t span, uint64_t keys) {
    bool is_smaller = span / MOST_BITS_PER_KEY < keys + SPARE_KEYS;
    return (is_smaller || span < SMALL_SPAN) && gm_prefers("a bitmap", is_smaller);
}

gm_key_set gm_bitmap_for(gm_key_range range) {
    return (gm_key_set){.least = range.least,
                        .bits = range.span + range.span / SPARE_SHARE + SPARE_KEYS};
}

uint64_t gm_key_set_bytes(const gm_key_set *set) {
    return (set->bits / 64 + 1 + set->buckets * GM_KEYS_PER_BUCKET) * sizeof *set->words;
}

static bool fill(const gm_queue *host, gm_heap *heap, gm_key_set *set, const gm_column *column) {
    set->words = gm_allocate_zeros(host, heap, gm_key_set_bytes(set));
    if ((set->scale ? add_in_order : gm_key_set_add)(host, set, column))
        return true;
    gm_release(heap, set->words);
    return false;
}

bool gm_key_set_build(const gm_queue *host, gm_heap *heap, gm_key_set *set, const gm_column *column,
                      gm_key_range range, uint64_t keys, uint64_t seed) {
    if (gm_suits_bitmap(range.span, keys)) {
        *set = gm_bitmap_for(range);
        return fill(host, heap, set, column);
    }
    const uint64_t buckets = (uint64_t)((double)(keys + SPARE_KEYS) / LOAD);
    if (range.ascends && !column->kinds && range.span > buckets &&
        gm_prefers("buckets that keep the keys' order", looks_even(column, range))) {
        *set = (gm_key_set){.least = range.least,
                            .buckets = buckets + buckets / ORDERED_SPARE_SHARE,
                            .scale = (uint64_t)(0x1p64 * (double)buckets / (double)range.span)};
        if (fill(host, heap, set, column))
            return true;
    }
    *set = (gm_key_set){.buckets = buckets, .seed = seed};
    return fill(host, heap, set, column);
}

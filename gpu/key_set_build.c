/* See key_set_build.h. */
#include "key_set_build.h"

#include "backend.h"

enum {
    MOST_BITS_PER_KEY = 64,   /* beyond this, buckets take less room than a bitmap */
    SPARE_SHARE = 8,          /* a bitmap goes on past its greatest key, for appended ids */
    ORDERED_SPARE_SHARE = 64, /* and so do buckets that keep their order */
    SPARE_KEYS = 64,
    SMALL_SPAN = 1 << 23, /* a bitmap for less is never too large, however few its keys */
};

/* Keys for each bucket: when it is made, and at most. */
#define LOAD 6.25
#define MOST_LOAD 7.1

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

gm_key_range gm_range_of(const gm_queue *queue, const gm_column *column) {
    uint64_t best[3] = {0};
    gm_heap heap = {0};
    uint64_t *there = gm_allocate_zeros(queue, &heap, sizeof best);
    GM_EACH(queue, find_range, gm_stretches(column->rows), .column = *column, .best = there);
    gm_fetch(queue, best, there, sizeof best);
    gm_heap_free(&heap);
    const uint64_t least = ~best[0], greatest = best[1];
    return least > greatest ? (gm_key_range){0}
                            : (gm_key_range){.least = least ^ GM_SIGN_BIT,
                                             .span = greatest - least,
                                             .is_in_order = !(best[2] & GM_OUT_OF_ORDER),
                                             .has_equal_neighbours = best[2] & GM_EQUAL_NEIGHBOURS};
}

/* ---- Adding ---- */

/* A host thread takes a long range of rows at once, so as to fetch their buckets ahead. */
static void add_range(void *context, uint64_t first, uint64_t end) {
    const gm_add_keys_args *a = context;
    gm_add_keys(&a->set, &a->column, first, end, a->added);
}

typedef struct sweeping {
    gm_add_keys_args *args;
    uint64_t grain, *rests; /* the rows in each range, and the first that each has left */
} sweeping;

/* A range of rows has the empty buckets from its first key's home up to the next range's, and so
 * needs no atomics. It stops at a key that is out of order, or would go past those. */
static void sweep(void *context, uint64_t first, uint64_t end) {
    const sweeping *s = context;
    const gm_key_set set = s->args->set;
    const uint64_t *keys = s->args->column.words;
    const uint64_t limit =
        end < s->args->column.rows ? gm_key_set_home(&set, keys[end]) : set.buckets;
    uint64_t slot = 0, reach = 0, steps = 0, row = first;
    for (; row < end && keys[row] && (row == first || (int64_t)keys[row] > (int64_t)keys[row - 1]);
         row++) {
        const uint64_t home = gm_key_set_home(&set, keys[row]);
        slot = gm_max(slot, home * GM_KEYS_PER_BUCKET);
        if (slot >= limit * GM_KEYS_PER_BUCKET)
            break;
        reach = gm_max(reach, slot / GM_KEYS_PER_BUCKET - home);
        steps += slot / GM_KEYS_PER_BUCKET - home;
        set.words[slot++] = keys[row];
    }
    s->rests[first / s->grain] = row; /* gm_for starts each range at a multiple of the grain */
    gm_atomic_add(&s->args->added->count, row - first);
    gm_atomic_add(&s->args->added->steps, steps);
    gm_atomic_max(&s->args->added->reach, reach);
}

static void add_rest(void *context, uint64_t first, uint64_t end) {
    const sweeping *s = context;
    add_range(s->args, s->rests[first / s->grain], end);
}

/* False, having done nothing, unless the set is empty and keeps order, and the ranges ascend. */
static bool add_by_sweeps(const gm_queue *host, gm_add_keys_args *args) {
    const uint64_t rows = args->column.rows, *keys = args->column.words;
    sweeping s = {.args = args, .grain = gm_grain(rows, GM_CPU_GRAIN)};
    bool may_sweep = args->set.scale && !args->added->count;
    for (uint64_t row = s.grain; may_sweep && row < rows; row += s.grain)
        may_sweep = (int64_t)keys[row - s.grain] < (int64_t)keys[row];
    if (!may_sweep || !gm_prefers("filling buckets in sweeps", true))
        return false;
    gm_heap heap = {0};
    if ((s.rests = gm_allocate(host, &heap, gm_ceil_div(rows, s.grain) * sizeof *s.rests)))
        gm_for(host, rows, s.grain, sweep, &s);
    if (gm_ok(host->call))
        gm_for(host, rows, s.grain, add_rest, &s);
    gm_heap_free(&heap);
    return true;
}

bool gm_key_set_add(const gm_queue *queue, gm_key_set *set, const gm_column *column,
                    uint64_t *count) {
    assert(gm_only_integers(column->seen));
    gm_added_keys added = {.count = *count, .reach = set->reach, .has_zero = set->has_zero};
    gm_add_keys_args args = {.set = *set, .column = *column, .added = &added};
    if (queue->device != GM_CPU) {
        gm_heap heap = {0};
        args.added = gm_duplicate(queue, &heap, GM_CPU, &added, sizeof added);
        GM_INVOKE(queue, step, GM_STEP_add_keys, &args, gm_ceil_div(column->rows, GM_ADDED_KEYS));
        gm_fetch(queue, &added, args.added, sizeof added);
        gm_heap_free(&heap);
    } else if (gm_ok(queue->call) && !add_by_sweeps(queue, &args)) {
        gm_for_about(queue, column->rows, GM_CPU_GRAIN, add_range, &args);
    }
    *count = added.count;
    set->reach = (uint32_t)added.reach;
    set->has_zero = added.has_zero;
    const bool is_too_full =
        !gm_is_bitmap(set) && (double)*count > (double)set->buckets * MOST_LOAD;
    /* Ids that come in runs may fit in order, yet lie further from their homes than hashed ones. */
    const bool is_slow =
        set->scale && gm_prefers("hashing keys that lie in runs", added.steps > *count / 2);
    return gm_ok(queue->call) && !added.overflowed && !is_too_full && !is_slow;
}

/* ---- Building ---- */

/* Whether each of a few equal parts of a column ascends by about its share of the range. */
static bool looks_even(const gm_queue *queue, const gm_column *column, gm_key_range range) {
    enum { PARTS = 16 };
    const uint64_t rows = (column->rows - 1) / PARTS, share = range.span / PARTS;
    uint64_t last = range.least;
    bool is_even = rows;
    for (uint64_t part = 1; is_even && part <= PARTS; part++) {
        const uint64_t key = gm_read_word(queue, column->words + part * rows);
        is_even = key - last >= share - share / 8 && key - last <= 2 * share;
        last = key;
    }
    return is_even;
}

static bool fill(const gm_queue *queue, gm_heap *heap, gm_key_set *set, const gm_column *column,
                 uint64_t *count) {
    *count = 0;
    set->words = gm_allocate_zeros(queue, heap, gm_key_set_bytes(set));
    if (gm_key_set_add(queue, set, column, count))
        return true;
    gm_release(heap, set->words);
    return false;
}

bool gm_key_set_build(const gm_queue *queue, gm_heap *heap, gm_key_set *set,
                      const gm_column *column, gm_key_set_options options, uint64_t *count) {
    const gm_key_range range = options.range;
    const uint64_t buckets = (uint64_t)((double)(options.keys + SPARE_KEYS) / LOAD);
    if (options.takes_bitmap || gm_suits_bitmap(range.span, options.keys)) {
        *set = gm_bitmap_for(range);
        return fill(queue, heap, set, column, count);
    }
    if (!gm_prefers("a key set of buckets", options.prefers_buckets))
        return false;
    if (!column->kinds && range.span > buckets &&
        gm_prefers("buckets that keep the keys' order", looks_even(queue, column, range))) {
        *set = (gm_key_set){.least = range.least,
                            .buckets = buckets + buckets / ORDERED_SPARE_SHARE,
                            .scale = (uint64_t)(0x1p64 * (double)buckets / (double)range.span)};
        if (fill(queue, heap, set, column, count))
            return true;
    }
    *set = (gm_key_set){.buckets = buckets, .seed = options.seed};
    return fill(queue, heap, set, column, count);
}

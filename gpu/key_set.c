/* See key_set.h. */
#include "key_set.h"

#include "backend.h"

enum {
    MOST_BITS_PER_KEY = 64, /* beyond this, buckets take less room than a bitmap */
    SPARE_SHARE = 8,        /* a bitmap goes on past its greatest key, for appended ids */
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

gm_key_set gm_buckets_for(uint64_t keys, uint64_t seed) {
    return (gm_key_set){.buckets = (uint64_t)((double)(keys + SPARE_KEYS) / LOAD), .seed = seed};
}

uint64_t gm_key_set_bytes(const gm_key_set *set) {
    return (set->bits / 64 + 1 + set->buckets * GM_KEYS_PER_BUCKET) * sizeof *set->words;
}

gm_key_range gm_range_of(const gm_queue *queue, const gm_column *column) {
    uint64_t best[2] = {0};
    gm_heap heap = {0};
    uint64_t *there = gm_allocate_zeros(queue, &heap, sizeof best);
    GM_EACH(queue, find_range, gm_ceil_div(column->rows, GM_RANGE_ROWS), .column = *column,
            .best = there);
    gm_fetch(queue, best, there, sizeof best);
    gm_heap_free(&heap);
    const uint64_t least = ~best[0], greatest = best[1];
    return least > greatest ? (gm_key_range){0}
                            : (gm_key_range){least ^ GM_SIGN_BIT, greatest - least};
}

/* A host thread takes a long range of rows at once, so as to fetch their buckets ahead. */
static void add_range(void *context, uint64_t first, uint64_t end) {
    const gm_add_keys_args *a = context;
    gm_add_keys(&a->set, &a->column, first, end, a->added);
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
    } else if (gm_ok(queue->call)) {
        gm_for_about(queue, column->rows, GM_CPU_GRAIN, add_range, &args);
    }
    *count = added.count;
    set->reach = (uint32_t)added.reach;
    set->has_zero = added.has_zero;
    const bool is_too_full =
        !gm_is_bitmap(set) && (double)*count > (double)set->buckets * MOST_LOAD;
    return gm_ok(queue->call) && !added.overflowed && !is_too_full;
}

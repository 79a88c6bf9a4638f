/* See bitmap.h. */
#include "bitmap.h"

#include "chunk.h"

gm_bitmap gm_bitmap_create(const gm_queue *host, gm_key_range range, uint64_t keys) {
    if (!gm_suits_bitmap(range.span, keys))
        return (gm_bitmap){0};
    gm_bitmap bitmap = {.set = gm_bitmap_for(range), .span = range.span};
    bitmap.set.words = gm_allocate_zeros(host, &bitmap.heap, gm_key_set_bytes(&bitmap.set));
    return bitmap;
}

static void fail_for_order(gm_call *call) {
    gm_fail(call, GM_CORRUPT, "a table's rowids are out of order");
}

void gm_bitmap_add(gm_call *call, const gm_bitmap *bitmap, const gm_column *keys) {
    const gm_queue own_thread = gm_worker_queue(call);
    gm_key_set set = bitmap->set;
    uint64_t count = 0;
    set.bits = bitmap->span + 1;
    if (!gm_only_integers(keys->seen) || !gm_key_set_add(&own_thread, &set, keys, &count))
        fail_for_order(call);
}

void gm_bitmap_add_run(gm_call *call, const gm_bitmap *bitmap, int64_t first, uint64_t count) {
    uint64_t bit = (uint64_t)first - bitmap->set.least;
    if (bit > bitmap->span || count > bitmap->span - bit + 1) {
        fail_for_order(call);
        return;
    }
    for (uint64_t end = bit + count, run; bit < end; bit += run) {
        run = gm_min(64 - bit % 64, end - bit);
        gm_atomic_set_bits(bitmap->set.words + bit / 64, UINT64_MAX >> (64 - run) << bit % 64);
    }
}

static uint64_t count_bits(const uint64_t *words, uint64_t first, uint64_t end) {
    uint64_t count = 0;
    for (uint64_t i = first; i < end; i++)
        count += gm_count_ones(words[i]);
    return count;
}

gm_column gm_bitmap_outline(const gm_bitmap *bitmap, bool numbered) {
    const uint64_t least = bitmap->set.least, span = bitmap->span;
    gm_column outline = {.rows = count_bits(bitmap->set.words, 0, span / 64 + 1),
                         .first_rowid = numbered ? 1 : (int64_t)least};
    if (outline.rows)
        outline.seen =
            GM_SEEN_INTEGER | ((least | (least + span)) >> 32 ? GM_SEEN_WIDE : 0) |
            (numbered ? GM_SEEN_NOT_ROWID
                      : (outline.rows <= span ? GM_SEEN_GAP : 0) | (span >> 31 ? GM_SEEN_FAR : 0));
    return outline;
}

/* ---- Listing ---- */

enum { WORDS_AT_ONCE = GM_CPU_GRAIN / 8 };

typedef struct listing {
    const gm_key_set *set;
    uint64_t grain, **starts; /* the words in a range, and where each range's keys go */
} listing;

static void list_range(void *context, uint64_t first, uint64_t end) {
    const listing *l = context;
    const gm_key_set set = *l->set;
    uint64_t *key = l->starts[first / l->grain];
    for (uint64_t i = first; i < end; i++)
        for (uint64_t bits = set.words[i]; bits; bits &= bits - 1)
            *key++ = set.least + 64 * i + __builtin_ctzll(bits);
}

gm_column gm_bitmap_list(const gm_queue *host, gm_heap *heap, const gm_key_set *set,
                         gm_column outline) {
    const uint64_t words = gm_ceil_div(set->bits, 64), grain = gm_grain(words, WORDS_AT_ONCE);
    const uint64_t ranges = gm_ceil_div(words, grain);
    gm_heap temporary = {0};
    gm_column column = outline;
    gm_column_place(&column, gm_allocate(host, heap, gm_column_bytes(&column)));
    listing l = {.set = set,
                 .grain = grain,
                 .starts = gm_allocate(host, &temporary, ranges * sizeof *l.starts)};
    if (!l.starts)
        return (gm_column){0};
    uint64_t listed = 0;
    for (uint64_t i = 0; i < ranges; i++) {
        l.starts[i] = column.words + listed;
        listed += count_bits(set->words, i * grain, gm_min((i + 1) * grain, words));
    }
    assert(listed == column.rows && (!column.rowids.data || column.rowids.data == column.words));
    gm_for(host, words, grain, list_range, &l);
    gm_heap_free(&temporary);
    return gm_ok(host->call) ? column : (gm_column){0};
}

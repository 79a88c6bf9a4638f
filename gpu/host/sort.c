/*
 * The CPU's radix sort, which takes the most significant digit first. So after one pass over memory
 * each part fits in a cache, and it stops at the digits that tell the keys apart.
 *
 * Each pass moves a part between the arrays and their spares. It ends in the arrays.
 */
#include "host.h"

enum {
    DIGITS = 1 << GM_CPU_RADIX_BITS,
    LEAST_RANGE = 1 << 15, /* of the keys that one thread takes at a time */
    MOST_RANGE = 1 << 18,
    FEW_KEYS = 16, /* are sorted by insertion */
};

typedef struct survey {
    gm_array keys;
    uint64_t bits;
} survey;

static void survey_range(void *context, uint64_t first, uint64_t end) {
    survey *s = context;
    uint64_t bits = 0;
    for (uint64_t i = first; i < end; i++)
        bits |= gm_get(s->keys, i) ^ gm_get(s->keys, 0);
    gm_atomic_set_bits(&s->bits, bits);
}

uint64_t gm_host_varying_bits(const gm_queue *queue, gm_array keys, uint64_t count,
                              gm_scratch *scratch) {
    (void)scratch;
    survey s = {keys, 0};
    gm_for_about(queue, count, MOST_RANGE, survey_range, &s);
    return s.bits;
}

/* Some keys that are to be sorted among themselves. */
typedef struct part {
    const gm_sort *sort;
    uint64_t first, end;
    bool is_in_spares;
} part;

/* What a loop needs of a sort, where no store can change it. */
typedef struct arrays {
    gm_array keys, values;
    uint64_t sign, flipped_if_negative;
} arrays;

GM_FN arrays arrays_of(const gm_sort *sort, bool spares) {
    return (arrays){.keys = {spares ? sort->spare_keys : sort->keys.data, sort->keys.wide},
                    .values = {spares && sort->values.data ? sort->spare_values : sort->values.data,
                               sort->values.wide},
                    .sign = gm_ones(sort->keys.wide) / 2 + 1,
                    .flipped_if_negative = sort->real ? UINT64_MAX : 0};
}

GM_FN uint64_t as_unsigned(arrays a, uint64_t key) {
    return key ^ (a.sign | (a.flipped_if_negative & (0 - (key >> 63))));
}

typedef struct digit {
    int shift;
    uint32_t mask;
} digit;

/* At most `bits` of the highest that vary. */
static digit highest_digit(uint64_t varying, int bits) {
    const int end = 64 - gm_leading_zeros(varying), first = gm_trailing_zeros(varying);
    const int shift = end - bits > first ? end - bits : first;
    return (digit){shift, (1U << (end - shift)) - 1};
}

static bool is_last_digit(digit d, uint64_t varying) {
    return d.shift == gm_trailing_zeros(varying);
}

GM_FN uint32_t digit_at(arrays a, digit d, uint64_t i) {
    return as_unsigned(a, gm_get(a.keys, i)) >> d.shift & d.mask;
}

static void count_digits(part p, digit d, uint64_t *counts) {
    const arrays from = arrays_of(p.sort, p.is_in_spares);
    memset(counts, 0, (d.mask + 1) * sizeof *counts);
    for (uint64_t i = p.first; i < p.end; i++)
        counts[digit_at(from, d, i)]++;
}

/* `places` has where the first key with each digit goes. */
static void scatter(part p, digit d, uint64_t *places) {
    const arrays from = arrays_of(p.sort, p.is_in_spares), to = arrays_of(p.sort, !p.is_in_spares);
    for (uint64_t i = p.first; i < p.end; i++) {
        const uint64_t key = gm_get(from.keys, i), place = places[digit_at(from, d, i)]++;
        gm_set(to.keys, place, key);
        if (from.values.data)
            gm_set(to.values, place, gm_get(from.values, i));
    }
}

/* ---- On one thread ---- */

static void copy_words(gm_array to, gm_array from, uint64_t first, uint64_t end) {
    const uint64_t width = gm_width(to.wide);
    if (to.data != from.data)
        memcpy((uint8_t *)to.data + first * width, (uint8_t *)from.data + first * width,
               (end - first) * width);
}

/* Puts a part that is in order back in the arrays. */
static void put_back(part p) {
    const arrays from = arrays_of(p.sort, p.is_in_spares);
    copy_words(p.sort->keys, from.keys, p.first, p.end);
    copy_words(p.sort->values, from.values, p.first, p.end);
}

/* The same for one whose keys are each near their places. */
static void insert_each(part p) {
    const arrays from = arrays_of(p.sort, p.is_in_spares), to = arrays_of(p.sort, false);
    for (uint64_t i = p.first, at; i < p.end; i++) {
        const uint64_t key = gm_get(from.keys, i),
                       value = to.values.data ? gm_get(from.values, i) : 0;
        for (at = i;
             at > p.first && as_unsigned(to, gm_get(to.keys, at - 1)) > as_unsigned(to, key);
             at--) {
            gm_set(to.keys, at, gm_get(to.keys, at - 1));
            if (to.values.data)
                gm_set(to.values, at, gm_get(to.values, at - 1));
        }
        gm_set(to.keys, at, key);
        if (to.values.data)
            gm_set(to.values, at, value);
    }
}

/* It is out of line so that a recursion does not keep its counts on the stack. */
__attribute__((noinline)) static void sort_by_digit(part p, digit d) {
    uint64_t places[DIGITS];
    count_digits(p, d, places);
    for (uint64_t k = 0, place = p.first; k <= d.mask; k++) {
        const uint64_t count = places[k];
        places[k] = place;
        place += count;
    }
    scatter(p, d, places);
}

static void sort_alone(part p) {
    const uint64_t count = p.end - p.first;
    if (count <= FEW_KEYS) {
        insert_each(p);
        return;
    }
    arrays a = arrays_of(p.sort, p.is_in_spares);
    uint64_t varying = 0;
    for (uint64_t i = p.first; i < p.end; i++)
        varying |= gm_get(a.keys, i) ^ gm_get(a.keys, p.first);
    if (!varying) {
        put_back(p);
        return;
    }
    const digit d =
        highest_digit(varying, (int)gm_min(GM_CPU_RADIX_BITS, 65 - gm_leading_zeros(count)));
    sort_by_digit(p, d);
    p.is_in_spares = !p.is_in_spares;
    if (is_last_digit(d, varying)) {
        put_back(p);
        return;
    }
    /* A digit that many keys have is a part of its own. What lies between those is nearly sorted.
     */
    a = arrays_of(p.sort, p.is_in_spares);
    for (uint64_t i = p.first; i + FEW_KEYS < p.end;) {
        const uint32_t own = digit_at(a, d, i);
        if (digit_at(a, d, i + FEW_KEYS) != own) {
            i++;
            continue;
        }
        part many = {p.sort, i, i + FEW_KEYS, p.is_in_spares};
        while (many.end < p.end && digit_at(a, d, many.end) == own)
            many.end++;
        insert_each((part){p.sort, p.first, i, p.is_in_spares});
        sort_alone(many);
        p.first = i = many.end;
    }
    insert_each(p);
}

/* ---- On all threads ---- */

typedef struct pass {
    part whole;
    digit digit;
    uint64_t grain, most_alone;
    uint64_t (*places)[DIGITS]; /* for each range: its count of each digit, then where they go */
    uint64_t *firsts;           /* of the keys with each digit, and then their end */
} pass;

static part range_of(const pass *p, uint64_t first, uint64_t end) {
    return (part){p->whole.sort, p->whole.first + first, p->whole.first + end,
                  p->whole.is_in_spares};
}

static void count_range(void *context, uint64_t first, uint64_t end) {
    const pass *p = context;
    count_digits(range_of(p, first, end), p->digit, p->places[first / p->grain]);
}

static void scatter_range(void *context, uint64_t first, uint64_t end) {
    const pass *p = context;
    scatter(range_of(p, first, end), p->digit, p->places[first / p->grain]);
}

static void put_range_back(void *context, uint64_t first, uint64_t end) {
    put_back(range_of(context, first, end));
}

static part part_with_digit(const pass *p, uint64_t k) {
    return (part){p->whole.sort, p->firsts[k], p->firsts[k + 1], p->whole.is_in_spares};
}

/* Sorts each part that starts in the range, if it is small enough for one thread. */
static void sort_small_parts(void *context, uint64_t first, uint64_t end) {
    const pass *p = context;
    const part range = range_of(p, first, end);
    for (uint64_t k = 0; k <= p->digit.mask && p->firsts[k] < range.end; k++)
        if (p->firsts[k] >= range.first && p->firsts[k + 1] - p->firsts[k] <= p->most_alone)
            sort_alone(part_with_digit(p, k));
}

static void scatter_together(const gm_queue *queue, pass *p, gm_scratch *scratch) {
    const uint64_t count = p->whole.end - p->whole.first, ranges = gm_ceil_div(count, p->grain);
    if (!(p->places = gm_scratch_get(queue, scratch, ranges * sizeof *p->places, false)))
        return;
    gm_for(queue, count, p->grain, count_range, p);
    for (uint64_t k = 0, place = p->whole.first; k <= p->digit.mask && gm_ok(queue->call); k++) {
        p->firsts[k] = place;
        for (uint64_t range = 0; range < ranges; range++) {
            const uint64_t in_range = p->places[range][k];
            p->places[range][k] = place;
            place += in_range;
        }
    }
    p->firsts[p->digit.mask + 1] = p->whole.end;
    if (gm_ok(queue->call))
        gm_for(queue, count, p->grain, scatter_range, p);
    p->whole.is_in_spares = !p->whole.is_in_spares;
}

static void sort_together(const gm_queue *queue, part whole, uint64_t varying, uint64_t most_alone,
                          gm_scratch *scratch) {
    const uint64_t count = whole.end - whole.first;
    gm_heap heap = {0};
    pass p = {.whole = whole,
              .grain = gm_grain(count, gm_min(gm_max(count / 64, LEAST_RANGE), MOST_RANGE)),
              .most_alone = most_alone};
    if (varying && (p.firsts = gm_allocate(queue, &heap, (DIGITS + 1) * sizeof *p.firsts))) {
        p.digit = highest_digit(varying, GM_CPU_RADIX_BITS);
        scatter_together(queue, &p, scratch);
    }
    const bool is_sorted = !varying || is_last_digit(p.digit, varying);
    if (gm_ok(queue->call))
        gm_for(queue, count, p.grain, is_sorted ? put_range_back : sort_small_parts, &p);
    for (uint64_t k = 0; !is_sorted && p.firsts && k <= p.digit.mask && gm_ok(queue->call); k++) {
        const part large = part_with_digit(&p, k);
        if (large.end - large.first <= most_alone)
            continue;
        gm_array keys = arrays_of(large.sort, large.is_in_spares).keys;
        keys.data = (uint8_t *)keys.data + large.first * gm_width(keys.wide);
        sort_together(queue, large,
                      gm_host_varying_bits(queue, keys, large.end - large.first, scratch),
                      most_alone, scratch);
    }
    gm_heap_free(&heap);
}

void gm_host_sort(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit,
                  gm_scratch *scratch) {
    const part whole = {.sort = sort, .end = sort->count};
    /* Parts that are sorted alone must be short enough to share out, and to let the caller poll. */
    const uint64_t most_alone = gm_choose(
        "keys that one thread sorts",
        gm_min(gm_max(sort->count / 8, 2ULL * LEAST_RANGE), 4ULL * MOST_RANGE), sort->count);
    if (sort->count <= most_alone)
        sort_alone(whole);
    else
        sort_together(queue, whole, UINT64_MAX >> (64 - end_bit + first_bit) << first_bit,
                      gm_max(most_alone, 1), scratch);
}

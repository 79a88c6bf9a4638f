/* The CPU's sorts: least-significant-digit radix, and a merge sort for what that leaves tied. */
#include "host.h"

enum { RANGE = 1 << 18, DIGITS = 1 << GM_CPU_RADIX_BITS };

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
    gm_for_about(queue, count, RANGE, survey_range, &s);
    return s.bits;
}

typedef struct pass {
    gm_sort sort;
    int shift;
    uint64_t mask, grain;
    uint64_t (*places)[DIGITS]; /* for each range: its count of each digit, then where they go */
} pass;

GM_FN uint64_t digit_of(const pass *p, uint64_t key) {
    uint64_t sign = gm_ones(p->sort.keys.wide) / 2 + 1;
    return (p->sort.real && key & sign ? ~key : key ^ sign) >> p->shift & p->mask;
}

static void count_range(void *context, uint64_t first, uint64_t end) {
    const pass p = *(const pass *)context;
    uint64_t *counts = memset(p.places[first / p.grain], 0, sizeof *p.places);
    for (uint64_t i = first; i < end; i++)
        counts[digit_of(&p, gm_get(p.sort.keys, i))]++;
}

static void scatter_range(void *context, uint64_t first, uint64_t end) {
    const pass p = *(const pass *)context;
    gm_array keys = {p.sort.spare_keys, p.sort.keys.wide},
             values = {p.sort.spare_values, p.sort.values.wide};
    uint64_t *places = p.places[first / p.grain];
    for (uint64_t i = first; i < end; i++) {
        uint64_t key = gm_get(p.sort.keys, i), to = places[digit_of(&p, key)]++;
        gm_set(keys, to, key);
        if (p.sort.values.data)
            gm_set(values, to, gm_get(p.sort.values, i));
    }
}

static void exchange(void **a, void **b) {
    void *was = *a;
    *a = *b;
    *b = was;
}

void gm_host_sort(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit,
                  gm_scratch *scratch) {
    const uint64_t grain = gm_grain(sort->count, RANGE), ranges = gm_ceil_div(sort->count, grain);
    int bits =
        (int)gm_ceil_div(end_bit - first_bit, gm_ceil_div(end_bit - first_bit, GM_CPU_RADIX_BITS));
    pass p = {.mask = (1U << bits) - 1,
              .grain = grain,
              .places = gm_scratch_get(queue, scratch, ranges * sizeof *p.places, false)};
    for (p.shift = first_bit; p.places && p.shift < end_bit; p.shift += bits) {
        p.sort = *sort;
        gm_for(queue, sort->count, grain, count_range, &p);
        if (!gm_ok(queue->call))
            return;
        for (uint64_t digit = 0, place = 0; digit <= p.mask; digit++)
            for (uint64_t range = 0; range < ranges; range++) {
                uint64_t count = p.places[range][digit];
                p.places[range][digit] = place;
                place += count;
            }
        gm_for(queue, sort->count, grain, scatter_range, &p);
        exchange(&sort->keys.data, &sort->spare_keys);
        if (sort->values.data)
            exchange(&sort->values.data, &sort->spare_values);
    }
}

/* A run of tied words is sorted by one thread, unless it is long. Then the threads sort ranges of
 * it and merge those in rounds, until a merge would keep the caller too long from polling. */
enum { LONG_RUN = 1 << 17, RUN_RANGE = 1 << 13, LONG_MERGE = 1 << 21 };

typedef struct merging {
    const gm_ties *ties;
    gm_array spare;
    uint64_t long_run;      /* the fewest rows in one */
    uint64_t start, width;  /* of a long run, and of its ranges that are sorted so far */
    const gm_queue *polled; /* set where the calling thread merges alone */
} merging;

static void merge(const merging *m, uint64_t first, uint64_t middle, uint64_t end) {
    gm_array rows = m->ties->order;
    if (middle >= end ||
        gm_compare_rows(m->ties, gm_get(rows, middle - 1), gm_get(rows, middle)) < 0)
        return;
    for (uint64_t i = first; i < middle; i++)
        gm_set(m->spare, i, gm_get(rows, i));
    for (uint64_t a = first, b = middle, to = first; a < middle; to++) {
        bool left = b == end || gm_compare_rows(m->ties, gm_get(m->spare, a), gm_get(rows, b)) < 0;
        gm_set(rows, to, left ? gm_get(m->spare, a++) : gm_get(rows, b++));
        if (m->polled && to % GM_CPU_GRAIN == 0 && !gm_poll(m->polled))
            return;
    }
}

static void merge_sort(const merging *m, uint64_t first, uint64_t end) {
    uint64_t middle = first + (end - first) / 2;
    if (end - first < 2)
        return;
    merge_sort(m, first, middle);
    merge_sort(m, middle, end);
    merge(m, first, middle, end);
}

static void sort_short_runs(void *context, uint64_t first_run, uint64_t end_run) {
    const merging *m = context;
    for (uint64_t run = first_run; run < end_run; run++) {
        const gm_array firsts = m->ties->runs.firsts;
        const uint64_t first = gm_get(firsts, run), end = gm_get(firsts, run + 1);
        if (end - first < m->long_run)
            merge_sort(m, first, end);
    }
}

static void sort_range(void *context, uint64_t first, uint64_t end) {
    const merging *m = context;
    merge_sort(m, m->start + first, m->start + end);
}

static void merge_ranges(void *context, uint64_t first, uint64_t end) {
    const merging *m = context;
    merge(m, m->start + first, m->start + first + m->width, m->start + end);
}

static void sort_long_run(gm_queue queue, merging m, uint64_t rows) {
    m.width = gm_grain(rows, RUN_RANGE);
    gm_for(&queue, rows, m.width, sort_range, &m);
    for (; m.width < rows && gm_ok(queue.call); m.width *= 2) {
        if (m.width >= LONG_MERGE || !gm_prefers("merging runs on threads", true)) {
            queue.threads = 1;
            m.polled = &queue;
        }
        gm_for(&queue, rows, 2 * m.width, merge_ranges, &m);
    }
}

/* Sorts each short run that starts in the range. */
static void sort_short_runs_in(void *context, uint64_t first, uint64_t end) {
    const gm_runs *runs = &((const merging *)context)->ties->runs;
    sort_short_runs(context, first ? gm_run_at(runs, first - 1) + 1 : 0,
                    gm_run_at(runs, end - 1) + 1);
}

void gm_host_break_ties(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch) {
    const gm_runs *runs = &ties->runs;
    merging m = {.ties = ties,
                 .spare.wide = ties->order.wide,
                 .long_run = gm_choose("rows in a long run of ties", LONG_RUN, runs->rows)};
    m.spare.data = gm_scratch_get(queue, scratch, runs->rows * gm_width(m.spare.wide), false);
    if (!m.spare.data)
        return;
    gm_for_about(queue, runs->rows, GM_CPU_GRAIN, sort_short_runs_in, &m);
    /* A long run cannot lie between two places that are so near. */
    for (uint64_t place = 0, end; place < runs->rows && gm_ok(queue->call);
         place = gm_max(end, place + m.long_run)) {
        m.start = gm_first_of_run(runs, place);
        end = gm_end_of_run(runs, place);
        if (end - m.start >= m.long_run)
            sort_long_run(*queue, m, end - m.start);
    }
}

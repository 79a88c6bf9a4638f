/* The CPU's merge sort, for the rows that a radix sort leaves tied. */
#include "host.h"

/* A run is sorted by one thread, unless it is long. Then the threads sort ranges of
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

/* Sorts each short run that starts in the range. */
static void sort_short_runs(void *context, uint64_t first, uint64_t end) {
    const merging *m = context;
    const gm_runs *runs = &m->ties->runs;
    const uint64_t last_run = gm_run_at(runs, end - 1);
    for (uint64_t run = first ? gm_run_at(runs, first - 1) + 1 : 0; run <= last_run; run++) {
        const uint64_t start = gm_get(runs->firsts, run), stop = gm_get(runs->firsts, run + 1);
        if (stop - start < m->long_run)
            merge_sort(m, start, stop);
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

void gm_host_break_ties(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch) {
    const gm_runs *runs = &ties->runs;
    merging m = {.ties = ties,
                 .spare.wide = ties->order.wide,
                 .long_run = gm_choose("rows in a long run of ties", LONG_RUN, runs->rows)};
    m.spare.data = gm_scratch_get(queue, scratch, runs->rows * gm_width(m.spare.wide), false);
    if (!m.spare.data)
        return;
    gm_for_about(queue, runs->rows, GM_CPU_GRAIN, sort_short_runs, &m);
    /* A long run cannot lie between two places that are so near. */
    for (uint64_t place = 0, end; place < runs->rows && gm_ok(queue->call);
         place = gm_max(end, place + m.long_run)) {
        m.start = gm_first_of_run(runs, place);
        end = gm_end_of_run(runs, place);
        if (end - m.start >= m.long_run)
            sort_long_run(*queue, m, end - m.start);
    }
}

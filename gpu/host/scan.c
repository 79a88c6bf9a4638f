/* The CPU's scan by key: each range totals its last run, those are carried along, and each scans.
 */
#include "host.h"

typedef struct carry {
    int64_t total;
    bool fresh; /* a run starts in the range, so nothing before it carries through */
} carry;

typedef struct scanning {
    gm_scan scan;
    uint64_t grain;
    carry *carries;
} scanning;

static int64_t run_start(const gm_scan *scan) {
    return scan->exclusive ? scan->initial : gm_identity(scan->op);
}

static void total_range(void *context, uint64_t first, uint64_t end) {
    const scanning *s = context;
    carry last = {gm_identity(s->scan.op), false};
    for (uint64_t i = end; i > first && !last.fresh; i--)
        last = (carry){gm_combine(s->scan.op, s->scan.in[i - 1], last.total),
                       gm_starts_run(&s->scan, i - 1)};
    s->carries[first / s->grain] = last;
}

static void scan_range(void *context, uint64_t first, uint64_t end) {
    const scanning *s = context;
    const gm_scan scan = s->scan;
    int64_t total = s->carries[first / s->grain].total;
    for (uint64_t i = first; i < end; i++) {
        int64_t before = gm_starts_run(&scan, i) ? run_start(&scan) : total;
        total = gm_combine(scan.op, before, scan.in[i]);
        scan.out[i] = scan.exclusive ? before : total;
    }
}

void gm_host_scan(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch) {
    const uint64_t grain = gm_grain(scan->count, GM_CPU_GRAIN),
                   ranges = gm_ceil_div(scan->count, grain);
    scanning s = {*scan, grain, gm_scratch_get(queue, scratch, ranges * sizeof(carry), false)};
    if (!s.carries)
        return;
    gm_for(queue, scan->count, grain, total_range, &s);
    int64_t total = 0;
    for (uint64_t range = 0; range < ranges && gm_ok(queue->call); range++) {
        carry own = s.carries[range];
        s.carries[range].total = total;
        total = gm_combine(scan->op, own.fresh ? run_start(scan) : total, own.total);
    }
    gm_for(queue, scan->count, grain, scan_range, &s);
}

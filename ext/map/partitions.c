/* Counts against a map that is too large for the GPU, by reading the probe once for each part of
 * it. */
#include "probe.h"

bool probe_count_in_partitions(probe *p) {
    reader *whole = &p->reader;
    connection *c = whole->c;
    gm_engine *gpu = &c->engines[GM_GPU];
    if (!p->index || !p->snapshot->too_big_for_gpu || p->index->heap.engine == gpu ||
        whole->kind != READS_PAGES || p->pinned || !gm_map_has_windows(p->index))
        return false;
    uint64_t buckets = p->index->keys.hashtable.buckets, room = gpu_room(gpu) / GM_BUCKET_BYTES;
    uint64_t parts = room ? gm_ceil_div(buckets, room) : 0;
    if (!parts ||
        !partitions_pay(p->lease->map, parts, buckets * GM_BUCKET_BYTES, estimate_rows(p->source)))
        return false;
    double started = gm_now_ms();
    uint64_t hits = 0, rows = 0;
    for (uint64_t first = 0, span = gm_ceil_div(buckets, parts); first < buckets && ok(c);
         first += span) {
        gm_heap heap = {gpu};
        gm_map_view window = gm_map_window(p->index, first, gm_min(span, buckets - first), &heap);
        reader r = {c, {gpu, GM_WANT_TALLY, whole->task.rule, .keys = &window}, .unordered = true};
        read_source(&r, p->source);
        for (gm_part part; reader_next(&r, &part);)
            gm_heap_free(&part.heap);
        hits += r.tally.hits;
        rows = r.rows;
        reader_close(&r);
        gm_heap_free(&heap);
    }
    if (c->fault.status == GM_NO_GPU_MEMORY || c->fault.status == GM_GPU_FAILED) {
        forget_failure(c);
        return false;
    }
    whole->tally.hits = hits;
    p->lease->map->last =
        (call_report){reader_names[READS_PAGES],
                      "the map is too large for the GPU, which probed it in partitions; free some "
                      "memory there, or raise gpu_memory_limit",
                      rows, p->ms + gm_now_ms() - started};
    return true;
}

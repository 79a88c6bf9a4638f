/* Counts against a map that is too large for the GPU, by reading the probe once for each part. */
#include "probe.h"

/* The probe's own pipeline, on the GPU and against some of the map's buckets. */
static gm_tally count_in_partition(call *c, const probe *p, uint64_t first, uint64_t span) {
    gm_heap heap = {0};
    gm_map_view partition =
        gm_map_partition(gm_queue_on(&c->engine, GM_GPU), &heap, p->map, first, span);
    reader *r =
        read_source(c, (read_request){.source = p->source, .column_count = 1, .order = ANY_ORDER});
    stream s = {0};
    if (r) {
        gm_pipeline pipeline;
        pipeline_begin(&pipeline, r, GM_GPU);
        pipeline_add_membership(&pipeline, reader_value(&pipeline, r, 0, p->conversion), &partition,
                                true, false);
        stream_open(c, &s, r, &pipeline, false);
    }
    for (gm_partial partial; stream_next(c, &s, &partial);)
        gm_heap_free(&partial.heap);
    gm_tally totals = s.tally;
    stream_close(&s);
    gm_heap_free(&heap);
    return totals;
}

bool count_in_partitions(call *c, probe *p, uint64_t *count) {
    const reader *r = p->stream.reader;
    assert(p->options.sink == GM_TALLY && !p->stream.tally.rows);
    if (!p->set || !p->use->named->too_big_for_gpu || !r->source || r->note ||
        !gm_map_has_partitions(p->map))
        return false;
    uint64_t buckets = p->map->view.hashtable.buckets,
             room = gpu_room(c->connection) / GM_BUCKET_BYTES;
    uint64_t parts = room ? gm_ceil_div(buckets, room) : 0;
    if (!parts || !partitions_pay(p->use->named, parts, buckets * GM_BUCKET_BYTES, r->rows))
        return false;
    double started = gm_now_ms();
    gm_tally totals = {0};
    *count = 0;
    for (uint64_t first = 0, span = gm_ceil_div(buckets, parts); first < buckets && ok(c);
         first += span) {
        totals = count_in_partition(c, p, first, gm_min(span, buckets - first));
        *count += totals.accepted;
    }
    if (failed_with(c, GM_NO_GPU_MEMORY) || failed_with(c, GM_GPU_FAILED)) {
        gm_call_leave_gpu(&c->engine);
        forget_failure(c);
        return false;
    }
    map_report(p->use->named, r->name, totals.rows, p->ms + gm_now_ms() - started,
               "the map is too large for the GPU, which probed it in partitions; free some memory "
               "there, or raise gpu_memory_limit");
    return true;
}

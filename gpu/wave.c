/*
 * Runs a task on pages. Each worker claims chunks in turn and reads them into its lanes. A GPU's
 * worker has two, so that it reads one chunk while the other is uploaded and probed.
 */
#include "internal.h"

typedef struct wave {
    const gm_task *task;
    const gm_feed *feed;
    uint64_t first;   /* entry */
    uint32_t entries; /* in a chunk */
    gm_part *parts;
    uint64_t claimed, most;
    uint64_t bytes, budget;
    uint64_t stopped;
} wave;

/* The front of a lane's buffer. The pages follow the last segment, so one copy uploads it all. */
typedef struct head {
    gm_tally tally;
    uint8_t fallback[GM_MAX_FALLBACK_BYTES];
    gm_segment segments[];
} head;

_Static_assert(sizeof(head) + (GM_GPU_CHUNK_BYTES / 512 + 8) * sizeof(gm_segment) <=
                   GM_LANE_HEAD_BYTES,
               "a chunk of the smallest pages must have room for its segments");

typedef struct flight {
    gm_lane *lane;
    gm_part *part; /* NULL while the lane is idle */
    gm_rows rows;  /* as the host sees them */
    gm_job job;    /* as the device does */
} flight;

static void *on_device(const gm_lane *lane, const void *host) {
    return lane->device + ((const uint8_t *)host - lane->host);
}

static uint8_t *answers_of(const gm_lane *lane) {
    return lane->host + gm_lane_bytes(lane->queue.engine->backend) - GM_LANE_ANSWER_BYTES;
}

static void copy_out(const gm_lane *lane, void *host, uint64_t bytes) {
    if (bytes && lane->host != lane->device)
        GM_INVOKE(&lane->queue, copy, host, on_device(lane, host), bytes);
}

/* Reads a part's pages into the lane, and returns where they end; NULL after a fault. */
static uint8_t *read_chunk(const wave *w, flight *f) {
    head *front = (head *)f->lane->host;
    uint32_t entries = f->part->entries;
    uint8_t *pages =
        f->lane->host + gm_round_up(sizeof *front + (entries + 1) * sizeof(gm_segment), 64);
    uint32_t bytes =
        w->feed->read(w->feed->context, f->part->first_entry, entries, pages, front->segments);
    if (!bytes)
        return NULL;
    memset(pages + bytes, 0, GM_PAGE_PADDING);
    front->tally = (gm_tally){0};
    f->rows = (gm_rows){.count = front->segments[entries].first_row,
                        .chunk = w->feed->layout,
                        .rule = w->task->rule};
    gm_chunk *chunk = &f->rows.chunk;
    chunk->pages = pages;
    chunk->segments = front->segments;
    chunk->segment_count = entries;
    if (gm_has_bytes(chunk->fallback.kind))
        chunk->fallback.bytes =
            memcpy(front->fallback, chunk->fallback.bytes, chunk->fallback.size);
    gm_cell cell;
    if (f->rows.count && gm_chunk_cell(chunk, *gm_segment_of(chunk, 0), 0, &cell))
        f->rows.first_rowid = cell.rowid;
    uint64_t last = f->rows.count - 1;
    if (f->rows.count && gm_chunk_cell(chunk, *gm_segment_of(chunk, last), last, &cell))
        f->part->last_rowid = cell.rowid;
    return pages + bytes + GM_PAGE_PADDING;
}

static void launch(const wave *w, flight *f) {
    const gm_lane *lane = f->lane;
    const uint8_t *end = read_chunk(w, f);
    if (!end)
        return;
    f->part->rows = f->rows.count;
    f->job = gm_task_job(w->task);
    f->job.rows = f->rows;
    f->job.tally = (gm_tally *)lane->device;
    gm_chunk *chunk = &f->job.rows.chunk;
    chunk->pages = on_device(lane, chunk->pages);
    chunk->segments = on_device(lane, chunk->segments);
    if (gm_has_bytes(chunk->fallback.kind))
        chunk->fallback.bytes = on_device(lane, chunk->fallback.bytes);
    gm_set_answers(w->task, &f->job, on_device(lane, answers_of(lane)));
    if (lane->host != lane->device)
        GM_INVOKE(&lane->queue, copy, lane->device, lane->host, end - lane->host);
    GM_INVOKE(&lane->queue, job, &f->job);
    copy_out(lane, lane->host, sizeof(gm_tally));
    copy_out(lane, answers_of(lane), f->rows.count * gm_answer_bytes(w->task));
}

static void land(wave *w, flight *f) {
    const gm_task *task = w->task;
    gm_part *part = f->part;
    f->part = NULL;
    if (!part || !gm_wait(&f->lane->queue))
        return;
    part->tally = ((const head *)f->lane->host)->tally;
    bool hard = part->tally.seen & GM_SEEN_HARD;
    if (part->tally.seen & GM_SEEN_CORRUPT) {
        gm_fail(task->engine, GM_CORRUPT, "a record lies outside its page");
    } else if (!hard && task->want == GM_WANT_PIECE) {
        /* This stays queued behind the host's back: it reads only the lane's device buffer. */
        part->column = gm_loader_fill(task->loader, &f->lane->queue, f->job, &part->tally);
    } else if (!hard) {
        gm_queue here = gm_inline_queue(task->engine);
        gm_collect(task, &here, here.engine, f->rows, answers_of(f->lane), part);
    }
    uint64_t bytes = gm_atomic_add(&w->bytes, part->heap.bytes) + part->heap.bytes;
    if (hard || bytes >= w->budget || gm_task_ends(task, part))
        gm_atomic_set_bits(&w->stopped, 1);
}

/* A worker claims its first chunk even if a poll is due, so that a wave always advances. */
static gm_part *claim(wave *w, bool is_first) {
    gm_engine *engine = w->task->engine;
    if (!(is_first || gm_may_continue(&engine->queue)) || gm_atomic_load(&w->stopped))
        return NULL;
    uint64_t index = gm_atomic_add(&w->claimed, 1), first = w->first + index * w->entries;
    if (index >= w->most)
        return NULL;
    w->parts[index] = (gm_part){.heap = {engine->host},
                                .first_entry = first,
                                .entries = (uint32_t)gm_min(w->entries, w->feed->entries - first)};
    return &w->parts[index];
}

static void work(void *context) {
    wave *w = context;
    gm_engine *engine = w->task->engine;
    flight flights[2] = {0};
    int lanes = engine->device == GM_GPU ? 2 : 1;
    for (flight *f = flights;; f = flights + (f - flights + 1) % lanes) {
        land(w, f);
        gm_part *part = claim(w, !flights[0].lane);
        if (!part || (!f->lane && !(f->lane = engine->backend->take_lane(engine))))
            break;
        f->part = part;
        launch(w, f);
    }
    for (flight *f = flights; f < flights + lanes && f->lane; f++) {
        land(w, f);
        gm_wait(&f->lane->queue);
        engine->backend->return_lane(f->lane);
    }
}

uint32_t gm_run_wave(const gm_task *task, const gm_feed *feed, uint64_t first, gm_part *parts,
                     uint32_t most, uint64_t budget) {
    const gm_engine *engine = task->engine;
    uint64_t answerable =
        (uint64_t)GM_LANE_ANSWER_BYTES * GM_MIN_CELL_BYTES / gm_max(gm_answer_bytes(task), 1);
    wave w = {.task = task, .feed = feed, .first = first, .parts = parts, .budget = budget};
    w.entries = (uint32_t)gm_min(engine->backend->chunk_bytes, answerable) / feed->layout.page_size;
    w.most = gm_min(most, gm_ceil_div(feed->entries - first, w.entries));
    uint64_t workers = feed->parallel ? gm_min(engine->queue.threads, w.most) : 1;
    gm_team((int)(engine->device == GM_GPU ? gm_min(workers, GM_MAX_GPU_READERS) : workers), work,
            &w);
    return (uint32_t)gm_min(w.claimed, w.most);
}

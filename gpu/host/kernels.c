/* The CPU's hot loops. GM_KERNELS names this build of them. */
#include "batch.h"

#ifndef GM_KERNELS
#define GM_KERNELS gm_kernels_plain
#endif

/* Calls a loop with `map` restated so that the usual maps each get code of their own. */
#define SPECIALISE(loop, map, ...)                                                                 \
    (!gm_map_is_usual(&(map)) ? loop(map, __VA_ARGS__)                                             \
     : (map).keys.wide        ? loop(gm_map_as(map, true, true), __VA_ARGS__)                      \
                              : loop(gm_map_as(map, false, true), __VA_ARGS__))

GM_FN void prefetch_word(gm_array array, uint64_t i) {
    __builtin_prefetch((const uint8_t *)array.data + i * gm_width(array.wide));
}

/* ---- The map's own operations ---- */

GM_FN void look_up(const gm_map map, const gm_map_call call, uint64_t first, uint64_t end) {
    gm_batch batch;
    uint64_t hits = 0;
    for (; first < end; first += GM_CPU_BATCH) {
        uint32_t count = (uint32_t)gm_min(GM_CPU_BATCH, end - first);
        gm_progress progress = {0};
        for (uint32_t i = 0; i < count; i++)
            gm_batch_add(&map, &batch, &progress, i, gm_get(call.keys, first + i),
                         gm_call_wants(&call, first + i));
        gm_batch_finish(&map, &batch, progress);
        for (uint32_t i = 0; i < count; i++)
            hits += batch.slots[i] != GM_NONE;
        for (uint32_t i = 0; i < count; i++)
            gm_call_answer(&map, &call, first + i, batch.slots[i]);
    }
    if (call.op == GM_COUNT)
        gm_atomic_add(call.total, hits);
}

static void lookup_range(void *context, uint64_t first, uint64_t end) {
    const gm_map_work *work = context;
    SPECIALISE(look_up, *work->map, *work->call, first, end);
}

GM_FN void insert(const gm_map map, const gm_map_call call, uint64_t first, uint64_t end) {
    enum { AHEAD = 16 };
    uint64_t homes[AHEAD] = {0}, added = 0;
    for (uint64_t next = first; next < end + AHEAD; next++) {
        if (next >= first + AHEAD) {
            uint64_t i = next - AHEAD, key = gm_get(call.keys, i);
            added += !call.slots && gm_call_wants(&call, i) && gm_ordinary_key(&map, key)
                         ? gm_map_insert_at(&map, homes[i % AHEAD], key, gm_call_value(&call, i))
                         : gm_call_change(&map, &call, i);
        }
        if (next < end) {
            uint64_t home = homes[next % AHEAD] = gm_home(&map, gm_get(call.keys, next));
            gm_prefetch_bucket(&map, home);
            prefetch_word(map.values, home * gm_bucket_slots(&map));
        }
    }
    gm_atomic_add(&map.state->keys, added);
}

static void insert_range(void *context, uint64_t first, uint64_t end) {
    const gm_map_work *work = context;
    SPECIALISE(insert, *work->map, *work->call, first, end);
}

static void erase_range(void *context, uint64_t first, uint64_t end) {
    const gm_map_work *work = context;
    uint64_t change = 0;
    for (uint64_t i = first; i < end; i++)
        change += gm_call_change(work->map, work->call, i);
    gm_atomic_add(&work->map->state->keys, change);
}

/* ---- Jobs ---- */

/* Reads rows in order, stepping through a chunk's segments where a kernel would search them. */
GM_FN gm_row next_row(const gm_rows *rows, const gm_segment **segment, uint64_t i) {
    uint64_t at = gm_entry_of(rows, i);
    if (!*segment)
        return gm_column_row(rows, at);
    while ((*segment)[1].first_row <= at)
        ++*segment;
    return gm_page_row(rows, **segment, at);
}

GM_FN const gm_segment *first_segment(const gm_rows *rows, uint64_t i) {
    return rows->chunk.pages ? gm_segment_of(&rows->chunk, gm_entry_of(rows, i)) : NULL;
}

static gm_tally survey(const gm_job *shared, uint64_t first, uint64_t end) {
    const gm_job job = *shared;
    const gm_segment *segment = first_segment(&job.rows, first);
    gm_tally tally = {0};
    for (uint64_t i = first; i < end; i++)
        gm_survey_row(&job, i, next_row(&job.rows, &segment, i), &tally);
    return tally;
}

static void copy_batch(const gm_job *job, uint64_t first, uint32_t count) {
    const gm_rows source = job->rows;
    const gm_column target = job->target;
    const gm_segment *segment = first_segment(&source, first);
    if (!target.arena_bytes) {
        for (uint64_t i = first; i < first + count; i++) {
            gm_row row = next_row(&source, &segment, i);
            gm_column_set(&target, i, row.value.kind, row.value.word, row.rowid);
        }
        return;
    }
    gm_row rows[GM_CPU_BATCH];
    gm_kind kinds[GM_CPU_BATCH];
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = next_row(&source, &segment, first + i);
        kinds[i] = gm_stored_kind(job, rows[i].value);
        bytes += gm_entry_bytes(rows[i].value, kinds[i]);
    }
    uint64_t offset = gm_atomic_add(&job->tally->bytes, bytes);
    for (uint32_t i = 0; i < count; i++) {
        gm_copy_row(job, first + i, rows[i], kinds[i], offset);
        offset += gm_entry_bytes(rows[i].value, kinds[i]);
    }
}

/* Compares each value with the key that has its word. That is three dependent loads away, so each
 * is prefetched for the whole batch in turn. */
static void confirm(const gm_keys *keys, const gm_value *values, uint64_t *slots, uint32_t count) {
    const gm_column *column = &keys->column;
    uint32_t candidates[GM_CPU_BATCH + 1], n = 0;
    for (uint32_t i = 0; i < count; i++) {
        candidates[n] = i;
        n += slots[i] != GM_NONE;
    }
    for (uint32_t c = 0; c < n; c++)
        prefetch_word(keys->map.values, slots[candidates[c]]);
    for (uint32_t c = 0; c < n; c++) {
        uint64_t row = gm_get(keys->map.values, slots[candidates[c]]);
        __builtin_prefetch(column->words + row);
        __builtin_prefetch(column->kinds + row);
    }
    for (uint32_t c = 0; c < n; c++) {
        uint64_t row = gm_get(keys->map.values, slots[candidates[c]]);
        uint64_t offset = gm_min(column->words[row], column->arena_bytes);
        __builtin_prefetch(column->arena + offset);
        __builtin_prefetch(column->arena + gm_min(offset + 23, column->arena_bytes));
    }
    for (uint32_t c = 0; c < n; c++)
        if (!gm_confirm(keys, values[candidates[c]], slots[candidates[c]]))
            slots[candidates[c]] = GM_NONE;
}

GM_FN void probe(const gm_map map, const gm_job job, uint64_t first, uint64_t end) {
    const gm_segment *segment = first_segment(&job.rows, first);
    const bool confirms = !gm_only_integers(job.keys.column.seen);
    gm_value values[GM_CPU_BATCH];
    gm_batch batch;
    gm_tally tally = {0};
    for (; first < end; first += GM_CPU_BATCH) {
        uint32_t count = (uint32_t)gm_min(GM_CPU_BATCH, end - first);
        gm_progress progress = {0};
        for (uint32_t i = 0; i < count; i++) {
            gm_row row = next_row(&job.rows, &segment, first + i);
            uint64_t word;
            bool wanted = gm_probe_word(&job.keys, row.value, &word);
            gm_note_probe(row, &tally);
            if (confirms)
                values[i] = row.value;
            gm_batch_add(&map, &batch, &progress, i, word, wanted);
        }
        gm_batch_finish(&map, &batch, progress);
        if (confirms)
            confirm(&job.keys, values, batch.slots, count);
        for (uint32_t i = 0; i < count; i++)
            gm_answer_probe(&job, first + i, batch.slots[i], &tally);
    }
    gm_tally_publish(job.tally, tally);
}

static void job_range(void *context, uint64_t first, uint64_t end) {
    const gm_job *job = context;
    if (job->op == GM_PROBE)
        SPECIALISE(probe, job->keys.map, *job, first, end);
    else if (job->op == GM_SURVEY)
        gm_tally_publish(job->tally, survey(job, first, end));
    else
        for (; first < end; first += GM_CPU_BATCH)
            copy_batch(job, first, (uint32_t)gm_min(GM_CPU_BATCH, end - first));
}

const gm_kernels GM_KERNELS = {job_range, lookup_range, insert_range, erase_range};

/* The CPU's hot loops. */
#include "block.h"
#include "lookups.h"

GM_FN void prefetch_word(gm_array array, uint64_t i) {
    __builtin_prefetch((const uint8_t *)array.data + i * gm_width(array.wide));
}

/* ---- The map's own operations ---- */

GM_FN void look_up(const gm_hashtable hashtable, const gm_bulk bulk, uint64_t first, uint64_t end) {
    gm_lookups batch;
    uint64_t hits = 0;
    for (; first < end; first += GM_CPU_BATCH) {
        uint32_t count = (uint32_t)gm_min(GM_CPU_BATCH, end - first);
        for (uint32_t i = 0; i < count; i++)
            gm_lookups_add(&hashtable, &batch, i, gm_get(bulk.keys, first + i));
        gm_lookups_finish(&hashtable, &batch, count);
        for (uint32_t i = 0; bulk.mask && i < count; i++)
            batch.slots[i] |= bulk.mask[first + i] ? 0 : GM_NONE;
        for (uint32_t i = 0; bulk.op == GM_COUNT && i < count; i++)
            hits += batch.slots[i] != GM_NONE;
        for (uint32_t i = 0; bulk.op != GM_COUNT && i < count; i++)
            gm_bulk_answer(&hashtable, &bulk, first + i, batch.slots[i]);
    }
    if (bulk.op == GM_COUNT)
        gm_atomic_add(bulk.total, hits);
}

static void lookup_range(void *context, uint64_t first, uint64_t end) {
    const gm_bulk_work *work = context;
    GM_SPECIALISE(look_up, *work->hashtable, *work->bulk, first, end);
}

GM_FN void insert(const gm_hashtable hashtable, const gm_bulk bulk, uint64_t first, uint64_t end) {
    enum { AHEAD = 16 };
    uint64_t homes[AHEAD] = {0}, added = 0;
    for (uint64_t next = first; next < end + AHEAD; next++) {
        if (next >= first + AHEAD) {
            uint64_t i = next - AHEAD, key = gm_get(bulk.keys, i);
            added += !bulk.slots && gm_bulk_wants(&bulk, i) && gm_ordinary_key(&hashtable, key)
                         ? gm_hashtable_insert_at(&hashtable, homes[i % AHEAD], key,
                                                  gm_bulk_value(&bulk, i))
                         : gm_bulk_change(&hashtable, &bulk, i);
        }
        if (next < end) {
            uint64_t home = homes[next % AHEAD] = gm_home(&hashtable, gm_get(bulk.keys, next));
            gm_prefetch_bucket(&hashtable, home);
            prefetch_word(hashtable.values, home * gm_bucket_slots(&hashtable));
        }
    }
    gm_atomic_add(&hashtable.state->keys, added);
}

static void insert_range(void *context, uint64_t first, uint64_t end) {
    const gm_bulk_work *work = context;
    GM_SPECIALISE(insert, *work->hashtable, *work->bulk, first, end);
}

static void erase_range(void *context, uint64_t first, uint64_t end) {
    const gm_bulk_work *work = context;
    uint64_t change = 0;
    for (uint64_t i = first; i < end; i++)
        change += gm_bulk_change(work->hashtable, work->bulk, i);
    gm_atomic_add(&work->hashtable->state->keys, change);
}

/* ---- Jobs ---- */

static void survey(const gm_job job, uint64_t first, uint64_t end) {
    gm_row_block block;
    gm_tally tally = {0};
    for (; first < end; first += block.count) {
        gm_read_block(&block, &job.rows, first, end);
        tally.seen |= block.seen;
        if (block.seen == GM_SEEN_INTEGER)
            for (uint32_t i = 0; i < block.count; i++)
                tally.seen |= gm_seen_in(gm_word_value(GM_INTEGER, block.words[i]), block.rowids[i],
                                         job.rows.first_rowid, first + i);
        else
            for (uint32_t i = 0; i < block.count; i++)
                gm_survey_row(&job, first + i, gm_block_row(&block, i), &tally);
    }
    gm_tally_publish(job.tally, tally);
}

static void copy_with_bytes(const gm_job *job, const gm_row_block *block, uint64_t first) {
    gm_kind kinds[GM_CPU_BATCH];
    uint64_t bytes = 0;
    const uint32_t count = block->count;
    for (uint32_t i = 0; i < count; i++) {
        kinds[i] = gm_stored_kind(job, gm_block_value(block, i));
        bytes += gm_entry_bytes(gm_block_value(block, i), kinds[i]);
    }
    uint64_t offset = gm_atomic_add(&job->tally->bytes, bytes);
    for (uint32_t i = 0; i < count; i++) {
        gm_copy_row(job, first + i, gm_block_row(block, i), kinds[i], offset);
        offset += gm_entry_bytes(gm_block_value(block, i), kinds[i]);
    }
}

static void copy(const gm_job *job, uint64_t first, uint64_t end) {
    const gm_column target = job->target;
    gm_row_block block;
    for (; first < end; first += block.count) {
        gm_read_block(&block, &job->rows, first, end);
        if (target.arena_bytes)
            copy_with_bytes(job, &block, first);
        else
            for (uint32_t i = 0; i < block.count; i++)
                gm_column_set(&target, first + i, (gm_kind)block.kinds[i], block.words[i],
                              block.rowids[i]);
    }
}

/* Compares each value with the key that has its word. That is three dependent loads away, so each
 * is prefetched for the whole batch in turn. */
static void confirm(const gm_map_view *keys, const gm_row_block *block, uint64_t *slots) {
    const gm_column *column = &keys->column;
    uint32_t candidates[GM_CPU_BATCH + 1], n = 0;
    for (uint32_t i = 0; i < block->count; i++) {
        candidates[n] = i;
        n += slots[i] != GM_NONE;
    }
    for (uint32_t c = 0; c < n; c++)
        prefetch_word(keys->hashtable.values, slots[candidates[c]]);
    for (uint32_t c = 0; c < n; c++) {
        uint64_t row = gm_get(keys->hashtable.values, slots[candidates[c]]);
        __builtin_prefetch(column->words + row);
        __builtin_prefetch(column->kinds + row);
    }
    for (uint32_t c = 0; c < n; c++) {
        uint64_t row = gm_get(keys->hashtable.values, slots[candidates[c]]);
        uint64_t offset = gm_min(column->words[row], column->arena_bytes);
        __builtin_prefetch(column->arena + offset);
        __builtin_prefetch(column->arena + gm_min(offset + 23, column->arena_bytes));
    }
    for (uint32_t c = 0; c < n; c++)
        if (!gm_confirm(keys, gm_block_value(block, candidates[c]), slots[candidates[c]]))
            slots[candidates[c]] = GM_NONE;
}

GM_FN void find_block(const gm_hashtable hashtable, const gm_map_view *keys,
                      const gm_row_block *block, gm_lookups *batch) {
    const uint32_t count = block->count;
    if ((block->seen & GM_SEEN_KINDS) == GM_SEEN_INTEGER) {
        for (uint32_t i = 0; i < count; i++)
            gm_lookups_add(&hashtable, batch, i, block->words[i]);
        gm_lookups_finish(&hashtable, batch, count);
        return;
    }
    bool wanted[GM_CPU_BATCH];
    for (uint32_t i = 0; i < count; i++) {
        uint64_t word;
        wanted[i] = gm_probe_word(keys, gm_block_value(block, i), &word);
        gm_lookups_add(&hashtable, batch, i, wanted[i] ? word : 0);
    }
    gm_lookups_finish(&hashtable, batch, count);
    for (uint32_t i = 0; i < count; i++)
        batch->slots[i] |= wanted[i] ? 0 : GM_NONE;
}

static void probe(const gm_job job, uint64_t first, uint64_t end) {
    gm_row_block block;
    gm_lookups batch;
    gm_tally tally = {0};
    for (; first < end; first += block.count) {
        gm_read_block(&block, &job.rows, first, end);
        tally.seen |= block.seen;
        for (uint32_t i = 0; block.seen & GM_SEEN_NULL && i < block.count; i++)
            tally.nulls += block.kinds[i] == GM_NULL;
        if (!job.keys.window.span)
            GM_SPECIALISE(find_block, job.keys.hashtable, &job.keys, &block, &batch);
        else
            for (uint32_t i = 0; i < block.count; i++)
                batch.slots[i] =
                    gm_map_find(&job.keys, &job.keys.hashtable, gm_block_value(&block, i));
        if (!gm_only_integers(job.keys.column.seen))
            confirm(&job.keys, &block, batch.slots);
        for (uint32_t i = 0; i < block.count; i++)
            gm_answer_probe(&job, first + i, batch.slots[i], &tally);
    }
    gm_tally_publish(job.tally, tally);
}

static void job_range(void *context, uint64_t first, uint64_t end) {
    const gm_job *job = context;
    if (job->op == GM_PROBE)
        probe(*job, first, end);
    else if (job->op == GM_SURVEY)
        survey(*job, first, end);
    else
        copy(job, first, end);
}

const gm_kernels GM_FOR_ISA(gm_kernels) = {job_range, lookup_range, insert_range, erase_range,
                                           GM_FOR_ISA(gm_host_build)};

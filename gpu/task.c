/* Runs a task on a column, and turns a probe's answers into the part that the task wants. */
#include "internal.h"

gm_job gm_task_job(const gm_task *task) {
    if (task->want == GM_WANT_PIECE)
        return (gm_job){.op = GM_SURVEY, .rows.rule = task->rule, .pack = true};
    return (gm_job){
        .op = GM_PROBE, .rows.rule = task->rule, .keys = *task->keys, .visited = task->visited};
}

uint32_t gm_answer_bytes(const gm_task *task) {
    return task->want >= GM_WANT_PAIRS ? sizeof(gm_match) : task->want >= GM_WANT_MASK;
}

void gm_set_answers(const gm_task *task, gm_job *job, void *answers) {
    if (task->want >= GM_WANT_PAIRS)
        job->matches = answers;
    else if (task->want >= GM_WANT_MASK)
        job->found = answers;
}

/* Lists the entries of the rows that the task wants, and their matches. Both lists have room for
 * one more, which lets the loop write first and count after. */
static void pick(const gm_task *task, uint64_t first, const void *answers, gm_part *part,
                 uint64_t *picks) {
    const gm_match *matches = answers;
    const uint8_t *found = answers;
    uint64_t picked = 0;
    if (task->want < GM_WANT_PAIRS) {
        for (uint64_t i = 0, wanted = task->want == GM_WANT_HITS; i < part->rows; i++) {
            picks[picked] = first + i;
            picked += found[i] == wanted;
        }
        return;
    }
    for (uint64_t i = 0; i < part->rows; i++) {
        picks[picked] = first + i;
        part->matches[picked] = matches[i];
        picked += matches[i].count || task->want == GM_WANT_MATCHES;
    }
}

void gm_collect(const gm_task *task, const gm_queue *queue, gm_engine *engine, gm_rows rows,
                const void *answers, gm_part *part) {
    if (task->want == GM_WANT_MASK) {
        if ((part->found = gm_allocate(&part->heap, part->rows)))
            memcpy(part->found, answers, part->rows);
        return;
    }
    rows.count = task->want == GM_WANT_MATCHES  ? part->rows
                 : task->want == GM_WANT_MISSES ? part->rows - part->tally.hits
                                                : part->tally.hits;
    if (task->want == GM_WANT_TALLY || !rows.count)
        return;
    uint64_t *picks = gm_allocate(&part->heap, (rows.count + 1) * sizeof *picks);
    if (task->want >= GM_WANT_PAIRS)
        part->matches = gm_allocate(&part->heap, (rows.count + 1) * sizeof *part->matches);
    if (!gm_ok(engine))
        return;
    pick(task, rows.first, answers, part, picks);
    rows.picks = picks;
    rows.rule.compare = GM_AS_IS;
    /* The tally saw the values only after the comparison's affinity. */
    uint64_t kinds = rows.column.seen | part->tally.seen;
    if (kinds & GM_SEEN_ALTERED)
        kinds |= GM_SEEN_NUMBER | GM_SEEN_TEXT;
    part->column = engine->device == GM_CPU ? gm_gather_here(&part->heap, queue, &rows, kinds)
                                            : gm_gather(&part->heap, engine, rows);
    gm_release(&part->heap, picks);
}

void gm_select(const gm_task *task, const gm_column *shown, gm_part *part) {
    gm_engine *host = task->engine->host;
    const void *answers = part->matches ? (void *)part->matches : part->found;
    part->found = NULL;
    part->matches = NULL;
    if (gm_ok(host))
        gm_collect(task, &host->queue, host, (gm_rows){.column = *shown}, answers, part);
}

/* A count of plain integers needs only the map, which may then take them in any order. */
static bool only_counts_words(const gm_task *task, const gm_column *column) {
    return task->want == GM_WANT_TALLY && !task->visited && !task->keys->window.span &&
           !(column->seen & GM_SEEN_KINDS & ~GM_SEEN_INTEGER) &&
           gm_only_integers(task->keys->column.seen) && task->rule.store < GM_AS_REAL &&
           task->rule.compare < GM_AS_REAL;
}

void gm_run_column(const gm_task *task, gm_engine *engine, const gm_column *column,
                   const gm_column *shown, uint64_t first, uint64_t count, gm_part *part) {
    gm_engine *device = task->engine, *host = device->host;
    gm_scratch scratch = {.heap = {device}};
    gm_heap there = {device}, here = {host};
    *part = (gm_part){.rows = count, .heap = {host}};
    gm_job job = gm_task_job(task);
    job.rows.count = count;
    job.rows.first = first;
    job.rows.first_rowid = column->first_rowid + (column->rowids.data ? 0 : (int64_t)first);
    job.rows.column = engine == device ? *column : gm_column_duplicate(&there, engine, column);
    /* One allocation holds the tally and the answers, as a GPU's cost time. */
    uint64_t answer_bytes = count * gm_answer_bytes(task);
    if (!count || !(job.tally = gm_allocate(&there, sizeof *job.tally + answer_bytes)))
        goto done;
    void *answers = job.tally + 1;
    GM_INVOKE(&device->queue, fill, job.tally, 0, sizeof *job.tally);
    gm_set_answers(task, &job, answers);
    if (only_counts_words(task, column)) {
        gm_bulk call = {.op = GM_COUNT,
                        .count = count,
                        .total = &job.tally->hits,
                        .keys = {job.rows.column.words + first, true}};
        gm_hashtable_run(&device->queue, &job.keys.hashtable, &call, &scratch);
    } else {
        GM_INVOKE(&device->queue, job, &job);
    }
    gm_transfer(host, &part->tally, device, job.tally, sizeof part->tally);
    if (part->tally.seen & GM_SEEN_HARD)
        goto done;
    if (task->want == GM_WANT_PIECE) {
        part->column = gm_loader_fill(task->loader, &device->queue, job, &part->tally);
    } else if (answer_bytes) {
        if (device != host)
            answers = gm_duplicate(&here, device, answers, answer_bytes);
        gm_collect(task, &host->queue, engine, (gm_rows){.column = *shown, .first = first}, answers,
                   part);
    }
done:
    gm_wait(&device->queue);
    gm_heap_free(&scratch.heap);
    gm_heap_free(&there);
    gm_heap_free(&here);
}

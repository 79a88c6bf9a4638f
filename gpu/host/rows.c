/* The CPU's loops over rows. It takes a block of them through one step at a time. */
#include "conditions.h"
#include "copying.h"
#include "grouping.h"

/* The same as gm_sink_row does without slots, in loops that compilers can vectorise. */
static gm_totals sink_verdicts(const progress *rows, uint32_t count, uint8_t *restrict verdicts) {
    uint8_t own[GM_CPU_BATCH];
    uint32_t skipped = 0, accepted = 0;
    for (uint32_t i = 0; i < GM_CPU_BATCH; i++)
        own[i] = (uint8_t)gm_verdict_at(rows->next[i]);
    memset(own + count, GM_REJECTED, GM_CPU_BATCH - count);
    for (uint32_t i = 0; i < GM_CPU_BATCH; i += 8) {
        uint64_t eight = gm_load(own + i, 8);
        accepted += gm_count_ones(eight & GM_EACH_BYTE(GM_ACCEPTED));
        skipped += gm_count_ones(eight & GM_EACH_BYTE(GM_SKIPPED));
    }
    if (verdicts)
        memcpy(verdicts, own, count);
    return (gm_totals){.rows = count - skipped, .accepted = accepted};
}

static gm_totals sink_block(const gm_pass *pass, const gm_row_block *block, const progress *rows,
                            uint64_t first) {
    const gm_results results = pass->results;
    if (!gm_sink_uses_slots(&pass->plan))
        return sink_verdicts(rows, block->count,
                             results.verdicts ? results.verdicts + first : NULL);
    const gm_plan plan = pass->plan; /* a copy, which the compiler knows that no store changes */
    gm_totals totals = {0};
    for (uint32_t i = 0, count = block->count, problems = block->problems; i < count; i++) {
        /* A stand-in NULL can send a row the wrong way, and a mark cannot be taken back. */
        gm_outcome outcome = {.verdict = gm_verdict_at(rows->next[i]),
                              .slot = problems ? GM_NONE : rows->slots[i]};
        gm_sink_row(&plan, results, first + i, outcome, &totals);
    }
    return totals;
}

static void run(void *context, uint64_t first, uint64_t end) {
    const gm_pass *pass = context;
    gm_row_block block;
    block.long_blocks = 0;
    progress rows;
    tabulation tables;
    grouper groups;
    gm_totals totals = {0};
    assert(!pass->rows.selection.picks.data && !pass->rows.selection.order.data);
    memset(rows.bloom_rests, 0, sizeof rows.bloom_rests);
    tabulate(pass, &tables);
    if (pass->results.groups)
        start_grouping(&groups, pass);
    for (; first < end; first += block.count) {
        gm_read_block(&block, pass->results.groups ? rows_to_test(&groups) : &pass->rows, first,
                      end, false, tables.unread_fields);
        totals = gm_add_totals(totals, apply_conditions(pass, &tables, &block, first, &rows));
        totals = gm_add_totals(totals, sink_block(pass, &block, &rows, first));
        if (pass->results.groups && !block.problems)
            totals = gm_add_totals(totals, group_block(&groups, &block, &rows, first));
    }
    gm_publish_totals(pass->results.totals, totals);
}

const gm_row_kernels GM_FOR_ISA(gm_row_kernels) = {.run = run, .measure = measure, .store = store};

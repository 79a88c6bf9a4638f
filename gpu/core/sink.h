/* What a plan's sink does with one row, once the conditions have given their verdict. */
#ifndef GM_SINK_H
#define GM_SINK_H

#include "condition.h"
#include "group.h"

/* Where a pass leaves its results. An array has an element for each row, and is NULL unless the
 * sink asks for it. */
typedef struct gm_results {
    gm_totals *totals;
    gm_match *matches;
    uint8_t *verdicts;
    uint64_t *groups; /* a table of GM_GROUP_TABLE_BYTES instead */
} gm_results;

/* One run of a plan over one chunk. All that it points to is on the device. */
typedef struct gm_pass {
    gm_plan plan;
    gm_rows rows; /* with the plan's fields */
    gm_results results;
} gm_pass;

typedef struct gm_outcome {
    gm_verdict verdict;
    uint64_t slot; /* in the first map, or GM_NONE */
} gm_outcome;

/* How many times a row counts in its group. */
GM_FN uint64_t gm_weight_of(const gm_plan *plan, uint64_t slot) {
    return plan->grouping.weighted ? gm_match_at(&plan->maps[0], slot).count : 1;
}

/* Whether gm_sink_row does more than count a row and note its verdict. If not, the CPU does that
 * for a block of rows at once, and keeps no slots. */
GM_FN bool gm_sink_uses_slots(const gm_plan *plan) {
    return plan->sink == GM_MARKS || plan->sink == GM_MATCHES || plan->grouping.weighted;
}

/* Takes row i of the chunk. `totals` are the thread's own. For GM_GROUPS, the back end then adds an
 * accepted row to its group; and leaves it as accepted only if it is a group by itself. */
GM_FN void gm_sink_row(const gm_plan *plan, gm_results results, uint64_t i, gm_outcome outcome,
                       gm_totals *totals) {
    totals->rows += outcome.verdict != GM_SKIPPED;
    totals->accepted += outcome.verdict == GM_ACCEPTED;
    if (results.verdicts)
        results.verdicts[i] = (uint8_t)outcome.verdict;
    if (results.matches)
        results.matches[i] = gm_match_at(&plan->maps[0], outcome.slot);
    if (plan->sink == GM_MARKS && outcome.slot != GM_NONE)
        gm_atomic_set_bits(plan->marks + outcome.slot / 64, 1ULL << outcome.slot % 64);
}

#endif

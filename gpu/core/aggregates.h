/* What SQL's aggregates give, from the totals of a group. */
#ifndef GM_AGGREGATES_H
#define GM_AGGREGATES_H

#include "totals.h"

typedef enum gm_function {
    GM_COUNT_OF,
    GM_SUM_OF,
    GM_TOTAL_OF,
    GM_AVERAGE_OF,
    GM_MIN_OF,
    GM_MAX_OF,
    GM_FIRST_OF, /* as a column outside any aggregate has it */
} gm_function;

GM_FN gm_total_kind gm_total_kind_for(gm_function function) {
    return function == GM_COUNT_OF   ? GM_COUNT_TOTAL
           : function == GM_MIN_OF   ? GM_LEAST_TOTAL
           : function == GM_MAX_OF   ? GM_GREATEST_TOTAL
           : function == GM_FIRST_OF ? GM_FIRST_TOTAL
                                     : GM_SUM_TOTAL;
}

typedef struct gm_aggregate {
    uint8_t function;
    gm_total total;
    uint16_t rows_word; /* for a sum: the count of the rows that were given to it, NULLs and all */
} gm_aggregate;

/* SQLite's sum of integers fails if it overflows on the way, so that must hold in no order. */
GM_FN gm_value gm_sum_result(gm_aggregate a, const uint64_t *totals, uint64_t magnitudes,
                             uint32_t *seen) {
    const uint64_t *words = totals + a.total.word;
    const uint64_t count = totals[a.rows_word] - words[GM_SUM_NULLS];
    const uint64_t integers = a.total.limbs ? words[GM_SUM_INTEGERS] : count;
    if (count >= GM_MOST_SUMMED_ROWS ||
        (a.function == GM_SUM_OF && integers > 1 && (double)integers * (double)magnitudes > 0x1p62))
        *seen |= GM_SEEN_UNSURE;
    if (!count && a.function != GM_TOTAL_OF)
        return gm_null();
    if (a.function == GM_SUM_OF && integers == count)
        return gm_word_value(GM_INTEGER, words[GM_SUM_LOW] + (words[GM_SUM_HIGH] << 32));
    const double sum = gm_rounded_sum(words, a.total.limbs);
    return gm_real(a.function == GM_AVERAGE_OF ? sum / (double)count : sum);
}

/* Which of an integer and a real that are equal came first is not known. */
GM_FN gm_value gm_best_result(gm_total t, const uint64_t *words, gm_value best, uint32_t *seen) {
    for (uint32_t k = GM_BEST_INTEGER; k <= GM_BEST_REAL; k++) {
        if (!words[k])
            continue;
        const gm_value number =
            gm_best_number(t.kind, k == GM_BEST_REAL ? GM_REAL : GM_INTEGER, words[k]);
        const int order = gm_compare(number, best, GM_BINARY);
        if (!order)
            *seen |= GM_SEEN_UNSURE;
        if (best.kind == GM_NULL || (order < 0) == (t.kind == GM_LEAST_TOTAL))
            best = number;
    }
    return best;
}

/* It adds GM_SEEN_UNSURE if SQLite might give anything else. Any bytes are the arena's. */
GM_FN gm_value gm_aggregate_result(const gm_group_table *groups, uint32_t group, gm_aggregate a,
                                   uint64_t magnitudes, uint32_t *seen) {
    const uint64_t *totals = gm_totals_of(groups, group), *words = totals + a.total.word;
    if (a.total.kind == GM_COUNT_TOTAL)
        return gm_word_value(GM_INTEGER, *words);
    if (a.total.kind == GM_SUM_TOTAL)
        return gm_sum_result(a, totals, magnitudes, seen);
    const uint64_t place = words[gm_kept_word(a.total)];
    const gm_value kept =
        place ? gm_kept_value((const gm_kept *)(groups->arena + place)) : gm_null();
    return a.total.kind == GM_FIRST_TOTAL ? kept : gm_best_result(a.total, words, kept, seen);
}

#endif

/* Takes a block of rows through a plan's conditions, one condition at a time. */
#ifndef GM_HOST_CONDITIONS_H
#define GM_HOST_CONDITIONS_H

#include "memberships.h"

/* `test` is a constant at each call, so that each has a loop of its own. */
GM_FN void apply_each(const gm_test test, const gm_column constants, gm_condition c,
                      gm_row_block *block, const row_list *list, uint8_t *next) {
    c.test = test;
    for (uint32_t k = 0, count = list->count, stride = block->stride; k < count; k++)
        next[list->rows[k]] =
            gm_apply_test(&constants, c, gm_block_row(block, stride, 0, list->rows[k]));
}

/* The commonest tests, where the values are all of the constant's `kind`, which is a constant at
 * each call. There is no branch on the answer, as which rows pass can seldom be predicted. */
GM_FN void compare_with_constant(gm_condition c, gm_row values, gm_value constant,
                                 const gm_kind kind, const row_list *list, uint8_t *next) {
    uint8_t targets[3];
    for (int order = -1; order <= 1; order++)
        targets[order + 1] = gm_is_in_order(order, c.flags) ? c.if_true : c.if_false;
    constant.kind = kind;
    for (uint32_t k = 0, count = list->count; k < count; k++) {
        gm_value value = gm_block_value(values, list->rows[k]);
        value.kind = kind;
        next[list->rows[k]] = targets[gm_compare(value, constant, GM_BINARY) + 1];
    }
}

/* The first 8 bytes of some text, as a number that orders as they do. */
GM_FN uint64_t leading_word(gm_value text, bool is_padded) {
    return gm_swap_bytes(is_padded   ? gm_padded_word(text, 0)
                         : text.size ? gm_load(text.bytes, (uint32_t)gm_min(text.size, 8))
                                     : 0);
}

#ifdef __AVX2__
/* As leading_word for bytes that have been loaded, of which so many bits are the text's. The sign
 * is flipped, as lanes compare as signed. */
GM_FN __m256i leading_lanes(__m256i words, __m256i bits) {
    return (gm_swap_lane_bytes(words) & ~_mm256_srlv_epi64(gm_each_lane(UINT64_MAX), bits)) ^
           gm_each_lane(GM_SIGN_BIT);
}

/* How the first 16 bytes of each of the first rows of some padded text order against a constant's,
 * GM_LANES at a time. Returns how many rows it has done. */
GM_FN uint32_t order_in_lanes(gm_row texts, uint32_t count, gm_value constant, uint8_t if_less,
                              uint8_t if_greater, uint8_t *restrict next,
                              uint8_t *restrict is_tied) {
    const uint64_t second = constant.size > 8 ? gm_word_at(constant, 8, constant.size) : 0;
    const __m256i its_first = gm_each_lane(leading_word(constant, false) ^ GM_SIGN_BIT);
    const __m256i its_second = gm_each_lane(gm_swap_bytes(second) ^ GM_SIGN_BIT);
    uint32_t i = 0;
    for (; i + GM_LANES <= count; i += GM_LANES) {
        const uint8_t *at[GM_LANES];
        memcpy(at, texts.words + i, sizeof at);
        const gm_word_pairs own = gm_first_pairs(at);
        const __m256i size = gm_widened_at(texts.sizes + i), eight = gm_each_lane(8);
        const __m256i rest = _mm256_max_epu32(size, eight) - eight;
        const __m256i own_first = leading_lanes(own.low, _mm256_slli_epi64(size, 3));
        const __m256i own_second = leading_lanes(own.high, _mm256_slli_epi64(rest, 3));
        const __m256i starts_alike = _mm256_cmpeq_epi64(its_first, own_first);
        uint32_t less = gm_lane_flags(_mm256_cmpgt_epi64(its_first, own_first) |
                                      (starts_alike & _mm256_cmpgt_epi64(its_second, own_second)));
        uint32_t tied = gm_lane_flags(starts_alike & _mm256_cmpeq_epi64(its_second, own_second));
        uint32_t targets = (uint32_t)GM_EACH_BYTE(if_greater) ^ less * (if_greater ^ if_less);
        memcpy(next + i, &targets, GM_LANES);
        memcpy(is_tied + i, &tied, GM_LANES);
    }
    return i;
}
#endif

/* As compare_with_constant for text, which its first bytes mostly settle. The rest are compared
 * afterwards. `is_padded` is a constant at each call. */
GM_FN void compare_with_text(gm_condition c, gm_row values, const bool is_padded, gm_value constant,
                             const row_list *list, uint8_t *restrict next) {
    const uint8_t if_less = c.flags & GM_LESS ? c.if_true : c.if_false;
    const uint8_t if_greater = c.flags & GM_GREATER ? c.if_true : c.if_false;
    const uint64_t word = leading_word(constant, false);
    const uint32_t count = list->count;
    const bool is_whole = is_padded && count && list->rows[count - 1] == count - 1;
    uint8_t is_tied[GM_CPU_BATCH] = {0};
    uint32_t k = 0;
#ifdef __AVX2__
    if (is_whole)
        k = order_in_lanes(values, count, constant, if_less, if_greater, next, is_tied);
#endif
    for (; k < count; k++) {
        uint64_t own = leading_word(gm_block_value(values, list->rows[k]), is_padded);
        next[list->rows[k]] = if_greater ^ ((if_greater ^ if_less) & (0U - (own < word)));
        is_tied[k] = own == word;
    }
    row_list tied;
    list_places(is_tied, count, true, &tied);
    for (k = 0; !is_whole && k < tied.count; k++)
        tied.rows[k] = list->rows[tied.rows[k]];
    compare_with_constant(c, values, constant, GM_TEXT, &tied, next);
}

static void apply_test(const gm_plan *plan, gm_condition c, gm_row_block *block,
                       const row_list *list, uint8_t *next) {
    bool has_constant = c.test == GM_COMPARE && c.other_field == GM_NO_FIELD;
    gm_value constant = has_constant ? gm_column_value(&plan->constants, c.first) : (gm_value){0};
    gm_kind kind =
        has_constant && block->seen[c.field] == 1U << constant.kind ? constant.kind : GM_NULL;
    gm_row values = gm_block_row(block, block->stride, has_constant ? c.field : 0, 0);
    if (kind == GM_INTEGER)
        compare_with_constant(c, values, constant, GM_INTEGER, list, next);
    else if (kind == GM_TEXT && c.collation == GM_BINARY && block->is_padded)
        compare_with_text(c, values, true, constant, list, next);
    else if (kind == GM_TEXT && c.collation == GM_BINARY)
        compare_with_text(c, values, false, constant, list, next);
    else if (c.test == GM_COMPARE)
        apply_each(GM_COMPARE, plan->constants, c, block, list, next);
    else
        apply_each(c.test, plan->constants, c, block, list, next);
}

/* ---- Conditions on a column with codes, which are worked out once for each code ---- */

enum { MAX_TABULATED = 8 };

typedef struct tabulation {
    const uint8_t *targets[GM_MAX_CONDITIONS]; /* for each code; or NULL */
    uint32_t unread_fields;                    /* a bit for each that no other condition tests */
    uint8_t memory[MAX_TABULATED][GM_MAX_CODES];
} tabulation;

/* False if some value needs SQLite's help. */
static bool tabulate_one(const gm_pass *pass, gm_condition c, uint8_t *targets) {
    for (uint32_t code = 0; code < pass->rows.columns[c.field].code_count; code++)
        if (!(targets[code] = gm_apply_to_code(&pass->plan, &pass->rows, c, code)))
            return false;
    return true;
}

static void tabulate(const gm_pass *pass, tabulation *t) {
    uint32_t used = 0, read = 0;
    memset(t->targets, 0, sizeof t->targets);
    for (uint32_t i = 0; i < pass->plan.condition_count; i++) {
        gm_condition c = pass->plan.conditions[i];
        bool has_codes = gm_tests_only_a_code(&pass->rows, c);
        t->targets[i] = has_codes && used < MAX_TABULATED && tabulate_one(pass, c, t->memory[used])
                            ? t->memory[used++]
                            : NULL;
        read |= t->targets[i] ? 0 : gm_fields_tested_by(&pass->plan, c);
    }
    t->unread_fields = ~read;
}

static void apply_table(const uint8_t *targets, const uint16_t *codes, const row_list *list,
                        uint32_t count, uint8_t *next) {
    if (list->count == count && count == GM_CPU_BATCH) {
        GM_UNROLL(8)
        for (uint32_t i = 0; i < GM_CPU_BATCH; i++)
            next[i] = targets[codes[i]];
        return;
    }
    for (uint32_t k = 0, listed = list->count; k < listed; k++)
        next[list->rows[k]] = targets[codes[list->rows[k]]];
}

/* ---- All the conditions ---- */

/* The block starts at row `first` of the pass. */
static gm_totals apply_conditions(const gm_pass *pass, const tabulation *tables,
                                  gm_row_block *block, uint64_t first, progress *rows) {
    const gm_plan *plan = &pass->plan;
    gm_totals totals = {.seen = block->problems};
    row_list list = {0};
    memset(rows->next, 0, sizeof rows->next);
    if (gm_sink_uses_slots(plan))
        memset(rows->slots, 0xFF, block->count * sizeof *rows->slots);
    for (uint32_t number = 0; number < plan->condition_count; number++) {
        gm_condition c = plan->conditions[number];
        list_places(rows->next, block->count, (uint8_t)number, &list);
        if (tables->targets[number])
            apply_table(tables->targets[number],
                        pass->rows.columns[c.field].codes + pass->rows.selection.first + first,
                        &list, block->count, rows->next);
        else if (c.test == GM_IN_MAP)
            totals = gm_add_totals(totals, apply_membership(plan, c, block, &list, rows));
        else
            apply_test(plan, c, block, &list, rows->next);
    }
    return totals;
}

#endif

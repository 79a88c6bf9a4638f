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

/* How each of the first rows of some padded text orders against a leading word, GM_LANES at a time.
 * Returns how many rows it has done. */
GM_FN uint32_t order_in_lanes(gm_row texts, uint32_t count, uint64_t word, uint8_t if_less,
                              uint8_t if_greater, uint8_t *restrict next, bool *restrict is_tied) {
    uint32_t i = 0;
#ifdef __AVX2__
    const __m256i signed_word = gm_each_lane(word ^ GM_SIGN_BIT);
    for (; i + GM_LANES <= count; i += GM_LANES) {
        __m256i bits = _mm256_slli_epi64(gm_widened_at(texts.sizes + i), 3);
        __m256i own = gm_swap_lane_bytes(gm_first_words(texts.words + i));
        own =
            (own & ~_mm256_srlv_epi64(gm_each_lane(UINT64_MAX), bits)) ^ gm_each_lane(GM_SIGN_BIT);
        uint32_t less = gm_lane_flags(_mm256_cmpgt_epi64(signed_word, own));
        uint32_t tied = gm_lane_flags(_mm256_cmpeq_epi64(signed_word, own));
        uint32_t targets = (uint32_t)GM_EACH_BYTE(if_greater) ^ less * (if_greater ^ if_less);
        memcpy(next + i, &targets, GM_LANES);
        memcpy(is_tied + i, &tied, GM_LANES);
    }
#else
    (void)texts, (void)count, (void)word, (void)if_less, (void)if_greater, (void)next,
        (void)is_tied;
#endif
    return i;
}

/* Likewise for text, which its first bytes mostly settle. The rest are compared afterwards.
 * `is_padded` is a constant at each call. */
GM_FN void compare_with_text(gm_condition c, gm_row values, const bool is_padded, gm_value constant,
                             const row_list *list, uint8_t *restrict next) {
    const uint8_t if_less = c.flags & GM_LESS ? c.if_true : c.if_false;
    const uint8_t if_greater = c.flags & GM_GREATER ? c.if_true : c.if_false;
    const uint64_t word = leading_word(constant, false);
    row_list tied;
    bool is_tied[GM_CPU_BATCH];
    uint32_t count = list->count, ties = 0;
    bool is_whole = is_padded && count && list->rows[count - 1] == count - 1;
    for (uint32_t k =
             is_whole ? order_in_lanes(values, count, word, if_less, if_greater, next, is_tied) : 0;
         k < count; k++) {
        uint64_t own = leading_word(gm_block_value(values, list->rows[k]), is_padded);
        next[list->rows[k]] = if_greater ^ ((if_greater ^ if_less) & (0U - (own < word)));
        is_tied[k] = own == word;
    }
    for (const bool *at = is_tied; (at = memchr(at, true, is_tied + count - at)); at++)
        tied.rows[ties++] = list->rows[at - is_tied];
    tied.count = ties;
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

/* A bit for each of 64 bytes that is `byte`. */
GM_FN uint64_t bytes_equal_to(const uint8_t *bytes, uint8_t byte) {
    uint64_t bits = 0;
#ifdef __AVX2__
    for (int at = 0; at < 64; at += 32)
        bits |=
            (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(
                _mm256_loadu_si256((const __m256i *)(bytes + at)), _mm256_set1_epi8((char)byte)))
            << at;
#else
    for (int at = 0; at < 64; at += 8) {
        uint64_t x = gm_load(bytes + at, 8) ^ GM_EACH_BYTE(byte);
        uint64_t zeros =
            ~(((x & GM_EACH_BYTE(0x7F)) + GM_EACH_BYTE(0x7F)) | x) & GM_EACH_BYTE(0x80);
        bits |= zeros * 0x0002040810204081ULL >> 56 << at;
    }
#endif
    return bits;
}

/* The rows whose next condition is this one. */
static void list_rows(const progress *rows, uint32_t count, uint32_t number, row_list *list) {
    uint32_t listed = 0;
    for (uint32_t first = 0; first < count; first += 64) {
        uint64_t bits = bytes_equal_to(rows->next + first, (uint8_t)number);
        if (count - first < 64)
            bits &= (1ULL << (count - first)) - 1;
        uint16_t *to = list->rows + listed;
        listed += gm_count_ones(bits);
        if (bits == UINT64_MAX) {
            for (int i = 0; i < 64; i++)
                to[i] = (uint16_t)(first + i);
            continue;
        }
        /* Eight at a time, whether or not there are so many, makes the loop's end predictable. */
        for (; bits; to += 8) {
            GM_UNROLL(8)
            for (int i = 0; i < 8; i++) {
                to[i] = (uint16_t)(first + __builtin_ctzll(bits | 1ULL << 63));
                bits &= bits - 1;
            }
        }
    }
    list->count = listed;
}

/* The block starts at row `first` of the pass. */
static gm_totals apply_conditions(const gm_pass *pass, const tabulation *tables,
                                  gm_row_block *block, uint64_t first, progress *rows) {
    const gm_plan *plan = &pass->plan;
    gm_totals totals = {.seen = block->problems};
    row_list list = {0};
    memset(rows->next, 0, sizeof rows->next);
    if (uses_slots(plan))
        memset(rows->slots, 0xFF, block->count * sizeof *rows->slots);
    for (uint32_t number = 0; number < plan->condition_count; number++) {
        gm_condition c = plan->conditions[number];
        list_rows(rows, block->count, number, &list);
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

/*
 * The CPU's loop for each scalar operation. Most tiles have one kind of value in each operand. So
 * an operation on numbers is compiled again for each pair of kinds, which leaves a loop with no
 * branch.
 */
#include "tile.h"

/* An operation's fields. Those for operands that it does not have are its first's. */
typedef struct fields {
    gm_row a, b, c, result;
    uint32_t count;
} fields;

typedef gm_value scalar(gm_context *x, gm_value a, gm_value b, gm_value c);

/* All the arguments after `f` are constants at each call. It returns the results' kinds. */
GM_FN uint32_t apply_to_any(gm_context *shared, const fields f, scalar *const operation) {
    gm_context x = *shared;
    uint32_t seen = 0;
    for (uint32_t i = 0; i < f.count && !x.has_declined; i++) {
        const gm_value value =
            operation(&x, gm_sheet_value(f.a, i), gm_sheet_value(f.b, i), gm_sheet_value(f.c, i));
        gm_row_set(f.result, i, value);
        seen |= 1U << value.kind;
    }
    *shared = x;
    return seen;
}

/* This one gives only words, and returns 0 unless they are all numbers of the first one's kind. */
GM_FN uint32_t apply_to_numbers(const gm_context *shared, const fields f, scalar *const operation,
                                const gm_kind of_a, const gm_kind of_b) {
    gm_context x = *shared;
    uint64_t *restrict words = f.result.words;
    uint64_t any = 0, all = UINT64_MAX;
    for (size_t i = 0; i < f.count; i++) {
        const gm_value value = operation(&x, gm_word_value(of_a, f.a.words[i]),
                                         gm_word_value(of_b, f.b.words[i]), gm_null());
        words[i] = value.word;
        any |= value.kind;
        all &= value.kind;
    }
    return any == all && !x.has_declined && (any == GM_INTEGER || any == GM_REAL) ? 1U << any : 0;
}

/* The one kind that a field has, if that is a number; or else GM_NULL. */
static gm_kind number_kind(uint32_t seen) {
    return seen == GM_SEEN_INTEGER ? GM_INTEGER : seen == 1U << GM_REAL ? GM_REAL : GM_NULL;
}

GM_FN uint32_t apply_by_kinds(gm_context *x, const fields f, scalar *const operation,
                              const uint32_t arity, gm_kind of_a, gm_kind of_b) {
    uint32_t seen = 0;
    if (arity < 3 && of_a == GM_INTEGER && (arity < 2 || of_b == GM_INTEGER))
        seen = apply_to_numbers(x, f, operation, GM_INTEGER, GM_INTEGER);
    else if (arity < 3 && of_a == GM_REAL && (arity < 2 || of_b == GM_REAL))
        seen = apply_to_numbers(x, f, operation, GM_REAL, GM_REAL);
    else if (arity == 2 && of_a == GM_INTEGER && of_b == GM_REAL)
        seen = apply_to_numbers(x, f, operation, GM_INTEGER, GM_REAL);
    else if (arity == 2 && of_a == GM_REAL && of_b == GM_INTEGER)
        seen = apply_to_numbers(x, f, operation, GM_REAL, GM_INTEGER);
    if (!seen)
        return apply_to_any(x, f, operation);
    memset(f.result.kinds, __builtin_ctz(seen), f.count);
    return seen;
}

typedef uint32_t loop(gm_context *x, const fields *f, gm_kind of_a, gm_kind of_b);

#define LOOP_ON_NUMBERS(name, arity)                                                               \
    static uint32_t apply_##name(gm_context *x, const fields *f, gm_kind of_a, gm_kind of_b) {     \
        return apply_by_kinds(x, *f, gm_##name, arity, of_a, of_b);                                \
    }
#define LOOP_ON_TEXT(name, arity)                                                                  \
    static uint32_t apply_##name(gm_context *x, const fields *f, gm_kind of_a, gm_kind of_b) {     \
        return (void)of_a, (void)of_b, apply_to_any(x, *f, gm_##name);                             \
    }
GM_ON_NUMBERS(LOOP_ON_NUMBERS)
GM_ON_TEXT(LOOP_ON_TEXT)

/* Takes the rows one at a time, for those that need more room or SQLite's help. */
static uint32_t apply_with_help(gm_tile *tile, const gm_operation *op, const uint32_t *operands,
                                gm_row results) {
    gm_context *x = &tile->context;
    uint32_t seen = 0;
    x->has_declined = false;
    for (uint32_t i = 0; i < tile->sheet.count && !x->has_declined; i++) {
        gm_value values[GM_MAX_OPERANDS];
        for (uint32_t k = 0; k < op->count; k++)
            values[k] = gm_sheet_value(gm_field_of(&tile->sheet, operands[k]), i);
        const gm_value value =
            gm_evaluate_fully(&tile->queue, &tile->texts, tile->pass->helper, x, op, values);
        gm_row_set(results, i, value);
        seen |= 1U << value.kind;
    }
    if (x->has_declined) {
        tile->tally.seen |= gm_seen_if_declined(op);
        tile->sheet.count = 0;
    }
    return seen;
}

/* ---- Text against a constant, which is the commonest filter ---- */

/* The first 16 bytes of some text, as two numbers that order as they do. */
GM_FN gm_key leading_words(gm_value text) {
    return (gm_key){gm_swap_bytes(gm_padded_word(text, 0)), gm_swap_bytes(gm_padded_word(text, 8))};
}

#ifdef __AVX2__
/* The same for bytes that have been loaded, of which so many bits are the text's. The sign is
 * flipped, as lanes compare as signed. */
GM_FN __m256i leading_lanes(__m256i words, __m256i bits) {
    return (gm_swap_lane_bytes(words) & ~_mm256_srlv_epi64(gm_each_lane(UINT64_MAX), bits)) ^
           gm_each_lane(GM_SIGN_BIT);
}

/* Does as many rows as it can GM_LANES at a time, and returns how many. Where the first 16 bytes
 * tie, the shorter text is the less; unless both are longer, which sets `is_unsettled`. */
GM_FN uint32_t compare_in_lanes(const fields f, gm_value constant, uint32_t flags,
                                bool *is_unsettled) {
    const gm_key its = leading_words(constant);
    const __m256i its_first = gm_each_lane(its.low ^ GM_SIGN_BIT),
                  its_second = gm_each_lane(its.high ^ GM_SIGN_BIT),
                  its_size = gm_each_lane(constant.size), eight = gm_each_lane(8);
    __m256i any_tied = {0};
    uint32_t i = 0;
    for (; i + GM_LANES <= f.count; i += GM_LANES) {
        const uint8_t *at[GM_LANES];
        memcpy(at, f.a.words + i, sizeof at);
        const gm_word_pairs own = gm_first_pairs(at);
        const __m256i size = gm_widened_at(f.a.sizes + i);
        const __m256i first = leading_lanes(own.low, _mm256_slli_epi64(size, 3));
        const __m256i second =
            leading_lanes(own.high, _mm256_slli_epi64(_mm256_max_epu32(size, eight) - eight, 3));
        const __m256i starts_alike = _mm256_cmpeq_epi64(its_first, first);
        const __m256i tied = starts_alike & _mm256_cmpeq_epi64(its_second, second);
        const __m256i less = _mm256_cmpgt_epi64(its_first, first) |
                             (starts_alike & _mm256_cmpgt_epi64(its_second, second)) |
                             (tied & _mm256_cmpgt_epi64(its_size, size));
        const __m256i equal = tied & _mm256_cmpeq_epi64(its_size, size);
        any_tied |= tied;
        gm_store_lanes(
            f.result.words + i,
            _mm256_srlv_epi64(gm_each_lane(flags), gm_each_lane(2) + less + less + equal) &
                gm_each_lane(1));
    }
    *is_unsettled = constant.size > 16 && gm_lane_bits(any_tied);
    return i;
}
#else
#define compare_in_lanes(...) 0
#endif

static void compare_with_text(const fields f, gm_value constant, uint32_t flags) {
    const gm_key its = leading_words(constant);
    bool is_unsettled = false;
    const uint32_t done = compare_in_lanes(f, constant, flags, &is_unsettled);
    for (uint32_t i = is_unsettled ? 0 : done; i < f.count; i++) {
        const gm_value text = gm_value_of_kind(f.a, i, GM_TEXT);
        const gm_key own = leading_words(text);
        const int order = own.low != its.low     ? GM_ORDER_OF(own.low, its.low)
                          : own.high != its.high ? GM_ORDER_OF(own.high, its.high)
                                                 : gm_compare_bytes(text, constant, GM_BINARY);
        f.result.words[i] = gm_is_in_order(order, flags).word;
    }
}

/* ---- Any operation ---- */

static void copy_field(gm_sheet *sheet, uint32_t to_field, uint32_t from_field) {
    const gm_row to = gm_field_of(sheet, to_field), from = gm_field_of(sheet, from_field);
    memcpy(to.words, from.words, sheet->count * sizeof *to.words);
    memcpy(to.kinds, from.kinds, sheet->count);
    if (!gm_only_numbers(sheet->seen[to_field] = sheet->seen[from_field]))
        memcpy(to.sizes, from.sizes, sheet->count * sizeof *to.sizes);
}

static void pass_on_nulls(gm_sheet *sheet, uint32_t operand, uint32_t result) {
    const uint8_t *restrict kinds = gm_field_of(sheet, operand).kinds;
    const gm_row results = gm_field_of(sheet, result);
    for (uint32_t i = 0, count = sheet->count; i < count; i++) {
        results.words[i] &= 0 - (uint64_t)(kinds[i] != GM_NULL);
        results.kinds[i] = kinds[i] == GM_NULL ? GM_NULL : GM_INTEGER;
    }
    sheet->seen[result] |= GM_SEEN_NULL;
}

/* A REAL column stores its whole numbers as integers, in no order that a branch could predict. */
static void make_reals(gm_sheet *sheet, uint32_t field) {
    const gm_row values = gm_field_of(sheet, field);
    const uint32_t count = sheet->count;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t word = values.words[i],
                       is_integer = 0 - (uint64_t)(values.kinds[i] == GM_INTEGER);
        values.words[i] = word ^ ((word ^ gm_real((double)(int64_t)word).word) & is_integer);
    }
    for (uint32_t i = 0; i < count; i++)
        values.kinds[i] = values.kinds[i] == GM_INTEGER ? GM_REAL : values.kinds[i];
    sheet->seen[field] = (sheet->seen[field] & ~GM_SEEN_INTEGER) | 1U << GM_REAL;
}

/* Says whether it has done an operation by some quicker way than its own loop. */
static bool take_shortcut(gm_tile *tile, const gm_operation *op, uint32_t result) {
    gm_sheet *sheet = &tile->sheet;
    const uint32_t a = op->operands[0];
    if (op->code == GM_OP_apply_affinity && a < GM_MAX_REGISTERS) {
        const bool has_work = sheet->seen[a] & ~gm_kinds_kept_by(op->flags);
        if (has_work && op->flags != GM_WHOLE_AS_REAL)
            return false;
        if (a != result)
            copy_field(sheet, result, a);
        if (has_work)
            make_reals(sheet, result);
        return true;
    }
    const gm_value *constant = gm_constant_at(tile, op->operands[1]);
    if (op->code != GM_OP_comparison || op->collation != GM_BINARY || a >= GM_MAX_REGISTERS ||
        !constant || constant->kind != GM_TEXT || !gm_pad_nulls(sheet, a, 0, sheet->count))
        return false;
    compare_with_text((fields){.a = gm_field_of(sheet, a),
                               .result = gm_field_of(sheet, result),
                               .count = sheet->count},
                      *constant, op->flags);
    gm_set_kinds(sheet, result, GM_INTEGER);
    if (sheet->seen[a] & GM_SEEN_NULL)
        pass_on_nulls(sheet, a, result);
    return true;
}

/* An operation that declines is begun again, so one that works in place goes by way of a spare. */
void GM_FOR_ISA(gm_apply_scalar)(gm_tile *tile, const gm_operation *op, uint32_t result) {
#define LOOP_ENTRY(name, arity) [GM_OP_##name] = apply_##name,
    static loop *const loops[GM_ASK_SQLITE + 1] = {GM_SCALARS(LOOP_ENTRY)};
    gm_sheet *sheet = &tile->sheet;
    gm_context *x = &tile->context;
    if (take_shortcut(tile, op, result))
        return;
    uint32_t operands[GM_MAX_OPERANDS] = {0};
    for (uint32_t k = 0; k < op->count; k++)
        operands[k] = gm_operand_field(tile, op, k);
    const bool is_in_place = op->count && operands[0] == result;
    const uint32_t spare = tile->pass->program.registers + GM_SPARE_FIELDS - 1;
    const uint32_t second = operands[op->count > 1], third = operands[op->count > 2 ? 2 : 0];
    const fields f = {gm_field_of(sheet, operands[0]), gm_field_of(sheet, second),
                      gm_field_of(sheet, third), gm_field_of(sheet, is_in_place ? spare : result),
                      sheet->count};
    gm_begin_operation(x, op);
    x->has_declined = !loops[op->code];
    uint32_t seen = x->has_declined ? 0
                                    : loops[op->code](x, &f, number_kind(sheet->seen[operands[0]]),
                                                      number_kind(sheet->seen[second]));
    if (x->has_declined)
        seen = apply_with_help(tile, op, operands, f.result);
    sheet->seen[is_in_place ? spare : result] = seen;
    if (is_in_place)
        copy_field(sheet, result, spare);
}

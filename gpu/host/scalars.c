/*
 * The CPU's loop for each scalar operation. Most tiles have one kind of value in each operand. So
 * an operation on numbers is compiled again for each pair of kinds, which leaves a loop with no
 * branch.
 */
#include "comparing.h"
#include "screening.h"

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

/* ---- Any operation ---- */

static void copy_field(gm_sheet *sheet, uint32_t to_field, uint32_t from_field) {
    const gm_row to = gm_field_of(sheet, to_field), from = gm_field_of(sheet, from_field);
    memcpy(to.words, from.words, sheet->count * sizeof *to.words);
    memcpy(to.kinds, from.kinds, sheet->count);
    if (!gm_only_numbers(sheet->seen[to_field] = sheet->seen[from_field]))
        memcpy(to.sizes, from.sizes, sheet->count * sizeof *to.sizes);
}

static void pass_on_nulls(gm_sheet *sheet, uint32_t operand, uint32_t result) {
    if (!(sheet->seen[operand] & GM_SEEN_NULL))
        return;
    const uint8_t *restrict kinds = gm_field_of(sheet, operand).kinds;
    const gm_row results = gm_field_of(sheet, result);
    for (uint32_t i = 0, count = sheet->count; i < count; i++) {
        results.words[i] &= 0 - (uint64_t)(kinds[i] != GM_NULL);
        results.kinds[i] = kinds[i] == GM_NULL ? GM_NULL : results.kinds[i];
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

/* As gm_if_else, with no branch on the test. */
static void choose(gm_tile *tile, const gm_operation *op, uint32_t result) {
    gm_sheet *sheet = &tile->sheet;
    const uint32_t count = sheet->count;
    const uint64_t *tests = gm_field_of(sheet, gm_operand_field(tile, op, 0)).words;
    const gm_row b = gm_field_of(sheet, gm_operand_field(tile, op, 1)),
                 c = gm_field_of(sheet, gm_operand_field(tile, op, 2));
    uint64_t *restrict words = gm_field_of(sheet, result).words;
    uint32_t *restrict sizes = gm_field_of(sheet, result).sizes;
    uint8_t *restrict kinds = gm_field_of(sheet, result).kinds;
    for (size_t i = 0; i < count; i++)
        words[i] = c.words[i] ^ ((b.words[i] ^ c.words[i]) & (0 - (uint64_t)(tests[i] != 0)));
    for (size_t i = 0; i < count; i++)
        kinds[i] = c.kinds[i] ^ ((b.kinds[i] ^ c.kinds[i]) & (0 - (tests[i] != 0)));
    if (!gm_only_numbers(sheet->seen[result] = gm_kinds_among(kinds, count)))
        for (size_t i = 0; i < count; i++)
            sizes[i] = c.sizes[i] ^ ((b.sizes[i] ^ c.sizes[i]) & (0 - (uint32_t)(tests[i] != 0)));
}

static bool is_binary_text(gm_tile *tile, const gm_operation *op, uint32_t k) {
    const gm_value *constant = gm_constant_at(tile, op->operands[k]);
    return op->collation == GM_BINARY &&
           (constant ? constant->kind == GM_TEXT
                     : gm_pad_nulls(&tile->sheet, op->operands[k], 0, tile->sheet.count));
}

/* Says whether it has done a comparison or an IN that comparing.h has a loop for. */
static bool compare_quickly(gm_tile *tile, const gm_operation *op, uint32_t result) {
    gm_sheet *sheet = &tile->sheet;
    const uint32_t a = op->operands[0], b = op->operands[op->count > 1];
    const fields f = {.a = gm_field_of(sheet, a),
                      .b = gm_field_of(sheet, b < GM_MAX_REGISTERS ? b : a),
                      .result = gm_field_of(sheet, result),
                      .count = sheet->count};
    const bool has_short_list =
        op->code == GM_OP_in_list && op->size <= GM_SHORT_LIST && op->list->kind != GM_NULL;
    if (op->code == GM_OP_comparison && is_binary_text(tile, op, 1) && is_binary_text(tile, op, 0))
        compare_texts(f, gm_constant_at(tile, b), op->flags);
    else if (has_short_list && is_binary_text(tile, op, 0))
        find_texts_in_list(f, op->list, op->size);
    else if (has_short_list && gm_only_integers(sheet->seen[a]))
        find_integers_in_list(f, op->list, op->size);
    else
        return false;
    gm_set_kinds(sheet, result, GM_INTEGER);
    pass_on_nulls(sheet, a, result);
    if (b != a && b < GM_MAX_REGISTERS)
        pass_on_nulls(sheet, b, result);
    return true;
}

/* Likewise a pattern that screening.h can help with. */
static bool match_quickly(gm_tile *tile, const gm_operation *op, uint32_t result) {
    gm_sheet *sheet = &tile->sheet;
    const uint32_t a = op->operands[0], count = sheet->count;
    const gm_value *pattern = gm_constant_at(tile, op->operands[1]),
                   *escape = gm_constant_at(tile, op->operands[2]);
    const bool is_like = op->flags & GM_IS_LIKE;
    if (a >= GM_MAX_REGISTERS || !pattern || !escape)
        return false;
    const gm_value literal = longest_literal(*pattern, is_like, escape->word);
    if (literal.size < 2 || !gm_pad_nulls(sheet, a, 0, count))
        return false;
    const gm_row texts = gm_field_of(sheet, a);
    uint64_t *restrict matches = gm_field_of(sheet, result).words;
    for (uint32_t i = 0; i < count; i++) {
        const gm_value text = gm_value_of_kind(texts, i, GM_TEXT);
        matches[i] = may_contain(text, literal) &&
                     gm_matches(text, *pattern, is_like, (uint32_t)escape->word);
    }
    gm_set_kinds(sheet, result, GM_INTEGER);
    pass_on_nulls(sheet, a, result);
    return true;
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
    if (op->code == GM_OP_if_else)
        choose(tile, op, result);
    if (op->code == GM_OP_match_plain_pattern)
        return match_quickly(tile, op, result);
    return op->code == GM_OP_if_else || (a < GM_MAX_REGISTERS && compare_quickly(tile, op, result));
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

/* What a plan's conditions say of one row. The values have already had their affinities. */
#ifndef GM_CONDITION_H
#define GM_CONDITION_H

#include "plan.h"

GM_FN bool gm_is_in_order(int order, uint32_t flags) {
    return flags & (order < 0 ? GM_LESS : order ? GM_GREATER : GM_EQUAL);
}

GM_FN bool gm_is_in_list(const gm_column *constants, gm_condition list, gm_value value) {
    for (uint32_t low = list.first, high = low + list.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int order =
            gm_compare(value, gm_column_value(constants, middle), (gm_collation)list.collation);
        if (!order)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

/* The character at `*at`, which it moves past; 0 at the end. Like SQLite's LIKE, it reads any bytes
 * as UTF-8, and gives U+FFFD for some that are not. */
GM_FN uint32_t gm_next_character(gm_value text, uint32_t *at, bool folds) {
    uint32_t c = *at < text.size ? gm_byte(text, (*at)++) : 0;
    if (c < 0xC0)
        return folds && c - 'A' < 26 ? c | 32 : c;
    c &= 0x7FU >> gm_leading_zeros(~((uint64_t)c << 56));
    while (*at < text.size && (gm_byte(text, *at) & 0xC0) == 0x80)
        c = c << 6 | (gm_byte(text, (*at)++) & 0x3F);
    return c < 0x80 || (c & ~0x7FFU) == 0xD800 || (c & ~1U) == 0xFFFE ? 0xFFFD : c;
}

/* The value is an integer, text or a blob. */
GM_FN bool gm_has_prefix(gm_value value, gm_value prefix, uint32_t flags) {
    uint8_t digits[GM_INTEGER_TEXT_BYTES];
    if (value.kind == GM_INTEGER)
        value = gm_integer_text(value.integer, digits);
    else if (value.kind == GM_BLOB && !(flags & GM_MATCHES_BLOBS))
        return false;
    bool folds = flags & GM_FOLDS_CASE;
    for (uint32_t in_prefix = 0, in_value = 0;;) {
        uint32_t wanted = gm_next_character(prefix, &in_prefix, folds);
        if (!wanted && flags & GM_ANY_ENDING)
            return true;
        if (gm_next_character(value, &in_value, folds) != wanted)
            return false;
        if (!wanted)
            return true;
    }
}

/* Where a condition other than a membership sends a row. */
GM_FN uint32_t gm_apply_test(const gm_column *constants, gm_condition c, gm_row row) {
    if (c.test == GM_ALWAYS)
        return c.if_true;
    gm_value value = gm_row_get(row, c.field);
    if (value.kind == GM_NULL && c.test != GM_IS)
        return c.if_null;
    if (c.test == GM_IN_LIST)
        return gm_is_in_list(constants, c, value) ? c.if_true : c.if_false;
    gm_value other = c.other_field == GM_NO_FIELD ? gm_column_value(constants, c.first)
                                                  : gm_row_get(row, c.other_field);
    if (other.kind == GM_NULL && c.test != GM_IS)
        return c.if_null;
    bool holds = c.test == GM_PREFIX
                     ? gm_has_prefix(value, other, c.flags)
                     : gm_is_in_order(gm_compare(value, other, (gm_collation)c.collation), c.flags);
    return holds ? c.if_true : c.if_false;
}

/* The kind of what a membership looks up. A tuple passes for a blob, or NULL if it cannot match. */
GM_FN gm_kind gm_key_kind(const gm_map_view *map, gm_condition c, gm_row row) {
    if (!map->tuples.width)
        return gm_row_get(row, c.field).kind;
    return gm_tuple_has_null(map, row, c.field, c.flags) ? GM_NULL : GM_BLOB;
}

/* Where a membership sends a row, given its value's kind and the slot that the lookup gave. */
GM_FN uint32_t gm_apply_lookup(gm_condition c, gm_kind kind, uint64_t slot, gm_totals *totals) {
    uint32_t if_missing = kind == GM_NULL ? c.if_null : c.if_false;
    totals->seen |= 1U << kind;
    totals->nulls += kind == GM_NULL;
    /* Half of all lookups may miss, which no processor could predict, so this has no branch. */
    return if_missing ^ ((if_missing ^ c.if_true) & (0U - (slot != GM_NONE)));
}

GM_FN gm_verdict gm_verdict_at(uint32_t last_target) {
    return (gm_verdict)((last_target != GM_REJECT) + (last_target == GM_SKIP));
}

/* Where any condition sends a row. A lookup in the first map leaves its slot, or GM_NONE, in
 * `slot`. */
GM_FN uint32_t gm_apply_condition(const gm_plan *plan, gm_condition c, gm_row row, uint64_t *slot,
                                  gm_totals *totals) {
    if (c.test != GM_IN_MAP)
        return gm_apply_test(&plan->constants, c, row);
    const gm_map_view *map = &plan->maps[c.first];
    gm_kind kind = gm_key_kind(map, c, row);
    uint64_t found = kind == GM_NULL     ? GM_NONE
                     : map->tuples.width ? gm_map_find_tuple(map, row, c.field)
                                         : gm_map_find(map, gm_row_get(row, c.field));
    *slot = c.first == 0 ? found : *slot;
    return gm_apply_lookup(c, kind, found, totals);
}

/* A bit for each field that a condition looks at. */
GM_FN uint32_t gm_fields_tested_by(const gm_plan *plan, gm_condition c) {
    if (c.test == GM_IN_MAP)
        return ((1U << gm_max(plan->maps[c.first].tuples.width, 1)) - 1) << c.field;
    return c.test == GM_ALWAYS
               ? 0
               : 1U << c.field | (c.other_field < GM_MAX_FIELDS ? 1U << c.other_field : 0);
}

/* ---- Conditions on a column with codes, which are worked out once for each code ---- */

GM_FN bool gm_tests_only_a_code(const gm_rows *rows, gm_condition c) {
    return !rows->pages.bytes && c.test != GM_IN_MAP && c.test != GM_ALWAYS &&
           c.other_field == GM_NO_FIELD && rows->columns[c.field].codes;
}

/* Where such a condition sends the rows that have a code. No row goes to condition 0, so that means
 * that the code's value needs SQLite's help. */
GM_FN uint8_t gm_apply_to_code(const gm_plan *plan, const gm_rows *rows, gm_condition c,
                               uint32_t code) {
    gm_value value = gm_value_at(&rows->columns[c.field], code);
    if (gm_convert_field(rows->fields[c.field], &value))
        return 0;
    uint8_t kind = (uint8_t)value.kind;
    gm_row row = {&value.word, &value.size, &kind, 1};
    c.field = 0;
    return (uint8_t)gm_apply_test(&plan->constants, c, row);
}

#endif

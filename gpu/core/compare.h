/* SQLite's order and equality of values, and the words that stand for them in maps. */
#ifndef GM_COMPARE_H
#define GM_COMPARE_H

#include "hash.h"
#include "value.h"

typedef enum gm_collation { GM_BINARY, GM_NOCASE, GM_RTRIM, GM_COLLATIONS } gm_collation;

#define GM_SIGN_BIT (1ULL << 63)

/* NULL, numbers, text, blobs: 0 to 3. */
GM_FN int gm_rank(gm_kind kind) {
    return kind == GM_NULL ? 0 : kind <= GM_REAL ? 1 : kind == GM_BLOB ? 3 : 2;
}

GM_FN bool gm_folds(gm_value value, gm_collation collation) {
    return collation == GM_NOCASE && gm_is_text(value.kind);
}

/* How many of a value's bytes its collation looks at. SQLite's NOCASE stops at a NUL. */
GM_FN uint32_t gm_collated_size(gm_value value, gm_collation collation) {
    uint32_t size = value.size;
    if (value.kind != GM_TEXT || collation == GM_BINARY)
        return size;
    if (collation == GM_RTRIM) {
        while (size && value.bytes[size - 1] == ' ')
            size--;
        return size;
    }
    uint32_t at = 0;
    for (; at + 8 <= size; at += 8) {
        uint64_t word = gm_load(value.bytes + at, 8);
        if ((word - GM_EACH_BYTE(1)) & ~word & GM_EACH_BYTE(0x80))
            break;
    }
    while (at < size && value.bytes[at])
        at++;
    return at;
}

/* gm_word_at, as the collation sees it. */
GM_FN uint64_t gm_collated_word_at(gm_value value, gm_collation collation, uint32_t at,
                                   uint32_t end) {
    uint64_t word = gm_word_at(value, at, end);
    if (!gm_folds(value, collation))
        return word;
    return word | (gm_bytes_between(word, 'A', 'Z') & GM_EACH_BYTE(0x80)) >> 2;
}

#define GM_ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

GM_FN int gm_compare_bytes(gm_value a, gm_value b, gm_collation collation) {
    uint32_t a_size = gm_collated_size(a, collation), b_size = gm_collated_size(b, collation);
    uint32_t end = a_size < b_size ? a_size : b_size;
    for (uint32_t at = 0; at < end; at += 8) {
        uint64_t x = gm_collated_word_at(a, collation, at, end);
        uint64_t y = gm_collated_word_at(b, collation, at, end);
        if (x != y)
            return gm_swap_bytes(x) < gm_swap_bytes(y) ? -1 : 1;
    }
    return a_size == b_size && gm_folds(a, collation) ? GM_ORDER_OF(a.size, b.size)
                                                      : GM_ORDER_OF(a_size, b_size);
}

/* Exact, where converting either to the other's type would round. */
GM_FN int gm_compare_mixed(int64_t integer, double real) {
    if (real < -0x1p63 || real >= 0x1p63)
        return real < 0 ? 1 : -1;
    int64_t whole = (int64_t)real;
    return integer != whole ? GM_ORDER_OF(integer, whole) : GM_ORDER_OF((double)whole, real);
}

/* As ORDER BY compares: negative, zero or positive. */
GM_FN int gm_compare(gm_value a, gm_value b, gm_collation collation) {
    if (gm_rank(a.kind) != gm_rank(b.kind) || a.kind == GM_NULL)
        return gm_rank(a.kind) - gm_rank(b.kind);
    if (gm_has_bytes(a.kind))
        return gm_compare_bytes(a, b, collation);
    if (a.kind == b.kind)
        return a.kind == GM_REAL ? GM_ORDER_OF(a.real, b.real) : GM_ORDER_OF(a.integer, b.integer);
    return a.kind == GM_REAL ? -gm_compare_mixed(b.integer, a.real)
                             : gm_compare_mixed(a.integer, b.real);
}

GM_FN uint64_t gm_fold_product(uint64_t a, uint64_t b) {
    return a * b ^ gm_mul_high(a, b);
}

/* A map's key for a value: a whole number is itself, anything else a fingerprint. Equal values
 * have equal words. The seed enters every product, so no pair of keys collides under all seeds. */
GM_FN uint64_t gm_key_word(gm_value value, gm_collation collation, uint64_t seed) {
    int64_t integer;
    if (gm_integral(value, &integer))
        return (uint64_t)integer;
    if (!gm_has_bytes(value.kind))
        return gm_mix64(value.word ^ seed);
    uint32_t size = gm_collated_size(value, collation);
    uint64_t length = gm_folds(value, collation) ? value.size : size;
    uint64_t salt = seed * GM_XXH_P1 + GM_XXH_P2;
    uint64_t h = gm_mix64(seed ^ (length << 2 | (uint64_t)gm_rank(value.kind)));
    uint32_t at = 0;
    for (; at + 8 <= size; at += 8)
        h = gm_fold_product(gm_collated_word_at(value, collation, at, at + 8) ^ salt, h);
    return at < size ? gm_fold_product(gm_collated_word_at(value, collation, at, size) ^ salt, h)
                     : h;
}

#endif

/*
 * A total is some words of a group's record, which start as zeros. Each word is only added to, only
 * raised, or the place of a kept value. So rows may come in any order and on any thread, and two
 * records of one group can be merged.
 *
 * GM_ADD_TO_TOTAL's operands are a group, a value, and a weight or a rowid.
 */
#ifndef GM_TOTALS_H
#define GM_TOTALS_H

#include <math.h>

#include "group.h"

typedef enum gm_total_kind {
    GM_COUNT_TOTAL, /* of the values that are not NULL, each as often as its weight */
    GM_SUM_TOTAL,   /* likewise their exact sum. They are numbers */
    GM_LEAST_TOTAL, /* these two pass over NULLs; of equal values they keep the first by rowid */
    GM_GREATEST_TOTAL,
    GM_FIRST_TOTAL, /* the value of the first row by rowid */
} gm_total_kind;

/*
 * The words of a sum. Integers go to LOW, and any of over 32 bits to HIGH as well. Reals go to the
 * limbs, which are the digits of one fixed-point number in base 2^32. Each digit has a whole word,
 * so that no carry need be passed on until the end.
 */
enum { GM_SUM_NULLS, GM_SUM_LOW, GM_SUM_HIGH, GM_SUM_INTEGERS, GM_SUM_LIMBS };

/* A sum's limbs: none for integers alone; enough for all but extreme reals; and for nearly any. */
enum { GM_NO_LIMBS = 0, GM_USUAL_LIMBS = 5, GM_ALL_LIMBS = 65 };

/* No word can overflow with fewer rows than this in a group. */
enum { GM_MOST_SUMMED_ROWS = 1 << 30 };

/* The words of the least or the greatest: an integer, a real, and a value that is kept. */
enum { GM_BEST_INTEGER, GM_BEST_REAL, GM_BEST_KEPT, GM_BEST_WORDS };

typedef struct gm_total {
    uint8_t kind, collation, limbs;
    uint16_t word; /* its first, among the group's totals */
} gm_total;

GM_FN bool gm_is_extreme(uint32_t kind) {
    return kind == GM_LEAST_TOTAL || kind == GM_GREATEST_TOTAL;
}

GM_FN uint32_t gm_total_words(gm_total t) {
    return t.kind == GM_SUM_TOTAL  ? (t.limbs ? GM_SUM_LIMBS + t.limbs : GM_SUM_INTEGERS)
           : gm_is_extreme(t.kind) ? GM_BEST_WORDS
                                   : 1;
}

/* The limb whose unit is 1. */
GM_FN uint32_t gm_limb_of_ones(uint32_t limbs) {
    return limbs == GM_ALL_LIMBS ? 34 : 3;
}

/* The words of one total, which lie `stride` apart. */
typedef struct gm_words {
    uint64_t *first;
    uint32_t stride;
} gm_words;

GM_FN void gm_add_to_word(gm_words words, uint32_t k, uint64_t n) {
    uint64_t *word = words.first + (size_t)k * words.stride;
#ifdef __CUDA_ARCH__
    if (__isShared(word)) {
        /* Shared memory adds only 32 bits at once, and would otherwise loop until no thread
         * clashes. */
        uint32_t *halves = (uint32_t *)word, low = (uint32_t)n;
        const uint32_t high = (uint32_t)(n >> 32) + (atomicAdd(halves, low) + low < low);
        if (high)
            atomicAdd(halves + 1, high);
        return;
    }
#endif
    gm_table_add(word, n);
}

/* The same for a limb, which may instead take only the low half, and return the rest for the next.
 */
GM_FN uint64_t gm_add_to_limb(gm_words words, uint32_t k, uint64_t n) {
    uint64_t *word = words.first + (size_t)k * words.stride;
#ifdef __CUDA_ARCH__
    if (__isShared(word))
        return (n + atomicAdd((uint32_t *)word, (uint32_t)n)) >> 32;
#endif
    gm_table_add(word, n);
    return 0;
}

GM_FN void gm_raise_word(gm_words words, uint32_t k, uint64_t to) {
    uint64_t *word = words.first + (size_t)k * words.stride;
#ifdef __CUDA_ARCH__
    gm_atomic_max(word, to);
#else
    *word = gm_max(*word, to);
#endif
}

/* ---- Sums ---- */

/* False if the real does not lie within the limbs. */
GM_FN bool gm_add_real(gm_words words, uint32_t limbs, uint64_t bits, uint64_t weight) {
    const uint32_t exponent = bits >> 52 & 0x7FF, most_shift = 32 * (limbs - 2);
    uint64_t mantissa = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
    uint32_t shift = exponent + 32 * gm_limb_of_ones(limbs) - 1075;
    if (__builtin_expect(shift >= most_shift || (limbs == GM_ALL_LIMBS && !exponent), 0)) {
        if (!(bits << 1))
            return true;
        mantissa = exponent ? mantissa : (mantissa ^ 1ULL << 52) << 1;
        for (; (int32_t)shift < 0 && !(mantissa & 1); shift++)
            mantissa >>= 1;
        if (shift >= most_shift)
            return false;
    }
    const uint64_t sign = 0 - (bits >> 63);
    const int64_t whole = (int64_t)((mantissa ^ sign) - sign), rest = whole >> 1 >> (~shift & 31);
    const uint32_t limb = GM_SUM_LIMBS + shift / 32;
    uint64_t carry = gm_add_to_limb(words, limb, ((uint32_t)whole << shift % 32) * weight);
    carry = gm_add_to_limb(words, limb + 1, (uint32_t)rest * weight + carry);
    gm_add_to_word(words, limb + 2, (uint64_t)(rest >> 32) * weight + carry);
    return true;
}

/* Returns any of GM_SEEN_FEW_LIMBS and GM_SEEN_DECLINED. Large integers add their bits to
 * `magnitudes`. */
GM_FN uint32_t gm_add_to_sum(gm_words words, uint32_t limbs, gm_value value, uint64_t weight,
                             uint64_t *magnitudes) {
    if (value.kind == GM_REAL)
        return limbs && gm_add_real(words, limbs, value.word, weight) ? 0 : GM_SEEN_FEW_LIMBS;
    if (value.kind == GM_NULL)
        gm_add_to_word(words, GM_SUM_NULLS, weight);
    if (value.kind != GM_INTEGER)
        return value.kind == GM_NULL ? 0 : GM_SEEN_DECLINED;
    if (limbs)
        gm_add_to_word(words, GM_SUM_INTEGERS, weight);
    if (__builtin_expect(value.integer == (int32_t)value.integer, 1)) {
        gm_add_to_word(words, GM_SUM_LOW, value.word * weight);
    } else {
        gm_add_to_word(words, GM_SUM_LOW, (uint32_t)value.word * weight);
        gm_add_to_word(words, GM_SUM_HIGH, (uint64_t)(value.integer >> 32) * weight);
        *magnitudes |= value.integer < 0 ? 0 - value.word : value.word;
    }
    return 0;
}

/* Limb k of a sum, with the integers' share. */
GM_FN int64_t gm_limb(const uint64_t *words, uint32_t limbs, uint32_t k) {
    const uint32_t above_ones = k - gm_limb_of_ones(limbs);
    return (int64_t)((k < limbs ? words[GM_SUM_LIMBS + k] : 0) +
                     (above_ones < 2 ? words[GM_SUM_LOW + above_ones] : 0));
}

/* The nearest real. The carries are passed on once to learn the sign, and again for the digits. */
GM_FN double gm_rounded_sum(const uint64_t *words, uint32_t limbs) {
#ifndef __CUDA_ARCH__
    /* Most sums fit in an integer of 128 bits, whose conversion is rounded as that must be. */
    if (limbs == GM_USUAL_LIMBS && !gm_limb(words, limbs, 0) &&
        gm_limb(words, limbs, 4) == (int16_t)gm_limb(words, limbs, 4) &&
        (uint64_t)gm_limb(words, limbs, 3) + (1ULL << 61) < 1ULL << 62) {
        __int128_t sum = 0;
        for (uint32_t k = 4; k; k--)
            sum = sum * (1LL << 32) + gm_limb(words, limbs, k);
        return (double)sum * 0x1p-64;
    }
#endif
    const uint32_t ones = gm_limb_of_ones(limbs), end = (uint32_t)gm_max(limbs, ones + 2) + 2;
    int64_t carry = 0;
    for (uint32_t k = 0; k < end; k++)
        carry = (carry + gm_limb(words, limbs, k)) >> 32;
    const int64_t sign = carry < 0 ? -1 : 1;
    uint64_t last_two = 0, top = 0; /* digits; the second from the highest that is not 0 */
    uint32_t third = 0, highest = 0;
    bool has_passed_bits = false, has_lower_bits = false;
    carry = 0;
    for (uint32_t k = 0; k < end; k++, carry >>= 32) {
        const uint32_t digit = (uint32_t)(carry += sign * gm_limb(words, limbs, k));
        const uint32_t leaving = (uint32_t)last_two;
        last_two = last_two >> 32 | (uint64_t)digit << 32;
        if (digit) {
            top = last_two;
            third = leaving;
            highest = k;
            has_lower_bits = has_passed_bits;
        }
        has_passed_bits |= leaving != 0;
    }
    if (!top)
        return 0;
    const int zeros = gm_leading_zeros(top);
    const uint64_t below = (uint64_t)third << zeros;
    /* The last bit only says that there is more, which is all that rounding needs to know. */
    const uint64_t bits = top << zeros | below >> 32 | ((uint32_t)below || has_lower_bits);
    return (double)sign * ldexp((double)bits, 32 * ((int)highest - (int)ones - 1) - zeros);
}

/* ---- Values that are kept ---- */

/* In the arena. Any bytes follow, as an entry. */
typedef struct gm_kept {
    int64_t rowid;
    uint64_t word;
    uint32_t kind, room; /* for the entry */
} gm_kept;

GM_FN gm_value gm_kept_value(const gm_kept *kept) {
    return gm_has_bytes((gm_kind)kept->kind)
               ? gm_read_entry((const uint8_t *)(kept + 1), (gm_kind)kept->kind)
               : gm_word_value((gm_kind)kept->kind, kept->word);
}

/* Whether a row's value is to take the place of one that is kept. It adds GM_SEEN_ORDER if that
 * went by their rowids, and they differ. */
GM_FN bool gm_replaces(gm_total t, gm_value value, int64_t rowid, const gm_kept *kept,
                       uint32_t *seen) {
    const gm_value other = gm_kept_value(kept);
    const int order =
        t.kind == GM_FIRST_TOTAL ? 0 : gm_compare(value, other, (gm_collation)t.collation);
    if (order)
        return (order < 0) == (t.kind == GM_LEAST_TOTAL);
    *seen |= gm_are_identical(value, other) ? 0 : GM_SEEN_ORDER;
    return rowid < kept->rowid;
}

/* `place` is a word of the table's. Returns any of GM_SEEN_ORDER and GM_SEEN_FULL. A GPU's threads
 * may be reading the old value, so only the CPU writes over it. */
GM_FN uint32_t gm_keep(const gm_group_table *groups, uint64_t *place, gm_total t, gm_value value,
                       int64_t rowid) {
    const uint64_t bytes = gm_plain_entry_bytes(value);
    uint32_t seen = 0;
    for (uint64_t held = GM_FRESH(*place), own = 0;;) {
#ifdef __CUDA_ARCH__
        __threadfence();
#endif
        if (held && !gm_replaces(t, value, rowid, (const gm_kept *)(groups->arena + held), &seen))
            return seen;
#ifndef __CUDA_ARCH__
        own = held && ((const gm_kept *)(groups->arena + held))->room >= bytes ? held : 0;
#endif
        if (!own && !(own = gm_take_arena(groups, sizeof(gm_kept) + bytes)))
            return GM_SEEN_FULL;
        gm_kept *kept = (gm_kept *)(groups->arena + own);
        kept->rowid = rowid;
        kept->word = value.word;
        kept->kind = gm_is_text(value.kind) ? GM_TEXT : value.kind;
        kept->room = own == held ? kept->room : (uint32_t)bytes;
        if (bytes)
            gm_write_entry((uint8_t *)(kept + 1), value);
#ifdef __CUDA_ARCH__
        __threadfence();
        const uint64_t was = atomicCAS((unsigned long long *)place, held, own);
        if (was != held) {
            held = was;
            continue;
        }
#else
        *place = own;
#endif
        return seen;
    }
}

/* ---- The least and the greatest ---- */

/* A word that is greater for a better number; or 0 if the value must be kept instead. */
GM_FN uint64_t gm_best_word(uint32_t kind, gm_value value) {
    if (gm_has_bytes(value.kind) || (value.kind == GM_REAL && value.word == GM_SIGN_BIT))
        return 0;
    const uint64_t word =
        value.kind == GM_REAL && value.word >> 63 ? ~value.word : value.word ^ GM_SIGN_BIT;
    return kind == GM_LEAST_TOTAL ? ~word : word;
}

GM_FN gm_value gm_best_number(uint32_t kind, gm_kind of_number, uint64_t word) {
    word = kind == GM_LEAST_TOTAL ? ~word : word;
    return gm_word_value(of_number,
                         of_number == GM_REAL && !(word >> 63) ? ~word : word ^ GM_SIGN_BIT);
}

/* ---- Any total ---- */

/* Adds a row to a total of its group, and returns what it has seen. `words` are the total's own, or
 * a copy that is to be merged into those. False means that gm_keep must have the value instead. */
GM_FN bool gm_add_to_total(gm_words words, gm_total t, gm_value value, uint64_t weight,
                           uint32_t *seen, uint64_t *magnitudes) {
    if (t.kind == GM_SUM_TOTAL) {
        *seen |= gm_add_to_sum(words, t.limbs, value, weight, magnitudes);
    } else if (t.kind == GM_FIRST_TOTAL) {
        return false;
    } else if (value.kind != GM_NULL && t.kind == GM_COUNT_TOTAL) {
        gm_add_to_word(words, 0, weight);
    } else if (value.kind != GM_NULL) {
        const uint64_t word = gm_best_word(t.kind, value);
        gm_raise_word(words, value.kind == GM_REAL ? GM_BEST_REAL : GM_BEST_INTEGER, word);
        return word;
    }
    return true;
}

/* Which of a total's words is the place of a kept value; it may be past them all. */
GM_FN uint32_t gm_kept_word(gm_total t) {
    return t.kind == GM_FIRST_TOTAL ? 0 : gm_is_extreme(t.kind) ? GM_BEST_KEPT : UINT16_MAX;
}

#endif

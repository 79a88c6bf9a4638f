/* Comparisons of text under BINARY, and IN with a short list, which are the commonest filters.
 * These loops have no branch on a row's value. They give words of 1 and 0, and leave NULLs to the
 * caller.
 */
#ifndef GM_HOST_COMPARING_H
#define GM_HOST_COMPARING_H

#include "tile.h"

enum { GM_SHORT_LIST = 16 };

/* An operation's fields. Those for operands that it does not have are its first's. */
typedef struct fields {
    gm_row a, b, c, result;
    uint32_t count;
} fields;

/* The first 16 bytes of some text, as two numbers that order as they do. */
GM_FN gm_key leading_words(gm_value text) {
    return (gm_key){gm_swap_bytes(gm_padded_word(text, 0)), gm_swap_bytes(gm_padded_word(text, 8))};
}

#ifdef __AVX2__
/* The same for GM_LANES texts. The signs are flipped, as lanes compare as signed. */
typedef struct text_lanes {
    __m256i first, second, size;
} text_lanes;

/* So many of the bits that have been loaded are the text's. */
GM_FN __m256i leading_lanes(__m256i words, __m256i bits) {
    return (gm_swap_lane_bytes(words) & ~_mm256_srlv_epi64(gm_each_lane(UINT64_MAX), bits)) ^
           gm_each_lane(GM_SIGN_BIT);
}

GM_FN text_lanes texts_at(gm_row texts, uint32_t i) {
    const uint8_t *at[GM_LANES];
    memcpy(at, texts.words + i, sizeof at);
    const gm_word_pairs own = gm_first_pairs(at);
    const __m256i size = gm_widened_at(texts.sizes + i), eight = gm_each_lane(8);
    return (text_lanes){
        leading_lanes(own.low, _mm256_slli_epi64(size, 3)),
        leading_lanes(own.high, _mm256_slli_epi64(_mm256_max_epu32(size, eight) - eight, 3)), size};
}

GM_FN text_lanes text_in_each_lane(gm_value text) {
    const gm_key words = leading_words(text);
    return (text_lanes){gm_each_lane(words.low ^ GM_SIGN_BIT),
                        gm_each_lane(words.high ^ GM_SIGN_BIT), gm_each_lane(text.size)};
}

/* These two do as many rows as they can GM_LANES at a time, and return how many. */

/* Where the first 16 bytes tie, the shorter text is the less; unless both are longer, and then this
 * returns 0. Whether there is a `constant`, in place of field b, is known at each call. */
GM_FN uint32_t compare_in_lanes(const fields f, const gm_value *constant, uint32_t flags) {
    const __m256i sixteen = gm_each_lane(16);
    text_lanes b = constant ? text_in_each_lane(*constant) : (text_lanes){0};
    __m256i unsettled = {0};
    uint32_t i = 0;
    for (; i + GM_LANES <= f.count; i += GM_LANES) {
        const text_lanes a = texts_at(f.a, i);
        b = constant ? b : texts_at(f.b, i);
        const __m256i starts_alike = _mm256_cmpeq_epi64(b.first, a.first);
        const __m256i tied = starts_alike & _mm256_cmpeq_epi64(b.second, a.second);
        const __m256i less = _mm256_cmpgt_epi64(b.first, a.first) |
                             (starts_alike & _mm256_cmpgt_epi64(b.second, a.second)) |
                             (tied & _mm256_cmpgt_epi64(b.size, a.size));
        const __m256i equal = tied & _mm256_cmpeq_epi64(b.size, a.size);
        unsettled |= tied & _mm256_cmpgt_epi64(b.size, sixteen);
        gm_store_lanes(
            f.result.words + i,
            _mm256_srlv_epi64(gm_each_lane(flags), gm_each_lane(2) + less + less + equal) &
                gm_each_lane(1));
    }
    return gm_lane_bits(unsettled) ? 0 : i;
}

/* This gives 1 for a text that has the size and the first 16 bytes of one in the list. */
static uint32_t screen_in_lanes(const fields f, const gm_value *list, uint32_t size) {
    text_lanes members[GM_SHORT_LIST];
    uint32_t count = 0, i = 0;
    for (uint32_t k = 0; k < size; k++)
        if (list[k].kind == GM_TEXT)
            members[count++] = text_in_each_lane(list[k]);
    for (; i + GM_LANES <= f.count; i += GM_LANES) {
        const text_lanes a = texts_at(f.a, i);
        __m256i found = {0};
        for (const text_lanes *b = members; b < members + count; b++)
            found |= _mm256_cmpeq_epi64(
                (a.first ^ b->first) | (a.second ^ b->second) | (a.size ^ b->size), (__m256i){0});
        gm_store_lanes(f.result.words + i, found & gm_each_lane(1));
    }
    return i;
}
#else
#define compare_in_lanes(f, constant, flags) ((void)(constant), 0)
#define screen_in_lanes(...) 0
#endif

static void compare_texts(const fields f, const gm_value *constant, uint32_t flags) {
    uint32_t i = constant ? compare_in_lanes(f, constant, flags) : compare_in_lanes(f, NULL, flags);
    for (; i < f.count; i++) {
        const gm_value a = gm_value_of_kind(f.a, i, GM_TEXT),
                       b = constant ? *constant : gm_value_of_kind(f.b, i, GM_TEXT);
        const gm_key own = leading_words(a), its = leading_words(b);
        const int order = own.low != its.low     ? GM_ORDER_OF(own.low, its.low)
                          : own.high != its.high ? GM_ORDER_OF(own.high, its.high)
                                                 : gm_compare_bytes(a, b, GM_BINARY);
        f.result.words[i] = gm_is_in_order(order, flags).word;
    }
}

/* For these two the list is short, and has no NULL. */

static void find_texts_in_list(const fields f, const gm_value *list, uint32_t size) {
    gm_context x = {.collation = GM_BINARY, .list = list, .list_size = size};
    const uint32_t screened = screen_in_lanes(f, list, size);
    bool has_long = false;
    for (uint32_t k = 0; k < size; k++)
        has_long |= list[k].kind == GM_TEXT && list[k].size > 16;
    for (uint32_t i = has_long ? 0 : screened; i < f.count; i++)
        if (i >= screened || (f.result.words[i] & (f.a.sizes[i] > 16)))
            f.result.words[i] =
                gm_in_list(&x, gm_value_of_kind(f.a, i, GM_TEXT), gm_null(), gm_null()).word;
}

static void find_integers_in_list(const fields f, const gm_value *list, uint32_t size) {
    uint64_t *restrict found = f.result.words;
    memset(found, 0, f.count * sizeof *found);
    for (const gm_value *member = list; member < list + size; member++) {
        int64_t integer;
        if (gm_integral(*member, &integer))
            for (size_t i = 0; i < f.count; i++)
                found[i] |= f.a.words[i] == (uint64_t)integer;
    }
}

#endif

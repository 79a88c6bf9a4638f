/* LIKE and GLOB. */
#ifndef GM_PATTERNS_H
#define GM_PATTERNS_H

#include "scalar.h"

/* gm_match_pattern's flags. Some builds of SQLite match no blob. */
enum { GM_IS_LIKE = 1, GM_MATCHES_BLOBS = 2 };

/* The character at `*at`, which it moves past; 0 at the end. Like SQLite, it reads any bytes as
 * UTF-8, and gives U+FFFD for some that are not. */
GM_FN uint32_t gm_next_character(gm_value text, uint32_t *at, bool folds) {
    uint32_t c = *at < text.size ? gm_byte(text, (*at)++) : 0;
    if (c < 0xC0)
        return folds && c - 'A' < 26 ? c | 32 : c;
    c &= 0x7FU >> gm_leading_zeros(~((uint64_t)c << 56));
    while (*at < text.size && (gm_byte(text, *at) & 0xC0) == 0x80)
        c = c << 6 | (gm_byte(text, (*at)++) & 0x3F);
    return c < 0x80 || (c & ~0x7FFU) == 0xD800 || (c & ~1U) == 0xFFFE ? 0xFFFD : c;
}

/* Whether a character is in one of GLOB's sets, which starts at `*at`, after its bracket. */
GM_FN bool gm_is_in_set(gm_value pattern, uint32_t *at, uint32_t c) {
    uint32_t member = gm_next_character(pattern, at, false), before = 0;
    const bool is_inverted = member == '^';
    if (is_inverted)
        member = gm_next_character(pattern, at, false);
    bool is_in = member == ']' && c == ']';
    if (member == ']')
        member = gm_next_character(pattern, at, false);
    for (; member && member != ']'; member = gm_next_character(pattern, at, false)) {
        const uint8_t after = *at < pattern.size ? gm_byte(pattern, *at) : 0;
        if (member == '-' && before && after && after != ']') {
            is_in |= gm_next_character(pattern, at, false) >= c && c >= before;
            before = 0;
        } else {
            is_in |= c == member;
            before = member;
        }
    }
    return member && is_in != is_inverted;
}

/* Sets the top bit of each byte that is 0, and perhaps of some after the first. */
GM_FN uint64_t gm_zero_bytes(uint64_t word) {
    return (word - GM_EACH_BYTE(1)) & ~word & GM_EACH_BYTE(0x80);
}

/* The first place from `at` on where the text ends, or may have two ASCII characters in either
 * case. The second is 0 for any. */
GM_FN uint32_t gm_skip_to(gm_value text, uint32_t at, uint32_t first, uint32_t second) {
    const uint64_t untold = second ? 1ULL << 63 : UINT64_MAX;
    for (; !gm_is_packed(text.kind) && at < text.size; at += 8) {
        const uint32_t left = text.size - at;
        const uint64_t word = left >= 8 ? gm_load(text.bytes + at, 8)
                              : text.size >= 8
                                  ? gm_load(text.bytes + text.size - 8, 8) >> (64 - 8 * left)
                                  : gm_load(text.bytes + at, left);
        const uint64_t folded = word | GM_EACH_BYTE(32);
        const uint64_t places = gm_zero_bytes(word) |
                                (gm_zero_bytes(folded ^ GM_EACH_BYTE(first | 32)) &
                                 (gm_zero_bytes(folded ^ GM_EACH_BYTE(second | 32)) >> 8 | untold));
        if (places)
            return at + (63 - gm_leading_zeros(places & (0 - places))) / 8;
    }
    return at;
}

/* The pattern's byte at `at` if that can stand only for itself; or else 0. */
GM_FN uint32_t gm_letter_at(gm_value pattern, uint32_t at, uint32_t escape) {
    const uint32_t c = at < pattern.size ? gm_byte(pattern, at) : 0;
    return ((c | 32) - 'a' < 26 || c - '0' < 10) && c != escape ? c : 0;
}

/* On a mismatch, the last wildcard for any text takes one more character. No earlier one need. */
GM_FN bool gm_matches(gm_value text, gm_value pattern, bool is_like, uint32_t escape) {
    const uint32_t any_text = is_like ? '%' : '*', any_character = is_like ? '_' : '?';
    uint32_t in_text = 0, in_pattern = 0;
    uint32_t text_to_retry = 0, pattern_to_retry = 0; /* the second is 0 before any wildcard */
    for (;;) {
        const bool follows_wildcard = pattern_to_retry && in_pattern == pattern_to_retry;
        uint32_t wanted = gm_next_character(pattern, &in_pattern, false);
        if (wanted == any_text) {
            text_to_retry = in_text;
            pattern_to_retry = in_pattern;
            continue;
        }
        if (!wanted && follows_wildcard)
            return true;
        const bool is_any = wanted == any_character, is_set = !is_like && wanted == '[';
        if (wanted && wanted == escape &&
            !(wanted = gm_next_character(pattern, &in_pattern, false)))
            return false;
        if (follows_wildcard && wanted < 0x80 && !is_any && !is_set)
            in_text = text_to_retry =
                gm_skip_to(text, in_text, wanted, gm_letter_at(pattern, in_pattern, escape));
        const uint32_t c = gm_next_character(text, &in_text, is_like);
        if (!c)
            return !wanted;
        if (is_set ? gm_is_in_set(pattern, &in_pattern, c)
                   : is_any || c == (is_like && wanted - 'A' < 26 ? wanted | 32 : wanted))
            continue;
        if (!pattern_to_retry)
            return false;
        gm_next_character(text, &text_to_retry, false);
        in_text = text_to_retry;
        in_pattern = pattern_to_retry;
    }
}

/* Older versions look for U+0080 as a byte. */
GM_FN bool gm_is_plain_pattern(gm_value pattern, uint32_t most_bytes) {
    bool is_plain = gm_is_text(pattern.kind) && pattern.size <= most_bytes;
    for (uint32_t at = 0; is_plain && at < pattern.size;)
        is_plain = gm_next_character(pattern, &at, false) != 0x80;
    return is_plain;
}

/* `a` is matched against `b`, which is known to be a plain pattern. `c` is the number of an ASCII
 * character that escapes, other than a wildcard; or 0. */
GM_SCALAR(match_plain_pattern) {
    uint8_t digits[GM_INTEGER_TEXT_BYTES];
    if (a.kind == GM_NULL || a.kind == GM_REAL)
        return a.kind == GM_NULL ? gm_null() : gm_decline(x);
    if (a.kind == GM_BLOB && !(x->flags & GM_MATCHES_BLOBS))
        return gm_integer(0);
    return gm_integer(gm_matches(a.kind == GM_INTEGER ? gm_integer_text(a.integer, digits) : a, b,
                                 x->flags & GM_IS_LIKE, (uint32_t)c.word));
}

/* The same for any `b`. */
GM_SCALAR(match_pattern) {
    if (b.kind == GM_NULL && a.kind != GM_BLOB)
        return gm_null();
    return gm_is_plain_pattern(b, x->most_bytes) ? gm_match_plain_pattern(x, a, b, c)
                                                 : gm_decline(x);
}

#define GM_PATTERNS(X) X(match_plain_pattern, 3) X(match_pattern, 3)

#endif

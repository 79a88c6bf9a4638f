/* Most text fails a pattern that starts with a wildcard. A look for three of the characters that
 * any match must have, 16 places at a time, shows that far sooner than gm_matches would. */
#ifndef GM_HOST_SCREENING_H
#define GM_HOST_SCREENING_H

#include "sheet.h"

/* The longest run of a pattern's ASCII characters that stand for themselves, up to any set or
 * escape. It is empty unless the pattern starts with a wildcard. */
static gm_value longest_literal(gm_value pattern, bool is_like, uint64_t escape) {
    const uint8_t any_text = is_like ? '%' : '*', any_character = is_like ? '_' : '?';
    gm_value longest = gm_bytes_value(GM_TEXT, pattern.bytes, 0);
    for (uint32_t at = 0, start = 0; at < pattern.size && *pattern.bytes == any_text; at++) {
        const uint8_t c = pattern.bytes[at];
        if (!c || c == escape || (c == '[' && !is_like))
            break;
        if (c == any_text || c == any_character || c >= 0x80)
            start = at + 1;
        else if (at + 1 - start > longest.size)
            longest = gm_bytes_value(GM_TEXT, pattern.bytes + start, at + 1 - start);
    }
    return longest;
}

typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));

/* Setting a bit in both makes letters of either case the same, and only adds to what else is. */
GM_FN sixteen_bytes places_with(const uint8_t *text, gm_value literal, uint32_t at) {
    sixteen_bytes bytes;
    memcpy(&bytes, text + at, sizeof bytes);
    return (sixteen_bytes)((bytes | 32) == (uint8_t)(literal.bytes[at] | 32));
}

/* The text is padded, and the literal is not empty. */
GM_FN bool may_contain(gm_value text, gm_value literal) {
    sixteen_bytes places = {0};
    uint64_t halves[2];
    for (uint64_t at = 0; at + literal.size <= text.size; at += sizeof places)
        places |= places_with(text.bytes + at, literal, 0) &
                  places_with(text.bytes + at, literal, literal.size / 2) &
                  places_with(text.bytes + at, literal, literal.size - 1);
    memcpy(halves, &places, sizeof halves);
    return halves[0] | halves[1];
}

#endif

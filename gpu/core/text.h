/* SQL's functions of text. As in SQLite, those that count characters stop at a NUL, and take any
 * bytes for UTF-8. */
#ifndef GM_TEXT_H
#define GM_TEXT_H

#include "scalar.h"

/* Where the character at `at` ends. */
GM_FN uint32_t gm_after_character(gm_value text, uint32_t at) {
    if (text.bytes[at++] >= 0xC0)
        while (at < text.size && (text.bytes[at] & 0xC0) == 0x80)
            at++;
    return at;
}

/* Moves past up to `*count` characters, and takes those off the count. */
GM_FN uint32_t gm_pass_characters(gm_value text, uint32_t at, int64_t *count) {
    for (; *count >= 8 && at + 8 <= text.size; at += 8, *count -= 8) {
        const uint64_t word = gm_load(text.bytes + at, 8);
        if ((word | (word - GM_EACH_BYTE(1))) & GM_EACH_BYTE(0x80))
            break;
    }
    for (; *count && at < text.size && text.bytes[at]; --*count)
        at = gm_after_character(text, at);
    return at;
}

GM_FN int64_t gm_count_characters(gm_value text) {
    int64_t left = INT64_MAX;
    gm_pass_characters(text, 0, &left);
    return INT64_MAX - left;
}

GM_SCALAR(to_text) {
    return a.kind == GM_BLOB ? gm_bytes_value(GM_TEXT, a.bytes, a.size) : gm_as_text(x, a);
}

GM_SCALAR(to_blob) {
    a = a.kind == GM_BLOB ? a : gm_as_text(x, a);
    return a.kind == GM_NULL ? a : gm_bytes_value(GM_BLOB, a.bytes, a.size);
}

/* The list has the names, for NULL, integers, reals, blobs and text. */
GM_SCALAR(type_name) {
    return x->list[gm_min(a.kind, GM_TEXT)];
}

GM_SCALAR(concatenate) {
    if (a.kind == GM_NULL || b.kind == GM_NULL)
        return gm_null();
    a = gm_as_text(x, a);
    b = gm_as_text(x, b);
    uint8_t *bytes = x->has_declined ? NULL : gm_take_bytes(x, (uint64_t)a.size + b.size);
    if (!bytes)
        return gm_null();
    gm_copy_bytes(bytes, a);
    gm_copy_bytes(bytes + a.size, b);
    return gm_bytes_value(GM_TEXT, bytes, a.size + b.size);
}

GM_SCALAR(length) {
    if (a.kind == GM_BLOB || gm_is_packed(a.kind))
        return gm_integer(a.size);
    a = gm_as_text(x, a);
    return a.kind == GM_NULL ? a : gm_integer(gm_count_characters(a));
}

/* Only ASCII's letters have a case. The flags are the first of those that are to change. */
GM_SCALAR(change_case) {
    a = gm_as_text(x, a);
    uint8_t *bytes = a.kind == GM_NULL ? NULL : gm_take_bytes(x, a.size);
    if (!bytes)
        return gm_null();
    const uint8_t first = (uint8_t)x->flags;
    for (uint32_t at = 0; at < a.size; at++)
        bytes[at] = a.bytes[at] ^ ((uint8_t)(a.bytes[at] - first) < 26 ? 32 : 0);
    return gm_bytes_value(GM_TEXT, bytes, a.size);
}

/* Versions differ on counts that are negative or huge. */
enum { GM_MOST_CHARACTERS = 1 << 30 };

GM_SCALAR(substring) {
    if (a.kind == GM_NULL || b.kind == GM_NULL || c.kind == GM_NULL)
        return gm_null();
    if (b.kind != GM_INTEGER || c.kind != GM_INTEGER || c.word > GM_MOST_CHARACTERS ||
        b.word + GM_MOST_CHARACTERS > 2ULL * GM_MOST_CHARACTERS)
        return gm_decline(x);
    if ((a = gm_as_text(x, a)).kind == GM_NULL)
        return a;
    int64_t skipped = b.integer < 0 ? b.integer + gm_count_characters(a) : b.integer - 1;
    int64_t taken = c.integer;
    if (skipped < 0) {
        taken = taken + skipped < 0 ? 0 : taken + skipped;
        skipped = 0;
    }
    const uint32_t start = gm_pass_characters(a, 0, &skipped);
    return gm_bytes_value(GM_TEXT, a.bytes + start, gm_pass_characters(a, start, &taken) - start);
}

/* instr(). It does not stop at a NUL. */
GM_SCALAR(position) {
    if (a.kind == GM_NULL || b.kind == GM_NULL)
        return gm_null();
    a = gm_as_text(x, a);
    b = gm_as_text(x, b);
    if (x->has_declined)
        return gm_null();
    for (uint32_t at = 0, number = 1; b.size <= a.size - at; number++) {
        uint32_t same = 0;
        while (same < b.size && a.bytes[at + same] == b.bytes[same])
            same++;
        if (same == b.size)
            return gm_integer(number);
        while (++at < a.size && (a.bytes[at] & 0xC0) == 0x80)
            continue;
    }
    return gm_integer(0);
}

GM_FN bool gm_has_byte(gm_value text, uint8_t byte) {
    uint32_t at = 0;
    while (at < text.size && text.bytes[at] != byte)
        at++;
    return at < text.size;
}

enum { GM_TRIMS_START = 1, GM_TRIMS_END = 2 };

GM_SCALAR(trimmed) {
    a = gm_as_text(x, a);
    b = gm_as_text(x, b);
    if (a.kind == GM_NULL || b.kind == GM_NULL)
        return gm_null();
    for (uint32_t at = 0; at < b.size; at++)
        if (!b.bytes[at] || b.bytes[at] >= 0x80)
            return gm_decline(x);
    for (; x->flags & GM_TRIMS_START && a.size && gm_has_byte(b, *a.bytes); a.size--)
        a.bytes++;
    while (x->flags & GM_TRIMS_END && a.size && gm_has_byte(b, a.bytes[a.size - 1]))
        a.size--;
    return a;
}

/* One value for all that are equal under the collation, so that those are identical. */
GM_SCALAR(canonical) {
    int64_t integer;
    if (gm_integral(a, &integer))
        return gm_integer(integer);
    if (!gm_is_text(a.kind) || x->collation == GM_BINARY)
        return a;
    const uint32_t size = gm_collated_size(a, x->collation);
    if (x->collation == GM_RTRIM)
        return gm_bytes_value(a.kind, a.bytes, size);
    uint8_t *bytes = gm_take_bytes(x, a.size);
    for (uint32_t at = 0; bytes && at < a.size; at++) {
        const uint8_t byte = at < size ? gm_byte(a, at) : 0;
        bytes[at] = (uint8_t)(byte - 'A') < 26 ? byte | 32 : byte;
    }
    return bytes ? gm_bytes_value(GM_TEXT, bytes, a.size) : gm_null();
}

/* clang-format off */
#define GM_TEXT_FUNCTIONS(X) \
    X(to_text, 1) X(to_blob, 1) X(type_name, 1) X(concatenate, 2) X(length, 1) \
    X(change_case, 1) X(substring, 3) X(position, 2) X(trimmed, 2) X(canonical, 1)
/* clang-format on */

#endif

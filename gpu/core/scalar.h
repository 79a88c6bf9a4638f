/*
 * What the scalar operations share. Each is a function of up to three values, written once for both
 * devices, and listed with its arity at the end of its header.
 *
 * An operation works out only what every version of SQLite agrees on. It declines the rest, such as
 * how a real is spelt, and the host's SQLite is then asked.
 */
#ifndef GM_SCALAR_H
#define GM_SCALAR_H

#include "compare.h"

/* What an operation has besides its operands. */
typedef struct gm_context {
    uint32_t flags;
    gm_collation collation;
    const gm_value *list;
    uint32_t list_size;
    uint32_t most_bytes; /* in a result or a pattern; SQLite may refuse more */

    uint8_t *room; /* for the bytes of results, which last until the tile is done */
    uint32_t room_bytes;

    bool has_declined;
    uint32_t lacks; /* if that was only for want of room, how much it needed */
} gm_context;

/* The operands that an operation does not have are NULL. */
#define GM_SCALAR(name)                                                                            \
    GM_FN gm_value gm_##name(                                                                      \
        gm_context *x __attribute__((unused)), gm_value a __attribute__((unused)),                 \
        gm_value b __attribute__((unused)), gm_value c __attribute__((unused)))

GM_FN gm_value gm_null(void) {
    return gm_word_value(GM_NULL, 0);
}

GM_FN gm_value gm_integer(int64_t integer) {
    return gm_word_value(GM_INTEGER, (uint64_t)integer);
}

/* SQLite has no NaN. */
GM_FN gm_value gm_real(double real) {
    gm_value value = gm_word_value(real == real ? GM_REAL : GM_NULL, 0);
    value.real = real;
    return value;
}

GM_FN gm_value gm_decline(gm_context *x) {
    x->has_declined = true;
    return gm_null();
}

/* Room for a result's bytes; or NULL, having declined. Even empty text needs a place. */
GM_FN uint8_t *gm_take_bytes(gm_context *x, uint64_t size) {
    if (!x->room || size > x->room_bytes || size > x->most_bytes) {
        x->lacks = size > x->most_bytes ? 0 : (uint32_t)gm_max(size, 1);
        gm_decline(x);
        return NULL;
    }
    x->room += size;
    x->room_bytes -= (uint32_t)size;
    return x->room - size;
}

GM_FN void gm_copy_bytes(uint8_t *to, gm_value value) {
#ifndef __CUDA_ARCH__
    if (!gm_is_packed(value.kind)) {
        memcpy(to, value.bytes, value.size);
        return;
    }
#endif
    for (uint32_t at = 0; at < value.size; at++)
        to[at] = gm_byte(value, at);
}

/* A copy of some bytes, unpacked. */
GM_FN gm_value gm_copy_of(gm_context *x, gm_value value) {
    uint8_t *bytes = gm_take_bytes(x, value.size);
    if (!bytes)
        return gm_null();
    gm_copy_bytes(bytes, value);
    return gm_bytes_value(gm_is_text(value.kind) ? GM_TEXT : value.kind, bytes, value.size);
}

/* These two give NULL for NULL, and for what they decline. */

/* Plain text, whose bytes can be read in place. */
GM_FN gm_value gm_as_text(gm_context *x, gm_value value) {
    uint8_t digits[GM_INTEGER_TEXT_BYTES];
    if (value.kind == GM_TEXT || value.kind == GM_NULL)
        return value;
    if (value.kind == GM_REAL || value.kind == GM_BLOB)
        return gm_decline(x);
    return gm_copy_of(x, value.kind == GM_INTEGER ? gm_integer_text(value.integer, digits) : value);
}

/* Of text, it takes only integers that mean the same as reals: so not '-0', and none that is long.
 */
GM_FN gm_value gm_as_number(gm_context *x, gm_value value) {
    enum { EXACT_DIGITS = 15 };
    if (!gm_has_bytes(value.kind))
        return value;
    const bool is_short_text = gm_is_text(value.kind) && value.size - 1 < EXACT_DIGITS;
    const bool is_negative = is_short_text && gm_byte(value, 0) == '-';
    return is_short_text && gm_parse_integer(&value) && value.kind == GM_INTEGER &&
                   (value.integer || !is_negative)
               ? value
               : gm_decline(x);
}

/* These two take a number. */

GM_FN double gm_real_of(gm_value number) {
    return number.kind == GM_INTEGER ? (double)number.integer : number.real;
}

GM_FN int64_t gm_integer_of(gm_value number) {
    return number.kind == GM_INTEGER ? number.integer
           : number.real <= -0x1p63  ? INT64_MIN
           : number.real >= 0x1p63   ? INT64_MAX
                                     : (int64_t)number.real;
}

/* Whether two values are the same in every way, as 1 and 1.0 are not. */
GM_FN bool gm_are_identical(gm_value a, gm_value b) {
    if (gm_has_bytes(a.kind) && gm_has_bytes(b.kind))
        return a.size == b.size && gm_rank(a.kind) == gm_rank(b.kind) &&
               !gm_compare_bytes(a, b, GM_BINARY);
    return a.kind == b.kind && (a.kind == GM_NULL || a.word == b.word);
}

#endif

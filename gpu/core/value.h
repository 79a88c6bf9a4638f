/* SQL values, and the affinities that convert them. */
#ifndef GM_VALUE_H
#define GM_VALUE_H

#include "base.h"

#if defined(__SSE2__) && !defined(__CUDACC__)
#define GM_SSE2
#include <emmintrin.h>
#endif

typedef enum gm_kind {
    GM_NULL, /* zero, so that a column's kinds serve as a mask */
    GM_INTEGER,
    GM_REAL,
    GM_BLOB,
    GM_TEXT,
    GM_HEX_UPPER, /* text of hex digits in one case, packed two to a byte */
    GM_HEX_LOWER,
} gm_kind;

/* It borrows its bytes. */
typedef struct gm_value {
    union {
        uint64_t word;
        int64_t integer;
        double real;
        const uint8_t *bytes;
    };
    uint32_t size; /* of text or a blob, unpacked */
    gm_kind kind;
} gm_value;

GM_FN gm_value gm_word_value(gm_kind kind, uint64_t word) {
    gm_value value = {{word}, 0, kind};
    return value;
}

GM_FN gm_value gm_bytes_value(gm_kind kind, const void *bytes, uint32_t size) {
    gm_value value = {{0}, size, kind};
    value.bytes = (const uint8_t *)bytes;
    return value;
}

GM_FN bool gm_has_bytes(gm_kind kind) {
    return kind >= GM_BLOB;
}

GM_FN bool gm_is_text(gm_kind kind) {
    return kind >= GM_TEXT;
}

GM_FN bool gm_is_packed(gm_kind kind) {
    return kind > GM_TEXT;
}

/* Whether the value equals some integer, which it then gives. */
GM_FN bool gm_integral(gm_value value, int64_t *integer) {
    *integer = value.integer;
    if (value.kind != GM_REAL)
        return value.kind == GM_INTEGER;
    if (!(value.real >= -0x1p63 && value.real < 0x1p63))
        return false;
    *integer = (int64_t)value.real;
    return (double)*integer == value.real;
}

#define GM_EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

/* Sets the top bit of each byte that is from `low` to `high`, and spoils the other bits. */
GM_FN uint64_t gm_bytes_between(uint64_t word, uint8_t low, uint8_t high) {
    uint64_t ascii = word & GM_EACH_BYTE(0x7F);
    return (ascii + GM_EACH_BYTE(0x80 - low)) & ~(ascii + GM_EACH_BYTE(0x7F - high)) & ~word;
}

GM_FN uint64_t gm_unpack_hex(uint32_t packed, gm_kind kind) {
    const char letter_gap = (char)((kind == GM_HEX_UPPER ? 'A' : 'a') - '0' - 10);
#ifdef GM_SSE2
    __m128i x = _mm_cvtsi32_si128((int)packed);
    x = _mm_unpacklo_epi8(_mm_srli_epi16(x, 4), x) & _mm_set1_epi8(15);
    __m128i gaps = _mm_cmpgt_epi8(x, _mm_set1_epi8(9)) & _mm_set1_epi8(letter_gap);
    return (uint64_t)(x + gaps)[0] + GM_EACH_BYTE('0');
#else
    uint64_t x = packed;
    x = (x | x << 16) & 0x0000FFFF0000FFFFULL;
    x = (x | x << 8) & 0x00FF00FF00FF00FFULL;
    x = (x >> 4 | x << 8) & GM_EACH_BYTE(15);
    uint64_t letters = (x + GM_EACH_BYTE(6)) >> 4 & GM_EACH_BYTE(1);
    return x + GM_EACH_BYTE('0') + letters * letter_gap;
#endif
}

/* Each byte is a hex digit or 0. */
GM_FN uint32_t gm_pack_hex(uint64_t digits) {
    uint64_t x = (digits & GM_EACH_BYTE(15)) + 9 * (digits >> 6 & GM_EACH_BYTE(1));
    x = (x << 4 | x >> 8) & 0x00FF00FF00FF00FFULL;
    x = (x | x >> 8) & 0x0000FFFF0000FFFFULL;
    return (uint32_t)(x | x >> 16);
}

/* Bytes `at` to `at + 8` of text or a blob, unpacked, with zeros from `end` on. at < end, and `at`
 * is a multiple of 8. */
GM_FN uint64_t gm_word_at(gm_value value, uint32_t at, uint32_t end) {
    uint32_t size = end - at < 8 ? end - at : 8;
    if (!gm_is_packed(value.kind))
        return gm_load(value.bytes + at, size);
    uint64_t digits = gm_unpack_hex((uint32_t)gm_load(value.bytes + at / 2, 4), value.kind);
    return digits & UINT64_MAX >> (64 - 8 * size);
}

GM_FN uint8_t gm_byte(gm_value value, uint32_t at) {
    return gm_is_packed(value.kind) ? (uint8_t)(gm_word_at(value, at & ~7U, at + 1) >> 8 * (at & 7))
                                    : value.bytes[at];
}

#ifdef GM_SSE2
GM_FN __m128i gm_sixteen_at(const uint8_t *bytes) {
    return _mm_loadu_si128((const __m128i *)bytes);
}

/* All ones in each byte that is from `low` to `high`. */
GM_FN __m128i gm_sixteen_between(__m128i bytes, char low, char high) {
    const __m128i above = _mm_sub_epi8(bytes, _mm_set1_epi8(low));
    return _mm_cmpeq_epi8(_mm_min_epu8(above, _mm_set1_epi8((char)(high - low))), above);
}

/* gm_packed_kind for text of at least 16 bytes. */
GM_FN gm_kind gm_packed_kind_of_long(gm_value text) {
    int upper = 0xFFFF, lower = 0xFFFF;
    for (uint32_t at = 0; at < text.size && (upper == 0xFFFF || lower == 0xFFFF); at += 16) {
        const __m128i bytes = gm_sixteen_at(text.bytes + gm_min(at, text.size - 16));
        const __m128i digits = gm_sixteen_between(bytes, '0', '9');
        upper &= _mm_movemask_epi8(digits | gm_sixteen_between(bytes, 'A', 'F'));
        lower &= _mm_movemask_epi8(digits | gm_sixteen_between(bytes, 'a', 'f'));
    }
    return upper == 0xFFFF ? GM_HEX_UPPER : lower == 0xFFFF ? GM_HEX_LOWER : GM_TEXT;
}

/* gm_pack_hex for 16 digits. */
GM_FN uint64_t gm_pack_sixteen(const uint8_t *digits) {
    __m128i x = gm_sixteen_at(digits);
    x = _mm_add_epi8(x, _mm_cmpgt_epi8(x, _mm_set1_epi8('9')) & _mm_set1_epi8(9));
    x &= _mm_set1_epi8(15);
    x = (_mm_slli_epi16(x, 4) | _mm_srli_epi16(x, 8)) & _mm_set1_epi16(0xFF);
    return (uint64_t)_mm_packus_epi16(x, x)[0];
}
#endif

/* The kind under which a value takes the least room. */
GM_FN gm_kind gm_packed_kind(gm_value value) {
    if (value.kind != GM_TEXT || value.size < 8)
        return value.kind;
#ifdef GM_SSE2
    if (value.size >= 16)
        return gm_packed_kind_of_long(value);
#endif
    const uint64_t all = GM_EACH_BYTE(0x80);
    uint64_t upper = all, lower = all;
    for (uint32_t at = 0; at < value.size && (upper == all || lower == all); at += 8) {
        uint64_t word = gm_load(value.bytes + gm_min(at, value.size - 8), 8);
        uint64_t digits = gm_bytes_between(word, '0', '9');
        upper &= digits | gm_bytes_between(word, 'A', 'F');
        lower &= digits | gm_bytes_between(word, 'a', 'f');
    }
    return upper == all ? GM_HEX_UPPER : lower == all ? GM_HEX_LOWER : GM_TEXT;
}

typedef enum gm_conversion {
    GM_AS_IS,
    GM_AS_NUMBER,     /* a numeric comparison: text that spells a number becomes it */
    GM_AS_NUMERIC,    /* a NUMERIC or INTEGER column: that, and whole reals become integers */
    GM_AS_REAL,       /* a REAL column: that, and integers become reals */
    GM_AS_TEXT,       /* numbers become text */
    GM_AS_TRUTH,      /* a condition by itself: text and blobs are cast to reals */
    GM_FOR_LIKE,      /* reals become text; a pattern's operation spells integers itself */
    GM_WHOLE_AS_REAL, /* a REAL column's record, in which a whole real is an integer */
} gm_conversion;

enum { GM_INTEGER_TEXT_BYTES = 20 };

/* An integer's decimal text, which it writes at the end of `room`. */
GM_FN gm_value gm_integer_text(int64_t integer, uint8_t room[GM_INTEGER_TEXT_BYTES]) {
    uint32_t at = GM_INTEGER_TEXT_BYTES;
    uint64_t rest = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
    do
        room[--at] = (uint8_t)('0' + rest % 10);
    while (rest /= 10);
    if (integer < 0)
        room[--at] = '-';
    return gm_bytes_value(GM_TEXT, room + at, GM_INTEGER_TEXT_BYTES - at);
}

/* Converts text that is plainly an integer, and leaves text that is plainly no number. */
GM_FN bool gm_parse_integer(gm_value *value) {
    bool negative = value->size && gm_byte(*value, 0) == '-', plain = true, after_digit = false;
    uint64_t magnitude = 0;
    uint32_t digits = 0, points = 0;
    for (uint32_t at = negative; at < value->size; at++) {
        uint8_t c = gm_byte(*value, at);
        bool digit = c >= '0' && c <= '9', sign = c == '-' || c == '+';
        points += c == '.';
        if (digit) {
            plain &= magnitude <= INT64_MAX / 10;
            magnitude = magnitude * 10 + (c - '0');
            digits++;
        } else if (c == 0) {
            return false;
        } else if (points > 1 ||
                   (sign ? after_digit : c > ' ' && c != '.' && c != 'e' && c != 'E')) {
            return true;
        } else {
            plain = false;
        }
        after_digit = digit;
    }
    if (!digits)
        return true;
    if (!plain || magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = gm_word_value(GM_INTEGER, negative ? 0 - magnitude : magnitude);
    return true;
}

/* Returns false, with the value unchanged, where only SQLite can do it: how it reads and writes
 * reals differs between its versions. */
GM_FN bool gm_convert(gm_value *value, gm_conversion conversion) {
    if (conversion == GM_AS_IS)
        return true;
    if (conversion == GM_WHOLE_AS_REAL) {
        if (value->kind == GM_INTEGER) {
            value->real = (double)value->integer;
            value->kind = GM_REAL;
        }
        return true;
    }
    if (conversion == GM_AS_TEXT)
        return value->kind != GM_INTEGER && value->kind != GM_REAL;
    if (conversion == GM_AS_TRUTH)
        return !gm_has_bytes(value->kind);
    if (conversion == GM_FOR_LIKE)
        return value->kind != GM_REAL;
    if (gm_is_text(value->kind) && !gm_parse_integer(value))
        return false;
    int64_t integer;
    if (conversion == GM_AS_REAL && value->kind == GM_INTEGER) {
        value->real = (double)value->integer;
        value->kind = GM_REAL;
    } else if (conversion == GM_AS_REAL && value->kind == GM_REAL) {
        value->real += 0.0; /* a REAL column has no -0.0 */
    } else if (conversion == GM_AS_NUMERIC && gm_integral(*value, &integer) &&
               integer != INT64_MIN) {
        *value = gm_word_value(GM_INTEGER, (uint64_t)integer);
    }
    return true;
}

#endif

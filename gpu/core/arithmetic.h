/* SQL's operators on numbers. An integer result that would overflow is worked out in reals. */
#ifndef GM_ARITHMETIC_H
#define GM_ARITHMETIC_H

#include "scalar.h"

/* Makes numbers of two operands. False if the result is NULL. */
GM_FN bool gm_are_numbers(gm_context *x, gm_value *a, gm_value *b) {
    if (a->kind == GM_NULL || b->kind == GM_NULL)
        return false;
    *a = gm_as_number(x, *a);
    *b = gm_as_number(x, *b);
    return a->kind != GM_NULL && b->kind != GM_NULL;
}

GM_FN bool gm_are_integers(gm_value a, gm_value b) {
    return a.kind == GM_INTEGER && b.kind == GM_INTEGER;
}

GM_SCALAR(add) {
    if (!gm_are_numbers(x, &a, &b))
        return gm_null();
    const uint64_t sum = a.word + b.word;
    return gm_are_integers(a, b) && !(((a.word ^ sum) & (b.word ^ sum)) >> 63)
               ? gm_word_value(GM_INTEGER, sum)
               : gm_real(gm_real_of(a) + gm_real_of(b));
}

GM_SCALAR(subtract) {
    if (!gm_are_numbers(x, &a, &b))
        return gm_null();
    const uint64_t difference = a.word - b.word;
    return gm_are_integers(a, b) && !(((a.word ^ b.word) & (a.word ^ difference)) >> 63)
               ? gm_word_value(GM_INTEGER, difference)
               : gm_real(gm_real_of(a) - gm_real_of(b));
}

GM_FN bool gm_product_fits(int64_t a, int64_t b) {
#ifdef __CUDA_ARCH__
    return __mul64hi(a, b) == (int64_t)((uint64_t)a * (uint64_t)b) >> 63;
#else
    return !__builtin_mul_overflow(a, b, &a);
#endif
}

GM_SCALAR(multiply) {
    if (!gm_are_numbers(x, &a, &b))
        return gm_null();
    return gm_are_integers(a, b) && gm_product_fits(a.integer, b.integer)
               ? gm_word_value(GM_INTEGER, a.word * b.word)
               : gm_real(gm_real_of(a) * gm_real_of(b));
}

GM_SCALAR(divide) {
    if (!gm_are_numbers(x, &a, &b) || gm_real_of(b) == 0)
        return gm_null();
    return gm_are_integers(a, b) && (a.integer != INT64_MIN || b.integer != -1)
               ? gm_integer(a.integer / b.integer)
               : gm_real(gm_real_of(a) / gm_real_of(b));
}

/* Reals are cut to integers first, but give a real. */
GM_SCALAR(remainder) {
    if (!gm_are_numbers(x, &a, &b) || !gm_integer_of(b))
        return gm_null();
    const int64_t rest = gm_integer_of(b) == -1 ? 0 : gm_integer_of(a) % gm_integer_of(b);
    return gm_are_integers(a, b) ? gm_integer(rest) : gm_real((double)rest);
}

GM_SCALAR(bit_and) {
    return gm_are_numbers(x, &a, &b) ? gm_integer(gm_integer_of(a) & gm_integer_of(b)) : gm_null();
}

GM_SCALAR(bit_or) {
    return gm_are_numbers(x, &a, &b) ? gm_integer(gm_integer_of(a) | gm_integer_of(b)) : gm_null();
}

GM_SCALAR(bit_not) {
    a = gm_as_number(x, a);
    return a.kind == GM_NULL ? a : gm_integer(~gm_integer_of(a));
}

/* gm_shift's flag. A negative count goes the other way. */
enum { GM_SHIFTS_RIGHT = 1 };

GM_SCALAR(shift) {
    if (!gm_are_numbers(x, &a, &b))
        return gm_null();
    const int64_t value = gm_integer_of(a), count = gm_integer_of(b);
    const uint64_t bits = count < 0 ? 0 - (uint64_t)count : (uint64_t)count;
    if ((count < 0) != (x->flags == GM_SHIFTS_RIGHT))
        return gm_integer(value >> gm_min(bits, 63));
    return gm_word_value(GM_INTEGER, bits < 64 ? (uint64_t)value << bits : 0);
}

/* The least integer is an error, and text gives a real. */
GM_SCALAR(absolute) {
    if (gm_has_bytes(a.kind) || (a.kind == GM_INTEGER && a.integer == INT64_MIN))
        return gm_decline(x);
    return a.kind == GM_INTEGER ? gm_integer(a.integer < 0 ? -a.integer : a.integer)
           : a.kind == GM_REAL  ? gm_real(a.real < 0 ? -a.real : a.real)
                                : a;
}

GM_SCALAR(to_integer) {
    a = gm_as_number(x, a);
    return a.kind == GM_NULL ? a : gm_integer(gm_integer_of(a));
}

GM_SCALAR(to_real) {
    a = gm_as_number(x, a);
    return a.kind == GM_NULL ? a : gm_real(gm_real_of(a));
}

GM_SCALAR(to_number) {
    return gm_as_number(x, a);
}

/* The flags are a gm_conversion. */
GM_SCALAR(apply_affinity) {
    return gm_convert(&a, (gm_conversion)x->flags) ? a : gm_decline(x);
}

/* clang-format off */
#define GM_ARITHMETIC(X) \
    X(add, 2) X(subtract, 2) X(multiply, 2) X(divide, 2) X(remainder, 2) X(bit_and, 2) \
    X(bit_or, 2) X(bit_not, 1) X(shift, 2) X(absolute, 1) X(to_integer, 1) X(to_real, 1) \
    X(to_number, 1) X(apply_affinity, 1)
/* clang-format on */

#endif

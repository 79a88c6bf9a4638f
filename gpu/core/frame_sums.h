/*
 * Exact sums and counts over frames.
 *
 * Each value is written as a fixed-point number, in limbs that leave room for the carries of all
 * the rows. One scan then gives the sums of everything before each place, and a frame's sum is the
 * difference of two of those. So a frame of any length and shape costs the same.
 */
#ifndef GM_FRAME_SUMS_H
#define GM_FRAME_SUMS_H

#include "aggregates.h"
#include "frames.h"

/* The magnitude of a number is `mantissa` times 2 to the `exponent`. */
typedef struct gm_scaled {
    uint64_t mantissa;
    int exponent;
} gm_scaled;

GM_FN gm_scaled gm_scaled_magnitude(gm_value number) {
    const int biased = (int)(number.word >> 52 & 0x7FF);
    gm_scaled scaled = {number.integer < 0 ? 0 - number.word : number.word, 0};
    if (number.kind == GM_REAL) {
        scaled.mantissa = (number.word & ((1ULL << 52) - 1)) | (uint64_t)(biased > 0) << 52;
        scaled.exponent = (biased ? biased : 1) - 1075;
    }
    return scaled;
}

/* What the survey of some summands finds. It starts as zeros. The magnitudes have no bit below
 * 2 to the (GM_SCALE_BIAS - lowest), and are less than 2 to the (highest - GM_SCALE_BIAS). */
typedef struct gm_summands {
    uint64_t seen, lowest, highest;
    uint64_t largest_integer;
} gm_summands;

enum { GM_SCALE_BIAS = 2048 };

typedef struct gm_survey_summands_args {
    gm_framed_values framed;
    gm_summands *found;
} gm_survey_summands_args;

GM_FN void gm_survey_summands_step(const gm_survey_summands_args *a, uint64_t stretch) {
    const uint64_t end = gm_stretch_end(stretch, a->framed.window.partitions.rows);
    gm_summands own = {0};
    for (uint64_t place = stretch * GM_STRETCH; place < end; place++) {
        const gm_value value = gm_framed_value(&a->framed, place);
        const gm_scaled scaled = gm_scaled_magnitude(value);
        own.seen |= 1U << value.kind;
        if (gm_rank(value.kind) != gm_rank(GM_INTEGER) || !scaled.mantissa)
            continue;
        const int lowest = scaled.exponent + gm_trailing_zeros(scaled.mantissa);
        const int highest = scaled.exponent + 64 - gm_leading_zeros(scaled.mantissa);
        own.lowest = gm_max(own.lowest, GM_SCALE_BIAS - lowest);
        own.highest = gm_max(own.highest, GM_SCALE_BIAS + highest);
        if (value.kind == GM_INTEGER)
            own.largest_integer = gm_max(own.largest_integer, scaled.mantissa);
    }
    gm_atomic_set_bits(&a->found->seen, own.seen);
    gm_atomic_max(&a->found->lowest, own.lowest);
    gm_atomic_max(&a->found->highest, own.highest);
    gm_atomic_max(&a->found->largest_integer, own.largest_integer);
}

/* Arrays with a word for each place, and one before those. They lie end to end, for one scan. */
typedef struct gm_frame_sums {
    uint64_t stride;
    int64_t *values; /* 1 for each that is not NULL; none if all are so */
    int64_t *reals;  /* 1 for each real, if a sum's type depends on them */
    int64_t *limbs;  /* the lowest's first */
    int limb_count, limb_bits;
    int exponent; /* of the lowest's unit */
} gm_frame_sums;

typedef struct gm_write_summands_args {
    gm_framed_values framed;
    gm_frame_sums sums;
} gm_write_summands_args;

/* The elements are the words of an array, so the first is no place's. */
GM_FN void gm_write_summands_step(const gm_write_summands_args *a, uint64_t i) {
    const gm_frame_sums *sums = &a->sums;
    const gm_value value = i ? gm_framed_value(&a->framed, i - 1) : gm_null();
    const gm_scaled scaled = gm_scaled_magnitude(value);
    if (sums->values)
        sums->values[i] = value.kind != GM_NULL;
    if (sums->reals)
        sums->reals[i] = value.kind == GM_REAL;
    for (int k = 0; k < sums->limb_count; k++) {
        const int shift = scaled.exponent - sums->exponent - k * sums->limb_bits;
        const uint64_t shifted = value.kind == GM_NULL || shift <= -64 || shift >= 64 ? 0
                                 : shift < 0 ? scaled.mantissa >> -shift
                                             : scaled.mantissa << shift;
        const int64_t limb = (int64_t)(shifted & ((1ULL << sums->limb_bits) - 1));
        sums->limbs[k * sums->stride + i] = value.integer < 0 ? -limb : limb;
    }
}

/* The scan's sums wrap, and their difference is right all the same. */
GM_FN int64_t gm_sum_over(const int64_t *before, gm_places places) {
    return (int64_t)((uint64_t)before[places.end] - (uint64_t)before[places.first]);
}

GM_FN int64_t gm_limb_over(const gm_frame_sums *sums, int k, gm_places places) {
    return k < sums->limb_count ? gm_sum_over(sums->limbs + k * sums->stride, places) : 0;
}

/* It is known to be an integer that fits. */
GM_FN gm_value gm_integer_sum_over(const gm_frame_sums *sums, gm_places places) {
    uint64_t sum = 0;
    int64_t carry = 0;
    for (int k = 0, shift = sums->exponent; shift < 64; k++, shift += sums->limb_bits) {
        carry += gm_limb_over(sums, k, places);
        const uint64_t digit = (uint64_t)carry & ((1ULL << sums->limb_bits) - 1);
        sum |= shift <= -64 ? 0 : shift < 0 ? digit >> -shift : digit << shift;
        carry >>= sums->limb_bits;
    }
    return gm_word_value(GM_INTEGER, sum);
}

/* The nearest real. The carries are passed on once to learn the sign, and again for the digits. */
GM_FN double gm_real_sum_over(const gm_frame_sums *sums, gm_places places) {
    int64_t carry = 0;
    for (int k = 0; k < sums->limb_count; k++)
        carry = (carry + gm_limb_over(sums, k, places)) >> sums->limb_bits;
    const int64_t sign = carry < 0 ? -1 : 1;
    /* The highest 64 bits so far. The last only says that there is more, as rounding must know. */
    gm_scaled high = {0, 0};
    carry = 0;
    for (int k = 0; k < sums->limb_count; k++, carry >>= sums->limb_bits) {
        carry += sign * gm_limb_over(sums, k, places);
        const uint64_t digit =
            (uint64_t)carry &
            (k + 1 < sums->limb_count ? (1ULL << sums->limb_bits) - 1 : UINT64_MAX);
        if (!digit)
            continue;
        const int zeros = gm_leading_zeros(digit), exponent = k * sums->limb_bits - zeros;
        const int shift = high.mantissa ? exponent - high.exponent : 64;
        const uint64_t kept = shift < 64 ? high.mantissa >> shift : 0;
        high.mantissa = digit << zeros | kept | (high.mantissa != (shift < 64 ? kept << shift : 0));
        high.exponent = exponent;
    }
    return high.mantissa
               ? (double)sign * ldexp((double)high.mantissa, high.exponent + sums->exponent)
               : 0;
}

typedef struct gm_sum_frames_args {
    gm_window_view window;
    gm_frame frame;
    gm_frame_sums sums;
    gm_function function;
    bool has_integers;
    gm_column to;
} gm_sum_frames_args;

GM_FN gm_value gm_frame_total(const gm_sum_frames_args *a, gm_places partition, gm_places places) {
    const gm_frame_sums *sums = &a->sums;
    const int64_t count =
        sums->values ? gm_sum_over(sums->values, places) : (int64_t)(places.end - places.first);
    if (a->function == GM_COUNT_OF)
        return gm_integer(count);
    if (!count && a->function != GM_TOTAL_OF)
        return gm_null();
    /* SQLite's sum stays a real once one has been added, though that has left the frame. */
    partition.end = places.end;
    if (a->function == GM_SUM_OF && a->has_integers &&
        !(sums->reals && gm_sum_over(sums->reals, partition)))
        return gm_integer_sum_over(sums, places);
    const double sum = gm_real_sum_over(sums, places);
    return gm_real(a->function == GM_AVERAGE_OF ? sum / (double)count : sum);
}

GM_FN void gm_sum_frames_step(const gm_sum_frames_args *a, uint64_t stretch) {
    const uint64_t end = gm_stretch_end(stretch, a->to.rows);
    gm_places partition = {0, 0}, last = {GM_NONE, GM_NONE};
    gm_value total = gm_null();
    for (uint64_t place = stretch * GM_STRETCH; place < end; place++) {
        if (place >= partition.end)
            partition = gm_run_around(&a->window.partitions, place);
        const gm_places places = gm_frame_at(&a->window, a->frame, partition, place);
        if (places.first != last.first || places.end != last.end)
            total = gm_frame_total(a, partition, last = places);
        gm_put_number(&a->to, place, total);
    }
}

#endif

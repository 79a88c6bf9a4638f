/*
 * A row's sort keys as a string of bits, which a radix sort takes a word at a time.
 *
 * A value has parts, each a word that is compared as unsigned: its class, then its number, then its
 * bytes eight at a time. A survey of the column shows which bits of each part can differ, and only
 * those are packed. So an ISO date takes about 18 bits, and several keys often fit in one word.
 */
#ifndef GM_SORT_WORDS_H
#define GM_SORT_WORDS_H

#include "runs.h"

/* A term of an ORDER BY, as kernels take it. */
typedef struct gm_sort_column {
    gm_column values;
    gm_collation collation;
    bool descends, nulls_are_greatest;
} gm_sort_column;

enum { GM_CLASS_PART, GM_NUMBER_PART, GM_FIRST_BYTES_PART };

/* NULL, numbers, text and blobs, from 0 to 3 in the key's ascending order. */
GM_FN uint32_t gm_class_part(const gm_sort_column *key, gm_kind kind) {
    return (uint32_t)(gm_rank(kind) - key->nulls_are_greatest) & 3;
}

/* Both zeros have one word, and a real's low zero bits stay so. */
GM_FN uint64_t gm_number_part(gm_value number, bool as_real) {
    if (!as_real)
        return number.word ^ GM_SIGN_BIT;
    gm_convert(&number, GM_WHOLE_AS_REAL);
    return number.word >> 63 ? GM_SIGN_BIT - (number.word << 1 >> 1) : GM_SIGN_BIT + number.word;
}

/* `size` is the collated one, and there are zeros after that. */
GM_FN uint64_t gm_bytes_part(gm_value value, gm_collation collation, uint32_t size, uint32_t word) {
    return word < gm_ceil_div(size, 8)
               ? gm_swap_bytes(gm_collated_word_at(value, collation, 8 * word, size))
               : 0;
}

/* ---- Surveys ---- */

enum { GM_SURVEYED_WORDS = 6 };

/* What it adds to `seen` for text or a blob whose NULs can be taken for the zeros after its end. */
enum { GM_SEEN_NUL = 1 << 21 };

/* These start as zeros, and their words only gain bits or are raised. So the least of anything is
 * kept as its complement. */
typedef struct gm_extremes {
    uint64_t not_least, greatest;
    uint64_t ones; /* the bits that are ever set */
} gm_extremes;

typedef struct gm_survey {
    uint64_t seen;
    gm_extremes integers, reals, sizes;
    /* The bits that are ever set, and ever clear, in those words of bytes that are surveyed. */
    uint64_t ones[GM_SURVEYED_WORDS], zeros[GM_SURVEYED_WORDS];
} gm_survey;

GM_FN void gm_note_extremes(gm_extremes *extremes, uint64_t word) {
    extremes->not_least = gm_max(extremes->not_least, ~word);
    extremes->greatest = gm_max(extremes->greatest, word);
    extremes->ones |= word;
}

GM_FN void gm_share_extremes(gm_extremes *shared, gm_extremes own) {
    gm_atomic_max(&shared->not_least, own.not_least);
    gm_atomic_max(&shared->greatest, own.greatest);
    gm_atomic_set_bits(&shared->ones, own.ones);
}

typedef struct gm_survey_key_args {
    gm_sort_column key;
    uint32_t first_word;
    gm_survey *survey;
} gm_survey_key_args;

GM_FN void gm_survey_bytes(const gm_survey_key_args *a, gm_value value, gm_survey *own) {
    const gm_collation collation = a->key.collation;
    const uint32_t size = gm_collated_size(value, collation);
    gm_note_extremes(&own->sizes, size);
    if (gm_folds(value, collation) ? size < value.size : size && !gm_byte(value, size - 1))
        own->seen |= GM_SEEN_NUL;
    for (uint32_t k = 0; k < GM_SURVEYED_WORDS && a->first_word + k < gm_ceil_div(size, 8); k++) {
        const uint64_t word = gm_bytes_part(value, collation, size, a->first_word + k);
        own->ones[k] |= word;
        own->zeros[k] |= ~word;
    }
}

GM_FN void gm_survey_key_step(const gm_survey_key_args *a, uint64_t stretch) {
    const uint64_t end = gm_stretch_end(stretch, a->key.values.rows);
    gm_survey own = {0};
    for (uint64_t row = stretch * GM_STRETCH; row < end; row++) {
        const gm_value value = gm_column_value(&a->key.values, row);
        own.seen |= 1U << value.kind;
        if (value.kind == GM_INTEGER)
            gm_note_extremes(&own.integers, gm_number_part(value, false));
        else if (value.kind == GM_REAL)
            gm_note_extremes(&own.reals, gm_number_part(value, true));
        else if (value.kind != GM_NULL)
            gm_survey_bytes(a, value, &own);
    }
    gm_atomic_set_bits(&a->survey->seen, own.seen);
    gm_share_extremes(&a->survey->integers, own.integers);
    gm_share_extremes(&a->survey->reals, own.reals);
    gm_share_extremes(&a->survey->sizes, own.sizes);
    for (uint32_t k = 0; k < GM_SURVEYED_WORDS; k++) {
        gm_atomic_set_bits(&a->survey->ones[k], own.ones[k]);
        gm_atomic_set_bits(&a->survey->zeros[k], own.zeros[k]);
    }
}

/* ---- Packing ---- */

/* Some neighbouring bits of a part. */
typedef struct gm_bit_field {
    uint8_t shift, bits;
} gm_bit_field;

enum {
    GM_MOST_PACKED_BITS = 63, /* as words are sorted with a sign */
    GM_SURVEYED_PARTS = GM_FIRST_BYTES_PART + GM_SURVEYED_WORDS,
};

/* The bits that one key gives to a word, from the highest down. */
typedef struct gm_key_fields {
    uint32_t bits; /* in all */
    uint32_t first_word;
    uint64_t least_number; /* which is first taken from each */
    bool as_reals;
    uint8_t ends[GM_SURVEYED_PARTS]; /* of each part's fields */
    gm_bit_field each[GM_MOST_PACKED_BITS];
} gm_key_fields;

GM_FN uint64_t gm_add_fields(uint64_t packed, const gm_key_fields *fields, uint32_t part,
                             uint64_t word) {
    for (uint32_t k = part ? fields->ends[part - 1] : 0; k < fields->ends[part]; k++) {
        const gm_bit_field field = fields->each[k];
        packed = packed << field.bits | (word >> field.shift & ((1ULL << field.bits) - 1));
    }
    return packed;
}

/* Adds a key's fields to the low end of each row's word. */
typedef struct gm_pack_key_args {
    gm_sort_column key;
    gm_key_fields fields;
    bool is_first;
    gm_array words;
} gm_pack_key_args;

GM_FN void gm_pack_key_step(const gm_pack_key_args *a, uint64_t row) {
    const gm_key_fields *fields = &a->fields;
    const gm_value value = gm_column_value(&a->key.values, row);
    const uint32_t count = fields->ends[GM_SURVEYED_PARTS - 1];
    uint64_t packed = gm_add_fields(0, fields, GM_CLASS_PART, gm_class_part(&a->key, value.kind));
    packed = gm_add_fields(packed, fields, GM_NUMBER_PART,
                           gm_rank(value.kind) == gm_rank(GM_INTEGER)
                               ? gm_number_part(value, fields->as_reals) - fields->least_number
                               : 0);
    if (fields->ends[GM_NUMBER_PART] < count) {
        const gm_collation collation = a->key.collation;
        const uint32_t size = gm_collated_size(value, collation);
        for (uint32_t part = GM_FIRST_BYTES_PART; fields->ends[part - 1] < count; part++)
            packed = gm_add_fields(packed, fields, part,
                                   gm_bytes_part(value, collation, size,
                                                 fields->first_word + part - GM_FIRST_BYTES_PART));
    }
    if (a->key.descends)
        packed ^= (1ULL << fields->bits) - 1;
    gm_set(a->words, row, (a->is_first ? 0 : gm_get(a->words, row) << fields->bits) | packed);
}

/* Gives each place the number of its run, and then the `bits` of its row's word. */
typedef struct gm_place_words_args {
    gm_runs runs;
    gm_array order, of_rows, of_places;
    uint32_t bits;
} gm_place_words_args;

GM_FN void gm_place_words_step(const gm_place_words_args *a, uint64_t place) {
    gm_set(a->of_places, place,
           gm_run_at(&a->runs, place) << a->bits | gm_get(a->of_rows, gm_get(a->order, place)));
}

/* ---- Rows whose words are tied ---- */

/* Rows in an order that is right between its runs, and goes by row within them. */
typedef struct gm_ties {
    const gm_sort_column *keys; /* on the device */
    uint32_t key_count;
    gm_runs runs;
    gm_array order;
} gm_ties;

GM_FN int gm_compare_under(const gm_sort_column *key, gm_value a, gm_value b) {
    const int order = gm_rank(a.kind) != gm_rank(b.kind)
                          ? (int)gm_class_part(key, a.kind) - (int)gm_class_part(key, b.kind)
                          : gm_compare(a, b, key->collation);
    return key->descends ? -order : order;
}

/* By the keys, then by row. */
GM_FN int gm_compare_rows(const gm_ties *ties, uint64_t a, uint64_t b) {
    for (const gm_sort_column *key = ties->keys; key < ties->keys + ties->key_count; key++) {
        const int order = gm_compare_under(key, gm_column_value(&key->values, a),
                                           gm_column_value(&key->values, b));
        if (order)
            return order;
    }
    return GM_ORDER_OF(a, b);
}

/* A part of one of the keys, as a number that is less for one that is compared sooner. */
GM_FN uint64_t gm_key_part(uint32_t key, uint32_t part) {
    return (uint64_t)key << 32 | part;
}

/* For two values that are not equal: no earlier part differs. */
GM_FN uint32_t gm_first_unlike_part(gm_value a, gm_value b, gm_collation collation) {
    if (gm_rank(a.kind) != gm_rank(b.kind) || !gm_has_bytes(a.kind))
        return GM_CLASS_PART;
    const uint32_t a_size = gm_collated_size(a, collation), b_size = gm_collated_size(b, collation);
    uint32_t word = 0;
    while (word < gm_min(a_size, b_size) / 8 &&
           gm_bytes_part(a, collation, a_size, word) == gm_bytes_part(b, collation, b_size, word))
        word++;
    return GM_FIRST_BYTES_PART + word;
}

/* What neighbours in a run show. It starts as zeros. */
typedef struct gm_disorder {
    uint64_t is_found;       /* some row belongs before the one that it follows */
    uint64_t not_first_part; /* the complement of the first gm_key_part in which any differ */
} gm_disorder;

/* It stops once it has found disorder, and a difference that is no later than `next_part`. */
typedef struct gm_find_disorder_args {
    gm_ties ties;
    uint64_t next_part;
    gm_disorder *disorder;
} gm_find_disorder_args;

GM_FN void gm_find_disorder_step(const gm_find_disorder_args *a, uint64_t stretch) {
    const gm_ties *ties = &a->ties;
    const uint64_t first = stretch * GM_STRETCH;
    uint64_t first_part = ~gm_atomic_load(&a->disorder->not_first_part);
    bool is_found = gm_atomic_load(&a->disorder->is_found);
    /* The places whose rows are equal to the ones before them, in the keys so far. */
    uint64_t tied = ~ties->runs.starts[stretch] & gm_places_in_stretch(stretch, ties->runs.rows);
    for (uint32_t k = 0; k < ties->key_count && tied; k++) {
        const gm_sort_column key = ties->keys[k];
        const uint64_t wanted_part = gm_max(a->next_part, gm_key_part(k, 0));
        if (is_found && first_part <= wanted_part)
            break;
        gm_prefetch_values(&key.values, ties->order, first, tied | tied >> 1);
        for (uint64_t rest = tied; rest; rest &= rest - 1) {
            const uint64_t place = first + gm_trailing_zeros(rest);
            const gm_value before = gm_column_value(&key.values, gm_row_at(ties->order, place - 1));
            const gm_value value = gm_column_value(&key.values, gm_row_at(ties->order, place));
            const int order =
                gm_share_a_value(before, value) ? 0 : gm_compare_under(&key, before, value);
            is_found |= order > 0;
            tied ^= order ? rest & (0 - rest) : 0;
            if (order && first_part > wanted_part)
                first_part = gm_min(
                    first_part, gm_key_part(k, gm_first_unlike_part(before, value, key.collation)));
        }
    }
    gm_atomic_set_bits(&a->disorder->is_found, is_found);
    gm_atomic_max(&a->disorder->not_first_part, ~first_part);
}

#endif

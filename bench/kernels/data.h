/* Makes and checks the benchmarks' data, one element at a time, on either device. */
#ifndef BENCH_DATA_H
#define BENCH_DATA_H

#include "gpu/hashtable.h"
#include "gpu/sort.h"

typedef enum pass_kind {
    MAKE_KEYS,     /* into `a` */
    MAKE_NUMBERS,  /* 0, 1, 2 ... */
    MAKE_ENTROPY,  /* the AND of `words` random words */
    MAKE_RUNS,     /* keys in runs of `words` */
    WRONG_FOUND,   /* how many of `found` disagree with the keys' making */
    KEPT,          /* how many keys should be found */
    WRONG_VALUES,  /* how many of `b` are not an earlier place of the same key in `a` */
    FIRST_VALUES,  /* how many of `b` are their own place */
    CHECKSUM,      /* of `a`, in any order */
    INVERSIONS,    /* in `a` */
    WRONG_RUNNING, /* in `scan` */
} pass_kind;

typedef struct pass {
    pass_kind kind;
    uint64_t count;
    gm_array a, b;
    const uint8_t *found;
    uint64_t inputs;  /* N: keys below it are the hash table's */
    int multiplicity; /* 0 for unique keys */
    double matching;  /* the share of keys kept */
    bool scrambled, real;
    int words, bits;
    gm_scan scan;
} pass;

GM_FN uint64_t draw(uint64_t stream, uint64_t i) {
    return gm_mix64(gm_mix64(42 + stream) + i * GM_XXH_P1);
}

/* A shuffle of 0 to n - 1 that needs no memory: a bijection on enough bits, repeated until it lands
 * in range. */
GM_FN uint64_t shuffled(uint64_t stream, uint64_t i, uint64_t n) {
    int bits = 64 - gm_leading_zeros(n | 2);
    do
        for (int round = 0; round < 4; round++) {
            i = (i * GM_XXH_P2 + draw(stream, round)) & UINT64_MAX >> (64 - bits);
            i ^= i >> bits / 2;
        }
    while (i >= n);
    return i;
}

GM_FN bool kept(const pass *p, uint64_t i) {
    return (double)(draw(1, i) >> 11) < p->matching * 0x1p53;
}

GM_FN uint64_t make_key(const pass *p, uint64_t i) {
    uint64_t n = p->inputs;
    uint64_t key = !kept(p, i)       ? n + gm_mul_high(draw(2, i), gm_ones(p->a.wide) / 2 - n)
                   : p->multiplicity ? gm_mul_high(draw(3, i), gm_ceil_div(n, p->multiplicity))
                                     : shuffled(4 + p->words, i % n, n);
    return !p->scrambled ? key : p->a.wide ? gm_mix64(key) : gm_mix32((uint32_t)key);
}

GM_FN uint64_t make_entropy(const pass *p, uint64_t i) {
    uint64_t word = UINT64_MAX >> (64 - p->bits);
    for (int w = 0; w < p->words; w++)
        word &= draw(8 + w, i);
    return p->real && (word >> 52 & 0x7FF) == 0x7FF ? word ^ 1ULL << 62 : word; /* no NaN */
}

GM_FN bool inverted(const pass *p, uint64_t i) {
    gm_value x = gm_word_value(GM_REAL, gm_get(p->a, i - 1)),
             y = gm_word_value(GM_REAL, gm_get(p->a, i));
    return p->real     ? x.real > y.real
           : p->a.wide ? x.integer > y.integer
                       : (int32_t)x.word > (int32_t)y.word;
}

GM_FN int64_t running(const gm_scan *s, uint64_t i) {
    if (gm_starts_run(s, i))
        return s->exclusive ? s->initial : s->in[i];
    return gm_combine(s->op, s->out[i - 1], s->in[i - s->exclusive]);
}

/* Element i's part in a pass, which returns their sum. */
GM_FN uint64_t pass_element(const pass *p, uint64_t i) {
    switch (p->kind) {
    case WRONG_FOUND:
        return p->found[i] != kept(p, i);
    case KEPT:
        return kept(p, i);
    case WRONG_VALUES:
        return gm_get(p->b, i) > i || gm_get(p->a, gm_get(p->b, i)) != gm_get(p->a, i);
    case FIRST_VALUES:
        return gm_get(p->b, i) == i;
    case CHECKSUM:
        return gm_mix64(gm_get(p->a, i));
    case INVERSIONS:
        return i && inverted(p, i);
    case WRONG_RUNNING:
        return p->scan.out[i] != running(&p->scan, i);
    default:
        gm_set(p->a, i,
               p->kind == MAKE_KEYS      ? make_key(p, i)
               : p->kind == MAKE_ENTROPY ? make_entropy(p, i)
               : p->kind == MAKE_RUNS    ? i / p->words
                                         : i);
        return 0;
    }
}

#endif

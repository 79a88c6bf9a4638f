/* The arithmetic that decides each generated value. generate.c describes the tables.
 *
 * harness/duck.py repeats it in SQL, which is why no product here exceeds 63 bits. */
#ifndef BENCH_RECIPE_H
#define BENCH_RECIPE_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

enum { KEY_BITS = 40, BLOCK = 1000, ERAS = 8 };

/* The shop's year has twelve months of 28 days. */
enum { COUNTRIES = 47, MONTH = 28, DAYS = 12 * MONTH, DAY_BYTES = 10, ONE_PER_CENT = 100 };

typedef struct {
    bool events, dense, skewed;
    const char *digits; /* NULL for integers */
    uint32_t rows, keys, miss_every;
    uint32_t blocks; /* the shuffle covers this many times BLOCK rows */
    uint64_t stride; /* the room for each key; if they are skewed, for each of the first era */
} recipe;

static inline uint32_t mix(uint32_t x, uint32_t salt) {
    x = (x + salt) * 0x2c1b3c6dU;
    x = (x ^ (x >> 15)) * 0x297a2d39U;
    return x ^ (x >> 15);
}

/* A permutation: three Feistel rounds over a row's block and its place in the block. */
static inline uint32_t shuffle(const recipe *plan, uint32_t row) {
    uint64_t block = row / BLOCK, place = row % BLOCK;
    place = (place + mix(block, 1)) % BLOCK;
    block = (block + mix(place, 2)) % plan->blocks;
    place = (place + mix(block, 3)) % BLOCK;
    return block * BLOCK + place;
}

/* The number of the key that a row holds. */
static inline uint32_t place_in_list(const recipe *plan, uint32_t row) {
    return plan->events ? shuffle(plan, row) % plan->keys : row;
}

/* True for exactly one row in each run of `every`. */
static inline bool is_picked(uint32_t row, uint32_t every, uint32_t salt) {
    return every && row % every == mix(row / every, salt) % every;
}

static inline bool misses(const recipe *plan, uint32_t row) {
    return is_picked(row, plan->miss_every, 4);
}

/* Each key lies somewhere in a stride of its own. Skewed keys come in eras of equally many, and
 * each era's stride is twice the last one's, so half of them lie in a seventeenth of the range.
 * A miss lies half a stride from the key, where there is no other; or after the dense keys. */
static inline int64_t key_of(const recipe *plan, uint32_t index, bool miss) {
    if (plan->dense)
        return 1 + (int64_t)index + (miss ? plan->keys : 0);
    uint64_t each = plan->skewed ? plan->keys / ERAS : plan->keys;
    uint64_t stride = plan->stride << (index / each);
    uint64_t start = each * (stride - plan->stride) + index % each * stride;
    return (int64_t)(start + (mix(index, 5) + miss * (stride / 2)) % stride);
}

static inline uint32_t amount_of(uint32_t index) {
    return index % 1000 + 1;
}

static inline uint32_t country_of(uint32_t index) {
    return mix(index, 10) % COUNTRIES;
}

static inline uint32_t day_of(uint32_t row) {
    return mix(row, 11) % DAYS;
}

static inline uint32_t imported_day_of(uint32_t row) {
    return (day_of(row) + is_picked(row, ONE_PER_CENT, 12)) % DAYS;
}

static inline void spell_day(char out[static DAY_BYTES + 1], uint32_t day) {
    sqlite3_snprintf(DAY_BYTES + 1, out, "2026-%02u-%02u", day / MONTH + 1, day % MONTH + 1);
}

/* Fills the shop's tables of answers, and returns SQLite's code: answers.c. */
int write_answers(sqlite3 *db, const recipe *plan);

#endif

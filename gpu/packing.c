/* Choosing a packing, and packing a map's keys. host/key_sets.h packs the rows that are looked up.
 */
#include "packing.h"

#include <pthread.h>

#include "backend.h"
#include "key_set.h"

/* Integers have digits on each side of their range, for appended ids. */
enum { SPARE_SHARE = 8, SPARE_DIGITS = 64 };

static bool is_binary_text(const gm_key_column *key) {
    return key->collation == GM_BINARY &&
           !(key->values.seen & GM_SEEN_KINDS & ~(GM_SEEN_NULL | GM_SEEN_TEXT));
}

gm_packing *gm_packing_create(const gm_queue *host, gm_heap *heap, gm_tuples keys) {
    gm_packing packing = {.width = keys.width};
    uint64_t words = 1;
    for (uint32_t k = 0; k < keys.width; k++) {
        const gm_key_column *key = &keys.columns[k];
        gm_digits *digits = &packing.columns[k];
        if (gm_only_integers(key->values.seen)) {
            gm_key_range range = gm_range_of(host, &key->values);
            if (range.span >> 62)
                return NULL;
            uint64_t spare = range.span / SPARE_SHARE + SPARE_DIGITS;
            digits->least = range.least - spare;
            digits->radix = range.span + 2 * spare;
        } else if (is_binary_text(key)) {
            digits->texts = gm_allocate_zeros(host, heap, sizeof *digits->texts);
            digits->radix = GM_TEXT_SLOTS + 1;
        }
        if (!digits->radix || __builtin_mul_overflow(words, digits->radix, &words))
            return NULL;
    }
    return gm_duplicate(host, heap, GM_CPU, &packing, sizeof packing);
}

/* What the workers share. */
typedef struct packer {
    const gm_packing *packing;
    gm_tuples keys;
    uint64_t first_row;
    uint64_t *words;
    pthread_mutex_t lock; /* for adding texts */
    uint64_t failed;      /* atomic */
} packer;

/* The digit for a value that had none, if it is a text that there is room for. */
static uint64_t new_digit(packer *p, gm_digits digits, gm_value value) {
    uint32_t slot;
    if (!digits.texts || !gm_is_short_text(value))
        return GM_NONE;
    pthread_mutex_lock(&p->lock);
    if (!gm_find_text(digits.texts, gm_short_text_of(value), &slot) && slot < GM_TEXT_SLOTS)
        gm_add_text(digits.texts, gm_short_text_of(value), slot);
    pthread_mutex_unlock(&p->lock);
    return gm_digit(digits, value);
}

/* Takes one more column into the words of some rows. False if a value has no digit. */
static bool add_digits(packer *p, uint32_t k, uint64_t first, uint64_t end) {
    const gm_digits digits = p->packing->columns[k];
    const gm_column column = p->keys.columns[k].values;
    uint64_t *const words = p->words;
    if (!digits.texts && !column.kinds) {
        bool all_fit = true;
        for (uint64_t i = first, row = p->first_row + first; i < end; i++, row++) {
            uint64_t digit = gm_integer_digit(digits, column.words[row]);
            all_fit &= digit != GM_NONE;
            words[i] = (k ? words[i] * digits.radix : 0) + digit;
        }
        return all_fit;
    }
    for (uint64_t i = first, row = p->first_row + first; i < end; i++, row++) {
        const gm_value value = gm_column_value(&column, row);
        uint64_t digit = gm_digit(digits, value);
        if (digit == GM_NONE && (digit = new_digit(p, digits, value)) == GM_NONE)
            return false;
        words[i] = (k ? words[i] * digits.radix : 0) + digit;
    }
    return true;
}

static void pack_range(void *context, uint64_t first, uint64_t end) {
    packer *p = context;
    for (uint32_t k = 0; k < p->keys.width && !gm_atomic_load(&p->failed); k++)
        if (!add_digits(p, k, first, end))
            gm_atomic_set_bits(&p->failed, 1);
}

gm_column gm_pack(const gm_queue *host, gm_heap *heap, gm_packing *packing, gm_tuples keys,
                  uint64_t first_row) {
    uint64_t count = keys.columns->values.rows - first_row;
    packer p = {.packing = packing,
                .keys = keys,
                .first_row = first_row,
                .words = gm_allocate(host, heap, count * sizeof *p.words),
                .lock = PTHREAD_MUTEX_INITIALIZER};
    if (p.words)
        gm_for_about(host, count, GM_CPU_GRAIN, pack_range, &p);
    if (p.failed || !gm_ok(host->call))
        return (gm_column){0};
    return (gm_column){.rows = count, .words = p.words, .seen = GM_SEEN_INTEGER};
}

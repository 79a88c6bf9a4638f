/* See packing.h. */
#include "packing.h"

#include "backend.h"
#include "key_set_build.h"

/* Integers have digits on each side of their range, for appended ids. */
enum { SPARE_SHARE = 8, SPARE_DIGITS = 64 };

static bool is_binary_text(const gm_key_column *key) {
    return key->collation == GM_BINARY &&
           !(key->values.seen & GM_SEEN_KINDS & ~(GM_SEEN_NULL | GM_SEEN_TEXT));
}

gm_packing *gm_packing_create(const gm_queue *queue, gm_heap *heap, const gm_key_column *keys,
                              uint32_t width, bool leaves_room) {
    gm_packing packing = {0};
    uint64_t words = 1;
    for (uint32_t k = 0; k < width; k++) {
        const gm_key_column *key = &keys[k];
        gm_digits *digits = &packing.columns[k];
        if (gm_only_integers(key->values.seen)) {
            gm_key_range range = gm_range_of(queue, &key->values);
            if (range.span >> 62)
                return NULL;
            const uint64_t spare = leaves_room ? range.span / SPARE_SHARE + SPARE_DIGITS : 0;
            digits->least = range.least - spare;
            digits->radix = range.span + 2 * spare + 2;
        } else if (is_binary_text(key)) {
            digits->texts = gm_allocate_zeros(queue, heap, sizeof *digits->texts);
            digits->radix = GM_TEXT_SLOTS + 1;
        }
        if (!digits->radix || __builtin_mul_overflow(words, digits->radix, &words))
            return NULL;
    }
    return gm_duplicate(queue, heap, GM_CPU, &packing, sizeof packing);
}

gm_column gm_pack(const gm_queue *queue, gm_heap *heap, const gm_map_view *map,
                  uint64_t first_row) {
    const uint64_t count = map->column.rows - first_row;
    uint64_t *words = gm_allocate(queue, heap, count * sizeof *words);
    uint64_t *flag = gm_allocate_zeros(queue, heap, sizeof *flag);
    GM_EACH(queue, pack, count, .packing = map->packing, .keys = map->tuples,
            .first_row = first_row, .words = words, .flag = flag);
    if (gm_read_word(queue, flag) || !gm_ok(queue->call))
        return (gm_column){0};
    return (gm_column){.rows = count, .words = words, .seen = GM_SEEN_INTEGER};
}

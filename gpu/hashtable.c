/* Making, copying and clearing hash tables, and what their operations need on either device. */
#include "backend.h"

enum { STATE_BYTES = 128 }; /* keeps the buckets on whole cache lines */

static uint64_t next_prime(uint64_t n) {
    for (uint64_t factor = 2; factor * factor <= n; factor++)
        if (n % factor == 0) {
            n++;
            factor = 1;
        }
    return n;
}

static uint64_t array_bytes(const gm_hashtable *hashtable, gm_array array) {
    return gm_round_up((gm_hashtable_slots(hashtable) + GM_RESERVED_KEYS) * gm_width(array.wide),
                       STATE_BYTES);
}

/* A hash table is one allocation: its state, its keys, its values. */
static uint64_t total_bytes(const gm_hashtable *hashtable) {
    return STATE_BYTES + array_bytes(hashtable, hashtable->keys) +
           array_bytes(hashtable, hashtable->values);
}

static gm_hashtable place(gm_hashtable hashtable, uint8_t *memory) {
    hashtable.state = (gm_hashtable_state *)memory;
    hashtable.keys.data = memory ? memory + STATE_BYTES : NULL;
    hashtable.values.data =
        memory ? memory + STATE_BYTES + array_bytes(&hashtable, hashtable.keys) : NULL;
    return hashtable;
}

gm_hashtable gm_hashtable_create(const gm_queue *queue, gm_heap *heap, uint64_t slots,
                                 const gm_hashtable_options *options) {
    gm_hashtable hashtable = {
        .keys.wide = options->wide_keys,
        .values.wide = options->wide_values,
        .seed = options->seed,
        .hasher = options->hasher,
        .double_hashing = options->double_hashing,
    };
    hashtable.buckets = gm_max(gm_ceil_div(slots, gm_bucket_slots(&hashtable)), 1);
    if (hashtable.double_hashing)
        hashtable.buckets = next_prime(hashtable.buckets);
    hashtable = place(hashtable, gm_allocate(queue, heap, total_bytes(&hashtable)));
    gm_hashtable_clear(queue, &hashtable);
    return hashtable;
}

gm_hashtable gm_hashtable_duplicate(const gm_queue *queue, gm_heap *heap, gm_device from_device,
                                    const gm_hashtable *hashtable) {
    return place(*hashtable,
                 gm_duplicate(queue, heap, from_device, hashtable->state, total_bytes(hashtable)));
}

void gm_hashtable_clear(const gm_queue *queue, gm_hashtable *hashtable) {
    GM_INVOKE(queue, fill, hashtable->state, 0, STATE_BYTES);
    GM_INVOKE(queue, fill, hashtable->keys.data, 0xFF, total_bytes(hashtable) - STATE_BYTES);
    hashtable->empty = true;
    hashtable->erased = false;
}

void gm_hashtable_run(const gm_queue *queue, gm_hashtable *hashtable, const gm_bulk *bulk,
                      gm_scratch *scratch) {
    gm_bulk own = *bulk;
    bool changes = own.op == GM_INSERT || own.op == GM_ERASE;
    if (!own.count)
        return;
    /* Looking first keeps lookups apart from changes, and lets an insert reuse an erased slot
     * with no risk that its key is further on. */
    if (own.op == GM_ERASE || (own.op == GM_INSERT && hashtable->erased)) {
        own.slots = gm_scratch_get(queue, scratch, own.count * sizeof *own.slots, false);
        own.op = GM_LOCATE;
        GM_INVOKE(queue, hashtable, hashtable, &own, scratch);
        own.op = bulk->op;
    }
    if (changes && !hashtable->empty)
        GM_INVOKE(queue, fill, &hashtable->state->ordered, 0, sizeof hashtable->state->ordered);
    GM_INVOKE(queue, hashtable, hashtable, &own, scratch);
    hashtable->empty &= own.op != GM_INSERT;
    hashtable->erased |= own.op == GM_ERASE;
}

gm_hashtable_state gm_hashtable_read_state(const gm_queue *queue, const gm_hashtable *hashtable) {
    gm_hashtable_state state = {0};
    gm_transfer(queue->call, GM_CPU, &state, queue->device, hashtable->state, sizeof state);
    return state;
}

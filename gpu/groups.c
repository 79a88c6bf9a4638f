/* Makes and grows tables of groups. See groups.h. */
#include "groups.h"

#include "backend.h"

enum {
    FIRST_CAPACITY = 256,
    MOST_QUADRUPLED = 1 << 18, /* a larger table only doubles */
    MOST_CAPACITY = 1 << 30,
    GPU_ARENA_BYTES = 48, /* for each group */
};

gm_groups gm_groups_of(gm_device device, uint32_t key_count, uint64_t most, uint64_t seed) {
    return (gm_groups){.device = device,
                       .key_count = key_count,
                       .most = gm_min(gm_max(most, 1), MOST_CAPACITY),
                       .seed = seed,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
}

void gm_groups_free(gm_groups *groups) {
    for (; groups->tables; groups->tables = groups->tables->next)
        gm_heap_free(&groups->tables->heap);
    gm_heap_free(&groups->heap);
}

gm_total gm_groups_add_total(gm_groups *groups, gm_total total) {
    assert(!groups->tables && groups->total_count < GM_MAX_TOTALS);
    total.word = (uint16_t)groups->word_count;
    groups->word_count += gm_total_words(total);
    return groups->totals[groups->total_count++] = total;
}

gm_operation gm_adding_to(gm_total total, gm_operand group, gm_operand value,
                          gm_operand weight_or_rowid) {
    return (gm_operation){.code = GM_ADD_TO_TOTAL,
                          .flags = total.kind,
                          .collation = total.collation,
                          .size = total.limbs,
                          .number = total.word,
                          .count = 3,
                          .operands = {group, value, weight_or_rowid}};
}

static uint64_t record_bytes(const gm_group_table *table, uint64_t records) {
    return records * table->record_words * sizeof *table->records;
}

static uint64_t *new_slots(const gm_queue *queue, gm_owned_table *owned, uint64_t capacity) {
    return gm_allocate_zeros(queue, &owned->heap, 2 * capacity * sizeof *owned->table.slots);
}

gm_owned_table *gm_new_table(const gm_queue *queue, gm_groups *groups, uint64_t capacity) {
    const gm_queue host = gm_worker_queue(queue->call);
    pthread_mutex_lock(&groups->lock);
    gm_owned_table *owned = gm_allocate(&host, &groups->heap, sizeof *owned);
    if (owned) {
        *owned = (gm_owned_table){.counts.groups = !groups->key_count,
                                  .most = groups->most,
                                  .number = groups->tables ? groups->tables->number + 1 : 0,
                                  .is_taken = true,
                                  .next = groups->tables};
        groups->tables = owned;
    }
    pthread_mutex_unlock(&groups->lock);
    if (!owned)
        return NULL;
    gm_group_table *table = &owned->table;
    *table = (gm_group_table){
        .capacity = groups->key_count ? 1U << (64 - gm_leading_zeros(gm_max(capacity, 2) - 1)) : 1,
        .key_count = (uint16_t)groups->key_count,
        .record_words = (uint16_t)(2 * groups->key_count + groups->word_count),
        .counts = &owned->counts,
        .seed = groups->seed};
    table->slots = new_slots(queue, owned, table->capacity);
    table->records = gm_allocate(queue, &owned->heap, record_bytes(table, table->capacity));
    GM_INVOKE(queue, fill, table->records, 0, record_bytes(table, 1));
    if (queue->device == GM_GPU) {
        table->arena_room = 8 + capacity * GPU_ARENA_BYTES;
        table->arena = gm_allocate(queue, &owned->heap, table->arena_room);
        table->counts = gm_allocate(queue, &owned->heap, sizeof owned->counts);
        GM_INVOKE(queue, copy, table->counts, &owned->counts, sizeof owned->counts);
    }
    return gm_ok(queue->call) ? owned : NULL;
}

static void make_code_places(const gm_queue *queue, const gm_groups *groups,
                             gm_owned_table *owned) {
    if (groups->code_places && !owned->table.by_codes)
        owned->table.by_codes = gm_allocate_zeros(
            queue, &owned->heap, groups->code_places * sizeof *owned->table.by_codes);
}

/* What a table knows of an earlier program's codes may not hold for this one's. */
void gm_groups_prepare(const gm_queue *queue, gm_groups *groups, uint64_t code_places) {
    groups->code_places = code_places;
    for (gm_owned_table *owned = groups->tables; owned; owned = owned->next) {
        gm_release(&owned->heap, owned->table.by_codes);
        owned->table.by_codes = NULL;
    }
    if (queue->device == GM_GPU && (groups->tables || gm_new_table(queue, groups, groups->most)))
        make_code_places(queue, groups, groups->tables);
}

void gm_set_only_count(gm_call *call, gm_groups *groups, gm_total total, uint64_t count) {
    assert(!groups->key_count && total.kind == GM_COUNT_TOTAL);
    if (count && (groups->tables || gm_new_table(gm_queue_on(call, groups->device), groups, 0)))
        gm_transfer(call, groups->device, gm_totals_of(&groups->tables->table, 0) + total.word,
                    GM_CPU, &count, sizeof count);
}

gm_owned_table *gm_take_table(const gm_queue *host, gm_groups *groups) {
    pthread_mutex_lock(&groups->lock);
    gm_owned_table *owned = groups->tables;
    while (owned && owned->is_taken)
        owned = owned->next;
    if (owned && gm_prefers("a table of groups that has been used", true))
        owned->is_taken = true;
    else
        owned = NULL;
    pthread_mutex_unlock(&groups->lock);
    if (!owned)
        owned = gm_new_table(
            host, groups,
            gm_choose_size("room for first groups", gm_min(FIRST_CAPACITY, groups->most)));
    if (owned)
        make_code_places(host, groups, owned);
    return gm_ok(host->call) ? owned : NULL;
}

void gm_return_table(gm_groups *groups, gm_owned_table *owned) {
    pthread_mutex_lock(&groups->lock);
    owned->is_taken = false;
    pthread_mutex_unlock(&groups->lock);
}

/* A larger allocation with the first bytes of an old one, which it frees. NULL after a failure. */
static void *moved(const gm_queue *host, gm_heap *heap, void *old, uint64_t kept, uint64_t bytes) {
    void *larger = gm_allocate(host, heap, bytes);
    if (larger && kept)
        memcpy(larger, old, kept);
    if (larger)
        gm_release(heap, old);
    return larger;
}

static bool grow_arena(const gm_queue *host, gm_owned_table *owned) {
    gm_group_table *table = &owned->table;
    const uint64_t room = 2 * (8 + owned->counts.arena_bytes);
    uint8_t *arena = moved(host, &owned->heap, table->arena, table->arena_room, room);
    if (arena) {
        table->arena = arena;
        table->arena_room = room;
    }
    return arena;
}

/* Slots are in the order of their hashes, so they are moved in one sweep. */
static bool grow_records(const gm_queue *host, gm_owned_table *owned) {
    gm_group_table larger = owned->table;
    const uint64_t old_bytes = record_bytes(&larger, larger.capacity);
    const uint32_t growth = 4ULL * larger.capacity <= gm_min(owned->most, MOST_QUADRUPLED) ? 4 : 2;
    larger.capacity *= growth;
    if (!(larger.slots = new_slots(host, owned, larger.capacity)) ||
        !(larger.records =
              moved(host, &owned->heap, larger.records, old_bytes, growth * old_bytes)))
        return false;

    for (const uint64_t *slot = owned->table.slots;
         slot < owned->table.slots + 2ULL * owned->table.capacity; slot++) {
        uint32_t at = gm_home_slot(&larger, *slot);
        while (*slot && larger.slots[at])
            at = (at + 1) & (2 * larger.capacity - 1);
        larger.slots[at] |= *slot;
    }
    gm_release(&owned->heap, owned->table.slots);
    owned->table = larger;
    return true;
}

bool gm_grow_table(const gm_queue *host, gm_owned_table *owned) {
    if (owned->counts.groups <= owned->table.capacity)
        return grow_arena(host, owned);
    owned->counts.groups = owned->table.capacity;
    return owned->table.capacity < owned->most && grow_records(host, owned);
}

uint32_t gm_find_or_grow(const gm_queue *host, gm_owned_table *owned, uint64_t hash,
                         const gm_key *keys, const gm_value *values) {
    uint32_t group;
    while ((group = gm_find_group(&owned->table, hash, keys, values)) == GM_NO_GROUP &&
           gm_grow_table(host, owned))
        continue;
    return group;
}

uint32_t gm_keep_or_grow(const gm_queue *host, gm_owned_table *owned, uint32_t group, gm_total t,
                         gm_value value, int64_t rowid) {
    uint64_t *place = gm_totals_of(&owned->table, group) + t.word + gm_kept_word(t);
    uint32_t seen;
    while ((seen = gm_keep(&owned->table, place, t, value, rowid)) & GM_SEEN_FULL &&
           gm_grow_table(host, owned))
        continue;
    return seen;
}

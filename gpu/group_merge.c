/* Merges the tables of groups that the host's threads have filled. See groups.h. */
#include "backend.h"
#include "groups.h"

enum { GROUPS_IN_A_RANGE = 1 << 14, MOST_RANGE_BITS = 10 };

typedef struct merging {
    gm_queue host;
    gm_groups *groups;
    const gm_owned_table *old; /* the list */
    uint32_t bits;             /* at the top of a hash, which say its range */
    uint64_t capacity;
    uint64_t seen; /* atomic */
} merging;

static uint32_t merge_totals(const merging *m, gm_owned_table *to, uint32_t group,
                             const gm_group_table *from, const uint64_t *totals) {
    uint32_t seen = 0;
    for (const gm_total *t = m->groups->totals; t && t < m->groups->totals + m->groups->total_count;
         t++)
        for (uint32_t k = 0; k < gm_total_words(*t); k++) {
            uint64_t *own = gm_totals_of(&to->table, group) + t->word + k;
            const uint64_t word = totals[t->word + k];
            if (k != gm_kept_word(*t)) {
                *own = gm_is_extreme(t->kind) ? gm_max(*own, word) : *own + word;
            } else if (word) {
                const gm_kept *kept = (const gm_kept *)(from->arena + word);
                seen |= gm_keep_or_grow(&m->host, to, group, *t, gm_kept_value(kept), kept->rowid);
            }
        }
    return seen;
}

static uint32_t merge_group(const merging *m, gm_owned_table *to, const gm_group_table *from,
                            uint32_t number) {
    const uint64_t *record = gm_record_of(from, number);
    gm_key keys[GM_MAX_GROUP_KEYS];
    gm_value values[GM_MAX_GROUP_KEYS];
    for (uint32_t k = 0; k < from->key_count; k++) {
        const uint64_t high = record[2 + 2 * k];
        keys[k] = (gm_key){record[1 + 2 * k], gm_is_long_key(high) ? high & GM_KEY_TAG : high};
        values[k] = gm_key_value(from, record, k);
    }
    const uint32_t group =
        from->key_count ? gm_find_or_grow(&m->host, to, *record, keys, values) : 0;
    return group == GM_NO_GROUP ? GM_SEEN_FULL
                                : merge_totals(m, to, group, from, gm_totals_of(from, number));
}

/* A range's slots lie together, but for those that were pushed on past its end. */
static uint32_t merge_range(const merging *m, gm_owned_table *to, const gm_group_table *from,
                            uint64_t range) {
    enum { AHEAD = 16 };
    const uint64_t slots = 2ULL * from->capacity, first = range * slots >> m->bits;
    const uint64_t end = gm_ceil_div((range + 1) * slots, 1ULL << m->bits);
    uint32_t seen = from->key_count ? 0 : merge_group(m, to, from, 0);
    for (uint64_t at = first, slot; ((slot = from->slots[at & (slots - 1)]) || at < end) &&
                                    at < first + slots && !(seen & GM_SEEN_FULL);
         at++) {
        const uint32_t ahead = (uint32_t)from->slots[(at + AHEAD) & (slots - 1)];
        __builtin_prefetch(gm_record_of(from, ahead ? ahead - 1 : 0));
        if (slot && slot >> 32 >> (32 - m->bits) == range)
            seen |= merge_group(m, to, from, (uint32_t)slot - 1);
    }
    return seen;
}

static void merge_ranges(void *context, uint64_t first, uint64_t end) {
    merging *m = context;
    for (uint64_t range = first; range < end; range++) {
        gm_owned_table *to = gm_new_table(&m->host, m->groups, m->capacity);
        if (!to)
            return;
        to->table.known_bits = m->bits;
        for (const gm_owned_table *from = m->old; from; from = from->next)
            gm_atomic_set_bits(&m->seen, merge_range(m, to, &from->table, range));
        gm_release(&to->heap, to->table.slots);
    }
}

uint64_t gm_merge_tables(gm_call *call, gm_groups *groups) {
    gm_owned_table *old = groups->tables;
    merging m = {.host = gm_worker_queue(call), .groups = groups, .old = old};
    uint64_t all = 0, largest = 0;
    if (!old || !old->next)
        return 0;
    for (const gm_owned_table *each = old; each; each = each->next) {
        all += each->counts.groups;
        largest = gm_max(largest, each->counts.groups);
    }
    while (all >> m.bits > GROUPS_IN_A_RANGE && m.bits < MOST_RANGE_BITS)
        m.bits++;
    m.bits = groups->key_count ? (uint32_t)gm_choose("ranges of groups to merge", m.bits, 3) : 0;
    m.capacity =
        gm_choose_size("room for merged groups", gm_min(all, 2 * largest + 1) >> m.bits | 1);
    groups->tables = NULL;
    gm_for(&call->host, 1ULL << m.bits, 1, merge_ranges, &m);
    for (; old; old = old->next)
        gm_heap_free(&old->heap);
    return m.seen;
}

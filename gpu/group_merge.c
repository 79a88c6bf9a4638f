/*
 * Merges the tables of groups that the host's threads have filled, in place. A group that an
 * earlier table has too is added to that one, and its own record dropped. Finding those takes only
 * the tables' slots, a range of hashes at a time, so a group that just one thread met is not
 * touched.
 */
#include "backend.h"
#include "groups.h"

enum { GROUPS_IN_A_RANGE = 1 << 12, MOST_RANGE_BITS = 14, PENDING = 32 };

#define DROPPED UINT64_MAX /* in the second word of a record, where no key has it */

typedef struct merging {
    gm_queue host;
    const gm_groups *groups;
    uint32_t bits; /* at the top of a hash, which say its range */
    uint64_t seen; /* atomic */
} merging;

/* One of a table's slots. */
typedef struct member {
    gm_owned_table *owned;
    uint64_t slot;
} member;

static uint32_t group_of(member m) {
    return (uint32_t)m.slot - 1;
}

static uint64_t *record_of(member m) {
    return gm_record_of(&m.owned->table, group_of(m));
}

/* ---- Two records of one group ---- */

/* Puts the arenas end to end, as a list of groups has them. A total may then keep a value that is
 * in a later table's. */
static void join_arenas(gm_call *call, gm_groups *groups) {
    uint64_t bytes = 0;
    bool keeps_values = false;
    for (uint32_t i = 0; i < groups->total_count; i++)
        keeps_values |= gm_kept_word(groups->totals[i]) < gm_total_words(groups->totals[i]);
    for (const gm_owned_table *each = groups->tables; each; each = each->next)
        bytes += gm_arena_bytes(each);
    uint8_t *next = keeps_values && bytes ? gm_allocate(&call->host, &groups->heap, bytes) : NULL;
    for (gm_owned_table *each = groups->tables; each && next; each = each->next) {
        if (gm_arena_bytes(each))
            GM_INVOKE(&call->host, copy, next, each->table.arena, gm_arena_bytes(each));
        gm_release(&each->heap, each->table.arena);
        each->table.arena = next;
        next += gm_arena_bytes(each);
    }
}

static uint32_t merge_totals(const gm_groups *groups, member to, member from) {
    const uint8_t *arena = to.owned->table.arena;
    uint64_t *own = gm_totals_of(&to.owned->table, group_of(to));
    const uint64_t *other = gm_totals_of(&from.owned->table, group_of(from));
    uint32_t seen = 0;
    for (const gm_total *t = groups->totals; t < groups->totals + groups->total_count; t++)
        for (uint32_t k = t->word, end = k + gm_total_words(*t); k < end; k++) {
            if (k != t->word + gm_kept_word(*t)) {
                own[k] = gm_is_extreme(t->kind) ? gm_max(own[k], other[k]) : own[k] + other[k];
            } else if (other[k]) {
                const gm_kept *kept = (const gm_kept *)(from.owned->table.arena + other[k]);
                if (!own[k] || gm_replaces(*t, gm_kept_value(kept), kept->rowid,
                                           (const gm_kept *)(arena + own[k]), &seen))
                    own[k] = (uint64_t)((const uint8_t *)kept - arena);
            }
        }
    return seen;
}

static bool have_same_keys(member a, member b) {
    const uint64_t *own = record_of(a), *other = record_of(b);
    for (size_t k = 0; k < a.owned->table.key_count; k++) {
        const uint64_t high = own[2 * k + 1], differences = high ^ other[2 * k + 1];
        if (own[2 * k] != other[2 * k] ||
            (gm_is_long_key(high) ? differences & GM_KEY_TAG : differences))
            return false;
        if (gm_is_long_key(high) &&
            !gm_are_identical(gm_key_value(&a.owned->table, own, (uint32_t)k),
                              gm_key_value(&b.owned->table, other, (uint32_t)k)))
            return false;
    }
    return true;
}

/* ---- One range of hashes ---- */

/* Lists a table's slots in a range, unless `members` is NULL, and returns how many there are. They
 * lie together, but for those that were pushed on past its end. The list has room for one more. */
static uint64_t list_range(const merging *m, gm_owned_table *owned, uint64_t range,
                           member *members) {
    const uint64_t slots = 2ULL * owned->table.capacity, first = range * slots >> m->bits;
    const uint64_t end = gm_ceil_div((range + 1) * slots, 1ULL << m->bits);
    uint64_t count = 0;
    for (uint64_t at = first; at < first + slots; at++) {
        const uint64_t slot = owned->table.slots[at & (slots - 1)];
        if (at >= end && !slot)
            break;
        if (members)
            members[count] = (member){owned, slot};
        count += (slot != 0) & (slot >> 32 >> (32 - m->bits) == range);
    }
    return count;
}

/* A hash table of the first member that has been met of each group. */
typedef struct first_members {
    member *places;
    uint64_t count;
    uint32_t known_bits;
} first_members;

/* The first place from `at` on that is free or has the member's hash. */
static member *search_from(const first_members *firsts, member *at, member wanted) {
    for (;; at++) {
        at = at == firsts->places + firsts->count ? firsts->places : at;
        if (!at->slot || !((at->slot ^ wanted.slot) >> 32))
            return at;
    }
}

static member *search(const first_members *firsts, member wanted) {
    const uint64_t home = gm_mul_high(wanted.slot >> 32 << 32 << firsts->known_bits, firsts->count);
    return search_from(firsts, firsts->places + home, wanted);
}

static uint32_t settle(const merging *m, const first_members *firsts, member each) {
    member *first = search(firsts, each);
    while (first->slot && !have_same_keys(*first, each))
        first = search_from(firsts, first + 1, each);
    if (!first->slot) {
        *first = each;
        return 0;
    }
    const uint32_t seen = merge_totals(m->groups, *first, each);
    record_of(each)[1] = DROPPED;
    gm_atomic_set_bits(&each.owned->has_dropped, 1);
    return seen;
}

/* Members whose hashes have been met before wait, while their records are fetched. */
static uint32_t merge_members(const merging *m, const first_members *firsts, member *members,
                              uint64_t count) {
    uint64_t waiting = 0;
    uint32_t seen = 0;
    for (uint64_t i = 0, settled = 0; settled < waiting || i < count;) {
        if (i == count || waiting - settled == PENDING) {
            seen |= settle(m, firsts, members[settled++]);
            continue;
        }
        const member each = members[i++];
        member *first = search(firsts, each);
        if (first->slot) {
            gm_prefetch_record(&first->owned->table, group_of(*first));
            gm_prefetch_record(&each.owned->table, group_of(each));
            members[waiting++] = each;
        } else {
            *first = each;
        }
    }
    return seen;
}

static void merge_ranges(void *context, uint64_t range, uint64_t end) {
    merging *m = context;
    gm_scratch scratch = {0};
    for (; range < end; range++) {
        uint64_t count = 1, listed = 0;
        for (gm_owned_table *each = m->groups->tables; each; each = each->next)
            count += list_range(m, each, range, NULL);
        member *members = gm_scratch_get(&m->host, &scratch, 3 * count * sizeof *members, false);
        if (!members)
            break;
        const first_members firsts = {memset(members + count, 0, 2 * count * sizeof *members),
                                      2 * count, m->bits};
        for (gm_owned_table *each = m->groups->tables; each; each = each->next)
            listed += list_range(m, each, range, members + listed);
        gm_atomic_set_bits(&m->seen, merge_members(m, &firsts, members, listed));
    }
    gm_heap_free(&scratch.heap);
}

/* ---- The whole ---- */

/* The last records take the places of those that were dropped. */
static void close_up(gm_owned_table *owned) {
    const gm_group_table *table = &owned->table;
    uint32_t count = (uint32_t)owned->counts.groups;
    for (uint32_t group = 0; owned->has_dropped && group < count; group++) {
        if (gm_record_of(table, group)[1] != DROPPED)
            continue;
        while (--count > group && gm_record_of(table, count)[1] == DROPPED)
            continue;
        memmove(gm_record_of(table, group), gm_record_of(table, count),
                table->record_words * sizeof *table->records);
    }
    owned->counts.groups = count;
    gm_release(&owned->heap, table->slots);
}

static void close_up_tables(void *context, uint64_t first, uint64_t end) {
    for (gm_owned_table *each = context; each; each = each->next)
        if (each->number >= first && each->number < end)
            close_up(each);
}

uint64_t gm_merge_tables(gm_call *call, gm_groups *groups) {
    gm_owned_table *first = groups->tables;
    merging m = {.host = gm_worker_queue(call), .groups = groups};
    uint64_t all = 0;
    if (!first || !first->next)
        return 0;
    join_arenas(call, groups);
    for (gm_owned_table *each = first; each && gm_ok(call); each = each->next) {
        all += each->counts.groups;
        if (!groups->key_count && each != first) {
            m.seen |= merge_totals(groups, (member){first, 1}, (member){each, 1});
            each->counts.groups = 0;
        }
    }
    if (!groups->key_count || !gm_ok(call))
        return m.seen;
    while (all >> m.bits > GROUPS_IN_A_RANGE && m.bits < MOST_RANGE_BITS)
        m.bits++;
    m.bits = (uint32_t)gm_choose("ranges of groups to merge", m.bits, 3);
    gm_for(&call->host, 1ULL << m.bits, 4, merge_ranges, &m);
    gm_for(&call->host, first->number + 1, all > GM_CPU_GRAIN ? 1 : UINT64_MAX, close_up_tables,
           first);
    return m.seen;
}

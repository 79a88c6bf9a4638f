/*
 * The groups that pipelines add rows to, in tables as core/group.h has them. A GPU has one table,
 * and a run that fills it ends with GM_SEEN_FULL. On the CPU each thread takes one, which grows;
 * and they are merged at the end, a range of hashes at a time.
 */
#ifndef GM_GROUPS_H
#define GM_GROUPS_H

#include <pthread.h>

#include "core/aggregates.h"
#include "pipeline.h"

GM_BEGIN_C

enum { GM_MAX_TOTALS = 96 };

typedef struct gm_owned_table {
    gm_group_table table;
    gm_group_counts counts; /* if it is on the host */
    gm_heap heap;
    uint64_t most;        /* groups, as the list has it */
    uint32_t number;      /* of the tables that the list had before it */
    uint64_t rows;        /* for whoever takes it to count */
    uint64_t has_dropped; /* atomic: merging has left holes among its records */
    bool is_taken;
    struct gm_owned_table *next;
} gm_owned_table;

/* That are in use, from the arena's start. */
static inline uint64_t gm_arena_bytes(const gm_owned_table *owned) {
    return owned->counts.arena_bytes
               ? gm_min(8 + owned->counts.arena_bytes, owned->table.arena_room)
               : 0;
}

typedef struct gm_groups {
    gm_device device;
    uint32_t key_count, total_count, word_count;
    gm_total totals[GM_MAX_TOTALS];
    uint64_t most; /* groups in a table. A GPU's has room for them from the start */
    uint64_t seed, code_places;
    pthread_mutex_t lock;
    gm_owned_table *tables;
    gm_heap heap; /* on the host, for that list */
} gm_groups;

/* With no keys, there is one group even if there are no rows. Free them with gm_groups_free. */
gm_groups gm_groups_of(gm_device device, uint32_t key_count, uint64_t most, uint64_t seed);
void gm_groups_free(gm_groups *groups);

/* Gives the groups one more total, before any row. The first three fields say what it is. */
gm_total gm_groups_add_total(gm_groups *groups, gm_total total);

/* The operation that adds to a total of a pipeline's first groups. */
gm_operation gm_adding_to(gm_total total, gm_operand group, gm_operand value,
                          gm_operand weight_or_rowid);

/* Sets a count that no operation adds to, in groups that have no keys. */
void gm_set_only_count(gm_call *call, gm_groups *groups, gm_total total, uint64_t count);

/* A column for each key and then for each aggregate, with the groups in no order. */
typedef struct gm_group_list {
    gm_device device; /* the groups', unless they are few; then the host */
    uint64_t rows;
    uint32_t width;
    gm_column *columns;
    gm_heap here, there;
} gm_group_list;

/* Ends the groups. A column's `seen` may also have GM_SEEN_UNSURE and what steps.h says of reals.
 * It adds GM_SEEN_ORDER to the tally if merging did. Free the list even after a failure. */
bool gm_list_groups(gm_call *call, gm_groups *groups, const gm_aggregate *aggregates,
                    uint32_t count, gm_tally *tally, gm_group_list *list);
void gm_group_list_free(gm_group_list *list);

/* The same for their keys, with each table's in turn and in the order of their numbers, even if
 * it has filled. So a key may come several times. It gives the first row for each table, by its
 * number, in the list's memory on the host. */
const uint64_t *gm_list_tables(gm_call *call, gm_groups *groups, gm_group_list *list);

/* ---- For compile.c and the back ends ---- */

/* Readies them for a program that has so many combinations of codes, or 0. */
void gm_groups_prepare(const gm_queue *queue, gm_groups *groups, uint64_t code_places);

/* A table on the host for one thread, until it gives it back. NULL after a failure. */
gm_owned_table *gm_take_table(const gm_queue *host, gm_groups *groups);
void gm_return_table(gm_groups *groups, gm_owned_table *owned);

/* Makes more of whatever room such a table has just lacked. False if it may not have more groups,
 * or after a failure. */
bool gm_grow_table(const gm_queue *host, gm_owned_table *owned);

/* As gm_find_group and gm_keep, growing the table if need be. */
uint32_t gm_find_or_grow(const gm_queue *host, gm_owned_table *owned, uint64_t hash,
                         const gm_key *keys, const gm_value *values);
uint32_t gm_keep_or_grow(const gm_queue *host, gm_owned_table *owned, uint32_t group, gm_total t,
                         gm_value value, int64_t rowid);

/* group_merge.c: leaves the host's tables with no group in two of them, and fit only to be listed.
 * Returns what it has seen.
 */
uint64_t gm_merge_tables(gm_call *call, gm_groups *groups);

/* Adds an empty table on the queue's device to the groups' list. NULL after a failure. */
gm_owned_table *gm_new_table(const gm_queue *queue, gm_groups *groups, uint64_t capacity);

GM_END_C

#endif

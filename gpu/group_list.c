/* Makes columns of groups' keys and aggregates. See groups.h. */
#include "backend.h"
#include "groups.h"

enum {
    FEW_GROUPS = 4096
}; /* are brought to the host, as that takes fewer trips than their columns */

/* Reads the counts of a GPU's table, and brings all of it if it has few groups. */
static gm_device fetch_table(gm_call *call, gm_owned_table *owned, gm_heap *here) {
    gm_group_table *table = &owned->table;
    gm_transfer(call, GM_CPU, &owned->counts, GM_GPU, table->counts, sizeof owned->counts);
    owned->counts.groups = gm_min(owned->counts.groups, table->capacity);
    if (!gm_prefers("listing groups on the host", owned->counts.groups <= FEW_GROUPS))
        return GM_GPU;
    table->records = gm_duplicate(&call->host, here, GM_GPU, table->records,
                                  owned->counts.groups * table->record_words * sizeof(uint64_t));
    if (gm_arena_bytes(owned))
        table->arena = gm_duplicate(&call->host, here, GM_GPU, table->arena, gm_arena_bytes(owned));
    return GM_CPU;
}

/* Where one table's part of the list starts. */
typedef struct part {
    const gm_owned_table *owned;
    uint64_t first_row, arena_offset;
} part;

/* All the columns have one arena: each table's in turn, and then room for short keys. */
typedef struct listing {
    const gm_queue *queue;
    const gm_group_list *list;
    const part *parts;
    const gm_aggregate *aggregates;
    uint32_t width;
    uint64_t magnitudes, short_offsets[GM_MAX_GROUP_KEYS];
    uint64_t *seen; /* for each column */
} listing;

static void list_parts(const listing *l, uint64_t count) {
    for (const part *p = l->parts; p < l->parts + count; p++) {
        const gm_group_table *table = &p->owned->table;
        if (l->width && gm_arena_bytes(p->owned))
            GM_INVOKE(l->queue, copy, l->list->columns->arena + p->arena_offset, table->arena,
                      gm_arena_bytes(p->owned));
        for (uint32_t i = 0; i < l->width; i++) {
            const bool is_key = i < table->key_count;
            GM_EACH(l->queue, list_groups, p->owned->counts.groups, .table = *table,
                    .is_key = is_key, .key = i,
                    .aggregate = is_key ? (gm_aggregate){0} : l->aggregates[i - table->key_count],
                    .magnitudes = l->magnitudes, .to = l->list->columns[i],
                    .first_row = p->first_row, .arena_offset = p->arena_offset,
                    .short_offset = is_key ? l->short_offsets[i] : 0, .seen = l->seen + i);
        }
    }
}

/* Gives the list its columns, and returns its parts. */
static part *lay_out(gm_call *call, const gm_groups *groups, listing *l, gm_group_list *list,
                     uint64_t *count) {
    uint64_t bytes = 0, short_keys = 0;
    for (const gm_owned_table *owned = groups->tables; owned; owned = owned->next)
        ++*count;
    part *parts = gm_allocate(&call->host, &list->here, *count * sizeof *parts), *p = parts;
    for (const gm_owned_table *owned = groups->tables; p && owned; owned = owned->next) {
        *p++ = (part){.owned = owned, .first_row = list->rows, .arena_offset = bytes};
        list->rows += owned->counts.groups;
        bytes += gm_arena_bytes(owned);
        short_keys |= owned->counts.short_keys;
    }
    for (uint32_t k = 0; k < groups->key_count; k++) {
        l->short_offsets[k] = bytes;
        bytes += short_keys >> k & 1 ? list->rows * GM_SHORT_ENTRY_BYTES : 0;
    }
    gm_heap *heap = list->device == GM_CPU ? &list->here : &list->there;
    uint8_t *arena = gm_allocate(l->queue, heap, bytes);
    l->seen = gm_allocate_zeros(l->queue, heap, l->width * sizeof *l->seen);
    list->columns = gm_allocate(&call->host, &list->here, l->width * sizeof *list->columns);
    for (uint32_t i = 0; list->columns && i < l->width; i++)
        list->columns[i] =
            (gm_column){.rows = list->rows,
                        .words = gm_allocate(l->queue, heap, list->rows * sizeof(uint64_t)),
                        .kinds = gm_allocate(l->queue, heap, list->rows),
                        .arena = arena,
                        .arena_bytes = bytes};
    return parts;
}

/* Returns the parts. */
static const part *list_groups(gm_call *call, const gm_groups *groups,
                               const gm_aggregate *aggregates, uint32_t count, uint64_t magnitudes,
                               gm_group_list *list) {
    listing l = {.queue = gm_queue_on(call, list->device),
                 .list = list,
                 .aggregates = aggregates,
                 .width = groups->key_count + count,
                 .magnitudes = magnitudes};
    uint64_t part_count = 0;
    list->width = l.width;
    if ((l.parts = lay_out(call, groups, &l, list, &part_count)) && gm_ok(call))
        list_parts(&l, part_count);
    const uint64_t *seen =
        gm_duplicate(&call->host, &list->here, list->device, l.seen, l.width * sizeof *seen);
    for (uint32_t i = 0; seen && i < l.width; i++) {
        gm_column *column = &list->columns[i];
        column->seen = seen[i] | GM_SEEN_WIDE | GM_SEEN_NOT_ROWID;
        column->arena_bytes = gm_only_numbers(seen[i]) ? 0 : column->arena_bytes;
    }
    return l.parts;
}

static void begin_list(gm_call *call, gm_groups *groups, gm_group_list *list) {
    *list = (gm_group_list){.device = GM_CPU};
    if (!groups->tables)
        gm_new_table(&call->host, groups, 0);
    else if (groups->device == GM_GPU)
        list->device = fetch_table(call, groups->tables, &list->here);
}

bool gm_list_groups(gm_call *call, gm_groups *groups, const gm_aggregate *aggregates,
                    uint32_t count, gm_tally *tally, gm_group_list *list) {
    begin_list(call, groups, list);
    tally->seen |= gm_merge_tables(call, groups);
    list_groups(call, groups, aggregates, count, tally->magnitudes, list);
    gm_groups_free(groups);
    return gm_ok(call);
}

const uint64_t *gm_list_tables(gm_call *call, gm_groups *groups, gm_group_list *list) {
    begin_list(call, groups, list);
    const part *parts = list_groups(call, groups, NULL, 0, 0, list);
    const uint32_t count = gm_ok(call) ? groups->tables->number + 1 : 0;
    uint64_t *first_rows = gm_allocate(&call->host, &list->here, count * sizeof *first_rows);
    for (uint32_t i = 0; first_rows && i < count; i++)
        first_rows[parts[i].owned->number] = parts[i].first_row;
    gm_groups_free(groups);
    return first_rows;
}

void gm_group_list_free(gm_group_list *list) {
    gm_heap_free(&list->here);
    gm_heap_free(&list->there);
    *list = (gm_group_list){0};
}

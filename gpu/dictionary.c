/* See dictionary.h. */
#include "dictionary.h"

#include "backend.h"
#include "order.h"

/* A table on the CPU is given up early if over nine in ten of so many rows were new to it. */
enum { TELLING_ROWS = 1 << 13 };

void gm_dictionary_begin(const gm_queue *queue, gm_dictionary *dictionary, uint64_t seed) {
    const uint64_t most = gm_choose_size("the values in a dictionary", GM_MOST_DICTIONARY_VALUES);
    *dictionary = (gm_dictionary){.groups = gm_groups_of(queue->device, 1, most, seed)};
    gm_groups_prepare(queue, &dictionary->groups, 0);
    gm_owned_table *only = dictionary->groups.tables;
    if (only)
        dictionary->on_gpu =
            gm_duplicate(queue, &only->heap, GM_CPU, &only->table, sizeof only->table);
}

gm_group_table *gm_dictionary_take(const gm_queue *queue, gm_dictionary *dictionary) {
    if (gm_atomic_load(&dictionary->is_given_up))
        return NULL;
    return queue->device == GM_GPU ? dictionary->on_gpu
                                   : (gm_group_table *)gm_take_table(queue, &dictionary->groups);
}

/* Until the end, a piece has the number of its table in place of a count of its codes. */
bool gm_dictionary_return(gm_dictionary *dictionary, gm_group_table *table, gm_column *piece) {
    const bool is_full = piece->seen & GM_SEEN_FULL;
    gm_owned_table *owned = dictionary->on_gpu ? NULL : (gm_owned_table *)table;
    const uint64_t values = owned ? owned->counts.groups : GM_MOST_DICTIONARY_VALUES;
    piece->seen &= ~(uint64_t)GM_SEEN_FULL;
    if (!is_full) {
        piece->codes = gm_codes_for(0, (uint32_t)values);
        piece->codes.encoding = GM_DICTIONARY;
        piece->codes.count = owned ? owned->number : 0;
        piece->seen |= GM_SEEN_NOT_ROWID;
        piece->arena_bytes = 0;
    }
    const bool seldom_repeats =
        owned && (owned->rows += piece->rows) >= TELLING_ROWS && 10 * values > 9 * owned->rows;
    gm_atomic_set_bits(&dictionary->is_given_up, is_full || seldom_repeats);
    if (owned)
        gm_return_table(&dictionary->groups, owned);
    return !is_full;
}

/* The values of all the tables, on the host, and where each table's start. */
typedef struct listed_values {
    gm_column all;
    const uint64_t *first_rows;
    gm_group_list list;
} listed_values;

static void list_values(gm_call *call, gm_dictionary *dictionary, listed_values *out) {
    gm_group_list *list = &out->list;
    out->first_rows = gm_list_tables(call, &dictionary->groups, list);
    out->all = gm_ok(call) ? gm_gather(call, &list->here, list->device, list->columns,
                                       (gm_selection){.count = list->rows})
                           : (gm_column){0};
}

/* Makes each coded piece's numbers places in its table's part of a column. */
static void look_up_in(const gm_column *meanings, const uint64_t *first_rows, gm_piece *pieces,
                       uint64_t count) {
    for (gm_piece *piece = pieces; piece < pieces + count; piece++) {
        gm_column *column = &piece->column;
        if (column->codes.encoding != GM_DICTIONARY)
            continue;
        const uint64_t first = first_rows[column->codes.count];
        column->words = meanings->words + first;
        column->kinds = meanings->kinds ? meanings->kinds + first : NULL;
    }
}

gm_column gm_dictionary_expand(const gm_queue *queue, gm_heap *heap, gm_dictionary *dictionary,
                               gm_piece *pieces, uint64_t count) {
    listed_values values;
    list_values(queue->call, dictionary, &values);
    const gm_column there = gm_column_duplicate(queue, heap, GM_CPU, &values.all);
    if (gm_ok(queue->call))
        look_up_in(&there, values.first_rows, pieces, count);
    gm_group_list_free(&values.list);
    return there;
}

/* Gives each value the place of its own among the distinct ones, in order, and lists a row for each
 * of those. Values that are equal but not the same may take turns, and then have several places. */
static uint64_t rank_values(const gm_column *all, gm_array order, uint64_t *ranks,
                            gm_array firsts) {
    uint64_t count = 0;
    for (uint64_t i = 0; i < all->rows; i++) {
        const uint64_t row = gm_get(order, i);
        if (!i || !gm_are_identical(gm_value_at(all, row), gm_value_at(all, gm_get(order, i - 1))))
            gm_set(firsts, count++, row);
        ranks[row] = count - 1;
    }
    return count;
}

/* Integers need no dictionary if their offsets from the least are as narrow as its codes. */
static bool suits_offsets(const gm_column *all, gm_array order, uint64_t distinct,
                          gm_codes *codes) {
    const uint64_t least = all->words[gm_get(order, 0)];
    const uint64_t span = all->words[gm_get(order, all->rows - 1)] - least;
    if ((all->seen & GM_SEEN_KINDS) != GM_SEEN_INTEGER || span >= GM_MOST_DICTIONARY_VALUES)
        return false;
    *codes = gm_codes_for((int64_t)least, (uint32_t)span + 1);
    return gm_prefers("offsets for a column of few integers",
                      codes->bytes == gm_codes_for(0, (uint32_t)distinct).bytes);
}

gm_codes gm_dictionary_sort(const gm_queue *queue, gm_heap *heap, gm_dictionary *dictionary,
                            gm_piece *pieces, uint64_t count, gm_heap *values) {
    gm_call *call = queue->call;
    listed_values listed;
    list_values(call, dictionary, &listed);
    const gm_column *all = &listed.all;
    gm_heap *work = &listed.list.here;
    const gm_array order = gm_order_rows(&call->host, work, all, GM_BINARY);
    const gm_array firsts = gm_allocate_array(&call->host, work, all->rows, false);
    uint64_t *ranks = gm_allocate(&call->host, work, all->rows * sizeof *ranks);
    const uint64_t distinct = gm_ok(call) ? rank_values(all, order, ranks, firsts) : 0;

    gm_codes codes = {0};
    if (distinct && suits_offsets(all, order, distinct, &codes)) {
        ranks = all->words;
    } else if (distinct) {
        const gm_column sorted = gm_gather(call, values, GM_CPU, all,
                                           (gm_selection){.count = distinct, .picks = firsts});
        codes = gm_codes_for(0, (uint32_t)distinct);
        codes.values = gm_duplicate(&call->host, values, GM_CPU, &sorted, sizeof sorted);
    }
    const gm_column meanings = {
        .words = gm_duplicate(queue, heap, GM_CPU, ranks, all->rows * sizeof *ranks)};
    if (gm_ok(call))
        look_up_in(&meanings, listed.first_rows, pieces, count);
    gm_group_list_free(&listed.list);
    return codes;
}

/*
 * A tile is some rows on their way through a program, on the CPU. Each operation takes them all
 * before the next begins. A filter closes up the rows that it keeps, so that every loop is over
 * values that lie together.
 */
#ifndef GM_HOST_TILE_H
#define GM_HOST_TILE_H

#include "../groups.h"
#include "sheet.h"

typedef struct gm_tile {
    const gm_pass *pass;
    gm_queue queue;
    uint64_t first; /* the number in the pass of the row that it began with, */
    uint32_t size;  /* and how many it had then */
    row_list kept;  /* where among those the sheet's rows were, once some have been dropped */
    gm_tally tally;
    gm_context context;
    gm_heap texts; /* the context's room */
    gm_owned_table *tables[GM_MAX_GROUPINGS];
    uint32_t unread;   /* a bit for each field that has yet to be decoded */
    uint8_t rests[64]; /* see gm_rest_of */
    gm_sheet sheet;    /* its fields are the registers */
} gm_tile;

GM_FN bool gm_is_whole(const gm_tile *tile) {
    return tile->sheet.count == tile->size;
}

/* The number in the pass of the sheet's row i. */
GM_FN uint64_t gm_row_in_pass(const gm_tile *tile, uint32_t i) {
    return tile->first + (gm_is_whole(tile) ? i : tile->kept.rows[i]);
}

/* The same in the inputs. */
GM_FN uint64_t gm_row_in_inputs(const gm_tile *tile, uint32_t i) {
    const gm_selection *all = &tile->pass->rows.selection;
    return all->first + gm_row_in_pass(tile, i) * (1 + all->gap);
}

/* The tiles for which an operation is not to screen its keys, as that has been in vain. */
GM_FN uint8_t *gm_rest_of(gm_tile *tile, const gm_operation *op) {
    return &tile->rests[(size_t)(op - tile->pass->program.operations) % sizeof tile->rests];
}

GM_FN const gm_value *gm_constant_at(const gm_tile *tile, uint32_t operand) {
    return operand < GM_MAX_REGISTERS ? NULL
                                      : &tile->pass->program.constants[operand - GM_MAX_REGISTERS];
}

/* The field that has operand k. A constant is first copied to every row of a spare one. */
static inline uint32_t gm_operand_field(gm_tile *tile, const gm_operation *op, uint32_t k) {
    const gm_value *constant = gm_constant_at(tile, op->operands[k]);
    if (!constant)
        return op->operands[k];
    const uint32_t field = tile->pass->program.registers + k, count = tile->sheet.count;
    const gm_row values = gm_field_of(&tile->sheet, field);
    const gm_value value = *constant;
    for (uint32_t i = 0; i < count; i++)
        values.words[i] = value.word;
    for (uint32_t i = 0; gm_has_bytes(value.kind) && i < count; i++)
        values.sizes[i] = value.size;
    gm_set_kinds(&tile->sheet, field, value.kind);
    return field;
}

/* scalars.c: fills a field with a scalar operation's values. */
void GM_FOR_ISA(gm_apply_scalar)(gm_tile *tile, const gm_operation *op, uint32_t result);

/* grouping.c: likewise for GM_GROUP and GM_GROUP_BY_CODES; and does GM_ADD_TO_TOTAL. */
void GM_FOR_ISA(gm_find_groups)(gm_tile *tile, const gm_operation *op, uint32_t result);
void GM_FOR_ISA(gm_add_to_totals)(gm_tile *tile, const gm_operation *op);

/* A sheet's rows, a table of groups, and the fields that are its keys. */
typedef struct gm_keyed_rows {
    const gm_queue *queue;
    gm_owned_table *table;
    gm_sheet *sheet;
    const uint8_t *fields;
} gm_keyed_rows;

/* Gives the number of each row's group. False if the table has no more room. */
bool GM_FOR_ISA(gm_find_by_keys)(const gm_keyed_rows *rows, uint64_t *groups);

/* Gives the codes of the sheet's rows in an input. */
#define GM_READ_CODES(type)                                                                        \
    do {                                                                                           \
        const type *from = (const type *)codes->data + all->first + tile->first;                   \
        if (gm_is_whole(tile))                                                                     \
            for (uint32_t i = 0; i < count; i++)                                                   \
                to[i] = from[i];                                                                   \
        else                                                                                       \
            for (uint32_t i = 0; i < count; i++)                                                   \
                to[i] = from[tile->kept.rows[i]];                                                  \
    } while (0)

static inline void gm_read_codes(const gm_tile *tile, const gm_codes *codes,
                                 uint32_t *restrict to) {
    const gm_selection *all = &tile->pass->rows.selection;
    const uint32_t count = tile->sheet.count;
    if (all->gap)
        for (uint32_t i = 0; i < count; i++)
            to[i] = gm_code_at(codes, gm_row_in_inputs(tile, i));
    else if (codes->bytes == 1)
        GM_READ_CODES(uint8_t);
    else if (codes->bytes == 2)
        GM_READ_CODES(uint16_t);
    else
        GM_READ_CODES(uint32_t);
}

#endif

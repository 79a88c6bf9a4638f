/*
 * A tile from pages may start with only the fields that its first operations need. The rest are
 * *late*: they are decoded after those, for the rows that are left. That opens each of those
 * records twice, so what one chunk's filters have kept decides it for the next.
 *
 * A row that cannot be decoded is run again by the host, so none has any effect before it is whole.
 */
#ifndef GM_HOST_LATE_FIELDS_H
#define GM_HOST_LATE_FIELDS_H

#include "reading.h"
#include "tile.h"

enum { GM_MOST_EARLY_OPERATIONS = 32 };

typedef struct gm_late_fields {
    uint32_t most;       /* operations that could be early */
    uint32_t operations; /* that are. With none, no field is late */
    uint32_t fields;     /* a bit for each that is late */
    uint32_t long_sheets;
    /* For each number of early operations: the fields that they need, and the rows that they left.
     */
    uint32_t needs[GM_MOST_EARLY_OPERATIONS + 1];
    uint64_t left[GM_MOST_EARLY_OPERATIONS + 1];
    gm_rows early_rows, late_rows; /* which have no columns */
} gm_late_fields;

static void gm_take_fields(gm_rows *to, const gm_rows *all, uint32_t fields) {
    memcpy(to, all, offsetof(gm_rows, columns));
    to->field_count = 0;
    for (uint32_t k = 0; k < all->field_count; k++)
        if (fields >> all->layout.fields[k] & 1) {
            to->layout.places[to->field_count] = all->layout.places[k];
            to->layout.fields[to->field_count++] = all->layout.fields[k];
        }
}

/* A field keeps its register until it has been used. A lookup counts its NULLs, which is an effect.
 */
static void gm_plan_late_fields(gm_late_fields *late, const gm_pass *pass) {
    const gm_program *program = &pass->program;
    const uint32_t all = (1U << pass->rows.field_count) - 1;
    memset(late, 0, offsetof(gm_late_fields, early_rows));
    if (program->inputs)
        return;
    for (uint32_t needs = 0; late->most < gm_min(program->count, GM_MOST_EARLY_OPERATIONS);) {
        const gm_operation *op = &program->operations[late->most];
        for (uint32_t k = 0; k < op->count; k++)
            needs |= op->operands[k] < pass->rows.field_count ? 1U << op->operands[k] : 0;
        if (needs == all || gm_has_effect(op->code) || op->code == GM_LOOK_UP)
            break;
        late->needs[++late->most] = needs;
    }
    if (late->most)
        late->operations = (uint32_t)gm_choose("the operations that come before some fields",
                                               gm_atomic_load(pass->early_operations), late->most);
    late->fields = late->operations ? all & ~late->needs[late->operations] : 0;
    gm_take_fields(&late->early_rows, &pass->rows, ~late->fields);
    gm_take_fields(&late->late_rows, &pass->rows, late->fields);
}

/* Costs are in fields decoded. */
static void gm_learn_late_fields(const gm_late_fields *late, const gm_pass *pass) {
    enum { OPENING_COST = 3 };
    const uint64_t fields = pass->rows.field_count;
    uint64_t best = 0, least = late->left[0] * fields;
    for (uint32_t count = 1; count <= late->most; count++) {
        const uint64_t early = (uint64_t)gm_count_ones(late->needs[count]);
        const uint64_t cost =
            late->left[0] * early + late->left[count] * (OPENING_COST + fields - early);
        best = cost < least ? count : best;
        least = gm_min(least, cost);
    }
    if (late->most && best != gm_atomic_load(pass->early_operations))
        __atomic_store_n(pass->early_operations, best, __ATOMIC_RELAXED);
}

/* The sheet's rowids stay where the rows were when the tile began. */
static void gm_read_late_fields(gm_tile *tile, gm_late_fields *late, bool keeps_rowids) {
    gm_sheet *sheet = &tile->sheet;
    const uint32_t count = sheet->count, early_long_sheets = sheet->long_sheets;
    uint32_t picks[GM_CPU_BATCH];
    for (uint32_t i = 0; i < count; i++)
        picks[i] = (uint32_t)gm_row_in_pass(tile, i);
    late->late_rows.selection.picks.data = picks;
    sheet->long_sheets = late->long_sheets;
    gm_read_pages(sheet, &late->late_rows, 0, keeps_rowids);
    late->late_rows.selection.picks.data = NULL;
    late->long_sheets = sheet->long_sheets;
    sheet->long_sheets = early_long_sheets;
    for (uint32_t i = count; keeps_rowids && i--;)
        sheet->rowids[picks[i] - tile->first] = sheet->rowids[i];
}

#endif

/*
 * A stage is a pipeline that is being made: a source of rows, and the operations that they have so
 * far. It knows which expressions' values its rows have, and lowers any others from those.
 *
 * A join does not copy the other table's columns into the rows. It adds a *link*, which is the
 * number of the matching row among some that were loaded earlier, and a value is gathered from
 * there only when it is used. Loaded rows may have links of their own.
 */
#ifndef GPUMAP_STAGE_H
#define GPUMAP_STAGE_H

#include "bind/lower.h"
#include "execution.h"

/* One thing that each row has: an expression's value, or a link. */
typedef struct attribute {
    const expression *value;
    struct loaded_rows *link;
    /* For a link: rows that have equal values for all of either list have the same link. */
    expression_list determined_by[2];
    gm_field field; /* in a stage */
} attribute;

typedef struct loaded_rows {
    gm_device device;
    uint64_t count;
    int width; /* at least 1. A column may have neither a value nor a link */
    attribute *attributes;
    gm_column *columns;       /* whose rowids count up from 1 */
    resource *memory;         /* if it has all that the columns need, and nothing else */
    const expression *row_id; /* optional: a value that no two have */
} loaded_rows;

typedef struct stage {
    execution *x;
    gm_device device;

    /* Its rows are from one of these. */
    const source *table;
    const loaded_rows *loaded;
    struct {
        const gm_column *found;
        const gm_map *map;
        uint64_t all_rows;
        bool keeps_unmatched;
    } pairs; /* as read_pairs has them */
    resource *reading;

    /* For a table. If SQLite's search finds few enough rows, they stand for all of it. */
    double table_rows, leaves;
    bool is_resident; /* or seems so */
    const struct key_search *search;
    const loaded_rows *found;
    const gm_column *found_rowids; /* instead, if their leaves are to be read */

    bool is_empty; /* it is known to keep no row */
    double rows;   /* a guess at how many it keeps */
    const expression *row_id;
    int count, room;
    attribute *attributes;
    expression_list needs; /* all that may yet be asked of it; its owner keeps this */
    gm_operations operations;
} stage;

/* ---- Starting and lowering: stage.c ---- */

loaded_rows *new_loaded_rows(call *c, execution *x, gm_device device, int width);

/* Gives them one more column, which has nothing of its own to keep. */
void set_column(loaded_rows *rows, int place, attribute has, gm_column values);

/* It has no source yet. NULL after a failure. */
stage *new_stage(call *c, execution *x);

/* Each starts it afresh, but for its needs. A table has an expression for each of its columns. */
void stage_over_table(call *c, stage *s, const source *from, expression_list columns);
void stage_over(call *c, stage *s, const loaded_rows *rows);
void stage_over_nothing(call *c, stage *s); /* one row */
void clear_stage(stage *s, gm_device device);

attribute *add_attribute(call *c, stage *s, attribute added);

static inline gm_field computed_field(gm_operand value) {
    return (gm_field){.column = GM_COMPUTED + value};
}

static inline void know_value(call *c, stage *s, const expression *e, gm_operand value) {
    add_attribute(c, s, (attribute){.value = e, .field = computed_field(value)});
}

/* Gives an expression the number of each row among those that the stage was started over. */
void know_position(call *c, stage *s, const expression *e);

/* The attribute that has a value, or that links to rows which have it; or NULL. */
attribute *attribute_for(const stage *s, const expression *e);

/* These fail for what cannot be lowered. The third may give a column of the source. */
gm_operand stage_value(call *c, stage *s, const expression *e, gm_conversion conversion);
gm_operand stage_truth(call *c, stage *s, const expression *e);
gm_field stage_field(call *c, stage *s, const expression *e, gm_conversion conversion);

gm_operand stage_integer(call *c, stage *s, int64_t value);
gm_operand stage_choice(stage *s, gm_operand test, gm_operand if_so, gm_operand if_not);

static inline gm_operand stage_null(stage *s) {
    return gm_add_constant(&s->operations, &gm_null_constant);
}

/* A column's value, or one that some rows have, in the row whose number is given. */
gm_operand gather_column(stage *s, const gm_column *from, gm_operand row);
gm_operand gather_value(stage *s, const loaded_rows *rows, gm_operand row, const expression *e);

/* searching.c: a reader that has all the rows which its `search` finds, and perhaps others; or
 * NULL, if it has none or they are too many. */
reader *read_searched(call *c, stage *s);

/* ---- Running: loading.c ---- */

/* The first opens its reader if need be, and the second gives that to the caller. */
reader *stage_reader(call *c, stage *s);
reader *take_reader(call *c, stage *s);

/* A pipeline with its operations so far. */
void stage_pipeline(const stage *s, gm_pipeline *pipeline);

/* Loads its rows, with the attributes that some expressions need; and some more fields, into
 * rowsets for the caller to free. NULL after a failure. */
loaded_rows *load_stage(call *c, stage *s, expression_list needs, const gm_field *more,
                        int more_count, gm_rowset *sets);

/* Loads its rows with its own needs, and starts it afresh over those. */
const loaded_rows *settle_stage(call *c, stage *s);

/* Loads a column for each of some expressions, in their order. They have a `memory`. */
loaded_rows *project(call *c, stage *s, expression_list values);

/* statement_rows.c: loads a SELECT's rows on the host, and finalizes it. It takes NULL. It fails
 * once SQLite has run so many instructions, or given as many words. */
loaded_rows *load_statement(call *c, execution *x, sqlite3_stmt *select, uint64_t most_steps);

/* Moves rows that have no links. */
void move_rows(call *c, execution *x, loaded_rows *rows, gm_device device);

/* Starts it afresh on a device, with only the values that its needs are worked out from. */
void move_stage(call *c, stage *s, gm_device device);

#endif

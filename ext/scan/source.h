/* A source is some columns of a table or view, and where their values are stored. */
#ifndef GPUMAP_SOURCE_H
#define GPUMAP_SOURCE_H

#include "gpu/core/plan.h"
#include "storage/table.h"

/* A view's WHERE, as the start of a plan. A row that passes goes on to the condition after its
 * last, and any other is skipped. Its fields are of the source's stored columns. */
typedef struct filter {
    uint32_t field_count, condition_count;
    gm_field fields[GM_MAX_FIELDS];
    gm_condition conditions[GM_MAX_CONDITIONS];
    gm_rowset constants;
} filter;

typedef struct source {
    /* As SQL shows them. */
    table *table;
    int column_count;
    column *columns;

    /* The table whose pages hold the rows: `table` itself, or the one under a simple view. NULL if
     * only SQLite can produce them, and then `note` may say why. */
    table *base;
    int stored_count;
    column
        *stored; /* its columns: one for each of the above, then any more that the filter tests */
    filter *filter; /* NULL if the source has all its rows */
    char *note;

    bool reusable; /* the description holds for later statements, for as long as source_hold does */
    uint64_t
        layout; /* changes with anything in the schema, or any constant, that affects the rows */
} source;

/* Describes and holds columns of a table, without looking into a view: query/names.h does that.
 * With no schema the table is searched for. */
source *source_describe(call *c, const char *schema, const char *name, int column_count,
                        const char *const *column_names);

/* The columns of a SELECT, which have only their names and numbers. Nothing is held. */
source *source_describe_select(call *c, const char *select);

/* As table_hold, for a reusable source. `will_read` readies it for reading pages under a WAL. */
bool source_hold(call *c, source *s, bool will_read);
void source_let_go(source *s);
void source_close(source *s);

/* Takes the base, and all that goes with it, away from a view's source. */
void source_forget_base(source *s);

/* The table that a write must change for the source's rows to change, as far as that is known. */
static inline table *underlying_table(const source *s) {
    return s->base ? s->base : s->table;
}

/* What makes the values that a column gives into what a column of its affinity would hold. */
gm_conversion column_conversion(const source *s, int column_number);

#endif

/* A source is some columns of a table or view, and where their values are stored. */
#ifndef GPUMAP_SOURCE_H
#define GPUMAP_SOURCE_H

#include "db/arena.h"
#include "gpu/pipeline.h"
#include "storage/table.h"

typedef struct source {
    /* As SQL shows them. */
    table *table;
    int column_count;
    column *columns;

    /* The table whose pages hold the rows: `table` itself, or the one under a simple view. NULL if
     * only SQLite can produce them, and then `note` may say why. */
    table *base;
    /* The columns of that which are read. Unless some of the source's are computed, they start with
     * one for each of those. */
    int stored_count;
    column *stored;
    char *note;

    /* For a view that has a base: what its pipelines start with, which keeps its rows and works out
     * its columns; and where each of those then is. */
    gm_operations *operations;
    gm_field *fields;
    arena memory;

    bool reusable; /* the description holds for later statements, for as long as source_hold does */
    uint64_t
        layout; /* changes with anything in the schema, or any constant, that affects the rows */
} source;

/* Describes and holds columns of a table, without looking into a view: bind/view.h does that.
 * With no schema the table is searched for. */
source *source_describe(call *c, const char *schema, const char *name, int column_count,
                        const char *const *column_names);

/* The same in steps. The first has no columns yet, though the authorizer is asked about one if that
 * is given. No reader may be open during the second. */
source *source_describe_table(call *c, const char *schema, const char *name, const char *a_column);
bool source_add_column(call *c, source *s, const char *name);

/* The columns of a SELECT, which have only their numbers. Nothing is held. */
source *source_describe_select(call *c, const char *select, int column_count);

/* As table_hold, for a reusable source. `will_read` readies it for reading pages under a WAL. */
bool source_hold(call *c, source *s, bool will_read);
void source_let_go(source *s);
void source_close(source *s);

/* Takes the base, and all that goes with it, away from a view's source. */
void source_forget_base(source *s);

/* The stored column that one of the source's is; NULL if it is computed, or there is no base. */
static inline const column *stored_for(const source *s, int i) {
    const int place = s->fields ? s->fields[i].column : i;
    return s->base && place < GM_COMPUTED ? &s->stored[place] : NULL;
}

/* What a stored column's values go through to be what it holds. */
static inline gm_field field_of_stored(const source *s, int place) {
    return (gm_field){.column = (uint16_t)place,
                      .as_stored =
                          s->stored[place].affinity == AFFINITY_REAL ? GM_WHOLE_AS_REAL : GM_AS_IS};
}

static inline bool is_rowid(const source *s, int i) {
    return stored_for(s, i) && s->base->rowid && stored_for(s, i)->position == GM_ROWID_POSITION;
}

bool has_computed_columns(const source *s);

/* Whether it has an operation that only SQLite can work out, and whose value may change. */
bool asks_sqlite(const source *s);

/* Adds bytes that stand for all that some operations do with a source's stored columns. */
void spell_operations(sqlite3_str *out, const source *s, const gm_operations *list);

static inline bool has_conditions(const source *s) {
    return s->operations && gm_has_filter(s->operations);
}

/* The table that a write must change for the source's rows to change, as far as that is known. */
static inline table *underlying_table(const source *s) {
    return s->base ? s->base : s->table;
}

/* What makes the values that a column gives into what a column of its affinity would hold. */
gm_conversion column_conversion(const source *s, int column_number);

#endif

/*
 * A table or view as the schema describes it, and its columns.
 *
 * A description is true only while the table is held: while a statement of ours keeps a transaction
 * open on every file that its rows come from.
 */
#ifndef GPUMAP_TABLE_H
#define GPUMAP_TABLE_H

#include "gpu/core/record.h"
#include "schema.h"

typedef enum table_kind { ROWID_TABLE, WITHOUT_ROWID_TABLE, VIRTUAL_TABLE, VIEW } table_kind;

/* Besides a column's number from 0. */
enum { ROWID_COLUMN = -1 };

/* Besides a place in a record, and GM_ROWID_POSITION: the column is not in the records. */
enum { NO_POSITION = -2 };

typedef struct listed_column {
    char *name;
    int position;            /* in the table's records */
    uint64_t default_digest; /* of its DEFAULT clause; 0 if it has none */
} listed_column;

/* An index that has an entry for every row. A WITHOUT ROWID table is one itself. */
typedef struct table_index {
    uint32_t root;
    int count, *columns; /* in the order of its records */
    int collation;       /* of the first, as a gm_collation; or -1 */
    bool unique;         /* in the first column alone */
    bool descends;       /* in that column */
} table_index;

/* What the running statement may do to a table. */
typedef struct effects {
    bool writes;  /* it may write rows and then ask gpumap for more */
    bool rereads; /* and it may use gpumap in more than one place */
} effects;

typedef struct table {
    char *schema, *name;
    table_kind kind; /* VIEW also for a module's own table, which the schema does not list */
    char *sql;       /* that made a view or a virtual table; otherwise NULL */
    bool is_select;  /* it is a view with no name, and `sql` is just its SELECT */
    uint32_t root;
    const char *rowid; /* a name for its rowid, if it has one */
    bool rowid_masked; /* the authorizer turns that into NULL */
    char *from;        /* the table as a FROM clause names it, as `t` */
    char *order;       /* an ORDER BY clause for the order of its b-tree; "" if it has none */
    int column_count, index_count;
    listed_column *columns;
    table_index *indexes;

    sqlite3_stmt *hold;
    int times_prepared; /* `hold`, when the rest was read */
    char *judged_sql;   /* the last statement that effects_on read, */
    effects judged;     /* and what it found */
} table;

static inline bool has_pages(const table *t) {
    return t->kind <= WITHOUT_ROWID_TABLE;
}

/* The index with this root, or NULL. */
static inline const table_index *index_at(const table *t, uint32_t root) {
    for (int i = 0; i < t->index_count; i++)
        if (t->indexes[i].root == root)
            return &t->indexes[i];
    return NULL;
}

/* Describes and holds a table. With no schema it is searched for. The authorizer is asked about
 * `a_column`, which may be NULL. */
table *table_open(call *c, const char *schema, const char *name, const char *a_column);

/* Holds a schema's own table, of which it gives only the root. */
table *table_of_schema(call *c, const char *schema);

/* A view of a SELECT, which is not held and lists no columns. */
table *table_of_select(call *c, const char *select);

/* Holds a table again after table_let_go. False, with no failure, if the schema or the authorizer
 * may have changed since it was described; then it is not held. */
bool table_hold(call *c, table *t);
void table_let_go(table *t);
void table_close(table *t);

/* The least and the greatest rowid of a held table that has a name for them; 0 if it is empty. */
int64_t first_rowid_of(call *c, const table *t);
int64_t last_rowid_of(call *c, const table *t);

/* ---- Columns: column.c ---- */

typedef struct column {
    char *name, *collation;
    int number, position;
    affinity affinity;
    bool not_null, has_default;
    bool masked;                    /* the authorizer turns it, or the rowid, into NULL */
    bool searchable[GM_COLLATIONS]; /* an index or the rowid finds a value under this collation */
    bool unique[GM_COLLATIONS];
    uint64_t layout; /* changes with anything that affects the values read */
} column;

/* Describes a column of a held table. It is to be freed even after a failure. */
bool column_describe(call *c, const table *t, const char *name, column *out);
void column_free(column *col);

/* Where the column is in an index's records, or NO_POSITION. */
int position_in_index(const table_index *index, const column *col);

static inline bool index_covers(const table_index *index, const column *columns, int count) {
    for (int i = 0; i < count; i++)
        if (position_in_index(index, &columns[i]) == NO_POSITION)
            return false;
    return true;
}

/* The same for any of its table's b-trees. */
int position_in_tree(const table *t, uint32_t root, const column *col);

/* ---- effects.c ---- */

/* `through_gpumap` says that the table is also written by writing a gpumap table. */
effects effects_on(call *c, table *t, bool through_gpumap);

#endif

/* A column of a table or view: what the schema says of it, and the transaction that keeps it still.
 */
#ifndef GPUMAP_SOURCE_H
#define GPUMAP_SOURCE_H

#include "value.h"

typedef enum source_kind {
    ROWID_TABLE,
    KEYED_TABLE /* WITHOUT ROWID */,
    VIRTUAL_TABLE,
    VIEW
} source_kind;

enum { NO_FIELD = -2 };

/* A b-tree that holds the column in its records. */
typedef struct tree_column {
    uint32_t root;
    int field;
} tree_column;

/* What the statement that is running may do to a source. */
typedef struct threat {
    bool writes;  /* it may write rows and then ask us for more */
    bool rereads; /* and it may use gpumap in more than one place */
} threat;

typedef struct source {
    connection *c;
    char *schema, *table, *column;
    char *from;  /* the table as a FROM clause names it, as `t` */
    char *order; /* an ORDER BY clause for the order of its b-tree; "" if it has none */
    source_kind kind;
    char *module;      /* a virtual table's; otherwise NULL */
    const char *rowid; /* a name for its rowid, if it has one */
    affinity affinity;
    char *collation;
    bool not_null;
    bool masked; /* the authorizer turns it into NULL */

    tree_column tree; /* NO_FIELD for a column that is computed */
    bool has_default;
    uint64_t layout;     /* changes with anything above that affects the values read */
    tree_column *covers; /* the indexes that hold it for every row */
    int cover_count;
    bool searchable[GM_COLLATIONS]; /* an index or the rowid finds a value under this collation */
    bool unique[GM_COLLATIONS];

    sqlite3_stmt *hold;
    int epoch; /* how often `hold` had been prepared again when the rest was read */
    char *judged_sql;
    threat judgement;
} source;

/* Describes a column, and holds it. With no schema, the table is searched for. */
source *source_open(connection *c, const char *schema, const char *table, const char *column);

/* Holds a source that was let go. False, with no failure, if the schema may have changed since it
 * was described; then it is not held. `will_read` prepares for reading pages under a WAL. */
bool source_hold(source *s, bool will_read);
void source_let_go(source *s);
void source_close(source *s);

static inline bool source_is_table(const source *s) {
    return s->kind <= KEYED_TABLE;
}

static inline bool source_is_written(const source *s) {
    return sqlite3_txn_state(s->c->db, s->schema) == SQLITE_TXN_WRITE;
}

/* The conversion from what is on disk, or what a view yields, to what its column holds. */
gm_conversion source_conversion(const source *s);

/* That, and then `store`. Whole reals are integers on disk, whatever is done to them next. */
static inline gm_rule loading_rule(const source *s, gm_conversion store) {
    return (gm_rule){source_is_table(s) ? source_conversion(s) : GM_AS_IS, store};
}

/* Moves whenever its file is committed to. It means nothing unless the source is held. */
unsigned data_version(connection *c, const char *schema);

/* ---- schema.c ---- */

typedef struct schema_entry {
    enum { NO_ENTRY, TABLE_ENTRY, VIEW_ENTRY, INDEX_ENTRY } type;
    uint32_t root;
    char *module; /* a virtual table's, for the caller to free; otherwise NULL */
} schema_entry;

schema_entry schema_find(connection *c, const char *schema, const char *name);
bool schema_has(connection *c, const char *schema, const char *table);

/* The schema that has this table, as SQL would search for it. From sqlite3_malloc. */
char *find_schema(connection *c, const char *table);

/* ---- describe.c ---- */

/* Fills in what source_open says of a held source. */
bool source_describe(source *s);

/* The rowid has three names, which columns may take. NULL if they have taken all. */
unsigned rowid_names_taken_by(const char *column);
const char *free_rowid_name(unsigned taken);

/* ---- The user's statement: writer.c ---- */

/* Whether a statement of the user's is running and may write. */
bool writer_is_running(connection *c);

/* Whether one that may write has begun and not ended, so that its changes are not yet counted. */
bool writer_is_active(connection *c);

/* Stands for the statement that is running, until that ends; 0 if it cannot be told from others. */
uint64_t running_statement(connection *c);

/* Whether a statement that noted sqlite3_total_changes64 can still be the one that is running. */
bool still_running(connection *c, int64_t changes_then);

/* `virtual` says that the source is also written through a virtual table. */
threat source_threat(source *s, bool virtual);

#endif

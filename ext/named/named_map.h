/*
 * A named map is what a connection knows of one gpumap table. It outlives the table's
 * sqlite3_vtabs, which SQLite replaces at will.
 *
 * SQLite owns the data. The named map's set is a cache of it, to be dropped at any time or on any
 * doubt; statements that are using the set keep it alive. If the set was read from pages it is in
 * the process's cache, where another connection may replace it with a later one.
 */
#ifndef GPUMAP_NAMED_MAP_H
#define GPUMAP_NAMED_MAP_H

#include "cache/set_recipe.h"
#include "definition.h"

/* A gpumap table's source as the schema now has it, and statements prepared on that. */
typedef struct binding {
    struct binding *next;
    source *source;          /* with all the table's columns; for a stored table, only the key */
    gm_conversion *stores;   /* for each column, what makes the source's values the table's */
    bool masks_payload;      /* the authorizer turns one of a stored table's into NULL */
    bool collation_replaced; /* the key's is the application's own, so no map can stand for it */
    sqlite3_stmt *config, *find, *find_as_number, **fetches;
} binding;

/* The last build or bulk call, for gpumap_stats. */
typedef struct last_work {
    const char *reader; /* NULL if there has been none */
    uint64_t rows;
    double ms;
    char note[320];
} last_work;

typedef struct named_map {
    connection *connection;
    struct named_map *next;
    int references;
    int vtabs;                 /* that SQLite has for it now */
    const sqlite3_vtab *table; /* the latest of them, only to be compared; NULL once it goes */
    char *schema, *name;
    definition definition;
    bool is_direct_only; /* as SQLite has been told; otherwise it is innocuous */
    bool uncommitted;    /* the transaction that created its table is still open */

    /* A function's argument that is known to name it, for as long as its bindings stay good. */
    char *spelling;
    binding *spare_bindings;
    struct use *uses;

    /* Its set: one of its own; or the one with this serial, in an entry that it owns; or none. */
    map_set *own_set;
    cache_entry *entry;
    uint64_t serial;
    double next_search_ms; /* before this, a few lookups are no reason to search the cache */
    gm_device device;      /* where bulk work last went */
    bool too_big_for_gpu;

    /* What that set is current for. */
    uint64_t layout;
    table_version version; /* of the source's base */
    struct {
        bool lasting; /* it may serve a later statement */
        bool dirty;   /* it has uncommitted rows */
        int64_t token;
    } stored; /* for a stored table, instead */

    double source_rows; /* when last estimated or read; negative before that */
    /* How many lookups the source's own index has answered in place of a map, and a digest of the
     * data's state at the last of them. */
    double index_lookups;
    uint64_t index_lookups_at;
    /* For check_key_not_null: whether the key was last seen to be the source's rowid, and a digest
     * of the data's state when it was last seen to hold no NULL. */
    bool key_is_rowid;
    uint64_t free_of_nulls_at;

    /* A stored table's own writes. See patch.c. */
    gm_rowset touched;  /* keys */
    uint64_t patched;   /* how many of those the set has, */
    uint64_t committed; /* and had at the last commit */
    uint64_t writes;    /* moves with each write and rollback */
    int64_t next_token; /* for the open transaction; 0 if it has not written */

    bool used, has_had_set;
    uint64_t builds;
    last_work last;
} named_map;

static inline bool is_stored(const named_map *m) {
    return !m->definition.content;
}

/* The cache may have lost it since. */
static inline bool has_set(const named_map *m) {
    return m->own_set || m->serial;
}

static inline bool is_set_of(const named_map *m, const map_set *set) {
    return set == m->own_set || (m->serial && set->serial == m->serial);
}

/* A reference to its set, or NULL. */
static inline map_set *set_of(const named_map *m) {
    return m->serial ? entry_set(m->entry, m->serial) : map_set_retain(m->own_set);
}

static inline const map_column *key_of_map(const named_map *m) {
    return m->definition.columns;
}

/* The named map for a table that is being created or connected, with one more vtab and reference.
 * It may take over the definition's memory; the caller frees the definition either way. */
named_map *map_connect(call *c, const char *schema, const char *name, definition *d, bool creating);
void map_disconnect(named_map *m);
void map_release(named_map *m);

/* Takes it off the connection's list and drops its caches. Those who hold it may go on using it. */
void map_forget(named_map *m);

/* The same, for a connection that is closing. Its set stays in the cache. */
void map_close(named_map *m);

void map_rename(named_map *m, char *name); /* takes the name over */
void map_forget_spelling(named_map *m);

/* The first leaves its entry as it is. The second frees that too, unless another table owns it. */
void map_forget_set(named_map *m);
void map_drop_set(named_map *m);

/* Makes a set the named map's, in place of any other. The entry is the set's, or NULL. */
void map_keep_set(named_map *m, map_set *set, cache_entry *entry);

/* Frees a list of its bindings, which may be incomplete. */
void bindings_free(const named_map *m, binding *list);

/* The note is copied, and may be NULL. */
void map_report(named_map *m, const char *reader_name, uint64_t rows, double ms, const char *note);

/* Forgets the named maps whose tables have gone without their being told: by DETACH, by a rollback,
 * or by another connection's DROP. It runs SQL, so not while SQLite is connecting a table. */
void sweep_maps(call *c);

/* The named map of this table, or NULL if it is not a gpumap table. No reference is taken. */
named_map *map_at(call *c, const char *schema, const char *name);

/* The one that a function's argument names, likewise; there being none is a failure. `stable` is
 * optional, and says that only a change that its bindings would notice can make it name another. */
named_map *map_named(call *c, sqlite3_value *name, bool *stable);

/* As check_confinement. It runs SQL, so the caller must hold the named map. */
bool check_map_is_in_reach(call *c, const named_map *m, const char *argument);

/* False for BINARY in a UTF-16 database, which compares bytes that we do not have. */
bool map_orders_as_sqlite(call *c, const named_map *m);

/* A name for the table's rowid that none of its columns has. */
const char *map_rowid_name(call *c, const named_map *m);

/* Whether the authorizer turns a column of the gpumap table itself, or its ROWID_COLUMN, into NULL.
 * It fails if the authorizer denies the column. */
bool map_hides(call *c, const named_map *m, int column_number);

/* ---- Its source: binding.c ---- */

/* Whether SQL that is stored in a file must be kept from reading a table. */
bool is_direct_only(call *c, const table *t);

/* Gives the table its source's types and collations, where the user has not given its own.
 * If the source cannot be described, it fails and they all stay as they were. */
bool map_adopt_types(call *c, named_map *m);

/* Fails if the key was declared NOT NULL, and its source has been made again and holds a NULL. */
void check_key_not_null(call *c, named_map *m);

/* NULL for a temp table whose content has not yet been found. */
const char *map_source_schema(const named_map *m);

/* Opens and holds some of the table's columns, by their numbers, in its source. */
source *map_open_columns(call *c, const named_map *m, const int *numbers, int count);

/* The source's name for one of the table's columns. The caller frees it. */
char *map_source_column(call *c, const named_map *m, int column_number);

/* A held binding, to be given back: a spare if it is still good, and otherwise a `fresh` one. */
binding *binding_take(call *c, named_map *m, bool will_read, bool *fresh);
void binding_return(named_map *m, binding *b);

/* ---- A stored table's config: stored_config.c ---- */

enum { FORMAT_VERSION = 1 };

typedef struct stored_config {
    int64_t token; /* changes in every transaction that writes the table */
    int64_t rows;  /* kept only where there is a capacity */
} stored_config;

/* Reads the config table, and refuses a format that is not ours. `statement` caches the query. */
bool read_config(call *c, const named_map *m, sqlite3_stmt **statement, stored_config *config);

/* ---- A stored table's writes: patch.c ---- */

/* Whether the set, which must exist, has all that was written under this token. */
bool token_is_known(const named_map *m, int64_t token);

/* Notes a key that is being written. With no room for it, the set is dropped, which is no failure.
 */
void map_touch(call *c, named_map *m, gm_value key);
void map_commit(named_map *m);
void map_roll_back(named_map *m);

#endif

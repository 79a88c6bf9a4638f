/* A use is one statement's hold on a named map. It has a binding, which holds the source, and once
 * one is needed a map set that is current for that. */
#ifndef GPUMAP_USE_H
#define GPUMAP_USE_H

#include "cache/device_cost.h"
#include "named_map.h"
#include "storage/write_watch.h"

/* How the payloads of a rowid table are being read. See payload.c. */
typedef struct payloads {
    struct payload *columns; /* one for each of the table's; made when first needed */
    uint64_t expected;       /* rows whose payloads are likely to be asked for */
    int64_t changes;         /* use_changes, when one was last read */
    uint32_t generation;     /* moves whenever a column is loaded or dropped */
    bool only_by_sql;        /* the source's pages have been found unreadable */
    char *note;              /* why they are slow */
} payloads;

typedef struct use {
    struct use *next;
    named_map *named;
    int references;
    binding *binding;
    map_set *set;

    /* The statement writes the source, and must go on seeing it as it was. */
    bool isolated;
    bool keeps_payloads; /* as another part of that statement may want them after a write */
    uint64_t statement;  /* the running_statement that may take this use again; 0 if none may */
    bool asked_source_index;
    enum { NOT_ASKED_YET, SEES_WRITES, SEES_A_COPY } in_sqlite; /* a lookup in its place */
    bool avoids_gpu; /* which has failed this statement once */

    unsigned data_version; /* these two are as they were when it was taken */
    int64_t changes;
    uint64_t writes; /* the named map's, when the set was last checked against them */

    /* What the application does between two rows. */
    rollback_watch watch;
    int64_t rollbacks;
    int64_t followed_changes; /* use_changes, at the last use_follow_writes */
    uint64_t view_lookups;    /* that may still go to a view by SQL, after a write */

    bool *checked_columns; /* by check_computed_column; made when first needed */
    payloads payloads;
    gm_scratch fetched; /* the bytes of the last value that was fetched alone */
    converter converter;
} use;

typedef enum use_kind {
    FOR_BULK,
    FOR_KEYS,  /* a few, most likely */
    FOR_TABLE, /* likewise; and SQLite knows that the statement reads the gpumap table */
} use_kind;

/* Each returns a use for the caller to release before its statement ends. The second takes a
 * function's argument, and asks the authorizer about the key. */
use *use_take(call *c, named_map *m, use_kind kind);
use *use_named(call *c, sqlite3_value *name, use_kind kind);
void use_release(use *u);

static inline const source *source_of(const use *u) {
    return u->binding->source;
}

static inline const table *source_table(const use *u) {
    return u->binding->source->table;
}

static inline gm_collation key_collation(const use *u) {
    return u->named->definition.options.collation;
}

/* Whether a column has no affinity in the source, which the table cannot declare. */
static inline bool is_computed(const use *u, int column_number) {
    return source_table(u)->kind == VIEW &&
           source_of(u)->columns[column_number].affinity == AFFINITY_NONE &&
           !u->named->definition.columns[column_number].typed;
}

/* Whether the key is such a column, and the use's set has a number in it. */
static inline bool has_computed_numbers(const use *u) {
    return is_computed(u, 0) && u->set && map_set_any(u->set)->view.column.seen & GM_SEEN_NUMBER;
}

void drop_payloads(use *u);

/* To be called on keeping any rows that may not have been committed. It slows later lookups. */
static inline void use_watch_rollbacks(call *c, use *u) {
    rollback_watch_start(c, &u->watch, source_table(u)->schema);
}

/* A count that grows with each write by the connection, and each rollback that has been noticed. */
static inline int64_t use_changes(const use *u) {
    return sqlite3_total_changes64(u->named->connection->db) + u->rollbacks;
}

/* The same, after looking for a rollback. */
static inline int64_t use_look_for_changes(call *c, use *u) {
    if (u->watch.is_on)
        u->rollbacks += saw_rollback(c, &u->watch);
    return use_changes(u);
}

void use_follow_new_writes(call *c, use *u, const sqlite3_vtab *through);

/* Lets a lookup see what the application has written since the statement's last one, wherever
 * SQLite's would: through an index of the source, or in a subquery, which it runs again. Otherwise
 * it would search an automatic index, which is not kept up to date. `through` is NULL for a
 * function's lookup. It returns use_changes. */
static inline int64_t use_follow_writes(call *c, use *u, const sqlite3_vtab *through) {
    int64_t changes = use_look_for_changes(c, u);
    if (changes != u->followed_changes)
        use_follow_new_writes(c, u, through);
    return u->followed_changes = changes;
}

/* Whether a key is best looked up in a view by SQL, as the last write has cost it its map. If so,
 * the lookup is counted. */
bool prefers_view(use *u);

/* Lets go of what a stored table's own writes have overtaken. */
static inline void use_refresh(use *u) {
    if (u->writes != u->named->writes && !u->isolated) {
        map_set_release(&u->set);
        drop_payloads(u);
        u->writes = u->named->writes;
    }
}

/* ---- Getting a map: build.c ---- */

/* What a map is wanted for. */
typedef struct demand {
    variant variant;
    double probes;
    bool on_host;
    bool in_order; /* its column must hold just the table's rows, in their order */
    bool grouped;
    const gm_map *beside; /* optional: on whose device it would best be */
} demand;

/* A current map, which is built, patched or copied as need be. It belongs to u->set. */
const gm_map *use_map(call *c, use *u, demand d);

/* The variant that stands for `v` in a set: with no text among the keys, there is only one. */
static inline variant variant_in(const map_set *set, variant v) {
    return map_set_any(set)->view.column.seen & GM_SEEN_TEXT ? v : AS_STORED;
}

/* The same on the host, if no work is needed to have it; else NULL. */
static inline const gm_map *ready_host_map(use *u, variant v) {
    use_refresh(u);
    if (!u->set || !map_in(u->set, AS_STORED, GM_CPU))
        return NULL;
    return map_in(u->set, v == AS_STORED ? v : variant_in(u->set, v), GM_CPU);
}

/* If the GPU has run out of memory or failed under `auto`, forgets that and returns true. The
 * caller then tries again from use_map, which chooses the CPU. */
bool fall_back_to_cpu(call *c, use *u);

/* ---- Whether a set is current: freshness.c ---- */

/* How the named map's sets are made. It points into the use. */
recipe recipe_of(const use *u);

/* Gives the use, and its named map, a set of this version of the base. It takes over the reference.
 * After a failure neither has one. */
void take_set(call *c, use *u, map_set *set, cache_entry *entry, table_version version);

/* Takes the named map's set if it is current, or else one from the cache. `checks` are
 * table_changed's; without READ_JOURNAL, a set that would take work to check, patch or append to is
 * left where it is. */
bool adopt_set(call *c, use *u, int checks);

/* Whether the use has a set that is still the named map's, and is cheaply shown to be current. */
bool set_is_current(call *c, use *u);

/* Brings a stored table's set up to date. If it cannot, the set is to be dropped: patch.c. */
bool patch_set(call *c, use *u);

/* ---- Where work goes: placement.c ---- */

device_choice map_device(const named_map *m);
gm_device choose_device(const use *u, const demand *d);

/* Whether the GPU, given a map's bytes in this many parts, beats the CPU at a count. */
bool partitions_pay(const named_map *m, uint64_t parts, uint64_t bytes, double probes);

/* Whether the source has an index that can stand in for the map. */
bool has_source_index(const use *u);

/* Whether to give this many lookups to that index. If so, they are counted. */
bool prefers_source_index(call *c, use *u, double lookups, bool on_host);

/* ---- Rows from the source itself: source_index.c ---- */

/* The rows in the use's set, or else an estimate of the source's. */
double use_rows(call *c, use *u);

/* Adds the rows with this key to `found`, if set, and returns how many; without, 0 or 1. A WITHOUT
 * ROWID table's have rowid 0. `as_number` finds text that spells the number instead. */
uint64_t source_find(call *c, use *u, gm_value key, bool as_number, gm_rowset *found);

/* One column of the row with this rowid, or this key if the source has none. False, with a NULL, if
 * there is no such row. The value's bytes last until the next fetch. */
bool source_fetch(call *c, use *u, int column_number, gm_value rowid_or_key, gm_value *value);

/* `SELECT key, payloads..., rowid FROM source` and the clauses, with NULL for the columns that are
 * not in `used`. The caller finalizes it. */
sqlite3_stmt *select_source(call *c, const use *u, uint64_t used, const char *clauses);

/* ---- Payloads: payload.c ---- */

/* Loads the payloads in a mask like colUsed, if the statement could otherwise change them. */
void isolate_payloads(call *c, use *u, uint64_t used);

/* Loads a payload column as the gpumap table shows it, row for row beside the set's keys unless the
 * source has since changed. After a failure the rowset is empty. */
bool load_payload(call *c, use *u, const map_set *set, int column_number, gm_device device,
                  gm_rowset *rows);

/* Drops loaded payloads that a write may have changed, and returns their generation. */
uint32_t refresh_payloads(use *u);

/* The host's copy of a payload column, before `stores`; NULL while it is fetched row by row. */
const gm_column *loaded_payload(const use *u, const map_set *set, int column_number);

/* A row of a gpumap table. */
typedef struct row_address {
    const map_set *set; /* NULL if it came from source_find, */
    gm_value key;       /* and then this is needed for a source that has no rowids */
    int64_t rowid;
    uint64_t row; /* its likely place among the set's rows */
} row_address;

/* A payload as the gpumap table shows it. Its bytes last until the next. */
gm_value payload_value(call *c, use *u, int column_number, row_address address);

#endif

/*
 * A map is what a connection knows of one gpumap table. It outlives the table's sqlite3_vtabs,
 * which SQLite replaces at will.
 *
 *   map       the definition and statistics; caches a binding and a snapshot
 *   binding   the source as the schema now has it, and statements prepared on it
 *   snapshot  the keys as they were at one moment, indexed on one device or both
 *   lease     one statement's use of a map: it holds a binding and, once needed, a snapshot
 *
 * SQLite owns the data. A snapshot is a cache, to be dropped at any time or on any doubt.
 */
#ifndef GPUMAP_MAP_H
#define GPUMAP_MAP_H

#include <math.h>

#include "join_index.h"
#include "source/reader.h"

/* ---- The definition: definition.c ---- */

typedef struct map_column {
    char *name;
    char *collation;
    affinity affinity;
    bool typed, collated; /* by the user; otherwise an index's are its source's */
    bool any;             /* its type is ANY */
    bool not_null;        /* SQLite has been told that it holds no NULL */
} map_column;

typedef struct definition {
    char *text; /* all the arguments */
    map_column *columns;
    int column_count;
    char *content_schema, *content; /* no content means a stored table */
    device_choice device;
    gm_map_options options;
} definition;

bool definition_parse(connection *c, definition *d, int argc, const char *const *argv);
void definition_free(definition *d);

/* ---- Maps: map.c ---- */

typedef struct binding {
    struct binding *next;
    source *source;          /* the key's */
    gm_conversion *stores;   /* for each column, what makes the source's values the table's */
    uint64_t layout;         /* changes with that of any column's source */
    bool masked;             /* the authorizer turns some column into NULL */
    bool collation_replaced; /* the key's is the application's own, so no map can stand for it */
    sqlite3_stmt *config, *find, *find_loosely, **fetches;
} binding;

/* Who may use a table, from the most users to the fewest. See SQLITE_VTAB_INNOCUOUS. */
typedef enum reach { ANY_SCHEMA, TRUSTED_SCHEMA, NO_SCHEMA } reach;

typedef struct call_report {
    const char *reader, *note;
    uint64_t rows;
    double ms;
} call_report;

typedef struct map {
    connection *c;
    struct map *next;
    int references, instances;
    char *schema, *name;
    char *spelling; /* a function's argument that names it, for as long as the binding lasts */
    definition definition;

    reach reach;               /* as SQLite has been told */
    bool key_is_rowid;         /* in the source, when that was last described */
    uint64_t free_of_nulls_at; /* see map_check_not_null */
    bool uncommitted;          /* the transaction that created its table is still open */

    binding *bindings; /* those that no lease has */
    struct snapshot *snapshot;
    struct lease *leases;

    /* Lookups given to the source's own index since the data last changed, and the source's rows.
     */
    double rented, rows;
    uint64_t rented_at;

    /* A stored table's own writes. See patch.c. */
    gm_rowset touched;
    uint64_t patched;   /* how many of them the snapshot has, */
    uint64_t committed; /* and had at the last commit */
    uint64_t writes;
    int64_t next_token;

    bool used;
    uint64_t builds;
    call_report last;
} map;

static inline bool is_stored(const map *m) {
    return !m->definition.content;
}

/* The map for a table that is being created or connected, with one more instance. It takes over
 * the definition. */
map *map_connect(connection *c, const char *schema, const char *name, definition *d, bool creating);
void map_disconnect(map *m);
void map_forget(map *m);
void map_release(map *m);
void map_rename(map *m, char *name); /* takes it over */
void map_forget_spelling(map *m);

/* False for BINARY in a UTF-16 database, which compares bytes that we do not have. */
bool map_orders_as_sqlite(const map *m);

/* A name for the table's rowid that none of its columns has. */
const char *map_rowid_name(const map *m);

/* Forgets the maps whose tables have gone without their being told: by DETACH, by a rollback, or by
 * another connection's DROP. It runs SQL, so not while SQLite is connecting a table. */
void maps_sweep(connection *c);

/* The map of this table, or NULL if it is not a gpumap table. */
map *map_at(connection *c, const char *schema, const char *name);

/* The map that a function's argument names. `stable` says that only a change of schema that its
 * binding would notice can make the name mean another. */
map *map_named(connection *c, sqlite3_value *name, bool *stable);

/* Whether the authorizer turns a column of the gpumap table itself into NULL; -1 is the rowid. It
 * fails if the authorizer denies the column. */
bool map_hides(const map *m, int column);

/* ---- Bindings: binding.c ---- */

/* Fills in an index's types, collations and reach from its source. After a failure, the columns
 * that it had not come to keep what they had. */
bool map_adopt_types(map *m);

/* Fails if the key was declared NOT NULL, and its source has been made again and holds a NULL. */
void map_check_not_null(map *m);

const char *map_source_schema(const map *m);

/* Opens and holds the source of one of a map's columns. */
source *map_open_source(const map *m, int column);

/* The source's name for one of a map's columns; and that as a term of SQL on `t`. Both are from
 * sqlite3_malloc. */
char *map_source_column(const map *m, int column);
char *map_column_sql(const map *m, int column);

/* A held binding: a cached one if it is still good, else a `fresh` one. */
binding *binding_take(map *m, bool will_read, bool *fresh);
void binding_return(map *m, binding *b);
void binding_free(const map *m, binding *list);

/* ---- Snapshots: snapshot.c ---- */

/* A key of TEXT or no type is compared as a number with a numeric probe, and so is indexed twice.
 */
typedef enum variant { AS_STORED, AS_NUMBERS, VARIANTS } variant;

typedef struct snapshot {
    int references;
    gm_map indexes[VARIANTS][GM_DEVICES]; /* built if heap.engine is set */
    gm_device device;                     /* where bulk work last went */
    bool reached_gpu, too_big_for_gpu;
    const char *note; /* on how it was read */

    /* What it is current for. */
    bool lasting;    /* beyond its lease */
    bool dirty;      /* it has a stored table's uncommitted rows */
    bool converted;  /* its keys may have been text in the source */
    bool overflowed; /* some keys came from overflow pages */
    uint64_t layout, identity;
    unsigned version;
    int64_t changes, schema_version; /* sqlite3_total_changes64, and the PRAGMA */
    int64_t token;

    /* Columns copied to the host, where heap.engine is set, unless the source is a rowid table.
     * One more, after the last, has a virtual table's own rowids. */
    int column_count;
    gm_rowset payloads[];
} snapshot;

static inline bool is_built(const gm_map *index) {
    return index->heap.engine;
}

/* The AS_STORED index, on whichever device has it. */
const gm_map *snapshot_index(const snapshot *s);

static inline snapshot *snapshot_retain(snapshot *s) {
    s->references++;
    return s;
}

/* The rows in the next block of a walk through an index. Blocks grow, as LIMIT may want few. */
static inline uint64_t next_block_rows(const gm_map *index, uint64_t walked) {
    enum { FIRST_BLOCK_ROWS = 256, BLOCK_ROWS = 1 << 18 };
    return gm_min(index->keys.column.rows - walked,
                  gm_min(FIRST_BLOCK_ROWS + 3 * walked, BLOCK_ROWS));
}

void index_discard(gm_map *index);
void snapshot_release(snapshot **s);
void map_drop_snapshot(map *m);

/* ---- Leases: lease.c ---- */

/* How one payload column of a rowid table is being read. */
typedef struct payload {
    gm_rowset rows;          /* all of them, if heap.engine is set */
    uint64_t fetches, bytes; /* by one SELECT each, until then */
    uint64_t next_review;    /* the fetches after which loading it is considered again */
} payload;

typedef struct lease {
    struct lease *next;
    map *map;
    int references;
    binding *binding;
    snapshot *snapshot;
    payload *payloads;  /* one for each column; made when first needed */
    gm_scratch fetched; /* the bytes of the last value that was fetched alone */
    const char *note;   /* why payloads are slow */
    /* The statement writes the source, and must go on seeing it as it was. */
    bool frozen;
    bool keeps_payloads; /* as another part of the statement may want them after a write */
    uint64_t statement;  /* that may take it again; 0 if none may */
    unsigned version;
    bool has_rented;
    bool avoids_gpu; /* it has failed this statement once */
    uint64_t writes;
    int64_t payload_changes; /* sqlite3_total_changes64 when a payload was last read */
    int64_t changes;
    converter converter;
} lease;

typedef enum lease_kind {
    FOR_BULK,
    FOR_KEYS,  /* a few, most likely */
    FOR_TABLE, /* likewise; and SQLite knows that the statement reads the gpumap table */
} lease_kind;

lease *lease_take(map *m, lease_kind kind);
lease *lease_named(connection *c, sqlite3_value *name, lease_kind kind);
void lease_release(lease *l);

static inline const source *lease_source(const lease *l) {
    return l->binding->source;
}

void lease_drop_payloads(lease *l);

/* Lets go of what a stored table's own writes have overtaken. */
static inline void lease_refresh(lease *l) {
    if (l->writes != l->map->writes && !l->frozen) {
        snapshot_release(&l->snapshot);
        lease_drop_payloads(l);
        l->writes = l->map->writes;
    }
}

/* What an index is wanted for. */
typedef struct demand {
    variant variant;
    double probes;
    bool on_host;
    bool in_order; /* its column must hold just the table's rows, in their order */
    bool grouped;
    const gm_engine *beside; /* where it would best be */
} demand;

/* A current index, which is built, patched or copied as need be. It lasts as long as l->snapshot.
 */
gm_map *lease_index(lease *l, demand d);

/* The same, for one key, if no work is needed to have it; else NULL. */
static inline gm_map *lease_host_index(lease *l, variant v) {
    lease_refresh(l);
    gm_map *stored = l->snapshot ? &l->snapshot->indexes[AS_STORED][GM_CPU] : NULL;
    if (!stored || !is_built(stored))
        return NULL;
    gm_map *index =
        stored->keys.column.seen & GM_SEEN_TEXT ? &l->snapshot->indexes[v][GM_CPU] : stored;
    return is_built(index) ? index : NULL;
}

/* After the GPU ran out of memory or failed under `auto`, forgets that so that the CPU is tried. */
bool lease_demote(lease *l);

/* ---- Whether a snapshot is current: fresh.c ---- */

/* Records what a snapshot that `r` has just read is current for. */
void snapshot_stamp(lease *l, snapshot *s, const reader *r);

/* After a binding was lost, drops the map's snapshot if its file may have been swapped meanwhile.
 */
void snapshot_check_file(lease *l);

/* Whether the lease has a snapshot that is still the map's, and cheaply shown to be current. */
bool lease_is_current(lease *l);

/* Takes the map's snapshot if it is current. With `thorough`, even if that takes work to show. */
bool lease_adopt(lease *l, bool thorough);

/* ---- Where work goes: placement.c ---- */

device_choice map_device(const map *m);
gm_device choose_device(lease *l, const demand *d);

/* The bytes that the GPU has for maps, after some are set aside for probes. */
uint64_t gpu_room(const gm_engine *gpu);

/* Whether the GPU, given a map's bytes in this many parts, beats the CPU at a count. */
bool partitions_pay(const map *m, uint64_t parts, uint64_t bytes, double probes);

/* Whether the source's own index can stand in for the map. */
bool lease_can_rent(const lease *l);

/* Whether to give this many lookups to the source's own index, which then counts them. */
bool lease_rents(lease *l, double lookups, bool on_host);
double lease_rows(lease *l);

/* ---- Rows from the source: fetch.c ---- */

/* Adds the rows with this key to `found`, if set, and returns how many; without, 0 or 1. A WITHOUT
 * ROWID table's have rowid 0. `loosely` finds text that spells the number instead. */
uint64_t rent_find(lease *l, gm_value key, bool loosely, gm_rowset *found);

/* Adds the row with this rowid to `found`, if there is one. */
bool rent_row(lease *l, int64_t rowid, gm_rowset *found);

/* One column of the row with this rowid, or this key if the source has none. False, with a NULL, if
 * there is no such row. The value's bytes last until the next call. */
bool fetch_value(lease *l, int column, gm_value rowid_or_key, gm_value *value);

/* Loads a payload column of a table. Returns why its pages could not be read, or NULL. */
const char *load_payload(lease *l, int column, gm_engine *engine, gm_conversion store,
                         gm_rowset *rows);

/* Readies the payload columns in a mask like colUsed, before the statement can change them. */
void lease_keep_payloads(lease *l, snapshot *s, uint64_t used);

/* The host's copy of a payload column, or NULL if its values are being fetched one by one. */
const gm_rowset *kept_payload(const lease *l, const snapshot *s, int column);

/* A payload of a row: one of `s`, or with no `s` one that rent_find gave. Its bytes last until the
 * next call. */
gm_value payload_value(lease *l, const snapshot *s, int column, gm_value key, int64_t rowid);

/* The row of a host column, whose rowids ascend, that has this one; or GM_NONE. */
uint64_t row_with_rowid(const gm_column *column, int64_t rowid);

/* The rowid that users see for one of a snapshot's. */
int64_t public_rowid(const snapshot *s, int64_t rowid);

/* The row of a snapshot's column on the host that has this public rowid, or GM_NONE. */
uint64_t snapshot_row(const snapshot *s, const gm_column *column, int64_t rowid);

/* `SELECT key, payloads..., rowid FROM source`, with NULL for the columns not in `used`. */
char *select_all_sql(const lease *l, uint64_t used);

/* ---- A stored table's writes: patch.c ---- */

enum { FORMAT_VERSION = 1 };

typedef struct stored_config {
    int64_t token; /* changes in every transaction that writes the table */
    int64_t rows;  /* kept only where there is a capacity */
} stored_config;

/* Reads the config table, and refuses a format that is not ours. `statement` caches the query. */
bool read_config(const map *m, sqlite3_stmt **statement, stored_config *config);

bool token_is_known(const map *m, int64_t token);
void map_touch(map *m, gm_value key);
void map_commit(map *m);
void map_roll_back(map *m);

/* Brings the map's snapshot up to date. If it cannot, the snapshot is to be dropped. */
bool map_patch(lease *l);

#endif

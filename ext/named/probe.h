/* A probe is the rows that are looked up in a map. Here one is read, under a pipeline with the
 * lookup as its last condition: that is every bulk function, MATCH and IN. */
#ifndef GPUMAP_PROBE_H
#define GPUMAP_PROBE_H

#include "scan/stream.h"
#include "use.h"

typedef struct probe_options {
    gm_sink sink; /* GM_ROWS and GM_MATCHES have the probe's value as their output */
    gm_until until;
    bool accepts_found, accepts_missing;
    bool marks;   /* the slots of the keys that are found */
    bool streams; /* SQLite may get control between partial results */
    bool on_host;
} probe_options;

/* It must not move while it is open. */
typedef struct probe {
    use *use; /* which must outlast it */
    probe_options options;
    stream stream;
    bool must_drain; /* all the results are to be taken before SQLite gets control */

    const gm_map *map; /* a reference to the one that is probed */
    map_set *set; /* that is from; NULL if it was made for these rows from the source's index */
    const gm_column *keys; /* as they are stored, row for row beside the map's */
    gm_conversion conversion;
    gm_field output;
    double ms; /* spent so far */

    /* What the reader reads. */
    source *source;
    struct probe_copy *copy;
    gm_rowset loaded, found;
    use *other; /* a gpumap table that is the probe, */
    map_set *other_set;
    gm_heap heap;
} probe;

/* Each opens a probe, which is to be closed even after a failure. */

/* The arguments are a batch, or a table's name and a column's. */
bool probe_open(call *c, probe *p, use *u, probe_options options, int argc, sqlite3_value **argv);

/* The column is on the host, its values are already converted, and it outlasts the probe. */
bool probe_open_column(call *c, probe *p, use *u, probe_options options, const gm_column *values,
                       variant v);

/* As stream_next. It also keeps gpumap_stats up to date. */
bool probe_next(call *c, probe *p, gm_partial *out);

/* Reads to the end, or until the pipeline is done, and gives the totals. */
gm_tally probe_tally(call *c, probe *p);

/* It takes one that is zeros, or already closed. */
void probe_close(probe *p);

/* ---- The rows that a probe matched: matches.c ---- */

/* The map's rows at these places in its matches' runs, on the host, in memory that the heap owns.
 * They have their rowids, and only `with_keys` their keys. */
gm_column gather_matches(call *c, const probe *p, gm_heap *heap, const uint64_t *places,
                         uint64_t count, bool with_keys);

/* The first payload of the same rows, before `stores`. It has no rows if that payload is not loaded
 * row for row beside the map. */
gm_column gather_payloads(call *c, const probe *p, gm_heap *heap, const uint64_t *places,
                          const gm_column *matched);

/* ---- A map of just the keys that a few rows ask for: partial_map.c ---- */

/* Looks each distinct value up in the source's own index, after a conversion. The map has a row for
 * each row found, with the converted value as its key and the source's rowid; and `found` has the
 * source's own keys beside it. Without `found`, a value has at most one row, and no rowid. */
gm_map *build_partial_map(call *c, use *u, const gm_column *values, gm_conversion conversion,
                          gm_rowset *found);

/* ---- A probe that the statement writes: probe_copy.c ---- */

/* A copy of a source's column as the statement first read it, shared by all that read it. */
typedef struct probe_copy {
    struct probe_copy *next;
    connection *connection;
    int references;
    uint64_t statement;
    char *name;
    gm_rowset rows;
    const char *reader;
    char *note;
} probe_copy;

/* A reference to the copy that the running statement has of this source; or with `make`, to a new
 * one if it has none. Otherwise NULL. */
probe_copy *probe_copy_take(call *c, const source *s, bool make);
void probe_copy_release(probe_copy *copy);

/* ---- A map that is too large for the GPU: partitions.c ---- */

/* Counts the rows of a probe that has not been read, if the GPU is quicker at that by taking the
 * map a part at a time. False, with no failure, if it is not. */
bool count_in_partitions(call *c, probe *p, uint64_t *count);

#endif

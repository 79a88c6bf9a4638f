/* One bulk call: a probe's rows, read and looked up in a map. */
#ifndef GPUMAP_PROBE_H
#define GPUMAP_PROBE_H

#include "map.h"

typedef struct probe {
    /* Set by the caller. The lease must outlast the probe. */
    lease *lease;
    gm_want want;
    bool stop_at_hit, stop_at_miss;
    bool streams, on_host;
    bool counts_visits; /* reader.tally.visits is to be the distinct keys found */

    reader reader;
    snapshot *snapshot; /* NULL if the source's own index is answering, */
    gm_map *index;
    gm_rowset rented; /* and then matches are runs of this */
    bool must_drain;  /* all parts are to be taken before SQLite gets control */

    source *source;
    lease *resident;
    snapshot *resident_snapshot;
    struct pinned_probe *pinned;
    gm_heap heap;
    double ms;
} probe;

/* The arguments are a batch, or a table's name and a column's. */
bool probe_open(probe *p, int argc, sqlite3_value **argv);

/* The column is on the host, and its values are already converted. */
bool probe_open_column(probe *p, const gm_column *keys, variant v);

bool probe_next(probe *p, gm_part *part);
void probe_close(probe *p);

/* Releases a probe's `pinned`, which a caller took from it to keep for the statement. */
void probe_unpin(connection *c, struct pinned_probe *pinned);

/* Instead of probe_next, leaves the count in reader.tally.hits, if that is quicker: partitions.c.
 */
bool probe_count_in_partitions(probe *p);

/* The map's rows at these places in its matches' runs, on the host. Keys are only `with_keys`. */
gm_column probe_gather(const probe *p, gm_heap *heap, const uint64_t *places, uint64_t count,
                       bool with_keys);

#endif

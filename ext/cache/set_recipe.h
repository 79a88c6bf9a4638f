/* A recipe says how a map set is made from a source, for a gpumap table or for a plain statement.
 * Equal recipes have the same entry in the cache. */
#ifndef GPUMAP_SET_RECIPE_H
#define GPUMAP_SET_RECIPE_H

#include "cache.h"
#include "scan/stream.h"

typedef struct recipe {
    read_request
        request; /* its first columns are the key's, and the next `payload_count` are kept */
    int payload_count;
    gm_map_options options;
    gm_conversion conversions[GM_MAX_KEY_COLUMNS];
    bool only_memberships; /* no key's rows will be asked for; the entry is the same either way */
    bool is_private;       /* its set is not to be shared */
    bool may_leave_gpu;    /* a map that would fill the GPU is to be kept on the host instead */

    /* Optional, for rows that must pass memberships too: it takes the place of pipeline_begin. */
    void (*begin_pipeline)(call *c, const void *context, const reader *r, gm_device device,
                           gm_pipeline *pipeline);
    const void *context;
    uint64_t inputs[GM_MAX_MAPS]; /* the serials of their sets, */
    gm_device input_device;       /* whose maps are here */
} recipe;

/* ---- set_recipe.c ---- */

/* Its entry, for the caller to close. NULL after a failure, or if its sets cannot be shared. */
cache_entry *entry_of_recipe(call *c, const recipe *r);

/* The same, for a resident column of one of a table's b-trees. */
cache_entry *entry_of_column(call *c, const table *t, uint32_t root, const column *col,
                             gm_device device);

static inline int key_width(const recipe *r) {
    return (int)gm_max(r->options.width, 1);
}

/* The range of a held source's first column if that is the rowid, and otherwise of all integers. */
gm_key_range range_of_rowids(call *c, const source *s);

/* An empty bitmap for a recipe's keys, if they are rowids that lie close together; or none. */
gm_bitmap recipe_bitmap(call *c, const recipe *r, const reader *from);

/* Reads a recipe's key columns and payloads into rowsets on a device, and closes the reader. Given
 * a bitmap, it fills that and leaves the rowsets empty. */
read_report recipe_load(call *c, const recipe *r, reader *from, gm_device device, gm_rowset *sets,
                        const gm_bitmap *bitmap);

/* ---- make_set.c. Each takes the recipe's entry or NULL, and returns a reference or NULL ---- */

/* The entry's set, if that is current; or if `may_append`, can be made so. */
map_set *find_set(call *c, cache_entry *e, const recipe *r, bool may_append);

/* The same, after waiting for anyone who is making it; or else a new one, built on the device. The
 * report has a reader only if it was built. */
map_set *make_set(call *c, cache_entry *e, const recipe *r, gm_device device, read_report *report);

/* ---- hot_columns.c ---- */

/* Whether the cache has all the columns of a held table of so many rows, on some device. It is for
 * guessing costs, and does not prove them current. */
bool seems_resident(call *c, const source *s, double rows);

/* As read_source, but from columns that are resident on the device, if it has them. Columns that
 * keep being read whole become so. */
reader *read_hot_source(call *c, read_request request, gm_device device);

#endif

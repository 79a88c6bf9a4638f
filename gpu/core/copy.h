/* Copying fields of some rows into columns. One pass measures what each column needs, and a second
 * stores the values. Here is what each does for one field of one row. */
#ifndef GM_COPY_H
#define GM_COPY_H

#include "pass.h"

/* What one column needs. It starts as zeros. */
typedef struct gm_extent {
    uint64_t seen;
    uint64_t bytes;        /* of arena */
    uint64_t bytes_stored; /* so far, by the second pass */
} gm_extent;

/* All that it points to is on the device. */
typedef struct gm_copy {
    gm_rows rows;
    const uint8_t *verdicts; /* optional, on a GPU: only the rows that were accepted are measured */
    bool packs;              /* hex text is stored packed */
    bool numbers;            /* row i is given the rowid i */
    gm_extent *extents;      /* one for each field; not needed to store values that have no bytes */
    gm_column targets[GM_MAX_FIELDS];
    /* The CPU can do without the first pass, given targets that may be too large. Then storing
     * fills in `seen` too, and bytes_stored tells whether the arena was enough. */
    bool unmeasured;
    struct gm_shared_texts *shared[GM_MAX_FIELDS]; /* optional then, for one thread */

    /* Optional: a table of one key, whose number for each value is stored in place of the value. If
     * it has no room, the field's extent has GM_SEEN_FULL. On the CPU it starts a gm_owned_table,
     * which grows on this queue. */
    gm_group_table *dictionaries[GM_MAX_FIELDS];
    const struct gm_queue *queue;
} gm_copy;

GM_FN gm_kind gm_stored_kind(const gm_copy *copy, gm_value value) {
    return copy->packs ? gm_packed_kind(value) : gm_is_packed(value.kind) ? GM_TEXT : value.kind;
}

GM_FN bool gm_is_measured(const gm_copy *copy, uint64_t i) {
    return !copy->verdicts || copy->verdicts[i] == GM_ACCEPTED;
}

GM_FN int64_t gm_stored_rowid(const gm_copy *copy, uint64_t i, int64_t rowid) {
    return copy->numbers ? (int64_t)i : rowid;
}

GM_FN void gm_measure_value(const gm_copy *copy, uint64_t i, gm_value value, int64_t rowid,
                            gm_extent *extent) {
    extent->seen |= gm_seen_in(value, gm_stored_rowid(copy, i, rowid), copy->rows.first_rowid, i);
    extent->bytes += gm_entry_bytes(value, gm_stored_kind(copy, value));
}

/* Adds a thread's own extent to one that others are adding to. */
GM_FN void gm_publish_extent(gm_extent *shared, gm_extent own) {
    if (own.bytes)
        gm_atomic_add(&shared->bytes, own.bytes);
    gm_atomic_set_bits(&shared->seen, own.seen);
}

/* Stores a value with any bytes at `offset`, unless they would not fit what was measured. */
GM_FN void gm_store_value(const gm_copy *copy, const gm_column *target, uint64_t i, gm_value value,
                          gm_kind kind, int64_t rowid, uint64_t offset) {
    if (offset + gm_entry_bytes(value, kind) <= target->arena_bytes)
        gm_column_put(target, i, value, kind, gm_stored_rowid(copy, i, rowid), offset);
}

#endif

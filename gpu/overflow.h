/* Follows a record onto its overflow pages, on the host. */
#ifndef GM_OVERFLOW_H
#define GM_OVERFLOW_H

#include "core/record.h"
#include "heap.h"

GM_BEGIN_C

/* The CPU's workers do so for records of up to this many bytes, and keep the copies until their
 * chunk is done. They report longer ones as GM_SEEN_NEEDS_SQLITE, and a GPU reports all so. */
enum { GM_FOLLOWED_BYTES = 64 << 10 };

/* Where the pages come from. Any thread that reads the b-tree's own may call it. */
typedef struct gm_overflow_pages {
    bool (*read)(gm_call *call, void *context, uint32_t number, uint8_t *to); /* or NULL */
    void *context;
    uint32_t page_size;
    uint64_t file_bytes;
} gm_overflow_pages;

/* One thread's. */
typedef struct gm_overflow {
    gm_overflow_pages pages;
    const gm_queue *host;
    gm_heap copies; /* for the owner to free */
} gm_overflow;

/* Makes a cell one whose `local` bytes have all its fields up to a position. False after a failure,
 * or if a page could not be read. */
bool gm_follow_overflow(gm_overflow *overflow, gm_cell *cell, int last_position);

GM_END_C

#endif

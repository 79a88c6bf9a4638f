/* The reader that hands a b-tree's pages to the engine. */
#ifndef GPUMAP_PAGE_READER_H
#define GPUMAP_PAGE_READER_H

#include "storage/btree.h"
#include "stream.h"

typedef struct page_reader {
    reader base;
    read_request request;
    pager pager;
    tree tree;
    int width;          /* the stored columns that are read, */
    gm_place *places;   /* and where each is in the tree's records */
    gm_rowset defaults; /* of those that some record has been found to lack, */
    bool *knew_default; /* and whether the engine had each when it last ran */
    tree_pages *pages;  /* for its page version, if that is wanted */

    /* Rows that come before any in `tree`, and their reader until it has given them all. */
    const resident_rows *resident;
    reader *first;

    uint64_t next_entry, records;  /* how far it has read, */
    int64_t rowid;                 /* and the last record's rowid */
    int64_t last_rowid;            /* the table's, when reading began */
    uint64_t overflow_pages;       /* that it has read, */
    pthread_mutex_t overflow_lock; /* which is held to count one and to add it to `pages` */
    reader *rest;                  /* which takes over if the pages can no longer be read */
} page_reader;

/* Reads an overflow page, or has the pager refuse it: host_decode.c. */
gm_overflow_pages overflow_pages_of(page_reader *r);

/* Workers read overflow pages only if none can be refused. */
static inline gm_page_list pages_of(page_reader *r) {
    return (gm_page_list){.entries = r->tree.entry_count,
                          .page_size = r->pager.page_size,
                          .places = r->places,
                          .defaults = r->defaults.column,
                          .parallel = r->pager.parallel,
                          .read = tree_read,
                          .context = &r->tree,
                          .overflow = pager_allows_all(&r->pager) ? overflow_pages_of(r)
                                                                  : (gm_overflow_pages){0}};
}

/* Chooses a b-tree for the request, and lists what is to be read of it; or refuses through the
 * pager, which has been opened and has not refused. False on a refusal or a failure: choose_tree.c.
 */
bool choose_tree(call *c, page_reader *r);

/* Decodes a chunk that the engine could not finish into the stream's gathered rowsets, on this
 * thread; if the pipeline has groups, only the rows that it could not decode. False on a refusal or
 * a failure, and then they are empty: host_decode.c. */
bool decode_on_host(call *c, page_reader *r, stream *s, const gm_partial *chunk);

#endif

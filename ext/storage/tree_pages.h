/* The pages that some rows were read from. Once it is whole it does not change, and any thread may
 * use it or release it. */
#ifndef GPUMAP_TREE_PAGES_H
#define GPUMAP_TREE_PAGES_H

#include "btree.h"

/* Appending rows changes only a tree's edge: its interior pages and its last leaf. Its other
 * leaves, and the overflow pages that were read, are its body. */
enum { IN_BODY = 1, IN_EDGE = 2 };

typedef struct tree_pages {
    uint64_t references; /* atomic */
    uint32_t root, page_size;
    uint64_t entry_count, page_count, overflow_count;

    /* The sums of digest_page for each part. They are taken only under WAL. */
    bool has_digests;
    uint64_t body_digest, edge_digest;

    /* Of a rowid table that has rows. For any other tree there are no cells. */
    uint32_t last_cells;
    int64_t last_rowid;
    uint8_t *last_leaf;

    uint8_t parts[]; /* two bits for each page */
} tree_pages;

/* The pages of a listed tree, with one reference. `earlier` may be NULL, or is for rows that it
 * starts with and that are not read again. NULL after a failure. */
tree_pages *tree_pages_of(call *c, const tree *t, const tree_pages *earlier);

/* For pages that may outlast a checkpoint, the first comes before the tree is read. It does nothing
 * for another kind of file. The second is for each overflow page that is read, and the last is for
 * when all the tree has been. */
void tree_pages_take_digests(call *c, tree_pages *pages, tree *t, const tree_pages *earlier);
void tree_pages_add_overflow(tree_pages *pages, const pager *p, uint32_t number,
                             const uint8_t *page);
void tree_pages_finish(call *c, tree_pages *pages, const tree *t);

/* Reads the body again, and if asked the edge. False if they have changed or have no digests, or on
 * a refusal or a failure. */
bool tree_pages_are_as_read(call *c, pager *p, const tree_pages *pages, bool with_edge);

/* Both take NULL. */
tree_pages *tree_pages_retain(tree_pages *pages);
void tree_pages_release(tree_pages *pages);

/* IN_BODY, IN_EDGE or 0. */
static inline unsigned part_with_page(const tree_pages *pages, uint64_t page) {
    return page <= pages->page_count ? pages->parts[page / 4] >> page % 4 * 2 & 3 : 0;
}

/* Whether a listed tree starts with the rows that these pages had, given that their body has not
 * been changed. */
bool tree_starts_with(call *c, const tree *t, const tree_pages *pages);

#endif

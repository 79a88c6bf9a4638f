/*
 * Lists a b-tree's leaves from its interior pages, and reads them in runs.
 *
 * SQLite searches trees that gpumap scans, and finds the rows again by their rowids. The two agree
 * only on a sound tree, so any sign of damage fails with GM_CORRUPT. Pages and their keys are
 * checked here, and each row by the engine.
 */
#ifndef GPUMAP_BTREE_H
#define GPUMAP_BTREE_H

#include "pager.h"

enum { WHOLE_LEAF = UINT32_MAX };

/* A leaf, or one cell of an index's interior page. */
typedef struct tree_entry {
    uint32_t page, cell;
    int64_t most_rowid; /* in a table's leaf, by the keys above it. The next leaf's are greater */
} tree_entry;

/* Where a b-tree's rows are, in order. */
typedef struct tree {
    pager *pager;
    uint32_t root;
    bool has_rowids; /* it is a rowid table's, and not an index's */
    tree_entry *entries;
    uint64_t entry_count;
    uint32_t *interiors;
    uint64_t interior_count;
    uint32_t skipped_cells; /* of the first entry */
    uint8_t *listed;        /* while it is being listed, a bit for each page of the file */
    double rows;            /* a guess */
    uint64_t *digests; /* if this is set, reading an entry puts its page's here. The tree owns it */
} tree;

/* False on a refusal or a failure. Free it either way. The pager must outlast it. */
bool tree_list(call *c, tree *t, pager *p, uint32_t root);

/* The same for only enough leaves to have about so many rows. Reading those gives just a sample. */
bool tree_list_sample(call *c, tree *t, pager *p, uint32_t root, uint64_t rows);
void tree_free(tree *t);

/* Leaves out a table's first entries, and the first cells of the one after them. */
void tree_skip(tree *t, uint64_t entries, uint32_t cells);

/* Leaves out a table's leaves that cannot have any of these rowids, which are in any order. At
 * least one stays. */
void tree_keep_leaves_of(call *c, tree *t, const gm_column *rowids);

/* Whether the pager still allows all its pages. */
bool tree_allowed(const tree *t);

/* A gm_page_list's `read`, whose context is the tree. GM_PAGE_PADDING must follow the pages. */
uint32_t tree_read(gm_call *engine, const void *context, uint64_t first, uint32_t count,
                   uint8_t *pages, gm_segment *segments);

/* Tells a page from any other that comes to be in its place by chance. */
uint64_t digest_page(const pager *p, uint32_t number, const uint8_t *page);

typedef struct tree_size {
    double leaves, rows;
} tree_size;

/* A guess from one path down the tree; zeros on a refusal or a failure. */
tree_size tree_estimate(call *c, pager *p, uint32_t root);

#endif

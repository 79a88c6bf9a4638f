/*
 * What lets any connection prove that it sees the rows that were read from some pages: a few states
 * of the file in which those pages are known to be the same. From any of them, the WAL, the journal
 * or the connection's own handle may list all that has changed since. docs/architecture.md has the
 * proofs.
 */
#ifndef GPUMAP_PAGE_VERSION_H
#define GPUMAP_PAGE_VERSION_H

#include "handle.h"
#include "tree_pages.h"

/* One handle's view of the file at some moment. */
typedef struct handle_state {
    uint64_t handle; /* its number; 0 if there is none */
    uint64_t writes, outside_changes;
    unsigned data_version;
    int64_t others_commits; /* PRAGMA data_version; -1 if it is of no use */
} handle_state;

typedef struct page_version {
    tree_pages *pages; /* a reference; NULL if this is no version */
    bool edge_changed; /* then the states are known to have only the body in common */
    file_id file;

    uint64_t stamp;           /* the file itself has the pages when it has this, unless it is 0 */
    uint32_t first_frame;     /* so has each snapshot of a WAL from this frame */
    wal_point last_commit;    /* to this commit, */
    uint64_t stamp_under_wal; /* while the file has this */
    handle_state
        handles[2]; /* of the last connection that checked, and the last that also writes */
} page_version;

/* The version of a held table's pages, whose reference it takes over. Its pager has allowed them
 * all. If no version can be made, they are released. */
page_version page_version_now(call *c, const pager *p, tree_pages *pages);

static inline page_version page_version_copy(const page_version *version) {
    tree_pages_retain(version->pages);
    return *version;
}

static inline void page_version_free(page_version *version) {
    tree_pages_release(version->pages);
    *version = (page_version){0};
}

typedef enum page_state {
    SAME_ROWS,
    MORE_ROWS,  /* the same, and perhaps a few after them */
    UNPROVEN,   /* for this connection, though another may see the same */
    OUT_OF_DATE /* or the evidence is lost; no later snapshot will do better */
} page_state;

/* Compares the version with what the connection sees. The table is held, and is any in the same
 * file. If the rows are there, the version is brought up to date. */
page_state compare_pages(call *c, const table *t, page_version *version);

/* Whether the connection has compared or made the version, and has seen no commit since. */
bool was_just_compared(call *c, const char *schema, const page_version *version);

#endif

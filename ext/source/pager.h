/*
 * Reads a database's pages from its file, where that provably gives what SQL would see.
 *
 * Reads go through SQLite's own handles: closing a descriptor of ours would drop its locks. The
 * source must be held throughout. Where there is no proof, `refusal` says why and what would mend
 * it, and the caller uses SQL. docs/architecture.md has the rules.
 */
#ifndef GPUMAP_PAGER_H
#define GPUMAP_PAGER_H

#include "source.h"

#define NOTE_NO_PAGES                                                                              \
    "a view or virtual table has no pages; name the table under it, or copy it to one"

/* A page that the journal or the WAL has. */
typedef struct change {
    uint32_t page, frame;
} change;

typedef struct pager {
    connection *c;
    const source *source;
    const char *refusal;
    sqlite3_file *file, *log; /* the journal or the WAL */
    uint32_t page_size, read_limit;
    uint64_t pages; /* no fewer than the database has */
    bool parallel;
    bool unjournaled; /* it refused because either nothing is written or journal_mode is OFF */
    unsigned version;
    uint32_t change_counter;
    uint64_t wal_state; /* a digest of the wal-index header that the changes were listed from */
    change *changes;    /* by page, then frame */
    uint64_t change_count;
    bool overlay;           /* changed pages are read from the WAL; */
    const char *if_changed; /* otherwise they are refused for this reason */
} pager;

/* False on a refusal or a failure. Close it either way. */
bool pager_open(pager *p, const source *s);
void pager_close(pager *p);

/* A digest of the file and its state, which another file or a later state does not share; or 0 if
 * that cannot be shown. It may be asked for after the pager is closed. */
uint64_t pager_identity(const pager *p);

/* After SQLite has had control, says whether pages may still be read. They need checking again. */
bool pager_resume(pager *p);

bool pager_refuse(pager *p, const char *why);
bool pager_add_change(pager *p, uint32_t page, uint32_t frame);

/* Whether the page may be read. It refuses if not. */
bool pager_allows(pager *p, uint32_t page);

/* Reads consecutive pages that are allowed. With `parallel`, any thread may call these. */
bool pager_read(const pager *p, uint32_t page, uint32_t count, uint8_t *to);
bool pager_read_bytes(const pager *p, sqlite3_file *file, void *to, uint32_t bytes, int64_t offset);
bool pager_corrupt(const pager *p, uint32_t page);

/* Whether data_version alone shows that nothing has changed in a schema that is being read. */
bool version_is_trusted(connection *c, const char *schema);

bool shares_cache(connection *c);

/* Whether SQLite's own VFS for Unix has the file, with no shim over it. */
bool is_plain_file(connection *c, const char *schema);

/* What the file behind SQLITE_FCNTL_JOURNAL_POINTER holds. */
typedef enum log_kind { EMPTY_LOG, JOURNAL_LOG, WAL_LOG, UNKNOWN_LOG } log_kind;
log_kind log_kind_of(sqlite3_file *log);

/* ---- journal.c, wal.c: each lists the changes, or refuses ---- */

bool journal_list(pager *p);
bool wal_list(pager *p);

/* Notes the WAL's state if no transaction is open, which later lets its frames be read. */
void wal_sample_early(connection *c, const char *schema);

/* ---- B-trees: btree.c ---- */

enum { WHOLE_LEAF = UINT32_MAX };

/* A leaf, or one cell of an index's interior page. */
typedef struct tree_entry {
    uint32_t page, cell;
} tree_entry;

/* Where a b-tree's rows are, in order. */
typedef struct tree {
    pager *pager;
    bool is_table; /* keyed by rowid */
    tree_entry *entries;
    uint64_t entry_count;
    uint32_t *interiors;
    uint64_t interior_count;
} tree;

/* False on a refusal or a failure. Free it either way. */
bool tree_list(tree *t, pager *p, uint32_t root);
bool tree_allowed(const tree *t);
void tree_free(tree *t);

/* A gm_feed's `read`. */
uint32_t tree_read(void *tree, uint64_t first, uint32_t count, uint8_t *pages,
                   gm_segment *segments);

typedef struct tree_size {
    double leaves, rows;
} tree_size;

/* A guess from one path down the tree; zeros on a refusal or a failure. */
tree_size tree_estimate(pager *p, uint32_t root);

#endif

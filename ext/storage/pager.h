/*
 * Reads a database's pages from its file, where that provably gives what SQL would see.
 *
 * Reads go through SQLite's own handles: closing a descriptor of ours would drop its locks. The
 * table must be held throughout. Where there is no proof the pager refuses, which is no failure:
 * `refusal` says why and what would mend it, and the caller uses SQL. docs/architecture.md has the
 * rules.
 */
#ifndef GPUMAP_PAGER_H
#define GPUMAP_PAGER_H

#include "table.h"

/* A page that the WAL has in some frame, or that the journal has. */
typedef struct changed_page {
    uint32_t page, frame;
} changed_page;

#define IN_JOURNAL UINT32_MAX

typedef struct pager {
    const table *table;
    const char *refusal;
    bool unjournaled;         /* it refused as either nothing is written or journal_mode is OFF */
    sqlite3_file *file, *log; /* the log is the journal or the WAL */
    uint32_t page_size, read_limit;
    uint64_t pages; /* no fewer than the database has */
    bool parallel;  /* several threads may read at once */
    uint32_t change_counter;
    bool is_wal_file; /* by its header, though the WAL may be empty */

    /* The journal's pages; or the WAL's from the frames after those that have been checkpointed. */
    changed_page *changes; /* by page, then frame */
    uint64_t change_count;
    const char *if_changed; /* why one is refused, unless it can be read from the WAL */

    /* The snapshot ends at some frame from `sure_frame` to the last commit. */
    bool has_wal;
    uint32_t checkpointed, sure_frame;
    wal_point last_commit;
    bool precedes_writes; /* it is that of a write transaction under WAL, before its first change */
} pager;

/* ---- Opening: pager_open.c ---- */

/* False on a refusal or a failure. Close it either way. */
bool pager_open(call *c, pager *p, const table *t);
void pager_close(pager *p);

/* Lists the changed pages again, as this connection may have written more. False as above. */
bool pager_list_changes(call *c, pager *p);

/* ---- Reading: pager.c ---- */

/* Returns false. The first reason is the one that is kept. */
bool pager_refuse(pager *p, const char *why);

/* Whether the page may be read. It refuses if not. */
bool pager_allows(pager *p, uint32_t page);

static inline bool pager_allows_all(const pager *p) {
    return !p->change_count || (p->has_wal && p->sure_frame == p->last_commit.frame);
}

enum { WAL_HEADER_BYTES = 32, FRAME_HEADER_BYTES = 24 };

static inline int64_t frame_offset(const pager *p, uint32_t frame) {
    return WAL_HEADER_BYTES + (int64_t)(frame - 1) * (FRAME_HEADER_BYTES + p->page_size);
}

/* Adds to `changes`. False after a failure. */
bool pager_add_change(call *c, pager *p, uint32_t page, uint32_t frame);

/* The last of the changes to a page, or NULL. */
const changed_page *pager_last_change(const pager *p, uint32_t page);

/* Workers may call these, and so they take the engine's call. The pages are consecutive, and
 * allowed. Each returns false after a failure. */
bool pager_read(gm_call *engine, const pager *p, uint32_t page, uint32_t count, uint8_t *to);
bool read_file(gm_call *engine, sqlite3_file *file, void *to, uint32_t bytes, int64_t offset);
bool fail_for_page(gm_call *engine, uint32_t page);

/* ---- What SQLite says of a file: file.c ---- */

static inline bool is_being_written(sqlite3 *db, const char *schema) {
    return sqlite3_txn_state(db, schema) == SQLITE_TXN_WRITE;
}

/* Moves whenever the file is committed to. It means nothing unless a transaction is open on it. */
unsigned data_version(sqlite3 *db, const char *schema);

/* Whether that alone shows that nothing has changed in a schema that is being read. */
bool data_version_is_trusted(sqlite3 *db, const char *schema);

bool is_deserialized(sqlite3 *db, const char *schema);
bool shares_cache(sqlite3 *db);

/* Whether SQLite's own VFS for Unix has the file, with no shim over it. */
bool is_plain_file(sqlite3 *db, const char *schema);

/* What the file behind SQLITE_FCNTL_JOURNAL_POINTER holds. */
typedef enum log_kind { EMPTY_LOG, JOURNAL_LOG, WAL_LOG, UNKNOWN_LOG } log_kind;
log_kind log_kind_of(sqlite3_file *log);

/* ---- journal.c, wal.c: each lists the changed pages, or refuses ---- */

bool journal_list(call *c, pager *p);
bool wal_list(call *c, pager *p);

/* Whether a write transaction under WAL has changed nothing yet. It may be asked only inside a
 * writing statement. */
bool wal_is_unwritten(call *c, const char *schema);

/* Whether a commit, other than an empty WAL's, is in the history of the pager's last. */
bool wal_has(call *c, const pager *p, wal_point commit);

/* Gives `visit` the page of each frame after `after`, up to `last`. False if they could not all be
 * read, as when the WAL has been restarted. */
typedef void page_visitor(void *context, uint32_t page, uint32_t frame);
bool wal_visit(const pager *p, uint32_t after, uint32_t last, page_visitor *visit, void *context);

/* Notes the state of a schema's WAL if no transaction is open on it, which later lets its frames be
 * read. A temp view may read any schema, so for temp it notes them all. */
void wal_sample_early(call *c, const char *schema);

/* How many frames a reader of a file's pages would now have to look through. It takes no lock. */
uint32_t wal_frames_to_list(call *c, const char *schema);

#endif

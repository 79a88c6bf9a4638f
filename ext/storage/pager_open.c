/* Decides whether a database's file can be read, and which of its pages have changed. */
#include "pager.h"

/* A debug build of SQLite asserts on large reads. */
enum { DEBUG_READ_LIMIT = 1 << 16, READ_LIMIT = 1 << 21 };

/* Places in the file's header. */
enum {
    HEADER_BYTES = 100,
    PAGE_SIZE = 16,
    WRITE_VERSION = 18,
    RESERVED_BYTES = 20,
    CHANGE_COUNTER = 24
};

/* Without pread, the VFS seeks and then reads, which two threads cannot do at once. */
static bool reads_in_parallel(void) {
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    return vfs && (vfs->xGetSystemCall(vfs, "pread") || vfs->xGetSystemCall(vfs, "pread64"));
}

static int by_page_and_frame(const void *a, const void *b) {
    const changed_page *x = a, *y = b;
    return x->page != y->page ? GM_ORDER_OF(x->page, y->page) : GM_ORDER_OF(x->frame, y->frame);
}

/* In a write transaction, an empty log shows that nothing is written only if a journal would be
 * kept; under WAL, SQLite must be asked. PRAGMA journal_mode counts as a write, so an interrupt in
 * it rolls the transaction back. It may therefore run only inside a statement whose own
 * interruption would do the same. */
static bool nothing_is_written(call *c, pager *p, log_kind log) {
    static const char *const journaled[] = {"delete", "truncate", "persist", "memory", NULL};
    if (!next_running_writer(c->db, NULL)) {
        p->unjournaled = !p->log || !p->log->pMethods;
        return pager_refuse(p, "a write transaction is open, and no rollback journal shows what it "
                               "has written; commit first, or read before it begins");
    }
    if (log != WAL_LOG && sql_pragma_is(c, p->table->schema, "journal_mode", journaled))
        return true;
    return (p->precedes_writes = wal_is_unwritten(c, p->table->schema)) ||
           pager_refuse(p, "the transaction has already written under WAL, or journal_mode is OFF, "
                           "or the authorizer hides which; commit first, or write the result to a "
                           "temp table");
}

bool pager_list_changes(call *c, pager *p) {
    p->change_count = 0;
    p->has_wal = false;
    sqlite3_file_control(c->db, p->table->schema, SQLITE_FCNTL_JOURNAL_POINTER, &p->log);
    log_kind log = log_kind_of(p->log);
    bool written = is_being_written(c->db, p->table->schema);
    if (log == UNKNOWN_LOG || (log == JOURNAL_LOG && !written))
        pager_refuse(p, "the database's journal or WAL could not be read; open it again");
    else if (log == JOURNAL_LOG)
        journal_list(c, p);
    else if ((!written || nothing_is_written(c, p, log)) && log == WAL_LOG)
        wal_list(c, p);
    if (p->change_count)
        qsort(p->changes, p->change_count, sizeof *p->changes, by_page_and_frame);
    return ok(c) && !p->refusal;
}

/* The header in the file may be older than the one in the WAL, which SQLite has read. */
static bool reserves_bytes(sqlite3 *db, const char *schema, const uint8_t *header) {
    int reserved = -1; /* asks without setting */
    sqlite3_file_control(db, schema, SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    return reserved || header[RESERVED_BYTES];
}

bool pager_open(call *c, pager *p, const table *t) {
    assert(has_pages(t) && sqlite3_stmt_busy(t->hold));
    bool is_debug_build = sqlite3_compileoption_used && sqlite3_compileoption_used("DEBUG");
    *p = (pager){.table = t,
                 .parallel = reads_in_parallel(),
                 .read_limit = is_debug_build ? DEBUG_READ_LIMIT : READ_LIMIT};
    const char *path = sqlite3_db_filename(c->db, t->schema);
    sqlite3_file_control(c->db, t->schema, SQLITE_FCNTL_FILE_POINTER, &p->file);
    if (!path || !*path || !p->file || !p->file->pMethods || is_deserialized(c->db, t->schema))
        return pager_refuse(p, "the database is in memory or temporary; keep the table in a file");
    if (!is_plain_file(c->db, t->schema))
        return pager_refuse(p,
                            "the database's VFS may change its bytes; open it with the unix VFS");
    if (shares_cache(c->db))
        return pager_refuse(p, "the connection shares a cache; open it with cache=private");
    if (!is_utf8(c))
        return pager_refuse(p, "the database is UTF-16; copy it to a UTF-8 one");
    uint8_t header[HEADER_BYTES];
    sqlite3_int64 bytes = 0;
    if (p->file->pMethods->xFileSize(p->file, &bytes) || bytes < (int)sizeof header)
        return pager_refuse(p, "the database has not been written to its file; commit first");
    if (!read_file(&c->engine, p->file, header, sizeof header, 0))
        return false;
    p->page_size = gm_be16(header + PAGE_SIZE) == 1 ? 65536 : gm_be16(header + PAGE_SIZE);
    p->is_wal_file = header[WRITE_VERSION] != 1;
    p->change_counter = gm_be32(header + CHANGE_COUNTER);
    if (memcmp(header, "SQLite format 3", 16) != 0 || p->page_size < 512 ||
        p->page_size & (p->page_size - 1) || reserves_bytes(c->db, t->schema, header))
        return pager_refuse(p, "the database is encrypted, or reserves bytes in its pages");
    p->pages = gm_ceil_div(bytes, p->page_size);
    return pager_list_changes(c, p);
}

void pager_close(pager *p) {
    sqlite3_free(p->changes);
    p->changes = NULL;
    p->change_count = 0;
}

/* Decides whether a database's file can be read, and reads it. */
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

bool pager_refuse(pager *p, const char *why) {
    p->refusal = p->refusal ? p->refusal : why;
    return false;
}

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

bool pager_add_change(call *c, pager *p, uint32_t page, uint32_t frame) {
    if (grow(c, &p->changes, p->change_count, sizeof *p->changes))
        p->changes[p->change_count++] = (changed_page){.page = page, .frame = frame};
    return ok(c);
}

const changed_page *pager_last_change(const pager *p, uint32_t page) {
    uint64_t low = 0, high = p->change_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (p->changes[middle].page <= page)
            low = middle + 1;
        else
            high = middle;
    }
    return low && p->changes[low - 1].page == page ? &p->changes[low - 1] : NULL;
}

bool pager_allows(pager *p, uint32_t page) {
    const changed_page *change = pager_allows_all(p) ? NULL : pager_last_change(p, page);
    return !change || (p->has_wal && change->frame <= p->sure_frame) ||
           pager_refuse(p, p->if_changed);
}

bool fail_for_page(gm_call *engine, uint32_t page) {
    gm_fail(engine, GM_CORRUPT, "database disk image is malformed at page %u", page);
    return false;
}

bool read_file(gm_call *engine, sqlite3_file *file, void *to, uint32_t bytes, int64_t offset) {
    int code = file->pMethods->xRead(file, to, (int)bytes, offset);
    if (code == SQLITE_IOERR_SHORT_READ)
        gm_fail(engine, GM_CORRUPT, "database disk image is malformed: it ends too soon");
    else if (code != SQLITE_OK)
        gm_fail(engine, GM_IO_ERROR, "%s", sqlite3_errstr(code));
    return code == SQLITE_OK;
}

bool pager_read(gm_call *engine, const pager *p, uint32_t page, uint32_t count, uint8_t *to) {
    if (page == 0 || (uint64_t)page + count - 1 > p->pages)
        return fail_for_page(engine, page);
    for (uint32_t run; count; page += run, count -= run, to += (size_t)run * p->page_size) {
        const changed_page *logged = p->has_wal ? pager_last_change(p, page) : NULL;
        for (run = 1; !logged && run < count && run < p->read_limit / p->page_size; run++)
            if (p->has_wal && pager_last_change(p, page + run))
                break;
        assert(logged ? logged->frame <= p->sure_frame : !pager_last_change(p, page));
        int64_t offset = logged ? frame_offset(p, logged->frame) + FRAME_HEADER_BYTES
                                : (int64_t)(page - 1) * p->page_size;
        if (!read_file(engine, logged ? p->log : p->file, to, run * p->page_size, offset))
            return false;
    }
    return true;
}

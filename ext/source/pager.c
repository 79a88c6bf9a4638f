/* Decides whether a database's file can be read, and reads it. */
#include <sys/stat.h>
#include <time.h>

#include "pager.h"

/* A debug build of SQLite asserts on large reads. */
enum { DEBUG_READ_LIMIT = 1 << 16, READ_LIMIT = 1 << 21 };

/* Places in the file's header. */
enum { HEADER_BYTES = 100, PAGE_SIZE = 16, RESERVED_BYTES = 20, CHANGE_COUNTER = 24 };

bool pager_refuse(pager *p, const char *why) {
    p->refusal = p->refusal ? p->refusal : why;
    return false;
}

static bool vfs_is(connection *c, const char *schema, const char *name) {
    sqlite3_vfs *vfs = NULL;
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
    return vfs && !strcmp(vfs->zName, name);
}

/* A shared cache is counted in part by one status, and whole by the other. */
bool shares_cache(connection *c) {
    int whole = 0, part = 0, highest;
    sqlite3_db_status(c->db, SQLITE_DBSTATUS_CACHE_USED, &whole, &highest, 0);
    sqlite3_db_status(c->db, SQLITE_DBSTATUS_CACHE_USED_SHARED, &part, &highest, 0);
    return whole != part;
}

/* sqlite3_deserialize starts the version afresh, and a shared cache shows others' open writes. */
bool version_is_trusted(connection *c, const char *schema) {
    return !vfs_is(c, schema, "memdb") && !shares_cache(c);
}

static bool is_plain_name(const char *name) {
    return name &&
           (!strcmp(name, "unix") || !strcmp(name, "unix-excl") || !strcmp(name, "unix-none"));
}

/* A shim may add itself to the file's name, or have a name of its own, or take the name "unix". All
 * of SQLite's own VFSs for Unix open files with the same function. */
bool is_plain_file(connection *c, const char *schema) {
    char *name = NULL;
    sqlite3_vfs *vfs = NULL, *sibling = sqlite3_vfs_find("unix-dotfile");
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_VFSNAME, &name);
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
    bool plain = is_plain_name(name) && vfs && is_plain_name(vfs->zName) && sibling &&
                 vfs->xOpen == sibling->xOpen;
    sqlite3_free(name);
    return plain;
}

/* Without pread, the VFS seeks and then reads, which two threads cannot do at once. */
static bool reads_in_parallel(void) {
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    return vfs && (vfs->xGetSystemCall(vfs, "pread") || vfs->xGetSystemCall(vfs, "pread64"));
}

static int by_page_and_frame(const void *a, const void *b) {
    const change *x = a, *y = b;
    return x->page != y->page ? GM_ORDER_OF(x->page, y->page) : GM_ORDER_OF(x->frame, y->frame);
}

/* SQLite's handle is for the WAL if there is one, and otherwise for the journal. */
log_kind log_kind_of(sqlite3_file *log) {
    enum { WAL_MAGIC = 0x377F0682, JOURNAL_PAGE_SIZE = 24 };
    static const uint8_t zeros[28];
    uint8_t header[sizeof zeros];
    if (!log || !log->pMethods)
        return EMPTY_LOG;
    /* What is past the end reads as zeros. */
    int code = log->pMethods->xRead(log, memset(header, 0, sizeof header), sizeof header, 0);
    if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ)
        return UNKNOWN_LOG;
    if ((gm_be32(header) & ~1U) == WAL_MAGIC)
        return WAL_LOG;
    return !memcmp(header, zeros, sizeof zeros)  ? EMPTY_LOG
           : gm_be32(header + JOURNAL_PAGE_SIZE) ? JOURNAL_LOG
                                                 : UNKNOWN_LOG;
}

/* In a write transaction, an empty log shows that nothing is written only if a journal would be
 * kept. PRAGMA journal_mode counts as a write, so an interrupt in it rolls the transaction back. It
 * may therefore run only inside a statement whose own interruption would do the same. */
static bool nothing_is_written(pager *p) {
    static const char *const journaled[] = {"delete", "truncate", "persist", "memory", NULL};
    p->unjournaled = !p->log || !p->log->pMethods;
    if (!writer_is_running(p->c))
        return pager_refuse(p, "a write transaction is open, and no rollback journal shows what it "
                               "has written; commit first, or read before it begins");
    p->unjournaled = false;
    return sql_pragma_is(p->c, p->source->schema, "journal_mode", journaled);
}

static bool list_changes(pager *p) {
    connection *c = p->c;
    p->change_count = 0;
    p->overlay = false;
    sqlite3_file_control(c->db, p->source->schema, SQLITE_FCNTL_JOURNAL_POINTER, &p->log);
    log_kind log = log_kind_of(p->log);
    bool written = source_is_written(p->source);
    if (log == UNKNOWN_LOG || (log == JOURNAL_LOG && !written))
        pager_refuse(p, "the database's journal or WAL could not be read; open it again");
    else if (log == JOURNAL_LOG)
        journal_list(p);
    else if (log == WAL_LOG && !written)
        wal_list(p);
    else if (written && (log == WAL_LOG || !nothing_is_written(p)))
        pager_refuse(p,
                     "a write transaction is open with journal_mode WAL or OFF, or the "
                     "authorizer hides which; commit first, or write the result to a temp table");
    if (p->change_count)
        qsort(p->changes, p->change_count, sizeof *p->changes, by_page_and_frame);
    return ok(c) && !p->refusal;
}

/* The header in the file may be older than the one in the WAL, which SQLite has read. */
static bool reserves_bytes(const pager *p, const uint8_t *header) {
    int reserved = -1; /* asks without setting */
    sqlite3_file_control(p->c->db, p->source->schema, SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    return reserved || header[RESERVED_BYTES];
}

bool pager_open(pager *p, const source *s) {
    connection *c = s->c;
    *p = (pager){c, s, .version = data_version(c, s->schema), .parallel = reads_in_parallel()};
    p->read_limit = sqlite3_compileoption_used && sqlite3_compileoption_used("DEBUG")
                        ? DEBUG_READ_LIMIT
                        : READ_LIMIT;
    if (!source_is_table(s))
        return pager_refuse(p, NOTE_NO_PAGES);
    if (s->masked)
        return pager_refuse(p, "the authorizer hides the column");
    const char *path = sqlite3_db_filename(c->db, s->schema);
    sqlite3_file_control(c->db, s->schema, SQLITE_FCNTL_FILE_POINTER, &p->file);
    if (!path || !*path || !p->file || !p->file->pMethods || vfs_is(c, s->schema, "memdb"))
        return pager_refuse(p, "the database is in memory or temporary; keep the table in a file");
    if (!is_plain_file(c, s->schema))
        return pager_refuse(p,
                            "the database's VFS may change its bytes; open it with the unix VFS");
    if (shares_cache(c))
        return pager_refuse(p, "the connection shares a cache; open it with cache=private");
    if (!is_utf8(c))
        return pager_refuse(p, "the database is UTF-16; copy it to a UTF-8 one");
    uint8_t header[HEADER_BYTES];
    sqlite3_int64 bytes = 0;
    if (p->file->pMethods->xFileSize(p->file, &bytes) || bytes < (int)sizeof header)
        return pager_refuse(p, "the database has not been written to its file; commit first");
    if (!pager_read_bytes(p, p->file, header, sizeof header, 0))
        return false;
    p->page_size = gm_be16(header + PAGE_SIZE) == 1 ? 65536 : gm_be16(header + PAGE_SIZE);
    p->change_counter = gm_be32(header + CHANGE_COUNTER);
    if (memcmp(header, "SQLite format 3", 16) != 0 || p->page_size < 512 ||
        p->page_size & (p->page_size - 1) || reserves_bytes(p, header))
        return pager_refuse(p, "the database is encrypted, or reserves bytes in its pages");
    p->pages = gm_ceil_div(bytes, p->page_size);
    return list_changes(p);
}

static bool has_moved(const pager *p) {
    int moved = true;
    p->file->pMethods->xFileControl(p->file, SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

/* A file's times come from a clock that ticks, so a write in the same tick would not change them.
 */
static bool is_past(struct timespec changed) {
    enum { WHOLE_SECONDS_TICK = 2 };
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (!changed.tv_nsec)
        return now.tv_sec > changed.tv_sec + WHOLE_SECONDS_TICK;
    return now.tv_sec != changed.tv_sec ? now.tv_sec > changed.tv_sec
                                        : now.tv_nsec > changed.tv_nsec;
}

/* SQLite does not lend its descriptor, so the path is asked, while it leads to the open file. */
uint64_t pager_identity(const pager *p) {
    struct stat status;
    if (!p->file || p->refusal || has_moved(p) ||
        stat(sqlite3_db_filename(p->c->db, p->source->schema), &status) || has_moved(p) ||
        !is_past(status.st_ctim))
        return 0;
    uint64_t facts[] = {status.st_dev,         status.st_ino,          status.st_size,
                        status.st_ctim.tv_sec, status.st_ctim.tv_nsec, p->change_counter,
                        p->wal_state};
    return gm_xxhash64((gm_message){(const uint8_t *)facts, 0, sizeof facts}, 0) | 1;
}

void pager_close(pager *p) {
    sqlite3_free(p->changes);
    p->changes = NULL;
    p->change_count = 0;
}

bool pager_resume(pager *p) {
    if (data_version(p->c, p->source->schema) != p->version)
        return pager_refuse(p, "the database was committed to while the rows were being read");
    return !source_is_written(p->source) || list_changes(p);
}

bool pager_add_change(pager *p, uint32_t page, uint32_t frame) {
    if (grow(p->c, &p->changes, p->change_count, sizeof *p->changes))
        p->changes[p->change_count++] = (change){page, frame};
    return ok(p->c);
}

static const change *last_change(const pager *p, uint32_t page) {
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
    return p->overlay || !last_change(p, page) || pager_refuse(p, p->if_changed);
}

bool pager_corrupt(const pager *p, uint32_t page) {
    gm_fail(host_engine(p->c), GM_CORRUPT, "database disk image is malformed at page %u", page);
    return false;
}

bool pager_read_bytes(const pager *p, sqlite3_file *file, void *to, uint32_t bytes,
                      int64_t offset) {
    int code = file->pMethods->xRead(file, to, (int)bytes, offset);
    if (code == SQLITE_IOERR_SHORT_READ)
        gm_fail(host_engine(p->c), GM_CORRUPT,
                "database disk image is malformed: it ends too soon");
    else if (code != SQLITE_OK)
        gm_fail(host_engine(p->c), GM_IO_ERROR, "%s", sqlite3_errstr(code));
    return code == SQLITE_OK;
}

bool pager_read(const pager *p, uint32_t page, uint32_t count, uint8_t *to) {
    enum { WAL_HEADER = 32, FRAME_HEADER = 24 };
    if (page == 0 || (uint64_t)page + count - 1 > p->pages)
        return pager_corrupt(p, page);
    for (uint32_t run; count; page += run, count -= run, to += (size_t)run * p->page_size) {
        const change *logged = p->overlay ? last_change(p, page) : NULL;
        for (run = 1; !logged && run < count && run < p->read_limit / p->page_size; run++)
            if (p->overlay && last_change(p, page + run))
                break;
        int64_t offset = logged ? WAL_HEADER + FRAME_HEADER +
                                      (int64_t)(logged->frame - 1) * (FRAME_HEADER + p->page_size)
                                : (int64_t)(page - 1) * p->page_size;
        if (!pager_read_bytes(p, logged ? p->log : p->file, to, run * p->page_size, offset))
            return false;
    }
    return true;
}

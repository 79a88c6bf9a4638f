/* Decides whether a database's file can be read, and reads it. */
#include "pager.h"

enum {
    DEBUG_READ_LIMIT = 1 << 16,
    READ_LIMIT = 1 << 21
}; /* a debug build asserts on large reads */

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
static bool shares_cache(connection *c) {
    int whole = 0, part = 0, highest;
    sqlite3_db_status(c->db, SQLITE_DBSTATUS_CACHE_USED, &whole, &highest, 0);
    sqlite3_db_status(c->db, SQLITE_DBSTATUS_CACHE_USED_SHARED, &part, &highest, 0);
    return whole != part;
}

/* sqlite3_deserialize starts the version afresh, and a shared cache shows others' open writes. */
bool version_is_trusted(connection *c, const char *schema) {
    return !vfs_is(c, schema, "memdb") && !shares_cache(c);
}

/* Any shim adds itself to the name. */
static bool is_plain_file(connection *c, const char *schema) {
    char *name = NULL;
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_VFSNAME, &name);
    bool plain =
        name && (!strcmp(name, "unix") || !strcmp(name, "unix-excl") || !strcmp(name, "unix-none"));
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

static bool list_changes(pager *p) {
    static const char *const wal[] = {"wal", NULL};
    static const char *const journaled[] = {"delete", "truncate", "persist", "memory", NULL};
    connection *c = p->c;
    const char *schema = p->source->schema;
    p->change_count = 0;
    p->overlay = false;
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_JOURNAL_POINTER, &p->log);
    if (!source_is_written(p->source)) {
        if (sql_text_is(c, wal, "PRAGMA \"%w\".journal_mode", schema))
            wal_list(p);
    } else if (sql_text_is(c, journaled, "PRAGMA \"%w\".journal_mode", schema)) {
        journal_list(p);
    } else {
        pager_refuse(p, "a write transaction is open with journal_mode WAL or OFF; commit first, "
                        "or write the result to a temp table");
    }
    if (p->change_count)
        qsort(p->changes, p->change_count, sizeof *p->changes, by_page_and_frame);
    return ok(c) && !p->refusal;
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
    uint8_t header[100];
    sqlite3_int64 bytes = 0;
    if (p->file->pMethods->xFileSize(p->file, &bytes) || bytes < (int)sizeof header)
        return pager_refuse(p, "the database has not been written to its file; commit first");
    if (!pager_read_bytes(p, p->file, header, sizeof header, 0))
        return false;
    p->page_size = gm_be16(header + 16) == 1 ? 65536 : gm_be16(header + 16);
    if (memcmp(header, "SQLite format 3", 16) != 0 || header[20] || p->page_size < 512 ||
        p->page_size != sql_integer(c, "PRAGMA \"%w\".page_size", s->schema))
        return pager_refuse(p, "the database is encrypted, or reserves bytes in its pages");
    p->pages = gm_ceil_div(bytes, p->page_size);
    return list_changes(p);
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

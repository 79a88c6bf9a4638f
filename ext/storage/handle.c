/* See handle.h. */
#include "handle.h"

#include <sys/stat.h>
#include <time.h>

#include "db/process.h"

/* ---- Which file it is ---- */

static file_id id_of(const struct stat *status) {
    return (file_id){.device = status->st_dev, .inode = status->st_ino};
}

bool file_is_at(file_id file, const char *path) {
    struct stat status;
    return !stat(path, &status) && is_same_file(id_of(&status), file);
}

static bool has_moved(sqlite3_file *file) {
    int moved = true;
    file->pMethods->xFileControl(file, SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

/* A file's times come from a clock that ticks, so a write in the same tick leaves them alone. */
static bool is_past(struct timespec changed, struct timespec now) {
    enum { WHOLE_SECONDS_TICK = 2 };
    if (!changed.tv_nsec)
        return now.tv_sec > changed.tv_sec + WHOLE_SECONDS_TICK;
    return now.tv_sec != changed.tv_sec ? now.tv_sec > changed.tv_sec
                                        : now.tv_nsec > changed.tv_nsec;
}

static uint64_t digest_status(const struct stat *status) {
    uint64_t facts[] = {status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return digest_bytes(0, facts, sizeof facts);
}

static uint64_t state_of_file(const handle *h) {
    struct stat status;
    return !stat(h->path, &status) && is_same_file(id_of(&status), h->file) ? digest_status(&status)
                                                                            : 0;
}

static void look_at_file(handle *h) {
    uint64_t state = state_of_file(h);
    h->changes_seen += state != h->state_seen;
    h->state_seen = state;
    h->must_look = false;
}

uint64_t file_stamp(sqlite3 *db, const pager *p, file_id file) {
    struct timespec now;
    struct stat status;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (stat(sqlite3_db_filename(db, p->table->schema), &status) ||
        !is_same_file(id_of(&status), file) || !is_past(status.st_ctim, now))
        return 0;
    return gm_mix64(digest_status(&status) + p->change_counter) | 1;
}

/* ---- What is written and locked ---- */

/* They are found by their files, as someone else may replace the method table in turn. */
enum { HANDLE_LISTS = 1024 };
static handle *handles[HANDLE_LISTS];

/* The caller has the process's lock. */
static handle **link_to(const sqlite3_file *file) {
    handle **link = &handles[gm_mix64((uintptr_t)file) % HANDLE_LISTS];
    while (*link && (*link)->of != file)
        link = &(*link)->next;
    return link;
}

static handle *find_handle(const sqlite3_file *file) {
    process_lock();
    handle *h = *link_to(file);
    process_unlock();
    return h;
}

/* Under WAL, the connection's commits may reach the file through another's checkpoint. */
static bool turns_to_wal(const uint8_t *page, sqlite3_int64 offset) {
    enum { WRITE_VERSION = 18, WAL_VERSION = 2 };
    return offset == 0 && page[WRITE_VERSION] == WAL_VERSION;
}

static int write_and_note(sqlite3_file *file, const void *data, int bytes, sqlite3_int64 offset) {
    enum { SMALLEST_PAGE = 512 };
    handle *h = find_handle(file);
    if (!h->is_writing)
        look_at_file(h);
    h->is_writing = true;
    if (bytes < SMALLEST_PAGE || offset % bytes || turns_to_wal(data, offset) ||
        (h->page_size && h->page_size != (uint32_t)bytes))
        h->writes += NOTED_WRITES + 1; /* so that all before it are lost */
    else
        h->pages[h->writes++ % NOTED_WRITES] = (uint32_t)(offset / bytes + 1);
    h->page_size = bytes;
    return h->real->xWrite(file, data, bytes, offset);
}

static int lock_file_and_note(sqlite3_file *file, int lock) {
    handle *h = find_handle(file);
    h->write_locks_asked += lock > SQLITE_LOCK_SHARED;
    return h->real->xLock(file, lock);
}

static int unlock_and_note(sqlite3_file *file, int lock) {
    handle *h = find_handle(file);
    if (h->is_writing)
        h->state_seen = state_of_file(h);
    h->is_writing = h->is_wal_writer = false;
    h->must_look = true;
    return h->real->xUnlock(file, lock);
}

static int lock_and_note(sqlite3_file *file, int offset, int count, int flags) {
    /* https://www.sqlite.org/walformat.html#wal_locks */
    enum { WRITE_LOCK = 0, FIRST_READ_LOCK = 3 };
    handle *h = find_handle(file);
    int code = h->real->xShmLock(file, offset, count, flags);
    bool is_taken = code == SQLITE_OK && flags & SQLITE_SHM_LOCK;
    h->is_writing = false; /* a checkpoint counts as an outside change, whoever makes it */
    if (offset == WRITE_LOCK) {
        h->is_wal_writer = is_taken;
        h->write_locks_asked++;
    }
    if (offset >= FIRST_READ_LOCK && flags & SQLITE_SHM_SHARED) {
        /* A writer may change its read lock within a transaction. */
        h->must_look |= !h->is_wal_writer;
        h->read_lock = is_taken ? offset - FIRST_READ_LOCK : 0;
        h->read_locks_taken += is_taken;
    }
    return code;
}

static int close_and_free(sqlite3_file *file) {
    process_lock();
    handle **link = link_to(file), *h = *link;
    *link = h->next;
    process_unlock();
    file->pMethods = h->real;
    free(h);
    return file->pMethods->xClose(file);
}

bool handle_visit(const handle *h, uint64_t writes, page_visitor *visit, void *context) {
    if (h->writes - writes > NOTED_WRITES)
        return false;
    for (; writes < h->writes; writes++)
        visit(context, h->pages[writes % NOTED_WRITES], 0);
    return true;
}

static handle *find_or_make_handle(sqlite3 *db, const char *schema) {
    enum { KNOWN_VERSION = 3 }; /* of sqlite3_io_methods */
    static uint64_t handles_made;
    sqlite3_file *file = NULL;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_FILE_POINTER, &file);
    if (!file || !file->pMethods)
        return NULL;
    handle *h = find_handle(file);
    if (h)
        return file->pMethods->xWrite == write_and_note ? h : NULL;
    /* SQLite does not lend its descriptor, so the path is asked while it leads to the file. */
    const char *path = sqlite3_db_filename(db, schema);
    struct stat status;
    if (!path || !is_plain_file(db, schema) || shares_cache(db) ||
        file->pMethods->iVersion > KNOWN_VERSION || has_moved(file) || stat(path, &status) ||
        has_moved(file) || !(h = malloc(sizeof *h)))
        return NULL;
    h->of = file;
    h->methods = *(h->real = file->pMethods);
    h->methods.xWrite = write_and_note;
    h->methods.xLock = lock_file_and_note;
    h->methods.xUnlock = unlock_and_note;
    h->methods.xShmLock = lock_and_note;
    h->methods.xClose = close_and_free;
    h->file = id_of(&status);
    h->path = path;
    h->changes_seen = 0;
    h->state_seen = digest_status(&status);
    h->must_look = h->is_writing = false;
    h->is_wal_writer = is_being_written(db, schema);
    h->page_size = 0;
    h->read_lock = 0;
    h->read_locks_taken = h->write_locks_asked = h->writes = 0;
    process_lock();
    h->number = ++handles_made;
    h->next = NULL;
    *link_to(file) = h;
    process_unlock();
    file->pMethods = &h->methods;
    return h;
}

const handle *handle_of(sqlite3 *db, const char *schema) {
    return find_or_make_handle(db, schema);
}

uint64_t outside_changes(sqlite3 *db, const char *schema) {
    handle *h = find_or_make_handle(db, schema);
    if (h && h->must_look && !h->is_writing)
        look_at_file(h);
    return h ? h->changes_seen : 0;
}

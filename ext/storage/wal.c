/*
 * Under WAL, the wal-index lists the pages whose file copy may be out of date
 * (https://www.sqlite.org/walformat.html).
 *
 * SQLite does not say which frame its snapshot ends at. But that is no later than the last commit
 * now. And it is no earlier than the mark of the read lock that it holds, nor than the last commit
 * at any moment before the snapshot began. So a page can be read unless it is in a frame between.
 */
#include "handle.h"

enum {
    REGION_WORDS = 8192,
    REGION_FRAMES = 4096,
    HEADER_WORDS = 12,
    FIRST_FRAME_WORD = 34,
    VERSION = 3007000,
    /* Words of the first region. */
    INITIALISED = 3,
    LAST_FRAME = 4,
    CHECKSUM = 6,
    SALTS = 8,
    BACKFILLED = 24,
    READ_MARKS = 25,
};

static const uint32_t *region_of(sqlite3_file *file, int number) {
    volatile void *region = NULL;
    int code = file->pMethods->xShmMap(file, number, REGION_WORDS * sizeof(uint32_t), 0, &region);
    return code == SQLITE_OK ? (const uint32_t *)region : NULL;
}

/* Other connections write these words with no lock that we could take, as SQLite itself expects. */
__attribute__((no_sanitize("thread"))) static uint32_t read_word(const uint32_t *word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* False if a writer kept changing it. */
static bool read_header(sqlite3_file *file, wal_point *last_commit, uint32_t *checkpointed) {
    const uint32_t *index = region_of(file, 0);
    for (int attempt = 0; index && attempt < 100; attempt++) {
        uint32_t header[HEADER_WORDS];
        bool torn = false;
        /* A restart meanwhile would pair one WAL's checkpoint with the next one's frames. */
        *checkpointed = read_word(index + BACKFILLED);
        for (int i = 0; i < HEADER_WORDS; i++)
            header[i] = read_word(index + i);
        for (int i = 0; i < HEADER_WORDS; i++)
            torn |= header[i] != read_word(index + HEADER_WORDS + i);
        if (torn || *checkpointed > read_word(index + BACKFILLED))
            continue;
        *last_commit = (wal_point){.salts = {header[SALTS], header[SALTS + 1]},
                                   .frame = header[LAST_FRAME],
                                   .checksum = {header[CHECKSUM], header[CHECKSUM + 1]}};
        return header[0] == VERSION && header[INITIALISED] & 0xFF;
    }
    return false;
}

/* The database's file, or NULL if it has no wal-index. Asking for one that SQLite has not opened
 * would create it. */
static sqlite3_file *file_with_index(call *c, const char *schema) {
    static const char *const normal[] = {"normal", NULL};
    sqlite3_file *file = NULL, *log = NULL;
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_JOURNAL_POINTER, &log);
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_FILE_POINTER, &file);
    return log && log->pMethods && is_plain_file(c->db, schema) && log_kind_of(log) == WAL_LOG &&
                   sql_pragma_is(c, schema, "locking_mode", normal)
               ? file
               : NULL;
}

/* Notes the last commit now, and returns the latest that is known to precede any open snapshot. */
static wal_point add_sample(call *c, const char *schema, sqlite3_file *file, wal_point now) {
    wal_samples *all = c->connection->samples, *s = all;
    while (s < all + COUNT_OF(c->connection->samples) && s->file != file)
        s++;
    if (s == all + COUNT_OF(c->connection->samples)) {
        s = &all[c->connection->next_sample++ % COUNT_OF(c->connection->samples)];
        *s = (wal_samples){0};
    }
    unsigned version = data_version(c->db, schema);
    const handle *h = handle_of(c->db, schema);
    uint64_t locks = h ? h->read_locks_taken : s->read_locks_taken;
    /* A read lock is taken for a new snapshot, or else by a writer, which has the last commit. */
    bool is_new_snapshot = s->idle || s->data_version != version || s->read_locks_taken != locks;
    *s = (wal_samples){.file = file,
                       .before_snapshot = is_new_snapshot ? s->latest : s->before_snapshot,
                       .read_locks_taken = locks,
                       .latest = now,
                       .data_version = version,
                       .idle = sqlite3_txn_state(c->db, schema) == SQLITE_TXN_NONE};
    return s->before_snapshot;
}

static void sample_if_idle(call *c, const char *schema) {
    sqlite3_file *file =
        sqlite3_txn_state(c->db, schema) == SQLITE_TXN_NONE ? file_with_index(c, schema) : NULL;
    wal_point now;
    uint32_t checkpointed;
    if (file && read_header(file, &now, &checkpointed))
        add_sample(c, schema, file, now);
}

void wal_sample_early(call *c, const char *schema) {
    enum { SCHEMA_NAME = 1 };
    if (!is_temp(schema)) {
        sample_if_idle(c, schema);
        return;
    }
    sqlite3_stmt *schemas = sql_optional_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, schemas))
        sample_if_idle(c, sql_text(c, schemas, SCHEMA_NAME));
    sqlite3_finalize(schemas);
}

uint32_t wal_frames_to_list(call *c, const char *schema) {
    sqlite3_file *file = file_with_index(c, schema);
    wal_point now;
    uint32_t checkpointed;
    return file && read_header(file, &now, &checkpointed) && checkpointed < now.frame
               ? now.frame - checkpointed
               : 0;
}

/* SQLite ignores a new journal mode once a page has been changed. Before that it refuses to leave
 * WAL, as the statement that holds the table is running. So the mode never changes, and which of
 * the two happens is the answer. */
bool wal_is_unwritten(call *c, const char *schema) {
    static const char *const wal[] = {"wal", NULL};
    if (!sql_pragma_is(c, schema, "journal_mode", wal))
        return false;
    sqlite3_stmt *change = sql_optional_pragma(c, schema, "journal_mode", "delete");
    sql_row(c, change);
    sqlite3_finalize(change);
    if (c->error_code != SQLITE_ERROR || !c->error || !strstr(c->error, "out of wal mode"))
        return false;
    forget_failure(c);
    return true;
}

static bool has_same_salts(wal_point a, wal_point b) {
    return a.salts[0] == b.salts[0] && a.salts[1] == b.salts[1];
}

/* Salts alone would not do: a WAL can be restored from a copy, and then take another course. */
bool wal_has(call *c, const pager *p, wal_point commit) {
    enum { FRAME_CHECKSUM = 16 };
    wal_point last = p->last_commit;
    uint8_t checksum[8];
    if (!p->has_wal || !commit.frame || commit.frame > last.frame || !has_same_salts(commit, last))
        return false;
    if (commit.frame == last.frame)
        return !memcmp(commit.checksum, last.checksum, sizeof last.checksum);
    /* The WAL may be truncated meanwhile, so a short read is no failure. */
    return ok(c) &&
           !p->log->pMethods->xRead(p->log, checksum, sizeof checksum,
                                    frame_offset(p, commit.frame) + FRAME_CHECKSUM) &&
           gm_be32(checksum) == commit.checksum[0] && gm_be32(checksum + 4) == commit.checksum[1];
}

bool wal_visit(const pager *p, uint32_t after, uint32_t last, page_visitor *visit, void *context) {
    const uint32_t *region = NULL;
    for (uint64_t frame = after + 1ULL; frame <= last; frame++) {
        uint64_t place = frame - 1 + FIRST_FRAME_WORD;
        if ((!region || place % REGION_FRAMES == 0) &&
            !(region = region_of(p->file, (int)(place / REGION_FRAMES))))
            return false;
        visit(context, read_word(region + place % REGION_FRAMES), (uint32_t)frame);
    }
    /* A restart changes the salts before it reuses a frame. */
    wal_point now;
    uint32_t checkpointed;
    return after >= last ||
           (read_header(p->file, &now, &checkpointed) && has_same_salts(now, p->last_commit));
}

/* A reader takes a lock whose mark its snapshot reaches, and nobody can move a mark while its lock
 * is held. It is the snapshot's own end, unless readers of other snapshots have all the locks. */
static uint32_t read_mark(call *c, const pager *p) {
    const handle *h = handle_of(c->db, p->table->schema);
    const uint32_t *index = h && h->read_lock ? region_of(p->file, 0) : NULL;
    uint32_t mark = index ? read_word(index + READ_MARKS + h->read_lock) : 0;
    return mark <= p->last_commit.frame ? mark : 0;
}

typedef struct listing {
    call *c;
    pager *pager;
} listing;

static void add_change(void *context, uint32_t page, uint32_t frame) {
    const listing *l = context;
    pager_add_change(l->c, l->pager, page, frame);
}

bool wal_list(call *c, pager *p) {
    static const char unreadable[] =
        "the WAL's index could not be read; run PRAGMA wal_checkpoint(TRUNCATE)";
    const char *schema = p->table->schema;
    if (!file_with_index(c, schema))
        return pager_refuse(p, "the WAL's index may be private; set PRAGMA locking_mode = NORMAL, "
                               "or run PRAGMA wal_checkpoint(TRUNCATE)");
    if (!read_header(p->file, &p->last_commit, &p->checkpointed) ||
        p->checkpointed > p->last_commit.frame)
        return pager_refuse(p, unreadable);
    p->has_wal = true;
    p->sure_frame = (uint32_t)gm_max(p->checkpointed, read_mark(c, p));
    wal_point earlier = add_sample(c, schema, p->file, p->last_commit);
    /* A writer has the last commit. But sqlite3_snapshot_open can go back to before any sample. */
    if (p->precedes_writes)
        p->sure_frame = p->last_commit.frame;
    else if (earlier.frame > p->sure_frame && wal_has(c, p, earlier) &&
             sqlite3_compileoption_used && !sqlite3_compileoption_used("ENABLE_SNAPSHOT"))
        p->sure_frame = earlier.frame;
    p->if_changed = "the table has pages in the WAL that may be newer than this transaction; "
                    "end it and any open cursors, and run the statement again";
    p->pages += p->last_commit.frame;
    return (wal_visit(p, p->checkpointed, p->last_commit.frame, add_change, &(listing){c, p}) ||
            pager_refuse(p, unreadable)) &&
           ok(c);
}

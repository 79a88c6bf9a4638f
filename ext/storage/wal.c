/*
 * In a read transaction under WAL, the wal-index lists the pages whose file copy may be out of date
 * (https://www.sqlite.org/walformat.html).
 *
 * SQLite does not say which frame its snapshot ends at. But if the header is the same now as at a
 * moment before the snapshot began, it ends at the last, and the frames can be read. Otherwise only
 * a table with no page in the WAL can be.
 */
#include "pager.h"

enum {
    REGION_WORDS = 8192,
    REGION_FRAMES = 4096,
    HEADER_WORDS = 12,
    FIRST_FRAME_WORD = 34,
    VERSION = 3007000,
    /* Words of the first region. */
    INITIALISED = 3,
    LAST_FRAME = 4,
    BACKFILLED = 24,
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

/* False if there is no wal-index, or a writer kept changing it. */
static bool take_sample(call *c, const char *schema, wal_sample *sample, uint32_t *backfilled) {
    static const char *const normal[] = {"normal", NULL};
    sqlite3_file *log = NULL;
    *sample = (wal_sample){.data_version = data_version(c->db, schema),
                           .idle = sqlite3_txn_state(c->db, schema) == SQLITE_TXN_NONE};
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_JOURNAL_POINTER, &log);
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_FILE_POINTER, &sample->file);
    /* Asking for a wal-index that SQLite has not opened would create one. */
    if (!log || !log->pMethods || !is_plain_file(c->db, schema) || log_kind_of(log) != WAL_LOG ||
        !sql_pragma_is(c, schema, "locking_mode", normal))
        return false;
    const uint32_t *index = region_of(sample->file, 0);
    for (int attempt = 0; index && attempt < 100; attempt++) {
        bool torn = false;
        *backfilled = read_word(index + BACKFILLED);
        for (int i = 0; i < HEADER_WORDS; i++)
            sample->header[i] = read_word(index + i);
        for (int i = 0; i < HEADER_WORDS; i++)
            torn |= sample->header[i] != read_word(index + HEADER_WORDS + i);
        if (!torn)
            return sample->header[0] == VERSION && sample->header[INITIALISED] & 0xFF;
    }
    return false;
}

static wal_sample *kept_sample(call *c, const sqlite3_file *file) {
    for (int i = 0; i < COUNT_OF(c->connection->samples); i++)
        if (c->connection->samples[i].file == file)
            return &c->connection->samples[i];
    wal_sample *oldest =
        &c->connection->samples[c->connection->next_sample++ % COUNT_OF(c->connection->samples)];
    *oldest = (wal_sample){0};
    return oldest;
}

static void sample_if_idle(call *c, const char *schema) {
    wal_sample sample;
    uint32_t backfilled;
    if (sqlite3_txn_state(c->db, schema) == SQLITE_TXN_NONE &&
        take_sample(c, schema, &sample, &backfilled))
        *kept_sample(c, sample.file) = sample;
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

static bool is_snapshot(call *c, const wal_sample *now) {
    wal_sample *earlier = kept_sample(c, now->file);
    if (memcmp(earlier->header, now->header, sizeof now->header) != 0) {
        *earlier = *now;
        return false;
    }
    /* sqlite3_snapshot_open can go back to before any sample. */
    return (earlier->idle || earlier->data_version != now->data_version) &&
           sqlite3_compileoption_used && !sqlite3_compileoption_used("ENABLE_SNAPSHOT");
}

bool wal_list(call *c, pager *p) {
    static const char unreadable[] =
        "the WAL's index could not be read; run PRAGMA wal_checkpoint(TRUNCATE)";
    wal_sample now;
    uint32_t backfilled;
    if (!take_sample(c, p->table->schema, &now, &backfilled) || backfilled > now.header[LAST_FRAME])
        return pager_refuse(p, unreadable);
    p->wal_digest = digest_bytes(0, now.header, sizeof now.header);
    p->reads_wal = is_snapshot(c, &now);
    p->if_changed = "the table has pages in a WAL that changed since this statement was prepared; "
                    "run PRAGMA wal_checkpoint";
    p->pages += now.header[LAST_FRAME];
    const uint32_t *region = NULL;
    for (uint64_t frame = backfilled + 1ULL; frame <= now.header[LAST_FRAME]; frame++) {
        uint64_t place = frame - 1 + FIRST_FRAME_WORD;
        if ((!region || place % REGION_FRAMES == 0) &&
            !(region = region_of(p->file, (int)(place / REGION_FRAMES))))
            return pager_refuse(p, unreadable);
        if (!pager_add_change(c, p, read_word(region + place % REGION_FRAMES), (uint32_t)frame))
            return false;
    }
    return true;
}

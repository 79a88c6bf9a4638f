/* In a write transaction, the rollback journal lists the pages whose file copy is out of date. */
#include "btree.h"
#include "gpu/choice.h"

enum {
    HEADER_BYTES = 28,
    RECORD_COUNT = 8,
    NONCE = 12,
    SECTOR_SIZE = 20,
    PAGE_SIZE = 24,
    SCHEMA_COOKIE = 40
};

static const char unreadable[] = "the rollback journal could not be followed; commit first";

/* A record left by an earlier transaction was summed from another nonce. */
static bool is_live(const pager *p, const uint8_t *record, uint32_t nonce) {
    for (int at = (int)p->page_size - 200; at > 0; at -= 200)
        nonce += record[4 + at];
    return nonce == gm_be32(record + 4 + p->page_size);
}

/* Whole records are read, in order, because a journal in memory is slow to seek in. */
static bool list_records(call *c, pager *p, int64_t size, uint32_t sector, uint8_t *record) {
    static const uint8_t magic[8] = {0xD9, 0xD5, 0x05, 0xF9, 0x20, 0xA1, 0x63, 0xD7}, unsynced[8];
    uint32_t record_bytes = p->page_size + 8;
    for (int64_t at = 0; at + HEADER_BYTES <= size; at = (int64_t)gm_round_up(at, sector)) {
        if (!read_file(&c->engine, p->log, record, HEADER_BYTES, at))
            return false;
        bool synced = !memcmp(record, magic, sizeof magic);
        if (!synced && memcmp(record, unsynced, sizeof unsynced) != 0)
            return pager_refuse(p, unreadable);
        uint32_t count = synced ? gm_be32(record + RECORD_COUNT) : UINT32_MAX;
        bool to_the_end = count == UINT32_MAX;
        uint32_t nonce = gm_be32(record + NONCE);
        for (at += sector; count && at + record_bytes <= size; count--, at += record_bytes) {
            if (!read_file(&c->engine, p->log, record, record_bytes, at))
                return false;
            if (!is_live(p, record, nonce))
                break;
            if (!pager_add_change(c, p, gm_be32(record), IN_JOURNAL))
                return false;
        }
        if (to_the_end)
            break;
        if (count)
            return pager_refuse(p, unreadable);
    }
    return true;
}

/* Whether the schema in the file, which is the committed one, has a b-tree at this root. */
static bool file_lists_root(call *c, pager *p, uint32_t root) {
    enum { ROOTPAGE = 3 };
    tree schema;
    gm_segment segments[2];
    uint8_t *page = allocate(c, p->page_size + GM_PAGE_PADDING);
    gm_pages pages = {
        .bytes = page, .segments = segments, .segment_count = 1, .page_size = p->page_size};
    bool listed = false, readable = tree_list(c, &schema, p, 1);
    for (uint64_t i = 0; readable && !listed && i < schema.entry_count &&
                         tree_read(&c->engine, &schema, i, 1, page, segments);
         i++)
        for (uint32_t row = 0; row < segments[1].first_row; row++) {
            gm_cell cell;
            gm_value value;
            if (!gm_find_cell(&pages, segments, row, &cell))
                continue;
            gm_record record = gm_open_record(&cell);
            listed |= gm_read_field(&cell, &record, ROOTPAGE, &value) == GM_DECODED &&
                      value.kind == GM_INTEGER && value.integer == root;
        }
    tree_free(&schema);
    sqlite3_free(page);
    return listed;
}

/* A tree made in this transaction may lie on pages that were free, which are never journaled. */
static bool roots_are_committed(call *c, pager *p) {
    const table *t = p->table;
    uint8_t cookie[4];
    int lock = SQLITE_LOCK_NONE;
    if (!read_file(&c->engine, p->file, cookie, sizeof cookie, SCHEMA_COOKIE))
        return false;
    if (gm_be32(cookie) == sql_pragma_integer(c, t->schema, "schema_version"))
        return true;
    /* Until the lock is more than RESERVED, nothing has been written to the file. */
    sqlite3_file_control(c->db, t->schema, SQLITE_FCNTL_LOCKSTATE, &lock);
    bool committed = lock == SQLITE_LOCK_RESERVED && file_lists_root(c, p, t->root);
    for (int i = 0; committed && i < t->index_count; i++)
        committed = file_lists_root(c, p, t->indexes[i].root);
    return committed || pager_refuse(p, "this transaction has changed the schema; commit first");
}

/* A trigger may bring us here for every row, and must not read a growing journal each time. The
 * estimate reads pages that are not yet proved, so it may find nonsense. */
static bool worth_reading(call *c, pager *p, int64_t size) {
    enum { FEW_PAGES = 64, ROWS_PER_PAGE = 8 }; /* that SQL reads in the same time */
    double pages = (double)size / p->page_size;
    double rows = gm_prefers("weighing a journal against its table", pages > FEW_PAGES)
                      ? tree_estimate(c, p, p->table->root).rows
                      : 0;
    if (failed_with(c, GM_CORRUPT))
        forget_failure(c);
    return gm_prefers("reading a journal", pages <= FEW_PAGES + rows / ROWS_PER_PAGE) ||
           pager_refuse(p,
                        "this transaction has written far more than the table holds; commit first");
}

bool journal_list(call *c, pager *p) {
    sqlite3_int64 size = 0;
    uint8_t header[HEADER_BYTES];
    p->if_changed = "this transaction has written the table; commit first";
    if (p->log->pMethods->xFileSize(p->log, &size) ||
        !read_file(&c->engine, p->log, header, sizeof header, 0))
        return pager_refuse(p, unreadable);
    uint32_t sector = gm_be32(header + SECTOR_SIZE);
    if (gm_be32(header + PAGE_SIZE) != p->page_size || sector < 32 || sector > 65536)
        return pager_refuse(p, unreadable);
    uint8_t *record = allocate(c, p->page_size + 8);
    bool listed = record && worth_reading(c, p, size) && roots_are_committed(c, p) &&
                  list_records(c, p, size, sector, record);
    sqlite3_free(record);
    return listed;
}

/* Reads the pages that an open pager allows. */
#include "pager.h"

bool pager_refuse(pager *p, const char *why) {
    p->refusal = p->refusal ? p->refusal : why;
    return false;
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

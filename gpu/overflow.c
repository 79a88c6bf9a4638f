/* See overflow.h. */
#include "overflow.h"

enum { LINK_BYTES = 4 }; /* each page starts with the number of the next */

static bool fail_for_chain(gm_call *call) {
    gm_fail(call, GM_CORRUPT, "database disk image is malformed: a record's overflow is damaged");
    return false;
}

/* Makes `whole` a copy of a cell with at least `needed` bytes of its payload in one place. */
static bool copy_payload(gm_overflow *overflow, const gm_cell *cell, uint32_t needed,
                         gm_cell *whole) {
    const gm_overflow_pages *pages = &overflow->pages;
    gm_call *call = overflow->host->call;
    if (needed > pages->file_bytes)
        return fail_for_chain(call);
    const uint64_t room = (uint64_t)needed + pages->page_size + GM_PAGE_PADDING;
    uint8_t *bytes = gm_allocate(overflow->host, &overflow->copies, room + pages->page_size);
    if (!bytes)
        return false;
    uint8_t *page = bytes + room;
    uint32_t next = gm_be32(cell->payload + cell->local);
    *whole = *cell;
    whole->payload = memcpy(bytes, cell->payload, cell->local);
    for (; whole->local < needed; next = gm_be32(page)) {
        if (next == 1)
            return fail_for_chain(call);
        if (!gm_poll(overflow->host) || !pages->read(call, pages->context, next, page))
            return false;
        const uint32_t size =
            (uint32_t)gm_min(pages->page_size - LINK_BYTES, whole->size - whole->local);
        memcpy(bytes + whole->local, page + LINK_BYTES, size);
        whole->local += size;
    }
    memset(bytes + whole->local, 0, GM_PAGE_PADDING);
    return (whole->local == whole->size) == !next || fail_for_chain(call);
}

/* The header itself may overflow, and then it takes two rounds. A record that ends before the
 * position may have other fields that are wanted. */
bool gm_follow_overflow(gm_overflow *overflow, gm_cell *cell, int last_position) {
    const gm_cell first_part = *cell;
    while (cell->local < cell->size) {
        gm_record record = gm_open_record(cell);
        gm_value value;
        const gm_decoded decoded = gm_read_field(cell, &record, last_position, &value);
        if (decoded != GM_BEYOND && decoded != GM_ABSENT)
            break;
        if (!copy_payload(overflow, &first_part, decoded == GM_BEYOND ? value.size : cell->size,
                          cell))
            return false;
    }
    return true;
}

/* The page decoder alone: whatever a page holds, a value that it gives lies within the page. */
#include <stdlib.h>

#include "core/page.h"
#include "fuzz_support.h"

static void decode(const uint8_t *page, uint32_t page_size, gm_page_type type, uint32_t index) {
    gm_cell cell;
    if (!gm_cell_at(page, page_size, type, index, &cell))
        return;
    require(cell.payload + cell.local <= page + page_size, "a cell within its page");
    for (int field = GM_ROWID_FIELD; field < 6; field++) {
        gm_value value;
        gm_decoded decoded = gm_cell_field(&cell, field, &value);
        if (decoded == GM_BEYOND)
            require(value.size > cell.local && value.size <= cell.size, "a length to fetch");
        if (decoded != GM_DECODED || !gm_has_bytes(value.kind))
            continue;
        require(value.bytes >= cell.payload &&
                    value.bytes + value.size <= cell.payload + cell.local,
                "a value within its cell");
        gm_packed_kind(value);
        gm_convert(&value, GM_AS_NUMERIC);
    }
}

/* The input fills the page over and over. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const gm_page_type types[] = {GM_TABLE_LEAF, GM_INDEX_LEAF, GM_INDEX_INTERIOR};
    if (!size)
        return 0;
    uint32_t page_size = 512U << (data[0] & 7);
    uint8_t *page = malloc(page_size + GM_PAGE_PADDING);
    for (size_t at = 0; at < page_size + GM_PAGE_PADDING; at += size)
        memcpy(page + at, data, gm_min(size, page_size + GM_PAGE_PADDING - at));
    for (uint32_t index = 0; index < 8; index++)
        decode(page, page_size, types[(data[0] >> 3) % 3], index);
    free(page);
    return 0;
}

/* See tree_pages.h. */
#include "tree_pages.h"

static void add_page(tree_pages *pages, uint64_t page, unsigned part) {
    if (page <= pages->page_count)
        pages->parts[page / 4] |= part << page % 4 * 2;
}

void tree_pages_add_overflow(tree_pages *pages, uint32_t page) {
    add_page(pages, page, IN_BODY);
    pages->has_overflow = true;
}

/* Returns how many cells it has; 0 after a failure. */
static uint32_t read_leaf(call *c, const tree *t, uint64_t entry, uint8_t *page) {
    gm_segment segments[2];
    return page && tree_read(&c->engine, t, entry, 1, page, segments) ? segments[1].first_row : 0;
}

tree_pages *tree_pages_of(call *c, const tree *t, const tree_pages *earlier) {
    const pager *p = t->pager;
    size_t part_bytes = p->pages / 4 + 1;
    assert(!t->skipped_cells);
    tree_pages *pages =
        allocate_shared(c, sizeof *pages + part_bytes + p->page_size + GM_PAGE_PADDING);
    if (!pages)
        return NULL;
    *pages = (tree_pages){.references = 1,
                          .root = t->root,
                          .page_size = p->page_size,
                          .entry_count = t->entry_count,
                          .page_count = p->pages,
                          .has_overflow = earlier && earlier->has_overflow,
                          .last_leaf = pages->parts + part_bytes};
    for (size_t i = 0; pages->has_overflow && i < gm_min(part_bytes, earlier->page_count / 4 + 1);
         i++)
        pages->parts[i] = earlier->parts[i] & 0x55 * IN_BODY;
    gm_cell last;
    uint32_t cells = t->has_rowids ? read_leaf(c, t, t->entry_count - 1, pages->last_leaf) : 0;
    if (cells && gm_cell_at(pages->last_leaf, p->page_size, GM_TABLE_LEAF, cells - 1, &last)) {
        pages->last_cells = cells;
        pages->last_rowid = last.rowid;
    }
    for (uint64_t i = 0; i < t->interior_count; i++)
        add_page(pages, t->interiors[i], pages->last_cells ? IN_EDGE : IN_BODY);
    for (uint64_t i = 0; i < t->entry_count; i++)
        add_page(pages, t->entries[i].page,
                 pages->last_cells && i == t->entry_count - 1 ? IN_EDGE : IN_BODY);
    if (ok(c))
        return pages;
    free(pages);
    return NULL;
}

tree_pages *tree_pages_retain(tree_pages *pages) {
    if (pages)
        gm_atomic_add(&pages->references, 1);
    return pages;
}

void tree_pages_release(tree_pages *pages) {
    if (pages && !__atomic_sub_fetch(&pages->references, 1, __ATOMIC_ACQ_REL))
        free(pages);
}

/* A cell that overflows ends with the number of its next page. */
static bool is_same_cell(const tree_pages *pages, const uint8_t *leaf, uint32_t i) {
    gm_cell then, now;
    return gm_cell_at(pages->last_leaf, pages->page_size, GM_TABLE_LEAF, i, &then) &&
           gm_cell_at(leaf, pages->page_size, GM_TABLE_LEAF, i, &now) && then.rowid == now.rowid &&
           then.size == now.size &&
           !memcmp(then.payload, now.payload, then.local + (then.local < then.size ? 4 : 0));
}

/* As many leaves as the body had, all from the body, can only be those; and their rowids give them
 * the same order. */
bool tree_starts_with(call *c, const tree *t, const tree_pages *pages) {
    uint64_t last = pages->entry_count - 1;
    if (!pages->last_cells || !t->has_rowids || t->entry_count <= last)
        return false;
    for (uint64_t i = 0; i < last; i++)
        if (part_with_page(pages, t->entries[i].page) != IN_BODY)
            return false;
    uint8_t *leaf = allocate(c, pages->page_size + GM_PAGE_PADDING);
    bool same = read_leaf(c, t, last, leaf) >= pages->last_cells;
    for (uint32_t i = 0; same && i < pages->last_cells; i++)
        same = is_same_cell(pages, leaf, i);
    sqlite3_free(leaf);
    return same;
}

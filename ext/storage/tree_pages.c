/* See tree_pages.h. */
#include "tree_pages.h"

#include "gpu/choice.h"
#include "gpu/workers.h"

static void add_page(tree_pages *pages, uint64_t page, unsigned part) {
    if (page <= pages->page_count)
        pages->parts[page / 4] |= part << page % 4 * 2;
}

void tree_pages_add_overflow(tree_pages *pages, const pager *p, uint32_t number,
                             const uint8_t *page) {
    if (pages->has_digests && !part_with_page(pages, number))
        pages->body_digest += digest_page(p, number, page);
    add_page(pages, number, IN_BODY);
    pages->overflow_count++;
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
                          .overflow_count = earlier ? earlier->overflow_count : 0,
                          .last_leaf = pages->parts + part_bytes};
    for (size_t i = 0; pages->overflow_count && i < gm_min(part_bytes, earlier->page_count / 4 + 1);
         i++)
        pages->parts[i] = earlier->parts[i] & 0x55 * IN_BODY;
    gm_cell last;
    uint32_t cells = t->has_rowids ? read_leaf(c, t, t->entry_count - 1, pages->last_leaf) : 0;
    if (cells &&
        gm_cell_at(pages->last_leaf, p->page_size, GM_TABLE_LEAF, cells, cells - 1, &last)) {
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

/* Reads one part's pages, on several threads. */
typedef struct digesting {
    gm_call *engine;
    const pager *pager;
    const tree_pages *pages;
    unsigned part;
    uint64_t digest; /* atomic */
} digesting;

static void digest_range(void *context, uint64_t first, uint64_t end) {
    enum { RUN_BYTES = 64 << 10, PAGES_PER_WORD = 32 };
    digesting *d = context;
    const uint32_t page_size = d->pager->page_size;
    uint8_t bytes[RUN_BYTES];
    uint64_t digest = 0;
    for (uint32_t run; first < end; first += gm_max(run, 1)) {
        /* A tree may be a small part of its file. */
        while (first + PAGES_PER_WORD < end && first % PAGES_PER_WORD == 0 &&
               !gm_load(d->pages->parts + first / 4, 8))
            first += PAGES_PER_WORD;
        for (run = 0; first + run < end && run < RUN_BYTES / page_size &&
                      part_with_page(d->pages, first + run) == d->part;)
            run++;
        if (run && !pager_read(d->engine, d->pager, (uint32_t)first, run, bytes))
            return;
        for (uint32_t i = 0; i < run; i++)
            digest += digest_page(d->pager, (uint32_t)first + i, bytes + (size_t)i * page_size);
    }
    gm_atomic_add(&d->digest, digest);
}

/* The pager must allow the pages. */
static uint64_t digest_part(call *c, const pager *p, const tree_pages *pages, unsigned part) {
    enum { LEAVES_PER_THREAD = 1024 };
    digesting d = {.engine = &c->engine, .pager = p, .pages = pages, .part = part};
    const uint64_t count = pages->page_count + 1;
    uint64_t shares =
        gm_ceil_div(pages->entry_count,
                    gm_choose_size("the leaves for each thread to compare", LEAVES_PER_THREAD));
    gm_for(&c->engine.host, count,
           p->parallel && part == IN_BODY ? gm_ceil_div(count, shares) : count, digest_range, &d);
    return d.digest;
}

void tree_pages_take_digests(call *c, tree_pages *pages, tree *t, const tree_pages *earlier) {
    if (!pages || !t->pager->is_wal_file || (earlier && !earlier->has_digests))
        return;
    t->digests = allocate(c, t->entry_count * sizeof *t->digests);
    pages->has_digests = true;
    pages->body_digest = earlier ? earlier->body_digest : 0;
}

void tree_pages_finish(call *c, tree_pages *pages, const tree *t) {
    if (!pages->has_digests)
        return;
    for (uint64_t i = 0; i < t->entry_count; i++)
        if (part_with_page(pages, t->entries[i].page) == IN_BODY)
            pages->body_digest += t->digests[i];
    pages->edge_digest = digest_part(c, t->pager, pages, IN_EDGE);
}

bool tree_pages_are_as_read(call *c, pager *p, const tree_pages *pages, bool with_edge) {
    const unsigned parts = with_edge ? IN_BODY | IN_EDGE : IN_BODY;
    for (uint64_t i = 0; i < p->change_count; i++)
        if (part_with_page(pages, p->changes[i].page) & parts &&
            !pager_allows(p, p->changes[i].page))
            return false;
    bool same = pages->has_digests &&
                (!with_edge || digest_part(c, p, pages, IN_EDGE) == pages->edge_digest) &&
                digest_part(c, p, pages, IN_BODY) == pages->body_digest && ok(c);
    /* The file may be shorter by now. */
    if (failed_with(c, GM_CORRUPT))
        forget_failure(c);
    return same;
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
    return gm_cell_at(pages->last_leaf, pages->page_size, GM_TABLE_LEAF, pages->last_cells, i,
                      &then) &&
           gm_cell_at(leaf, pages->page_size, GM_TABLE_LEAF, pages->last_cells, i, &now) &&
           then.rowid == now.rowid && then.size == now.size &&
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

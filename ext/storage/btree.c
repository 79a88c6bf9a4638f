/* See btree.h. */
#include "btree.h"

#include "gpu/choice.h"
#include "gpu/workers.h"

enum {
    MAX_DEPTH = 20,
    FILE_HEADER_BYTES = 100,
    CELL_COUNT = 3,
    CONTENT_START = 5,
    RIGHT_CHILD = 8
};

typedef struct node {
    const uint8_t *page, *header;
    gm_page_type type;
    uint32_t cells;
    uint32_t content; /* where they begin */
    bool leaf;
} node;

static bool parse_node(gm_call *engine, const pager *p, uint32_t number, const uint8_t *page,
                       node *n) {
    const uint8_t *header = page + (number == 1 ? FILE_HEADER_BYTES : 0);
    *n = (node){.page = page,
                .header = header,
                .type = header[0],
                .cells = gm_be16(header + CELL_COUNT),
                .content = (gm_be16(header + CONTENT_START) - 1) % 65536 + 1,
                .leaf = header[0] == GM_TABLE_LEAF || header[0] == GM_INDEX_LEAF};
    return ((n->leaf || n->type == GM_TABLE_INTERIOR || n->type == GM_INDEX_INTERIOR) &&
            n->cells <= (p->page_size - 8) / GM_MIN_CELL_BYTES &&
            (n->cells || n->leaf || number == 1) &&
            (header - page) + gm_pointer_offset(n->type, n->cells) <= n->content &&
            n->content <= p->page_size) ||
           fail_for_page(engine, number);
}

static bool of_table(const node *n) {
    return n->type == GM_TABLE_LEAF || n->type == GM_TABLE_INTERIOR;
}

static bool read_node(call *c, pager *p, uint32_t number, uint8_t *page, node *n) {
    return page && pager_allows(p, number) && pager_read(&c->engine, p, number, 1, page) &&
           parse_node(&c->engine, p, number, page, n);
}

/* An interior page's cell, or NULL if it is out of bounds. */
static const uint8_t *cell_of(const pager *p, const node *n, uint32_t i) {
    uint32_t offset = gm_be16(n->header + gm_pointer_offset(n->type, i));
    return offset >= n->content && offset < p->page_size - 4 ? n->page + offset : NULL;
}

/* 0, which is no page, if the cell is out of bounds. */
static uint32_t child_of(const pager *p, const node *n, uint32_t i) {
    const uint8_t *cell = i == n->cells ? n->header + RIGHT_CHILD : cell_of(p, n, i);
    return cell ? gm_be32(cell) : 0;
}

/* The key in a cell of a table's interior page. False if it is out of bounds. */
static bool key_of(const pager *p, const node *n, uint32_t i, int64_t *key) {
    const uint8_t *at = cell_of(p, n, i);
    if (!at)
        return false;
    at += 4;
    *key = (int64_t)gm_varint(&at);
    return at <= n->page + p->page_size;
}

/* Follows the middle child down. Returns the tree's depth, or 0. */
static int descend(call *c, pager *p, uint32_t root, tree_size *size, bool *has_rowids) {
    uint8_t *page = allocate(c, p->page_size);
    node n = {0};
    int depth = 0;
    *size = (tree_size){.leaves = 1};
    for (uint32_t number = root; !n.leaf && read_node(c, p, number, page, &n);) {
        if (++depth > MAX_DEPTH && !fail_for_page(&c->engine, number))
            break;
        if (!n.leaf) {
            size->leaves *= n.cells + 1;
            number = child_of(p, &n, n.cells / 2);
        }
    }
    size->leaves = size->leaves < (double)p->pages ? size->leaves : (double)p->pages;
    size->rows = size->leaves * n.cells;
    *has_rowids = of_table(&n);
    sqlite3_free(page);
    return n.leaf && ok(c) ? depth : 0;
}

tree_size tree_estimate(call *c, pager *p, uint32_t root) {
    tree_size size;
    bool has_rowids;
    return descend(c, p, root, &size, &has_rowids) ? size : (tree_size){0};
}

/* A damaged tree can reach a page twice, or the schema's root. */
static bool note_child(call *c, tree *t, uint32_t page) {
    if (page <= 1 || page > t->pager->pages || page == t->root ||
        t->listed[page / 8] >> page % 8 & 1)
        return fail_for_page(&c->engine, page);
    t->listed[page / 8] |= 1 << page % 8;
    return true;
}

static inline bool add_entry(call *c, tree *t, tree_entry entry) {
    if (!grow(c, &t->entries, t->entry_count, sizeof *t->entries))
        return false;
    t->entries[t->entry_count++] = entry;
    return true;
}

/* Each key of a table bounds one leaf, so the keys are in order if those bounds ascend. */
static inline bool add_leaf(call *c, tree *t, uint32_t page, int64_t most_rowid) {
    if (t->has_rowids && t->entry_count && most_rowid <= t->entries[t->entry_count - 1].most_rowid)
        return fail_for_page(&c->engine, page);
    return (!t->pager->change_count || pager_allows(t->pager, page)) &&
           add_entry(c, t,
                     (tree_entry){.page = page, .cell = WHOLE_LEAF, .most_rowid = most_rowid});
}

/* Some of a node's children, which are read together. They lie far apart, so where the file is not
 * cached, each is a wait for the disk. */
typedef struct siblings {
    gm_call *engine;
    const pager *pager;
    const node *parent;
    uint32_t first;
    uint8_t *pages;
} siblings;

static void read_sibling_range(void *context, uint64_t first, uint64_t end) {
    const siblings *s = context;
    for (uint64_t i = first; i < end && gm_ok(s->engine); i++)
        pager_read(s->engine, s->pager, child_of(s->pager, s->parent, s->first + i), 1,
                   s->pages + i * s->pager->page_size);
}

static bool read_siblings(call *c, pager *p, siblings s, uint32_t count) {
    enum { PAGES_PER_THREAD = 32 };
    for (uint32_t i = 0; i < count; i++)
        if (!pager_allows(p, child_of(p, s.parent, s.first + i)))
            return false;
    gm_for(&c->engine.host, count,
           p->parallel ? gm_choose_size("the interior pages for each thread", PAGES_PER_THREAD)
                       : count,
           read_sibling_range, &s);
    return ok(c);
}

/* Lists what is under an interior page that has been read, and is `height` pages above the leaves.
 * Leaves are not read. */
static bool walk(call *c, tree *t, uint32_t number, const uint8_t *page, int height,
                 int64_t most_rowid) {
    enum { SIBLING_BYTES = 2 << 20 };
    pager *p = t->pager;
    node n;
    if (!not_interrupted(c) || !parse_node(&c->engine, p, number, page, &n) ||
        !grow(c, &t->interiors, t->interior_count, sizeof *t->interiors))
        return false;
    if (n.leaf || of_table(&n) != t->has_rowids)
        return fail_for_page(&c->engine, number);
    t->interiors[t->interior_count++] = number;
    const uint32_t at_once = (uint32_t)gm_choose_size(
        "the interior pages to read at once", gm_min(n.cells + 1, SIBLING_BYTES / p->page_size));
    siblings s = {
        .engine = &c->engine,
        .pager = p,
        .parent = &n,
        .pages = height > 1 ? allocate(c, (size_t)at_once * p->page_size + GM_PAGE_PADDING) : NULL};
    bool listed = ok(c);
    for (uint32_t i = 0; listed && i <= n.cells; i++) {
        if (s.pages && i % at_once == 0) {
            s.first = i;
            listed = read_siblings(c, p, s, (uint32_t)gm_min(at_once, n.cells + 1 - i));
        }
        const uint32_t child = child_of(p, &n, i);
        int64_t key = most_rowid;
        listed = listed && note_child(c, t, child) &&
                 (!t->has_rowids || i == n.cells || key_of(p, &n, i, &key) ||
                  fail_for_page(&c->engine, number)) &&
                 (s.pages ? walk(c, t, child, s.pages + (size_t)(i - s.first) * p->page_size,
                                 height - 1, key)
                          : add_leaf(c, t, child, key)) &&
                 (t->has_rowids || i == n.cells ||
                  add_entry(c, t, (tree_entry){.page = number, .cell = i}));
    }
    sqlite3_free(s.pages);
    return listed;
}

bool tree_list(call *c, tree *t, pager *p, uint32_t root) {
    tree_size size;
    *t = (tree){.pager = p, .root = root};
    int depth = descend(c, p, root, &size, &t->has_rowids);
    t->rows = size.rows;
    if (depth <= 1)
        return depth && add_leaf(c, t, root, INT64_MAX);
    uint8_t *page = allocate(c, p->page_size + GM_PAGE_PADDING);
    t->listed = allocate(c, p->pages / 8 + 1);
    bool listed = ok(c) && pager_read(&c->engine, p, root, 1, page) &&
                  walk(c, t, root, page, depth - 1, INT64_MAX);
    sqlite3_free(page);
    sqlite3_free(t->listed);
    t->listed = NULL;
    return listed;
}

/* Lists about so many of the leaves under a page, from all over. */
static bool walk_spread(call *c, tree *t, uint32_t number, int height, double wanted,
                        int64_t most_rowid) {
    if (!height)
        return add_leaf(c, t, number, most_rowid);
    pager *p = t->pager;
    uint8_t *page = allocate(c, p->page_size + GM_PAGE_PADDING);
    node n;
    bool listed = read_node(c, p, number, page, &n) &&
                  ((!n.leaf && of_table(&n) == t->has_rowids) || fail_for_page(&c->engine, number));
    const uint32_t children = listed ? n.cells + 1 : 0,
                   count = (uint32_t)gm_min(children, (uint64_t)wanted + 1);
    for (uint32_t k = 0; listed && k < count; k++) {
        const uint32_t i = (uint32_t)((2ULL * k + 1) * children / (2ULL * count));
        int64_t key = most_rowid;
        listed = (!t->has_rowids || i == n.cells || key_of(p, &n, i, &key) ||
                  fail_for_page(&c->engine, number)) &&
                 walk_spread(c, t, child_of(p, &n, i), height - 1, wanted / count, key);
    }
    sqlite3_free(page);
    return listed;
}

bool tree_list_sample(call *c, tree *t, pager *p, uint32_t root, uint64_t rows) {
    tree_size size;
    *t = (tree){.pager = p, .root = root};
    const int depth = descend(c, p, root, &size, &t->has_rowids);
    const double per_leaf = depth ? (size.rows + 1) / size.leaves : 1;
    const bool listed =
        depth && walk_spread(c, t, root, depth - 1, (double)rows / per_leaf, INT64_MAX);
    t->rows = (double)t->entry_count * per_leaf;
    return listed;
}

void tree_skip(tree *t, uint64_t entries, uint32_t cells) {
    assert(t->has_rowids && entries < t->entry_count && !t->skipped_cells);
    t->entry_count -= entries;
    memmove(t->entries, t->entries + entries, t->entry_count * sizeof *t->entries);
    t->skipped_cells = cells;
}

/* The last leaf has no bound, and so takes any rowid that the others do not. */
static uint64_t leaf_for(const tree *t, int64_t rowid) {
    uint64_t first = 0;
    for (uint64_t count = t->entry_count; count > 1; count -= count / 2)
        first += t->entries[first + count / 2 - 1].most_rowid < rowid ? count / 2 : 0;
    return first;
}

void tree_keep_leaves_of(call *c, tree *t, const gm_column *rowids) {
    assert(t->has_rowids && t->entry_count && !t->skipped_cells);
    bool *is_kept = allocate(c, t->entry_count);
    uint64_t count = 0;
    if (!is_kept)
        return;
    is_kept[0] = !rowids->rows;
    for (uint64_t row = 0; row < rowids->rows; row++)
        is_kept[leaf_for(t, gm_column_value(rowids, row).integer)] = true;
    for (uint64_t i = 0; i < t->entry_count; i++) {
        t->entries[count] = t->entries[i];
        count += is_kept[i];
    }
    t->rows *= (double)count / (double)t->entry_count;
    t->entry_count = count;
    sqlite3_free(is_kept);
}

bool tree_allowed(const tree *t) {
    bool allowed = true;
    for (uint64_t i = 0;
         allowed && t->pager->change_count && i < t->interior_count + t->entry_count; i++)
        allowed = pager_allows(t->pager, i < t->entry_count ? t->entries[i].page
                                                            : t->interiors[i - t->entry_count]);
    return allowed;
}

void tree_free(tree *t) {
    sqlite3_free(t->entries);
    sqlite3_free(t->interiors);
    sqlite3_free(t->digests);
    *t = (tree){0};
}

/* It takes one multiplication for 16 bytes, and none waits for another. */
uint64_t digest_page(const pager *p, uint32_t number, const uint8_t *page) {
    uint64_t sum = 0, salt = 0x243F6A8885A308D3;
    GM_UNROLL(4)
    for (const uint8_t *end = page + p->page_size; page < end; page += 16) {
        salt += 0x9E3779B97F4A7C15;
        __uint128_t product =
            (__uint128_t)(gm_load(page, 8) ^ salt) * (gm_load(page + 8, 8) + gm_swap_bytes(salt));
        sum += (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return gm_mix64(gm_mix64(sum) + number);
}

/* Reads the leaves among some entries, side by side. Returns how many there were, or -1. */
static int read_leaves(gm_call *engine, const pager *p, const tree_entry *entries, uint32_t count,
                       uint8_t *pages) {
    uint32_t placed = 0, start = 0, run = 0;
    for (uint32_t i = 0; i <= count; i++) {
        if (i < count && entries[i].cell != WHOLE_LEAF)
            continue;
        if (run && (i == count || entries[i].page != start + run)) {
            if (!pager_read(engine, p, start, run, pages + (size_t)placed * p->page_size))
                return -1;
            placed += run;
            run = 0;
        }
        if (i < count && !run++)
            start = entries[i].page;
    }
    return (int)placed;
}

/* Whether a table's leaf begins and ends within the keys above it. */
static bool is_within_keys(const tree *t, uint64_t entry, const node *n) {
    const uint32_t page_size = t->pager->page_size, first = (uint32_t)(n->header - n->page) / 2,
                   pointers = first + n->cells;
    gm_cell least, most;
    return !n->cells ||
           (gm_cell_at(n->page, page_size, GM_TABLE_LEAF, pointers, first, &least) &&
            gm_cell_at(n->page, page_size, GM_TABLE_LEAF, pointers, pointers - 1, &most) &&
            (!entry || least.rowid > t->entries[entry - 1].most_rowid) &&
            most.rowid <= t->entries[entry].most_rowid);
}

/* Whether the cells start where the header says. The last is most often the first in the page. */
static bool starts_in_content(const node *n) {
    return gm_be16(n->header + gm_pointer_offset(n->type, n->cells - 1)) >= n->content;
}

uint32_t tree_read(gm_call *engine, const void *context, uint64_t first, uint32_t count,
                   uint8_t *pages, gm_segment *segments) {
    const tree *t = context;
    const pager *p = t->pager;
    const tree_entry *entries = t->entries + first;
    int leaves = read_leaves(engine, p, entries, count, pages);
    if (leaves < 0)
        return 0;
    uint32_t used = leaves * p->page_size, next_leaf = 0, interior = 0, rows = 0;
    for (uint32_t i = 0; i < count; i++) {
        bool leaf = entries[i].cell == WHOLE_LEAF;
        if (!leaf && (!interior || entries[i].page != interior)) {
            if (!pager_read(engine, p, interior = entries[i].page, 1, pages + used))
                return 0;
            used += p->page_size;
        }
        uint32_t offset = leaf ? next_leaf++ * p->page_size : used - p->page_size;
        node n;
        if (!parse_node(engine, p, entries[i].page, pages + offset, &n))
            return 0;
        uint32_t skipped = !leaf ? entries[i].cell : first + i == 0 ? t->skipped_cells : 0;
        if (n.leaf != leaf || of_table(&n) != t->has_rowids || skipped + !leaf > n.cells ||
            (n.cells ? !starts_in_content(&n) : entries[i].page != t->root) ||
            (t->has_rowids && !is_within_keys(t, first + i, &n)))
            return fail_for_page(engine, entries[i].page);
        if (t->digests && (leaf || !skipped))
            t->digests[first + i] = digest_page(p, entries[i].page, n.page);
        /* Page 1's pointers start later, as if some cells came before them. */
        uint32_t first_cell = (uint32_t)(n.header - n.page) / 2 + skipped;
        segments[i] = (gm_segment){
            .first_row = rows, .page = offset, .first_cell = (uint16_t)first_cell, .type = n.type};
        rows += leaf ? n.cells - skipped : 1;
    }
    segments[count] = (gm_segment){.first_row = rows};
    return used;
}

/* See page_version.h. */
#include "page_version.h"

#include "gpu/choice.h"

/* A table that has gained more than this share, and a few leaves, is read afresh. */
enum { LEAVES_PER_NEW_LEAF = 8, FEW_LEAVES = 16 };

/* Which parts of a tree some pages are in, and the last frame that has one. */
typedef struct overlap {
    const tree_pages *pages;
    unsigned wanted, parts;
    uint32_t last_frame;
} overlap;

static overlap no_overlap(const page_version *v) {
    return (overlap){.pages = v->pages, .wanted = v->edge_changed ? IN_BODY : IN_BODY | IN_EDGE};
}

static void add_page(void *context, uint32_t page, uint32_t frame) {
    overlap *o = context;
    unsigned part = part_with_page(o->pages, page) & o->wanted;
    o->parts |= part;
    o->last_frame = part && frame > o->last_frame ? frame : o->last_frame;
}

static overlap overlap_with_log(const pager *p, const page_version *v) {
    overlap o = no_overlap(v);
    for (uint64_t i = 0; i < p->change_count; i++)
        add_page(&o, p->changes[i].page, p->changes[i].frame);
    return o;
}

static int64_t others_commits(call *c, const pager *p) {
    bool may_be_wal = p->has_wal || p->is_wal_file;
    return may_be_wal ? -1 : sql_pragma_integer(c, p->table->schema, "data_version");
}

/* Adds the states that the pager shows to a version whose pages it sees. */
static void add_states(call *c, const pager *p, const handle *h, page_version *v) {
    overlap logged = overlap_with_log(p, v);
    uint64_t stamp = file_stamp(c->db, p, v->file);
    v->stamp = stamp && !logged.parts ? stamp : v->stamp;
    if (p->has_wal && p->last_commit.frame && logged.last_frame <= p->sure_frame) {
        v->first_frame = (uint32_t)gm_max(logged.last_frame, p->checkpointed);
        v->last_commit = p->last_commit;
        v->stamp_under_wal = stamp;
    }
    v->handles[0] = (handle_state){.handle = h->number,
                                   .writes = h->writes,
                                   .outside_changes = outside_changes(c->db, p->table->schema),
                                   .data_version = data_version(c->db, p->table->schema),
                                   .others_commits = others_commits(c, p)};
    if (h->writes || !v->handles[1].handle || v->handles[1].handle == h->number)
        v->handles[1] = v->handles[0];
}

page_version page_version_now(call *c, const pager *p, tree_pages *pages) {
    const handle *h = handle_of(c->db, p->table->schema);
    page_version now = {.pages = pages};
    if (pages && h) {
        now.file = h->file;
        add_states(c, p, h, &now);
    }
    if (!h || !ok(c))
        page_version_free(&now);
    return now;
}

static const handle_state *state_of_handle(const page_version *v, const handle *h) {
    return v->handles[0].handle == h->number   ? &v->handles[0]
           : v->handles[1].handle == h->number ? &v->handles[1]
                                               : NULL;
}

/* The parts that a commit has changed since the version; and those that may differ for this
 * connection alone, as it has an older snapshot or has written them. */
typedef struct differences {
    overlap committed, own;
    /* SQLite knows of no others, but the file has been written. A checkpoint cannot be told from a
     * copy over the file, except by what the pages hold. */
    bool must_read_pages;
} differences;

static bool has_stamp(call *c, const pager *p, const page_version *v, uint64_t stamp) {
    return stamp && stamp == file_stamp(c->db, p, v->file);
}

static bool differ_by_wal(call *c, const pager *p, const page_version *v, differences *d) {
    d->must_read_pages = !has_stamp(c, p, v, v->stamp_under_wal);
    return wal_has(c, p, v->last_commit) &&
           wal_visit(p, v->last_commit.frame, p->last_commit.frame, add_page, &d->committed) &&
           wal_visit(p, p->sure_frame, v->first_frame, add_page, &d->own);
}

static bool differ_by_stamp(call *c, const pager *p, const page_version *v, differences *d) {
    if (!has_stamp(c, p, v, v->stamp))
        return false;
    *(p->has_wal ? &d->committed : &d->own) = overlap_with_log(p, v);
    return true;
}

static bool differ_by_handle(call *c, const pager *p, const handle *h, const page_version *v,
                             differences *d) {
    const handle_state *then = state_of_handle(v, h);
    d->own = overlap_with_log(p, v);
    return then && then->others_commits >= 0 && then->others_commits == others_commits(c, p) &&
           then->outside_changes == outside_changes(c->db, p->table->schema) &&
           handle_visit(h, then->writes, add_page, &d->committed);
}

/* The connection has seen no commit, but its own checkpoint may have emptied the WAL. */
static bool differ_by_checkpoint(call *c, const pager *p, const handle *h, const page_version *v,
                                 differences *d) {
    const handle_state *then = state_of_handle(v, h);
    d->must_read_pages = true;
    return p->is_wal_file && then && then->data_version == data_version(c->db, p->table->schema);
}

/* False if nothing lists them. */
static bool find_differences(call *c, const pager *p, const handle *h, const page_version *v,
                             differences *d) {
    const differences none = {no_overlap(v), no_overlap(v)};
    *d = none;
    if (differ_by_wal(c, p, v, d))
        return true;
    *d = none;
    if (differ_by_stamp(c, p, v, d) || differ_by_handle(c, p, h, v, d))
        return true;
    *d = none;
    return differ_by_checkpoint(c, p, h, v, d);
}

static page_state compare_edge(call *c, pager *p, const tree_pages *pages) {
    uint64_t most = pages->entry_count + pages->entry_count / LEAVES_PER_NEW_LEAF + FEW_LEAVES;
    tree now;
    bool has_grown =
        tree_list(c, &now, p, pages->root) &&
        gm_prefers("keeping the rows of a table that has grown", now.entry_count <= most) &&
        tree_starts_with(c, &now, pages);
    tree_free(&now);
    /* The root may be a free page by now. If it is a damaged tree's, reading it will say so. */
    if (failed_with(c, GM_CORRUPT))
        forget_failure(c);
    return has_grown ? MORE_ROWS : p->refusal || !ok(c) ? UNPROVEN : OUT_OF_DATE;
}

static page_state compare_by_pager(call *c, pager *p, const handle *h, page_version *v) {
    differences d;
    if (p->page_size != v->pages->page_size || !find_differences(c, p, h, v, &d) ||
        d.committed.parts & IN_BODY)
        return ok(c) ? OUT_OF_DATE : UNPROVEN;
    if (d.own.parts)
        return UNPROVEN;
    bool edge_changed = v->edge_changed || d.committed.parts;
    if (d.must_read_pages && !tree_pages_are_as_read(c, p, v->pages, !edge_changed))
        return p->refusal || !ok(c) ? UNPROVEN : OUT_OF_DATE;
    page_state state = edge_changed ? compare_edge(c, p, v->pages) : SAME_ROWS;
    if (state <= MORE_ROWS) {
        v->edge_changed = state == MORE_ROWS;
        add_states(c, p, h, v);
    }
    return ok(c) ? state : UNPROVEN;
}

bool was_just_compared(call *c, const char *schema, const page_version *version) {
    const handle *h = handle_of(c->db, schema);
    const handle_state *then = h ? state_of_handle(version, h) : NULL;
    return then && then->data_version == data_version(c->db, schema) &&
           then->outside_changes == outside_changes(c->db, schema) &&
           data_version_is_trusted(c->db, schema);
}

page_state compare_pages(call *c, const table *t, page_version *version) {
    const handle *h = handle_of(c->db, t->schema);
    if (!h || !is_same_file(h->file, version->file) || !ok(c))
        return UNPROVEN;
    if (!is_being_written(c->db, t->schema) && was_just_compared(c, t->schema, version))
        return version->edge_changed ? MORE_ROWS : SAME_ROWS;
    pager p;
    page_state state = pager_open(c, &p, t) ? compare_by_pager(c, &p, h, version) : UNPROVEN;
    pager_close(&p);
    return state;
}

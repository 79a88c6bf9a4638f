/* Decides whether a snapshot still shows its source. In any doubt, it does not. */
#include "map.h"

static uint64_t layout_of(const lease *l) {
    return gm_mix64(l->binding->layout + l->binding->stores[0]) +
           l->map->definition.options.collation;
}

static bool is_attached(const source *s) {
    return sqlite3_stricmp(s->schema, "main") && sqlite3_stricmp(s->schema, "temp");
}

/* Attaching a file again starts its data version afresh, so its identity must be the same too. */
void snapshot_check_file(lease *l) {
    const snapshot *s = l->map->snapshot;
    if (!s || is_stored(l->map) || !is_attached(lease_source(l)))
        return;
    pager p;
    if (!pager_open(&p, lease_source(l)) || !s->identity || s->identity != pager_identity(&p))
        map_drop_snapshot(l->map);
    pager_close(&p);
}

/* Whether the connection may see rows that another has written and not committed. That one's token
 * stays the same through all of its writes. */
static bool reads_uncommitted(connection *c) {
    return shares_cache(c) && sql_pragma_integer(c, "main", "read_uncommitted") != 0;
}

/* With no journal open, either nothing is written or journal_mode is OFF. Then SQLite's counters
 * show each write once its statement has ended, and a rollback moves the data version. They miss
 * only sqlite3_blob_write, which cannot change a number. */
static bool counters_suffice(const snapshot *s, const source *from) {
    return from->kind == ROWID_TABLE && from->tree.field != NO_FIELD && s->schema_version >= 0 &&
           !(snapshot_index(s)->keys.column.seen & (GM_SEEN_TEXT | GM_SEEN_BLOB)) &&
           !s->converted && !writer_is_active(from->c);
}

/* Whether the open write transaction has left the table as it was. A key on an overflow page can be
 * overwritten with no change to its leaf. */
static bool untouched(const source *from, const snapshot *s) {
    connection *c = from->c;
    pager p;
    tree t = {0};
    bool same = pager_open(&p, from) &&
                (!p.change_count || (!s->overflowed && from->tree.field != NO_FIELD &&
                                     tree_list(&t, &p, from->tree.root)));
    if (p.unjournaled)
        same = counters_suffice(s, from) && s->changes == sqlite3_total_changes64(c->db) &&
               s->schema_version == sql_pragma_integer(c, from->schema, "schema_version");
    tree_free(&t);
    pager_close(&p);
    return same;
}

void snapshot_stamp(lease *l, snapshot *s, const reader *r) {
    connection *c = l->map->c;
    const source *from = lease_source(l);
    stored_config config;
    s->layout = layout_of(l);
    s->converted = l->binding->stores[0] != source_conversion(from);
    if (is_stored(l->map)) {
        s->lasting = !from->masked && !reads_uncommitted(c) &&
                     read_config(l->map, &l->binding->config, &config);
        s->token = s->lasting ? config.token : 0;
        s->dirty = source_is_written(from);
    } else {
        s->changes = sqlite3_total_changes64(c->db);
        s->schema_version = sql_pragma_integer(c, from->schema, "schema_version");
        s->lasting = source_is_table(from) && version_is_trusted(c, from->schema) &&
                     (!source_is_written(from) || r->kind == READS_PAGES ||
                      (r->pager.unjournaled && ok(c) && counters_suffice(s, from)));
        s->version = data_version(c, from->schema);
        s->identity = is_attached(from) && r->kind == READS_PAGES ? pager_identity(&r->pager) : 0;
        s->overflowed = r->used_overflow || r->kind != READS_PAGES ||
                        (from->kind == KEYED_TABLE && s->column_count > 1);
    }
}

typedef enum verdict { STALE, CURRENT, UNKNOWN } verdict;

static verdict judge_stored(lease *l, bool thorough) {
    map *m = l->map;
    stored_config config;
    bool behind = m->patched < m->touched.column.rows;
    if (behind && !thorough)
        return UNKNOWN;
    if (!read_config(m, &l->binding->config, &config) || !token_is_known(m, config.token))
        return STALE;
    return !behind || map_patch(l) ? CURRENT : STALE;
}

static verdict judge(lease *l, snapshot *s, bool thorough) {
    const source *from = lease_source(l);
    connection *c = from->c;
    /* What a fork's parent had on the GPU is out of reach, as is what a failed GPU had. */
    if (!s->lasting || s->layout != layout_of(l) || l->binding->collation_replaced ||
        (s->reached_gpu && !gm_started(GM_GPU)))
        return STALE;
    if (is_stored(l->map))
        return judge_stored(l, thorough);
    if (data_version(c, from->schema) != s->version || !version_is_trusted(c, from->schema))
        return STALE;
    if (!source_is_written(from)) {
        s->changes = sqlite3_total_changes64(c->db);
        return CURRENT;
    }
    return !thorough ? UNKNOWN : untouched(from, s) ? CURRENT : STALE;
}

bool lease_is_current(lease *l) {
    return l->snapshot && l->snapshot == l->map->snapshot &&
           judge(l, l->snapshot, false) == CURRENT;
}

bool lease_adopt(lease *l, bool thorough) {
    map *m = l->map;
    verdict v = m->snapshot ? judge(l, m->snapshot, thorough) : UNKNOWN;
    if (v == STALE) {
        map_drop_snapshot(m);
    } else if (v == CURRENT) {
        l->snapshot = snapshot_retain(m->snapshot);
        m->rented = thorough ? 0 : m->rented;
    }
    return v == CURRENT;
}

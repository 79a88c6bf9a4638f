/*
 * Has SQLite search a table's index for a few keys, where that is quicker than reading all its
 * pages. The stage still tests every row that is found, so the search need only lose none.
 *
 * SQLite fetches rows one at a time, each after several misses of the processor's cache. So if they
 * are many it gives only their rowids, and gpumap reads the leaves that have those on all threads.
 */
#include <math.h>

#include "builds.h"
#include "cache/cache.h"
#include "costs.h"
#include "gpu/order.h"

enum { KEYS_AT_ONCE = 32 };

typedef struct key_search {
    int column; /* of the table's source */
    gm_collation collation;
    const gm_column *keys; /* on the host. They may repeat */
    double ns;             /* a guess */
} key_search;

/* ---- Offering keys ---- */

/* SQLite gives a key the column's affinity, and compares it with what is stored. That must be what
 * the map does, and no two keys may come to the same. */
static bool compares_as_stored(const column *stored, comparison by, uint64_t key_kinds) {
    return is_numeric(stored->affinity) ? by.conversion != GM_AS_TEXT && !(key_kinds & GM_SEEN_TEXT)
           : stored->affinity == AFFINITY_TEXT
               ? by.conversion != GM_AS_NUMBER && !(key_kinds & GM_SEEN_NUMBER)
               : by.conversion == GM_AS_IS;
}

/* Only a table that is read whole can become resident. So a query that is being repeated weighs its
 * search against resident columns, if SQLite is so slow at it that there is time to load those. */
static bool will_be_resident(const stage *s) {
    enum { LOADED_VALUE_NS = 30 };
    const double values = s->table_rows * s->table->column_count;
    return s->is_resident ||
           (s->x->is_warming && 1e6 * s->x->sqlite_ms > values * LOADED_VALUE_NS &&
            values * sizeof(uint64_t) <= (double)cache_limit(s->device));
}

static double scan_ns(call *c, const stage *s) {
    return scanning_ns(c->connection, s->table_rows, s->table->column_count, will_be_resident(s));
}

static double time_for_search_ns(call *c, const stage *s) {
    return scan_ns(c, s) * share_for_search(s->leaves, will_be_resident(s));
}

static int column_for_key(const stage *s, const expression *e) {
    for (; e; e = e->stands_for) {
        const attribute *has = attribute_for(s, e);
        if (has)
            return has->value && has->field.column < GM_COMPUTED ? has->field.column : -1;
    }
    return -1;
}

/* A write takes no index that SQLite's own plan might not, as one may be damaged. */
void offer_keys(call *c, stage *s, const build *b, double share) {
    enum { USUAL_ROWS_PER_KEY = 4 };
    if (!s->table || !b->few_keys || s->reading->reader || writer_is_active(c->db))
        return;
    for (int k = 0; k < b->keys.count; k++) {
        const int place = column_for_key(s, b->keys.pairs[k].outer);
        const column *stored = place < 0 ? NULL : &s->table->columns[place];
        const comparison by = b->keys.by[k];
        if (!stored || !stored->searchable[by.collation] || b->keys.pairs[k].nulls_match ||
            !compares_as_stored(stored, by, b->few_keys[k].seen))
            continue;
        const double keys = (double)b->map->distinct, rows = stored->unique[by.collation] ? keys
                                                             : share > 0
                                                                 ? fmax(keys, share * s->table_rows)
                                                                 : keys * USUAL_ROWS_PER_KEY;
        const key_search offer = {place, by.collation, &b->few_keys[k],
                                  keys * SEARCH_NS +
                                      rows * found_row_ns(s->x, s->table->column_count)};
        if (gm_prefers("a search for a few keys",
                       offer.ns < (s->search ? s->search->ns : time_for_search_ns(c, s))))
            s->search = arena_copy(c, &analysis_of(s->x)->syntax.memory, &offer, sizeof offer);
    }
}

/* ---- Searching ---- */

static sqlite3_stmt *prepare_search(call *c, const source *s, const key_search *search,
                                    bool for_rowids) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < (for_rowids ? 1 : s->column_count); i++)
        sqlite3_str_appendf(text, "%st.\"%w\"", i ? ", " : "SELECT ",
                            for_rowids ? s->base->rowid : s->columns[i].name);
    for (int i = 0; i < KEYS_AT_ONCE; i++)
        sqlite3_str_appendall(text, i ? ", (?)" : " FROM (VALUES (?)");
    char *start = finish_text(c, text);
    sqlite3_stmt *rows = sql_prepare(
        c, "%s) AS k CROSS JOIN %s WHERE t.\"%w\" = k.column1 COLLATE %s", start, s->base->from,
        s->columns[search->column].name, collation_names[search->collation]);
    sqlite3_free(start);
    return rows;
}

/* Binds the next distinct keys from a place in their order, and returns the place after those. */
static uint64_t bind_keys(call *c, sqlite3_stmt *rows, const key_search *search, gm_array order,
                          uint64_t place) {
    int bound = 0;
    sqlite3_clear_bindings(rows);
    for (; place < search->keys->rows && bound < KEYS_AT_ONCE; place++) {
        const gm_value key = gm_column_value(search->keys, gm_get(order, place));
        if (!place || gm_compare(gm_column_value(search->keys, gm_get(order, place - 1)), key,
                                 search->collation))
            bind_value(c, rows, ++bound, key);
    }
    return place;
}

/* How long a search may have taken for some share of its keys, as a multiple of a scan's time.
 * Beyond that, the rest should take longer than the scan. */
static double scans_allowed_for(double share) {
    return fmin(1.5, (0.1 + share) / fmax(1 - share, 0.1));
}

static bool search_into(call *c, const stage *s, bool for_rowids, gm_rowset *sets) {
    enum { ROWS_PER_LOOK = 256 };
    const key_search *search = s->search;
    const double started_ms = gm_now_ms(), scan_ms = scan_ns(c, s) / 1e6;
    gm_heap heap = {0};
    const gm_array order = gm_order_rows(host(c), &heap, search->keys, search->collation);
    sqlite3_stmt *rows = prepare_search(c, s->table, search, for_rowids);
    const int width = sqlite3_column_count(rows);
    bool is_few = true;
    for (uint64_t place = 0; place < search->keys->rows && is_few && not_interrupted(c);) {
        place = bind_keys(c, rows, search, order, place);
        const double end_ms =
            started_ms + scan_ms * scans_allowed_for((double)place / (double)search->keys->rows);
        while (sql_row(c, rows) &&
               (sets->column.rows % ROWS_PER_LOOK ||
                (is_few = gm_prefers("going on with a search", gm_now_ms() < end_ms))))
            for (int i = 0; i < width; i++)
                add_row(c, &sets[i], column_value(c, rows, i), (int64_t)sets[i].column.rows + 1);
    }
    sqlite3_finalize(rows);
    gm_heap_free(&heap);
    return is_few && ok(c);
}

static const loaded_rows *search_table(call *c, const stage *s, bool for_rowids) {
    const int width = for_rowids ? 1 : s->table->column_count;
    gm_rowset *sets = allocate(c, width * sizeof *sets);
    loaded_rows *rows = sets && search_into(c, s, for_rowids, sets)
                            ? new_loaded_rows(c, s->x, GM_CPU, width)
                            : NULL;
    resource *memory = rows ? new_resource(c, s->x) : NULL;
    for (int i = 0; sets && i < width; i++) {
        if (memory) {
            rows->count = sets[i].column.rows;
            set_column(rows, i, (attribute){0}, sets[i].column);
            gm_heap_adopt(&memory->heap, &sets[i].heap);
        }
        gm_rowset_free(&sets[i]);
    }
    sqlite3_free(sets);
    return memory ? rows : NULL;
}

/* ---- Reading leaves ---- */

static bool has_covering_index(const source *s) {
    for (int i = 0; i < s->base->index_count; i++)
        if (index_covers(&s->base->indexes[i], s->stored, s->column_count))
            return true;
    return false;
}

static bool may_read_leaves(const stage *s) {
    const table *t = s->table->base;
    return s->leaves && t->kind == ROWID_TABLE && t->rowid && !t->rowid_masked &&
           (is_rowid(s->table, s->search->column) ? gm_only_integers(s->search->keys->seen)
                                                  : !has_covering_index(s->table));
}

/* Each row is taken to have a leaf of its own. The larger the table, the more of a fetch misses. */
static bool are_leaves_quicker(call *c, const stage *s, double rows) {
    enum { LISTED_LEAF_NS = 12, STRAY_LEAF_NS = 400, MISSES_NS = 1000, UNCACHED_LEAVES = 50000 };
    const int width = s->table->column_count;
    const double read = fmin(rows, s->leaves),
                 fetch_ns =
                     found_row_ns(s->x, width) + MISSES_NS * fmin(1, s->leaves / UNCACHED_LEAVES),
                 ns = s->leaves * LISTED_LEAF_NS +
                      read * STRAY_LEAF_NS / useful_threads(c->connection) +
                      scanning_ns(c->connection, s->table_rows * read / s->leaves, width, false);
    return gm_prefers("the leaves of the rows that a search finds", ns < rows * fetch_ns);
}

/* NULL if the pages cannot be read after all. */
static reader *read_leaves(call *c, const stage *s, const gm_column *rowids) {
    reader *r = read_source(c, (read_request){.source = s->table,
                                              .column_count = s->table->column_count,
                                              .root = s->table->base->root,
                                              .rowids = rowids});
    if (r && !is_through_sql(r))
        return r;
    reader_close(r);
    return NULL;
}

/* NULL if they are too many. */
static const gm_column *find_rowids(call *c, const stage *s) {
    if (is_rowid(s->table, s->search->column))
        return s->search->keys;
    const loaded_rows *found = search_table(c, s, true);
    return found ? found->columns : NULL;
}

/* Does the search, which leaves `found` or `found_rowids` unless it is given up. */
static reader *begin_reading(call *c, stage *s) {
    if (may_read_leaves(s)) {
        const gm_column *rowids = find_rowids(c, s);
        reader *r = rowids && are_leaves_quicker(c, s, (double)rowids->rows)
                        ? read_leaves(c, s, rowids)
                        : NULL;
        s->found_rowids = r ? rowids : NULL;
        if (r || !rowids)
            return r;
    }
    s->found = search_table(c, s, false);
    return NULL;
}

reader *read_searched(call *c, stage *s) {
    reader *r = s->search         ? begin_reading(c, s)
                : s->found_rowids ? read_leaves(c, s, s->found_rowids)
                                  : NULL;
    s->search = NULL;
    return s->found ? read_columns(c, GM_CPU, s->found->columns, s->found->width, s->found->count)
                    : r;
}

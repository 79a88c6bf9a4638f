/* Chooses the b-tree that a page reader reads: the table's own, or an index that has the columns.
 */
#include "gpu/choice.h"
#include "page_reader.h"

/* SQLite takes about as long over one row that it finds by an index as we do over this many. */
enum { ROWS_PER_INDEXED_ROW = 256 };

/* With fewer, any way of reading a view is quick, and none is tried first. */
enum { ROWS_WORTH_A_TRIAL = 32, LEAVES_WORTH_A_TRIAL = 256 };

/* An index is read only where no page can be refused on the way, as SQL could not go on from there.
 */
static bool can_read(const page_reader *r, const table_index *index) {
    return index_covers(index, r->request.source->stored, r->width) &&
           index->root != r->pager.table->root && pager_allows_all(&r->pager);
}

/* An index that is far less to read than the table, or NULL. A write takes none, as one that was
 * damaged would have it change rows that SQLite leaves alone. */
static const table_index *smaller_index(call *c, page_reader *r) {
    const table *t = r->pager.table;
    const table_index *best = NULL;
    double most = -1;
    for (int i = 0; i < t->index_count; i++) {
        if (!can_read(r, &t->indexes[i]) || writer_is_active(c->db))
            continue;
        if (most < 0)
            most = tree_estimate(c, &r->pager, t->root).leaves / 2;
        double leaves = tree_estimate(c, &r->pager, t->indexes[i].root).leaves;
        if (leaves > 0 && gm_prefers("an index to read in place of its table", leaves < most)) {
            best = &t->indexes[i];
            most = leaves;
        }
    }
    return best;
}

/* The root of the last b-tree that SQLite opens for a SELECT, which is any index. `is_followed`
 * says whether it only goes forwards through that, and does not fetch rows or merge the arms of an
 * OR. */
static uint32_t last_root_of(call *c, const char *select, bool *is_followed) {
    sqlite3_stmt *program = sql_prepare(c, "EXPLAIN %s", select);
    uint32_t root = 0;
    int trees = 0;
    bool forwards = true;
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        if (opcode_is(opcode, " OpenRead ReopenIdx ")) {
            root = (uint32_t)sqlite3_column_int64(program, EXPLAIN_P2);
            trees++;
        }
        forwards &= !opcode_is(opcode, " Last Prev SeekLT SeekLE Gosub ");
    }
    sqlite3_finalize(program);
    *is_followed = trees == 1 && forwards;
    return root;
}

static uint32_t root_that_sql_follows(call *c, const char *select) {
    bool is_followed;
    const uint32_t root = last_root_of(c, select, &is_followed);
    return is_followed ? root : 0;
}

uint32_t root_in_sql_order(call *c, const source *s) {
    char *select = select_text(c, s->table, s->columns, s->column_count, NULL);
    uint32_t root = root_that_sql_follows(c, select);
    sqlite3_free(select);
    return root;
}

/* Whether an index leads SQLite to a view's rows, and they are so few that it beats the pages. */
static bool sql_is_quicker(call *c, page_reader *r, const char *select) {
    enum { DETAIL = 3 };
    const table *t = r->pager.table;
    int64_t few = (int64_t)tree_estimate(c, &r->pager, t->root).rows / ROWS_PER_INDEXED_ROW;
    if (!gm_prefers("a trial of SQL for a view", few >= ROWS_WORTH_A_TRIAL))
        return false;
    sqlite3_stmt *plan = sql_prepare(c, "EXPLAIN QUERY PLAN %s", select);
    const char *loop = sql_row(c, plan) ? sql_text(c, plan, DETAIL) : "";
    const bool searches = *loop && sqlite3_strglob("SCAN *", loop) != 0,
               uses_index = !*loop || strstr(loop, " USING ");
    sqlite3_finalize(plan);
    if (!searches && !uses_index)
        return false;
    /* A partial index is scanned, but is not among the table's. */
    uint32_t root = searches ? 0 : last_root_of(c, select, &(bool){false});
    return root != t->root && !index_at(t, root) &&
           gm_prefers("SQL for a view whose rows an index finds",
                      sql_integer(c, "SELECT count(*) FROM (%s LIMIT %lld)", select, few) < few);
}

/* The index to read for a view, or NULL for the table. It refuses if SQL would be better. */
static const table_index *index_for_view(call *c, page_reader *r) {
    const source *s = r->request.source;
    const table *t = s->base;
    const table_index *index = NULL;
    char *select = select_text(c, s->table, s->columns, s->column_count, NULL);
    if (has_conditions(s) && !r->request.is_search_slow && sql_is_quicker(c, r, select)) {
        pager_refuse(&r->pager, "an index of the table finds the view's few rows sooner");
    } else if (r->request.order == ANY_ORDER) {
        index = smaller_index(c, r);
    } else if (r->request.order == SQL_ORDER) {
        uint32_t root = root_that_sql_follows(c, select);
        index = root == t->root ? NULL : index_at(t, root);
        if (root != t->root && !(index && can_read(r, index)))
            pager_refuse(&r->pager,
                         "a view's rows are numbered in SQLite's order, which here is not "
                         "the table's; put NOT INDEXED after the table's name in the view");
    }
    sqlite3_free(select);
    return index;
}

/* Whether the first leaf's rows need SQLite's help. Then all are likely to, and SQLite is quicker
 * alone, as it converts and fetches nothing for the rows that a condition has turned away. */
static bool first_leaf_needs_sqlite(call *c, page_reader *r) {
    gm_field *outputs = allocate(c, (r->width + GM_MAX_COMPUTED) * sizeof *outputs);
    for (int i = 0; outputs && i < r->width; i++) {
        if (r->places[i].default_row == GM_DEFAULT_UNKNOWN) {
            sqlite3_free(outputs);
            return false; /* that help is needed only once */
        }
        outputs[i].column = i;
    }
    gm_pipeline pipeline;
    pipeline_begin(&pipeline, &r->base, GM_CPU);
    pipeline.output_count = r->width;
    for (uint32_t i = 0; outputs && i < pipeline.operations.count; i++) {
        gm_operation *op = &pipeline.operations.each[i];
        op->keeps = false;
        if (op->code == GM_OP_apply_affinity && op->number && op->flags != GM_WHOLE_AS_REAL &&
            pipeline.output_count - r->width < GM_MAX_COMPUTED)
            outputs[pipeline.output_count++].column = GM_COMPUTED + i;
    }
    pipeline.sink = GM_ROWS;
    pipeline.outputs = outputs;
    gm_page_list list = pages_of(r);
    list.entries = 1;
    list.overflow = (gm_overflow_pages){0};
    gm_partial partial = {0};
    if (ok(c))
        gm_run_pages(&c->engine, &pipeline, &list, 0, &partial, 1, UINT64_MAX);
    gm_heap_free(&partial.heap);
    sqlite3_free(outputs);
    return gm_needs_sqlite(&partial);
}

static const table_index *choose_index(call *c, page_reader *r) {
    const source *s = r->request.source;
    if (r->request.root)
        return r->request.root == s->base->root ? NULL : index_at(s->base, r->request.root);
    return s->base != s->table             ? index_for_view(c, r)
           : r->request.order == ANY_ORDER ? smaller_index(c, r)
                                           : NULL;
}

/* Lists the tree, less the rows that are resident or are to be left out. */
static bool list_unread(call *c, page_reader *r, bool has_rowids) {
    const tree_pages *earlier = r->resident ? r->resident->version.pages : r->request.after;
    const uint64_t sample = r->request.sample_rows;
    if (sample ? !tree_list_sample(c, &r->tree, &r->pager, r->base.root, sample)
               : !tree_list(c, &r->tree, &r->pager, r->base.root))
        return false;
    if (r->tree.has_rowids != has_rowids || (earlier && earlier->entry_count > r->tree.entry_count))
        return fail_for_page(&c->engine, r->base.root);
    if (r->request.rowids)
        tree_keep_leaves_of(c, &r->tree, r->request.rowids);
    if (r->request.wants_page_version || (r->request.keeper && !r->resident))
        r->pages = tree_pages_of(c, &r->tree, earlier);
    if (earlier) {
        tree_skip(&r->tree, earlier->entry_count - 1, earlier->last_cells);
        r->records = earlier->last_cells;
        r->rowid = earlier->last_rowid;
    }
    if (r->request.wants_page_version)
        tree_pages_take_digests(c, r->pages, &r->tree, earlier);
    return ok(c);
}

bool choose_tree(call *c, page_reader *r) {
    const source *s = r->request.source;
    const table *t = s->base;
    const table_index *index = choose_index(c, r);
    column_keeper *keeper = r->request.keeper;
    if (r->pager.refusal)
        return false;
    r->base.root = index ? index->root : t->root;
    if (keeper && (r->resident = keeper->find(c, keeper, r->base.root)) &&
        !r->resident->version.edge_changed)
        return true;
    if (!list_unread(c, r, t->kind == ROWID_TABLE && !index))
        return false;
    r->knew_default = allocate(c, r->width);
    r->places = allocate(c, r->width * sizeof *r->places);
    for (int i = 0; r->places && i < r->width; i++) {
        const column *col = &s->stored[i];
        r->places[i] =
            (gm_place){.position = (int16_t)(index ? position_in_index(index, col) : col->position),
                       .default_row = (int16_t)(index              ? GM_NO_DEFAULT
                                                : col->has_default ? GM_DEFAULT_UNKNOWN
                                                                   : GM_DEFAULT_IS_NULL)};
    }
    if (r->places && has_conditions(s) && !r->request.root && !r->resident && ok(c) &&
        gm_prefers("a trial of a view's first leaf", r->tree.entry_count >= LEAVES_WORTH_A_TRIAL) &&
        gm_prefers("SQL for a view whose rows need its help", first_leaf_needs_sqlite(c, r)))
        return pager_refuse(&r->pager,
                            "the view's rows are too long for their pages, or its conditions "
                            "convert between text and reals; declare the columns' types");
    return ok(c);
}

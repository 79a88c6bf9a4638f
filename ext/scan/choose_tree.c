/* Chooses the b-tree that a page reader reads: the table's own, or an index that has the columns.
 */
#include "page_reader.h"

/* SQLite takes about as long over one row that it finds by an index as we do over this many. */
enum { ROWS_PER_INDEXED_ROW = 256 };

/* To learn whether SQL would be quicker, this share of the time for the pages is spent on it. */
enum { TRIAL_SHARE = 16 };

/* An index is read only where no page can be refused on the way, as SQL could not go on from there.
 */
static bool can_read(const page_reader *r, const table_index *index) {
    for (int i = 0; i < r->width; i++)
        if (position_in_index(index, &r->request.source->stored[i]) == NO_POSITION)
            return false;
    return index->root != r->pager.table->root && pager_allows_all(&r->pager);
}

/* An index that is far less to read than the table, or NULL. */
static const table_index *smaller_index(call *c, page_reader *r) {
    const table *t = r->pager.table;
    const table_index *best = NULL;
    double most = -1;
    for (int i = 0; i < t->index_count; i++) {
        if (!can_read(r, &t->indexes[i]))
            continue;
        if (most < 0)
            most = tree_estimate(c, &r->pager, t->root).leaves / 2;
        double leaves = tree_estimate(c, &r->pager, t->indexes[i].root).leaves;
        if (leaves > 0 && leaves < most) {
            best = &t->indexes[i];
            most = leaves;
        }
    }
    return best;
}

/* The root of the one b-tree that SQLite would go forwards through to read a view; 0 if it would do
 * anything else, such as follow an index to the table or merge the arms of an OR. */
static uint32_t root_that_sql_follows(call *c, const source *s) {
    sqlite3_stmt *program =
        sql_prepare(c, "EXPLAIN SELECT t.\"%w\" FROM %s", s->columns->name, s->table->from);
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
    return trees == 1 && forwards ? root : 0;
}

/* The index in whose order SQLite gives a view's rows, or NULL for the table's own. It refuses if
 * that order cannot be had from pages. */
static const table_index *index_that_sql_follows(call *c, page_reader *r) {
    const table *t = r->pager.table;
    uint32_t root = root_that_sql_follows(c, r->request.source);
    for (int i = 0; i < t->index_count; i++)
        if (t->indexes[i].root == root && can_read(r, &t->indexes[i]))
            return &t->indexes[i];
    if (root != t->root)
        pager_refuse(&r->pager,
                     "probe_rowid counts a view's rows in SQLite's order, which here is not "
                     "the table's; put NOT INDEXED after the table's name in the view");
    return NULL;
}

/* Whether an index leads SQLite to a view's rows, and they are so few that it beats the pages. */
static bool sql_is_quicker(call *c, page_reader *r) {
    enum { DETAIL = 3 };
    const table *view = r->request.source->table;
    int64_t few = (int64_t)tree_estimate(c, &r->pager, r->pager.table->root).rows /
                  ROWS_PER_INDEXED_ROW / TRIAL_SHARE;
    sqlite3_stmt *plan =
        few > 1 ? sql_prepare(c, "EXPLAIN QUERY PLAN SELECT 1 FROM %s", view->from) : NULL;
    bool searches = sql_row(c, plan) && sqlite3_strglob("SCAN *", sql_text(c, plan, DETAIL)) != 0;
    sqlite3_finalize(plan);
    return searches && sql_integer(c, "SELECT count(*) FROM (SELECT 1 FROM %s LIMIT %lld)",
                                   view->from, few) < few;
}

bool choose_tree(call *c, page_reader *r) {
    const source *s = r->request.source;
    const table *t = s->base;
    if (s->filter && sql_is_quicker(c, r))
        return pager_refuse(&r->pager, "an index of the table finds the view's few rows sooner");
    const table_index *index = r->request.order == ANY_ORDER ? smaller_index(c, r)
                               : r->request.order == SQL_ORDER && t != s->table
                                   ? index_that_sql_follows(c, r)
                                   : NULL;
    uint32_t root = index ? index->root : t->root;
    if (r->pager.refusal || !tree_list(c, &r->tree, &r->pager, root))
        return false;
    if (r->tree.has_rowids != (t->kind == ROWID_TABLE && !index))
        return fail_for_page(&c->engine, root);
    r->places = allocate(c, r->width * sizeof *r->places);
    for (int i = 0; r->places && i < r->width; i++) {
        const column *col = &s->stored[i];
        r->places[i] = (gm_place){
            .position = (int16_t)(index ? position_in_index(index, col) : col->position),
            .default_row = col->has_default && !index ? GM_DEFAULT_UNKNOWN : GM_DEFAULT_IS_NULL};
    }
    return ok(c);
}

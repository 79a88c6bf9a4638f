/* Loads the rows of the views, common tables and subqueries in a FROM that are not merged. */
#include "inputs.h"
#include "select.h"

/* The rows of a common table, for any other part of the query that reads it. */
typedef struct common_rows {
    struct common_rows *next;
    const query *query;
    loaded_rows rows;
    bool was_ordered, is_in_order;
} common_rows;

/* They are the caller's to give attributes to. SQLite, too, makes a common table just once only if
 * it materializes that. */
static loaded_rows *load_input(call *c, execution *x, const bound_input *in, bool in_order,
                               bool *is_in_order) {
    const select_request request = {.role = IN_FROM,
                                    .order = in_order ? ORDER_IF_KNOWN : ORDER_IS_HIDDEN};
    const plan_line *made = in->item->query || in->view ? NULL : line_that_makes(x->plan, in);
    common_rows *kept = x->common_tables;
    while (kept && (kept->query != in->block->query || kept->was_ordered < in_order))
        kept = kept->next;
    if (!kept) {
        loaded_rows *rows = load_query(c, x, in->block, request, is_in_order);
        move_rows(c, x, rows, x->device);
        if (!made || !line_says(made, "MATERIALIZE *") ||
            !(kept = execution_allocate(c, x, sizeof *kept)))
            return rows;
        rows->memory->is_shared = true;
        *kept = (common_rows){x->common_tables, in->block->query, *rows, in_order, *is_in_order};
        x->common_tables = kept;
    }
    loaded_rows *rows = new_loaded_rows(c, x, kept->rows.device, kept->rows.width);
    if (rows) {
        rows->count = kept->rows.count;
        memcpy(rows->columns, kept->rows.columns, rows->width * sizeof *rows->columns);
    }
    *is_in_order = kept->is_in_order;
    return rows;
}

void load_vertex(call *c, execution *x, block_plan *p, const vertex *v, bool in_order) {
    vertex_rows *rows = rows_of(p, v);
    const bound_input *in = v->input;
    rows->is_in_order = true;
    loaded_rows *loaded = rows->loaded = in->is_sqlites
                                             ? load_sqlites_input(c, x, v)
                                             : load_input(c, x, in, in_order, &rows->is_in_order);
    if (!loaded)
        return;
    if (loaded->width != in->column_count)
        fail(c, "the schema has changed");
    for (int i = 0; i < in->column_count && ok(c); i++) {
        loaded->attributes[i] = (attribute){0};
        for (int k = 0; k < v->columns.count; k++)
            if (!sqlite3_stricmp(v->columns.each[k]->column, in->column_names[i]))
                loaded->attributes[i].value = v->columns.each[k];
        if (loaded->attributes[i].value && !has_sure_type(c, p, v, i))
            fail(c, "the type of a subquery's column %s depends on SQLite's plan",
                 in->column_names[i]);
    }
    rows->count = (double)loaded->count;
}

/* Puts the rows of an EXCEPT or an INTERSECT in the order that SQLite gives them. */
#include "fragment_rows.h"

#include "gpu/order.h"

static gm_collation collation_at(const fragment_rows *r, int k) {
    return r->outer->lookups->comparisons[k].collation;
}

/* Rows that are equal in column k keep their order. */
static void sort_by(call *c, fragment_rows *r, int k) {
    gm_heap heap = {0};
    const gm_column *values = &r->sets[k].column;
    gm_selection sorted = {.count = values->rows,
                           .order = gm_order_rows(host(c), &heap, values, collation_at(r, k))};
    keep_only(c, r, sorted);
    gm_heap_free(&heap);
}

static bool equals_row_before(const fragment_rows *r, int k, uint64_t row) {
    const gm_column *values = &r->sets[k].column;
    return !gm_compare(gm_column_value(values, row - 1), gm_column_value(values, row),
                       collation_at(r, k));
}

static bool first_column_repeats(const fragment_rows *r) {
    for (uint64_t row = 1; row < r->sets->column.rows; row++)
        if (equals_row_before(r, 0, row))
            return true;
    return false;
}

/* For a row that equals the one before: whether it is written otherwise, as 1.0 is from 1. */
static bool differs_in_form(const fragment_rows *r, uint64_t row) {
    for (int k = 0; k < r->set_count; k++) {
        const gm_value a = gm_column_value(&r->sets[k].column, row - 1);
        const gm_value b = gm_column_value(&r->sets[k].column, row);
        if (!gm_are_identical(a, b))
            return true;
    }
    return false;
}

/* The rows are sorted by every column. */
static void drop_repeats(call *c, fragment_rows *r) {
    enum { ROWS_PER_POLL = 1 << 16 };
    const uint64_t rows = r->sets->column.rows;
    gm_heap heap = {0};
    gm_selection firsts = {.picks = gm_allocate_array(host(c), &heap, rows, true)};
    for (uint64_t row = 0; row < rows && (row % ROWS_PER_POLL ? ok(c) : not_interrupted(c));
         row++) {
        int same = 0;
        while (row && same < r->set_count && equals_row_before(r, same, row))
            same++;
        if (same < r->set_count)
            gm_set(firsts.picks, firsts.count++, row);
        else if (differs_in_form(r, row))
            fail(c, "two rows are equal but not the same, and SQLite must choose which to keep");
    }
    keep_only(c, r, firsts);
    gm_heap_free(&heap);
}

void give_set_operation(call *c, fragment_rows *r) {
    /* Even if SQLite is still to put them in a b-tree, that is many times quicker in order. */
    sort_by(c, r, 0);
    if (ok(c) && r->fragment->terms.is_whole_answer && first_column_repeats(r)) {
        for (int k = r->set_count - 1; k >= 0 && r->set_count > 1 && ok(c); k--)
            sort_by(c, r, k);
        drop_repeats(c, r);
    }
    give_sets(c, r, r->sets->column.rows);
}

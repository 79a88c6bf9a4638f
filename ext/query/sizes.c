/* Finds whether all the tables in part of a statement are small, by counting their first rows. */
#include "analysis.h"

typedef struct size_search {
    call *c;
    int64_t most_rows;        /* with 0, any real table is small */
    double pairs, most_pairs; /* of rows, that loops over the tables so far could make */
} size_search;

static bool is_large(size_search *s, const query *q);

static bool has_large_subquery(const node *n, void *search) {
    return n->kind == NODE_IN_TABLE || is_opaque(n) || (n->query && is_large(search, n->query));
}

/* Counting a view's rows could take any time. */
static bool is_large_table(size_search *s, const query *q, const from_item *item) {
    if (!is_schema_table(s->c, q, item))
        return true;
    if (!s->most_rows)
        return false;
    /* SQLite passes over rows for an OFFSET sooner than it counts them. */
    if (sql_integer(s->c, "SELECT 1 FROM %.*s LIMIT 1 OFFSET %lld", item->table.size,
                    item->table.text, s->most_rows - 1))
        return true;
    int64_t rows =
        sql_integer(s->c, "SELECT count(*) FROM %.*s", item->table.size, item->table.text);
    s->pairs *= (double)gm_max(rows, 1);
    return s->pairs > s->most_pairs || !ok(s->c);
}

static bool is_large(size_search *s, const query *q) {
    for (const arm *of = q->arms; of; of = of->next) {
        for (const from_item *item = of->from; item; item = item->next)
            if (is_large_table(s, q, item) || any_node(item->on, has_large_subquery, s))
                return true;
        for (const result_column *col = of->columns; col; col = col->next)
            if (any_node(col->value, has_large_subquery, s))
                return true;
        if (any_node(of->where, has_large_subquery, s) ||
            any_node(of->having, has_large_subquery, s))
            return true;
    }
    return false;
}

bool may_read_table(call *c, const query *q, token name) {
    return mentions(q->text, name) || is_large(&(size_search){.c = c}, q);
}

bool is_tiny_query(call *c, const query *q) {
    return !is_large(&(size_search){.c = c, .most_rows = 200, .pairs = 1, .most_pairs = 20000}, q);
}

bool has_only_small_subqueries(call *c, const node *n, int rows) {
    return !any_node(n, has_large_subquery,
                     &(size_search){.c = c, .most_rows = rows, .pairs = 1, .most_pairs = rows});
}

/* Has SQLite work out the constants of an expression. See lower.h. */
#include "gpu/order.h"
#include "lower.h"

bool is_constant(const expression *e) {
    return !(e->has & ~(HAS_CALL | HAS_JSON | HAS_QUOTED_STRING)) && !is_kind(e, NODE_ROW);
}

static gm_value kept(call *c, lowering *l, gm_value value) {
    if (gm_has_bytes(value.kind))
        value.bytes = arena_copy(c, l->memory, value.bytes, value.size);
    return ok(c) ? value : gm_null();
}

/* The commonest need no statement: short integers, and strings with no quotation mark. */
static bool read_literal(const node *n, gm_value *value) {
    enum { MOST_DIGITS = 18 };
    const span text = n->text;
    if (n->kind != NODE_LITERAL)
        return false;
    if (*text.text == '\'') {
        *value = gm_bytes_value(GM_TEXT, text.text + 1, text.size - 2);
        return !memchr(value->bytes, '\'', value->size);
    }
    *value = gm_integer(strtoll(text.text, NULL, 10));
    return text.size <= MOST_DIGITS && strspn(text.text, "0123456789") == (size_t)text.size;
}

/* Adds the values of a constant, or of all in its list from there on, to a rowset. An error in one
 * is SQLite's to report, if it ever comes to that part of the statement. */
static void add_values(call *c, lowering *l, const expression *first, bool is_list,
                       gm_conversion conversion, gm_rowset *values) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (const expression *e = first; e; e = is_list ? e->next : NULL) {
        gm_value value;
        l->may_go_stale |= (e->has & HAS_CALL) != 0;
        if (e->value || read_literal(e->node, &value))
            add_row(c, values, convert(c, &l->converter, e->value ? *e->value : value, conversion),
                    0);
        else
            sqlite3_str_appendf(text, "%s(%.*s)", sqlite3_str_length(text) ? ", " : "VALUES ",
                                e->node->text.size, e->node->text.text);
    }
    if (!sqlite3_str_length(text) && !sqlite3_str_errcode(text)) {
        sqlite3_free(sqlite3_str_finish(text));
        return;
    }
    char *sql = finish_text(c, text);
    sqlite3_stmt *rows = sql_prepare(c, "%s", sql);
    while (sql_row(c, rows))
        add_row(c, values, convert(c, &l->converter, column_value(c, rows, 0), conversion), 0);
    sqlite3_finalize(rows);
    sqlite3_free(sql);
    if (!ok(c) && forget_rejection(c))
        decline(l, first);
}

void give_value(call *c, analysis *a, const expression *e, gm_value value) {
    value = kept(c, &(lowering){.memory = &a->syntax.memory}, value);
    ((expression *)e)->value = arena_copy(c, &a->syntax.memory, &value, sizeof value);
}

const gm_value *evaluate(call *c, lowering *l, const expression *e, gm_conversion conversion) {
    gm_rowset values = {0};
    add_values(c, l, e, false, conversion, &values);
    const gm_value value =
        values.column.rows ? kept(c, l, gm_column_value(&values.column, 0)) : gm_null();
    const gm_value *copy = arena_copy(c, l->memory, &value, sizeof value);
    gm_rowset_free(&values);
    return copy ? copy : &gm_null_constant;
}

const gm_value *evaluate_list(call *c, lowering *l, const expression *first,
                              gm_conversion conversion, gm_collation collation, uint32_t *count) {
    gm_rowset values = {0};
    gm_heap heap = {0};
    add_values(c, l, first, true, conversion, &values);
    const gm_array order = gm_order_rows(host(c), &heap, &values.column, collation);
    gm_value *list = arena_allocate(c, l->memory, values.column.rows * sizeof *list);
    for (*count = 0; *count < values.column.rows && ok(c); ++*count)
        list[*count] = kept(c, l, gm_column_value(&values.column, gm_get(order, *count)));
    gm_heap_free(&heap);
    gm_rowset_free(&values);
    return list;
}

gm_operand add_constant(call *c, lowering *l, gm_value value) {
    const gm_value *copy = arena_copy(c, l->memory, &value, sizeof value);
    return copy ? gm_add_constant(l->operations, copy) : 0;
}

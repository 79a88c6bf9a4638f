/*
 * Turns a WHERE clause into a plan's conditions, with SQLite's rules for affinity and collation
 * (https://www.sqlite.org/datatype3.html).
 *
 * A condition says where a row goes next, so they are made last first: each is then made after
 * those that it leads to. Until filter_finish turns them round, a target is 0 for a row that has
 * passed, GM_SKIP, or one more than the number of a condition.
 */
#include "gpu/order.h"
#include "scope.h"

/* One field and one condition are left for the plan's membership. */
enum { MOST_FIELDS = GM_MAX_FIELDS - 1, MOST_CONDITIONS = GM_MAX_CONDITIONS - 1 };

/* Where a row goes for each of SQL's answers. */
typedef struct targets {
    uint8_t if_true, if_false, if_null;
} targets;

static targets negated_if(bool negated, targets to) {
    return negated
               ? (targets){.if_true = to.if_false, .if_false = to.if_true, .if_null = to.if_null}
               : to;
}

/* The target that leads to the last condition made. */
static uint8_t last_made(const scope *s) {
    return (uint8_t)s->resolver->source->filter->condition_count;
}

/* It adds nothing once a part has been declined, so the steps before it need not each be checked.
 */
static bool emit(call *c, const scope *s, const node *n, gm_condition condition, targets to) {
    filter *f = s->resolver->source->filter;
    if (!ok(c) || s->resolver->declined || f->condition_count == MOST_CONDITIONS)
        return decline(c, s->resolver, n->text);
    condition.if_true = to.if_true;
    condition.if_false = to.if_false;
    condition.if_null = to.if_null;
    f->conditions[f->condition_count++] = condition;
    return true;
}

/* ---- Operands ---- */

/* One side of a comparison: a stored column, or a constant. */
typedef struct operand {
    const node *constant; /* NULL for a column */
    int column;
    affinity affinity;
    const node *collate;        /* its outermost NODE_COLLATE, if any */
    const node *column_collate; /* likewise in the view that the column is from */
} operand;

/* SQLite looks for a COLLATE anywhere inside an operand. */
static bool has_collate(const node *n) {
    return has_kind(n, NODE_COLLATE);
}

static affinity affinity_of_cast(call *c, const node *cast) {
    const char *cursor = cast->words.text;
    token first = next_token(&cursor);
    /* SQLite keeps only the first word of a type that starts with a quotation. */
    char *type = first.kind == TOKEN_QUOTED ? token_text(c, first)
                                            : format(c, "%.*s", cast->words.size, cast->words.text);
    affinity a = affinity_of_type(type);
    sqlite3_free(type);
    return a;
}

static bool read_operand(call *c, const scope *s, const node *whole, operand *out) {
    resolver *r = s->resolver;
    const node *n = whole;
    bool has_plus = false;
    *out = (operand){0};
    for (; n->kind == NODE_COLLATE || n->kind == NODE_PLUS; n = n->operands[0]) {
        has_plus |= n->kind == NODE_PLUS;
        out->collate = out->collate || n->kind != NODE_COLLATE ? out->collate : n;
    }
    const visible_column *visible = n->kind == NODE_NAME ? find_column(c, s, n) : NULL;
    if (visible && visible->base_column != COMPUTED_COLUMN) {
        if ((out->column = stored_column(c, r, visible->base_column, true)) < 0)
            return false;
        out->affinity = r->source->stored[out->column].affinity;
        out->column_collate = visible->collate;
    } else if (is_constant(c, s, n) && !has_collate(n)) {
        out->constant = n;
        out->affinity = n->kind == NODE_CAST ? affinity_of_cast(c, n) : AFFINITY_NONE;
    } else {
        return decline(c, r, whole->text);
    }
    out->affinity = has_plus ? AFFINITY_NONE : out->affinity;
    return ok(c);
}

/* The plan's field for a column operand, which is added if need be. */
static uint8_t field_for(call *c, const scope *s, const node *n, const operand *of,
                         gm_conversion conversion) {
    filter *f = s->resolver->source->filter;
    bool is_real = s->resolver->source->stored[of->column].affinity == AFFINITY_REAL;
    for (uint32_t i = 0; i < f->field_count; i++)
        if (f->fields[i].column == of->column && f->fields[i].as_used == conversion)
            return (uint8_t)i;
    if (f->field_count == MOST_FIELDS)
        return decline(c, s->resolver, n->text);
    f->fields[f->field_count] = (gm_field){
        .column = of->column, .as_stored = is_real ? GM_AS_REAL : GM_AS_IS, .as_used = conversion};
    return (uint8_t)f->field_count++;
}

/* A COLLATE on the left, else one on the right, else the collation of the first column. */
static uint8_t collation_for(call *c, const scope *s, const node *n, const operand *left,
                             const operand *right) {
    const operand *first = left->constant ? right : left;
    const node *collate = left->collate    ? left->collate
                          : right->collate ? right->collate
                                           : first->column_collate;
    char *name = collate ? token_text(c, collate->name)
                         : format(c, "%s", s->resolver->source->stored[first->column].collation);
    int collation = name ? builtin_collation(c, name) : -1;
    sqlite3_free(name);
    return collation < 0 ? decline(c, s->resolver, n->text) : (uint8_t)collation;
}

/* ---- Tests ---- */

/* A rowid has no collation, so the other column's applies, unless SQLite keeps the view apart. And
 * some versions turn an empty IN into TRUE or FALSE, which gives IS another meaning. */
static bool is_read_two_ways(const scope *s, const node *n, const operand *left,
                             const operand *right) {
    if (right->constant)
        return n->kind == NODE_IS && right->constant->kind == NODE_IN;
    return !left->constant && left->affinity == AFFINITY_NONE &&
           s->resolver->source->stored[left->column].position == GM_ROWID_POSITION;
}

/* Compares two operands of `n`, by GM_COMPARE or GM_IS. */
static bool add_comparison(call *c, const scope *s, const node *n, const node *right_node,
                           gm_condition condition, targets to) {
    gm_rowset *constants = &s->resolver->source->filter->constants;
    operand left, right;
    if (!read_operand(c, s, n->operands[0], &left) || !read_operand(c, s, right_node, &right))
        return false;
    if ((left.constant && right.constant) || is_read_two_ways(s, n, &left, &right))
        return decline(c, s->resolver, n->text);
    gm_conversion conversion = comparison_conversion(left.affinity, right.affinity);
    condition.collation = collation_for(c, s, n, &left, &right);
    if (left.constant) {
        operand was_left = left;
        left = right;
        right = was_left;
        condition.flags = (condition.flags & GM_EQUAL) |
                          (condition.flags & GM_LESS ? GM_GREATER : 0) |
                          (condition.flags & GM_GREATER ? GM_LESS : 0);
    }
    condition.field = field_for(c, s, n, &left, conversion);
    condition.other_field = right.constant ? GM_NO_FIELD : field_for(c, s, n, &right, conversion);
    condition.first = (uint32_t)constants->column.rows;
    if (right.constant)
        evaluate(c, s->resolver, right.constant, false, conversion, constants);
    return emit(c, s, n, condition, to);
}

/* A condition whose answer is the same for every row. */
static bool add_constant(call *c, const scope *s, const node *n, targets to) {
    gm_rowset value = {0};
    if (evaluate(c, s->resolver, n, false, GM_AS_TRUTH, &value)) {
        gm_value truth = gm_column_value(&value.column, 0);
        to.if_true = truth.kind == GM_NULL                                        ? to.if_null
                     : gm_compare(truth, gm_word_value(GM_INTEGER, 0), GM_BINARY) ? to.if_true
                                                                                  : to.if_false;
    }
    gm_rowset_free(&value);
    return emit(c, s, n, (gm_condition){.test = GM_ALWAYS}, to);
}

/* A column by itself is true if it is a number other than 0. */
static bool add_truth(call *c, const scope *s, const node *n, targets to) {
    gm_rowset *constants = &s->resolver->source->filter->constants;
    operand tested;
    if (!read_operand(c, s, n, &tested) || tested.constant)
        return decline(c, s->resolver, n->text);
    gm_condition condition = {.test = GM_COMPARE,
                              .flags = GM_LESS | GM_GREATER,
                              .field = field_for(c, s, n, &tested, GM_AS_TRUTH),
                              .other_field = GM_NO_FIELD,
                              .first = (uint32_t)constants->column.rows};
    add_row(c, constants, gm_word_value(GM_INTEGER, 0), 0);
    return emit(c, s, n, condition, to);
}

/* The items of a list have no affinity or collation of their own. */
static bool add_list(call *c, const scope *s, const node *n, targets to) {
    gm_rowset *constants = &s->resolver->source->filter->constants, items = {0};
    operand tested;
    if (!read_operand(c, s, n->operands[0], &tested) || tested.constant)
        return decline(c, s->resolver, n->text);
    for (const node *item = n->list; item; item = item->next)
        if (!is_constant(c, s, item) || has_collate(item))
            return decline(c, s->resolver, item->text);
    if (!n->list)
        return emit(c, s, n, (gm_condition){.test = GM_ALWAYS}, negated_if(true, to));
    gm_conversion conversion = probe_conversion(tested.affinity, AFFINITY_NONE);
    gm_condition condition = {.test = GM_IN_LIST,
                              .collation = collation_for(c, s, n, &tested, &tested),
                              .field = field_for(c, s, n, &tested, conversion),
                              .first = (uint32_t)constants->column.rows};
    gm_heap heap = {0};
    evaluate(c, s->resolver, n->list, true, conversion, &items);
    gm_array order = gm_order_rows(host(c), &heap, &items.column, condition.collation);
    for (uint64_t i = 0; i < items.column.rows && ok(c); i++) {
        gm_value item = gm_column_value(&items.column, gm_get(order, i));
        if (item.kind == GM_NULL)
            to.if_false = to.if_null;
        else
            condition.count += add_row(c, constants, item, 0);
    }
    gm_heap_free(&heap);
    gm_rowset_free(&items);
    return emit(c, s, n, condition, to);
}

/* Writes the characters that a pattern starts with to `prefix`, and says whether only wildcards for
 * any ending follow. `escape` is 0 if there is none. */
static bool read_prefix(gm_value pattern, bool is_like, uint8_t escape, gm_value *prefix,
                        uint8_t *room, uint8_t *flags) {
    const uint8_t *p = pattern.bytes, *end = p + gm_collated_size(pattern, GM_NOCASE);
    *prefix = gm_bytes_value(GM_TEXT, room, 0);
    for (; p < end && (*p == escape || !strchr(is_like ? "%_" : "*?[", *p)); p++) {
        if (*p == escape && (++p == end || *p >= 0x80))
            return false;
        room[prefix->size++] = *p;
    }
    for (; p < end && *p == (is_like ? '%' : '*'); p++)
        *flags |= GM_ANY_ENDING;
    return p == end;
}

/* Whether a pattern and any ESCAPE are ones that read_prefix knows, and SQLite would not refuse. */
static bool is_plain_pattern(call *c, const gm_column *values, bool is_like) {
    gm_value pattern = gm_column_value(values, 0),
             escape = gm_column_value(values, values->rows - 1);
    return pattern.kind == GM_TEXT &&
           pattern.size <= (uint32_t)sqlite3_limit(c->db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, -1) &&
           (values->rows == 1 || (is_like && escape.kind == GM_TEXT && escape.size == 1 &&
                                  *escape.bytes < 0x80 && !strchr("%_", *escape.bytes)));
}

static bool add_pattern(call *c, const scope *s, const node *n, targets to) {
    resolver *r = s->resolver;
    gm_rowset *constants = &r->source->filter->constants, values = {0};
    bool is_like = n->kind == NODE_LIKE;
    const char *function = is_like ? "like" : "glob";
    operand tested;
    if (!read_operand(c, s, n->operands[0], &tested) || tested.constant ||
        !is_builtin_function(c, r, function))
        return decline(c, r, n->text);
    bool known = n->operands[1];
    for (int i = 1; i <= 2 && n->operands[i]; i++)
        known = known && is_constant(c, s, n->operands[i]) &&
                evaluate(c, r, n->operands[i], false, GM_AS_TEXT, &values);
    gm_condition condition = {.test = GM_PREFIX,
                              .flags = is_like ? GM_FOLDS_CASE : 0,
                              .field = field_for(c, s, n, &tested, GM_FOR_LIKE),
                              .other_field = GM_NO_FIELD,
                              .first = (uint32_t)constants->column.rows};
    /* Some builds of SQLite match no blob. */
    if (sql_integer(c, "SELECT x'61' %s 'a'", function))
        condition.flags |= GM_MATCHES_BLOBS;
    known = known && values.column.words && is_plain_pattern(c, &values.column, is_like);
    gm_value pattern = known ? gm_column_value(&values.column, 0) : (gm_value){0}, prefix;
    uint8_t escape = known && n->operands[2] ? *gm_column_value(&values.column, 1).bytes : 0;
    uint8_t *room = allocate(c, pattern.size);
    known = known && room &&
            read_prefix(pattern, is_like, escape, &prefix, room, &condition.flags) &&
            add_row(c, constants, prefix, 0);
    sqlite3_free(room);
    gm_rowset_free(&values);
    return known ? emit(c, s, n, condition, to) : decline(c, r, n->text);
}

/* ---- AND, OR and NOT ---- */

static bool add(call *c, const scope *s, const node *n, targets to);

/* 1 for TRUE and 0 for FALSE, where they are not columns; otherwise -1. */
static int truth_named(call *c, const scope *s, const node *n) {
    while (n->kind == NODE_COLLATE)
        n = n->operands[0];
    if (n->kind != NODE_NAME || find_column(c, s, n))
        return -1;
    return token_is(n->name, "TRUE") ? 1 : token_is(n->name, "FALSE") ? 0 : -1;
}

static bool add_is(call *c, const scope *s, const node *n, targets to) {
    int truth = truth_named(c, s, n->operands[1]);
    if (truth < 0)
        return add_comparison(c, s, n, n->operands[1],
                              (gm_condition){.test = GM_IS, .flags = GM_EQUAL}, to);
    to.if_null = to.if_false;
    return add(c, s, n->operands[0], negated_if(!truth, to));
}

/* Where the first half of an AND or an OR sends a row, once the second has been made. A NULL leaves
 * only one answer possible besides NULL. If that goes where NULL does, the second half is not
 * needed; otherwise NULL goes where the other answer does, and the second half sends it on rightly.
 */
static targets before_second_half(const scope *s, bool is_and, targets to) {
    uint8_t second = last_made(s);
    assert(to.if_null == to.if_true || to.if_null == to.if_false);
    if (is_and)
        return (targets){.if_true = second,
                         .if_false = to.if_false,
                         .if_null = to.if_null == to.if_false ? to.if_null : second};
    return (targets){.if_true = to.if_true,
                     .if_false = second,
                     .if_null = to.if_null == to.if_true ? to.if_null : second};
}

/* Makes the conditions for a node. The last that it makes is the one to start from. */
static bool add(call *c, const scope *s, const node *n, targets to) {
    if (is_constant(c, s, n))
        return add_constant(c, s, n, to);
    to = negated_if(n->negated, to);
    gm_condition compare = {.test = GM_COMPARE, .flags = (uint8_t)n->orders};
    switch (n->kind) {
    case NODE_NOT:
        return add(c, s, n->operands[0], negated_if(true, to));
    case NODE_AND:
    case NODE_OR:
        return add(c, s, n->operands[1], to) &&
               add(c, s, n->operands[0], before_second_half(s, n->kind == NODE_AND, to));
    case NODE_COMPARE:
        return add_comparison(c, s, n, n->operands[1], compare, to);
    case NODE_IS:
        return add_is(c, s, n, to);
    case NODE_BETWEEN:
        compare.flags = GM_LESS | GM_EQUAL;
        if (!add_comparison(c, s, n, n->operands[2], compare, to))
            return false;
        compare.flags = GM_GREATER | GM_EQUAL;
        return add_comparison(c, s, n, n->operands[1], compare, before_second_half(s, true, to));
    case NODE_IN:
        return add_list(c, s, n, to);
    case NODE_LIKE:
    case NODE_GLOB:
        return add_pattern(c, s, n, to);
    default:
        return add_truth(c, s, n, to);
    }
}

/* The real -2^63 equals the least rowid when SQLite scans, and not when it seeks. */
static bool depends_on_sqlites_plan(const source *src) {
    const gm_column *constants = &src->filter->constants.column;
    bool tests_rowid = false, has_least = false;
    for (uint32_t i = 0; i < src->filter->field_count; i++)
        tests_rowid |= src->stored[src->filter->fields[i].column].position == GM_ROWID_POSITION;
    for (uint64_t i = 0; i < constants->rows; i++) {
        gm_value constant = gm_column_value(constants, i);
        has_least |= constant.kind == GM_REAL && constant.real == (double)INT64_MIN;
    }
    return tests_rowid && has_least;
}

bool filter_add(call *c, const scope *s, const node *where) {
    source *src = s->resolver->source;
    if (!src->filter && !(src->filter = allocate(c, sizeof *src->filter)))
        return false;
    return add(c, s, where,
               (targets){.if_true = last_made(s), .if_false = GM_SKIP, .if_null = GM_SKIP}) &&
           (!depends_on_sqlites_plan(src) || decline(c, s->resolver, where->text));
}

void filter_finish(filter *f) {
    uint32_t count = f->condition_count;
    gm_condition made[GM_MAX_CONDITIONS];
    memcpy(made, f->conditions, sizeof made);
    for (uint32_t i = 0; i < count; i++) {
        gm_condition *condition = &f->conditions[i];
        *condition = made[count - 1 - i];
        uint8_t *targets_of[] = {&condition->if_true, &condition->if_false, &condition->if_null};
        for (int k = 0; k < COUNT_OF(targets_of); k++)
            *targets_of[k] =
                *targets_of[k] == GM_SKIP ? GM_SKIP : (uint8_t)(count - *targets_of[k]);
    }
}

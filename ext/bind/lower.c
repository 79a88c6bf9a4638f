/* Lowers SQL's operators. See lower.h. */
#include "lower.h"

void lowering_begin(call *c, lowering *l) {
    l->operations->most_bytes =
        (uint32_t)gm_min(sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1) - 1,
                         sqlite3_limit(c->db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, -1));
}

gm_operand add_operation(lowering *l, const expression *e, gm_operation op) {
    const bool may_decline = op.code == GM_OP_apply_affinity || *gm_sql_of(&op);
    return l->declined || (may_decline && !l->may_decline) ? decline(l, e)
                                                           : gm_add_operation(l->operations, op);
}

static gm_operand add_logic(lowering *l, const expression *e, gm_opcode code, gm_operand a,
                            gm_operand b) {
    return add_operation(
        l, e,
        (gm_operation){.code = code, .count = code == GM_OP_negation ? 1 : 2, .operands = {a, b}});
}

static gm_operand negated_if(bool negated, lowering *l, const expression *e, gm_operand truth) {
    return negated ? add_logic(l, e, GM_OP_negation, truth, 0) : truth;
}

static gm_operand add_choice(lowering *l, const expression *e, gm_operand truth, gm_operand if_so,
                             gm_operand if_not) {
    return add_operation(
        l, e,
        (gm_operation){.code = GM_OP_if_else, .count = 3, .operands = {truth, if_so, if_not}});
}

static bool is_unfit(const expression *e, void *unused) {
    (void)unused;
    return is_kind(e, NODE_ROW) || (e->stands_for && !may_be_lowered(e->stands_for));
}

bool may_be_lowered(const expression *e) {
    return !(e->has & (HAS_SUBQUERY | HAS_UNKNOWN | HAS_FOREIGN_CALL | HAS_OUTER_AGGREGATE)) &&
           !any_expression(e, is_unfit, NULL);
}

branch_test enter_branch(lowering *l, const expression *whole, gm_operand value,
                         const gm_value *constant, bool if_same) {
    const branch_test outer = l->branch;
    if (!calls_application(whole))
        return outer;
    const gm_operand test = add_operation(
        l, whole,
        (gm_operation){.code = GM_OP_is,
                       .flags = if_same ? GM_EQUAL : GM_LESS | GM_GREATER,
                       .count = 2,
                       .operands = {value, gm_add_constant(l->operations, constant)}});
    l->branch = (branch_test){
        true,
        outer.is_needed ? add_logic(l, whole, GM_OP_conjunction, outer.is_taken, test) : test};
    return outer;
}

/* ---- Operands ---- */

/* The expression under all that only changes its type. */
static const expression *under_wrappers(call *c, lowering *l, const expression *e, gm_field *field,
                                        bool *is_field) {
    while (!(*is_field = l->find_field(c, l, e, field)) &&
           (e->stands_for || is_kind(e, NODE_COLLATE) || is_kind(e, NODE_PLUS)))
        e = e->stands_for ? e->stands_for : e->operands[0];
    return e;
}

static gm_operand lower_computed(call *c, lowering *l, const expression *e);

gm_operand lower_converted(call *c, lowering *l, const expression *e, gm_conversion conversion) {
    gm_field field;
    bool is_field;
    if (!has_lowered(c, l))
        return 0;
    e = under_wrappers(c, l, e, &field, &is_field);
    if (is_field) {
        field.as_used = conversion;
        return gm_add_field(l->operations, field);
    }
    if (is_constant(e) || e->value)
        return gm_add_constant(l->operations, evaluate(c, l, e, conversion));
    const gm_operand value = lower_computed(c, l, e);
    return conversion == GM_AS_IS ? value
                                  : add_operation(l, e,
                                                  (gm_operation){.code = GM_OP_apply_affinity,
                                                                 .flags = conversion,
                                                                 .count = 1,
                                                                 .operands = {value}});
}

gm_operand lower_value(call *c, lowering *l, const expression *e) {
    return lower_converted(c, l, e, GM_AS_IS);
}

gm_operand lower_truth(call *c, lowering *l, const expression *e) {
    gm_field field;
    bool is_field;
    const expression *inner = under_wrappers(c, l, e, &field, &is_field);
    if (!is_field && !is_constant(inner) && inner->node && inner->node->kind >= NODE_NOT &&
        inner->node->kind <= NODE_GLOB)
        return lower_value(c, l, e);
    return add_operation(
        l, e,
        (gm_operation){.code = GM_OP_truth,
                       .count = 1,
                       .operands = {lower_converted(
                           c, l, e, is_field || is_constant(inner) ? GM_AS_TRUTH : GM_AS_IS)},
                       .sql = is_field || is_constant(inner) ? NULL : "NOT NOT ?1"});
}

/* ---- Comparisons ---- */

static uint8_t comparing_collation(call *c, lowering *l, const expression *left,
                                   const expression *right) {
    const int collation = collation_between(c, l->analysis, left, right);
    return collation < 0 ? decline(l, right->collates && !left->collates ? right : left)
                         : (uint8_t)collation;
}

uint8_t collation_of_arguments(call *c, lowering *l, const expression *e) {
    const expression *first = e->list;
    while (first->next && first->collation == NO_COLLATION)
        first = first->next;
    for (const expression *later = first->next; later; later = later->next)
        if (first->may_lack_collation && later->collation != NO_COLLATION &&
            later->collation != first->collation)
            return decline(l, e);
    const int collation = collation_of(c, l->analysis, first);
    return collation < 0 ? decline(l, e) : (uint8_t)collation;
}

/* The operands go the other way round if that puts a constant second. */
static gm_operand compare(call *c, lowering *l, const expression *e, gm_opcode code,
                          unsigned orders, const expression *left, const expression *right) {
    const gm_conversion conversion = comparison_conversion(left->affinity, right->affinity);
    const bool swaps = is_constant(left) || left->value;
    const unsigned swapped = (orders & GM_EQUAL) | (orders & GM_LESS ? GM_GREATER : 0) |
                             (orders & GM_GREATER ? GM_LESS : 0);
    gm_operation op = {.code = code,
                       .flags = (uint8_t)(swaps ? swapped : orders),
                       .collation = comparing_collation(c, l, left, right),
                       .count = 2};
    op.operands[swaps] = lower_converted(c, l, left, conversion);
    op.operands[!swaps] = lower_converted(c, l, right, conversion);
    return add_operation(l, e, op);
}

/* 1 for TRUE and 0 for FALSE, where they are not columns; otherwise -1. */
static int truth_named(const expression *e) {
    while (is_kind(e, NODE_COLLATE))
        e = e->operands[0];
    if (!is_kind(e, NODE_NAME) || e->has & HAS_NAME)
        return -1;
    return token_is(e->node->name, "TRUE") ? 1 : token_is(e->node->name, "FALSE") ? 0 : -1;
}

/* Some versions turn an empty IN into TRUE or FALSE, which gives IS another meaning. So may a
 * result or a subquery's column that is one of those. */
static bool may_be_taken_for_truth(const expression *e) {
    while (is_kind(e, NODE_COLLATE) || e->stands_for)
        e = e->stands_for ? e->stands_for : e->operands[0];
    return (is_kind(e, NODE_IN) && !e->list) || truth_named(e) >= 0 || is_kind(e, NODE_AND) ||
           is_kind(e, NODE_OR);
}

static gm_operand lower_is(call *c, lowering *l, const expression *e) {
    const expression *left = e->operands[0], *right = e->operands[1];
    const int truth = truth_named(right);
    const unsigned orders = e->node->negated ? GM_LESS | GM_GREATER : GM_EQUAL;
    if (truth < 0 && may_be_taken_for_truth(right))
        return decline(l, e);
    if (truth < 0 && !(is_kind(right, NODE_LITERAL) && (*right->node->text.text | 32) == 'n'))
        return compare(c, l, e, GM_OP_is, orders, left, right);
    const gm_operand tested = truth < 0 ? lower_value(c, l, left) : lower_truth(c, l, left);
    const gm_operand wanted = gm_add_constant(l->operations, truth < 0 ? &gm_null_constant
                                                             : truth   ? &gm_one_constant
                                                                       : &gm_zero_constant);
    return add_operation(
        l, e,
        (gm_operation){
            .code = GM_OP_is, .flags = (uint8_t)orders, .count = 2, .operands = {tested, wanted}});
}

/* The items of a list have no affinity or collation of their own. Constants are searched for, and
 * any others are compared in turn. */
static gm_operand lower_in(call *c, lowering *l, const expression *e) {
    const expression *tested = e->operands[0];
    if (!e->list)
        return gm_add_constant(l->operations, &gm_zero_constant);
    bool are_constants = true;
    for (const expression *item = e->list; item; item = item->next) {
        if (item->collates)
            return decline(l, item);
        are_constants &= is_constant(item);
    }
    const gm_conversion conversion = probe_conversion(tested->affinity, AFFINITY_NONE);
    gm_operation op = {.code = are_constants ? GM_OP_in_list : GM_OP_comparison,
                       .flags = are_constants ? 0 : GM_EQUAL,
                       .collation = comparing_collation(c, l, tested, tested),
                       .count = are_constants ? 1 : 2,
                       .operands = {lower_converted(c, l, tested, conversion)}};
    if (are_constants) {
        op.list = evaluate_list(c, l, e->list, conversion, op.collation, &op.size);
        return add_operation(l, e, op);
    }
    gm_operand any = 0;
    for (const expression *item = e->list; item; item = item->next) {
        op.operands[1] = lower_converted(c, l, item, conversion);
        const gm_operand is_equal = add_operation(l, e, op);
        any = item == e->list ? is_equal : add_logic(l, e, GM_OP_disjunction, any, is_equal);
    }
    return any;
}

/* ---- The rest ---- */

static gm_operand lower_case(call *c, lowering *l, const expression *e, const expression *when) {
    if (!when || !when->next)
        return when ? lower_value(c, l, when) : gm_add_constant(l->operations, &gm_null_constant);
    const gm_operand truth =
        e->operands[0] ? compare(c, l, e, GM_OP_comparison, GM_EQUAL, e->operands[0], when)
                       : lower_truth(c, l, when);
    const branch_test outer = enter_branch(l, when->next, truth, &gm_one_constant, true);
    const gm_operand then = lower_value(c, l, when->next);
    l->branch = outer;
    if (!has_lowered(c, l))
        return 0;
    enter_branch(l, e, truth, &gm_one_constant, false);
    const gm_operand otherwise = lower_case(c, l, e, when->next->next);
    l->branch = outer;
    return add_choice(l, e, truth, then, otherwise);
}

static gm_operand lower_and_or(call *c, lowering *l, const expression *e) {
    const bool is_and = is_kind(e, NODE_AND);
    const gm_operand first = lower_truth(c, l, e->operands[0]);
    const branch_test outer = enter_branch(l, e->operands[1], first,
                                           is_and ? &gm_zero_constant : &gm_one_constant, false);
    const gm_operand second = lower_truth(c, l, e->operands[1]);
    l->branch = outer;
    return add_logic(l, e, is_and ? GM_OP_conjunction : GM_OP_disjunction, first, second);
}

static gm_operand lower_cast(call *c, lowering *l, const expression *e) {
    static const gm_operation casts[] = {
        [AFFINITY_BLOB] = {.code = GM_OP_to_blob, .sql = "CAST(?1 AS BLOB)"},
        [AFFINITY_TEXT] = {.code = GM_OP_to_text, .sql = "CAST(?1 AS TEXT)"},
        [AFFINITY_NUMERIC] = {.code = GM_OP_to_number, .sql = "CAST(?1 AS NUMERIC)"},
        [AFFINITY_INTEGER] = {.code = GM_OP_to_integer, .sql = "CAST(?1 AS INTEGER)"},
        [AFFINITY_REAL] = {.code = GM_OP_to_real, .sql = "CAST(?1 AS REAL)"}};
    gm_operation op = casts[e->affinity];
    op.count = 1;
    op.operands[0] = lower_value(c, l, e->operands[0]);
    return op.sql ? add_operation(l, e, op) : decline(l, e);
}

/* SQLite negates by subtracting from 0. */
static gm_operand lower_operator(call *c, lowering *l, const expression *e) {
    static const struct {
        const char *text;
        gm_operation op;
    } operators[] = {
        {"+", {.code = GM_OP_add, .sql = "?1 + ?2"}},
        {"-", {.code = GM_OP_subtract, .sql = "?1 - ?2"}},
        {"*", {.code = GM_OP_multiply, .sql = "?1 * ?2"}},
        {"/", {.code = GM_OP_divide, .sql = "?1 / ?2"}},
        {"%", {.code = GM_OP_remainder, .sql = "?1 % ?2"}},
        {"&", {.code = GM_OP_bit_and, .sql = "?1 & ?2"}},
        {"|", {.code = GM_OP_bit_or, .sql = "?1 | ?2"}},
        {"~", {.code = GM_OP_bit_not, .sql = "~?1"}},
        {"<<", {.code = GM_OP_shift, .sql = "?1 << ?2"}},
        {">>", {.code = GM_OP_shift, .flags = GM_SHIFTS_RIGHT, .sql = "?1 >> ?2"}},
        {"||", {.code = GM_OP_concatenate, .sql = "?1 || ?2"}},
    };
    const span text = e->node->words;
    for (int i = 0; i < COUNT_OF(operators); i++) {
        gm_operation op = operators[i].op;
        if (strlen(operators[i].text) != (size_t)text.size ||
            !starts_with(text.text, operators[i].text))
            continue;
        if (op.code == GM_OP_subtract && !e->operands[1])
            op.operands[op.count++] = gm_add_constant(l->operations, &gm_zero_constant);
        for (int k = 0; e->operands[k]; k++)
            op.operands[op.count++] = lower_value(c, l, e->operands[k]);
        return add_operation(l, e, op);
    }
    return lower_call(c, l, e);
}

static gm_operand lower_computed(call *c, lowering *l, const expression *e) {
    if (!e->node || e->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL))
        return decline(l, e);
    const node *n = e->node;
    const expression *const *operands = (const expression *const *)e->operands;
    gm_operand first;
    switch (n->kind) {
    case NODE_CALL:
        return lower_call(c, l, e);
    case NODE_CAST:
        return lower_cast(c, l, e);
    case NODE_CASE:
        return lower_case(c, l, e, e->list);
    case NODE_OPERATOR:
        return lower_operator(c, l, e);
    case NODE_NOT:
        return negated_if(true, l, e, lower_truth(c, l, operands[0]));
    case NODE_AND:
    case NODE_OR:
        return lower_and_or(c, l, e);
    case NODE_COMPARE:
        return compare(c, l, e, GM_OP_comparison, n->orders, operands[0], operands[1]);
    case NODE_IS:
        return lower_is(c, l, e);
    case NODE_BETWEEN:
        first = compare(c, l, e, GM_OP_comparison, GM_GREATER | GM_EQUAL, operands[0], operands[1]);
        return negated_if(n->negated, l, e,
                          add_logic(l, e, GM_OP_conjunction, first,
                                    compare(c, l, e, GM_OP_comparison, GM_LESS | GM_EQUAL,
                                            operands[0], operands[2])));
    case NODE_IN:
        return negated_if(n->negated, l, e, lower_in(c, l, e));
    case NODE_LIKE:
    case NODE_GLOB:
        return negated_if(n->negated, l, e, lower_pattern(c, l, e));
    default:
        return decline(l, e);
    }
}

/* Has SQLite work out the aggregates that gpumap lacks, for rows that are in order. See members.h.
 */
#include "bind/aggregate_functions.h"
#include "group_table.h"
#include "members.h"
#include "report.h"

bool is_sqlites_aggregate(call *c, analysis *a, const expression *e) {
    return e->has & HAS_AGGREGATE && is_aggregate(c, a, e->node) &&
           !aggregate_function_named(e->node->name);
}

typedef struct aggregate_search {
    call *c;
    analysis *a;
    bool has_one;
} aggregate_search;

static bool look_for_aggregate(const expression *e, void *context) {
    aggregate_search *search = context;
    search->has_one |= is_sqlites_aggregate(search->c, search->a, e);
    return e->input;
}

bool has_sqlites_aggregate(call *c, analysis *a, const expression *e) {
    aggregate_search search = {c, a};
    walk_values(e, look_for_aggregate, &search);
    return search.has_one;
}

/* ---- Spelling ---- */

typedef struct call_spelling {
    analysis *a;
    sqlite3_str *text;
    expression_list *inputs;
} call_spelling;

static void spell_input(call *c, call_spelling *s, const expression *e) {
    int place = 0;
    while (place < s->inputs->count && !is_same_expression(s->inputs->each[place], e))
        place++;
    if (place == GROUP_TABLE_COLUMNS)
        fail(c, "its aggregates have over %d arguments", GROUP_TABLE_COLUMNS - 1);
    if (place == s->inputs->count)
        add_expression(c, s->a, s->inputs, e);
    sqlite3_str_appendf(s->text, "c%d", place);
}

static void spell_arguments(call *c, call_spelling *s, const expression *of);

/* A call that SQLite would be asked about anyway is spelt here, and so keeps any mark of JSON. */
static void spell_argument(call *c, call_spelling *s, const expression *of, const expression *e) {
    const node *n = e->node;
    if (is_constant(e) && !e->value && !(e->has & HAS_QUOTED_STRING)) {
        sqlite3_str_appendf(s->text, "(%.*s)", n->text.size, n->text.text);
    } else if (!is_constant(e) && is_only_of_values(c, s->a, e)) {
        sqlite3_str_append(s->text, n->name.text, n->name.size);
        sqlite3_str_appendall(s->text, "(");
        spell_arguments(c, s, e);
        sqlite3_str_appendall(s->text, ")");
    } else if (may_see_mark(of, e)) {
        fail(c, "a value may be marked as JSON, which only SQLite can pass on");
    } else {
        spell_input(c, s, e);
    }
}

static void spell_arguments(call *c, call_spelling *s, const expression *of) {
    for (const expression *argument = of->list; argument; argument = argument->next) {
        spell_argument(c, s, of, argument);
        sqlite3_str_appendall(s->text, argument->next ? ", " : "");
    }
    if (is_kind(of, NODE_CALL))
        return;
    spell_argument(c, s, of, of->operands[0]);
    sqlite3_str_appendf(s->text, " %.*s ", of->node->words.size, of->node->words.text);
    spell_argument(c, s, of, of->operands[1]);
}

static void spell_collation(call *c, call_spelling *s, const expression *e) {
    sqlite3_str_appendf(s->text, " COLLATE %s", collation_names[usable_collation(c, s->a, e)]);
}

/* SQLite drops repeats in another way if it sorts by the same expression. */
static void spell_order(call *c, call_spelling *s, const expression *of, const expression *first) {
    if (of->node->distinct && (first->next || !is_same_expression(of->list, first)))
        fail(c, "an aggregate has DISTINCT, and is sorted by something else");
    for (const expression *term = first; term; term = term->next) {
        sqlite3_str_appendall(s->text, term == first ? " ORDER BY " : ", ");
        if (of->node->distinct)
            spell_argument(c, s, of, of->list);
        else
            spell_input(c, s, term);
        spell_collation(c, s, term);
        sqlite3_str_appendf(s->text, " %s NULLS %s", term->node->descends ? "DESC" : "ASC",
                            term->node->has_nulls_first ? "FIRST" : "LAST");
    }
}

static void spell_aggregate(call *c, call_spelling *s, const expression *e) {
    const node *n = e->node;
    const expression *argument = e->list;
    int count = -n->orders;
    if (e->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL | HAS_OUTER_AGGREGATE))
        fail(c, "gpumap does not know all of a call of %.*s", n->name.size, n->name.text);
    for (const expression *item = e->list; item; item = item->next)
        count++;
    sqlite3_str_appendf(s->text, "%.*s(%s", n->name.size, n->name.text,
                        n->distinct ? "DISTINCT " : "");
    for (int i = 0; i < count; i++, argument = argument->next) {
        sqlite3_str_appendall(s->text, i ? ", " : "");
        spell_argument(c, s, e, argument);
        if (n->distinct)
            spell_collation(c, s, argument);
    }
    if (argument)
        spell_order(c, s, e, argument);
    if (e->operands[0]) {
        sqlite3_str_appendall(s->text, ") FILTER (WHERE ");
        spell_input(c, s, e->operands[0]);
    }
    sqlite3_str_appendall(s->text, ")");
}

const char *spell_aggregates(call *c, analysis *a, expression_list calls, expression_list *inputs) {
    call_spelling s = {a, sqlite3_str_new(NULL), inputs};
    for (int i = 0; i < calls.count; i++) {
        sqlite3_str_appendall(s.text, i ? ", " : "");
        spell_aggregate(c, &s, calls.each[i]);
    }
    char *text = finish_text(c, s.text);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

/* ---- Running ---- */

loaded_rows *run_aggregates(call *c, execution *x, expression_list calls, const char *results,
                            const loaded_rows *inputs, bool is_one_group) {
    grouped_rows rows = inputs ? (grouped_rows){c, inputs->columns, inputs->width, inputs->count}
                               : (grouped_rows){c};
    sqlite3_stmt *select = sql_prepare(c, "SELECT %s FROM main." GROUP_TABLE "(?)%s", results,
                                       is_one_group ? "" : " GROUP BY c0");
    bind_grouped_rows(c, select, &rows);
    loaded_rows *answers = load_statement(c, x, select, UINT64_MAX);
    for (int i = 0; answers && i < calls.count; i++)
        answers->attributes[i].value = calls.each[i];
    return answers;
}

gm_operand aggregate_of_nothing(call *c, stage *s, const expression *e) {
    analysis *a = analysis_of(s->x);
    const expression_list calls = {&e, 1};
    const char *results = spell_aggregates(c, a, calls, &(expression_list){0});
    const loaded_rows *answer = run_aggregates(c, s->x, calls, results, NULL, true);
    lowering l = {.operations = &s->operations, .memory = &a->syntax.memory};
    return answer && answer->count ? add_constant(c, &l, gm_column_value(answer->columns, 0)) : 0;
}

/* Has SQLite make the calls that only it can, over rows that gpumap has put in order. */
#include "sqlites_calls.h"

#include "bind/aggregate_functions.h"
#include "group_table.h"
#include "plan/graph.h"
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
        fail(c, "SQLite would be handed over %d values for each row", GROUP_TABLE_COLUMNS);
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
    } else if (of && may_see_mark(of, e)) {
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

/* Where a column is in its table; -1 if it may be the rowid. */
static int place_of_column(call *c, analysis *a, const expression *e) {
    return e->input->is_table && e->may_lack_collation
               ? -1
               : column_named(columns_of_input(c, a, e->input), word_of(e->column));
}

typedef struct column_search {
    call *c;
    analysis *a;
    const expression *other; /* a whole expression, and then one of its columns */
    bool has_pair;
} column_search;

static bool pair_with_column(const expression *e, void *context) {
    column_search *s = context;
    s->has_pair |= e->input && e->input != s->other->input &&
                   place_of_column(s->c, s->a, e) == place_of_column(s->c, s->a, s->other);
    return false;
}

static bool pair_with_expression(const expression *e, void *context) {
    column_search *s = context, inner = {s->c, s->a, e};
    walk_values(e->input ? s->other : NULL, pair_with_column, &inner);
    s->has_pair |= inner.has_pair;
    return false;
}

/* SQLite may take a lone term for a lone argument, if it differs only in the table of a column. */
static bool may_be_mistaken(call *c, analysis *a, const expression *argument,
                            const expression *term) {
    column_search s = {c, a, term};
    if (argument->next == term && !term->next && !is_same_expression(argument, term))
        walk_values(argument, pair_with_expression, &s);
    return s.has_pair;
}

/* SQLite drops repeats in another way if it sorts by the same expression. */
static void spell_order(call *c, call_spelling *s, const expression *of, const expression *first) {
    if (of->node->distinct && (first->next || !is_same_expression(of->list, first)))
        fail(c, "an aggregate has DISTINCT, and is sorted by something else");
    if (may_be_mistaken(c, s->a, of->list, first))
        fail(c, "SQLite may give an aggregate the values that it is sorted by");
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
    for (int i = 0; argument && i < count; i++, argument = argument->next) {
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

static void spell_result(call *c, call_spelling *s, const expression *e) {
    if (e->has & HAS_FOREIGN_CALL)
        spell_argument(c, s, NULL, e);
    else
        spell_input(c, s, e);
}

static const char *spell_list(call *c, analysis *a, expression_list list, expression_list *inputs,
                              void (*spell)(call *c, call_spelling *s, const expression *e)) {
    call_spelling s = {a, sqlite3_str_new(NULL), inputs};
    for (int i = 0; i < list.count; i++) {
        sqlite3_str_appendall(s.text, i ? ", " : "");
        spell(c, &s, list.each[i]);
    }
    char *text = finish_text(c, s.text);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

const char *spell_aggregates(call *c, analysis *a, expression_list calls, expression_list *inputs) {
    return spell_list(c, a, calls, inputs, spell_aggregate);
}

/* ---- Running ---- */

static sqlite3_stmt *select_over(call *c, execution *x, const char *results,
                                 const loaded_rows *inputs, const char *clause) {
    grouped_rows *rows = execution_allocate(c, x, sizeof *rows);
    if (!rows)
        return NULL;
    *rows = inputs ? (grouped_rows){c->connection, inputs->columns, inputs->width, inputs->count}
                   : (grouped_rows){c->connection};
    sqlite3_stmt *select =
        sql_prepare(c, "SELECT %s FROM main." GROUP_TABLE "(?) %s", results, clause);
    bind_grouped_rows(c, select, rows);
    return select;
}

loaded_rows *run_aggregates(call *c, execution *x, expression_list calls, const char *results,
                            const loaded_rows *inputs, bool is_one_group) {
    sqlite3_stmt *select = select_over(c, x, results, inputs, is_one_group ? "" : "GROUP BY c0");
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

/* ---- Calls that are made for each row as it is given ---- */

static void note_foreign_call(const expression *e, void *has_one) {
    *(bool *)has_one |= (e->has & HAS_FOREIGN_CALL) != 0;
}

void put_off_calls(call *c, execution *x, bound_block *first) {
    expression_list inputs = {0};
    if (!(first->has & HAS_FOREIGN_CALL))
        return;
    if (!gives_rows_as_found(x->plan, first))
        fail(c, "it calls a function that gpumap may not, before its rows are sorted");
    x->late_results = spell_list(c, analysis_of(x), first->results, &inputs, spell_result);
    bool is_needed_sooner = !inputs.count;
    first->results = inputs;
    each_clause(first, note_foreign_call, &is_needed_sooner);
    if (is_needed_sooner)
        fail(c, "it needs the value of a function that gpumap may not call");
}

sqlite3_stmt *prepare_late_calls(call *c, execution *x, const loaded_rows *rows) {
    sqlite3_stmt *select = select_over(c, x, x->late_results, rows, "");
    if (!ok(c))
        sqlite3_finalize(select);
    return ok(c) ? select : NULL;
}

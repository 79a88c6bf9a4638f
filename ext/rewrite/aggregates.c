/*
 * Finds whether an arm can be given a row for each group, and what its aggregates then become.
 *
 * gpumap groups by every column that the arm still reads once those are replaced. So anything else
 * may stay as it is, so long as it does not count how often a row occurs.
 */
#include "rewriter.h"

enum { MOST_TOTALS = 32 };

typedef struct search {
    call *c;
    rewriter *w;
    column_list columns;
    const value_type *types;
    token table;
    aggregation found;
    bool has_extreme; /* min or max */
    bool heeds_order; /* an aggregate that SQLite still works out could tell the rows' order */
    const char *totals[MOST_TOTALS];
} search;

bool has_own_aggregates(call *c, analysis *a) {
    static const char *const names[] = {"count", "sum", "total", "avg", "min", "max", "ifnull"};
    unsigned facts = 0;
    for (int i = 0; i < COUNT_OF(names); i++)
        facts |= function_facts(c, &a->functions, names[i]);
    return !(facts & IS_REPLACED);
}

/* The hidden column that will have an aggregate, which is added to the fragment's if need be. */
static const char *total_for(search *s, const char *function, int column_number) {
    analysis *a = &s->w->analysis;
    const char *text = column_number < 0
                           ? "count(*)"
                           : analysis_format(s->c, a, "%s(%.*s.\"%w\")", function, s->table.size,
                                             s->table.text, s->columns.names[column_number]);
    int k = 0;
    while (text && k < s->found.total_count && strcmp(s->totals[k], text) != 0)
        k++;
    if (!text || k == MOST_TOTALS) {
        s->found.can_total = false;
    } else if (k == s->found.total_count) {
        s->totals[s->found.total_count++] = text;
        s->found.results = k ? analysis_format(s->c, a, "%s, %s", s->found.results, text) : text;
    }
    return analysis_format(s->c, a, "gpumap_total%d", k);
}

static bool is_extreme(const node *n) {
    return (token_names(n->name, "min") || token_names(n->name, "max")) && n->list &&
           !n->list->next;
}

/* What stands for a call of an aggregate over groups; NULL if nothing does. */
static const char *replacement_for(search *s, const node *n) {
    analysis *a = &s->w->analysis;
    const node *argument = n->list;
    int at =
        argument && argument->kind == NODE_NAME ? column_named(s->columns, argument->name) : -1;
    bool counts_rows =
        !argument || (argument->kind == NODE_LITERAL && (*argument->text.text | 32) != 'n');
    if (token_names(n->name, "count") && (counts_rows || at >= 0))
        return analysis_format(s->c, a, "ifnull(sum(%s), 0)", total_for(s, "count", at));
    if (at < 0 || s->types[at].affinity == AFFINITY_TEXT || s->types[at].affinity == AFFINITY_REAL)
        return NULL;
    if (token_names(n->name, "sum"))
        return analysis_format(s->c, a, "sum(%s)", total_for(s, "sum", at));
    if (token_names(n->name, "total"))
        return analysis_format(s->c, a, "total(%s)", total_for(s, "total", at));
    if (token_names(n->name, "avg")) {
        /* As a call, it counts towards a compound's affinity as avg() does. */
        const char *sum = total_for(s, "total", at);
        return analysis_format(s->c, a, "ifnull(total(%s) / sum(%s), NULL)", sum,
                               total_for(s, "count", at));
    }
    const char *which = token_names(n->name, "min") ? "min" : "max";
    bool compares_plainly =
        s->types[at].collation == GM_BINARY || s->types[at].collation == NO_COLLATION;
    return is_extreme(n) && s->types[at].affinity == AFFINITY_INTEGER && compares_plainly
               ? analysis_format(s->c, a, "%s(%s)", which, total_for(s, which, at))
               : NULL;
}

/* Whether it is min or max of a column in which equal values are the same. */
static bool is_plain_extreme(const search *s, const node *n) {
    int at = is_extreme(n) && n->list->kind == NODE_NAME && s->types
                 ? column_named(s->columns, n->list->name)
                 : -1;
    return at >= 0 && s->types[at].affinity > AFFINITY_BLOB && s->types[at].collation == GM_BINARY;
}

/* For any_node, which it never stops. */
static bool visit(const node *n, void *context) {
    search *s = context;
    unsigned facts = facts_of_call(s->c, &s->w->analysis, n);
    /* A rowid is not among the columns that SQLite says it reads. */
    if (facts & IS_VOLATILE || n->query || n->kind == NODE_UNKNOWN || n->kind == NODE_IN_TABLE ||
        (n->kind == NODE_NAME && names_rowid(s->columns, n->name)))
        s->found.can_total = false;
    if (!(facts & IS_AGGREGATE))
        return false;
    s->found.aggregates = true;
    s->has_extreme |= is_extreme(n);
    const char *replacement = s->found.can_total && !n->distinct ? replacement_for(s, n) : NULL;
    add_edit(s->c, &s->found.edits, n->text, replacement);
    s->heeds_order |= !replacement && !token_names(n->name, "count") && !is_plain_extreme(s, n);
    s->found.can_total &= !(facts & IS_REPLACED) && (replacement || n->distinct || is_extreme(n));
    return false;
}

static const node *grouped_expression(const arm *of, const node *term, column_list columns) {
    long number = term->kind == NODE_LITERAL ? strtol(term->text.text, NULL, 10) : 0;
    bool may_be_alias =
        term->kind == NODE_NAME && !term->qualified && column_named(columns, term->name) < 0;
    for (const result_column *col = of->columns; col; col = col->next)
        if (!col->value ? number > 0
                        : --number == 0 || (may_be_alias && same_name(col->alias, term->name)))
            return col->value;
    return term;
}

/* Beside min or max, a column outside an aggregate comes from the row that had that. Which one that
 * was is not known, and does not show if all the group's rows have the same. */
static bool shows_one_row(search *s, const arm *of, const node *n) {
    if (!n || facts_of_call(s->c, &s->w->analysis, n) & IS_AGGREGATE)
        return false;
    int at = n->kind == NODE_NAME ? column_named(s->columns, n->name) : -1;
    bool shows = at >= 0;
    for (const node *term = of->group_by; shows && term; term = term->next) {
        const node *grouped = grouped_expression(of, term, s->columns);
        shows = !(grouped && grouped->kind == NODE_NAME && same_name(grouped->name, n->name) &&
                  (s->types[at].collation == GM_BINARY || s->types[at].collation == NO_COLLATION));
    }
    for (int i = 0; i < MAX_OPERANDS; i++)
        shows = shows || shows_one_row(s, of, n->operands[i]);
    for (const node *item = n->list; item; item = item->next)
        shows = shows || shows_one_row(s, of, item);
    return shows;
}

aggregation find_aggregates(call *c, rewriter *w, site at, table_columns columns, token table_name,
                            node_list rest) {
    const arm *of = at.arm;
    search s = {.c = c,
                .w = w,
                .columns = columns.list,
                .types = columns.types,
                .table = table_name,
                .found = {.aggregates = of->group_by, .can_total = columns.types}};
    node_list shown = {0};
    bool has_star = false;
    for (const result_column *col = of->columns; col; col = col->next) {
        list_add(c, &w->analysis, &shown, col->value);
        has_star |= !col->value;
    }
    list_add(c, &w->analysis, &shown, of->having);
    for (const node *term = at.query->arms->next ? NULL : at.query->order_by; term;
         term = term->next)
        list_add(c, &w->analysis, &shown, term);
    for (int i = 0; i < shown.count; i++)
        any_node(shown.each[i], visit, &s);
    /* SQLite may ignore DISTINCT. In a compound it then keeps another of some equal rows, and under
     * EXISTS an OFFSET counts them all. */
    bool may_ignore_distinct =
        at.query->arms->next || (at.query->offset && at.query != w->analysis.syntax.body);
    if (!s.found.aggregates && (!of->distinct.text || may_ignore_distinct))
        s.found.can_total = false;
    for (const node *term = of->group_by; term && s.found.can_total; term = term->next) {
        any_node(term, visit, &s);
        /* By the rowid, each row is a group. */
        int number = term->kind == NODE_NAME ? column_named(s.columns, term->name) : -1;
        s.found.can_total &= number < 0 || s.types[number].collation != NO_COLLATION;
    }
    for (int i = 0; i < rest.count && s.found.can_total; i++)
        any_node(rest.each[i], visit, &s);
    bool shows_row = has_star;
    for (int i = 0; i < shown.count && s.found.can_total; i++)
        shows_row |= shows_one_row(&s, of, shown.each[i]);
    s.found.can_total &= !(s.has_extreme && shows_row);
    s.found.hides_order = s.found.aggregates && !s.heeds_order && !shows_row;
    /* SQLite would plan a fragment with only a min or a max as a search. */
    if (s.found.can_total && s.found.total_count <= s.has_extreme)
        total_for(&s, "count", -1);
    s.found.can_total = s.found.can_total && has_own_aggregates(c, &w->analysis);
    return s.found;
}

/*
 * Hands a statement's query to gpumap whole, as an answer (fragment/answer.h):
 *
 *     SELECT c0 AS "name", c1 AS "sum(price)" FROM gpumap_answer_...('its text', parameters)
 */
#include "bind/walk.h"
#include "extraction.h"
#include "fragment/promise.h"
#include "plan/graph.h"
#include "writes.h"

/* ---- Whether it may be ---- */

static bool is_expression_subquery(const plan_line *line) {
    return line_says(line, "*SCALAR SUBQUERY *") || line_says(line, "*LIST SUBQUERY *") ||
           line_says(line, "REUSE *") || line_says(line, "* FOR IN-OPERATOR");
}

static const plan_line *last_child(query_plan plan, int parent) {
    const plan_line *line = plan.lines + plan.count;
    while (line-- > plan.lines)
        if (line->parent == parent)
            return line;
    return NULL;
}

/* Whether SQLite reads all that the query under a line needs before it gives a row. The lines are
 * in the order of the program, so a subquery after a sort is run for each row as that is given.
 * Newer versions list a UNION ALL after a MERGE with no line for the compound. */
static bool reads_all_first(query_plan plan, int parent) {
    const plan_line *last = last_child(plan, parent), *made = NULL;
    bool has_sorted = false, reads_late = false;
    if (!last || find_child(plan, parent, "USE TEMP B-TREE FOR ORDER BY"))
        return last;
    if (line_says(last, "COMPOUND QUERY"))
        return line_says(last_child(plan, last->id), "* USING TEMP B-TREE");
    for (const plan_line *line = plan.lines; line <= last; line++) {
        if (line->parent != parent)
            continue;
        if (line_says(line, "USE TEMP B-TREE FOR GROUP BY"))
            has_sorted = true, reads_late = false;
        else if (makes_subquery(line) || line_says(line, "MERGE *") || line_says(line, "LEFT") ||
                 line_says(line, "RIGHT"))
            reads_late |=
                !line_says(made = line, "MATERIALIZE *") && !reads_all_first(plan, line->id);
        else if (is_loop(line))
            reads_late |= !made || !same_name(table_of_line(line), table_of_line(made));
        else
            reads_late |= is_expression_subquery(line) || line_says(line, "UNION ALL");
    }
    return (has_sorted || made) && !reads_late;
}

/* Whether SQLite moves a term of a HAVING to the WHERE, in a query or any in its FROM. */
static bool moves_having(const bound_block *first) {
    bool moves = false;
    for (const bound_block *block = first; block && !moves; block = block->next) {
        moves = block->keys.count && has_moved_term(block->having, false);
        for (const bound_input *in = block->inputs; in && !moves; in = in->next)
            moves = moves_having(in->block);
    }
    return moves;
}

/* Views are opened only when it runs, so they may yet send it back to SQLite. */
static const char *why_not_understood(const rewriter *w, const bound_block *first) {
    for (const bound_block *block = first; block; block = block->next) {
        for (const bound_input *in = block->inputs; in; in = in->next)
            if (in->item->join == OTHER_JOIN)
                return "it has a RIGHT or FULL join, or one in parentheses; write inner and LEFT "
                       "joins in a row";
        if (block->has & (HAS_UNKNOWN | (w->facts.is_volatile ? 0 : HAS_FOREIGN_CALL)))
            return "it has an expression that gpumap does not know";
    }
    return NULL;
}

/* A parameter may be a pointer, which a copy of its value is not. No function is given one that is
 * the right operand of an operator, or in the list of an IN. */
static bool may_pass_pointer(const char *text) {
    static const char *const operators[] = {"=",       "<",   "/",     "%",      "LIKE", "GLOB",
                                            "BETWEEN", "AND", "LIMIT", "OFFSET", ">"};
    bool is_in_list = false;
    for (token t, last = {0}; (t = next_token(&text)).kind != TOKEN_END; last = t) {
        bool is_operand = is_in_list;
        for (int i = 0; i < COUNT_OF(operators); i++)
            is_operand |= token_is(last, operators[i]);
        if (token_is_parameter(t) && !is_operand)
            return true;
        is_in_list = token_is(t, "(") ? token_is(last, "IN")
                                      : is_in_list && (token_is_parameter(t) || token_is(t, ","));
    }
    return false;
}

static bool gives_one_row(const bound_block *block) {
    return !block->next && is_aggregate_block(block) && !block->keys.count;
}

typedef struct call_count {
    call *c;
    analysis *a;
    int count;
} call_count;

static bool count_if_volatile(const expression *e, void *context) {
    call_count *calls = context;
    calls->count += e->node && facts_of_call(calls->c, calls->a, e->node) & IS_VOLATILE;
    return e->block;
}

/* Whether the functions that are not deterministic are all called as the rows are given, and once
 * there is nothing left to read, since they may write. */
static bool calls_only_at_end(call *c, rewriter *w, const bound_block *first) {
    call_count calls = {c, &w->analysis};
    for (int i = 0; i < first->results.count; i++)
        if (any_expression(first->results.each[i], count_if_volatile, &calls))
            return false;
    return calls.count == w->facts.volatile_calls && !strcasestr(w->select, "gpumap_") &&
           w->knows_plan && gives_rows_as_found(w->plan, first) &&
           (gives_one_row(first) || reads_all_first(w->plan, 0));
}

static bool is_streamed(const rewriter *w, const bound_block *first) {
    return w->may_interleave && !gives_one_row(first) &&
           !(w->knows_plan && reads_all_first(w->plan, 0));
}

/* The driver's promise is for its own statements, and not for the SELECT of a gpumap_query. All
 * this is looked at again when it runs. */
bool may_stream(call *c, rewriter *w) {
    return w->analysis.syntax.kind == READS && !w->facts.may_write &&
           ((c->connection->promise != NO_PROMISE && !w->runs_at_once) ||
            reads_only_read_only_files(c, try_prepare(c, &w->analysis, "EXPLAIN", w->select)));
}

/* A write's triggers and defaults may read the clock too. */
const char *why_no_answer(call *c, rewriter *w) {
    if (w->why_no_tables)
        return w->why_no_tables;
    if (may_convert_group(c, w))
        return "SQLite's IN may change the type of a group's column";
    if (!is_utf8(c))
        return "its text is in UTF-16, which has another order; copy it to a UTF-8 database";
    if (w->facts.has_unknown_table)
        return "it reads a virtual table";
    if (w->facts.may_keep_state)
        return "it has an aggregate of the application's that is not marked as deterministic";
    if (!w->facts.is_accepted || (w->facts.is_volatile && w->analysis.syntax.kind != READS) ||
        (w->facts.has_foreign_call && may_pass_pointer(w->select)))
        return NOT_REPEATABLE;
    return w->analysis.syntax.kind >= INSERTS && w->facts.date_calls && !may_guard_statement(c, w)
               ? SPLITS_CLOCK
               : NULL;
}

static const char *why_not_whole(call *c, rewriter *w, const bound_block *first) {
    const statement *s = &w->analysis.syntax;
    const char *why = why_no_answer(c, w);
    if (why)
        return why;
    if (w->is_auto && !w->facts.cursor_count)
        return "it reads no stored table, so SQLite would make all its rows anyway";
    if (w->facts.is_volatile && !calls_only_at_end(c, w, first))
        return NOT_REPEATABLE;
    if (s->top != s->body && s->top->with.size && span_end(s->body->text) < span_end(s->text))
        return "its common tables may be read after its SELECT";
    if (is_streamed(w, first) && !may_stream(c, w))
        return MAY_WRITE_MEANWHILE;
    if (is_streamed(w, first) && find_line(w->plan, "RECURSIVE STEP"))
        return "SQLite gives each row as it comes to it, and its recursion may have no end";
    if (w->is_auto && w->facts.has_limit && w->plan.count && !w->facts.sorts &&
        !w->facts.has_aggregate && !find_line(w->plan, "USE TEMP B-TREE FOR *") && first->limit)
        return "its LIMIT may end it early";
    if (w->facts.may_fail_in_call && moves_having(first))
        return "its HAVING may fail for a row that its WHERE drops";
    return why_not_understood(w, first);
}

/* ---- Its text ---- */

/* A new table's column takes its type from its result's affinity, and its name from under any
 * COLLATE. */
static const char **types_to_create(call *c, rewriter *w, const bound_block *block, int count) {
    static const char *const types[] = {[AFFINITY_TEXT] = "TEXT",
                                        [AFFINITY_NUMERIC] = "NUMERIC",
                                        [AFFINITY_INTEGER] = "INTEGER",
                                        [AFFINITY_REAL] = "REAL"};
    const char **found = statement_allocate(c, &w->analysis.syntax, count * sizeof *found);
    for (const result_column *col = block->arm->columns; col; col = col->next)
        if (col->value && col->value->kind == NODE_COLLATE && col->alias.kind == TOKEN_END)
            return NULL;
    if (block->next)
        return types_of_new_table(c, w, count);
    if (!found || block->results.count != count)
        return NULL;
    for (int i = 0; i < count; i++)
        found[i] = types[block->results.each[i]->affinity];
    return found;
}

/* Older versions make a real of any integer that a function gives in a REAL column. */
static const char **types_to_declare(call *c, rewriter *w, const bound_block *first,
                                     sqlite3_stmt *prepared) {
    const statement *s = &w->analysis.syntax;
    const int count = sqlite3_column_count(prepared);
    if (s->kind == CREATES)
        return types_to_create(c, w, first, count);
    const char **types = statement_allocate(c, &w->analysis.syntax, count * sizeof *types);
    const bool may_mix = (find_line(w->plan, "COMPOUND QUERY") || find_line(w->plan, "MERGE *")) &&
                         sqlite3_libversion_number() < 3040001;
    for (int i = 0; types && s->kind == READS && i < count; i++) {
        types[i] = sqlite3_column_decltype(prepared, i);
        if (types[i] && (!sqlite3_strlike("%HIDDEN%", types[i], 0) ||
                         (may_mix && affinity_of_type(types[i]) == AFFINITY_REAL)))
            return NULL;
    }
    return types;
}

/* A streamed answer may be run both by SQLite and by gpumap, and the two must have one 'now'. So
 * its date functions of constants become parameters, which the statement works out. This gives the
 * query with a parameter for each place in the spelling; or NULL if it has no such function, or if
 * it might then be planned otherwise. */
static sqlite3_stmt *with_clock_as_parameters(call *c, rewriter *w) {
    analysis *a = &w->analysis;
    edit_list edits = {0};
    span rest = a->syntax.text;
    for (token t; (t = next_parameter(&rest)).size;) {
        const struct parameter *p = &w->spelling.parameters[place_of(t) - 1];
        if (p->is_clock)
            add_edit(c, &edits, (span){.text = t.text, .size = t.size},
                     analysis_format(c, a, "(+?%d)", place_of(t)));
    }
    const char *text = w->knows_plan && edits.count ? edited_select(c, w, &edits) : NULL;
    sqlite3_free(edits.each);
    const query_plan plan = text ? plan_of(c, a, text) : (query_plan){0};
    bool is_safe =
        text && plan.count == w->plan.count && plan.heeds_parameters == w->plan.heeds_parameters;
    for (int i = 0; is_safe && i < plan.count; i++)
        is_safe = !strcmp(plan.lines[i].detail, w->plan.lines[i].detail);
    sqlite3_stmt *prepared = NULL;
    if (is_safe && ok(c))
        sqlite3_prepare_v2(c->db, text, -1, &prepared, NULL);
    return prepared;
}

/* The copy of the query is never run, and is there for the reasons that mention_of_tables gives. To
 * compare with it makes SQLite compile all of it. A star may come to stand for more columns, and
 * the copy must still compile then, so that the error is gpumap's. */
static void append_copy(call *c, rewriter *w, sqlite3_str *out, int width) {
    const char *copy = without_parameters(c, w, edited_select(c, w, &(edit_list){0}));
    bool may_widen = false;
    for (const result_column *col = w->analysis.syntax.body->arms->columns; col; col = col->next)
        may_widen |= !col->value;
    if (may_widen) {
        sqlite3_str_appendf(out, "(SELECT max(1) FROM (SELECT DISTINCT * FROM (%s\n) LIMIT 1))",
                            copy);
        return;
    }
    for (int i = 0; i < width; i++)
        sqlite3_str_appendall(out, i ? ", 0" : "(0");
    sqlite3_str_appendf(out, ") = (%s\n)", copy);
}

/* The parameters keep their names and numbers. */
static const char *arguments_for(call *c, rewriter *w, sqlite3_stmt *prepared, const char *text,
                                 bool by_place) {
    analysis *a = &w->analysis;
    sqlite3_str *out = sqlite3_str_new(NULL);
    const int count =
        by_place ? w->spelling.parameter_count : sqlite3_bind_parameter_count(prepared);
    sqlite3_str_appendf(out, "%Q, ", text);
    for (int i = 0; i == 0 || i < count; i += ARGUMENTS_IN_A_CALL)
        sqlite3_str_appendall(out, "gpumap_parameters(");
    sqlite3_str_appendall(out, "CASE WHEN gpumap_version() IS NULL THEN (SELECT ");
    append_copy(c, w, out, sqlite3_column_count(prepared));
    sqlite3_str_appendall(out, " FROM (SELECT 1) AS " UNUSED_TABLE ") END");
    for (int i = 0; i < count; i++) {
        const char *name = sqlite3_bind_parameter_name(prepared, i + 1);
        const token value =
            by_place ? w->spelling.parameters[i].written : word_of(name ? name : "?");
        sqlite3_str_appendf(out, "%s, %.*s", i && i % ARGUMENTS_IN_A_CALL == 0 ? ")" : "",
                            value.size, value.text);
    }
    char *arguments = finish_text(c, out), *kept = analysis_format(c, a, "%s)", arguments);
    sqlite3_free(arguments);
    return kept;
}

static const char *select_of_answer(call *c, rewriter *w, sqlite3_stmt *prepared,
                                    const char *function, const char *arguments) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < sqlite3_column_count(prepared); i++)
        sqlite3_str_appendf(out, "%sc%d AS \"%w\"", i ? ", " : "SELECT ", i,
                            sqlite3_column_name(prepared, i));
    sqlite3_str_appendf(out, " FROM %s(%s) WHERE %s", function, arguments, check_of_plan(c, w));
    char *select = finish_text(c, out), *kept = analysis_format(c, &w->analysis, "%s", select);
    sqlite3_free(select);
    return kept;
}

static char *with_select(call *c, rewriter *w, const char *select) {
    const span body = w->analysis.syntax.body->text;
    char *before = as_written(c, &w->spelling, span_between(w->spelling.text, body.text)),
         *after = as_written(c, &w->spelling, span_of(span_end(body))),
         *text = format(c, "%s%s %s", before, select, after);
    sqlite3_free(before);
    sqlite3_free(after);
    return text;
}

char *whole_statement(call *c, rewriter *w, site at, const char **answer_text) {
    analysis *a = &w->analysis;
    const statement *s = &a->syntax;
    const bound_block *first = bound_query(c, w);
    const char *why = first ? why_not_whole(c, w, first) : NULL;
    if (!first || why) {
        w->why_not_whole = why;
        return NULL;
    }
    if (s->kind == INSERTS)
        return whole_insert(c, w);
    sqlite3_stmt *prepared = NULL;
    char *rewritten = NULL;
    if (sqlite3_prepare_v2(c->db, w->select, -1, &prepared, NULL) == SQLITE_OK && prepared) {
        const char **types = types_to_declare(c, w, first, prepared);
        const char *function =
            types
                ? shape_function(c, a, shape_of_answer(c, a, types, sqlite3_column_count(prepared)))
                : NULL;
        const bool streams = is_streamed(w, first);
        sqlite3_stmt *by_place = streams ? with_clock_as_parameters(c, w) : NULL;
        *answer_text = with_answer_terms(c, a, by_place ? by_place : prepared,
                                         (answer_terms){at.order_shows, .is_streamed = streams});
        const char *arguments = arguments_for(c, w, prepared, *answer_text, by_place);
        sqlite3_finalize(by_place);
        if (function && ok(c))
            rewritten = with_select(c, w, select_of_answer(c, w, prepared, function, arguments));
    }
    sqlite3_finalize(prepared);
    return rewritten;
}

/* Asks SQLite how it would run some text. Only a SELECT is asked about: to EXPLAIN a write is to
 * reset changes(). */
#include "rewriter.h"

query_plan plan_of(call *c, rewriter *w, const char *select) {
    enum { ID, PARENT, DETAIL = 3, MOST_LINES = 200 };
    analysis *a = &w->analysis;
    sqlite3_stmt *rows = try_prepare(c, a, "EXPLAIN QUERY PLAN", select);
    query_plan plan = {
        .lines = rows ? statement_allocate(c, &a->syntax, MOST_LINES * sizeof *plan.lines) : NULL};
    while (sql_row(c, rows) && plan.lines && plan.count < MOST_LINES)
        plan.lines[plan.count++] =
            (plan_line){.id = sqlite3_column_int(rows, ID),
                        .parent = sqlite3_column_int(rows, PARENT),
                        .detail = analysis_format(c, a, "%s", sql_text(c, rows, DETAIL))};
    sqlite3_finalize(rows);
    return ok(c) && plan.count < MOST_LINES ? plan : (query_plan){0};
}

static bool says(const plan_line *line, const char *pattern) {
    return !sqlite3_strglob(pattern, line->detail);
}

const plan_line *find_line(query_plan plan, const char *pattern) {
    for (int i = 0; i < plan.count; i++)
        if (says(&plan.lines[i], pattern))
            return &plan.lines[i];
    return NULL;
}

static bool is_loop(const plan_line *line) {
    return says(line, "SCAN *") || says(line, "SEARCH *") || says(line, "MULTI-INDEX *");
}

static bool is_outer_loop(query_plan plan, const plan_line *line) {
    for (const plan_line *earlier = plan.lines; earlier < line; earlier++)
        if (earlier->parent == line->parent && is_loop(earlier))
            return false;
    return is_loop(line);
}

/* A line has a table's alias; or else its name, after any schema. */
static bool is_about(const plan_line *line, token name) {
    const char *start = strchr(line->detail, ' ') + 1, *end = strstr(start, " USING "),
               *dot = strchr(start, '.');
    end = end ? end : start + strlen(start);
    return same_name(name,
                     (token){.text = start, .size = (int)(end - start), .kind = TOKEN_WORD}) ||
           (dot && dot < end &&
            same_name(name,
                      (token){.text = dot + 1, .size = (int)(end - dot - 1), .kind = TOKEN_WORD}));
}

const plan_line *outer_loop_over(query_plan plan, token table_name) {
    for (int i = 0; i < plan.count; i++)
        if (is_loop(&plan.lines[i]) && is_about(&plan.lines[i], table_name))
            return is_outer_loop(plan, &plan.lines[i]) ? &plan.lines[i] : NULL;
    return NULL;
}

bool have_same_loops(query_plan a, query_plan b) {
    for (int i = 0, k = 0;; i++, k++) {
        while (i < a.count && !is_loop(&a.lines[i]))
            i++;
        while (k < b.count && !is_loop(&b.lines[k]))
            k++;
        if (i == a.count || k == b.count)
            return i == a.count && k == b.count && a.count;
        if (strcmp(a.lines[i].detail, b.lines[k].detail) != 0)
            return false;
    }
}

static const plan_line *parent_of(query_plan plan, const plan_line *line) {
    for (const plan_line *earlier = plan.lines; earlier < line; earlier++)
        if (earlier->id == line->parent)
            return earlier;
    return NULL;
}

/* A subquery that is not correlated runs once, wherever it is. */
bool reads_fragments_once(query_plan plan) {
    for (int i = 0; i < plan.count; i++) {
        const plan_line *line = &plan.lines[i];
        if (!says(line, "* VIRTUAL TABLE INDEX *:" SHAPE_INDEX_WORD "*"))
            continue;
        if (!is_outer_loop(plan, line))
            return false;
        while ((line = parent_of(plan, line)) && !says(line, "LIST SUBQUERY *") &&
               !says(line, "SCALAR SUBQUERY *"))
            if (says(line, "CORRELATED *") || says(line, "RECURSIVE STEP") || says(line, "INDEX *"))
                return false;
    }
    return plan.count;
}

bool is_simple_table(call *c, rewriter *w, const selection *of) {
    const char *all = stand_alone(c, &w->analysis, of->scope, "SELECT * FROM %s", of->from);
    query_plan plan = plan_of(c, w, all);
    return plan.count == 1 && is_loop(plan.lines) && !says(plan.lines, "* VIRTUAL TABLE *") &&
           !says(plan.lines, "* CONSTANT ROW*");
}

static bool has_errors(const char *builtin) {
    static const char *const names[] = {"abs",       "sum", "zeroblob", "ntile",
                                        "nth_value", "->",  "->>",      NULL};
    return index_of(builtin, names) >= 0 || !sqlite3_strnicmp(builtin, "json", 4);
}

static int count_json_tables(const char *text) {
    int count = 0;
    for (token t; (t = next_token(&text)).kind != TOKEN_END;)
        count += (token_names(t, "json_each") || token_names(t, "json_tree")) && *text == '(';
    return count;
}

program_facts facts_of_program(call *c, rewriter *w, const char *select) {
    analysis *a = &w->analysis;
    sqlite3_stmt *program = try_prepare(c, a, "EXPLAIN", select);
    if (!program)
        return (program_facts){0};
    program_facts found = {0};
    unsigned all = 0;
    int virtual_tables = 0;
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        virtual_tables += opcode_is(opcode, " VOpen ");
        found.has_limit |= opcode_is(opcode, " DecrJumpZero IfNotZero OffsetLimit ");
        found.has_copy |= opcode_is(opcode, " Copy ");
        if (!opcode_is(opcode, " Function PureFunc AggStep "))
            continue;
        /* It is listed as "name(arguments)". */
        const char *listed = sql_text(c, program, EXPLAIN_P4), *end = strrchr(listed, '(');
        const char *name = analysis_format(c, a, "%.*s", end ? (int)(end - listed) : 0, listed);
        if (!name || !strcmp(name, "gpumap_parameter"))
            continue;
        all |= function_facts(c, &a->functions, name);
        found.may_fail |= has_errors(name);
        found.has_calls = true;
    }
    sqlite3_finalize(program);
    bool may_take_pointer = (all & IS_REPLACED || virtual_tables > count_json_tables(select)) &&
                            has_parameter(span_of(select));
    found.is_repeatable = ok(c) && !(all & IS_VOLATILE) && !may_take_pointer;
    found.may_fail |= all & IS_REPLACED || count_json_tables(select);
    return found;
}

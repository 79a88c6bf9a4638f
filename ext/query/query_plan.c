/* See query_plan.h. */
#include "query_plan.h"

query_plan plan_of(call *c, analysis *a, const char *select) {
    sqlite3_stmt *rows = try_prepare(c, a, "EXPLAIN QUERY PLAN", select);
    for (int i = 1; i <= sqlite3_bind_parameter_count(rows); i++)
        sqlite3_bind_null(rows, i);
    return read_plan(c, a, rows);
}

query_plan read_plan(call *c, analysis *a, sqlite3_stmt *rows) {
    enum { ID, PARENT, DETAIL = 3, MOST_LINES = 200 };
    plan_line lines[MOST_LINES];
    query_plan plan = {0};
    while (sql_row(c, rows) && plan.count < MOST_LINES)
        lines[plan.count++] =
            (plan_line){.id = sqlite3_column_int(rows, ID),
                        .parent = sqlite3_column_int(rows, PARENT),
                        .detail = analysis_format(c, a, "%s", sql_text(c, rows, DETAIL))};
    plan.heeds_parameters = rows && sqlite3_stmt_status(rows, SQLITE_STMTSTATUS_REPREPARE, 0);
    sqlite3_finalize(rows);
    if (rows && (plan.lines = statement_allocate(c, &a->syntax, (plan.count + 1) * sizeof *lines)))
        memcpy(plan.lines, lines, plan.count * sizeof *lines);
    return ok(c) && plan.count < MOST_LINES ? plan : (query_plan){0};
}

bool line_says(const plan_line *line, const char *pattern) {
    return !sqlite3_strglob(pattern, line->detail);
}

const plan_line *find_line(query_plan plan, const char *pattern) {
    for (int i = 0; i < plan.count; i++)
        if (line_says(&plan.lines[i], pattern))
            return &plan.lines[i];
    return NULL;
}

const plan_line *find_child(query_plan plan, int parent, const char *pattern) {
    for (int i = 0; i < plan.count; i++)
        if (plan.lines[i].parent == parent && line_says(&plan.lines[i], pattern))
            return &plan.lines[i];
    return NULL;
}

const plan_line *parent_of(query_plan plan, const plan_line *line) {
    for (const plan_line *earlier = plan.lines; earlier < line; earlier++)
        if (earlier->id == line->parent)
            return earlier;
    return NULL;
}

/* ---- Loops ---- */

bool is_loop(const plan_line *line) {
    return line_says(line, "SCAN *") || line_says(line, "SEARCH *") ||
           line_says(line, "MULTI-INDEX *");
}

bool has_join(query_plan plan) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (is_loop(line) && line != first_loop(plan, line->parent))
            return true;
    return !plan.count;
}

int count_loops(query_plan plan) {
    int loops = 0;
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++) {
        const plan_line *parent = parent_of(plan, line);
        loops += is_loop(line) && !(parent && line_says(parent, "INDEX *"));
    }
    return loops;
}

token table_of_line(const plan_line *line) {
    static const char *const befores[] = {"BLOOM FILTER ON ", "SCAN ", "SEARCH ", "MATERIALIZE ",
                                          "CO-ROUTINE "};
    static const char *const afters[] = {" USING ", " VIRTUAL TABLE INDEX ", " LEFT-JOIN",
                                         " EXISTS", " ("};
    const char *start = NULL;
    for (int i = 0; i < COUNT_OF(befores) && !start; i++)
        start = starts_with(line->detail, befores[i]) ? line->detail + strlen(befores[i]) : NULL;
    if (!start)
        return (token){0};
    token name = word_of(start);
    for (int i = 0; i < COUNT_OF(afters); i++) {
        const char *end = strstr(start, afters[i]);
        name.size = end && end - start < name.size ? (int)(end - start) : name.size;
    }
    return name;
}

bool is_about(const plan_line *line, token table_name) {
    token whole = table_of_line(line), last = whole;
    const char *dot = whole.size ? memchr(whole.text, '.', whole.size) : NULL;
    if (dot)
        last = (token){dot + 1, (int)(whole.text + whole.size - dot - 1), TOKEN_WORD};
    return same_name(table_name, whole) || same_name(table_name, last);
}

const plan_line *first_loop(query_plan plan, int parent) {
    for (int i = 0; i < plan.count; i++)
        if (plan.lines[i].parent == parent && is_loop(&plan.lines[i]))
            return &plan.lines[i];
    return NULL;
}

const plan_line *outer_loop_over(query_plan plan, token table_name) {
    for (int i = 0; i < plan.count; i++) {
        const plan_line *line = &plan.lines[i];
        if (is_loop(line) && is_about(line, table_name))
            return first_loop(plan, line->parent) == line ? line : NULL;
    }
    return NULL;
}

bool is_over_subquery(query_plan plan, const plan_line *loop) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (makes_subquery(line) && is_about(line, table_of_line(loop)))
            return true;
    return false;
}

/* What a loop's line says after its table's name. */
static const char *method_of(const plan_line *loop) {
    token name = table_of_line(loop);
    return name.text ? name.text + name.size : loop->detail;
}

/* A bare SEARCH is for min or max, and may go backwards. */
bool is_in_table_order(const plan_line *loop) {
    const char *method = loop ? method_of(loop) : NULL;
    return loop && (line_says(loop, "SCAN *") ? !*method
                                              : starts_with(method, " USING INTEGER PRIMARY KEY") ||
                                                    starts_with(method, " USING PRIMARY KEY ("));
}

bool is_scan_for_extreme(const plan_line *loop) {
    return line_says(loop, "SEARCH *") && !*method_of(loop);
}

/* Where a line's last parentheses start, if it ends with what is searched for; or else its end. The
 * names of indexes and columns may have parentheses of their own. */
static const char *start_of_search(const char *text) {
    const char *end = text + strlen(text), *last = strrchr(text, '?');
    int depth = 0;
    for (const char *at = last ? strrchr(last, ')') : NULL; at && at > text; at--)
        if (!(depth += (*at == ')') - (*at == '(')))
            return at - 1;
    return end;
}

span index_of_loop(const plan_line *loop) {
    const char *method = method_of(loop);
    if (!starts_with(method, " USING INDEX ") && !starts_with(method, " USING COVERING INDEX "))
        return (span){0};
    const char *name = strstr(method, "INDEX ") + strlen("INDEX ");
    return line_says(loop, "SCAN *") ? span_of(name) : span_between(name, start_of_search(name));
}

/* Passes a subquery's number, as in "SUBQUERY 1" and "(subquery-1)"; or PARTIAL, which any constant
 * condition makes an automatic index. */
static const char *past_accident(const char *start, const char *p) {
    enum { LENGTH = sizeof "subquery " - 1 };
    if (starts_with(p, "PARTIAL COVERING INDEX ("))
        return p + strlen("PARTIAL ");
    bool is_number = p - start >= LENGTH && !sqlite3_strnicmp(p - LENGTH, "subquery", LENGTH - 1);
    return is_number ? p + strspn(p, "0123456789") : p;
}

bool is_same_line(const plan_line *a, const plan_line *b) {
    for (const char *x = a->detail, *y = b->detail;; x++, y++) {
        x = past_accident(a->detail, x);
        y = past_accident(b->detail, y);
        if (*x != *y || !*x)
            return *x == *y;
    }
}

bool has_line(query_plan plan, const plan_line *wanted) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (is_same_line(line, wanted))
            return true;
    return false;
}

bool have_same_loops(query_plan a, query_plan b) {
    for (int i = 0, k = 0;; i++, k++) {
        while (i < a.count && !is_loop(&a.lines[i]))
            i++;
        while (k < b.count && !is_loop(&b.lines[k]))
            k++;
        if (i == a.count || k == b.count)
            return i == a.count && k == b.count && a.count;
        if (!is_same_line(&a.lines[i], &b.lines[k]))
            return false;
    }
}

static bool multiplies_work(query_plan plan, const plan_line *line) {
    return (is_loop(line) && first_loop(plan, line->parent) != line) ||
           line_says(line, "CORRELATED *") || line_says(line, "RECURSIVE STEP") ||
           line_says(line, "* VIRTUAL TABLE INDEX *");
}

bool may_be_costly(query_plan plan) {
    for (int i = 0; i < plan.count; i++)
        if (multiplies_work(plan, &plan.lines[i]))
            return true;
    return !plan.count;
}

bool has_costly_subquery(query_plan plan) {
    for (int i = 0; i < plan.count; i++) {
        const plan_line *line = multiplies_work(plan, &plan.lines[i]) ? &plan.lines[i] : NULL;
        while (line && (line = parent_of(plan, line)))
            if (line_says(line, "*LIST SUBQUERY *") || line_says(line, "*SCALAR SUBQUERY *"))
                return true;
    }
    return !plan.count;
}

/* ---- What a running statement sees of later writes ---- */

static bool copies_subquery(const plan_line *line) {
    return line_says(line, "LIST SUBQUERY *") || line_says(line, "SCALAR SUBQUERY *") ||
           line_says(line, "MATERIALIZE *");
}

bool makes_copy(const plan_line *line) {
    return copies_subquery(line) || line_says(line, "SEARCH * USING AUTOMATIC *") ||
           line_says(line, "BLOOM FILTER ON *");
}

int count_copies(query_plan plan) {
    int copies = 0;
    for (int i = 0; i < plan.count; i++)
        copies += makes_copy(&plan.lines[i]);
    return copies;
}

inner_reading how_inner_is_read(query_plan plan, bool is_in) {
    int loops = 0, subqueries = 0;
    for (int i = 0; i < plan.count; i++) {
        loops += is_loop(&plan.lines[i]);
        subqueries += copies_subquery(&plan.lines[i]);
    }
    if (is_in ? find_child(plan, 0, "LIST SUBQUERY *") != NULL
              : loops == 2 && !subqueries && find_line(plan, "SEARCH * USING AUTOMATIC *"))
        return READS_COPY;
    return plan.count && !count_copies(plan) ? READS_LIVE : READS_BOTH;
}

bool may_use_index(query_plan plan, const plan_line *but) {
    for (int i = 0; i < plan.count; i++)
        if (&plan.lines[i] != but && (line_says(&plan.lines[i], "*USING INDEX *") ||
                                      line_says(&plan.lines[i], "*USING COVERING INDEX *")))
            return true;
    return !plan.count;
}

bool is_correlated_line(query_plan plan, const plan_line *line) {
    return line && (line_says(line, "CORRELATED *") || line_says(line, "* EXISTS *") ||
                    line_says(line, "* EXISTS") || is_correlated_line(plan, parent_of(plan, line)));
}

/*
 * Checks that SQLite plans what is left of a rewritten statement as it plans the original. Its
 * loops then come in the same order and go through the same indexes, and it sorts the same rows.
 */
#include "rewriter.h"

/* With no LIMIT, SQLite may drop a subquery's ORDER BY. */
query_plan plan_of_arm(call *c, rewriter *w, site at) {
    analysis *a = &w->analysis;
    const query *q = at.query;
    if (q == a->syntax.body && !q->arms->next)
        return w->plan;
    const span text = q->limit && !q->arms->next
                          ? span_between(at.arm->text.text, span_end(q->text))
                          : at.arm->text;
    return plan_of(c, a, stand_alone(c, a, q, "%.*s", text.size, text.text));
}

typedef struct plans {
    const rewriter *w;
    query_plan original, rewritten;
    bool *is_matched; /* for each of the original's lines */
} plans;

static bool is_function(const plan_line *line) {
    return line_says(line, "* VIRTUAL TABLE INDEX *:" SHAPE_INDEX_WORD "*");
}

static bool is_subquery(const plan_line *line) {
    return line_says(line, "LIST SUBQUERY *") || line_says(line, "SCALAR SUBQUERY *") ||
           line_says(line, "CORRELATED *") || line_says(line, "* FOR IN-OPERATOR") ||
           line_says(line, "REUSE *") || line_says(line, "CREATE BLOOM FILTER");
}

/* Those for an aggregate's DISTINCT change no order. */
static bool is_sort(const plan_line *line) {
    return line_says(line, "USE TEMP B-TREE FOR *") && !line_says(line, "*(DISTINCT)");
}

/* The next stand-in of a kind that a line may be about, or NULL. */
static const stand_in *stand_in_for(const plans *p, const plan_line *line, stand_in_kind kind,
                                    const stand_in *after) {
    const stand_in *s = after ? after->next : p->w->stand_ins;
    while (s && (s->kind != kind || !is_about(line, s->name)))
        s = s->next;
    return s;
}

/* Whether rewriting added the line, and all under it, and it stands for nothing in the original. */
static bool is_added(const plans *p, const plan_line *line) {
    const plan_line *loop = first_loop(p->rewritten, line->id);
    return stand_in_for(p, line, EMPTY_TABLE, NULL) ||
           (line_says(line, "*(DISTINCT)") && !is_loop(line)) ||
           (loop && is_subquery(line) &&
            (is_about(loop, word_of(UNUSED_TABLE)) || line_says(loop, "SCAN gpumap_values_*") ||
             (is_function(loop) && stand_in_for(p, loop, IDENTITY_TEST, NULL))));
}

static bool has_set_operation(const plans *p, const plan_line *top) {
    for (int i = 0; i < p->rewritten.count; i++) {
        const plan_line *line = &p->rewritten.lines[i];
        if (!is_function(line) || !stand_in_for(p, line, SET_OPERATION, NULL))
            continue;
        while (line && line != top)
            line = parent_of(p->rewritten, line);
        if (line)
            return true;
    }
    return false;
}

/* Views and subqueries that SQLite merges into one join are listed by their tables' names, so two
 * of its loops may not be told apart. */
static bool has_namesake(query_plan plan, const plan_line *loop) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (line != loop && line->parent == loop->parent && is_loop(line) &&
            same_name(table_of_line(line), table_of_line(loop)))
            return true;
    return false;
}

/* Whether a loop gives a fragment's rows in place of the first loop under `parent`. */
static bool stands_in(const plans *p, const plan_line *loop, int parent) {
    stand_in_kind kind = is_function(loop) ? ROWS_FUNCTION : IDENTITY_TEST;
    const plan_line *original = first_loop(p->original, parent);
    for (const stand_in *s = NULL; is_loop(loop) && (s = stand_in_for(p, loop, kind, s));)
        if (!s->loop ||
            (original && is_same_line(original, s->loop) && !has_namesake(p->original, original) &&
             first_loop(p->rewritten, loop->parent) == loop &&
             (kind == ROWS_FUNCTION || is_in_table_order(loop))))
            return true;
    return false;
}

/* The stand-in that gives the groups of the arm whose loops are under a line, if any does. */
static const stand_in *giver_of_groups(const plans *p, int parent) {
    const plan_line *loop = first_loop(p->rewritten, parent);
    const stand_in *s = NULL;
    while (loop && is_function(loop) && (s = stand_in_for(p, loop, ROWS_FUNCTION, s)) &&
           !s->grouping)
        continue;
    return s;
}

/* A function's groups come in the order that the original's did, whoever sorts them. To sort them
 * again for an ORDER BY that they are already in changes nothing. */
static bool sorts_groups(const stand_in *giver, const plan_line *line) {
    return giver && is_sort(line) && !line_says(line, "* FOR DISTINCT") &&
           (giver->grouping == BY_INDEX || line_says(line, "* GROUP BY"));
}

static bool children_match(plans *p, int rewritten_parent, int original_parent);

/* The first of the original's lines from `from` on that a line matches, or -1. */
static int find_match(plans *p, const plan_line *line, int parent, int from) {
    for (int i = from; i < p->original.count; i++) {
        const plan_line *other = &p->original.lines[i];
        if (other->parent != parent || p->is_matched[i])
            continue;
        bool is_compound = line_says(other, "COMPOUND QUERY") || line_says(other, "MERGE *");
        if ((is_compound && has_set_operation(p, line)) ||
            (is_same_line(line, other) && children_match(p, line->id, other->id)))
            return i;
    }
    return -1;
}

/* Subqueries may come in another order. The original has more of those, and of loops, where
 * memberships have gone to a fragment. */
static bool children_match(plans *p, int rewritten_parent, int original_parent) {
    for (int i = 0; i < p->original.count; i++)
        p->is_matched[i] &= p->original.lines[i].parent != original_parent;
    const stand_in *giver = giver_of_groups(p, rewritten_parent);
    if (giver && (giver->grouping == BY_INDEX) ==
                     !!find_child(p->original, original_parent, "USE TEMP B-TREE FOR GROUP BY"))
        return false;
    int next = 0;
    for (int i = 0; i < p->rewritten.count; i++) {
        const plan_line *line = &p->rewritten.lines[i];
        if (line->parent != rewritten_parent || is_added(p, line) || sorts_groups(giver, line) ||
            stands_in(p, line, original_parent))
            continue;
        int match = find_match(p, line, original_parent, is_subquery(line) ? 0 : next);
        if (match < 0)
            return false;
        p->is_matched[match] = true;
        next = is_subquery(line) ? next : match + 1;
    }
    for (int i = 0; i < p->original.count; i++)
        if (p->original.lines[i].parent == original_parent && !p->is_matched[i] &&
            is_sort(&p->original.lines[i]) && !sorts_groups(giver, &p->original.lines[i]))
            return false;
    return true;
}

/* What SQLite copied in the original, it or a fragment must copy now, and no more. */
static bool makes_same_copies(const plans *p) {
    int copies = p->w->copies_in_fragments;
    for (int i = 0; i < p->rewritten.count; i++) {
        const plan_line *line = &p->rewritten.lines[i], *above = line;
        while (above && !is_added(p, above))
            above = parent_of(p->rewritten, above);
        copies += !above && makes_copy(line);
    }
    return copies == count_copies(p->original);
}

bool has_same_plan(call *c, rewriter *w, query_plan rewritten) {
    plans p = {.w = w,
               .original = w->plan,
               .rewritten = rewritten,
               .is_matched = statement_allocate(c, &w->analysis.syntax, w->plan.count)};
    return ok(c) && rewritten.count && children_match(&p, 0, 0) &&
           (!w->has_interleaved_part || makes_same_copies(&p));
}

bool has_own_loops(const rewriter *w, query_plan rewritten) {
    const plans p = {.w = w, .rewritten = rewritten};
    for (const plan_line *line = rewritten.lines; line < rewritten.lines + rewritten.count;
         line++) {
        const plan_line *above = line;
        while (above && !is_added(&p, above))
            above = parent_of(rewritten, above);
        if (!above && is_loop(line) && !is_function(line) &&
            !line_says(line, "SCAN CONSTANT ROW") && !is_over_subquery(rewritten, line))
            return true;
    }
    return false;
}

/* A subquery that is not correlated runs once, wherever it is. */
bool reads_fragments_once(query_plan plan) {
    for (int i = 0; i < plan.count; i++) {
        const plan_line *line = &plan.lines[i];
        if (!is_function(line))
            continue;
        if (first_loop(plan, line->parent) != line)
            return false;
        while ((line = parent_of(plan, line)) && !line_says(line, "LIST SUBQUERY *") &&
               !line_says(line, "SCALAR SUBQUERY *"))
            if (line_says(line, "CORRELATED *") || line_says(line, "RECURSIVE STEP") ||
                line_says(line, "INDEX *"))
                return false;
    }
    return plan.count;
}

void add_stand_in(call *c, rewriter *w, stand_in_kind kind, token name, const plan_line *loop) {
    stand_in *s = statement_allocate(c, &w->analysis.syntax, sizeof *s);
    if (!s)
        return;
    *s = (stand_in){.next = w->stand_ins, .kind = kind, .name = name, .loop = loop};
    w->stand_ins = s;
}

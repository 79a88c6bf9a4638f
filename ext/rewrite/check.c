/*
 * Makes rewritten text fail before any row or effect, once it no longer does what the original
 * would. The WHERE of its first arm starts with
 *
 *     gpumap_check(digest, original, as_given, has_late_part, write, needs, function, fragment,
 * ...) IS NULL
 *
 * which SQLite tests once, before that arm's loops. The digest is of the original's plan, and is 0
 * if nothing depends on that. If the original has views opened, `as_given` is it without. Each
 * fragment comes with the name of the function that reads it. If one may start after the first row,
 * what the original's names mean is noted for gpumap_check_names. write_checks.c has what a write
 * needs.
 */
#include "rewrite.h"
#include "writes.h"

enum { DIGEST, ORIGINAL, AS_GIVEN, HAS_LATE_PART, WRITE, NEEDS, FIRST_FUNCTION };

/* An INSERT's is negative, as it also stands for the pragmas that let it write other tables. */
static int64_t digest_of_plan(call *c, query_plan plan, bool is_insert) {
    uint64_t digest = scans_backwards(c) + 2 * (is_insert && replacing_may_write_more(c));
    for (int i = 0; i < plan.count; i++) {
        const plan_line *parent = parent_of(plan, &plan.lines[i]);
        digest = digest_value(digest + (parent ? parent - plan.lines + 1 : 0),
                              text_value(plan.lines[i].detail));
    }
    int64_t positive = (int64_t)(digest >> 2 | 1);
    return is_insert ? -positive : positive;
}

/* ---- Adding it ---- */

const char *check_of_plan(call *c, rewriter *w) {
    return analysis_format(c, &w->analysis, "gpumap_check(%lld, %Q, '', 0, %s) IS NULL",
                           digest_of_plan(c, w->plan, w->analysis.syntax.kind == INSERTS),
                           w->select, arguments_for_new_table(c, w));
}

const char *check_arguments(call *c, rewriter *w) {
    analysis *a = &w->analysis;
    int64_t digest = w->depends_on_plan ? digest_of_plan(c, w->plan, a->syntax.kind == INSERTS) : 0;
    const char *text = analysis_format(
        c, a, "%lld, %Q, %Q, %d, %s", digest, digest || w->has_late_part ? w->select : "",
        w->select_as_given ? w->select_as_given : "", w->has_late_part, write_arguments(c, w));
    for (const part *p = w->parts; p; p = p->next)
        if (p->function)
            text = analysis_format(c, a, "%s, %Q, %Q", text, p->function, p->detail);
    return text;
}

static const char *check_call(call *c, rewriter *w) {
    return analysis_format(c, &w->analysis, "gpumap_check(%s) IS NULL", check_arguments(c, w));
}

static bool needs_check(const rewriter *w) {
    const part *p = w->parts;
    while (p && !p->function)
        p = p->next;
    return p || w->depends_on_plan || write_needs_check(w);
}

/* A WHERE would keep SQLite from merging an arm with a subquery that has a LIMIT. If that is all
 * that the arm reads, and is sure to be run, its own WHERE comes just as early. */
static const arm *arm_for_check(const statement *s) {
    const arm *first = s->body->arms;
    if (s->kind >= UPDATES || !first || first->where || first->having || !first->from ||
        first->from->next)
        return first;
    const common_table *t =
        first->from->name.kind == TOKEN_END ? NULL : common_table_of(s->body, first->from);
    const query *q = t ? t->query : first->from->query;
    const bool takes_some =
        q && q->limit && q->limit->kind == NODE_LITERAL &&
        strtol(q->limit->text.text, NULL, 10) > 0 &&
        strspn(q->limit->text.text, "0123456789") == (size_t)q->limit->text.size;
    return takes_some && !q->arms->next && q->arms->from && !q->arms->having ? q->arms : first;
}

/* Whether the statement only reads one of gpumap's functions, and all its conditions have gone to
 * that. SQLite then has nothing that it could find to be false. */
static bool has_no_conditions(const statement *s, const arm *first) {
    if (first != s->body->arms || first->next || first->having || !first->from ||
        first->from->next || !is_shape_function(first->from->table.text))
        return false;
    const span where = first->where ? first->where->text : span_of("");
    const char *cursor = where.text;
    for (token t; (t = next_token(&cursor)).text < span_end(where);)
        if (!token_is(t, "1") && !token_is(t, "AND") && !token_is(t, "(") && !token_is(t, ")"))
            return false;
    return true;
}

const char *with_check(call *c, rewriter *w, const char *text) {
    if (!needs_check(w) || !ok(c))
        return text;
    statement s;
    edit_list edits = {0};
    const arm *first =
        recognise_statement(c, text, &s) && !s.unknown.text ? arm_for_check(&s) : NULL;
    const char *test = check_call(c, w);
    w->is_check_sure = first && has_no_conditions(&s, first);
    if (first && first->where) {
        add_insertion(c, &edits, first->where->text.text,
                      analysis_format(c, &w->analysis, "%s AND (", test));
        add_insertion(c, &edits, span_end(first->where->text), ")");
    } else if (first && (first->columns || s.kind == DELETES)) {
        add_insertion(c, &edits, first->after_where,
                      analysis_format(c, &w->analysis, "WHERE %s", test));
    }
    const char *checked = edits.count ? edited(c, w, &edits, span_of(text)) : NULL;
    sqlite3_free(edits.each);
    statement_free(&s);
    return checked;
}

bool keeps_check(call *c, rewriter *w, const char *select) {
    bool is_kept = !needs_check(w) || w->is_check_sure;
    sqlite3_stmt *program = is_kept ? NULL : try_prepare(c, &w->analysis, "EXPLAIN", select);
    while (!is_kept && sql_row(c, program))
        is_kept = opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " Function ") &&
                  !sqlite3_strglob("gpumap_check(*", sql_text(c, program, EXPLAIN_P4));
    sqlite3_finalize(program);
    return is_kept;
}

/* ---- A statement that needs none ----
 *
 * One that gpumap has itself prepared was right at that moment. It stays so until SQLite prepares
 * it again, as that follows any change to a schema that it reads, to a plan or to the authorizer. A
 * new function may come with no such sign. The original would not call it, so that matters only
 * where SQLite runs part of a fragment: in a subquery, or in the whole's place, which looks first.
 *
 * Another statement may come to have the same address. But with the same text it would have its
 * function planned, and those times are counted. */

static uint64_t digest_of_text(sqlite3_stmt *s) {
    return digest_value(0, text_value(sqlite3_sql(s)));
}

/* A table in an attached file can be hidden by one in a file that the statement does not read. */
bool may_be_fresh(const rewriter *w) {
    enum { MAIN_AND_TEMP = 3 };
    return w->is_check_sure && w->facts.schemas <= MAIN_AND_TEMP &&
           !find_line(w->plan, "*SUBQUERY*");
}

void note_fresh_statement(connection *owner, sqlite3_stmt *rewritten) {
    owner->fresh.statement = rewritten;
    owner->fresh.digest = digest_of_text(rewritten);
    owner->fresh.shapes_planned = owner->shapes_planned;
}

static bool is_fresh(const connection *owner) {
    sqlite3_stmt *s = owner->fresh.statement;
    return s && !owner->depth && owner->fresh.shapes_planned == owner->shapes_planned &&
           starting_statement(owner->db) == s && digest_of_text(s) == owner->fresh.digest;
}

/* ---- Running it ---- */

/* A fragment's results may be its table's rowid or its primary key, and must then still be that. */
static bool tells_rows_apart(call *c, fragment *f, column_list columns) {
    analysis *a = &f->analysis;
    const node *first = f->arm->next ? NULL : f->arm->columns->value;
    if (first && first->kind == NODE_NAME)
        return names_rowid(columns, first->name) && reads_rowid(c, a, &f->outer, first->text);
    if (!first || first->kind != NODE_COLLATE)
        return true;
    const char *key = primary_key_of(c, a, &f->outer, columns, qualifier_of(f->arm->from));
    const char *now = key ? stand_alone(c, a, NULL, "%s FROM ", key) : NULL;
    return now && starts_with(f->arm->columns->text.text, now);
}

static void check_fragment(call *c, fragment *f, const char *function) {
    analysis *a = &f->analysis;
    int total_count = 0;
    for (const result_column *col = f->arm->columns; col && gives_totals(function); col = col->next)
        total_count++;
    shape s = shape_of(c, a, (table_columns){0}, total_count, f->arm->group_by);
    table_columns now = {0};
    if (is_function_of(c, a, s, function))
        now.list = columns_of(c, a, f->query, f->outer.from);
    else if ((now = columns_to_declare(c, a, &f->outer)).types)
        s = shape_of(c, a, now, total_count, f->arm->group_by);
    if (ok(c) &&
        (!is_function_of(c, a, s, function) ||
         (!total_count && !tells_rows_apart(c, f, now.list)) || !has_only_anti_joins(c, f)))
        fail_for_schema(c, "a table has gone or its columns have changed");
    if (f->terms.rows >= IN_TABLE_ORDER && (!total_count || f->arm->distinct.text) &&
        !is_scanned_in_table_order(c, a, &f->outer, f->block->order))
        fail_for_schema(c, "a table has a new index");
    if (!shape_function(c, a, s))
        fail_for_schema(c, "the authorizer now hides what gpumap gives");
    if (total_count && !f->arm->distinct.text && !has_own_aggregates(c, a))
        fail_for_schema(c, "an aggregate function has been replaced");
}

static void check_plan(call *c, int64_t digest, const char *original, const char *as_given) {
    analysis a = {.bytes_left = UINT32_MAX};
    if (*as_given && !views_are_unchanged(c, as_given, original))
        fail_for_schema(c, "a view has changed");
    else if (digest_of_plan(c, plan_of(c, &a, original), digest < 0) != digest)
        fail_for_schema(c, "SQLite's plan for it has changed");
    analysis_close(&a);
}

/* Whatever changes a plan or a view makes SQLite prepare the statement again. So the plan of one
 * that has run before need not be looked at, if that has not happened since. */
static void check_plan_once(call *c, int64_t digest, const char *original, const char *as_given) {
    connection *owner = c->connection;
    sqlite3_stmt *running = owner->depth ? NULL : starting_statement(c->db);
    struct checked_statement *last =
        &owner->checked[gm_mix64((uintptr_t)running) % COUNT_OF(owner->checked)];
    int times_prepared = running ? sqlite3_stmt_status(running, SQLITE_STMTSTATUS_REPREPARE, 0) : 0;
    if (running && sqlite3_stmt_status(running, SQLITE_STMTSTATUS_RUN, 0) > 1 &&
        last->statement == running && last->digest == digest &&
        last->times_prepared == times_prepared)
        return;
    check_plan(c, digest, original, as_given);
    *last = (struct checked_statement){ok(c) ? running : NULL, digest, times_prepared};
}

bool check_is_current(call *c, int argc, sqlite3_value **argv, meanings *names) {
    if (argc < FIRST_FUNCTION || (argc - FIRST_FUNCTION) % 2)
        return fail(c, "gpumap_check is only for text from gpumap_rewrite");
    if (sqlite3_value_int64(argv[NEEDS])) {
        const char *write = name_from(c, argv[WRITE], "statement"),
                   *select = name_from(c, argv[ORIGINAL], "statement");
        if (!ok(c) || !check_write(c, write, sqlite3_value_int64(argv[NEEDS]), select))
            return false;
    }
    c->connection->has_skipped_check =
        !sqlite3_value_int(argv[HAS_LATE_PART]) && is_fresh(c->connection);
    if (c->connection->has_skipped_check)
        return true;
    forget_function_list(c->connection);
    int64_t digest = sqlite3_value_int64(argv[DIGEST]);
    const char *original = name_from(c, argv[ORIGINAL], "statement"),
               *as_given = name_from(c, argv[AS_GIVEN], "statement");
    if (digest && original && as_given)
        check_plan_once(c, digest, original, as_given);
    int timeout = argc > FIRST_FUNCTION ? stop_waiting_for_locks(c) : 0;
    for (int i = FIRST_FUNCTION; i < argc && ok(c); i += 2) {
        const char *function = name_from(c, argv[i], "function"),
                   *text = name_from(c, argv[i + 1], "fragment");
        fragment f = {0};
        if (ok(c) && fragment_open(c, &f, text, (gm_value){0}, false))
            check_fragment(c, &f, function);
        fragment_close(&f);
    }
    if (ok(c) && sqlite3_value_int(argv[HAS_LATE_PART]))
        note_meanings(c, original, names);
    wait_for_locks_again(c, timeout);
    return ok(c);
}

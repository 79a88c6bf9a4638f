/*
 * Checks on a write's own program, with its triggers and foreign keys. To explain a write is to
 * reset changes(), so they are made only as it runs, before any effect.
 *
 * Inside a transaction, a write that fails is undone only if its program has a statement journal,
 * which a constraint or a scalar function gives it. Without one it may still fail, for a STRICT
 * type, a rowid that is no integer, a sum's overflow or a long value, and then keeps its earlier
 * rows. Text that is rewritten in parts calls functions, and so must not stand for such a program.
 */
#include "guard/program.h"
#include "rewrite.h"
#include "writes.h"

enum { FIRST_TO_JOURNAL_CALLS = 3039003 };

/* ---- When it is rewritten ---- */

static bool has_one_row_of_values(const statement *s) {
    const char *cursor = s->body->text.text;
    if (s->kind != INSERTS || !token_is(next_token(&cursor), "VALUES"))
        return false;
    int open = 0;
    for (token t; (t = next_token(&cursor)).kind != TOKEN_END;)
        if (!(open += token_is(t, "(") - token_is(t, ")")))
            break;
    return cursor == span_end(s->body->text);
}

/* A write of one row has no earlier ones. */
static bool may_lack_journal(const rewriter *w) {
    const statement *s = &w->analysis.syntax;
    return s->kind >= INSERTS && !w->facts.calls_scalar && !has_one_row_of_values(s) &&
           sqlite3_libversion_number() >= FIRST_TO_JOURNAL_CALLS;
}

/* PRAGMA table_list would connect every virtual table, and those may take locks. */
static bool is_strict(call *c, analysis *a, const from_item *item) {
    const span schema = span_between(item->table.text, item->name.text);
    sqlite3_stmt *listing =
        try_prepare(c, a, "EXPLAIN",
                    analysis_format(c, a, "PRAGMA %.*s quick_check(%.*s)", schema.size, schema.text,
                                    item->name.size, item->name.text));
    bool is = false;
    while (!is && sql_row(c, listing))
        is = !sqlite3_strglob("non-* value in *", sql_text(c, listing, EXPLAIN_P4));
    sqlite3_finalize(listing);
    return is;
}

/* A rowid that is given must be unique too, which makes for a journal if a conflict aborts. */
static bool may_not_abort(const statement *s) {
    return (s->on_conflict.kind != TOKEN_END && !token_is(s->on_conflict, "ABORT")) ||
           mentions(span_between(s->text.text, target_of(s)->table.text), word_of("REPLACE")) ||
           mentions(span_between(span_end(s->body->text), span_end(s->text)), word_of("CONFLICT"));
}

/* If this is wrong, as for a column with its own ON CONFLICT, check_journal finds that out. */
static bool aborts_for_null(call *c, analysis *a) {
    const token choice = a->syntax.on_conflict;
    return (choice.kind == TOKEN_END || token_is(choice, "ABORT") || token_is(choice, "REPLACE")) &&
           has_not_null_column(c, a);
}

/* Any value that is read may then be too long. */
static bool has_lowered_length_limit(call *c) {
    enum { USUAL_LIMIT = 1000000000 };
    return sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1) < USUAL_LIMIT;
}

bool may_keep_rows_on_error(call *c, rewriter *w) {
    analysis *a = &w->analysis;
    const statement *s = &a->syntax;
    const bool may_fail = w->facts.may_fail || w->facts.joins_text || has_lowered_length_limit(c);
    /* Then no call makes for a journal, but a fragment would fail before any row had changed. */
    if (sqlite3_libversion_number() < FIRST_TO_JOURNAL_CALLS)
        return s->kind >= UPDATES && may_fail;
    if (!may_lack_journal(w) || s->kind == DELETES || !is_schema_table(c, NULL, target_of(s)))
        return may_lack_journal(w) && may_fail;
    return (may_fail || is_strict(c, a, target_of(s)) ||
            (may_not_abort(s) && assigns_rowid(c, a))) &&
           !aborts_for_null(c, a);
}

static uint64_t digest_of_write(const char *write) {
    return digest_value(0, text_value(write ? write : "")) | 1;
}

bool is_write_left_alone(call *c, rewriter *w) {
    const struct write_memory *known = &c->connection->writes;
    const uint64_t digest = known->count && w->analysis.syntax.kind >= INSERTS
                                ? digest_of_write(text_of_write(c, w))
                                : 0;
    for (int i = 0; digest && i < COUNT_OF(known->left_alone); i++)
        if (known->left_alone[i] == digest)
            return true;
    return false;
}

/* What a check is asked, as one number. Above these is a digest of the table's row_identity, or of
 * a new one's definition. */
enum { SAME_JOURNAL = 1, SAME_LOOPS = 2, SAME_IDENTITY = 4, SAME_DEFINITION = 8, NEED_BITS = 4 };

static uint64_t digest_of_identity(call *c, analysis *a) {
    const row_identity id = identity_of_target(c, a);
    uint64_t digest = id.is_rowid;
    for (int i = 0; i < id.count; i++)
        digest = digest_value(digest, text_value(id.names[i]));
    return digest >> (NEED_BITS + 1);
}

/* Names are left out, as SQLite tells apart those that repeat by a random number. */
static uint64_t digest_of_definition(call *c, analysis *a, const char *create) {
    const char *cursor = definition_made_by(c, a, create);
    uint64_t digest = 0;
    for (token t, last = {0}; cursor && (t = next_token(&cursor)).kind != TOKEN_END; last = t)
        if (!token_is(last, "(") && !token_is(last, ","))
            digest = digest_bytes(digest, (const uint8_t *)t.text, t.size);
    return digest >> (NEED_BITS + 1);
}

const char *arguments_for_new_table(call *c, rewriter *w) {
    analysis *a = &w->analysis;
    const char *create = a->syntax.kind == CREATES ? text_of_write(c, w) : NULL;
    return create
               ? analysis_format(c, a, "%Q, %llu", create,
                                 digest_of_definition(c, a, create) << NEED_BITS | SAME_DEFINITION)
               : "'', 0";
}

bool write_needs_check(const rewriter *w) {
    return w->is_whole_answer ? w->analysis.syntax.kind >= UPDATES : may_lack_journal(w);
}

const char *write_arguments(call *c, rewriter *w) {
    analysis *a = &w->analysis;
    if (!write_needs_check(w))
        return "'', 0";
    const uint64_t needs = !w->is_whole_answer
                               ? SAME_JOURNAL
                               : digest_of_identity(c, a) << NEED_BITS | SAME_IDENTITY |
                                     (target_of(&a->syntax)->next ? SAME_LOOPS : 0);
    return analysis_format(c, a, "%Q, %llu", text_of_write(c, w), needs);
}

/* ---- When it runs ---- */

/* A search for a child's parent ends by counting a fault and closing its cursor. A scan of a
 * parent's children counts too, but makes for no journal if they are to be deleted or set to NULL.
 */
static bool needs_journal(const instruction *in) {
    enum { ABORTS = 2 };
    return opcode_is(in->opcode, " Function PureFunc VUpdate ") ||
           (opcode_is(in->opcode, " Halt HaltIfNull ") && in->p1 && in->p2 == ABORTS) ||
           (has_opcode(in, "FkCounter") && !in->p1 && in->p2 == 1 && has_opcode(in + 1, "Close"));
}

static bool gives_rowid(const program *p, const instruction *in) {
    if (!has_opcode(in, "MustBeInt") || in->p2)
        return false;
    for (const instruction *later = in; later < p->each + p->count; later++)
        if (has_opcode(later, "Insert") && later->p3 == in->p1)
            return true;
    return false;
}

static bool keeps_rows_on_error(call *c, const program *p) {
    bool may_fail = has_lowered_length_limit(c);
    for (const instruction *in = p->each; in < p->each + p->count; in++) {
        if (needs_journal(in))
            return false;
        may_fail |= opcode_is(in->opcode, " TypeCheck Concat ") || gives_rowid(p, in) ||
                    (has_opcode(in, "AggFinal") && has_operand(in, "sum(1)")) ||
                    (has_opcode(in, "VFilter") && in >= p->each + p->own_count);
    }
    return may_fail;
}

/* One that has rows of a RETURNING still to give holds the transaction open too. */
static int count_unfinished_writes(sqlite3 *db) {
    int count = 0;
    for (sqlite3_stmt *s = NULL; (s = sqlite3_next_stmt(db, s));)
        count += sqlite3_stmt_busy(s) && !sqlite3_stmt_readonly(s);
    return count;
}

/* Outside a transaction, a failure undoes everything. */
static void check_journal(call *c, const char *write) {
    if ((sqlite3_get_autocommit(c->db) && count_unfinished_writes(c->db) < 2) ||
        !may_explain_write(c, write, true))
        return;
    program p = program_of(c, write);
    if (keeps_rows_on_error(c, &p))
        fail_for_write(c, "it may fail half way, and SQLite would then keep its earlier rows");
    program_free(&p);
}

/* Whether a write has a SELECT's loops in their order. Any others are for its foreign keys or its
 * RETURNING. */
static bool has_loops_of(query_plan write, query_plan select) {
    const plan_line *own = write.lines, *end = own + write.count;
    for (const plan_line *line = select.lines; line < select.lines + select.count; line++) {
        if (!is_loop(line))
            continue;
        while (own < end && !(is_same_line(own, line) && !own->parent == !line->parent))
            own++;
        if (own++ == end)
            return false;
    }
    return select.count;
}

static int count_sorts(query_plan plan) {
    int count = 0;
    for (int i = 0; i < plan.count; i++)
        count += line_says(&plan.lines[i], "USE TEMP B-TREE FOR *ORDER BY");
    return count;
}

static int count_backward_loops(call *c, const char *sql) {
    program p = program_of(c, sql);
    int count = 0;
    for (int i = 0; i < p.own_count; i++)
        count += has_opcode(&p.each[i], "Prev");
    program_free(&p);
    return count;
}

/* An UPDATE heeds the ORDER BY of a view or a subquery in its FROM, and a SELECT may not. */
static bool joins_as_select(call *c, analysis *a, const char *write, const char *select) {
    bool has_only_tables = true;
    for (const from_item *item = target_of(&a->syntax)->next; item; item = item->next)
        has_only_tables &= is_schema_table(c, a->syntax.top, item);
    if (!may_explain_write(c, write, true))
        return has_only_tables;
    const query_plan own = plan_of(c, a, write), selects = plan_of(c, a, select);
    return has_loops_of(own, selects) &&
           (has_only_tables || (count_sorts(own) == count_sorts(selects) &&
                                count_backward_loops(c, write) == count_backward_loops(c, select)));
}

bool check_write(call *c, const char *write, uint64_t needs, const char *select) {
    analysis a = {0};
    c->connection->writes.running = digest_of_write(write);
    if (needs & SAME_JOURNAL)
        check_journal(c, write);
    if (needs & SAME_IDENTITY && analysis_open(c, &a, write) &&
        (a.syntax.kind < UPDATES || a.syntax.unknown.text ||
         digest_of_identity(c, &a) != needs >> NEED_BITS))
        fail_for_schema(c, "a table has gone or its columns have changed");
    if (needs & SAME_DEFINITION && !(needs & SAME_IDENTITY) && analysis_open(c, &a, write) &&
        (a.syntax.kind != CREATES || digest_of_definition(c, &a, write) != needs >> NEED_BITS))
        fail_for_schema(c, "the types of its columns have changed");
    if (needs & SAME_LOOPS && needs & SAME_IDENTITY && ok(c) &&
        !joins_as_select(c, &a, write, select))
        fail_for_write(c, "SQLite joins its tables in another order than a SELECT's");
    analysis_close(&a);
    return ok(c);
}

/* ---- Values that are found before an UPDATE starts ---- */

/* Whether a write's triggers, foreign keys or functions may change what the reader reads. */
static bool may_write_more(call *c, analysis *a, const program *p, const program *reader) {
    for (const instruction *in = p->each; in < p->each + p->count; in++) {
        const char *end = has_opcode(in, "Function") && in->p4 ? strrchr(in->p4, '(') : NULL;
        const char *name = end ? analysis_copy(c, a, span_between(in->p4, end)) : NULL;
        const unsigned facts = name ? function_facts(c, &a->functions, name) : 0;
        if (opcode_is(in->opcode, " VUpdate Clear ") ||
            (facts & IS_REPLACED && facts & IS_VOLATILE) ||
            (in >= p->each + p->own_count && has_opcode(in, "OpenWrite") &&
             writes_what_is_read(in, reader)))
            return true;
    }
    return false;
}

static bool would_differ(call *c, analysis *a, const char *write, const char *select) {
    program p = program_of(c, write), reader = program_of(c, select);
    bool may = !p.count || !reader.count || may_write_more(c, a, &p, &reader);
    program_free(&p);
    program_free(&reader);
    return may;
}

/* The UPDATE, with NULL for each of its values but one. */
static const char *with_one_value(call *c, analysis *a, int number) {
    const char *text = "", *rest = a->syntax.text.text;
    for (const result_column *col = a->syntax.body->arms->columns; col; col = col->next) {
        if (!--number || !has_subquery(col->value))
            continue;
        text =
            analysis_format(c, a, "%s%.*s NULL ", text, (int)(col->value->text.text - rest), rest);
        rest = span_end(col->value->text);
    }
    return analysis_format(c, a, "%s%s", text, rest);
}

/* The place of the last loop of a subquery before `at`, or -1. */
static int inner_loop_before(query_plan plan, int at) {
    while (at-- && !(plan.lines[at].parent && is_loop(&plan.lines[at])))
        continue;
    return at;
}

/* SQLite plans a subquery by how often it expects to run it, and may expect less in a write. The
 * value's loops come last, but for a RETURNING's. Before them the write may have more, for tests
 * that the SELECT lacks or has made into joins. */
static bool finds_value_alike(call *c, analysis *a, const char *select, int number) {
    const query_plan own = plan_of(c, a, with_one_value(c, a, number)),
                     selects = plan_of(c, a, select);
    int i = inner_loop_before(own, own.count), k = inner_loop_before(selects, selects.count);
    while (i >= 0 && k >= 0 && is_same_line(&own.lines[i], &selects.lines[k])) {
        i = inner_loop_before(own, i);
        k = inner_loop_before(selects, k);
    }
    const bool has_returning = span_end(a->syntax.body->text) < span_end(a->syntax.text);
    return own.count && selects.count && k < 0 && (i < 0 || !has_returning);
}

bool may_find_values_first(call *c, const char *write, const char *select, int number) {
    analysis a = {0};
    statement finder = {0};
    bool may = analysis_open(c, &a, write) && a.syntax.kind == UPDATES && !a.syntax.unknown.text &&
               recognise_statement(c, select, &finder) && finder.kind == READS &&
               !finder.unknown.text && finder.body->arms->columns &&
               finder.body->arms->columns->value;
    const row_identity id = may ? identity_of_target(c, &a) : (row_identity){0};
    may = id.is_rowid && token_names(finder.body->arms->columns->value->name, *id.names) &&
          !assigns_rowid(c, &a) && !may_see_own_values(c, &a.syntax) &&
          may_explain_write(c, write, true) && !would_differ(c, &a, write, select) &&
          (!number || finds_value_alike(c, &a, select, number));
    statement_free(&finder);
    analysis_close(&a);
    return may && ok(c);
}

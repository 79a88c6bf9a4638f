/* See view.h. */
#include "view.h"

#include "lower.h"
#include "syntax/names.h"

/* The state of looking into one source's view, and the views under it. */
typedef struct resolver {
    source *source; /* its base, stored columns and operations are being filled in */
    const bound_input *base;
    span declined;    /* the first part that was, if any */
    bool is_distinct; /* that part is a SELECT with DISTINCT */
    binder *binder;
    lowering lowering;

    /* The source's rows are those of an input that pass some conditions. */
    const bound_input *input;
    expression_list conditions;
    const expression **results; /* one for each of its columns */
} resolver;

/* Returns false. */
static bool decline_text(resolver *r, span part) {
    r->declined = r->declined.text ? r->declined : part;
    return false;
}

/* ---- What SQLite makes of a view ---- */

/* A digest of a program's instructions that read a column, or stand in for one. */
static uint64_t digest_reads(call *c, sqlite3_stmt *program) {
    static const char *const reading[] = {"Column", "Rowid", "Seek", "Idx", "Null"};
    uint64_t digest = 0;
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        for (int i = 0; i < COUNT_OF(reading); i++)
            digest += strstr(opcode, reading[i]) ? digest_value(0, text_value(opcode)) : 0;
    }
    sqlite3_finalize(program);
    return digest;
}

/* An authorizer may hide a column only when it is read through a view, which shows as a difference
 * from the same SELECT run directly. */
static bool authorizer_agrees(call *c, const table *view, const bound_block *block,
                              const table *under) {
    const span all = block->arm->text, name = block->arm->from->table;
    return digest_reads(c, sql_prepare(c, "EXPLAIN SELECT * FROM %s", view->from)) ==
               digest_reads(c, sql_prepare(c, "EXPLAIN %.*s \"%w\".\"%w\" %.*s",
                                           (int)(name.text - all.text), all.text, under->schema,
                                           under->name, (int)(span_end(all) - span_end(name)),
                                           span_end(name))) &&
           ok(c);
}

bool is_read_as_its_text(call *c, const table *view, const bound_block *block) {
    const span text = block->query->text;
    return digest_reads(c, sql_prepare(c, "EXPLAIN SELECT * FROM %s", view->from)) ==
               digest_reads(
                   c, sql_prepare(c, "EXPLAIN SELECT * FROM (%.*s\n)", text.size, text.text)) &&
           ok(c);
}

/* ---- Going down to the table ---- */

static span rest_from(const query *q, const char *start) {
    return span_between(next_token(&start).text, span_end(q->text));
}

/* The first part that is more than SELECT columns FROM table WHERE condition; or none. A stored
 * view must name its table. */
static span excess_of(const bound_block *block, bool is_stored) {
    const query *q = block->query;
    const arm *of = block->arm;
    if (!of || !of->from || of->distinct.text || (q->with.text && is_stored))
        return q->text;
    if (of->from->next)
        return rest_from(q, of->from->next->whole.text);
    if (of->from->name.kind == TOKEN_END && !(of->from->query && !is_stored))
        return of->from->table;
    /* A window changes the order of the rows, even if its column is never asked for. */
    for (int i = 0; i < block->results.count; i++) {
        const expression *result = block->results.each[i];
        if (result->node && (result->has & HAS_AGGREGATE || has_kind(result->node, NODE_UNKNOWN) ||
                             has_kind(result->node, NODE_WINDOW) ||
                             (result->has & HAS_SUBQUERY && result->has & HAS_UNKNOWN)))
            return result->node->text;
    }
    return of->after_where < span_end(q->text) ? rest_from(q, of->after_where) : (span){0};
}

static bool descend(call *c, resolver *r, const table *view, const bound_block *block);

/* Makes an input, or the table under it, the source's base. */
static bool find_base(call *c, resolver *r, const bound_input *in) {
    source *s = r->source;
    if (in->is_table) {
        table *t = table_open(c, in->schema, in->name, NULL);
        r->binder->may_go_stale |= t && !in->schema && is_attached(t->schema);
        r->base = in;
        s->base = t && has_pages(t) ? t : NULL;
        table_close(s->base ? NULL : t);
    }
    return (ok(c) && (in->block ? descend(c, r, in->view, in->block) : s->base != NULL)) ||
           decline_text(r, in->item->table);
}

/* The same for the table under a subquery or a common table; or a view, if that is given. */
static bool descend(call *c, resolver *r, const table *view, const bound_block *block) {
    source *s = r->source;
    r->is_distinct = block->arm && block->arm->distinct.text;
    if (!block->arm || excess_of(block, view).text)
        return decline_text(r, excess_of(block, view));

    /* NOT INDEXED, for one, changes nothing but the order of the rows. */
    s->layout = digest_bytes(s->layout, block->query->text.text, block->query->text.size);
    const bound_input *in = block->inputs;
    return find_base(c, r, in) &&
           (!view || authorizer_agrees(c, view, block, in->view ? in->view : s->base) ||
            decline_text(r, block->arm->text));
}

/* ---- Coming back up ---- */

/* The place among the source's stored columns of a column of its base, which is added if need be;
 * or -1 after a failure. */
static int stored_column(call *c, source *s, const char *name, bool may_share) {
    for (int i = 0; may_share && i < s->stored_count; i++)
        if (!sqlite3_stricmp(s->stored[i].name, name))
            return i;
    if (!grow(c, &s->stored, s->stored_count, sizeof *s->stored))
        return -1;
    column_describe(c, s->base, name, &s->stored[s->stored_count++]);
    return ok(c) ? s->stored_count - 1 : -1;
}

/* The schema may have been read again since the name was bound. */
static bool find_stored(call *c, lowering *l, const expression *e, gm_field *field) {
    const resolver *r = l->context;
    const int place = e->input == r->base ? stored_column(c, r->source, e->column, true) : -1;
    if (place >= 0 && r->source->stored[place].affinity != e->affinity)
        decline(l, e);
    if (place >= 0)
        *field = field_of_stored(r->source, place);
    return place >= 0;
}

/* The name of the base's column that a result is; or NULL if it is computed. */
static const char *stored_name(const resolver *r, const expression *e) {
    while (e->stands_for || is_kind(e, NODE_COLLATE))
        e = e->stands_for ? e->stands_for : e->operands[0];
    return e->input == r->base ? e->column : NULL;
}

/* Only a SELECT's columns may be computed. */
static bool store_columns(call *c, resolver *r) {
    source *s = r->source;
    bool are_plain = true;
    for (int i = 0; i < s->column_count; i++) {
        const expression *result = r->results[i];
        if (!stored_name(r, result) && !s->table->is_select)
            return decline_text(r, result->node ? result->node->text : r->input->item->table);
        are_plain &= stored_name(r, result) != NULL;
    }
    for (int i = 0; i < s->column_count && ok(c); i++) {
        const char *name = stored_name(r, r->results[i]);
        const int place = name ? stored_column(c, s, name, !are_plain) : -1;
        s->fields[i] = place < 0 ? (gm_field){.column = GM_COMPUTED} : field_of_stored(s, place);
    }
    return ok(c);
}

/* The innermost view's conditions come first. */
static void keep_rows(call *c, lowering *l, const bound_input *in, expression_list conditions) {
    if (in->block)
        keep_rows(c, l, in->block->inputs, in->block->conjuncts);
    for (int i = 0; i < conditions.count; i++) {
        const gm_operand truth = lower_truth(c, l, conditions.each[i]);
        if (has_lowered(c, l))
            gm_add_filter(l->operations, truth);
    }
}

/* The real -2^63 equals the least rowid when SQLite scans, and not when it seeks. */
static bool depends_on_sqlites_plan(const source *s) {
    const gm_operations *list = s->operations;
    bool tests_rowid = false, has_least = false;
    for (const gm_operation *op = list->each; op < list->each + list->count; op++) {
        tests_rowid |= op->code == GM_READ && s->stored[op->number].position == GM_ROWID_POSITION;
        for (uint32_t i = 0; gm_has_list(op->code) && i < op->size; i++)
            has_least |= op->list[i].kind == GM_REAL && op->list[i].real == (double)INT64_MIN;
    }
    return tests_rowid && has_least;
}

/* A pipeline adds its own operations, and reads at most GM_MAX_FIELDS columns. */
static bool leaves_room(const source *s) {
    enum { ROOM = 3 * GM_MAX_KEY_COLUMNS };
    int reads = 0;
    for (uint32_t i = 0; i < s->operations->count; i++)
        reads += s->operations->each[i].code == GM_READ;
    return reads < GM_MAX_FIELDS && s->operations->count + ROOM < GM_MAX_OPERATIONS;
}

/* Gives a source that has a base its stored columns and its operations. */
static bool lower_rows(call *c, resolver *r) {
    source *s = r->source;
    lowering *l = &r->lowering;
    s->fields = arena_allocate(c, &s->memory, s->column_count * sizeof *s->fields);
    l->operations = s->operations = arena_allocate(c, &s->memory, sizeof *s->operations);
    if (!ok(c) || !store_columns(c, r))
        return false;

    lowering_begin(c, l);
    keep_rows(c, l, r->input, r->conditions);
    for (int i = 0; i < s->column_count; i++)
        if (s->fields[i].column == GM_COMPUTED)
            s->fields[i].column += lower_value(c, l, r->results[i]);
    if (!s->stored_count && s->base->column_count)
        stored_column(c, s, s->base->columns->name, true);
    if (l->declined && l->declined->node)
        return decline_text(r, l->declined->node->text);
    return (has_lowered(c, l) && leaves_room(s) && !depends_on_sqlites_plan(s)) ||
           decline_text(r, r->conditions.count ? r->conditions.each[0]->node->text
                                               : r->input->item->table);
}

/* Finds the rows of a source that is some columns of a stored view. */
static bool find_rows_of_view(call *c, resolver *r) {
    const source *s = r->source;
    const bound_block *block = bind_view(c, r->binder, s->table);
    if (!block || !descend(c, r, s->table, block))
        return false;
    r->input = block->inputs;
    r->conditions = block->conjuncts;
    r->results =
        statement_allocate(c, &r->binder->analysis->syntax, s->column_count * sizeof(expression *));
    for (int i = 0; i < s->column_count && ok(c); i++) {
        if (s->columns[i].number < 0 || !block->result_names ||
            block->results.count != s->table->column_count)
            return decline_text(r, block->arm->text);
        r->results[i] = block->results.each[s->columns[i].number];
    }
    return ok(c);
}

/* ---- The source ---- */

static bool is_any_masked(const column *columns, int count) {
    for (int i = 0; i < count; i++)
        if (columns[i].masked)
            return true;
    return false;
}

/* Adds all that decides which rows and values the view has to the source's layout. */
static void digest_base(call *c, source *s) {
    sqlite3_str *spelt = sqlite3_str_new(NULL);
    spell_operations(spelt, s, s->operations);
    s->layout = digest_bytes(s->layout, sqlite3_str_value(spelt), sqlite3_str_length(spelt));
    if (sqlite3_str_errcode(spelt) == SQLITE_NOMEM)
        fail_for_memory(c);
    s->reusable &= !sqlite3_str_errcode(spelt);
    sqlite3_free(sqlite3_str_finish(spelt));
    s->layout = digest_value(s->layout, text_value(s->base->schema));
    for (int i = 0; i < s->stored_count; i++)
        s->layout = gm_mix64(s->layout + s->stored[i].layout);
}

static char *blame_part(call *c, const resolver *r, span whole) {
    const span part = shortened(whole);
    const char *more = part.size < whole.size ? "..." : "";
    if (r->source->table->is_select)
        return r->is_distinct
                   ? format(c, HAS_DISTINCT)
                   : format(c, "the device cannot work out %.*s%s", part.size, part.text, more);
    return format(c,
                  "the view does more than pick and filter one table's rows; copy its rows to a "
                  "table, or simplify this part: %.*s%s",
                  part.size, part.text, more);
}

static char *why_not_simple(call *c, const resolver *r) {
    if (!r->declined.text)
        return format(c, "the authorizer hides part of the view, or the table under it");
    char *part = text_for_message(c, r->declined), *why = blame_part(c, r, span_of(part));
    sqlite3_free(part);
    return why;
}

/* Gives a source a base, or a note that says why not; or else closes it. With no input, it is of a
 * stored view. */
static source *resolve(call *c, resolver *r) {
    source *s = r->source;
    r->lowering = (lowering){.analysis = r->binder->analysis,
                             .memory = &s->memory,
                             .may_decline = s->table->is_select,
                             .find_field = find_stored,
                             .context = r};
    const uint64_t layout = s->layout;
    const bool is_simple = (r->input ? find_base(c, r, r->input) : find_rows_of_view(c, r)) &&
                           lower_rows(c, r) && !is_any_masked(s->columns, s->column_count) &&
                           !is_any_masked(s->stored, s->stored_count);

    /* We may be refused a table that the view may read. */
    s->note = !ok(c) && c->error
                  ? format(c, "gpumap cannot read the table under the view: %s", c->error)
              : is_simple ? NULL
                          : why_not_simple(c, r);
    forget_rejection(c);
    if (is_simple) {
        s->reusable = !s->table->is_select && !r->binder->may_go_stale && !r->lowering.may_go_stale;
        digest_base(c, s);
    } else {
        source_forget_base(s);
        s->layout = layout;
    }
    converter_close(&r->lowering.converter);
    if (ok(c))
        return s;
    source_close(s);
    return NULL;
}

source *source_open(call *c, const char *schema, const char *name, int column_count,
                    const char *const *column_names) {
    source *s = source_describe(c, schema, name, column_count, column_names);
    if (!s)
        explain_query_as_name(c, name);
    if (!s || s->table->kind != VIEW || !s->table->sql)
        return s;
    analysis a = {.bytes_left = UINT32_MAX};
    binder b = {.analysis = &a, .opens_views = true};
    s = resolve(c, &(resolver){.source = s, .binder = &b});
    binder_close(&b);
    analysis_close(&a);
    return s;
}

source *source_open_bound(call *c, binder *b, const bound_input *input, expression_list conditions,
                          expression_list results, const char *select) {
    source *s = source_describe_select(c, select, results.count);
    return s && input ? resolve(c, &(resolver){.source = s,
                                               .binder = b,
                                               .input = input,
                                               .conditions = conditions,
                                               .results = results.each})
                      : s;
}

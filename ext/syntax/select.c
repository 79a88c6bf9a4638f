/* Recognises a query: its WITH, its arms and their clauses. */
#include "syntax.h"

static bool is_any_of(token t, const char *const *words) {
    while (*words && !token_is(t, *words))
        words++;
    return *words;
}

static const char *const join_words[] = {"JOIN",  "NATURAL", "LEFT",  "RIGHT", "FULL",
                                         "OUTER", "INNER",   "CROSS", NULL};

bool starts_clause(token t) {
    static const char *const words[] = {
        "FROM",   "WHERE",     "GROUP", "HAVING", "WINDOW",  "ORDER", "LIMIT",     "UNION",
        "EXCEPT", "INTERSECT", "ON",    "USING",  "INDEXED", "NOT",   "RETURNING", NULL};
    return is_any_of(t, words) || is_any_of(t, join_words);
}

static token recognise_alias(recogniser *r) {
    bool has_one = accept_token(r, "AS") || (token_is_name(r->next) && !starts_clause(r->next));
    return has_one ? take_token(r) : (token){.kind = TOKEN_END};
}

static void expect_token(recogniser *r, const char *text) {
    if (!accept_token(r, text))
        give_up_from(r, r->next.text);
}

/* `*` or `table.*`. */
static bool accept_star(recogniser *r, token *table) {
    recogniser ahead = *r;
    if (token_is_name(ahead.next) && !(take_token(&ahead).size && accept_token(&ahead, ".")))
        return false;
    if (!accept_token(&ahead, "*"))
        return false;
    *table = token_is_name(r->next) ? r->next : (token){.kind = TOKEN_END};
    *r = ahead;
    return true;
}

static result_column *recognise_columns(call *c, recogniser *r) {
    result_column *first = NULL, **link = &first, *col;
    do {
        if (!(col = *link = statement_allocate(c, r->statement, sizeof *col)))
            break;
        link = &col->next;
        const char *start = r->next.text;
        col->value = accept_star(r, &col->star_table) ? NULL : recognise_expression(c, r);
        col->text = taken_since(r, start);
        /* A comment after the expression is part of its name. */
        col->name = span_between(start, r->next.text);
        while (col->name.size && strchr(SPACES, span_end(col->name)[-1]))
            col->name.size--;
        if (col->value)
            col->alias = recognise_alias(r);
    } while (accept_token(r, ","));
    return first;
}

void recognise_table_name(recogniser *r, from_item *item) {
    const char *start = r->next.text;
    if (!token_is_name(r->next))
        give_up_from(r, start);
    item->name = take_token(r);
    if (accept_token(r, ".")) {
        item->schema = item->name;
        item->name = take_token(r);
    }
    item->whole = item->text = item->table = taken_since(r, start);
}

void recognise_index_choice(recogniser *r) {
    if (accept_token(r, "INDEXED") && accept_token(r, "BY"))
        take_token(r);
    else if (accept_token(r, "NOT"))
        expect_token(r, "INDEXED");
}

static void recognise_table(call *c, recogniser *r, from_item *item) {
    const char *start = r->next.text;
    if (!accept_token(r, "(")) {
        recognise_table_name(r, item);
        if (accept_token(r, "(")) {
            skip_to_close(r);
            item->name = (token){.kind = TOKEN_END};
        }
    } else if (starts_query(r->next)) {
        item->query = recognise_query(c, r);
        expect_token(r, ")");
    } else {
        skip_to_close(r);
        item->join = OTHER_JOIN;
    }
    item->table = taken_since(r, start);
    item->alias = recognise_alias(r);
    recognise_index_choice(r);
    item->text = taken_since(r, start);
}

/* False if none comes next. */
static bool recognise_join(recogniser *r, join_kind *kind) {
    *kind = INNER_JOIN;
    if (!is_any_of(r->next, join_words))
        return accept_token(r, ",");
    while (is_any_of(r->next, join_words) && !token_is(r->next, "JOIN")) {
        token word = take_token(r);
        if (token_is(word, "NATURAL") || token_is(word, "RIGHT") || token_is(word, "FULL"))
            *kind = OTHER_JOIN;
        else if (token_is(word, "LEFT") && *kind == INNER_JOIN)
            *kind = LEFT_JOIN;
    }
    expect_token(r, "JOIN");
    return true;
}

from_item *recognise_from(call *c, recogniser *r) {
    from_item *first = NULL, **link = &first, *item;
    const char *start = r->next.text;
    join_kind join = INNER_JOIN;
    do {
        if (!(item = *link = statement_allocate(c, r->statement, sizeof *item)))
            break;
        link = &item->next;
        item->join = join;
        recognise_table(c, r, item);
        /* After the first table, ON starts an INSERT's ON CONFLICT. */
        if (item != first && accept_token(r, "ON")) {
            item->on = recognise_expression(c, r);
        } else if (accept_token(r, "USING") && accept_token(r, "(")) {
            item->using_names = recognise_expressions(c, r);
            expect_token(r, ")");
        }
        item->whole = taken_since(r, start);
        start = r->next.text;
    } while (recognise_join(r, &join));
    return first;
}

static void recognise_arm(call *c, recogniser *r, arm *a) {
    const char *start = r->next.text;
    if (accept_token(r, "VALUES")) {
        while (accept_token(r, "(")) {
            skip_to_close(r);
            accept_token(r, ",");
        }
        a->text = taken_since(r, start);
        a->after_where = start;
        return;
    }
    expect_token(r, "SELECT");
    if (token_is(r->next, "DISTINCT"))
        a->distinct = (span){.text = take_token(r).text, .size = sizeof "DISTINCT" - 1};
    else
        accept_token(r, "ALL");
    a->columns = recognise_columns(c, r);
    if (accept_token(r, "FROM"))
        a->from = recognise_from(c, r);
    if (accept_token(r, "WHERE"))
        a->where = recognise_expression(c, r);
    a->after_where = r->last_end;
    if (accept_token(r, "GROUP") && accept_token(r, "BY"))
        a->group_by = recognise_expressions(c, r);
    if (accept_token(r, "HAVING"))
        a->having = recognise_expression(c, r);
    if (accept_token(r, "WINDOW"))
        a->windows = recognise_windows(c, r);
    a->text = taken_since(r, start);
}

void recognise_arms(call *c, recogniser *r) {
    compound joined_by = FIRST_ARM;
    bool keeps_repeats = false;
    for (arm **link = &r->query->arms, *a;
         (a = *link = statement_allocate(c, r->statement, sizeof *a)); link = &a->next) {
        a->joined_by = joined_by;
        a->keeps_repeats = keeps_repeats;
        recognise_arm(c, r, a);
        joined_by = accept_token(r, "UNION")       ? UNION_ARM
                    : accept_token(r, "EXCEPT")    ? EXCEPT_ARM
                    : accept_token(r, "INTERSECT") ? INTERSECT_ARM
                                                   : FIRST_ARM;
        if (joined_by == FIRST_ARM)
            break;
        keeps_repeats = accept_token(r, "ALL");
    }
}

static void recognise_common_table(call *c, recogniser *r, common_table *t) {
    const char *start = r->next.text;
    t->name = take_token(r);
    if (accept_token(r, "(")) {
        t->column_names = recognise_expressions(c, r);
        expect_token(r, ")");
    }
    expect_token(r, "AS");
    accept_token(r, "NOT");
    accept_token(r, "MATERIALIZED");
    expect_token(r, "(");
    t->query = recognise_query(c, r);
    expect_token(r, ")");
    t->text = taken_since(r, start);
}

query *begin_query(call *c, recogniser *r) {
    query *q = statement_allocate(c, r->statement, sizeof *q);
    if (!q)
        return NULL;
    *q = (query){.text.text = r->next.text, .outer = r->query};
    r->query = q;
    if (++r->depth > MAX_NESTING)
        give_up_from(r, q->text.text);
    if (!accept_token(r, "WITH"))
        return q;
    accept_token(r, "RECURSIVE");
    common_table **link = &q->common_tables;
    do {
        if (!(*link = statement_allocate(c, r->statement, sizeof **link)))
            return NULL;
        recognise_common_table(c, r, *link);
        link = &(*link)->next;
    } while (accept_token(r, ","));
    q->with = taken_since(r, q->text.text);
    return ok(c) ? q : NULL;
}

node *recognise_ordering(call *c, recogniser *r) {
    node *first = NULL, **link = &first;
    do {
        if (!(*link = recognise_expression(c, r)))
            break;
        node *term = *link;
        link = &term->next;
        term->descends = !accept_token(r, "ASC") && accept_token(r, "DESC");
        term->has_nulls_first =
            accept_token(r, "NULLS") ? token_is(take_token(r), "FIRST") : !term->descends;
    } while (accept_token(r, ","));
    return first;
}

void end_query(call *c, recogniser *r) {
    query *q = r->query;
    if (accept_token(r, "ORDER") && accept_token(r, "BY"))
        q->order_by = recognise_ordering(c, r);
    if (accept_token(r, "LIMIT"))
        q->limit = recognise_expression(c, r);
    if (q->limit && accept_token(r, "OFFSET")) {
        q->offset = recognise_expression(c, r);
    } else if (q->limit && accept_token(r, ",")) {
        q->offset = q->limit;
        q->limit = recognise_expression(c, r);
    }
    q->text = taken_since(r, q->text.text);
    r->query = (query *)q->outer;
    r->depth--;
}

query *recognise_query(call *c, recogniser *r) {
    query *q = begin_query(c, r);
    if (q)
        recognise_arms(c, r);
    if (!q || !ok(c))
        return NULL;
    end_query(c, r);
    return ok(c) ? q : NULL;
}

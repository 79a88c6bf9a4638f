/* Subqueries in expressions, and the WHERE clauses that have them. See queries.h. */
#include "queries.h"

bool may_nest(void) {
    return draft.depth < 2;
}

const char *filtered(const relation *from) {
    const char *where = from->where;
    for (int i = one_in(2) + one_in(6); i; i--)
        where = both(where, test_of(from));
    if (may_nest() && one_in(draft.depth ? 8 : 4))
        where = both(where, subquery_test(from));
    return text("FROM %s%s%s", from->sql, where ? " WHERE " : "", where);
}

/* The FROM clause of a subquery, and the outer row as that can name it. */
typedef struct subquery {
    relation outer, inner;
} subquery;

static void open_subquery(subquery *s, const relation *outer) {
    draft.depth++;
    s->outer = *outer;
    s->outer.allows_bare_names = false;
    s->inner = any_from(1 + one_in(4) + one_in(16));
}

/* Gives its FROM and WHERE. Now and then a subquery within it is tied to the outer row too. */
static const char *close_subquery(subquery *s) {
    if (may_nest() && one_in(20))
        s->inner.where = both(s->inner.where, subquery_test(&s->outer));
    const char *clauses = filtered(&s->inner);
    draft.depth--;
    return clauses;
}

static void correlate(subquery *s) {
    relation *inner = &s->inner;
    const bool has_key = s->outer.rows * inner->rows > 20 * warehouse.most_rows || !one_in(10);
    for (int i = has_key ? 1 + one_in(10) : 0; i; i--)
        inner->where = both(inner->where, equality_of(any_key_pair(&s->outer, inner)));
    if (!has_key || one_in(4))
        inner->where = both(inner->where, inequality_between(&s->outer, inner));
    if (one_in(6))
        inner->where = both(inner->where, test_of(&s->outer));
}

static const char *any_exists(const relation *outer) {
    subquery s;
    open_subquery(&s, outer);
    if (!is_odd())
        correlate(&s);
    if (one_in(4))
        s.inner.where = both(s.inner.where, inequality_between(&s.outer, &s.inner));
    const char *ending = is_odd() ? vary("{ LIMIT 1| LIMIT 1 OFFSET 1| GROUP BY 1}") : "";
    return vary("{||NOT }EXISTS (SELECT {1|1|*} %s%s)", close_subquery(&s), ending);
}

static const char *any_in(const relation *outer) {
    subquery s;
    open_subquery(&s, outer);
    const key_pair keys = any_key_pair(outer, &s.inner);
    const char *left = keys.left.sql, *right = keys.right.sql, *ending = "";
    const bool is_negated = one_in(3);
    if (is_negated && one_in(2))
        s.inner.where = both(s.inner.where, text("%s IS NOT NULL", right));
    if (one_in(8))
        correlate(&s);
    if (one_in(6)) {
        const char *total = aggregate_of(&s.inner).sql;
        ending = vary(" GROUP BY %s {HAVING %s > 1|ORDER BY %s DESC LIMIT 3}", right, total);
    } else if (one_in(10)) {
        left = text("(%s, %s)", left, field_of(outer, GRADES).sql);
        right = text("%s, %s", right, field_of(&s.inner, GRADES).sql);
    } else if (is_odd()) {
        ending = vary(" {LIMIT 4|{UNION|UNION ALL|EXCEPT} SELECT {id4|k|NULL} FROM t4}");
    }
    return vary("%s %sIN (SELECT {|||||DISTINCT }%s %s%s)", left, is_negated ? "NOT " : "", right,
                close_subquery(&s), ending);
}

/* It is a total, or the first of some rows, which may be in no stated order. */
field scalar_subquery(const relation *outer) {
    subquery s;
    open_subquery(&s, outer);
    const bool is_total = !one_in(3);
    field result = is_total ? aggregate_of(&s.inner) : value_of(&s.inner, ANY_DOMAIN);
    const char *ending = "";
    if (!is_total && one_in(2)) {
        const char *by = field_of(&s.inner, ANY_DOMAIN).sql;
        ending = vary(" ORDER BY %s%s LIMIT 1{|||| OFFSET 1}", by, any_direction());
    } else if (is_total && is_odd()) {
        ending = text(" GROUP BY %s", field_of(&s.inner, JOINABLE).sql);
    }
    if (!one_in(4))
        correlate(&s);
    if (is_odd() && one_in(2))
        return (field){vary("(SELECT {count(*)|max(x)} FROM (SELECT %s AS x %s%s))", result.sql,
                            close_subquery(&s), ending),
                       OTHERS, outer->rows};
    return (field){text("(SELECT %s %s%s)", result.sql, close_subquery(&s), ending), result.domain,
                   outer->rows / 3 + 1};
}

static const char *any_comparison(const relation *outer) {
    const field value = scalar_subquery(outer);
    const domain alike = value.domain & (SUMS | OTHERS) ? AMOUNTS | SUMS : value.domain;
    if (one_in(3) || !has_field(outer, alike))
        return around("{@ {> 0|> 1|<> 2|IS NOT NULL}|coalesce(@, 0) < 3}", value.sql);
    return vary("%s {=|<|<=|<=|>|>=|>=|<>} %s", field_of(outer, alike).sql, value.sql);
}

const char *subquery_test(const relation *outer) {
    static const char *(*const kinds[])(const relation *) = {any_exists, any_in, any_comparison};
    const char *test = PICK(kinds)(outer);
    if (one_in(6)) {
        const char *other = one_in(4) ? PICK(kinds)(outer) : test_of(outer);
        return one_in(2) ? text("(%s OR %s)", test, other) : text("(%s OR %s)", other, test);
    }
    return is_odd() ? around("{NOT (@)|(@) IS {NOT TRUE|NULL}|CASE WHEN @ THEN 0 ELSE 1 END}", test)
                    : test;
}

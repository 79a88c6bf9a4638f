/* IN, EXISTS and joins, and the WHERE clauses that hold them. */
#include "generator.h"

/* With no index, plain SQLite takes quadratic time for most memberships, and is cut off. So one of
 * their sides is usually small. */
static const table *affordable_table(void) {
    const table *t = any_table();
    while (t->rows > FEW_ROWS && (draft.outer_rows > FEW_ROWS || draft.depth) && !one_in(3))
        t = any_table();
    return t;
}

static term inner_term(const table *t, const term *outer) {
    term inner = any_term(t);
    /* Under one name, the inner table would hide the outer. That is allowed now and then. */
    while (!strcmp(inner.qualifier, outer->qualifier) && !one_in(10))
        inner = any_term(t);
    return inner;
}

static term seen_from_inside(const term *outer) {
    term seen = *outer;
    seen.is_alone = false;
    return seen;
}

static int any_width(void) {
    return !one_in(4) ? 1 : one_in(6) ? 3 : 2;
}

/* What picks some of the inner rows, or NULL. */
static const char *inner_condition(const term *inner) {
    if (below(5) < 3)
        return NULL;
    if (draft.depth >= 2 || !one_in(4))
        return condition(inner);
    draft.depth++;
    const char *nested = filter(inner);
    draft.depth--;
    return text("(%s)", nested);
}

static const char *conjoin(const char *first, const char *second) {
    if (!first || !second)
        return first ? first : second;
    return one_in(2) ? text("%s AND %s", first, second) : text("%s AND %s", second, first);
}

static const char *key_list(const term *from, int width) {
    const char *list = key_of(from, width > 1 && !one_in(4) ? FIRST_KEY : any_key_column());
    for (int i = 1; i < width; i++)
        list = text("%s, %s", list,
                    key_of(from, one_in(4) ? any_key_column() : (column)(FIRST_KEY + i)));
    return list;
}

/* ---- IN ---- */

static const char *in_select(const term *outer, int width) {
    bool is_correlated = one_in(16) && !(current.size && draft.depth);
    const table *t = width > 1 || is_correlated ? affordable_table() : any_table();
    term inner = inner_term(t, outer), seen = seen_from_inside(outer);
    const char *keys = key_list(&inner, width), *where = inner_condition(&inner);
    if (is_correlated && width == 1 && one_in(2))
        keys = spell_name(outer->table->columns[OWN_KEY]); /* the classic slip of the pen */
    else if (is_correlated)
        where = conjoin(
            where, text("%s = %s", column_of(&inner, SECOND_KEY), column_of(&seen, SECOND_KEY)));
    const char *rest = text("%s FROM %s%s%s", keys, inner.text, where ? " WHERE " : "", where);
    switch (below(24)) {
    case 0:
    case 1:
    case 2:
        return vary("SELECT {DISTINCT|DISTINCT|ALL} %s", rest);
    case 3:
        return vary("SELECT %s ORDER BY %s{| DESC}{| LIMIT 1| LIMIT 5| LIMIT 3 OFFSET 2| LIMIT -1}",
                    rest, column_of(&inner, SERIAL));
    case 4:
        return vary("SELECT %s {LIMIT 1|LIMIT 4|GROUP BY 1|GROUP BY 1 HAVING max(v) > 2|ORDER BY "
                    "1|ORDER BY 1 LIMIT 3}",
                    rest);
    case 5:
        return text("SELECT %s %s SELECT %s", rest, vary("{UNION|UNION ALL|EXCEPT|INTERSECT}"),
                    width == 1   ? "k FROM single"
                    : width == 2 ? "* FROM pair"
                                 : "k, l, k FROM pair");
    case 6:
        return text("WITH local AS (SELECT %s) SELECT * FROM local", rest);
    case 7:
        /* Older versions take this for a list of one value, from the first row. */
        return text(width == 1 ? "(SELECT %s)" : "SELECT %s", rest);
    default:
        return text("SELECT %s", rest);
    }
}

static const char *in_membership(const term *outer) {
    int width = current.size && draft.depth ? 1 : any_width();
    const char *left = one_in(50) && width == 1 ? constant() : key_list(outer, width), *right;
    if (width < 3 && one_in(12))
        right =
            width == 1 ? vary("{single|main.single|\"single\"|(SELECT * FROM single)}") : "pair";
    else if (width == 1 && one_in(30))
        right =
            add_cte("(k)", vary("{VALUES (1), ('7'), ('a')|SELECT value FROM json_each('[1, 7]')|"
                                "SELECT k FROM single}"));
    else if (width == 1 && one_in(30))
        right =
            vary("(SELECT {value|DISTINCT value|+key|j.atom} FROM json_each('[1, 7, \"a\", 1.5]') "
                 "AS j{| WHERE value <> 7})");
    else
        right = text("(%s)", in_select(outer, width));
    return vary(width > 1 ? "(%s) {NOT |}IN %s" : "%s {NOT |}IN %s", left, right);
}

/* ---- EXISTS and joins ---- */

/* Equalities between the two. `first` is set to the inner column in the first of them. */
static const char *equalities(const term *outer, const term *inner, column *first) {
    const char *all = NULL;
    for (int i = 0, width = any_width(); i < width; i++) {
        column which = width > 1 && !one_in(4) ? (column)(FIRST_KEY + i) : any_key_column();
        const char *sides[2] = {key_of(inner, which)};
        sides[1] = key_of(outer, one_in(2) ? which : any_key_column());
        size_t left = below(2);
        const char *equality = vary("%s {=|=|=|=|=|=|==|IS} %s", sides[left], sides[!left]);
        all = conjoin(all, one_in(8) ? text("(%s)", equality) : equality);
        *first = i ? *first : which;
    }
    if (one_in(30))
        all = text("(%s) = (%s)", key_list(inner, 2), key_list(outer, 2));
    /* These go just beyond a membership. */
    if (one_in(30))
        all = vary("(%s {AND|AND|OR} %s {<|<>} %s)", all, column_of(inner, AMOUNT),
                   column_of(outer, AMOUNT));
    else if (one_in(20))
        all = conjoin(all, condition(outer));
    return all;
}

static const char *exists_membership(const term *outer) {
    term inner = inner_term(affordable_table(), outer), seen = seen_from_inside(outer);
    column first;
    const char *where = one_in(40) ? "1" : equalities(&seen, &inner, &first);
    where = conjoin(where, inner_condition(&inner));
    /* This one's outer table is two queries up. */
    if (!current.size && !draft.depth && one_in(25)) {
        draft.depth++;
        where = conjoin(where, membership(&seen));
        draft.depth--;
    }
    const char *columns = one_in(25) ? vary("{count(*)|max(v)|v AS a|?}")
                                     : vary("{1|1|*|NULL|'x'|1 AS \"a\"|DISTINCT 1|n}");
    const char *end = one_in(25) ? vary(" {LIMIT 0|LIMIT 1 OFFSET 1|GROUP BY g HAVING sum(1) > 1|"
                                        "ORDER BY 1|LIMIT 2|LIMIT 1, 0|LIMIT 0, 1}")
                                 : vary("{||| LIMIT 1}");
    return vary("{NOT |}EXISTS (SELECT %s FROM %s WHERE %s%s)", columns, inner.text, where, end);
}

const char *membership(const term *outer) {
    bool must_be_linear = current.size && (draft.depth || !draft.outer_rows);
    return must_be_linear || below(5) < 3 ? in_membership(outer) : exists_membership(outer);
}

static const char *outer_join(void) {
    return sqlite3_libversion_number() >= 3039000 && one_in(2) ? "RIGHT JOIN" : widest_join();
}

join any_join(const term *outer) {
    join j = {inner_term(affordable_table(), outer)};
    term seen = seen_from_inside(outer);
    j.inner.is_alone = false;
    if (j.inner.table->rows > draft.outer_rows)
        draft.outer_rows = j.inner.table->rows;
    column key = FIRST_KEY;
    bool is_using = one_in(5), is_anti = one_in(2);
    const char *on = is_using ? NULL : equalities(&seen, &j.inner, &key);
    if (on && one_in(4))
        on = conjoin(on, one_in(4) && !current.size ? membership(one_in(2) ? &seen : &j.inner)
                                                    : condition(&j.inner));
    const char *constraint = on ? text("ON %s", on) : vary("USING ({a|a|a, b|\"a\"})");
    if (is_anti) {
        /* A column that a matching row may hold NULL in makes it more than a membership. */
        column tested = one_in(6) ? AMOUNT : one_in(3) ? SERIAL : key;
        j.text = vary(" LEFT {|OUTER }JOIN %s %s", j.inner.text, constraint);
        j.where = vary("%s {IS NULL|IS NULL|ISNULL}", column_of(&j.inner, tested));
    } else if (!on && !current.size && one_in(5)) {
        j.text =
            text(" NATURAL %s %s", one_in(4) ? outer_join() : vary("{|LEFT }JOIN"), j.inner.text);
        j.where = "1";
    } else if (on && one_in(4)) {
        j.text = text(", %s", j.inner.text);
        j.where = on;
    } else {
        j.text = text(" %s %s %s", one_in(12) ? outer_join() : vary("{|||INNER |CROSS |LEFT }JOIN"),
                      j.inner.text, constraint);
        j.where = one_in(3) ? condition(&j.inner) : "1";
    }
    return j;
}

/* ---- WHERE ---- */

static const char *nested_membership(const term *outer) {
    const char *test = membership(outer);
    switch (below(24)) {
    case 0:
    case 1:
        return text("(%s OR %s)", test, condition(outer));
    case 2:
        return text("(%s OR %s)", test, membership(outer));
    case 3:
    case 4:
        return around("{NOT @|NOT (@)|NOT NOT @}", test);
    case 5:
        return around("{(@) IS {NULL|NOT TRUE|FALSE|NOT NULL}|@ = 0|CASE WHEN @ THEN 0 ELSE 1 END|"
                      "coalesce(@, 1)|@ IS NOT 1|1 BETWEEN 0 AND (@)}",
                      test);
    case 6:
    case 7:
        return text("(%s)", test);
    default:
        return test;
    }
}

const char *filter(const term *outer) {
    const char *all = nested_membership(outer);
    if (one_in(7))
        all = conjoin(all, nested_membership(outer));
    if (one_in(3))
        all = conjoin(all, condition(outer));
    /* With no parentheses, what looks ANDed into the WHERE is not. */
    if (one_in(30))
        all = text("%s OR %s", all, condition(outer));
    return all;
}

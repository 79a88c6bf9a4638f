/* SELECT statements. Many show the order in which rows are met: by LIMIT, ties, group_concat, bare
 * columns, sums that round or overflow, and which of two equal values stands for a group. */
#include "generator.h"

/* Adds a join to the FROM clause, and returns its conditions for the WHERE. */
static const char *add_join(body *b, const char **from) {
    join j = any_join(b->outer.is_alone || one_in(2) ? &b->outer : &b->joined);
    b->outer.is_alone = false;
    b->joined = j.inner;
    *from = text("%s%s", *from, j.text);
    return j.where;
}

static body body_of(const table *t, bool needs_membership) {
    draft.outer_rows = 0;
    body b = {any_term(t)};
    draft.outer_rows = t->rows;
    b.joined = b.outer;
    const char *from = b.outer.text, *where;
    if (needs_membership && one_in(4)) {
        where = add_join(&b, &from);
        if (!current.size && one_in(5))
            where = text("%s AND %s", where, add_join(&b, &from));
        if (one_in(2))
            where =
                text("%s AND (%s)", where,
                     one_in(2) ? condition(&b.outer) : filter(one_in(4) ? &b.joined : &b.outer));
    } else {
        where = needs_membership ? filter(&b.outer) : one_in(3) ? condition(&b.outer) : NULL;
    }
    b.text = where ? text("FROM %s WHERE %s", from, where) : text("FROM %s", from);
    return b;
}

body any_body(void) {
    return body_of(current.size && !one_in(4) ? &current.tables[below(2)] : any_table(), true);
}

static const char *maybe_named(const char *value) {
    return one_in(5) ? vary("%s {AS r|AS \"an \"\"alias\"|r|AS 'r'}", value) : value;
}

static const char *any_limit(void) {
    return one_in(4) ? vary(" LIMIT {1|3|10|0|2 OFFSET 2|1, 4}") : "";
}

/* ---- Rows ---- */

static const char *result_columns(const body *b) {
    if (!current.size && one_in(3))
        return one_in(3) ? text("%s.*", spell_name(b->outer.qualifier)) : "*";
    const char *list = maybe_named(key_of(&b->outer, any_key_column()));
    for (uint64_t more = below(3); more; more--)
        list = text(
            "%s, %s", list,
            maybe_named(one_in(8) ? constant()
                                  : column_of(one_in(3) ? &b->joined : &b->outer, below(COLUMNS))));
    return list;
}

static trial select_rows(void) {
    bool tests_in_column = one_in(2);
    body b = tests_in_column && one_in(2) ? body_of(any_table(), false) : any_body();
    const char *columns = result_columns(&b), *end = "";
    if (tests_in_column)
        columns = text("%s, %s", columns,
                       maybe_named(around("{@|@|CASE WHEN @ THEN 'in' ELSE 'out' END|NOT @}",
                                          membership(&b.outer))));
    /* WHERE may use an alias, but only if no column has its name. */
    if (b.outer.is_alone && !tests_in_column && !current.size && one_in(15)) {
        const char *alias = vary("{k|b|z}");
        columns = text("%s, %s AS %s", columns, key_of(&b.outer, FIRST_KEY), alias);
        b.text = vary("%s AND %s {NOT |}IN (SELECT k FROM single{|| WHERE k <> %s})", b.text, alias,
                      alias);
    }
    if (one_in(15))
        columns = text("%s, row_number() OVER (%s)", columns,
                       one_in(2) ? "" : text("PARTITION BY %s", column_of(&b.outer, CATEGORY)));
    if (one_in(4)) {
        const char *first = one_in(4) ? membership(&b.outer) : column_of(&b.outer, below(COLUMNS));
        end = vary(" ORDER BY %s{| DESC| NULLS LAST}", first);
        if (one_in(2))
            end = vary("%s, %s{| DESC}", end, column_of(&b.outer, SERIAL));
    }
    return (trial){text("SELECT %s%s %s%s%s", one_in(8) ? "DISTINCT " : "", columns, b.text, end,
                        any_limit())};
}

/* ---- Totals ---- */

static const char *any_aggregate(const body *b) {
    const term *from = &b->outer;
    const char *amount = column_of(from, !one_in(8) ? AMOUNT : SERIAL);
    switch (below(16)) {
    case 0:
    case 1:
    case 2:
        return vary("{count(*)|count(*)|COUNT(*)|count()|count(1)}");
    case 3:
        return vary("count({||DISTINCT }%s)", column_of(from, any_key_column()));
    case 4:
        return around("{total(@)|sum(DISTINCT @)|sum(@) * 2|coalesce(sum(@), 0)|max(@) - min(@)|"
                      "sum(@ + 1)|count(*) FILTER (WHERE @ > 2)|max(min(@), 2)}",
                      amount);
    case 12:
        return vary("{min|max|sum|avg}(%s)", key_of(from, any_key_column()));
    case 13:
        return one_in(2) ? text("group_concat(%s)", amount) : column_of(from, below(COLUMNS));
    case 14:
        if (one_in(2))
            return vary("{count|min|max}(%s)", column_of(&b->joined, CATEGORY));
        return one_in(2) ? text("sum(%s)", membership(from)) : "count(*)";
    default:
        return vary("{sum|sum|min|max|avg}(%s)", amount);
    }
}

static const char *any_group(const body *b) {
    return one_in(2) ? column_of(one_in(3) ? &b->joined : &b->outer, one_in(6) ? SERIAL : CATEGORY)
                     : key_of(&b->outer, any_key_column());
}

static trial select_totals(void) {
    body b = any_body();
    const char *totals = maybe_named(any_aggregate(&b));
    for (uint64_t more = below(3); more; more--)
        totals = text("%s, %s", totals, maybe_named(any_aggregate(&b)));
    if (one_in(3))
        return (trial){text("SELECT %s %s", totals, b.text)};
    const char *groups = any_group(&b), *positions = "1";
    if (one_in(4)) {
        groups = text("%s, %s", groups, any_group(&b));
        positions = "1, 2";
    }
    if (one_in(8))
        return (trial){text("SELECT DISTINCT %s %s", groups, b.text)};
    const char *having = "", *order = "";
    if (one_in(4))
        having =
            vary(" HAVING %s {> 1|<> 2|IS NOT NULL|>= ?|+ 0 NOT IN single}", any_aggregate(&b));
    if (one_in(3))
        order = one_in(2) ? vary(" ORDER BY %s{| DESC}", positions)
                          : vary(" ORDER BY %s{| DESC}{|, 1}", any_aggregate(&b));
    bool shows_groups = *order || !one_in(8);
    const char *columns = shows_groups ? text("%s, %s", groups, totals) : totals;
    return (trial){text("SELECT %s %s GROUP BY %s%s%s%s", columns, b.text,
                        shows_groups && one_in(4) ? positions : groups, having, order,
                        any_limit())};
}

/* ---- EXCEPT and INTERSECT ---- */

static trial select_compound(void) {
    int width = 1 + (int)below(2) + one_in(8), arms = 2 + one_in(4) + one_in(12);
    const char *sql = "";
    for (int arm = 0; arm < arms; arm++) {
        body b = body_of(any_table(), one_in(6));
        const char *joint = !arm        ? ""
                            : one_in(8) ? vary(" UNION{| ALL} ")
                                        : vary(" {EXCEPT|INTERSECT} ");
        const char *keys = maybe_named(key_of(&b.outer, any_key_column()));
        for (int i = 1; i < width; i++)
            keys = text("%s, %s", keys, one_in(20) ? constant() : key_of(&b.outer, FIRST_KEY + i));
        sql = text("%s%sSELECT %s%s %s", sql, joint, one_in(6) ? "DISTINCT " : "", keys, b.text);
    }
    return (trial){vary("%s{|||| ORDER BY 1 DESC}%s", sql, any_limit())};
}

/* ---- Any of them, at any depth ---- */

trial any_select(void) {
    bool is_compound = one_in(7), has_totals = !is_compound && one_in(2);
    trial t = is_compound ? select_compound() : has_totals ? select_totals() : select_rows();
    /* The outer test depends on the affinity and collation that the inner SELECT gives. */
    const char *tests = "{= @|>= @|IN single|NOT IN (SELECT l FROM pair)}";
    if (one_in(2) && (strstr(t.sql, " AS r ") || strstr(t.sql, " AS r,")))
        t.sql = text("SELECT * FROM (%s) WHERE r %s", t.sql, around(tests, PICK(current.pool)));
    else if (one_in(10))
        t.sql = around(
            "{SELECT * FROM (@)|SELECT count(*) FROM (@) AS s|SELECT EXISTS (@), 1|"
            "SELECT * FROM (WITH q AS (@) SELECT * FROM q UNION ALL SELECT * FROM q)|"
            "SELECT (SELECT count(*) FROM (@)) FROM single|SELECT * FROM (@) ORDER BY 1|"
            "SELECT * FROM (@) AS s, single|SELECT * FROM pair CROSS JOIN (@)|"
            "SELECT * FROM (WITH RECURSIVE up(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM up "
            "WHERE i < 3 AND i + 90 NOT IN single AND EXISTS (@)) SELECT * FROM up)}",
            t.sql);
    return t;
}

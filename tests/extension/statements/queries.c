/* Whole queries, and the writes that they may be part of. See queries.h. */
#include "queries.h"

/* A SELECT that is being made. */
typedef struct selection {
    bool names_all;
    relation from;
    relation results; /* each is an expression, with its alias for a name */
    const char *list;
    bool must_stand_alone; /* it has a star or may fail, and so cannot be an arm of a compound */
} selection;

/* ---- Results, ORDER BY and LIMIT ---- */

static bool has_result_named(const selection *s, const char *name) {
    for (int i = 0; i < s->results.count; i++)
        if (s->results.fields[i].name && !strcmp(s->results.fields[i].name, name))
            return true;
    return false;
}

/* A column often keeps its name, so that USING and NATURAL can find it. */
static void add_result(selection *s, field f) {
    const bool keeps_name = s->names_all && f.name && !has_result_named(s, f.name) && one_in(2);
    if (!keeps_name)
        f.name = s->names_all || one_in(2) ? text("%c%d", query.is_view ? 'w' : 'c', ++draft.names)
                                           : NULL;
    const char *result = f.name && !keeps_name ? text("%s AS %s", f.sql, f.name) : f.sql;
    s->list = s->list ? text("%s, %s", s->list, result) : result;
    add_field(&s->results, f);
}

/* One of the results, as a later clause may spell it. */
static const char *result_again(const selection *s, int i) {
    const field *f = &s->results.fields[i];
    return one_in(3) ? text("%d", i + 1) : f->name && !s->names_all && one_in(2) ? f->name : f->sql;
}

static field any_result(const relation *from) {
    if (!may_nest() || !one_in(12))
        return value_of(from, ANY_DOMAIN);
    if (!one_in(3))
        return scalar_subquery(from);
    return (field){around("{(@)|CASE WHEN @ THEN 1 ELSE 0 END}", subquery_test(from)), GRADES,
                   from->rows};
}

static const char *any_limit(void) {
    return is_odd() && !query.is_view ? vary(" LIMIT {0|-1|?|1 + 2|3 OFFSET {-1|?|5000}}")
                                      : vary(" LIMIT {1|3|5|10|10|25|{2|5} OFFSET {1|3}}");
}

/* Other terms than the results come from `others`, unless that is NULL. Ordering by all of the
 * results leaves no ties that could show. */
static const char *any_ending(const selection *s, const relation *others) {
    const bool is_ordered = draft.depth ? one_in(5) : !one_in(3), is_total = one_in(3);
    const int count = s->results.count, first = (int)below(count);
    const char *order = "";
    for (int i = 0, terms = !is_ordered ? 0 : is_total ? count : 1 + one_in(2); i < terms; i++) {
        const char *by = !is_total && others && one_in(5) ? any_result(others).sql
                                                          : result_again(s, (first + i) % count);
        order = text("%s%s %s%s", order, i ? "," : " ORDER BY", by, any_direction());
    }
    const bool is_limited = is_ordered ? one_in(2) || (draft.depth && !is_odd()) : one_in(16);
    return text("%s%s", order, is_limited ? any_limit() : "");
}

/* ---- The kinds of SELECT. Each gives its text up to ORDER BY ---- */

static void add_values(selection *s, int count) {
    /* A subquery starts with a column that it can be joined on. */
    if (s->names_all)
        add_result(s, field_of(&s->from, one_in(4) ? JOINABLE : IDS));
    for (; count; count--)
        add_result(s, any_result(&s->from));
}

static const char *some_rows(selection *s, relation *others) {
    add_values(s, 1 + (int)below(4));
    for (int i = one_in(4) ? 1 + one_in(3) : 0; i; i--)
        add_result(s, window_of(&s->from));
    const char *windows = "";
    if (one_in(25)) {
        add_result(
            s, (field){vary("{row_number()|rank()|count(*)} OVER {win|(win)}"), IDS, s->from.rows});
        add_result(s, (field){text("max(%s) OVER win", field_of(&s->from, ANY_DOMAIN).sql), OTHERS,
                              s->from.rows});
        const char *partition = field_of(&s->from, JOINABLE).sql;
        windows = text(" WINDOW win AS (PARTITION BY %s ORDER BY %s)", partition,
                       field_of(&s->from, ANY_DOMAIN).sql);
    }
    *others = s->from;
    const bool has_star = !s->names_all && one_in(16);
    s->must_stand_alone = has_star;
    return text("SELECT %s%s %s%s", s->list, has_star ? ", *" : "", filtered(&s->from), windows);
}

static const char *distinct_rows(selection *s, relation *others) {
    add_values(s, !s->names_all + (int)below(2));
    if (s->results.count == 1)
        s->results.fields[0].repeats = 1;
    if (s->names_all && one_in(3))
        add_result(s, (field){"(1 + 0)", GRADES, s->from.rows});
    if (is_odd())
        *others = s->from;
    return text("SELECT DISTINCT %s %s", s->list, filtered(&s->from));
}

/* Whether this overflows depends on the order of the rows. */
static field sum_near_the_limit(const relation *from) {
    return (field){
        vary("sum(iif(%s, 4611686018427387904, {-4611686018427387904|-1}))", test_of(from)), OTHERS,
        1};
}

/* Adds them to the results, and to what each group has. */
static void add_aggregates(selection *s, relation *group) {
    for (int i = 1 + (int)below(3); i; i--) {
        add_field(group, aggregate_of(&s->from));
        const field total = group->fields[group->count - 1];
        add_result(s, one_in(8) ? value_of(group, total.domain) : total);
    }
    if (!s->names_all && is_odd() && one_in(3)) {
        add_result(s, sum_near_the_limit(&s->from));
        s->must_stand_alone = true;
    }
    if (is_odd() || one_in(16))
        add_result(s, field_of(&s->from, ANY_DOMAIN));
}

static const char *totals(selection *s, relation *others) {
    (void)others;
    add_aggregates(s, &(relation){.rows = 1});
    s->results.rows = 1;
    return text("SELECT %s %s", s->list, filtered(&s->from));
}

static const char *any_having(const selection *s, const relation *keys, const relation *group) {
    if (!may_nest() || !one_in(4))
        return one_in(2) ? test_of(group) : vary("count(*) {> 1|>= 2|< 4}");
    if (one_in(2))
        return subquery_test(keys);
    const char *total = aggregate_of(&s->from).sql;
    return vary("%s {>|>=|<=|<>} %s", total, scalar_subquery(keys).sql);
}

static const char *groups(selection *s, relation *others) {
    relation keys = {.rows = s->from.rows};
    const char *by = NULL;
    for (int count = 1 + one_in(3) + one_in(12); keys.count < count;) {
        field key = may_nest() && is_odd() ? any_result(&s->from)
                    : s->names_all && !by  ? field_of(&s->from, one_in(3) ? JOINABLE : IDS)
                                           : value_of(&s->from, JOINABLE | DAYS);
        const char *spelt = key.sql;
        key.repeats = count == 1 ? 1 : key.repeats;
        if (s->names_all || !one_in(10)) {
            add_result(s, key);
            spelt = result_again(s, s->results.count - 1);
        }
        by = by ? text("%s, %s", by, spelt) : spelt;
        add_field(&keys, key);
    }
    relation group = keys;
    add_aggregates(s, &group);
    if (one_in(12))
        add_result(s, window_of(&group));
    if (may_nest() && one_in(16))
        add_result(s, scalar_subquery(&keys));
    const char *having = one_in(4) ? text(" HAVING %s", any_having(s, &keys, &group)) : "";
    *others = keys;
    const bool is_distinct = is_odd();
    return text("SELECT %s%s %s GROUP BY %s%s", is_distinct ? "DISTINCT " : "", s->list,
                filtered(&s->from), by, having);
}

/* ---- Compounds, and whole SELECTs ---- */

/* Its columns are of the same domains as the first arm's. */
static const char *another_arm(relation *results) {
    const relation from = any_from(1 + (int)below(2));
    const char *list = NULL;
    for (field *f = results->fields; f < results->fields + results->count; f++) {
        const domain alike = f->domain == SUMS ? AMOUNTS : f->domain;
        const char *value =
            has_field(&from, alike) ? field_of(&from, alike).sql : warehouse_literal(f->domain);
        list = list ? text("%s, %s", list, value) : value;
        f->repeats += from.rows / 4;
    }
    results->rows += from.rows;
    return vary("{UNION ALL|UNION ALL|UNION|UNION|EXCEPT|INTERSECT} SELECT %s %s", list,
                filtered(&from));
}

static relation any_select_of(int tables, bool names_all) {
    static const char *(*const kinds[])(selection *, relation *) = {
        groups,    groups,    groups,    groups,    groups,       totals,
        some_rows, some_rows, some_rows, some_rows, distinct_rows};
    selection s = {names_all, any_from(tables)};
    relation others = {0};
    s.results.rows = s.from.rows;
    const char *sql = PICK(kinds)(&s, &others);
    if (one_in(10) && !s.must_stand_alone) {
        for (int i = 1 + one_in(5); i; i--)
            sql = text("%s %s", sql, another_arm(&s.results));
        sql = vary("%s{|| ORDER BY 1{| DESC}{| LIMIT 7}}", sql);
    } else {
        sql = text("%s%s", sql, any_ending(&s, others.count ? &others : NULL));
    }
    s.results.sql = sql;
    return s.results;
}

static relation part_of_table(void) {
    relation r = any_from(1);
    r.sql = text("SELECT * %s", filtered(&r));
    r.count -= !r.fields[r.count - 1].name; /* a star leaves out the rowid */
    r.allows_bare_names = false;
    return r;
}

relation any_derived(void) {
    draft.depth++;
    const relation r = one_in(8) ? part_of_table() : any_select_of(1 + one_in(2) + one_in(8), true);
    draft.depth--;
    return r;
}

static relation outermost_select(bool names_all) {
    static const int tables[] = {1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, MOST_JOINED};
    return any_select_of(PICK(tables), names_all);
}

/* ---- Writes ---- */

/* From the sixth column of one name, SQLite tells them apart by a random number. */
static trial create_table_as(void) {
    const char *select = with_common_tables(outermost_select(false).sql);
    return (trial){text("CREATE %sTABLE made AS %s",
                        warehouse.is_read_only || one_in(2) ? "TEMP " : "", select),
                   "SELECT * FROM made; SELECT iif(name GLOB '*:[0-9][0-9]*', rtrim(name, "
                   "'0123456789'), name), type FROM pragma_table_info('made')",
                   .new_table = "made"};
}

static const char *contents_of(const relation *t) {
    return text("SELECT %s* FROM %s NOT INDEXED", t->has_rowid ? "rowid, " : "", t->sql);
}

static trial insert_select(void) {
    relation r;
    do {
        start_query(false);
        r = outermost_select(true);
    } while (r.count > 3);
    if (one_in(4)) {
        /* The SELECT may read this table. Its columns that are added up are left NULL. */
        const int n = (int)below(WAREHOUSE_TABLES);
        const char *columns = r.count == 1 ? "ref@" : r.count == 2 ? "ref@, k" : "ref@, k, g";
        return (trial){text("INSERT OR IGNORE INTO t%d(%s) %s", n,
                            with_table(columns, text("%d", n)), with_common_tables(r.sql)),
                       contents_of(&warehouse.tables[n])};
    }
    if (one_in(8))
        return (trial){vary("INSERT INTO sink(%.*s) SELECT * FROM (%s) WHERE 1 ON CONFLICT DO "
                            "{NOTHING|UPDATE SET b = excluded.b}",
                            3 * r.count - 2, "a, b, c", with_common_tables(r.sql)),
                       "SELECT rowid, * FROM sink"};
    return (trial){vary("INSERT {|OR IGNORE |OR IGNORE |OR REPLACE }INTO sink(%.*s) %s",
                        3 * r.count - 2, "a, b, c", with_common_tables(r.sql)),
                   "SELECT rowid, * FROM sink"};
}

static const char *rows_to_change(const relation *target) {
    const char *test = subquery_test(target);
    return one_in(2) ? test : vary("%s {AND|OR} %s", test, test_of(target));
}

/* No column that is added up is set, as later rows might then add up inexact values. */
static trial change_rows(void) {
    const relation *stored = &warehouse.tables[below(3)];
    relation target = *stored;
    for (field *f = target.fields; f < target.fields + target.count; f++)
        f->sql = text("%s.%s", stored->sql, f->name);
    const char *set = stored->fields[1 + below(5)].name, *sql;
    if (one_in(3)) {
        sql = text("DELETE FROM %s WHERE %s", target.sql, rows_to_change(&target));
    } else if (one_in(3)) {
        relation from = any_from(1 + one_in(3));
        from.allows_bare_names = false;
        from.where = both(from.where, equality_of(any_key_pair(&target, &from)));
        const char *value = value_of(&from, ANY_DOMAIN).sql;
        sql = text("UPDATE %s SET %s = %s %s", target.sql, set, value, filtered(&from));
    } else if (one_in(3)) {
        sql = text("UPDATE %s SET %s = 3 WHERE %s", target.sql, set, rows_to_change(&target));
    } else {
        const char *value = scalar_subquery(&target).sql;
        const char *where = one_in(2)   ? NULL
                            : one_in(2) ? test_of(&target)
                                        : rows_to_change(&target);
        sql = vary("UPDATE {|OR IGNORE }%s SET %s = %s%s%s", target.sql, set, value,
                   where ? " WHERE " : "", where);
    }
    if (is_odd())
        sql = text("%s RETURNING %s, k", sql, stored->fields[0].name);
    return (trial){with_common_tables(sql), contents_of(stored)};
}

static const char *any_parameter_value(void) {
    return one_in(10) ? PICK(awkward) : warehouse_literal(AMOUNTS);
}

trial any_query(void) {
    start_query(false);
    trial t = {0};
    if (one_in(8)) {
        t = create_table_as();
    } else if (!warehouse.is_read_only && one_in(5)) {
        t = one_in(3) ? insert_select() : change_rows();
    } else {
        t.sql = with_common_tables(outermost_select(false).sql);
        if (!warehouse.is_read_only && one_in(4))
            add_warehouse_writes(&t);
    }
    t.sql = one_in(8) ? scatter_spelling(t.sql) : t.sql;
    t.next_value = any_parameter_value;
    return t;
}

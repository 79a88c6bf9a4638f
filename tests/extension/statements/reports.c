/* Whole reports, and the statements that they may be part of. See reports.h. */
#include "reports.h"

enum { MOST_RESULTS = 8 };

/* A SELECT that is being made. Its results may be named c1, c2 and so on. */
typedef struct report {
    bool names_all;
    int count;
    const char *values[MOST_RESULTS];
    bool is_named[MOST_RESULTS];
    const char *results;
} report;

static void add_result(report *r, const char *value) {
    r->values[r->count] = value;
    r->is_named[r->count] = r->names_all || one_in(2);
    const char *result =
        r->is_named[r->count] ? vary("%s {AS |AS |}c%d", value, r->count + 1) : value;
    r->results = r->count++ ? text("%s, %s", r->results, result) : result;
}

/* One of the results, as a later clause may spell it. */
static const char *result_again(const report *r, int i, bool may_be_number) {
    return may_be_number && one_in(3)    ? text("%d", i + 1)
           : r->is_named[i] && one_in(2) ? text("c%d", i + 1)
                                         : r->values[i];
}

/* ---- FROM and WHERE ---- */

static const char *any_source(void) {
    const char *stored =
        vary("{ledger|ledger|ledger|ledger|ledger|main.ledger|kept|computed|stacked}");
    if (!one_in(4))
        return text("%s AS r%s", stored,
                    strstr(stored, "ledger") && one_in(20) ? " NOT INDEXED" : "");
    const char *select =
        vary("SELECT {*|*|id, k, label, mixed, qty, price, day, note|id, k / 2 AS k, upper(label) "
             "AS label, mixed COLLATE NOCASE AS mixed, qty, price * 2 AS price, day, note} FROM %s "
             "AS r",
             stored);
    if (one_in(2))
        select = text("%s WHERE %s", select, report_condition());
    if (one_in(8))
        select = vary("%s {ORDER BY {id|label|k DESC}{| LIMIT 20}|LIMIT 30}", select);
    return one_in(2) ? text("(%s) AS r", select) : text("%s AS r", add_cte("", select));
}

static const char *any_membership(void) {
    return vary("{r.k {NOT |}IN (SELECT k FROM chosen)|(r.k, r.label) IN (SELECT * FROM chosen)|"
                "{NOT |}EXISTS (SELECT 1 FROM chosen c WHERE c.label = r.label)}");
}

/* A condition with a scalar subquery, which is seldom correlated. */
static const char *any_scalar_test(void) {
    const char *subquery =
        one_in(4)
            ? text("(SELECT %s FROM ledger AS r WHERE %s)", report_value(), report_condition())
            : vary("(SELECT {3|'1'|NULL|?|{k|label} FROM (SELECT k, label FROM "
                   "chosen)|{k|label|max(k)|"
                   "min(label)|count(*)} FROM chosen{|| WHERE k > 1| WHERE 0| WHERE k = r.k| GROUP "
                   "BY k}|"
                   "{{min|max}({qty|price|label|day})|count(DISTINCT k)} FROM {ledger|kept}|"
                   "{mixed|price|day|qty} FROM ledger{| ORDER BY label DESC LIMIT 1 OFFSET 2}|c1 "
                   "FROM summary1})");
    const char *operand =
        around("{@|@|@|(@ + 1)|coalesce(@, 2)|lower(@)|(@ COLLATE NOCASE)}", subquery);
    return one_in(5) ? vary("%s {<|<>|IS NOT} %s", operand, report_value())
           : one_in(4)
               ? text("%s %s", report_column(),
                      around("{BETWEEN 0 AND @|NOT IN (1, @)|"
                             "NOTNULL AND (@ OR qty > 2)}",
                             operand))
               : vary("%s {=|<>|<>|<|<=|>|>=|>=|IS NOT|NOT LIKE} %s", report_column(), operand);
}

static const char *from_and_where(bool needs_condition) {
    const char *source = any_source(), *where = NULL;
    for (int i = needs_condition + (int)below(2) + one_in(8); i; i--) {
        const char *next = one_in(5)   ? any_membership()
                           : one_in(8) ? any_scalar_test()
                                       : report_condition();
        where = where ? text("%s AND %s", where, next) : next;
    }
    if (one_in(20))
        source = text("%s JOIN (SELECT k AS j FROM chosen) ON j = r.k", source);
    return where ? text("FROM %s WHERE %s", source, where) : text("FROM %s", source);
}

/* ---- ORDER BY and LIMIT ---- */

static const char *any_order(const report *r, const char *(*other_term)(void)) {
    const char *order = " ORDER BY ";
    for (int i = 1 + one_in(2) + one_in(8), first = i; i; i--) {
        const char *next = one_in(5) ? other_term() : result_again(r, (int)below(r->count), true);
        order =
            vary("%s%s%s{|||||||| COLLATE NOCASE}{|| DESC| DESC| ASC}{||||| NULLS {FIRST|LAST}}",
                 order, i == first ? "" : ", ", next);
    }
    return order;
}

static const char *any_limit(void) {
    return one_in(10) ? vary(" LIMIT {0|-1|:n|?|2.0|'3'|1 + 2|3 OFFSET {-1|?|5000}}")
                      : vary(" LIMIT {1|1|2|3|10|31|2 OFFSET 3|1, 4}");
}

static const char *any_ending(const report *r, const char *(*other_term)(void)) {
    const char *order = one_in(2) ? any_order(r, other_term) : "";
    return text("%s%s", order, one_in(*order ? 2 : 8) ? any_limit() : "");
}

/* ---- The kinds of report ---- */

static const char *any_total(void) {
    const char *aggregate = report_aggregate();
    return one_in(5) ? around("{@ * 2|coalesce(@, 0)|round(@, 2)|@ > '1'|@ = 'PAID'|typeof(@)|"
                              "100.0 * @ / count(*)|CAST(@ AS TEXT)|json_array(quote(@))}",
                              aggregate)
                     : aggregate;
}

static void add_totals(report *r, int count) {
    for (; count; count--)
        add_result(r, one_in(12) ? report_column() : any_total());
}

static const char *any_having(const report *r) {
    const char *left = one_in(2) ? any_total() : result_again(r, (int)below(r->count), false);
    return vary("%s {> 1|> 1|<> 2|IS NOT NULL|>= ?|< 'q'|= 'PAID'|BETWEEN '0' AND 9|IN (1, '2', "
                "3)|LIKE '_'|< CAST(2 AS TEXT)}",
                left);
}

static const char *totals(report *r) {
    add_totals(r, 1 + (int)below(4));
    const char *input = from_and_where(false);
    const bool may_have_having = sqlite3_libversion_number() >= 3039000;
    const char *having = one_in(12) && may_have_having ? text(" HAVING %s", any_having(r)) : "";
    return text("SELECT %s %s%s%s", r->results, input, having,
                one_in(8) ? any_ending(r, any_total) : "");
}

static const char *groups(report *r) {
    const char *keys = NULL;
    for (int i = 1 + one_in(3) + one_in(10); i; i--) {
        const char *key = keys && one_in(10) ? vary("{'x'|NULL|?}") : report_key();
        if (!one_in(8)) {
            add_result(r, key);
            key = result_again(r, r->count - 1, true);
        }
        key = one_in(15) ? vary("%s COLLATE {NOCASE|BINARY}", key) : key;
        keys = keys ? text("%s, %s", keys, key) : key;
    }
    add_totals(r, (r->count && one_in(8) ? 0 : 1) + (int)below(3));
    const char *input = from_and_where(false), *having = "";
    for (int i = one_in(4) + one_in(12); i; i--)
        having = text("%s %s %s", having, *having ? "AND" : "HAVING", any_having(r));
    const char *ending = any_ending(r, any_total);
    return text("SELECT %s%s %s GROUP BY %s%s%s", one_in(20) ? "DISTINCT " : "", r->results, input,
                keys, having, ending);
}

static const char *distinct_rows(report *r) {
    for (int i = 1 + one_in(3) + one_in(8); i; i--)
        add_result(r, one_in(2) ? report_column() : one_in(8) ? "'same'" : report_value());
    const char *input = from_and_where(false);
    return text("SELECT DISTINCT %s %s%s", r->results, input, any_ending(r, report_value));
}

static const char *some_rows(report *r) {
    const bool is_top = !one_in(3);
    for (int i = 1 + (int)below(3); i; i--)
        add_result(r, one_in(3) ? report_value() : report_column());
    const char *input = from_and_where(!is_top);
    const char *ending = is_top ? any_order(r, report_value) : any_ending(r, report_value);
    return text("SELECT %s%s %s%s%s", r->results, !r->names_all && one_in(6) ? ", *" : "", input,
                ending, is_top ? any_limit() : "");
}

static const char *any_kind(report *r) {
    static const char *(*const kinds[])(report *) = {groups,        groups,   groups, groups,
                                                     groups,        totals,   totals, some_rows,
                                                     distinct_rows, some_rows};
    return PICK(kinds)(r);
}

/* ---- What a report may be part of ---- */

static const char *any_summary(report *r) {
    r->count = 2;
    return text("summary%d", 1 + (int)below(SUMMARIES));
}

/* Those that compare c1 depend on its affinity and its collation. */
static const char *inside_select(void) {
    report r = {.names_all = true};
    const char *from = one_in(3)   ? any_summary(&r)
                       : one_in(3) ? add_cte("", any_kind(&r))
                                   : text("(%s)", any_kind(&r));
    const char *last = text("c%d", r.count);
    const char *test = vary(
        "{c1|c1|%s} {> 1|= '1'|= 'PAID'|<> 2|NOTNULL|>= ?|< 'n'|= 0|LIKE '_'|= CAST(1 AS TEXT)}",
        last);
    switch (below(8)) {
    case 0:
    case 1:
        return text("SELECT * FROM %s WHERE %s", from, test);
    case 2:
        return vary("SELECT * FROM %s{|| ORDER BY %s{| DESC}}{| LIMIT 3}", from, last);
    case 3:
        return vary("SELECT %s, count(*), {min|max|group_concat}(c1) FROM %s GROUP BY 1{| LIMIT 5}",
                    last, from);
    case 4:
        return around("SELECT {count(*)|{max|sum|group_concat}(c1)|c1, count(*)} FROM @", from);
    case 5:
        return around(
            "SELECT * FROM {@ AS s {|LEFT }JOIN chosen ON k = c1|chosen {|LEFT |CROSS }JOIN "
            "@ AS s ON {k|label} = c1}{|| WHERE k = 1}",
            from);
    case 6:
        return around(
            "{SELECT (SELECT c1 FROM @)|SELECT EXISTS (SELECT 1 FROM @)|SELECT * FROM "
            "chosen WHERE k {NOT |}IN (SELECT c1 FROM @)|SELECT k, (SELECT count(*) FROM @ "
            "WHERE c1 = k) FROM chosen|SELECT c1, row_number() OVER () FROM @}",
            from);
    default:
        return around(
            "{SELECT c1 FROM @ {UNION ALL|UNION|EXCEPT} SELECT k FROM chosen|SELECT k FROM "
            "chosen {UNION ALL|UNION|INTERSECT} SELECT c1 FROM @}{|| ORDER BY 1}{|| LIMIT 9}",
            from);
    }
}

/* A report that is itself an arm or an expression's subquery, with no FROM between. */
static const char *as_operand(void) {
    report r = {0};
    const char *select = any_kind(&r), *nulls = "NULL";
    for (int i = 1; i < r.count; i++)
        nulls = text("%s, %d", nulls, i);
    return one_in(2)      ? vary("SELECT %s {UNION ALL|UNION ALL|UNION} %s", nulls, select)
           : r.count == 1 ? around("SELECT {(@)|k IN (@)|(@) = 'PAID'} FROM chosen", select)
                          : text("SELECT EXISTS (%s)", select);
}

static trial inside_write(void) {
    report r = {.names_all = one_in(2)};
    const char *select = one_in(6) ? text("SELECT * FROM %s", any_summary(&r)) : any_kind(&r);
    if (r.names_all)
        return (trial){
            with_common_tables(around("{DELETE FROM ledger|UPDATE ledger SET qty = 0} WHERE "
                                      "{id|k} {NOT |}IN (SELECT c1 FROM (@))",
                                      select)),
            "SELECT count(id), group_concat(id), group_concat(qty) FROM ledger NOT INDEXED"};
    if (r.count > 3 || one_in(2))
        return (trial){vary("CREATE {|TEMP }TABLE made AS %s", with_common_tables(select)),
                       "SELECT * FROM made; SELECT name, type FROM pragma_table_info('made')"};
    const bool is_own = one_in(4);
    return (trial){text("INSERT OR IGNORE INTO %s(%.*s) %s", is_own ? "ledger" : "sink",
                        is_own ? 7 * r.count - 2 : 3 * r.count - 2,
                        is_own ? "label, mixed, price" : "a, b, c", with_common_tables(select)),
                   "SELECT rowid, * FROM sink; SELECT label, mixed, price FROM ledger WHERE "
                   "coalesce(k, qty, day) ISNULL"};
}

trial any_report(void) {
    draft = (statement_draft){0};
    trial t = {0};
    if (one_in(8)) {
        t = inside_write();
    } else {
        t.sql = with_common_tables(one_in(4)    ? inside_select()
                                   : one_in(12) ? as_operand()
                                                : any_kind(&(report){0}));
        if (one_in(6))
            add_ledger_writes(&t);
    }
    t.sql = one_in(3) ? scatter_spelling(t.sql) : t.sql;
    t.next_value = ledger_value;
    return t;
}

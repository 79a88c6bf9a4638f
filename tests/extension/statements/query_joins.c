/* The FROM clause of a query. See queries.h. */
#include "queries.h"

static double least(double a, double b) {
    return a < b ? a : b;
}

static double greatest(double a, double b) {
    return a > b ? a : b;
}

/* ---- What may be joined ---- */

static relation aliased(relation r) {
    const char *alias = text("a%d", ++draft.names);
    r.sql = vary("%s {AS |}%s", r.sql, alias);
    for (field *f = r.fields; f < r.fields + r.count; f++)
        f->sql = text("%s.%s", alias, f->name);
    if (r.has_rowid && is_odd())
        add_field(&r, (field){text("%s.rowid", alias), IDS, 1});
    return r;
}

const char *any_column_list(relation *r) {
    if (!one_in(6))
        return "";
    const char *list = NULL;
    for (field *f = r->fields; f < r->fields + r->count; f++) {
        f->name = text("%s_", f->name);
        list = list ? text("%s, %s", list, f->name) : f->name;
    }
    return text("(%s)", list);
}

static relation one_column(const char *sql, const char *name, double rows) {
    return (relation){sql, .rows = rows, .count = 1, .fields = {{name, IDS, 1, name}}};
}

static relation recursive_table(void) {
    const char *name = text("walk%d", ++draft.names);
    const char *definition =
        around("@(step) AS {(SELECT 1 UNION ALL SELECT step + 1 FROM @ WHERE step < 7)|(SELECT id3 "
               "FROM t3 WHERE g = 1 UNION SELECT ref2 FROM @ JOIN t2 ON id2 = step)}",
               name);
    draft.ctes = draft.ctes ? text("%s, %s", draft.ctes, definition) : definition;
    return one_column(name, "step", 7);
}

static relation named_select(void) {
    relation r = any_derived();
    r.sql = add_cte(any_column_list(&r), r.sql);
    return r;
}

static relation common_table(void) {
    const relation r = one_in(10) ? recursive_table() : named_select();
    if (query.common_count < MOST_COMMON_TABLES)
        query.common[query.common_count++] = r;
    return r;
}

static relation any_source(bool is_first) {
    if (query.common_count && one_in(4))
        return query.common[below(query.common_count)];
    if (warehouse.view_count && one_in(14))
        return warehouse.views[below(warehouse.view_count)];
    if (may_nest() && one_in(9)) {
        if (one_in(2))
            return common_table();
        relation r = any_derived();
        r.sql = text("(%s)", r.sql);
        return r;
    }
    if (is_odd() && one_in(2))
        return one_in(2) ? one_column("json_each('[3, 1, 2, \"4\", 1, null]')", "value", 6)
                         : one_column("(VALUES (2), (1), (5), (2.0))", "column1", 4);
    const bool is_largest = is_first && !draft.depth && one_in(2);
    return warehouse.tables[is_largest ? 0 : below(WAREHOUSE_TABLES)];
}

static relation any_term_of_from(bool is_first) {
    relation r = aliased(any_source(is_first));
    if (r.is_stored && is_odd() && one_in(3))
        r.sql = text("%s NOT INDEXED", r.sql);
    return r;
}

/* ---- Keys ---- */

static key_pair keys_among(const relation *left, const relation *right, domain among) {
    key_pair keys = {.right = field_of(right, among)};
    /* A table's first column is its identifier, and a grouped subquery's is its key. */
    if (right->fields[0].domain & among && one_in(3))
        keys.right = right->fields[0];
    keys.left = field_of(left, is_odd() ? JOINABLE : keys.right.domain);
    keys.rows = least(left->rows * keys.right.repeats, right->rows * keys.left.repeats);
    return keys;
}

key_pair any_key_pair(const relation *left, const relation *right) {
    static const domain wanted[] = {IDS, IDS, IDS, IDS, KEYS, KEYS, JOINABLE};
    key_pair best = {0};
    for (int tries = 0; tries < 12; tries++) {
        const key_pair keys = keys_among(left, right, PICK(wanted));
        if (keys.rows <= warehouse.most_rows && (keys.left.domain == keys.right.domain || is_odd()))
            return keys;
        best = !tries || keys.rows < best.rows ? keys : best;
    }
    return best;
}

static const char *as_key(field f) {
    if (is_odd())
        return around("{+@|@ COLLATE {NOCASE|RTRIM|BINARY}|CAST(@ AS {TEXT|INTEGER|REAL|NUMERIC})}",
                      f.sql);
    if (!one_in(16))
        return f.sql;
    return around(f.domain & (IDS | GRADES) ? "{@ + 0|@ + 1|coalesce(@, 1)|abs(@ - 3)}"
                                            : "{lower(@)|trim(@)|coalesce(@, 7)}",
                  f.sql);
}

const char *equality_of(key_pair keys) {
    const char *left = as_key(keys.left), *right = as_key(keys.right);
    const char *sign = one_in(20) ? "IS" : "=";
    return one_in(2) ? text("%s %s %s", left, sign, right) : text("%s %s %s", right, sign, left);
}

const char *inequality_between(const relation *left, const relation *right) {
    const key_pair keys = keys_among(left, right, IDS | DAYS | AMOUNTS | (is_odd() ? KEYS : 0));
    return vary("%s {<|<=|>|>=|<>|<>} %s", keys.right.sql, keys.left.sql);
}

/* ---- Joins ---- */

static const char *without_equality(const relation *left, const relation *right, key_pair keys) {
    switch (below(4)) {
    case 0:
        return NULL;
    case 1:
        return text("%s BETWEEN %s AND %s + 2", keys.right.sql, keys.left.sql, keys.left.sql);
    case 2: {
        const char *first = equality_of(keys);
        return text("(%s OR %s)", first, equality_of(any_key_pair(left, right)));
    }
    default:
        return inequality_between(left, right);
    }
}

/* A second equality makes a key of two columns, or a cycle if it goes to a third table. */
static const char *with_equality(const relation *left, const relation *right, key_pair keys) {
    const char *on = equality_of(keys);
    if (one_in(9))
        on = both(on, equality_of(keys_among(left, right, one_in(3) ? JOINABLE : GRADES)));
    if (one_in(12))
        on = both(on, inequality_between(left, right));
    if (one_in(7))
        on = both(on, test_of(one_in(4) ? left : right));
    if (may_nest() && is_odd())
        on = both(on, subquery_test(one_in(2) ? left : right));
    return on;
}

static void take_fields(relation *left, const relation *right, key_pair keys) {
    for (field *f = left->fields; f < left->fields + left->count; f++)
        f->repeats = greatest(f->repeats * greatest(1, keys.rows / left->rows), keys.right.repeats);
    for (int i = 0; i < right->count; i++) {
        field f = right->fields[i];
        f.repeats = greatest(f.repeats * greatest(1, keys.rows / right->rows), keys.left.repeats);
        add_field(left, f);
    }
    left->rows = keys.rows;
}

/* With two tables on its right, a join has those in parentheses. */
static void join_another(relation *left, bool prefers_commas, int tables) {
    relation right = any_term_of_from(false);
    if (tables > 1) {
        join_another(&right, false, 1);
        right.sql = text("(%s)", right.sql);
        right.is_stored = false;
        left->where = both(left->where, right.where);
    }
    key_pair keys = any_key_pair(left, &right);
    const bool is_outer = one_in(4), has_comma = !is_outer && (prefers_commas || one_in(12));
    const bool is_wide = is_outer && is_odd() && sqlite3_libversion_number() >= 3039000;
    const char *kind = vary(is_wide    ? "{RIGHT|FULL} JOIN"
                            : is_outer ? "LEFT {||OUTER }JOIN"
                                       : "{||||||INNER |INNER |CROSS }JOIN");
    const bool is_named_alike =
        keys.left.name && keys.right.name && !strcmp(keys.left.name, keys.right.name);
    if (is_named_alike && one_in(3)) {
        const bool adds_grade = right.is_stored && *keys.left.name == 'k' && one_in(4);
        left->sql = one_in(5) ? text("%s NATURAL %s %s", left->sql, kind, right.sql)
                              : text("%s %s %s USING (%s%s)", left->sql, kind, right.sql,
                                     keys.left.name, adds_grade ? ", g" : "");
    } else {
        const bool is_product = left->rows * right.rows <= warehouse.most_rows && one_in(8);
        const char *on =
            is_product ? without_equality(left, &right, keys) : with_equality(left, &right, keys);
        if (is_product)
            keys = (key_pair){{.sql = NULL, .repeats = left->rows},
                              {keys.right.sql, .repeats = right.rows},
                              left->rows * right.rows};
        left->sql = has_comma
                        ? text("%s, %s", left->sql, right.sql)
                        : text("%s %s %s%s%s", left->sql, kind, right.sql, on ? " ON " : "", on);
        left->where = both(left->where, has_comma ? on : NULL);
    }
    if (is_outer && one_in(10))
        left->where = both(left->where, text("%s IS NULL", keys.right.sql));
    keys.rows = is_outer ? greatest(keys.rows, left->rows) : keys.rows;
    take_fields(left, &right, keys);
}

relation any_from(int tables) {
    relation from = any_term_of_from(true);
    const bool prefers_commas = one_in(5);
    for (int joined = 1, more; joined < tables; joined += more) {
        more = tables - joined > 1 && is_odd() ? 2 : 1;
        join_another(&from, prefers_commas, more);
    }
    from.is_stored = from.has_rowid = false;
    from.allows_bare_names = true;
    return from;
}

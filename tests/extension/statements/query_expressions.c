/* The values, conditions, aggregates and windows of a query. See queries.h. */
#include "queries.h"

query_draft query;

void start_query(bool is_view) {
    static const int rarities[] = {1000, 1000, 1000, 60, 60, 12};
    draft = (statement_draft){0};
    query.rarity = PICK(rarities);
    query.is_view = is_view;
    query.common_count = 0;
}

bool is_odd(void) {
    return one_in(query.rarity);
}

const char *both(const char *first, const char *second) {
    return first && second ? text("%s AND %s", first, second) : first ? first : second;
}

const char *any_direction(void) {
    return vary(is_odd() ? "{| COLLATE {NOCASE|RTRIM}}{| DESC}{| NULLS {FIRST|LAST}}"
                         : "{|| DESC| DESC| ASC}");
}

/* ---- Fields ---- */

void add_field(relation *r, field f) {
    assert_in_range(r->count, 0, MOST_FIELDS - 1);
    r->fields[r->count++] = f;
}

bool has_field(const relation *r, domain among) {
    for (int i = 0; i < r->count; i++)
        if (r->fields[i].domain & among)
            return true;
    return false;
}

static bool is_only_one_named(const relation *r, const char *name) {
    int count = 0;
    for (int i = 0; i < r->count; i++)
        count += r->fields[i].name && !strcmp(r->fields[i].name, name);
    return count == 1;
}

field field_of(const relation *r, domain among) {
    among = has_field(r, among) ? among : ANY_DOMAIN;
    field f;
    do
        f = r->fields[below(r->count)];
    while (!(f.domain & among));
    if (r->allows_bare_names && f.name && one_in(3) && is_only_one_named(r, f.name))
        f.sql = spell_name(f.name);
    return f;
}

static const char *constant_of(domain of) {
    const bool may_be_parameter = !query.is_view && !(of & (LABELS | DAYS));
    return may_be_parameter && one_in(8) ? vary("{?|?|?2|:a|$b}")
           : is_odd()                    ? PICK(awkward)
                                         : warehouse_literal(of);
}

/* Takes choices as `around` does. Then @ is the field, $ is any of its domain, # is a constant of
 * its domain, ! is a condition, and ^ stands for a bar. */
static const char *filled(const char *choices, const relation *r, field f) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (const char *at = around(choices, "@"); *at; at++)
        sqlite3_str_appendall(out, *at == '@'   ? f.sql
                                   : *at == '$' ? field_of(r, f.domain).sql
                                   : *at == '#' ? constant_of(f.domain)
                                   : *at == '!' ? test_of(r)
                                   : *at == '^' ? "|"
                                                : text("%c", *at));
    return keep(out);
}

/* ---- Values ---- */

typedef struct form {
    domain of, gives; /* the second is 0 if it is the operand's */
    const char *choices;
} form;

static field in_any_form(const form *forms, size_t count, const relation *r, field f) {
    const form *chosen;
    do
        chosen = &forms[below(count)];
    while (!(chosen->of & f.domain));
    return (field){filled(chosen->choices, r, f), chosen->gives ? chosen->gives : f.domain,
                   chosen->gives == GRADES ? r->rows / 3 + 1 : f.repeats};
}

static field expression_of(const relation *r, field f) {
    static const form usual[] = {
        {IDS, IDS, "{(@ + 1)|(@ / 2)|coalesce(@, 1)}"},
        {IDS | GRADES, GRADES, "{(@ % 4)|(@ & 1)|(@ > #)}"},
        {KEYS, KEYS, "{coalesce(@, #)|lower(@)|CAST(@ AS {TEXT|INTEGER})|nullif(@, #)}"},
        {LABELS, LABELS, "{lower(@)|upper(@)|trim(@)|coalesce(@, 'none')|substr(@, 1, 3)}"},
        {LABELS, OTHERS, "{length(@)|(@ ^^ '-' ^^ $)}"},
        {DAYS, OTHERS,
         "{strftime('{%Y|%Y-%m|%w}', @)|substr(@, 1, {4|7})|(julianday(@) - "
         "julianday($))}"},
        {DAYS, DAYS, "date(@, '{start of month|+1 day}')"},
        {AMOUNTS, SUMS, "{(@ * $)|(@ * (1 - $))|(@ - $)}"},
        {AMOUNTS | SUMS, SUMS, "{coalesce(@, 0)|(@ * 2)|(@ + $)|CASE WHEN ! THEN @{| ELSE 0} END}"},
        {AMOUNTS | SUMS | OTHERS, OTHERS, "{(@ / 3)|round(@ * 1.1, 1)|(100.0 * @ / $)|max(@, #)}"},
        {ANY_DOMAIN, GRADES, "{CASE WHEN ! THEN 1 ELSE 0 END|iif(!, 1, 2)|(@ IS NULL)}"},
    };
    static const form odd[] = {
        {ANY_DOMAIN, 0, "{(+@)|(@ COLLATE {NOCASE|RTRIM|BINARY})|likely(@)|coalesce(@, $)}"},
        {ANY_DOMAIN, OTHERS,
         "{typeof(@)|quote(@)|CAST(@ AS {TEXT|REAL|NUMERIC|BLOB})|"
         "printf('%.3s', @)|json_array(quote(@))|scramble(@)|coalesce(#, @)}"},
    };
    return is_odd() ? in_any_form(odd, COUNT(odd), r, f) : in_any_form(usual, COUNT(usual), r, f);
}

field value_of(const relation *r, domain among) {
    const field f = field_of(r, among);
    return one_in(5) || is_odd() ? expression_of(r, f) : f;
}

/* ---- Conditions. Most pass most rows, so that some are left after several ---- */

const char *test_of(const relation *r) {
    static const form usual[] = {
        {IDS | AMOUNTS | SUMS, 0, "{@ {>|>=|>=|<>} #|# <= @|@ < # + 5|@ BETWEEN 1 AND {6|900}}"},
        {IDS, 0, "{@ % {2|3} <> 0|@ {|NOT }IN (1, 2, #)|@ {<=|<>} $}"},
        {KEYS | OTHERS, 0, "{@ {<>|IS NOT|>=|<=} #|@ IS NOT NULL|@ NOT IN (#, #)}"},
        {GRADES, 0, "{@ {=|<>|<>|<=|>=} #|@ <> 0|@ IN (1, 2, #)}"},
        {LABELS, 0, "{@ {=|<>|<>|>=} #|@ {|NOT }LIKE '{p%|%e%}'|@ IN ('paid', 'due', #)}"},
        {DAYS, 0,
         "{@ {>=|<=} #|@ BETWEEN '2023-02-01' AND '2024-06-30'|"
         "@ < date('2024-01-01', '+3 months')|@ <= $}"},
        {AMOUNTS, 0, "{@ > 0|@ {<|>=} $|coalesce(@, 0) < 10}"},
    };
    if (one_in(10))
        return filled("{(! OR !)|(! OR !)|(! OR @ IS NULL)|NOT (! AND !)}", r, r->fields[0]);
    if (is_odd())
        return filled("{@|@ IS {|NOT }{NULL|TRUE|$}|@ = #|(@, $) {<>|>=} (#, #)|scramble(@) % 3|"
                      "@ GLOB '*[1a]*'|@ NOT IN (#, NULL)|{0|1|NULL|# = #}|@ < date('now')}",
                      r, value_of(r, ANY_DOMAIN));
    return in_any_form(usual, COUNT(usual), r, field_of(r, ANY_DOMAIN)).sql;
}

/* ---- Aggregates and windows ---- */

static field call_of_aggregate(const relation *r, bool may_be_distinct) {
    static const form forms[] = {
        {AMOUNTS | SUMS, SUMS, "{sum|sum|sum|SUM|total}(@)"},
        {AMOUNTS | SUMS, SUMS, "sum(@)"},
        {AMOUNTS | SUMS, OTHERS, "avg(@)"},
        {ANY_DOMAIN, 0, "{min|max}(@)"},
        {JOINABLE | OTHERS, SUMS, "count(@)"},
    };
    field call;
    if (one_in(4)) {
        call = (field){"count(*)", SUMS, r->rows};
    } else if (may_be_distinct && one_in(8)) {
        const field f = value_of(r, ANY_DOMAIN);
        const char *name = f.domain == AMOUNTS && one_in(2) ? "sum" : "count";
        call = (field){text("%s(DISTINCT %s)", name, f.sql), SUMS, r->rows};
    } else if (is_odd()) {
        call = (field){filled("group_concat(@{|, '/'})", r, field_of(r, JOINABLE)), OTHERS, 1};
    } else {
        call = in_any_form(forms, COUNT(forms), r,
                           value_of(r, one_in(3) ? ANY_DOMAIN : AMOUNTS | SUMS));
    }
    if (one_in(14))
        call.sql = text("%s FILTER (WHERE %s)", call.sql, test_of(r));
    return call;
}

field aggregate_of(const relation *r) {
    return call_of_aggregate(r, true);
}

field window_of(const relation *r) {
    const field argument = field_of(r, ANY_DOMAIN);
    field call =
        one_in(2)   ? (field){vary("{row_number|row_number|rank|dense_rank}()"), IDS}
        : one_in(3) ? (field){filled("{lag|lead}(@{||, 2|, 1, $})", r, argument), argument.domain}
        : is_odd() ? (field){filled("{ntile(3)|percent_rank()|{first|last}_value(@)}", r, argument),
                             OTHERS}
                   : call_of_aggregate(r, false);
    const char *over = one_in(4) ? "" : text("PARTITION BY %s", value_of(r, JOINABLE).sql);
    for (int i = 0, count = one_in(5) ? 0 : 1 + one_in(2); i < count; i++) {
        const char *by = field_of(r, ANY_DOMAIN).sql;
        over = text("%s%s %s%s", over, i ? "," : " ORDER BY", by, any_direction());
    }
    const char *frame =
        is_odd() ? " {ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING|GROUPS 1 PRECEDING|ROWS UNBOUNDED "
                   "PRECEDING EXCLUDE CURRENT ROW}"
                 : "{||||| ROWS UNBOUNDED PRECEDING| {ROWS|RANGE} BETWEEN UNBOUNDED PRECEDING AND "
                   "{CURRENT ROW|UNBOUNDED FOLLOWING}}";
    call.sql = text("%s OVER (%s%s)", call.sql, over, vary(frame));
    call.repeats = r->rows / 3 + 1;
    return call;
}

/* The expressions of a report. See reports.h. */
#include "reports.h"

static int depth;

static const char *named(const char *choices) {
    const char *name = spell_name(vary(choices));
    return one_in(4) ? text("r.%s", name) : name;
}

const char *report_column(void) {
    return named("{id|k|k|k|label|label|label|mixed|mixed|qty|price|day}");
}

static const char *any_constant(void) {
    return one_in(4) ? vary("{?|?|?|?{1|3}|:a|$b}") : ledger_value();
}

/* Takes choices as `vary` does. Then each @ is one of the first sort, each # one of the second, and
 * ^ stands for a bar. */
static const char *filled(const char *choices, const char *(*first)(void),
                          const char *(*others)(void)) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    depth++;
    for (const char *at = vary(choices); *at; at++)
        if (*at == '@' || *at == '#')
            sqlite3_str_appendall(out, *at == '@' ? first() : others());
        else if (*at == '^')
            sqlite3_str_appendall(out, "|");
        else
            sqlite3_str_appendchar(out, 1, *at);
    depth--;
    return keep(out);
}

static bool stops(void) {
    return below(4) < (uint64_t)depth + 1;
}

static const char *any_operand(void) {
    return one_in(2) ? any_constant() : report_value();
}

static const char *any_number(void) {
    if (stops())
        return one_in(12) ? report_column() : named("{qty|qty|price|price|price|k|id|mixed}");
    return filled("{(@ {+|-|*|*|/|%%} {@|#})|(@ {&|^|<<|>>} #)|(- @)|(~@)|(+@)|round(@{|, 1})|"
                  "CAST(@ AS {INTEGER|REAL|NUMERIC})|{coalesce|ifnull|nullif|min|max}(@, #)|"
                  "abs(@ %% 1000)|abs(@ * 0.5)|(@ * 0.1)|(@ / 3)|(@ %% 5)}",
                  any_number, any_constant);
}

static const char *any_text(void) {
    if (stops())
        return one_in(8) ? report_column() : named("{label|label|label|label|day|note}");
    return filled(
        "{{lower|upper|trim|rtrim|ltrim|length|typeof|hex}(@)|substr(@, {1|2|-2}{|, 1|, 7})|"
        "(@ ^^ {@|#})|instr(@, #)|replace(@, 'a', #)|printf('%%.3s', @)|trim(@, 'pa')|"
        "(@ COLLATE {NOCASE|RTRIM|BINARY})|CAST(@ AS {TEXT|BLOB})|coalesce(@, #)}",
        any_text, any_constant);
}

static const char *any_day(void) {
    return named("day");
}

static const char *any_time(void) {
    return filled("{{date|date|datetime|julianday|unixepoch}(@{|||, 'unixepoch'|, 'start of month'|"
                  ", '+1 day'|, 'weekday 0', '-6 days'|, #})|"
                  "strftime({'%%Y'|'%%Y-%%m'|'%%Y-%%m'|'%%H'|'%%w'|'%%W'|'%%s'|#}, @{||, 'auto'})}",
                  any_day, any_constant);
}

const char *report_value(void) {
    switch (depth > 2 ? 0 : below(12)) {
    case 0:
    case 1:
    case 2:
        return report_column();
    case 3:
    case 4:
    case 5:
        return any_number();
    case 6:
    case 7:
        return any_text();
    case 8:
    case 9:
        return any_time();
    case 10:
        return filled("{CASE WHEN @ THEN #{| WHEN @ THEN #}{| ELSE #} END|iif(@, #, #)|(@)}",
                      report_condition, any_operand);
    default:
        return filled("{CASE @ WHEN # THEN #{| ELSE #} END|(@ COLLATE {NOCASE|RTRIM|BINARY})|(+@)|"
                      "CAST(@ AS {TEXT|INTEGER|REAL})|typeof(@)|{min|max|coalesce}(@, #)|"
                      "json_array(quote(@))}",
                      report_value, any_operand);
    }
}

/* These fail for the least integer, and for a note that is not JSON. */
static const char *any_that_may_fail(void) {
    return vary("{abs(qty)|json_extract(note, '$.{n|w}')|(note ->> 'n')}");
}

const char *report_key(void) {
    return one_in(2) ? report_column() : one_in(20) ? any_that_may_fail() : report_value();
}

const char *report_condition(void) {
    switch (below(depth > 2 ? 6 : 10)) {
    case 0:
    case 1:
        return filled("{@ {=|<>|<>|<|<=|>|>=|>=|IS|IS NOT} #|# {<|<>} @|@ {<|<>|=} @}",
                      report_value, any_constant);
    case 2:
        return filled("@ {{NOT |}BETWEEN # AND #|{NOT |}IN (#, #{|, #|, NULL})|IS NOT NULL|ISNULL}",
                      report_value, any_constant);
    case 3:
        return filled("@ {NOT ||}{LIKE {'p%%'|'%%a%%'|'_a%%'|'%%1'|#|'a\\_%%' ESCAPE '\\'}|"
                      "GLOB {'p*'|'*[0-9]*'|'?a*'}}",
                      any_text, any_constant);
    case 4:
        return filled("{@|date(@)} {{<|>=} {'2023-06-01'|date('2024-01-31', '-30 days')|#}|"
                      "< date('now')|>= date('now', '-90 years')}",
                      any_day, any_constant);
    case 5:
        return vary("{k {> 0|= 0|= 1|< 9|IN (0, 1, 2)}|label {= 'paid'|> 'a'}|qty > 1|id > 5|"
                    "id BETWEEN 3 AND 4000}");
    case 6:
        return filled("@", any_number, any_constant);
    default:
        return filled("{(@ OR @)|(@ OR @)|(@ AND @)|NOT (@)}", report_condition, any_constant);
    }
}

static const char *any_summand(void) {
    return one_in(15) ? any_that_may_fail() : one_in(8) ? report_value() : any_number();
}

const char *report_aggregate(void) {
    const char *call = one_in(4)    ? vary("{count(*)|count(*)|COUNT(*)|count(1)|count()}")
                       : one_in(2)  ? filled("{sum|sum|SUM|avg|total}({|||||DISTINCT }@)",
                                             any_summand, any_constant)
                       : one_in(40) ? filled("group_concat(@)", report_column, any_constant)
                                    : filled("{count({|DISTINCT }@)|{min|max}({||||DISTINCT }@)}",
                                             report_key, any_constant);
    return one_in(8) ? text("%s FILTER (WHERE %s)", call, report_condition()) : call;
}

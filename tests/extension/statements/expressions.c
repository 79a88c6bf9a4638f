/* Columns, keys, constants and conditions. */
#include "generator.h"

const char *column_of(const term *from, column which) {
    const char *name = from->table->columns[which];
    bool is_bare = from->is_alone ? !one_in(3) : which == OWN_KEY && one_in(4);
    if (!is_bare && from->may_name_schema && one_in(6))
        return text("%s.%s.%s", from->table->schema, spell_name(from->qualifier), spell_name(name));
    return is_bare ? spell_name(name)
                   : text("%s.%s", spell_name(from->qualifier), spell_name(name));
}

const char *all_columns(const term *from) {
    const char *list = column_of(from, SERIAL);
    for (column which = FIRST_KEY; which < COLUMNS; which++)
        list = text("%s, %s", list, column_of(from, which));
    return list;
}

column any_key_column(void) {
    static const column keys[] = {FIRST_KEY,  FIRST_KEY, FIRST_KEY, FIRST_KEY, SECOND_KEY,
                                  SECOND_KEY, OWN_KEY,   OWN_KEY,   SERIAL,    CATEGORY};
    return PICK(keys);
}

const char *key_of(const term *from, column which) {
    const char *key = column_of(from, which);
    if (which == SERIAL && from->has_rowid && one_in(2))
        key = vary("%s.{rowid|_rowid_|OID}", spell_name(from->qualifier));
    switch (below(16)) {
    case 0:
        return around("{+@|(@)|((@))|+(@)}", key);
    case 1:
        return around("{@|@|+@} COLLATE {NOCASE|RTRIM|BINARY}", key);
    case 2:
        return around("{lower(trim(@))|lower(@)|CAST(@ AS {TEXT|INTEGER|REAL|NUMERIC|BLOB})|@ + 0|"
                      "coalesce(@, 7)|nullif(@, 1)|-@|likely(@)|upper(@ COLLATE NOCASE)|"
                      "CASE WHEN @ > 1 THEN @ END}",
                      key);
    default:
        return one_in(60) ? text("%s || ''", key) : key;
    }
}

const char *constant(void) {
    const char *value = PICK(current.pool);
    switch (below(12)) {
    case 0:
    case 1:
    case 2:
        return vary("{?|?|?|?{1|2|5}|:{a|b}|@a|${a|b}|#a|$a::b}");
    case 3:
        return around("{CAST(@ AS {TEXT|INTEGER})|(@)|coalesce(NULL, @)|@ COLLATE NOCASE|NULL|"
                      "lower(@)|(SELECT @)|date('2026-10-08', '-7 days')|\"no such column\"|? + 1}",
                      value);
    default:
        return value;
    }
}

static const char *comparison(void) {
    return vary("{=|==|<>|!=|<|<=|>|>=|<>|>=|IS|IS NOT}");
}

static const char *simple_condition(const term *from) {
    const char *left = key_of(from, any_key_column()), *first = constant(), *second = constant();
    switch (below(12)) {
    case 0:
    case 1:
        return text("%s %s %s", left, comparison(), first);
    case 2:
        return text("%s %s %s", first, comparison(), left);
    case 3: {
        const char *right = key_of(from, any_key_column());
        return text("%s %s %s", left, comparison(), right);
    }
    case 4:
        return vary("%s {NOT |}BETWEEN %s AND %s", left, first, second);
    case 5:
        return vary("%s {NOT |}IN (%s, %s{|, 7|, NULL})", left, first, second);
    case 6:
        return vary("%s {NOT |}{LIKE {'a%%'|'7%%'|'1%%'|?|'%%e%%'}|GLOB {'a*'|'1*'|'[a-z]*'}}",
                    left);
    case 7:
        return vary("%s{ IS NOT NULL| NOTNULL| NOT NULL| IS NULL|| IS NOT FALSE}", left);
    case 8:
        return around("{length(@) < 3|typeof(@) <> 'text'|@ % 2 = 1|1|1 = 1|? IS NOT NULL}", left);
    default:
        return vary("%s {>|<|<>|>=} {1|2|7|10}", column_of(from, one_in(3) ? CATEGORY : AMOUNT));
    }
}

const char *condition(const term *from) {
    const char *first = simple_condition(from);
    /* Many conditions pass few rows, and would leave the memberships little to do. */
    if (one_in(3))
        return vary("(%s OR %s {> 0|<> 3|< 9})", first, column_of(from, AMOUNT));
    if (!one_in(4))
        return first;
    const char *second = simple_condition(from);
    return vary("{||NOT }(%s {OR|OR|AND} %s)", first, second);
}

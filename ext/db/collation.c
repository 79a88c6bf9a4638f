/*
 * Notices a replaced collation. SQLite does not say whose a collation is, so it is tried on pairs
 * that other collations order differently: those that know Unicode, accents, numbers or spaces.
 */
#include "convert.h"

const char *const collation_names[] = {"BINARY", "NOCASE", "RTRIM", NULL};

/* clang-format off */
static const char *const pairs[][2] = {
    {"a", "A"}, {"a", "B"}, {"_", "A"}, {"a", "b"}, {"a2", "a10"}, {"01", "1"}, {"a-b", "ab"},
    {"a", "a "}, {" a", "a"}, {"a\t", "a"}, {"a\u00A0", "a"},
    {"\u00E9", "\u00C9"}, {"\u00E9", "e"}, {"\u00E9", "z"}, {"\u00E9", "e\u0301"}, {"\u00DF", "ss"},
    {"\u0131", "I"}, {"\u0142", "\u0141"}, {"\u03B1", "\u0391"}, {"\u044F", "\u042F"}, {"\uFF41", "a"},
};
/* clang-format on */

bool is_utf8(call *c) {
    connection *owner = c->connection;
    if (!owner->shared.users || !owner->shared.knows_encoding) {
        owner->shared.is_utf8 = sql_integer(c, "SELECT CAST('a' AS BLOB) = x'61'");
        owner->shared.knows_encoding = owner->shared.users && ok(c);
    }
    return owner->shared.is_utf8 && ok(c);
}

bool collation_is_replaced(call *c, gm_collation collation) {
    /* BINARY orders by the bytes of the database's encoding, so in UTF-16 only equality is known.
     */
    bool ordered = collation != GM_BINARY || is_utf8(c), replaced = false;
    const char *name = collation_names[collation];
    sqlite3_stmt *order =
        sql_prepare(c, "SELECT (?1 > ?2 COLLATE %s) - (?1 < ?2 COLLATE %s)", name, name);
    for (int i = 0; i < COUNT_OF(pairs) && !replaced; i++) {
        gm_value a = text_value(pairs[i][0]), b = text_value(pairs[i][1]);
        bind_value(c, order, 1, a);
        bind_value(c, order, 2, b);
        int ours = gm_compare(a, b, collation);
        int theirs = sql_row(c, order) ? sqlite3_column_int(order, 0) : ours;
        replaced = ordered ? theirs != ours : !theirs != !ours;
        sqlite3_reset(order);
    }
    sqlite3_finalize(order);
    return replaced;
}

bool fail_for_replaced_collation(call *c, gm_collation collation) {
    return fail(c,
                "this connection has replaced the collation %s, and a map knows only SQLite's own; "
                "give the replacement another name, or declare the key with another collation",
                collation_names[collation]);
}

int builtin_collation(call *c, const char *name) {
    int collation = place_in_list(name, collation_names);
    return collation < 0 || collation_is_replaced(c, collation) ? -1 : collation;
}

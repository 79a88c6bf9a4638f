/* See names.h. */
#include "names.h"

#include "token.h"

bool split_name(call *c, const char *text, char **schema, char **name) {
    const char *cursor = text;
    token tokens[4];
    bool commented = false;
    for (int i = 0; i < 4; i++) {
        const char *after_space = cursor + strspn(cursor, SPACES);
        tokens[i] = next_token(&cursor);
        commented |= tokens[i].text != after_space;
    }
    bool named = token_is_name(tokens[0]) && !commented;
    bool qualified = named && token_is(tokens[1], ".") && token_is_name(tokens[2]) &&
                     tokens[3].kind == TOKEN_END;
    *schema = qualified ? token_text(c, tokens[0]) : NULL;
    *name = qualified                              ? token_text(c, tokens[2])
            : named && tokens[1].kind == TOKEN_END ? token_text(c, tokens[0])
                                                   : format(c, "%s", text);
    return ok(c);
}

static bool reads_as_query(const char *text) {
    int tokens = 0;
    bool has_keyword = false;
    for (token t; (t = next_token(&text)).kind != TOKEN_END; tokens++)
        has_keyword |= token_is(t, "SELECT") || token_is(t, "WHERE");
    return has_keyword && tokens > 1;
}

/* Any text may be a table's name, so this waits until SQLite has said that there is none. */
void explain_query_as_name(call *c, const char *name) {
    if (c->error && !c->is_transparent && !sqlite3_strglob("no such table: *", c->error) &&
        strstr(c->error, name) && reads_as_query(name) && forget_rejection(c))
        fail(c,
             "no such table: %Q, and a name is never run as SQL; " USE_PLAIN_SQL
             ", or put the query in a view and name that",
             name);
}

/* USING is reserved, and so cannot be the table's own unquoted name. */
char *module_named_in(call *c, const char *sql) {
    token t = next_token(&sql);
    while (t.kind != TOKEN_END && !token_is(t, "USING"))
        t = next_token(&sql);
    return token_text(c, next_token(&sql));
}

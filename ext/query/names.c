/* See names.h. */
#include "names.h"

#include "token.h"

bool split_name(call *c, const char *text, char **schema, char **name) {
    const char *cursor = text;
    token tokens[4];
    bool commented = false;
    for (int i = 0; i < 4; i++) {
        const char *after_space = cursor + strspn(cursor, " \t\n\f\r");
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

/* USING is reserved, and so cannot be the table's own unquoted name. */
char *module_named_in(call *c, const char *sql) {
    token t = next_token(&sql);
    while (t.kind != TOKEN_END && !token_is(t, "USING"))
        t = next_token(&sql);
    return token_text(c, next_token(&sql));
}

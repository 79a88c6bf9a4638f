/* Quotes part of a fragment much as the user wrote it. See bound.h. */
#include "bound.h"

static const char *append_plainly(sqlite3_str *out, const char *start, const char *end,
                                  bool is_argument);

/* Takes the text after the name of one of rewriting's calls, and returns the end of that call. */
static const char *append_call(sqlite3_str *out, token name, const char *cursor, const char *end) {
    next_token(&cursor);
    if (token_is(name, PARAMETER_FUNCTION))
        sqlite3_str_appendall(out, "?");
    else
        cursor = append_plainly(out, cursor, end, true);
    for (int open = 1; open && cursor < end;) {
        const token t = next_token(&cursor);
        open = t.kind == TOKEN_END ? 0 : open + token_is(t, "(") - token_is(t, ")");
    }
    return cursor;
}

/* Rewriting adds spaces too, so those before a comma and inside parentheses are left out. An
 * argument ends before its comma, and that place is returned. */
static const char *append_plainly(sqlite3_str *out, const char *start, const char *end,
                                  bool is_argument) {
    int open = 0;
    const char *cursor = start;
    for (token t, last = {0}; (t = next_token(&cursor)).text < end && t.kind != TOKEN_END;
         last = t, start = cursor) {
        const bool ends_item = token_is(t, ",") || token_is(t, ")");
        const char *ahead = cursor;
        const token next = next_token(&ahead);
        if (is_argument && ends_item && !open)
            break;
        if (token_is(t, "AS") && token_is(next, OUTER_ALIAS)) {
            cursor = ahead;
            continue;
        }
        open += token_is(t, "(") - token_is(t, ")");
        sqlite3_str_appendchar(
            out, last.size && t.text > start && !ends_item && !token_is(last, "("), ' ');
        if (token_is(next, "(") && (token_is(t, PARAMETER_FUNCTION) || token_is(t, NOW_FUNCTION) ||
                                    token_is(t, AFRESH_FUNCTION)))
            cursor = append_call(out, t, cursor, end);
        else
            sqlite3_str_append(out, t.text, t.size);
    }
    return start;
}

char *text_for_message(call *c, span text) {
    if (!text.size)
        return NULL;
    sqlite3_str *out = sqlite3_str_new(NULL);
    append_plainly(out, text.text, span_end(text), false);
    return finish_text(c, out);
}

/* See token.h. */
#include "token.h"

static bool in_word(char c) {
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' ||
           c & 0x80;
}

static const char *past_space(const char *p) {
    for (;;) {
        p += strspn(p, " \t\n\f\r");
        const char *closer = !strncmp(p, "--", 2) ? "\n" : !strncmp(p, "/*", 2) ? "*/" : NULL;
        if (!closer)
            return p;
        const char *end = strstr(p + 2, closer);
        p = end ? end + strlen(closer) : p + strlen(p);
    }
}

token next_token(const char **cursor) {
    const char *start = past_space(*cursor), *p = start;
    token_kind kind = TOKEN_END;
    if (in_word(*p)) {
        for (kind = TOKEN_WORD; in_word(*p);)
            p++;
    } else if (*p && strchr("'\"`[", *p)) {
        int closer = *p == '[' ? ']' : *p;
        do
            p = strchr(p + 1, closer);
        while (p && *++p == *start && closer != ']');
        kind = p ? TOKEN_QUOTED : TOKEN_UNCLOSED;
        p = p ? p : start + strlen(start);
    } else if (*p) {
        kind = TOKEN_MARK;
        p++;
    }
    *cursor = p;
    return (token){.text = start, .size = (int)(p - start), .kind = kind};
}

bool token_is(token t, const char *text) {
    return (size_t)t.size == strlen(text) && !sqlite3_strnicmp(t.text, text, t.size);
}

char *token_text(call *c, token t) {
    char *text = allocate(c, (size_t)t.size + 1);
    bool quoted = t.kind == TOKEN_QUOTED;
    for (int from = quoted, to = 0; text && from < t.size - quoted; from++) {
        text[to++] = t.text[from];
        from += quoted && t.text[from] == t.text[0] && t.text[0] != '[';
    }
    return text;
}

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
    } else if (*p && strchr("?:@", *p)) {
        for (kind = TOKEN_PARAMETER, p++; *start == '?' ? *p >= '0' && *p <= '9' : in_word(*p);)
            p++;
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

/* The next character of a name, or 0 at its end. */
static char next_character(token t, int *at) {
    bool quoted = t.kind == TOKEN_QUOTED;
    *at += quoted && !*at;
    if (*at >= t.size - quoted)
        return 0;
    char character = t.text[(*at)++];
    *at += quoted && character == t.text[0] && t.text[0] != '[';
    return character;
}

bool same_name(token a, token b) {
    for (int in_a = 0, in_b = 0;;) {
        char x = next_character(a, &in_a), y = next_character(b, &in_b);
        if (!x || !y || sqlite3_strnicmp(&x, &y, 1))
            return !x && !y && token_is_name(a) && token_is_name(b);
    }
}

bool token_names(token t, const char *name) {
    return same_name(t, word_of(name));
}

char *token_text(call *c, token t) {
    char *text = allocate(c, (size_t)t.size + 1);
    for (int from = 0, to = 0; text && (text[to++] = next_character(t, &from));)
        continue;
    return text;
}

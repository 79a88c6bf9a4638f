/* See token.h. */
#include "token.h"

static bool in_word(char c) {
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' ||
           c & 0x80;
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* A byte order mark is space wherever a token could start, and a vertical tab after other space. */
static const char *past_space(const char *p) {
    for (;;) {
        if (*p != '\v')
            while (is_space(*p))
                p++;
        if (p[0] == '-' && p[1] == '-') {
            p = strchrnul(p, '\n');
        } else if (p[0] == '/' && p[1] == '*') {
            const char *end = strstr(p + 2, "*/");
            p = end ? end + 2 : p + strlen(p);
        } else if (p[0] == '\xEF' && p[1] == '\xBB' && p[2] == '\xBF') {
            p += 3;
        } else {
            return p;
        }
    }
}

/* A parameter's name may have Tcl's forms, such as $a::b and $a(b). */
static const char *past_parameter(const char *p) {
    if (*p++ == '?')
        return p + strspn(p, "0123456789");
    bool has_name = false;
    for (; in_word(*p) || starts_with(p, "::"); p += in_word(*p) ? 1 : 2)
        has_name |= in_word(*p);
    const char *end = *p == '(' && has_name ? p + strcspn(p, SPACES ")") : p;
    return end > p && *end == ')' ? end + 1 : p;
}

token next_token(const char **cursor) {
    const char *start = past_space(*cursor), *p = start;
    token_kind kind = TOKEN_END;
    if (*p == '?' || *p == ':' || *p == '@' || *p == '#' || *p == '$') {
        kind = *p == '$' ? TOKEN_WORD : TOKEN_PARAMETER;
        p = past_parameter(p);
    } else if ((*p | 32) == 'x' && p[1] == '\'' && strchr(p + 2, '\'')) {
        kind = TOKEN_BLOB;
        p = strchr(p + 2, '\'') + 1;
    } else if (in_word(*p)) {
        for (kind = TOKEN_WORD; in_word(*p);)
            p++;
    } else if (*p == '\'' || *p == '"' || *p == '`' || *p == '[') {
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
        if (!x || !y || (x != y && ((x ^ y) != 32 || sqlite3_strnicmp(&x, &y, 1))))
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

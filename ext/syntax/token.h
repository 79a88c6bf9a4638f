/* Splits SQL into words, quotations and single marks. */
#ifndef GPUMAP_TOKEN_H
#define GPUMAP_TOKEN_H

#include "db/call.h"

#define SPACES " \t\n\v\f\r"

static inline bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

typedef enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED,
    TOKEN_BLOB,
    TOKEN_PARAMETER, /* but `$name` is a word, as it may be a name in a gpumap table's arguments */
    TOKEN_MARK,
    TOKEN_UNCLOSED
} token_kind;

typedef struct token {
    const char *text;
    int size;
    token_kind kind;
} token;

/* The token at `*cursor`, past any space and comments. Moves the cursor after it. */
token next_token(const char **cursor);

/* Whether it is this keyword or mark. */
static inline bool token_is(token t, const char *text) {
    return t.size && (*t.text | 32) == (*text | 32) && (size_t)t.size == strlen(text) &&
           !sqlite3_strnicmp(t.text, text, t.size);
}

static inline bool token_is_name(token t) {
    return t.kind == TOKEN_WORD || t.kind == TOKEN_QUOTED;
}

static inline bool token_is_parameter(token t) {
    return t.kind == TOKEN_PARAMETER || (t.kind == TOKEN_WORD && *t.text == '$');
}

/* A name as a token, whatever characters it has. */
static inline token word_of(const char *name) {
    return (token){.text = name, .size = (int)strlen(name), .kind = TOKEN_WORD};
}

/* Whether two tokens, or a token and a name, are the same name however they are quoted. */
bool same_name(token a, token b);
bool token_names(token t, const char *name);

/* Its text less any quotes, from sqlite3_malloc. */
char *token_text(call *c, token t);

#endif

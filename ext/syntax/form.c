/* See form.h. */
#include "form.h"

#include "db/convert.h"

bool is_literal(token t) {
    return t.kind == TOKEN_BLOB || *t.text == '\'' || (*t.text >= '0' && *t.text <= '9');
}

/* A number may be several tokens. */
uint64_t digest_of_form(const char *sql) {
    uint64_t digest = 0;
    int list = 0;
    for (token t; (t = next_token(&sql)).kind != TOKEN_END && *t.text != ';';) {
        const int value = is_literal(t) ? '0' : token_is_parameter(t) ? '?' : '\0';
        if (list && (value == list || (t.kind == TOKEN_MARK && strchr(",.+-", *t.text))))
            continue;
        list = value;
        digest = value || t.size == 1 ? gm_mix64(digest + (uint8_t)(value ? value : *t.text))
                                      : digest_bytes(digest, t.text, t.size);
    }
    return digest | 1;
}

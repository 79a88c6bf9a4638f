/* Ways to write the same thing. */
#include <ctype.h>

#include "generator.h"

/* The | or } that ends the choice which starts at `at`. */
static const char *end_of_choice(const char *at) {
    for (int depth = 0; depth || (*at != '|' && *at != '}'); at++)
        depth += (*at == '{') - (*at == '}');
    return at;
}

static const char *take_choices(const char *at) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int depth = 0; *at; at++) {
        if (*at == '{') {
            int count = 1;
            for (const char *end = end_of_choice(at + 1); *end == '|'; end = end_of_choice(end + 1))
                count++;
            for (uint64_t skipped = below(count); skipped; skipped--)
                at = end_of_choice(at + 1);
            depth++;
        } else if (depth && (*at == '|' || *at == '}')) {
            while (*at == '|')
                at = end_of_choice(at + 1);
            depth--;
        } else {
            sqlite3_str_appendchar(out, 1, *at);
        }
    }
    return keep(out);
}

const char *vary(const char *format, ...) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    sqlite3_str_vappendf(out, take_choices(format), arguments);
    va_end(arguments);
    return keep(out);
}

const char *around(const char *choices, const char *inside) {
    return with_table(take_choices(choices), inside);
}

const char *spell_name(const char *name) {
    bool needs_quotes = strpbrk(name, " \"'.") || !strcmp(name, "order");
    if (!needs_quotes && !one_in(6))
        return name;
    return one_in(2) ? text("\"%w\"", name) : around("{[@]|`@`}", name);
}

/* The comments hold what would mislead a recogniser that looked inside them. */
static const char *any_space(void) {
    static const char *const spaces[] = {
        "  ",
        "\n",
        "\t",
        "\r\n",
        "/**/",
        " /* ' ? ) */ ",
        " -- \" :a (\n",
        "/* OR 1; */",
        " \v",
        " \xEF\xBB\xBF",
    };
    return PICK(spaces);
}

const char *scatter_spelling(const char *sql) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    bool lowers = one_in(4), scatters = one_in(4), squeezes = one_in(6);
    int closing = 0;
    for (const char *at = sql; *at; at++) {
        bool is_quoted = closing;
        if (is_quoted)
            closing = *at == closing ? 0 : closing;
        else if (strchr("'\"`[", *at))
            closing = *at == '[' ? ']' : *at;
        if (is_quoted || *at != ' ')
            sqlite3_str_appendchar(out, 1, (char)(lowers && !is_quoted ? tolower(*at) : *at));
        else if (scatters && one_in(4))
            sqlite3_str_appendall(out, any_space());
        else if (!squeezes || at == sql || !(strchr("(=", at[1]) || strchr("),=", at[-1])))
            sqlite3_str_appendchar(out, 1, ' ');
    }
    if (one_in(8))
        sqlite3_str_appendall(out, vary("{;| ; SELECT 1| -- the end| /* the end */;}"));
    return keep(out);
}

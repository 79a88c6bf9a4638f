/* See spelling.h. */
#include "spelling.h"

/* Follows a string that was in double quotes. */
#define WAS_QUOTED "/*\"*/"

enum { MOST_TRIALS = 64 }; /* each of which prepares the whole statement */

static void append_quoted(call *c, sqlite3_str *out, token t, char quote) {
    char *text = token_text(c, t);
    sqlite3_str_appendchar(out, 1, quote);
    for (const char *p = text; p && *p; p++)
        sqlite3_str_appendchar(out, *p == quote ? 2 : 1, *p);
    sqlite3_str_appendchar(out, 1, quote);
    sqlite3_free(text);
}

/* Whether SQLite accepts the statement with one token made a name that cannot be anything else; or
 * if that is NULL, with all that are in double quotes. */
static bool accepts_as_names(call *c, const char *sql, const char *only) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    const char *cursor = sql;
    for (token t; (t = next_token(&cursor)).kind != TOKEN_END;)
        if (only ? t.text == only : *t.text == '"') {
            sqlite3_str_appendf(out, "%.*s ", (int)(t.text - sql), sql);
            append_quoted(c, out, t, '`');
            sql = cursor;
            sqlite3_str_appendchar(out, 1, ' ');
        }
    sqlite3_str_appendall(out, sql);
    char *text = finish_text(c, out);
    sqlite3_stmt *prepared = NULL;
    if (ok(c) && sqlite3_prepare_v2(c->db, text, -1, &prepared, NULL) == SQLITE_NOMEM)
        fail_for_memory(c);
    sqlite3_finalize(prepared);
    sqlite3_free(text);
    return prepared;
}

static bool is_clock_word(token t) {
    return t.kind == TOKEN_WORD && is_date_function(t) && !sqlite3_strnicmp(t.text, "current_", 8);
}

/* Where a date function of constants ends, if one starts with this token; or NULL. */
static const char *end_of_clock_call(token first, const char *cursor) {
    if (is_clock_word(first))
        return cursor;
    if (!is_date_function(first) || !token_is(next_token(&cursor), "("))
        return NULL;
    for (int open = 1; open;) {
        token t = next_token(&cursor);
        const char *ahead = cursor;
        bool is_constant = t.kind == TOKEN_MARK || token_is_parameter(t) || *t.text == '\'' ||
                           (*t.text >= '0' && *t.text <= '9') || is_clock_word(t) ||
                           (is_date_function(t) && token_is(next_token(&ahead), "("));
        if (!is_constant)
            return NULL;
        open += token_is(t, "(") - token_is(t, ")");
    }
    return cursor;
}

static bool has_own_parameter(const char *text) {
    token t;
    while ((t = next_token(&text)).kind != TOKEN_END && !token_is_parameter(t) &&
           !end_of_clock_call(t, text))
        continue;
    return t.kind != TOKEN_END;
}

/* A result with no alias is named by its text, which respelling may change. This says whether a
 * quoted name has such text, and that is also in the statement with no quotes. */
static bool may_name_respelled_result(call *c, const char *sql, token quoted) {
    char *name = token_text(c, quoted);
    bool may = false;
    if (name && has_own_parameter(name))
        for (token t; !may && (t = next_token(&sql)).kind != TOKEN_END;)
            may = !sqlite3_strnicmp(t.text, name, (int)strlen(name));
    sqlite3_free(name);
    return may;
}

bool respell(call *c, const char *sql, spelling *out) {
    *out = (spelling){0};
    bool has_strings = strchr(sql, '"') && !accepts_as_names(c, sql, NULL),
         understood = !strstr(sql, WAS_QUOTED);
    int trials = 0;
    sqlite3_str *text = sqlite3_str_new(NULL);
    const char *cursor = sql, *copied = sql;
    for (token t, last = {0}; understood && ok(c) && (t = next_token(&cursor)).kind != TOKEN_END;
         last = t) {
        bool is_alone = !token_is(last, ".") && !token_is(last, "AS") && *cursor != '.';
        bool is_truth = is_alone && (token_is(t, "TRUE") || token_is(t, "FALSE"));
        bool is_doubtful = is_truth || (is_alone && has_strings && *t.text == '"');
        bool is_name = is_doubtful && ++trials <= MOST_TRIALS && accepts_as_names(c, sql, t.text);
        /* Apart from its table, a column named TRUE would not be missed. */
        understood = trials <= MOST_TRIALS && !(is_truth && is_name);
        if (t.kind == TOKEN_QUOTED && (*t.text != '\'' || token_is(last, ".")))
            understood &= !may_name_respelled_result(c, sql, t);
        const char *clock_end = is_alone ? end_of_clock_call(t, cursor) : NULL;
        if ((clock_end || token_is_parameter(t)) &&
            grow(c, &out->parameters, out->parameter_count, sizeof *out->parameters)) {
            cursor = clock_end ? clock_end : cursor;
            t.size = (int)(cursor - t.text);
            out->parameters[out->parameter_count++] =
                (struct parameter){.written = t, .is_clock = clock_end};
            understood &= out->parameter_count <= MOST_PARAMETERS;
            sqlite3_str_appendf(text, "%.*s?%d", (int)(t.text - copied), copied,
                                out->parameter_count);
            copied = cursor;
        } else if (is_doubtful && !is_truth && !is_name) {
            sqlite3_str_append(text, copied, (int)(t.text - copied));
            append_quoted(c, text, t, '\'');
            sqlite3_str_appendall(text, WAS_QUOTED);
            copied = cursor;
        }
    }
    sqlite3_str_appendall(text, copied);
    out->text = finish_text(c, text);
    return understood && ok(c);
}

void spelling_free(spelling *s) {
    sqlite3_free(s->text);
    sqlite3_free(s->parameters);
}

int place_of(token t) {
    return (int)strtol(t.text + 1, NULL, 10);
}

token next_parameter(span *text) {
    const char *cursor = text->text, *end = span_end(*text);
    token t = {0};
    while (text->size && (t = next_token(&cursor)).text < end && t.kind != TOKEN_PARAMETER)
        continue;
    *text = span_between(cursor, end);
    return t.kind == TOKEN_PARAMETER && t.text < end ? t : (token){0};
}

static char *spell_back(call *c, const spelling *s, span text, bool is_whole) {
    int seen = 0;
    const size_t mark = strlen(WAS_QUOTED);
    sqlite3_str *out = sqlite3_str_new(NULL);
    const char *cursor = text.text, *copied = cursor;
    for (token t; (t = next_token(&cursor)).text < span_end(text);) {
        if (t.kind == TOKEN_PARAMETER) {
            const struct parameter *p = &s->parameters[place_of(t) - 1];
            sqlite3_str_append(out, copied, (int)(t.text - copied));
            if (is_whole && p->shared_as && place_of(t) <= seen)
                sqlite3_str_appendf(out, "(+(SELECT p%d FROM gpumap_values_%d))", place_of(t),
                                    p->shared_as);
            else
                sqlite3_str_append(out, p->written.text, p->written.size);
            seen += place_of(t) > seen;
            copied = cursor;
        } else if (*t.text == '\'' && !strncmp(cursor, WAS_QUOTED, mark)) {
            sqlite3_str_append(out, copied, (int)(t.text - copied));
            append_quoted(c, out, t, '"');
            copied = cursor + mark;
        }
    }
    span rest = span_between(copied, span_end(text));
    sqlite3_str_append(out, rest.text, rest.size);
    return finish_text(c, out);
}

char *as_written(call *c, const spelling *s, span text) {
    return spell_back(c, s, text, false);
}

char *as_runnable(call *c, const spelling *s, const char *text) {
    return spell_back(c, s, span_of(text), true);
}

static bool is_bare(const spelling *s, token t) {
    const struct parameter *p = &s->parameters[place_of(t) - 1];
    return (p->written.size == 1 || p->is_clock) && !p->shared_as;
}

bool keeps_parameters(const spelling *s, const char *text) {
    span rest = span_of(text);
    int seen = 0;
    for (token t; (t = next_parameter(&rest)).size;) {
        if (place_of(t) > seen + 1 || (place_of(t) <= seen && is_bare(s, t)))
            return false;
        seen += place_of(t) > seen;
    }
    return seen == s->parameter_count;
}

bool has_bare_parameter(const spelling *s, span text) {
    token t;
    while ((t = next_parameter(&text)).size && !is_bare(s, t))
        continue;
    return t.size;
}

bool has_parameter(span text) {
    return next_parameter(&text).size;
}

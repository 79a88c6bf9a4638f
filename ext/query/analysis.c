/* See analysis.h. */
#include "analysis.h"

#include <stdarg.h>

enum {
    LEAST_BYTES = 1 << 20,
    BYTES_PER_BYTE = 32,
    BYTES_PER_PREPARE = 256, /* what starting one costs, as so much text */
    MAX_COMMON_TABLES = 64,  /* in one WITH */
};

bool analysis_open(call *c, analysis *a, const char *sql) {
    *a = (analysis){0};
    recognise_statement(c, sql, &a->syntax);
    a->bytes_left = LEAST_BYTES + (uint64_t)BYTES_PER_BYTE * a->syntax.text.size;
    return ok(c);
}

void analysis_close(analysis *a) {
    statement_free(&a->syntax);
    function_list_free(&a->functions);
}

bool analysis_spend(analysis *a, uint64_t bytes) {
    a->bytes_left -= gm_min(a->bytes_left, bytes);
    return a->bytes_left;
}

bool mentions(span text, token name) {
    const char *cursor = text.text;
    for (token t; text.size && (t = next_token(&cursor)).text < span_end(text);)
        if (same_name(t, name))
            return true;
    return false;
}

bool mentions_rowid(span text) {
    return mentions(text, word_of("rowid")) || mentions(text, word_of("oid")) ||
           mentions(text, word_of("_rowid_"));
}

const common_table *common_table_of(const query *scope, const from_item *item) {
    const token name = item->name;
    for (; scope && item->schema.kind == TOKEN_END; scope = scope->outer)
        for (const common_table *t = scope->common_tables; t; t = t->next)
            if (same_name(t->name, name))
                return t;
    return NULL;
}

/* ---- Standing alone ---- */

static void append_strictly(call *c, sqlite3_str *out, span text) {
    const char *cursor = text.text, *last_end = cursor;
    for (token t; (t = next_token(&cursor)).text < span_end(text); last_end = cursor) {
        sqlite3_str_appendchar(out, t.text > last_end, ' ');
        char *name = *t.text == '"' ? token_text(c, t) : NULL;
        if (!name) {
            sqlite3_str_append(out, t.text, t.size);
            continue;
        }
        sqlite3_str_appendchar(out, 1, '`');
        for (const char *p = name; *p; p++)
            sqlite3_str_appendchar(out, *p == '`' ? 2 : 1, *p);
        sqlite3_str_appendchar(out, 1, '`');
        sqlite3_free(name);
    }
}

/* The common tables of one WITH that some text needs, as a bit for each. */
typedef struct needed_tables {
    const query *owner;
    uint64_t bits;
} needed_tables;

bool is_inside(const query *scope, const query *q) {
    while (scope && scope != q)
        scope = scope->outer;
    return scope;
}

/* False if they are of more than one WITH, or one of them is still being defined. */
static bool find_needed(analysis *a, const query *scope, span text, needed_tables *needed) {
    for (const query *q = scope; q; q = q->outer) {
        int number = 0;
        for (const common_table *t = q->common_tables; t; t = t->next, number++) {
            if (number == MAX_COMMON_TABLES || !analysis_spend(a, text.size))
                return false;
            if ((needed->owner == q && needed->bits >> number & 1) || !mentions(text, t->name))
                continue;
            if ((needed->owner && needed->owner != q) || is_inside(scope, t->query))
                return false;
            needed->owner = q;
            needed->bits |= 1ULL << number;
            if (!find_needed(a, scope, t->query->text, needed))
                return false;
        }
    }
    return true;
}

char *stand_alone(call *c, analysis *a, const query *scope, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *select = sqlite3_vmprintf(format, args), *kept = NULL;
    va_end(args);
    needed_tables needed = {0};
    if (!select)
        fail_for_memory(c);
    if (select && ok(c) && analysis_spend(a, strlen(select)) &&
        find_needed(a, scope, span_of(select), &needed)) {
        sqlite3_str *out = sqlite3_str_new(NULL);
        const common_table *t = needed.owner ? needed.owner->common_tables : NULL;
        for (; t; t = t->next, needed.bits >>= 1)
            if (needed.bits & 1) {
                sqlite3_str_appendall(out, sqlite3_str_length(out) ? ", " : "WITH ");
                append_strictly(c, out, t->text);
            }
        sqlite3_str_appendchar(out, needed.owner != NULL, ' ');
        append_strictly(c, out, span_of(select));
        char *whole = finish_text(c, out);
        kept = analysis_format(c, a, "%s", whole);
        sqlite3_free(whole);
    }
    sqlite3_free(select);
    return kept;
}

/* ---- Preparing ---- */

sqlite3_stmt *try_prepare(call *c, analysis *a, const char *prefix, const char *select) {
    if (!select || !ok(c) || !analysis_spend(a, BYTES_PER_PREPARE + strlen(select)))
        return NULL;
    sqlite3_stmt *prepared = sql_prepare(c, "%s %s\n", prefix, select);
    forget_rejection(c);
    return prepared;
}

bool is_accepted(call *c, analysis *a, const char *select) {
    sqlite3_stmt *prepared = try_prepare(c, a, "", select);
    sqlite3_finalize(prepared);
    /* Some callers act on a rejection, so running out must not pass for one. */
    if (!a->bytes_left)
        fail(c, "the statement is too long to look into");
    return prepared;
}

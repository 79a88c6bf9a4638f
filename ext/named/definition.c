/* See definition.h. */
#include "definition.h"

#include "db/settings.h"
#include "syntax/names.h"
#include "syntax/token.h"

typedef enum option { CONTENT, CAPACITY, DEVICE, OCCUPANCY, HASH, PROBING } option;

static const char *const option_names[] = {"content", "capacity", "device", "occupancy",
                                           "hash",    "probing",  NULL};
static const char *const probing_names[] = {"linear", "double", NULL};

/* Words that end a type, as they begin a constraint or would mean something to SQLite. */
static const char *const reserved[] = {"COLLATE",       "PRIMARY",   "UNIQUE", "NOT",
                                       "NULL",          "DEFAULT",   "CHECK",  "REFERENCES",
                                       "CONSTRAINT",    "GENERATED", "AS",     "HIDDEN",
                                       "AUTOINCREMENT", "FOREIGN",   "ON"};

#define MAX_CAPACITY ((int64_t)1 << 40)

typedef struct parser {
    definition *d;
    const char *argument, *cursor;
    token next;
    unsigned options_seen;
    bool constrained; /* the key has PRIMARY KEY, UNIQUE or NOT NULL */
} parser;

static token advance(parser *p) {
    token t = p->next;
    p->next = next_token(&p->cursor);
    return t;
}

static bool accept(parser *p, const char *word) {
    return token_is(p->next, word) && advance(p).size;
}

static bool is_reserved(token t) {
    for (int i = 0; i < COUNT_OF(reserved); i++)
        if (token_is(t, reserved[i]))
            return true;
    return false;
}

static bool unexpected(call *c, parser *p) {
    if (p->next.kind == TOKEN_END)
        return fail(c, "%Q ends too soon", p->argument);
    return fail(c, "%.*s is not supported in %Q", p->next.size, p->next.text, p->argument);
}

static bool refuse_expression(call *c, const parser *p) {
    return fail(c,
                "%Q is not a column or an option=value, and a key is one column; " USE_PLAIN_SQL
                ", or name the expression in a view and make that the content",
                p->argument);
}

static bool refuse_clause(call *c, const parser *p) {
    return fail(c,
                "%Q is part of a query, which a gpumap table does not take; " USE_PLAIN_SQL
                ", or put the query in a view and make that the content",
                p->argument);
}

static bool begins_clause(const char *argument) {
    token first = next_token(&argument);
    return token_is(first, "WHERE") || token_is(first, "SELECT");
}

static void parse_type(call *c, parser *p, map_column *col) {
    const char *start = p->next.text, *end = start;
    bool any = token_is(p->next, "ANY");
    for (; token_is_name(p->next) && !is_reserved(p->next); advance(p))
        end = p->next.text + p->next.size;
    if (!(col->typed = end > start))
        return;
    char *type = format(c, "%.*s", (int)(end - start), start);
    col->affinity = any && end - start == 3 ? AFFINITY_BLOB : affinity_of_type(type);
    col->any = any && end - start == 3;
    sqlite3_free(type);
    /* SQLite ignores a size, as in VARCHAR(40). */
    if (accept(p, "("))
        while (!accept(p, ")") && p->next.kind != TOKEN_END)
            advance(p);
}

static bool parse_constraint(call *c, parser *p, map_column *col, bool key) {
    if (!col->collated && accept(p, "COLLATE")) {
        col->collated = true;
        return token_is_name(p->next) ? (col->collation = token_text(c, advance(p))) != NULL
                                      : unexpected(c, p);
    }
    const char *second = !key                   ? NULL
                         : accept(p, "PRIMARY") ? "KEY"
                         : accept(p, "NOT")     ? "NULL"
                                                : "UNIQUE";
    p->constrained = true;
    return (second && accept(p, second)) || unexpected(c, p);
}

static bool parse_column(call *c, parser *p, token name) {
    definition *d = p->d;
    if (!token_is_name(name) || is_reserved(name) || p->next.kind == TOKEN_MARK)
        return refuse_expression(c, p);
    if (p->options_seen)
        return fail(c, "column %Q comes after an option", p->argument);
    if (!grow(c, &d->columns, d->column_count, sizeof *d->columns))
        return false;
    map_column *col = &d->columns[d->column_count++];
    *col = (map_column){.name = token_text(c, name), .affinity = AFFINITY_BLOB};
    parse_type(c, p, col);
    while (ok(c) && p->next.kind != TOKEN_END)
        parse_constraint(c, p, col, d->column_count == 1);
    return ok(c);
}

static void set_option(call *c, parser *p, option which, const char *value) {
    definition *d = p->d;
    int64_t count;
    if (which == CONTENT) {
        if (split_name(c, value, &d->content_schema, &d->content) && !*d->content)
            fail(c, "content must name a table or a view");
    } else if (which == CAPACITY) {
        if (parse_count(value, 1, MAX_CAPACITY, &count))
            d->options.capacity = count;
        else
            fail(c, "capacity must be a whole number from 1 to %lld, not %Q", MAX_CAPACITY, value);
    } else if (which == OCCUPANCY) {
        /* SQLite reads the number, as strtod would heed the application's locale. */
        converter v = {0};
        gm_value number = convert(c, &v, text_value(value), GM_AS_REAL);
        converter_close(&v);
        d->options.occupancy = number.kind == GM_REAL ? number.real : 0;
        if (!(d->options.occupancy >= 0.1 && d->options.occupancy <= 0.9))
            fail(c, "occupancy must be from 0.1 to 0.9, not %Q", value);
    } else if (which == DEVICE) {
        d->device = (device_choice)choose(c, "device", value, device_names);
    } else if (which == HASH) {
        d->options.hasher = (gm_hasher)choose(c, "hash", value, hash_names);
    } else {
        d->options.double_hashing = choose(c, "probing", value, probing_names);
    }
}

static bool parse_option(call *c, parser *p, token name) {
    char *word = token_text(c, name);
    int which = choose(c, "option", word, option_names);
    sqlite3_free(word);
    if (which < 0)
        return false;
    if (p->options_seen >> which & 1)
        return fail(c, "option %s is given twice", option_names[which]);
    p->options_seen |= 1U << which;
    token first = advance(p);
    /* A string holds the value. Anything else is it, quoted identifiers included. */
    bool string = first.kind == TOKEN_QUOTED && p->next.kind == TOKEN_END;
    char *value = string ? token_text(c, first) : format(c, "%s", first.text);
    if (value)
        set_option(c, p, which, value);
    sqlite3_free(value);
    return ok(c);
}

static bool check(call *c, parser *p) {
    definition *d = p->d;
    if (!d->column_count)
        return fail(c, "a key column is needed, as in gpumap(id, content='users')");
    const map_column *key = d->columns;
    if (d->content && p->constrained)
        return fail(
            c,
            "a content table cannot enforce PRIMARY KEY, UNIQUE or NOT NULL on %s; its source does",
            key->name);
    if (!d->content && (key->affinity == AFFINITY_NUMERIC || key->affinity == AFFINITY_REAL))
        return fail(c, "a stored key is INTEGER, TEXT, BLOB or ANY, but %s is %s", key->name,
                    affinity_names[key->affinity]);
    return !key->collated || choose(c, "collation", key->collation, collation_names) >= 0;
}

bool definition_parse(call *c, definition *d, int argc, const char *const *argv) {
    *d = (definition){.device = AS_CONFIGURED, .options.occupancy = 0.5};
    parser p = {.d = d};
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < argc && ok(c); i++) {
        sqlite3_str_appendf(text, "%s,", argv[i]);
        p.argument = p.cursor = argv[i];
        advance(&p);
        token name = advance(&p);
        if (accept(&p, "="))
            parse_option(c, &p, name);
        else
            parse_column(c, &p, name);
        /* WHERE and SELECT may be columns' names, so this is only for what has been refused. */
        if (!ok(c) && begins_clause(p.argument) && forget_rejection(c))
            refuse_clause(c, &p);
    }
    sqlite3_str_appendall(text, ";");
    d->text = finish_text(c, text);
    return ok(c) && check(c, &p);
}

void definition_free(definition *d) {
    for (int i = 0; i < d->column_count; i++) {
        sqlite3_free(d->columns[i].name);
        sqlite3_free(d->columns[i].collation);
    }
    sqlite3_free(d->columns);
    sqlite3_free(d->text);
    sqlite3_free(d->content_schema);
    sqlite3_free(d->content);
    *d = (definition){0};
}

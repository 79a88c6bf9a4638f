/*
 * Lowers calls of SQLite's own functions. One that is listed here is an operation, and any other is
 * a question for the host's SQLite. See lower.h.
 */
#include "lower.h"
#include "scan/helper.h"

typedef struct builtin builtin;
typedef gm_operand lowerer(call *c, lowering *l, const expression *e, const builtin *f);

struct builtin {
    const char *name;
    int arguments; /* or -1 for any number */
    lowerer *lower;
    gm_operation op;
    const char *last; /* a string that is the operation's last operand, if the call has none */
};

static gm_operand ask_sqlite(call *c, lowering *l, const expression *e);

/* ---- Functions that are one operation ---- */

static gm_operand lower_plainly(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = f->op;
    for (const expression *argument = e->list; argument; argument = argument->next)
        op.operands[op.count++] = lower_value(c, l, argument);
    if (f->last)
        op.operands[op.count++] = add_constant(c, l, text_value(f->last));
    return add_operation(l, e, op);
}

/* With no count, SQLite takes as many characters as it allows text to have. */
static gm_operand lower_rest_of_text(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = f->op;
    op.count = 3;
    op.operands[0] = lower_value(c, l, e->list);
    op.operands[1] = lower_value(c, l, e->list->next);
    op.operands[2] =
        add_constant(c, l,
                     gm_integer((int64_t)gm_min(sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1),
                                                GM_MOST_CHARACTERS)));
    return add_operation(l, e, op);
}

static gm_operand lower_typeof(call *c, lowering *l, const expression *e, const builtin *f) {
    const gm_value names[] = {text_value("null"), text_value("integer"), text_value("real"),
                              text_value("blob"), text_value("text")};
    builtin with_names = *f;
    with_names.op.list = arena_copy(c, l->memory, names, sizeof names);
    with_names.op.size = ok(c) ? COUNT_OF(names) : 0;
    return lower_plainly(c, l, e, &with_names);
}

/* ---- Functions that choose among their arguments ---- */

/* The operation takes each argument in turn. */
static gm_operand lower_in_turn(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = f->op;
    op.collation = op.code == GM_OP_extreme ? collation_of_arguments(c, l, e) : GM_BINARY;
    op.count = 2;
    op.operands[0] = lower_value(c, l, e->list);
    for (const expression *argument = e->list->next; argument; argument = argument->next) {
        op.operands[1] = lower_value(c, l, argument);
        op.operands[0] = add_operation(l, e, op);
    }
    return op.operands[0];
}

static gm_operand lower_iif(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = f->op;
    op.count = 3;
    op.operands[0] = lower_truth(c, l, e->list);
    op.operands[1] = lower_value(c, l, e->list->next);
    op.operands[2] = lower_value(c, l, e->list->next->next);
    return add_operation(l, e, op);
}

static gm_operand lower_nullif(call *c, lowering *l, const expression *e, const builtin *f) {
    builtin equal = *f;
    equal.op.collation = collation_of_arguments(c, l, e);
    const gm_operand truth = lower_plainly(c, l, e, &equal);
    const gm_operand null = gm_add_constant(l->operations, &gm_null_constant);
    return add_operation(l, e,
                         (gm_operation){.code = GM_OP_if_else,
                                        .count = 3,
                                        .operands = {truth, null, lower_value(c, l, e->list)}});
}

/* ---- Dates ---- */

/* The text of a constant, or NULL. */
static const char *constant_text(call *c, lowering *l, const expression *e) {
    const gm_value *value = is_constant(e) ? evaluate(c, l, e, GM_AS_IS) : &gm_null_constant;
    return value->kind == GM_TEXT && !memchr(value->bytes, 0, value->size)
               ? arena_format(c, l->memory, "%.*s", (int)value->size, value->bytes)
               : NULL;
}

static bool is_known_format(const char *format) {
    const char *p = format;
    while (p && (p = strchr(p, '%')) && p[1] && strchr("YmdHMSjwW", p[1]))
        p += 2;
    return format && *format && !p;
}

/* The operation knows a first modifier that says that the time is Unix's, and one that goes back to
 * the start of a day, a month or a year. */
static gm_operand lower_date(call *c, lowering *l, const expression *e, const builtin *f) {
    static const char *const modifiers[] = {"unixepoch", "start of day", "start of month",
                                            "start of year", NULL};
    const bool has_format = f->op.code == GM_OP_format_time && !f->last;
    const expression *time = has_format && e->list ? e->list->next : e->list;
    const char *format = has_format && time ? constant_text(c, l, e->list) : f->last;
    const bool is_seconds = has_format && format && !strcmp(format, "%s");
    if (!time || (has_format && !is_seconds && !is_known_format(format)))
        return ask_sqlite(c, l, e);
    gm_operation op = {.code = is_seconds ? GM_OP_unix_time : f->op.code};
    const char *rest = "";
    for (const expression *modifier = time->next; modifier; modifier = modifier->next) {
        const int which = place_in_list(constant_text(c, l, modifier), modifiers);
        if (which < 0 || op.flags > (which ? GM_FROM_UNIX_TIME : 0))
            return ask_sqlite(c, l, e);
        op.flags |= 1U << which;
        rest = arena_format(c, l->memory, "%s, %Q", rest, modifiers[which]);
    }
    op.sql = arena_format(c, l->memory,
                          is_seconds ? "CAST(strftime('%%s', ?1%s) AS INTEGER)" : f->op.sql, rest);
    op.operands[op.count++] = lower_value(c, l, time);
    if (op.code == GM_OP_format_time)
        op.operands[op.count++] = add_constant(c, l, text_value(ok(c) ? format : ""));
    const gm_operand value = add_operation(l, e, op);
    return is_seconds ? add_operation(l, e,
                                      (gm_operation){.code = GM_OP_to_text,
                                                     .count = 1,
                                                     .operands = {value},
                                                     .sql = "CAST(?1 AS TEXT)"})
                      : value;
}

/* ---- The table of names ---- */

#define TRIM(name, ends)                                                                           \
    {name,                                                                                         \
     1,                                                                                            \
     lower_plainly,                                                                                \
     {.code = GM_OP_trimmed, .flags = (ends), .sql = name "(?1, ?2)"},                             \
     " "},                                                                                         \
    {                                                                                              \
        name, 2, lower_plainly, {                                                                  \
            .code = GM_OP_trimmed, .flags = (ends), .sql = name "(?1, ?2)"                         \
        }                                                                                          \
    }

#define SUBSTR(name)                                                                               \
    {name, 2, lower_rest_of_text, {.code = GM_OP_substring, .sql = "substr(?1, ?2)"}}, {           \
        name, 3, lower_plainly, {                                                                  \
            .code = GM_OP_substring, .sql = "substr(?1, ?2, ?3)"                                   \
        }                                                                                          \
    }

/* A date's text has a place for its modifiers. */
static const builtin builtins[] = {
    {"abs", 1, lower_plainly, {.code = GM_OP_absolute, .sql = "abs(?1)"}},
    {"instr", 2, lower_plainly, {.code = GM_OP_position, .sql = "instr(?1, ?2)"}},
    {"length", 1, lower_plainly, {.code = GM_OP_length, .sql = "length(?1)"}},
    {"lower", 1, lower_plainly, {.code = GM_OP_change_case, .flags = 'A', .sql = "lower(?1)"}},
    {"upper", 1, lower_plainly, {.code = GM_OP_change_case, .flags = 'a', .sql = "upper(?1)"}},
    TRIM("ltrim", GM_TRIMS_START),
    TRIM("rtrim", GM_TRIMS_END),
    TRIM("trim", GM_TRIMS_START | GM_TRIMS_END),
    SUBSTR("substr"),
    SUBSTR("substring"),
    {"typeof", 1, lower_typeof, {.code = GM_OP_type_name}},
    {"coalesce", -1, lower_in_turn, {.code = GM_OP_if_null}},
    {"ifnull", 2, lower_in_turn, {.code = GM_OP_if_null}},
    {"min", -1, lower_in_turn, {.code = GM_OP_extreme, .flags = GM_GREATER | GM_EQUAL}},
    {"max", -1, lower_in_turn, {.code = GM_OP_extreme, .flags = GM_LESS}},
    {"iif", 3, lower_iif, {.code = GM_OP_if_else}},
    {"nullif", 2, lower_nullif, {.code = GM_OP_comparison, .flags = GM_EQUAL}},
    {"date", -1, lower_date, {.code = GM_OP_format_time, .sql = "date(?1%s)"}, "%Y-%m-%d"},
    {"time", -1, lower_date, {.code = GM_OP_format_time, .sql = "time(?1%s)"}, "%H:%M:%S"},
    {"datetime",
     -1,
     lower_date,
     {.code = GM_OP_format_time, .sql = "datetime(?1%s)"},
     "%Y-%m-%d %H:%M:%S"},
    {"strftime", -1, lower_date, {.code = GM_OP_format_time, .sql = "strftime(?2, ?1%s)"}},
    {"unixepoch", -1, lower_date, {.code = GM_OP_unix_time, .sql = "unixepoch(?1%s)"}},
    {"julianday", -1, lower_date, {.code = GM_OP_julian_day, .sql = "julianday(?1%s)"}},
};

static int count_arguments(const expression *e) {
    int count = 0;
    for (const expression *argument = e->list; argument; argument = argument->next)
        count++;
    return count;
}

static const builtin *builtin_for(const expression *e) {
    for (const builtin *f = builtins; is_kind(e, NODE_CALL) && f < builtins + COUNT_OF(builtins);
         f++)
        if (token_names(e->node->name, f->name) &&
            (f->arguments < 0 || f->arguments == count_arguments(e)))
            return f;
    return NULL;
}

/* ---- Questions for SQLite ---- */

static bool is_json_operator(const expression *e) {
    return is_kind(e, NODE_OPERATOR) && e->node->words.size > 1 &&
           starts_with(e->node->words.text, "->");
}

static bool may_see_json(const expression *e) {
    return is_json_operator(e) ||
           !sqlite3_strnicmp(e->node->name.text + (e->node->name.kind == TOKEN_QUOTED), "json",
                             4) ||
           token_names(e->node->name, "subtype");
}

static void spell_call(call *c, lowering *l, const expression *e, sqlite3_str *text,
                       gm_operation *op);

/* JSON is marked as such only while SQLite has it. So a call that gives it to another is spelt in
 * the same question, and no operation may come between them. */
static void spell_argument(call *c, lowering *l, const expression *of, const expression *e,
                           sqlite3_str *text, gm_operation *op) {
    if (e->has & HAS_JSON && may_see_json(of)) {
        if (is_json_operator(e) ||
            (is_kind(e, NODE_CALL) && may_see_json(e) && !is_aggregate(c, l->analysis, e->node)))
            spell_call(c, l, e, text, op);
        else
            decline(l, e);
    } else if (op->count == GM_MAX_OPERANDS) {
        decline(l, e);
    } else {
        op->operands[op->count++] = lower_value(c, l, e);
        sqlite3_str_appendf(text, "?%d", op->count);
    }
}

static void spell_call(call *c, lowering *l, const expression *e, sqlite3_str *text,
                       gm_operation *op) {
    const node *n = e->node;
    if (n->kind == NODE_CALL)
        sqlite3_str_append(text, n->name.text, n->name.size);
    sqlite3_str_appendall(text, "(");
    for (const expression *argument = e->list; argument; argument = argument->next) {
        spell_argument(c, l, e, argument, text, op);
        sqlite3_str_appendall(text, argument->next ? ", " : "");
    }
    for (int k = 0; n->kind != NODE_CALL && k < 2; k++) {
        spell_argument(c, l, e, e->operands[k], text, op);
        sqlite3_str_appendf(text, " %.*s ", k ? 0 : n->words.size, n->words.text);
    }
    sqlite3_str_appendall(text, ")");
}

static gm_operand ask_sqlite(call *c, lowering *l, const expression *e) {
    const builtin *f = builtin_for(e);
    const bool is_date = f || (is_kind(e, NODE_CALL) && token_names(e->node->name, "timediff"));
    gm_operation op = {.code = GM_ASK_SQLITE, .flags = is_date ? MAY_READ_CLOCK : 0};
    sqlite3_str *text = sqlite3_str_new(NULL);
    spell_call(c, l, e, text, &op);
    char *sql = finish_text(c, text);
    op.sql = arena_format(c, l->memory, "%s", sql);
    sqlite3_free(sql);
    /* With only a format, strftime reads the clock. */
    if (f && !f->last && f->op.code == GM_OP_format_time && op.count < 2)
        return decline(l, e);
    return ok(c) ? add_operation(l, e, op) : 0;
}

/* These look at how an argument is stored, and not just at its value. */
static bool sees_more_than_values(const expression *e) {
    return is_kind(e, NODE_CALL) && token_names(e->node->name, "sqlite_offset");
}

gm_operand lower_call(call *c, lowering *l, const expression *e) {
    const builtin *f = builtin_for(e);
    l->may_go_stale = true;
    if (is_aggregate(c, l->analysis, e->node) || sees_more_than_values(e))
        return decline(l, e);
    return f ? f->lower(c, l, e, f) : ask_sqlite(c, l, e);
}

/* ---- LIKE and GLOB ---- */

/* The character, or 0 if it is not one that the operation knows. */
static uint8_t escape_of(call *c, lowering *l, const expression *e) {
    const char *text = constant_text(c, l, e);
    return text && strlen(text) == 1 && (uint8_t)*text < 0x80 && !strchr("%_", *text) ? *text : 0;
}

gm_operand lower_pattern(call *c, lowering *l, const expression *e) {
    const bool is_like = is_kind(e, NODE_LIKE);
    const char *name = is_like ? "LIKE" : "GLOB";
    const expression *pattern = e->operands[1];
    const uint8_t escape = is_like && e->operands[2] ? escape_of(c, l, e->operands[2]) : 0;
    l->may_go_stale = true;
    if (e->operands[2] && !escape)
        return decline(l, e);
    const bool is_plain =
        is_constant(pattern) &&
        gm_is_plain_pattern(*evaluate(c, l, pattern, GM_AS_IS), l->operations->most_bytes);
    gm_operation op = {
        .code = is_plain ? GM_OP_match_plain_pattern : GM_OP_match_pattern,
        .flags = (is_like ? GM_IS_LIKE : 0) |
                 (sql_integer(c, "SELECT x'61' %s 'a'", name) ? GM_MATCHES_BLOBS : 0),
        .count = 3,
        .operands = {lower_converted(c, l, e->operands[0], is_plain ? GM_FOR_LIKE : GM_AS_IS)}};
    op.operands[1] = lower_value(c, l, pattern);
    op.operands[2] = add_constant(c, l, gm_integer(escape));
    op.sql = is_plain ? NULL
                      : arena_format(c, l->memory, escape ? "?1 %s ?2 ESCAPE '%q'" : "?1 %s ?2",
                                     name, (char[]){(char)escape, 0});
    return add_operation(l, e, op);
}

/*
 * Lowers calls of SQLite's own functions. One that is listed here is an operation, and any other is
 * a question for the host's SQLite. See lower.h.
 */
#include <limits.h>
#include <stdlib.h>

#include "gpu/compile.h"
#include "lower.h"
#include "scan/helper.h"

typedef struct builtin builtin;
typedef gm_operand lowerer(call *c, lowering *l, const expression *e, const builtin *f);

struct builtin {
    const char *name;
    int least, most; /* arguments */
    lowerer *lower;
    uint8_t code, flags; /* of its operation */
    const char *last;    /* that operation's last operand, unless the call has it */
};

static gm_operand ask_sqlite(call *c, lowering *l, const expression *e);

/* ---- Functions that are one operation ---- */

/* The function's operation, on the call's arguments. */
static gm_operation operation_of(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = {.code = f->code, .flags = f->flags};
    for (const expression *argument = e->list; argument; argument = argument->next)
        op.operands[op.count++] = lower_value(c, l, argument);
    return op;
}

/* The same, with the call to put to SQLite for what it declines. */
static gm_operation operation_with_sql(call *c, lowering *l, const expression *e,
                                       const builtin *f) {
    static const char *const parameters[] = {"", "?1", "?1, ?2", "?1, ?2, ?3"};
    gm_operation op = operation_of(c, l, e, f);
    op.sql = arena_format(c, l->memory, "%s(%s)", f->name, parameters[op.count]);
    return op;
}

static gm_operand lower_plainly(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = operation_with_sql(c, l, e, f);
    if (f->last && op.count < f->most)
        op.operands[op.count++] = add_constant(c, l, text_value(f->last));
    return add_operation(l, e, op);
}

/* With no count, SQLite takes as many characters as it allows text to have. */
static gm_operand lower_substr(call *c, lowering *l, const expression *e, const builtin *f) {
    const uint64_t all = gm_min(sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1), GM_MOST_CHARACTERS);
    gm_operation op = operation_with_sql(c, l, e, f);
    if (op.count < f->most)
        op.operands[op.count++] = add_constant(c, l, gm_integer((int64_t)all));
    return add_operation(l, e, op);
}

static gm_operand lower_typeof(call *c, lowering *l, const expression *e, const builtin *f) {
    const gm_value names[] = {text_value("null"), text_value("integer"), text_value("real"),
                              text_value("blob"), text_value("text")};
    gm_operation op = operation_of(c, l, e, f);
    op.list = arena_copy(c, l->memory, names, sizeof names);
    op.size = ok(c) ? COUNT_OF(names) : 0;
    return add_operation(l, e, op);
}

/* ---- Functions that choose among their arguments ---- */

/* The operation takes each argument in turn. */
static gm_operand lower_in_turn(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = {.code = f->code, .flags = f->flags, .count = 2};
    op.collation = op.code == GM_OP_extreme ? collation_of_arguments(c, l, e) : GM_BINARY;
    op.operands[0] = lower_value(c, l, e->list);
    for (const expression *argument = e->list->next; argument; argument = argument->next) {
        const branch_test outer =
            op.code == GM_OP_if_null
                ? enter_branch(l, argument, op.operands[0], &gm_null_constant, true)
                : l->branch;
        op.operands[1] = lower_value(c, l, argument);
        l->branch = outer;
        op.operands[0] = add_operation(l, e, op);
    }
    return op.operands[0];
}

static gm_operand lower_iif(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation op = {.code = f->code, .count = 3};
    op.operands[0] = lower_truth(c, l, e->list);
    for (const expression *branch = e->list->next; branch; branch = branch->next) {
        const bool if_true = branch->next;
        const branch_test outer =
            enter_branch(l, branch, op.operands[0], &gm_one_constant, if_true);
        op.operands[if_true ? 1 : 2] = lower_value(c, l, branch);
        l->branch = outer;
    }
    return add_operation(l, e, op);
}

static gm_operand lower_nullif(call *c, lowering *l, const expression *e, const builtin *f) {
    gm_operation equal = operation_of(c, l, e, f);
    equal.collation = collation_of_arguments(c, l, e);
    const gm_operand truth = add_operation(l, e, equal);
    const gm_operand null = gm_add_constant(l->operations, &gm_null_constant);
    return add_operation(l, e,
                         (gm_operation){.code = GM_OP_if_else,
                                        .count = 3,
                                        .operands = {truth, null, equal.operands[0]}});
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

/* Each of ISO's fields takes two characters, with one between. */
static bool is_start_of_iso(const char *format) {
    return starts_with(GM_ISO_FORMAT, format) && strlen(format) % 3 == 2;
}

/* Gives a modifier as the operations take it; or returns false if they do not know it. */
static bool read_modifier(const char *text, int64_t *out) {
    enum { MOST_DIGITS = 9 };
    static const char *const starts[] = {"start of day", "start of month", "start of year", NULL};
    static const char *const units[] = {"second", "seconds", "minute", "minutes", "hour",
                                        "hours",  "day",     "days",   "month",   "months",
                                        "year",   "years",   NULL};
    static const struct {
        gm_modifier_kind kind;
        int size;
    } steps[] = {{GM_ADD_SECONDS, 1},    {GM_ADD_SECONDS, 60},
                 {GM_ADD_SECONDS, 3600}, {GM_ADD_SECONDS, GM_DAY_SECONDS},
                 {GM_ADD_MONTHS, 1},     {GM_ADD_MONTHS, 12}};
    const char *number = text + (*text == '+' || *text == '-');
    const size_t digits = strspn(number, "0123456789");
    const int start = place_in_list(text, starts);
    const int unit = digits && digits <= MOST_DIGITS && number[digits] == ' '
                         ? place_in_list(number + digits + 1, units)
                         : -1;
    if (start >= 0)
        *out = gm_modifier((gm_modifier_kind)start, 0);
    else if (unit >= 0)
        *out = gm_modifier(steps[unit / 2].kind, strtoll(text, NULL, 10) * steps[unit / 2].size);
    else if (!sqlite3_strglob("weekday [0-6]", text))
        *out = gm_modifier(GM_NEXT_WEEKDAY, text[strlen(text) - 1] - '0');
    else
        return false;
    return true;
}

/* The flags for how the host rounds a second's fraction, as far as this function can show that. */
static uint8_t rounding_of(call *c, const builtin *f, bool has_format) {
    const char *format = has_format ? "'%s', " : "";
    return (uint8_t)sql_integer(
        c,
        "SELECT %d * (%s(%s'2000-01-01 00:00:00.0006') <> %s(%s'2000-01-01')) + "
        "%d * (%s(%s'2000-01-01 23:59:59.9996', '+0 days') = %s(%s'2000-01-02'))",
        GM_ROUNDS_FRACTION, f->name, format, f->name, format, GM_ROUNDS_INTO_SECOND, f->name,
        format, f->name, format);
}

/* Older SQLites may lose a millisecond over a month or a weekday, which only a Julian day shows. */
static gm_operand lower_date(call *c, lowering *l, const expression *e, const builtin *f) {
    const bool has_format = f->code == GM_OP_format_time && !f->last;
    const expression *time = has_format && e->list ? e->list->next : e->list;
    const char *format = has_format && time ? constant_text(c, l, e->list) : f->last;
    const bool is_seconds = has_format && format && !strcmp(format, "%s");
    if (!time || (has_format && !is_seconds && !is_known_format(format)))
        return ask_sqlite(c, l, e);
    gm_operation op = {.code = is_seconds ? GM_OP_unix_time : f->code};
    const char *rest = "";
    int64_t modifiers[GM_MAX_OPERANDS];
    uint32_t count = 0;
    for (const expression *modifier = time->next; modifier; modifier = modifier->next) {
        const char *text = constant_text(c, l, modifier);
        if (text && modifier == time->next && !sqlite3_stricmp(text, "unixepoch"))
            op.flags |= GM_FROM_UNIX_TIME;
        else if (!text || count == COUNT_OF(modifiers) || !read_modifier(text, &modifiers[count]) ||
                 ((uint8_t)modifiers[count++] >= GM_ADD_MONTHS && op.code == GM_OP_julian_day))
            return ask_sqlite(c, l, e);
        rest = arena_format(c, l->memory, "%s, %Q", rest, text);
    }
    op.flags |= op.flags & GM_FROM_UNIX_TIME ? 0 : rounding_of(c, f, has_format);
    op.sql = is_seconds ? arena_format(c, l->memory, "CAST(strftime('%%s', ?1%s) AS INTEGER)", rest)
                        : arena_format(c, l->memory, "%s(%s?1%s)", f->name,
                                       has_format ? "?2, " : "", rest);
    op.operands[op.count++] = lower_value(c, l, time);
    if (op.code == GM_OP_format_time && format) {
        op.flags |= is_start_of_iso(format) ? GM_AS_IN_ISO : 0;
        op.operands[op.count++] = add_constant(c, l, text_value(format));
    }
    const uint32_t bytes = count * sizeof *modifiers;
    const void *kept = count ? arena_copy(c, l->memory, modifiers, bytes) : NULL;
    op.operands[op.count++] =
        add_constant(c, l, kept ? gm_bytes_value(GM_BLOB, kept, bytes) : gm_null());
    const gm_operand value = add_operation(l, e, op);
    return is_seconds ? add_operation(l, e,
                                      (gm_operation){.code = GM_OP_to_text,
                                                     .count = 1,
                                                     .operands = {value},
                                                     .sql = "CAST(?1 AS TEXT)"})
                      : value;
}

/* ---- The table of names ---- */

enum { MANY = INT_MAX };

/* clang-format off */
static const builtin builtins[] = {
    {"abs",       1, 1,    lower_plainly, GM_OP_absolute},
    {"instr",     2, 2,    lower_plainly, GM_OP_position},
    {"length",    1, 1,    lower_plainly, GM_OP_length},
    {"lower",     1, 1,    lower_plainly, GM_OP_change_case, 'A'},
    {"upper",     1, 1,    lower_plainly, GM_OP_change_case, 'a'},
    {"ltrim",     1, 2,    lower_plainly, GM_OP_trimmed,     GM_TRIMS_START,                " "},
    {"rtrim",     1, 2,    lower_plainly, GM_OP_trimmed,     GM_TRIMS_END,                  " "},
    {"trim",      1, 2,    lower_plainly, GM_OP_trimmed,     GM_TRIMS_START | GM_TRIMS_END, " "},
    {"substr",    2, 3,    lower_substr,  GM_OP_substring},
    {"substring", 2, 3,    lower_substr,  GM_OP_substring},
    {"typeof",    1, 1,    lower_typeof,  GM_OP_type_name},

    {"coalesce",  2, MANY, lower_in_turn, GM_OP_if_null},
    {"ifnull",    2, 2,    lower_in_turn, GM_OP_if_null},
    {"min",       2, MANY, lower_in_turn, GM_OP_extreme,     GM_GREATER | GM_EQUAL},
    {"max",       2, MANY, lower_in_turn, GM_OP_extreme,     GM_LESS},
    {"iif",       3, 3,    lower_iif,     GM_OP_if_else},
    {"nullif",    2, 2,    lower_nullif,  GM_OP_comparison,  GM_EQUAL},

    {"date",      0, MANY, lower_date,    GM_OP_format_time, .last = "%Y-%m-%d"},
    {"time",      0, MANY, lower_date,    GM_OP_format_time, .last = "%H:%M:%S"},
    {"datetime",  0, MANY, lower_date,    GM_OP_format_time, .last = GM_ISO_FORMAT},
    {"strftime",  0, MANY, lower_date,    GM_OP_format_time},
    {"unixepoch", 0, MANY, lower_date,    GM_OP_unix_time},
    {"julianday", 0, MANY, lower_date,    GM_OP_julian_day},
};
/* clang-format on */

static int count_arguments(const expression *e) {
    int count = 0;
    for (const expression *argument = e->list; argument; argument = argument->next)
        count++;
    return count;
}

static const builtin *builtin_for(const expression *e) {
    const int count = count_arguments(e);
    for (const builtin *f = builtins; is_kind(e, NODE_CALL) && f < builtins + COUNT_OF(builtins);
         f++)
        if (token_names(e->node->name, f->name) && count >= f->least && count <= f->most)
            return f;
    return NULL;
}

bool has_operation(token name) {
    for (const builtin *f = builtins; f < builtins + COUNT_OF(builtins); f++)
        if (token_names(name, f->name))
            return true;
    return false;
}

/* ---- Questions for SQLite ---- */

static bool is_json_operator(const expression *e) {
    return is_kind(e, NODE_OPERATOR) && e->node->words.size > 1 &&
           starts_with(e->node->words.text, "->");
}

static bool may_see_json(const expression *e) {
    return is_json_operator(e) || e->is_applications || e->has & HAS_FOREIGN_CALL ||
           !sqlite3_strnicmp(e->node->name.text + (e->node->name.kind == TOKEN_QUOTED), "json",
                             4) ||
           token_names(e->node->name, "subtype");
}

/* An operator makes a new value. */
bool may_see_mark(const expression *of, const expression *argument) {
    const expression *e = meaning_of(argument);
    const bool is_new = e->node && e->node->kind >= NODE_OPERATOR && e->node->kind <= NODE_EXISTS &&
                        !is_json_operator(e);
    return argument->has & HAS_JSON && !is_new && may_see_json(of);
}

static void spell_call(call *c, lowering *l, const expression *e, sqlite3_str *text,
                       gm_operation *op);

/* It costs nothing for each question if it is in the text. But the helper must see any 'now'. */
static bool is_plain_literal(const expression *e) {
    const span text = is_kind(e, NODE_LITERAL) ? e->node->text : span_of("");
    return text.size && !(*text.text == '\'' &&
                          means_now(gm_bytes_value(GM_TEXT, text.text + 1, text.size - 2)));
}

/* JSON is marked as such only while SQLite has it. So a call that gives it to another is spelt in
 * the same question, and no operation may come between them. */
static void spell_argument(call *c, lowering *l, const expression *of, const expression *e,
                           sqlite3_str *text, gm_operation *op) {
    if (may_see_mark(of, e)) {
        if (is_json_operator(e) ||
            (is_kind(e, NODE_CALL) && may_see_json(e) && !is_aggregate(c, l->analysis, e->node)))
            spell_call(c, l, e, text, op);
        else
            decline(l, e);
    } else if (is_plain_literal(e)) {
        sqlite3_str_append(text, e->node->text.text, e->node->text.size);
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
    const bool is_guarded = l->branch.is_needed && calls_application(e);
    if (is_guarded && op.count == GM_MAX_OPERANDS)
        decline(l, e);
    else if (is_guarded)
        op.operands[op.count++] = l->branch.is_taken;
    op.flags |= calls_application(e) ? GM_ONLY_FOR_ROWS : 0;
    op.sql = is_guarded ? arena_format(c, l->memory, "CASE WHEN ?%d THEN %s END", op.count, sql)
                        : arena_format(c, l->memory, "%s", sql);
    sqlite3_free(sql);
    /* With only a format, strftime reads the clock. */
    if (f && !f->last && f->code == GM_OP_format_time && count_arguments(e) < 2)
        return decline(l, e);
    return ok(c) ? add_operation(l, e, op) : 0;
}

/* These look at how an argument is stored, and not just at its value. */
static bool sees_more_than_values(const expression *e) {
    return is_kind(e, NODE_CALL) && token_names(e->node->name, "sqlite_offset");
}

/* It goes by literals alone, such as 'localtime'. */
static bool has_unknown_date_text(call *c, analysis *a, const expression *e, const builtin *f) {
    const bool has_format = f->code == GM_OP_format_time && !f->last;
    int place = has_format ? -1 : 0; /* the time's is 0 */
    for (const expression *each = e->list; each; each = each->next, place++) {
        const span quoted = is_kind(each, NODE_LITERAL) ? each->node->text : span_of("");
        const char *text = place && *quoted.text == '\''
                               ? analysis_copy(c, a, (span){quoted.text + 1, quoted.size - 2})
                               : NULL;
        if (text &&
            (place < 0 ? strcmp(text, "%s") != 0 && !is_known_format(text)
                       : sqlite3_stricmp(text, "unixepoch") && !read_modifier(text, &(int64_t){0})))
            return true;
    }
    return false;
}

bool needs_sqlite(call *c, analysis *a, const expression *e) {
    const builtin *f = builtin_for(e);
    if (f)
        return f->lower == lower_date && has_unknown_date_text(c, a, e, f);
    return is_json_operator(e) || (is_kind(e, NODE_CALL) && !is_aggregate(c, a, e->node));
}

bool is_only_of_values(call *c, analysis *a, const expression *e) {
    return needs_sqlite(c, a, e) && !sees_more_than_values(e) && !is_date_function(e->node->name);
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
    const gm_value *fixed = is_constant(pattern) ? evaluate(c, l, pattern, GM_AS_TEXT) : NULL;
    const bool is_plain = fixed && gm_is_plain_pattern(*fixed, l->operations->most_bytes);
    gm_operation op = {
        .code = is_plain ? GM_OP_match_plain_pattern : GM_OP_match_pattern,
        .flags = (is_like ? GM_IS_LIKE : 0) |
                 (sql_integer(c, "SELECT x'61' %s 'a'", name) ? GM_MATCHES_BLOBS : 0),
        .count = 3,
        .operands = {lower_converted(c, l, e->operands[0], is_plain ? GM_FOR_LIKE : GM_AS_IS)}};
    op.operands[1] = fixed ? gm_add_constant(l->operations, fixed) : lower_value(c, l, pattern);
    op.operands[2] = add_constant(c, l, gm_integer(escape));
    op.sql = is_plain ? NULL
                      : arena_format(c, l->memory, escape ? "?1 %s ?2 ESCAPE '%q'" : "?1 %s ?2",
                                     name, (char[]){(char)escape, 0});
    return add_operation(l, e, op);
}

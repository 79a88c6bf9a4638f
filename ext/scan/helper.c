/* See helper.h. */
#include "helper.h"

#include "gpu/choice.h"

enum { SLOTS = 1 << 16, MOST_BYTES = 4 << 20 };

bool means_now(gm_value value) {
    static const char *const words[] = {"now", "subsec", "subsecond"};
    if ((value.kind != GM_TEXT && value.kind != GM_BLOB) || !value.size || *value.bytes <= '9')
        return false;
    value.kind = GM_TEXT;
    value.size = gm_collated_size(value, GM_NOCASE);
    for (int i = 0; i < COUNT_OF(words); i++)
        if (!gm_compare(value, text_value(words[i]), GM_NOCASE))
            return true;
    return false;
}

static bool may_read_clock(const gm_operation *op) {
#define IS_OPERATION(name, arity) op->code == GM_OP_##name ||
    return GM_DATES(IS_OPERATION)(op->code == GM_ASK_SQLITE && op->flags & MAY_READ_CLOCK);
}

static sqlite3_stmt *statement_for(call *c, helper *h, const char *sql) {
    for (int i = 0; i < h->statement_count; i++)
        if (h->statements[i].sql == sql)
            return h->statements[i].statement;
    sqlite3_stmt *statement = grow(c, &h->statements, h->statement_count, sizeof *h->statements)
                                  ? sql_prepare(c, "SELECT %s", sql)
                                  : NULL;
    if (statement)
        h->statements[h->statement_count++] = (struct helper_statement){sql, statement};
    return statement;
}

/* Adds the operation's value to the answers. */
static void ask_sqlite(call *c, helper *h, const gm_operation *op, const gm_value *operands) {
    if (op->code == GM_OP_apply_affinity) {
        add_row(c, &h->answers, convert(c, &h->converter, *operands, op->flags), 0);
        return;
    }
    sqlite3_stmt *statement = statement_for(c, h, op->sql);
    for (int k = 0; k < op->count && k < sqlite3_bind_parameter_count(statement); k++) {
        if (may_read_clock(op) && means_now(operands[k]))
            fail(c, "a column gives 'now' to a date function");
        bind_value(c, statement, k + 1, operands[k]);
    }
    if (sql_row(c, statement))
        add_row(c, &h->answers, column_value(c, statement, 0), 0);
    sqlite3_reset(statement);
    if (statement)
        sqlite3_clear_bindings(statement);
}

static gm_value name_of(const gm_operation *op) {
    return gm_word_value(GM_INTEGER,
                         op->code == GM_OP_apply_affinity ? op->flags : (uintptr_t)op->sql);
}

static bool has_answer(const helper *h, uint32_t slot, const gm_operation *op,
                       const gm_value *operands) {
    const gm_column *answers = &h->answers.column;
    bool has = slot && gm_are_identical(gm_value_at(answers, slot - 1), name_of(op));
    for (uint32_t k = 0; has && k < op->count; k++)
        has = gm_are_identical(gm_value_at(answers, slot + k), operands[k]);
    return has;
}

/* A question costs several times what the same call does within a statement. Answers that have been
 * used again suggest that later rows will need fewer. What comes before the first row is about a
 * dictionary's values, and is not counted. */
static bool is_asked_too_often(helper *h) {
    h->questions += h->base.rows != 0;
    return h->most_questions && h->questions >= h->most_questions &&
           gm_prefers("SQLite for what it is asked of most rows",
                      h->questions > h->base.rows / 2 + h->repeats / 4);
}

static gm_value evaluate(gm_helper *base, const gm_operation *op, const gm_value *operands) {
    helper *h = (helper *)base;
    call *c = h->call;
    const gm_column *answers = &h->answers.column;
    if (!h->slots && !(h->slots = allocate(c, SLOTS * sizeof *h->slots)))
        return gm_null();
    uint64_t hash = name_of(op).word;
    for (uint32_t k = 0; k < op->count; k++)
        hash = gm_extend_word(hash, operands[k], GM_BINARY, GM_XXH_P1);
    uint32_t *slot = &h->slots[hash % SLOTS];
    if (has_answer(h, *slot, op, operands)) {
        h->repeats++;
    } else {
        if (is_asked_too_often(h))
            fail(c, "SQLite has to work out a value for most rows, and is quicker at that alone");
        if (answers->arena_bytes + answers->rows * sizeof(gm_value) > MOST_BYTES) {
            gm_rowset_empty(&h->answers);
            memset(h->slots, 0, SLOTS * sizeof *h->slots);
        }
        add_row(c, &h->answers, name_of(op), 0);
        const uint32_t first = (uint32_t)answers->rows;
        for (uint32_t k = 0; k < op->count; k++)
            add_row(c, &h->answers, operands[k], 0);
        ask_sqlite(c, h, op, operands);
        *slot = ok(c) ? first : 0;
    }
    return ok(c) ? gm_value_at(answers, *slot + op->count) : gm_null();
}

gm_helper *helper_open(helper *h) {
    h->base.evaluate = evaluate;
    return &h->base;
}

void helper_close(helper *h) {
    for (int i = 0; i < h->statement_count; i++)
        sqlite3_finalize(h->statements[i].statement);
    sqlite3_free(h->statements);
    sqlite3_free(h->slots);
    gm_rowset_free(&h->answers);
    converter_close(&h->converter);
    *h = (helper){0};
}

bool start_helping(call *c) {
    if (!failed_with(c, GM_NEEDS_HELPER) || c->connection->helps_pipelines)
        return false;
    gm_call_leave_gpu(&c->engine);
    forget_failure(c);
    return c->connection->helps_pipelines = true;
}

void stop_helping(call *c) {
    c->connection->helps_pipelines = false;
}

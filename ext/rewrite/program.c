/* Asks SQLite what it would do for some text. Only a SELECT is asked about, since to explain a
 * write is to reset changes(). */
#include "rewrite.h"
#include "rewriter.h"

bool is_simple_table(call *c, rewriter *w, const relation *of) {
    analysis *a = &w->analysis;
    query_plan plan = plan_of(c, a, stand_alone(c, a, of->scope, "SELECT * FROM %s", of->from));
    return plan.count == 1 && is_loop(plan.lines) && !line_says(plan.lines, "* VIRTUAL TABLE *") &&
           !line_says(plan.lines, "* CONSTANT ROW*");
}

typedef struct column_names {
    call *c;
    analysis *a;
    const bound_input *of;
    const char *list;
} column_names;

static bool add_column_name(const expression *e, void *context) {
    column_names *names = context;
    if (e->input && e->input == names->of)
        names->list = analysis_format(names->c, names->a, "%s, \"%w\"", names->list, e->column);
    return !e->input && any_expression(e->stands_for, add_column_name, names);
}

/* If no index covers this, none covers a SELECT of more. A view may have an ORDER BY that takes it
 * backwards, which SQLite heeds or not according to the query around it. */
bool is_scanned_in_table_order(call *c, analysis *a, const relation *of, expression_list read) {
    column_names names = {c, a, of->input, "1"};
    for (int i = 0; i < read.count; i++)
        any_expression(read.each[i], add_column_name, &names);
    const char *select = stand_alone(c, a, of->scope, "SELECT %s FROM %s", names.list, of->from);
    query_plan plan = plan_of(c, a, select);
    bool is = plan.count == 1 && line_says(plan.lines, "SCAN *") && is_in_table_order(plan.lines);
    sqlite3_stmt *program = is && !is_one_table(of) ? try_prepare(c, a, "EXPLAIN", select) : NULL;
    while (is && sql_row(c, program))
        is = !opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " Prev ");
    sqlite3_finalize(program);
    return is;
}

unsigned facts_of_call(call *c, analysis *a, const node *n) {
    char *name = n->kind == NODE_CALL ? token_text(c, n->name) : NULL;
    unsigned facts = name ? function_facts(c, &a->functions, name) : 0;
    sqlite3_free(name);
    /* With more arguments, min and max are scalars. */
    bool is_scalar =
        (token_names(n->name, "min") || token_names(n->name, "max")) && n->list && n->list->next;
    return is_scalar ? facts & ~IS_AGGREGATE : facts;
}

/* A row of EXPLAIN. */
typedef struct instruction {
    int address, p1, p2, p3;
    const char *opcode, *p4;
} instruction;

static bool next_instruction(call *c, sqlite3_stmt *program, instruction *i) {
    if (!sql_row(c, program))
        return false;
    *i = (instruction){.address = i->address + 1,
                       .opcode = sql_text(c, program, EXPLAIN_OPCODE),
                       .p1 = sqlite3_column_int(program, EXPLAIN_P1),
                       .p2 = sqlite3_column_int(program, EXPLAIN_P2),
                       .p3 = sqlite3_column_int(program, EXPLAIN_P3),
                       .p4 = sql_text(c, program, EXPLAIN_P4)};
    return true;
}

static bool is_our_function(const char *name) {
    return !sqlite3_strglob("gpumap_*", name);
}

static bool has_errors(const char *builtin) {
    static const char *const names[] = {"abs", "zeroblob", "ntile", "nth_value", "->", "->>", NULL};
    return place_in_list(builtin, names) >= 0 || !sqlite3_strnicmp(builtin, "json", 4);
}

static int count_calls(const char *text, const char *name) {
    int count = 0;
    if (!strcasestr(text, name))
        return 0;
    for (token t; (t = next_token(&text)).kind != TOKEN_END;)
        count += *text == '(' && token_names(t, name);
    return count;
}

/* A date function reads the clock if it is given 'now', or no time at all. A call of constants is
 * taken to, and is one that SQLite makes once, with no table read on the way. */
typedef struct clock_search {
    int once_until; /* the address */
    int date_calls;
    bool has_now, has_constant_call;
} clock_search;

static void look_for_clock(clock_search *s, const instruction *i, const char *function) {
    static const char *const times[] = {"now", "subsec", "subsecond", NULL};
    if (opcode_is(i->opcode, " Once "))
        s->once_until = i->p2;
    else if (opcode_is(i->opcode, " Column VColumn Rowid IdxRowid OpenRead OpenEphemeral Yield "))
        s->once_until = 0;
    s->has_now |= opcode_is(i->opcode, " String8 ") && place_in_list(i->p4, times) >= 0;
    if (function && is_date_function(word_of(function))) {
        /* In an index or a generated column, 'now' is an error. */
        s->date_calls += !opcode_is(i->opcode, " PureFunc ");
        s->has_constant_call |= i->address < s->once_until;
    }
}

/* The parameter may be 'now'. */
static bool gives_parameter_to_date(const char *text) {
    int open = 0; /* parentheses, from that of a date function on */
    for (token t, last = {0}; (t = next_token(&text)).kind != TOKEN_END; last = t) {
        if (open && token_is_parameter(t))
            return true;
        open +=
            open ? token_is(t, "(") - token_is(t, ")") : token_is(t, "(") && is_date_function(last);
    }
    return false;
}

/* It is listed as "name(arguments)". NULL for any other instruction, and for gpumap's own calls. */
static const char *function_called(call *c, analysis *a, const instruction *i) {
    static const char *const own[] = {PARAMETER_FUNCTION, NOW_FUNCTION, AFRESH_FUNCTION, NULL};
    if (!opcode_is(i->opcode, " Function PureFunc AggStep "))
        return NULL;
    const char *listed = i->p4, *end = strrchr(listed, '(');
    const char *name = analysis_format(c, a, "%.*s", end ? (int)(end - listed) : 0, listed);
    return name && place_in_list(name, own) < 0 ? name : NULL;
}

/* A comparison lists its collation as "name-8", and a key its own as "k(2,name,-name)", where B or
 * nothing stands for BINARY. */
static bool names_collation(const instruction *i) {
    const char *operand = i->p4;
    if (opcode_is(i->opcode, " Eq Ne Lt Le Gt Ge "))
        return *operand && !starts_with(operand, "BINARY-");
    return starts_with(operand, "k(") && !opcode_is(i->opcode, " String8 ") &&
           operand[1 + strspn(operand + 1, "(0123456789,-N.B)")];
}

/* An aggregate's result stays in a register of its own. Those of a group's columns are not named,
 * but are cleared with it by one instruction. */
typedef enum register_role { IS_CONVERTED, HOLDS_AGGREGATE, IS_CLEARED } register_role;

typedef struct register_search {
    struct register_use {
        register_role role;
        int first, last, address;
    } * each;
    int count;
} register_search;

static void look_at_registers(call *c, register_search *s, const instruction *i) {
    struct register_use use;
    /* A skip-scan clears its keys too, and then has a Rewind, a Goto and this. */
    s->count -= opcode_is(i->opcode, " SeekGT SeekLT ") && s->count &&
                s->each[s->count - 1].role == IS_CLEARED &&
                s->each[s->count - 1].address == i->address - 3;
    if (opcode_is(i->opcode, " Affinity ") && *i->p4 > '@' + AFFINITY_BLOB)
        use = (struct register_use){IS_CONVERTED, i->p1, i->p1};
    else if (opcode_is(i->opcode, " AggFinal "))
        use = (struct register_use){HOLDS_AGGREGATE, i->p1, i->p1};
    else if (opcode_is(i->opcode, " Null ") && i->p3)
        use = (struct register_use){IS_CLEARED, i->p2, i->p3, i->address};
    else
        return;
    if (grow(c, &s->each, s->count, sizeof *s->each))
        s->each[s->count++] = use;
}

static bool converts_register(const register_search *s, register_role role) {
    for (int i = 0; i < s->count; i++)
        for (int k = 0; k < s->count && s->each[i].role == role; k++)
            if (s->each[k].role == IS_CONVERTED && s->each[i].first <= s->each[k].first &&
                s->each[k].first <= s->each[i].last)
                return true;
    return false;
}

static void follow_cursor(tree_cursor *t, const instruction *i) {
    if (t->exit == i->p2 && opcode_is(i->opcode, " IdxGE IdxGT IdxLE IdxLT Ge Gt Le Lt "))
        t->exit = 0;
    else if (t->number == i->p1 && opcode_is(i->opcode, " Rewind Last "))
        t->exit = i->p2;
    else if (t->number == i->p1 && opcode_is(i->opcode, t->exit ? " Next Prev Count " : " Count "))
        t->is_scanned = true;
}

/* The plan does not show all scans: an IN may go through its table or only search it. Nor does it
 * say which tables an alias stands for. */
static void look_at_cursors(program_facts *found, const instruction *i) {
    for (int k = 0; k < found->cursor_count; k++)
        follow_cursor(&found->cursors[k], i);
    if (found->cursor_count < MOST_CURSORS && opcode_is(i->opcode, " OpenRead ReopenIdx "))
        found->cursors[found->cursor_count++] =
            (tree_cursor){.number = i->p1, .root = i->p2, .schema = i->p3};
}

program_facts facts_of_program(call *c, rewriter *w, const char *select) {
    analysis *a = &w->analysis;
    sqlite3_stmt *program = try_prepare(c, a, "EXPLAIN", select);
    if (!program)
        return (program_facts){0};
    program_facts found = {
        .is_accepted = true,
        .cursors = statement_allocate(c, &a->syntax, MOST_CURSORS * sizeof(tree_cursor))};
    clock_search clock = {0};
    register_search registers = {0};
    unsigned all = 0;
    int virtual_tables = 0;
    for (instruction each = {.address = -1}, *i = &each; next_instruction(c, program, i);) {
        const char *name = function_called(c, a, i);
        virtual_tables += opcode_is(i->opcode, " VOpen ");
        found.calls_scalar |= opcode_is(i->opcode, " Function PureFunc ");
        found.has_count |= opcode_is(i->opcode, " Count ");
        found.sorts |= opcode_is(i->opcode, " SorterOpen ");
        found.goes_backwards |= opcode_is(i->opcode, " Prev ");
        /* A window function may have no steps, as `lag` has none. But each empties its rows. */
        found.has_aggregate |= opcode_is(i->opcode, " AggStep AggStep1 ResetSorter ");
        found.has_limit |= opcode_is(i->opcode, " DecrJumpZero IfNotZero OffsetLimit ");
        found.generates_by_call |= opcode_is(i->opcode, " PureFunc ");
        found.may_generate_real |=
            opcode_is(i->opcode, " TypeCheck ") ||
            (opcode_is(i->opcode, " Affinity ") && *i->p4 == '@' + AFFINITY_REAL);
        found.seeks_past |= opcode_is(i->opcode, " SeekGT SeekLT ");
        found.has_equality |= opcode_is(i->opcode, " Eq Ne ");
        found.joins_text |= opcode_is(i->opcode, " Concat ");
        found.has_copy |= opcode_is(i->opcode, " Copy ");
        found.has_filter |= opcode_is(i->opcode, " Filter ");
        found.has_rtrim |=
            *i->p4 && !opcode_is(i->opcode, " String8 ") && !sqlite3_strlike("%RTRIM%", i->p4, 0);
        if (opcode_is(i->opcode, " Transaction "))
            found.schemas |= 1ULL << gm_min(i->p1, 63);
        found.has_collation |= names_collation(i);
        look_at_registers(c, &registers, i);
        look_at_cursors(&found, i);
        look_for_clock(&clock, i, name);
        if (!name)
            continue;
        unsigned facts = function_facts(c, &a->functions, name);
        all |= facts;
        found.volatile_calls += (facts & IS_VOLATILE) != 0;
        found.may_write |= facts & IS_REPLACED && facts & IS_VOLATILE && !is_our_function(name);
        found.may_fail |= !sqlite3_stricmp(name, "sum");
        found.has_sum |=
            place_in_list(name, (const char *const[]){"sum", "total", "avg", NULL}) >= 0;
        found.may_fail_in_call |= has_errors(name);
        found.has_calls = true;
    }
    sqlite3_finalize(program);
    found.converts_aggregate = converts_register(&registers, HOLDS_AGGREGATE);
    found.gives_group_affinity = converts_register(&registers, IS_CLEARED);
    sqlite3_free(registers.each);
    found.reads_clock = clock.has_constant_call ||
                        (clock.date_calls && (clock.has_now || gives_parameter_to_date(select)));
    found.date_calls = clock.date_calls;
    const int json_tables =
        virtual_tables ? count_calls(select, "json_each") + count_calls(select, "json_tree") : 0;
    found.has_virtual_table = virtual_tables > json_tables;
    found.has_unknown_table = found.has_virtual_table &&
                              virtual_tables > json_tables + count_calls(select, "generate_series");
    /* A copy of a parameter is no pointer, and as a blob it is read in the database's encoding. */
    bool needs_own_parameter = has_parameter(span_of(select)) &&
                               (all & IS_REPLACED || found.has_virtual_table || !is_utf8(c));
    found.is_volatile = all & (IS_VOLATILE | MAY_KEEP_STATE);
    found.may_keep_state = all & MAY_KEEP_STATE;
    found.has_foreign_call = all & IS_REPLACED;
    const bool is_deterministic = ok(c) && !found.is_volatile && !needs_own_parameter;
    found.is_repeatable = is_deterministic && !found.reads_clock;
    found.only_reads_clock = is_deterministic && found.reads_clock;
    found.may_fail_in_call |= all & IS_REPLACED || json_tables;
    found.may_fail |= found.may_fail_in_call;
    return found;
}

variation variation_of(call *c, const char *sql) {
    rewriter w = {.analysis.bytes_left = UINT32_MAX};
    forget_function_list(c->connection);
    const program_facts facts = facts_of_program(c, &w, sql);
    analysis_close(&w.analysis);
    return (variation){.is_volatile = facts.is_volatile || !facts.is_accepted,
                       .reads_clock = facts.reads_clock,
                       .has_foreign_call = facts.has_foreign_call,
                       .has_virtual_table = facts.has_unknown_table,
                       .rounds_sums = facts.has_sum && sqlite3_libversion_number() < 3043000};
}

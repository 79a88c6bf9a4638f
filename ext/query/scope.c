/* See scope.h. */
#include "scope.h"

bool decline(call *c, resolver *r, span part) {
    int size = shortened(part).size;
    if (!r->declined && ok(c))
        r->declined = format(c, "%.*s%s", size, part.text, size < part.size ? "..." : "");
    return false;
}

static const visible_column *find_named(call *c, const scope *s, const char *name, bool qualified) {
    static const visible_column rowid = {.base_column = ROWID_COLUMN},
                                unknown = {.base_column = COMPUTED_COLUMN};
    for (int i = 0; i < s->from->count; i++)
        if (!sqlite3_stricmp(s->from->columns[i].name, name))
            return &s->from->columns[i];
    if (rowid_names_taken_by(name))
        return s->from->has_rowid ? &rowid : &unknown;
    for (const result_column *result = s->has_aliases && !qualified ? s->select->columns : NULL;
         result; result = result->next) {
        if (token_names(result->alias, name)) {
            scope without_aliases = {.resolver = s->resolver, .from = s->from, .select = s->select};
            const visible_column *aliased = result->value->kind == NODE_NAME
                                                ? find_column(c, &without_aliases, result->value)
                                                : NULL;
            return aliased ? aliased : &unknown;
        }
    }
    return qualified ? &unknown : NULL;
}

const visible_column *find_column(call *c, const scope *s, const node *name) {
    assert(name->kind == NODE_NAME);
    char *text = token_text(c, name->name);
    const visible_column *found = text ? find_named(c, s, text, name->qualified) : NULL;
    sqlite3_free(text);
    return found;
}

int stored_column(call *c, resolver *r, int base_column, bool may_share) {
    source *s = r->source;
    assert(base_column != COMPUTED_COLUMN);
    for (int i = 0; may_share && i < s->stored_count; i++)
        if (s->stored[i].number == base_column)
            return i;
    if (!grow(c, &s->stored, s->stored_count, sizeof *s->stored))
        return -1;
    const char *name =
        base_column == ROWID_COLUMN ? s->base->rowid : s->base->columns[base_column].name;
    column_describe(c, s->base, name, &s->stored[s->stored_count++]);
    return ok(c) ? s->stored_count - 1 : -1;
}

bool is_builtin_function(call *c, resolver *r, const char *name) {
    r->may_go_stale = true;
    unsigned facts = function_facts(c, &r->functions, name);
    return facts & IS_SCALAR && !(facts & (IS_REPLACED | IS_VOLATILE));
}

/* These hints pass on the affinity of their argument in some versions of SQLite and not others. */
static bool is_constant_call(call *c, resolver *r, const node *n) {
    static const char *const hints[] = {"likely", "unlikely", "likelihood", NULL};
    char *name = token_text(c, n->name);
    bool constant = name && index_of(name, hints) < 0 &&
                    (!strcmp(name, PARAMETER_FUNCTION) || is_builtin_function(c, r, name));
    sqlite3_free(name);
    return constant;
}

/* A name that is no column's is TRUE, FALSE, or a string in double quotes. */
bool is_constant(call *c, const scope *s, const node *n) {
    if (n->kind == NODE_UNKNOWN || n->kind == NODE_PARAMETER || n->kind == NODE_ROW ||
        n->kind >= NODE_LIKE || (n->kind == NODE_NAME && find_column(c, s, n)))
        return false;
    for (int i = MAX_OPERANDS - 1; i >= 0; i--)
        if (n->operands[i] && !is_constant(c, s, n->operands[i]))
            return false;
    for (const node *item = n->list; item; item = item->next)
        if (!is_constant(c, s, item))
            return false;
    s->resolver->may_go_stale |= n->kind == NODE_CLOCK;
    return ok(c) && (n->kind != NODE_CALL || is_constant_call(c, s->resolver, n));
}

bool evaluate(call *c, resolver *r, const node *first, bool whole_list, gm_conversion conversion,
              gm_rowset *values) {
    const span quoted = first->text;
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (const node *n = first; n; n = whole_list ? n->next : NULL)
        sqlite3_str_appendf(text, "%s(%.*s)", n == first ? "VALUES " : ", ", n->text.size,
                            n->text.text);
    char *sql = finish_text(c, text);
    sqlite3_stmt *rows = sql_prepare(c, "%s", sql);
    while (sql_row(c, rows))
        add_row(c, values, convert(c, &r->converter, column_value(c, rows, 0), conversion), 0);
    sqlite3_finalize(rows);
    sqlite3_free(sql);
    /* An error in a constant is SQLite's to report, if it ever comes to that part of the view. */
    return ok(c) || (forget_rejection(c) && decline(c, r, quoted));
}

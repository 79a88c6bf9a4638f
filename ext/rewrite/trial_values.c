/* Finds the values that a statement's parameters will have, for its trials. Those only show how
 * quick SQLite would be, so no answer depends on them. */
#include "rewriter.h"

/* A name is given without its first character. */
static int number_of(call *c, sqlite3_stmt *s, sqlite3_value *key) {
    if (sqlite3_value_type(key) == SQLITE_INTEGER)
        return sqlite3_value_int(key);
    const char *wanted = name_from(c, key, "parameter");
    for (int i = 1; wanted && i <= sqlite3_bind_parameter_count(s); i++) {
        const char *name = sqlite3_bind_parameter_name(s, i);
        if (name && !strcmp(name + 1, wanted))
            return i;
    }
    return 0;
}

/* They come in the order of the text, so a bare `?` keeps its number. */
static sqlite3_stmt *select_of_parameters(call *c, rewriter *w) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < w->spelling.parameter_count; i++) {
        const token written = w->spelling.parameters[i].written;
        sqlite3_str_appendf(out, "%s %.*s", i ? "," : "SELECT", written.size, written.text);
    }
    char *text = finish_text(c, out);
    sqlite3_stmt *select = try_prepare(c, &w->analysis, "", text);
    sqlite3_free(text);
    for (int i = 0; select && i + 1 < w->given.count; i += 2)
        sqlite3_bind_value(select, number_of(c, select, w->given.each[i]), w->given.each[i + 1]);
    return select;
}

/* Those that are not known are NULL, and a search for that would find nothing. */
static void find_values(call *c, rewriter *w) {
    analysis *a = &w->analysis;
    const int count = w->spelling.parameter_count;
    gm_value *values = statement_allocate(c, &a->syntax, count * sizeof *values);
    bool has_any = w->given.count;
    for (int i = 0; i < count; i++)
        has_any |= w->spelling.parameters[i].is_clock;
    sqlite3_stmt *row = has_any && !w->facts.has_foreign_call ? select_of_parameters(c, w) : NULL;
    for (int i = 0, found = sql_row(c, row) ? count : 0; i < found; i++) {
        values[i] = column_value(c, row, i);
        if (gm_has_bytes(values[i].kind))
            values[i].bytes = arena_copy(c, &a->syntax.memory, values[i].bytes, values[i].size);
    }
    sqlite3_finalize(row);
    a->trial_values = values;
    leave_to_sqlite(c);
}

bool has_unknown_parameter(call *c, rewriter *w, span text) {
    for (token t; (t = next_parameter(&text)).size;) {
        if (!w->analysis.trial_values)
            find_values(c, w);
        const gm_value *values = w->analysis.trial_values;
        if (!values || values[place_of(t) - 1].kind == GM_NULL)
            return true;
    }
    return false;
}

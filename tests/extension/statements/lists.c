/* See lists.h. */
#include "lists.h"

#include "gpu/choice.h"

static uint64_t never_choose_sqlite(const char *name, uint64_t by_cost, uint64_t most) {
    (void)most;
    return !sqlite3_strglob("SQLite for *", name)                   ? false
           : !strcmp(name, "a form that has been trusted for long") ? true
                                                                    : by_cost;
}

static const char *small_number(void) {
    return text("%d", 1 + (int)below(3));
}

static bool ends_as_listed(verdict v, list_terms terms) {
    if (sqlite3_libversion_number() < terms.since)
        return !v.is_valid;
    return v.is_valid && v.has_error == (terms.ends == WITH_ERROR) &&
           (v.has_error || v.has_rows == (terms.ends == WITH_ROWS));
}

static int count_faults(const char *const *statements, size_t count, list_terms terms,
                        int more_runs) {
    int faults = 0;
    for (const char *const *sql = statements; sql < statements + count; sql++) {
        const verdict v = compare_in_parts_too(
            (trial){context = *sql, terms.effects, small_number, more_runs, {terms.between_rows}});
        if (v.differs || !ends_as_listed(v, terms)) {
            print_error("%.300s\n  %s\n", *sql,
                        v.differs     ? "differs"
                        : !v.is_valid ? "is not valid"
                        : v.has_error ? "fails"
                        : v.has_rows  ? "has rows"
                                      : "has no rows");
            faults++;
        }
    }
    return faults;
}

/* Later runs, and later statements of the list, find the columns resident. */
void check_list(const char *const *statements, size_t count, list_terms terms) {
    int faults = count_faults(statements, count, terms, 1);
    set_scene("SELECT gpumap_config('rewrite', 'auto')");
    gm_overrule = never_choose_sqlite;
    faults += faults ? 0 : count_faults(statements, count, terms, 0);
    rewrite_always();
    overrule_choices(3);
    for (int round = 0; round < scaled(1) && !faults; round++)
        faults += count_faults(statements, count, terms, 0);
    overrule_choices(0);
    set_scene("SELECT gpumap_config('memory_limit', 1)");
    faults += faults ? 0 : count_faults(statements, count, terms, 0);
    set_scene("SELECT gpumap_config('memory_limit', 0)");
    assert_int_equal(faults, 0);
}

const char *repeated(int count, const char *each, const char *between) {
    sqlite3_str *all = sqlite3_str_new(NULL);
    for (int i = 1; i <= count; i++) {
        sqlite3_str_appendall(all, i > 1 ? between : "");
        for (const char *at = each; *at; at++)
            if (*at == '#')
                sqlite3_str_appendf(all, "%d", i);
            else
                sqlite3_str_appendchar(all, 1, *at);
    }
    return keep(all);
}

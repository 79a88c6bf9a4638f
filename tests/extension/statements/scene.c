/* The steps that made the database, which are printed with a difference. See comparison.h. */
#include "comparison.h"

#define READ_ONLY "-- Here the file is opened again, read-only.\n"

static struct step {
    char *sql;
    bool is_dropped;
} * steps;
static int step_count;

static void add_step(const char *sql) {
    steps = sqlite3_realloc64(steps, (step_count + 1) * sizeof *steps);
    assert_non_null(steps);
    steps[step_count++] = (struct step){sqlite3_mprintf("%s", sql), false};
}

void set_scene(const char *format, ...) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    sqlite3_str_vappendf(out, format, arguments);
    va_end(arguments);
    const char *sql = keep(out);
    run("%s", sql);
    add_step(sql);
}

void try_to_set_scene(const char *sql) {
    if (!sqlite3_exec(db, sql, NULL, NULL, NULL))
        add_step(sql);
}

/* SQLite's plans may change when it next loads the schema, as it does after a new table is undone.
 */
void analyze_scene(void) {
    set_scene("ANALYZE; PRAGMA writable_schema = RESET");
}

/* It then loads the samples of sqlite_stat4 backwards too, with the same effect. */
void reverse_scans(void) {
    set_scene("PRAGMA reverse_unordered_selects = ON; PRAGMA writable_schema = RESET");
}

void reopen_read_only(void) {
    reopen("file:test.db?mode=ro");
    add_step(READ_ONLY);
}

void clear_scene(void) {
    while (step_count)
        sqlite3_free(steps[--step_count].sql);
    sqlite3_free(steps);
    steps = NULL;
}

const char *scene_script(void) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < step_count; i++)
        if (!steps[i].is_dropped)
            sqlite3_str_appendf(out, "%s;\n", steps[i].sql);
    return keep(out);
}

bool replay_scene(void) {
    start_afresh();
    for (int i = 0; i < step_count; i++) {
        if (steps[i].is_dropped)
            continue;
        if (!strcmp(steps[i].sql, READ_ONLY))
            reopen("file:test.db?mode=ro");
        else if (sqlite3_exec(db, steps[i].sql, NULL, NULL, NULL))
            return false;
    }
    return true;
}

/* Drops the steps from `first` up to `end`, unless the difference goes with them. A transaction's
 * bounds stay, as without them each replay would be slow. */
static void try_without(int first, int end, bool (*still_differs)(void)) {
    bool dropped[end - first], drops_any = false;
    for (int i = first; i < end; i++) {
        const bool stays = !strcmp(steps[i].sql, "BEGIN") || !strcmp(steps[i].sql, "COMMIT");
        drops_any |= dropped[i - first] = !steps[i].is_dropped && !stays;
        steps[i].is_dropped |= !stays;
    }
    if (drops_any && !(replay_scene() && still_differs()))
        for (int i = first; i < end; i++)
            steps[i].is_dropped &= !dropped[i - first];
}

/* Later steps go first, as they may need earlier ones. */
void shrink_scene(bool (*still_differs)(void)) {
    for (int length = 16; length; length /= 4)
        for (int end = step_count; end > 0; end -= length)
            try_without(end > length ? end - length : 0, end, still_differs);
}

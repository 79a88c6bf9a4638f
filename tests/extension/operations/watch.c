/* See watch.h. */
#include "watch.h"

#include "gpu/choice.h"

static row_source chosen;

static uint64_t choose_for_source(const char *name, uint64_t by_cost, uint64_t most) {
    return !strcmp(name, "an encoded column")                  ? chosen >= ENCODED
           : !strcmp(name, "the values in a dictionary")       ? most
           : !strcmp(name, "working out each code once")       ? chosen == FOLDED
           : !strcmp(name, "loading a column after this read") ? true
                                                               : by_cost;
}

static int64_t uses_of_columns(void) {
    return number("SELECT coalesce(sum(uses), 0) FROM gpumap_cache WHERE kind = 'column'");
}

void read_from(row_source source, const char *columns) {
    static const char *const names[] = {"pages", "columns", "encoded columns", "codes"};
    chosen = source;
    gm_overrule = choose_for_source;
    run("SELECT gpumap_config('rewrite', 'always'), gpumap_config('cache_limit', 0)");
    if (source != PAGES) {
        run("SELECT gpumap_config('cache_limit', 'auto')");
        const char *device = text("%s", rows("SELECT gpumap_config('device')"));
        /* What a GPU declines is run again on the CPU, which has its own columns. */
        for (int on_cpu = 1; on_cpu >= 0; on_cpu--) {
            run("SELECT gpumap_config('device', %s)", on_cpu ? "'cpu'" : device);
            watch(text("SELECT count(*) FROM t WHERE coalesce(%s, 0) IS NULL", columns));
        }
    }
    context = text("%s, from %s", context ? context : "t", names[source]);
}

typedef struct sightings {
    int questions, longest_scan;
} sightings;

/* A question has parameters and no FROM. So has the check of a collation, which is no question. */
static int note_statement(unsigned event, void *context_of_trace, void *statement, void *time) {
    (void)event, (void)time;
    sightings *seen = context_of_trace;
    const char *sql = sqlite3_sql(statement);
    const int steps = sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_FULLSCAN_STEP, true);
    seen->questions += strstr(sql, "?1") && !strstr(sql, " FROM ") && !strstr(sql, " COLLATE ");
    if (steps > seen->longest_scan && (strstr(sql, "FROM t") || strstr(sql, "\"t\"")))
        seen->longest_scan = steps;
    return 0;
}

watched watch(const char *sql) {
    enum { LEAST_ROWS = 100 };
    const char *ours = rewritten(sql);
    const int64_t uses = uses_of_columns();
    sightings seen = {0};
    watched w;
    sqlite3_trace_v2(db, SQLITE_TRACE_PROFILE, note_statement, &seen);
    w.has_failed = attempt(ours, &w.result);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    w.questions = seen.questions;
    w.detour = !strstr(ours, "gpumap_totals_")                   ? "was not rewritten"
               : seen.longest_scan >= LEAST_ROWS                 ? "had SQLite scan the table"
               : (uses_of_columns() > uses) != (chosen != PAGES) ? "read from another source"
                                                                 : NULL;
    return w;
}

/* Queries with joins, subqueries and windows give what plain SQLite gives. The generator is in
 * statements/queries.h. Beside GPUMAP_TEST_SEED and GPUMAP_TEST_SCALE, it reads
 *
 *   GPUMAP_TEST_DIFFERENCES   how many differences a test finds before it stops (1)
 *   GPUMAP_TEST_VERBOSE       if set, each query is printed with what became of it
 */
#include <stdio.h>

#include "statements/queries.h"

/* Of the small cases, at least so many in a hundred must be handed over whole, have rows, and never
 * be given back. An overruled choice often gives one back, and larger cases are few, so fewer
 * of those will do. */
enum { LEAST_PERCENT_RUN_WHOLE = 25 };

/* Only the first few differences are worth the time that it takes to shrink them. */
enum { MOST_SHOWN = 10 };

typedef struct counts {
    int cases, valid, with_rows, errors, too_slow, spoiled, differences;
    int whole, given_back, run_whole, in_part;
} counts;

/* The case at hand, with all that it takes to run it again in the same way. */
static struct {
    trial trial;
    int seed;
    int overruling;     /* one choice by cost in so many is made at random; with 0, none */
    bool ignores_sizes; /* under rewrite=auto */
} now;

/* Most start with an empty cache, so the first run reads pages and the third resident columns. */
static verdict run_case(bool is_quiet) {
    trial t = now.trial;
    t.more_runs = 2;
    t.most_steps = 300 + current.size / 8;
    t.is_quiet = is_quiet;
    seed_round(now.seed);
    if (!one_in(4))
        run("SELECT gpumap_config('cache_limit', 0), gpumap_config('cache_limit', 'auto')");
    overrule_choices(now.overruling);
    if (now.ignores_sizes)
        rewrite_whatever_the_size();
    return compare_with_sqlite(t);
}

/* ---- Showing a difference ---- */

static bool still_differs(void) {
    return run_case(true).differs;
}

static bool still_differs_as(const char *sql) {
    const char *before = now.trial.sql;
    now.trial.sql = sql;
    const bool differs = replay_scene() && still_differs();
    now.trial.sql = differs ? sql : before;
    return differs;
}

/* Leaves the database as the shrunken scene has it. */
static void show_difference(const char *script) {
    const int overruling = now.overruling;
    now.overruling = 0;
    if (!(replay_scene() && still_differs()))
        now.overruling = overruling;
    if (!(replay_scene() && still_differs())) {
        (void)fprintf(stderr, "-- It needs the queries before it, or its threads' timing.\n%s",
                      script);
        return;
    }
    if (!current.size) {
        shrink_scene(still_differs);
        replay_scene();
        shrink_statement(now.trial.sql, still_differs_as);
    }
    shrink_scene(still_differs);
    replay_scene();
    (void)fprintf(stderr, "-- Shrunk, with %s:\n",
                  now.overruling ? "choices by cost overruled at random" : "no choice overruled");
    run_case(false);
}

/* ---- Running many ---- */

static void count_case(counts *all, verdict v) {
    const bool is_whole = v.levels & WHOLE && !v.is_too_slow;
    all->cases++;
    all->valid += v.is_valid;
    all->with_rows += v.has_rows;
    all->errors += v.has_error;
    all->too_slow += v.is_too_slow;
    all->spoiled += v.spoils_transaction;
    all->differences += v.differs;
    all->whole += is_whole;
    all->given_back += is_whole && v.gave_way;
    all->run_whole += is_whole && !v.gave_way && v.has_rows;
    all->in_part += v.levels && !(v.levels & WHOLE);
    if (getenv("GPUMAP_TEST_VERBOSE"))
        printf("# %s, %s: %s\n",
               !v.is_valid     ? "invalid"
               : v.is_too_slow ? "too slow"
               : v.has_rows    ? "rows"
                               : "no rows",
               !is_whole    ? (v.levels ? "in part" : "left alone")
               : v.gave_way ? "given back"
                            : "whole",
               now.trial.sql);
}

static void try_database(counts *all, int round, int queries) {
    /* Each query has a seed of its own, far from those of the rounds. */
    enum { SEED_STEP = 10000019, MOST_DRAWN = 60 };
    for (int i = 1, last = all->cases + queries; all->cases < last; i++) {
        seed_round(round - i * SEED_STEP);
        now.trial = any_query();
        /* A query with no rows shows little, so most of those are passed over. */
        now.trial.needs_rows = !one_in(3) && i < MOST_DRAWN;
        now.seed = round + i * SEED_STEP;
        const verdict v = run_case(true);
        if (v.lacks_rows)
            continue;
        count_case(all, v);
        if (v.differs) {
            (void)fprintf(stderr,
                          "-- A difference, which GPUMAP_TEST_SEED=%d finds first, in: %s\n",
                          seed_of_round(round), now.trial.sql);
            if (all->differences <= MOST_SHOWN)
                show_difference(v.script);
        }
        if (v.differs || v.spoils_transaction)
            return;
    }
}

static int percent(int part, int whole) {
    return whole ? (int)(100LL * part / whole) : 0;
}

static counts try_queries(int most_rows, int databases, int queries, void (*configure)(void)) {
    const char *wanted = getenv("GPUMAP_TEST_DIFFERENCES");
    const long most_differences = wanted ? strtol(wanted, NULL, 10) : 1;
    counts all = {0};
    for (int round = 0; round < scaled(databases) && all.differences < most_differences; round++) {
        seed_round(round);
        forget_text();
        make_warehouse(most_rows - (int)below(most_rows * 2 / 5));
        configure();
        try_database(&all, round, queries);
    }
    clear_scene();
    printf("# %d cases: %d valid, %d with rows, %d with errors, %d too slow for SQLite, %d "
           "differences. %d%% were handed over whole, and %d%% of those given back; %d%% ran whole "
           "and had rows; %d%% were rewritten in part\n",
           all.cases, all.valid, all.with_rows, all.errors, all.too_slow, all.differences,
           percent(all.whole, all.cases), percent(all.given_back, all.whole),
           percent(all.run_whole, all.cases), percent(all.in_part, all.cases));
    assert_int_equal(all.differences, 0);
    assert_in_range(all.spoiled, 0, 1 + all.cases / 1000);
    return all;
}

#define expect_percent(count, least) assert_in_range(percent(all.count, all.cases), least, 100)

static void rewrite_always(void) {
    set_scene("SELECT gpumap_config('rewrite', 'always')");
    now.overruling = 0;
    now.ignores_sizes = false;
}

static void overrule(void) {
    if (!one_in(6))
        rewrite_always();
    if (one_in(2))
        set_scene("SELECT gpumap_config('threads', %d)", 1 + (int)below(5));
    now.overruling = one_in(5) ? 0 : 2 + (int)below(6);
    now.ignores_sizes = true;
}

static void leave_defaults(void) {
    now.overruling = 0;
    now.ignores_sizes = false;
}

TEST(small_tables) {
    const counts all = try_queries(36, 30, 15, rewrite_always);
    expect_percent(valid, 92);
    expect_percent(with_rows, 70);
    expect_percent(run_whole, LEAST_PERCENT_RUN_WHOLE);
}

TEST(small_tables_with_choices_overruled) {
    const counts all = try_queries(40, 20, 15, overrule);
    expect_percent(run_whole, LEAST_PERCENT_RUN_WHOLE / 3);
}

TEST(middling_tables_with_choices_overruled) {
    const counts all = try_queries(900, 6, 12, overrule);
    expect_percent(with_rows, 55);
    expect_percent(run_whole, LEAST_PERCENT_RUN_WHOLE / 3);
}

TEST(large_tables_on_default_settings) {
    const counts all = try_queries(16000, 3, 10, leave_defaults);
    expect_percent(with_rows, 40);
    expect_percent(run_whole, LEAST_PERCENT_RUN_WHOLE / 8);
}

/* On default settings, only so large a table has resident columns. */
TEST(a_very_large_table_on_default_settings) {
    try_queries(100000, 1, 5, leave_defaults);
}

SUITE(CASE(small_tables), CASE(small_tables_with_choices_overruled),
      CASE(middling_tables_with_choices_overruled), CASE(large_tables_on_default_settings),
      CASE(a_very_large_table_on_default_settings))

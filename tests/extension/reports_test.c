/* Reports on one table give what plain SQLite gives. The generator is in statements/reports.h. */
#include <stdio.h>

#include "statements/reports.h"

/* One fault often shows in many statements, and the first few say enough. */
enum { MAX_DIFFERENCES = 3 };

typedef struct counts {
    int cases, valid, with_rows, errors, spoiled, differences;
    int totals, rows, totals_on_device, rows_on_device;
} counts;

/* The third run finds the columns resident. */
static void try_report(counts *all) {
    trial t = any_report();
    t.more_runs = 2;
    t.most_steps = 2000 + current.size / 2;
    const verdict v = compare_in_parts_too(t);
    const bool is_on_device = v.has_rows && !v.gave_way;
    all->cases++;
    all->valid += v.is_valid;
    all->with_rows += v.has_rows;
    all->errors += v.has_error;
    all->spoiled += v.spoils_transaction;
    all->differences += v.differs;
    all->totals += (v.levels & TOTALS) != 0;
    all->rows += (v.levels & ROWS) != 0;
    all->totals_on_device += v.levels & TOTALS && is_on_device;
    all->rows_on_device += v.levels & ROWS && is_on_device;
}

static counts try_reports(int most_rows, int databases, int statements, void (*configure)(void)) {
    counts all = {0};
    for (int round = 0; round < scaled(databases) && all.differences < MAX_DIFFERENCES; round++) {
        const int before = all.differences, spoiled = all.spoiled;
        seed_round(round);
        forget_text();
        make_ledger(most_rows < 100 && one_in(20) ? (int)below(2)
                                                  : most_rows - (int)below(most_rows / 3));
        configure();
        for (int i = 0; i < statements && all.differences == before && all.spoiled == spoiled; i++)
            try_report(&all);
        if (all.differences > before)
            (void)fprintf(stderr, "-- Adding %d to GPUMAP_TEST_SEED makes that come first.\n",
                          round);
    }
    clear_scene();
    printf("# %d cases: %d valid, %d with rows, %d with errors; %d to totals and %d to rows, of "
           "which %d and %d had rows and never gave way to SQLite\n",
           all.cases, all.valid, all.with_rows, all.errors, all.totals, all.rows,
           all.totals_on_device, all.rows_on_device);
    assert_in_range(all.spoiled, 0, 1 + all.cases / 1000);
    assert_int_equal(all.differences, 0);
    return all;
}

#define expect_percent(count, least)                                                               \
    assert_in_range(100LL * all.count, 1LL * (least)*all.cases, 100LL * all.cases)

static void overrule(void) {
    if (!one_in(6))
        set_scene("SELECT gpumap_config('rewrite', 'always')");
    if (one_in(2))
        set_scene("SELECT gpumap_config('threads', %d)", 1 + (int)below(5));
    if (!one_in(4)) {
        set_scene("-- Choices by cost are overruled at random.\n");
        overrule_choices(1 + (int)below(4));
    }
    rewrite_whatever_the_size();
}

static void leave_defaults(void) {
}

TEST(small_tables) {
    const counts all = try_reports(40, 32, 30, overrule);
    expect_percent(valid, 90);
    expect_percent(with_rows, 60);
    expect_percent(totals_on_device, 18);
    expect_percent(rows_on_device, 4);
}

TEST(middling_tables) {
    const counts all = try_reports(900, 6, 15, overrule);
    expect_percent(totals_on_device, 10);
}

TEST(large_tables_on_default_settings) {
    const counts all = try_reports(15000, 6, 8, leave_defaults);
    expect_percent(totals_on_device, 6);
}

SUITE(CASE(small_tables), CASE(middling_tables), CASE(large_tables_on_default_settings))

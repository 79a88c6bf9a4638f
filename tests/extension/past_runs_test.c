/* Who is given a query's next run, after the times that its earlier runs are said to have taken. */
#include "fragment/past_runs.h"
#include "support.h"

static connection owner;
static int cold_runs; /* the first so many read the disk, and take ten times as long */

/* A letter for each run, whose constant is new: g for gpumap's, s for SQLite's and T if that is
 * timed.
 */
static const char *turns(double own_ms, double sqlite_ms, double guess_ms, int runs) {
    char *letters = (char *)text("%*s", runs, "");
    overrule_choices(0);
    owner = (connection){0};
    for (int i = 0; i < runs; i++) {
        const char *sql = text("SELECT a FROM t, u WHERE b = %d", i);
        const turn_to_run whose = whose_turn(&owner, sql);
        letters[i] = "gsT"[whose];
        if (whose == OWN_TURN)
            note_own_time(&owner, sql, i < cold_runs ? 10 * own_ms : own_ms, guess_ms,
                          i < cold_runs);
        if (whose == SQLITES_TIMED_TURN && sqlite_ms)
            note_sqlites_time(&owner, sql, sqlite_ms, guess_ms);
    }
    return letters;
}

TEST(sqlite_is_not_timed_if_it_should_be_far_the_slower) {
    assert_null(strpbrk(turns(20, 100, 100, 300), "sT"));
    assert_null(strpbrk(turns(5, 1, 1, 300), "sT"));
}

TEST(the_quicker_has_the_rest) {
    assert_string_equal(turns(300, 100, 100, 6), "gTssss");
    assert_string_equal(turns(300, 900, 100, 6), "gTgggg");
    assert_string_equal(turns(150, 100, 100, 6), "gggTss");
    assert_string_equal(turns(50, 30, 100, 19), "ggggggggggggggggTss");
}

TEST(only_a_first_run_is_excused_for_reading_the_disk) {
    cold_runs = 1;
    assert_null(strpbrk(turns(25, 9000, 100, 30), "sT"));
    assert_string_equal(turns(300, 100, 100, 5), "ggTss");
    cold_runs = 9;
    assert_string_equal(turns(25, 100, 100, 5), "ggTss");
    cold_runs = 0;
}

TEST(the_guess_stands_if_sqlites_rows_are_not_all_taken) {
    assert_string_equal(turns(300, 0, 100, 4), "gTss");
}

TEST(gpumap_has_another_try_in_the_end) {
    assert_string_equal(turns(300, 100, 100, 260) + 255, "ssgTs");
}

SUITE(CASE(sqlite_is_not_timed_if_it_should_be_far_the_slower), CASE(the_quicker_has_the_rest),
      CASE(only_a_first_run_is_excused_for_reading_the_disk),
      CASE(the_guess_stands_if_sqlites_rows_are_not_all_taken),
      CASE(gpumap_has_another_try_in_the_end))

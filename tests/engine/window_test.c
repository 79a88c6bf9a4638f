/* Window functions against code that looks at each row of each frame. */
#include "gpu/window.h"
#include "key_values.h"

/* The columns of a sample, and their values in the window's order. */
enum { PARTITION, ORDER, VALUES, DEFAULTS, FILTER, COLUMNS };
static gm_rowset sets[COLUMNS];
static gm_value *sorted[COLUMNS];
static gm_sort_key keys[2];
static gm_window window;

/* For each place, the numbers of its partition and its run of peers. */
static int64_t *partitions, *peers;

static gm_value *summands(uint64_t rows) {
    static const uint64_t families[] = {SMALL_INTEGERS, QUARTERS, ANY_REALS};
    const uint64_t two[] = {families[random_word() % 3], families[random_word() % 3]};
    const uint64_t nulls = random_word() % 3;
    gm_value *values = gm_allocate(host, &here, rows * sizeof *values);
    for (uint64_t i = 0; i < rows; i++) {
        values[i] =
            random_word() % 4 < nulls ? gm_null() : value_of_family(two[random_word() % 8 == 0]);
        if (values[i].kind == GM_INTEGER && rows % 2)
            values[i].integer *= 1000000007LL * 101;
    }
    return values;
}

static void number_runs(int64_t *numbers, uint32_t key_count) {
    for (uint64_t i = 1; i < window.rows; i++) {
        bool differs = false;
        for (uint32_t k = 0; k < key_count; k++)
            differs |= gm_compare(sorted[k][i - 1], sorted[k][i], keys[k].collation) != 0;
        numbers[i] = numbers[i - 1] + differs;
    }
}

static void make_window(uint64_t rows, bool is_of_numbers) {
    const gm_value *values[COLUMNS] = {key_values(rows, 1 + random_word() % 5)};
    values[ORDER] = key_values(rows, 1 + random_word() % rows);
    values[VALUES] = is_of_numbers ? summands(rows) : key_values(rows, 1 + random_word() % rows);
    values[DEFAULTS] = key_values(rows, 3);
    values[FILTER] = summands(rows);
    for (int k = 0; k < COLUMNS; k++) {
        const gm_column column = column_of(values[k], rows);
        sets[k] = random_word() % 3 ? loaded(&column) : encoded(&column);
    }
    for (int k = 0; k < 2; k++)
        keys[k] = (gm_sort_key){&sets[k].column, random_word() % GM_COLLATIONS, random_word() % 2};
    window = (gm_window){.rows = rows, .keys = keys, .key_count = random_word() % 3};
    window.partition_keys = random_word() % (window.key_count + 1);
    if (window.key_count)
        window.order = gm_order_by(queue, &there, keys, window.key_count);
    const uint64_t *order = window.key_count ? download_words(window.order, rows) : NULL;
    for (int k = 0; k < COLUMNS; k++) {
        sorted[k] = gm_allocate(host, &here, rows * sizeof *sorted[k]);
        for (uint64_t i = 0; i < rows; i++)
            sorted[k][i] = values[k][order ? order[i] : i];
    }
    number_runs(partitions = (int64_t *)host_words(rows), window.partition_keys);
    number_runs(peers = (int64_t *)host_words(rows), window.key_count);
}

static void free_window(void) {
    for (int k = 0; k < COLUMNS; k++)
        gm_rowset_free(&sets[k]);
    gm_heap_free(&window.heap);
    free_all();
}

/* ---- The model ---- */

static gm_value expected_rank(const gm_window_call *f, uint64_t place) {
    uint64_t first = place, rows = 0, before = 0, up_to = 0;
    for (uint64_t i = 0; i < window.rows; i++)
        if (partitions[i] == partitions[place]) {
            first = gm_min(first, i);
            rows++;
            before += peers[i] < peers[place];
            up_to += peers[i] <= peers[place];
        }
    int64_t tile = 0;
    for (uint64_t dealt = 0; dealt <= place - first; tile++)
        dealt += gm_ceil_div(rows - dealt, f->number - tile);
    const gm_value each[] = {[GM_ROW_NUMBER] = gm_integer((int64_t)(place - first) + 1),
                             [GM_NTILE] = gm_integer(tile),
                             [GM_RANK] = gm_integer((int64_t)before + 1),
                             [GM_DENSE_RANK] = gm_integer(peers[place] - peers[first] + 1),
                             [GM_PERCENT_RANK] =
                                 gm_real(rows > 1 ? (double)before / (double)(rows - 1) : 0),
                             [GM_CUME_DIST] = gm_real((double)up_to / (double)rows)};
    return each[f->function];
}

/* Summands are multiples of 2^-70, and their sums are less than 2^56. */
typedef struct frame_contents {
    uint64_t count;
    __int128_t sum;
    bool has_had_real;
    gm_value nth, last, best;
} frame_contents;

static void add_to_frame(const gm_window_call *f, gm_value value, frame_contents *in) {
    const int order = gm_compare(value, in->best, f->collation);
    if (in->best.kind == GM_NULL || (f->aggregate == GM_MIN_OF ? order < 0 : order > 0))
        in->best = value;
    in->last = value;
    in->nth = ++in->count == f->number ? value : in->nth;
    if (f->aggregate >= GM_SUM_OF && f->aggregate <= GM_AVERAGE_OF)
        in->sum += value.kind == GM_REAL ? (__int128_t)ldexp(value.real, 70)
                                         : value.integer * ((__int128_t)1 << 70);
}

static frame_contents contents_of_frame(const gm_window_call *f, uint64_t place) {
    frame_contents in = {0};
    for (uint64_t i = 0; i < window.rows; i++) {
        const int64_t offset =
            f->frame.counts_peers ? peers[i] - peers[place] : (int64_t)(i - place);
        const gm_value value = f->values ? sorted[VALUES][i] : gm_integer(1),
                       truth = sorted[FILTER][i];
        if (partitions[i] != partitions[place] || offset > f->frame.to ||
            (f->function == GM_FRAME_AGGREGATE && value.kind == GM_NULL) ||
            (f->filter && (truth.kind == GM_NULL || !gm_compare(truth, gm_integer(0), GM_BINARY))))
            continue;
        in.has_had_real |= value.kind == GM_REAL;
        if (offset >= f->frame.from)
            add_to_frame(f, value, &in);
    }
    return in;
}

static gm_value expected_value(const gm_window_call *f, uint64_t place) {
    if (f->function < GM_NTH_VALUE)
        return expected_rank(f, place);
    const frame_contents in = contents_of_frame(f, place);
    if (f->function == GM_LAST_VALUE)
        return in.last;
    if (f->function == GM_NTH_VALUE)
        return in.count < f->number && f->defaults ? sorted[DEFAULTS][place] : in.nth;
    const double sum = ldexp((double)in.sum, -70);
    return f->aggregate == GM_COUNT_OF              ? gm_integer((int64_t)in.count)
           : f->aggregate == GM_TOTAL_OF            ? gm_real(sum)
           : f->aggregate >= GM_MIN_OF || !in.count ? in.best
           : f->aggregate == GM_AVERAGE_OF          ? gm_real(sum / (double)in.count)
           : in.has_had_real                        ? gm_real(sum)
                                                    : gm_integer((int64_t)(in.sum >> 70));
}

static bool has_unlike_equals(gm_collation collation) {
    for (uint64_t i = 0; i < window.rows; i++)
        for (uint64_t k = 0; k < i; k++)
            if (!gm_compare(sorted[VALUES][i], sorted[VALUES][k], collation) &&
                !gm_are_identical(sorted[VALUES][i], sorted[VALUES][k]))
                return true;
    return false;
}

/* ---- The tests ---- */

static gm_window_call random_call(bool is_of_numbers) {
    static const int64_t offsets[] = {-GM_UNBOUNDED, -GM_UNBOUNDED, -70, -3, -1, 0, 0, 1, 9,
                                      GM_UNBOUNDED};
    static const gm_function of_any[] = {GM_COUNT_OF, GM_MIN_OF, GM_MAX_OF};
    gm_window_call f = {.function = gm_min(random_word() % 20, GM_FRAME_AGGREGATE),
                        .number = 1 + random_word() % 4,
                        .values = &sets[VALUES].column};
    const uint64_t from = random_word() % (COUNT(offsets) - 1), least_to = gm_max(from, 2);
    f.frame =
        (gm_frame){offsets[from], offsets[least_to + random_word() % (COUNT(offsets) - least_to)],
                   random_word() % 2};
    if (f.function == GM_NTH_VALUE && random_word() % 2)
        f.defaults = &sets[DEFAULTS].column;
    if (f.function != GM_FRAME_AGGREGATE)
        return f;
    f.aggregate = is_of_numbers ? random_word() % GM_FIRST_OF : of_any[random_word() % 3];
    f.collation = random_word() % GM_COLLATIONS;
    f.filter = random_word() % 4 ? NULL : &sets[FILTER].column;
    f.values = f.aggregate == GM_COUNT_OF && random_word() % 2 ? NULL : f.values;
    return f;
}

static void check_call(const gm_window_call *f) {
    const gm_column result = gm_window_values(queue, &there, &window, f);
    if (!gm_ok(&call) && f->aggregate >= GM_MIN_OF && has_unlike_equals(f->collation)) {
        next_call();
        return;
    }
    const gm_column got = gathered(&result);
    for (uint64_t place = 0; place < window.rows; place++) {
        const gm_value expected = expected_value(f, place);
        assert_same_value(gm_column_value(&got, place), expected);
        assert_true(result.seen & (gm_is_text(expected.kind) ? GM_SEEN_TEXT : 1U << expected.kind));
    }
}

static void functions_agree_with_the_model(void **state) {
    (void)state;
    overrule_choices();
    for (int i = 0; i < 160; i++) {
        make_window(i % 40 == 39 ? 512U + i / 40 : 1 + random_word() % 150, i % 2);
        for (int k = 0; k < 10; k++) {
            const gm_window_call f = random_call(i % 2);
            check_call(&f);
        }
        free_window();
    }
}

/* NULL if it fails. */
static gm_value aggregate_of(gm_function aggregate, gm_value a, gm_value b, gm_value c) {
    const gm_column column = column_of((gm_value[]){a, b, c}, 3);
    sets[VALUES] = loaded(&column);
    window = (gm_window){.rows = 3};
    const gm_column result =
        gm_window_values(queue, &there, &window,
                         &(gm_window_call){.function = GM_FRAME_AGGREGATE,
                                           .aggregate = aggregate,
                                           .frame = {-GM_UNBOUNDED, GM_UNBOUNDED},
                                           .values = &sets[VALUES].column});
    assert_true(call.status == (result.rows ? GM_OK : GM_ERROR));
    next_call();
    const gm_column got = gathered(&result);
    const gm_value value = got.rows ? gm_column_value(&got, 2) : gm_null();
    free_window();
    return value;
}

static void sums_are_rounded_once(void **state) {
    (void)state;
    assert_same_value(aggregate_of(GM_SUM_OF, gm_real(1), gm_real(0x1p-53), gm_real(0x1p-300)),
                      gm_real(1 + 0x1p-52));
    assert_same_value(aggregate_of(GM_SUM_OF, gm_real(-1), gm_real(-0x1p-53), gm_real(0x1p-300)),
                      gm_real(-1));
    assert_same_value(aggregate_of(GM_SUM_OF, gm_real(1e30), gm_integer(3), gm_real(-1e30)),
                      gm_real(3));
    assert_same_value(
        aggregate_of(GM_SUM_OF, gm_real(0x1p-1074), gm_real(0x1p-1073), gm_real(-0.0)),
        gm_real(0x3p-1074));
    assert_same_value(
        aggregate_of(GM_TOTAL_OF, gm_integer(INT64_MIN), gm_integer(INT64_MIN), gm_null()),
        gm_real(-0x1p64));
}

static void fails_where_sqlite_might_differ(void **state) {
    (void)state;
    const gm_value none = gm_null(), one = gm_integer(1);
    assert_same_value(aggregate_of(GM_SUM_OF, gm_integer(INT64_MAX), one, gm_integer(-1)), none);
    assert_same_value(aggregate_of(GM_SUM_OF, gm_real(INFINITY), none, none), none);
    assert_same_value(aggregate_of(GM_TOTAL_OF, gm_real(1e200), gm_real(1e-200), one), none);
    assert_same_value(aggregate_of(GM_AVERAGE_OF, (gm_value)TEXT("1"), one, one), none);
    assert_same_value(aggregate_of(GM_MAX_OF, one, gm_integer(0), gm_real(1)), none);
    assert_same_value(aggregate_of(GM_MIN_OF, gm_real(0), one, gm_real(-0.0)), none);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(functions_agree_with_the_model),
        ENGINE_TEST(sums_are_rounded_once),
        ENGINE_TEST(fails_where_sqlite_might_differ),
    };
    return cmocka_run_group_tests_name("window functions", tests, NULL, NULL);
}

/* Radix sort and scan by key against plain serial code. */
#include "engine_support.h"
#include "gpu/tuning.h"

static int64_t as_signed(uint64_t word, bool wide) {
    return wide ? (int64_t)word : (int32_t)word;
}

static void check_sorted_rows(uint64_t count, bool wide, uint64_t varying) {
    uint64_t *keys = host_words(count), constant = random_word() & ~varying;
    for (uint64_t i = 0; i < count; i++)
        keys[i] = (constant | (random_word() & varying)) & gm_ones(wide);
    if (count > 2)
        keys[count - 1] ^= 1ULL << 30; /* a bit that no sample sees */
    gm_array sorted = upload_words(keys, count, wide);
    const uint64_t *rows = download_words(gm_sort_rows(queue, &there, &sorted, count), count);
    const uint64_t *got = download_words(sorted, count);
    for (uint64_t i = 0; i < count; i++) {
        assert_true(rows[i] < count && got[i] == keys[rows[i]]);
        assert_true(!i || as_signed(got[i - 1], wide) < as_signed(got[i], wide) ||
                    (got[i - 1] == got[i] && rows[i - 1] < rows[i]));
    }
    free_all();
}

static void sorts_rows_stably(void **state) {
    (void)state;
    static const uint64_t counts[] = {0, 1, 2, 1000, 300001};
    static const uint64_t masks[] = {0, 0xFF0, 0xFFFFFFFFFF, 0x8000000080000003, UINT64_MAX};
    for (size_t i = 0; i < COUNT(counts) * COUNT(masks) * 2; i++)
        check_sorted_rows(counts[i / 2 / COUNT(masks)], i % 2, masks[i / 2 % COUNT(masks)]);
    /* The CPU looks for the bits that vary at any size; a GPU only from this one. */
    uint64_t bytes = queue == host ? 1 << 20 : GM_NARROWED_SORT_BYTES;
    check_sorted_rows(bytes / 8 + 1, true, 0xFFFF00);
    check_sorted_rows(bytes / 4 + 3, false, 0xF0);
}

static int ascending(const void *a, const void *b) {
    return GM_ORDER_OF(*(const double *)a, *(const double *)b);
}

static void sorts_doubles(void **state) {
    (void)state;
    enum { N = 100000 };
    double *keys = gm_allocate(host, &here, N * sizeof *keys);
    for (int i = 0; i < N; i++)
        keys[i] = (double)(int64_t)(random_word() | 1) / (double)(1ULL << random_word() % 64);
    gm_sort sort = {.count = N,
                    .real = true,
                    .keys = {.data = upload(keys, N * sizeof *keys), .wide = true},
                    .spare_keys = gm_allocate(queue, &there, N * sizeof *keys)};
    gm_sort_run(queue, &sort, &scratch);
    qsort(keys, N, sizeof *keys, ascending);
    assert_memory_equal(download(sort.keys.data, N * sizeof *keys), keys, N * sizeof *keys);
}

/* A run ends after each item with one chance in `length`; with 0, never. */
static void check_scans(uint64_t count, uint64_t length) {
    uint64_t *keys = host_words(count);
    int64_t *in = (int64_t *)host_words(count);
    for (uint64_t i = 0; i < count; i++) {
        keys[i] = i ? keys[i - 1] ^ (length && random_word() % length == 0) : 0;
        in[i] = (int32_t)random_word();
    }
    gm_scan scan = {.count = count,
                    .keys = length || count % 2 ? upload(keys, count * 8) : NULL,
                    .in = upload(in, count * 8),
                    .out = gm_allocate(queue, &there, count * 8)};
    for (int form = 0; form < 6; form++) {
        scan.op = form / 2;
        scan.exclusive = form % 2;
        scan.initial = scan.op == GM_SUM ? 0 : -12345;
        gm_scan_run(queue, &scan, &scratch);
        const int64_t *out = download(scan.out, count * 8);
        int64_t total = 0;
        for (uint64_t i = 0; i < count; i++) {
            bool starts = !i || keys[i] != keys[i - 1];
            int64_t item = !scan.exclusive ? in[i] : starts ? scan.initial : in[i - 1];
            if (starts || (scan.op == GM_MIN && item < total) ||
                (scan.op == GM_MAX && item > total))
                total = item;
            else if (scan.op == GM_SUM)
                total += item;
            assert_int_equal(out[i], total);
        }
    }
    free_all();
}

static void scans_by_key(void **state) {
    (void)state;
    static const uint64_t lengths[] = {1, 7, 50000, 0};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        check_scans(1, lengths[i]);
        check_scans(1 + random_word() % 1000, lengths[i]);
        check_scans(1 + random_word() % 1000000, lengths[i]);
        check_scans(1000000, lengths[i]);
    }
}

static void few_rows_take_every_path(void **state) {
    (void)state;
    overrule_choices();
    for (uint64_t count = 1; count < 200; count++) {
        check_sorted_rows(count, count % 2, random_word() & random_word() >> count % 64);
        check_scans(count, count % 5 * 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(sorts_rows_stably),
        ENGINE_TEST(sorts_doubles),
        ENGINE_TEST(scans_by_key),
        ENGINE_TEST(few_rows_take_every_path),
    };
    return cmocka_run_group_tests_name("sort and scan", tests, NULL, NULL);
}

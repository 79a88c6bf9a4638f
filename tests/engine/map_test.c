/* What SQL cannot arrange for an index, such as keys whose fingerprints collide. */
#include "engine_support.h"

enum { SEED = 7 };

static const gm_value text = {.bytes = (const uint8_t *)"collides", .size = 8, .kind = GM_TEXT};

/* The integer that has the same word as `text`. */
static gm_value twin(void) {
    return gm_word_value(GM_INTEGER, gm_key_word(text, GM_BINARY, SEED));
}

static gm_column column_of(const gm_value *values, int count) {
    gm_rowset set = {.heap = {host}};
    for (int i = 0; i < count; i++)
        gm_rowset_add(&set, values[i], 10 * (int64_t)i);
    gm_column column = gm_column_duplicate(&here, host, &set.column);
    gm_rowset_free(&set);
    return column;
}

static gm_map index_of(const gm_value *values, int count) {
    gm_column column = column_of(values, count);
    gm_rowset rows = {.heap = {engine}};
    gm_map index;
    rows.column = gm_column_duplicate(&rows.heap, host, &column);
    gm_map_build(&index, &rows, &(gm_map_options){.occupancy = 0.5, .seed = SEED});
    return index;
}

static bool holds(const gm_map *index, gm_value value) {
    gm_column probe = column_of(&value, 1);
    gm_part part;
    gm_run_column(&(gm_task){engine, GM_WANT_TALLY, .keys = &index->keys}, host, &probe, &probe, 0,
                  1, &part);
    return part.tally.hits;
}

static void a_probe_with_the_same_word_misses(void **state) {
    (void)state;
    gm_map index = index_of(&text, 1);
    assert_int_equal(index.keys.seed, SEED);
    assert_true(holds(&index, text));
    assert_false(holds(&index, twin()));
    gm_map_free(&index);
}

static void a_collision_changes_the_seed(void **state) {
    (void)state;
    gm_map index = index_of((gm_value[]){text, twin(), text}, 3);
    assert_int_not_equal(index.keys.seed, SEED);
    assert_int_equal(index.distinct, 2);
    assert_true(holds(&index, text) && holds(&index, twin()));
    gm_map_free(&index);
}

static void a_patch_neither_erases_nor_admits_a_twin(void **state) {
    (void)state;
    gm_map index = index_of(&text, 1);
    gm_column twins = column_of((gm_value[]){twin()}, 1), none = column_of(NULL, 0);
    assert_true(gm_map_patch(&index, &twins, &none));
    assert_true(holds(&index, text));
    assert_false(gm_map_patch(&index, &none, &twins));
    gm_map_free(&index);
}

static void hex_keys_take_half_the_room(void **state) {
    (void)state;
    const gm_value hex = gm_bytes_value(GM_TEXT, "DA39A3EE5E6B4B0D3255BFEF95601890AFD80709", 40);
    gm_column column = column_of(&hex, 1);
    gm_loader loader;
    gm_part part;
    gm_rowset rows;
    gm_loader_init(&loader, engine);
    gm_run_column(&(gm_task){engine, GM_WANT_PIECE, .loader = &loader}, host, &column, &column, 0,
                  1, &part);
    gm_loader_add(&loader, &part.column);
    gm_loader_finish(&loader, &rows);
    assert_int_equal(rows.column.arena_bytes, 4 + 20);
    gm_column back = gm_gather(&here, engine, (gm_rows){.count = 1, .column = rows.column});
    assert_memory_equal(gm_column_value(&back, 0).bytes, hex.bytes, hex.size);
    gm_rowset_free(&rows);
}

static void windows_share_out_every_key(void **state) {
    (void)state;
    enum { KEYS = 3000 };
    for (int wide = 0; wide <= 1; wide++) {
        gm_rowset rows = {.heap = {host}}, probes = rows;
        for (int64_t i = 0; i < 2 * (int64_t)KEYS; i++) {
            /* The first two are reserved keys. */
            uint64_t key = (uint64_t)((i < 2 || !wide ? i : i << 40) - 2) & gm_ones(wide);
            gm_rowset_add(&probes, gm_word_value(GM_INTEGER, key), i);
            if (i < KEYS)
                gm_rowset_add(&rows, gm_word_value(GM_INTEGER, key), i);
        }
        gm_map index;
        gm_map_build(&index, &rows, &(gm_map_options){.occupancy = 0.9, .seed = SEED});
        const uint64_t buckets = index.keys.hashtable.buckets, spans[] = {7, buckets / 2, buckets};
        for (size_t i = 0; i < COUNT(spans); i++) {
            uint64_t hits = 0;
            for (uint64_t first = 0; first < buckets; first += spans[i]) {
                gm_map_view window =
                    gm_map_window(&index, first, gm_min(spans[i], buckets - first), &there);
                gm_part part;
                gm_run_column(&(gm_task){engine, GM_WANT_TALLY, .keys = &window}, host,
                              &probes.column, &probes.column, 0, probes.column.rows, &part);
                hits += part.tally.hits;
            }
            assert_int_equal(hits, KEYS);
        }
        gm_map_free(&index);
        gm_rowset_free(&probes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(a_probe_with_the_same_word_misses),
        ENGINE_TEST(a_collision_changes_the_seed),
        ENGINE_TEST(a_patch_neither_erases_nor_admits_a_twin),
        ENGINE_TEST(hex_keys_take_half_the_room),
        ENGINE_TEST(windows_share_out_every_key),
    };
    return cmocka_run_group_tests_name("index", tests, NULL, NULL);
}

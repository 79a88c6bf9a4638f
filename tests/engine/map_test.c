/* What SQL cannot arrange for a map, such as keys whose fingerprints collide. */
#include "engine_support.h"
#include "gpu/bitmap.h"
#include "gpu/core/tuple.h"
#include "gpu/run.h"

static const gm_value text = {.bytes = (const uint8_t *)"collides", .size = 8, .kind = GM_TEXT};

/* The integer that has the same word as `text`. */
static gm_value twin(void) {
    return gm_word_value(GM_INTEGER, gm_key_word(text, GM_BINARY, MAP_SEED));
}

/* How many of a host column's values are keys. */
static uint64_t count_hits(const gm_map_view *view, const gm_column *probes) {
    gm_pipeline pipeline = {.device = queue->device, .maps = {*view}};
    gm_operations *list = &pipeline.operations;
    gm_add_operation(list, (gm_operation){.code = GM_COUNT_ROWS});
    gm_add_operation(list, (gm_operation){.code = GM_LOOK_UP,
                                          .keeps = true,
                                          .count = 1,
                                          .operands = {gm_add_field(list, (gm_field){0})}});
    gm_partial partial;
    gm_run_columns(&call, &pipeline,
                   &(gm_columns){.each = probes, .device = GM_CPU, .count = probes->rows},
                   &partial);
    assert_ok();
    gm_heap_free(&partial.heap);
    return partial.tally.accepted;
}

static bool holds(const gm_map *map, gm_value value) {
    gm_column probe = column_of(&value, 1);
    return count_hits(&map->view, &probe);
}

static void a_probe_with_the_same_word_misses(void **state) {
    (void)state;
    gm_map *map = map_of(&text, 1);
    assert_int_equal(map->view.seed, MAP_SEED);
    assert_true(holds(map, text));
    assert_false(holds(map, twin()));
    gm_map_release(map);
}

static void a_tuple_with_the_same_word_misses(void **state) {
    (void)state;
    const gm_value zero = gm_word_value(GM_INTEGER, 0);
    const gm_column column = column_of(&zero, 1);
    gm_rowset rows[2] = {0};
    for (int k = 0; k < 2; k++)
        rows[k].column = gm_column_duplicate(host, &rows[k].heap, GM_CPU, &column);
    gm_map *map =
        gm_map_build(host, rows, &(gm_map_options){.occupancy = 0.5, .width = 2, .seed = MAP_SEED});
    assert_ok();
    uint64_t zeros[2] = {0}, others[2] = {1, gm_mix64(MAP_SEED) ^ gm_mix64(MAP_SEED ^ 1)};
    uint32_t sizes[2] = {0};
    uint8_t kinds[2] = {GM_INTEGER, GM_INTEGER};
    const gm_row key = {zeros, sizes, kinds, 1}, other = {others, sizes, kinds, 1};
    assert_int_equal(gm_tuple_word(&map->view, key), gm_tuple_word(&map->view, other));
    assert_int_not_equal(gm_map_find_tuple(&map->view, key), GM_NONE);
    assert_int_equal(gm_map_find_tuple(&map->view, other), GM_NONE);
    gm_map_release(map);
}

/* All text that starts with a seed's salt has one word. */
static void text_with_the_same_word_misses(void **state) {
    (void)state;
    const uint64_t bytes[][3] = {{MAP_SEED * GM_XXH_P1 + GM_XXH_P2, 'a'},
                                 {MAP_SEED * GM_XXH_P1 + GM_XXH_P2, 'b'}};
    for (uint32_t size = 9; size <= sizeof *bytes; size += 5) {
        const gm_value key = gm_bytes_value(GM_TEXT, (const uint8_t *)bytes[0], size),
                       others[] = {gm_bytes_value(GM_TEXT, (const uint8_t *)bytes[1], size),
                                   gm_bytes_value(GM_TEXT, (const uint8_t *)bytes[0], size - 1)};
        gm_map *map = map_of(&key, 1);
        assert_true(holds(map, key));
        for (size_t i = 0; i < COUNT(others); i++) {
            assert_int_equal(gm_key_word(others[i], GM_BINARY, MAP_SEED),
                             gm_key_word(key, GM_BINARY, MAP_SEED));
            assert_false(holds(map, others[i]));
        }
        gm_map_release(map);
    }
}

static void a_collision_changes_the_seed(void **state) {
    (void)state;
    gm_map *map = map_of((gm_value[]){text, twin(), text}, 3);
    assert_int_not_equal(map->view.seed, MAP_SEED);
    assert_int_equal(map->distinct, 2);
    assert_true(holds(map, text) && holds(map, twin()));
    gm_map_release(map);
}

static void a_patch_neither_erases_nor_admits_a_twin(void **state) {
    (void)state;
    gm_map *map = map_of(&text, 1);
    gm_column twins = column_of((gm_value[]){twin()}, 1), none = column_of(NULL, 0);
    assert_true(gm_map_patch(&call, map, &twins, &none));
    assert_true(holds(map, text));
    assert_false(gm_map_patch(&call, map, &none, &twins));
    gm_map_release(map);
}

static void an_append_does_not_admit_a_twin(void **state) {
    (void)state;
    gm_map *map = map_of(&text, 1);
    gm_column same = column_of(&text, 1), twins = column_of((gm_value[]){twin()}, 1);
    assert_true(gm_map_append(&call, map, GM_CPU, &same));
    assert_true(map->repeats);
    assert_false(gm_map_append(&call, map, GM_CPU, &twins));
    gm_map_release(map);
}

/* On the host it has a Bloom filter, which must learn of them too. */
static void a_large_map_takes_appended_keys(void **state) {
    (void)state;
    enum { KEYS = 2 * GM_BLOOM_LEAST_KEYS, ADDED = 1000, PROBES = 10 * KEYS };
    gm_value *values = gm_allocate(host, &here, PROBES * sizeof *values);
    for (uint64_t i = 0; i < PROBES; i++)
        values[i] = gm_word_value(GM_INTEGER, gm_mix64(i));
    /* With a NULL among them, the probes are not simply counted by the hash table. */
    values[PROBES - 1] = (gm_value){0};
    gm_map *map = map_of(values, KEYS);
    gm_column added = column_of(values + KEYS, ADDED), probes = column_of(values, PROBES);
    assert_int_equal(map->view.bloom.bitsets != NULL, queue->device == GM_CPU);
    assert_true(gm_map_append(&call, map, GM_CPU, &added));
    assert_int_equal(count_hits(&map->view, &probes), KEYS + ADDED);
    gm_map_release(map);
}

/* The neighbours of each range of digits, at each place in texts of each length. */
static void only_hex_digits_in_one_case_pack(void **state) {
    (void)state;
    static const char others[] = "/:@G`g\xB0\xC1\xE1";
    static const char *const digits[] = {"F0123456789ABCDE", "f0123456789abcde"};
    uint8_t bytes[50];
    uint32_t packed[sizeof bytes / 8 + 1];
    for (uint32_t size = 8; size <= sizeof bytes; size++)
        for (int is_lower = 0; is_lower <= 1; is_lower++) {
            const gm_value value = gm_bytes_value(GM_TEXT, bytes, size);
            const gm_kind kind = is_lower ? GM_HEX_LOWER : GM_HEX_UPPER;
            for (uint32_t i = 0; i < size; i++)
                bytes[i] = digits[is_lower][i % 17 % 16];
            assert_int_equal(gm_packed_kind(value), kind);
            gm_write_bytes(packed, value, kind);
            for (uint32_t i = 0; i < size; i++) {
                const uint8_t digit = bytes[i];
                assert_int_equal(gm_byte(gm_bytes_value(kind, packed, size), i), digit);
                for (const char *other = others; other < others + sizeof others; other++) {
                    bytes[i] = *other;
                    assert_int_equal(gm_packed_kind(value), GM_TEXT);
                }
                bytes[i] = is_lower ? 'A' : 'a';
                assert_true(i == 0 || gm_packed_kind(value) == GM_TEXT);
                bytes[i] = digit;
            }
        }
}

static void hex_keys_take_half_the_room(void **state) {
    (void)state;
    const gm_value hex = gm_bytes_value(GM_TEXT, "DA39A3EE5E6B4B0D3255BFEF95601890AFD80709", 40);
    gm_column column = column_of(&hex, 1);
    gm_rowset rows = loaded(&column);
    assert_int_equal(rows.column.arena_bytes, 4 + 20);
    gm_column back = gathered(&rows.column);
    assert_memory_equal(gm_column_value(&back, 0).bytes, hex.bytes, hex.size);
    gm_rowset_free(&rows);
}

static void partitions_share_out_every_key(void **state) {
    (void)state;
    enum { KEYS = 3000 };
    for (int wide = 0; wide <= 1; wide++) {
        gm_rowset rows = {0}, probes = {0};
        for (int64_t i = 0; i < 2 * (int64_t)KEYS; i++) {
            /* The first two are reserved keys. */
            uint64_t key = (uint64_t)((i < 2 || !wide ? i : i << 40) - 2) & gm_ones(wide);
            gm_rowset_add(host, &probes, gm_word_value(GM_INTEGER, key), i);
            if (i < KEYS)
                gm_rowset_add(host, &rows, gm_word_value(GM_INTEGER, key), i);
        }
        gm_map *map =
            gm_map_build(host, &rows, &(gm_map_options){.occupancy = 0.9, .seed = MAP_SEED});
        assert_ok();
        const uint64_t buckets = map->view.hashtable.buckets, spans[] = {7, buckets / 2, buckets};
        for (size_t i = 0; i < COUNT(spans); i++) {
            uint64_t hits = 0;
            for (uint64_t first = 0; first < buckets; first += spans[i]) {
                gm_map_view partition =
                    gm_map_partition(queue, &there, map, first, gm_min(spans[i], buckets - first));
                hits += count_hits(&partition, &probes.column);
            }
            assert_int_equal(hits, KEYS);
        }
        gm_map_release(map);
        gm_rowset_free(&probes);
    }
}

/* The keys are the even multiples of a stride, in order or not. Some are appended later. */
static void small_maps_take_every_form(void **state) {
    (void)state;
    enum { MOST_KEYS = 150 };
    static const uint64_t strides[] = {1, 3, 1000, 1ULL << 50};
    overrule_choices();
    for (uint64_t round = 0; round < 1000; round++) {
        const uint64_t keys = 1 + random_word() % MOST_KEYS, first = 1 + random_word() % keys;
        const uint64_t stride = strides[round % 4], least = random_word() % 3 * (0 - 2 * stride);
        gm_value values[2 * MOST_KEYS];
        for (uint64_t i = 0; i < 2 * keys; i++) {
            uint64_t place = round & 4 ? i % keys : keys - 1 - i % keys;
            values[i] = gm_word_value(GM_INTEGER, least + (2 * place + i / keys) * stride);
        }
        gm_column built = column_of(values, first), added = column_of(values + first, keys - first);
        gm_column present = column_of(values, keys), absent = column_of(values + keys, keys);
        gm_rowset rows = {0};
        rows.column = gm_column_duplicate(queue, &rows.heap, GM_CPU, &built);
        gm_map *map = gm_map_build(
            queue, &rows,
            &(gm_map_options){.occupancy = 0.5, .only_memberships = true, .seed = round});
        assert_ok();
        assert_int_equal(count_hits(&map->view, &present), first);
        assert_int_equal(count_hits(&map->view, &absent), 0);
        if (first < keys && gm_map_append(&call, map, GM_CPU, &added)) {
            assert_int_equal(map->distinct, keys);
            assert_int_equal(count_hits(&map->view, &present), keys);
            assert_int_equal(count_hits(&map->view, &absent), 0);
        }
        gm_map_release(map);
        free_all();
    }
}

/* In runs of 100, keys in order would be found only after several buckets. */
static void a_key_set_keeps_the_order_of_even_keys_alone(void **state) {
    (void)state;
    enum { KEYS = 100000 };
    for (uint64_t run = 1; run <= 100; run *= 100) {
        gm_rowset rows = {0};
        for (int64_t i = 0; i < KEYS; i++)
            gm_rowset_add(host, &rows, gm_word_value(GM_INTEGER, i / run << 22 | i % run), i);
        rows.column.kinds = NULL;
        gm_map *map = gm_map_build(host, &rows, &(gm_map_options){.only_memberships = true});
        assert_ok();
        assert_int_equal(map->distinct, KEYS);
        assert_int_equal(map->view.key_set.scale != 0, run == 1);
        gm_map_release(map);
    }
}

static void text_misses_a_number_with_the_same_word(void **state) {
    (void)state;
    gm_map *map = map_of((gm_value[]){twin(), TEXT("other")}, 2);
    assert_true(holds(map, twin()));
    assert_false(holds(map, text));
    gm_map_release(map);
}

/* This seed's salt is the digits that they all start with. */
static void text_misses_hex_digits_with_the_same_word(void **state) {
    (void)state;
    const gm_value key = TEXT("0123456789abcdef0123456789abcdef"),
                   others[] = {TEXT("0123456789abcdef0123456789abcdee"), TEXT("0123456789abcdef")};
    uint64_t inverse = GM_XXH_P1;
    while (inverse * GM_XXH_P1 != 1)
        inverse *= 2 - inverse * GM_XXH_P1;
    const uint64_t seed = (gm_word_at(key, 0, 8) - GM_XXH_P2) * inverse;
    const gm_column column = column_of(&key, 1);
    gm_rowset rows = loaded(&column);
    gm_map *map = gm_map_build(queue, &rows, &(gm_map_options){.occupancy = 0.5, .seed = seed});
    assert_true(holds(map, key));
    for (size_t i = 0; i < COUNT(others); i++) {
        assert_int_equal(gm_key_word(others[i], GM_BINARY, seed),
                         gm_key_word(key, GM_BINARY, seed));
        assert_false(holds(map, others[i]));
    }
    gm_map_release(map);
}

static gm_map *try_map_of(const gm_value *values, uint64_t count) {
    const gm_column column = column_of(values, count);
    gm_rowset rows = {0};
    rows.column = gm_column_duplicate(queue, &rows.heap, GM_CPU, &column);
    return gm_map_build(queue, &rows, &(gm_map_options){.occupancy = 0.5, .seed = MAP_SEED});
}

static void keys_that_collide_under_every_seed_are_a_failure(void **state) {
    (void)state;
    enum { SEEDS = 16 };
    gm_value keys[1 + SEEDS] = {text};
    uint64_t seed = MAP_SEED;
    for (int i = 1; i <= SEEDS; i++, seed = gm_mix64(seed + GM_XXH_P1))
        keys[i] = gm_word_value(GM_INTEGER, gm_key_word(text, GM_BINARY, seed));
    gm_map *map = map_of(keys, SEEDS);
    assert_int_equal(map->distinct, SEEDS);
    gm_map_release(map);
    assert_null(try_map_of(keys, 1 + SEEDS));
    assert_string_equal(call.message, "too many distinct keys for 64-bit fingerprints");
    next_call();
}

static void a_bitmap_may_span_more_than_31_bits(void **state) {
    (void)state;
    const gm_key_range range = {.least = 5, .span = 1ULL << 31};
    gm_bitmap bitmap = gm_bitmap_create(host, range, range.span);
    assert_non_null(bitmap.set.words);
    gm_bitmap_add_run(&call, &bitmap, 5, 1);
    gm_bitmap_add_run(&call, &bitmap, 5 + (int64_t)range.span, 1);
    const gm_column outline = gm_bitmap_outline(&bitmap, false);
    assert_int_equal(outline.rows, 2);
    assert_int_equal(outline.seen, GM_SEEN_INTEGER | GM_SEEN_GAP | GM_SEEN_FAR);
    gm_heap_free(&bitmap.heap);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(a_probe_with_the_same_word_misses),
        ENGINE_TEST(a_tuple_with_the_same_word_misses),
        ENGINE_TEST(text_with_the_same_word_misses),
        ENGINE_TEST(a_collision_changes_the_seed),
        ENGINE_TEST(a_patch_neither_erases_nor_admits_a_twin),
        ENGINE_TEST(an_append_does_not_admit_a_twin),
        ENGINE_TEST(a_large_map_takes_appended_keys),
        ENGINE_TEST(only_hex_digits_in_one_case_pack),
        ENGINE_TEST(hex_keys_take_half_the_room),
        ENGINE_TEST(partitions_share_out_every_key),
        ENGINE_TEST(small_maps_take_every_form),
        ENGINE_TEST(a_key_set_keeps_the_order_of_even_keys_alone),
        ENGINE_TEST(text_misses_a_number_with_the_same_word),
        ENGINE_TEST(text_misses_hex_digits_with_the_same_word),
        ENGINE_TEST(keys_that_collide_under_every_seed_are_a_failure),
        ENGINE_TEST(a_bitmap_may_span_more_than_31_bits),
    };
    return cmocka_run_group_tests_name("map", tests, NULL, NULL);
}

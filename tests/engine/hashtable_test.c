/* The hash table's operations against a plain array that is indexed by each key's number. */
#include "engine_support.h"
#include "gpu/tuning.h"

typedef struct model {
    gm_hashtable hashtable;
    uint64_t universe;
    uint64_t *values; /* by number: 1 + the value, or 0 */
    uint64_t room;    /* if not 0, the most that an operation may allocate */
} model;

/* Distinct keys, the first of them those that a hash table might mistake for something else. */
static uint64_t key_of(const model *m, uint64_t number) {
    bool wide = m->hashtable.keys.wide;
    uint64_t scrambled = number < 4 ? number : number * GM_XXH_P1;
    return (scrambled - 2) & gm_ones(wide);
}

static model make(uint64_t slots, uint64_t universe, gm_hashtable_options options) {
    options.seed = random_word();
    return (model){.hashtable = gm_hashtable_create(queue, &there, slots, &options),
                   .universe = universe,
                   .values = host_words(universe)};
}

static void run(model *m, gm_bulk bulk) {
    gm_budget *budget = &caller.budgets[queue->device];
    budget->limit = m->room ? budget->used + m->room : 0;
    gm_hashtable_run(queue, &m->hashtable, &bulk, &scratch);
    budget->limit = 0;
}

/* Inserts or erases keys drawn from the first `span`, or with no span the first `count` in turn. */
static void change(model *m, gm_bulk_op op, uint64_t count, uint64_t span, bool masked) {
    uint64_t *keys = host_words(count), *values = host_words(count);
    uint8_t *mask = gm_allocate(host, &here, count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t number = span ? random_word() % span : i, *held = &m->values[number];
        keys[i] = key_of(m, number);
        values[i] = random_word() % 1000 * (m->hashtable.values.wide ? 1ULL << 40 : 1);
        mask[i] = !masked || random_word() % 4;
        if (mask[i])
            *held = op == GM_ERASE ? 0 : *held ? gm_min(*held, values[i] + 1) : values[i] + 1;
    }
    run(m, (gm_bulk){.op = op,
                     .count = count,
                     .keys = upload_words(keys, count, m->hashtable.keys.wide),
                     .values = upload_words(values, count, m->hashtable.values.wide),
                     .mask = masked ? upload(mask, count) : NULL});
}

static void check_lookups(model *m, uint64_t count) {
    uint64_t *keys = host_words(count), hits = 0;
    uint8_t *mask = gm_allocate(host, &here, count);
    for (uint64_t i = 0; i < count; i++) {
        keys[i] = key_of(m, i % m->universe);
        mask[i] = i % 97 != 96;
    }
    gm_bulk bulk = {.op = GM_CONTAINS,
                    .count = count,
                    .keys = upload_words(keys, count, true),
                    .values = gm_allocate_array(queue, &there, count, true),
                    .mask = upload(mask, count),
                    .found = gm_allocate(queue, &there, count),
                    .total = gm_allocate_zeros(queue, &there, 8)};
    for (; bulk.op <= GM_RETRIEVE; bulk.op++)
        run(m, bulk);
    const uint8_t *found = download(bulk.found, count);
    const uint64_t *values = download(bulk.values.data, count * 8);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t held = mask[i] ? m->values[i % m->universe] : 0;
        assert_int_equal(found[i], held != 0);
        assert_int_equal(values[i], held - 1);
        hits += held != 0;
    }
    assert_int_equal(gm_read_word(queue, bulk.total), hits);
}

static void check_entries(model *m) {
    uint64_t keys = 0, checksum = 0;
    for (uint64_t number = 0; number < m->universe; number++)
        if (m->values[number]) {
            keys++;
            checksum += gm_mix64(gm_mix64(key_of(m, number)) + m->values[number] - 1);
        }
    gm_hashtable_state state = gm_hashtable_read_state(queue, &m->hashtable);
    assert_int_equal(state.keys, keys);
    assert_false(state.full);
    const gm_hashtable copy = gm_hashtable_duplicate(host, &here, queue->device, &m->hashtable);
    for (uint64_t slot = 0; slot < gm_hashtable_slots(&copy) + GM_RESERVED_KEYS; slot++)
        if (gm_slot_used(&copy, slot)) {
            uint64_t slots = gm_hashtable_slots(&copy);
            uint64_t key =
                slot < slots ? gm_get(copy.keys, slot) : gm_erased_key(&copy) + slot - slots;
            keys--;
            checksum -= gm_mix64(gm_mix64(key) + gm_get(copy.values, slot));
        }
    gm_release(&here, copy.state);
    assert_int_equal(keys, 0);
    assert_int_equal(checksum, 0);
}

static void check(model *m) {
    check_lookups(m, m->universe);
    check_entries(m);
}

static void follows_the_model_in_every_form(void **state) {
    (void)state;
    for (int form = 0; form < 8 * GM_HASHERS; form++) {
        model m = make(1000, 2000, (gm_hashtable_options){form & 1, form & 2, form / 8, form & 4});
        check(&m);
        for (int round = 0; round < 3; round++) {
            change(&m, GM_INSERT, 2000, 900, round == 1);
            check(&m);
            change(&m, GM_ERASE, 700, 2000, round == 2);
            check(&m);
        }
        gm_hashtable_clear(queue, &m.hashtable);
        m.values = host_words(m.universe);
        check(&m);
        free_all();
    }
}

static void fills_to_the_last_slot_and_still_misses(void **state) {
    (void)state;
    for (int form = 0; form < 4; form++) {
        model m = make(500, 3000, (gm_hashtable_options){form & 1, .double_hashing = form & 2});
        uint64_t room = gm_hashtable_slots(&m.hashtable) + GM_RESERVED_KEYS;
        for (int round = 0; round < 3; round++) {
            change(&m, GM_INSERT, room, 0, false);
            check(&m);
            change(&m, GM_ERASE, room / 2, room, false);
        }
        change(&m, GM_INSERT, 3000, 0, false);
        assert_true(gm_hashtable_read_state(queue, &m.hashtable).full);
        assert_int_equal(gm_hashtable_read_state(queue, &m.hashtable).keys, room);
    }
}

static void a_narrow_hashtable_misses_wide_keys(void **state) {
    (void)state;
    model m = make(64, 8, (gm_hashtable_options){0});
    change(&m, GM_INSERT, 8, 0, false);
    uint64_t keys[8];
    for (int i = 0; i < 8; i++)
        keys[i] = key_of(&m, i) | (i % 2 ? ~0ULL : 1ULL) << 32;
    gm_bulk bulk = {.op = GM_COUNT,
                    .count = 8,
                    .keys = upload_words(keys, 8, true),
                    .total = gm_allocate_zeros(queue, &there, 8)};
    run(&m, bulk);
    assert_int_equal(gm_read_word(queue, bulk.total), 0);
}

static void many_probes_of_a_small_hashtable(void **state) {
    (void)state;
    for (int wide = 0; wide <= 1; wide++) {
        model m = make(1000, 1500, (gm_hashtable_options){wide});
        change(&m, GM_INSERT, 700, 0, false);
        check_lookups(&m, GM_SHARED_HASHTABLE_PROBES + 5);
        free_all();
    }
}

/* Sizes at which hash tables are built a part at a time: nearly full, with repeats, and with more
 * than bins hold. */
static void large_builds(void **state) {
    (void)state;
    static const struct {
        gm_hashtable_options options;
        uint64_t percent, span, bytes;
    } cases[] = {
        {{true, true}, 90, 0, GM_CACHED_HASHTABLE_BYTES},
        {{false, false}, 90, 0, GM_SECTIONED_BUILD_BYTES},
        {{true, false, GM_MURMUR3_32}, 50, 300000, GM_CACHED_HASHTABLE_BYTES},
        {{false, true}, 20, 1000, GM_SECTIONED_BUILD_BYTES},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        gm_hashtable_options options = cases[i].options;
        uint64_t slots = (queue == host ? GM_SECTIONED_BUILD_BYTES : cases[i].bytes) /
                             (gm_width(options.wide_keys) + gm_width(options.wide_values)) +
                         1001;

        model m = make(slots, slots + 300000, options);
        change(&m, GM_INSERT, slots / 100 * cases[i].percent, cases[i].span, i == 2);
        assert_int_equal(gm_hashtable_read_state(queue, &m.hashtable).ordered,
                         i < (queue == host ? 2 : 3));
        check(&m);
        change(&m, GM_INSERT, 5000, m.universe, false);
        check_lookups(&m, m.universe);
        change(&m, GM_ERASE, 5000, m.universe, false);
        check(&m);
        free_all();
    }
}

/* The limits run from no room for any scratch, through room for all but a bin's own, to enough. */
static void large_builds_with_little_memory(void **state) {
    (void)state;
    enum { SLOTS = GM_CPU_BINNED_BUCKETS * 4, STEP = 1 << 18 };
    for (uint64_t room = 0; room <= 16ULL * SLOTS; room += STEP) {
        model m = make(SLOTS, SLOTS, (gm_hashtable_options){true});
        m.room = room + 1;
        change(&m, GM_INSERT, SLOTS / 2, room / STEP % 2 ? 3 : 0, false);
        m.room = 0;
        check_lookups(&m, m.universe);
        free_all();
    }
}

/* A GPU partitions these first. The smaller universe's keys repeat, and overfill their bins. */
static void large_counts(void **state) {
    (void)state;
    for (uint64_t universe = 100; universe <= 1000000; universe *= 10000) {
        uint64_t buckets = GM_BINNED_PROBE_BYTES / GM_BUCKET_BYTES / (queue == host ? 16 : 1) + 77;
        model m = make(4 * buckets, universe, (gm_hashtable_options){true});
        change(&m, GM_INSERT, universe / 2, 0, false);
        check_lookups(&m, buckets + 3);
        free_all();
    }
}

/* And these, though the hash table has keys already. The shorter span overfills its bins. */
static void large_inserts(void **state) {
    (void)state;
    for (int wide = 0; wide <= 1; wide++) {
        uint64_t buckets = GM_BINNED_PROBE_BYTES / GM_BUCKET_BYTES / (queue == host ? 64 : 1) + 77;
        uint64_t count = buckets / GM_BINNED_INSERT_SPARSITY + 3;
        model m = make(buckets * (wide ? 4 : 8), 2 * count, (gm_hashtable_options){wide, !wide});
        change(&m, GM_INSERT, 1000, m.universe, false);
        change(&m, GM_INSERT, count, 100, false);
        change(&m, GM_INSERT, count, m.universe, wide);
        check(&m);
        free_all();
    }
}

static void small_hashtables_take_every_path(void **state) {
    (void)state;
    overrule_choices();
    for (int round = 0; round < 400; round++) {
        uint64_t slots = 8 + random_word() % (16 << round % 11),
                 keys = slots * (round % 9 + 2) / 10;
        model m = make(slots, 2 * slots, (gm_hashtable_options){round & 1, round & 2});
        change(&m, GM_INSERT, keys, round & 4 ? keys : 0, round & 8);
        check(&m);
        change(&m, GM_INSERT, slots / 2, slots, false);
        check(&m);
        free_all();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(follows_the_model_in_every_form),
        ENGINE_TEST(fills_to_the_last_slot_and_still_misses),
        ENGINE_TEST(a_narrow_hashtable_misses_wide_keys),
        ENGINE_TEST(many_probes_of_a_small_hashtable),
        ENGINE_TEST(large_builds),
        ENGINE_TEST(large_builds_with_little_memory),
        ENGINE_TEST(large_counts),
        ENGINE_TEST(large_inserts),
        ENGINE_TEST(small_hashtables_take_every_path),
    };
    return cmocka_run_group_tests_name("hash table", tests, NULL, NULL);
}

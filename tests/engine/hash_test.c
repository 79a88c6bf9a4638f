/* The five hashes, on the device under test, against known values and the system's xxHash. */
#include <xxhash.h>

#include "digests.h"
#include "engine_support.h"

/* A little-endian integer of `width` bytes, repeated. */
static const struct {
    size_t width;
    uint64_t value;
    size_t repeats;
    uint64_t seed, xxhash32, xxhash64, murmur3_32;
} short_hashes[] = {
    {1, 0, 1, 0, 3479547966U, 16804241149081757544U, 1364076727U},
    {1, 42, 1, 0, 3774771295U, 765293966243412708U, 338914844U},
    {1, 0, 1, 42, 2099223482U, 9486749600008296231U, 3712240066U},
    {4, 0, 1, 0, 148298089U, 4246796580750024372U, 593689054U},
    {4, 0, 1, 42, 2132181312U, 3614696996920510707U, 933211791U},
    {4, 42, 1, 0, 1161967057U, 15516826743637085169U, 3160117731U},
    {4, 123456789, 1, 0, 2987034094U, 9462334144942111946U, 3206620847U},
    {8, 0, 1, 0, 3736311059U, 3803688792395291579U, 1669671676U},
    {8, 0, 1, 42, 1076387279U, 13194218611613725804U, 2624043101U},
    {8, 42, 1, 0, 2332451213U, 13066772586158965587U, 1871679806U},
    {8, 123456789, 1, 0, 1561711919U, 14662639848940634189U, 690028081U},
    {16, 123456789, 1, 0, 1846633701U, 7986913354431084250U, 2191144977U},
    {4, 123456789, 32, 0, 3715432378U, 2031761887105658523U, 2555553099U},
};

static const struct {
    size_t width, count;
    uint64_t values[16], seed;
    uint32_t x86[4];
    uint64_t x64[2];
} long_hashes[] = {
    {4,
     1,
     {0},
     0,
     {3422973727U, 2656139328U, 2656139328U, 2656139328U},
     {14961230494313510588U, 6383328099726337777U}},
    {4,
     1,
     {9},
     0,
     {2808089785U, 314604614U, 314604614U, 314604614U},
     {1779292183511753683U, 16298496441448380334U}},
    {4,
     1,
     {42},
     0,
     {3611919118U, 1962256489U, 1962256489U, 1962256489U},
     {2913627637088662735U, 16344193523890567190U}},
    {4,
     1,
     {42},
     42,
     {3399017053U, 732469929U, 732469929U, 732469929U},
     {2248879576374326886U, 18006515275339376488U}},
    {4,
     2,
     {2, 2},
     0,
     {1234494082U, 1431451587U, 431049201U, 431049201U},
     {12221386834995143465U, 6690950894782946573U}},
    {4,
     3,
     {1, 4, 9},
     42,
     {2516796247U, 2757675829U, 778406919U, 2453259553U},
     {299140022350411792U, 9891903873182035274U}},
    {4,
     4,
     {42, 64, 108, 1024},
     63,
     {2686265656U, 591236665U, 3797082165U, 2731908938U},
     {4333511168876981289U, 4659486988434316416U}},
    {4,
     16,
     {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
     1024,
     {3918256832U, 4205523739U, 1707810111U, 1625952473U},
     {3302412811061286680U, 7070355726356610672U}},
    {8,
     2,
     {2, 2},
     0,
     {3811075945U, 727160712U, 3510740342U, 235225510U},
     {8554944597931919519U, 14938998000509429729U}},
    {8,
     3,
     {1, 4, 9},
     42,
     {2817194959U, 206796677U, 3391242768U, 248681098U},
     {13442629947720186435U, 7061727494178573325U}},
    {8,
     4,
     {42, 64, 108, 1024},
     63,
     {2335912146U, 1566515912U, 760710030U, 452077451U},
     {8786399719555989948U, 14954183901757012458U}},
    {8,
     16,
     {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
     1024,
     {1101169764U, 1758958147U, 2406511780U, 2903571412U},
     {15409921801541329777U, 10546487400963404004U}},
};

static gm_digest *hash_all(gm_hasher hasher, const gm_message *messages, size_t count,
                           uint64_t seed) {
    gm_digest *digests = gm_allocate(queue, &there, count * sizeof *digests);
    messages = upload(messages, count * sizeof *messages);
    assert_ok();
    if (queue->device == GM_GPU)
        hash_on_gpu(queue, hasher, seed, messages, count, digests);
    else
        for (size_t i = 0; i < count; i++)
            digests[i] = gm_hash(hasher, messages[i], seed);
    return download(digests, count * sizeof *digests);
}

/* The hash of some bytes, which must not depend on their alignment, nor on being in a word. */
static gm_digest hash(gm_hasher hasher, const uint8_t *bytes, size_t size, uint64_t seed) {
    enum { PLACES = 8, STRIDE = 137 };
    uint8_t spread[PLACES * STRIDE] = {0};
    for (size_t i = 0; i < PLACES; i++)
        memcpy(spread + i * STRIDE, bytes, size);
    const uint8_t *copy = upload(spread, sizeof spread);
    gm_message messages[PLACES + 1] = {[PLACES] = {.word = gm_load(spread, 8), .size = size}};
    for (size_t i = 0; i < PLACES; i++)
        messages[i] = (gm_message){.bytes = copy + i * STRIDE, .size = size};
    size_t count = PLACES + (size <= 8);
    const gm_digest *digests = hash_all(hasher, messages, count, seed);
    for (size_t i = 1; i < count; i++)
        assert_memory_equal(&digests[i], digests, sizeof *digests);
    return *digests;
}

static void gives_known_short_values(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(short_hashes); i++) {
        uint8_t bytes[136] = {0};
        size_t size = short_hashes[i].width * short_hashes[i].repeats;
        for (size_t at = 0; at < size; at += short_hashes[i].width)
            memcpy(bytes + at, &short_hashes[i].value, 8);
        uint64_t seed = short_hashes[i].seed;
        assert_int_equal(hash(GM_XXHASH32, bytes, size, seed).low, short_hashes[i].xxhash32);
        assert_int_equal(hash(GM_XXHASH64, bytes, size, seed).low, short_hashes[i].xxhash64);
        assert_int_equal(hash(GM_MURMUR3_32, bytes, size, seed).low, short_hashes[i].murmur3_32);
    }
}

static void gives_known_long_values(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(long_hashes); i++) {
        uint8_t bytes[136];
        size_t size = long_hashes[i].width * long_hashes[i].count;
        for (size_t k = 0; k < long_hashes[i].count; k++)
            memcpy(bytes + k * long_hashes[i].width, &long_hashes[i].values[k], 8);
        gm_digest x86 = hash(GM_MURMUR3_X86_128, bytes, size, long_hashes[i].seed);
        gm_digest x64 = hash(GM_MURMUR3_X64_128, bytes, size, long_hashes[i].seed);
        assert_memory_equal(&x86, long_hashes[i].x86, sizeof x86);
        assert_memory_equal(&x64, long_hashes[i].x64, sizeof x64);
    }
}

static void agrees_with_the_xxhash_library(void **state) {
    (void)state;
    uint8_t bytes[128];
    for (size_t size = 0; size <= sizeof bytes; size++) {
        uint64_t seed = random_word();
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)random_word();
        assert_int_equal(hash(GM_XXHASH32, bytes, size, seed).low,
                         XXH32(bytes, size, (uint32_t)seed));
        assert_int_equal(hash(GM_XXHASH64, bytes, size, seed).low, XXH64(bytes, size, seed));
    }
}

/* SMHasher's check, which covers every length of a last block: hash the hashes of 0, 0 1, 0 1 2 ...
 */
static void passes_murmur3_verification(void **state) {
    (void)state;
    static const uint32_t expected[] = {[GM_MURMUR3_32] = 0xB0F57EE3, 0xB3ECE62A, 0x6384BA69};
    uint8_t bytes[256], hashes[256 * 16];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    const uint8_t *copy = upload(bytes, sizeof bytes);
    for (gm_hasher hasher = GM_MURMUR3_32; hasher < GM_HASHERS; hasher++) {
        size_t width = gm_hash_bits(hasher) / 8;
        for (size_t i = 0; i < 256; i++)
            memcpy(hashes + i * width,
                   hash_all(hasher, &(gm_message){.bytes = copy, .size = i}, 1, 256 - i), width);
        gm_message all = {.bytes = upload(hashes, 256 * width), .size = 256 * width};
        assert_int_equal((uint32_t)hash_all(hasher, &all, 1, 0)->low, expected[hasher]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(gives_known_short_values),
        ENGINE_TEST(gives_known_long_values),
        ENGINE_TEST(agrees_with_the_xxhash_library),
        ENGINE_TEST(passes_murmur3_verification),
    };
    return cmocka_run_group_tests_name("hash", tests, NULL, NULL);
}

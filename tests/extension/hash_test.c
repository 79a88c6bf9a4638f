/* How gpumap_hash takes its input and gives its result. tests/engine checks the hashes at length.
 */
#include <xxhash.h>

#include "support.h"

TEST(xxhash_matches_the_library) {
    char bytes[100];
    for (int size = 0; size < (int)sizeof bytes; size++) {
        uint32_t seed = below(1ULL << 32);
        uint64_t wide_seed = below(UINT64_MAX);
        gives(
            text("%u|%lld", XXH32(bytes, size, seed), XXH64(bytes, size, wide_seed)),
            "SELECT gpumap_hash('xxhash32', t, %u), gpumap_hash('xxhash64', CAST(t AS BLOB), %lld)"
            " FROM (SELECT '%.*s' AS t)",
            seed, wide_seed, size, size ? bytes : "");
        bytes[size] = (char)('a' + below(26));
    }
}

TEST(murmur_results_have_their_documented_form) {
    static const uint32_t x86[] = {3399017053, 732469929, 732469929, 732469929};
    static const uint64_t x64[] = {2248879576374326886U, 18006515275339376488U};
    gives("3160117731|2624043101",
          "SELECT gpumap_hash('murmur3_32', x'2a000000'), gpumap_hash('MURMUR3_32', 0, 42)");
    sqlite3_stmt *both = prepare("SELECT gpumap_hash('murmur3_x86_128', x'2a000000', 42) = ?, "
                                 "gpumap_hash('murmur3_x64_128', x'2a000000', 42) = ?");
    sqlite3_bind_blob(both, 1, x86, sizeof x86, NULL);
    sqlite3_bind_blob(both, 2, x64, sizeof x64, NULL);
    assert_int_equal(sqlite3_step(both), SQLITE_ROW);
    assert_true(sqlite3_column_int(both, 0) && sqlite3_column_int(both, 1));
    sqlite3_finalize(both);
}

TEST(values_are_hashed_as_their_bytes) {
    static const char *const encodings[] = {"UTF-8", "UTF-16be"};
    static const struct {
        const char *value, *bytes;
    } cases[] = {
        {"-2", "x'feffffffffffffff'"},
        {"1.0", "x'000000000000f03f'"},
        {"'é'", "x'c3a9'"},
        {"char(97, 0, 98)", "x'610062'"},
        {"''", "x''"},
    };
    EACH (encoding, encodings) {
        start_afresh();
        run("PRAGMA encoding = %Q", *encoding);
        EACH (c, cases)
            agree(text("SELECT gpumap_hash('xxhash64', %s)", c->value),
                  text("SELECT gpumap_hash('xxhash64', %s, 0)", c->bytes));
    }
    gives("NULL", "SELECT gpumap_hash('xxhash32', NULL)");
    run("CREATE TABLE t(k); CREATE INDEX by_hash ON t(gpumap_hash('xxhash32', k))");
}

TEST(bad_arguments) {
    refuses("md5", "SELECT gpumap_hash('md5', 1)");
    refuses("murmur3_32", "SELECT gpumap_hash(NULL, 1)");
    refuses("seed", "SELECT gpumap_hash('xxhash32', 1, 'one')");
}

SUITE(CASE(xxhash_matches_the_library), CASE(murmur_results_have_their_documented_form),
      CASE(values_are_hashed_as_their_bytes), CASE(bad_arguments))

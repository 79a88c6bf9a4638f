/* gpumap_hash. */
#include "db/settings.h"
#include "functions.h"

void hash_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    int hasher = choose(c, "hash", (const char *)sqlite3_value_text(argv[0]), hash_names);
    gm_value value = value_from(c, argv[1]);
    int64_t seed = 0;
    if (argc == 3 && !gm_integral(value_from(c, argv[2]), &seed))
        fail(c, "the seed must be an integer");
    if (hasher > GM_XXHASH64 && (seed < INT32_MIN || seed > UINT32_MAX))
        fail(c, "the seed of %s must fit in 32 bits", hash_names[hasher]);
    if (ok(c) && value.kind != GM_NULL) {
        gm_message message = gm_has_bytes(value.kind) ? (gm_message){value.bytes, 0, value.size}
                                                      : (gm_message){NULL, value.word, 8};
        gm_digest digest = gm_hash(hasher, message, seed);
        if (gm_hash_bits(hasher) == 128)
            sqlite3_result_blob(context, &digest, sizeof digest, SQLITE_TRANSIENT);
        else
            sqlite3_result_int64(context, (int64_t)digest.low);
    }
    call_end_function(c, context);
}

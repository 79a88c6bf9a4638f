/* Batches: the input as JSON, as a BLOB, as an array, and as damage to what gpumap made. */
#include <string.h>

#include "fuzz_support.h"

/* Returns the first column of the first row, or -1 after an error of gpumap's. */
static int ask(const char *sql, const void *bytes, size_t size) {
    sqlite3_stmt *statement;
    require(!sqlite3_prepare_v2(db, sql, -1, &statement, NULL), sql);
    sqlite3_bind_blob(statement, 1, size ? bytes : "", (int)size, NULL);
    int answer = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int(statement, 0) : -1;
    require(!sqlite3_finalize(statement) || !strncmp(sqlite3_errmsg(db), "gpumap:", 7), sql);
    return answer;
}

#define KEYS_OF(batch) "SELECT count(quote(key)) FROM gpumap_find('m', " batch ")"
#define JSON "'[' || CAST(?1 AS TEXT) || ']'"

static void damage_batch(const char *making, const uint8_t *data, size_t size) {
    sqlite3_stmt *statement;
    require(!sqlite3_prepare_v2(db, making, -1, &statement, NULL) &&
                sqlite3_step(statement) == SQLITE_ROW,
            making);
    int length = sqlite3_column_bytes(statement, 0);
    uint8_t *batch = memcpy(sqlite3_malloc(length), sqlite3_column_blob(statement, 0), length);
    sqlite3_finalize(statement);
    flip(batch, length, data, size);
    ask(KEYS_OF("?1"), batch, length - (size % 4 == 3 ? data[0] % length : 0));
    sqlite3_free(batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!db)
        make_file("DELETE");
    if (ask(KEYS_OF(JSON), data, size) >= 0)
        require(ask("SELECT CASE WHEN json_valid(" JSON ") THEN"
                    " (SELECT group_concat(quote(key)) FROM gpumap_find('m', " JSON ")) IS"
                    " (SELECT group_concat(quote(value)) FROM json_each(" JSON ")) END IS NOT 0",
                    data, size) == 1,
                "the values of json_each");
    ask(KEYS_OF("?1"), data, size);
    ask(KEYS_OF("gpumap_array(?1, 'float64')"), data, size);
    ask(KEYS_OF("gpumap_array(?1, 'text', unicode(CAST(?1 AS TEXT)))"), data, size);
    damage_batch("SELECT gpumap_keys(k, rowid) FROM t WHERE rowid < 6", data, size);
    damage_batch("SELECT gpumap_keys(rowid) FROM t WHERE rowid < 4", data, size);
    damage_batch("SELECT gpumap_array(x'61626364', 'text', 2)", data, size);
    return 0;
}

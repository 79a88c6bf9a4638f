/* The journal reader, on the damaged journal of an open transaction. It has several headers. */
#include "fuzz_support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!db) {
        make_file("DELETE");
        run("PRAGMA synchronous = NORMAL; BEGIN; UPDATE log SET w = 1 WHERE rowid < 40");
        sqlite3_db_cacheflush(db);
        run("UPDATE log SET w = 2");
    }
    flip_in_file("fuzz.db-journal", 0, data, size);
    read_tables();
    flip_in_file("fuzz.db-journal", 0, data, size);
    return 0;
}

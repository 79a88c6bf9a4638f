/* The b-tree walk and the decoder together, on a file damaged anywhere but in its schema. */
#include "fuzz_support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!db) {
        make_file("DELETE");
        run("DROP TABLE log; VACUUM");
    }
    flip_in_file("fuzz.db", PAGE_BYTES, data, size);
    reconnect();
    read_tables();
    flip_in_file("fuzz.db", PAGE_BYTES, data, size);
    return 0;
}

/* The WAL reader, on a damaged log and index. Half of the input goes to each. */
#include "fuzz_support.h"

/* The header, and the page numbers of the first frames. */
enum { INDEX_BYTES = 320 };

static void damage(const uint8_t *data, size_t size) {
    sqlite3_file *file;
    volatile void *index;
    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    require(!file->pMethods->xShmMap(file, 0, 32768, false, &index), "mapping the index");
    flip((uint8_t *)index, INDEX_BYTES, data, size / 2);
    flip_in_file("fuzz.db-wal", 0, data + size / 2, size - size / 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!db) {
        make_file("WAL");
        run("PRAGMA wal_checkpoint(TRUNCATE); UPDATE t SET w = 1 WHERE rowid % 2;"
            "UPDATE clustered SET k = 0 WHERE k < 9; SELECT * FROM m, c LIMIT 1");
    }
    run("BEGIN; SELECT gpumap_count('m', 't', 'k')");
    damage(data, size);
    read_tables();
    damage(data, size);
    run("COMMIT; PRAGMA shrink_memory");
    return 0;
}

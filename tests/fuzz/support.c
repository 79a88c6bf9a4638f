/* A database for the fuzzers, and ways to damage it. */
#include "fuzz_support.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int sqlite3_gpumap_init(sqlite3 *connection, char **error, const sqlite3_api_routines *api);

sqlite3 *db;

void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", what, sqlite3_errmsg(db));
    abort();
}

void run(const char *sql) {
    require(!sqlite3_exec(db, sql, NULL, NULL, NULL), sql);
}

void reconnect(void) {
    sqlite3_auto_extension((void (*)(void))sqlite3_gpumap_init);
    require(!sqlite3_close(db) && !sqlite3_open("fuzz.db", &db), "connecting");
    run("SELECT gpumap_config('memory_limit', 100000000); PRAGMA synchronous = OFF");
}

void make_file(const char *journal_mode) {
    unlink("fuzz.db");
    reconnect();
    char *pragmas = sqlite3_mprintf("PRAGMA page_size = %d; PRAGMA journal_mode = %s", PAGE_BYTES,
                                    journal_mode);
    run(pragmas);
    sqlite3_free(pragmas);
    run("CREATE TABLE t(v, k); CREATE TABLE clustered(v PRIMARY KEY, k) WITHOUT ROWID;"
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 120)"
        "INSERT INTO t SELECT printf('%0*d', iif(i % 50, 9, 2500), i),"
        "  CASE i % 4 WHEN 0 THEN i / 8.0 WHEN 1 THEN hex(i * 999) ELSE 1 << i / 2 END FROM n;"
        "INSERT INTO clustered SELECT * FROM t; ALTER TABLE t ADD w DEFAULT 5;"
        "CREATE TABLE log AS SELECT * FROM t;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, w, content=t);"
        "CREATE VIRTUAL TABLE c USING gpumap(k, content=clustered)");
}

void read_tables(void) {
    static const char *const calls[] = {
        "SELECT gpumap_unload('m'), gpumap_unload('c')",
        "SELECT * FROM gpumap_find('m', 'clustered', 'k')",
        "SELECT * FROM gpumap_anti('c', 't', 'v')",
        "SELECT * FROM gpumap_running('m', 'w', 'max')",
    };
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        int code = sqlite3_exec(db, calls[i], NULL, NULL, NULL);
        require(!code || code == SQLITE_CORRUPT, calls[i]);
    }
}

void flip(uint8_t *bytes, size_t length, const uint8_t *data, size_t size) {
    for (; size >= 4; data += 4, size -= 4)
        bytes[(data[0] | data[1] << 8 | data[2] << 16) % length] ^= data[3];
}

void flip_in_file(const char *path, size_t spared, const uint8_t *data, size_t size) {
    int file = open(path, O_RDWR);
    size_t length = lseek(file, 0, SEEK_END);
    uint8_t *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(bytes != MAP_FAILED, path);
    flip(bytes + spared, length - spared, data, size);
    munmap(bytes, length);
    close(file);
}

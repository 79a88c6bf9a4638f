/* Stands for a library with its own SQLite inside. It calls its own functions through the loader,
 * as one does that was built with default options, and locks a file as SQLite would. */
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static int file;

__attribute__((weak)) sqlite3_vfs *sqlite3_vfs_find(const char *name) {
    printf("its own finds %s\n", name);
    return NULL;
}

__attribute__((weak)) int sqlite3_open(const char *name, sqlite3 **db) {
    sqlite3_vfs_find("unix");
    file = open(name, O_RDONLY);
    *db = (sqlite3 *)&file;
    return SQLITE_OK;
}

__attribute__((weak)) int sqlite3_step(sqlite3_stmt *s) {
    const struct flock lock = {.l_type = F_RDLCK, .l_start = 1 << 30, .l_len = 1};
    printf("its own steps %s: %d\n", s ? "its statement" : "nothing", fcntl(file, F_SETLK, &lock));
    return SQLITE_DONE;
}

void use_own_sqlite(void) {
    sqlite3 *db;
    sqlite3_open("shop.db", &db);
    printf("step: %d\n", sqlite3_step((sqlite3_stmt *)&db));
    close(file);
}

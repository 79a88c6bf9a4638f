/* A program that loads libraries by name, as an interpreter does. It uses each of its arguments in
 * turn: `system` for the system's SQLite, and `own` for a library with its own. */
#include <dlfcn.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

void use_own_sqlite(void);

static void *load(const char *name) {
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        exit(!!puts(dlerror()));
    return library;
}

static void use_system_sqlite(void *library) {
    sqlite3 *db;
    sqlite3_stmt *s;
    CALL(library, sqlite3_open)("shop.db", &db);
    CALL(library, sqlite3_prepare_v2)
    (db, "SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM users)", -1, &s, NULL);
    while (CALL(library, sqlite3_step)(s) == SQLITE_ROW)
        printf("%d\n", CALL(library, sqlite3_column_int)(s, 0));
    CALL(library, sqlite3_finalize)(s);
    printf("close: %d\n", CALL(library, sqlite3_close)(db));
}

/* Only the program's own RUNPATH leads to the second. */
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (!strcmp(argv[i], "own"))
            CALL(load("own_sqlite.so"), use_own_sqlite)();
        else
            use_system_sqlite(load("libsqlite3.so.0"));
    return EXIT_SUCCESS;
}

/* A user's program with gpumap linked in: embed DATABASE SQL */
#include <gpumap.h>
#include <stdio.h>

static int print_row(void *unused, int count, char **values, char **names) {
    (void)unused;
    (void)names;
    for (int i = 0; i < count; i++)
        printf("%s%c", values[i], i + 1 < count ? '|' : '\n');
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    sqlite3_auto_extension((void (*)(void))sqlite3_gpumap_init);
    sqlite3 *db;
    int failed = sqlite3_open(argv[1], &db) || sqlite3_exec(db, argv[2], print_row, NULL, NULL);
    if (failed)
        fprintf(stderr, "%s\n", sqlite3_errmsg(db));
    return sqlite3_close(db) || failed;
}

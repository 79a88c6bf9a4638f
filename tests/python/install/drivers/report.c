/* The job that test_drivers.py gives each driver. */
#include <sqlite3.h>
#include <stdio.h>

int main(int argc, char **argv) {
    sqlite3 *db;
    sqlite3_stmt *report;
    if (argc != 3 || sqlite3_open("shop.db", &db) ||
        sqlite3_prepare_v2(db, argv[1], -1, &report, NULL))
        return 1;
    for (int least = 10; least <= 500; least *= 50) {
        sqlite3_bind_int(report, 1, least);
        while (sqlite3_step(report) == SQLITE_ROW)
            printf("%s %d\n", sqlite3_column_text(report, 0), sqlite3_column_int(report, 1));
        sqlite3_reset(report);
    }
    sqlite3_finalize(report);
    sqlite3_exec(db, argv[2], NULL, NULL, NULL);
    printf("%d\n", sqlite3_changes(db));
    return sqlite3_close(db);
}

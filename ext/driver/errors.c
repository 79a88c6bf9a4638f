/* A program reads its last call's error from the connection, where gpumap's own statements leave
 * theirs too. Only a statement can put one back. */
#include "pair.h"

#define SAVED_ERROR "gpumap saved error" /* the type of a pointer */

saved_error save_error(sqlite3 *db) {
    return (saved_error){sqlite3_extended_errcode(db), sqlite3_mprintf("%s", sqlite3_errmsg(db))};
}

void set_error_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    const saved_error *error = sqlite3_value_pointer(argv[0], SAVED_ERROR);
    if (error && error->message)
        sqlite3_result_error(context, error->message, -1);
    if (error)
        sqlite3_result_error_code(context, error->code);
}

int set_error(sqlite3 *db, saved_error error) {
    enum { PRIMARY_CODE = 0xFF };
    sqlite3_stmt *failing = NULL;
    int code = SQLITE_OK;
    if (sqlite3_prepare_v2(db, "SELECT gpumap_fail(?)" SQL_MARK, -1, &failing, NULL) == SQLITE_OK) {
        sqlite3_bind_pointer(failing, 1, &error, SAVED_ERROR, NULL);
        code = sqlite3_step(failing);
        sqlite3_finalize(failing);
    }
    sqlite3_free(error.message);
    return code == error.code ? code : error.code & PRIMARY_CODE;
}

void clear_error(sqlite3 *db) {
    sqlite3_prepare_v2(db, "", 0, &(sqlite3_stmt *){0}, NULL);
}

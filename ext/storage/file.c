/* Asks SQLite about a database's file. */
#include "pager.h"

unsigned data_version(sqlite3 *db, const char *schema) {
    unsigned version = 0;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_DATA_VERSION, &version);
    return version;
}

bool is_deserialized(sqlite3 *db, const char *schema) {
    sqlite3_vfs *vfs = NULL;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
    return vfs && !strcmp(vfs->zName, "memdb");
}

/* A shared cache is counted in part by one status, and whole by the other. */
bool shares_cache(sqlite3 *db) {
    int whole = 0, part = 0, highest;
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_USED, &whole, &highest, 0);
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_USED_SHARED, &part, &highest, 0);
    return whole != part;
}

/* sqlite3_deserialize starts the version afresh, and a shared cache shows others' open writes. */
bool data_version_is_trusted(sqlite3 *db, const char *schema) {
    return !is_deserialized(db, schema) && !shares_cache(db);
}

static bool is_plain_name(const char *name) {
    return name &&
           (!strcmp(name, "unix") || !strcmp(name, "unix-excl") || !strcmp(name, "unix-none"));
}

/* A shim may add itself to the file's name, or have a name of its own, or take the name "unix". All
 * of SQLite's own VFSs for Unix open files with the same function. */
bool is_plain_file(sqlite3 *db, const char *schema) {
    char *name = NULL;
    sqlite3_vfs *vfs = NULL, *sibling = sqlite3_vfs_find("unix-dotfile");
    sqlite3_file_control(db, schema, SQLITE_FCNTL_VFSNAME, &name);
    sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
    bool plain = is_plain_name(name) && vfs && is_plain_name(vfs->zName) && sibling &&
                 vfs->xOpen == sibling->xOpen;
    sqlite3_free(name);
    return plain;
}

/* SQLite's handle is for the WAL if there is one, and otherwise for the journal. */
log_kind log_kind_of(sqlite3_file *log) {
    enum { WAL_MAGIC = 0x377F0682, JOURNAL_PAGE_SIZE = 24 };
    static const uint8_t zeros[28];
    uint8_t header[sizeof zeros];
    if (!log || !log->pMethods)
        return EMPTY_LOG;
    /* What is past the end reads as zeros. */
    int code = log->pMethods->xRead(log, memset(header, 0, sizeof header), sizeof header, 0);
    if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ)
        return UNKNOWN_LOG;
    if ((gm_be32(header) & ~1U) == WAL_MAGIC)
        return WAL_LOG;
    return !memcmp(header, zeros, sizeof zeros)  ? EMPTY_LOG
           : gm_be32(header + JOURNAL_PAGE_SIZE) ? JOURNAL_LOG
                                                 : UNKNOWN_LOG;
}

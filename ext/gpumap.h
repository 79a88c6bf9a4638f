/* gpumap for programs that link it in, as libgpumap.a, instead of loading it:
 *
 *     sqlite3_auto_extension((void (*)(void))sqlite3_gpumap_init);
 *
 * gives gpumap to every connection opened afterwards. */
#ifndef GPUMAP_H
#define GPUMAP_H

#include <sqlite3.h>

#define GPUMAP_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

/* The extension's entry point. It is for SQLite to call, as only SQLite can supply api. */
__attribute__((visibility("default"))) int sqlite3_gpumap_init(sqlite3 *db, char **error,
                                                               const sqlite3_api_routines *api);

/* As sqlite3_prepare_v2, but the statement may be rewritten so that gpumap does its work. Its
 * parameters and columns are those of the text as given; sqlite3_sql shows the rewritten text. On a
 * connection that has not loaded gpumap, nothing is rewritten. */
__attribute__((visibility("default"))) int gpumap_prepare(sqlite3 *db, const char *sql, int bytes,
                                                          sqlite3_stmt **statement,
                                                          const char **tail);

/* As sqlite3_step, for a statement that gpumap_prepare made of `sql`. If a change to the schema has
 * put it out of date, it is finalized, and replaced by one that has its bindings. sqlite3_step
 * would fail instead, with an error that ends "rewrite the statement again". */
__attribute__((visibility("default"))) int gpumap_step(sqlite3_stmt **statement, const char *sql);

#ifdef __cplusplus
}
#endif

#endif

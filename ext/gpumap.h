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

/* As sqlite3_prepare_v2, but the statement may be rewritten so that gpumap answers its IN, EXISTS,
 * joins and EXCEPT. Its parameters and columns are those of the text as given; sqlite3_sql shows
 * the rewritten text. On a connection that has not loaded gpumap, nothing is rewritten. */
__attribute__((visibility("default"))) int gpumap_prepare(sqlite3 *db, const char *sql, int bytes,
                                                          sqlite3_stmt **statement,
                                                          const char **tail);

#ifdef __cplusplus
}
#endif

#endif

/* gpumap_config, and the environment variables that give its defaults. */
#ifndef GPUMAP_SETTINGS_H
#define GPUMAP_SETTINGS_H

#include "call.h"

/* In the order of device_choice and of gm_hasher, and ended by NULL. */
extern const char *const device_names[], *const hash_names[];

/* Takes 2000000, and 2e6 or 2000000.0 too. */
bool parse_count(const char *text, int64_t least, int64_t most, int64_t *count);

bool settings_from_environment(call *c);

/* Gives SQLite the setting that argv[0] names, after setting it to any argv[1]. It asks
 * `cache_limit` for the limit that is in force. */
void configure(call *c, sqlite3_context *context, int argc, sqlite3_value **argv,
               uint64_t (*cache_limit)(gm_device));

/* That setting is the process's. It is negative for the default. */
int64_t configured_cache_limit(void);
void forget_cache_limit(void);

#endif

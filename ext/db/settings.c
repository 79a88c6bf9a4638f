/* See settings.h. */
#include "settings.h"

#include <errno.h>

#include "gpu/core/value.h"

const char *const device_names[] = {"cpu", "gpu", "auto", NULL};
const char *const hash_names[] = {"xxhash64",        "xxhash32",        "murmur3_32",
                                  "murmur3_x86_128", "murmur3_x64_128", NULL};

typedef enum setting {
    DEVICE,
    THREADS,
    MEMORY_LIMIT,
    GPU_MEMORY_LIMIT,
    REWRITE,
    CACHE_LIMIT,
    SETTINGS
} setting;

static const char *const names[] = {
    "device", "threads", "memory_limit", "gpu_memory_limit", "rewrite", "cache_limit", NULL};
static const char *const variables[] = {"GPUMAP_DEVICE",       "GPUMAP_THREADS",
                                        "GPUMAP_MEMORY_LIMIT", "GPUMAP_GPU_MEMORY_LIMIT",
                                        "GPUMAP_REWRITE",      "GPUMAP_CACHE_LIMIT"};
static const char *const rewrite_names[] = {"auto", "never", "always", NULL};

enum { MAX_THREADS = 1024 };

/* The process's cache_limit, as the environment and as gpumap_config have it. Both are atomic. */
enum { AUTO_LIMIT = -1, NO_LIMIT_GIVEN = -2 };
static int64_t limit_in_environment = AUTO_LIMIT, limit_given = NO_LIMIT_GIVEN;

int64_t configured_cache_limit(void) {
    int64_t given = __atomic_load_n(&limit_given, __ATOMIC_RELAXED);
    return given != NO_LIMIT_GIVEN ? given
                                   : __atomic_load_n(&limit_in_environment, __ATOMIC_RELAXED);
}

void forget_cache_limit(void) {
    __atomic_store_n(&limit_in_environment, AUTO_LIMIT, __ATOMIC_RELAXED);
    __atomic_store_n(&limit_given, NO_LIMIT_GIVEN, __ATOMIC_RELAXED);
}

bool parse_count(const char *text, int64_t least, int64_t most, int64_t *count) {
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    if (end > text && *end) {
        gm_value real = {.real = strtod(text, &end), .kind = GM_REAL};
        if (!gm_integral(real, count))
            return false;
    }
    return end > text && !*end && !errno && *count >= least && *count <= most;
}

static gm_device device_limited_by(setting which) {
    return which == GPU_MEMORY_LIMIT ? GM_GPU : GM_CPU;
}

static void set(call *c, setting which, const char *name, const char *text) {
    int64_t count;
    if (which == DEVICE) {
        int device = choose(c, name, text, device_names);
        c->connection->device = device < 0 ? c->connection->device : (device_choice)device;
    } else if (which == REWRITE) {
        int choice = choose(c, name, text, rewrite_names);
        c->connection->rewrite = choice < 0 ? c->connection->rewrite : (rewrite_choice)choice;
    } else if (which == THREADS) {
        if (text && parse_count(text, 1, MAX_THREADS, &count))
            c->connection->caller.threads = (int)count;
        else
            fail(c, "%s must be a whole number from 1 to %d, not %Q", name, MAX_THREADS, text);
    } else if (which == CACHE_LIMIT) {
        count = AUTO_LIMIT;
        if (text && (!sqlite3_stricmp(text, "auto") || parse_count(text, 0, INT64_MAX, &count)))
            __atomic_store_n(name == names[which] ? &limit_given : &limit_in_environment, count,
                             __ATOMIC_RELAXED);
        else
            fail(c, "%s must be a whole number of bytes, or auto, not %Q", name, text);
    } else if (text && parse_count(text, 0, INT64_MAX, &count)) {
        c->connection->caller.budgets[device_limited_by(which)].limit = count;
    } else {
        fail(c, "%s must be a whole number of bytes, or 0 for what is free, not %Q", name, text);
    }
}

bool settings_from_environment(call *c) {
    for (setting which = 0; which < SETTINGS; which++) {
        const char *text = getenv(variables[which]);
        if (text && *text)
            set(c, which, variables[which], text);
    }
    return ok(c);
}

void configure(call *c, sqlite3_context *context, int argc, sqlite3_value **argv,
               uint64_t (*cache_limit)(gm_device)) {
    int which = choose(c, "setting", (const char *)sqlite3_value_text(argv[0]), names);
    if (which >= 0 && argc == 2)
        set(c, which, names[which], (const char *)sqlite3_value_text(argv[1]));
    if (!ok(c))
        return;
    const gm_caller *caller = &c->connection->caller;
    gm_device device = device_limited_by(which);
    uint64_t limit = caller->budgets[device].limit;
    if (which == DEVICE)
        sqlite3_result_text(context, device_names[c->connection->device], -1, SQLITE_STATIC);
    else if (which == REWRITE)
        sqlite3_result_text(context, rewrite_names[c->connection->rewrite], -1, SQLITE_STATIC);
    else if (which == THREADS)
        sqlite3_result_int(context, caller->threads);
    else if (which == CACHE_LIMIT)
        sqlite3_result_int64(context, (int64_t)cache_limit(GM_CPU));
    else
        sqlite3_result_int64(context, (int64_t)(limit ? limit : gm_free_bytes(device)));
}

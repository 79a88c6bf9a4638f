/* What the command tells the library that it preloads, through the environment. */
#ifndef GPUMAP_COMMAND_H
#define GPUMAP_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

/* It is set from the command's start until the sqlite3 shell's. */
#define SHELL_VARIABLE "GPUMAP_SHELL_IS_STARTING"

/* A file that holds the `accounts` of gpumap_driver.h, for --report and --verify. */
#define ACCOUNTS_VARIABLE "GPUMAP_ACCOUNTS"

/* How the name of the system's library starts. */
#define SYSTEM_LIBRARY "libsqlite3.so"

/* The line for a program that the command cannot reach. It takes the program's name. */
#define HAS_OWN_SQLITE                                                                             \
    "gpumap: %s has its own SQLite inside, so it runs without gpumap. It can still load gpumap "   \
    "as an extension, and use gpumap_rewrite or gpumap_query.\n"

/* Whether the first so many bytes of a file have some text. False if it cannot be read. */
bool file_has_text(const char *path, const char *text, size_t most_bytes);

/* A program or a library names those that it needs near its start. */
static inline bool needs_system_library(const char *path) {
    return file_has_text(path, SYSTEM_LIBRARY, 1 << 20);
}

#endif

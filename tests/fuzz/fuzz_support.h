/* What the libFuzzer targets share. Each works on fuzz.db in the current folder. */
#ifndef TESTS_FUZZ_SUPPORT_H
#define TESTS_FUZZ_SUPPORT_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { PAGE_BYTES = 1024 };

extern sqlite3 *db;

void require(bool holds, const char *what);
void run(const char *sql);
void reconnect(void);

/* Connects to a new file with the tables t, clustered and log, and maps m and c over two of them.
 */
void make_file(const char *journal_mode);

/* Reads both tables afresh in several ways. Each must succeed, or report damage. */
void read_tables(void);

/* Takes each four bytes of input as a place in `bytes` and bits to flip. Twice is no change. */
void flip(uint8_t *bytes, size_t length, const uint8_t *data, size_t size);
void flip_in_file(const char *path, size_t spared, const uint8_t *data, size_t size);

#endif

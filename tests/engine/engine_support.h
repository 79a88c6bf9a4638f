/* What the engine's suites share. They run on the device that GPUMAP_DEVICE names. */
#ifndef TESTS_ENGINE_SUPPORT_H
#define TESTS_ENGINE_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "backend.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Each test gets these afresh, and must end with no fault and nothing else allocated. */
extern gm_engine *engine, *host;
extern gm_heap there, here;
extern gm_scratch scratch;

int open_engine(void **state);
int close_engine(void **state);
#define ENGINE_TEST(test) cmocka_unit_test_setup_teardown(test, open_engine, close_engine)

uint64_t random_word(void);
void *upload(const void *data, uint64_t bytes);
void *download(const void *data, uint64_t bytes);
uint64_t *host_words(uint64_t count);

/* Host words as a device array of either width, and back. */
gm_array upload_words(const uint64_t *words, uint64_t count, bool wide);
uint64_t *download_words(gm_array array, uint64_t count);

void free_all(void);

#endif

/* What the engine's suites share. They run on the device that GPUMAP_DEVICE names. */
#ifndef TESTS_ENGINE_SUPPORT_H
#define TESTS_ENGINE_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "gpu/backend.h"
#include "gpu/core/scalar.h"
#include "gpu/map.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define INTEGER(number)                                                                            \
    { .integer = (number), .kind = GM_INTEGER }
#define TEXT(string)                                                                               \
    { .bytes = (const uint8_t *)(string), .size = sizeof(string) - 1, .kind = GM_TEXT }

/* Each test gets these afresh, and must end with no failure and nothing else allocated. */
extern gm_caller caller;
extern gm_call call;
extern const gm_queue *queue, *host; /* the call's: on the device under test, and on the CPU */
extern gm_heap there, here;
extern gm_scratch scratch;

int set_up(void **state);
int tear_down(void **state);
#define ENGINE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

/* The call's message is not cleared when it begins. */
#define assert_ok() assert_string_equal(gm_ok(&call) ? "" : call.message, "")

/* Ends the call, whether or not it has failed, and begins another. */
void next_call(void);

uint64_t random_word(void);

/* From now until the test ends, half of the choices by cost are made at random. */
void overrule_choices(void);

/* Or likewise, these choices by cost are made so. The rest are left alone. */
void force_choice(const char *name, uint64_t value);

void *upload(const void *data, uint64_t bytes);
void *download(const void *data, uint64_t bytes);
uint64_t *host_words(uint64_t count);

/* Host words as a device array of either width, and back. */
gm_array upload_words(const uint64_t *words, uint64_t count, bool wide);
uint64_t *download_words(gm_array array, uint64_t count);

/* A column in `here`, whose rowids are 0, 10, 20 ... */
gm_column column_of(const gm_value *values, uint64_t count);

/* Such a column on the device under test, as GM_LOAD leaves it. The test must free it. */
gm_rowset loaded(const gm_column *column);

/* The same, in a few pieces, as a resident column is loaded. */
gm_rowset encoded(const gm_column *column);

/* All of a column on that device, in `here`. */
gm_column gathered(const gm_column *column);

void assert_same_value(gm_value got, gm_value expected);

/* A map of some values on the device under test, which the test must release. */
gm_map *map_of(const gm_value *values, uint64_t count);
enum { MAP_SEED = 7 }; /* the first that it tries */

void free_all(void);

#endif

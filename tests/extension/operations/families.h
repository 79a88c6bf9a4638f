/* Families of values at the edges of what operations do. */
#ifndef TESTS_OPERATIONS_FAMILIES_H
#define TESTS_OPERATIONS_FAMILIES_H

#include "../support.h"

/* It gives an SQL literal, which is seldom the same twice. */
typedef const char *family(void);

/* Each of these gives one type, so a tile of rows takes the loop that is for that type alone. */
family integers, counts, unix_times, reals, numerals, words, patterns, times, blobs;

family anything; /* any of those, or NULL */

/* These are what applications mostly have, and no operation that takes them should need SQLite. */
family usual_integers, usual_counts, usual_unix_times, usual_reals, usual_words, usual_patterns,
    usual_times;

#endif

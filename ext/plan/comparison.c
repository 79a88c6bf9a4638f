/* Works out how a membership's keys compare (https://www.sqlite.org/datatype3.html). */
#include "membership.h"

/* Whether IN would make integers into reals, which it does or not according to its plan. */
static bool rounds_integers(affinity a, affinity b) {
    return (a == AFFINITY_REAL && b == AFFINITY_NONE) || (b == AFFINITY_REAL && a == AFFINITY_NONE);
}

/* A set operator converts nothing, and takes the collation of its left arm's column. */
bool compare_key(call *c, analysis *a, const membership *m, key_pair key, comparison *out) {
    const int collation = m->kind == BY_SET   ? collation_of(c, a, key.outer)
                          : key.inner_is_left ? collation_between(c, a, key.inner, key.outer)
                                              : collation_between(c, a, key.outer, key.inner);
    if (collation < 0 ||
        (m->kind == BY_IN && rounds_integers(key.outer->affinity, key.inner->affinity)))
        return false;
    *out = (comparison){.conversion =
                            m->kind == BY_SET
                                ? GM_AS_IS
                                : comparison_conversion(key.outer->affinity, key.inner->affinity),
                        .collation = collation};
    /* After a miss, older versions search again under the outer column's own collation. */
    return m->kind != BY_IN || m->width == 1 || collation == collation_of(c, a, key.outer) ||
           sqlite3_libversion_number() >= 3050000;
}

/* Whether DISTINCT may drop an inner value that the comparison tells from the one that it keeps. */
static bool distinct_may_show(const expression *inner, comparison by) {
    return (inner->collation != (int)by.collation && inner->collation != GM_BINARY &&
            inner->collation != NO_COLLATION) ||
           (by.conversion == GM_AS_TEXT && inner->affinity != AFFINITY_TEXT);
}

/* In a compound, SQLite may or may not heed DISTINCT. */
bool compare_keys(call *c, analysis *a, membership *m, comparison *out) {
    for (int k = 0; k < m->width; k++) {
        if (!compare_key(c, a, m, m->keys[k], &out[k]))
            return false;
        if (m->distinct && distinct_may_show(m->keys[k].inner, out[k])) {
            if (m->kind == BY_SET)
                return false;
            m->inner = (relation){0};
        }
    }
    return ok(c);
}

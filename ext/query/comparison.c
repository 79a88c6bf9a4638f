/* Works out how a membership's keys compare (https://www.sqlite.org/datatype3.html). */
#include "membership.h"

const char *key_list(call *c, analysis *a, const membership *m, bool inner) {
    const char *list = "";
    for (int k = 0; k < m->width; k++)
        list = analysis_format(c, a, "%s%s%s", list, k ? ", " : "",
                               inner ? m->keys[k].inner : m->keys[k].outer);
    return list;
}

static const value_type *types_of(call *c, analysis *a, const selection *side, const membership *m,
                                  bool inner) {
    const char *arm_text =
        inner && m->whole
            ? m->last_arm
            : analysis_format(c, a, "SELECT %s FROM %s", key_list(c, a, m, inner), side->from);
    return observe_types(c, a, side->scope, arm_text, m->width);
}

/* A COLLATE on the left, else one on the right, else the collation of the first that has one. */
static int collation_of(const key_pair *key, value_type outer, value_type inner) {
    bool inner_decides =
        key->outer_collates != key->inner_collates ? key->inner_collates : key->inner_is_left;
    int first = (inner_decides ? inner : outer).collation,
        second = (inner_decides ? outer : inner).collation;
    return first != NO_COLLATION ? first : second != NO_COLLATION ? second : GM_BINARY;
}

/* Whether IN would make integers into reals, which it does or not according to its plan. */
static bool rounds_integers(affinity a, affinity b) {
    return (a == AFFINITY_REAL && b == AFFINITY_NONE) || (b == AFFINITY_REAL && a == AFFINITY_NONE);
}

bool compare_keys(call *c, analysis *a, const selection *outer, membership *m, comparison *out) {
    const value_type *left = types_of(c, a, outer, m, false);
    /* A set operator converts nothing, and takes the collation of its left arm's column. */
    const value_type *right =
        m->kind == BY_SET && !m->distinct ? left : types_of(c, a, &m->inner, m, true);
    for (int k = 0; left && right && k < m->width; k++) {
        int collation = collation_of(&m->keys[k], left[k], m->kind == BY_SET ? left[k] : right[k]);
        if (collation < 0 || collation_is_replaced(c, collation) ||
            (m->kind == BY_IN && rounds_integers(left[k].affinity, right[k].affinity)))
            return false;
        /* After a miss, older versions search again under the outer column's own collation. */
        if (m->kind == BY_IN && m->width > 1 &&
            collation != (left[k].collation == NO_COLLATION ? GM_BINARY : left[k].collation) &&
            sqlite3_libversion_number() < 3050000)
            return false;
        out[k] = (comparison){.conversion =
                                  m->kind == BY_SET
                                      ? GM_AS_IS
                                      : comparison_conversion(left[k].affinity, right[k].affinity),
                              .collation = collation};
        /* DISTINCT may drop a value that this comparison tells from the one that it keeps. In a
         * compound, SQLite may or may not heed it. */
        if (m->distinct && right[k].collation != collation && right[k].collation != GM_BINARY &&
            right[k].collation != NO_COLLATION) {
            if (m->kind == BY_SET)
                return false;
            m->inner.from = NULL;
        }
    }
    return left && right && ok(c);
}

/* Which collation SQLite uses (https://www.sqlite.org/datatype3.html). See bound.h. */
#include "bound.h"

int collation_of(call *c, analysis *a, const expression *e) {
    const int collation = e->collation == NO_COLLATION ? GM_BINARY : e->collation;
    if (collation >= 0 && !(a->known_collations >> collation & 1)) {
        a->known_collations |= 1U << collation;
        a->replaced_collations |= (unsigned)collation_is_replaced(c, collation) << collation;
    }
    return collation < 0 || a->replaced_collations >> collation & 1 ? -1 : collation;
}

/* A COLLATE on the left, else one on the right, else the collation of the first column. A rowid has
 * none, but under its own affinity is only ever a number. */
int collation_between(call *c, analysis *a, const expression *left, const expression *right) {
    const expression *first =
        left->collates || (!right->collates && left->collation != NO_COLLATION) ? left : right;
    const bool may_be_rights =
        first == left && left->may_lack_collation && !left->collates &&
        !(is_numeric(left->affinity) && is_kind(meaning_of(left), NODE_NAME));
    return may_be_rights && right->collation != NO_COLLATION && right->collation != left->collation
               ? -1
               : collation_of(c, a, first);
}

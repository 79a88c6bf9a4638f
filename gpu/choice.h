/*
 * Every choice that is made by cost goes through here. Whichever way one goes, the answer must be
 * the same. So a test may overrule any of them, and reach with small tables the paths that are
 * otherwise taken only by large or skewed ones.
 *
 * What is only correct one way is no such choice, and must be tested before it:
 *
 *     if (fits_in_a_bitmap && gm_prefers("a bitmap", range < 8 * rows))
 */
#ifndef GM_CHOICE_H
#define GM_CHOICE_H

#include "core/base.h"

GM_BEGIN_C

/* Returns `by_cost`, unless a test puts any number from 0 to `most` in its place. The name says
 * what is being chosen, and is a literal. Any thread may call it, but not for each row. */
uint64_t gm_choose(const char *name, uint64_t by_cost, uint64_t most);

static inline bool gm_prefers(const char *name, bool by_cost) {
    return gm_choose(name, by_cost, 1);
}

/* A size that any from 1 up to it could stand in for, as a chunk's or a slice's. It is not 0. */
static inline uint64_t gm_choose_size(const char *name, uint64_t by_cost) {
    return gm_max(1 + gm_choose(name, by_cost - 1, by_cost - 1), 1);
}

/* Only in builds with assertions: if a test sets this, it makes each choice instead. */
extern uint64_t (*gm_overrule)(const char *name, uint64_t by_cost, uint64_t most);

GM_END_C

#endif

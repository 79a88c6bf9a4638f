/* See choice.h. */
#include "choice.h"

#ifndef NDEBUG
uint64_t (*gm_overrule)(const char *name, uint64_t by_cost, uint64_t most);
#endif

uint64_t gm_choose(const char *name, uint64_t by_cost, uint64_t most) {
#ifndef NDEBUG
    if (gm_overrule)
        return gm_overrule(name, by_cost, most);
#endif
    (void)name, (void)most;
    return by_cost;
}

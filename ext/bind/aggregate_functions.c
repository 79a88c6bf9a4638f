/* See aggregate_functions.h. */
#include "aggregate_functions.h"

static const aggregate_function functions[] = {
    {"count", GM_COUNT_OF}, {"sum", GM_SUM_OF},       {"total", GM_TOTAL_OF},
    {"avg", GM_AVERAGE_OF}, {"min", GM_MIN_OF, true}, {"max", GM_MAX_OF, true},
};

const aggregate_function *aggregate_function_named(token name) {
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (token_names(name, functions[i].name))
            return &functions[i];
    return NULL;
}

bool has_own_aggregates(call *c, analysis *a) {
    unsigned facts = 0;
    for (int i = 0; i < COUNT_OF(functions); i++)
        facts |= function_facts(c, &a->functions, functions[i].name);
    return !(facts & IS_REPLACED);
}

/* Binds each arm of the statement when it is first looked at. */
#include "rewriter.h"

typedef struct bound_arm {
    struct bound_arm *next;
    bound_block *block;
} bound_arm;

name_scope scope_at(call *c, rewriter *w, site at) {
    bound_arm *known = w->bound_arms;
    while (known && known->block->arm != at.arm)
        known = known->next;
    w->binder.analysis = &w->analysis;
    bound_block *block = known ? known->block : bind_arm(c, &w->binder, at.query, at.arm);
    if (!known && block)
        w->bound_arms = arena_copy(c, &w->analysis.syntax.memory,
                                   &(bound_arm){w->bound_arms, block}, sizeof *known);
    return (name_scope){.binder = &w->binder, .block = block, .has_aliases = true};
}

const bound_block *bound_query(call *c, rewriter *w) {
    binder b = {.is_for_execution = true, .analysis = &w->analysis};
    if (!w->bound_query)
        w->bound_query = bind_subquery(c, &b, w->analysis.syntax.body, NULL, NULL);
    return w->bound_query;
}

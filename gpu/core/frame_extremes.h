/*
 * The least or the greatest value in each frame.
 *
 * A tree has the best place under each node, so that any range takes a few comparisons for each
 * tier. Neighbouring frames overlap, so most need only the places that they add.
 */
#ifndef GM_FRAME_EXTREMES_H
#define GM_FRAME_EXTREMES_H

#include "frames.h"

enum { GM_NODE_CHILDREN = 8 };

/* The leaves are the places. The tiers above those lie end to end, up to one with no siblings. */
typedef struct gm_best_tree {
    gm_framed_values framed;
    gm_collation collation;
    bool takes_least;
    gm_array nodes;
    uint64_t *flag; /* for values that are equal and not identical: either might be SQLite's */
} gm_best_tree;

/* A tier of the tree. */
typedef struct gm_tier {
    uint64_t count;
    uint64_t first_node; /* GM_NONE for the leaves */
} gm_tier;

GM_FN gm_tier gm_tier_above(gm_tier tier) {
    const gm_tier above = {gm_ceil_div(tier.count, GM_NODE_CHILDREN),
                           tier.first_node == GM_NONE ? 0 : tier.first_node + tier.count};
    return above;
}

/* The value is NULL until another is found. */
typedef struct gm_best {
    uint64_t place;
    gm_value value;
} gm_best;

/* Of identical values it keeps the last, which is the last to leave a frame. */
GM_FN void gm_try_node(const gm_best_tree *t, gm_tier tier, uint64_t i, gm_best *best) {
    const uint64_t place = tier.first_node == GM_NONE ? i : gm_get(t->nodes, tier.first_node + i);
    const gm_value value = gm_framed_value(&t->framed, place);
    if (best->value.kind != GM_NULL) {
        if (value.kind == GM_NULL)
            return;
        const int order = gm_compare(value, best->value, t->collation);
        if (!order && !gm_are_identical(value, best->value))
            gm_atomic_set_bits(t->flag, 1);
        if (order ? (order < 0) != t->takes_least : place < best->place)
            return;
    }
    best->place = place;
    best->value = value;
}

typedef struct gm_best_of_nodes_args {
    gm_best_tree tree;
    gm_tier children;
} gm_best_of_nodes_args;

GM_FN void gm_best_of_nodes_step(const gm_best_of_nodes_args *a, uint64_t i) {
    const uint64_t end = gm_min((i + 1) * GM_NODE_CHILDREN, a->children.count);
    gm_best best = {0, gm_null()};
    for (uint64_t child = i * GM_NODE_CHILDREN; child < end; child++)
        gm_try_node(&a->tree, a->children, child, &best);
    gm_set(a->tree.nodes, gm_tier_above(a->children).first_node + i, best.place);
}

GM_FN void gm_try_places(const gm_best_tree *t, gm_places places, gm_best *best) {
    gm_tier tier = {t->framed.values.rows, GM_NONE};
    while (places.first < places.end) {
        if (places.first % GM_NODE_CHILDREN || places.end % GM_NODE_CHILDREN) {
            gm_try_node(t, tier, places.first % GM_NODE_CHILDREN ? places.first++ : --places.end,
                        best);
        } else {
            places.first /= GM_NODE_CHILDREN;
            places.end /= GM_NODE_CHILDREN;
            tier = gm_tier_above(tier);
        }
    }
}

/* The result has kinds, and the arena of the values. */
typedef struct gm_best_of_frames_args {
    gm_best_tree tree;
    gm_column to;
} gm_best_of_frames_args;

GM_FN void gm_best_of_frames_step(const gm_best_of_frames_args *a, uint64_t stretch) {
    const gm_framed_values *framed = &a->tree.framed;
    const uint64_t end = gm_stretch_end(stretch, a->to.rows);
    gm_places partition = {0, 0};
    gm_best best = {0, gm_null()};
    for (uint64_t place = stretch * GM_STRETCH, tried_to = 0; place < end; place++) {
        if (place >= partition.end)
            partition = gm_run_around(&framed->window.partitions, place);
        gm_places places = gm_frame_at(&framed->window, framed->frame, partition, place);
        if (best.value.kind != GM_NULL && best.place < places.first)
            best.value = gm_null();
        else
            places.first = gm_max(places.first, tried_to);
        gm_try_places(&a->tree, places, &best);
        tried_to = places.end;
        if (best.value.kind == GM_NULL)
            gm_put_number(&a->to, place, gm_null());
        else
            gm_copy_value(&a->to, place, &framed->values, best.place);
    }
}

#endif

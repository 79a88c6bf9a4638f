/* A side is a relation that is ready to be read: a source, and a lookup for each membership. */
#ifndef GPUMAP_SIDE_H
#define GPUMAP_SIDE_H

#include "fragment.h"
#include "named/use.h"
#include "query/query_plan.h"
#include "scan/stream.h"

#define MAY_NOT_NEED_ALL "an inner side may be costly, and SQLite may not need all of it"

typedef struct lookup {
    membership membership;
    comparison comparisons[GM_MAX_KEY_COLUMNS];
    converter converters[GM_MAX_KEY_COLUMNS]; /* for lookup_answer */
    int first_column;                         /* of its outer keys, in the source */
    const char *test; /* a condition that says the same, but for how often a join repeats a row */
    span join;        /* if it is one */

    struct side *inner; /* whose outputs are the keys; */
    use *use;           /* or a gpumap table that has them */
    map_set *set;       /* the inner side's, once it is found or built, */
    cache_entry *entry; /* and where that is kept, if anywhere */
    const gm_map *map;  /* a reference, once there is a set */
    gm_map *host_copy;  /* of a GPU's, if lookup_copy_to_host has made one */
    bool has_null;      /* among its keys */
    bool suits_bitmap;  /* a guess, on the CPU: see lookup_measure */
    bool is_costly;     /* SQLite must read its inner side, and that may take any time, */
    double most_ms;     /* of which it is given this much, unless it is an IN's */
    double read_ms;     /* that SQLite has taken over that side, if it had to read it */
    bool is_copied;     /* SQLite would copy that side, and see no later write to it */
} lookup;

typedef struct side {
    analysis *analysis;
    relation relation;      /* with the conditions that are not lookups */
    expression_list hints;  /* and more, which a pipeline need not test */
    expression_list tested; /* of a fragment's conjuncts, those that its rows do pass */
    source *source;         /* its columns are the outputs, and then the lookups' outer keys */
    int output_count, lookup_count;
    lookup lookups[GM_MAX_MAPS];

    double rows; /* a guess, before any condition: see side_measure */
    bool reads_pages;
} side;

/* ---- Opening: side.c. All belongs to the analysis, and is to be closed even after a failure ----
 */

/* A fragment's outer side, with these outputs. */
side *open_outer_side(call *c, fragment *f, expression_list outputs);
void side_close(side *s);

/* Readies a lookup whose membership is set. False, with no failure, if its keys compare in a way
 * that a map cannot. */
bool lookup_open(call *c, binder *b, lookup *l);
void lookup_close(lookup *l);

/* Gives a `value` to each subquery in the conditions of a fragment's outer side, if the device can
 * then test them all and give the outputs: scalar_subqueries.c. */
void work_out_subqueries(call *c, fragment *f, expression_list conditions, expression_list outputs);

/* ---- Maps and pipelines: side_maps.c ---- */

/* Gives a lookup the set that the cache has for it, if that is current as it is. Any lookups of its
 * inner side have been given theirs. */
void lookup_find(call *c, lookup *l);

/* Builds a lookup's map on a device; or every map of a side. A gpumap table's may be on the other
 * device, and then the second puts them all there. It returns where they are. */
void lookup_build(call *c, lookup *l, gm_device device, bool on_host);
gm_device side_build(call *c, side *s, gm_device device);
void side_drop_maps(side *s);
void lookup_drop_map(lookup *l);

/* After the first, the second needs no more memory. */
void lookup_copy_to_host(call *c, lookup *l);
void lookup_move_to_host(call *c, lookup *l);

/* A join's lookup whose map has repeated keys. Each row counts once for each row that it matches.
 */
typedef struct repeats {
    bool are_possible;
    uint16_t map;
    gm_operand answer;
} repeats;

/* Starts a pipeline that keeps only the side's rows, once its maps are built. */
repeats side_begin_pipeline(call *c, const side *s, const reader *r, gm_device device,
                            gm_pipeline *pipeline);

/* Whether no row passes a side's conditions, in which case SQLite would never look at an inner
 * side. */
bool has_no_rows(call *c, analysis *a, const side *s);

/* Whether it, or any side inside it, has an operation that only SQLite can work out. */
bool side_asks_sqlite(const side *s);

/* Whether the pipeline cannot tell what becomes of a row with a NULL among its keys, */
bool side_fears_nulls(const side *s);

/* and a failure if it has met one. */
bool check_nulls(call *c, const side *s, gm_tally totals);

/* ---- One row: row_lookup.c ---- */

/* The membership's value for some outer keys. Its map is on the host. */
truth_value lookup_answer(call *c, lookup *l, const gm_value *keys);

/* ---- Whether and where to run it: side_cost.c ---- */

/* Guesses the rows of a side, or of a lookup's inner one, and of all inside it; and finds the maps
 * that the cache has. They stop counting at about `enough`. */
void side_measure(call *c, analysis *a, side *s, double enough);
void lookup_measure(call *c, analysis *a, lookup *l, double enough);

/* The time to build a measured lookup's map on the host. */
double lookup_cost_ms(const connection *owner, const lookup *l);

/* Whether SQLite is the quicker for a measured side, as when it can search an index of an inner
 * one. It may also have to sort the rows. */
bool sqlite_is_quicker(call *c, analysis *a, const side *s, bool sorts);

/* As has_no_rows, but it asks only if the maps would cost more than that. */
bool is_seen_to_be_empty(call *c, analysis *a, const side *s);

/* If SQLite could reach the side's rows from a few inner keys, by an index: how many rows it may
 * find before that is the slower way. Otherwise 0. It goes by the maps if they are built. */
uint64_t rows_worth_searching_for(call *c, analysis *a, const side *s);

/* The time to read a measured side from its pages. */
double reading_ns(const connection *owner, const side *s);

gm_device side_device(connection *owner, const side *s);

/* ---- side_explain.c ---- */

const char *why_not_from_pages(const side *s);
void side_explain(call *c, const side *s, gm_device device, gm_rowset *steps);
void lookup_explain(call *c, const lookup *l, gm_device device, gm_rowset *steps);

#endif

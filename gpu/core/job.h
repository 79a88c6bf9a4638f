/* A job is one pass over some rows. Here is what it does with each, on either back end. */
#ifndef GM_JOB_H
#define GM_JOB_H

#include "buckets.h"
#include "column.h"
#include "compare.h"
#include "page.h"

/* The conversions that a value goes through before it is a key. */
typedef struct gm_rule {
    gm_conversion store;   /* as if copied into a column: this is the value that users see */
    gm_conversion compare; /* the comparison's affinity */
} gm_rule;

/* Where rows come from: pages if chunk.pages is set, else a column. Row i is their entry picks[i],
 * or first + i with no picks. Picks from pages ascend; a column's entries index `order`, if any. */
typedef struct gm_rows {
    uint64_t count;
    gm_chunk chunk;
    gm_column column;
    const uint64_t *picks;
    uint64_t first;
    gm_array order;
    int64_t first_rowid; /* also numbers the rows of an index b-tree, which have none */
    gm_rule rule;
} gm_rows;

typedef struct gm_row {
    gm_value value;
    int64_t rowid;
    uint32_t seen; /* GM_SEEN_ALTERED, or with a NULL value GM_SEEN_HARD or GM_SEEN_CORRUPT */
} gm_row;

GM_FN gm_row gm_failed_row(uint32_t why) {
    gm_row row = {gm_word_value(GM_NULL, 0), 0, why};
    return row;
}

GM_FN gm_row gm_ruled_row(gm_value value, int64_t rowid, gm_rule rule) {
    gm_row row = {value, rowid, 0};
    if (value.kind == GM_INTEGER && rule.store < GM_AS_REAL && rule.compare < GM_AS_REAL)
        return row;
    if (!gm_convert(&row.value, rule.store))
        return gm_failed_row(GM_SEEN_HARD);
    gm_kind stored = row.value.kind;
    if (!gm_convert(&row.value, rule.compare))
        return gm_failed_row(GM_SEEN_HARD);
    row.seen = row.value.kind != stored ? GM_SEEN_ALTERED : 0;
    return row;
}

GM_FN uint64_t gm_entry_of(const gm_rows *rows, uint64_t i) {
    return rows->picks ? rows->picks[i] : rows->first + i;
}

GM_FN gm_row gm_page_row(const gm_rows *rows, gm_segment segment, uint64_t at) {
    gm_cell cell;
    gm_value value = gm_word_value(GM_NULL, 0);
    if (!gm_chunk_cell(&rows->chunk, segment, at, &cell))
        return gm_failed_row(GM_SEEN_CORRUPT);
    gm_decoded decoded = gm_cell_field(&cell, rows->chunk.field, &value);
    if (decoded == GM_ABSENT && rows->chunk.has_default)
        value = rows->chunk.fallback;
    else if (decoded != GM_DECODED)
        return gm_failed_row(decoded == GM_DAMAGED ? GM_SEEN_CORRUPT : GM_SEEN_HARD);
    int64_t rowid = segment.type == GM_TABLE_LEAF ? cell.rowid : rows->first_rowid + (int64_t)at;
    return gm_ruled_row(value, rowid, rows->rule);
}

GM_FN gm_row gm_column_row(const gm_rows *rows, uint64_t at) {
    if (rows->order.data)
        at = gm_get(rows->order, at);
    return gm_ruled_row(gm_column_value(&rows->column, at), gm_column_rowid(&rows->column, at),
                        rows->rule);
}

GM_FN gm_row gm_row_at(const gm_rows *rows, uint64_t i) {
    uint64_t at = gm_entry_of(rows, i);
    return rows->chunk.pages ? gm_page_row(rows, *gm_segment_of(&rows->chunk, at), at)
                             : gm_column_row(rows, at);
}

/* Some of a map's buckets, copied in order: those from `first`, and as many after as searches that
 * start in the `span` can reach. It says only whether a key is present. */
typedef struct gm_window {
    uint64_t first, span, count;
    uint32_t reserved; /* a bit for each reserved key that this window answers for */
} gm_window;

GM_FN bool gm_window_has(const gm_window *window, const gm_hashtable *map, uint64_t key) {
    if (!gm_ordinary_key(map, key))
        return key <= gm_empty_key(map) && window->reserved >> (key - gm_erased_key(map)) & 1;
    uint64_t at = gm_home(map, key) - window->first;
    for (uint64_t end = at < window->span ? window->count : 0; at < end; at++) {
        gm_bucket_scan seen = gm_scan_bucket(map, at, key);
        if (seen.matches || seen.last == gm_empty_key(map))
            return seen.matches;
    }
    return false;
}

/*
 * A column, and a map from each key's word to its first row. No two distinct keys share a word:
 * the build checks, and changes the seed if they do. So one comparison settles a lookup.
 */
typedef struct gm_map_view {
    gm_column column;
    gm_hashtable hashtable;
    gm_collation collation;
    uint64_t seed;
    /* Only for repeated keys, once grouped: all rows, with each key's together and ascending; and
     * at each key's first row, where its run in `members` starts and ends. */
    gm_array members, starts, ends;
    gm_window window; /* if it has a span, map.keys are its buckets, and only tallies can be had */
} gm_map_view;

/* The rows that match a probe, as a run of `members`, or of the column if there are none. */
typedef struct gm_match {
    uint64_t start, count;
} gm_match;

/* Whether the value could be among the keys, and under which word. */
GM_FN bool gm_probe_word(const gm_map_view *keys, gm_value value, uint64_t *word) {
    if (gm_only_integers(keys->column.seen))
        return gm_integral(value, (int64_t *)word);
    *word = gm_key_word(value, keys->collation, keys->seed);
    return value.kind != GM_NULL;
}

/* Whether the key in the slot that has the value's word is that value. */
GM_FN bool gm_confirm(const gm_map_view *keys, gm_value value, uint64_t slot) {
    return gm_only_integers(keys->column.seen) ||
           !gm_compare(gm_column_value(&keys->column, gm_get(keys->hashtable.values, slot)), value,
                       keys->collation);
}

/* The value's slot, or GM_NONE. `map` is keys->map, perhaps through gm_hashtable_as. */
GM_FN uint64_t gm_map_find(const gm_map_view *keys, const gm_hashtable *map, gm_value value) {
    uint64_t word;
    if (!gm_probe_word(keys, value, &word))
        return GM_NONE;
    if (keys->window.span)
        return gm_window_has(&keys->window, map, word) ? 0 : GM_NONE;
    uint64_t slot = gm_hashtable_find(map, word);
    return slot != GM_NONE && gm_confirm(keys, value, slot) ? slot : GM_NONE;
}

GM_FN gm_match gm_match_at(const gm_map_view *keys, uint64_t slot) {
    gm_match match = {0, 0};
    if (slot != GM_NONE) {
        uint64_t row = gm_get(keys->hashtable.values, slot);
        match.start = keys->members.data ? gm_get(keys->starts, row) : row;
        match.count = keys->members.data ? gm_get(keys->ends, row) - match.start : 1;
    }
    return match;
}

/* What a job adds up. It starts as zeros. */
typedef struct gm_tally {
    uint64_t hits;
    uint64_t nulls;
    uint64_t visits; /* slots that this job was the first to mark in `visited` */
    uint64_t bytes;  /* of arena */
    uint64_t seen;
} gm_tally;

typedef enum gm_job_op {
    GM_SURVEY, /* tallies what a column needs to hold the rows */
    GM_COPY,   /* stores them in `target`, which a survey sized */
    GM_PROBE,  /* looks each up in `keys` */
} gm_job_op;

/* Everything that it points to is on the device. */
typedef struct gm_job {
    gm_job_op op;
    gm_rows rows;
    gm_tally *tally;
    bool pack; /* store hex text packed */
    gm_column target;
    gm_map_view keys;
    /* A probe's optional outputs. */
    uint8_t *found;
    gm_match *matches;
    uint64_t *visited; /* a bit for each slot */
} gm_job;

GM_FN gm_kind gm_stored_kind(const gm_job *job, gm_value value) {
    return job->pack ? gm_packed_kind(value) : gm_is_packed(value.kind) ? GM_TEXT : value.kind;
}

GM_FN void gm_survey_row(const gm_job *job, uint64_t i, gm_row row, gm_tally *tally) {
    tally->seen |= row.seen | gm_seen_in(row.value, row.rowid, job->rows.first_rowid, i);
    tally->nulls += row.value.kind == GM_NULL;
    tally->bytes += gm_entry_bytes(row.value, gm_stored_kind(job, row.value));
}

/* Copies a row, unless its bytes no longer fit what was surveyed. */
GM_FN void gm_copy_row(const gm_job *job, uint64_t i, gm_row row, gm_kind kind, uint64_t offset) {
    if (offset + gm_entry_bytes(row.value, kind) <= job->target.arena_bytes)
        gm_column_put(&job->target, i, row.value, kind, row.rowid, offset);
}

GM_FN void gm_answer_probe(const gm_job *job, uint64_t i, uint64_t slot, gm_tally *tally) {
    tally->hits += slot != GM_NONE;
    if (job->found)
        job->found[i] = slot != GM_NONE;
    if (job->matches)
        job->matches[i] = gm_match_at(&job->keys, slot);
    if (job->visited && slot != GM_NONE)
        tally->visits += gm_atomic_set_bits(job->visited + slot / 64, 1ULL << slot % 64);
}

GM_FN void gm_tally_publish(gm_tally *to, gm_tally from) {
    if (from.hits)
        gm_atomic_add(&to->hits, from.hits);
    if (from.nulls)
        gm_atomic_add(&to->nulls, from.nulls);
    if (from.visits)
        gm_atomic_add(&to->visits, from.visits);
    if (from.bytes)
        gm_atomic_add(&to->bytes, from.bytes);
    gm_atomic_set_bits(&to->seen, from.seen);
}

#endif

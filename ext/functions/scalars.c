/* The scalar functions that name a map. */
#include "functions.h"

enum { AUXDATA_SLOT = -0x67706D, KEPT_ANSWERS = 16 };

typedef struct named_use {
    arguments name;
    use *use;
} named_use;

typedef struct answer {
    reduction which;
    arguments arguments;
    gm_value value;
    void *mask;
    probe_copy *copy; /* kept for the statement's other readers of the same probe */
} answer;

/* SQLite calls these functions again for every row. This is what they keep between calls. */
typedef struct statement_state {
    named_use *uses;
    uint64_t use_count;
    answer *answers; /* a ring */
    uint64_t answer_count;
} statement_state;

static void forget_answer(answer *a) {
    arguments_free(&a->arguments);
    sqlite3_free(a->mask);
    probe_copy_release(a->copy);
    *a = (answer){0};
}

static void free_state(void *pointer) {
    statement_state *kept = pointer;
    for (int i = 0; kept->answers && i < KEPT_ANSWERS; i++)
        forget_answer(&kept->answers[i]);
    for (uint64_t i = 0; i < kept->use_count; i++) {
        arguments_free(&kept->uses[i].name);
        use_release(kept->uses[i].use);
    }
    sqlite3_free(kept->uses);
    sqlite3_free(kept->answers);
    sqlite3_free(kept);
}

static statement_state *state_of(call *c, sqlite3_context *context) {
    return statement_data(c, context, AUXDATA_SLOT, sizeof(statement_state), free_state);
}

/* The statement's use of the map that `name` names. */
static use *use_for(call *c, statement_state *kept, sqlite3_value **name, use_kind kind) {
    for (uint64_t i = 0; kept && i < kept->use_count; i++)
        if (arguments_match(c, &kept->uses[i].name, 1, name))
            return kept->uses[i].use;
    if (!kept || !grow(c, &kept->uses, kept->use_count, sizeof *kept->uses))
        return NULL;
    use *u = use_named(c, *name, kind);
    if (u) {
        named_use *entry = &kept->uses[kept->use_count++];
        *entry = (named_use){.use = u};
        arguments_keep(c, &entry->name, 1, name);
    }
    return ok(c) ? u : NULL;
}

static void append_mask(call *c, answer *a, const gm_partial *partial) {
    uint64_t size = a->value.size + partial->tally.rows,
             limit = sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1);
    if (size > limit) {
        fail(c,
             "the mask would be longer than SQLite's limit of %lld bytes for a BLOB; use "
             "gpumap_semi",
             limit);
        return;
    }
    /* Room doubles. */
    if (!a->mask || sqlite3_msize(a->mask) < size) {
        void *larger = sqlite3_realloc64(a->mask, gm_min(size + a->value.size, limit) + 1);
        if (!larger) {
            fail(c, "out of memory for a mask of %lld bytes", size);
            return;
        }
        a->value.bytes = a->mask = larger;
    }
    if (partial->tally.rows)
        memcpy((uint8_t *)a->mask + a->value.size, partial->mask, partial->tally.rows);
    a->value.size = (uint32_t)size;
}

static void read_mask(call *c, probe *p, answer *a) {
    a->value = gm_bytes_value(GM_BLOB, "", 0);
    for (gm_partial partial; probe_next(c, p, &partial); gm_heap_free(&partial.heap))
        append_mask(c, a, &partial);
}

static uint64_t read_number(call *c, probe *p, reduction which) {
    uint64_t count;
    if (which == COUNT && count_in_partitions(c, p, &count))
        return count;
    gm_tally totals = probe_tally(c, p);
    switch (which) {
    case COUNT:
        return totals.accepted;
    case ALL:
        return totals.accepted == totals.rows;
    case EQUAL:
        return totals.accepted + totals.nulls == totals.rows &&
               gm_map_count_marks(&c->engine, p->map, p->stream.pipeline.marks) == p->map->distinct;
    default:
        return (totals.accepted > 0) == (which == ANY);
    }
}

static void reduce(call *c, use *u, answer *a, int argc, sqlite3_value **argv) {
    static const probe_options options[] = {
        [COUNT] = {.sink = GM_TALLY, .accepts_found = true},
        [ALL] = {.sink = GM_TALLY, .accepts_found = true, .until = GM_UNTIL_REJECTED},
        [ANY] = {.sink = GM_TALLY, .accepts_found = true, .until = GM_UNTIL_ACCEPTED},
        [NONE] = {.sink = GM_TALLY, .accepts_found = true, .until = GM_UNTIL_ACCEPTED},
        [EQUAL] = {.sink = GM_TALLY, .marks = true, .accepts_found = true},
        [MASK] = {.sink = GM_MASK, .accepts_found = true},
    };
    probe p;
    if (probe_open(c, &p, u, options[a->which], argc, argv)) {
        if (a->which == MASK)
            read_mask(c, &p, a);
        else
            a->value = gm_word_value(GM_INTEGER, read_number(c, &p, a->which));
    }
    if ((a->copy = p.copy))
        a->copy->references++;
    probe_close(&p);
}

static const answer *answer_for(call *c, sqlite3_context *context, int argc, sqlite3_value **argv) {
    reduction which = ((const feature *)sqlite3_user_data(context))->which;
    statement_state *kept = state_of(c, context);
    if (!kept ||
        (!kept->answers && !(kept->answers = allocate(c, KEPT_ANSWERS * sizeof *kept->answers))))
        return NULL;
    for (answer *a = kept->answers; a < kept->answers + KEPT_ANSWERS; a++)
        if (a->which == which && arguments_match(c, &a->arguments, argc, argv))
            return a;
    use *u = use_for(c, kept, argv, FOR_BULK);
    answer *a = &kept->answers[kept->answer_count++ % KEPT_ANSWERS];
    forget_answer(a);
    a->which = which;
    if (u)
        reduce(c, u, a, argc - 1, argv + 1);
    return ok(c) && arguments_keep(c, &a->arguments, argc, argv) ? a : NULL;
}

void reduce_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    const answer *a = answer_for(c, context, argc, argv);
    if (a)
        result_value(c, context, a->value);
    call_end_function(c, context);
}

static bool contains(call *c, use *u, sqlite3_value *value) {
    gm_conversion conversion = probe_conversion(key_of_map(u->named)->affinity, AFFINITY_NONE);
    gm_value key = convert(c, &u->converter, value_from(c, value), conversion);
    use_follow_writes(c, u, NULL);
    const gm_map *map = ready_host_map(u, AS_STORED);
    if (!map && (prefers_view(u) || prefers_source_index(c, u, 1, true)))
        return source_find(c, u, key, false, NULL);
    if (!map && !(map = use_map(c, u, (demand){.on_host = true})))
        return false;
    return gm_map_find(&map->view, key) != GM_NONE;
}

void contains_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    use *u = use_for(c, state_of(c, context), argv, FOR_KEYS);
    if (u)
        sqlite3_result_int(context, contains(c, u, argv[1]));
    call_end_function(c, context);
}

/* A map is loaded to be used, so it goes where some probes of its own size would be quickest. */
void load_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    enum { EXPECTED_PROBES = 4 };
    call frame, *c = begin_function(&frame, context);
    use *u = use_for(c, state_of(c, context), argv, FOR_BULK);
    const gm_map *map =
        u ? use_map(c, u, (demand){.probes = EXPECTED_PROBES * use_rows(c, u)}) : NULL;
    if (map)
        sqlite3_result_int64(context, (int64_t)map->distinct);
    call_end_function(c, context);
}

void unload_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    named_map *m = map_named(c, argv[0], NULL);
    if (m) {
        m->references++;
        if (check_map_is_in_reach(c, m, name_from(c, argv[0], "map"))) {
            map_drop_set(m);
            m->index_lookups = 0;
        }
        map_release(m);
    }
    call_end_function(c, context);
}

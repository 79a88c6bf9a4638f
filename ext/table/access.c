/* Chooses how a query reads a gpumap table. */
#include "guard/hidden_comparison.h"
#include "guard/join_index.h"
#include "vtab.h"

static const struct {
    const char *words;
    double cost;
    int64_t rows;
} accesses[] = {
    /* A scan is priced so high that the table goes inside any join, where each row is one probe.
     * A payload lookup loses to any index of the other table, and beats a scan of it. */
    [SCAN] = {.words = "scan", .cost = 1e9, .rows = 10000000},
    [BY_KEY] = {.words = "key lookup", .cost = 2, .rows = 1},
    [BY_KEYS] = {.words = "batched key lookup", .cost = 50, .rows = 25},
    [BY_BATCH] = {.words = "batch match", .cost = 10, .rows = 10},
    [BY_ROWID] = {.words = "rowid lookup", .cost = 5, .rows = 1},
    [BY_PAYLOAD] = {.words = "payload lookup", .cost = 1e7, .rows = 10},
};

/* The access that a constraint allows, with any flags. */
static int access_for(call *c, const named_map *m, sqlite3_index_info *info, int i) {
    const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
    if (constraint->op == SQLITE_INDEX_CONSTRAINT_MATCH && constraint->iColumn != 0)
        fail(c, "%s: MATCH applies only to the key, %s", m->name, m->definition.columns[0].name);
    if (!constraint->usable)
        return SCAN;
    /* MATCH is left to its function if SQLite would not let us take it whole. */
    if (constraint->op == SQLITE_INDEX_CONSTRAINT_MATCH)
        return i < 16 ? BY_BATCH : SCAN;
    if (constraint->op != SQLITE_INDEX_CONSTRAINT_EQ || constraint->iColumn > 0)
        return SCAN;
    if (constraint->iColumn < 0)
        return BY_ROWID;
    bool numeric = is_numeric(m->definition.columns[0].affinity);
    bool other = sqlite3_stricmp(sqlite3_vtab_collation(info, i),
                                 collation_names[m->definition.options.collation]);
    /* Past the 32nd constraint, IN cannot be told from =, and would be rechecked wrongly. */
    if ((other || i >= 32) && !numeric)
        return SCAN;
    return (sqlite3_vtab_in(info, i, -1) ? BY_KEYS : BY_KEY) | (other ? OTHER_COLLATION : 0);
}

/* The collation of an IN may be hidden, and a key of any other kind may hold text. */
static bool holds_only_integers(const named_map *m) {
    return is_stored(m) ? key_of_map(m)->affinity == AFFINITY_INTEGER
                        : m->key_is_rowid && is_numeric(key_of_map(m)->affinity);
}

/* Rows come by key and then rowid, both ascending or both descending. */
static int order_for(call *c, const named_map *m, const sqlite3_index_info *info) {
    const struct sqlite3_index_orderby *terms = info->aOrderBy;
    bool by_key = info->nOrderBy && terms[0].iColumn == 0 &&
                  (info->nOrderBy == 1 ||
                   (info->nOrderBy == 2 && terms[1].iColumn < 0 && terms[1].desc == terms[0].desc));
    if (!by_key || !map_orders_as_sqlite(c, m))
        return 0;
    return terms[0].desc ? IN_DESCENDING_ORDER : IN_ASCENDING_ORDER;
}

static affinity payload_affinity(const void *m, int column_number) {
    return column_number > 0 ? ((const named_map *)m)->definition.columns[column_number].affinity
                             : AFFINITY_NONE;
}

int table_best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    named_map *m = ((vtab *)base)->named;
    call frame, *c = call_begin(&frame, m->connection);
    int best = SCAN, chosen = -1, scans = 0;
    count_plan(c, info);
    for (int i = 0; i < info->nConstraint; i++) {
        int candidate = access_for(c, m, info, i);
        if (accesses[candidate & ACCESS_MASK].cost < accesses[best & ACCESS_MASK].cost) {
            best = candidate;
            chosen = i;
        }
    }
    if (chosen < 0 && (chosen = join_index_constraint(c, info, payload_affinity, m, &scans)) >= 0)
        best = BY_PAYLOAD;
    access kind = best & ACCESS_MASK;
    if (chosen >= 0) {
        /* How a number compares with a key of another type is not disclosed, so SQLite rechecks. */
        info->aConstraintUsage[chosen].argvIndex = 1;
        info->aConstraintUsage[chosen].omit =
            kind == BY_BATCH || kind == BY_ROWID ||
            (kind != BY_PAYLOAD && is_numeric(m->definition.columns[0].affinity) &&
             !(best & OTHER_COLLATION) && (kind == BY_KEY || holds_only_integers(m)));
        sqlite3_vtab_in(info, chosen, kind == BY_KEYS);
    } else {
        best |= order_for(c, m, info);
    }
    info->orderByConsumed = (best & (IN_ASCENDING_ORDER | IN_DESCENDING_ORDER)) != 0;
    uint64_t first_columns = (1U << (USED_BITS - 1)) - 1;
    uint64_t used =
        (info->colUsed & first_columns) | (info->colUsed > first_columns ? first_columns + 1 : 0);
    info->idxNum = best | (int)(used << USED_SHIFT);
    info->idxStr = (char *)(best & IN_ASCENDING_ORDER    ? "scan in key order"
                            : best & IN_DESCENDING_ORDER ? "scan in reverse key order"
                                                         : accesses[kind].words);
    if ((info->needToFreeIdxStr = kind == BY_PAYLOAD))
        info->idxStr = format(c, "%s, column %d", info->idxStr, info->aConstraint[chosen].iColumn);
    if (kind == BY_KEY || kind == BY_KEYS || kind == BY_PAYLOAD)
        note_search(c, info, chosen,
                    kind != BY_PAYLOAD && holds_only_integers(m)
                        ? AFFINITY_NONE
                        : m->definition.columns[info->aConstraint[chosen].iColumn].affinity);
    info->estimatedCost = scans ? scans * accesses[SCAN].cost : accesses[kind].cost;
    info->estimatedRows = accesses[scans ? SCAN : kind].rows;
    /* By xFilter, SQLite has begun its transaction. */
    if (map_source_schema(m) && (!m->has_had_set || kind != BY_KEY))
        wal_sample_early(c, map_source_schema(m));
    /* SQLite answers `key IS NULL` from the declaration, without a lookup that could fail. */
    check_key_not_null(c, m);
    c->connection->planned = m;
    return call_end_method(c, base);
}

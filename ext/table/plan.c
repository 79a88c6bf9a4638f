/* Chooses how a query reads a gpumap table. */
#include "table.h"

static const struct {
    const char *words;
    double cost;
    int64_t rows;
} plans[] = {
    /* A scan is priced so high that the table goes inside any join, where each row is one probe.
     * A payload lookup loses to any index of the other table, and beats a scan of it. */
    [SCAN] = {"scan", 1e9, 10000000},           [BY_KEY] = {"key lookup", 2, 1},
    [BY_KEYS] = {"batched key lookup", 50, 25}, [BY_BATCH] = {"batch match", 10, 10},
    [BY_ROWID] = {"rowid lookup", 5, 1},        [BY_PAYLOAD] = {"payload lookup", 1e7, 10},
};

/* The plan that a constraint allows, with any flags. */
static int plan_for(const map *m, sqlite3_index_info *info, int i) {
    const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
    if (constraint->op == SQLITE_INDEX_CONSTRAINT_MATCH && constraint->iColumn != 0)
        fail(m->c, "%s: MATCH applies only to the key, %s", m->name, m->definition.columns[0].name);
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
    return (sqlite3_vtab_in(info, i, -1) ? BY_KEYS : BY_KEY) | (other ? PLAN_OTHER_COLLATION : 0);
}

/* Rows come by key and then rowid, both ascending or both descending. */
static int order_for(const map *m, const sqlite3_index_info *info) {
    const struct sqlite3_index_orderby *terms = info->aOrderBy;
    bool by_key = info->nOrderBy && terms[0].iColumn == 0 &&
                  (info->nOrderBy == 1 ||
                   (info->nOrderBy == 2 && terms[1].iColumn < 0 && terms[1].desc == terms[0].desc));
    if (!by_key || !map_orders_as_sqlite(m))
        return 0;
    return terms[0].desc ? PLAN_DESCENDING : PLAN_ASCENDING;
}

static affinity payload_affinity(const void *m, int column) {
    return column > 0 ? ((const map *)m)->definition.columns[column].affinity : AFFINITY_NONE;
}

int table_best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    map *m = ((table *)base)->map;
    int best = SCAN, chosen = -1, scans = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        int candidate = plan_for(m, info, i);
        if (plans[candidate & PLAN_MASK].cost < plans[best & PLAN_MASK].cost) {
            best = candidate;
            chosen = i;
        }
    }
    if (chosen < 0 &&
        (chosen = join_index_constraint(m->c, info, payload_affinity, m, &scans)) >= 0)
        best = BY_PAYLOAD;
    plan kind = best & PLAN_MASK;
    if (chosen >= 0) {
        /* How a number compares with a key of another type is not disclosed, so SQLite rechecks. */
        info->aConstraintUsage[chosen].argvIndex = 1;
        info->aConstraintUsage[chosen].omit =
            kind == BY_BATCH || kind == BY_ROWID ||
            (kind != BY_PAYLOAD && is_numeric(m->definition.columns[0].affinity) &&
             !(best & PLAN_OTHER_COLLATION));
        sqlite3_vtab_in(info, chosen, kind == BY_KEYS);
    } else {
        best |= order_for(m, info);
    }
    info->orderByConsumed = (best & (PLAN_ASCENDING | PLAN_DESCENDING)) != 0;
    uint64_t first_columns = (1U << (PLAN_COLUMN_BITS - 1)) - 1;
    uint64_t used =
        (info->colUsed & first_columns) | (info->colUsed > first_columns ? first_columns + 1 : 0);
    info->idxNum = best | (int)(used << PLAN_COLUMN_SHIFT);
    info->idxStr = (char *)(best & PLAN_ASCENDING    ? "scan in key order"
                            : best & PLAN_DESCENDING ? "scan in reverse key order"
                                                     : plans[kind].words);
    if ((info->needToFreeIdxStr = kind == BY_PAYLOAD))
        info->idxStr =
            format(m->c, "%s, column %d", info->idxStr, info->aConstraint[chosen].iColumn);
    info->estimatedCost = scans ? scans * plans[SCAN].cost : plans[kind].cost;
    info->estimatedRows = plans[scans ? SCAN : kind].rows;
    /* By xFilter, SQLite has begun its transaction. */
    if (!m->snapshot && (!m->builds || kind != BY_KEY))
        wal_sample_early(m->c, map_source_schema(m));
    /* SQLite answers `key IS NULL` from the declaration, without a lookup that could fail. */
    map_check_not_null(m);
    m->c->planned = m;
    return finish_method(m->c, base);
}

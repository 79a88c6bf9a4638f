/*
 * Payloads: the columns of a gpumap table after its key.
 *
 * A rowid table's first few are fetched with a SELECT each. Once so many are wanted that decoding
 * the whole columns costs less, those are loaded, and belong to the use. Any other source's rows
 * are known only by position, so its payloads are loaded with its keys and belong to the map set.
 */
#include "scan/stream.h"
#include "use.h"

enum {
    ROWS_PER_FETCH = 32,    /* that are loaded from pages in the time of one, */
    SQL_ROWS_PER_FETCH = 4, /* and through SQL */
    FIRST_FETCHES = 64,     /* which show how long the values are */
    LONGEST_LOADED = 256,   /* bytes on average; longer values would take too much memory */
};

/* One column of a rowid table. */
typedef struct payload {
    bool is_loaded, stays_unloaded;
    gm_rowset rows;
    uint64_t fetches, bytes;
} payload;

static payload *payloads_of(call *c, use *u) {
    if (!u->payloads.columns)
        u->payloads.columns = allocate(c, u->named->definition.column_count * sizeof(payload));
    return u->payloads.columns;
}

void drop_payloads(use *u) {
    for (int i = 0; u->payloads.columns && i < u->named->definition.column_count; i++)
        gm_rowset_free(&u->payloads.columns[i].rows);
    sqlite3_free(u->payloads.columns);
    u->payloads.generation += u->payloads.columns != NULL;
    u->payloads.columns = NULL;
}

/* The application may write the source between two rows. SQLite does not say whether a running
 * statement sees that; here it sees what use_changes counts. */
uint32_t refresh_payloads(use *u) {
    int64_t changes = use_changes(u);
    if (changes != u->payloads.changes && u->payloads.columns && !u->isolated) {
        drop_payloads(u);
        u->payloads.expected = 0;
    }
    u->payloads.changes = changes;
    use_refresh(u);
    return u->payloads.generation;
}

const gm_column *loaded_payload(const use *u, const map_set *set, int column_number) {
    assert(column_number > 0);
    if (source_table(u)->kind != ROWID_TABLE)
        return set ? &set->columns[column_number].column : NULL;
    const payload *p = u->payloads.columns ? &u->payloads.columns[column_number] : NULL;
    return p && p->is_loaded ? &p->rows.column : NULL;
}

static void set_note(call *c, use *u, const char *note) {
    named_map *m = u->named;
    if (!note || u->payloads.note || !(u->payloads.note = format(c, "%s", note)))
        return;
    if (!*m->last.note)
        map_report(m, m->last.reader, m->last.rows, m->last.ms, note);
}

/* Loads the columns with these numbers in one pass. If `wanted` is not 0, loading only saves that
 * many fetches. Then it reads no more overflow pages than those, and if the pages cannot be read
 * and SQL would not pay, it does nothing. */
static void load_payloads(call *c, use *u, const int *numbers, int count, uint64_t wanted) {
    source *s = map_open_columns(c, u->named, numbers, count);
    gm_rowset *sets = allocate(c, count * sizeof *sets);
    read_request request = {
        .source = s, .column_count = count, .order = STABLE_ORDER, .most_overflow_pages = wanted};
    reader *r = ok(c) ? read_source(c, request) : NULL;
    read_report report;
    if (r && r->note && wanted &&
        !gm_prefers("loading payloads through SQL",
                    (double)wanted >= u->named->source_rows / SQL_ROWS_PER_FETCH)) {
        u->payloads.only_by_sql = true;
        reader_close(r);
    } else if (r && load_columns(c, r, GM_CPU, GM_AS_IS, count, sets, &report)) {
        for (int i = 0; i < count; i++)
            u->payloads.columns[numbers[i]] = (payload){.is_loaded = true, .rows = sets[i]};
        u->payloads.generation++;
        if (report.version.holds != COMMITTED_ROWS)
            use_watch_rollbacks(c, u);
        set_note(c, u, report.note);
    }
    sqlite3_free(sets);
    source_close(s);
}

void isolate_payloads(call *c, use *u, uint64_t used) {
    if (!u->isolated || source_table(u)->kind != ROWID_TABLE || used <= 1 || !payloads_of(c, u))
        return;
    int total = u->named->definition.column_count, count = 0, *numbers = NULL;
    for (int i = 1; i < total; i++)
        if (column_is_used(used, i) && !u->payloads.columns[i].is_loaded &&
            grow(c, &numbers, count, sizeof *numbers))
            numbers[count++] = i;
    if (count)
        load_payloads(c, u, numbers, count, 0);
    sqlite3_free(numbers);
}

static const char too_long[] =
    "the payloads are long, so each was fetched with a SELECT; leave them out, and join the source "
    "on map_rowid for the rows that need them";

static const char *reason_not_to_load(const use *u, int i) {
    const payload *p = &u->payloads.columns[i];
    /* Working it out for a row that is not wanted could even fail. */
    if (!is_stored(u->named) && source_of(u)->columns[i].position == NO_POSITION)
        return "the payload is computed, so each was fetched with a SELECT; make it STORED";
    return gm_prefers("fetching long payloads singly", p->bytes / p->fetches > LONGEST_LOADED)
               ? too_long
               : NULL;
}

/* Loads every column that is being fetched, unless that would cost too much time or memory. */
static void load_fetched_columns(call *c, use *u, uint64_t wanted) {
    int total = u->named->definition.column_count, count = 0, *numbers = NULL;
    for (int i = 1; i < total; i++) {
        payload *p = &u->payloads.columns[i];
        if (!p->fetches || p->stays_unloaded)
            continue;
        const char *reason = reason_not_to_load(u, i);
        set_note(c, u, reason);
        if (!(p->stays_unloaded = reason) && grow(c, &numbers, count, sizeof *numbers))
            numbers[count++] = i;
    }
    if (count && ok(c))
        load_payloads(c, u, numbers, count, wanted);
    bool no_room = failed_with(c, GM_NO_MEMORY);
    if (no_room || failed_with(c, GM_OVER_CAPACITY)) {
        forget_failure(c);
        set_note(c, u,
                 no_room
                     ? "the payloads do not fit in memory, so each was fetched with a SELECT; free "
                       "some, or raise memory_limit"
                     : too_long);
        for (int i = 0; i < count; i++)
            u->payloads.columns[numbers[i]].stays_unloaded = true;
    }
    sqlite3_free(numbers);
}

static gm_value fetch_by_rowid(call *c, use *u, int i, int64_t rowid) {
    gm_value value = {0};
    if (!payloads_of(c, u) || !source_fetch(c, u, i, gm_word_value(GM_INTEGER, rowid), &value))
        return value;
    payload *p = &u->payloads.columns[i];
    if (p->is_loaded || p->stays_unloaded)
        return value;
    p->bytes += value.size;
    if (gm_prefers("sampling another payload", ++p->fetches < FIRST_FETCHES))
        return value;
    if (u->named->source_rows < 0)
        u->named->source_rows = use_rows(c, u);
    double rows = u->named->source_rows;
    uint64_t wanted = gm_max(p->fetches, u->payloads.expected);
    if (gm_prefers("loading payloads",
                   (double)wanted >=
                       rows / (u->payloads.only_by_sql ? SQL_ROWS_PER_FETCH : ROWS_PER_FETCH)))
        load_fetched_columns(c, u, wanted);
    return value;
}

gm_value payload_value(call *c, use *u, int column_number, row_address at) {
    refresh_payloads(u);
    const table *t = source_table(u);
    const gm_column *loaded = loaded_payload(u, at.set, column_number);
    if (loaded && (at.row >= loaded->rows || gm_column_rowid(loaded, at.row) != at.rowid))
        at.row = row_with_rowid(loaded, at.rowid);
    gm_value value = {0};
    if (loaded && at.row != GM_NONE)
        value = gm_column_value(loaded, at.row);
    else if (t->kind == ROWID_TABLE && !u->isolated)
        value = fetch_by_rowid(c, u, column_number, at.rowid);
    else if (!loaded)
        source_fetch(c, u, column_number, t->rowid ? gm_word_value(GM_INTEGER, at.rowid) : at.key,
                     &value);
    return convert(c, &u->converter, value, u->binding->stores[column_number]);
}

bool load_payload(call *c, use *u, const map_set *set, int column_number, gm_device device,
                  gm_rowset *rows) {
    isolate_payloads(c, u, 1ULL << gm_min(column_number, 63));
    const gm_column *loaded = loaded_payload(u, set, column_number);
    source *s = loaded ? NULL : map_open_columns(c, u->named, &column_number, 1);
    reader *r =
        loaded ? read_column(c, GM_CPU, loaded)
        : s ? read_source(c, (read_request){.source = s, .column_count = 1, .order = STABLE_ORDER})
            : NULL;
    load_column(c, r, device, u->binding->stores[column_number], rows);
    source_close(s);
    return ok(c);
}

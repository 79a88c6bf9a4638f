/*
 * Keeps the columns that pipelines go on reading, decoded, on the device that runs them.
 *
 * A column's entry first has only the version of its pages. When it has been read whole again with
 * no change to those, it is loaded. It has all the b-tree's rows whatever the pipeline's
 * conditions, and is never changed: rows that are appended are read from their pages, after it.
 */
#include "set_recipe.h"

/* Fewer rows are read from pages in about the time that it takes to pipeline a statement. */
enum { LEAST_ROWS = 50000 };

typedef struct hot_column {
    cache_entry *entry;
    entry_contents contents;
} hot_column;

typedef struct hot_columns {
    column_keeper base;
    read_request request;
    gm_device device;
    int count;
    resident_rows resident;
    gm_column *values;
    hot_column each[];
} hot_columns;

static void close_columns(column_keeper *base) {
    hot_columns *h = (hot_columns *)base;
    bool was_used = false;
    for (hot_column *col = h->each; col < h->each + h->count; col++) {
        was_used |= col->contents.set != NULL;
        contents_free(&col->contents);
        entry_close(col->entry);
    }
    sqlite3_free(h->values);
    sqlite3_free(h);
    if (was_used)
        cache_trim();
}

/* Columns that were loaded at different times may have different numbers of the table's rows. */
static const resident_rows *find(call *c, column_keeper *base, uint32_t root) {
    hot_columns *h = (hot_columns *)base;
    const source *s = h->request.source;
    int shortest = 0;
    for (int i = 0; i < h->count; i++)
        h->each[i].entry = entry_of_column(c, s->base, root, &s->stored[i], h->device);
    for (int i = 0; i < h->count; i++) {
        hot_column *col = &h->each[i];
        entry_current(c, col->entry, s->base, &col->contents);
        if (!col->contents.set)
            return NULL;
        h->values[i] = col->contents.set->columns->column;
        shortest = h->values[i].rows < h->values[shortest].rows ? i : shortest;
    }
    for (int i = 0; i < h->count; i++)
        entry_use(h->each[i].entry);
    h->resident = (resident_rows){.version = h->each[shortest].contents.version,
                                  .device = h->device,
                                  .columns = h->values,
                                  .count = h->values[shortest].rows};
    return &h->resident;
}

/* ---- Loading ---- */

static void store_column(call *c, hot_column *col, gm_device device, gm_rowset *rows,
                         const page_version *read) {
    map_set *set = map_set_new(c, 0);
    uint64_t seed;
    sqlite3_randomness(sizeof seed, &seed);
    gm_encode(gm_queue_on(&c->engine, device), rows, seed);
    if (ok(c)) {
        *set->columns = *rows;
        *rows = (gm_rowset){0};
        entry_store(col->entry, set, read, (double)set->columns->column.rows);
    }
    col->contents.set = set;
}

/* Loads the columns that the fields name. A value that overflows its page ties a column to more
 * pages than its neighbours, and is slow to read again, so then none is kept. */
static void load(call *c, hot_columns *h, uint32_t root, const gm_field *fields, int count) {
    read_request request = {.source = h->request.source,
                            .column_count = h->request.column_count,
                            .root = root,
                            .wants_page_version = true};
    gm_rowset *sets = allocate(c, count * sizeof *sets);
    reader *r = sets ? read_source(c, request) : NULL;
    read_report report = {0};
    const table *t = request.source->base;
    if (r && r->root)
        load_by_pipeline(
            c, r, &(gm_pipeline){.device = h->device, .numbered = !t->rowid || root != t->root},
            fields, count, sets, &report);
    else
        reader_close(r);
    for (int i = 0; sets && i < count; i++) {
        if (report.read.pages && !report.read.pages->has_overflow && ok(c))
            store_column(c, &h->each[fields[i].column], h->device, &sets[i], &report.read);
        gm_rowset_free(&sets[i]);
    }
    page_version_free(&report.read);
    sqlite3_free(sets);
    /* The statement has its rows without them. */
    if (!ok(c) && !c->error_code && !failed_with(c, GM_INTERRUPTED))
        forget_failure(c);
}

/* Whether a column that is not resident has now been read often enough. */
static bool count_read(call *c, hot_columns *h, hot_column *col, const page_version *read) {
    contents_free(&col->contents);
    page_state state = entry_current(c, col->entry, h->request.source->base, &col->contents);
    if (col->contents.set)
        return true;
    entry_store(col->entry, NULL, read, 0);
    return gm_prefers("loading a column after this read",
                      entry_is_wanted(col->entry, state > MORE_ROWS));
}

static bool is_repeated(const hot_columns *h, int i) {
    for (int earlier = 0; earlier < i; earlier++)
        if (h->each[earlier].entry == h->each[i].entry)
            return true;
    return false;
}

/* A limit of the connection's must leave room for what its statements need. */
static uint64_t room_for_columns(const connection *owner, gm_device device) {
    uint64_t limit = owner->caller.budgets[device].limit;
    return gm_min(cache_limit(device), limit ? limit / 8 : UINT64_MAX);
}

static void pages_were_read(call *c, column_keeper *base, const page_version *read, uint64_t rows) {
    hot_columns *h = (hot_columns *)base;
    if (!rows || read->pages->has_overflow ||
        is_being_written(c->db, h->request.source->base->schema) ||
        rows * sizeof(uint64_t) * h->count > room_for_columns(c->connection, h->device) ||
        !gm_prefers("resident columns",
                    rows >= LEAST_ROWS || c->connection->rewrite == REWRITE_ALWAYS))
        return;
    gm_field *missing = allocate(c, h->count * sizeof *missing);
    int count = 0, turns = 0;
    bool is_wanted = missing;
    for (int i = 0; i < h->count && ok(c); i++) {
        if (is_repeated(h, i))
            continue;
        is_wanted &= h->each[i].entry && count_read(c, h, &h->each[i], read);
        if (!h->each[i].contents.set)
            missing[count++] = field_of_stored(h->request.source, i);
    }
    while (is_wanted && turns < count &&
           turn_take(c, entry_turn(h->each[missing[turns].column].entry), 0))
        turns++;
    for (int i = 0; turns == count && i < count; i++)
        entry_count_try(h->each[missing[i].column].entry);
    if (count && turns == count)
        load(c, h, read->pages->root, missing, count);
    while (turns)
        turn_end(entry_turn(h->each[missing[--turns].column].entry));
    sqlite3_free(missing);
}

reader *read_hot_source(call *c, read_request request, gm_device device) {
    int count = request.source->base ? stored_columns_read(&request) : 0;
    if (!count || count > GM_MAX_FIELDS || !cache_limit(device))
        return read_source(c, request);
    hot_columns *h = allocate(c, sizeof *h + count * sizeof *h->each);
    if (!h)
        return NULL;
    *h = (hot_columns){
        .base = {.find = find, .pages_were_read = pages_were_read, .close = close_columns},
        .request = request,
        .device = device,
        .count = count,
        .values = allocate(c, count * sizeof *h->values)};
    request.keeper = &h->base;
    return read_source(c, request);
}

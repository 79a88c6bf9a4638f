/*
 * Keeps the columns that pipelines go on reading, decoded, on the device that runs them.
 *
 * A column's entry first has only the version of its pages. It is loaded when it is read again with
 * no change to those: in place of that read, or after it if its rows go to SQLite, which may want
 * only the first few. It has all the b-tree's rows whatever the pipeline's conditions, and is never
 * changed: rows that are appended are read from their pages, after it.
 *
 * A run loads only as many columns as leave it about as quick as SQLite. So a wide row takes
 * several runs, and a column of long values is loaded only for a statement that SQLite is slow at.
 */
#include <math.h>

#include "set_recipe.h"

enum {
    LEAST_ROWS =
        50000, /* fewer are read from pages in about the time that a statement takes to plan */
    LEAVES_PER_OVERFLOW_PAGE = 8, /* at least, since those are slow to prove unchanged */
};

typedef struct hot_column {
    cache_entry *entry;
    entry_contents contents;
    bool is_wanted;
} hot_column;

typedef struct hot_columns {
    column_keeper base;
    read_request request;
    gm_device device;
    int count;
    bool has_loaded, has_weighed_load;
    resident_rows resident;
    gm_column *values;
    hot_column each[];
} hot_columns;

static void close_columns(column_keeper *base) {
    hot_columns *h = (hot_columns *)base;
    bool was_used = h->has_loaded;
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

/* ---- Loading ---- */

static uint64_t most_overflow_pages(const tree_pages *pages) {
    return pages->entry_count / LEAVES_PER_OVERFLOW_PAGE;
}

/* A limit of the connection's must leave room for what its statements need. */
static bool may_keep(call *c, const hot_columns *h, double rows) {
    const uint64_t limit = c->connection->caller.budgets[h->device].limit;
    const uint64_t room = gm_min(cache_limit(h->device), limit ? limit / 8 : UINT64_MAX);
    return !is_being_written(c->db, h->request.source->base->schema) &&
           rows * sizeof(uint64_t) * h->count <= (double)room;
}

static void store_column(call *c, hot_column *col, gm_rowset *rows, const page_version *read) {
    map_set *set = map_set_new(c, 0);
    if (!set)
        return;
    *set->columns = *rows;
    *rows = (gm_rowset){0};
    entry_store(col->entry, set, read, (double)set->columns->column.rows);
    map_set_release(&set);
}

/* Loads the columns that the fields name, from a b-tree that has had these pages. */
static void load(call *c, hot_columns *h, const tree_pages *pages, const gm_field *fields,
                 int count) {
    const read_request request = {.source = h->request.source,
                                  .column_count = h->request.column_count,
                                  .most_overflow_pages = most_overflow_pages(pages) + 1,
                                  .root = pages->root,
                                  .wants_page_version = true};
    gm_rowset *sets = allocate(c, count * sizeof *sets);
    reader *r = sets ? read_source(c, request) : NULL;
    read_report report = {0};
    const table *t = request.source->base;
    if (r && r->root)
        load_by_pipeline(c, r,
                         &(gm_pipeline){.device = h->device,
                                        .numbered = !t->rowid || pages->root != t->root,
                                        .encodes = gm_prefers("an encoded column", true)},
                         fields, count, sets, &report);
    else
        reader_close(r);
    for (int i = 0; sets && i < count; i++) {
        if (report.read.pages && ok(c))
            store_column(c, &h->each[fields[i].column], &sets[i], &report.read);
        gm_rowset_free(&sets[i]);
    }
    page_version_free(&report.read);
    sqlite3_free(sets);
    /* The statement can do without them. */
    if (!ok(c) && !c->error_code && !failed_with(c, GM_INTERRUPTED))
        forget_failure(c);
}

static bool is_repeated(const hot_columns *h, int i) {
    for (int earlier = 0; earlier < i; earlier++)
        if (h->each[earlier].entry == h->each[i].entry)
            return true;
    return false;
}

/* Nanoseconds on one thread of the CPU. */
#define READ_ROW_NS 12.0
#define READ_BYTE_NS 0.2 /* of a page */
#define SQLITE_BYTE_NS 0.42
#define LOAD_VALUE_NS 19.0
#define LOAD_TEXT_NS 35.0 /* more, for a value that is longer than a group's key */
#define LOAD_BYTE_NS 0.9  /* of text or a blob; more threads are no help with it */

/* Of the guess at SQLite's time, which for a plain scan may be over half again too high. */
#define USABLE_SHARE 0.75

/* The bytes of a column's text and blobs for each row, going by the first rows. */
static double bytes_in_row(call *c, const table *t, const column *col) {
    enum { SAMPLE = 64 };
    sqlite3_stmt *values =
        sql_prepare(c, "SELECT t.\"%w\" FROM %s%s", col->name, t->from, t->order);
    double bytes = 0;
    int rows = 0;
    for (; rows < SAMPLE && sql_row(c, values); rows++) {
        const gm_value value = column_value(c, values, 0);
        bytes += gm_has_bytes(value.kind) ? value.size : 0;
    }
    sqlite3_finalize(values);
    forget_rejection(c);
    return bytes / fmax(rows, 1);
}

/* How many of the first fields a run has time to load. None, if one of them would never fit. Unless
 * it loads them all `in_place` of reading the pages, it reads those twice. */
static int count_affordable(call *c, const hot_columns *h, const tree_pages *pages, double rows,
                            const gm_field *fields, int count, bool in_place) {
    if (!h->request.sqlite_row_ns || h->device != GM_CPU)
        return count;
    const source *s = h->request.source;
    const double threads = c->connection->caller.threads,
                 row_bytes = (double)pages->entry_count * pages->page_size / fmax(rows, 1),
                 read_ns = (READ_ROW_NS + READ_BYTE_NS * row_bytes) / threads,
                 spare_ns = USABLE_SHARE * (h->request.sqlite_row_ns + SQLITE_BYTE_NS * row_bytes) -
                            read_ns;
    double all_ns = 0, most_ns = 0;
    int beside_read = 1;
    for (int i = 0; i < count; i++) {
        const double bytes =
                         fmin(bytes_in_row(c, s->base, &s->stored[fields[i].column]), row_bytes),
                     ns = (LOAD_VALUE_NS + (bytes > GM_KEY_BYTES ? LOAD_TEXT_NS : 0)) / threads +
                          LOAD_BYTE_NS * bytes;
        all_ns += ns;
        most_ns = fmax(most_ns, ns);
        beside_read = all_ns + read_ns <= spare_ns ? i + 1 : beside_read;
    }
    return in_place && all_ns <= spare_ns ? count : most_ns > spare_ns ? 0 : beside_read;
}

/* Loads columns that are not resident, if each is wanted and no other thread is at it. */
static bool load_missing(call *c, hot_columns *h, const tree_pages *pages, double rows,
                         bool in_place) {
    gm_field missing[GM_MAX_FIELDS];
    int count = 0, turns = 0;
    for (int i = 0; i < h->count; i++) {
        if (h->each[i].contents.set || is_repeated(h, i))
            continue;
        if (!h->each[i].is_wanted)
            return false;
        missing[count++] = field_of_stored(h->request.source, i);
    }
    if (!count || h->has_weighed_load)
        return false;
    h->has_weighed_load = true;
    const int affordable = count_affordable(c, h, pages, rows, missing, count, in_place);
    if (!gm_prefers("loading all missing columns in one run", affordable == count))
        count = (int)gm_min(affordable, count - 1);
    while (turns < count && turn_take(c, entry_turn(h->each[missing[turns].column].entry), 0))
        turns++;
    const bool loads = count && turns == count;
    for (int i = 0; loads && i < count; i++)
        entry_count_try(h->each[missing[i].column].entry);
    h->has_loaded |= loads;
    if (loads)
        load(c, h, pages, missing, count);
    while (turns)
        turn_end(entry_turn(h->each[missing[--turns].column].entry));
    return loads;
}

/* ---- What a reader calls ---- */

static page_state refresh(call *c, const hot_columns *h, hot_column *col) {
    contents_free(&col->contents);
    return entry_current(c, col->entry, h->request.source->base, &col->contents);
}

/* Finds each column's contents, and gives the first that is not resident. It stops at one that has
 * not been read before. */
static const hot_column *first_missing(call *c, hot_columns *h) {
    const hot_column *missing = NULL;
    for (hot_column *col = h->each; col < h->each + h->count; col++) {
        col->is_wanted =
            refresh(c, h, col) <= MORE_ROWS && entry_is_wanted(col->entry, 1, h->request.run);
        if (!col->contents.set && !col->is_wanted)
            return col;
        if (!col->contents.set && !missing)
            missing = col;
    }
    return missing;
}

/* Columns that were loaded at different times may have different numbers of the table's rows, and
 * different overflow pages. No one version then says where they all came from. */
static const resident_rows *find(call *c, column_keeper *base, uint32_t root) {
    hot_columns *h = (hot_columns *)base;
    const source *s = h->request.source;
    for (int i = 0; i < h->count; i++)
        h->each[i].entry = entry_of_column(c, s->base, root, &s->stored[i], h->device);
    const hot_column *missing = first_missing(c, h), *shortest = h->each;
    if (missing && missing->is_wanted &&
        gm_prefers("loading columns in place of a read", !h->request.streams)) {
        const double rows = estimate_rows(c, s);
        if (may_keep(c, h, rows) && load_missing(c, h, missing->contents.version.pages, rows, true))
            missing = first_missing(c, h);
    }
    if (missing)
        return NULL;
    for (int i = 0; i < h->count; i++) {
        h->values[i] = h->each[i].contents.set->columns->column;
        shortest = h->values[i].rows < h->values[shortest - h->each].rows ? &h->each[i] : shortest;
    }
    for (int i = 0; h->request.wants_page_version && i < h->count; i++) {
        const tree_pages *pages = h->each[i].contents.version.pages;
        if (pages->overflow_count && pages != shortest->contents.version.pages)
            return NULL;
    }
    for (int i = 0; i < h->count; i++)
        entry_use(h->each[i].entry);
    h->resident = (resident_rows){.version = shortest->contents.version,
                                  .device = h->device,
                                  .columns = h->values,
                                  .count = h->values[shortest - h->each].rows};
    return &h->resident;
}

/* On a GPU, each of a join's small tables would cost a copy and a wait. */
static bool are_worth_keeping(const connection *owner, const hot_columns *h, uint64_t rows) {
    return rows >= LEAST_ROWS || (h->device == GM_GPU && h->request.run) ||
           owner->rewrite == REWRITE_ALWAYS;
}

static void pages_were_read(call *c, column_keeper *base, const page_version *read, uint64_t rows) {
    hot_columns *h = (hot_columns *)base;
    if (!rows || read->pages->overflow_count > most_overflow_pages(read->pages) ||
        !may_keep(c, h, (double)rows) ||
        !gm_prefers("resident columns", are_worth_keeping(c->connection, h, rows)))
        return;
    for (int i = 0; i < h->count && ok(c); i++) {
        hot_column *col = &h->each[i];
        const page_state state = refresh(c, h, col);
        col->is_wanted = false;
        if (!col->entry || col->contents.set || is_repeated(h, i))
            continue;
        entry_store(col->entry, NULL, read, 0);
        entry_count_read(col->entry, state > MORE_ROWS, h->request.run);
        col->is_wanted =
            gm_prefers("loading a column after this read", entry_is_wanted(col->entry, 0, 0));
    }
    if (ok(c))
        load_missing(c, h, read->pages, (double)rows, false);
}

static bool has_column(call *c, const table *t, const column *col, gm_device device) {
    cache_entry *e = entry_of_column(c, t, t->root, col, device);
    entry_contents contents = entry_peek(e);
    const bool has = contents.set;
    contents_free(&contents);
    entry_close(e);
    return has;
}

bool seems_resident(call *c, const source *s, double rows) {
    for (gm_device device = 0; rows >= LEAST_ROWS && device < GM_DEVICES; device++) {
        int count = 0;
        while (count < s->stored_count && has_column(c, s->base, &s->stored[count], device))
            count++;
        if (count)
            return count == s->stored_count;
    }
    return false;
}

reader *read_hot_source(call *c, read_request request, gm_device device) {
    int count = request.source->base ? stored_columns_read(&request) : 0;
    gm_queue_on(&c->engine, device); /* a GPU has no limit for the cache until it has started */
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

/* Runs stages, and keeps their rows. See stage.h. */
#include "cache/set_recipe.h"
#include "costs.h"
#include "stage.h"

/* ---- Readers ---- */

static reader *read_no_rows(call *c, const stage *s) {
    const int width = s->table ? s->table->column_count : s->loaded ? s->loaded->width : 2;
    const gm_column *columns = execution_allocate(c, s->x, width * sizeof *columns);
    return columns ? read_columns(c, s->device, columns, width, 0) : NULL;
}

/* A table that was to be searched may have more rows than all that were to be read. */
static double sqlite_row_ns(const stage *s) {
    const execution *x = s->x;
    return x->sqlite_ms ? 1e6 * x->sqlite_ms / fmax(fmax(x->table_rows, s->table_rows), 1) - SCAN_NS
                        : 0;
}

static reader *read_table(call *c, stage *s) {
    const execution *x = s->x;
    reader *searched = read_searched(c, s);
    if (searched)
        return searched;
    return ok(c) ? read_hot_source(c,
                                   (read_request){.source = s->table,
                                                  .column_count = s->table->column_count,
                                                  .run = x->run,
                                                  .sqlite_row_ns = sqlite_row_ns(s)},
                                   s->device)
                 : NULL;
}

static reader *open_reader(call *c, stage *s) {
    if (s->is_empty)
        return read_no_rows(c, s);
    if (s->loaded)
        return read_columns(c, s->device, s->loaded->columns, s->loaded->width, s->loaded->count);
    if (s->table)
        return read_table(c, s);
    return read_pairs(c, s->device, s->pairs.found, s->pairs.map, s->pairs.all_rows,
                      s->pairs.keeps_unmatched);
}

reader *stage_reader(call *c, stage *s) {
    if (!s->reading->reader && ok(c))
        s->reading->reader = open_reader(c, s);
    return ok(c) ? s->reading->reader : NULL;
}

reader *take_reader(call *c, stage *s) {
    reader *r = stage_reader(c, s);
    s->reading->reader = r ? NULL : s->reading->reader;
    return r;
}

void stage_pipeline(const stage *s, gm_pipeline *pipeline) {
    memset(pipeline, 0, offsetof(gm_pipeline, operations));
    pipeline->device = s->device;
    memcpy(&pipeline->operations, &s->operations, gm_operations_bytes(&s->operations));
}

/* ---- Loaded rows ---- */

static void load_once(call *c, stage *s, const gm_field *fields, int count, gm_rowset *sets) {
    gm_pipeline pipeline;
    stage_pipeline(s, &pipeline);
    pipeline.numbered = true;
    reader *from = take_reader(c, s);
    if (from)
        load_by_pipeline(c, from, &pipeline, fields, count, sets, NULL);
}

/* The source's own columns go together, as each run of them is one pass over its pages. */
static void load_fields(call *c, stage *s, const gm_field *fields, int count, gm_rowset *sets) {
    gm_field *sorted = execution_allocate(c, s->x, count * sizeof *sorted);
    int *places = execution_allocate(c, s->x, count * sizeof *places), next = 0;
    gm_rowset *loaded = allocate(c, count * sizeof *loaded);
    if (!loaded)
        return;
    for (int is_computed = 0; is_computed < 2; is_computed++)
        for (int i = 0; i < count; i++)
            if ((fields[i].column >= GM_COMPUTED) == is_computed)
                sorted[places[i] = next++] = fields[i];
    load_once(c, s, sorted, count, loaded);
    if (s->device == GM_CPU && start_helping(c)) {
        load_once(c, s, sorted, count, loaded);
        stop_helping(c);
    }
    for (int i = 0; i < count; i++)
        sets[i] = loaded[places[i]];
    sqlite3_free(loaded);
}

/* Loads the rows' columns from place `first` on, whose attributes have their fields. */
static void load_attributes(call *c, stage *s, loaded_rows *rows, int first, int count,
                            const gm_field *more, int more_count, gm_rowset *more_sets) {
    gm_field *fields = execution_allocate(c, s->x, (count + more_count) * sizeof *fields);
    gm_rowset *sets = allocate(c, (count + more_count) * sizeof *sets);
    if (!sets)
        return;
    for (int i = 0; i < count + more_count; i++)
        fields[i] = i < count ? rows->attributes[first + i].field : more[i - count];
    load_fields(c, s, fields, count + more_count, sets);
    rows->count = sets->column.rows;
    for (int i = 0; i < count; i++) {
        set_column(rows, first + i, rows->attributes[first + i], sets[i].column);
        gm_heap_adopt(&rows->memory->heap, &sets[i].heap);
    }
    if (more_count)
        memcpy(more_sets, sets + count, more_count * sizeof *sets);
    sqlite3_free(sets);
}

typedef struct need_search {
    const stage *stage;
    bool *is_needed; /* for each of its attributes */
    int count;
} need_search;

static bool mark_needed(const expression *e, void *context) {
    need_search *search = context;
    const attribute *has = attribute_for(search->stage, e);
    if (has && !search->is_needed[has - search->stage->attributes]) {
        search->is_needed[has - search->stage->attributes] = true;
        search->count++;
    }
    return has;
}

loaded_rows *load_stage(call *c, stage *s, expression_list needs, const gm_field *more,
                        int more_count, gm_rowset *sets) {
    need_search search = {s, execution_allocate(c, s->x, s->count)};
    if (!ok(c))
        return NULL;
    walk_list(needs, mark_needed, &search);
    loaded_rows *rows = new_loaded_rows(c, s->x, s->device, (int)gm_max(search.count, 1));
    if (!rows || !(rows->memory = new_resource(c, s->x)))
        return NULL;
    rows->row_id = s->row_id;
    for (int i = 0, place = 0; i < s->count; i++)
        if (search.is_needed[i])
            rows->attributes[place++] = s->attributes[i];
    if (!search.count)
        rows->attributes->field = computed_field(stage_integer(c, s, 0));
    load_attributes(c, s, rows, 0, rows->width, more, more_count, sets);
    return ok(c) ? rows : NULL;
}

static bool is_as_loaded(const stage *s) {
    return s->loaded && !s->operations.count && s->is_empty == !s->loaded->count;
}

const loaded_rows *settle_stage(call *c, stage *s) {
    if (!is_as_loaded(s))
        stage_over(c, s, load_stage(c, s, s->needs, NULL, 0, NULL));
    return ok(c) ? s->loaded : NULL;
}

/* ---- Projecting ---- */

/* Whether the values are all columns that the stage's rows have already, which it then takes. */
static bool share_columns(stage *s, expression_list values, loaded_rows *rows) {
    for (int i = 0; i < values.count; i++) {
        const attribute *has = attribute_for(s, values.each[i]);
        if (!has || has->link || !is_as_loaded(s) || !s->loaded->memory)
            return false;
        set_column(rows, i, (attribute){.value = values.each[i]},
                   s->loaded->columns[has->field.column]);
    }
    rows->count = s->loaded->count;
    rows->memory = s->loaded->memory;
    return true;
}

/* Many values take several pipelines, over rows that are loaded first. */
loaded_rows *project(call *c, stage *s, expression_list values) {
    enum { AT_ONCE = GM_MAX_FIELDS };
    assert(values.count || !ok(c));
    loaded_rows *rows = new_loaded_rows(c, s->x, s->device, values.count);
    if (!rows || share_columns(s, values, rows))
        return rows;
    const loaded_rows *from = NULL;
    if (values.count > AT_ONCE)
        from = load_stage(c, s, values, NULL, 0, NULL);
    rows->memory = new_resource(c, s->x);
    for (int first = 0; first < values.count && ok(c); first += AT_ONCE) {
        const int count = (int)gm_min(values.count - first, AT_ONCE);
        stage_over(c, s, from);
        for (int i = first; i < first + count; i++)
            rows->attributes[i] = (attribute){.value = values.each[i],
                                              .field = stage_field(c, s, values.each[i], GM_AS_IS)};
        load_attributes(c, s, rows, first, count, NULL, 0, NULL);
    }
    return ok(c) ? rows : NULL;
}

/* ---- Moving ---- */

void move_rows(call *c, execution *x, loaded_rows *rows, gm_device device) {
    if (!rows || rows->device == device || !(rows->memory = new_resource(c, x)))
        return;
    const gm_queue *queue = gm_queue_on(&c->engine, device);
    for (int i = 0; i < rows->width && ok(c); i++)
        set_column(rows, i, rows->attributes[i],
                   rows->count ? gm_column_duplicate(queue, &rows->memory->heap, rows->device,
                                                     &rows->columns[i])
                               : (gm_column){0});
    rows->device = device;
}

typedef struct value_search {
    call *c;
    const stage *stage;
    expression_list found;
} value_search;

static bool list_if_known(const expression *e, void *context) {
    value_search *search = context;
    const bool is_known = attribute_for(search->stage, e);
    bool is_new = is_known;
    for (int i = 0; is_new && i < search->found.count; i++)
        is_new = !is_same_expression(search->found.each[i], e);
    if (is_new)
        add_expression(search->c, analysis_of(search->stage->x), &search->found, e);
    return is_known;
}

void move_stage(call *c, stage *s, gm_device device) {
    value_search search = {c, s};
    if (s->device == device)
        return;
    walk_list(s->needs, list_if_known, &search);
    loaded_rows *rows = search.found.count ? project(c, s, search.found)
                                           : load_stage(c, s, search.found, NULL, 0, NULL);
    move_rows(c, s->x, rows, device);
    stage_over(c, s, ok(c) ? rows : NULL);
}

/* Turns a recipe into a pipeline, and a pipeline into the name of an entry. */
#include "set_recipe.h"

/* ---- Pipelines ---- */

/* A conversion that a column's affinity has already done is left out, so that recipes agree. */
static gm_conversion key_conversion(const recipe *r, int k) {
    const column *col = stored_for(r->request.source, k);
    gm_conversion as_used = r->conversions[k];
    affinity stored = col ? col->affinity : AFFINITY_NONE;
    bool is_done = (as_used == GM_AS_NUMBER && is_numeric(stored)) ||
                   (as_used == GM_AS_REAL && stored == AFFINITY_REAL) ||
                   (as_used == GM_AS_TEXT && stored == AFFINITY_TEXT);
    return is_done ? GM_AS_IS : as_used;
}

/* A key's or a payload's. */
static gm_field loaded_field(gm_pipeline *pipeline, const recipe *r, const reader *from, int i) {
    return reader_field(pipeline, from, i, i < key_width(r) ? key_conversion(r, i) : GM_AS_IS);
}

/* Starts the pipeline that loads the keys. A plain statement does not care how rows are known; so
 * if it takes all of a table's, it keeps their rowids, as a gpumap table would. */
static void begin_load(call *c, const recipe *r, const reader *from, gm_device device,
                       gm_pipeline *pipeline) {
    const source *s = r->request.source;
    if (r->begin_pipeline)
        r->begin_pipeline(c, r->context, from, device, pipeline);
    else
        pipeline_begin(pipeline, from, device);
    if (s->table->is_select && s->base && s->base->rowid && from->root == s->base->root &&
        !gm_has_filter(&pipeline->operations) && !has_computed_columns(s))
        pipeline->numbered = false;
}

gm_key_range range_of_rowids(call *c, const source *s) {
    if (!is_rowid(s, 0))
        return (gm_key_range){.span = UINT64_MAX};
    const uint64_t least = first_rowid_of(c, s->base);
    return (gm_key_range){.least = least, .span = (uint64_t)last_rowid_of(c, s->base) - least};
}

gm_bitmap recipe_bitmap(call *c, const recipe *r, const reader *from) {
    if (!from->root || r->options.width || r->payload_count || key_conversion(r, 0) != GM_AS_IS)
        return (gm_bitmap){0};
    return gm_bitmap_create(host(c), range_of_rowids(c, r->request.source), (uint64_t)from->rows);
}

read_report recipe_load(call *c, const recipe *r, reader *from, gm_device device, gm_rowset *sets,
                        const gm_bitmap *bitmap) {
    const int count = key_width(r) + r->payload_count;
    gm_field *fields = from ? allocate(c, count * sizeof *fields) : NULL;
    read_report report = {0};
    gm_pipeline pipeline;
    if (!fields) {
        reader_close(from);
        return report;
    }
    begin_load(c, r, from, device, &pipeline);
    for (int i = 0; i < count; i++)
        fields[i] = loaded_field(&pipeline, r, from, i);
    pipeline.bitmap = bitmap;
    load_by_pipeline(c, from, &pipeline, fields, count, sets, &report);
    sqlite3_free(fields);
    return report;
}

/* ---- Names ---- */

enum { MAP_KEY, COLUMN_KEY };

static void add_bytes(sqlite3_str *key, const void *bytes, size_t size) {
    if (size)
        sqlite3_str_append(key, bytes, (int)size);
}

static void add_word(sqlite3_str *key, uint64_t word) {
    add_bytes(key, &word, sizeof word);
}

static void add_field(sqlite3_str *key, const source *s, gm_field field) {
    add_word(key, field.column < GM_COMPUTED ? s->stored[field.column].layout : field.column);
    add_word(key, field.as_stored << 8 | field.as_used);
}

static void add_options(sqlite3_str *key, const gm_map_options *options) {
    uint64_t facts[] = {options->capacity, options->hasher, options->double_hashing,
                        options->collation, options->width};
    add_bytes(key, facts, sizeof facts);
    add_bytes(key, &options->occupancy, sizeof options->occupancy);
    add_bytes(key, options->collations, options->width * sizeof *options->collations);
}

/* Takes over the key. The name lacks that, and all that comes from the table. */
static cache_entry *open_entry(call *c, const table *t, const handle *h, entry_name name,
                               sqlite3_str *key) {
    name.file = h->file;
    name.path = sqlite3_db_filename(c->db, t->schema);
    name.table = t->name;
    name.key_bytes = sqlite3_str_length(key);
    /* Constants can make it longer than SQLite allows a string to be. */
    bool is_too_long = sqlite3_str_errcode(key) == SQLITE_TOOBIG;
    char *bytes = is_too_long ? sqlite3_str_finish(key) : finish_text(c, key);
    name.key = bytes;
    cache_entry *e = ok(c) && !is_too_long ? entry_open(c, &name) : NULL;
    sqlite3_free(bytes);
    return e;
}

static bool can_be_shared(const recipe *r) {
    const source *s = r->request.source;
    for (int i = 0; s->base && i < stored_columns_read(&r->request); i++)
        if (s->stored[i].masked || s->stored[i].position == NO_POSITION)
            return false;
    return s->base && !r->is_private && !asks_sqlite(s);
}

cache_entry *entry_of_recipe(call *c, const recipe *r) {
    const source *s = r->request.source;
    const handle *h = ok(c) && can_be_shared(r) ? handle_of(c->db, s->base->schema) : NULL;
    bool follows_sql = h && r->request.order == SQL_ORDER && s->base != s->table;
    uint32_t ordering_root = follows_sql ? root_in_sql_order(c, s) : 0;
    if (!h || (follows_sql && !ordering_root))
        return NULL;
    const reader pages = {
        .source = s, .gives_base = true, .numbered = !s->table->rowid, .root = s->base->root};
    gm_pipeline pipeline;
    begin_load(c, r, &pages, GM_CPU, &pipeline);
    sqlite3_str *key = sqlite3_str_new(NULL), *columns = sqlite3_str_new(NULL);
    uint64_t facts[] = {MAP_KEY, pipeline.numbered, ordering_root, r->payload_count};
    add_bytes(key, facts, sizeof facts);
    add_bytes(key, r->inputs, sizeof r->inputs);
    add_options(key, &r->options);
    for (int i = 0; i < key_width(r) + r->payload_count; i++) {
        add_field(key, s, loaded_field(&pipeline, r, &pages, i));
        sqlite3_str_appendf(columns, "%s%s", i ? ", " : "",
                            stored_for(s, i) ? stored_for(s, i)->name : "an expression");
    }
    spell_operations(key, s, &pipeline.operations);
    sqlite3_str_appendall(columns, gm_has_filter(&pipeline.operations) ? " (some rows)" : "");
    bool lacks_memory = sqlite3_str_errcode(columns);
    char *listed = sqlite3_str_finish(columns);
    if (lacks_memory)
        fail_for_memory(c);
    entry_name name = {.columns = listed ? listed : ""};
    memcpy(name.inputs, r->inputs, sizeof name.inputs);
    cache_entry *e = open_entry(c, s->base, h, name, key);
    sqlite3_free(listed);
    return e;
}

cache_entry *entry_of_column(call *c, const table *t, uint32_t root, const column *col,
                             gm_device device) {
    const handle *h = ok(c) ? handle_of(c->db, t->schema) : NULL;
    if (!h)
        return NULL;
    sqlite3_str *key = sqlite3_str_new(NULL);
    uint64_t facts[] = {COLUMN_KEY, root, (uint64_t)position_in_tree(t, root, col), col->layout,
                        device};
    add_bytes(key, facts, sizeof facts);
    return open_entry(c, t, h, (entry_name){.columns = col->name}, key);
}

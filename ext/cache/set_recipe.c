/* Turns a recipe into a plan, and a plan into the name of an entry. */
#include "set_recipe.h"

/* ---- Plans ---- */

/* A conversion that a column's affinity has already done is left out, so that recipes agree. */
static gm_field key_field(const recipe *r, const reader *from, int k) {
    const source *s = r->request.source;
    gm_conversion as_used = r->conversions[k];
    affinity stored = s->base ? s->stored[k].affinity : AFFINITY_NONE;
    bool is_done = (as_used == GM_AS_NUMBER && is_numeric(stored)) ||
                   (as_used == GM_AS_REAL && stored == AFFINITY_REAL) ||
                   (as_used == GM_AS_TEXT && stored == AFFINITY_TEXT);
    return reader_field(from, k, is_done ? GM_AS_IS : as_used);
}

/* Starts the plan that loads the keys. A plain statement does not care how rows are known; so if it
 * takes all of a table's, it keeps their rowids, as a gpumap table would. */
static void begin_load(call *c, const recipe *r, const reader *from, gm_device device,
                       gm_plan *plan) {
    const source *s = r->request.source;
    if (r->begin_plan)
        r->begin_plan(c, r->context, from, device, plan);
    else
        plan_begin(plan, from, device);
    if (s->table->is_select && s->base && s->base->rowid && from->root == s->base->root &&
        !plan->condition_count)
        plan->numbered = false;
}

gm_key_range range_of_rowids(call *c, const source *s) {
    if (!s->base || !s->base->rowid || s->stored->position != GM_ROWID_POSITION)
        return (gm_key_range){.span = UINT64_MAX};
    const uint64_t least = first_rowid_of(c, s->base);
    return (gm_key_range){.least = least, .span = (uint64_t)last_rowid_of(c, s->base) - least};
}

gm_bitmap recipe_bitmap(call *c, const recipe *r, const reader *from) {
    if (!from->root || r->options.width || r->payload_count ||
        key_field(r, from, 0).as_used != GM_AS_IS)
        return (gm_bitmap){0};
    return gm_bitmap_create(host(c), range_of_rowids(c, r->request.source), (uint64_t)from->rows);
}

read_report recipe_load(call *c, const recipe *r, reader *from, gm_device device, gm_rowset *sets,
                        const gm_bitmap *bitmap) {
    int width = key_width(r), count = width + r->payload_count;
    gm_field *fields = from ? allocate(c, count * sizeof *fields) : NULL;
    read_report report = {0};
    gm_plan plan;
    if (!fields) {
        reader_close(from);
        return report;
    }
    for (int i = 0; i < count; i++)
        fields[i] = i < width ? key_field(r, from, i) : reader_field(from, i, GM_AS_IS);
    begin_load(c, r, from, device, &plan);
    plan.bitmap = bitmap;
    load_by_plan(c, from, plan, fields, count, sets, &report);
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
    add_word(key, s->stored[field.column].layout);
    add_word(key, field.as_stored << 8 | field.as_used);
}

static void add_conditions(sqlite3_str *key, const source *s, const gm_plan *plan) {
    add_word(key, plan->field_count);
    for (uint32_t i = 0; i < plan->field_count; i++)
        add_field(key, s, plan->fields[i]);
    add_word(key, plan->condition_count);
    add_bytes(key, plan->conditions, plan->condition_count * sizeof *plan->conditions);
    add_word(key, plan->constants.rows);
    for (uint64_t i = 0; i < plan->constants.rows; i++) {
        gm_value value = gm_column_value(&plan->constants, i);
        add_word(key, value.kind);
        add_word(key, gm_has_bytes(value.kind) ? value.size : value.word);
        add_bytes(key, value.bytes, gm_has_bytes(value.kind) ? value.size : 0);
    }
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
    return s->base && !r->is_private;
}

cache_entry *entry_of_recipe(call *c, const recipe *r) {
    const source *s = r->request.source;
    const handle *h = ok(c) && can_be_shared(r) ? handle_of(c->db, s->base->schema) : NULL;
    bool follows_sql = h && r->request.order == SQL_ORDER && s->base != s->table;
    uint32_t ordering_root = follows_sql ? root_in_sql_order(c, s) : 0;
    if (!h || (follows_sql && !ordering_root))
        return NULL;
    const reader pages = {
        .source = s, .filter = s->filter, .numbered = !s->table->rowid, .root = s->base->root};
    gm_plan plan;
    begin_load(c, r, &pages, GM_CPU, &plan);
    sqlite3_str *key = sqlite3_str_new(NULL), *columns = sqlite3_str_new(NULL);
    uint64_t facts[] = {MAP_KEY, plan.numbered, ordering_root, r->payload_count};
    add_bytes(key, facts, sizeof facts);
    add_bytes(key, r->inputs, sizeof r->inputs);
    add_options(key, &r->options);
    add_conditions(key, s, &plan);
    for (int i = 0; i < key_width(r) + r->payload_count; i++) {
        add_field(key, s,
                  i < key_width(r) ? key_field(r, &pages, i) : reader_field(&pages, i, GM_AS_IS));
        sqlite3_str_appendf(columns, "%s%s", i ? ", " : "", s->stored[i].name);
    }
    sqlite3_str_appendall(columns, plan.condition_count ? " (some rows)" : "");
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

/* The reader of batches. */
#include <math.h>

#include "batch.h"
#include "reader.h"

static bool refuse(connection *c, const char *found) {
    return fail(
        c,
        "a batch must be JSON array text, or the result of gpumap_keys() or gpumap_array(), not %s",
        found);
}

/* Checks a batch's outline. For JSON it leaves the header zero. */
static bool open_batch(connection *c, gm_value batch, batch_header *header) {
    *header = (batch_header){0};
    if (batch.kind == GM_TEXT) {
        const char *text = (const char *)batch.bytes;
        return text[strspn(text, " \t\n\r")] == '[' ||
               refuse(c, "other text; to probe a table, give its name and a column's");
    }
    if (batch.kind != GM_BLOB)
        return refuse(c, batch.kind == GM_NULL ? "NULL" : "a number");
    if (batch.size >= sizeof *header)
        memcpy(header, batch.bytes, sizeof *header);
    uint64_t bytes = batch.size - sizeof *header;
    uint32_t width = element_width(header->element);
    bool array = header->element < LISTED && header->width && (!width || header->width == width) &&
                 bytes % header->width == 0;
    return (!memcmp(header->magic, BATCH_MAGIC, sizeof header->magic) &&
            (array || header->element == LISTED)) ||
           refuse(c, "another BLOB");
}

double batch_size(connection *c, sqlite3_value *batch) {
    batch_header header;
    gm_value value = value_from(c, batch);
    if (!open_batch(c, value, &header))
        return 0;
    uint64_t commas = 0;
    for (uint32_t i = 0; value.kind == GM_TEXT && i < value.size; i++)
        commas += value.bytes[i] == ',';
    return (double)(value.kind == GM_TEXT ? commas + 1 : gm_min(header.count, value.size));
}

static gm_value real_value(uint64_t bits) {
    gm_value value = gm_word_value(GM_REAL, bits);
    return isnan(value.real) ? (gm_value){0} : value;
}

static gm_value array_element(reader *r) {
    const uint8_t *p = r->bytes;
    uint32_t size = r->width;
    r->bytes += size;
    switch (r->element) {
    case INT32:
        return gm_word_value(GM_INTEGER, (int32_t)gm_load(p, 4));
    case FLOAT64:
        return real_value(gm_load(p, 8));
    case FIXED_BLOB:
        return gm_bytes_value(GM_BLOB, p, size);
    case FIXED_TEXT:
        while (size && !p[size - 1])
            size--;
        return gm_bytes_value(GM_TEXT, p, size);
    default:
        return gm_word_value(GM_INTEGER, gm_load(p, size));
    }
}

/* The next `size` bytes, or zeros and a failure if there are not that many. */
static const uint8_t *take(reader *r, uint64_t size) {
    static const uint8_t zeros[8];
    if (size > (uint64_t)(r->end - r->bytes)) {
        refuse(r->c, "a damaged BLOB");
        return zeros;
    }
    r->bytes += size;
    return r->bytes - size;
}

static gm_value listed_element(reader *r, int64_t *rowid) {
    uint8_t tag = *r->bytes++;
    gm_kind kind = tag & ~HAS_ID;
    if (tag & HAS_ID)
        *rowid = (int64_t)gm_load(take(r, 8), 8);
    if (kind == GM_INTEGER)
        return gm_word_value(kind, gm_load(take(r, 8), 8));
    if (kind == GM_REAL)
        return real_value(gm_load(take(r, 8), 8));
    if (kind == GM_TEXT || kind == GM_BLOB) {
        uint32_t size = (uint32_t)gm_load(take(r, 4), 4);
        return gm_bytes_value(kind, take(r, size), size);
    }
    if (kind != GM_NULL)
        refuse(r->c, "a damaged BLOB");
    return (gm_value){0};
}

static bool fill_from_blob(reader *r) {
    while (r->bytes < r->end && reader_has_room(r)) {
        int64_t rowid = (int64_t)(r->read + r->gathered.column.rows + 1);
        gm_value value = r->element == LISTED ? listed_element(r, &rowid) : array_element(r);
        if (!ok(r->c) || !gm_rowset_add(&r->gathered, value, rowid))
            return false;
    }
    return reader_flush(r);
}

static bool fill_from_json(reader *r) {
    connection *c = r->c;
    bool more = true;
    while (reader_has_room(r) && (more = sql_row(c, r->statement))) {
        int64_t position = (int64_t)(r->read + r->gathered.column.rows + 1);
        gm_value value = column_value(c, r->statement, 0);
        if (value.kind == GM_NULL && strcmp(sql_text(c, r->statement, 1), "null") != 0)
            return fail(c, "item %lld of the JSON batch is a nested %s, not a key", position,
                        sql_text(c, r->statement, 1));
        gm_rowset_add(&r->gathered, value, position);
    }
    return reader_flush(r) && more;
}

void read_batch(reader *r, sqlite3_value *batch) {
    batch_header header;
    gm_value value = value_from(r->c, batch);
    if (!open_batch(r->c, value, &header))
        return;
    if (value.kind == GM_TEXT) {
        r->statement = sql_prepare(r->c, "SELECT atom, type FROM json_each(?1)");
        bind_value(r->c, r->statement, 1, value);
    } else {
        r->bytes = value.bytes + sizeof header;
        r->end = value.bytes + value.size;
        r->element = header.element;
        r->width = header.width;
    }
    reader_start(r, READS_BATCH, value.kind == GM_TEXT ? fill_from_json : fill_from_blob);
}

static void memento_keep(connection *c, memento *m, sqlite3_value *argument) {
    gm_value value = value_from(c, argument);
    *m = (memento){.size = value.size};
    if (gm_has_bytes(value.kind)) {
        if (value.kind == GM_BLOB && value.size > sizeof(batch_header))
            value.size = sizeof(batch_header);
        if (!(m->copy = allocate(c, (size_t)value.size + 1)))
            return;
        value.bytes = memcpy(m->copy, value.bytes, value.size);
    }
    m->value = value;
}

static bool memento_matches(connection *c, const memento *m, sqlite3_value *argument) {
    gm_value value = value_from(c, argument);
    if (value.kind != m->value.kind || value.size != m->size)
        return false;
    return gm_has_bytes(value.kind) ? !memcmp(value.bytes, m->value.bytes, m->value.size)
                                    : value.word == m->value.word;
}

void arguments_keep(connection *c, arguments *kept, int argc, sqlite3_value **argv) {
    for (kept->count = 0; kept->count < argc; kept->count++)
        memento_keep(c, &kept->each[kept->count], argv[kept->count]);
}

bool arguments_match(connection *c, const arguments *kept, int argc, sqlite3_value **argv) {
    bool same = argc == kept->count;
    for (int i = 0; same && i < argc; i++)
        same = memento_matches(c, &kept->each[i], argv[i]);
    return same;
}

uint64_t arguments_digest(const arguments *kept) {
    uint64_t digest = kept->count;
    for (int i = 0; i < kept->count; i++) {
        gm_value value = kept->each[i].value;
        digest = gm_mix64(digest + value.kind);
        digest = gm_has_bytes(value.kind)
                     ? gm_xxhash64((gm_message){value.bytes, 0, value.size}, digest)
                     : gm_mix64(digest ^ value.word);
    }
    return digest;
}

void arguments_free(arguments *kept) {
    while (kept->count)
        sqlite3_free(kept->each[--kept->count].copy);
}

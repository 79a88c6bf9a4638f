/* The reader of batches. */
#include <math.h>

#include "batch.h"
#include "stream.h"

typedef struct batch_reader {
    reader base;
    int64_t position; /* of the last value read */
    sqlite3_stmt *json;
    /* Or what is left of a BLOB. */
    const uint8_t *bytes, *end;
    uint32_t element, width;
} batch_reader;

static bool refuse(call *c, const char *found) {
    return fail(
        c,
        "a batch must be JSON array text, or the result of gpumap_keys() or gpumap_array(), not %s",
        found);
}

/* Checks a batch's outline. For JSON it leaves the header zero. */
static bool open_batch(call *c, gm_value batch, batch_header *header) {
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

static double guess_rows(gm_value value, const batch_header *header) {
    uint64_t commas = 0;
    for (uint32_t i = 0; value.kind == GM_TEXT && i < value.size; i++)
        commas += value.bytes[i] == ',';
    return (double)(value.kind == GM_TEXT ? commas + 1 : gm_min(header->count, value.size));
}

static gm_value real_value(uint64_t bits) {
    gm_value value = gm_word_value(GM_REAL, bits);
    return isnan(value.real) ? (gm_value){0} : value;
}

static gm_value array_element(batch_reader *r) {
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
static const uint8_t *take(call *c, batch_reader *r, uint64_t size) {
    static const uint8_t zeros[8];
    if (size > (uint64_t)(r->end - r->bytes)) {
        refuse(c, "a damaged BLOB");
        return zeros;
    }
    r->bytes += size;
    return r->bytes - size;
}

static gm_value listed_element(call *c, batch_reader *r, int64_t *rowid) {
    uint8_t tag = *r->bytes++;
    gm_kind kind = tag & ~HAS_ID;
    if (tag & HAS_ID)
        *rowid = (int64_t)gm_load(take(c, r, 8), 8);
    if (kind == GM_INTEGER)
        return gm_word_value(kind, gm_load(take(c, r, 8), 8));
    if (kind == GM_REAL)
        return real_value(gm_load(take(c, r, 8), 8));
    if (kind == GM_TEXT || kind == GM_BLOB) {
        uint32_t size = (uint32_t)gm_load(take(c, r, 4), 4);
        return gm_bytes_value(kind, take(c, r, size), size);
    }
    if (kind != GM_NULL)
        refuse(c, "a damaged BLOB");
    return (gm_value){0};
}

static bool read_blob(call *c, reader *base, stream *s) {
    batch_reader *r = (batch_reader *)base;
    gm_rowset *values = stream_gather(c, s, 1);
    while (ok(c) && r->bytes < r->end && stream_wants_row(s)) {
        int64_t rowid = ++r->position;
        gm_value value = r->element == LISTED ? listed_element(c, r, &rowid) : array_element(r);
        if (ok(c))
            add_row(c, values, value, rowid);
    }
    return ok(c) && stream_run_gathered(c, s) && r->bytes < r->end;
}

static bool read_json(call *c, reader *base, stream *s) {
    batch_reader *r = (batch_reader *)base;
    gm_rowset *values = stream_gather(c, s, 1);
    bool more = values;
    while (more && stream_wants_row(s) && (more = sql_row(c, r->json))) {
        gm_value value = column_value(c, r->json, 0);
        r->position++;
        if (value.kind == GM_NULL && strcmp(sql_text(c, r->json, 1), "null") != 0)
            return fail(c, "item %lld of the JSON batch is a nested %s, not a key", r->position,
                        sql_text(c, r->json, 1));
        add_row(c, values, value, r->position);
    }
    return ok(c) && stream_run_gathered(c, s) && more;
}

static void close_batch(reader *base) {
    sqlite3_finalize(((batch_reader *)base)->json);
    sqlite3_free(base);
}

reader *read_batch(call *c, sqlite3_value *batch) {
    static const reader_methods blob_methods = {.read = read_blob, .close = close_batch},
                                json_methods = {.read = read_json, .close = close_batch};
    batch_header header;
    gm_value value = value_from(c, batch);
    batch_reader *r = open_batch(c, value, &header) ? allocate(c, sizeof *r) : NULL;
    if (!r)
        return NULL;
    /* The bytes are SQLite's, and last only for its call. */
    r->base = (reader){.name = "batch", .rows = guess_rows(value, &header), .must_drain = true};
    if (value.kind == GM_TEXT) {
        r->base.methods = &json_methods;
        r->json = sql_prepare(c, "SELECT atom, type FROM json_each(?1)");
        bind_value(c, r->json, 1, value);
    } else {
        r->base.methods = &blob_methods;
        r->bytes = value.bytes + sizeof header;
        r->end = value.bytes + value.size;
        r->element = header.element;
        r->width = header.width;
    }
    if (ok(c))
        return &r->base;
    close_batch(&r->base);
    return NULL;
}

/* gpumap_keys and gpumap_array, which make batches. scan/batch.h has their format. */
#include "functions.h"
#include "scan/batch.h"

typedef struct batch_buffer {
    uint8_t *bytes; /* a header's room, then the elements */
    uint64_t size, room, count;
} batch_buffer;

/* Room for `more` bytes at the end. */
static uint8_t *extend(call *c, batch_buffer *d, uint64_t more) {
    uint64_t start = d->bytes ? d->size : sizeof(batch_header), size = start + more;
    if (size > d->room) {
        uint64_t limit = sqlite3_limit(c->db, SQLITE_LIMIT_LENGTH, -1),
                 room = gm_min(size + start, limit);
        uint8_t *larger = size <= limit ? sqlite3_realloc64(d->bytes, room) : NULL;
        if (size > limit)
            fail(c,
                 "the batch is longer than SQLite's limit of %lld bytes for a BLOB; put the keys "
                 "in a table, and pass its name and column",
                 limit);
        if (!larger) {
            fail(c, "out of memory for a batch of %lld bytes", room);
            return NULL;
        }
        *d = (batch_buffer){.bytes = larger, .size = start, .room = room, .count = d->count};
    }
    d->size = size;
    return d->bytes + start;
}

static void result_batch(sqlite3_context *context, batch_buffer *d, batch_element element,
                         uint32_t width) {
    batch_header header = {.element = element, .width = width, .count = d->count};
    memcpy(header.magic, BATCH_MAGIC, sizeof header.magic);
    header.digest = digest_bytes(0, d->bytes + sizeof header, d->size - sizeof header);
    memcpy(d->bytes, &header, sizeof header);
    sqlite3_result_blob64(context, d->bytes, d->size, sqlite3_free);
}

static uint8_t *put(uint8_t *to, const void *from, size_t size) {
    return (uint8_t *)memcpy(to, from, size) + size;
}

void keys_step(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    batch_buffer *d = sqlite3_aggregate_context(context, sizeof *d);
    gm_value value = value_from(c, argv[0]);
    int64_t id = 0;
    if (!d)
        fail_for_memory(c);
    if (argc == 2 && !gm_integral(value_from(c, argv[1]), &id))
        fail(c, "the id given to gpumap_keys must be an integer");
    uint64_t size = gm_has_bytes(value.kind) ? 4ULL + value.size : value.kind == GM_NULL ? 0 : 8;
    uint8_t *to = d && ok(c) ? extend(c, d, size + (argc == 2 ? 9 : 1)) : NULL;
    if (!to) {
        call_end_function(c, context);
        return;
    }
    *to++ = value.kind | (argc == 2 ? HAS_ID : 0);
    if (argc == 2)
        to = put(to, &id, sizeof id);
    if (gm_has_bytes(value.kind))
        put(put(to, &value.size, 4), value.bytes, value.size);
    else if (size)
        put(to, &value.word, 8);
    d->count++;
}

void keys_final(sqlite3_context *context) {
    call frame, *c = begin_function(&frame, context);
    batch_buffer none = {0}, *d = sqlite3_aggregate_context(context, 0);
    d = d ? d : &none;
    if (d->bytes || extend(c, d, 0))
        result_batch(context, d, LISTED, 0);
    call_end_function(c, context);
}

void array_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    static const char *const types[] = {"int32", "uint32", "int64", "float64",
                                        "blob",  "text",   NULL};
    call frame, *c = begin_function(&frame, context);
    gm_value array = value_from(c, argv[0]);
    if (array.kind != GM_BLOB)
        fail(c, "gpumap_array takes a BLOB of packed elements");
    int element = choose(c, "gpumap_array type", (const char *)sqlite3_value_text(argv[1]), types);
    int64_t fixed = element < 0 ? 0 : element_width(element), width = fixed;
    if (argc == 3 && !gm_integral(value_from(c, argv[2]), &width))
        width = 0;
    batch_buffer d = {0};
    if (!ok(c) || width < 1 || width > INT32_MAX || (fixed && width != fixed)) {
        if (fixed)
            fail(c, "the width of %s is %lld", types[element], fixed);
        fail(c, "gpumap_array needs a width in bytes, 1 or more, for blob or text");
    } else if (array.size % width) {
        fail(c, "the array's %u bytes are not a whole number of elements of width %lld", array.size,
             width);
    } else if (extend(c, &d, array.size)) {
        put(d.bytes + sizeof(batch_header), array.bytes, array.size);
        d.count = array.size / width;
        result_batch(context, &d, element, (uint32_t)width);
    }
    call_end_function(c, context);
}

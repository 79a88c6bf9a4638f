/* See arguments.h. */
#include "arguments.h"

#include "batch.h"

static void keep(call *c, kept_argument *kept, sqlite3_value *argument) {
    gm_value value = value_from(c, argument);
    *kept = (kept_argument){.size = value.size};
    if (gm_has_bytes(value.kind)) {
        if (value.kind == GM_BLOB && value.size > sizeof(batch_header))
            value.size = sizeof(batch_header);
        if (!(kept->copy = allocate(c, (size_t)value.size + 1)))
            return;
        value.bytes = memcpy(kept->copy, value.bytes, value.size);
    }
    kept->value = value;
}

static bool matches(call *c, const kept_argument *kept, sqlite3_value *argument) {
    gm_value value = value_from(c, argument);
    if (value.kind != kept->value.kind || value.size != kept->size)
        return false;
    return gm_has_bytes(value.kind) ? !memcmp(value.bytes, kept->value.bytes, kept->value.size)
                                    : value.word == kept->value.word;
}

bool arguments_keep(call *c, arguments *kept, int argc, sqlite3_value **argv) {
    assert(argc <= MAX_ARGUMENTS);
    arguments_free(kept);
    for (; kept->count < argc; kept->count++)
        keep(c, &kept->each[kept->count], argv[kept->count]);
    if (!ok(c))
        arguments_free(kept);
    return ok(c);
}

bool arguments_match(call *c, const arguments *kept, int argc, sqlite3_value **argv) {
    bool same = argc == kept->count;
    for (int i = 0; same && i < argc; i++)
        same = matches(c, &kept->each[i], argv[i]);
    return same;
}

uint64_t arguments_digest(const arguments *kept) {
    uint64_t digest = kept->count;
    for (int i = 0; i < kept->count; i++)
        digest = digest_value(digest, kept->each[i].value);
    return digest;
}

gm_value kept_value(const arguments *kept, int i) {
    bool is_whole = i < kept->count && kept->each[i].size == kept->each[i].value.size;
    return is_whole ? kept->each[i].value : (gm_value){0};
}

void arguments_free(arguments *kept) {
    while (kept->count)
        sqlite3_free(kept->each[--kept->count].copy);
}

/* As gm_append_step, but an array at a time. */
#include "host.h"

#define READ_CODES(type)                                                                           \
    for (size_t i = 0; i < count; i++)                                                             \
    places[i] = ((const type *)from->codes.data)[first + i]

/* Gives the words and kinds of some rows. */
static void read_values(const gm_column *from, uint64_t first, uint32_t count,
                        uint64_t *restrict words, uint8_t *restrict kinds) {
    uint32_t places[GM_CPU_BATCH];
    if (!from->kinds)
        memset(kinds, GM_INTEGER, count);
    if (!from->codes.bytes) {
        memcpy(words, from->words + first, count * sizeof *words);
        if (from->kinds)
            memcpy(kinds, from->kinds + first, count);
        return;
    }
    if (from->codes.bytes == 1)
        READ_CODES(uint8_t);
    else if (from->codes.bytes == 2)
        READ_CODES(uint16_t);
    else
        READ_CODES(uint32_t);
    if (from->codes.encoding == GM_OFFSETS)
        for (size_t i = 0; i < count; i++)
            words[i] = (uint64_t)from->codes.least + places[i];
    else
        for (size_t i = 0; i < count; i++)
            words[i] = from->words[places[i]];
    for (uint32_t i = 0; from->kinds && i < count; i++)
        kinds[i] = from->kinds[places[i]];
}

#define WRITE_CODES(type)                                                                          \
    for (size_t i = 0; i < count; i++)                                                             \
    ((type *)to.data)[first + i] = (type)(words[i] - (uint64_t)to.least)

static void write_codes(const gm_codes to, uint64_t first, uint32_t count, const uint64_t *words) {
    if (to.bytes == 1)
        WRITE_CODES(uint8_t);
    else if (to.bytes == 2)
        WRITE_CODES(uint16_t);
    else
        WRITE_CODES(uint32_t);
}

void gm_host_append(void *context, uint64_t first, uint64_t end) {
    const gm_append_args a = *(const gm_append_args *)context;
    uint64_t own_words[GM_CPU_BATCH];
    uint8_t own_kinds[GM_CPU_BATCH];
    for (uint64_t row = first; row < end; row += GM_CPU_BATCH) {
        const uint32_t count = (uint32_t)gm_min(end - row, GM_CPU_BATCH);
        uint64_t *words = a.to.codes.bytes ? own_words : a.to.words + a.first_row + row;
        uint8_t *kinds = a.to.kinds ? a.to.kinds + a.first_row + row : own_kinds;
        read_values(&a.from, row, count, words, kinds);
        for (uint32_t i = 0; a.arena_offset && i < count; i++)
            words[i] += gm_has_bytes(kinds[i]) ? a.arena_offset : 0;
        if (a.to.codes.bytes)
            write_codes(a.to.codes, a.first_row + row, count, words);
    }
    if (a.to.rowids.data && a.to.rowids.data != a.to.words)
        for (uint64_t row = first; row < end; row++)
            gm_set(a.to.rowids, a.first_row + row,
                   (uint64_t)gm_column_rowid(&a.from, row) - (uint64_t)a.to.first_rowid);
}

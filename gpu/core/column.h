/* A column of values with their rowids, laid out alike on the host and the device. */
#ifndef GM_COLUMN_H
#define GM_COLUMN_H

#include "value.h"

/* What was seen in some rows. The low bits are 1 << gm_kind, for each kind present. */
enum {
    GM_SEEN_NULL = 1 << GM_NULL,
    GM_SEEN_INTEGER = 1 << GM_INTEGER,
    GM_SEEN_NUMBER = GM_SEEN_INTEGER | 1 << GM_REAL,
    GM_SEEN_BLOB = 1 << GM_BLOB,
    GM_SEEN_TEXT = 1 << GM_TEXT | 1 << GM_HEX_UPPER | 1 << GM_HEX_LOWER,
    GM_SEEN_KINDS = 0xFF,
    GM_SEEN_WIDE = 1 << 8,          /* an integer outside 0 to 2^32 - 1 */
    GM_SEEN_GAP = 1 << 9,           /* rowids that do not count up by one */
    GM_SEEN_FAR = 1 << 10,          /* a rowid too far from the first for a 32-bit offset */
    GM_SEEN_NOT_ROWID = 1 << 11,    /* a value other than its row's rowid */
    GM_SEEN_NEEDS_SQLITE = 1 << 12, /* a value that only SQLite can read or convert */
    GM_SEEN_CORRUPT = 1 << 13,
    GM_SEEN_PROBLEMS = GM_SEEN_NEEDS_SQLITE | GM_SEEN_CORRUPT,

    GM_SEEN_DECLINED = 1 << 14,  /* an operation declined a value, and had no helper */
    GM_SEEN_FULL = 1 << 15,      /* a table of groups had no more room */
    GM_SEEN_FEW_LIMBS = 1 << 16, /* a real lay outside a sum's limbs */
    GM_SEEN_SETBACKS = GM_SEEN_DECLINED | GM_SEEN_FULL | GM_SEEN_FEW_LIMBS, /* which end a run */

    GM_SEEN_ORDER = 1 << 17,  /* a total depends on the order of the rows, and goes by rowid */
    GM_SEEN_UNSURE = 1 << 18, /* it may depend on that in some other way */
};

/* The kinds of value that a gm_conversion is sure to leave as they are. */
GM_FN uint32_t gm_kinds_kept_by(uint32_t conversion) {
    switch (conversion) {
    case GM_AS_IS:
        return GM_SEEN_KINDS;
    case GM_WHOLE_AS_REAL:
        return GM_SEEN_KINDS & ~GM_SEEN_INTEGER;
    case GM_AS_NUMBER:
        return GM_SEEN_NULL | GM_SEEN_NUMBER | GM_SEEN_BLOB;
    case GM_AS_NUMERIC:
        return GM_SEEN_NULL | GM_SEEN_INTEGER | GM_SEEN_BLOB;
    case GM_AS_TEXT:
        return GM_SEEN_NULL | GM_SEEN_TEXT | GM_SEEN_BLOB;
    case GM_AS_TRUTH:
        return GM_SEEN_NULL | GM_SEEN_NUMBER;
    case GM_FOR_LIKE:
        return GM_SEEN_KINDS & ~(1U << GM_REAL);
    default:
        return GM_SEEN_NULL | GM_SEEN_BLOB;
    }
}

/* How a resident column is stored, if not as any other: see gm_loader_encode. */
typedef enum gm_encoding {
    GM_PLAIN,
    GM_ONLY_REALS, /* it has no kinds */
    GM_OFFSETS,    /* it has no words, and each row's code is what its integer is above the least */
    GM_DICTIONARY, /* its words and kinds have each value once, and a row's code says which */
} gm_encoding;

typedef struct gm_codes {
    const void *data; /* NULL if it has none */
    int64_t least;
    uint32_t count; /* all are less than this */
    uint8_t bytes;  /* in each: 1, 2 or 4 */
    uint8_t encoding;
    const struct gm_column *values; /* a dictionary's, in order, on the host */
} gm_codes;

/* Codes of GM_OFFSETS, as narrow as so many allow, that are yet to be given memory. */
GM_FN gm_codes gm_codes_for(int64_t least, uint32_t count) {
    gm_codes codes = {NULL, least, count, 4, GM_OFFSETS, NULL};
    codes.bytes = count <= 1 << 8 ? 1 : count <= 1 << 16 ? 2 : 4;
    return codes;
}

/* The same for integers that lie within a span of the least; or none, if that is too wide. */
GM_FN gm_codes gm_offsets_within(int64_t least, uint64_t span) {
    const gm_codes none = {NULL, 0, 0, 0, GM_PLAIN, NULL};
    return span < UINT32_MAX ? gm_codes_for(least, (uint32_t)span + 1) : none;
}

GM_FN uint32_t gm_code_at(const gm_codes *codes, uint64_t row) {
    return codes->bytes == 1   ? ((const uint8_t *)codes->data)[row]
           : codes->bytes == 2 ? ((const uint16_t *)codes->data)[row]
                               : ((const uint32_t *)codes->data)[row];
}

/* A view, which kernels take by value. */
typedef struct gm_column {
    uint64_t rows;
    uint64_t *words; /* a number, or where in the arena its bytes are */
    uint8_t *kinds;  /* NULL if all are integers */
    /* Each entry is a 32-bit size, then bytes, padded to a multiple of 4. Rows may share one. */
    uint8_t *arena;
    uint64_t arena_bytes;
    gm_array rowids; /* offsets from first_rowid; none if they count up; or `words`, as they are */
    int64_t first_rowid;
    uint64_t seen;
    gm_codes codes; /* a column that is not GM_PLAIN is only for pipelines and copies to read */
} gm_column;

/* `count` rows out of some more. Row i of them is number first + n * (1 + gap), where n is picks[i]
 * if there are picks, or else i; and if there is an order, the row that it has at that number. */
typedef struct gm_selection {
    uint64_t count, first, gap;
    gm_array picks, order;
} gm_selection;

GM_FN uint64_t gm_selected(const gm_selection *selection, uint64_t i) {
    uint64_t number = selection->first + (selection->picks.data ? gm_get(selection->picks, i) : i) *
                                             (1 + selection->gap);
    return selection->order.data ? gm_get(selection->order, number) : number;
}

/* And NULLs, in both of these. */
GM_FN bool gm_only_numbers(uint64_t seen) {
    return !(seen & (GM_SEEN_TEXT | GM_SEEN_BLOB | GM_SEEN_PROBLEMS));
}

GM_FN bool gm_only_integers(uint64_t seen) {
    return !(seen & GM_SEEN_KINDS & ~(GM_SEEN_NULL | GM_SEEN_INTEGER));
}

/* What row i of some rows adds to their `seen`. Offsets stay below 2^31, so that two add safely. */
GM_FN uint64_t gm_seen_in(gm_value value, int64_t rowid, int64_t first_rowid, uint64_t i) {
    uint64_t offset = (uint64_t)rowid - (uint64_t)first_rowid;
    bool integer = value.kind == GM_INTEGER;
    return 1U << value.kind | (integer && value.word >> 32 ? GM_SEEN_WIDE : 0) |
           (offset != i ? GM_SEEN_GAP : 0) | (offset >> 31 ? GM_SEEN_FAR : 0) |
           (integer && value.integer == rowid ? 0 : GM_SEEN_NOT_ROWID);
}

/* The place is a row, or a code if the column has those. */
GM_FN gm_value gm_value_at(const gm_column *column, uint64_t place) {
    gm_kind kind = column->kinds ? (gm_kind)column->kinds[place] : GM_INTEGER;
    if (!gm_has_bytes(kind))
        return gm_word_value(kind, column->words[place]);
    const uint32_t *entry = (const uint32_t *)(column->arena + column->words[place]);
    return gm_bytes_value(kind, entry + 1, entry[0]);
}

GM_FN gm_value gm_column_value(const gm_column *column, uint64_t row) {
    const gm_codes *codes = &column->codes;
    if (codes->encoding == GM_ONLY_REALS)
        return gm_word_value(GM_REAL, column->words[row]);
    if (codes->encoding == GM_OFFSETS)
        return gm_word_value(GM_INTEGER, (uint64_t)codes->least + gm_code_at(codes, row));
    return gm_value_at(column, codes->encoding ? gm_code_at(codes, row) : row);
}

GM_FN int64_t gm_column_rowid(const gm_column *column, uint64_t row) {
    if (column->rowids.data && column->rowids.data == column->words)
        return (int64_t)column->words[row];
    uint64_t offset = column->rowids.data ? gm_get(column->rowids, row) : row;
    return (int64_t)((uint64_t)column->first_rowid + offset);
}

/* The arena bytes that a value takes when stored as `kind`. */
GM_FN uint64_t gm_entry_bytes(gm_value value, gm_kind kind) {
    if (!gm_has_bytes(kind))
        return 0;
    return 4 + (gm_is_packed(kind) ? 4 * gm_ceil_div(value.size, 8) : gm_round_up(value.size, 4));
}

/* Writes a value's bytes, packed or not as `kind` says, in whole 32-bit words. */
GM_FN void gm_write_bytes(uint32_t *to, gm_value value, gm_kind kind) {
    uint32_t at = 0;
#ifdef GM_SSE2
    for (; gm_is_packed(kind) && !gm_is_packed(value.kind) && at + 16 <= value.size; at += 16) {
        const uint64_t packed = gm_pack_sixteen(value.bytes + at);
        memcpy(to, &packed, sizeof packed);
        to += 2;
    }
#endif
    for (; at < value.size; at += 8) {
        uint64_t word = gm_word_at(value, at, value.size);
        *to++ = gm_is_packed(kind) ? gm_pack_hex(word) : (uint32_t)word;
        if (!gm_is_packed(kind) && at + 4 < value.size)
            *to++ = (uint32_t)(word >> 32);
    }
}

/* Stores all of a row but its bytes. If the column has codes, they are GM_OFFSETS. */
GM_FN void gm_column_set(const gm_column *column, uint64_t row, gm_kind kind, uint64_t word,
                         int64_t rowid) {
    const gm_codes *codes = &column->codes;
    const uint64_t code = word - (uint64_t)codes->least;
    if (!codes->bytes)
        column->words[row] = word;
    else if (codes->bytes == 1)
        ((uint8_t *)codes->data)[row] = (uint8_t)code;
    else if (codes->bytes == 2)
        ((uint16_t *)codes->data)[row] = (uint16_t)code;
    else
        ((uint32_t *)codes->data)[row] = (uint32_t)code;
    if (column->kinds)
        column->kinds[row] = (uint8_t)kind;
    if (column->rowids.data && column->rowids.data != column->words)
        gm_set(column->rowids, row, (uint64_t)rowid - (uint64_t)column->first_rowid);
}

/* Stores a row, with any bytes at `offset` in the arena. */
GM_FN void gm_column_put(const gm_column *column, uint64_t row, gm_value value, gm_kind kind,
                         int64_t rowid, uint64_t offset) {
    gm_column_set(column, row, kind, gm_has_bytes(kind) ? offset : value.word, rowid);
    if (gm_has_bytes(kind)) {
        uint32_t *entry = (uint32_t *)(column->arena + offset);
        entry[0] = value.size;
        gm_write_bytes(entry + 1, value, kind);
    }
}

#endif

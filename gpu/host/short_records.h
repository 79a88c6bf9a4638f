/*
 * Decodes the short records of a b-tree's leaves with AVX2: a field of four rows at a time, and
 * with no branch on what a record holds. It gives the same values as core/record.h.
 *
 * A record is short if it fits its page and has under 16 KB, any rowid's varint has at most 8
 * bytes, and the header's size and the types up to the last wanted field are a byte each. Other
 * rows, and any that are damaged, are flagged for the caller to decode.
 */
#ifndef GM_SHORT_RECORDS_H
#define GM_SHORT_RECORDS_H

#include "lanes.h"

enum { GM_CELLS_AT_ONCE = 8, GM_LAST_SHORT_POSITION = 125 };

#ifdef __AVX2__

/* The rows of a sheet. Those after the last, up to a multiple of GM_LANES, repeat the first. */
typedef struct gm_short_records {
    /* Where each row's cell is, from the start of the pages. Finding them may write some more. */
    uint32_t cells[GM_CPU_BATCH + GM_CELLS_AT_ONCE];
    /* Once opened: */
    uint64_t starts[GM_CPU_BATCH]; /* the addresses of the records */
    uint32_t sizes[GM_CPU_BATCH];  /* of the records; 0 if flagged */
    uint64_t
        headers[GM_CPU_BATCH]; /* 8 bytes of each. The first are the header's size, then types */
    uint32_t header_word;      /* which 8 those are. If not the first: */
    uint32_t header_sizes[GM_CPU_BATCH];
    uint32_t passed[GM_CPU_BATCH]; /* the bytes of the header, and of the fields before those */
    uint64_t rowids[GM_CPU_BATCH]; /* varints, as big-endian numbers */
    uint8_t flagged[GM_CPU_BATCH / GM_LANES]; /* a bit for each lane */
} gm_short_records;

/* A cell that lies outside its page or among its pointers is moved to the page's last byte, where
 * it has no room, and where GM_PAGE_PADDING covers all that is read of it. */
GM_FN uint32_t gm_short_cell(const gm_pages *pages, const gm_segment *leaf, uint32_t cell) {
    const uint32_t least = gm_pointer_offset(GM_TABLE_LEAF, gm_pointers_of(leaf));
    const uint32_t offset =
        gm_be16(pages->bytes + leaf->page + gm_pointer_offset(GM_TABLE_LEAF, cell));
    return leaf->page + (uint32_t)gm_min(offset - least, pages->page_size - 1 - least) + least;
}

/* The same for `count` cells from `first`, and for any more up to a multiple of GM_CELLS_AT_ONCE.
 */
GM_FN void gm_short_cells(const gm_pages *pages, const gm_segment *leaf, uint32_t first,
                          uint32_t count, uint32_t *cells) {
    const uint8_t *pointers = pages->bytes + leaf->page + gm_pointer_offset(GM_TABLE_LEAF, first);
    const uint32_t least = gm_pointer_offset(GM_TABLE_LEAF, gm_pointers_of(leaf));
    const __m128i swap = _mm_setr_epi8(1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14);
    const __m256i header = _mm256_set1_epi32((int)least),
                  start = _mm256_set1_epi32((int)(leaf->page + least));
    const __m256i last = _mm256_set1_epi32((int)(pages->page_size - 1 - least));
    for (size_t i = 0; i < count; i += GM_CELLS_AT_ONCE) {
        __m256i offsets = _mm256_cvtepu16_epi32(
            _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(pointers + 2 * i)), swap));
        offsets = _mm256_min_epu32(_mm256_sub_epi32(offsets, header), last);
        gm_store_lanes(cells + i, _mm256_add_epi32(offsets, start));
    }
}

/* Reads 18 bytes of each row's cell, which have its size, any rowid and the start of its header. A
 * record of over `most_bytes` overflows its page. */
static void gm_open_short_records(gm_short_records *records, const gm_pages *pages, uint32_t count,
                                  bool has_rowids, uint32_t most_bytes) {
    for (uint32_t i = count; i % GM_LANES; i++)
        records->cells[i] = records->cells[0];
    records->header_word = 0;
    const uint8_t *const bytes = pages->bytes;
    const __m256i zero = {0}, all_bits = gm_each_lane(64);
    const __m256i rowid_bytes = gm_each_lane(has_rowids ? GM_EACH_BYTE(1) : 0);
    const __m256i too_long = gm_each_lane(gm_min(most_bytes + 1, 1 << 14));
    const __m256i in_page = gm_each_lane(pages->page_size - 1);
    const __m256i after_size = gm_each_lane((uintptr_t)bytes + 1);
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        const uint8_t *at[GM_LANES];
        uint64_t sizes = 0;
        GM_UNROLL(4)
        for (int lane = 0; lane < GM_LANES; lane++) {
            const uint8_t *cell = bytes + records->cells[i + lane];
            uint16_t two_bytes;
            memcpy(&two_bytes, cell, sizeof two_bytes);
            sizes |= (uint64_t)two_bytes << 16 * lane;
            at[lane] = cell + 1 + (two_bytes >> 7 & 1);
        }
        __m256i cells = gm_widened_at(records->cells + i);
        /* A size with a third byte comes out as too long. */
        const __m256i two = _mm256_cvtepu16_epi64(_mm_cvtsi64_si128((int64_t)sizes));
        const __m256i seven = two & gm_each_lane(0x7F),
                      more = _mm256_srli_epi64(two, 7) & gm_each_lane(1);
        const __m256i size = _mm256_blendv_epi8(
            seven,
            _mm256_slli_epi64(seven, 7) | _mm256_srli_epi64(two, 8) | (two & gm_each_lane(0x8000)),
            zero - more);
        const gm_word_pairs pairs = gm_first_pairs(at);
        const __m256i low = pairs.low, high = pairs.high;
        __m256i last_bytes = ~low & gm_each_lane(GM_EACH_BYTE(0x80));
        __m256i varint = last_bytes ^ _mm256_sub_epi64(last_bytes, gm_each_lane(1));
        __m256i length = _mm256_sad_epu8(varint & rowid_bytes, zero);
        __m256i bits = _mm256_slli_epi64(length, 3);
        __m256i good = ~_mm256_cmpeq_epi64(last_bytes, zero) &
                       _mm256_cmpgt_epi64(size, gm_each_lane(1)) &
                       _mm256_cmpgt_epi64(too_long, size) &
                       ~_mm256_cmpgt_epi64(more + length + size, ~cells & in_page);
        gm_store_lanes(records->starts + i, after_size + cells + more + length);
        gm_store_lanes(records->headers + i,
                       _mm256_srlv_epi64(low, bits) | _mm256_sllv_epi64(high, all_bits - bits));
        gm_store_lanes(records->rowids + i,
                       _mm256_srlv_epi64(gm_swap_lane_bytes(low), all_bits - bits));
        gm_store_narrowed(records->sizes + i, size & good);
        records->flagged[i / GM_LANES] = gm_lane_bits(~good);
    }
}

/* Closes up the groups of 7 bits: within pairs of bytes, then pairs of those, and so on. */
static void gm_read_short_rowids(const gm_short_records *records, uint32_t count, void *rowids) {
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        __m256i x = gm_lanes_at(records->rowids + i) & gm_each_lane(GM_EACH_BYTE(0x7F));
        x = _mm256_maddubs_epi16(_mm256_set1_epi16((int16_t)0x8001), x);
        x = _mm256_madd_epi16(x, _mm256_set1_epi32(0x40000001));
        x = (x & gm_each_lane(UINT32_MAX)) | _mm256_slli_epi64(_mm256_srli_epi64(x, 32), 28);
        gm_store_lanes((uint64_t *)rowids + i, x);
    }
}

/* Looks each byte up in a table of 16. */
#define GM_LOOK_UP(bytes, ...)                                                                     \
    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_setr_epi8(__VA_ARGS__)), bytes)

/* The size of the value for each byte as a type; but a header's first byte is a size already. */
GM_FN __m256i gm_sizes_in_headers(__m256i headers, bool is_first) {
    const __m256i twelve = _mm256_set1_epi8(12);
    __m256i numbers = GM_LOOK_UP(_mm256_min_epu8(headers, twelve), 0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0,
                                 0, 0, 0, 0, 0);
    __m256i bytes = _mm256_avg_epu8(_mm256_subs_epu8(headers, _mm256_set1_epi8(13)), (__m256i){0});
    return _mm256_blendv_epi8(numbers | bytes, headers, gm_each_lane(is_first ? 0xFF : 0));
}

/* The kind for the type in each lane. Types from 12 on alternate between blob and text. A reserved
 * type is given the "kind" whose bit is GM_SEEN_NEEDS_SQLITE. */
GM_FN __m256i gm_kinds_of_types(__m256i types) {
    const char reserved = (char)__builtin_ctz(GM_SEEN_NEEDS_SQLITE);
    __m256i folded = _mm256_min_epu8(types, (types & gm_each_lane(1)) | gm_each_lane(12));
    return GM_LOOK_UP(folded, GM_NULL, GM_INTEGER, GM_INTEGER, GM_INTEGER, GM_INTEGER, GM_INTEGER,
                      GM_INTEGER, GM_REAL, GM_INTEGER, GM_INTEGER, reserved, reserved, GM_BLOB,
                      GM_TEXT, 0, 0);
}

/* Moves on to the next 8 bytes of each header. A record that has no more is read from its start,
 * and the fields there are flagged as past its end. */
static void gm_next_header_word(gm_short_records *records, uint32_t count) {
    const bool is_first = !records->header_word++;
    const __m256i zero = {0}, skipped = gm_each_lane(8ULL * records->header_word);
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        const __m256i header = gm_lanes_at(records->headers + i);
        __m256i sizes = _mm256_sad_epu8(gm_sizes_in_headers(header, is_first), zero);
        if (is_first)
            gm_store_narrowed(records->header_sizes + i, header & gm_each_lane(0xFF));
        else
            sizes += gm_widened_at(records->passed + i);
        gm_store_narrowed(records->passed + i, sizes);
        const __m256i good = _mm256_cmpeq_epi64(header & gm_each_lane(GM_EACH_BYTE(0x80)), zero);
        gm_store_narrowed(records->sizes + i, gm_widened_at(records->sizes + i) & good);
        records->flagged[i / GM_LANES] |= gm_lane_bits(~good);
        uint64_t next[GM_LANES];
        gm_store_lanes(
            next, gm_lanes_at(records->starts + i) +
                      (skipped & _mm256_cmpgt_epi64(gm_widened_at(records->sizes + i), skipped)));
        gm_store_lanes(records->headers + i, gm_first_words(next));
    }
}

/* Gives a field's kinds and sizes, and as its words where its bytes are. So it is whole if it is
 * all text or blobs. Returns the kinds that it has, in the rows that it does not flag. */
GM_FN uint32_t gm_locate_in_word(gm_short_records *records, uint32_t count, int position,
                                 const gm_row values, const bool is_first) {
    const __m128i shift = _mm_cvtsi32_si128(8 * ((position + 1) % 8));
    const uint64_t before = (1ULL << 8 * ((position + 1) % 8)) - 1;
    const __m256i byte = gm_each_lane(0xFF), zero = {0};
    __m256i seen = zero;
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        __m256i header = gm_lanes_at(records->headers + i),
                sizes = gm_sizes_in_headers(header, is_first);
        __m256i offset = _mm256_sad_epu8(sizes & gm_each_lane(before), zero);
        __m256i header_size = header & byte;
        if (!is_first) {
            offset += gm_widened_at(records->passed + i);
            header_size = gm_widened_at(records->header_sizes + i);
        }
        __m256i size = _mm256_srl_epi64(sizes, shift) & byte;
        __m256i kind = gm_kinds_of_types(_mm256_srl_epi64(header, shift) & byte);
        __m256i long_types = header & gm_each_lane((before << 8 | 0xFF) & GM_EACH_BYTE(0x80));
        /* The field may end where the record does, and must if its type is the header's last. So
         * ending there counts as one more byte of header. */
        __m256i end = offset + size, record_end = gm_widened_at(records->sizes + i);
        __m256i room = _mm256_sub_epi32(header_size, _mm256_cmpeq_epi32(end, record_end));
        __m256i good = _mm256_cmpeq_epi64(long_types, zero) &
                       _mm256_cmpgt_epi32(room, gm_each_lane(position + 2)) &
                       ~_mm256_cmpgt_epi32(end, record_end);
        good = _mm256_shuffle_epi32(good, _MM_SHUFFLE(2, 2, 0, 0));
        records->flagged[i / GM_LANES] |= gm_lane_bits(~good);
        seen |= _mm256_sllv_epi64(good & gm_each_lane(1), kind);
        gm_store_lanes(values.words + i, gm_lanes_at(records->starts + i) + (offset & good));
        gm_store_narrowed(values.sizes + i, size);
        uint32_t kinds[GM_LANES];
        gm_store_narrowed(kinds, kind);
        _mm_storeu_si32(values.kinds + i, _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)kinds),
                                                           _mm_set1_epi32(0x0C080400)));
    }
    return (uint32_t)(seen[0] | seen[1] | seen[2] | seen[3]);
}

/* The field's type is in the present word of the headers. */
static uint32_t gm_locate_short_field(gm_short_records *records, uint32_t count, int position,
                                      const gm_row values) {
    return records->header_word ? gm_locate_in_word(records, count, position, values, false)
                                : gm_locate_in_word(records, count, position, values, true);
}

/* Finishes a field that was located, by reading its numbers and NULLs. Returns false, with the
 * field spoilt, if it has a NaN. */
static bool gm_read_short_numbers(const gm_short_records *records, uint32_t count, int position,
                                  const gm_row values) {
    const __m128i type_shift = _mm_cvtsi32_si128(8 * ((position + 1) % 8));
    __m256i nans = {0};
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        __m256i stored = gm_first_words(values.words + i);
        __m256i type =
            _mm256_srl_epi64(gm_lanes_at(records->headers + i), type_shift) & gm_each_lane(0xFF);
        __m256i size = gm_widened_at(values.sizes + i);
        __m256i shift = gm_each_lane(64) - _mm256_slli_epi64(size, 3);
        __m256i sign = _mm256_srlv_epi64(gm_each_lane(GM_SIGN_BIT), shift);
        __m256i number = _mm256_srlv_epi64(gm_swap_lane_bytes(stored), shift);
        number = _mm256_sub_epi64(number ^ sign, sign);
        number |= _mm256_srli_epi64(_mm256_cmpeq_epi64(type, gm_each_lane(9)), 63);
        nans |= _mm256_cmpeq_epi64(type, gm_each_lane(7)) &
                _mm256_cmpgt_epi64(number & gm_each_lane(INT64_MAX), gm_each_lane(0x7FFULL << 52));
        __m256i has_bytes = _mm256_cmpgt_epi64(type, gm_each_lane(11));
        gm_store_lanes(values.words + i,
                       _mm256_blendv_epi8(number, gm_lanes_at(values.words + i), has_bytes));
        gm_store_narrowed(values.sizes + i, size & has_bytes);
    }
    return !gm_lane_bits(nans);
}

#endif
#endif

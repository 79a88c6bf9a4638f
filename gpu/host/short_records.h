/*
 * Decodes the short records of a b-tree's leaves with AVX2: a field of four rows at a time, and
 * with no branch on what a record holds. It gives the same values as core/record.h.
 *
 * A record is short if it has under 128 bytes, any rowid's varint has at most 8, and the types up
 * to the last wanted field are a byte each and lie in its first 8. Other rows, and any that are
 * damaged, are flagged for the caller to decode.
 */
#ifndef GM_SHORT_RECORDS_H
#define GM_SHORT_RECORDS_H

#include "host.h"

enum { GM_LANES = 4, GM_CELLS_AT_ONCE = 8, GM_LAST_SHORT_POSITION = 6 };

#ifdef __AVX2__

/* The rows of a block. Those after the last, up to a multiple of GM_LANES, repeat the first. */
typedef struct gm_short_records {
    /* Where each row's cell is, from the start of the pages. Finding them may write some more. */
    uint32_t cells[GM_CPU_BATCH + GM_CELLS_AT_ONCE];
    /* Once opened: */
    uint64_t starts[GM_CPU_BATCH];  /* the addresses of the records */
    uint32_t sizes[GM_CPU_BATCH];   /* of the records; 0 if flagged */
    uint64_t headers[GM_CPU_BATCH]; /* the record's first 8 bytes: the header's size, then types */
    uint64_t rowids[GM_CPU_BATCH];  /* varints, as big-endian numbers */
    uint8_t flagged[GM_CPU_BATCH / GM_LANES]; /* a bit for each lane */
} gm_short_records;

GM_FN __m256i gm_lanes_at(const void *from) {
    return _mm256_loadu_si256(from);
}

GM_FN void gm_store_lanes(void *to, __m256i lanes) {
    _mm256_storeu_si256(to, lanes);
}

GM_FN __m256i gm_each_lane(uint64_t word) {
    return _mm256_set1_epi64x((int64_t)word);
}

GM_FN uint8_t gm_lane_bits(__m256i lanes) {
    return (uint8_t)_mm256_movemask_pd((__m256d)lanes);
}

/* A byte for each lane, which is 1 if the lane is all ones. */
GM_FN uint32_t gm_lane_flags(__m256i lanes) {
    return gm_lane_bits(lanes) * 0x00204081U & 0x01010101U;
}

/* The 8 bytes at each of GM_LANES addresses. */
GM_FN __m256i gm_first_words(const uint64_t *addresses) {
    __m256i words = {0};
    GM_UNROLL(4)
    for (int lane = 0; lane < GM_LANES; lane++)
        words[lane] = (int64_t)gm_load(gm_word_value(GM_BLOB, addresses[lane]).bytes, 8);
    return words;
}

typedef struct gm_word_pairs {
    __m256i low, high;
} gm_word_pairs;

/* The 16 bytes at each of GM_LANES addresses, as two words. */
GM_FN gm_word_pairs gm_first_pairs(const uint8_t *const *at) {
    __m256i even = _mm256_loadu2_m128i((const __m128i_u *)at[2], (const __m128i_u *)at[0]);
    __m256i odd = _mm256_loadu2_m128i((const __m128i_u *)at[3], (const __m128i_u *)at[1]);
    return (gm_word_pairs){_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd)};
}

GM_FN __m256i gm_widened_at(const uint32_t *from) {
    return _mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *)from));
}

GM_FN void gm_store_narrowed(uint32_t *to, __m256i lanes) {
    lanes = _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
    _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(lanes));
}

GM_FN __m256i gm_swap_lane_bytes(__m256i lanes) {
    return _mm256_shuffle_epi8(lanes, _mm256_broadcastsi128_si256(_mm_setr_epi8(
                                          7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8)));
}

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

/* Reads 17 bytes of each row's cell, which have its size, any rowid and the start of its header. A
 * record of over `most_bytes` overflows its page. */
static void gm_open_short_records(gm_short_records *records, const gm_pages *pages, uint32_t count,
                                  bool has_rowids, uint32_t most_bytes) {
    for (uint32_t i = count; i % GM_LANES; i++)
        records->cells[i] = records->cells[0];
    const uint8_t *const bytes = pages->bytes;
    const __m256i zero = {0}, all_bits = gm_each_lane(64);
    const __m256i rowid_bytes = gm_each_lane(has_rowids ? GM_EACH_BYTE(1) : 0);
    const __m256i too_long = gm_each_lane(gm_min(most_bytes + 1, 128));
    const __m256i in_page = gm_each_lane(pages->page_size - 1);
    const __m256i after_size = gm_each_lane((uintptr_t)bytes + 1);
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        const uint8_t *at[GM_LANES];
        uint32_t sizes = 0;
        GM_UNROLL(4)
        for (int lane = 0; lane < GM_LANES; lane++) {
            const uint8_t *cell = bytes + records->cells[i + lane];
            sizes |= (uint32_t)*cell << 8 * lane;
            at[lane] = cell + 1;
        }
        __m256i cells = gm_widened_at(records->cells + i);
        __m256i size = _mm256_cvtepu8_epi64(_mm_cvtsi32_si128((int)sizes));
        const gm_word_pairs pairs = gm_first_pairs(at);
        const __m256i low = pairs.low, high = pairs.high;
        __m256i last_bytes = ~low & gm_each_lane(GM_EACH_BYTE(0x80));
        __m256i varint = last_bytes ^ _mm256_sub_epi64(last_bytes, gm_each_lane(1));
        __m256i length = _mm256_sad_epu8(varint & rowid_bytes, zero);
        __m256i bits = _mm256_slli_epi64(length, 3);
        __m256i good = ~_mm256_cmpeq_epi64(last_bytes, zero) &
                       _mm256_cmpgt_epi64(size, gm_each_lane(1)) &
                       _mm256_cmpgt_epi64(too_long, size) &
                       ~_mm256_cmpgt_epi64(length + size, ~cells & in_page);
        gm_store_lanes(records->starts + i, after_size + cells + length);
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

/* The size of the value for each byte as a type; but the first byte is a size already. */
GM_FN __m256i gm_sizes_in_headers(__m256i headers) {
    const __m256i twelve = _mm256_set1_epi8(12);
    __m256i numbers = GM_LOOK_UP(_mm256_min_epu8(headers, twelve), 0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0,
                                 0, 0, 0, 0, 0);
    __m256i bytes = _mm256_avg_epu8(_mm256_subs_epu8(headers, _mm256_set1_epi8(13)), (__m256i){0});
    return _mm256_blendv_epi8(numbers | bytes, headers, gm_each_lane(0xFF));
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

/* Gives a field's kinds and sizes, and as its words where its bytes are. So it is whole if it is
 * all text or blobs. Returns the kinds that it has, in the rows that it does not flag. */
static uint32_t gm_locate_short_field(gm_short_records *records, uint32_t count, int position,
                                      const gm_row values) {
    const __m128i shift = _mm_cvtsi32_si128(8 * (position + 1));
    const uint64_t before = (1ULL << 8 * (position + 1)) - 1;
    const __m256i byte = gm_each_lane(0xFF), zero = {0};
    __m256i seen = zero;
    for (uint32_t i = 0; i < count; i += GM_LANES) {
        __m256i header = gm_lanes_at(records->headers + i), sizes = gm_sizes_in_headers(header);
        __m256i offset = _mm256_sad_epu8(sizes & gm_each_lane(before), zero);
        __m256i size = _mm256_srl_epi64(sizes, shift) & byte;
        __m256i kind = gm_kinds_of_types(_mm256_srl_epi64(header, shift) & byte);
        __m256i long_types = header & gm_each_lane((before << 8 | 0xFF) & GM_EACH_BYTE(0x80));
        /* The field may end where the record does, and must if its type is the header's last. So
         * ending there counts as one more byte of header. */
        __m256i end = offset + size, record_end = gm_widened_at(records->sizes + i);
        __m256i room = _mm256_sub_epi32(header & byte, _mm256_cmpeq_epi32(end, record_end));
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

/* Finishes a field that was located, by reading its numbers and NULLs. Returns false, with the
 * field spoilt, if it has a NaN. */
static bool gm_read_short_numbers(const gm_short_records *records, uint32_t count, int position,
                                  const gm_row values) {
    const __m128i type_shift = _mm_cvtsi32_si128(8 * (position + 1));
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

/* xxHash and MurmurHash3, as their authors specify them, for any length and alignment. */
#ifndef GM_HASH_H
#define GM_HASH_H

#include "base.h"

typedef enum gm_hasher {
    GM_XXHASH64, /* the default */
    GM_XXHASH32,
    GM_MURMUR3_32,
    GM_MURMUR3_X86_128,
    GM_MURMUR3_X64_128,
    GM_HASHERS
} gm_hasher;

/* Bytes to hash: in memory or, where `bytes` is NULL, up to 8 in `word`. Inlined with a word and a
 * constant size, each hash folds down to a few multiplications. */
typedef struct gm_message {
    const uint8_t *bytes;
    uint64_t word;
    uint64_t size;
} gm_message;

/* A hash of up to 128 bits. What an algorithm does not produce is zero. */
typedef struct gm_digest {
    uint64_t low, high;
} gm_digest;

/* Up to `size` bytes from offset `at`, with zeros for those past the end. */
GM_FN uint64_t gm_message_at(gm_message m, uint64_t at, uint32_t size) {
    if (at >= m.size)
        return 0;
    size = (uint32_t)gm_min(size, m.size - at);
    return m.bytes ? gm_load(m.bytes + at, size)
                   : m.word >> 8 * (at & 7) & UINT64_MAX >> (64 - 8 * size);
}

GM_FN uint32_t gm_message_u32(gm_message m, uint64_t at) {
    return (uint32_t)gm_message_at(m, at, 4);
}

GM_FN uint32_t gm_rotl32(uint32_t x, int by) {
    return x << by | x >> (32 - by);
}

GM_FN uint64_t gm_rotl64(uint64_t x, int by) {
    return x << by | x >> (64 - by);
}

GM_FN uint32_t gm_xxhash32(gm_message m, uint32_t seed) {
    const uint32_t p1 = 2654435761U, p2 = 2246822519U, p3 = 3266489917U, p4 = 668265263U,
                   p5 = 374761393U;
    uint64_t at = 0;
    uint32_t h = seed + p5;
    if (m.size >= 16) {
        uint32_t lane[4] = {seed + p1 + p2, seed + p2, seed, seed - p1};
        while (at + 16 <= m.size)
            for (int i = 0; i < 4; i++, at += 4)
                lane[i] = gm_rotl32(lane[i] + gm_message_u32(m, at) * p2, 13) * p1;
        h = gm_rotl32(lane[0], 1) + gm_rotl32(lane[1], 7) + gm_rotl32(lane[2], 12) +
            gm_rotl32(lane[3], 18);
    }
    h += (uint32_t)m.size;
    for (; at + 4 <= m.size; at += 4)
        h = gm_rotl32(h + gm_message_u32(m, at) * p3, 17) * p4;
    for (; at < m.size; at++)
        h = gm_rotl32(h + (uint32_t)gm_message_at(m, at, 1) * p5, 11) * p1;
    h = (h ^ h >> 15) * p2;
    h = (h ^ h >> 13) * p3;
    return h ^ h >> 16;
}

#define GM_XXH_P1 0x9E3779B185EBCA87ULL
#define GM_XXH_P2 0xC2B2AE3D27D4EB4FULL

GM_FN uint64_t gm_xxhash64_round(uint64_t lane, uint64_t word) {
    return gm_rotl64(lane + word * GM_XXH_P2, 31) * GM_XXH_P1;
}

GM_FN uint64_t gm_xxhash64(gm_message m, uint64_t seed) {
    const uint64_t p1 = GM_XXH_P1, p2 = GM_XXH_P2, p3 = 0x165667B19E3779F9ULL,
                   p4 = 0x85EBCA77C2B2AE63ULL, p5 = 0x27D4EB2F165667C5ULL;
    uint64_t at = 0, h = seed + p5;
    if (m.size >= 32) {
        uint64_t lane[4] = {seed + p1 + p2, seed + p2, seed, seed - p1};
        while (at + 32 <= m.size)
            for (int i = 0; i < 4; i++, at += 8)
                lane[i] = gm_xxhash64_round(lane[i], gm_message_at(m, at, 8));
        h = gm_rotl64(lane[0], 1) + gm_rotl64(lane[1], 7) + gm_rotl64(lane[2], 12) +
            gm_rotl64(lane[3], 18);
        for (int i = 0; i < 4; i++)
            h = (h ^ gm_xxhash64_round(0, lane[i])) * p1 + p4;
    }
    h += m.size;
    for (; at + 8 <= m.size; at += 8)
        h = gm_rotl64(h ^ gm_xxhash64_round(0, gm_message_at(m, at, 8)), 27) * p1 + p4;
    for (; at + 4 <= m.size; at += 4)
        h = gm_rotl64(h ^ gm_message_at(m, at, 4) * p1, 23) * p2 + p3;
    for (; at < m.size; at++)
        h = gm_rotl64(h ^ gm_message_at(m, at, 1) * p5, 11) * p1;
    h = (h ^ h >> 33) * p2;
    h = (h ^ h >> 29) * p3;
    return h ^ h >> 32;
}

GM_FN uint32_t gm_mix32(uint32_t h) {
    h = (h ^ h >> 16) * 0x85EBCA6BU;
    h = (h ^ h >> 13) * 0xC2B2AE35U;
    return h ^ h >> 16;
}

/* A bijection that scatters every bit. */
GM_FN uint64_t gm_mix64(uint64_t h) {
    h = (h ^ h >> 33) * 0xFF51AFD7ED558CCDULL;
    h = (h ^ h >> 33) * 0xC4CEB9FE1A85EC53ULL;
    return h ^ h >> 33;
}

/* In each MurmurHash3, a last, partial block is absorbed like the others but not stirred. */

GM_FN uint32_t gm_murmur3_32(gm_message m, uint32_t h) {
    for (uint64_t at = 0; at < m.size; at += 4) {
        h ^= gm_rotl32(gm_message_u32(m, at) * 0xCC9E2D51U, 15) * 0x1B873593U;
        if (at + 4 <= m.size)
            h = gm_rotl32(h, 13) * 5 + 0xE6546B64U;
    }
    return gm_mix32(h ^ (uint32_t)m.size);
}

GM_FN void gm_murmur3_share(uint32_t h[4]) {
    h[0] += h[1] + h[2] + h[3];
    for (int i = 1; i < 4; i++)
        h[i] += h[0];
}

GM_FN gm_digest gm_murmur3_x86_128(gm_message m, uint32_t seed) {
    const uint32_t times[4] = {0x239B961BU, 0xAB0E9789U, 0x38B34AE5U, 0xA1E38B93U};
    const uint32_t plus[4] = {0x561CCD1BU, 0x0BCAA747U, 0x96CD1C35U, 0x32AC3B17U};
    uint32_t h[4] = {seed, seed, seed, seed};
    for (uint64_t at = 0; at < m.size;) {
        bool whole = at + 16 <= m.size;
        for (int i = 0; i < 4; i++, at += 4) {
            h[i] ^= gm_rotl32(gm_message_u32(m, at) * times[i], 15 + i) * times[(i + 1) % 4];
            if (whole)
                h[i] = (gm_rotl32(h[i], 19 - 2 * i) + h[(i + 1) % 4]) * 5 + plus[i];
        }
    }
    for (int i = 0; i < 4; i++)
        h[i] ^= (uint32_t)m.size;
    gm_murmur3_share(h);
    for (int i = 0; i < 4; i++)
        h[i] = gm_mix32(h[i]);
    gm_murmur3_share(h);
    gm_digest digest = {h[0] | (uint64_t)h[1] << 32, h[2] | (uint64_t)h[3] << 32};
    return digest;
}

GM_FN gm_digest gm_murmur3_x64_128(gm_message m, uint32_t seed) {
    const uint64_t c1 = 0x87C37B91114253D5ULL, c2 = 0x4CF5AD432745937FULL;
    uint64_t a = seed, b = seed;
    for (uint64_t at = 0; at < m.size; at += 16) {
        bool whole = at + 16 <= m.size;
        a ^= gm_rotl64(gm_message_at(m, at, 8) * c1, 31) * c2;
        if (whole)
            a = (gm_rotl64(a, 27) + b) * 5 + 0x52DCE729;
        b ^= gm_rotl64(gm_message_at(m, at + 8, 8) * c2, 33) * c1;
        if (whole)
            b = (gm_rotl64(b, 31) + a) * 5 + 0x38495AB5;
    }
    b ^= m.size;
    a = (a ^ m.size) + b;
    b = gm_mix64(a + b);
    a = gm_mix64(a) + b;
    gm_digest digest = {a, a + b};
    return digest;
}

GM_FN uint32_t gm_hash_bits(gm_hasher hasher) {
    return hasher == GM_XXHASH64 ? 64 : hasher == GM_XXHASH32 || hasher == GM_MURMUR3_32 ? 32 : 128;
}

/* Only xxhash64 uses more than 32 bits of the seed. */
GM_FN gm_digest gm_hash(gm_hasher hasher, gm_message m, uint64_t seed) {
    if (hasher == GM_MURMUR3_X86_128)
        return gm_murmur3_x86_128(m, (uint32_t)seed);
    if (hasher == GM_MURMUR3_X64_128)
        return gm_murmur3_x64_128(m, (uint32_t)seed);
    gm_digest digest = {hasher == GM_XXHASH64   ? gm_xxhash64(m, seed)
                        : hasher == GM_XXHASH32 ? gm_xxhash32(m, (uint32_t)seed)
                                                : gm_murmur3_32(m, (uint32_t)seed),
                        0};
    return digest;
}

#endif

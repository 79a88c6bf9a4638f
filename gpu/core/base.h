/* What lets the headers of this folder compile as C for the host and as CUDA for the device. */
#ifndef GM_BASE_H
#define GM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "gpumap needs a little-endian machine"
#endif

#ifdef __CUDACC__
#define GM_FN static __host__ __device__ __forceinline__
#define GM_UNROLL(times)
#else
#ifdef __OPTIMIZE__
#define GM_FN static inline __attribute__((always_inline, unused))
#else /* GCC could not then inline one that is passed to another */
#define GM_FN static inline __attribute__((unused))
#endif
#define GM_PRAGMA(text) _Pragma(#text)
#define GM_UNROLL(times) GM_PRAGMA(GCC unroll times) /* nvcc needs no telling */
#endif

/* clang-format off */
#ifdef __cplusplus
#define GM_BEGIN_C extern "C" {
#define GM_END_C }
#else
#define GM_BEGIN_C
#define GM_END_C
#endif
/* clang-format on */

typedef enum gm_device { GM_CPU, GM_GPU, GM_DEVICES } gm_device;

#define GM_NONE UINT64_MAX /* no slot, no row */

GM_FN uint64_t gm_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

GM_FN uint64_t gm_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

GM_FN uint64_t gm_ceil_div(uint64_t a, uint64_t b) {
    return (a + b - 1) / b;
}

GM_FN uint64_t gm_round_up(uint64_t a, uint64_t multiple) {
    return gm_ceil_div(a, multiple) * multiple;
}

GM_FN uint64_t gm_mul_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    return __umul64hi(a, b);
#else
    return (uint64_t)(((__uint128_t)a * b) >> 64);
#endif
}

GM_FN uint64_t gm_swap_bytes(uint64_t x) {
#ifdef __CUDA_ARCH__
    return (uint64_t)__byte_perm((uint32_t)x, 0, 0x0123) << 32 | __byte_perm(x >> 32, 0, 0x0123);
#else
    return __builtin_bswap64(x);
#endif
}

/* x must not be 0. */
GM_FN int gm_leading_zeros(uint64_t x) {
#ifdef __CUDA_ARCH__
    return __clzll((long long)x);
#else
    return __builtin_clzll(x);
#endif
}

/* Nor here. */
GM_FN int gm_trailing_zeros(uint64_t x) {
#ifdef __CUDA_ARCH__
    return __ffsll((long long)x) - 1;
#else
    return __builtin_ctzll(x);
#endif
}

GM_FN int gm_count_ones(uint64_t x) {
#ifdef __CUDA_ARCH__
    return __popcll(x);
#elif defined(__x86_64__) && !defined(__POPCNT__) /* where the built-in would be a call */
    x -= x >> 1 & 0x5555555555555555;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    return (int)(((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56);
#else
    return __builtin_popcountll(x);
#endif
}

/* The `size` bytes at p, 1 to 8, as a little-endian number. p may have any alignment. The device
 * reads the aligned words around them, which its allocations always include. */
GM_FN uint64_t gm_load(const uint8_t *p, uint32_t size) {
#ifdef __CUDA_ARCH__
    uint32_t skip = (uintptr_t)p & 7;
    const uint64_t *aligned = (const uint64_t *)(p - skip);
    uint64_t word = aligned[0] >> 8 * skip;
    if (skip + size > 8)
        word |= aligned[1] << (64 - 8 * skip);
    return word & UINT64_MAX >> (64 - 8 * size);
#else
    if (size == 8) {
        uint64_t word;
        memcpy(&word, p, 8);
        return word;
    }
    if (size >= 4) {
        uint32_t low, high;
        memcpy(&low, p, 4);
        memcpy(&high, p + size - 4, 4);
        return low | (uint64_t)high << 8 * (size - 4);
    }
    return p[0] | (uint64_t)p[size / 2] << 8 * (size / 2) | (uint64_t)p[size - 1] << 8 * (size - 1);
#endif
}

/* Starts to fetch memory that is soon to be written. A GPU has other threads to run meanwhile. */
GM_FN void gm_prefetch(const void *p) {
#ifndef __CUDA_ARCH__

    __builtin_prefetch(p, 1);
#endif
}

/* An array of 32-bit or 64-bit words. */
typedef struct gm_array {
    void *data;
    bool wide;
} gm_array;

GM_FN uint32_t gm_width(bool wide) {
    return wide ? 8 : 4;
}

GM_FN uint64_t gm_ones(bool wide) {
    return wide ? UINT64_MAX : UINT32_MAX;
}

GM_FN uint64_t gm_get(gm_array array, uint64_t i) {
    return array.wide ? ((const uint64_t *)array.data)[i] : ((const uint32_t *)array.data)[i];
}

GM_FN void gm_set(gm_array array, uint64_t i, uint64_t word) {
    if (array.wide)
        ((uint64_t *)array.data)[i] = word;
    else
        ((uint32_t *)array.data)[i] = (uint32_t)word;
}

/* Atomics, all relaxed: a kernel's end or a thread's join is what publishes their results. */

GM_FN uint64_t gm_atomic_load(const uint64_t *p) {
#ifdef __CUDA_ARCH__
    return *(const volatile uint64_t *)p;
#else
    return __atomic_load_n(p, __ATOMIC_RELAXED);
#endif
}

GM_FN uint64_t gm_atomic_add(uint64_t *p, uint64_t n) {
#ifdef __CUDA_ARCH__
    return atomicAdd((unsigned long long *)p, n);
#else
    return __atomic_fetch_add(p, n, __ATOMIC_RELAXED);
#endif
}

GM_FN uint64_t gm_atomic_or(uint64_t *p, uint64_t bits) {
#ifdef __CUDA_ARCH__
    return atomicOr((unsigned long long *)p, bits);
#else
    return __atomic_fetch_or(p, bits, __ATOMIC_RELAXED);
#endif
}

/* Sets bits, and says whether any was clear. It looks first, so that repeats do not contend. */
GM_FN bool gm_atomic_set_bits(uint64_t *p, uint64_t bits) {
    return bits & ~gm_atomic_load(p) && bits & ~gm_atomic_or(p, bits);
}

/* A read of a word that other threads may be changing. It may be stale. */
GM_FN uint64_t gm_atomic_get(gm_array array, uint64_t i) {
#ifdef __CUDA_ARCH__
    return gm_get(array, i);
#else
    return array.wide ? __atomic_load_n((uint64_t *)array.data + i, __ATOMIC_RELAXED)
                      : __atomic_load_n((uint32_t *)array.data + i, __ATOMIC_RELAXED);
#endif
}

/* Compare and swap. Returns the word that was there. */
GM_FN uint64_t gm_atomic_compare_swap(gm_array array, uint64_t i, uint64_t expected,
                                      uint64_t word) {
#ifdef __CUDA_ARCH__
    return array.wide ? atomicCAS((unsigned long long *)array.data + i, expected, word)
                      : atomicCAS((uint32_t *)array.data + i, (uint32_t)expected, (uint32_t)word);
#else
    return array.wide ? __sync_val_compare_and_swap((uint64_t *)array.data + i, expected, word)
                      : __sync_val_compare_and_swap((uint32_t *)array.data + i, (uint32_t)expected,
                                                    (uint32_t)word);
#endif
}

GM_FN void gm_atomic_max(uint64_t *p, uint64_t word) {
    uint64_t seen = gm_atomic_load(p);
#ifdef __CUDA_ARCH__
    if (word > seen)
        atomicMax((unsigned long long *)p, word);
#else
    while (word > seen &&
           !__atomic_compare_exchange_n(p, &seen, word, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
#endif
}

GM_FN void gm_atomic_min(gm_array array, uint64_t i, uint64_t word) {
#ifdef __CUDA_ARCH__
    if (array.wide)
        atomicMin((unsigned long long *)array.data + i, word);
    else
        atomicMin((uint32_t *)array.data + i, (uint32_t)word);
#else
    for (uint64_t seen = gm_atomic_get(array, i); word < seen;) {
        uint64_t was = gm_atomic_compare_swap(array, i, seen, word);
        seen = was == seen ? word : was;
    }
#endif
}

#endif

/*
 * One thread's rows of a tile. They are neighbours, so that one load fetches a column for them all;
 * or else they are in their warp's list (rows_aside.cuh). Their registers are in shared memory, and
 * a row that a filter drops is a bit that is cleared.
 */
#pragma once

#include "../groups.h"
#include "common.cuh"

namespace gm {
namespace {

constexpr uint32_t rows_per_thread = GM_ROWS_PER_THREAD, warp_threads = 32;
constexpr uint32_t rows_per_warp = rows_per_thread * warp_threads;

#define EACH_ROW(r) _Pragma("unroll") for (uint32_t r = 0; r < rows_per_thread; r++)

/* The block's own totals: `copies` of each word of the first `groups`, side by side. */
struct own_totals {
    uint32_t groups, words, copies;
    static constexpr uint32_t most_words = 256;
    uint64_t raised[most_words / 64]; /* a bit for each word that is raised, and not added to */

    __host__ __device__ uint32_t size() const {
        return groups * words * copies;
    }
};

/* Shared memory has the registers' words, kinds and sizes, the warps' lists, the totals and a copy
 * of the program. Sizes take no room if no register has bytes, nor lists if none is wanted. */
struct work {
    gm_pass pass;
    gm_group_table tables[GM_MAX_GROUPINGS];
    own_totals own;
    uint32_t stride; /* between registers, in values */
    uint32_t kinds_at, sizes_at, lists_at, own_totals_at, program_at; /* in bytes */
    uint32_t repeatable; /* rows may be set aside after any filter among so many operations, */
    uint32_t rerun_cost; /* and then cost this much, where a row that stays costs 8 for each */
    uint32_t rows_ahead; /* of a thread's rows are those to prefetch; or 0 */
    uint8_t *room;       /* GM_THREAD_TEXT_BYTES for each thread */
};

static_assert(sizeof(work) <= 4096, "a kernel's arguments must fit in 4 KB");

extern __shared__ __align__(16) uint8_t shared_bytes[];
__shared__ gm_tally block_tally;

/* A place in shared memory. It hides how it was worked out, or the compiler would do that again at
 * each use to save a register. */
struct shared_place {
    uint32_t address;

    __device__ explicit shared_place(uint32_t offset)
        : address(__cvta_generic_to_shared(shared_bytes + offset)) {
        asm volatile("" : "+r"(address));
    }

    template <class T> __device__ T *at(uint32_t i) const {
        return static_cast<T *>(__cvta_shared_to_generic(address + i * uint32_t(sizeof(T))));
    }
};

/* What operations change. It is small enough to go to a function and back in hardware registers. */
struct progress {
    uint32_t live; /* a bit for each row */
    uint32_t seen, nulls, room_used;
};

struct thread_rows : progress {
    const work &w;
    static constexpr uint64_t listed = UINT64_MAX;
    uint64_t first;                          /* its first row's number in the pass, or `listed` */
    const shared_place words, kinds, totals; /* its own first of each */

    __device__ thread_rows(const work &all, uint64_t first_row, progress so_far)
        : progress(so_far), w(all), first(first_row), words(2 * sizeof(uint64_t) * threadIdx.x),
          kinds(w.kinds_at + rows_per_thread * threadIdx.x),
          totals(w.own_totals_at + sizeof(uint64_t) * (threadIdx.x & (w.own.copies - 1))) {
    }

    __device__ bool is_live(uint32_t r) const {
        return live >> r & 1;
    }

    /* The block's copy of part of the program, which lookups cannot push out as they do a cache. */
    template <class T> __device__ const T &copy_of(const T *part) const {
        const uint32_t offset = uintptr_t(part) - uintptr_t(w.pass.program.operations);
        return *reinterpret_cast<const T *>(shared_bytes + w.program_at + offset);
    }

    __device__ uint32_t *list_of_warp() const {
        return reinterpret_cast<uint32_t *>(shared_bytes + w.lists_at) +
               threadIdx.x / warp_threads * rows_per_warp;
    }

    /* Neighbouring threads have neighbouring rows of a list. */
    __device__ static uint32_t in_list(uint32_t r) {
        return r * warp_threads + threadIdx.x % warp_threads;
    }

    __device__ uint64_t in_pass(uint32_t r) const {
        return first == listed ? list_of_warp()[in_list(r)] : first + r;
    }

    __device__ uint64_t in_inputs(uint32_t r) const {
        return w.pass.rows.selection.first + in_pass(r) * (1 + w.pass.rows.selection.gap);
    }

    /* Words lie in pairs, since a warp's loads of 16 bytes then meet no clash between banks. */
    __device__ gm_row row(uint32_t r) const {
        return {words.at<uint64_t>(r / 2 * 2 * blockDim.x + r % 2),
                reinterpret_cast<uint32_t *>(shared_bytes + w.sizes_at) +
                    rows_per_thread * threadIdx.x + r,
                kinds.at<uint8_t>(r), w.stride};
    }

    __device__ gm_words own_words(uint32_t group, uint32_t word) const {
        return {totals.at<uint64_t>((group * w.own.words + word) * w.own.copies), w.own.copies};
    }

    /* As gm_add_to_total. */
    __device__ bool add_to_total(gm_words words, gm_total t, gm_value value, uint64_t weight) {
        uint64_t magnitudes = 0;
        const bool is_added = gm_add_to_total(words, t, value, weight, &seen, &magnitudes);
        if (magnitudes)
            gm_atomic_or(&block_tally.magnitudes, magnitudes);
        return is_added;
    }

    __device__ void give_verdict(gm_verdict verdict) const {
        uint8_t *const all = w.pass.results.verdicts;
        if (!all)
            return;
        if (first != listed && live == (1U << rows_per_thread) - 1 &&
            uintptr_t(all) % rows_per_thread == 0)
            memset(__builtin_assume_aligned(all + first, rows_per_thread), verdict,
                   rows_per_thread);
        else
            EACH_ROW(r) if (is_live(r)) all[in_pass(r)] = verdict;
    }
};

} // namespace
} // namespace gm

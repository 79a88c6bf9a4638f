/*
 * One thread's rows of a tile. They are neighbours, so that one load fetches a column for them all.
 * Their registers are in shared memory, and a row that a filter drops is a bit that is cleared.
 */
#pragma once

#include "../groups.h"
#include "common.cuh"

namespace gm {
namespace {

constexpr uint32_t rows_per_thread = GM_ROWS_PER_THREAD, warp_threads = 32;

/* The block's own totals: `copies` of each word of the first `groups`, side by side. */
struct own_totals {
    uint32_t groups, words, copies;
    static constexpr uint32_t most_words = 256;
    uint64_t raised[most_words / 64]; /* a bit for each word that is raised, and not added to */

    __host__ __device__ uint32_t size() const {
        return groups * words * copies;
    }
};

/* Shared memory has the registers' words, kinds and sizes, and then the totals. If no register has
 * bytes, sizes are never written and take no room. */
struct work {
    gm_pass pass;
    gm_group_table tables[GM_MAX_GROUPINGS];
    own_totals own;
    uint32_t stride;                            /* from one register to the next, in values */
    uint32_t kinds_at, sizes_at, own_totals_at; /* in bytes */
    uint8_t *room;                              /* GM_THREAD_TEXT_BYTES for each thread */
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
    uint64_t first;                          /* its first row's number in the pass */
    const shared_place words, kinds, totals; /* its own first of each */

    __device__ thread_rows(const work &all, uint64_t first_row, progress so_far)
        : progress(so_far), w(all), first(first_row), words(2 * sizeof(uint64_t) * threadIdx.x),
          kinds(w.kinds_at + rows_per_thread * threadIdx.x),
          totals(w.own_totals_at + sizeof(uint64_t) * (threadIdx.x & (w.own.copies - 1))) {
    }

    __device__ bool is_live(uint32_t r) const {
        return live >> r & 1;
    }

    __device__ uint64_t in_inputs(uint32_t r) const {
        return w.pass.rows.selection.first + (first + r) * (1 + w.pass.rows.selection.gap);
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
        for (uint32_t r = 0; w.pass.results.verdicts && r < rows_per_thread; r++)
            if (is_live(r))
                w.pass.results.verdicts[first + r] = verdict;
    }
};

} // namespace
} // namespace gm

/*
 * An operation takes a warp about as long for one row as for a whole tile. So when a filter leaves
 * only a few, the warp sets those aside in a list, and goes on to its next tile. Once the list has
 * enough for a tile of their own, they start the program again.
 *
 * All of a warp's threads call these together, and have the same counts.
 */
#pragma once

#include <cub/warp/warp_scan.cuh>

#include "thread_rows.cuh"

namespace gm {
namespace {

struct rows_aside {
    uint32_t count = 0, last_added = 0;

    __device__ bool has_room_for(uint32_t more) const {
        return count + more <= rows_per_warp;
    }

    __device__ bool is_nearly_full() const {
        return count && !has_room_for(last_added + last_added / 4);
    }

    /* Makes a tile of the list, and returns how many rows that has. */
    __device__ uint32_t take(thread_rows &t) {
        const uint32_t taken = count;
        t.first = t.listed;
        t.live = 0;
        EACH_ROW(r) t.live |= uint32_t(t.in_list(r) < taken) << r;
        count = 0;
        return taken;
    }

    /* Sets aside a tile's live rows, unless running them again would cost as much as is `saved`. A
     * NULL that has been counted must not be counted again. */
    __device__ bool add(thread_rows &t, uint32_t saved) {
        using scan = cub::WarpScan<uint32_t>;
        __shared__ scan::TempStorage storage[GM_TILE_THREADS / warp_threads];
        uint32_t at, all;
        scan(storage[threadIdx.x / warp_threads])
            .ExclusiveSum(t.nulls ? rows_per_warp + 1 : __popc(t.live), at, all);
        if (!all || all * t.w.rerun_cost >= saved || !has_room_for(all))
            return false;
        uint32_t numbers[rows_per_thread];
        EACH_ROW(r) numbers[r] = t.in_pass(r);
        __syncwarp();
        at += count;
        EACH_ROW(r) if (t.is_live(r)) t.list_of_warp()[at++] = numbers[r];
        __syncwarp();
        count += last_added = all;
        return true;
    }
};

} // namespace
} // namespace gm

// Long sums with few results would leave most of the card idle, so several blocks share each of
// them.
// Each stores its partial sum, and the last to arrive adds up all of them in a fixed order.
#pragma once
#include "common.cuh"

// How many blocks share each of `tasks` sums, which have `pieces` pieces. The same as Split::shares
// in launch.rs.
DEVICE int count_shares(const Split& split, int tasks, int pieces) {
    return max(min(split.blocks / max(tasks, 1), min(pieces, MOST_SHARES)), 1);
}

// Whether this block is the last of its task to have stored its part. If so, it can read the
// others' with __ldcg.
// The counter is then zero again.
DEVICE bool is_last_to_arrive(const Split& split, int task, int shares) {
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(split.arrivals + task, shares - 1) == unsigned(shares - 1);
        __threadfence();
    }
    return __syncthreads_count(is_last);
}

// Sums each lane's value over all warps of a task's blocks, which have BLOCK threads. Returns
// whether this thread has been given the result.
DEVICE bool sum_over_shares(const Split& split, int task, int share, int shares, float& sum) {
    int lane = threadIdx.x % 32;
    int warp = threadIdx.x / 32;
    sum = sum_over_warps(sum);
    if (shares > 1) {
        float* partials = split.partials + task * shares * 32 + lane;
        if (warp == 0) partials[share * 32] = sum;
        if (!is_last_to_arrive(split, task, shares)) return false;
        sum = 0.0f;
        for (int other = warp; other < shares; other += BLOCK / 32)
            sum += __ldcg(partials + other * 32);
        sum = sum_over_warps(sum);
    }
    return warp == 0;
}

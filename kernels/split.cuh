// Long sums with few results would leave most of the card idle, so several blocks share each of them.
// Each stores its partial sum, and the last to arrive adds up all of them in a fixed order.
#pragma once
#include "common.cuh"

// How many blocks share each of `tasks` sums, which have `pieces` pieces. The same as Split::shares in launch.rs.
DEVICE int count_shares(const Split& split, int tasks, int pieces) {
    return max(min(split.blocks / max(tasks, 1), min(pieces, MOST_SHARES)), 1);
}

// Whether this block is the last of its task to have stored its part. If so, it can read the others' with __ldcg.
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

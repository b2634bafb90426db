// The maximum or the sum of each segment's rows. A thread owns one element of out.
#include "common.cuh"

inline namespace arguments {

struct PoolArgs {
    const float* input;
    const int* ids;
    const int* offsets;
    float* out;  // [count, columns]
    const float* upstream;
    float* gradient;
    Size count;
    int columns;
};

}  // namespace arguments

// The first row of the segment that holds the column's maximum.
DEVICE int highest_row(const PoolArgs& a, int segment, int column) {
    int best = a.offsets[segment];
    for (int row = best + 1; row < a.offsets[segment + 1]; row++) {
        if (a.input[row * a.columns + column] > a.input[best * a.columns + column]) best = row;
    }
    return best;
}

KERNEL(max_pool_forward, BLOCK, PoolArgs) {
    int segment = global_thread() / a.columns;
    int column = global_thread() % a.columns;
    if (segment < resolve(a.count)) {
        a.out[global_thread()] = a.input[highest_row(a, segment, column) * a.columns + column];
    }
}

// Adds to the gradient.
KERNEL(max_pool_backward, BLOCK, PoolArgs) {
    int segment = global_thread() / a.columns;
    int column = global_thread() % a.columns;
    if (segment < resolve(a.count)) {
        a.gradient[highest_row(a, segment, column) * a.columns + column] +=
            a.upstream[global_thread()];
    }
}

// The rows are looked up in a table. The backward pass is scatter_groups.
KERNEL(bag_forward, BLOCK, PoolArgs) {
    int segment = global_thread() / a.columns;
    int column = global_thread() % a.columns;
    if (segment >= resolve(a.count)) return;
    float sum = 0.0f;
    for (int row = a.offsets[segment]; row < a.offsets[segment + 1]; row++) {
        sum += a.input[a.ids[row] * a.columns + column];
    }
    a.out[global_thread()] = sum;
}

// Embedding look-up, concatenation and dropout in one pass, and the sums that carry gradients back
// through them.
#include "dropout.cuh"

inline namespace arguments {

constexpr int MOST_PARTS = 16;

struct JoinPart {
    const float* source;  // at the part's first column
    const int* ids;       // [rows]
    int stride;
    int width;
};

struct JoinArgs {
    JoinPart parts[MOST_PARTS];
    const float* addend;
    float* out;  // [rows, columns]
    Size rows;
    int columns;
    Dropout dropout;
};

// Sends columns first..first + width of upstream back to the rows that they were read from.
struct ScatterArgs {
    const float* upstream;
    float* gradient;     // at its first column
    const int* ids;      // the row of gradient for each group; with none, the group's number
    const int* starts;   // each group's place in readers
    const int* readers;  // rows of upstream
    const int* owners;   // if given, a reader stands for row owners[reader]
    Size groups;
    int upstream_stride;
    int gradient_stride;
    int first;
    int width;
    int accumulate;
    Dropout dropout;
};

}  // namespace arguments

// A thread owns an element of out.
KERNEL(join_forward, BLOCK, JoinArgs) {
    int element = global_thread();
    int row = element / a.columns;
    int column = element % a.columns;
    if (row >= resolve(a.rows)) return;
    int part = 0;
    int within = column;
    while (within >= a.parts[part].width) {
        within -= a.parts[part].width;
        part++;
    }
    int id = a.parts[part].ids ? a.parts[part].ids[row] : row;
    float value = id < 0 ? 0.0f : a.parts[part].source[id * a.parts[part].stride + within];
    float addend = a.addend ? a.addend[element] : 0.0f;
    a.out[element] = value * dropout_factor(a.dropout, row, column) + addend;
}

DEVICE float scattered(const ScatterArgs& a, int row, int column) {
    return a.upstream[row * a.upstream_stride + a.first + column] *
           dropout_factor(a.dropout, row, a.first + column);
}

// Each row was read by the row of the same number. A thread owns an element.
KERNEL(scatter_in_place, BLOCK, ScatterArgs) {
    int row = global_thread() / a.width;
    int column = global_thread() % a.width;
    if (row >= resolve(a.groups)) return;
    write_or_add(a.gradient + row * a.gradient_stride + column, scattered(a, row, column),
                 a.accumulate);
}

// A block owns 32 columns of one id. Its warps share out the id's readers, and add their sums in a
// fixed order.
KERNEL(scatter_groups, BLOCK, ScatterArgs) {
    int column = blockIdx.y * 32 + threadIdx.x % 32;
    int groups = resolve(a.groups);
    for (int group = blockIdx.x; group < groups; group += gridDim.x) {
        float sum = 0.0f;
        int end = column < a.width ? a.starts[group + 1] : 0;
#pragma unroll 4
        for (int i = a.starts[group] + threadIdx.x / 32; i < end; i += BLOCK / 32) {
            sum += scattered(a, a.owners ? a.owners[a.readers[i]] : a.readers[i], column);
        }
        sum = sum_over_warps(sum);
        if (threadIdx.x < 32 && column < a.width) {
            write_or_add(a.gradient + (a.ids ? a.ids[group] : group) * a.gradient_stride + column,
                         sum, a.accumulate);
        }
    }
}

// out = (input - mean) / sqrt(variance + epsilon) * gain + bias, over each row.
// A warp owns a row, and a lane every 32nd column. Shared memory and barriers are those of the
// split sums.
#include "split.cuh"

inline namespace arguments {

// The fewest rows over which a block sums the gradient of the gain or the bias.
constexpr int NORM_SHARE_ROWS = 32;

struct NormGradient {
    float* sums;
    int accumulate;
};

struct LayerNormArgs {
    const float* input;
    const float* gain;
    const float* bias;
    float* out;
    float* moments;  // [rows, 2]: the mean, and the inverse of the deviation
    const float* upstream;
    NormGradient d_input;
    NormGradient d_gain;
    NormGradient d_bias;
    Size rows;
    Split split;
    int columns;
    int column_blocks;
    float epsilon;
};

}  // namespace arguments

template <class Term>
DEVICE float row_mean(const LayerNormArgs& a, Term term) {
    float sum = 0.0f;
#pragma unroll 4
    for (int column = threadIdx.x % 32; column < a.columns; column += 32) sum += term(column);
    return warp_reduce(sum, Sum()) / a.columns;
}

DEVICE float normalised(const LayerNormArgs& a, int row, int column) {
    return (a.input[row * a.columns + column] - a.moments[2 * row]) * a.moments[2 * row + 1];
}

KERNEL(layer_norm_forward, BLOCK, LayerNormArgs) {
    int row = global_thread() / 32;
    int lane = threadIdx.x % 32;
    if (row >= resolve(a.rows)) return;
    const float* input = a.input + row * a.columns;
    float mean = row_mean(a, [&](int column) { return input[column]; });
    float variance =
        row_mean(a, [&](int column) { return (input[column] - mean) * (input[column] - mean); });
    float scale = 1.0f / sqrtf(variance + a.epsilon);
    for (int column = lane; column < a.columns; column += 32) {
        a.out[row * a.columns + column] =
            (input[column] - mean) * scale * a.gain[column] + a.bias[column];
    }
    if (lane < 2) a.moments[2 * row + lane] = lane == 0 ? mean : scale;
}

// A block owns 32 columns of the gain or of the bias, and a share of the rows (split.cuh).
DEVICE void sum_column_gradients(const LayerNormArgs& a) {
    constexpr int WARPS = BLOCK / 32;
    int rows = resolve(a.rows);
    int tasks = 2 * count_pieces(a.columns, 32);
    int shares = count_shares(a.split, tasks, count_pieces(rows, NORM_SHARE_ROWS));
    int task = blockIdx.x / shares;
    int share = blockIdx.x % shares;
    int column = task / 2 * 32 + threadIdx.x % 32;
    bool is_gain = task % 2 == 0;
    NormGradient gradient = is_gain ? a.d_gain : a.d_bias;
    if (task >= tasks || !gradient.sums) return;
    float sum = 0.0f;
#pragma unroll 4
    for (int row = share * WARPS + threadIdx.x / 32; column < a.columns && row < rows;
         row += shares * WARPS) {
        sum += a.upstream[row * a.columns + column] * (is_gain ? normalised(a, row, column) : 1.0f);
    }
    if (sum_over_shares(a.split, task, share, shares, sum) && column < a.columns) {
        write_or_add(gradient.sums + column, sum, gradient.accumulate);
    }
}

// The first column_blocks blocks are for the gain and the bias.
KERNEL(layer_norm_backward, BLOCK, LayerNormArgs) {
    if (blockIdx.x < a.column_blocks) return sum_column_gradients(a);
    int row = (global_thread() - a.column_blocks * BLOCK) / 32;
    if (row >= resolve(a.rows) || !a.d_input.sums) return;
    auto d_normalised = [&](int column) {
        return a.upstream[row * a.columns + column] * a.gain[column];
    };
    float shift = row_mean(a, d_normalised);
    float along =
        row_mean(a, [&](int column) { return d_normalised(column) * normalised(a, row, column); });
    for (int column = threadIdx.x % 32; column < a.columns; column += 32) {
        float gradient = (d_normalised(column) - shift - normalised(a, row, column) * along) *
                         a.moments[2 * row + 1];
        write_or_add(a.d_input.sums + row * a.columns + column, gradient, a.d_input.accumulate);
    }
}

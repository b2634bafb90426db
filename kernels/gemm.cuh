// What the kernels of matrix products share: which part of out a block owns, and how its sums get
// there.
// A block owns a tile of out and, where the batch has too few tiles to fill the card, a share of
// its depth (split.cuh).
#pragma once
#include "split.cuh"

inline namespace arguments {

// out[m, n] = bias[n] + addend[m, n] + sum_k left[m, k] * right[k, n], for each of several
// products.
struct GemmArgs {
    const float* left;
    const float* right;
    const float* bias;
    const float* addend;  // laid out as out, which it may be
    float* out;
    float* column_sums;  // [n] of right: a bias's gradient beside its weight's
    Size m;
    Size k;
    Split split;
    int n;
    int products;
    int left_stride;
    int right_stride;
    int out_stride;
    int left_step;  // from one product to the next
    int right_step;
    int out_step;
    int accumulate_sums;
    int is_left_aligned;  // whether each of its rows starts at a multiple of 16 bytes
    int is_right_aligned;
    int is_out_aligned;  // and addend
};

}  // namespace arguments

// Whether the left and the right operand are stored as they are, or transposed.
enum class Form { NN, NT, TN };

// A block's work. The blocks after the first `blocks` have none.
struct Destination {
    int blocks;
    int product;
    int top;
    int side;
    int rows;  // from top on
    int tile;
    int shares;
    int first_depth;
    int depth;  // from there on

    // Shares begin at multiples of `slice_depth`.
    DEVICE Destination(const GemmArgs& a, int size, int slice_depth) {
        int m = resolve(a.m);
        int whole_depth = resolve(a.k);
        unsigned tiles_down = count_pieces(m, size);
        unsigned tiles_across = count_pieces(a.n, size);
        unsigned tiles = tiles_down * tiles_across * a.products;
        unsigned slices = count_pieces(whole_depth, slice_depth);
        shares = count_shares(a.split, tiles, slices);
        blocks = tiles * shares;
        if (blockIdx.x >= blocks) return;

        unsigned share = blockIdx.x % shares;
        tile = blockIdx.x / shares;
        product = tile / tiles_across / tiles_down;
        top = tile / tiles_across % tiles_down * size;
        side = tile % tiles_across * size;
        rows = m - top;
        first_depth = slices * share / shares * slice_depth;
        depth = min(int(slices * (share + 1) / shares) * slice_depth, whole_depth) - first_depth;
    }
};

// One thread's four columns of out, from its first row on.
struct Output {
    float* out;
    const float* addend;
    bool has_addend;
    unsigned stride;
    int width;
    bool is_wide;
    Run bias = {};

    DEVICE Output(const GemmArgs& a, Destination to, int own_row, int own_column) {
        int column = to.side + own_column;
        int corner = to.product * a.out_step + (to.top + own_row) * a.out_stride + column;
        out = kept(a.out + corner);
        addend = a.addend + corner;
        has_addend = a.addend;
        stride = a.out_stride;
        width = a.n - column;
        is_wide = a.is_out_aligned && width >= 4;
        if (!a.bias) return;
        if (width >= 4) {
            bias = as_run(__ldg(reinterpret_cast<const float4*>(a.bias + column)));
            return;
        }
#pragma unroll
        for (int e = 0; e < 3; e++) bias.at[e] = e < width ? __ldg(a.bias + column + e) : 0.0f;
    }

    DEVICE void write(int below, Run sums) const {
        unsigned at = below * stride;
        sums += bias;
        if (is_wide) {
            if (has_addend) sums += load_run(addend + at);
            store_run(out + at, sums);
            return;
        }
#pragma unroll
        for (int e = 0; e < 4; e++) {
            if (e < width) (out + at)[e] = has_addend ? sums.at[e] + (addend + at)[e] : sums.at[e];
        }
    }
};

// `partials` is at this thread's first run of the first share's tile, and `rows` counts from there.
// It reads several runs at once to hide their latency.
template <class T>
DEVICE void add_shares(const float* partials, int shares, int rows, const Output& output) {
    constexpr int RUNS = T::SIZE / T::ROWS_AT_ONCE;
    constexpr int GROUP = RUNS < 8 ? RUNS : 8;
    constexpr int RUN_STEP = T::ROWS_AT_ONCE * T::SIZE;
#pragma unroll 1
    for (int top = 0; top < T::SIZE && top < rows; top += GROUP * T::ROWS_AT_ONCE) {
        const float* own = partials + top * T::SIZE;
        Run sums[GROUP];
#pragma unroll
        for (int n = 0; n < GROUP; n++) sums[n] = load_run(own + n * RUN_STEP);
#pragma unroll(16 / GROUP)
        for (int share = 1; share < shares; share++) {
            own = kept(own + T::SIZE * T::SIZE);
#pragma unroll
            for (int n = 0; n < GROUP; n++) sums[n] += load_run(own + n * RUN_STEP);
        }
#pragma unroll
        for (int n = 0; n < GROUP; n++) {
            int below = top + n * T::ROWS_AT_ONCE;
            if (below < rows) output.write(below, sums[n]);
        }
    }
}

template <class T>
DEVICE void store(const GemmArgs& a, T& tile, Destination to) {
    int own_row = T::own_first_row();
    if (to.shares == 1) {
        Output output(a, to, own_row, T::own_column());
        tile.finish(to.rows, [&](int below, Run sums) { output.write(below, sums); });
        return;
    }
    float* partials = a.split.partials + own_row * T::SIZE + T::own_column();
    float* own = kept(partials + blockIdx.x * T::SIZE * T::SIZE);
    tile.finish(to.rows, [&](int below, Run sums) { store_run(own + below * T::SIZE, sums); });
    if (is_last_to_arrive(a.split, to.tile, to.shares)) {
        const float* first = partials + to.tile * to.shares * T::SIZE * T::SIZE;
        add_shares<T>(first, to.shares, to.rows - own_row, Output(a, to, own_row, T::own_column()));
    }
}

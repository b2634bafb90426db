// out[m, n] = bias[n] + addend[m, n] + sum_k left[m, k] * right[k, n], with either operand stored transposed.
// A block owns a tile of out (tile.cuh) and, where the batch has too few tiles to fill the card, a share of its depth
// (split.cuh). The blocks after those compute column_sums, and any others leave at once.
// Shared memory and barriers are the tile's.
#include "split.cuh"
#include "tile.cuh"

// Where a block's sums belong.
struct Destination {
    int product;
    int top;
    int side;
    int rows;  // from top on
    int tile;
    int shares;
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

// A block owns SUMMED_COLUMNS columns of right. Its threads share out the rows, and add their sums in a fixed order.
DEVICE void sum_columns(const GemmArgs& a, int block) {
    if (block * SUMMED_COLUMNS >= a.n) return;
    int column = block * SUMMED_COLUMNS + threadIdx.x % SUMMED_COLUMNS;
    int rows = column < a.n ? resolve(a.k) : 0;
    float sum = 0.0f;
#pragma unroll 8
    for (int row = threadIdx.x / SUMMED_COLUMNS; row < rows; row += TILE_THREADS / SUMMED_COLUMNS) {
        sum += __ldg(a.right + row * a.right_stride + column);
    }
    float* sums = shared_floats();
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= SUMMED_COLUMNS || column >= a.n) return;
    for (int other = threadIdx.x + SUMMED_COLUMNS; other < TILE_THREADS; other += SUMMED_COLUMNS) sum += sums[other];
    write_or_add(a.column_sums + column, sum, a.accumulate_sums);
}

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

enum class Form { NN, NT, TN };

template <Form FORM, Precision PRECISION, int SIZE>
DEVICE void gemm(const GemmArgs& a) {
    constexpr bool LEFT_ALONG_DEPTH = FORM != Form::TN;
    constexpr bool RIGHT_ALONG_DEPTH = FORM == Form::NT;
    using T = Tile<PRECISION, SIZE, LEFT_ALONG_DEPTH, RIGHT_ALONG_DEPTH>;
    int m = resolve(a.m);
    int depth = resolve(a.k);
    unsigned tiles_down = count_pieces(m, SIZE);
    unsigned tiles_across = count_pieces(a.n, SIZE);
    unsigned tiles = tiles_down * tiles_across * a.products;
    unsigned slices = count_pieces(depth, SLICE_DEPTH);
    unsigned shares = count_shares(a.split, tiles, slices);
    if (blockIdx.x >= tiles * shares) {
        if (FORM == Form::TN && a.column_sums) sum_columns(a, blockIdx.x - tiles * shares);
        return;
    }

    unsigned tile_number = blockIdx.x / shares;
    unsigned share = blockIdx.x % shares;
    int product = tile_number / tiles_across / tiles_down;
    int top = tile_number / tiles_across % tiles_down * SIZE;
    int side = tile_number % tiles_across * SIZE;
    int first = slices * share / shares * SLICE_DEPTH;
    int end = min(int(slices * (share + 1) / shares) * SLICE_DEPTH, depth);
    Strided<LEFT_ALONG_DEPTH> left(a.left + product * a.left_step, a.left_stride, a.is_left_aligned, top, m, first);
    Strided<RIGHT_ALONG_DEPTH> right(a.right + product * a.right_step, a.right_stride, a.is_right_aligned, side, a.n,
                                     first);
    T tile;
    tile.multiply(left, right, end - first);
    store(a, tile, Destination{product, top, side, m - top, int(tile_number), int(shares)});
}

KERNEL_FOR(2, gemm_nn_f32_32, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::F32, 32>(a); }
KERNEL_FOR(2, gemm_nt_f32_32, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::F32, 32>(a); }
KERNEL_FOR(2, gemm_tn_f32_32, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::F32, 32>(a); }
KERNEL_FOR(2, gemm_nn_f32_64, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::F32, 64>(a); }
KERNEL_FOR(2, gemm_nt_f32_64, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::F32, 64>(a); }
KERNEL_FOR(2, gemm_tn_f32_64, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::F32, 64>(a); }
KERNEL_FOR(2, gemm_nn_f32_128, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::F32, 128>(a); }
KERNEL_FOR(2, gemm_nt_f32_128, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::F32, 128>(a); }
KERNEL_FOR(2, gemm_tn_f32_128, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::F32, 128>(a); }

#if HAS_TENSOR_CORES
KERNEL_FOR(2, gemm_nn_tf32_32, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::TF32, 32>(a); }
KERNEL_FOR(2, gemm_nt_tf32_32, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::TF32, 32>(a); }
KERNEL_FOR(2, gemm_tn_tf32_32, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::TF32, 32>(a); }
KERNEL_FOR(2, gemm_nn_tf32_64, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::TF32, 64>(a); }
KERNEL_FOR(2, gemm_nt_tf32_64, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::TF32, 64>(a); }
KERNEL_FOR(2, gemm_tn_tf32_64, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::TF32, 64>(a); }
KERNEL_FOR(2, gemm_nn_tf32_128, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::TF32, 128>(a); }
KERNEL_FOR(2, gemm_nt_tf32_128, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::TF32, 128>(a); }
KERNEL_FOR(2, gemm_tn_tf32_128, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::TF32, 128>(a); }
KERNEL_FOR(2, gemm_nn_bf16_32, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::BF16, 32>(a); }
KERNEL_FOR(2, gemm_nt_bf16_32, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::BF16, 32>(a); }
KERNEL_FOR(2, gemm_tn_bf16_32, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::BF16, 32>(a); }
KERNEL_FOR(2, gemm_nn_bf16_64, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::BF16, 64>(a); }
KERNEL_FOR(2, gemm_nt_bf16_64, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::BF16, 64>(a); }
KERNEL_FOR(2, gemm_tn_bf16_64, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::BF16, 64>(a); }
KERNEL_FOR(2, gemm_nn_bf16_128, TILE_THREADS, GemmArgs) { gemm<Form::NN, Precision::BF16, 128>(a); }
KERNEL_FOR(2, gemm_nt_bf16_128, TILE_THREADS, GemmArgs) { gemm<Form::NT, Precision::BF16, 128>(a); }
KERNEL_FOR(2, gemm_tn_bf16_128, TILE_THREADS, GemmArgs) { gemm<Form::TN, Precision::BF16, 128>(a); }
#endif

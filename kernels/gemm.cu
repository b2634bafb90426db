// out[m, n] = bias[n] + addend[m, n] + sum_k left[m, k] * right[k, n], with either operand stored
// transposed.
// A block owns a tile (gemm.cuh, tile.cuh). The blocks after those compute column_sums, and any
// others leave at once. Shared memory and barriers are the tile's.
#include "gemm.cuh"
#include "tile.cuh"

// A block owns SUMMED_COLUMNS columns of right. Its threads share out the rows, and add their sums
// in a fixed order.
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
    for (int other = threadIdx.x + SUMMED_COLUMNS; other < TILE_THREADS; other += SUMMED_COLUMNS)
        sum += sums[other];
    write_or_add(a.column_sums + column, sum, a.accumulate_sums);
}

template <Form FORM, Precision PRECISION, int SIZE>
DEVICE void gemm(const GemmArgs& a) {
    constexpr bool LEFT_ALONG_DEPTH = FORM != Form::TN;
    constexpr bool RIGHT_ALONG_DEPTH = FORM == Form::NT;
    Destination to(a, SIZE, SLICE_DEPTH);
    if (blockIdx.x >= to.blocks) {
        if (FORM == Form::TN && a.column_sums) sum_columns(a, blockIdx.x - to.blocks);
        return;
    }
    Strided<LEFT_ALONG_DEPTH> left(a.left + to.product * a.left_step, a.left_stride,
                                   a.is_left_aligned, to.top, to.top + to.rows, to.first_depth);
    Strided<RIGHT_ALONG_DEPTH> right(a.right + to.product * a.right_step, a.right_stride,
                                     a.is_right_aligned, to.side, a.n, to.first_depth);
    Tile<PRECISION, SIZE, LEFT_ALONG_DEPTH, RIGHT_ALONG_DEPTH> tile;
    tile.multiply(left, right, to.depth);
    store(a, tile, to);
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

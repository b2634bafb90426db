// out[m, n] = bias[n] + addend[m, n] + sum_k left[m, k] * right[k, n], with either operand stored transposed.
// A block owns a tile of out (see tile.cuh and tensor_tile.cuh); blocks past this batch's rows leave at once.
// column_sums is computed as one more row of out, whose row of left is all ones.
#include "tensor_tile.cuh"
#include "tile.cuh"

template <class T, bool LEFT_TRANSPOSED, bool RIGHT_TRANSPOSED>
DEVICE void gemm(const GemmArgs& a) {
    constexpr int SIDE = T::SIZE / 16;
    int m = resolve(a.m), top = blockIdx.x * T::SIZE, side = blockIdx.y * T::SIZE;
    bool has_sums = LEFT_TRANSPOSED && a.column_sums;
    if (top >= m + has_sums) return;
    const float* left = a.left + blockIdx.z * a.left_step;
    const float* right = a.right + blockIdx.z * a.right_step;
    T tile;
    tile.template multiply<!LEFT_TRANSPOSED, RIGHT_TRANSPOSED>(
        resolve(a.k),
        [&](int i, int k) {
            if (top + i >= m) return 1.0f;
            return __ldg(left + (LEFT_TRANSPOSED ? k * a.left_stride + top + i : (top + i) * a.left_stride + k));
        },
        [&](int j, int k) {
            if (side + j >= a.n) return 0.0f;
            return __ldg(right + (RIGHT_TRANSPOSED ? (side + j) * a.right_stride + k : k * a.right_stride + side + j));
        });

    using Run = typename T::Run;
    bool is_aligned = (a.n | a.out_stride | a.out_step) % T::RUN == 0 &&
                      (size_t(a.out) | size_t(a.addend) | size_t(a.bias)) % sizeof(Run) == 0;
#pragma unroll
    for (int i = 0; i < SIDE; i++) {
        int row = top + T::row(i);
#pragma unroll
        for (int j = 0; j < SIDE; j += T::RUN) {
            int column = side + T::column(j), at = blockIdx.z * a.out_step + row * a.out_stride + column;
            if (row < m && is_aligned && column < a.n) {
                Run run = a.addend ? *reinterpret_cast<const Run*>(a.addend + at) : Run{};
                Run bias = a.bias ? *reinterpret_cast<const Run*>(a.bias + column) : Run{};
#pragma unroll
                for (int e = 0; e < T::RUN; e++) run.at[e] += tile.sums[i][j + e] + bias.at[e];
                *reinterpret_cast<Run*>(a.out + at) = run;
                continue;
            }
#pragma unroll
            for (int e = 0; e < T::RUN; e++) {
                if (column + e >= a.n) continue;
                float sum = tile.sums[i][j + e];
                if (row < m) {
                    a.out[at + e] = (a.addend ? a.addend[at + e] : 0.0f) + (sum + (a.bias ? a.bias[column + e] : 0.0f));
                } else if (row == m && has_sums) {
                    write_or_add(a.column_sums + column + e, sum, a.accumulate_sums);
                }
            }
        }
    }
}

#define GEMMS(precision, T, size, blocks)                                                                       \
    KERNEL_FOR(blocks, gemm_nn_##precision##_##size, BLOCK, GemmArgs) { gemm<T<size / 16>, false, false>(a); } \
    KERNEL_FOR(blocks, gemm_nt_##precision##_##size, BLOCK, GemmArgs) { gemm<T<size / 16>, false, true>(a); }  \
    KERNEL_FOR(blocks, gemm_tn_##precision##_##size, BLOCK, GemmArgs) { gemm<T<size / 16>, true, false>(a); }

GEMMS(f32, Tile, 32, 0)
GEMMS(f32, Tile, 64, 0)
GEMMS(f32, Tile, 128, 0)
#if HAS_TENSOR_CORES
GEMMS(bf16, TensorTile, 32, 4)
GEMMS(bf16, TensorTile, 64, 3)
GEMMS(bf16, TensorTile, 128, 1)
#endif

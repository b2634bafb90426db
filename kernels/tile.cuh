// One block's tile of a matrix product in f32, for gemm.cu and the stepwise LSTM.
// The tile is 16 * SIDE square, and each of 16 x 16 threads owns SIDE x SIDE sums.
// Shared memory: two stages of both operands, [TILE_DEPTH][tile + 4]. The next stage is fetched into registers
// while this one is multiplied, so one barrier a stage suffices.
#pragma once
#include "common.cuh"

constexpr int TILE_DEPTH = 16;

template <int SIDE>
struct Tile {
    static constexpr int SIZE = 16 * SIDE;
    static constexpr int RUN = SIDE < 4 ? SIDE : 4;  // neighbouring rows or columns of one thread
    using Stage = float[TILE_DEPTH][SIZE + 4];
    struct alignas(4 * RUN) Run {
        float at[RUN];
    };

    float sums[SIDE][SIDE] = {};

    // Where in the tile a thread's i-th row or column is.
    static DEVICE int place(int thread, int i) { return i / RUN * 16 * RUN + thread * RUN + i % RUN; }
    static DEVICE int row(int i) { return place(threadIdx.x / 16, i); }
    static DEVICE int column(int j) { return place(threadIdx.x % 16, j); }
    // With SIDE = 4: which of 16 owners has a column, and which of its columns that is.
    static DEVICE int owner(int column) { return column / 4; }
    static DEVICE int within(int column) { return column % 4; }

    // The n-th element that this thread carries into a stage. Lanes run along the operand's contiguous axis.
    template <bool ALONG_DEPTH>
    static DEVICE int2 carried(int n) {
        int thread = threadIdx.x;
        if (ALONG_DEPTH) return make_int2(thread / 8 + n / 2 * 32, thread % 8 + n % 2 * 8);
        return make_int2(thread % SIZE, thread / SIZE + n * (BLOCK / SIZE));
    }

    // sums += sum_k left(row, k) * right(column, k). The readers return 0 outside their matrices.
    template <bool LEFT_ALONG_DEPTH, bool RIGHT_ALONG_DEPTH, class Left, class Right>
    DEVICE void multiply(int depth, Left left, Right right) {
        __shared__ __align__(16) Stage lefts[2];
        __shared__ __align__(16) Stage rights[2];
        float next_left[SIDE], next_right[SIDE];
        auto fetch = [&](int first) {
#pragma unroll
            for (int n = 0; n < SIDE; n++) {
                int2 l = carried<LEFT_ALONG_DEPTH>(n), r = carried<RIGHT_ALONG_DEPTH>(n);
                next_left[n] = first + l.y < depth ? left(l.x, first + l.y) : 0.0f;
                next_right[n] = first + r.y < depth ? right(r.x, first + r.y) : 0.0f;
            }
        };
        fetch(0);
        for (int first = 0, stage = 0; first < depth; first += TILE_DEPTH, stage ^= 1) {
#pragma unroll
            for (int n = 0; n < SIDE; n++) {
                int2 l = carried<LEFT_ALONG_DEPTH>(n), r = carried<RIGHT_ALONG_DEPTH>(n);
                lefts[stage][l.y][l.x] = next_left[n];
                rights[stage][r.y][r.x] = next_right[n];
            }
            __syncthreads();
            fetch(first + TILE_DEPTH);
#pragma unroll
            for (int k = 0; k < TILE_DEPTH; k++) {
                Run l[SIDE / RUN], r[SIDE / RUN];
#pragma unroll
                for (int run = 0; run < SIDE / RUN; run++) {
                    l[run] = *reinterpret_cast<const Run*>(&lefts[stage][k][row(run * RUN)]);
                    r[run] = *reinterpret_cast<const Run*>(&rights[stage][k][column(run * RUN)]);
                }
#pragma unroll
                for (int i = 0; i < SIDE; i++) {
#pragma unroll
                    for (int j = 0; j < SIDE; j++) sums[i][j] += l[i / RUN].at[i % RUN] * r[j / RUN].at[j % RUN];
                }
            }
        }
    }
};

// One block's tile of a matrix product on tensor cores: operands rounded to bfloat16, sums in f32. It has the
// interface of tile.cuh. The tile is 16 * SIDE square, and 2 x 4 warps each own 8 * SIDE rows by 4 * SIDE columns.
// Shared memory: two stages of both operands, [tile][16 + 4] words. Word j of a row holds elements j and j + 16 of the
// stage's depth; any pairing gives the same sum, and this one lets lanes read neighbouring floats.
// The next stage is fetched into registers while this one is multiplied, so one barrier a stage suffices.
#pragma once
#include "common.cuh"

template <int SIDE>
struct TensorTile {
    static constexpr int SIZE = 16 * SIDE, RUN = 2, WORDS = 16, DEPTH = 2 * WORDS;
    using Stage = unsigned[SIZE][WORDS + 4];
    struct alignas(4 * RUN) Run {
        float at[RUN];
    };

    float sums[SIDE][SIDE] = {};

    static DEVICE int row(int i) { return threadIdx.x / 128 * 8 * SIDE + i * 8 + threadIdx.x % 32 / 4; }
    static DEVICE int column(int j) { return threadIdx.x / 32 % 4 * 4 * SIDE + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }
    // With SIDE = 4: which of 16 owners has a column, and which of its columns that is.
    static DEVICE int owner(int column) { return column / 16 * 4 + column % 8 / 2; }
    static DEVICE int within(int column) { return column % 16 / 8 * 2 + column % 2; }

    // The row and word of the n-th pair that this thread carries. Eight lanes run along the operand's contiguous axis,
    // and a warp's stores fall in different banks.
    template <bool ALONG_DEPTH>
    static DEVICE int2 carried(int n) {
        int lane = threadIdx.x % 32, patch = threadIdx.x / 32 % 4, top = (threadIdx.x / 128 + 2 * n) * 8;
        if (ALONG_DEPTH) return make_int2(top + lane / 8 * 2 + patch / 2, patch % 2 * 8 + lane % 8);
        return make_int2(top + lane % 8, patch * 4 + lane / 8);
    }

    template <bool LEFT_ALONG_DEPTH, bool RIGHT_ALONG_DEPTH, class Left, class Right>
    DEVICE void multiply(int depth, Left left, Right right) {
        __shared__ Stage lefts[2];
        __shared__ Stage rights[2];
        unsigned next_left[SIDE], next_right[SIDE];
        auto fetch = [&](int first) {
            auto pair = [&](auto read, int2 at) {
                int k = first + at.y;
                return pack_bfloat16(k < depth ? read(at.x, k) : 0.0f, k + WORDS < depth ? read(at.x, k + WORDS) : 0.0f);
            };
#pragma unroll
            for (int n = 0; n < SIDE; n++) {
                next_left[n] = pair(left, carried<LEFT_ALONG_DEPTH>(n));
                next_right[n] = pair(right, carried<RIGHT_ALONG_DEPTH>(n));
            }
        };
        fetch(0);
        for (int first = 0, stage = 0; first < depth; first += DEPTH, stage ^= 1) {
#pragma unroll
            for (int n = 0; n < SIDE; n++) {
                int2 l = carried<LEFT_ALONG_DEPTH>(n), r = carried<RIGHT_ALONG_DEPTH>(n);
                lefts[stage][l.x][l.y] = next_left[n];
                rights[stage][r.x][r.y] = next_right[n];
            }
            __syncthreads();
            fetch(first + DEPTH);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                int word = 8 * half + threadIdx.x % 4, side = threadIdx.x / 32 % 4 * 4 * SIDE + threadIdx.x % 32 / 4;
                unsigned r[SIDE / 2][2];
#pragma unroll
                for (int j = 0; j < SIDE / 2; j++) r[j][0] = rights[stage][side + 8 * j][word], r[j][1] = rights[stage][side + 8 * j][word + 4];
#pragma unroll
                for (int i = 0; i < SIDE; i += 2) {
                    const unsigned *upper = lefts[stage][row(i)] + word, *lower = lefts[stage][row(i + 1)] + word;
                    unsigned l[4] = {upper[0], lower[0], upper[4], lower[4]};
#pragma unroll
                    for (int j = 0; j < SIDE; j += 2) multiply_bfloat16(sums[i][j], sums[i][j + 1], sums[i + 1][j], sums[i + 1][j + 1], l, r[j / 2]);
                }
            }
        }
    }
};

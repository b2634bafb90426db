// One warp's part of a tile: ROWS x COLUMNS sums, to which `multiply` adds a slice of SLICE_DEPTH
// from two stages.
// A lane holds sums[i][j] for row(i) and column(j). RUN of its columns at a time are neighbours.
// It gives `multiply` the slices from its own first floats on, which left_start() and right_start()
// find.
#pragma once
#include "stage.cuh"

// Multiply-adds in f32, with the lanes in 4 rows of 8. Every read of shared memory takes four
// floats.
template <int ROWS, int COLUMNS, class Left, class Right>
struct FloatProduct {
    static constexpr int HEIGHT = ROWS / 4;
    static constexpr int WIDTH = COLUMNS / 8;
    static constexpr int RUN = Right::IS_ALONG_DEPTH ? 1 : 4;

    float sums[HEIGHT][WIDTH] = {};

    static DEVICE int row(int i, int lane = threadIdx.x % 32) {
        int down = lane / 8;
        return Left::IS_ALONG_DEPTH ? i * 4 + down : i / 4 * 16 + down * 4 + i % 4;
    }

    static DEVICE int column(int j, int lane = threadIdx.x % 32) {
        int across = lane % 8;
        return Right::IS_ALONG_DEPTH ? j * 8 + across : j / 4 * 32 + across * 4 + j % 4;
    }

    static DEVICE int left_start() { return Left::at(row(0), 0); }
    static DEVICE int right_start() { return Right::at(column(0), 0); }

    DEVICE void multiply(const float* left, const float* right) {
        // Unrolling more of the widest part would overflow the instruction caches, or the
        // registers.
#pragma unroll(WIDTH < 16 ? 4 : Right::IS_ALONG_DEPTH ? 1 : 2)
        for (int k = 0; k < SLICE_DEPTH; k += 4) {
            float lefts[HEIGHT][4];
            read_left(lefts, left, k);
            if constexpr (Right::IS_ALONG_DEPTH) {
                add_by_column(lefts, right, k);
            } else {
                add_by_depth(lefts, right, k);
            }
        }
    }

    // lefts[i][step] is the left operand at row(i) and the depth k + step.
    static DEVICE void read_left(float (&lefts)[HEIGHT][4], const float* left, int k) {
#pragma unroll
        for (int n = 0; n < HEIGHT; n++) {
            int i = Left::IS_ALONG_DEPTH ? n : n % (HEIGHT / 4) * 4;
            int step = Left::IS_ALONG_DEPTH ? 0 : n / (HEIGHT / 4);
            Run run = run_at(left + Left::at(row(i, 0), k + step));
#pragma unroll
            for (int e = 0; e < 4; e++) {
                (Left::IS_ALONG_DEPTH ? lefts[i][e] : lefts[i + e][step]) = run.at[e];
            }
        }
    }

    DEVICE void add_by_column(const float (&lefts)[HEIGHT][4], const float* right, int k) {
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            Run run = run_at(right + Right::at(column(j, 0), k));
#pragma unroll
            for (int step = 0; step < 4; step++) {
#pragma unroll
                for (int i = 0; i < HEIGHT; i++)
                    sums[i][j] = fmaf(lefts[i][step], run.at[step], sums[i][j]);
            }
        }
    }

    DEVICE void add_by_depth(const float (&lefts)[HEIGHT][4], const float* right, int k) {
#pragma unroll
        for (int step = 0; step < 4; step++) {
#pragma unroll
            for (int j = 0; j < WIDTH; j += 4) {
                Run run = run_at(right + Right::at(column(j, 0), k + step));
#pragma unroll
                for (int i = 0; i < HEIGHT; i++) {
#pragma unroll
                    for (int e = 0; e < 4; e++)
                        sums[i][j + e] = fmaf(lefts[i][step], run.at[e], sums[i][j + e]);
                }
            }
        }
    }
};

// Tensor cores. Operands are rounded to TF32 or bfloat16 as they leave shared memory, and sums are
// f32.
template <int ROWS, int COLUMNS, class Left, class Right, Precision PRECISION>
struct TensorProduct {
    static constexpr int HEIGHT = ROWS / 8;
    static constexpr int WIDTH = COLUMNS / 4;
    static constexpr int RUN = 2;
    // The depth of one instruction.
    static constexpr int STEP = PRECISION == Precision::BF16 ? 16 : 8;

    // 16 rows by STEP, as a left operand of mma. Words 0 and 2 are a right operand of 8 columns,
    // and so are 1 and 3.
    struct Fragment {
        unsigned words[4];
    };

    float sums[HEIGHT][WIDTH] = {};

    static DEVICE int row(int i) { return i * 8 + threadIdx.x % 32 / 4; }
    static DEVICE int column(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }

    template <class Stage>
    static DEVICE int start_in() {
        int lane = threadIdx.x % 32;
        return Stage::IS_ALONG_DEPTH ? Stage::at(lane % 16, lane / 16 * 4)
                                     : Stage::at(lane / 4, lane % 4);
    }

    static DEVICE int left_start() { return start_in<Left>(); }
    static DEVICE int right_start() { return start_in<Right>(); }

    DEVICE void multiply(const float* left, const float* right) {
#pragma unroll
        for (int k = 0; k < SLICE_DEPTH; k += STEP) {
            Fragment lefts[ROWS / 16];
#pragma unroll
            for (int i = 0; i < ROWS / 16; i++) lefts[i] = fragment<Left>(left, 16 * i, k);
#pragma unroll
            for (int j = 0; j < COLUMNS / 16; j++) {
                Fragment rights = fragment<Right>(right, 16 * j, k);
#pragma unroll
                for (int i = 0; i < ROWS / 16; i++) {
                    add(2 * i, 4 * j, lefts[i], rights.words[0], rights.words[2]);
                    add(2 * i, 4 * j + 2, lefts[i], rights.words[1], rights.words[3]);
                }
            }
        }
    }

    DEVICE void add(int i, int j, const Fragment& left, unsigned shallow, unsigned deep) {
        unsigned right[2] = {shallow, deep};
        if constexpr (PRECISION == Precision::BF16) {
            multiply_bfloat16(sums[i][j], sums[i][j + 1], sums[i + 1][j], sums[i + 1][j + 1],
                              left.words, right);
        } else {
            multiply_tf32(sums[i][j], sums[i][j + 1], sums[i + 1][j], sums[i + 1][j + 1],
                          left.words, right);
        }
    }

    // A word of bfloat16 pairs the depths k and k + 8. Any pairing gives the same sum, if both
    // operands share it.
    template <class Stage>
    static DEVICE Fragment fragment(const float* stage, int first, int k) {
        Run shallow = patch<Stage>(stage, first, k);
        Run deep = PRECISION == Precision::BF16 ? patch<Stage>(stage, first, k + 8) : Run{};
        Fragment rounded;
#pragma unroll
        for (int e = 0; e < 4; e++) {
            rounded.words[e] = PRECISION == Precision::BF16
                                   ? pack_bfloat16(shallow.at[e], deep.at[e])
                                   : round_to_tf32(shallow.at[e]);
        }
        return rounded;
    }

    // This lane's four floats of 16 rows by a depth of 8.
    template <class Stage>
    static DEVICE Run patch(const float* stage, int first, int k) {
        const float* corner = stage + Stage::at(first, k);
        if constexpr (Stage::IS_ALONG_DEPTH) {
            return as_run(load_matrices(corner));
        } else {
            return {corner[0], corner[Stage::at(8, 0)], corner[Stage::at(0, 4)],
                    corner[Stage::at(8, 4)]};
        }
    }
};

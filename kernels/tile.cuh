// One block's SIZE x SIZE tile of a matrix product, for gemm.cu and the stepwise LSTM.
// A warp owns a part of the tile (warp_product.cuh). A small tile has too few parts for its warps,
// so they also share out the depth in slices, and their sums are added in a fixed order at the end.
// Shared memory: a ring of stages of both operands, of which the later ones are on their way; then
// the warps' sums.
// One barrier a stage separates its arrival from its reading, and its reading from its reuse.
#pragma once
#include <type_traits>

#include "warp_product.cuh"

template <Precision PRECISION, int SIZE_, bool LEFT_ALONG_DEPTH, bool RIGHT_ALONG_DEPTH>
struct Tile {
    static constexpr int SIZE = SIZE_;
    static constexpr bool IS_F32 = PRECISION == Precision::F32;
    static constexpr bool IS_ASYNC = !IS_F32 || HAS_ASYNC_COPIES;
    static constexpr int SHARED = IS_F32 ? F32_TILE_FLOATS : TENSOR_TILE_FLOATS;

    static constexpr int WARP_ROWS = !IS_F32 && SIZE == 128 ? 64 : 32;
    static constexpr int WARP_COLUMNS = WARP_ROWS == 64 ? 64 : SIZE;
    static constexpr int WARPS_DOWN = SIZE / WARP_ROWS;
    static constexpr int WARPS_ACROSS = SIZE / WARP_COLUMNS;
    static constexpr int SLICES = TILE_THREADS / 32 / (WARPS_DOWN * WARPS_ACROSS);
    static constexpr int DEPTH = SLICES * SLICE_DEPTH;

    // An asynchronous copy cannot transpose. Otherwise, stages that run across the depth take the
    // fewest registers.
    template <bool ALONG_DEPTH>
    using StageOf = Stage<SIZE, DEPTH, ALONG_DEPTH && IS_ASYNC, IS_F32 || ALONG_DEPTH ? 4 : 8>;
    using Left = StageOf<LEFT_ALONG_DEPTH>;
    using Right = StageOf<RIGHT_ALONG_DEPTH>;
    using Product =
        std::conditional_t<IS_F32, FloatProduct<WARP_ROWS, WARP_COLUMNS, Left, Right>,
                           TensorProduct<WARP_ROWS, WARP_COLUMNS, Left, Right, PRECISION>>;
    static constexpr int STAGE_FLOATS = Left::FLOATS + Right::FLOATS;
    // Tensor cores finish a stage long before the next could arrive.
    static constexpr int STAGES = IS_F32 ? 2 : 4;
    static_assert(STAGES * STAGE_FLOATS <= SHARED);

    // The sums pass through shared memory, in two halves where they do not fit.
    static constexpr int SUM_PITCH = SIZE + 8;
    static constexpr int PASSES = SLICES * SIZE * SUM_PITCH <= SHARED ? 1 : 2;
    static constexpr int PASS_ROWS = SIZE / PASSES;
    static_assert(SLICES * PASS_ROWS * SUM_PITCH <= SHARED);
    // Threads take the finished tile in runs of four columns, so many rows at a time.
    static constexpr int ROWS_AT_ONCE = TILE_THREADS / (SIZE / 4);

    Product product;

    static DEVICE int warp_down() { return threadIdx.x / 32 % WARPS_DOWN; }
    static DEVICE int warp_across() { return threadIdx.x / 32 / WARPS_DOWN % WARPS_ACROSS; }
    static DEVICE int slice() { return threadIdx.x / 32 / (WARPS_DOWN * WARPS_ACROSS); }
    static DEVICE int own_first_row() { return threadIdx.x / (SIZE / 4); }
    static DEVICE int own_column() { return threadIdx.x % (SIZE / 4) * 4; }

    // sums += sum_k left(row, k) * right(column, k), for k below `depth`. The operands are sources
    // (stage.cuh), and only their first `count` rows or columns are of interest. It ends with a
    // barrier.
    template <class LeftSource, class RightSource>
    DEVICE void multiply(const LeftSource& left, const RightSource& right, int depth) {
        float* ring = shared_floats();
        static_assert(LeftSource::IS_ALONG_DEPTH == LEFT_ALONG_DEPTH &&
                      RightSource::IS_ALONG_DEPTH == RIGHT_ALONG_DEPTH);
        StageCopy<Left, LeftSource, IS_ASYNC> left_copy(left, depth);
        StageCopy<Right, RightSource, IS_ASYNC> right_copy(right, depth);
        int top = warp_down() * WARP_ROWS;
        int side = warp_across() * WARP_COLUMNS;
        int slice_start = slice() * SLICE_DEPTH;
        bool has_sums = top < left.count && side < right.count;
        int own_depth = kept(has_sums ? depth - slice_start : 0);
        int left_start = kept(Left::at(top, slice_start) + Product::left_start());
        int right_start =
            kept(Left::FLOATS + Right::at(side, slice_start) + Product::right_start());

        // Each turn starts the copy of one stage, and multiplies the one that it started STAGES - 1
        // turns ago.
        int incoming = 0;
        for (int k = -(STAGES - 1) * DEPTH; k < depth; k += DEPTH) {
            int arrived = incoming == (STAGES - 1) * STAGE_FLOATS ? 0 : incoming + STAGE_FLOATS;
            bool has_more = k + (STAGES - 1) * DEPTH < depth;
            if constexpr (IS_ASYNC) wait_for_copies<STAGES - 2>();
            __syncthreads();
            if (has_more) {
                left_copy.start(ring + incoming);
                right_copy.start(ring + incoming + Left::FLOATS);
            }
            if constexpr (IS_ASYNC) commit_copies();
            if (k >= 0 && k < own_depth)
                product.multiply(ring + arrived + left_start, ring + arrived + right_start);
            if (has_more) {
                left_copy.finish(ring + incoming);
                right_copy.finish(ring + incoming + Left::FLOATS);
            }
            incoming = arrived;
        }
        __syncthreads();
    }

    // take(below, run) for this thread's share of the first `rows` rows: the four sums from
    // own_column() on, in the row that is `below` under own_first_row().
    template <class Take>
    DEVICE void finish(int rows, Take take) {
        constexpr int WARP_PASS_ROWS = WARP_ROWS / PASSES;
        static_assert(WARP_PASS_ROWS % ROWS_AT_ONCE == 0);
        float* sums = shared_floats();
        const float* own = sums + own_first_row() * SUM_PITCH + own_column();
        int own_rows = rows - own_first_row();
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            if (pass > 0) __syncthreads();
            int top = slice() * PASS_ROWS + (warp_down() - pass) * WARP_PASS_ROWS;
            write_sums(sums + top * SUM_PITCH + warp_across() * WARP_COLUMNS, pass);
            __syncthreads();
#pragma unroll
            for (int place = 0; place < PASS_ROWS; place += ROWS_AT_ONCE) {
                int below = place / WARP_PASS_ROWS * WARP_ROWS + pass * WARP_PASS_ROWS +
                            place % WARP_PASS_ROWS;
                if (below >= own_rows) break;
                Run run = run_at(own + place * SUM_PITCH);
#pragma unroll
                for (int other = 1; other < SLICES; other++) {
                    run += run_at(own + (other * PASS_ROWS + place) * SUM_PITCH);
                }
                take(below, run);
            }
        }
    }

    DEVICE void write_sums(float* corner, int pass) const {
        struct alignas(4 * Product::RUN) Neighbours {
            float at[Product::RUN];
        };
#pragma unroll
        for (int n = 0; n < Product::HEIGHT / PASSES; n++) {
            int i = pass * (Product::HEIGHT / PASSES) + n;
#pragma unroll
            for (int j = 0; j < Product::WIDTH; j += Product::RUN) {
                Neighbours neighbours;
#pragma unroll
                for (int e = 0; e < Product::RUN; e++) neighbours.at[e] = product.sums[i][j + e];
                *reinterpret_cast<Neighbours*>(corner + Product::row(i) * SUM_PITCH +
                                               Product::column(j)) = neighbours;
            }
        }
    }
};

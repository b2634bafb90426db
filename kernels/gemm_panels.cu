// gemm.cu for operands in panels (panels.cuh), on Hopper. Their strides are those from one row of
// panels to the next.
// A block, which is one warpgroup, owns a tile (gemm.cuh). Its first thread keeps a ring of stages
// filled.
// Shared memory: the ring and a barrier for each stage's arrival; then the sums in place of the
// ring.
// One block barrier a stage separates its reading from its reuse.
#include "gemm.cuh"
#include "panels.cuh"

#if IS_HOPPER

// The panels of one operand that a tile reads. A stage takes one panel's depth of them.
template <Precision PRECISION, int SIZE, bool ALONG_DEPTH>
struct Panels {
    static constexpr bool IS_ACROSS = PRECISION == Precision::BF16 && !ALONG_DEPTH;
    // The floats of a panel that each of a stage's four instructions moves on by.
    static constexpr int QUARTER = (IS_ACROSS ? PANEL_FLOATS : PANEL_ROW_FLOATS) / 4;

    const float* first;
    int to_next;
    int to_deeper;
    int count;

    DEVICE Panels(const float* panels, int stride, int top, int rows, int first_depth)
        : to_next(ALONG_DEPTH ? stride : PANEL_FLOATS),
          to_deeper(ALONG_DEPTH ? PANEL_FLOATS : stride),
          count(count_pieces(min(rows, SIZE), PANEL_ROWS)) {
        first = panels + top / PANEL_ROWS * to_next +
                first_depth / PANEL_COLUMNS<PRECISION> * to_deeper;
    }

    // What a missing panel leaves in the stage reaches only sums that are never stored.
    DEVICE void copy(int stage, float* to, float* barrier) const {
#pragma unroll
        for (int n = 0; n < SIZE / PANEL_ROWS; n++) {
            if (n < count)
                copy_panel(to + n * PANEL_FLOATS, first + stage * to_deeper + n * to_next, barrier);
        }
    }
};

template <Precision PRECISION, int SIZE_>
struct PanelTile {
    static constexpr int SIZE = SIZE_;
    static constexpr int PANELS = SIZE / PANEL_ROWS;
    static constexpr int STAGE_FLOATS = 2 * PANELS * PANEL_FLOATS;
    static constexpr int STAGES = PANEL_TILE_FLOATS / STAGE_FLOATS;
    static constexpr int SUM_PITCH = SIZE + 8;
    static constexpr int ROWS_AT_ONCE = TILE_THREADS / (SIZE / 4);
    static_assert(STAGES * (STAGE_FLOATS + 2) <= PANEL_TILE_FLOATS &&
                  SIZE * SUM_PITCH <= STAGES * STAGE_FLOATS);

    float sums[PANELS][SIZE / 2] = {};

    static DEVICE int own_first_row() { return threadIdx.x / (SIZE / 4); }
    static DEVICE int own_column() { return threadIdx.x % (SIZE / 4) * 4; }
    static DEVICE float* stage_at(unsigned stage) {
        return shared_panels() + stage % STAGES * STAGE_FLOATS;
    }
    static DEVICE float* barrier_of(unsigned stage) {
        return shared_panels() + STAGES * STAGE_FLOATS + stage % STAGES * 2;
    }

    template <class Left, class Right>
    DEVICE void multiply(const Left& left, const Right& right, int depth) {
        int stages = count_pieces(depth, PANEL_COLUMNS<PRECISION>);
        auto fetch = [&](int stage) {
            if (threadIdx.x > 0 || stage >= stages) return;
            expect_bytes(barrier_of(stage), 4 * PANEL_FLOATS * (left.count + right.count));
            left.copy(stage, stage_at(stage), barrier_of(stage));
            right.copy(stage, stage_at(stage) + STAGE_FLOATS / 2, barrier_of(stage));
        };
        if (threadIdx.x == 0) start_barriers(barrier_of(0), STAGES);
        for (int stage = 0; stage < STAGES; stage++) fetch(stage);
        pin_sums();
        __syncthreads();
        for (unsigned stage = 0; stage < stages; stage++) {
            wait_for_phase(barrier_of(stage), stage / STAGES);
            begin_products();
#pragma unroll
            for (int quarter = 0; quarter < 4; quarter++) {
#pragma unroll
                for (int n = 0; n < PANELS; n++) {
                    multiply_panels<PRECISION == Precision::BF16, Left::IS_ACROSS,
                                    Right::IS_ACROSS>(
                        sums[n], stage_at(stage) + n * PANEL_FLOATS + quarter * Left::QUARTER,
                        stage_at(stage) + STAGE_FLOATS / 2 + quarter * Right::QUARTER);
                }
            }
            commit_products();
            wait_for_products<1>();
            __syncthreads();
            if (stage > 0) fetch(stage - 1 + STAGES);
        }
        wait_for_products<0>();
        pin_sums();
        __syncthreads();
    }

    DEVICE void pin_sums() {
#pragma unroll
        for (int i = 0; i < PANELS * SIZE / 2; i++) pin(sums[i / (SIZE / 2)][i % (SIZE / 2)]);
    }

    // As Tile::finish.
    template <class Take>
    DEVICE void finish(int rows, Take take) {
        int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
        float* corner = shared_panels() + row * SUM_PITCH + threadIdx.x % 4 * 2;
#pragma unroll
        for (int n = 0; n < PANELS; n++) {
#pragma unroll
            for (int i = 0; i < SIZE / 2; i += 2) {
                float* pair = corner + (n * PANEL_ROWS + i % 4 * 4) * SUM_PITCH + i / 4 * 8;
                *reinterpret_cast<float2*>(pair) = {sums[n][i], sums[n][i + 1]};
            }
        }
        __syncthreads();
        const float* own = shared_panels() + own_first_row() * SUM_PITCH + own_column();
#pragma unroll 8
        for (int below = 0; below < SIZE; below += ROWS_AT_ONCE) {
            if (below < rows - own_first_row()) take(below, run_at(own + below * SUM_PITCH));
        }
    }
};

template <Form FORM, Precision PRECISION, int SIZE>
DEVICE void gemm_panels(const GemmArgs& a) {
    Destination to(a, SIZE, PANEL_ROWS);
    if (blockIdx.x >= to.blocks) return;
    Panels<PRECISION, SIZE, FORM != Form::TN> left(a.left, a.left_stride, to.top, to.rows,
                                                   to.first_depth);
    Panels<PRECISION, SIZE, FORM == Form::NT> right(a.right, a.right_stride, to.side, a.n - to.side,
                                                    to.first_depth);
    PanelTile<PRECISION, SIZE> tile;
    tile.multiply(left, right, to.depth);
    store(a, tile, to);
}

KERNEL_FOR(2, gemm_nn_tf32_panels_64, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NN, Precision::TF32, 64>(a);
}
KERNEL_FOR(2, gemm_nt_tf32_panels_64, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NT, Precision::TF32, 64>(a);
}
KERNEL_FOR(2, gemm_tn_tf32_panels_64, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::TN, Precision::TF32, 64>(a);
}
KERNEL_FOR(2, gemm_nn_tf32_panels_128, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NN, Precision::TF32, 128>(a);
}
KERNEL_FOR(2, gemm_nt_tf32_panels_128, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NT, Precision::TF32, 128>(a);
}
KERNEL_FOR(2, gemm_tn_tf32_panels_128, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::TN, Precision::TF32, 128>(a);
}
KERNEL_FOR(2, gemm_nn_bf16_panels_64, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NN, Precision::BF16, 64>(a);
}
KERNEL_FOR(2, gemm_nt_bf16_panels_64, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NT, Precision::BF16, 64>(a);
}
KERNEL_FOR(2, gemm_tn_bf16_panels_64, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::TN, Precision::BF16, 64>(a);
}
KERNEL_FOR(2, gemm_nn_bf16_panels_128, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NN, Precision::BF16, 128>(a);
}
KERNEL_FOR(2, gemm_nt_bf16_panels_128, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::NT, Precision::BF16, 128>(a);
}
KERNEL_FOR(2, gemm_tn_bf16_panels_128, TILE_THREADS, GemmArgs) {
    gemm_panels<Form::TN, Precision::BF16, 128>(a);
}

#endif

// One step of the LSTM recurrence (lstm_cell.cuh), for sizes whose weights do not fit on chip:
// a matrix product (tile.cuh) over the sequences that are still running, with the cell as its
// epilogue.
// A block owns a tile of sequences (blockIdx.x) and units (.y) of one direction (.z).
// Shared memory: the tile's, and the lane that each sequence reads; one barrier follows the writing
// of those.
#include "lstm_cell.cuh"
#include "tile.cuh"

// The rows of `matrix` at which a tile's sequences are in some step, as a source (stage.cuh).
struct Gathered {
    static constexpr bool IS_ALONG_DEPTH = true;

    const float* matrix;
    int stride;
    const int* lanes;  // -1 for a sequence that has ended
    int count = LSTM_STEP_TILE;
    bool is_aligned = true;

    DEVICE Gathered(const LstmArgs& a, const float* matrix, int stride, int step)
        : matrix(matrix), stride(stride) {
        __shared__ int found[LSTM_STEP_TILE];
        if (threadIdx.x < LSTM_STEP_TILE) {
            Sequence sequence =
                sequence_at(a, blockIdx.x * LSTM_STEP_TILE + threadIdx.x, resolve(a.count));
            found[threadIdx.x] =
                step < sequence.length ? Position(a, sequence, blockIdx.z, step).lane : -1;
        }
        __syncthreads();
        lanes = found;
    }

    DEVICE bool has() const { return *lanes >= 0; }
    DEVICE bool has_all(int) const { return false; }
    DEVICE const float* address() const { return matrix + *lanes * stride; }

    DEVICE void move(int i, int k) {
        lanes += i;
        matrix += k;
    }
};

// The columns of some units' weights, in an order that makes a run of four the gates of one unit.
struct GateColumns {
    static constexpr bool IS_ALONG_DEPTH = false;

    const float* row;
    int hidden;
    int count;
    int column = 0;
    bool is_aligned = false;

    DEVICE bool has() const { return column < count; }
    DEVICE bool has_all(int wanted) const { return column + wanted <= count; }
    DEVICE const float* address() const { return row + column % 4 * hidden + column / 4; }

    DEVICE void move(int j, int k) {
        column += j;
        row += k * 4 * hidden;
    }
};

template <Precision PRECISION>
DEVICE void lstm_step_forward(const LstmArgs& a) {
    using T = Tile<PRECISION, LSTM_STEP_TILE, true, false>;
    int H = a.hidden;
    int direction = blockIdx.z;
    int count = resolve(a.count);
    int top = blockIdx.x * T::SIZE;
    int first_unit = blockIdx.y * T::SIZE / 4;
    if (a.step >= sequence_at(a, top, count).length) return;
    Gathered states(a, a.previous, a.pitch, a.step);
    GateColumns weights{a.weights + direction * H * 4 * H + first_unit, H, 4 * (H - first_unit)};
    T tile;
    tile.multiply(states, weights, a.step > 0 ? H : 0);
    int unit = first_unit + T::own_column() / 4;
    tile.finish(count - top, [&](int below, Run sums) {
        int row = T::own_first_row() + below;
        if (unit >= H || states.lanes[row] < 0) return;
        Position position(a, sequence_at(a, top + row, count), direction, a.step);
        CellForward cell;
        cell.read(a, position, direction, unit);
        cell.finish(a, position, unit, make_float4(sums.at[0], sums.at[1], sums.at[2], sums.at[3]));
    });
}

template <Precision PRECISION>
DEVICE void lstm_step_backward(const LstmArgs& a) {
    using T = Tile<PRECISION, LSTM_STEP_TILE, true, true>;
    int H = a.hidden;
    int direction = blockIdx.z;
    int count = resolve(a.count);
    int top = blockIdx.x * T::SIZE;
    int first_unit = blockIdx.y * T::SIZE;
    int longest = sequence_at(a, top, count).length;
    if (a.step >= longest) return;
    Gathered later_gradients(a, a.gate_gradients, 4 * H, a.step + 1);
    Strided<true> weights(a.weights + direction * H * 4 * H, 4 * H, true, first_unit, H, 0);
    T tile;
    tile.multiply(later_gradients, weights, a.step + 1 < longest ? 4 * H : 0);
    tile.finish(count - top, [&](int below, Run sums) {
        int row = T::own_first_row() + below;
        Sequence sequence = sequence_at(a, top + row, count);
        if (a.step >= sequence.length) return;
        Position position(a, sequence, direction, a.step);
#pragma unroll
        for (int e = 0; e < 4; e++) {
            int unit = first_unit + T::own_column() + e;
            if (unit >= H) continue;
            CellBackward cell;
            cell.read(a, position, unit);
            cell.finish(a, position, unit, sums.at[e]);
        }
    });
}

KERNEL_FOR(2, lstm_step_forward_f32, TILE_THREADS, LstmArgs) {
    lstm_step_forward<Precision::F32>(a);
}
KERNEL_FOR(2, lstm_step_backward_f32, TILE_THREADS, LstmArgs) {
    lstm_step_backward<Precision::F32>(a);
}

#if HAS_TENSOR_CORES
KERNEL_FOR(2, lstm_step_forward_tf32, TILE_THREADS, LstmArgs) {
    lstm_step_forward<Precision::TF32>(a);
}
KERNEL_FOR(2, lstm_step_backward_tf32, TILE_THREADS, LstmArgs) {
    lstm_step_backward<Precision::TF32>(a);
}
KERNEL_FOR(2, lstm_step_forward_bf16, TILE_THREADS, LstmArgs) {
    lstm_step_forward<Precision::BF16>(a);
}
KERNEL_FOR(2, lstm_step_backward_bf16, TILE_THREADS, LstmArgs) {
    lstm_step_backward<Precision::BF16>(a);
}
#endif

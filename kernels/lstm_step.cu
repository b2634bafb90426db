// One step of the LSTM recurrence (lstm_cell.cuh), for sizes whose weights do not fit on chip:
// a matrix product (tile.cuh) over the sequences that are still running, with the cell as its epilogue.
// A block owns a tile of sequences (blockIdx.x) and units (.y) of one direction (.z).
// Shared memory: the tile's, and the lane that each sequence reads; one barrier follows the writing of those.
#include "lstm_cell.cuh"
#include "tensor_tile.cuh"
#include "tile.cuh"

// A tile is 64 sequences by 16 units, laid out so that a thread's 4 columns are the gates of one unit.
template <class T>
DEVICE void lstm_step_forward(const LstmArgs& a) {
    __shared__ int lanes[T::SIZE];
    int H = a.hidden, direction = blockIdx.z, count = resolve(a.count), top = blockIdx.x * T::SIZE, side = blockIdx.y * 16;
    if (a.step >= sequence_at(a, top, count).length) return;
    if (threadIdx.x < T::SIZE) {
        Sequence sequence = sequence_at(a, top + threadIdx.x, count);
        lanes[threadIdx.x] = a.step < sequence.length ? Position(a, sequence, direction, a.step).lane : -1;
    }
    __syncthreads();
    T tile;
    tile.template multiply<true, false>(
        a.step > 0 ? H : 0, [&](int i, int k) { return lanes[i] < 0 ? 0.0f : a.previous[lanes[i] * a.pitch + k]; },
        [&](int j, int k) {
            int unit = side + T::owner(j);
            return unit < H ? __ldg(a.weights + ((direction * H + k) * 4 + T::within(j)) * H + unit) : 0.0f;
        });
    int unit = side + T::owner(T::column(0));
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (unit >= H || lanes[T::row(i)] < 0) continue;
        Position position(a, sequence_at(a, top + T::row(i), count), direction, a.step);
        CellForward cell;
        cell.read(a, position, direction, unit);
        cell.finish(a, position, unit, make_float4(tile.sums[i][0], tile.sums[i][1], tile.sums[i][2], tile.sums[i][3]));
    }
}

// A tile is 32 sequences by 32 units.
template <class T>
DEVICE void lstm_step_backward(const LstmArgs& a) {
    __shared__ int lanes[T::SIZE];
    int H = a.hidden, direction = blockIdx.z, count = resolve(a.count), top = blockIdx.x * T::SIZE, side = blockIdx.y * T::SIZE;
    int longest = sequence_at(a, top, count).length;
    if (a.step >= longest) return;
    if (threadIdx.x < T::SIZE) {
        Sequence sequence = sequence_at(a, top + threadIdx.x, count);
        lanes[threadIdx.x] = a.step + 1 < sequence.length ? Position(a, sequence, direction, a.step + 1).lane : -1;
    }
    __syncthreads();
    T tile;
    tile.template multiply<true, true>(
        a.step + 1 < longest ? 4 * H : 0,
        [&](int i, int k) { return lanes[i] < 0 ? 0.0f : a.gate_gradients[lanes[i] * 4 * H + k]; },
        [&](int j, int k) { return side + j < H ? __ldg(a.weights + (direction * H + side + j) * 4 * H + k) : 0.0f; });
#pragma unroll
    for (int i = 0; i < 2; i++) {
        Sequence sequence = sequence_at(a, top + T::row(i), count);
        Position position(a, sequence, direction, a.step);
#pragma unroll
        for (int j = 0; j < 2; j++) {
            int unit = side + T::column(j);
            if (unit >= H || a.step >= sequence.length) continue;
            CellBackward cell;
            cell.read(a, position, unit);
            cell.finish(a, position, unit, tile.sums[i][j]);
        }
    }
}

KERNEL(lstm_step_forward_f32, BLOCK, LstmArgs) { lstm_step_forward<Tile<4>>(a); }
KERNEL(lstm_step_backward_f32, BLOCK, LstmArgs) { lstm_step_backward<Tile<2>>(a); }
#if HAS_TENSOR_CORES
KERNEL(lstm_step_forward_bf16, BLOCK, LstmArgs) { lstm_step_forward<TensorTile<4>>(a); }
KERNEL(lstm_step_backward_bf16, BLOCK, LstmArgs) { lstm_step_backward<TensorTile<2>>(a); }
#endif

// The LSTM recurrence (lstm_cell.cuh) for all steps and both directions in one launch, for up to 32 * CHUNKS units.
// A block owns 16 units of one direction (blockIdx.x, .z) and keeps their weights in registers. The blocks of a group
// (blockIdx.y) take every gridDim.y-th tile of 8 sequences. In a tile, a thread owns one unit of one sequence; for the
// product it owns a slice of the weights instead, and partial sums change hands in shared memory.
// Shared memory: the tile's states (backwards, gate gradients), then the partial sums.
// Two block barriers a tile separate the writing of each from its reading. After each step the group's blocks, which
// exchange states through global memory, wait for each other; the launch is cooperative.
#include "lstm_cell.cuh"

DEVICE void group_barrier(const LstmArgs& a, unsigned passed) {
    __syncthreads();
    if (gridDim.x == 1) return;
    if (threadIdx.x == 0) {
        unsigned* arrivals = a.arrivals + blockIdx.y * gridDim.z + blockIdx.z;
        __threadfence();
        atomicAdd(arrivals, 1u);
        wait_until(arrivals, (passed + 1) * gridDim.x);
        __threadfence();
    }
    __syncthreads();
}

DEVICE float dot(float4 a, float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

template <int CHUNKS>
DEVICE void lstm_forward(const LstmArgs& a) {
    constexpr int STRIDE = 32 * CHUNKS + 16;  // the two sequences of a warp are written to different banks
    float* states = shared_floats();
    float4* partials = reinterpret_cast<float4*>(states + LSTM_TILE * STRIDE);  // [sequence][slice][unit] of 4 gates
    int H = a.hidden, direction = blockIdx.z, count = resolve(a.count), thread = threadIdx.x;
    int steps = sequence_at(a, blockIdx.y * LSTM_TILE, count).length;
    if (steps == 0) return;

    int slice = thread / LSTM_UNITS, weighted_unit = blockIdx.x * LSTM_UNITS + thread % LSTM_UNITS;
    float4 weights[4][CHUNKS];
#pragma unroll
    for (int gate = 0; gate < 4; gate++) {
        auto weight = [&](int k) {
            return k < H && weighted_unit < H ? __ldg(a.weights + ((direction * H + k) * 4 + gate) * H + weighted_unit)
                                              : 0.0f;
        };
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            int k = 32 * chunk + 4 * slice;
            weights[gate][chunk] = make_float4(weight(k), weight(k + 1), weight(k + 2), weight(k + 3));
        }
    }

    int member = thread / LSTM_UNITS, own = thread % LSTM_UNITS, unit = blockIdx.x * LSTM_UNITS + own;
    Sequence first = sequence_at(a, blockIdx.y * LSTM_TILE + member, count);
    for (int step = 0; step < steps; step++) {
        for (int tile = blockIdx.y; tile * LSTM_TILE < count; tile += gridDim.y) {
            Sequence sequence = tile == blockIdx.y ? first : sequence_at(a, tile * LSTM_TILE + member, count);
            Position position(a, sequence, direction, step);
            bool is_live = step < sequence.length;
            CellForward cell;
            if (is_live && unit < H) cell.read(a, position, direction, unit);
#pragma unroll
            for (int n = 0; n < 2 * CHUNKS; n++) {
                int k = 16 * n + own;
                states[member * STRIDE + k] =
                    is_live && step > 0 && k < H ? __ldcg(a.previous + position.lane * a.pitch + k) : 0.0f;
            }
            int live = __syncthreads_count(is_live) / LSTM_UNITS;
            if (live == 0) break;

            // Two sequences at a time give eight independent chains of multiply-adds.
            for (int pair = 0; step > 0 && pair < live; pair += 2) {
                float sums[2][4] = {};
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; chunk++) {
#pragma unroll
                    for (int s = 0; s < 2; s++) {
                        float4 state =
                            *reinterpret_cast<const float4*>(states + (pair + s) * STRIDE + 32 * chunk + 4 * slice);
#pragma unroll
                        for (int gate = 0; gate < 4; gate++) {
                            sums[s][gate] = dot(state, weights[gate][chunk], sums[s][gate]);
                        }
                    }
                }
#pragma unroll
                for (int s = 0; s < 2; s++) {
                    partials[(pair + s) * LSTM_THREADS + thread] =
                        make_float4(sums[s][0], sums[s][1], sums[s][2], sums[s][3]);
                }
            }
            __syncthreads();

            if (is_live && unit < H) {
                float4 product = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
                if (step > 0) {
#pragma unroll
                    for (int n = 0; n < 8; n++) {
                        float4 part = partials[member * LSTM_THREADS + n * LSTM_UNITS + own];
                        product.x += part.x, product.y += part.y, product.z += part.z, product.w += part.w;
                    }
                }
                cell.finish(a, position, unit, product);
            }
        }
        if (step + 1 < steps) group_barrier(a, step);
    }
}

// For the product, a warp owns 4 units, and a lane owns every 32nd run of 4 of their 4H weights.
template <int CHUNKS>
DEVICE void lstm_backward(const LstmArgs& a) {
    constexpr int STRIDE = 32 * CHUNKS;
    float4* gradients = reinterpret_cast<float4*>(shared_floats());
    float* partials = shared_floats() + 4 * LSTM_TILE * STRIDE;  // [sequence][unit][8]
    int H = a.hidden, direction = blockIdx.z, count = resolve(a.count), thread = threadIdx.x, lane = thread % 32;
    int steps = sequence_at(a, blockIdx.y * LSTM_TILE, count).length;
    if (steps == 0) return;

    const float4 zeros = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    float4 weights[4][CHUNKS];
#pragma unroll
    for (int n = 0; n < 4; n++) {
        int weighted_unit = blockIdx.x * LSTM_UNITS + thread / 32 * 4 + n;
        const float4* row = reinterpret_cast<const float4*>(a.weights) + (direction * H + weighted_unit) * H;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            weights[n][chunk] = weighted_unit < H && 32 * chunk + lane < H ? __ldg(row + 32 * chunk + lane) : zeros;
        }
    }

    int member = thread / LSTM_UNITS, own = thread % LSTM_UNITS, unit = blockIdx.x * LSTM_UNITS + own;
    Sequence first = sequence_at(a, blockIdx.y * LSTM_TILE + member, count);
    for (int step = steps - 1; step >= 0; step--) {
        for (int tile = blockIdx.y; tile * LSTM_TILE < count; tile += gridDim.y) {
            Sequence sequence = tile == blockIdx.y ? first : sequence_at(a, tile * LSTM_TILE + member, count);
            Position position(a, sequence, direction, step);
            bool is_live = step < sequence.length, has_later = step + 1 < sequence.length;
            CellBackward cell;
            if (is_live && unit < H) cell.read(a, position, unit);
            const float4* later =
                reinterpret_cast<const float4*>(a.gate_gradients) + (position.lane + position.to_next) * H;
#pragma unroll(CHUNKS > 7 ? CHUNKS / 2 : CHUNKS)
            for (int n = 0; n < 2 * CHUNKS; n++) {
                int k = 16 * n + own;
                gradients[member * STRIDE + k] = has_later && k < H ? __ldcg(later + k) : zeros;
            }
            int live = __syncthreads_count(is_live) / LSTM_UNITS;
            if (live == 0) break;

            for (int pair = 0; pair < live; pair += 2) {
                float sums[2][4] = {};
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; chunk++) {
#pragma unroll
                    for (int s = 0; s < 2; s++) {
                        float4 gradient = gradients[(pair + s) * STRIDE + 32 * chunk + lane];
#pragma unroll
                        for (int n = 0; n < 4; n++) sums[s][n] = dot(gradient, weights[n][chunk], sums[s][n]);
                    }
                }
                // Two exchanges leave each quarter of the warp with the partial sums of one unit.
#pragma unroll
                for (int s = 0; s < 2; s++) {
                    bool upper = lane & 16, odd = lane & 8;
                    float low = (upper ? sums[s][2] : sums[s][0]) +
                                __shfl_xor_sync(ALL_LANES, upper ? sums[s][0] : sums[s][2], 16);
                    float high = (upper ? sums[s][3] : sums[s][1]) +
                                 __shfl_xor_sync(ALL_LANES, upper ? sums[s][1] : sums[s][3], 16);
                    partials[(pair + s) * LSTM_THREADS + thread] =
                        (odd ? high : low) + __shfl_xor_sync(ALL_LANES, odd ? low : high, 8);
                }
            }
            __syncthreads();

            if (is_live && unit < H) {
                float product = 0.0f;
#pragma unroll
                for (int n = 0; n < 8; n++) product += partials[thread * 8 + (n + own / 4 + member % 2 * 4) % 8];
                cell.finish(a, position, unit, product);
            }
        }
        if (step > 0) group_barrier(a, steps - 1 - step);
    }
}

KERNEL_FOR(4, lstm_forward_32, LSTM_THREADS, LstmArgs) { lstm_forward<1>(a); }
KERNEL_FOR(4, lstm_backward_32, LSTM_THREADS, LstmArgs) { lstm_backward<1>(a); }
KERNEL_FOR(4, lstm_forward_64, LSTM_THREADS, LstmArgs) { lstm_forward<2>(a); }
KERNEL_FOR(4, lstm_backward_64, LSTM_THREADS, LstmArgs) { lstm_backward<2>(a); }
KERNEL_FOR(3, lstm_forward_128, LSTM_THREADS, LstmArgs) { lstm_forward<4>(a); }
KERNEL_FOR(3, lstm_backward_128, LSTM_THREADS, LstmArgs) { lstm_backward<4>(a); }
KERNEL_FOR(2, lstm_forward_160, LSTM_THREADS, LstmArgs) { lstm_forward<5>(a); }
KERNEL_FOR(2, lstm_backward_160, LSTM_THREADS, LstmArgs) { lstm_backward<5>(a); }
KERNEL_FOR(2, lstm_forward_224, LSTM_THREADS, LstmArgs) { lstm_forward<7>(a); }
KERNEL_FOR(2, lstm_backward_224, LSTM_THREADS, LstmArgs) { lstm_backward<7>(a); }
KERNEL_FOR(2, lstm_forward_320, LSTM_THREADS, LstmArgs) { lstm_forward<10>(a); }
KERNEL_FOR(2, lstm_backward_320, LSTM_THREADS, LstmArgs) { lstm_backward<10>(a); }

// The LSTM recurrence (lstm_cell.cuh) for all steps and both directions in one launch, for up to
// 32 * CHUNKS units.
// A block owns 16 units of one direction (blockIdx.x, .z) and keeps their weights in registers. The
// blocks of a group (blockIdx.y) take tiles of up to 8 sequences, each from its first step to its
// last. A thread fetches a part of one sequence's state, and may own one of its units; for the
// product it owns a slice of the weights instead, and partial sums change hands in shared memory.
// Shared memory: the tile's states (backwards, gate gradients), then the partial sums.
// Two block barriers a step separate the writing of each from its reading. A group's blocks
// exchange their results through global memory, reading until no number is pending (lstm_cell.cuh),
// so the launch is cooperative.
#include "lstm_cell.cuh"

// How a group's sequences are shared out. Tiles are as small as the groups allow, which shortens
// each step.
struct Tiles {
    int count;
    int size = 2;
    int threads_each;
    int member;  // this thread's sequence in a tile
    int own;     // its place among that sequence's threads
    int unit;

    DEVICE explicit Tiles(const LstmArgs& a) : count(resolve(a.count)) {
        while (size < LSTM_TILE && size * gridDim.y < count) size *= 2;
        threads_each = LSTM_THREADS / size;
        member = threadIdx.x / threads_each;
        own = threadIdx.x % threads_each;
        unit = blockIdx.x * LSTM_UNITS + own;
    }

    // The first sequence of this group's tile. The longest come first, so the groups take turns
    // back and forth.
    DEVICE int first(int round) const {
        return (round * gridDim.y + (round % 2 == 0 ? blockIdx.y : gridDim.y - 1 - blockIdx.y)) *
               size;
    }

    // Copies `runs` runs to shared memory, once the group's blocks have written them. It reads
    // AT_ONCE at a time.
    template <int AT_ONCE>
    DEVICE void fetch(float4* to, const float* from, int runs) const {
        for (int start = own; start < runs; start += AT_ONCE * threads_each) {
            float4 fetched[AT_ONCE];
            bool is_pending;
            do {
                let_others_run();
                is_pending = false;
#pragma unroll
                for (int n = 0; n < AT_ONCE; n++) {
                    fetched[n] = load_volatile(from + 4 * min(start + n * threads_each, runs - 1));
                }
#pragma unroll
                for (int n = 0; n < AT_ONCE; n++) is_pending |= has_pending(fetched[n]);
            } while (is_pending);
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                if (start + n * threads_each < runs) to[start + n * threads_each] = fetched[n];
            }
        }
    }
};

// The counter goes once through each of its two halves in turn, so it never has to be cleared.
DEVICE void wait_for_group(const LstmArgs& a) {
    __syncthreads();
    if (threadIdx.x == 0) {
        volatile unsigned* arrivals = a.arrivals + blockIdx.y * gridDim.z + blockIdx.z;
        __threadfence();
        bool is_low = atomicInc(const_cast<unsigned*>(arrivals), 2 * gridDim.x - 1) < gridDim.x;
        while ((*arrivals < gridDim.x) == is_low) let_others_run();
        __threadfence();
    }
    __syncthreads();
}

DEVICE void clear_shared(float4* runs, int count) {
    for (int i = threadIdx.x; i < count; i += LSTM_THREADS)
        runs[i] = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
}

DEVICE float dot(float4 a, float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// sums[s][n] = the vector of the pair's sequence s . weights[n], over this thread's runs, which are
// `gap` apart.
// Two sequences at a time give eight independent chains of multiply-adds.
template <int CHUNKS>
DEVICE void multiply_pair(float (&sums)[2][4], const float4* vectors, int gap,
                          const float4 (&weights)[4][CHUNKS]) {
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
#pragma unroll
        for (int s = 0; s < 2; s++) {
            float4 vector = vectors[(s * CHUNKS + chunk) * gap];
#pragma unroll
            for (int n = 0; n < 4; n++) sums[s][n] = dot(vector, weights[n][chunk], sums[s][n]);
        }
    }
}

// For the product, a thread owns one unit, and every 8th run of 4 of the H weights of each of its
// gates.
template <int CHUNKS>
DEVICE void lstm_forward(const LstmArgs& a) {
    constexpr int RUNS = 8 * CHUNKS;
    float4* states = reinterpret_cast<float4*>(shared_floats());
    float4* partials = states + LSTM_TILE * RUNS;  // [sequence][slice][unit] of 4 gates
    int H = a.hidden;
    int direction = blockIdx.z;
    Tiles tiles(a);
    if (tiles.first(0) >= tiles.count) return;
    bool has_unit = tiles.own < LSTM_UNITS && tiles.unit < H;

    int slice = threadIdx.x / LSTM_UNITS;
    int weighted_unit = blockIdx.x * LSTM_UNITS + threadIdx.x % LSTM_UNITS;
    float4 weights[4][CHUNKS];
#pragma unroll
    for (int gate = 0; gate < 4; gate++) {
        auto weight = [&](int k) {
            return k < H && weighted_unit < H
                       ? __ldg(a.weights + ((direction * H + k) * 4 + gate) * H + weighted_unit)
                       : 0.0f;
        };
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            int k = 32 * chunk + 4 * slice;
            weights[gate][chunk] =
                make_float4(weight(k), weight(k + 1), weight(k + 2), weight(k + 3));
        }
    }

    clear_shared(states, LSTM_TILE * RUNS);
    for (int round = 0;
         tiles.first(round) < tiles.count && tiles.own < LSTM_UNITS && tiles.unit < a.pitch;
         round++) {
        Sequence sequence = sequence_at(a, tiles.first(round) + tiles.member, tiles.count);
        for (int row = sequence.first; row < sequence.first + sequence.length; row++) {
            a.previous[(row * a.directions + direction) * a.pitch + tiles.unit] =
                has_unit ? pending() : 0.0f;
        }
    }
    wait_for_group(a);

    for (int round = 0; tiles.first(round) < tiles.count; round++) {
        Sequence sequence = sequence_at(a, tiles.first(round) + tiles.member, tiles.count);
        int steps = sequence_at(a, tiles.first(round), tiles.count).length;
        for (int step = 0; step < steps; step++) {
            Position position(a, sequence, direction, step);
            bool is_live = step < sequence.length;
            CellForward cell;
            if (is_live && has_unit) cell.read(a, position, direction, tiles.unit);
            float4 product = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
            if (step > 0) {
                __syncwarp();
                const float* state = a.previous + position.lane * a.pitch;
                tiles.fetch<(CHUNKS + 1) / 2>(states + tiles.member * RUNS, state,
                                              is_live ? a.pitch / 4 : 0);
                int live = __syncthreads_count(is_live && tiles.own == 0);
                for (int pair = 0; pair < live; pair += 2) {
                    float sums[2][4] = {};
                    multiply_pair(sums, states + pair * RUNS + slice, 8, weights);
#pragma unroll
                    for (int s = 0; s < 2; s++) {
                        partials[(pair + s) * LSTM_THREADS + threadIdx.x] =
                            make_float4(sums[s][0], sums[s][1], sums[s][2], sums[s][3]);
                    }
                }
                __syncthreads();
#pragma unroll
                for (int n = 0; n < 8 && is_live && has_unit; n++) {
                    float4 part =
                        partials[tiles.member * LSTM_THREADS + n * LSTM_UNITS + tiles.own];
                    product.x += part.x;
                    product.y += part.y;
                    product.z += part.z;
                    product.w += part.w;
                }
            }
            if (is_live && has_unit) cell.finish(a, position, tiles.unit, product);
        }
    }
}

// For the product, a warp owns 4 units, and a lane owns every 32nd run of 4 of their 4H weights.
template <int CHUNKS>
DEVICE void lstm_backward(const LstmArgs& a) {
    constexpr int RUNS = 32 * CHUNKS;
    float4* gradients = reinterpret_cast<float4*>(shared_floats());
    float* partials = shared_floats() + 4 * LSTM_TILE * RUNS;  // [sequence][unit][8]
    int H = a.hidden;
    int direction = blockIdx.z;
    int lane = threadIdx.x % 32;
    Tiles tiles(a);
    if (tiles.first(0) >= tiles.count) return;
    bool has_unit = tiles.own < LSTM_UNITS && tiles.unit < H;

    const float4 zeros = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    float4 weights[4][CHUNKS];
#pragma unroll
    for (int n = 0; n < 4; n++) {
        int weighted_unit = blockIdx.x * LSTM_UNITS + threadIdx.x / 32 * 4 + n;
        const float4* row =
            reinterpret_cast<const float4*>(a.weights) + (direction * H + weighted_unit) * H;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            weights[n][chunk] =
                weighted_unit < H && 32 * chunk + lane < H ? __ldg(row + 32 * chunk + lane) : zeros;
        }
    }
    clear_shared(gradients, LSTM_TILE * RUNS);
    __syncthreads();

    for (int round = 0; tiles.first(round) < tiles.count; round++) {
        Sequence sequence = sequence_at(a, tiles.first(round) + tiles.member, tiles.count);
        int steps = sequence_at(a, tiles.first(round), tiles.count).length;
        for (int step = steps - 1; step >= 0; step--) {
            Position position(a, sequence, direction, step);
            bool is_live = step < sequence.length;
            bool has_later = step + 1 < sequence.length;
            CellBackward cell;
            if (is_live && has_unit) cell.read(a, position, tiles.unit);
            float product = 0.0f;
            if (step + 1 < steps) {
                __syncwarp();
                const float* later = a.gate_gradients + (position.lane + position.to_next) * 4 * H;
                tiles.fetch<(CHUNKS > 7 ? CHUNKS / 2 : CHUNKS)>(gradients + tiles.member * RUNS,
                                                                later, has_later ? H : 0);
                int live = __syncthreads_count(has_later && tiles.own == 0);
                for (int pair = 0; pair < live; pair += 2) {
                    float sums[2][4] = {};
                    multiply_pair(sums, gradients + pair * RUNS + lane, 32, weights);
#pragma unroll
                    for (int s = 0; s < 2; s++) {
                        partials[(pair + s) * LSTM_THREADS + threadIdx.x] =
                            sum_over_quarters(sums[s]);
                    }
                }
                __syncthreads();
                if (has_later && has_unit) {
                    const float* own = partials + tiles.member * LSTM_THREADS + tiles.own * 8;
                    Run run = run_at(own);
                    run += run_at(own + 4);
                    product = (run.at[0] + run.at[1]) + (run.at[2] + run.at[3]);
                }
            }
            if (is_live && has_unit) cell.finish(a, position, tiles.unit, product);
        }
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

// What every kernel shares. Shuffles and barriers are only ever reached by whole warps, as Pascal
// requires.
#pragma once
#include "args.h"
#include "intrinsics.cuh"

#define DEVICE __device__ __forceinline__

constexpr unsigned ALL_LANES = 0xffffffffu;
#define MINUS_INFINITY (-INFINITY)

enum class Precision { F32, TF32, BF16 };

DEVICE int resolve(Size size) {
    return size.count ? min(max(*size.count - size.skip, 0), size.limit) : size.limit;
}

DEVICE int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

DEVICE unsigned count_pieces(unsigned whole, unsigned piece) { return (whole + piece - 1) / piece; }

// Four neighbouring floats, which one instruction moves.
struct alignas(16) Run {
    float at[4];

    DEVICE void operator+=(Run other) {
#pragma unroll
        for (int e = 0; e < 4; e++) at[e] += other.at[e];
    }
};

DEVICE Run as_run(float4 floats) { return {floats.x, floats.y, floats.z, floats.w}; }

DEVICE Run& run_at(float* floats) { return *reinterpret_cast<Run*>(floats); }

DEVICE const Run& run_at(const float* floats) { return *reinterpret_cast<const Run*>(floats); }

// In global memory. Assigning a Run there would store its floats one by one.
DEVICE void store_run(float* to, Run run) {
    __stcg(reinterpret_cast<float4*>(to), make_float4(run.at[0], run.at[1], run.at[2], run.at[3]));
}

DEVICE Run load_run(const float* from) {
    return as_run(__ldcg(reinterpret_cast<const float4*>(from)));
}

DEVICE void write_or_add(float* to, float value, bool accumulate) {
    *to = accumulate ? *to + value : value;
}

DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-fmaxf(x, -60.0f))); }

DEVICE float fast_tanh(float x) { return 2.0f * sigmoid(2.0f * x) - 1.0f; }

struct Sum {
    DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Max {
    DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Combine>
DEVICE float warp_reduce(float value, Combine combine) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// Sums four values over the four lanes that are 8 apart. A lane of quarter q of the warp gets the
// sum of values[q].
DEVICE float sum_over_quarters(const float (&values)[4]) {
    bool is_upper = threadIdx.x & 16;
    bool is_odd = threadIdx.x & 8;
    float even = (is_upper ? values[2] : values[0]) +
                 __shfl_xor_sync(ALL_LANES, is_upper ? values[0] : values[2], 16);
    float odd = (is_upper ? values[3] : values[1]) +
                __shfl_xor_sync(ALL_LANES, is_upper ? values[1] : values[3], 16);
    return (is_odd ? odd : even) + __shfl_xor_sync(ALL_LANES, is_odd ? even : odd, 8);
}

// Every thread of a block of BLOCK gets the result. The first barrier protects an earlier call's
// reads.
template <class Combine>
DEVICE float block_reduce(float value, Combine combine) {
    __shared__ float of_warp[BLOCK / 32];
    value = warp_reduce(value, combine);
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < BLOCK / 32; warp++) value = combine(value, of_warp[warp]);
    return value;
}

// Sums each lane's value over the warps of a block of BLOCK, in a fixed order. The first warp gets
// the result.
DEVICE float sum_over_warps(float value) {
    __shared__ float of_thread[BLOCK];
    __syncthreads();
    of_thread[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x < 32) {
        for (int other = threadIdx.x + 32; other < BLOCK; other += 32) value += of_thread[other];
    }
    return value;
}

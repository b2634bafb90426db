// The part of CUDA C++ that the kernels use, for the system's C++ compiler. Threads are fibers (see
// fibers.cpp).
#pragma once
#include <math.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <utility>

using std::max;
using std::min;

#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
// Only cooperative launches run several blocks at once, and those use dynamic shared memory.
#define __shared__ static

struct Index {
    unsigned x, y, z;
};
extern Index threadIdx, blockIdx, blockDim, gridDim;

struct int2 {
    int x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
inline int2 make_int2(int x, int y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

template <class T>
T __ldg(const T* address) {
    return *address;
}
template <class T>
T __ldcg(const T* address) {
    return *address;
}
template <class T>
void __stcg(T* address, T value) {
    *address = value;
}
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
#define __expf expf
#define __logf logf
inline float __fdividef(float a, float b) { return a / b; }
inline void __threadfence() {}
inline unsigned atomicInc(unsigned* address, unsigned most) {
    return std::exchange(*address, *address >= most ? 0 : *address + 1);
}

int __syncthreads_count(int predicate);
inline void __syncthreads() { __syncthreads_count(0); }
void __syncwarp();
float __shfl_xor_sync(unsigned mask, float value, int distance);

// The twins of kernels/intrinsics.cuh.
float* shared_floats();
inline float4 load_volatile(const float* from) { return *reinterpret_cast<const float4*>(from); }
inline void store_volatile(float* to, float value) { *to = value; }
void let_others_run();
// No card is like this, but so the tests take both ways of copying: products in f32 one, and tensor
// cores the other.
#define HAS_TENSOR_CORES 1
#define HAS_ASYNC_COPIES 0
template <int WIDTH>
void copy_async(float* base, int offset, const float* from, int floats) {
    for (int i = 0; i < WIDTH; i++) base[offset + i] = i < floats ? from[i] : 0.0f;
}
template <class T>
T kept(T value) {
    return value;
}
inline void commit_copies() {}
template <int PENDING>
void wait_for_copies() {}
float4 load_matrices(const float* row);
unsigned pack_bfloat16(float low, float high);
unsigned round_to_tf32(float value);
void multiply_tf32(float& c0, float& c1, float& c2, float& c3, const unsigned (&l)[4],
                   const unsigned (&r)[2]);
void multiply_bfloat16(float& c0, float& c1, float& c2, float& c3, const unsigned (&l)[4],
                       const unsigned (&r)[2]);

// Copies a kernel's argument, and returns what each thread runs.
using Binder = std::function<void()> (*)(const void* argument);
#define KERNEL(name, threads, Args)                                                    \
    static void name##_body(const Args& a);                                            \
    extern "C" const Binder name = [](const void* argument) -> std::function<void()> { \
        return [a = *static_cast<const Args*>(argument)] { name##_body(a); };          \
    };                                                                                 \
    static void name##_body(const Args& a)
#define KERNEL_FOR(blocks, name, threads, Args) KERNEL(name, threads, Args)

void run_grid(const std::function<void()>& kernel, Index grid, unsigned threads,
              size_t shared_bytes, bool cooperative);

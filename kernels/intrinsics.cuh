// What only nvcc can compile. tools/host-cuda/cuda.h has a plain twin of each.
#pragma once
#ifdef __CUDACC__

#define KERNEL(name, threads, Args) extern "C" __global__ void __launch_bounds__(threads) name(const Args a)
// Left to guess how many blocks should share a multiprocessor, ptxas may spill registers to fit one more. 0 lets it guess.
#define KERNEL_FOR(blocks, name, threads, Args) extern "C" __global__ void __launch_bounds__(threads, blocks) name(const Args a)

// The block's dynamic shared memory, aligned to 16 bytes.
__device__ __forceinline__ float* shared_floats() {
    extern __shared__ float4 dynamic_shared[];
    return reinterpret_cast<float*>(dynamic_shared);
}

__device__ __forceinline__ void wait_until(const unsigned* counter, unsigned target) {
    while (*static_cast<const volatile unsigned*>(counter) < target) {}
}

#define HAS_TENSOR_CORES (__CUDA_ARCH__ >= 800)

// Two floats, each rounded to the nearest bfloat16, in one word.
__device__ __forceinline__ unsigned pack_bfloat16(float low, float high) {
    unsigned pair = 0;
#if HAS_TENSOR_CORES
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
    return pair;
}

// A warp adds a 16 x 16 by 16 x 8 product to its sums, in the fragments of PTX's mma.m16n8k16.
__device__ __forceinline__ void multiply_bfloat16(float& c0, float& c1, float& c2, float& c3, const unsigned (&l)[4], const unsigned (&r)[2]) {
#if HAS_TENSOR_CORES
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
                 : "r"(l[0]), "r"(l[1]), "r"(l[2]), "r"(l[3]), "r"(r[0]), "r"(r[1]));
#endif
}

#endif

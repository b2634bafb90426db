// What only nvcc can compile. tools/host-cuda/cuda.h has a plain twin of each.
#pragma once
#ifdef __CUDACC__

#define KERNEL(name, threads, Args) extern "C" __global__ void __launch_bounds__(threads) name(const Args a)

// The block's dynamic shared memory, aligned to 16 bytes.
__device__ __forceinline__ float* shared_floats() {
    extern __shared__ float4 dynamic_shared[];
    return reinterpret_cast<float*>(dynamic_shared);
}

__device__ __forceinline__ void wait_until(const unsigned* counter, unsigned target) {
    while (*static_cast<const volatile unsigned*>(counter) < target) {}
}

#endif

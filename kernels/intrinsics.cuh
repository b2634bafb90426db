// What only nvcc can compile. tools/host-cuda/cuda.h has a plain twin of each.
#pragma once
#ifdef __CUDACC__

#define KERNEL(name, threads, Args) \
    extern "C" __global__ void __launch_bounds__(threads) name(const Args a)
// Left to guess how many blocks should share a multiprocessor, ptxas may spill registers to fit one
// more.
// 0 lets it guess.
#define KERNEL_FOR(blocks, name, threads, Args) \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(const Args a)

// The block's dynamic shared memory, aligned to 16 bytes.
__device__ __forceinline__ float* shared_floats() {
    extern __shared__ float4 dynamic_shared[];
    return reinterpret_cast<float*>(dynamic_shared);
}

// For numbers that blocks exchange within a launch.
__device__ __forceinline__ float4 load_volatile(const float* from) {
    float4 run;
    asm volatile("ld.volatile.global.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(run.x), "=f"(run.y), "=f"(run.z), "=f"(run.w)
                 : "l"(from));
    return run;
}

__device__ __forceinline__ void store_volatile(float* to, float value) {
    asm volatile("st.volatile.global.f32 [%0], %1;" ::"l"(to), "f"(value));
}

// In each turn of a loop that waits for another block. A card runs the others anyway.
__device__ __forceinline__ void let_others_run() {}

// The same value, which the compiler must then keep. It would otherwise compute it anew from its
// parts at each use.
template <class T>
__device__ __forceinline__ T* kept(T* pointer) {
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

__device__ __forceinline__ int kept(int number) {
    asm("" : "+r"(number));
    return number;
}

// From sm_80 on. Code for older cards must not reach what follows.
#define HAS_TENSOR_CORES (__CUDA_ARCH__ >= 800)
#define HAS_ASYNC_COPIES (__CUDA_ARCH__ >= 800)

// Begins to copy WIDTH floats, 1 or 4, from global memory to base[offset] in shared memory. It
// reads the first `floats` of them, and the others are zeros.
template <int WIDTH>
__device__ __forceinline__ void copy_async(float* base, int offset, const float* from, int floats) {
    unsigned to = unsigned(__cvta_generic_to_shared(base)) + 4 * offset;
    if constexpr (WIDTH == 4) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(4 * floats)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
                     "r"(4 * floats)
                     : "memory");
    }
}

// Makes a group of the copies that this thread has begun since the last.
__device__ __forceinline__ void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for this thread's groups of copies, except the latest PENDING.
template <int PENDING>
__device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Each lane names a row of four floats in shared memory. Lane l gets float l % 4 of the rows that
// the lanes l / 4, l / 4 + 8, l / 4 + 16 and l / 4 + 24 named.
__device__ __forceinline__ float4 load_matrices(const float* row) {
    unsigned shared = __cvta_generic_to_shared(row);
    unsigned x;
    unsigned y;
    unsigned z;
    unsigned w;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                 : "r"(shared)
                 : "memory");
    return make_float4(__uint_as_float(x), __uint_as_float(y), __uint_as_float(z),
                       __uint_as_float(w));
}

// Two floats, each rounded to the nearest bfloat16, in one word.
__device__ __forceinline__ unsigned pack_bfloat16(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

__device__ __forceinline__ unsigned round_to_tf32(float value) {
    unsigned rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
    return rounded;
}

// A warp adds a 16 x 16 by 16 x 8 product to its sums, in the fragments of PTX's mma.m16n8k16.
__device__ __forceinline__ void multiply_bfloat16(float& c0, float& c1, float& c2, float& c3,
                                                  const unsigned (&l)[4], const unsigned (&r)[2]) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
        : "r"(l[0]), "r"(l[1]), "r"(l[2]), "r"(l[3]), "r"(r[0]), "r"(r[1]));
}

// A warp adds a 16 x 8 by 8 x 8 product to its sums, in the fragments of PTX's mma.m16n8k8.
__device__ __forceinline__ void multiply_tf32(float& c0, float& c1, float& c2, float& c3,
                                              const unsigned (&l)[4], const unsigned (&r)[2]) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
        : "r"(l[0]), "r"(l[1]), "r"(l[2]), "r"(l[3]), "r"(r[0]), "r"(r[1]));
}

#endif

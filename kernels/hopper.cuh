// The instructions that only sm_90a has. tools/host-cuda/cuda.h has a plain twin of each.
#pragma once
#include "args.h"
#ifdef __CUDACC__
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define IS_HOPPER 1

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

// The block's dynamic shared memory, aligned as the swizzle of panels needs.
__device__ __forceinline__ float* shared_panels() {
    extern __shared__ __align__(1024) float4 dynamic_panels[];
    return reinterpret_cast<float*>(dynamic_panels);
}

// Pairs of floats in shared memory become barriers, whose phases end when the bytes that one thread
// expects arrive.
__device__ __forceinline__ void start_barriers(float* first, int count) {
    for (int n = 0; n < count; n++) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(first + 2 * n))
                     : "memory");
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void expect_bytes(float* barrier, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
}

// Begins to copy a panel from global to shared memory.
__device__ __forceinline__ void copy_panel(float* to, const float* from, float* barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(shared_address(to)), "l"(from), "n"(4 * PANEL_FLOATS), "r"(shared_address(barrier))
        : "memory");
}

// Waits for the end of a phase, counted from 0.
__device__ __forceinline__ void wait_for_phase(float* barrier, int phase) {
    asm volatile(
        "{ .reg .pred is_over;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 is_over, [%0], %1;\n"
        "@!is_over bra again; }" ::"r"(shared_address(barrier)),
        "r"(phase & 1)
        : "memory");
}

// Products run beside the threads that start them. They are begun and committed in groups.
__device__ __forceinline__ void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
__device__ __forceinline__ void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sum across a wait.
__device__ __forceinline__ void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

// PTX's matrix descriptor: the start, the bytes to the next panel and to the next 8 rows, and a
// swizzle of 128 bytes.
__device__ __forceinline__ unsigned long long describe_panels(const float* start) {
    return shared_address(start) >> 4 | (4ull * PANEL_FLOATS >> 4) << 16 | (1024ull >> 4) << 32 |
           1ull << 62;
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define FIRST_32                                                             \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FIRST_64                                                                       \
    FIRST_32                                                                           \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
    ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA(instruction, ...)                                             \
    asm volatile("wgmma.mma_async.sync.aligned." instruction ";"            \
                 : __VA_ARGS__                                              \
                 : "l"(describe_panels(left)), "l"(describe_panels(right)), \
                   "n"(int(IS_LEFT_ACROSS)), "n"(int(IS_RIGHT_ACROSS)))

// The block begins to add a product of 64 rows and 2 * COUNT columns to its sums, in the fragments
// of PTX's wgmma.
// It is 32 bytes deep along the rows of panels or, in bfloat16 alone, 16 rows deep across them.
template <bool IS_BF16, bool IS_LEFT_ACROSS, bool IS_RIGHT_ACROSS, int COUNT>
__device__ __forceinline__ void multiply_panels(float (&sums)[COUNT], const float* left,
                                                const float* right) {
    if constexpr (IS_BF16 && COUNT == 32) {
        WGMMA("m64n64k16.f32.bf16.bf16 {" FIRST_32 "}, %32, %33, 1, 1, 1, %34, %35", SUMS_32(0));
    } else if constexpr (IS_BF16) {
        WGMMA("m64n128k16.f32.bf16.bf16 {" FIRST_64 "}, %64, %65, 1, 1, 1, %66, %67", SUMS_32(0),
              SUMS_32(32));
    } else if constexpr (COUNT == 32) {
        WGMMA("m64n64k8.f32.tf32.tf32 {" FIRST_32 "}, %32, %33, 1, 1, 1", SUMS_32(0));
    } else {
        WGMMA("m64n128k8.f32.tf32.tf32 {" FIRST_64 "}, %64, %65, 1, 1, 1", SUMS_32(0), SUMS_32(32));
    }
}

#else
#define IS_HOPPER 0
#endif
#endif

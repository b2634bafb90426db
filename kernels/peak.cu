// Arithmetic and nothing else, for `engine bench` to measure the card's peak with.
// A thread makes PEAK_CHAINS independent multiply-adds a round; on tensor cores, a warp makes as many 16 x 8 x 16 products.
#include "common.cuh"

KERNEL(peak_f32, BLOCK, PeakArgs) {
    float sums[PEAK_CHAINS], total = 0.0f;
    for (int i = 0; i < PEAK_CHAINS; i++) sums[i] = float(threadIdx.x + i);
#pragma unroll 8
    for (int round = 0; round < a.rounds; round++) {
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++) sums[i] = fmaf(sums[i], a.factor, 1.0f);
    }
    for (int i = 0; i < PEAK_CHAINS; i++) total += sums[i];
    a.out[global_thread()] = total;
}

#if HAS_TENSOR_CORES
KERNEL(peak_bf16, BLOCK, PeakArgs) {
    float sums[PEAK_CHAINS][4] = {}, total = 0.0f;
    unsigned pair = pack_bfloat16(a.factor, a.factor), left[4] = {pair, pair, pair, pair}, right[2] = {pair, pair};
    for (int round = 0; round < a.rounds; round++) {
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++) multiply_bfloat16(sums[i][0], sums[i][1], sums[i][2], sums[i][3], left, right);
    }
    for (int i = 0; i < PEAK_CHAINS; i++) total += sums[i][0];
    a.out[global_thread()] = total;
}
#endif

// Arithmetic and nothing else, for `engine bench` to measure the card's peak with.
// A thread makes PEAK_CHAINS independent multiply-adds a round; on tensor cores, a warp makes as
// many mma products.
#include "common.cuh"

inline namespace arguments {

constexpr int PEAK_CHAINS = 12;

struct PeakArgs {
    float* out;  // a float for each thread
    int rounds;
    float factor;
};

}  // namespace arguments

KERNEL(peak_f32, BLOCK, PeakArgs) {
    float sums[PEAK_CHAINS];
    float total = 0.0f;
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
template <class Multiply>
DEVICE void tensor_peak(const PeakArgs& a, unsigned word, Multiply multiply) {
    float sums[PEAK_CHAINS][4] = {};
    unsigned left[4] = {word, word, word, word};
    unsigned right[2] = {word, word};
    for (int round = 0; round < a.rounds; round++) {
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++)
            multiply(sums[i][0], sums[i][1], sums[i][2], sums[i][3], left, right);
    }
    float total = 0.0f;
    for (int i = 0; i < PEAK_CHAINS; i++) total += sums[i][0];
    a.out[global_thread()] = total;
}

KERNEL(peak_tf32, BLOCK, PeakArgs) {
    tensor_peak(a, round_to_tf32(a.factor), [](auto&... operands) { multiply_tf32(operands...); });
}

KERNEL(peak_bf16, BLOCK, PeakArgs) {
    tensor_peak(a, pack_bfloat16(a.factor, a.factor),
                [](auto&... operands) { multiply_bfloat16(operands...); });
}
#endif

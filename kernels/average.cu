// average += share * (values - average), for several tensors. The grid strides over each of them.
#include "common.cuh"

inline namespace arguments {

struct Averaged {
    const float* values;
    float* average;
    int length;
};

struct AverageArgs {
    Averaged slots[MOST_SLOTS];
    const float* share;
    int slot_count;
};

}  // namespace arguments

KERNEL(average_weights, BLOCK, AverageArgs) {
    float share = *a.share;
    if (share == 0.0f) return;
    for (int number = 0; number < a.slot_count; number++) {
        Averaged slot = a.slots[number];
        for (int i = global_thread(); i < slot.length; i += gridDim.x * BLOCK) {
            slot.average[i] += share * (slot.values[i] - slot.average[i]);
        }
    }
}

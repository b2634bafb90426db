// Gradient clipping and the optimiser for all parameters, in two launches. The grid strides over each parameter.
// Every block of the second launch adds up the first's partial sums itself, in the same order.
#include "common.cuh"

KERNEL(gradient_squares, BLOCK, UpdateArgs) {
    float sum = 0.0f;
    for (int slot = 0; slot < a.slot_count; slot++) {
        const float* gradient = a.slots[slot].gradient;
        int end = resolve(a.slots[slot].rows) * a.slots[slot].columns;
#pragma unroll 4
        for (int i = global_thread(); i < end; i += gridDim.x * BLOCK) sum += gradient[i] * gradient[i];
    }
    sum = block_reduce(sum, Sum());
    if (threadIdx.x == 0) a.squares[blockIdx.x] = sum;
}

KERNEL(update_weights, BLOCK, UpdateArgs) {
    float sum = 0.0f;
    for (int i = threadIdx.x; i < a.square_count; i += BLOCK) sum += a.squares[i];
    float norm = sqrtf(block_reduce(sum, Sum()));
    if (a.norms && global_thread() == 0) *a.norms += norm;
    if (!(norm < INFINITY)) return;
    float scale = fminf(1.0f, a.clip / (norm + 1e-6f)), rate = a.rates[0], correction = a.rates[1];
    for (int slot = 0; slot < a.slot_count; slot++) {
        Slot s = a.slots[slot];
        for (int i = global_thread(), end = resolve(s.rows) * s.columns; i < end; i += gridDim.x * BLOCK) {
            int at = s.ids ? s.ids[i / s.columns] * s.columns + i % s.columns : i;
            float gradient = s.gradient[i] * scale, change;
            if (a.is_adam) {
                float first = s.first[at] = a.first_decay * s.first[at] + (1.0f - a.first_decay) * gradient;
                float second = a.second_decay * s.second[at] + (1.0f - a.second_decay) * gradient * gradient;
                s.second[at] = second;
                change = first / (sqrtf(second) * correction + a.epsilon);
            } else if (s.ids) {
                change = gradient / (1.0f - a.first_decay);
            } else {
                change = s.first[at] = a.first_decay * s.first[at] + gradient;
            }
            s.values[at] -= rate * change;
        }
    }
}

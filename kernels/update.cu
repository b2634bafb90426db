// Gradient clipping and the optimiser for all parameters, in two launches. Each parameter has
// blocks of its own, which stride over it. Every block of the second launch adds up the first's
// partial sums itself, in the same order.
#include "common.cuh"

inline namespace arguments {

// The weights that a thread updates at a time.
constexpr int UPDATED_AT_ONCE = 4;

struct Slot {
    float* values;
    const float* gradient;
    float* first;    // Adam's mean, or momentum
    float* second;   // Adam's mean square
    const int* ids;  // the row of values for each row of gradient
    Size rows;
    int columns;
    float rate_factor;
    float weight_decay;
};

struct UpdateArgs {
    Slot slots[MOST_SLOTS];
    int end_blocks[MOST_SLOTS];  // where each slot's blocks end
    // the step size, 1 / sqrt of the second moment's bias correction, the learning rate
    const float* rates;
    float* squares;  // partial sums of squared gradients
    float* norms;    // running sum of gradient norms
    int square_count;
    int is_adam;
    float clip;
    float first_decay;
    float second_decay;
    float epsilon;
};

}  // namespace arguments

// A thread's elements of one parameter's gradient.
struct Elements {
    Slot slot;
    int first;
    int stride;
    int end;

    DEVICE explicit Elements(const UpdateArgs& a) {
        int number = 0;
        while (blockIdx.x >= a.end_blocks[number]) number++;
        int first_block = number > 0 ? a.end_blocks[number - 1] : 0;
        slot = a.slots[number];
        first = (blockIdx.x - first_block) * BLOCK + threadIdx.x;
        stride = (a.end_blocks[number] - first_block) * BLOCK;
        end = resolve(slot.rows) * slot.columns;
    }
};

KERNEL(gradient_squares, BLOCK, UpdateArgs) {
    Elements own(a);
    float sum = 0.0f;
#pragma unroll 4
    for (int i = own.first; i < own.end; i += own.stride)
        sum += own.slot.gradient[i] * own.slot.gradient[i];
    sum = block_reduce(sum, Sum());
    if (threadIdx.x == 0) a.squares[blockIdx.x] = sum;
}

struct Step {
    float scale;  // of the gradient
    float rate;
    float correction;
    float shrinkage;  // what weight decay leaves of a weight
};

// One weight with its moments. Reading is apart from writing, so that several can be on their way
// at once.
struct Weight {
    int at;
    float value;
    float gradient;
    float first;
    float second;

    DEVICE void read(const UpdateArgs& a, const Slot& slot, int i) {
        at = slot.ids ? slot.ids[i / slot.columns] * slot.columns + i % slot.columns : i;
        value = slot.values[at];
        gradient = slot.gradient[i];
        if (a.is_adam || !slot.ids) first = slot.first[at];
        if (a.is_adam) second = slot.second[at];
    }

    DEVICE void write(const UpdateArgs& a, const Slot& slot, const Step& step) {
        float change;
        gradient *= step.scale;
        if (a.is_adam) {
            first = a.first_decay * first + (1.0f - a.first_decay) * gradient;
            second = a.second_decay * second + (1.0f - a.second_decay) * gradient * gradient;
            slot.first[at] = first;
            slot.second[at] = second;
            change = first / (sqrtf(second) * step.correction + a.epsilon);
        } else if (slot.ids) {
            change = gradient / (1.0f - a.first_decay);
        } else {
            change = a.first_decay * first + gradient;
            slot.first[at] = change;
        }
        slot.values[at] = value * step.shrinkage - step.rate * change;
    }
};

KERNEL_FOR(4, update_weights, BLOCK, UpdateArgs) {
    Elements own(a);
    Step step;
    step.rate = a.rates[0] * own.slot.rate_factor;
    step.correction = a.rates[1];
    step.shrinkage = 1.0f - a.rates[2] * own.slot.rate_factor * own.slot.weight_decay;
    float sum = 0.0f;
#pragma unroll 4
    for (int i = threadIdx.x; i < a.square_count; i += BLOCK) sum += a.squares[i];
    float norm = sqrtf(block_reduce(sum, Sum()));
    if (a.norms && global_thread() == 0) *a.norms += norm;
    if (!(norm < INFINITY)) return;
    step.scale = fminf(1.0f, a.clip / (norm + 1e-6f));
    for (int i = own.first; i < own.end; i += UPDATED_AT_ONCE * own.stride) {
        Weight weights[UPDATED_AT_ONCE];
#pragma unroll
        for (int n = 0; n < UPDATED_AT_ONCE; n++) {
            if (i + n * own.stride < own.end) weights[n].read(a, own.slot, i + n * own.stride);
        }
#pragma unroll
        for (int n = 0; n < UPDATED_AT_ONCE; n++) {
            if (i + n * own.stride < own.end) weights[n].write(a, own.slot, step);
        }
    }
}

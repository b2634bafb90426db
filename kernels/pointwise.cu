// Small ops in which a thread owns one element of the input.
#include "common.cuh"

inline namespace arguments {

struct PointwiseArgs {
    const float* input;
    const float* gates;  // highway: [rows, 2, columns]
    float* out;
    const float* upstream;
    float* gradient;
    float* gate_gradient;
    Size rows;
    int columns;  // of input
    int heads;
    int accumulate;
};

}  // namespace arguments

DEVICE bool is_outside(const PointwiseArgs& a) {
    return global_thread() >= resolve(a.rows) * a.columns;
}

KERNEL(tanh_forward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    a.out[element] = fast_tanh(a.input[element]);
}

KERNEL(tanh_backward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    write_or_add(a.gradient + element,
                 a.upstream[element] * (1.0f - a.out[element] * a.out[element]), a.accumulate);
}

DEVICE float normal_distribution(float x) { return 0.5f + 0.5f * erff(x * 0.70710678f); }

KERNEL(gelu_forward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    a.out[element] = a.input[element] * normal_distribution(a.input[element]);
}

KERNEL(gelu_backward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    float x = a.input[element];
    float density = 0.39894228f * __expf(-0.5f * x * x);
    float slope = normal_distribution(x) + x * density;
    write_or_add(a.gradient + element, a.upstream[element] * slope, a.accumulate);
}

// out = g * relu(z) + (1 - g) * input, with g the sigmoid of the first half of gates, and z the
// second half.
KERNEL(highway_forward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    int row = element / a.columns;
    int column = element % a.columns;
    const float* gates = a.gates + 2 * row * a.columns + column;
    a.out[element] =
        a.input[element] + sigmoid(gates[0]) * (fmaxf(gates[a.columns], 0.0f) - a.input[element]);
}

KERNEL(highway_backward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    int row = element / a.columns;
    int column = element % a.columns;
    int at = 2 * row * a.columns + column;
    float g = sigmoid(a.gates[at]);
    float z = a.gates[at + a.columns];
    float upstream = a.upstream[element];
    a.gate_gradient[at] = upstream * (fmaxf(z, 0.0f) - a.input[element]) * g * (1.0f - g);
    a.gate_gradient[at + a.columns] = z > 0.0f ? upstream * g : 0.0f;
    write_or_add(a.gradient + element, upstream * (1.0f - g), a.accumulate);
}

// Each head's run of rows moves to that head's own columns; the rest is zero.
KERNEL(spread_forward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    int row = element / a.columns;
    int column = element % a.columns;
    int own = row / (resolve(a.rows) / a.heads);
    for (int head = 0; head < a.heads; head++) {
        a.out[(row * a.heads + head) * a.columns + column] = head == own ? a.input[element] : 0.0f;
    }
}

KERNEL(spread_backward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    int row = element / a.columns;
    int column = element % a.columns;
    int own = row / (resolve(a.rows) / a.heads);
    write_or_add(a.gradient + element, a.upstream[(row * a.heads + own) * a.columns + column],
                 a.accumulate);
}

// input lies in the batch's descriptor, and gates is an addend.
KERNEL(given_forward, BLOCK, PointwiseArgs) {
    if (is_outside(a)) return;
    int element = global_thread();
    a.out[element] = a.input[element] + (a.gates ? a.gates[element] : 0.0f);
}

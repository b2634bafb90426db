// Cross-entropy over many classes, and the weighted sum that ends a tape.
#include "common.cuh"

inline namespace arguments {

struct SoftmaxArgs {
    float* scores;  // [rows, classes]; then probabilities; then gradients
    const int* targets;
    float* losses;  // [rows]; backwards, their gradient
    Size rows;
    int classes;
    int stride;
};

struct TotalArgs {
    const float* terms;
    const float* weights;
    float* gradient;
    float* sum;
    Size rows;
    int columns;
    int accumulate;
};

}  // namespace arguments

// loss = logsumexp(scores) - scores[target], leaving probabilities in place of scores. A block owns
// a row.
// The barriers within block_reduce keep the target's score until it has been read.
KERNEL(softmax_forward, BLOCK, SoftmaxArgs) {
    if (blockIdx.x >= resolve(a.rows)) return;
    float* scores = a.scores + blockIdx.x * a.stride;
    float target = scores[a.targets[blockIdx.x]];
    float highest = MINUS_INFINITY;
    float sum = 0.0f;
    for (int i = threadIdx.x; i < a.classes; i += BLOCK) highest = fmaxf(highest, scores[i]);
    highest = block_reduce(highest, Max());
    for (int i = threadIdx.x; i < a.classes; i += BLOCK) {
        scores[i] = __expf(scores[i] - highest);
        sum += scores[i];
    }
    sum = block_reduce(sum, Sum());
    for (int i = threadIdx.x; i < a.classes; i += BLOCK) scores[i] /= sum;
    if (threadIdx.x == 0) a.losses[blockIdx.x] = highest - target + __logf(sum);
}

// A thread owns one probability.
KERNEL(softmax_backward, BLOCK, SoftmaxArgs) {
    int element = global_thread();
    int row = element / a.stride;
    int column = element % a.stride;
    if (row >= resolve(a.rows) || column >= a.classes) return;
    a.scores[element] = a.losses[row] * (a.scores[element] - (column == a.targets[row]));
}

// sum += terms . weights, whose gradient is the weights. One block.
KERNEL(total, BLOCK, TotalArgs) {
    float sum = 0.0f;
    int end = resolve(a.rows) * a.columns;
    for (int i = threadIdx.x; i < end; i += BLOCK) {
        sum += a.terms[i] * a.weights[i];
        if (a.gradient) write_or_add(a.gradient + i, a.weights[i], a.accumulate);
    }
    sum = block_reduce(sum, Sum());
    if (threadIdx.x == 0) *a.sum += sum;
}

// One unit at one step of one sequence, for both kinds of LSTM kernel:
//   i, f, o = sigmoid(x + h W),  g = tanh(x + h W),  c' = f c + i g,  h' = o tanh(c').
// Reading is apart from finishing, so that a kernel can start its loads before it has the product.
#pragma once
#include "common.cuh"

inline namespace arguments {

constexpr int LSTM_THREADS = 128;
constexpr int LSTM_UNITS = 16;
constexpr int LSTM_TILE = 8;
// The tile of the kernels that take one step.
constexpr int LSTM_STEP_TILE = 32;

// D directions of H units. Gates are in the order input, forget, candidate, output.
struct LstmArgs {
    const float* inputs;    // [rows or table, D, 4H]
    const int* ids;         // [rows]: which row of inputs
    const float* weights;   // [D, H, 4H]
    const int* sequences;   // [count, 3]: first row, length, number; longest first
    float* out;             // [rows or count, D, H]; backwards, its gradient
    float* previous;        // [rows, D, pitch]: the state that each row starts from
    float* cells;           // [rows, D, pitch]
    float* gates;           // [rows, D, 4H], after their activations
    float* gate_gradients;  // [rows, D, 4H], before them
    float* carries;         // [count, D, pitch]: the cell's gradient from the later step
    unsigned* arrivals;     // a barrier for each direction and group
    Size count;
    int hidden;
    int pitch;  // H, rounded up to whole sectors of memory
    int directions;
    int first_is_reversed;
    int ends_only;
    int step;  // for the kernels that take one step
};

}  // namespace arguments

// Marks a state or a gradient that another block has yet to compute. It is a NaN that no arithmetic
// gives.
constexpr unsigned PENDING_BITS = 0xffffffffu;

DEVICE float pending() { return __uint_as_float(PENDING_BITS); }

DEVICE bool has_pending(float4 run) {
    return max(max(__float_as_uint(run.x), __float_as_uint(run.y)),
               max(__float_as_uint(run.z), __float_as_uint(run.w))) == PENDING_BITS;
}

struct Sequence {
    int first;
    int length;
    int number;
};

DEVICE Sequence sequence_at(const LstmArgs& a, int place, int count) {
    if (place >= count) return {0, 0, 0};
    return {__ldg(a.sequences + 3 * place), __ldg(a.sequences + 3 * place + 1),
            __ldg(a.sequences + 3 * place + 2)};
}

// A sequence at a step, in one direction. Lanes count (row, direction) pairs.
struct Position {
    int row;
    int lane;
    int to_next;
    int end_lane;
    bool is_first;
    bool is_last;

    DEVICE Position(const LstmArgs& a, Sequence sequence, int direction, int step) {
        bool is_reversed = direction + a.first_is_reversed == 1;
        row = sequence.first + (is_reversed ? sequence.length - 1 - step : step);
        lane = row * a.directions + direction;
        to_next = is_reversed ? -a.directions : a.directions;
        end_lane = sequence.number * a.directions + direction;
        is_first = step == 0;
        is_last = step == sequence.length - 1;
    }
};

struct CellForward {
    float x[4];
    float cell;

    DEVICE void read(const LstmArgs& a, Position p, int direction, int unit) {
        int H = a.hidden;
        int lane = a.ids ? __ldg(a.ids + p.row) * a.directions + direction : p.lane;
#pragma unroll
        for (int gate = 0; gate < 4; gate++)
            x[gate] = __ldg(a.inputs + (lane * 4 + gate) * H + unit);
        cell = p.is_first ? 0.0f : a.cells[(p.lane - p.to_next) * a.pitch + unit];
    }

    DEVICE void finish(const LstmArgs& a, Position p, int unit, float4 product) const {
        int H = a.hidden;
        float i = sigmoid(x[0] + product.x);
        float f = sigmoid(x[1] + product.y);
        float g = fast_tanh(x[2] + product.z);
        float o = sigmoid(x[3] + product.w);
        float c = f * cell + i * g;
        float h = o * fast_tanh(c);
        if (!p.is_last) store_volatile(a.previous + (p.lane + p.to_next) * a.pitch + unit, h);
        if (p.is_first) a.previous[p.lane * a.pitch + unit] = 0.0f;
        a.cells[p.lane * a.pitch + unit] = c;
        if (!a.ends_only || p.is_last) a.out[(a.ends_only ? p.end_lane : p.lane) * H + unit] = h;
        if (a.gates) {
            float* gates = a.gates + p.lane * 4 * H + unit;
            gates[0] = i;
            gates[H] = f;
            gates[2 * H] = g;
            gates[3 * H] = o;
#pragma unroll
            for (int gate = 0; gate < 4; gate++)
                a.gate_gradients[(p.lane * 4 + gate) * H + unit] = pending();
        }
    }
};

struct CellBackward {
    float i;
    float f;
    float g;
    float o;
    float cell;
    float previous_cell;
    float upstream;
    float carry;

    DEVICE void read(const LstmArgs& a, Position p, int unit) {
        int H = a.hidden;
        const float* gates = a.gates + p.lane * 4 * H + unit;
        i = gates[0];
        f = gates[H];
        g = gates[2 * H];
        o = gates[3 * H];
        cell = a.cells[p.lane * a.pitch + unit];
        previous_cell = p.is_first ? 0.0f : a.cells[(p.lane - p.to_next) * a.pitch + unit];
        upstream = !a.ends_only || p.is_last ? a.out[(a.ends_only ? p.end_lane : p.lane) * H + unit]
                                             : 0.0f;
        carry = p.is_last ? 0.0f : a.carries[p.end_lane * a.pitch + unit];
    }

    // product: the state's gradient from the later step.
    DEVICE void finish(const LstmArgs& a, Position p, int unit, float product) const {
        int H = a.hidden;
        float dh = upstream + product;
        float squashed = fast_tanh(cell);
        float dc = carry + dh * o * (1.0f - squashed * squashed);
        float* gradients = a.gate_gradients + p.lane * 4 * H + unit;
        store_volatile(gradients, dc * g * i * (1.0f - i));
        store_volatile(gradients + H, dc * previous_cell * f * (1.0f - f));
        store_volatile(gradients + 2 * H, dc * i * (1.0f - g * g));
        store_volatile(gradients + 3 * H, dh * squashed * o * (1.0f - o));
        a.carries[p.end_lane * a.pitch + unit] = dc * f;
    }
};

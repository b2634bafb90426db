// Each kernel takes one of these structs. build.rs translates this file to Rust, so keep to its plain form:
// one field a line, of int, unsigned, float, a pointer, or a struct or array of them.
// Matrices are row-major. A null pointer leaves that part out.
#pragma once

constexpr int BLOCK = 256;

// Rows in this batch: *count - skip, held within 0 and limit. With no count, limit.
struct Size {
    const int* count;
    int skip;
    int limit;
};

// The fields of a batch arrive end to end, and move to the places where the other kernels look for them.
struct UnpackArgs {
    const float* packed;
    const int* places;  // [fields, 3]: first word in packed, first word in unpacked, words; all multiples of 4
    float* unpacked;
};

// The most blocks that share one sum.
constexpr int MOST_SHARES = 64;

// See split.cuh.
struct Split {
    float* partials;     // a part for each block, of at most LARGEST_TILE x LARGEST_TILE
    unsigned* arrivals;  // a counter for each sum, zero between launches
    int blocks;          // sums are shared as far as that gives no more blocks than this
};

constexpr int LARGEST_TILE = 128;
constexpr int TILE_THREADS = 128;
// A warp multiplies this much depth at a time.
constexpr int SLICE_DEPTH = 16;
// The dynamic shared memory of a tile.
constexpr int F32_TILE_FLOATS = 10240;
constexpr int TENSOR_TILE_FLOATS = 20480;
constexpr int SUMMED_COLUMNS = 16;

// out[m, n] = bias[n] + addend[m, n] + sum_k left[m, k] * right[k, n], for each of several products.
struct GemmArgs {
    const float* left;
    const float* right;
    const float* bias;
    const float* addend;  // laid out as out, which it may be
    float* out;
    float* column_sums;  // [n] of right: a bias's gradient beside its weight's
    Size m;
    Size k;
    Split split;
    int n;
    int products;
    int left_stride;
    int right_stride;
    int out_stride;
    int left_step;  // from one product to the next
    int right_step;
    int out_step;
    int accumulate_sums;
    int is_left_aligned;  // whether each of its rows starts at a multiple of 16 bytes
    int is_right_aligned;
    int is_out_aligned;  // and addend
};

// See panels.cuh.
constexpr int PANEL_ROWS = 64;
constexpr int PANEL_FLOATS = 2048;
// The dynamic shared memory of a tile: twelve panels, and their barriers.
constexpr int PANEL_TILE_FLOATS = 24592;
// What a block packs at a time.
constexpr int PACKED_ROWS = 128;
constexpr int PACKED_COLUMNS = 32;

struct Packed {
    const float* matrix;
    float* panels;
    float* transposed_panels;
    float* column_sums;  // a bias's gradient
    Size rows;
    int columns;
    int is_aligned;
    int accumulate_sums;
};

struct PackArgs {
    Packed matrices[2];
    Split split;  // of column_sums, which only one matrix may have
};

struct Dropout {
    const unsigned* keys;  // [rows]
    unsigned salt;
    unsigned threshold;
    float scale;
};

constexpr int MOST_PARTS = 16;

struct JoinPart {
    const float* source;  // at the part's first column
    const int* ids;       // [rows]
    int stride;
    int width;
};

struct JoinArgs {
    JoinPart parts[MOST_PARTS];
    float* out;  // [rows, columns]
    Size rows;
    int columns;
    Dropout dropout;
};

// Sends columns first..first + width of upstream back to the rows that they were read from.
struct ScatterArgs {
    const float* upstream;
    float* gradient;     // at its first column
    const int* ids;      // the row of gradient for each group; with none, the group's number
    const int* starts;   // each group's place in readers
    const int* readers;  // rows of upstream
    const int* owners;   // if given, a reader stands for row owners[reader]
    Size groups;
    int upstream_stride;
    int gradient_stride;
    int first;
    int width;
    int accumulate;
    Dropout dropout;
};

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

struct AttentionArgs {
    const float* inputs;  // [rows]: queries [heads, key_size], keys likewise, values [heads, value_size]
    const int* offsets;
    const int* owners;
    float* out;          // [rows, heads, value_size]
    float* normalizers;  // [rows, heads]: log of the softmax's denominator
    const float* upstream;
    float* gradient;  // of inputs
    Size count;
    Size rows;
    int heads;
    int key_size;
    int value_size;
    int reach;  // how far a token sees to either side
    int tile;
    float scale;
};

// The fewest rows over which a block sums the gradient of the moves.
constexpr int CRF_SHARE_ROWS = 16;

// K tags; tag K is the sentence's edge. Pass 0 sums over all legal paths, pass 1 over the allowed ones.
struct CrfArgs {
    const float* emissions;   // [rows, K]
    const float* moves;       // [K + 1, K + 1]: from, to
    const float* legal;       // added to moves: minus infinity where illegal
    const float* tables;      // [rows, K, K]: added to the move into each row
    const unsigned* allowed;  // [rows, ceil(K / 32)] bits
    const int* offsets;
    const int* owners;
    float* out;          // [count] losses, or [rows] best tags
    float* before;       // [rows, 2, K]: log-sum of paths up to and with the row; Viterbi: [rows, K] best
    float* after;        // [rows, 2, K]: log-sum of paths from and with the row
    float* normalizers;  // [rows, 2, 2]: of the row's tags, and of the moves into it
    const float* upstream;
    float* emission_gradient;
    float* move_gradient;
    float* table_gradient;
    Size count;
    Size rows;
    Split split;  // of the sums over rows in move_gradient
    int tags;
    int move_blocks;
    int accumulate_moves;
};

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

struct PoolArgs {
    const float* input;
    const int* ids;
    const int* offsets;
    float* out;  // [count, columns]
    const float* upstream;
    float* gradient;
    Size count;
    int columns;
};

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

constexpr int MOST_SLOTS = 48;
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
};

struct UpdateArgs {
    Slot slots[MOST_SLOTS];
    int end_blocks[MOST_SLOTS];  // where each slot's blocks end
    const float* rates;          // the step size, and 1 / sqrt of the second moment's bias correction
    float* squares;              // partial sums of squared gradients
    float* norms;                // running sum of gradient norms
    int square_count;
    int is_adam;
    float clip;
    float first_decay;
    float second_decay;
    float epsilon;
};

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

constexpr int PEAK_CHAINS = 12;

struct PeakArgs {
    float* out;  // a float for each thread
    int rounds;
    float factor;
};

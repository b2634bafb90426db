// Each kernel takes one struct of arguments, which stands in its file in `namespace arguments`.
// What several share is here. build.rs translates that namespace to Rust, so keep to its plain
// form: `constexpr int`, and structs with one field a line, of int, unsigned, float, a pointer, or
// a struct or array of them.
// Matrices are row-major. A null pointer leaves that part out.
#pragma once

inline namespace arguments {

constexpr int BLOCK = 256;

// Rows in this batch: *count - skip, held within 0 and limit. With no count, limit.
struct Size {
    const int* count;
    int skip;
    int limit;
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

// The tensors that one launch of the optimiser or of the average takes.
constexpr int MOST_SLOTS = 48;

}  // namespace arguments

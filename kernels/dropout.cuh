// Dropout from a counter, so that no mask is stored.
#pragma once
#include "common.cuh"

inline namespace arguments {

struct Dropout {
    const unsigned* keys;  // [rows]
    unsigned salt;
    unsigned threshold;
    float scale;
};

}  // namespace arguments

// The same generator as ops/join/dropout.rs.
DEVICE float dropout_factor(const Dropout& dropout, int row, int column) {
    if (!dropout.keys) return 1.0f;
    unsigned bits = dropout.keys[row] + dropout.salt + unsigned(column) * 0x9e3779b9u;
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return (bits ^ bits >> 16) >= dropout.threshold ? dropout.scale : 0.0f;
}

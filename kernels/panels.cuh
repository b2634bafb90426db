// A matrix as Hopper's tensor cores read it from shared memory, so that plain copies can bring it
// there.
// A panel has PANEL_ROWS rows of 128 bytes: 64 numbers in bfloat16, or 32 in TF32. In each row, the
// runs of 16 bytes are swizzled by the row's number. Panels lie row by row. Zeros fill both sides
// of the matrix to multiples of 64.
// TF32 cannot be summed across the rows of a panel, so it also has transposed panels, in the same
// order.
#pragma once
#include "common.cuh"
#include "hopper.cuh"

constexpr int PANEL_ROW_FLOATS = PANEL_FLOATS / PANEL_ROWS;

template <Precision PRECISION>
constexpr int PANEL_COLUMNS =
    PRECISION == Precision::BF16 ? 2 * PANEL_ROW_FLOATS : PANEL_ROW_FLOATS;

// The place of a row's word in its panel.
DEVICE int in_panel(int row, int word) { return row * PANEL_ROW_FLOATS + (word ^ row % 8 * 4); }

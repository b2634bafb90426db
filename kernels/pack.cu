// Rounds matrices (blockIdx.y) into panels (panels.cuh), and sums their columns on the way.
// A block owns PACKED_COLUMNS columns and a share of the rows, and a thread takes four rows of four
// columns at a time. Shared memory and barriers are those of the split sums.
#include "panels.cuh"
#include "split.cuh"

inline namespace arguments {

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

}  // namespace arguments

#if IS_HOPPER

DEVICE Run read_run(const Packed& m, int rows, int row, int column) {
    if (row >= rows || column >= m.columns) return {};
    const float* from = m.matrix + row * m.columns + column;
    if (m.is_aligned) return load_run(from);
    Run run;
#pragma unroll
    for (int e = 0; e < 4; e++) run.at[e] = column + e < m.columns ? from[e] : 0.0f;
    return run;
}

// Four numbers of a row, from `column` on.
template <Precision PRECISION>
DEVICE void write_rounded(float* panel, int row, int column, float x, float y, float z, float w) {
    if constexpr (PRECISION == Precision::BF16) {
        *reinterpret_cast<uint2*>(panel + in_panel(row, column / 2)) = {pack_bfloat16(x, y),
                                                                        pack_bfloat16(z, w)};
    } else {
        *reinterpret_cast<uint4*>(panel + in_panel(row, column)) = {
            round_to_tf32(x), round_to_tf32(y), round_to_tf32(z), round_to_tf32(w)};
    }
}

template <Precision PRECISION>
DEVICE void pack(const PackArgs& a) {
    constexpr int WIDTH = PANEL_COLUMNS<PRECISION>;
    Packed m = blockIdx.y == 0 ? a.matrices[0] : a.matrices[1];
    int rows = resolve(m.rows);
    int padded_rows = count_pieces(rows, PANEL_ROWS) * PANEL_ROWS;
    int padded_columns = count_pieces(m.columns, PANEL_ROWS) * PANEL_ROWS;
    int tasks = padded_columns / PACKED_COLUMNS;
    int pieces = count_pieces(rows, PACKED_ROWS);
    int shares = m.column_sums ? count_shares(a.split, tasks, pieces) : pieces;
    if (blockIdx.x >= tasks * shares) return;
    int task = blockIdx.x % tasks;
    int share = blockIdx.x / tasks;
    unsigned column = task * PACKED_COLUMNS + threadIdx.x % 8 * 4;

    Run sums = {};
    for (unsigned row = share * PACKED_ROWS + threadIdx.x / 8 * 4; row < padded_rows;
         row += shares * PACKED_ROWS) {
        Run runs[4];
#pragma unroll
        for (int i = 0; i < 4; i++) runs[i] = read_run(m, rows, row + i, column);
        int panel = row / PANEL_ROWS * (padded_columns / WIDTH) + column / WIDTH;
        int transposed_panel = row / WIDTH * (padded_columns / PANEL_ROWS) + column / PANEL_ROWS;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sums += runs[i];
            if (m.panels) {
                write_rounded<PRECISION>(m.panels + panel * PANEL_FLOATS, row % PANEL_ROWS + i,
                                         column % WIDTH, runs[i].at[0], runs[i].at[1],
                                         runs[i].at[2], runs[i].at[3]);
            }
            if (m.transposed_panels) {
                write_rounded<PRECISION>(m.transposed_panels + transposed_panel * PANEL_FLOATS,
                                         column % PANEL_ROWS + i, row % WIDTH, runs[0].at[i],
                                         runs[1].at[i], runs[2].at[i], runs[3].at[i]);
            }
        }
    }
    if (!m.column_sums) return;
    float sum = sum_over_quarters(sums.at);
    column += threadIdx.x % 32 / 8;
    if (sum_over_shares(a.split, task, share, shares, sum) && column < m.columns) {
        write_or_add(m.column_sums + column, sum, m.accumulate_sums);
    }
}

KERNEL(pack_panels_tf32, BLOCK, PackArgs) { pack<Precision::TF32>(a); }
KERNEL(pack_panels_bf16, BLOCK, PackArgs) { pack<Precision::BF16>(a); }

#endif

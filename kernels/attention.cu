// out[i] = sum_j softmax_j(scale * query[i] . key[j]) value[j],
// within each sentence, for |i - j| <= reach, with dropout on the results of the softmax.
// A block owns a tile of one sentence's tokens (blockIdx.x) and a head (.y), and walks over the
// tiles that it sees.
// The softmax is online and the backward pass recomputes it, so no full matrix of scores is ever
// held. Sums over tiles grow in global memory, where the same thread owns an element each time.
// Shared memory: tiles of queries, keys, values and scores, with odd strides to keep banks apart.
// A barrier separates each phase that writes one of these from the next that reads it.
#include "dropout.cuh"

inline namespace arguments {

// More than any sentence has tokens.
constexpr int DROPOUT_COLUMNS_A_HEAD = 1048576;

struct AttentionArgs {
    // [rows]: queries [heads, key_size], keys likewise, values [heads, value_size]
    const float* inputs;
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
    Dropout dropout;
};

}  // namespace arguments

struct Rows {
    float* floats;
    int stride;
    DEVICE float& operator()(int row, int column) const { return floats[row * stride + column]; }
};

// finish(i, j, sum_k left(i, k) * right(k, j)). A thread owns four rows of a column.
template <class Left, class Right, class Finish>
DEVICE void small_product(int rows, int columns, int depth, Left left, Right right, Finish finish) {
    for (int task = threadIdx.x; task < (rows + 3) / 4 * columns; task += BLOCK) {
        int top = task / columns * 4;
        int j = task % columns;
        float sums[4] = {};
        for (int k = 0; k < depth; k++) {
            float factor = right(k, j);
#pragma unroll
            for (int i = 0; i < 4; i++) sums[i] += left(min(top + i, rows - 1), k) * factor;
        }
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (top + i < rows) finish(top + i, j, sums[i]);
        }
    }
}

DEVICE auto transposed(Rows rows) {
    return [=](int column, int row) { return rows(row, column); };
}

// The tile of tokens that a block owns. The first blocks take each sentence's first tile. Each
// later one looks at one row in every `tile`, and takes the tile after that row's: every whole tile
// has exactly one such row.
struct OwnTile {
    int sentence = -1;
    int top = 0;

    DEVICE explicit OwnTile(const AttentionArgs& a) {
        if (blockIdx.x < a.count.limit) {
            if (blockIdx.x < resolve(a.count)) sentence = blockIdx.x;
            return;
        }
        int row = (blockIdx.x - a.count.limit) * a.tile;
        if (row >= resolve(a.rows)) return;
        int owner = a.owners[row];
        top = ((row - a.offsets[owner]) / a.tile + 1) * a.tile;
        if (a.offsets[owner] + top < a.offsets[owner + 1]) sentence = owner;
    }
};

struct Head {
    int first;
    int length;
    int stride;
    int query_column;
    int key_column;
    int value_column;
    int out_stride;
    int out_column;
    float* free_shared;

    DEVICE Head(const AttentionArgs& a, int sentence) {
        first = a.offsets[sentence];
        length = a.offsets[sentence + 1] - first;
        stride = a.heads * (2 * a.key_size + a.value_size);
        query_column = blockIdx.y * a.key_size;
        key_column = query_column + a.heads * a.key_size;
        out_stride = a.heads * a.value_size;
        out_column = blockIdx.y * a.value_size;
        value_column = 2 * a.heads * a.key_size + out_column;
        free_shared = shared_floats();
    }

    DEVICE float dropout(const AttentionArgs& a, int query, int key) const {
        return dropout_factor(a.dropout, first + query, blockIdx.y * DROPOUT_COLUMNS_A_HEAD + key);
    }

    DEVICE Rows take_shared(int rows, int columns) {
        Rows taken{free_shared, columns | 1};
        free_shared += rows * taken.stride;
        return taken;
    }

    DEVICE Rows of_inputs(const float* matrix, int row, int column) const {
        return {const_cast<float*>(matrix) + (first + row) * stride + column, stride};
    }

    DEVICE Rows of_out(const float* matrix, int row) const {
        return {const_cast<float*>(matrix) + (first + row) * out_stride + out_column, out_stride};
    }
};

DEVICE void copy_tile(Rows to, Rows from, int rows, int columns) {
    for (int i = threadIdx.x; i < rows * columns; i += BLOCK) {
        to(i / columns, i % columns) = from(i / columns, i % columns);
    }
}

// The first tile that the tile at top can see, and the end of the last.
DEVICE int2 visible_from(const AttentionArgs& a, int top, int length) {
    return make_int2(max(top - a.reach, 0) / a.tile * a.tile, min(top + a.tile + a.reach, length));
}

KERNEL_FOR(4, attention_forward, BLOCK, AttentionArgs) {
    OwnTile own(a);
    if (own.sentence < 0) return;
    Head head(a, own.sentence);
    Rows queries = head.take_shared(a.tile, a.key_size);
    Rows keys = head.take_shared(a.tile, a.key_size);
    Rows values = head.take_shared(a.tile, a.value_size);
    Rows scores = head.take_shared(a.tile, a.tile);
    Rows kept =
        head.take_shared(a.tile, 1);  // the share of the softmax that earlier key tiles still have
    int top = own.top;
    int rows = min(a.tile, head.length - top);
    int row = threadIdx.x;
    int2 visible = visible_from(a, top, head.length);
    Rows out = head.of_out(a.out, top);
    float highest = -1e30f;
    float sum = 0.0f;
    copy_tile(queries, head.of_inputs(a.inputs, top, head.query_column), rows, a.key_size);
    for (int side = visible.x; side < visible.y; side += a.tile) {
        int columns = min(a.tile, head.length - side);
        if (side > visible.x) __syncthreads();
        copy_tile(keys, head.of_inputs(a.inputs, side, head.key_column), columns, a.key_size);
        copy_tile(values, head.of_inputs(a.inputs, side, head.value_column), columns, a.value_size);
        __syncthreads();
        small_product(
            rows, columns, a.key_size, queries, transposed(keys), [&](int i, int j, float product) {
                scores(i, j) =
                    abs(top + i - side - j) <= a.reach ? product * a.scale : MINUS_INFINITY;
            });
        __syncthreads();
        if (row < rows) {
            float before = highest;
            for (int j = 0; j < columns; j++) highest = fmaxf(highest, scores(row, j));
            float earlier = sum * __expf(before - highest);
            sum = earlier;
            for (int j = 0; j < columns; j++) {
                scores(row, j) = __expf(scores(row, j) - highest);
                sum += scores(row, j);
            }
            float share = sum > 0.0f ? 1.0f / sum : 0.0f;
            for (int j = 0; j < columns; j++) {
                scores(row, j) *= share * head.dropout(a, top + row, side + j);
            }
            kept(row, 0) = earlier * share;
        }
        __syncthreads();
        small_product(
            rows, a.value_size, columns, scores, values, [&](int i, int j, float product) {
                out(i, j) = side == visible.x ? product : out(i, j) * kept(i, 0) + product;
            });
    }
    if (row < rows)
        a.normalizers[(head.first + top + row) * a.heads + blockIdx.y] = highest + __logf(sum);
}

// With p the softmax, d the dropout and u the upstream gradient:
// dvalue = (p d)' u;  dscore = scale * p * (d * u . value - u . out).
// A block writes only its own tile's gradients. It pairs that tile with itself, then its queries
// with the other tiles' keys, and then its keys with their queries.
KERNEL_FOR(4, attention_backward, BLOCK, AttentionArgs) {
    OwnTile own(a);
    if (own.sentence < 0) return;
    Head head(a, own.sentence);
    Rows queries = head.take_shared(a.tile, a.key_size);
    Rows keys = head.take_shared(a.tile, a.key_size);
    Rows values = head.take_shared(a.tile, a.value_size);
    Rows upstream = head.take_shared(a.tile, a.value_size);
    Rows weights = head.take_shared(a.tile, a.tile);
    Rows score_gradients = head.take_shared(a.tile, a.tile);
    Rows expected = head.take_shared(a.tile, 1);
    Rows normalizers = head.take_shared(a.tile, 1);
    int2 visible = visible_from(a, own.top, head.length);
    int others = count_pieces(visible.y - visible.x, a.tile) - 1;

    int held_top = -1;
    int held_side = -1;
    for (int turn = 0; turn <= 2 * others; turn++) {
        int other = visible.x + (turn > others ? turn - 1 - others : turn - 1) * a.tile;
        if (other >= own.top) other += a.tile;
        int top = turn <= others ? own.top : other;
        int side = turn == 0 || turn > others ? own.top : other;
        int rows = min(a.tile, head.length - top);
        int columns = min(a.tile, head.length - side);

        if (turn > 0) __syncthreads();
        if (top != held_top) {
            copy_tile(queries, head.of_inputs(a.inputs, top, head.query_column), rows, a.key_size);
            for (int i = threadIdx.x / 32; i < rows; i += BLOCK / 32) {
                float sum = 0.0f;
                for (int j = threadIdx.x % 32; j < a.value_size; j += 32) {
                    upstream(i, j) = head.of_out(a.upstream, top)(i, j);
                    sum += upstream(i, j) * head.of_out(a.out, top)(i, j);
                }
                sum = warp_reduce(sum, Sum());
                if (threadIdx.x % 32 == 0) {
                    expected(i, 0) = sum;
                    normalizers(i, 0) =
                        a.normalizers[(head.first + top + i) * a.heads + blockIdx.y];
                }
            }
            held_top = top;
        }
        if (side != held_side) {
            copy_tile(keys, head.of_inputs(a.inputs, side, head.key_column), columns, a.key_size);
            copy_tile(values, head.of_inputs(a.inputs, side, head.value_column), columns,
                      a.value_size);
            held_side = side;
        }
        __syncthreads();
        // The same thread owns (i, j) in both products, so no barrier lies between them.
        small_product(rows, columns, a.key_size, queries, transposed(keys),
                      [&](int i, int j, float product) {
                          weights(i, j) = abs(top + i - side - j) <= a.reach
                                              ? __expf(product * a.scale - normalizers(i, 0))
                                              : 0.0f;
                      });
        small_product(rows, columns, a.value_size, upstream, transposed(values),
                      [&](int i, int j, float product) {
                          float factor = head.dropout(a, top + i, side + j);
                          score_gradients(i, j) =
                              a.scale * weights(i, j) * (factor * product - expected(i, 0));
                          weights(i, j) *= factor;
                      });
        __syncthreads();
        auto into = [&](int column) {
            Rows gradient = head.of_inputs(a.gradient, own.top, column);
            return [=](int i, int j, float product) {
                write_or_add(&gradient(i, j), product, turn > 0);
            };
        };
        if (top == own.top)
            small_product(rows, a.key_size, columns, score_gradients, keys,
                          into(head.query_column));
        if (side == own.top) {
            small_product(columns, a.key_size, rows, transposed(score_gradients), queries,
                          into(head.key_column));
            small_product(columns, a.value_size, rows, transposed(weights), upstream,
                          into(head.value_column));
        }
    }
}

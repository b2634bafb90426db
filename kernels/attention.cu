// out[i] = sum_j softmax_j(scale * query[i] . key[j]) value[j], within each sentence, for |i - j| <= reach.
// A block owns a sentence (blockIdx.x) and head (.y), and walks over square tiles of queries and keys. The softmax is
// online and the backward pass recomputes it, so no full matrix of scores is ever held. Sums over tiles grow in
// global memory, where the same thread owns an element each time.
// Shared memory: tiles of queries, keys, values and scores, with odd strides to keep banks apart.
// A barrier separates each phase that writes one of these from the next that reads it.
#include "common.cuh"

struct Rows {
    float* floats;
    int stride;
    DEVICE float& operator()(int row, int column) const { return floats[row * stride + column]; }
};

// finish(i, j, sum_k left(i, k) * right(k, j)). A thread owns four rows of a column.
template <class Left, class Right, class Finish>
DEVICE void small_product(int rows, int columns, int depth, Left left, Right right, Finish finish) {
    for (int task = threadIdx.x; task < (rows + 3) / 4 * columns; task += BLOCK) {
        int top = task / columns * 4, j = task % columns;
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

struct Head {
    int first, length, stride, query_column, key_column, value_column, out_stride, out_column;
    float* free_shared;

    DEVICE explicit Head(const AttentionArgs& a) {
        first = a.offsets[blockIdx.x];
        length = a.offsets[blockIdx.x + 1] - first;
        stride = a.heads * (2 * a.key_size + a.value_size);
        query_column = blockIdx.y * a.key_size;
        key_column = query_column + a.heads * a.key_size;
        out_stride = a.heads * a.value_size;
        out_column = blockIdx.y * a.value_size;
        value_column = 2 * a.heads * a.key_size + out_column;
        free_shared = shared_floats();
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
    for (int i = threadIdx.x; i < rows * columns; i += BLOCK) to(i / columns, i % columns) = from(i / columns, i % columns);
}

// The first tile that the tile at top can see, and the end of the last.
DEVICE int2 visible_from(const AttentionArgs& a, int top, int length) {
    return make_int2(max(top - a.reach, 0) / a.tile * a.tile, min(top + a.tile + a.reach, length));
}

// Query tiles are independent, so blockIdx.z shares out those of long sentences.
KERNEL(attention_forward, BLOCK, AttentionArgs) {
    if (blockIdx.x >= resolve(a.count)) return;
    Head head(a);
    Rows queries = head.take_shared(a.tile, a.key_size), keys = head.take_shared(a.tile, a.key_size);
    Rows values = head.take_shared(a.tile, a.value_size), scores = head.take_shared(a.tile, a.tile);
    Rows kept = head.take_shared(a.tile, 1);  // the share of the softmax that earlier key tiles still have
    for (int top = blockIdx.z * a.tile; top < head.length; top += gridDim.z * a.tile) {
        int rows = min(a.tile, head.length - top), row = threadIdx.x;
        int2 visible = visible_from(a, top, head.length);
        Rows out = head.of_out(a.out, top);
        float highest = -1e30f, sum = 0.0f;
        for (int side = visible.x; side < visible.y; side += a.tile) {
            int columns = min(a.tile, head.length - side);
            __syncthreads();
            if (side == visible.x) copy_tile(queries, head.of_inputs(a.inputs, top, head.query_column), rows, a.key_size);
            copy_tile(keys, head.of_inputs(a.inputs, side, head.key_column), columns, a.key_size);
            copy_tile(values, head.of_inputs(a.inputs, side, head.value_column), columns, a.value_size);
            __syncthreads();
            small_product(rows, columns, a.key_size, queries, transposed(keys), [&](int i, int j, float product) {
                scores(i, j) = abs(top + i - side - j) <= a.reach ? product * a.scale : MINUS_INFINITY;
            });
            __syncthreads();
            if (row < rows) {
                float before = highest;
                for (int j = 0; j < columns; j++) highest = fmaxf(highest, scores(row, j));
                float earlier = sum * __expf(before - highest);
                sum = earlier;
                for (int j = 0; j < columns; j++) sum += scores(row, j) = __expf(scores(row, j) - highest);
                float share = sum > 0.0f ? 1.0f / sum : 0.0f;
                for (int j = 0; j < columns; j++) scores(row, j) *= share;
                kept(row, 0) = earlier * share;
            }
            __syncthreads();
            small_product(rows, a.value_size, columns, scores, values, [&](int i, int j, float product) {
                out(i, j) = side == visible.x ? product : out(i, j) * kept(i, 0) + product;
            });
        }
        if (row < rows) a.normalizers[(head.first + top + row) * a.heads + blockIdx.y] = highest + __logf(sum);
    }
}

// With p the softmax and u the upstream gradient: dvalue = p' u;  dscore = scale * p * (u . value - u . out).
KERNEL(attention_backward, BLOCK, AttentionArgs) {
    if (blockIdx.x >= resolve(a.count)) return;
    Head head(a);
    Rows queries = head.take_shared(a.tile, a.key_size), keys = head.take_shared(a.tile, a.key_size);
    Rows values = head.take_shared(a.tile, a.value_size), upstream = head.take_shared(a.tile, a.value_size);
    Rows weights = head.take_shared(a.tile, a.tile), slopes = head.take_shared(a.tile, a.tile);
    Rows expected = head.take_shared(a.tile, 1), normalizers = head.take_shared(a.tile, 1);
    for (int top = 0; top < head.length; top += a.tile) {
        int rows = min(a.tile, head.length - top);
        int2 visible = visible_from(a, top, head.length);
        __syncthreads();
        copy_tile(queries, head.of_inputs(a.inputs, top, head.query_column), rows, a.key_size);
        for (int i = threadIdx.x / 32; i < rows; i += BLOCK / 32) {
            float sum = 0.0f;
            for (int j = threadIdx.x % 32; j < a.value_size; j += 32) {
                sum += (upstream(i, j) = head.of_out(a.upstream, top)(i, j)) * head.of_out(a.out, top)(i, j);
            }
            sum = warp_reduce(sum, Sum());
            if (threadIdx.x % 32 == 0) {
                expected(i, 0) = sum;
                normalizers(i, 0) = a.normalizers[(head.first + top + i) * a.heads + blockIdx.y];
            }
        }
        for (int side = visible.x; side < visible.y; side += a.tile) {
            int columns = min(a.tile, head.length - side);
            if (side > visible.x) __syncthreads();
            copy_tile(keys, head.of_inputs(a.inputs, side, head.key_column), columns, a.key_size);
            copy_tile(values, head.of_inputs(a.inputs, side, head.value_column), columns, a.value_size);
            __syncthreads();
            // The same thread owns (i, j) in both products, so no barrier lies between them.
            small_product(rows, columns, a.key_size, queries, transposed(keys), [&](int i, int j, float product) {
                weights(i, j) = abs(top + i - side - j) <= a.reach ? __expf(product * a.scale - normalizers(i, 0)) : 0.0f;
            });
            small_product(rows, columns, a.value_size, upstream, transposed(values), [&](int i, int j, float product) {
                slopes(i, j) = a.scale * weights(i, j) * (product - expected(i, 0));
            });
            __syncthreads();
            auto into = [&](int row, int column, bool accumulate) {
                Rows gradient = head.of_inputs(a.gradient, row, column);
                return [=](int i, int j, float product) { write_or_add(&gradient(i, j), product, accumulate); };
            };
            bool was_seen = top > 0 && side < visible_from(a, top - a.tile, head.length).y;
            small_product(rows, a.key_size, columns, slopes, keys, into(top, head.query_column, side > visible.x));
            small_product(columns, a.key_size, rows, transposed(slopes), queries, into(side, head.key_column, was_seen));
            small_product(columns, a.value_size, rows, transposed(weights), upstream, into(side, head.value_column, was_seen));
        }
    }
}

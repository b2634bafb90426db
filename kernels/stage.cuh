// One operand's part of a tile in shared memory, and the copy that brings it there.
#pragma once
#include "common.cuh"

// SIZE rows of the left operand, or columns of the right one, by DEPTH. Either axis may be the
// contiguous one.
// The padding after each line puts what a warp reads or writes together in different banks.
template <int SIZE_, int DEPTH_, bool ALONG_DEPTH, int PADDING>
struct Stage {
    static constexpr int SIZE = SIZE_;
    static constexpr int DEPTH = DEPTH_;
    static constexpr bool IS_ALONG_DEPTH = ALONG_DEPTH;
    static constexpr int LENGTH = IS_ALONG_DEPTH ? DEPTH : SIZE;
    static constexpr int PITCH = LENGTH + PADDING;
    static constexpr int FLOATS = SIZE * DEPTH / LENGTH * PITCH;

    static DEVICE int at(int i, int k) { return IS_ALONG_DEPTH ? i * PITCH + k : k * PITCH + i; }
};

// A thread's share of the copies of an operand's stages, one after another. What lies outside the
// operand becomes zero. Without IS_ASYNC, runs wait in registers between start and finish, and may
// be transposed on their way.
//
// A source is a place in an operand. It has `has()`, whether that row or column exists;
// `address()`; `move(i, k)`; `has_all(count)`, true only if so many exist from there on; and
// `is_aligned`, whether runs of four floats start at multiples of 16 bytes.
template <class Stage, class Source, bool IS_ASYNC>
struct StageCopy {
    static constexpr int FLOATS = Stage::SIZE * Stage::DEPTH / TILE_THREADS;
    static constexpr bool TRANSPOSES = Source::IS_ALONG_DEPTH != Stage::IS_ALONG_DEPTH;
    static_assert(!TRANSPOSES || (Source::IS_ALONG_DEPTH && !IS_ASYNC));

    // At this thread's first run of the next stage. `depth` is what remains from there.
    Source source;
    int depth;
    int in_stage;
    // How many more stages are aligned and lie wholly within the operand, so that their runs need
    // no checks.
    int whole_stages;
    Run held[IS_ASYNC ? 1 : FLOATS / 4];

    struct Place {
        int i;
        int k;
    };

    // Where the n-th run of WIDTH floats is that a thread carries. Lanes run along a line of the
    // source. Where that is transposed they take one sector of it, so that their writes fall in
    // different banks.
    template <int WIDTH>
    static DEVICE Place place(unsigned thread, int n) {
        constexpr int TOGETHER = (TRANSPOSES ? 8 : Stage::LENGTH) / WIDTH;
        unsigned line = thread / TOGETHER + n * (TILE_THREADS / TOGETHER);
        int offset = thread % TOGETHER * WIDTH;
        if constexpr (TRANSPOSES) {
            return {int(line % Stage::SIZE), int(line / Stage::SIZE * 8) + offset};
        } else if constexpr (Source::IS_ALONG_DEPTH) {
            return {int(line), offset};
        } else {
            return {offset, int(line)};
        }
    }

    DEVICE StageCopy(const Source& corner, int whole_depth) : source(corner) {
        Place first = source.is_aligned ? place<4>(threadIdx.x, 0) : place<1>(threadIdx.x, 0);
        source.move(first.i, first.k);
        depth = whole_depth - first.k;
        in_stage = kept(Stage::at(first.i, first.k));
        whole_stages = corner.is_aligned && corner.has_all(Stage::SIZE)
                           ? unsigned(whole_depth) / Stage::DEPTH
                           : 0;
    }

    // copy(n, offset in the stage, address, floats to read) for each of this thread's runs of WIDTH
    // floats.
    template <int WIDTH, bool IS_WHOLE, class Copy>
    DEVICE void each_run(Copy copy) const {
        Source run = source;
#pragma unroll
        for (int n = 0; n < FLOATS / WIDTH; n++) {
            Place here = place<WIDTH>(0, n);
            Place next = place<WIDTH>(0, n + 1);
            int floats;
            if constexpr (IS_WHOLE) {
                floats = WIDTH;
            } else if constexpr (Source::IS_ALONG_DEPTH) {
                floats = run.has() ? min(max(depth - here.k, 0), WIDTH) : 0;
            } else {
                floats = here.k < depth ? (source.has() ? WIDTH : 0) : 0;
            }
            copy(n, Stage::at(here.i, here.k), run.address(), floats);
            run.move(next.i - here.i, next.k - here.k);
        }
    }

    template <int WIDTH, bool IS_WHOLE>
    DEVICE void start_runs(float* own) {
        each_run<WIDTH, IS_WHOLE>([&](int n, int offset, const float* from, int floats) {
            if constexpr (IS_ASYNC) {
                copy_async<WIDTH>(own, offset, from, floats);
            } else if constexpr (WIDTH == 4) {
                held[n] = floats > 0 ? as_run(__ldg(reinterpret_cast<const float4*>(from))) : Run{};
            } else {
                held[n / 4].at[n % 4] = floats > 0 ? __ldg(from) : 0.0f;
            }
        });
    }

    DEVICE void start(float* stage) {
        if (whole_stages > 0) {
            start_runs<4, true>(stage + in_stage);
        } else if (source.is_aligned) {
            start_runs<4, false>(stage + in_stage);
        } else {
            start_runs<1, false>(stage + in_stage);
        }
    }

    DEVICE void finish(float* stage) {
        if constexpr (!IS_ASYNC) {
            if (source.is_aligned) {
                store_runs(stage + in_stage);
            } else {
                store_floats(stage + in_stage);
            }
        }
        source.move(0, Stage::DEPTH);
        depth -= Stage::DEPTH;
        whole_stages--;
    }

    DEVICE void store_runs(float* own) const {
#pragma unroll
        for (int n = 0; n < FLOATS / 4; n++) {
            auto [i, k] = place<4>(0, n);
            if constexpr (TRANSPOSES) {
#pragma unroll
                for (int e = 0; e < 4; e++) own[Stage::at(i, k + e)] = held[n].at[e];
            } else {
                run_at(own + Stage::at(i, k)) = held[n];
            }
        }
        if (Source::IS_ALONG_DEPTH && whole_stages <= 0 && depth % 4 != 0) clear_padding(own);
    }

    // Where the depth ends within a run, that has brought the padding of its row along.
    DEVICE void clear_padding(float* own) const {
        for (int n = 0; n < FLOATS / 4; n++) {
            auto [i, k] = place<4>(0, n);
            for (int past = max(k, depth); past < k + 4; past++) own[Stage::at(i, past)] = 0.0f;
        }
    }

    DEVICE void store_floats(float* own) const {
#pragma unroll
        for (int n = 0; n < FLOATS; n++) {
            auto [i, k] = place<1>(0, n);
            own[Stage::at(i, k)] = held[n / 4].at[n % 4];
        }
    }
};

// The usual source: the rows or columns of a matrix from `first` to `end`, from a depth that is a
// multiple of 4 on.
template <bool ALONG_DEPTH>
struct Strided {
    static constexpr bool IS_ALONG_DEPTH = ALONG_DEPTH;

    const float* at;
    int stride;
    int count;
    bool is_aligned;

    DEVICE Strided(const float* matrix, int stride, bool is_aligned, int first, int end, int depth)
        : at(matrix + (IS_ALONG_DEPTH ? first * stride + depth : depth * stride + first)),
          stride(stride),
          count(end - first),
          is_aligned(is_aligned) {}

    DEVICE bool has() const { return count > 0; }
    DEVICE bool has_all(int wanted) const { return count >= wanted; }
    DEVICE const float* address() const { return at; }

    DEVICE void move(int i, int k) {
        at = kept(at + (IS_ALONG_DEPTH ? i * stride + k : k * stride + i));
        count -= i;
    }
};

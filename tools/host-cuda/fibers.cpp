// Runs a grid on one host thread. Each CUDA thread is a fiber that runs until it has to wait for
// others.
#undef _FORTIFY_SOURCE  // it forbids jumps between stacks
#include <setjmp.h>
#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "cuda.h"

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr size_t STACK_BYTES = 64 * 1024;

struct Fiber;
using Words = unsigned[6];

struct Barrier {
    std::vector<Fiber*> waiting;
    int votes = 0, result = 0;
};

struct Block {
    Index index;
    std::vector<float4> shared;
    Barrier barrier, warps[32];
    float exchange[2][1024];
    Words fragments[2][1024];
};

struct Fiber {
    jmp_buf resume;
    std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
    Block* block;
    unsigned thread, shuffles;
};

std::vector<std::unique_ptr<Fiber>> fibers;  // reused from launch to launch
std::deque<Fiber*> ready;
Fiber* current;
jmp_buf scheduler;
const std::function<void()>* body;
size_t unfinished, idle_turns;

[[noreturn]] void fail(const char* why) {
    fprintf(stderr, "host-cuda: %s\n", why);
    abort();
}

void suspend() {
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
    for (;;) {
        suspend();
        (*body)();
        unfinished--;
    }
}

// Makes a fiber, and runs it to its first suspension. Later switches use _longjmp, which makes no
// system call.
void add_fiber() {
    current = fibers.emplace_back(new Fiber).get();
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = current->stack.get();
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

void run_ready() {
    _setjmp(scheduler);
    if (ready.empty()) return;
    current = ready.front();
    ready.pop_front();
    threadIdx = {current->thread, 0, 0};
    blockIdx = current->block->index;
    _longjmp(current->resume, 1);
}

int arrive(Barrier& barrier, size_t parties, int vote) {
    idle_turns = 0;
    barrier.votes += vote != 0;
    barrier.waiting.push_back(current);
    if (barrier.waiting.size() == parties) {
        // Last in, first out: the order flips at each barrier, which shows up a missing one.
        ready.insert(ready.end(), barrier.waiting.rbegin(), barrier.waiting.rend());
        barrier.waiting.clear();
        barrier.result = barrier.votes;
        barrier.votes = 0;
    }
    suspend();
    return barrier.result;
}

// Shows the warp some words of this lane, and returns those of all its lanes.
Words* exchange_words(const void* words, size_t count) {
    unsigned lane = threadIdx.x % 32;
    Words* lanes = current->block->fragments[current->shuffles++ % 2] + (threadIdx.x - lane);
    memcpy(lanes[lane], words, 4 * count);
    __syncwarp();
    return lanes;
}

// Both shapes of mma are 8 words deep, and lay those out alike. `dot` multiplies two words.
template <class Dot>
void multiply_fragments(std::array<float*, 4> sums, const unsigned (&l)[4], const unsigned (&r)[2],
                        Dot dot) {
    unsigned lane = threadIdx.x % 32;
    Words own = {l[0], l[1], l[2], l[3], r[0], r[1]};
    Words* lanes = exchange_words(own, 6);
    for (int i = 0; i < 4; i++) {
        int row = lane / 4;
        int column = lane % 4 * 2 + i % 2;
        for (int k = 0; k < 8; k++) {
            *sums[i] += dot(lanes[4 * row + k % 4][i / 2 + k / 4 * 2],
                            lanes[4 * column + k % 4][4 + k / 4]);
        }
    }
}

}  // namespace

int __syncthreads_count(int predicate) {
    return arrive(current->block->barrier, blockDim.x, predicate);
}

void __syncwarp() { arrive(current->block->warps[threadIdx.x / 32], 32, 0); }

float __shfl_xor_sync(unsigned, float value, int distance) {
    float* exchange = current->block->exchange[current->shuffles++ % 2];
    exchange[threadIdx.x] = value;
    __syncwarp();
    return exchange[threadIdx.x ^ distance];
}

float4 load_matrices(const float* row) {
    unsigned lane = threadIdx.x % 32;
    Words* lanes = exchange_words(row, 4);
    auto element = [&](int matrix) {
        return __uint_as_float(lanes[8 * matrix + lane / 4][lane % 4]);
    };
    return {element(0), element(1), element(2), element(3)};
}

unsigned pack_bfloat16(float low, float high) {
    auto round = [](float value) {
        unsigned bits = __float_as_uint(value);
        return isnan(value) ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return round(low) | round(high) << 16;
}

unsigned round_to_tf32(float value) {
    return isnan(value) ? 0x7fffe000u : (__float_as_uint(value) + 0x1000) & ~0x1fffu;
}

void multiply_bfloat16(float& c0, float& c1, float& c2, float& c3, const unsigned (&l)[4],
                       const unsigned (&r)[2]) {
    multiply_fragments({&c0, &c1, &c2, &c3}, l, r, [](unsigned left, unsigned right) {
        return __uint_as_float(left << 16) * __uint_as_float(right << 16) +
               __uint_as_float(left >> 16 << 16) * __uint_as_float(right >> 16 << 16);
    });
}

void multiply_tf32(float& c0, float& c1, float& c2, float& c3, const unsigned (&l)[4],
                   const unsigned (&r)[2]) {
    multiply_fragments({&c0, &c1, &c2, &c3}, l, r, [](unsigned left, unsigned right) {
        return __uint_as_float(left) * __uint_as_float(right);
    });
}

float* shared_floats() { return reinterpret_cast<float*>(current->block->shared.data()); }

void let_others_run() {
    if (++idle_turns > 1000000) fail("a block waits for one that never arrives");
    ready.push_back(current);
    suspend();
}

void run_grid(const std::function<void()>& kernel, Index grid, unsigned threads,
              size_t shared_bytes, bool cooperative) {
    body = &kernel, gridDim = grid, blockDim = {threads, 1, 1};
    unsigned count = grid.x * grid.y * grid.z;
    std::vector<Block> blocks(cooperative ? count : 1);
    while (fibers.size() < blocks.size() * threads) add_fiber();
    for (unsigned number = 0; number < count;) {
        for (Block& block : blocks) {
            block.index = {number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
            block.shared.assign((shared_bytes + 15) / 16, make_float4(NAN, NAN, NAN, NAN));
            number++;
            for (unsigned thread = 0; thread < threads; thread++) {
                Fiber* fiber = fibers[unfinished++].get();
                fiber->block = &block, fiber->thread = thread, fiber->shuffles = 0;
                ready.push_back(fiber);
            }
        }
        run_ready();
        if (unfinished) fail("some threads wait at a barrier that others never reach");
    }
}

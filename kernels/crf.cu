// The linear-chain CRF over packed sentences, in logarithms, with masks of legal transitions and
// allowed tags.
//   alpha[t][j] = emit[t][j] + logsumexp_i (alpha[t-1][i] + transition[i][j]),
// and beta[t] likewise from the end.
// Each row is lowered by its maximum, so that long sentences keep their precision.
#include "split.cuh"

inline namespace arguments {

// The fewest rows over which a block sums the gradient of the transitions.
constexpr int CRF_SHARE_ROWS = 16;

// K tags; tag K is the sentence's edge. Pass 0 sums over all legal paths, pass 1 over the allowed
// ones.
struct CrfArgs {
    const float* emissions;    // [rows, K]
    const float* transitions;  // [K + 1, K + 1]: from, to
    const float* legal;        // added to transitions: minus infinity where illegal
    const float* tables;       // [rows, K, K]: added to the transition into each row
    const unsigned* allowed;   // [rows, ceil(K / 32)] bits
    const float* log_weights;  // [rows, K]: added to the emissions in pass 1
    const int* offsets;
    const int* owners;
    float* out;    // [count] losses, or [rows] best tags
    float* alpha;  // [rows, 2, K]: log-sum of paths up to and with the row; Viterbi: [rows, K] best
    float* beta;   // [rows, 2, K]: log-sum of paths from and with the row
    float* normalizers;  // [rows, 2, 2]: of the row's tags, and of the transitions into it
    const float* upstream;
    float* emission_gradient;
    float* transition_gradient;
    float* table_gradient;
    Size count;
    Size rows;
    Split split;  // of the sums over rows in transition_gradient
    int tags;
    int transition_blocks;
    int accumulate_transitions;
};

}  // namespace arguments

struct Lattice {
    const CrfArgs& a;
    int K;

    DEVICE float weighted_emission(int row, int tag, bool is_weighted) const {
        return a.emissions[row * K + tag] +
               (is_weighted && a.log_weights ? a.log_weights[row * K + tag] : 0.0f);
    }

    DEVICE float emission(int row, int tag, bool is_masked) const {
        bool is_allowed = !is_masked || a.allowed[row * ((K + 31) / 32) + tag / 32] >> tag % 32 & 1;
        float score = weighted_emission(row, tag, is_masked);
        return is_allowed ? score : MINUS_INFINITY;
    }

    DEVICE float fixed_transition(int from, int to) const {
        return a.transitions[from * (K + 1) + to] + a.legal[from * (K + 1) + to];
    }

    // From the row before into row.
    DEVICE float transition(int row, int from, int to) const {
        return fixed_transition(from, to) + (a.tables ? a.tables[(row * K + from) * K + to] : 0.0f);
    }

    DEVICE int at(int row, int pass, int tag) const { return (row * 2 + pass) * K + tag; }

    DEVICE float tag_score(int row, int pass, int tag) const {
        return a.alpha[at(row, pass, tag)] + a.beta[at(row, pass, tag)] -
               weighted_emission(row, tag, pass);
    }

    // The loss's gradient is a probability over all paths less the same over the allowed ones.
    DEVICE float tag_gradient(int row, int tag) const {
        auto probability = [&](int pass) {
            return __expf(tag_score(row, pass, tag) - a.normalizers[row * 4 + pass * 2]);
        };
        return probability(0) - probability(1);
    }

    DEVICE float transition_gradient(int row, int from, int to) const {
        auto probability = [&](int pass) {
            float score = a.alpha[at(row - 1, pass, from)] + transition(row, from, to) +
                          a.beta[at(row, pass, to)];
            return __expf(score - a.normalizers[row * 4 + pass * 2 + 1]);
        };
        return probability(0) - probability(1);
    }
};

template <class Term>
DEVICE float log_sum_exp(int count, Term term) {
    float highest = -1e30f;
    float sum = 0.0f;
#pragma unroll 4
    for (int i = 0; i < count; i++) highest = fmaxf(highest, term(i));
#pragma unroll 4
    for (int i = 0; i < count; i++) sum += __expf(term(i) - highest);
    return highest + __logf(sum);
}

// The same, with the terms shared among the lanes of a warp.
template <class Term>
DEVICE float warp_log_sum_exp(int count, Term term) {
    float highest = -1e30f;
    float sum = 0.0f;
    for (int i = threadIdx.x % 32; i < count; i += 32) highest = fmaxf(highest, term(i));
    highest = warp_reduce(highest, Max());
    for (int i = threadIdx.x % 32; i < count; i += 32) sum += __expf(term(i) - highest);
    return highest + __logf(warp_reduce(sum, Sum()));
}

// Combines the terms from FIRST to END as a tree, whose branches need not wait for each other.
template <int FIRST, int END, class Term, class Combine>
DEVICE float fold(Term term, Combine combine) {
    constexpr int MIDDLE = (FIRST + END) / 2;
    if constexpr (MIDDLE == FIRST) {
        return term(FIRST);
    } else {
        return combine(fold<FIRST, MIDDLE>(term, combine), fold<MIDDLE, END>(term, combine));
    }
}

// One warp's recurrence over a sentence: alpha or beta, in pass 0 or 1.
struct Sweep {
    Lattice lattice;
    int first;
    int length;
    int pass;
    bool is_reversed;
    // Two rows of shared memory, which take turns.
    float* carried;
    float* current;
    // Of what the rows were lowered by.
    double log_sum = 0.0;

    DEVICE int row_at(int step) const { return first + (is_reversed ? length - 1 - step : step); }

    DEVICE float edge_transition(int tag) const {
        return is_reversed ? lattice.fixed_transition(tag, lattice.K)
                           : lattice.fixed_transition(lattice.K, tag);
    }

    DEVICE void keep(int row, int tag, float lowered) const {
        (is_reversed ? lattice.a.beta : lattice.a.alpha)[lattice.at(row, pass, tag)] = lowered;
    }

    DEVICE void end_step(int row, float highest) {
        if (!is_reversed && threadIdx.x % 32 == 0)
            lattice.a.normalizers[row * 4 + pass * 2 + 1] = highest;
        log_sum += highest;
        float* finished = current;
        current = carried;
        carried = finished;
    }

    // A lane owns every 32nd tag. A warp barrier follows each step.
    DEVICE void over_any_tags() {
        int K = lattice.K;
        for (int step = 0; step < length; step++) {
            int row = row_at(step);
            float highest = MINUS_INFINITY;
            for (int tag = threadIdx.x % 32; tag < K; tag += 32) {
                float score = lattice.emission(row, tag, pass);
                if (step == 0) {
                    score += edge_transition(tag);
                } else if (score > MINUS_INFINITY) {
                    score += log_sum_exp(K, [&](int other) {
                        return carried[other] + (is_reversed
                                                     ? lattice.transition(row + 1, tag, other)
                                                     : lattice.transition(row, other, tag));
                    });
                }
                current[tag] = score;
                highest = fmaxf(highest, score);
            }
            highest = warp_reduce(highest, Max());
            for (int tag = threadIdx.x % 32; tag < K; tag += 32) {
                current[tag] -= highest;
                keep(row, tag, current[tag]);
            }
            end_step(row, highest);
            __syncwarp();
        }
    }

    // For up to TAGS tags and no tables. A lane owns one tag, and holds its transitions in
    // registers. It reads the whole row, after a warp barrier, so it finds the row's maximum by
    // itself.
    template <int TAGS>
    DEVICE void over_few_tags() {
        int K = lattice.K;
        int lane = threadIdx.x % 32;
        int tag = min(lane, K - 1);
        float transitions[TAGS];
#pragma unroll
        for (int other = 0; other < TAGS; other++) {
            int known = min(other, K - 1);
            transitions[other] = is_reversed ? lattice.fixed_transition(tag, known)
                                             : lattice.fixed_transition(known, tag);
        }
        float arriving = edge_transition(tag);
        float emission = lattice.emission(row_at(0), tag, pass);
        for (int step = 0; step < length; step++) {
            float score = emission + arriving;
            emission = lattice.emission(row_at(min(step + 1, length - 1)), tag, pass);
            current[lane] = lane < K ? score : MINUS_INFINITY;
            __syncwarp();
            Run runs[TAGS / 4];
#pragma unroll
            for (int n = 0; n < TAGS / 4; n++) runs[n] = run_at(current + 4 * n);
            auto of_row = [&](int other) { return runs[other / 4].at[other % 4]; };
            auto term = [&](int other) { return of_row(other) + transitions[other]; };
            float highest = fold<0, TAGS>(of_row, Max());
            float likeliest = fmaxf(fold<0, TAGS>(term, Max()), -1e30f);
            float sum =
                fold<0, TAGS>([&](int other) { return __expf(term(other) - likeliest); }, Sum());
            arriving = likeliest - highest + __logf(sum);
            if (lane < K) keep(row_at(step), tag, score - highest);
            end_step(row_at(step), highest);
        }
    }
};

// A block owns a sentence, and each of its four warps a sweep. Shared memory: the sweeps' rows.
// One block barrier then lets all threads work out the normalizers of the marginals.
KERNEL(crf_forward, 128, CrfArgs) {
    __shared__ double log_sums[2];
    if (blockIdx.x >= resolve(a.count)) return;
    int K = a.tags;
    int first = a.offsets[blockIdx.x];
    int end = a.offsets[blockIdx.x + 1];
    int warp = threadIdx.x / 32;
    int pitch = count_pieces(K, 32) * 32;
    float* rows = shared_floats() + warp * 2 * pitch;
    Lattice lattice{a, K};
    Sweep sweep{lattice, first, end - first, warp % 2, warp >= 2, rows, rows + pitch};
    if (a.tables || K > 32) {
        sweep.over_any_tags();
    } else if (K > 20) {
        sweep.over_few_tags<32>();
    } else {
        sweep.over_few_tags<20>();
    }
    __syncthreads();
    if (!sweep.is_reversed) {
        auto term = [&](int tag) {
            return a.alpha[lattice.at(end - 1, sweep.pass, tag)] + lattice.fixed_transition(tag, K);
        };
        float ending = warp_log_sum_exp(K, term);
        if (threadIdx.x % 32 == 0) log_sums[sweep.pass] = sweep.log_sum + ending;
    }
    // The last threads begin, since the first have had work already.
    for (int task = 2 * first + blockDim.x - 1 - threadIdx.x; task < 2 * end; task += blockDim.x) {
        float normalizer =
            log_sum_exp(K, [&](int tag) { return lattice.tag_score(task / 2, task % 2, tag); });
        a.normalizers[task * 2] = normalizer;
        a.normalizers[task * 2 + 1] += normalizer;
    }
    __syncthreads();
    if (threadIdx.x == 0) a.out[blockIdx.x] = float(log_sums[0] - log_sums[1]);
}

// A block owns 32 transitions, and a share of the batch's rows (split.cuh), which its warps share
// out in turn.
DEVICE void sum_transition_gradients(const CrfArgs& a) {
    constexpr int WARPS = BLOCK / 32;
    int K = a.tags;
    int rows = resolve(a.rows);
    int tasks = count_pieces((K + 1) * (K + 1), 32);
    int shares = count_shares(a.split, tasks, count_pieces(rows, CRF_SHARE_ROWS));
    if (blockIdx.x >= tasks * shares) return;
    int task = blockIdx.x / shares;
    int lane = threadIdx.x % 32;
    int warp = threadIdx.x / 32;
    int pair = task * 32 + lane;
    int from = pair / (K + 1);
    int to = pair % (K + 1);
    bool is_inner = from < K && to < K;
    bool is_edge = (from == K && to < K) || (from < K && to == K);

    Lattice lattice{a, K};
    int first = blockIdx.x % shares * WARPS + warp;
    float sum = 0.0f;
#pragma unroll 4
    for (int row = first; is_inner && row < rows; row += shares * WARPS) {
        int sentence = a.owners[row];
        if (row > a.offsets[sentence])
            sum += a.upstream[sentence] * lattice.transition_gradient(row, from, to);
    }
    for (int sentence = first; is_edge && sentence < resolve(a.count); sentence += shares * WARPS) {
        int row = from == K ? a.offsets[sentence] : a.offsets[sentence + 1] - 1;
        sum += a.upstream[sentence] * lattice.tag_gradient(row, min(from, to));
    }
    if (sum_over_shares(a.split, task, blockIdx.x % shares, shares, sum) && from <= K) {
        write_or_add(a.transition_gradient + pair, sum, a.accumulate_transitions);
    }
}

// The first transition_blocks blocks are for the transitions.
// In the others a thread owns an element of the emissions or of the tables.
KERNEL(crf_backward, BLOCK, CrfArgs) {
    if (blockIdx.x < a.transition_blocks) return sum_transition_gradients(a);
    int K = a.tags;
    int rows = resolve(a.rows);
    Lattice lattice{a, K};
    int element = global_thread() - a.transition_blocks * BLOCK;
    if (element < rows * K) {
        a.emission_gradient[element] =
            a.upstream[a.owners[element / K]] * lattice.tag_gradient(element / K, element % K);
    }
    int row = element / (K * K);
    if (a.table_gradient && row < rows) {
        int sentence = a.owners[row];
        bool is_first = row == a.offsets[sentence];
        a.table_gradient[element] =
            is_first ? 0.0f
                     : a.upstream[sentence] *
                           lattice.transition_gradient(row, element / K % K, element % K);
    }
}

// Viterbi:  best[t][j] = emit[t][j] + max_i (best[t-1][i] + transition[i][j]), then back from the
// end.
// A warp owns a sentence; a lane owns every 32nd tag. Ties go to the lowest i, as on the CPU.
// The rows of best are in global memory, with a warp barrier between the writing of one and its
// reading.
KERNEL(viterbi, 32, CrfArgs) {
    if (blockIdx.x >= resolve(a.count)) return;
    int K = a.tags;
    int first = a.offsets[blockIdx.x];
    int end = a.offsets[blockIdx.x + 1];
    int lane = threadIdx.x;
    Lattice lattice{a, K};
    for (int row = first; row < end; row++) {
        float* best = a.alpha + row * K;
        float highest = MINUS_INFINITY;
        for (int tag = lane; tag < K; tag += 32) {
            float score = row == first ? lattice.fixed_transition(K, tag) : MINUS_INFINITY;
#pragma unroll 4
            for (int from = 0; row > first && from < K; from++) {
                score = fmaxf(score, best[from - K] + lattice.transition(row, from, tag));
            }
            best[tag] = score + lattice.emission(row, tag, a.allowed);
            highest = fmaxf(highest, best[tag]);
        }
        highest = warp_reduce(highest, Max());
        for (int tag = lane; tag < K; tag += 32) best[tag] -= highest;
        __syncwarp();
    }
    int next = K;
    for (int row = end - 1; row >= first; row--) {
        float highest = MINUS_INFINITY;
        int chosen = 0;
        for (int tag = lane; tag < K; tag += 32) {
            float score =
                a.alpha[row * K + tag] + (next == K ? lattice.fixed_transition(tag, K)
                                                    : lattice.transition(row + 1, tag, next));
            if (score > highest) {
                highest = score;
                chosen = tag;
            }
        }
        bool is_best = highest == warp_reduce(highest, Max());
        next = int(-warp_reduce(is_best ? -float(chosen) : MINUS_INFINITY, Max()));
        if (lane == 0) a.out[row] = float(next);
    }
}

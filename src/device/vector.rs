//! Arithmetic on vector registers, for code that runs under `dispatch!`.

use fearless_simd::{Simd, prelude::*};

/// The most floats in a vector.
const WIDEST: usize = 16;

/// The vector at `at`, with zeros past the end of `floats`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, floats: &[f32], at: usize) -> S::f32s {
    match floats.get(at..at + S::f32s::LEN) {
        Some(whole) => S::f32s::from_slice(simd, whole),
        None => {
            std::hint::cold_path();
            let mut padded = [0.0; WIDEST];
            copy_short(&mut padded, floats.get(at..).unwrap_or_default());
            S::f32s::from_slice(simd, &padded[..S::f32s::LEN])
        }
    }
}

/// Stores as much of `vector` at `at` as fits in `floats`.
#[inline(always)]
pub fn store<S: Simd>(vector: S::f32s, floats: &mut [f32], at: usize) {
    match floats.get_mut(at..at + S::f32s::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => {
            std::hint::cold_path();
            let mut padded = [0.0; WIDEST];
            vector.store_slice(&mut padded[..S::f32s::LEN]);
            copy_short(&mut floats[at..], &padded);
        }
    }
}

/// Copies as many floats as the shorter has, which is under 16, without calling `memcpy`, around
/// which every vector register would be saved.
#[inline(always)]
fn copy_short(to: &mut [f32], from: &[f32]) {
    let length = to.len().min(from.len());
    macro_rules! pieces {
        ($($piece:literal)*) => {$(
            let at = length & !(2 * $piece - 1);
            if length & $piece != 0
                && let Some(to) = to[at..].first_chunk_mut::<$piece>()
                && let Some(from) = from[at..].first_chunk()
            {
                *to = *from;
            }
        )*};
    }
    pieces!(8 4 2 1);
}

/// Starts fetching memory that will be needed shortly.
#[inline(always)]
pub fn prefetch<T>(items: &[T]) {
    for _line in 0..size_of_val(items).div_ceil(64) {
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().cast::<i8>().wrapping_add(64 * _line));
        }
    }
}

/// Where each vector of a row of `length` floats starts.
#[inline(always)]
pub fn starts<S: Simd>(length: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(S::f32s::LEN)).map(|vector| vector * S::f32s::LEN)
}

/// `e^x = 2^n e^r` with `|r| <= ln(2) / 2`, and a Taylor series for `e^r`. The relative error is
/// under 3e-7.
/// The argument is held within ±60, so that neither the result nor its usual products are
/// subnormal, which is slow.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5 × 2^23 rounds to a whole number, which is then in the low bits; 127 is the
    // exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let x = x.max(-60.0).min(60.0);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    // Terms are paired, which halves the chain of dependent operations.
    let square = r * r;
    let high = square.mul_add(
        S::f32s::splat(simd, 1.0 / 720.0),
        r.mul_add(1.0 / 120.0, 1.0 / 24.0),
    );
    let series = high
        .mul_add(square, r.mul_add(1.0 / 6.0, 0.5))
        .mul_add(square, r + 1.0);
    series * (rounded.bitcast::<S::u32s>() << 23).bitcast::<S::f32s>()
}

#[inline(always)]
pub fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    S::f32s::splat(simd, 1.0) / (exp(simd, -x) + 1.0)
}

#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    sigmoid(simd, x + x).mul_add(2.0, -1.0)
}

/// `sum += term`
#[inline(always)]
pub fn add(sum: &mut [f32], term: &[f32]) {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum += term;
    }
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let mut sum = S::f32s::splat(simd, 0.0);
    for at in starts::<S>(left.len()) {
        sum = load(simd, left, at).mul_add(load(simd, right, at), sum);
    }
    sum.reduce_sum()
}

/// Replaces `scores` by `softmax(scale × scores)`, and returns the logarithm of its denominator.
#[inline(always)]
pub fn softmax<S: Simd>(simd: S, scores: &mut [f32], scale: f32) -> f32 {
    let lane = S::f32s::from_fn(simd, |lane| lane as f32);
    let length = scores.len();
    let mut highest = S::f32s::splat(simd, f32::NEG_INFINITY);
    for at in starts::<S>(length) {
        highest = lane
            .simd_lt((length - at) as f32)
            .select(highest.max(load(simd, scores, at)), highest);
    }
    let shift = highest.reduce_max() * scale;
    let mut sum = S::f32s::splat(simd, 0.0);
    for at in starts::<S>(length) {
        let weights = exp(simd, load(simd, scores, at).mul_add(scale, -shift));
        sum = lane
            .simd_lt((length - at) as f32)
            .select(sum + weights, sum);
        store::<S>(weights, scores, at);
    }
    let sum = sum.reduce_sum();
    for at in starts::<S>(length) {
        store::<S>(load(simd, scores, at) * sum.recip(), scores, at);
    }
    shift + sum.ln()
}

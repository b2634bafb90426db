//! Measuring the most arithmetic and the most memory traffic that a device can do.

use std::hint::black_box;
use std::time::{Duration, Instant};

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::args::{BLOCK, PEAK_CHAINS, PeakArgs};
use super::{
    Batch, Descriptor, Device, Gpu, Grid, Kernel, Launcher, Layout, Precision, Result, Rows, Tensor,
};

/// A measurement is lengthened until it takes this long.
const LONG_ENOUGH: Duration = Duration::from_millis(30);
/// Floats that are copied: more than most caches hold.
const COPIED: usize = 32 << 20;

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Peak {
    pub flops_per_s: f64,
    pub bytes_per_s: f64,
}

/// The most units a second, where `work(rounds)` does some and returns how many.
fn rate(mut work: impl FnMut(usize) -> Result<usize>) -> Result<f64> {
    let mut rounds = 1;
    let mut best = 0.0;
    let mut long_runs = 0;
    while long_runs < 3 {
        let start = Instant::now();
        best = f64::max(best, work(rounds)? as f64 / start.elapsed().as_secs_f64());
        if start.elapsed() < LONG_ENOUGH {
            rounds *= 2
        } else {
            long_runs += 1
        }
    }
    Ok(best)
}

#[simd]
fn multiply_add<S: Simd>(simd: S, rounds: usize) {
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut sums = black_box([S::f32s::splat(simd, 1.0); PEAK_CHAINS]);
    for _ in 0..rounds {
        macro_rules! chains {
            ($($chain:literal)*) => { sums = [$(sums[$chain].mul_add(factor, factor)),*] };
        }
        chains!(0 1 2 3 4 5 6 7 8 9 10 11);
    }
    black_box(sums);
}

fn multiply_add_on(gpu: &Gpu, out: &Tensor, rounds: usize) -> Result<usize> {
    let batch = Batch::default();
    let precision = gpu.variants().precision;
    let descriptor = Descriptor::new(gpu, &Layout::default(), &batch, false)?;
    let arguments = PeakArgs {
        out: out.address(),
        rounds: rounds as i32,
        factor: 0.5,
    };
    let launcher = Launcher::new(&descriptor, &batch, None)?;
    let kernel = Kernel::named(&format!("peak_{}", precision.name()));
    // SAFETY: `out` has a float for each thread, since its length is a whole number of blocks.
    unsafe { launcher.launch(kernel, Grid::over(out.columns()), arguments) }?;
    gpu.synchronize()?;
    let of_each_thread = match precision {
        Precision::F32 => 1,
        Precision::Tf32 => 16 * 8 * 8 / 32,
        Precision::Bf16 => 16 * 8 * 16 / 32,
    };
    Ok(2 * rounds * PEAK_CHAINS * out.columns() * of_each_thread)
}

impl Device {
    pub fn peak(&self) -> Result<Peak> {
        let floats = |count| Tensor::zeros(self, Rows::Fixed(1), count);
        let from = floats(COPIED)?;
        let to = floats(COPIED)?;
        let batch = Batch::default();
        let (flops_per_s, copied_per_s) = match self {
            Device::Reference => (f64::NAN, f64::NAN),
            Device::Cpu(cpu) => {
                from.write(&batch).fill(1.0);
                let from: &[f32] = &from.read(&batch);
                let multiply = |rounds| {
                    cpu.each(
                        0..cpu.threads(),
                        |_| dispatch!(cpu.level(), simd => multiply_add(simd, rounds)),
                    );
                    Ok(2 * rounds * PEAK_CHAINS * cpu.lanes() * cpu.threads())
                };
                let copy = |rounds| {
                    (0..rounds).for_each(|_| {
                        cpu.each_block(&mut to.write(&batch), 1, |first, to| {
                            to.copy_from_slice(&from[first..][..to.len()])
                        })
                    });
                    Ok(rounds * COPIED)
                };
                (rate(multiply)?, rate(copy)?)
            }
            Device::Gpu(gpu) => {
                let out = floats(8 * BLOCK * gpu.card().multiprocessors)?;
                let copy = |rounds| {
                    (0..rounds)
                        .try_for_each(|_| to.paste(0, &from, &batch))
                        .and_then(|()| gpu.synchronize())
                        .map(|()| rounds * COPIED)
                };
                (
                    rate(|rounds| multiply_add_on(gpu, &out, rounds))?,
                    rate(copy)?,
                )
            }
        };
        Ok(Peak {
            flops_per_s,
            bytes_per_s: 2.0 * size_of::<f32>() as f64 * copied_per_s,
        })
    }
}

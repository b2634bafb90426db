//! L-BFGS with L1 and L2 penalties (OWL-QN: Andrew and Gao 2007), for the feature CRF. An epoch is
//! one iteration.
//!
//! It minimises `loss + l1 ‖x‖₁ + l2 ‖x‖²`. Each step stays within one orthant, where the L1 term
//! is smooth.

use fearless_simd::dispatch;

use super::frozen::Frozen;
use super::likelihood::Likelihood;
use super::{Error, Learner, Progress, Result};
use crate::device::{Batch, Cpu, Device, Rows, Tensor, vector};
use crate::model::{Example, Model};

/// Past steps from which the curvature is estimated.
const MEMORY: usize = 6;
/// A step must gain this share of what its derivative promises.
const SUFFICIENT_GAIN: f64 = 1e-4;
const MOST_HALVINGS: usize = 20;

struct Point {
    parameters: Vec<f32>,
    /// Of the smooth part: the loss and the L2 term.
    gradient: Vec<f32>,
    value: f64,
}

pub struct Lbfgs {
    model: Model,
    cpu: Cpu,
    likelihood: Likelihood,
    /// Evaluated at the first step, so that it follows from a checkpoint's weights.
    point: Option<Point>,
    /// `[MEMORY, parameters]` each, in a ring: the change of the parameters, and of the gradient.
    /// Unused rows are zero.
    history: [Tensor; 2],
}

impl Lbfgs {
    pub fn new(model: &Model, examples: &[Example], frozen: Option<&Frozen>) -> Result<Lbfgs> {
        let Device::Cpu(cpu) = model.device() else {
            return Err(Error::NeedsCpu);
        };
        let mut likelihood = Likelihood::new(model, cpu, examples);
        frozen.inspect(|frozen| likelihood.freeze(frozen));
        let ring = || {
            Tensor::zeros(
                model.device(),
                Rows::Fixed(MEMORY),
                likelihood.parameters().len(),
            )
        };
        Ok(Lbfgs {
            model: model.clone(),
            cpu: cpu.clone(),
            history: [ring()?, ring()?],
            likelihood,
            point: None,
        })
    }

    fn dot(&self, left: &[f32], right: &[f32]) -> f64 {
        let pieces = left.chunks(4096).zip(right.chunks(4096));
        pieces
            .map(|(left, right)| {
                f64::from(dispatch!(self.cpu.level(), simd => {
                    vector::dot(simd, left, right)
                }))
            })
            .sum()
    }

    fn add_scaled(&self, sum: &mut [f32], factor: f64, term: &[f32]) {
        let factor = factor as f32;
        dispatch!(self.cpu.level(), _ => {
            sum.iter_mut()
                .zip(term)
                .for_each(|(sum, term)| *sum += factor * term)
        });
    }

    fn evaluate(&mut self, mut parameters: Vec<f32>) -> Point {
        self.likelihood.round(&mut parameters);
        let training = &self.model.settings().training;
        let mut gradient = vec![0.0; parameters.len()];
        let loss = self.likelihood.evaluate(&parameters, &mut gradient);
        self.add_scaled(&mut gradient, 2.0 * training.l2, &parameters);
        let absolute: f64 = parameters.iter().map(|&x| f64::from(x.abs())).sum();
        Point {
            value: loss + training.l1 * absolute + training.l2 * self.dot(&parameters, &parameters),
            parameters,
            gradient,
        }
    }

    /// The two-loop recursion: the inverse of the estimated Hessian times `descent`. `next` is the
    /// oldest row.
    fn direction(&self, descent: &[f32], next: usize) -> Vec<f32> {
        let [steps, changes] = self
            .history
            .each_ref()
            .map(|ring| ring.read(&Batch::default()));
        let row = |age| (next + MEMORY - age) % MEMORY * descent.len();
        let pairs = (1..=MEMORY).map(|age| {
            (
                &steps[row(age)..][..descent.len()],
                &changes[row(age)..][..descent.len()],
            )
        });
        let pairs: Vec<_> = pairs
            .map(|(s, y)| (s, y, self.dot(s, y)))
            .filter(|&(_, _, curvature)| curvature > 0.0)
            .collect();
        let mut direction = descent.to_vec();
        let mut shares = Vec::new();
        for &(s, y, curvature) in &pairs {
            shares.push(self.dot(s, &direction) / curvature);
            self.add_scaled(&mut direction, -shares[shares.len() - 1], y);
        }
        let scale = pairs.first().map_or_else(
            || self.dot(descent, descent).sqrt().max(1.0).recip(),
            |&(_, y, curvature)| curvature / self.dot(y, y),
        );
        direction.iter_mut().for_each(|part| *part *= scale as f32);
        for (&(s, y, curvature), share) in pairs.iter().zip(shares).rev() {
            let correction = share - self.dot(y, &direction) / curvature;
            self.add_scaled(&mut direction, correction, s);
        }
        direction
    }

    /// The next point, unless no step gains anything.
    fn search(&mut self, from: &Point, next: usize) -> Option<Point> {
        let l1 = self.model.settings().training.l1 as f32;
        // The steepest descent. At zero, L1 holds a parameter there unless the gradient outweighs
        // it.
        let steepest = |(&x, &derivative): (&f32, &f32)| {
            if x == 0.0 {
                derivative.clamp(-l1, l1) - derivative
            } else {
                -derivative - l1.copysign(x)
            }
        };
        let descent: Vec<f32> = from
            .parameters
            .iter()
            .zip(&from.gradient)
            .map(steepest)
            .collect();
        let mut direction = self.direction(&descent, next);
        if l1 > 0.0 {
            direction
                .iter_mut()
                .zip(&descent)
                .for_each(|(part, descent)| {
                    *part = if *part * descent > 0.0 { *part } else { 0.0 }
                });
        }
        (0..MOST_HALVINGS).find_map(|halvings| {
            let length = 0.5f32.powi(halvings as i32);
            let moved = |(&x, &part): (&f32, &f32)| {
                if l1 > 0.0 && (x + length * part) * x < 0.0 {
                    0.0
                } else {
                    x + length * part
                }
            };
            let point = self.evaluate(from.parameters.iter().zip(&direction).map(moved).collect());
            let step: Vec<f32> = point
                .parameters
                .iter()
                .zip(&from.parameters)
                .map(|(new, old)| new - old)
                .collect();
            (point.value <= from.value - SUFFICIENT_GAIN * self.dot(&step, &descent))
                .then_some(point)
        })
    }
}

impl Learner for Lbfgs {
    fn begin(&mut self, _epoch: usize) -> usize {
        1
    }

    fn step(&mut self, progress: &mut Progress) -> Result<()> {
        let from = self
            .point
            .take()
            .unwrap_or_else(|| self.evaluate(self.likelihood.parameters()));
        let next = progress.steps as usize % MEMORY;
        let Some(to) = self.search(&from, next) else {
            // The estimate has misled, or this is the minimum. The next iteration starts without
            // one.
            self.history
                .iter()
                .for_each(|ring| ring.write(&Batch::default()).fill(0.0));
            self.point = Some(from);
            return Ok(());
        };
        for (ring, (new, old)) in self.history.iter().zip([
            (&to.parameters, &from.parameters),
            (&to.gradient, &from.gradient),
        ]) {
            let mut ring = ring.write(&Batch::default());
            ring[next * new.len()..]
                .iter_mut()
                .zip(new.iter().zip(old))
                .for_each(|(change, (new, old))| *change = new - old);
        }
        self.likelihood.store(&to.parameters);
        self.point = Some(to);
        Ok(())
    }

    fn finish(&mut self) -> Result<f64> {
        Ok(self.point.as_ref().map_or(f64::NAN, |point| point.value))
    }

    fn candidate(&self) -> &Model {
        &self.model
    }

    fn state(&self) -> Vec<Tensor> {
        self.history.to_vec()
    }
}

//! What the tape makes of its graph: which passes it takes, and which tensors share memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nishan::device::{Batch, Cpu, Device, Launcher, Result, Rows, Tensor};
use nishan::ops;
use nishan::tape::{Mode, OnCpu, OnGpu, OnReference, Var};

use super::{Case, check};
use crate::devices::cpu;

const WIDTH: usize = 8;

/// Layers with residuals, as in a deep encoder.
fn stack(case: &mut Case, rows: usize, layers: usize) -> Var {
    let rows = case.rows(rows);
    let mut states = case.input(rows, WIDTH);
    for _ in 0..layers {
        let weight = case.table(Rows::Fixed(WIDTH), WIDTH, 0.2, None);
        let squashed = ops::tanh(&mut case.tape, &states).unwrap();
        states = ops::linear(&mut case.tape, &squashed, &weight, None, Some(&states)).unwrap();
    }
    states
}

/// In tensors of the size of the states.
fn memory(mode: Mode, layers: usize) -> usize {
    let mut case = Case::new(&cpu(1), mode);
    let output = stack(&mut case, 80, layers);
    case.finish(&output);
    case.run();
    let capacity = 90;
    case.tape.shared_floats() / (capacity * WIDTH)
}

#[test]
fn tagging_takes_the_same_memory_at_any_depth() {
    assert_eq!([memory(Mode::Infer, 3), memory(Mode::Infer, 12)], [4, 4]);
}

#[test]
fn training_keeps_each_result_but_not_its_gradient() {
    assert_eq!(memory(Mode::Train, 12) - memory(Mode::Train, 6), 2 * 6);
}

#[test]
fn shared_memory_changes_no_result() {
    check(|case| stack(case, 21, 6));
}

#[test]
#[should_panic(expected = "must be kept")]
fn a_result_that_was_not_kept_cannot_be_misread() {
    let mut case = Case::new(&cpu(1), Mode::Infer);
    let first = stack(&mut case, 5, 1);
    (0..4).fold(first.clone(), |states, _| {
        ops::tanh(&mut case.tape, &states).unwrap()
    });
    case.run();
    case.download(&first.value);
}

/// Counts its backward passes.
struct Probe(Arc<AtomicUsize>);

impl OnReference for Probe {
    fn forward(&mut self, _: &Batch) {}

    fn backward(&mut self, _: &Batch) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl OnCpu for Probe {
    fn forward(&mut self, _: &Cpu, _: &Batch) {}
}

impl OnGpu for Probe {
    fn forward(&mut self, _: &Launcher) -> Result<()> {
        Ok(())
    }
}

#[test]
fn nothing_runs_backwards_below_frozen_weights() {
    for (is_frozen, expected) in [(false, 2), (true, 0)] {
        let mut case = Case::new(&Device::Reference, Mode::Train);
        let lower = Tensor::zeros(&Device::Reference, Rows::Fixed(3), WIDTH).unwrap();
        if is_frozen {
            case.tape.freeze(&lower);
        }
        let lower = case.tape.parameter(&lower, None).unwrap();
        let passes = Arc::new(AtomicUsize::new(0));
        let mut node = case.tape.node([&lower]);
        let states = node.output(lower.rows(), WIDTH).unwrap();
        node.record(Probe(passes.clone()));
        let upper = case.weight(WIDTH, 2);
        let output = ops::linear(&mut case.tape, &states, &upper, None, None).unwrap();
        case.finish(&output);
        case.run();
        assert_eq!(passes.load(Ordering::Relaxed), expected);
        assert_eq!(states.gradient.is_none(), is_frozen);
    }
}

#[test]
fn a_highway_learns_over_a_frozen_input() {
    check(|case| {
        let floats = case.floats(5 * WIDTH, 1.0);
        let input = Var::constant(Tensor::from_floats(case.tape.device(), WIDTH, &floats).unwrap());
        let gates = case.input(Rows::Fixed(5), 2 * WIDTH);
        ops::highway(&mut case.tape, &input, &gates).unwrap()
    });
}

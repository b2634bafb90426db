//! Every op against finite differences on the reference, and on every device against the reference.

mod crf;
mod layer_norm;
mod layers;
mod linear;
mod tape;
mod update;

use nishan::device::{Batch, Device, Index, Rows, Segments, Tensor};
use nishan::ops;
use nishan::tape::{Mode, Tape, Var};

use crate::devices::{assert_close, on_every_device};

/// A tape under construction, with seeded random inputs that are the same on every device.
pub struct Case {
    pub tape: Tape,
    pub batch: Batch,
    pub random: fastrand::Rng,
    inputs: Vec<(Var, Vec<f32>)>,
}

impl Case {
    pub fn new(device: &Device, mode: Mode) -> Case {
        Case {
            tape: Tape::new(device, mode),
            batch: Batch::default(),
            random: fastrand::Rng::with_seed(7),
            inputs: Vec::new(),
        }
    }

    pub fn floats(&mut self, count: usize, scale: f32) -> Vec<f32> {
        (0..count)
            .map(|_| scale * (2.0 * self.random.f32() - 1.0))
            .collect()
    }

    pub fn rows(&mut self, count: usize) -> Rows {
        let rows = self.tape.layout.axis();
        self.batch.set_size(rows, count);
        rows
    }

    pub fn segments(&mut self, lengths: &[usize]) -> Segments {
        let count = self.tape.layout.axis();
        let rows = self.tape.layout.axis();
        let segments = self.tape.layout.segments(count, rows);
        self.batch.set_segments(segments, lengths.iter().copied());
        segments
    }

    pub fn index(&mut self, rows: Rows, below: u32) -> Index {
        let index = self.tape.index(rows);
        self.batch.set_index(
            index,
            (0..self.batch.size(rows)).map(|_| self.random.u32(..below)),
        );
        index
    }

    /// An input within ±`scale`. With an index, it is a table whose gradient has only the rows that
    /// are read.
    pub fn table(&mut self, rows: Rows, columns: usize, scale: f32, index: Option<Index>) -> Var {
        let tensor = self.tape.tensor(rows, columns).unwrap();
        let var = self.tape.parameter(&tensor, index).unwrap();
        let floats = self.floats(self.batch.size(rows) * columns, scale);
        self.inputs.push((var.clone(), floats));
        var
    }

    pub fn input(&mut self, rows: Rows, columns: usize) -> Var {
        self.table(rows, columns, 1.0, None)
    }

    pub fn weight(&mut self, rows: usize, columns: usize) -> Var {
        self.table(Rows::Fixed(rows), columns, 2.0 / (rows as f32).sqrt(), None)
    }

    /// Ends the tape with a random upstream gradient for `output`, and returns the sum that it
    /// weighs.
    pub fn finish(&mut self, output: &Var) -> Tensor {
        let weights = self.tape.layout.field(output.rows(), output.columns());
        let floats = self.floats(self.batch.size(output.rows()) * output.columns(), 1.0);
        self.batch.set_floats(weights, floats);
        let sum = self.tape.tensor(Rows::Fixed(1), 1).unwrap();
        self.tape.keep(output);
        ops::total(&mut self.tape, output, weights, &sum);
        sum
    }

    /// Runs twice, so that anything left over from one step spoils the next.
    pub fn run(&mut self) {
        self.tape.reserve(&self.batch).unwrap();
        self.inputs
            .iter()
            .for_each(|(var, floats)| var.value.upload(floats).unwrap());
        (0..2).for_each(|_| self.tape.run(&self.batch).unwrap());
    }

    pub fn download(&self, tensor: &Tensor) -> Vec<f32> {
        tensor.download(&self.batch).unwrap()
    }
}

/// On the reference, compares each trainable tensor's gradient with central differences along
/// random directions.
pub fn check_gradients(tape: &mut Tape, batch: &Batch, sum: &Tensor) {
    const STEP: f64 = 1e-6;
    let mut random = fastrand::Rng::with_seed(3);
    tape.run(batch).unwrap();
    let gradients: Vec<_> = tape
        .trainable()
        .iter()
        .map(|var| (var.clone(), var.upstream().get(batch)))
        .collect();
    assert!(!gradients.is_empty());
    for (number, (var, gradient)) in gradients.into_iter().enumerate() {
        let values = var.value.get(batch);
        let direction = values.mapv(|_| random.f64() - 0.5);
        let mut sum_at = |step: f64| {
            var.value.set((&values + &direction * step).view());
            sum.upload(&[0.0]).unwrap();
            tape.run(batch).unwrap();
            sum.get(batch)[[0, 0]]
        };
        let numeric = (sum_at(STEP) - sum_at(-STEP)) / (2.0 * STEP);
        var.value.set(values.view());
        let row = |row| {
            var.touched()
                .map_or(row, |touched| batch.get(touched.ids)[row] as usize)
        };
        let analytic: f64 = gradient
            .indexed_iter()
            .map(|((i, j), gradient)| gradient * direction[[row(i), j]])
            .sum();
        assert!(
            (numeric - analytic).abs() <= 1e-5 * (1.0 + analytic.abs()),
            "input {number}: {analytic} against {numeric}"
        );
    }
}

/// The whole check of an op. `build` records it on random inputs.
pub fn check(build: impl Fn(&mut Case) -> Var) {
    let results = |device: &Device, mode| {
        let mut case = Case::new(device, mode);
        let output = build(&mut case);
        let sum = case.finish(&output);
        case.run();
        let gradients = case.tape.trainable().iter().map(Var::upstream);
        let results: Vec<_> = [&output.value]
            .into_iter()
            .chain(gradients)
            .map(|tensor| case.download(tensor))
            .collect();
        (results, case, sum)
    };
    let (expected, mut case, sum) = results(&Device::Reference, Mode::Train);
    check_gradients(&mut case.tape, &case.batch, &sum);
    on_every_device(|device| {
        for mode in [Mode::Train, Mode::Infer] {
            for (number, (actual, expected)) in
                results(device, mode).0.iter().zip(&expected).enumerate()
            {
                assert_close(
                    actual,
                    expected,
                    5e-5,
                    &format!("{}: result {number}", device.name()),
                );
            }
        }
    });
}

use std::collections::BTreeMap;

use nishan::device::{Device, Gpu, Precision, Tensor, Variants};
use nishan::ops;
use nishan::tape::{Mode, Var};

use super::{Case, check};
use crate::devices::{assert_close, gpu};

#[test]
fn linear() {
    // The larger shapes reach the CPU's blocking of the depth.
    for (rows, inputs, outputs) in [
        (1, 1, 1),
        (7, 19, 5),
        (33, 64, 68),
        (5, 1100, 70),
        (1100, 3, 150),
        (700, 5, 900),
    ] {
        check(|case| {
            let rows = case.rows(rows);
            let input = case.input(rows, inputs);
            let weight = case.weight(inputs, outputs);
            let bias = case.weight(1, outputs);
            ops::linear(&mut case.tape, &input, &weight, Some(&bias), None).unwrap()
        });
    }
}

#[test]
fn linear_with_wide_gradients() {
    for (rows, inputs, outputs) in [(700, 900, 3), (3, 400, 400), (2, 770, 900)] {
        check(|case| {
            let rows = case.rows(rows);
            let input = case.input(rows, inputs);
            let weight = case.weight(inputs, outputs);
            ops::linear(&mut case.tape, &input, &weight, None, None).unwrap()
        });
    }
}

#[test]
fn a_bias_learns_beside_a_frozen_weight() {
    check(|case| {
        let rows = case.rows(37);
        let floats = case.floats(9 * 21, 1.0);
        let weight = Var::constant(Tensor::from_floats(case.tape.device(), 21, &floats).unwrap());
        let input = case.input(rows, 9);
        let bias = case.weight(1, 21);
        ops::linear(&mut case.tape, &input, &weight, Some(&bias), None).unwrap()
    });
}

#[test]
fn gradients_of_reused_variables_add_up() {
    check(|case| {
        let rows = case.rows(9);
        let input = case.input(rows, 12);
        let weight = case.weight(12, 12);
        let bias = case.weight(1, 12);
        let squared = ops::linear(&mut case.tape, &weight, &weight, Some(&bias), None).unwrap();
        let first =
            ops::linear(&mut case.tape, &input, &squared, Some(&bias), Some(&input)).unwrap();
        ops::linear(&mut case.tape, &first, &weight, Some(&bias), Some(&first)).unwrap()
    });
}

/// A layer's output and gradients, on operands that are whole in bfloat16; and the choices of
/// kernels.
fn exact_layer(
    device: &Device,
    inputs: usize,
    outputs: usize,
) -> ([Vec<f32>; 4], Vec<(String, usize)>) {
    let mut case = Case::new(device, Mode::Train);
    let rows = case.rows(131);
    let input = case.input(rows, inputs);
    let weight = case.weight(inputs, outputs);
    let bias = case.weight(1, outputs);
    let output = ops::linear(&mut case.tape, &input, &weight, Some(&bias), None).unwrap();
    case.tape.expect_usually(&case.batch);
    case.tape.reserve(&case.batch).unwrap();
    for tensor in [&input.value, &weight.value, &bias.value, output.upstream()] {
        let floats = case.floats(case.batch.size(tensor.rows()) * tensor.columns(), 1.0);
        let rounded: Vec<f32> = floats
            .into_iter()
            .map(|float| half::bf16::from_f32(float).to_f32())
            .collect();
        tensor.upload(&rounded).unwrap();
    }
    (0..2).for_each(|_| case.tape.run(&case.batch).unwrap());
    let results = [
        &output.value,
        input.upstream(),
        weight.upstream(),
        bias.upstream(),
    ];
    let choices = case
        .tape
        .sites()
        .iter()
        .map(|site| (site.name.clone(), site.taken));
    (
        results.map(|tensor| case.download(tensor)),
        choices.collect(),
    )
}

/// Such operands lose nothing on tensor cores, so each kernel must match the reference closely.
fn check_tiles(
    gpu: &Gpu,
    [inputs, outputs]: [usize; 2],
    precisions: &[Precision],
    tiles: &[usize],
) {
    let expected = exact_layer(&Device::Reference, inputs, outputs).0;
    let forms = [
        format!("nn rows x {inputs} x {outputs}"),
        format!("nt rows x {outputs} x {inputs}"),
        format!("tn {inputs} x rows x {outputs}"),
    ];
    for (&precision, &tile) in precisions
        .iter()
        .flat_map(|one| tiles.iter().map(move |tile| (one, tile)))
    {
        for blocks_each in [0, 4] {
            let mut variants = Variants {
                precision,
                ..Variants::default()
            };
            let mut choose = |site: String, option| variants.choose(&site, option);
            for form in &forms {
                let site = format!("gemm {form}");
                choose(format!("split {site}"), blocks_each);
                choose(site, tile);
            }
            let device = Device::Gpu(gpu.with_variants(variants.clone()).unwrap());
            let (actual, choices) = exact_layer(&device, inputs, outputs);
            assert_eq!(BTreeMap::from_iter(choices), variants.chosen);
            for (actual, expected) in actual.iter().zip(&expected) {
                assert_close(actual, expected, 1e-5, &format!("{variants:?}"));
            }
        }
    }
}

#[test]
fn every_tile_in_every_precision_whole_and_split() {
    let device = gpu();
    let Device::Gpu(gpu) = &*device else {
        unreachable!()
    };
    let precisions = if gpu.card().has_tensor_cores() {
        &Precision::ALL[..]
    } else {
        &[Precision::F32]
    };
    // Only the second shape's rows can be read four floats at a time.
    for shape in [[70, 133], [36, 132]] {
        check_tiles(gpu, shape, precisions, &[32, 64, 128]);
    }
}

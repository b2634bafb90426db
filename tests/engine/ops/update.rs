use nishan::device::{Device, Rows, Tensor};
use nishan::ops::{self, Group, Part, Rule};
use nishan::tape::{Mode, Var};

use super::Case;
use crate::devices::{assert_close, on_every_device};

/// The parameters after two steps, and the sum of the gradient's norms. There are more than one
/// launch holds.
fn trained(device: &Device, rule: Rule, clip: f64) -> Vec<Vec<f32>> {
    let mut case = Case::new(device, Mode::Train);
    let rows = case.rows(200);
    let index = case.index(rows, 300);
    let table = case.table(Rows::Fixed(300), 301, 1.0, Some(index));
    let weight = case.weight(301, 3);
    let embedded = ops::join(&mut case.tape, vec![Part::lookup(&table, index)], None).unwrap();
    let output = ops::linear(&mut case.tape, &embedded, &weight, None, None).unwrap();
    case.finish(&output);
    for columns in (1..50).chain([40_000]) {
        let extra = case.weight(1, columns);
        case.finish(&extra);
    }
    let group_of = |tensor: &Tensor| match tensor.columns() % 2 {
        0 => Group::default(),
        _ => Group {
            rate_factor: 3.0,
            weight_decay: 0.5,
        },
    };
    let optimizer = ops::optimize(&mut case.tape, rule, clip, group_of).unwrap();
    optimizer.set_rate(&mut case.batch, 0.01, 2);
    case.run();
    case.tape
        .trainable()
        .iter()
        .map(|var| &var.value)
        .chain([&optimizer.norms])
        .map(|tensor| case.download(tensor))
        .collect()
}

#[test]
fn optimisers_agree_on_every_device() {
    for (rule, clip) in [
        (Rule::Adam, 0.82),
        (Rule::Sgd { momentum: 0.9 }, 50.0),
        (Rule::Sgd { momentum: 0.0 }, f64::INFINITY),
    ] {
        let expected = trained(&Device::Reference, rule, clip);
        on_every_device(|device| {
            for (actual, expected) in trained(device, rule, clip).iter().zip(&expected) {
                assert_close(
                    actual,
                    expected,
                    5e-5,
                    &format!("{rule:?} on {}", device.name()),
                );
            }
        });
    }
}

/// `[1, 2]` after `steps` steps at rate 0.1 with a constant gradient, and the sum of norms.
fn stepped(
    device: &Device,
    rule: Rule,
    clip: f64,
    gradient: [f32; 2],
    steps: u64,
) -> (Vec<f32>, f32) {
    stepped_in(Group::default(), device, rule, clip, gradient, steps)
}

fn stepped_in(
    group: Group,
    device: &Device,
    rule: Rule,
    clip: f64,
    gradient: [f32; 2],
    steps: u64,
) -> (Vec<f32>, f32) {
    let mut case = Case::new(device, Mode::Train);
    let var: Var = case
        .tape
        .parameter(&Tensor::from_floats(device, 2, &[1.0, 2.0]).unwrap(), None)
        .unwrap();
    let weights = case.tape.layout.field(Rows::Fixed(1), 2);
    let sum = case.tape.tensor(Rows::Fixed(1), 1).unwrap();
    case.batch.set_floats(weights, gradient);
    ops::total(&mut case.tape, &var, weights, &sum);
    let optimizer = ops::optimize(&mut case.tape, rule, clip, |_| group).unwrap();
    for step in 1..=steps {
        optimizer.set_rate(&mut case.batch, 0.1, step);
        case.tape.run(&case.batch).unwrap();
    }
    (
        case.download(&var.value),
        case.download(&optimizer.norms)[0],
    )
}

#[test]
fn steps_match_their_closed_forms() {
    on_every_device(|device| {
        // Under a constant gradient, Adam moves by its rate at each step.
        assert_close(
            &stepped(device, Rule::Adam, 100.0, [3.0, -4.0], 3).0,
            &[0.7, 2.3],
            1e-5,
            "Adam",
        );
        // At a rate of 0.2, AdamW keeps 1 - 0.2 × 0.5 of each weight before it moves it.
        let group = Group {
            rate_factor: 2.0,
            weight_decay: 0.5,
        };
        assert_close(
            &stepped_in(group, device, Rule::Adam, 100.0, [3.0, -4.0], 1).0,
            &[0.7, 2.0],
            1e-5,
            "AdamW",
        );
        // The gradient is clipped to [0.6, -0.8], and is then applied 1 + 1.5 times.
        let (values, norms) = stepped(device, Rule::Sgd { momentum: 0.5 }, 1.0, [3.0, -4.0], 2);
        assert_close(&values, &[0.85, 2.2], 1e-5, "SGD");
        assert_close(&[norms], &[10.0], 1e-5, "norms");
    });
}

#[test]
fn a_gradient_that_is_not_finite_changes_nothing_and_is_noticed() {
    on_every_device(|device| {
        let (values, norms) = stepped(device, Rule::Adam, 1.0, [f32::NAN, 1.0], 1);
        assert_eq!(values, [1.0, 2.0]);
        assert!(norms.is_nan());
    });
}

#[test]
fn an_average_takes_its_share_of_each_tensor() {
    let averaged = |device: &Device| {
        let mut case = Case::new(device, Mode::Train);
        // There are more than one launch holds.
        let filled = |columns: usize, value: f32| {
            Tensor::from_floats(device, columns, &vec![value; columns]).unwrap()
        };
        let pairs: Vec<_> = (1..50)
            .chain([40_000])
            .map(|columns| (filled(columns, 8.0), filled(columns, 4.0)))
            .collect();
        let average = ops::average(&mut case.tape, pairs.clone());
        for share in [0.25, 0.0, 0.5] {
            average.set_share(&mut case.batch, share);
            case.tape.run(&case.batch).unwrap();
        }
        assert!(
            pairs
                .iter()
                .flat_map(|pair| case.download(&pair.1))
                .all(|value| value == 6.5),
            "{}",
            device.name()
        );
    };
    averaged(&Device::Reference);
    on_every_device(averaged);
}

use nishan::device::{Device, NO_ROW, Rows};
use nishan::ops::{self, Directions, Dropout, Heads, Part, Recurrence};
use nishan::tape::Mode;

use super::{Case, check};

#[test]
fn given_floats_with_an_addend() {
    check(|case| {
        let rows = case.rows(9);
        let input = case.input(rows, 37);
        let floats = case.floats(9 * 37, 1.0);
        let addend = ops::tanh(&mut case.tape, &input).unwrap();
        let field = case.tape.layout.field(rows, 37);
        case.batch.set_floats(field, floats);
        ops::given(&mut case.tape, field, (rows, 37), Some(addend)).unwrap()
    });
}

fn dropout(case: &mut Case, rows: Rows, rate: f64) -> Option<Dropout> {
    let keys = case.tape.layout.field(rows, 1);
    case.batch.set(
        keys,
        (0..case.batch.size(rows)).map(|_| case.random.u32(..)),
    );
    Dropout::new(rate, keys, 1)
}

#[test]
fn join() {
    for (count, rate) in [(1, 0.0), (45, 0.0), (45, 0.3), (1000, 0.5)] {
        check(|case| {
            let rows = case.rows(count);
            let others = case.rows(11);
            let words = case.index(rows, 30);
            let places = case.index(rows, 11);
            let gaps = case.tape.index(rows);
            case.batch.set_index(
                gaps,
                (0..count as u32).map(|row| if row % 3 == 1 { NO_ROW } else { row % 5 }),
            );
            let table = case.table(Rows::Fixed(40), 37, 1.0, Some(words));
            let states = case.input(others, 20);
            let own = case.input(rows, 3);
            let parts = vec![
                Part::lookup(&table, words),
                Part {
                    columns: 4..17,
                    ..Part::lookup(&states, places)
                },
                Part::lookup(&states, gaps),
                Part {
                    columns: 1..3,
                    ..Part::whole(&own)
                },
            ];
            let dropout = dropout(case, rows, rate);
            ops::join(&mut case.tape, parts, dropout).unwrap()
        });
    }
}

#[test]
fn dropout_drops_its_share_and_keeps_the_mean() {
    let mut case = Case::new(&Device::Reference, Mode::Infer);
    let rows = case.rows(300);
    let input = case.input(rows, 200);
    let dropout = dropout(&mut case, rows, 0.25);
    let output = ops::join(&mut case.tape, vec![Part::whole(&input)], dropout).unwrap();
    case.run();
    let factors = output.value.get(&case.batch) / input.value.get(&case.batch);
    assert!(
        (factors
            .mapv(|factor| f64::from(factor == 0.0))
            .mean()
            .unwrap()
            - 0.25)
            .abs()
            < 0.01
    );
    assert!((factors.mean().unwrap() - 1.0).abs() < 0.01);
}

fn check_lstm(
    hidden: usize,
    lengths: &[usize],
    directions: Directions,
    table: Option<u32>,
    ends_only: bool,
) {
    check(|case| {
        let sequences = case.segments(lengths);
        let lookup = table.map(|ids| case.index(sequences.rows, ids));
        let rows = table.map_or(sequences.rows, |ids| Rows::Fixed(ids as usize + 1));
        let width = directions.count() * hidden;
        let input = case.input(rows, 4 * width);
        let weight = case.weight(width, 4 * hidden);
        ops::lstm(
            &mut case.tape,
            &input,
            &weight,
            Recurrence {
                sequences,
                lookup,
                directions,
                ends_only,
            },
        )
        .unwrap()
    });
}

#[test]
fn lstm_of_each_kind() {
    let lengths = [3, 1, 7, 2, 2, 5, 1, 4, 6, 3, 3];
    for directions in [Directions::Forward, Directions::Backward, Directions::Both] {
        for (table, ends_only) in [
            (None, false),
            (None, true),
            (Some(2), false),
            (Some(3), true),
        ] {
            check_lstm(19, &lengths, directions, table, ends_only);
        }
    }
}

#[test]
fn lstm_of_one_token_and_of_a_thousand() {
    check_lstm(1, &[1], Directions::Both, None, false);
    check_lstm(5, &[1000, 2], Directions::Both, None, false);
}

#[test]
fn lstm_of_each_size_on_chip() {
    for hidden in [33, 128, 150, 200, 300] {
        check_lstm(hidden, &[2, 3, 1], Directions::Both, None, false);
    }
}

#[test]
fn lstm_with_more_tiles_than_groups() {
    let lengths: Vec<usize> = (0..70).map(|i| 1 + i * i % 4).collect();
    check_lstm(100, &lengths, Directions::Both, Some(9), true);
}

#[test]
fn lstm_too_large_for_the_chip() {
    check_lstm(323, &[3, 1, 4], Directions::Both, None, false);
    let lengths: Vec<usize> = (0..67).map(|i| 1 + usize::from(i % 30 == 0)).collect();
    check_lstm(321, &lengths, Directions::Backward, Some(5), true);
}

fn check_attention(
    lengths: &[usize],
    count: usize,
    key_size: usize,
    value_size: usize,
    reach: Option<usize>,
    rate: f64,
) {
    check(|case| {
        let sentences = case.segments(lengths);
        let dropout = dropout(case, sentences.rows, rate);
        let input = case.table(
            sentences.rows,
            count * (2 * key_size + value_size),
            2.0,
            None,
        );
        ops::attention(
            &mut case.tape,
            &input,
            sentences,
            Heads {
                count,
                key_size,
                value_size,
                reach,
            },
            dropout,
        )
        .unwrap()
    });
}

#[test]
fn attention() {
    check_attention(&[1], 1, 1, 1, None, 0.0);
    check_attention(&[5, 1, 33, 22], 3, 50, 50, None, 0.0);
    check_attention(&[100, 17], 2, 7, 9, None, 0.0);
    check_attention(&[20], 1, 200, 150, None, 0.0);
}

#[test]
fn attention_within_a_window() {
    for reach in [0, 3, 40] {
        check_attention(&[130, 2, 31], 2, 5, 4, Some(reach), 0.0);
    }
}

#[test]
fn attention_with_dropout() {
    check_attention(&[5, 1, 33, 100], 3, 8, 6, None, 0.3);
    check_attention(&[130, 2], 2, 5, 4, Some(20), 0.3);
}

#[test]
fn gelu() {
    for (rows, columns, scale) in [(1, 1, 1.0), (12, 37, 3.0), (600, 60, 20.0)] {
        check(|case| {
            let rows = case.rows(rows);
            let input = case.table(rows, columns, scale, None);
            ops::gelu(&mut case.tape, &input).unwrap()
        });
    }
}

#[test]
fn residual() {
    for (rows, columns, rate) in [(1, 1, 0.0), (600, 37, 0.3)] {
        check(|case| {
            let rows = case.rows(rows);
            let dropout = dropout(case, rows, rate);
            let input = case.input(rows, columns);
            let branch = ops::tanh(&mut case.tape, &input).unwrap();
            ops::residual(&mut case.tape, &input, &branch, dropout).unwrap()
        });
    }
}

#[test]
fn attention_over_a_thousand_tokens() {
    check_attention(&[1000], 1, 3, 2, None, 0.0);
}

#[test]
fn pointwise() {
    for (rows, columns) in [(1, 1), (12, 37), (600, 60)] {
        check(|case| {
            let rows = case.rows(rows);
            let input = case.input(rows, columns);
            let gates = case.input(rows, 2 * columns);
            let squashed = ops::tanh(&mut case.tape, &input).unwrap();
            ops::highway(&mut case.tape, &squashed, &gates).unwrap()
        });
    }
    check(|case| {
        let input = case.weight(12, 5);
        ops::spread(&mut case.tape, &input, 3).unwrap()
    });
}

#[test]
fn pools() {
    check(|case| {
        let segments = case.segments(&[1, 4, 30, 2]);
        let input = case.input(segments.rows, 21);
        ops::max_pool(&mut case.tape, &input, segments).unwrap()
    });
    check(|case| {
        let segments = case.segments(&[3, 0, 25, 1, 0]);
        let index = case.index(segments.rows, 12);
        let table = case.table(Rows::Fixed(15), 9, 1.0, Some(index));
        ops::bag(&mut case.tape, &table, index, segments.into()).unwrap()
    });
}

#[test]
fn softmax_loss() {
    // The last has more rows than a chunk.
    for (count, inputs, classes) in [(1, 1, 1), (13, 10, 300), (4100, 2, 3)] {
        check(|case| {
            let rows = case.rows(count);
            let input = case.input(rows, inputs);
            let weight = case.weight(inputs, classes);
            let bias = case.weight(1, classes);
            let targets = case.index(rows, classes as u32).ids;
            ops::softmax_loss(&mut case.tape, &input, &weight, &bias, targets).unwrap()
        });
    }
}

use nishan::device::{Device, Field, Rows, Tensor};
use nishan::ops::crf::{Targets, mask_of, mask_words};
use nishan::ops::{self, Scores};
use nishan::tape::Mode;

use super::{Case, check};
use crate::devices::{assert_close, on_every_device};

/// Random scores in which about a third of the transitions are illegal, and labels of which about
/// `unlabelled` are open.
fn lattice(
    case: &mut Case,
    lengths: &[usize],
    tags: usize,
    has_tables: bool,
    unlabelled: f32,
) -> (Scores, Field) {
    let sentences = case.segments(lengths);
    let mut legal: Vec<f32> = (0..(tags + 1).pow(2))
        .map(|_| {
            if case.random.f32() < 0.3 {
                f32::NEG_INFINITY
            } else {
                0.0
            }
        })
        .collect();
    let mut words = Vec::new();
    for &length in lengths {
        let mut from = tags;
        for _ in 0..length {
            let to = case.random.usize(..tags);
            legal[from * (tags + 1) + to] = 0.0;
            words.extend(mask_of(
                (case.random.f32() >= unlabelled).then_some(to as u32),
                tags,
            ));
            from = to;
        }
        legal[from * (tags + 1) + tags] = 0.0;
    }
    let allowed = case.tape.layout.field(sentences.rows, mask_words(tags));
    case.batch.set(allowed, words);
    let scores = Scores {
        sentences,
        emissions: case.table(sentences.rows, tags, 3.0, None),
        transitions: case.input(Rows::Fixed(tags + 1), tags + 1),
        legal: Tensor::from_floats(case.tape.device(), tags + 1, &legal).unwrap(),
        tables: has_tables.then(|| case.input(sentences.rows, tags * tags)),
    };
    (scores, allowed)
}

const SHAPES: [(&[usize], usize, bool); 9] = [
    (&[1], 1, false),
    (&[4, 1, 9, 2, 6, 3], 9, false),
    (&[4, 1, 9], 7, true),
    (&[5, 2], 20, false),
    (&[5, 2], 32, false),
    (&[5, 2], 33, false),
    (&[3, 2], 33, true),
    (&[3, 1], 200, false),
    (&[1000, 3], 4, false),
];

#[test]
fn loss() {
    for ((lengths, tags, has_tables), unlabelled) in SHAPES
        .into_iter()
        .flat_map(|shape| [(shape, 0.0), (shape, 0.4)])
    {
        check(|case| {
            let (scores, allowed) = lattice(case, lengths, tags, has_tables, unlabelled);
            ops::crf_loss(&mut case.tape, scores, allowed).unwrap()
        });
    }
}

#[test]
fn loss_with_soft_targets() {
    for ((lengths, tags, has_tables), unlabelled) in SHAPES[..7]
        .iter()
        .flat_map(|&shape| [(shape, 0.0), (shape, 0.7)])
    {
        check(|case| {
            let (scores, allowed) = lattice(case, lengths, tags, has_tables, unlabelled);
            let log_weights = case.tape.layout.field(scores.sentences.rows, tags);
            let floats = case.floats(lengths.iter().sum::<usize>() * tags, 2.0);
            case.batch.set_floats(log_weights, floats);
            ops::crf_loss(
                &mut case.tape,
                scores,
                Targets {
                    allowed,
                    log_weights: Some(log_weights),
                },
            )
            .unwrap()
        });
    }
}

#[test]
fn viterbi_is_the_same_on_every_device() {
    for ((lengths, tags, has_tables), is_masked) in SHAPES
        .into_iter()
        .flat_map(|shape| [(shape, false), (shape, true)])
    {
        let path_on = |device: &Device| {
            let mut case = Case::new(device, Mode::Infer);
            let (scores, allowed) = lattice(&mut case, lengths, tags, has_tables, 0.7);
            let path = ops::viterbi(&mut case.tape, scores, is_masked.then_some(allowed)).unwrap();
            case.run();
            case.download(&path)
        };
        let expected = path_on(&Device::Reference);
        on_every_device(|device| assert_eq!(path_on(device), expected, "{}", device.name()));
    }
}

#[test]
fn ties_go_to_the_lowest_tag() {
    on_every_device(|device| {
        let mut case = Case::new(device, Mode::Infer);
        let sentences = case.segments(&[3]);
        let emissions = case.table(sentences.rows, 40, 0.0, None);
        let transitions = case.table(Rows::Fixed(41), 41, 0.0, None);
        let scores = Scores {
            sentences,
            emissions,
            legal: transitions.value.clone(),
            transitions,
            tables: None,
        };
        let path = ops::viterbi(&mut case.tape, scores, None).unwrap();
        case.run();
        assert_eq!(case.download(&path), [0.0; 3]);
    });
}

#[test]
fn loss_marginals_and_best_path_match_enumeration() {
    const TAGS: usize = 4;
    const LENGTH: usize = 5;
    let test = |device: &Device, has_tables: bool| {
        let mut case = Case::new(device, Mode::Train);
        let (scores, allowed) = lattice(&mut case, &[LENGTH], TAGS, has_tables, 0.5);
        let loss = ops::crf_loss(&mut case.tape, scores.clone(), allowed).unwrap();
        let [free, masked] = [None, Some(allowed)]
            .map(|mask| ops::viterbi(&mut case.tape, scores.clone(), mask).unwrap());
        case.finish(&loss);
        case.run();

        let [emissions, transitions, legal] = [
            &scores.emissions.value,
            &scores.transitions.value,
            &scores.legal,
        ]
        .map(|t| case.download(t));
        let tables = scores
            .tables
            .as_ref()
            .map_or(vec![0.0; LENGTH * TAGS * TAGS], |tables| {
                case.download(&tables.value)
            });
        let weight = |path: &[usize; LENGTH]| {
            let with_edges: Vec<usize> =
                [TAGS].iter().chain(path).chain(&[TAGS]).copied().collect();
            let steps = with_edges
                .windows(2)
                .map(|pair| pair[0] * (TAGS + 1) + pair[1])
                .map(|at| transitions[at] + legal[at]);
            let own = (1..LENGTH).map(|t| tables[(t * TAGS + path[t - 1]) * TAGS + path[t]]);
            steps
                .chain(own)
                .chain((0..LENGTH).map(|t| emissions[t * TAGS + path[t]]))
                .map(f64::from)
                .sum::<f64>()
                .exp()
        };
        let all: Vec<[usize; LENGTH]> = (0..TAGS.pow(LENGTH as u32))
            .map(|n| std::array::from_fn(|t| n / TAGS.pow(t as u32) % TAGS))
            .collect();
        let is_allowed = |path: &&[usize; LENGTH]| {
            path.iter()
                .zip(case.batch.get(allowed))
                .all(|(tag, mask)| mask >> tag & 1 == 1)
        };
        let some: Vec<[usize; LENGTH]> = all.iter().filter(is_allowed).copied().collect();
        assert!(1 < some.len() && some.len() < all.len());

        let sum = |paths: &[[usize; LENGTH]]| paths.iter().map(weight).sum::<f64>();
        assert_close(
            &case.download(&loss.value),
            &[(sum(&all) / sum(&some)).ln() as f32],
            1e-5,
            "loss",
        );
        let marginal = |paths: &[[usize; LENGTH]], at: usize| {
            paths
                .iter()
                .filter(|path| path[at / TAGS] == at % TAGS)
                .map(weight)
                .sum::<f64>()
                / sum(paths)
        };
        let upstream = case.download(loss.upstream())[0];
        let gradients: Vec<f32> = (0..LENGTH * TAGS)
            .map(|at| upstream * (marginal(&all, at) - marginal(&some, at)) as f32)
            .collect();
        assert_close(
            &case.download(scores.emissions.upstream()),
            &gradients,
            1e-5,
            "marginals",
        );
        for (path, paths) in [(free, &all), (masked, &some)] {
            let best = paths
                .iter()
                .max_by(|a, b| weight(a).total_cmp(&weight(b)))
                .unwrap();
            assert_eq!(case.download(&path), best.map(|tag| tag as f32));
        }
    };
    for has_tables in [false, true] {
        test(&Device::Reference, has_tables);
        on_every_device(|device| test(device, has_tables));
    }
}

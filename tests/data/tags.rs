//! Schemes, spellings and the tag set.

use nishan::corpus::{Corpus, InnerScheme, Scheme, Sentence, TagSet, Target};
use proptest::prelude::*;

use crate::{read, seeded, sentence};

const INNER: [InnerScheme; 2] = [InnerScheme::Bio, InnerScheme::Bioes];

fn corpus(labels: &str) -> Corpus {
    read(
        labels
            .split(' ')
            .map(|label| format!("w\t{label}\n"))
            .collect::<String>(),
    )
}

fn encoded(tags: &TagSet, sentence: &Sentence) -> String {
    let shown = |target: Target| match target {
        Target::Any => "*".to_owned(),
        target => target
            .named()
            .map(|tag| tags.name(tag))
            .collect::<Vec<_>>()
            .join("|"),
    };
    tags.targets(sentence)
        .into_iter()
        .map(shown)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn labels_come_back_in_the_scheme_and_spelling_they_came_in() {
    for (labels, scheme) in [
        ("I-PER I-PER O I-LOC", Scheme::Io),
        ("PERSON PERSON O CITY", Scheme::Io),
        ("I-PER B-PER I-PER O I-LOC", Scheme::Iob1),
        ("B-PER B-PER I-PER O B-creative-work", Scheme::Iob2),
        ("b_per i_per o b_loc", Scheme::Iob2),
        ("PER-B PER-I 0 LOC-B", Scheme::Iob2),
        ("B I O B", Scheme::Iob2),
        ("S-PER B-PER I-PER E-PER O", Scheme::Bioes),
        ("U-PER B-PER I-PER L-PER O", Scheme::Bilou),
        ("S-PER B-PER M-PER E-PER O", Scheme::Bmes),
        ("B M E S", Scheme::Bmes),
        ("N E L M Np ? O", Scheme::Plain),
    ] {
        let corpus = corpus(labels);
        assert_eq!(corpus.scheme, scheme, "{labels}");
        for inner in INNER {
            let stored = serde_json::to_string(&TagSet::new(&corpus, inner)).unwrap();
            let tags: TagSet = serde_json::from_str(&stored).unwrap();
            assert_eq!(tags, TagSet::new(&corpus, inner));
            let path: Vec<u32> = tags
                .encode(&corpus.sentences[0])
                .into_iter()
                .flatten()
                .collect();
            assert_eq!(tags.decode(&path).join(" "), labels);
        }
    }
}

#[test]
fn a_target_is_every_tag_that_an_unlabelled_neighbour_leaves_possible() {
    for (labels, bio, bioes) in [
        ("B-X O I-X I-X", "B-X O B-X I-X", "S-X O B-X E-X"),
        (
            "B-X _ I-X O _ B-X",
            "B-X * I-X O * B-X",
            "B-X|S-X * E-X O * S-X",
        ),
        (
            "I-X O _ I-X I-X _",
            "B-X O * B-X|I-X I-X *",
            "S-X O * B-X|I-X I-X|E-X *",
        ),
        (
            "I-X O _ I-X _",
            "B-X O * B-X|I-X *",
            "S-X O * B-X|I-X|E-X|S-X *",
        ),
        ("S-X _ B-X E-X _", "B-X * B-X I-X *", "S-X * B-X E-X *"),
    ] {
        let corpus = corpus(labels);
        assert_eq!(
            INNER.map(|inner| encoded(&TagSet::new(&corpus, inner), &corpus.sentences[0])),
            [bio, bioes]
        );
    }
}

#[test]
fn extending_keeps_the_old_numbers() {
    let mut tags = TagSet::new(&corpus("B-PER O B-LOC"), InnerScheme::Bio);
    assert_eq!(encoded(&tags, &sentence("B-per B-DATE O")), "B-PER * O");
    tags.extend(&corpus("S-per S-DATE")).unwrap();
    let names: Vec<_> = (0..tags.len() as u32).map(|tag| tags.name(tag)).collect();
    assert_eq!(
        names,
        ["O", "B-LOC", "I-LOC", "B-per", "I-per", "B-DATE", "I-DATE"]
    );
    assert_eq!(tags.decode(&[2, 2, 5]), ["B-LOC", "E-LOC", "S-DATE"]);
    assert!(
        tags.extend(&corpus("NOUN VERB"))
            .unwrap_err()
            .to_string()
            .contains("the model predicts entities")
    );
}

#[test]
fn a_stored_tag_set_is_checked() {
    let stored =
        serde_json::to_string(&TagSet::new(&corpus("B-A B-B"), InnerScheme::Bioes)).unwrap();
    let spelling = r#""spelling":{"form":"prefix","joiner":"-","lowercase":false,"outside":"O"}"#;
    assert_eq!(
        stored,
        format!(r#"{{"scheme":"iob2","inner":"bioes",{spelling},"names":["A","B"]}}"#)
    );
    for (good, bad) in [
        ("\"B\"", "\"A\""),
        ("\"B\"", "\"B\\n\""),
        ("\"O\"", "\"\""),
        ("bioes", "ioe"),
    ] {
        assert!(
            serde_json::from_str::<TagSet>(&stored.replace(good, bad)).is_err(),
            "{bad}"
        );
    }
}

#[test]
fn holding_out_divides_the_sentences_by_the_seed() {
    let corpus = Corpus::from_sentences(
        (0..50)
            .map(|i| Sentence::from_words([format!("{i:02}")]))
            .collect(),
    );
    let words = |corpus: &Corpus| {
        corpus
            .sentences
            .iter()
            .map(|one| one.word(0).to_owned())
            .collect::<Vec<_>>()
    };
    let (kept, held) = corpus.clone().hold_out(0.1, 1, |_| true);
    let mut both = [words(&kept), words(&held)].concat();
    both.sort();
    assert_eq!((held.sentences.len(), both), (5, words(&corpus)));
    assert_eq!(
        words(&corpus.clone().hold_out(0.1, 1, |_| true).1),
        words(&held)
    );
    assert_ne!(
        words(&corpus.clone().hold_out(0.1, 2, |_| true).1),
        words(&held)
    );
    assert_eq!(
        corpus
            .clone()
            .hold_out(0.001, 1, |_| true)
            .1
            .sentences
            .len(),
        1
    );
    let is_needed = |sentence: &Sentence| ["07", "31"].contains(&sentence.word(0));
    for seed in 0..200 {
        let (kept, held) = corpus.clone().hold_out(0.1, seed, is_needed);
        assert!(
            kept.sentences.iter().any(is_needed) && held.sentences.iter().any(is_needed),
            "{seed}"
        );
        assert_eq!(kept.sentences.len() + held.sentences.len(), 50);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_gold_labels_leave_a_legal_path(labels in "((O|_|[BIES]-[XY]) ){1,9}O") {
        let corpus = Corpus::from_sentences(vec![sentence(&labels)]);
        for tags in INNER.map(|inner| TagSet::new(&corpus, inner)) {
            let mut reachable = vec![None];
            for target in tags.targets(&corpus.sentences[0]) {
                let allowed = (0..tags.len() as u32).filter(|&tag| target.allows(tag)).map(Some);
                reachable = allowed
                    .filter(|&tag| reachable.iter().any(|&last| tags.may_follow(last, tag)))
                    .collect();
            }
            prop_assert!(reachable.iter().any(|&last| tags.may_follow(last, None)));
        }
    }

    #[test]
    fn a_path_is_legal_exactly_when_decoding_and_encoding_keep_it(
        path in prop::collection::vec(0..9u32, 1..5),
    ) {
        for tags in INNER.map(|inner| TagSet::new(&corpus("B-X B-Y"), inner)) {
            let path: Vec<u32> = path.iter().map(|tag| tag % tags.len() as u32).collect();
            let decoded = sentence(&tags.decode(&path).join(" "));
            prop_assert_eq!(tags.spans(&path), decoded.spans().collect::<Vec<_>>());
            let inner = path.iter().copied().map(Some);
        let steps: Vec<_> = [None].into_iter().chain(inner).chain([None]).collect();
            let is_legal = steps.windows(2).all(|pair| tags.may_follow(pair[0], pair[1]));
            prop_assert_eq!(is_legal, tags.encode(&decoded) == steps[1..=path.len()]);
        }
    }
}

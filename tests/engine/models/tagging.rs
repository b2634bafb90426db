use nishan::corpus::Sentence;
use nishan::{Corpus, Device, ReadOptions, Tagger};

use super::{corpus, descriptions, random_model, settings};
use crate::devices::{assert_close, cpu, on_every_device};
use crate::repository;

fn sample() -> Corpus {
    Corpus::read(
        &[repository("examples/sample/dev.conll")],
        &ReadOptions::default(),
    )
    .unwrap()
}

#[test]
fn folded_and_cached_scores_are_those_of_training_on_every_device() {
    let corpus = corpus();
    for description in descriptions() {
        let mut settings = settings(description);
        (
            settings.lstm.dropout,
            settings.characters.dropout,
            settings.encoder.dropout,
            settings.words.hide_singletons,
            settings.words.hide_rare,
        ) = Default::default();
        let model = random_model(&settings, &corpus);
        let (mut tape, batch, objective) =
            super::step(&model.to(&Device::Reference).unwrap(), &corpus.sentences);
        tape.keep(&objective.scores.emissions);
        tape.run(&batch).unwrap();
        let expected = objective.scores.emissions.value.download(&batch).unwrap();
        let tags = Tagger::new(&model).unwrap().tag(&corpus.sentences).unwrap();
        on_every_device(|device| {
            let scored = Tagger::new(&model.to(device).unwrap())
                .unwrap()
                .score(&corpus.sentences)
                .unwrap();
            let emissions: Vec<f32> = scored
                .iter()
                .flat_map(|scored| scored.emissions.clone())
                .collect();
            assert_close(
                &emissions,
                &expected,
                1e-3,
                &format!("{description} on the {}", device.name()),
            );
            assert!(
                scored.iter().map(|scored| &scored.tags).eq(&tags),
                "{description} on the {}",
                device.name()
            );
        });
    }
}

#[test]
fn tags_are_legal_and_do_not_depend_on_the_batch() {
    let corpus = sample();
    for description in [
        "default",
        "cabilstm",
        "lm-lstm-crf",
        "crf",
        "wbilstm decoder.legal_only=true",
    ] {
        let model = random_model(&settings(description), &corpus);
        let together = Tagger::new(&model.to(&cpu(3)).unwrap())
            .unwrap()
            .score(&corpus.sentences)
            .unwrap();
        let mut tagger = Tagger::new(&model).unwrap();
        for (sentence, together) in corpus.sentences.iter().zip(together) {
            let alone = tagger.score(&[sentence]).unwrap().remove(0);
            assert_eq!(
                (&alone.emissions, &alone.tags),
                (&together.emissions, &together.tags),
                "{description}"
            );
            let path: Vec<_> = [None]
                .into_iter()
                .chain(alone.tags.into_iter().map(Some))
                .chain([None])
                .collect();
            assert!(
                path.windows(2)
                    .all(|pair| model.tags().may_follow(pair[0], pair[1])),
                "{description}"
            );
        }
    }
}

#[test]
fn no_input_sees_the_gold_label() {
    let corpus = corpus();
    let mut random = fastrand::Rng::with_seed(2);
    let scramble = |sentence: &Sentence| {
        let column: Vec<String> = (0..sentence.len())
            .map(|token| sentence.column(token, 2).unwrap().into())
            .collect();
        let labels = sentence
            .words()
            .map(|_| ["O", "B-ORG", "I-PER", "B-LOC"][random.usize(..4)]);
        Sentence::with_columns(sentence.words(), labels, &[(2, &column)])
    };
    let scrambled: Vec<Sentence> = corpus.sentences.iter().map(scramble).collect();
    for description in descriptions() {
        let model = random_model(&settings(description), &corpus);
        let [plain, scrambled] = [&corpus.sentences, &scrambled]
            .map(|sentences| Tagger::new(&model).unwrap().score(sentences).unwrap());
        assert!(
            plain
                .iter()
                .zip(&scrambled)
                .all(|(one, other)| one.emissions == other.emissions),
            "{description}"
        );
    }
}

#[test]
fn a_word_that_only_the_vectors_know_keeps_its_vector() {
    let model = random_model(&settings("wbilstm-crf pretrained.words=@words"), &corpus());
    let model = nishan::Model::from_bytes(&model.to_bytes().unwrap(), &cpu(1)).unwrap();
    let scored = Tagger::new(&model)
        .unwrap()
        .score(&["Karachi", "Lahore", "Quetta"].map(|word| Sentence::from_words([word])))
        .unwrap();
    assert_ne!(scored[0].emissions, scored[1].emissions);
    assert_eq!(scored[1].emissions, scored[2].emissions);
    let coverage = model.word_coverage(&corpus().sentences).unwrap();
    assert_eq!((coverage.covered, coverage.total), (3, 15));
}

#[test]
fn arabic_forms_are_undone_and_sindhi_letters_stay_apart() {
    let corpus = Corpus::from_sentences(vec![Sentence::labelled(
        ["سنڌ", "ڪراچي", "کير", "۾"],
        ["B-LOC", "B-LOC", "O", "O"],
    )]);
    let is_same = |arabic: &str, one: &str, other: &str| {
        let model = random_model(
            &settings(&format!("default words.arabic={arabic}")),
            &corpus,
        );
        let scored = Tagger::new(&model)
            .unwrap()
            .score(&[one, other].map(|word| Sentence::from_words([word])))
            .unwrap();
        scored[0].emissions == scored[1].emissions
    };
    let typeset = "\u{feb3}\u{fee8}\u{fb85}";
    assert!(
        is_same("forms", "سنڌ", typeset)
            && is_same("forms", "سنڌ", "سـنـڌ")
            && !is_same("keep", "سنڌ", typeset)
    );
    assert!(is_same("bare", "سنڌ", "سِنڌُ") && !is_same("forms", "سنڌ", "سِنڌُ"));
    assert!(
        !is_same("bare", "ڪير", "کير") && !is_same("bare", "۾", "م") && is_same("bare", "ـ", "ـ")
    );
}

#[test]
fn an_eight_bit_model_is_small_and_close_on_every_device() {
    let corpus = sample();
    let model = random_model(
        &settings("cabilstm words.size=150 lstm.hidden=70 characters.hidden=33 attention.dense=66"),
        &corpus,
    );
    let small = model.quantized().unwrap();
    assert!(
        (small.to_bytes().unwrap().len() as f64) < 0.29 * model.to_bytes().unwrap().len() as f64
    );
    let emissions = |model: &nishan::Model| {
        Tagger::new(model)
            .unwrap()
            .score(&corpus.sentences[..2])
            .unwrap()
            .remove(0)
            .emissions
    };
    on_every_device(|device| {
        assert_close(
            &emissions(&small.to(device).unwrap()),
            &emissions(&model),
            0.02,
            &device.name(),
        )
    });
    assert_ne!(emissions(&small), emissions(&model));
}

#[test]
fn the_word_cache_may_fill_and_start_again() {
    let model = random_model(&settings("default"), &sample());
    let sentences: Vec<_> = (0..2100)
        .map(|first| Sentence::from_words((0..50).map(|word| format!("w{}", 50 * first + word))))
        .collect();
    let all = Tagger::new(&model).unwrap().score(&sentences).unwrap();
    assert_eq!(
        all[2099].emissions,
        Tagger::new(&model)
            .unwrap()
            .score(&sentences[2099..])
            .unwrap()[0]
            .emissions
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let corpus = corpus();
    let refusal = |description: &str, sentence: Sentence| {
        Tagger::new(&random_model(&settings(description), &corpus))
            .unwrap()
            .tag(&[sentence])
            .unwrap_err()
            .to_string()
    };
    assert!(
        refusal("default", Sentence::from_words(["a"; 10_001]))
            .contains("10001 tokens, and the limit is 10000")
    );
    assert!(
        refusal("lstm-crf columns.numbers=2", Sentence::from_words(["a"]))
            .contains("the model reads column 2")
    );
    let many = Corpus::from_sentences(vec![Sentence::labelled(
        ["a"; 65],
        (0..65).map(|tag| format!("T{tag}")),
    )]);
    let error = nishan::Model::new(&settings("lm-lstm-crf"), &many)
        .err()
        .unwrap();
    assert!(error.to_string().contains("65 tags, and the limit is 64"));

    let huge_token = Sentence::from_words(["é".repeat(30_000)]);
    assert_eq!(
        Tagger::new(&random_model(&settings("cabilstm"), &corpus))
            .unwrap()
            .tag(&[huge_token])
            .unwrap()[0]
            .len(),
        1
    );
}

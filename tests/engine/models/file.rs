use std::fs;

use nishan::corpus::Sentence;
use nishan::{Document, Model, Options, Pipeline, Tagger};

use super::{corpus, descriptions, random_model, settings};
use crate::devices::cpu;

fn refusal(bytes: &[u8]) -> String {
    Model::from_bytes(bytes, &cpu(1))
        .err()
        .expect("a refusal")
        .to_string()
}

#[test]
fn every_model_comes_back_whole_and_holds_no_path() {
    let corpus = corpus();
    for description in descriptions() {
        let model = random_model(&settings(description), &corpus);
        let bytes = model.to_bytes().unwrap();
        let loaded = Model::from_bytes(&bytes, &cpu(1)).unwrap();
        assert!(loaded.to_bytes().unwrap() == bytes, "{description}");
        let [before, after] = [model, loaded].map(|model| {
            Tagger::new(&model)
                .unwrap()
                .score(&corpus.sentences)
                .unwrap()
                .remove(2)
                .emissions
        });
        assert_eq!(before, after, "{description}");
        assert!(
            !String::from_utf8_lossy(&bytes).contains(env!("CARGO_TARGET_TMPDIR")),
            "{description}"
        );
    }
}

#[test]
fn a_file_holds_no_word_and_tells_nothing_of_their_order() {
    let corpus = corpus();
    let mut reversed = corpus.clone();
    reversed.sentences.reverse();
    for description in descriptions() {
        let file = |corpus| {
            Model::new(&settings(description), corpus)
                .unwrap()
                .to_bytes()
                .unwrap()
        };
        let bytes = file(&corpus);
        assert!(bytes == file(&reversed), "{description}");
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        for word in [
            "shah", "latif", "bhit", "sindh", "court", "karachi", "huế", "سنڌ",
        ] {
            assert!(!text.contains(word), "{description}: {word}");
        }
    }
}

#[test]
fn two_models_have_other_hashes_for_a_word() {
    let hashes = |words: [&str; 2]| {
        let corpus =
            nishan::Corpus::from_sentences(vec![Sentence::labelled(words, ["B-PER", "O"])]);
        let bytes = Model::new(&settings("default"), &corpus)
            .unwrap()
            .to_bytes()
            .unwrap();
        let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        file.tensor("hashes.words")
            .unwrap()
            .data()
            .as_chunks::<8>()
            .0
            .to_vec()
    };
    let one = hashes(["Shah", "sang"]);
    let other = hashes(["Shah", "left"]);
    assert!(one.len() == 2 && one.iter().all(|hash| !other.contains(hash)));
}

#[test]
fn a_cut_changed_or_newer_file_is_an_error() {
    let bytes = random_model(&settings("default"), &corpus())
        .to_bytes()
        .unwrap();
    for length in (0..bytes.len()).step_by(37) {
        assert!(refusal(&bytes[..length]).contains("is damaged"));
    }
    let mut changed = bytes.clone();
    changed[bytes.len() / 2] ^= 1;
    assert!(refusal(&changed).contains("checksum"));
    let mut newer = bytes.clone();
    let key = b"\"nishan_format\":\"";
    newer[memchr::memmem::find(&bytes, key).unwrap() + key.len()] = b'9';
    assert!(refusal(&newer).contains("has format 9"));
    assert!(
        refusal(&fs::read(super::FILES.path().join("lm")).unwrap()).contains("is not a tagger")
    );
}

/// The checksum is mended, so that the changes reach the code behind it.
#[test]
fn no_change_to_a_file_causes_a_panic() {
    let description = "default pretrained.words=@words pretrained.char_lm=@lm features.window=3 features.gazetteers=@places features.clusters=@paths";
    let model = random_model(&settings(description), &corpus());
    let mut random = fastrand::Rng::with_seed(4);
    let mut loaded = 0;
    for original in [
        model.to_bytes().unwrap(),
        model.quantized().unwrap().to_bytes().unwrap(),
    ] {
        let data = 8 + usize::from(u16::from_le_bytes([original[0], original[1]]));
        let digits: Vec<usize> = (8..original.len() - 4)
            .filter(|&at| original[at].is_ascii_digit())
            .collect();
        for _ in 0..1000 {
            let mut bytes = original.clone();
            match random.bool() {
                true => bytes[digits[random.usize(..digits.len())]] = random.u8(b'0'..=b'9'),
                false => bytes[random.usize(8..original.len())] = random.u8(..),
            }
            let (rest, checksum) = bytes[data..].split_last_chunk_mut().unwrap();
            *checksum = crc32fast::hash(rest).to_le_bytes();
            if let Ok(model) = Model::from_bytes(&bytes, &cpu(1)) {
                let options = Options {
                    n_best: 2,
                    ..Options::default()
                };
                loaded += usize::from(
                    Pipeline::new(&model)
                        .unwrap()
                        .tag(&[Document::text("Shah of Bhit")], &options)
                        .is_ok(),
                );
            }
        }
    }
    assert!((200..1900).contains(&loaded), "{loaded}");
}

#[test]
fn a_grown_model_keeps_what_it_knew() {
    let more = nishan::Corpus::from_sentences(vec![Sentence::labelled(
        ["Eid", "Shah", "Ж"],
        ["B-EVENT", "B-PER", "O"],
    )]);
    for description in ["default", "lm-lstm-crf", "crf"] {
        let settings = settings(description);
        let corpus = corpus();
        let old = random_model(&settings, &corpus);
        let grown = old.grown(&settings, &more).unwrap();
        assert_eq!(
            grown.tags().kinds(),
            [old.tags().kinds(), &["EVENT".into()]].concat()
        );
        assert!(grown.knows("Eid") && !old.knows("Eid"));
        let [before, after] = [&old, &grown].map(|model| {
            Tagger::new(model)
                .unwrap()
                .score(&corpus.sentences)
                .unwrap()
                .remove(0)
                .emissions
        });
        let kept: Vec<f32> = after
            .chunks(grown.tags().len())
            .flat_map(|row| row[..old.tags().len()].to_vec())
            .collect();
        assert_eq!(kept, before, "{description}");
    }
}

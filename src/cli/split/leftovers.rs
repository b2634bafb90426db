//! The files of an earlier split that a new one would not replace. Beside it they would be taken
//! for its own, though their test sentences are now trained on.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anstream::eprintln;
use anyhow::Context;
use clap::ValueEnum;
use nishan::corpus::{Corpus, Format, Labels, ReadOptions, Sentence, list_files};

/// The files of a split, without their extension.
pub const PARTS: [&str; 3] = ["train", "dev", "test"];

/// Those in `out`, apart from the files to be `written` and the `inputs`, which hold `corpus`.
pub fn find(
    out: &Path,
    written: &[PathBuf],
    inputs: &[PathBuf],
    corpus: &Corpus,
) -> anyhow::Result<Vec<PathBuf>> {
    let inputs: HashSet<PathBuf> = list_files(inputs)?
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let is_left = |path: &PathBuf| {
        !written.contains(path)
            && path
                .canonicalize()
                .is_ok_and(|path| path.is_file() && !inputs.contains(&path))
    };
    let mut leftovers: Vec<PathBuf> = folds_in(out)
        .iter()
        .flat_map(|fold| parts_in(fold))
        .filter(is_left)
        .collect();
    // A file such as test.conll may also be the user's own test set.
    for path in parts_in(out).filter(is_left) {
        if is_mostly_from(&path, corpus) {
            leftovers.push(path);
        } else {
            eprintln!(
                "note: {} holds other sentences than these, and is left as it is",
                path.display()
            );
        }
    }
    Ok(leftovers)
}

/// Removes `leftovers`, and the folders of folds that have nothing else.
pub fn remove(out: &Path, leftovers: &[PathBuf]) -> anyhow::Result<()> {
    for path in leftovers {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        eprintln!(
            "removed {}, which was from an earlier split",
            path.display()
        );
        if let Some(fold) = path.parent().filter(|&folder| folder != out) {
            // This fails while there is anything in it.
            let _ = fs::remove_dir(fold);
        }
    }
    Ok(())
}

fn folds_in(out: &Path) -> Vec<PathBuf> {
    let is_fold = |name: &str| {
        name.strip_prefix("fold-")
            .is_some_and(|number| number.parse::<u16>().is_ok())
    };
    let entries = fs::read_dir(out).into_iter().flatten().flatten();
    let mut folds: Vec<_> = entries
        .filter(|entry| is_fold(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    folds.sort();
    folds
}

/// Every name that a part in `folder` could have.
fn parts_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let mut extensions: Vec<&str> = Format::value_variants()
        .iter()
        .map(|format| format.extension())
        .collect();
    extensions.dedup();
    extensions
        .into_iter()
        .flat_map(move |extension| PARTS.map(|part| folder.join(part).with_extension(extension)))
}

/// Whether most sentences of the file are in `corpus`, however they are labelled and cut into
/// words.
fn is_mostly_from(path: &Path, corpus: &Corpus) -> bool {
    let options = ReadOptions {
        labels: Labels::Optional,
        ..ReadOptions::default()
    };
    let Ok(file) = Corpus::read(&[path.into()], &options) else {
        return false;
    };
    let letters = |sentence: &Sentence| sentence.words().collect::<String>();
    let known: HashSet<String> = corpus.sentences.iter().map(letters).collect();
    2 * file
        .sentences
        .iter()
        .filter(|sentence| known.contains(&letters(sentence)))
        .count()
        > file.sentences.len()
}

//! What a frozen model makes of sentences that training reads again and again. It is in a file, of
//! which the system holds as much in memory as fits.

use std::path::Path;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::Result;
use super::vocabulary::Vocabulary;
use crate::corpus::Sentence;
use crate::spool::{Spool, Spooled};

/// Is given the numbers of each sentence in turn.
pub type Take<'a> = &'a mut dyn FnMut(&[f16]) -> Result<()>;

pub struct Remembered {
    sentences: Vocabulary,
    /// Where each sentence's numbers start, and then where the last one's end.
    starts: Vec<usize>,
    halves: Spooled<f16>,
}

/// Each word with its length, so that no two sentences have the same key.
fn key(sentence: &Sentence) -> String {
    sentence
        .words()
        .flat_map(|word| [word.len().to_string(), " ".into(), word.into()])
        .collect()
}

impl Remembered {
    /// `compute` is shown each distinct sentence once, from the shortest to the longest.
    pub fn new(
        sentences: &[&Sentence],
        folder: &Path,
        compute: impl FnOnce(&[&Sentence], Take) -> Result<()>,
    ) -> Result<Remembered> {
        let mut keys = Vocabulary::default();
        let mut distinct = sentences.to_vec();
        distinct.sort_by_key(|sentence| sentence.len());
        distinct.retain(|sentence| keys.len() == keys.add(&key(sentence)) as usize);
        let mut spool = Spool::new(folder)?;
        let mut starts = vec![0];
        compute(&distinct, &mut |halves| {
            starts.push(spool.extend(halves)?.end);
            Ok(())
        })?;
        assert_eq!(
            starts.len(),
            distinct.len() + 1,
            "each sentence is computed"
        );
        Ok(Remembered {
            sentences: keys,
            starts,
            halves: spool.finish()?,
        })
    }

    pub fn find(&self, sentence: &Sentence) -> Option<&[f16]> {
        let number = self.sentences.find(&key(sentence))? as usize;
        Some(&self.halves[self.starts[number]..self.starts[number + 1]])
    }
}

/// Fills `floats` with the numbers of `sentences`, end to end. `compute` supplies those that are
/// not remembered, and is called only if there are any.
pub fn recall(
    remembered: Option<&Remembered>,
    sentences: &[&Sentence],
    mut floats: &mut [f32],
    compute: impl FnOnce(&[&Sentence], Take) -> Result<()>,
) -> Result<()> {
    let found: Vec<_> = sentences
        .iter()
        .map(|sentence| remembered?.find(sentence))
        .collect();
    let missing = sentences
        .iter()
        .zip(&found)
        .filter(|(_, found)| found.is_none());
    let missing: Vec<&Sentence> = missing.map(|(&sentence, _)| sentence).collect();
    let mut computed = Vec::new();
    if !missing.is_empty() {
        compute(&missing, &mut |halves| {
            computed.push(halves.to_vec());
            Ok(())
        })?;
    }
    let mut computed = computed.iter().map(Vec::as_slice);
    for halves in found {
        let halves = halves
            .or_else(|| computed.next())
            .expect("each sentence is computed");
        halves.convert_to_f32_slice(
            floats
                .split_off_mut(..halves.len())
                .expect("there is room for each sentence"),
        );
    }
    Ok(())
}

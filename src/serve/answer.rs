//! How large an answer can be, which is known before tagging, and the memory that all open answers
//! share.

use std::sync::Arc;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::corpus::TagSet;
use crate::tag::{Options, Passage};

/// The keys, numbers and punctuation in the JSON of a sentence, of a token with its span, and of
/// another tagging.
const SENTENCE_BYTES: usize = 140;
const TOKEN_BYTES: usize = 160;
const ALTERNATIVE_BYTES: usize = 50;
/// Memory is counted in blocks, since a semaphore gives out at most `u32::MAX` permits at once.
const BLOCK_BYTES: usize = 1 << 10;

/// The most bytes that the JSON for `passages` can have: as if each token were an entity with the
/// longest label.
pub fn most_bytes(passages: &[Passage], options: Options, tags: &TagSet) -> usize {
    let label = tags
        .kinds()
        .iter()
        .map(|kind| escaped_bytes(kind))
        .max()
        .unwrap_or(0)
        + r#""B-","#.len();
    let of_passage = |passage: &Passage| {
        let tokens = passage.sentence.len();
        let id = passage.sentence.text().id().map_or(0, |id| id.json().len());
        // The text comes back whole, as tokens, and as entities.
        let text = 3 * escaped_bytes(passage.sentence.text().surface().string());
        let alternatives = options.n_best * (ALTERNATIVE_BYTES + tokens * label);
        SENTENCE_BYTES + id + text + tokens * (TOKEN_BYTES + 2 * label) + alternatives
    };
    passages.iter().map(of_passage).sum()
}

fn escaped_bytes(text: &str) -> usize {
    text.bytes()
        .map(|byte| {
            if byte < b' ' || byte == b'"' || byte == b'\\' {
                r"\u0000".len()
            } else {
                1
            }
        })
        .sum()
}

pub struct MemoryBudget(Arc<Semaphore>);

/// A share of the [`MemoryBudget`], which dropping gives back.
pub struct Reservation {
    _permit: OwnedSemaphorePermit,
}

fn blocks(bytes: usize) -> u32 {
    bytes.div_ceil(BLOCK_BYTES) as u32
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> MemoryBudget {
        MemoryBudget(Semaphore::new(blocks(bytes) as usize).into())
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        Some(Reservation {
            _permit: self.0.clone().try_acquire_many_owned(blocks(bytes)).ok()?,
        })
    }

    pub async fn reserve(&self, bytes: usize) -> Reservation {
        Reservation {
            _permit: self
                .0
                .clone()
                .acquire_many_owned(blocks(bytes))
                .await
                .expect("it is never closed"),
        }
    }
}

struct Body {
    bytes: Vec<u8>,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Reservation {
    /// A body that keeps this reservation until the client has taken it, or has gone.
    pub fn until_sent(self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Body {
            bytes,
            _reservation: self,
        })
    }
}

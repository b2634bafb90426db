//! Tagging a stream of sentences in constant memory, while reading and writing go on beside it.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use parking_lot::{Condvar, Mutex};

use super::Passage;
use super::tagger::Portions;
use crate::device::Device;

/// Each byte of a sentence counts as this share of a token, so that huge tokens fill the queue too.
const BYTES_A_TOKEN: usize = 64;

/// The sentences that have been read and not yet tagged.
struct Waiting<E> {
    sentences: Vec<Passage>,
    tokens: usize,
    /// How reading ended, once it has.
    end: Option<Result<(), E>>,
    is_abandoned: bool,
}

/// Gives `write` each run of `sentences` with what `tag` made of it, in order. `tag` takes whatever
/// has arrived, so a slow source is answered at once and a fast one in batches that suit `device`.
/// Everything before an error is written.
pub fn stream<T: Send, E: Send + 'static>(
    device: &Device,
    mut sentences: impl Iterator<Item = Result<Passage, E>> + Send + 'static,
    mut tag: impl FnMut(&mut [Passage]) -> Result<T, E>,
    mut write: impl FnMut(Vec<Passage>, T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let waiting = Waiting {
        sentences: Vec::new(),
        tokens: 0,
        end: None,
        is_abandoned: false,
    };
    let queue = Arc::new((Mutex::new(waiting), Condvar::new()));
    let most = Portions::of(device).chunk;
    let reader_queue = queue.clone();
    // The reader is not joined: after a failure it may be waiting for input that never comes.
    thread::spawn(move || {
        let (waiting, changed) = &*reader_queue;
        let end = loop {
            let passage = match sentences.next() {
                Some(Ok(passage)) => passage,
                Some(Err(error)) => break Err(error),
                None => break Ok(()),
            };
            let weight = 1 + passage.sentence.len() + passage.sentence.bytes() / BYTES_A_TOKEN;
            let mut waiting = waiting.lock();
            changed.wait_while(&mut waiting, |waiting| {
                waiting.tokens >= most && !waiting.is_abandoned
            });
            if waiting.is_abandoned {
                return;
            }
            waiting.tokens += weight;
            waiting.sentences.push(passage);
            changed.notify_all();
        };
        waiting.lock().end = Some(end);
        changed.notify_all();
    });

    let (waiting, changed) = &*queue;
    let (sender, receiver) = sync_channel::<(Vec<Passage>, T)>(0);
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            receiver
                .iter()
                .try_for_each(|(sentences, tags)| write(sentences, tags))
        });
        let tagged = loop {
            let mut waiting = waiting.lock();
            changed.wait_while(&mut waiting, |waiting| {
                waiting.sentences.is_empty() && waiting.end.is_none()
            });
            if waiting.sentences.is_empty() {
                break waiting.end.take().unwrap_or(Ok(()));
            }
            let mut sentences = std::mem::take(&mut waiting.sentences);
            waiting.tokens = 0;
            drop(waiting);
            changed.notify_all();
            match tag(&mut sentences).map(|tags| sender.send((sentences, tags))) {
                Ok(Ok(())) => {}
                Ok(Err(_writer_failed)) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        waiting.lock().is_abandoned = true;
        changed.notify_all();
        drop(sender);
        writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .and(tagged)
    })
}

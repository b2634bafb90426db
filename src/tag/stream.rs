//! Tagging a stream of sentences in constant memory, while reading and writing go on beside it.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use parking_lot::{Condvar, Mutex};

use super::Tagger;
use crate::corpus::Sentence;
use crate::model::{self, limits};

/// Each byte of a sentence's words counts as this share of a token, so that huge tokens fill the queue too.
const BYTES_A_TOKEN: usize = 64;

/// The sentences that have been read and not yet tagged.
struct Waiting<E> {
    sentences: Vec<Sentence>,
    tokens: usize,
    /// How reading ended, once it has.
    end: Option<Result<(), E>>,
    is_abandoned: bool,
}

/// Gives `write` each run of `sentences` with its tags, in order. The tagger takes whatever has arrived, so a slow
/// source is answered at once and a fast one in large batches. Everything before a bad sentence is written.
pub fn stream<E: From<model::Error> + Send + 'static>(
    tagger: &mut Tagger,
    mut sentences: impl Iterator<Item = Result<Sentence, E>> + Send + 'static,
    mut write: impl FnMut(&[Sentence], &[Vec<u32>]) -> Result<(), E> + Send,
) -> Result<(), E> {
    let waiting = Waiting { sentences: Vec::new(), tokens: 0, end: None, is_abandoned: false };
    let queue = Arc::new((Mutex::new(waiting), Condvar::new()));
    let (most, model, reader_queue) = (tagger.portions.chunk, tagger.model().clone(), queue.clone());
    // The reader is not joined: after a failure it may be waiting for input that never comes.
    thread::spawn(move || {
        let (waiting, changed) = &*reader_queue;
        let end = loop {
            let Some(next) = sentences.next() else { break Ok(()) };
            let checked = next.and_then(|one| Ok(limits::check_sentence(model.settings(), &one).map(|()| one)?));
            let sentence = match checked {
                Ok(sentence) => sentence,
                Err(error) => break Err(error),
            };
            let mut waiting = waiting.lock();
            changed.wait_while(&mut waiting, |waiting| waiting.tokens >= most && !waiting.is_abandoned);
            if waiting.is_abandoned {
                return;
            }
            waiting.tokens += sentence.len() + sentence.words().map(str::len).sum::<usize>() / BYTES_A_TOKEN;
            waiting.sentences.push(sentence);
            changed.notify_all();
        };
        waiting.lock().end = Some(end);
        changed.notify_all();
    });

    let (waiting, changed) = &*queue;
    let (sender, receiver) = sync_channel::<(Vec<Sentence>, Vec<Vec<u32>>)>(0);
    thread::scope(|scope| {
        let writer = scope.spawn(move || receiver.iter().try_for_each(|(sentences, tags)| write(&sentences, &tags)));
        let tagged = loop {
            let mut waiting = waiting.lock();
            changed.wait_while(&mut waiting, |waiting| waiting.sentences.is_empty() && waiting.end.is_none());
            if waiting.sentences.is_empty() {
                break waiting.end.take().unwrap_or(Ok(()));
            }
            let sentences = std::mem::take(&mut waiting.sentences);
            waiting.tokens = 0;
            drop(waiting);
            changed.notify_all();
            match tagger.tag(&sentences).map(|tags| sender.send((sentences, tags))) {
                Ok(Ok(())) => {}
                Ok(Err(_writer_failed)) => break Ok(()),
                Err(error) => break Err(error.into()),
            }
        };
        waiting.lock().is_abandoned = true;
        changed.notify_all();
        drop(sender);
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(tagged)
    })
}

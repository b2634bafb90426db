//! A sentence: its words, their labels and any other columns, in two allocations.

use std::borrow::Cow;
use std::sync::Arc;

use super::echo::Echo;
use super::{Label, Place, Role, Scheme, Span, Spelling, UNLABELLED, normalize, spans, with_adjacency};

#[derive(Clone, Debug)]
pub struct Sentence {
    /// Every cell, token after token: the word, the label (empty for none), then `shape.others`.
    text: Box<str>,
    /// Cell `c` is `text[bounds[c]..bounds[c + 1]]`.
    bounds: Box<[u32]>,
    len: u32,
    stride: u32,
    /// The line of the first token.
    pub(super) line: u64,
    pub(super) shape: Arc<Shape>,
    /// `None` for entity labels whose scheme only the whole corpus can tell.
    pub(super) scheme: Option<Scheme>,
    pub(super) echo: Option<Box<Echo>>,
}

/// What the sentences of a file have in common.
#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    pub file: String,
    pub spelling: Spelling,
    pub others: Vec<Other>,
}

/// A column besides the words and the labels in use.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Other {
    /// Its place in the file, from 1.
    pub number: usize,
    pub name: Option<String>,
    /// It holds labels of some kind, so no model may read it.
    pub hidden: bool,
    /// Its values look like entity labels, as chunks do too.
    pub entities: bool,
}

impl Sentence {
    /// An unlabelled sentence. Panics if a word is empty.
    pub fn from_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::labelled(words, std::iter::empty::<&str>())
    }

    /// A sentence with entity labels such as `B-PER` and `O`, or else with plain tags. `_` leaves a word unlabelled.
    /// Panics if a word is empty.
    pub fn labelled(
        words: impl IntoIterator<Item = impl AsRef<str>>,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        Self::with_columns(words, labels, &[])
    }

    /// As [`Sentence::labelled`], with other columns: each by its number in a file, and with a value for each word.
    pub fn with_columns(
        words: impl IntoIterator<Item = impl AsRef<str>>,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
        columns: &[(usize, &[String])],
    ) -> Self {
        let labels: Vec<_> = labels.into_iter().collect();
        let labels = labels.iter().map(|label| Some(label.as_ref()).filter(|&label| label != UNLABELLED).unwrap_or(""));
        let spelling = Spelling::default();
        let canonical = |label| if matches!(label, "" | "?") { Some(String::new()) } else { spelling.canonical(label) };
        let entities: Option<Vec<String>> = labels.clone().map(canonical).collect();
        let scheme = entities.is_none().then_some(Scheme::Plain);
        let mut labels = entities.unwrap_or_else(|| labels.map(str::to_owned).collect()).into_iter();
        let mut cells = Cells::default();
        for (i, word) in words.into_iter().enumerate() {
            assert!(!word.as_ref().is_empty(), "a word is never empty");
            cells.push(&normalize(word.as_ref()));
            cells.push(&labels.next().unwrap_or_default());
            columns.iter().for_each(|(_, values)| cells.push(&normalize(&values[i])));
        }
        let others =
            columns.iter().map(|&(number, _)| Other { number, name: None, hidden: false, entities: false }).collect();
        cells.finish(Arc::new(Shape { others, ..Shape::default() }), scheme)
    }

    /// A sentence whose entities are `spans`, which must not overlap. A type may have any name, or none.
    /// Panics if a word is empty.
    pub fn with_entities(words: &[&str], spans: &[Span<&str>]) -> Self {
        let mut sentence = Self::labelled(words, std::iter::repeat_n("O", words.len()));
        sentence.scheme = Some(Scheme::Iob2);
        sentence.add_entities(spans);
        sentence
    }

    /// Labels the words of `spans`, which must be in order and apart, as entities.
    pub fn add_entities(&mut self, spans: &[Span<&str>]) {
        let scheme = self.scheme.unwrap_or(Scheme::Iob2);
        let spelling = Spelling::default();
        let mut labels = vec![None; self.len()];
        for (span, adjacent) in with_adjacency(spans.iter().copied()) {
            for (i, label) in labels.iter_mut().enumerate().take(span.end).skip(span.start) {
                *label = Some(spelling.spell(scheme.letter(scheme.role(&span, i, adjacent)), span.kind));
            }
        }
        self.rewrite(1, |i, label| labels[i].take().unwrap_or_else(|| label.into()));
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Word `i`, in NFC and never empty.
    #[inline(always)]
    pub fn word(&self, i: usize) -> &str {
        self.cell(i, 0)
    }

    #[inline]
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|i| self.word(i))
    }

    /// The canonical label of word `i`, or `None` where it is unlabelled.
    #[inline(always)]
    pub fn label(&self, i: usize) -> Option<&str> {
        Some(self.cell(i, 1)).filter(|label| !label.is_empty())
    }

    #[inline]
    pub fn labels(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
        (0..self.len()).map(|i| self.label(i))
    }

    /// What column `number` of the file (from 1) has for word `i`. Columns of labels are never given out.
    #[inline]
    pub fn column(&self, i: usize, number: usize) -> Option<&str> {
        let other = self.shape.others.iter().position(|other| other.number == number && !other.hidden)?;
        Some(self.other(i, other))
    }

    /// Whether the labels are plain tags, which form no entities.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.scheme == Some(Scheme::Plain)
    }

    /// The scheme of the corpus that the sentence is in.
    pub fn scheme(&self) -> Option<Scheme> {
        self.scheme
    }

    /// How the sentence's file spells entity labels.
    pub fn spelling(&self) -> &Spelling {
        &self.shape.spelling
    }

    /// How many words have no label.
    pub fn unlabelled(&self) -> usize {
        self.bounds[1..].chunks_exact(self.stride as usize).filter(|cell| cell[0] == cell[1]).count()
    }

    /// The entity label of word `i`, taken apart. An unlabelled word is outside.
    #[inline(always)]
    pub fn entity_label(&self, i: usize) -> Label<&str> {
        match self.letter(i) {
            b'O' => Label { role: Role::Outside, kind: "" },
            _ => Label::of(self.cell(i, 1)),
        }
    }

    /// The first byte of the label of word `i`, and `O` where it has none.
    #[inline(always)]
    pub(super) fn letter(&self, i: usize) -> u8 {
        let cell = i * self.stride as usize + 1;
        if self.bounds[cell] == self.bounds[cell + 1] { b'O' } else { self.text.as_bytes()[self.bounds[cell] as usize] }
    }

    /// The entities, by conlleval's rule.
    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = Span<&str>> {
        let end = if self.is_plain() { 0 } else { self.len() };
        spans(end, |i| self.entity_label(i))
    }

    /// Whether an unlabelled neighbour could be part of `span`: the one before it, and the one after it.
    pub fn open_sides<Kind>(&self, span: &Span<Kind>) -> (bool, bool) {
        let unlabelled = |i: usize| i < self.len() && self.label(i).is_none();
        (
            unlabelled(span.start.wrapping_sub(1)) && self.entity_label(span.start).role.is_continuation(),
            unlabelled(span.end) && self.entity_label(span.end - 1).role.is_open(),
        )
    }

    /// Whether the entity of `span` is known to have begun in the unlabelled word before it. Where first tokens are
    /// marked, `_ I-PER` says so.
    fn has_begun<Kind>(&self, span: &Span<Kind>) -> bool {
        self.open_sides(span).0 && self.scheme.is_some_and(Scheme::marks_starts)
    }

    /// Where the entity of `span` may lie, to within one word of it on each side, given its unlabelled neighbours.
    pub(super) fn extents<Kind>(&self, span: &Span<Kind>) -> impl Iterator<Item = Span<()>> + Clone + use<Kind> {
        let (open_before, open_after) = self.open_sides(span);
        let starts = span.start - usize::from(open_before)..=span.start - usize::from(self.has_begun(span));
        let ends = span.end..=span.end + usize::from(open_after);
        starts.flat_map(move |start| ends.clone().map(move |end| Span { start, end, kind: () }))
    }

    /// The entity labels as `scheme` would have them, and `None` where the word is unlabelled. An entity that may go
    /// on in an unlabelled word is not closed, so `B-LOC _` stays as it is in every scheme that marks starts.
    pub fn in_scheme(&self, scheme: Scheme) -> Vec<Option<Label<&str>>> {
        let mut labels: Vec<_> =
            self.labels().map(|label| label.filter(|_| !self.is_plain()).map(|_| Label::of("O"))).collect();
        for (span, adjacent) in with_adjacency(self.spans()) {
            let start = span.start - usize::from(self.has_begun(&span));
            let end = span.end + usize::from(self.open_sides(&span).1);
            let extent = Span { start, end, kind: () };
            for (i, label) in labels.iter_mut().enumerate().take(span.end).skip(span.start) {
                *label = Some(Label { role: scheme.role(&extent, i, adjacent), kind: span.kind });
            }
        }
        labels
    }

    /// Where the sentence's first token is.
    pub fn place(&self) -> Place {
        Place { file: self.shape.file.clone(), line: self.line }
    }

    pub(super) fn other(&self, i: usize, other: usize) -> &str {
        self.cell(i, 2 + other)
    }

    /// Replaces the labels for which `respell` has a new spelling.
    pub(super) fn respell<'a>(&mut self, respell: impl Fn(&str) -> Option<&'a str>) {
        if !self.labels().flatten().any(|label| respell(label).is_some()) {
            return;
        }
        self.rewrite(1, |_, label| respell(label).unwrap_or(label).into());
    }

    /// This sentence with each word in another form, which must not be empty.
    pub fn with_words(&self, form: impl Fn(&str) -> Cow<str>) -> Cow<'_, Sentence> {
        let mut sentence = Cow::Borrowed(self);
        if self.words().any(|word| form(word) != word) {
            sentence.to_mut().rewrite(0, |_, word| form(word).into());
        }
        sentence
    }

    /// This sentence with each word of an entity in another form, which must not be empty, and labelled `O`.
    pub fn with_entities_disguised(&self, mut form: impl FnMut(&str) -> String) -> Sentence {
        let is_outside = |i: usize| self.letter(i) == b'O';
        let mut sentence = self.clone();
        sentence.rewrite(0, |i, word| if is_outside(i) { word.into() } else { form(word) });
        sentence.rewrite(1, |i, label| if is_outside(i) { label } else { "O" }.into());
        sentence
    }

    /// This sentence, said to come from `place`.
    pub fn placed(mut self, place: Place) -> Sentence {
        Arc::make_mut(&mut self.shape).file = place.file;
        Sentence { line: place.line, ..self }
    }

    /// The size of its text, with the lines that it was read from if they were kept.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.echo.as_ref().map_or(0, |echo| echo.text.len())
    }

    pub fn set_line(&mut self, line: u64) {
        self.line = line;
    }

    /// This sentence without the lines that it was read from.
    pub fn without_rows(self) -> Sentence {
        Sentence { echo: None, ..self }
    }

    fn rewrite(&mut self, rewritten: usize, mut rewrite: impl FnMut(usize, &str) -> String) {
        let mut cells = Cells::default();
        for i in 0..self.len() {
            for column in 0..self.stride as usize {
                let cell = self.cell(i, column);
                if column == rewritten { cells.push(&rewrite(i, cell)) } else { cells.push(cell) }
            }
        }
        (self.text, self.bounds) = (cells.text.into(), cells.bounds.into());
    }

    #[inline(always)]
    fn cell(&self, i: usize, column: usize) -> &str {
        let cell = i * self.stride as usize + column;
        &self.text[self.bounds[cell] as usize..self.bounds[cell + 1] as usize]
    }
}

/// The cells of a sentence being built. Its buffers serve sentence after sentence.
pub(super) struct Cells {
    text: String,
    bounds: Vec<u32>,
}

impl Default for Cells {
    fn default() -> Self {
        Self { text: String::new(), bounds: vec![0] }
    }
}

impl Cells {
    #[inline]
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.bounds.push(u32::try_from(self.text.len()).expect("a sentence is under 4 GiB"));
    }

    /// The cell pushed `back` cells before the last.
    pub fn before_last(&self, back: usize) -> &str {
        let end = self.bounds.len() - 1 - back;
        &self.text[self.bounds[end - 1] as usize..self.bounds[end] as usize]
    }

    /// The memory that the cells take.
    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.bounds[..])
    }

    pub fn finish(&mut self, shape: Arc<Shape>, scheme: Option<Scheme>) -> Sentence {
        let stride = 2 + shape.others.len() as u32;
        let (text, bounds) = (self.text.as_str().into(), self.bounds.as_slice().into());
        let len = (self.bounds.len() as u32 - 1) / stride;
        self.text.clear();
        self.bounds.truncate(1);
        Sentence { text, bounds, len, stride, line: 0, shape, scheme, echo: None }
    }
}

//! A sentence: the view of a labelled text as tokens, each with its tag in the layer in use.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::cells::{CellsBuilder, EXTRAS, LABELS, WORDS};
use super::schema::{ExtraColumn, Schema};
use super::{
    Label, LabelledText, Place, Role, Scheme, Span, Spelling, UNLABELLED, normalize, spans,
    with_adjacency,
};

/// A labelled text that has tokens. The [`Splitter`](super::Splitter) makes sentences of any text.
#[derive(Clone, Debug)]
pub struct Sentence(pub(super) LabelledText);

impl Sentence {
    /// An unlabelled sentence. Panics if a word is empty.
    pub fn from_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::labelled(words, std::iter::empty::<&str>())
    }

    /// A sentence with entity labels such as `B-PER` and `O`, or else with plain tags. `_` leaves a
    /// word unlabelled. Panics if a word is empty.
    pub fn labelled(
        words: impl IntoIterator<Item = impl AsRef<str>>,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        Self::with_columns(words, labels, &[])
    }

    /// As [`Sentence::labelled`], with other columns: each by its number in a file, and with a
    /// value for each word.
    pub fn with_columns(
        words: impl IntoIterator<Item = impl AsRef<str>>,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
        columns: &[(usize, &[String])],
    ) -> Self {
        let labels: Vec<_> = labels.into_iter().collect();
        let layer = (!labels.is_empty()).then(|| "labels".to_owned());
        let labels = labels.iter().map(|label| {
            Some(label.as_ref())
                .filter(|&label| label != UNLABELLED)
                .unwrap_or("")
        });
        let spelling = Spelling::default();
        let canonical = |label| {
            if matches!(label, "" | "?") {
                Some(String::new())
            } else {
                spelling.canonical(label)
            }
        };
        let entities: Option<Vec<String>> = labels.clone().map(canonical).collect();
        let scheme = entities.is_none().then_some(Scheme::Plain);
        let mut labels = entities
            .unwrap_or_else(|| labels.map(str::to_owned).collect())
            .into_iter();
        let mut cells = CellsBuilder::default();
        for (i, word) in words.into_iter().enumerate() {
            assert!(!word.as_ref().is_empty(), "a word is never empty");
            cells.push(&normalize(word.as_ref()));
            cells.push(&labels.next().unwrap_or_default());
            columns
                .iter()
                .for_each(|(_, values)| cells.push(&normalize(&values[i])));
        }
        let extras = columns
            .iter()
            .map(|&(number, _)| ExtraColumn {
                number,
                ..ExtraColumn::default()
            })
            .collect();
        let schema = Arc::new(Schema {
            file: String::new(),
            layer,
            spelling,
            extras,
        });
        Self(LabelledText {
            cells: cells.finish(columns.len()),
            original: None,
            scheme,
            schema,
            line: 0,
            source: None,
        })
    }

    /// A sentence whose entities are `spans`, which must not overlap. A type may have any name, or
    /// none.
    /// Panics if a word is empty.
    pub fn with_entities(words: &[&str], spans: &[Span<&str>]) -> Self {
        let mut sentence = Self::labelled(words, std::iter::repeat_n("O", words.len()));
        sentence.0.scheme = Some(Scheme::Iob2);
        sentence.add_entities(spans);
        sentence
    }

    /// Labels the words of `spans`, which must be in order and apart, as entities.
    pub fn add_entities(&mut self, spans: &[Span<&str>]) {
        let scheme = self.0.scheme.unwrap_or(Scheme::Iob2);
        let spelling = Spelling::default();
        let mut labels = vec![None; self.len()];
        for (span, adjacent) in with_adjacency(spans.iter().copied()) {
            for (i, label) in labels
                .iter_mut()
                .enumerate()
                .take(span.end)
                .skip(span.start)
            {
                *label =
                    Some(spelling.spell(scheme.letter(scheme.role(&span, i, adjacent)), span.kind));
            }
        }
        self.0.cells.rewrite(LABELS, |i, label| {
            labels[i].take().unwrap_or_else(|| label.into())
        });
    }

    pub fn text(&self) -> &LabelledText {
        &self.0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.token_count()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Word `i`, in NFC and never empty.
    #[inline(always)]
    pub fn word(&self, i: usize) -> &str {
        self.cell(i, WORDS)
    }

    #[inline]
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator + Clone {
        self.0.words()
    }

    /// The canonical label of word `i`, or `None` where it is unlabelled.
    #[inline(always)]
    pub fn label(&self, i: usize) -> Option<&str> {
        Some(self.cell(i, LABELS)).filter(|label| !label.is_empty())
    }

    #[inline]
    pub fn labels(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
        (0..self.len()).map(|i| self.label(i))
    }

    /// What column `number` of the file (from 1) has for word `i`. Columns of labels are never
    /// given out.
    #[inline]
    pub fn column(&self, i: usize, number: usize) -> Option<&str> {
        let place = self
            .0
            .schema
            .extras
            .iter()
            .position(|extra| extra.number == number && !extra.hidden)?;
        Some(self.extra(i, place))
    }

    /// Whether the labels are plain tags, which form no entities.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.0.scheme == Some(Scheme::Plain)
    }

    /// The scheme of the corpus that the sentence is in.
    pub fn scheme(&self) -> Option<Scheme> {
        self.0.scheme
    }

    /// How the sentence's file spells entity labels.
    pub fn spelling(&self) -> &Spelling {
        &self.0.schema.spelling
    }

    /// How many words have no label.
    pub fn unlabelled(&self) -> usize {
        self.0.cells.unlabelled()
    }

    /// The entity label of word `i`, taken apart. An unlabelled word is outside.
    #[inline(always)]
    pub fn entity_label(&self, i: usize) -> Label<&str> {
        match self.letter(i) {
            b'O' => Label {
                role: Role::Outside,
                kind: "",
            },
            _ => Label::of(self.cell(i, LABELS)),
        }
    }

    /// The first byte of the label of word `i`, and `O` where it has none.
    #[inline(always)]
    pub(super) fn letter(&self, i: usize) -> u8 {
        self.0.cells.first_byte(i, LABELS).unwrap_or(b'O')
    }

    /// The entities, by conlleval's rule.
    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = Span<&str>> {
        let end = if self.is_plain() { 0 } else { self.len() };
        spans(end, |i| self.entity_label(i))
    }

    /// Whether an unlabelled neighbour could be part of `span`: the one before it, and the one
    /// after it.
    pub fn open_sides<Kind>(&self, span: &Span<Kind>) -> (bool, bool) {
        let unlabelled = |i: usize| i < self.len() && self.label(i).is_none();
        (
            unlabelled(span.start.wrapping_sub(1))
                && self.entity_label(span.start).role.is_continuation(),
            unlabelled(span.end) && self.entity_label(span.end - 1).role.is_open(),
        )
    }

    /// Whether the entity of `span` is known to have begun in the unlabelled word before it. Where
    /// first tokens are marked, `_ I-PER` says so.
    fn has_begun<Kind>(&self, span: &Span<Kind>) -> bool {
        self.open_sides(span).0 && self.0.scheme.is_some_and(Scheme::marks_starts)
    }

    /// Where the entity of `span` may lie, to within one word of it on each side, given its
    /// unlabelled neighbours.
    pub(super) fn extents<Kind>(
        &self,
        span: &Span<Kind>,
    ) -> impl Iterator<Item = Span<()>> + Clone + use<Kind> {
        let (open_before, open_after) = self.open_sides(span);
        let starts =
            span.start - usize::from(open_before)..=span.start - usize::from(self.has_begun(span));
        let ends = span.end..=span.end + usize::from(open_after);
        starts.flat_map(move |start| {
            ends.clone().map(move |end| Span {
                start,
                end,
                kind: (),
            })
        })
    }

    /// The entity labels as `scheme` would have them, and `None` where the word is unlabelled. An
    /// entity that may go on in an unlabelled word is not closed, so `B-LOC _` stays as it is in
    /// every scheme that marks starts.
    pub fn in_scheme(&self, scheme: Scheme) -> Vec<Option<Label<&str>>> {
        let mut labels: Vec<_> = self
            .labels()
            .map(|label| label.filter(|_| !self.is_plain()).map(|_| Label::of("O")))
            .collect();
        for (span, adjacent) in with_adjacency(self.spans()) {
            let start = span.start - usize::from(self.has_begun(&span));
            let end = span.end + usize::from(self.open_sides(&span).1);
            let extent = Span {
                start,
                end,
                kind: (),
            };
            for (i, label) in labels
                .iter_mut()
                .enumerate()
                .take(span.end)
                .skip(span.start)
            {
                *label = Some(Label {
                    role: scheme.role(&extent, i, adjacent),
                    kind: span.kind,
                });
            }
        }
        labels
    }

    /// Where the sentence's first token is.
    pub fn place(&self) -> Place {
        self.0.place()
    }

    pub(super) fn extra(&self, i: usize, place: usize) -> &str {
        self.cell(i, EXTRAS + place)
    }

    /// Replaces the labels for which `respell` has a new spelling.
    pub(super) fn respell<'a>(&mut self, respell: impl Fn(&str) -> Option<&'a str>) {
        if !self
            .labels()
            .flatten()
            .any(|label| respell(label).is_some())
        {
            return;
        }
        self.0
            .cells
            .rewrite(LABELS, |_, label| respell(label).unwrap_or(label).into());
    }

    /// This sentence with each word in another form, which must not be empty.
    pub fn with_words(&self, form: impl Fn(&str) -> Cow<str>) -> Cow<'_, Sentence> {
        let mut sentence = Cow::Borrowed(self);
        if self.words().any(|word| form(word) != word) {
            sentence
                .to_mut()
                .0
                .cells
                .rewrite(WORDS, |_, word| form(word).into());
        }
        sentence
    }

    /// This sentence with each word of an entity in another form, which must not be empty, and
    /// labelled `O`.
    pub fn with_entities_disguised(&self, mut form: impl FnMut(&str) -> String) -> Sentence {
        let is_outside = |i: usize| self.letter(i) == b'O';
        let mut sentence = self.clone();
        sentence.0.original = None;
        sentence.0.cells.rewrite(WORDS, |i, word| {
            if is_outside(i) {
                word.into()
            } else {
                form(word)
            }
        });
        sentence.0.cells.rewrite(LABELS, |i, label| {
            if is_outside(i) { label } else { "O" }.into()
        });
        sentence
    }

    /// This sentence, said to come from `place`.
    pub fn placed(mut self, place: Place) -> Sentence {
        Arc::make_mut(&mut self.0.schema).file = place.file;
        self.0.line = place.line;
        self
    }

    /// Makes one word of each token that `continues` and the token before it, with `joiner` between
    /// them. The words lose their labels and other columns.
    pub fn join_tokens(&mut self, joiner: char, continues: impl Fn(usize) -> bool) {
        let mut groups: Vec<Range<usize>> = Vec::new();
        for token in 0..self.len() {
            match groups.last_mut() {
                Some(group) if continues(token) => group.end += 1,
                _ => groups.push(token..token + 1),
            }
        }
        let mut cells = CellsBuilder::default();
        for group in &groups {
            let mut word = self.word(group.start).to_owned();
            for token in group.clone().skip(1) {
                word.push(joiner);
                word.push_str(self.word(token));
            }
            cells.push(&normalize(&word));
            cells.push("");
        }
        let text = &mut self.0;
        text.cells = cells.finish(0);
        text.source = None;
        if !text.schema.extras.is_empty() {
            text.schema = Schema::unlabelled(&text.schema.file);
        }
        if let Some(tokens) = text
            .original
            .as_mut()
            .and_then(|original| original.tokens.as_mut())
        {
            *tokens = groups
                .iter()
                .map(|group| tokens[group.start].start..tokens[group.end - 1].end)
                .collect();
        }
    }

    /// Whether the splitter chose its tokens.
    pub fn is_split(&self) -> bool {
        self.0
            .original
            .as_ref()
            .is_some_and(|original| original.is_split)
    }

    /// As [`LabelledText::bytes`].
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// This sentence without the lines that it was read from.
    pub fn without_rows(mut self) -> Sentence {
        self.0.source = None;
        self
    }

    #[inline(always)]
    fn cell(&self, i: usize, column: usize) -> &str {
        self.0.cells.get(i, column)
    }
}

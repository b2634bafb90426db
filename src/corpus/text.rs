//! The labelled text, which every format is read into: a string, its tokens if the file gave any,
//! and named layers of spans.
//!
//! Each part is stored in the form in which it came, and the other form is derived on request. A
//! file of rows has no string, so that is its words joined by spaces. A layer that came as tags
//! keeps them, since `check` and strict scoring must see an illegal sequence as it was written, and
//! its spans are decoded from them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::cells::{Cells, EXTRAS, LABELS, WORDS};
use super::schema::Schema;
use super::source::SourceLines;
use super::{CharSpan, Id, Label, Layer, Place, Role, Scheme, Span, Spelling, UNLABELLED, spans};

#[derive(Clone, Debug)]
pub struct LabelledText {
    /// The words, their tags and any other columns. There are no rows until there are tokens.
    pub(super) cells: Cells,
    /// `None` where the file gave only tokens.
    pub(super) original: Option<Box<Original>>,
    /// That of the labels in use. `None` for entity labels whose scheme only the whole corpus can
    /// tell.
    pub(super) scheme: Option<Scheme>,
    pub(super) schema: Arc<Schema>,
    /// The line on which it begins, or 0.
    pub(super) line: u64,
    pub(super) source: Option<Box<SourceLines>>,
}

/// A string as it was typed, and what was given as offsets into it.
#[derive(Clone, Debug, Default)]
pub(super) struct Original {
    pub string: String,
    /// The code points of the input before `string`.
    pub start: usize,
    /// Bytes of `string`, in order.
    pub tokens: Option<Vec<Range<usize>>>,
    pub layers: Vec<Layer>,
    pub id: Option<Id>,
    /// The string is some lines of a file of raw text, and not one record.
    pub is_running_text: bool,
    /// The tokens are the splitter's choice, so they may be joined.
    pub is_split: bool,
}

impl Original {
    /// `words`, with a space between each two.
    pub fn joining<'a>(words: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let mut string = String::new();
        let mut tokens = Vec::with_capacity(words.len());
        for word in words {
            if !tokens.is_empty() {
                string.push(' ');
            }
            tokens.push(string.len()..string.len() + word.len());
            string.push_str(word);
        }
        Self {
            string,
            tokens: Some(tokens),
            ..Self::default()
        }
    }
}

/// The string of a text, and where its tokens lie in it.
pub struct Surface<'a>(Cow<'a, Original>);

impl Surface<'_> {
    pub fn string(&self) -> &str {
        &self.0.string
    }

    /// The code points of the input before the string.
    pub fn start(&self) -> usize {
        self.0.start
    }

    /// Bytes of the string.
    pub fn tokens(&self) -> &[Range<usize>] {
        self.0.tokens.as_deref().unwrap_or_default()
    }

    /// Each token's code points in the input.
    pub fn offsets(&self) -> Vec<[usize; 2]> {
        self.offsets_from(self.start())
    }

    fn offsets_from(&self, start: usize) -> Vec<[usize; 2]> {
        let mut byte = 0;
        let mut count = start;
        let mut advance = |to: usize| {
            count += self.string()[byte..to].chars().count();
            byte = to;
            count
        };
        self.tokens()
            .iter()
            .map(|token| [advance(token.start), advance(token.end)])
            .collect()
    }
}

impl LabelledText {
    /// A text that has no tokens yet.
    pub(super) fn unsplit(original: Original, schema: Arc<Schema>, line: u64) -> Self {
        Self {
            cells: Cells::default(),
            original: Some(original.into()),
            scheme: None,
            schema,
            line,
            source: None,
        }
    }

    #[inline]
    pub fn has_tokens(&self) -> bool {
        self.original
            .as_ref()
            .is_none_or(|original| original.tokens.is_some())
    }

    #[inline]
    pub fn token_count(&self) -> usize {
        self.cells.rows()
    }

    /// The tokens in NFC.
    #[inline]
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator + Clone {
        (0..self.token_count()).map(|token| self.cells.get(token, WORDS))
    }

    pub fn surface(&self) -> Surface<'_> {
        Surface(match &self.original {
            Some(original) => Cow::Borrowed(original),
            None => Cow::Owned(Original::joining(self.words())),
        })
    }

    /// The size of its string and its cells, with the lines that it was read from if they were
    /// kept.
    pub fn bytes(&self) -> usize {
        let string = self
            .original
            .as_ref()
            .map_or(0, |original| original.string.len());
        let source = self.source.as_ref().map_or(0, |source| source.text.len());
        string + self.cells.text_bytes() + source
    }

    /// The `id` of its record.
    pub fn id(&self) -> Option<&Id> {
        self.original.as_ref()?.id.as_ref()
    }

    /// Where it begins.
    pub fn place(&self) -> Place {
        Place {
            file: self.schema.file.clone(),
            line: self.line,
        }
    }

    /// The layers that were given as spans, then the column of labels in use, then other columns of
    /// entity labels.
    /// A column without a name goes by its number.
    pub fn layers(&self) -> Vec<Layer> {
        let mut layers = self
            .original
            .as_ref()
            .map_or_else(Vec::new, |original| original.layers.clone());
        let offsets = self.surface().offsets_from(0);
        let is_given = |name: &str| layers.iter().any(|layer| layer.name == name);
        if self
            .schema
            .layer
            .as_deref()
            .is_some_and(|name| !is_given(name))
        {
            layers.push(self.label_layer(&offsets));
        }
        for (column, extra) in (EXTRAS..).zip(&self.schema.extras) {
            let name = extra
                .name
                .clone()
                .unwrap_or_else(|| extra.number.to_string());
            let Some(spelling) = &extra.spelling else {
                continue;
            };
            if layers.iter().all(|layer| layer.name != name) {
                layers.push(self.decode(name, &offsets, |token| {
                    parse(spelling, self.cells.get(token, column))
                }));
            }
        }
        layers
    }

    /// Removes the layer that was given as spans under this name, and returns its spans.
    pub fn take_spans(&mut self, name: &str) -> Vec<CharSpan> {
        let Some(original) = &mut self.original else {
            return Vec::new();
        };
        let mut named = original.layers.extract_if(.., |layer| layer.name == name);
        named.next().map_or_else(Vec::new, |layer| layer.spans)
    }

    /// The labels in use, over tokens that lie at `offsets`. A plain tag is a span of one token.
    pub(super) fn label_layer(&self, offsets: &[[usize; 2]]) -> Layer {
        let label = |token: usize| match self.cells.get(token, LABELS) {
            "" => None,
            tag if self.scheme == Some(Scheme::Plain) => Some(Label {
                role: Role::Single,
                kind: tag,
            }),
            tag => Some(Label::of(tag)),
        };
        self.decode(
            self.schema.layer.clone().unwrap_or_default(),
            offsets,
            label,
        )
    }

    /// Reads tags by conlleval's rule. An unlabelled token is a span without a label.
    fn decode<'a>(
        &self,
        name: String,
        offsets: &[[usize; 2]],
        label: impl Fn(usize) -> Option<Label<&'a str>>,
    ) -> Layer {
        let labels: Vec<_> = (0..self.token_count()).map(label).collect();
        let outside = Label {
            role: Role::Outside,
            kind: "",
        };
        let labelled = spans(labels.len(), |token| labels[token].unwrap_or(outside));
        let labelled = labelled.map(|Span { start, end, kind }| Span {
            start,
            end,
            kind: Some(kind),
        });
        let unlabelled = (0..labels.len()).filter(|&token| labels[token].is_none());
        let unlabelled = unlabelled.map(|token| Span {
            start: token,
            end: token + 1,
            kind: None,
        });
        Layer::of_tokens(name, offsets, labelled.chain(unlabelled))
    }
}

/// `None` for a token that is unlabelled, or whose label is broken.
fn parse<'a>(spelling: &Spelling, tag: &'a str) -> Option<Label<&'a str>> {
    let (letter, kind) = spelling.parse(tag).filter(|_| tag != UNLABELLED)?;
    Some(Label {
        role: Role::of(letter),
        kind,
    })
}

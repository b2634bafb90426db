//! Writing sentences in any format and scheme, so that reading them gives the same words and
//! labels.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::read::{is_markup, is_reserved_name, wrapping};
use super::schema::ExtraColumn;
use super::source::Syntax;
use super::{CharSpan, Corpus, Format, Label, Place, Scheme, Sentence, Spelling, UNLABELLED};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the output failed")]
    Io(#[from] io::Error),
    #[error(
        "{place}: {text:?} in this sentence would not be read back from a table\nhelp: convert to JSON Lines, which can hold any text"
    )]
    Cell { place: Place, text: String },
    #[error(
        "plain tags form no spans\nhelp: choose another format, or a column of entity labels with --label-column"
    )]
    PlainSpans,
    #[error(
        "{from} cannot become {to}\nhelp: choose another scheme, or another column with --label-column"
    )]
    Scheme { from: Scheme, to: Scheme },
}

/// Writes the sentence's rows as they were read, each with its label appended; a line of JSON gets
/// one more key.
/// A sentence that has no rows, as from raw text, is written as words and labels.
pub fn write_tagged(
    out: &mut impl Write,
    sentence: &Sentence,
    labels: &[impl AsRef<str>],
) -> io::Result<()> {
    assert_eq!(labels.len(), sentence.len(), "a label for each word");
    let labels = labels.iter().map(AsRef::as_ref);
    let Some(source) = &sentence.0.source else {
        for (word, label) in sentence.words().zip(labels) {
            [word, "\t", label, "\n"]
                .iter()
                .try_for_each(|part| out.write_all(part.as_bytes()))?;
        }
        return out.write_all(b"\n");
    };
    source.write_appending(out, labels)
}

/// Writes sentences of one corpus. Where their format stays the same, so does everything in their
/// lines but the labels.
pub struct Writer<'a> {
    corpus: &'a Corpus,
    format: Format,
    /// The scheme to change to.
    scheme: Option<Scheme>,
    spelling: Spelling,
    keeps_rows: bool,
    /// The places among the other columns of those that go before the label, and of those that go
    /// after it.
    before: Vec<usize>,
    after: Vec<usize>,
}

impl<'a> Writer<'a> {
    pub fn new(
        corpus: &'a Corpus,
        format: Format,
        scheme: Option<Scheme>,
    ) -> Result<Self, WriteError> {
        let is_plain = corpus.scheme == Scheme::Plain;
        if let Some(to) = scheme.filter(|&to| (to == Scheme::Plain) != is_plain) {
            return Err(WriteError::Scheme {
                from: corpus.scheme,
                to,
            });
        } else if is_plain && format == Format::Spans {
            return Err(WriteError::PlainSpans);
        }
        let scheme = scheme.filter(|_| !is_plain && format != Format::Spans);
        let spelling = corpus
            .spelling
            .clone()
            .able_to_write(scheme.unwrap_or(corpus.scheme));
        let mut writer = Self {
            corpus,
            format,
            scheme,
            spelling,
            keeps_rows: false,
            before: Vec::new(),
            after: Vec::new(),
        };
        writer.keeps_rows = writer.can_keep_rows();

        let others = writer.extras();
        let has_same_columns = |sentence: &Sentence| {
            let own = &sentence.0.schema.extras;
            own.len() == others.len()
                && own
                    .iter()
                    .zip(others)
                    .all(|(own, other)| own.is_like(other))
        };
        let is_shared = corpus.sentences.iter().all(has_same_columns);
        if is_shared
            && corpus
                .files
                .iter()
                .all(|file| file.format != Format::Conllu)
            && format != Format::Spans
        {
            // A reader takes the first column of entity labels, or else the last column, so the
            // label must be that.
            let kept = |hidden: bool| {
                let fits = |other: &ExtraColumn| {
                    other.hidden == hidden
                        && if other.spelling.is_some() {
                            !is_plain
                        } else {
                            !hidden
                        }
                };
                (0..others.len())
                    .filter(|&place| fits(&others[place]))
                    .collect::<Vec<_>>()
            };
            writer.before = kept(false);
            writer.after = kept(true);
            if format == Format::Conllu {
                writer.before.truncate(usize::from(!is_plain));
                writer.after.clear();
            }
        }
        Ok(writer)
    }

    /// The numbers of the input's columns that are not written.
    pub fn dropped_columns(&self) -> Vec<usize> {
        let is_kept =
            |place| self.keeps_rows || self.before.contains(&place) || self.after.contains(&place);
        self.extras()
            .iter()
            .enumerate()
            .filter(|&(place, _)| !is_kept(place))
            .map(|(_, other)| other.number)
            .collect()
    }

    pub fn write(&self, out: &mut impl Write, sentences: &[&Sentence]) -> Result<(), WriteError> {
        let sources = || {
            sentences
                .iter()
                .filter_map(|sentence| sentence.0.source.as_deref())
        };
        // Neighbours with the same value in the sentence column would be read as one.
        let would_merge = sources()
            .zip(sources().skip(1))
            .any(|(one, next)| !one.id.is_empty() && one.id == next.id);
        if self.format == Format::Csv {
            // Without the mark, spreadsheets take UTF-8 for the system's old encoding.
            out.write_all("\u{feff}".as_bytes())?;
        }
        if self.keeps_rows && !would_merge {
            sources()
                .take(1)
                .try_for_each(|source| source.write_head(out))?;
            for (sentence, source) in sentences.iter().zip(sources()) {
                source.write_body(out, self.scheme.map(|_| self.labels(sentence)).as_deref())?;
            }
            return Ok(());
        }
        if self.format == Format::Csv {
            let names = |places: &[usize]| {
                places
                    .iter()
                    .map(|&place| self.name(place))
                    .collect::<Vec<_>>()
            };
            let header = [
                vec!["sentence_id".to_owned(), "word".to_owned()],
                names(&self.before),
                vec!["label".to_owned()],
                names(&self.after),
            ];
            write_row(
                out,
                Dialect::CSV,
                header.iter().flatten().map(String::as_str),
            )?;
        }
        let dialect = self.dialect(sentences)?;
        for (sentence, number) in sentences.iter().zip(1..) {
            match self.format {
                Format::Columns | Format::Csv => {
                    self.write_table(out, dialect, sentence, number)?
                }
                Format::Conllu => self.write_conllu(out, sentence, number)?,
                Format::Jsonl => write_json(out, &self.tokens_and_tags(sentence))?,
                Format::Spans => write_json(out, &text_and_spans(sentence))?,
            }
        }
        Ok(())
    }

    fn can_keep_rows(&self) -> bool {
        let Corpus {
            sentences, files, ..
        } = self.corpus;
        let syntax =
            |sentence: &'a Sentence| sentence.0.source.as_ref().map(|source| &*source.syntax);
        let (Some(first), Some(file)) = (sentences.first().and_then(syntax), files.first()) else {
            return false;
        };
        // Labels that lie inside a line of JSON or a MISC cell are not replaced in place.
        let has_label_cells = matches!(first, Syntax::Table { .. })
            && !(self.format == Format::Conllu && file.label_column == Some(10));
        (self.scheme.is_none() || has_label_cells)
            && files
                .iter()
                .all(|other| other.format == self.format && other.has_columns_of(file))
            && sentences
                .iter()
                .all(|sentence| syntax(sentence) == Some(first))
    }

    fn extras(&self) -> &'a [ExtraColumn] {
        self.corpus
            .sentences
            .first()
            .map_or(&[], |sentence| &sentence.0.schema.extras)
    }

    /// A name for one of the other columns that no reader will prefer to the label's.
    fn name(&self, place: usize) -> String {
        let ExtraColumn {
            name,
            number,
            hidden,
            ..
        } = &self.extras()[place];
        let own = name
            .clone()
            .filter(|name| !hidden && !name.is_empty() && !is_reserved_name(name));
        own.unwrap_or_else(|| format!("column_{number}"))
    }

    /// The labels to write.
    fn labels(&self, sentence: &Sentence) -> Vec<String> {
        let unlabelled = || UNLABELLED.to_owned();
        if let Some(scheme) = self.scheme {
            let spell =
                |label: Label<&str>| self.spelling.spell(scheme.letter(label.role), label.kind);
            return sentence
                .in_scheme(scheme)
                .into_iter()
                .map(|label| label.map_or_else(unlabelled, spell))
                .collect();
        }
        let spell = |label: &str| match sentence.is_plain() {
            true => label.to_owned(),
            false => self
                .spelling
                .spell(label.as_bytes()[0], Label::of(label).kind),
        };
        sentence
            .labels()
            .map(|label| label.map_or_else(unlabelled, spell))
            .collect()
    }

    /// Between tabs, a token such as `""""` may be read as a spreadsheet's way to write `"`.
    /// Between spaces it is not.
    fn dialect(&self, sentences: &[&Sentence]) -> Result<Dialect, WriteError> {
        if !matches!(self.format, Format::Columns | Format::Conllu) {
            return Ok(Dialect::CSV);
        }
        let mut cells = Vec::new();
        for &sentence in sentences {
            for i in 0..sentence.len() {
                let others = self
                    .before
                    .iter()
                    .chain(&self.after)
                    .map(|&place| sentence.extra(i, place));
                let row = [sentence.word(i)]
                    .into_iter()
                    .chain(others)
                    .chain(sentence.label(i));
                cells.extend(
                    row.filter(|cell| cell.contains(['"', ' ']))
                        .map(|cell| (sentence, cell)),
                );
            }
        }
        // One bare quotation mark shows a reader that the file has no quoting, as does one in
        // CoNLL-U's `# text`.
        let is_in_comment = |sentence: &Sentence| {
            self.format == Format::Conllu && sentence.words().any(|word| word.contains('"'))
        };
        let quoted = cells.iter().filter(|(_, cell)| cell.contains('"'));
        let mut wrapped = quoted
            .take_while(|(sentence, cell)| wrapping(cell).is_some() && !is_in_comment(sentence));
        match wrapped.find(|(_, cell)| wrapping(cell) == Some(true)) {
            None => Ok(Dialect::TABS),
            Some(_)
                if self.format == Format::Columns
                    && !cells.iter().any(|(_, cell)| cell.contains(' ')) =>
            {
                Ok(Dialect::SPACES)
            }
            Some((sentence, cell)) => Err(WriteError::Cell {
                place: sentence.place(),
                text: (*cell).to_owned(),
            }),
        }
    }

    fn write_table(
        &self,
        out: &mut impl Write,
        dialect: Dialect,
        sentence: &Sentence,
        number: usize,
    ) -> Result<(), WriteError> {
        let id = (self.format == Format::Csv).then(|| number.to_string());
        for (i, label) in self.labels(sentence).iter().enumerate() {
            let other = |&place: &usize| {
                Some(sentence.extra(i, place))
                    .filter(|cell| !cell.is_empty())
                    .unwrap_or(UNLABELLED)
            };
            let cells = [sentence.word(i)]
                .into_iter()
                .chain(self.before.iter().map(other))
                .chain([label.as_str()])
                .chain(self.after.iter().map(other));
            cells
                .clone()
                .try_for_each(|cell| require_cell(sentence, cell, dialect))?;
            write_row(out, dialect, id.as_deref().into_iter().chain(cells))?;
        }
        if id.is_none() {
            out.write_all(b"\n")?;
        }
        Ok(())
    }

    fn write_conllu(
        &self,
        out: &mut impl Write,
        sentence: &Sentence,
        number: usize,
    ) -> Result<(), WriteError> {
        writeln!(
            out,
            "# sent_id = {number}\n# text = {}",
            sentence.words().collect::<Vec<_>>().join(" ")
        )?;
        for (i, label) in self.labels(sentence).iter().enumerate() {
            let id = i + 1;
            let word = sentence.word(i);
            let xpos = self
                .before
                .first()
                .map(|&place| sentence.extra(i, place))
                .filter(|cell| !cell.is_empty())
                .unwrap_or("_");
            [word, xpos]
                .into_iter()
                .try_for_each(|cell| require_cell(sentence, cell, Dialect::TABS))?;
            match sentence.is_plain() {
                true => writeln!(out, "{id}\t{word}\t_\t{label}\t_\t_\t_\t_\t_\t_")?,
                false => writeln!(out, "{id}\t{word}\t_\t_\t{xpos}\t_\t_\t_\t_\tNER={label}")?,
            }
        }
        Ok(out.write_all(b"\n")?)
    }

    fn tokens_and_tags(&self, sentence: &Sentence) -> Value {
        let other = |&place: &usize| {
            (
                self.name(place),
                (0..sentence.len())
                    .map(|i| sentence.extra(i, place))
                    .collect(),
            )
        };
        let mut record = Map::from_iter([("tokens".to_owned(), sentence.words().collect())]);
        record.extend(self.before.iter().map(other));
        record.insert("tags".to_owned(), self.labels(sentence).into());
        record.extend(self.after.iter().map(other));
        record.into()
    }
}

/// The words joined by spaces, with the tokens too, since a word may have a space in it.
fn text_and_spans(sentence: &Sentence) -> Value {
    let mut next = 0;
    let offsets = sentence.words().map(|word| {
        let start = next;
        let end = start + word.chars().count();
        next = end + 1;
        [start, end]
    });
    let layer = sentence.0.label_layer(&offsets.collect::<Vec<_>>());
    let as_json = |CharSpan { start, end, label }: &CharSpan| {
        let label = match label.as_deref() {
            None => UNLABELLED,
            Some("") => "ENTITY",
            Some(label) => label,
        };
        json!({"start": start, "end": end, "label": label})
    };
    let spans: Vec<_> = layer.spans.iter().map(as_json).collect();
    let words: Vec<_> = sentence.words().collect();
    json!({"text": words.join(" "), "spans": spans, "tokens": words})
}

fn require_cell(sentence: &Sentence, text: &str, dialect: Dialect) -> Result<(), WriteError> {
    let is_padded = text != " " && (text.starts_with(' ') || text.ends_with(' '));
    let is_lost = !dialect.quoted
        && (is_padded || text.contains('\t') || (text.starts_with('-') && is_markup(text)));
    if is_lost || text.contains(['\n', '\r', '\0']) {
        return Err(WriteError::Cell {
            place: sentence.place(),
            text: text.to_owned(),
        });
    }
    Ok(())
}

fn write_row<'a>(
    out: &mut impl Write,
    dialect: Dialect,
    cells: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    for (column, cell) in cells.enumerate() {
        if column > 0 {
            out.write_all(&[dialect.separator.byte()])?;
        }
        dialect.write_cell(out, cell)?;
    }
    out.write_all(b"\n")
}

fn write_json(out: &mut impl Write, record: &Value) -> io::Result<()> {
    serde_json::to_writer(&mut *out, record)?;
    out.write_all(b"\n")
}

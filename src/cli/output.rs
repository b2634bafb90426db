//! The ways in which `engine tag` writes its results.

use std::io::{self, BufWriter, Stdout, Write};

use anstyle::{AnsiColor, Style};
use nishan::corpus::{JOINER, Role, Sentence, TagSet, write_tagged};
use nishan::html::{self, Mark};
use nishan::tag::Tagged;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    /// Each row as it was read, with its label appended
    Columns,
    /// An object for each sentence, with spans, offsets and probabilities
    Jsonl,
    /// A self-contained page
    Html,
    /// A sentence a line, with [entities LABEL] in brackets
    Text,
    /// A sentence a line, with the tokens of each span joined by _: what a segmenter is for
    Words,
}

pub struct Printer<'a> {
    out: BufWriter<Stdout>,
    output: Output,
    tags: &'a TagSet,
    has_colour: bool,
    names_files: bool,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(flatten)]
    tagged: &'a Tagged,
}

/// `text` with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl<'a> Printer<'a> {
    pub fn new(output: Output, tags: &'a TagSet, names_files: bool) -> io::Result<Printer<'a>> {
        let has_colour =
            anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
        if output == Output::Html {
            out.write_all(html::page_start("Tagged text").as_bytes())?;
        }
        Ok(Printer {
            out,
            output,
            tags,
            has_colour,
            names_files,
        })
    }

    fn style(&self, kind: Option<u32>) -> Style {
        use AnsiColor::{Blue, Cyan, Green, Magenta, Red, Yellow};
        let colours = [Cyan, Green, Yellow, Magenta, Blue, Red];
        kind.filter(|_| self.has_colour)
            .map_or(Style::new(), |kind| {
                colours[kind as usize % colours.len()].on_default().bold()
            })
    }

    /// For the outputs that need only labels.
    pub fn labels(
        &mut self,
        sentence: &Sentence,
        labels: &[impl AsRef<str>],
    ) -> anyhow::Result<()> {
        let parsed = |token: usize| self.tags.parse(labels[token].as_ref());
        if self.output == Output::Words {
            for (token, word) in sentence.words().enumerate() {
                let continues = token > 0 && parsed(token).continues(&parsed(token - 1));
                let mut joiner = [0; 4];
                let gap = if token == 0 {
                    ""
                } else if continues {
                    JOINER.encode_utf8(&mut joiner)
                } else {
                    " "
                };
                [gap, word]
                    .iter()
                    .try_for_each(|part| self.out.write_all(part.as_bytes()))?;
            }
            return Ok(self.out.write_all(b"\n")?);
        }
        if !self.has_colour {
            return Ok(write_tagged(&mut self.out, sentence, labels)?);
        }
        let coloured = |token: usize| {
            let style =
                self.style((parsed(token).role != Role::Outside).then(|| parsed(token).kind));
            format!("{style}{}{style:#}", labels[token].as_ref())
        };
        let coloured: Vec<String> = (0..labels.len()).map(coloured).collect();
        Ok(write_tagged(&mut self.out, sentence, &coloured)?)
    }

    pub fn tagged(&mut self, sentence: &Sentence, tagged: &Tagged) -> anyhow::Result<()> {
        match self.output {
            Output::Columns | Output::Words => return self.labels(sentence, &tagged.tags),
            Output::Jsonl => serde_json::to_writer(
                &mut self.out,
                &Line {
                    file: self.names_files.then(|| sentence.place().file),
                    tagged,
                },
            )
            .map_err(io::Error::from)?,
            Output::Html => {
                return Ok(self.out.write_all(
                    html::sentence(&tagged.text, &html::marks(tagged, self.tags.is_plain()))
                        .as_bytes(),
                )?);
            }
            Output::Text => {
                let mut written = 0;
                for Mark { bytes, label, .. } in html::marks(tagged, self.tags.is_plain()) {
                    let before = printable(&tagged.text[written..bytes.start]);
                    let own = printable(&tagged.text[bytes.clone()]);
                    let style = self.style(self.tags.find_kind(label));
                    write!(self.out, "{before}{style}[{own} {label}]{style:#}")?;
                    written = bytes.end;
                }
                self.out
                    .write_all(printable(&tagged.text[written..]).as_bytes())?;
            }
        }
        Ok(self.out.write_all(b"\n")?)
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        Ok(self.out.flush()?)
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        if self.output == Output::Html {
            self.out.write_all(html::PAGE_END.as_bytes())?;
        }
        self.flush()
    }
}

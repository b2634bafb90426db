//! The list of formats, and the choice among them.

use super::head::{Head, peek};
use super::lines::{Bytes, Lines};
use super::parser::FileFormat;
use super::{raw, records, table};
use crate::corpus::{Kind, Problem, ReadOptions};

/// In the order in which they are asked. The last two take whatever is left.
const FORMATS: [&FileFormat; 3] = [&records::FORMAT, &table::FORMAT, &raw::FORMAT];

/// A file's lines, and its format if that had to be known to cut them.
pub fn open(
    name: &str,
    bytes: Bytes,
    options: &ReadOptions,
) -> Result<(Lines, Option<&'static FileFormat>), Problem> {
    let (format, bytes) = match options.kind {
        Some(Kind::Columns) => (None, bytes),
        Some(kind) => (
            FORMATS.into_iter().find(|format| format.kind == kind),
            bytes,
        ),
        None => {
            // A live pipe may be waiting for its answer, so more is asked of it only while its one
            // line could be a row.
            let needs_more = |sample: &str| {
                let twice = || {
                    recognise(&Head {
                        name: "",
                        sample: &sample.repeat(2),
                        options,
                        may_be_raw: true,
                    })
                };
                let lines = sample.trim().lines().count();
                lines == 0 || (lines == 1 && twice().kind == Kind::Columns)
            };
            let (sample, bytes) = peek(bytes, options.encoding, needs_more).map_err(Problem::Io)?;
            (
                Some(recognise(&Head {
                    name,
                    sample: &sample,
                    options,
                    may_be_raw: true,
                })),
                bytes,
            )
        }
    };
    let lines = match format {
        Some(format) if format.is_verbatim => Lines::verbatim(bytes, options.encoding)?,
        _ => Lines::new(bytes, options.encoding)?,
    };
    Ok((lines, format))
}

/// The format that the options name, or else the first that recognises the file.
pub fn recognise(head: &Head) -> &'static FileFormat {
    let fits = |format: &&FileFormat| match head.options.format {
        Some(name) => format.names.contains(&name),
        None => (format.recognises)(head),
    };
    FORMATS
        .into_iter()
        .find(fits)
        .expect("every name has a format, and a file is a table or raw text at the least")
}

//! Raw text. Each of its texts is the whole lines that have arrived.

use std::sync::Arc;

use super::labels::LabelInventory;
use super::lines::Lines;
use super::parser::{FileFormat, NewFile, Opened, Parser};
use crate::corpus::schema::Schema;
use crate::corpus::text::Original;
use crate::corpus::{Kind, LabelledText, Problem};

pub const FORMAT: FileFormat = FileFormat {
    names: &[],
    kind: Kind::Text,
    is_verbatim: true,
    recognises: |head| head.may_be_raw,
    open,
};

struct RawText {
    schema: Arc<Schema>,
    /// The code points so far.
    characters: usize,
}

fn open(file: NewFile) -> Result<Option<Opened>, Problem> {
    let parser = RawText {
        schema: Schema::unlabelled(file.name),
        characters: 0,
    };
    Ok(Some(Opened {
        parser: Box::new(parser),
        summary: None,
    }))
}

impl Parser for RawText {
    fn next(
        &mut self,
        lines: &mut Lines,
        _: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem> {
        let line = lines.number + 1;
        let Some(block) = lines.next_block()? else {
            return Ok(None);
        };
        let start = self.characters;
        self.characters += block.chars().count();
        let original = Original {
            string: block.to_owned(),
            start,
            is_running_text: true,
            ..Original::default()
        };
        Ok(Some(LabelledText::unsplit(
            original,
            self.schema.clone(),
            line,
        )))
    }
}

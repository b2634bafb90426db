//! A model's tokenizer: `tokenizer.json`, or the plain vocabulary that older models have instead.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::config::Family;
use super::error::Result;
use super::source::Source;

const FILE: &str = "tokenizer.json";

/// `tokenizer_config.json`
#[derive(Default, Deserialize)]
struct Options {
    tokenizer_class: Option<String>,
    do_lower_case: Option<bool>,
    strip_accents: Option<bool>,
    tokenize_chinese_chars: Option<bool>,
}

pub fn read(source: &Source, family: Family) -> Result<String> {
    let json = match source.text(FILE)? {
        Some(json) => json,
        None => from_vocabulary(source, family)?.to_string(),
    };
    tokenizers::canonicalize_str(&json)
        .map_err(|error| source.damaged(format_args!("its tokenizer: {error}")))
}

fn from_vocabulary(source: &Source, family: Family) -> Result<Value> {
    let options: Options = source.json("tokenizer_config.json")?.unwrap_or_default();
    let class = options.tokenizer_class.as_deref();
    // Other classes, such as PhoBERT's, keep other things in files of the same names.
    let tokenizer = match (class.map(|class| class.trim_end_matches("Fast")), family) {
        (Some("BertTokenizer" | "DistilBertTokenizer"), _)
        | (None, Family::Bert | Family::DistilBert) => word_piece(source, &options)?,
        (Some("RobertaTokenizer"), _) | (None, Family::Roberta) => byte_pairs(source)?,
        (Some(other), _) => {
            return Err(source.unsupported(format_args!("a {other} with no {FILE}")));
        }
    };
    tokenizer.ok_or_else(|| {
        source.missing(
            FILE,
            "in Python, `AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)` writes one",
        )
    })
}

fn word_piece(source: &Source, options: &Options) -> Result<Option<Value>> {
    let Some(lines) = source.text("vocab.txt")? else {
        return Ok(None);
    };
    let ids: Map<String, Value> = lines
        .lines()
        .zip(0..)
        .map(|(piece, id)| (piece.into(), id.into()))
        .collect();
    Ok(Some(json!({
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": options.tokenize_chinese_chars.unwrap_or(true),
            "strip_accents": options.strip_accents,
            "lowercase": options.do_lower_case.unwrap_or(true),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": marks(&ids, "[CLS]", "[SEP]"),
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    })))
}

fn byte_pairs(source: &Source) -> Result<Option<Value>> {
    let (Some(ids), Some(merges)) = (source.json("vocab.json")?, source.text("merges.txt")?) else {
        return Ok(None);
    };
    let merges: Vec<&str> = merges
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("#version"))
        .collect();
    Ok(Some(json!({
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
        "post_processor": marks(&ids, "<s>", "</s>"),
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    })))
}

/// The step that puts these two pieces around a text.
fn marks(ids: &Map<String, Value>, start: &str, end: &str) -> Value {
    json!({"type": "BertProcessing", "cls": [start, ids.get(start)], "sep": [end, ids.get(end)]})
}

//! What files usually call their columns, and how CoNLL-U fills its own.

/// Names for columns, the most telling first, in the form that [`simplify`] gives.
pub const WORD_NAMES: &[&str] = &[
    "word",
    "words",
    "token",
    "tokens",
    "form",
    "wordform",
    "tokentext",
    "text",
];
pub const LABEL_NAMES: &[&str] = &[
    "gold",
    "goldlabel",
    "goldtag",
    "ner",
    "nertag",
    "nertags",
    "nerlabel",
    "nerlabels",
    "ne",
    "netag",
    "entity",
    "entities",
    "entitytag",
    "entitytype",
    "iob",
    "iob2",
    "iobtag",
    "bio",
    "biotag",
    "biotags",
    "label",
    "labels",
    "tag",
    "tags",
    "class",
    "annotation",
    "spans",
];
pub const POS_NAMES: &[&str] = &["upos", "pos", "postag", "postags", "partofspeech", "xpos"];
pub const SENTENCE_NAMES: &[&str] = &[
    "sentenceid",
    "sentid",
    "sentenceno",
    "sentencenumber",
    "sentenceidx",
    "sentenceindex",
    "sentence",
    "sent",
    "sid",
];
pub const DOCUMENT_NAMES: &[&str] = &["docid", "documentid", "doc", "document", "file", "filename"];
pub const INDEX_NAMES: &[&str] = &[
    "id", "index", "idx", "no", "tokenid", "wordid", "position", "",
];
pub const CONLLU_NAMES: [&str; 10] = [
    "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc",
];

pub const UPOS: usize = 3;
pub const XPOS: usize = 4;
pub const MISC: usize = 9;

/// A column's name without its case, spaces and punctuation.
pub fn simplify(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

pub fn is_prediction_name(simplified: &str) -> bool {
    simplified == "pred"
        || ["predicted", "prediction", "predtag", "predlabel"]
            .iter()
            .any(|name| simplified.starts_with(name))
}

/// Whether a column with this name would be taken for the words, the labels or the numbering.
pub fn is_reserved_name(name: &str) -> bool {
    [WORD_NAMES, LABEL_NAMES, SENTENCE_NAMES, INDEX_NAMES]
        .iter()
        .any(|names| names.contains(&&*simplify(name)))
}

/// Whether a cell is a token number: `7`, or in CoNLL-U also `7-8` and `7.1`.
pub fn is_index(cell: &str) -> bool {
    cell.starts_with(|first: char| first.is_ascii_digit())
        && cell
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'))
}

/// The entity label in a CoNLL-U MISC cell such as `NER=B-PER|SpaceAfter=No`.
pub fn misc_label(cell: &str) -> Option<&str> {
    let is_entity_key = |key: &str| {
        ["ner", "ne", "name"]
            .iter()
            .any(|name| key.eq_ignore_ascii_case(name))
    };
    cell.split('|')
        .filter_map(|pair| pair.split_once('='))
        .find(|(key, _)| is_entity_key(key))
        .map(|(_, label)| label)
}

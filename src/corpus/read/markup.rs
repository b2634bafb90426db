//! Lines that are not tokens.

use crate::corpus::label::is_sure_label;

const ELEMENTS: [&str; 8] = [
    "s", "p", "doc", "document", "text", "title", "editor", "?xml",
];

/// Whether a line marks a document or a sentence: `-DOCSTART-`, `<s>`, `<title>…</title>`.
/// Any other line that starts with `<`, and any with a label after it, is a token.
#[inline(always)]
pub fn is_markup(line: &str) -> bool {
    line.starts_with("-DOCSTART-") || (line.starts_with('<') && is_element(line))
}

fn is_element(line: &str) -> bool {
    let name = line[1..]
        .trim_start_matches('/')
        .split(['>', ' '])
        .next()
        .unwrap_or("");
    let line = line
        .trim_end_matches([' ', '\t'])
        .trim_end_matches([',', ';']);
    let is_heading =
        matches!(name, "title" | "editor") && line.split(' ').count() > 2 && !line.ends_with(" O");
    ELEMENTS
        .iter()
        .any(|element| name.eq_ignore_ascii_case(element))
        && !line.contains('\t')
        && (line.ends_with('>') || is_heading)
}

/// Whether a line is a comment such as `# sent_id = 7` or `# Source: news`, which no row looks
/// like.
#[inline]
pub fn is_metadata(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("# ") else {
        return false;
    };
    let has_key = rest
        .split_once(['=', ':'])
        .is_some_and(|(key, _)| key.starts_with(char::is_alphabetic) && !key.contains('-'));
    let ends_in_label = || {
        rest.rsplit([' ', ',', ';'])
            .next()
            .is_some_and(is_sure_label)
    };
    has_key && !rest.contains('\t') && (rest.contains(" =") || !ends_in_label())
}

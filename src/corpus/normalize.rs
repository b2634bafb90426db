//! The one form in which models, vectors and word lists see text.

use std::borrow::Cow;
use std::iter::once;
use std::sync::LazyLock;

use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// Composes `text` (NFC), so that a word is the same however its accents were typed.
#[inline]
pub fn normalize(text: &str) -> Cow<'_, str> {
    // The first character that composing can change, U+0300, starts with this byte.
    if text.bytes().all(|byte| byte < 0xcc) { Cow::Borrowed(text) } else { normalize_beyond_latin(text) }
}

fn normalize_beyond_latin(text: &str) -> Cow<'_, str> {
    let inert = &*INERT;
    let is_inert = |character: char| inert.get(character as usize).is_some_and(|&inert| inert);
    if text.chars().all(is_inert) || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

/// For the alphabets, up to general punctuation: whether a character stays as it is whatever its neighbours.
/// One load from here replaces two searches of Unicode's tables.
static INERT: LazyLock<Vec<bool>> = LazyLock::new(|| {
    let is_inert =
        |character| canonical_combining_class(character) == 0 && is_nfc_quick(once(character)) == IsNormalized::Yes;
    ('\0'..'\u{2070}').map(is_inert).collect()
});

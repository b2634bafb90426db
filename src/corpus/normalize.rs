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
    if text.bytes().all(|byte| byte < 0xcc) {
        Cow::Borrowed(text)
    } else {
        normalize_beyond_latin(text)
    }
}

fn normalize_beyond_latin(text: &str) -> Cow<'_, str> {
    let inert = &**INERT;
    // Each character is judged by its first two bytes, with no decoding and no branch.
    let pairs = text
        .as_bytes()
        .windows(2)
        .map(|pair| usize::from(u16::from_be_bytes([pair[0], pair[1]])));
    if pairs.fold(true, |all, pair| all & inert[pair])
        || is_nfc_quick(text.chars()) == IsNormalized::Yes
    {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

/// For each pair of bytes: false if it may start a character that NFC changes, or that changes its
/// neighbours. Characters of three and four bytes share a pair with others, and only the alphabets
/// are looked into.
static INERT: LazyLock<Box<[bool; 1 << 16]>> = LazyLock::new(|| {
    let mut inert = Box::new([true; 1 << 16]);
    inert[0xe000..].fill(false);
    let is_inert = |character| {
        canonical_combining_class(character) == 0
            && is_nfc_quick(once(character)) == IsNormalized::Yes
    };
    let pair = |character: char| {
        let mut bytes = [0; 4];
        character.encode_utf8(&mut bytes);
        usize::from(u16::from_be_bytes([bytes[0], bytes[1]]))
    };
    let looked_into = '\u{80}'..'\u{2000}';
    looked_into
        .clone()
        .for_each(|character| inert[pair(character)] = true);
    looked_into
        .filter(|&character| !is_inert(character))
        .for_each(|character| inert[pair(character)] = false);
    inert
});

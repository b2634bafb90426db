use nishan::corpus::{Splitting, tokenize};
use proptest::prelude::*;

/// Each sentence, with `|` between its words.
fn split(text: &str, splitting: Splitting) -> Vec<String> {
    let join = |words: Vec<_>| {
        words
            .into_iter()
            .map(|word| &text[word])
            .collect::<Vec<&str>>()
            .join("|")
    };
    tokenize(text, splitting).map(join).collect()
}

#[track_caller]
fn assert_splits(text: &str, expected: &[&str]) {
    assert_eq!(split(text, Splitting::Raw), expected);
}

#[test]
fn sindhi_and_urdu_punctuation() {
    assert_splits(
        "هو سنڌ ۾ آهي، ۽ تون؟ ها.",
        &["هو|سنڌ|۾|آهي|،|۽|تون|؟", "ها|."],
    );
    assert_splits(
        "یہ آب_و_ہوا ہے۔وہ ۱۲٪ تھا؛ ٹھیک۔۔۔",
        &["یہ|آب_و_ہوا|ہے|۔", "وہ|۱۲٪|تھا|؛|ٹھیک|۔۔۔"],
    );
}

#[test]
fn vietnamese_numbers_titles_and_quotations() {
    assert_splits(
        "PGS.TS. Lê V. An (TP. HCM) nói: “Tăng 1.000,5 tỷ, tức 75%.” Ngày 20/10 có Covid-19... và mưa!",
        &[
            "PGS.TS|.|Lê|V|.|An|(|TP|.|HCM|)|nói|:|“|Tăng|1.000,5|tỷ|,|tức|75%|.|”",
            "Ngày|20/10|có|Covid-19|...|và|mưa|!",
        ],
    );
    assert_splits("1. Ở Mỹ. \"Vâng\"", &["1|.|Ở|Mỹ|.", "\"|Vâng|\""]);
}

#[test]
fn joined_words_stay_whole() {
    assert_splits(
        "ở Hà_Nội, TP._Hồ_Chí_Minh và Bà_Rịa_-_Vũng_Tàu.",
        &["ở|Hà_Nội|,|TP._Hồ_Chí_Minh|và|Bà_Rịa_-_Vũng_Tàu|."],
    );
}

#[test]
fn addresses_hashtags_and_emoji_stay_whole() {
    assert_splits(
        "See (https://example.org/a?b=1), me@example.org, #tag 👩‍👩‍👧 don't",
        &["See|(|https://example.org/a?b=1|)|,|me@example.org|,|#tag|👩‍👩‍👧|don't"],
    );
}

#[test]
fn invisible_marks_are_kept_only_inside_words() {
    assert_splits(
        "\u{FEFF}a \u{200F} \u{202B}می\u{200C}رود\u{200F}\u{A0}b\u{200B}c",
        &["a|می\u{200C}رود|b|c"],
    );
    assert_splits("Vie\u{323}\u{302}t.", &["Vie\u{323}\u{302}t|."]);
}

#[test]
fn tokenized_text_is_split_only_at_spaces_and_lines() {
    assert_eq!(
        split(" a, b.\tC \u{A0} d\r\n\r\ne\rf", Splitting::Spaces),
        ["a,|b.|C|\u{A0}|d", "e", "f"]
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn words_are_in_order_and_lose_nothing_visible(text in "[a-cA-C0-2ếسن۽۔؟ \n_.,:/%#@\"()!\u{301}😀-]{0,60}") {
        for splitting in [Splitting::Raw, Splitting::Spaces] {
            let mut end = 0;
            let mut joined = String::new();
            for sentence in tokenize(&text, splitting) {
                prop_assert!(!sentence.is_empty());
                for word in sentence {
                    prop_assert!(end <= word.start && word.start < word.end);
                    end = word.end;
                    joined += &text[word];
                }
            }
            prop_assert_eq!(joined, text.replace([' ', '\n'], ""));
        }
    }
}

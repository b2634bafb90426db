//! A tag set that loads can name and decode each of its tags.

#![no_main]

use nishan::corpus::TagSet;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(tags) = serde_json::from_slice::<TagSet>(bytes) else {
        return;
    };
    let all: Vec<u32> = (0..tags.len() as u32).collect();
    assert!(all.iter().all(|&tag| !tags.name(tag).is_empty()));
    assert!(tags.decode(&all).iter().all(|label| !label.is_empty()));
    assert!(tags.may_follow(None, Some(0)) && tags.spans(&all).len() <= all.len());
});

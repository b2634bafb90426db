//! Any bytes as a model. Seed it with the files in tests/fixtures.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nishan::device::Cpu;
use nishan::{Device, Model, Pipeline};

fuzz_target!(|bytes: &[u8]| {
    // The checksum is mended, so that changes reach the code behind it.
    let mut bytes = bytes.to_vec();
    let data = bytes.first_chunk().map_or(0, |length| 8 + usize::from(u16::from_le_bytes(*length)));
    if let Some((rest, checksum)) = bytes.get_mut(data..).and_then(<[u8]>::split_last_chunk_mut) {
        *checksum = crc32fast::hash(rest).to_le_bytes();
    }
    if let Ok(model) = Model::from_bytes(&bytes, &Device::Cpu(Cpu::default())) {
        let _ = Pipeline::new(&model).and_then(|mut pipeline| pipeline.tag_text("Shah Latif of Bhit."));
    }
});

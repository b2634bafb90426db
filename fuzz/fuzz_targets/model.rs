//! Any bytes as a model. Seed it with the files in tests/fixtures.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use nishan::device::Cpu;
use nishan::{Device, Document, Model, Options, Pipeline};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// How many bytes an entry may gain in one mutation.
const GROWTH: usize = 32;

fuzz_target!(|bytes: &[u8]| {
    // The checksum is mended, so that changes reach the code behind it.
    let mut bytes = bytes.to_vec();
    let data = bytes
        .first_chunk()
        .map_or(0, |length| 8 + usize::from(u16::from_le_bytes(*length)));
    if let Some((rest, checksum)) = bytes.get_mut(data..).and_then(<[u8]>::split_last_chunk_mut) {
        *checksum = crc32fast::hash(rest).to_le_bytes();
    }
    let device = Device::Cpu(Cpu::default());
    let Ok(model) = Model::from_bytes(&bytes, &device) else {
        return;
    };
    let options = Options {
        n_best: 2,
        ..Options::default()
    };
    let documents = [Document::text("Shah Latif of Bhit. Rome drew grain.")];
    let _ = Pipeline::new(&model).and_then(|mut pipeline| pipeline.tag(&documents, &options));
    let saved = model.to_bytes().expect("a model that opens can be saved");
    if !model.is_quantized() {
        Model::from_bytes(&saved, &device).expect("a saved model opens");
    }
});

// A change to the length of the file alone never gets past its header, so most mutations change one
// entry.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    match with_changed_entry(&data[..size], seed as usize)
        .filter(|file| seed % 8 > 0 && file.len() <= max_size)
    {
        Some(file) => {
            data[..file.len()].copy_from_slice(&file);
            file.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});

fn with_changed_entry(file: &[u8], seed: usize) -> Option<Vec<u8>> {
    let metadata = SafeTensors::read_metadata(file).ok()?.1.metadata().clone();
    let mut entries = SafeTensors::deserialize(file).ok()?.tensors();
    // Entries are written in order of name, and the checksum has to come last.
    entries
        .iter_mut()
        .filter(|(name, _)| name == "checksum")
        .for_each(|(name, _)| name.insert(0, '~'));
    entries.sort_by(|one, other| one.0.cmp(&other.0));
    let description = entries
        .iter()
        .position(|(name, _)| name == "description")
        .filter(|_| seed % 8 < 4);
    let chosen = description.or((seed / 8).checked_rem(entries.len()))?;
    let view = &entries[chosen].1;
    let dtype = view.dtype();
    let length = view.data().len();

    let mut bytes = [view.data(), &[0; GROWTH]].concat();
    let changed = fuzzer_mutate(&mut bytes, length, length + GROWTH);
    let (shape, length) = if dtype == Dtype::U8 {
        (vec![changed], changed)
    } else {
        (view.shape().to_vec(), length)
    };
    entries[chosen].1 = TensorView::new(dtype, shape, &bytes[..length]).ok()?;
    safetensors::serialize(entries, metadata).ok()
}

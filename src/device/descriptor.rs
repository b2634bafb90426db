//! A batch on a GPU.
//!
//! One copy brings a batch's own words: the size of each axis, where each field is, and the fields
//! end to end. A kernel then moves each field to a place that depends only on the capacity, so that
//! a captured step finds it.

use std::mem::ManuallyDrop;

use cudarc::driver::{CudaEvent, PinnedHostSlice, result};

use super::args::{BLOCK, LARGEST_TILE, UnpackArgs};
use super::driver::While;
use super::memory::Memory;
use super::{Batch, Field, Gpu, Layout, Result, Rows};

/// How many batches the host may prepare ahead of the card.
const STAGES: usize = 3;
/// Fields start at multiples of this many words: a sector of memory.
const ALIGNMENT: usize = 8;

pub struct Descriptor {
    pub(super) gpu: Gpu,
    axes: usize,
    packed: Memory,
    unpacked: Memory,
    /// The word of `unpacked` at which each field starts, and then the end.
    starts: Vec<usize>,
    stages: ManuallyDrop<Vec<Stage>>,
    uploads: usize,
    /// In training, one for each stream.
    pub(super) partial_sums: Vec<PartialSums>,
}

struct Stage {
    pinned: PinnedHostSlice<u32>,
    /// Marks the end of its last upload.
    uploaded: CudaEvent,
}

/// See `kernels/split.cuh`.
pub(super) struct PartialSums {
    pub partials: Memory,
    pub arrivals: Memory,
}

/// The words before the first field.
fn header_words(axes: usize, fields: usize) -> usize {
    (axes + 3 * fields).next_multiple_of(ALIGNMENT)
}

impl Descriptor {
    /// The most blocks for each multiprocessor into which a launch splits its sums.
    pub const SPLIT_BLOCKS_EACH: usize = 4;
    /// The most partial sums of those blocks.
    pub const PARTIAL_SUMS_EACH: usize = 2 * LARGEST_TILE * LARGEST_TILE;

    pub fn new(
        gpu: &Gpu,
        layout: &Layout,
        capacity: &Batch,
        splits_sums: bool,
    ) -> Result<Descriptor> {
        let mut starts = vec![0];
        for &(rows, width) in &layout.fields {
            let words = (capacity.size(rows) + 1) * width;
            starts.push(starts[starts.len() - 1] + words.next_multiple_of(ALIGNMENT));
        }
        let field_words = starts[layout.fields.len()];
        let words = header_words(layout.axes, layout.fields.len()) + field_words;
        let packed = Memory::zeros(gpu, words)?;
        let unpacked = Memory::zeros(gpu, field_words)?;

        let blocks = Descriptor::SPLIT_BLOCKS_EACH * gpu.card().multiprocessors;
        let mut partial_sums = Vec::new();
        for _stream in 0..if splits_sums { 2 } else { 0 } {
            let partials = Memory::zeros(
                gpu,
                Descriptor::PARTIAL_SUMS_EACH * gpu.card().multiprocessors,
            )?;
            partial_sums.push(PartialSums {
                partials,
                arrivals: Memory::zeros(gpu, blocks)?,
            });
        }

        let context = gpu.stream()?.context();
        let stage = |_| {
            // SAFETY: the memory is cleared before anything reads it, and every bit pattern is a
            // valid `u32`.
            let mut pinned = unsafe { context.alloc_pinned::<u32>(words.max(1)) }?;
            pinned.as_mut_slice()?.fill(0);
            Ok(Stage {
                pinned,
                uploaded: context.new_event(None)?,
            })
        };
        let stages = (0..STAGES)
            .map(stage)
            .collect::<std::result::Result<_, _>>()
            .while_("pinning host memory")?;
        Ok(Descriptor {
            gpu: gpu.clone(),
            axes: layout.axes,
            packed,
            unpacked,
            starts,
            stages: ManuallyDrop::new(stages),
            uploads: 0,
            partial_sums,
        })
    }

    fn fields(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn size_address(&self, axis: usize) -> u64 {
        self.packed.address() + 4 * axis as u64
    }

    pub(super) fn field_address(&self, field: Field) -> u64 {
        self.unpacked.address() + 4 * self.starts[field.0] as u64
    }

    /// The blocks and arguments of the launch that moves the fields, if there are any.
    pub(super) fn unpacking(&self) -> Option<([usize; 3], UnpackArgs)> {
        let longest = self
            .starts
            .windows(2)
            .map(|place| place[1] - place[0])
            .max()?;
        let blocks = longest
            .div_ceil(16 * BLOCK)
            .min(self.gpu.card().multiprocessors);
        let arguments = UnpackArgs {
            packed: self.packed.address(),
            places: self.size_address(self.axes),
            unpacked: self.unpacked.address(),
        };
        Some(([blocks, self.fields(), 1], arguments))
    }

    /// Queues one copy of the whole batch.
    pub fn upload(&mut self, batch: &Batch) -> Result<()> {
        let stream = self.gpu.stream()?;
        let mut end = header_words(self.axes, self.fields());
        let Stage { pinned, uploaded } = &mut self.stages[self.uploads % STAGES];
        self.uploads += 1;
        uploaded.synchronize().while_("running kernels")?;
        let words = pinned.as_mut_slice().while_("staging a batch")?;
        for (axis, word) in words[..self.axes].iter_mut().enumerate() {
            *word = batch.size(Rows::Varying(axis)) as u32;
        }
        for (number, place) in self.starts.windows(2).enumerate() {
            let field = batch.fields.get(number).map_or(&[][..], Vec::as_slice);
            let length = field.len().next_multiple_of(ALIGNMENT);
            assert!(
                length <= place[1] - place[0],
                "upload: a field is longer than its axis allows"
            );
            words[self.axes + 3 * number..][..3]
                .copy_from_slice(&[end, place[0], length].map(|word| word as u32));
            words[end..][..field.len()].copy_from_slice(field);
            end += length;
        }
        if end == 0 {
            return Ok(());
        }
        // SAFETY: `packed` is as long as the stage, which is neither written nor freed before the
        // event.
        unsafe {
            result::memcpy_htod_async(self.packed.address(), &words[..end], stream.cu_stream())
        }
        .while_("uploading a batch")?;
        uploaded.record(stream).while_("uploading a batch")
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.gpu.may_release() {
            // SAFETY: they are not used again, and no upload still reads them.
            unsafe { ManuallyDrop::drop(&mut self.stages) };
        }
    }
}

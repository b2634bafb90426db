//! Kernel launches that do not depend on the batch.
//!
//! Sizes and lists reach kernels through a descriptor in device memory, and grids are sized to a capacity. The same
//! launches, captured once, then serve every batch that fits.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, PinnedHostSlice, result, sys};

use super::gpu::{Memory, While};
use super::{Batch, Card, Field, Gpu, Layout, Precision, Result, Rows, Site, Tensor};

/// The argument structs of `kernels/args.h`.
pub mod args {
    include!(concat!(env!("OUT_DIR"), "/args.rs"));
}

/// How many batches the host may prepare ahead of the card.
const STAGES: usize = 3;

/// A batch in device memory: the size of each axis, then each field at a fixed place.
pub struct Descriptor {
    gpu: Gpu,
    memory: Memory,
    /// The word at which each field starts, and then the end.
    starts: Vec<usize>,
    /// Pinned memory, each with the event that marks the end of its last upload.
    stages: Vec<(PinnedHostSlice<u32>, CudaEvent)>,
    uploads: usize,
}

impl Descriptor {
    pub fn new(gpu: &Gpu, layout: &Layout, capacity: &Batch) -> Result<Descriptor> {
        let mut starts = vec![layout.axes.next_multiple_of(8)];
        for &(rows, width) in &layout.fields {
            starts.push(starts[starts.len() - 1] + ((capacity.size(rows) + 1) * width).next_multiple_of(8));
        }
        let words = starts[layout.fields.len()].max(1);
        let context = gpu.stream()?.context();
        let stage = |_| {
            // SAFETY: the memory is cleared before anything reads it, and every bit pattern is a valid `u32`.
            let mut pinned = unsafe { context.alloc_pinned::<u32>(words) }?;
            pinned.as_mut_slice()?.fill(0);
            Ok((pinned, context.new_event(None)?))
        };
        let stages = (0..STAGES).map(stage).collect::<std::result::Result<_, _>>().while_("pinning host memory")?;
        Ok(Descriptor { gpu: gpu.clone(), memory: gpu.zeros(words)?, starts, stages, uploads: 0 })
    }

    /// Queues one copy of the whole batch.
    pub fn upload(&mut self, batch: &Batch) -> Result<()> {
        let stream = self.gpu.stream()?;
        let (pinned, uploaded) = &mut self.stages[self.uploads % STAGES];
        self.uploads += 1;
        uploaded.synchronize().while_("running kernels")?;
        let words = pinned.as_mut_slice().while_("staging a batch")?;
        words.iter_mut().zip(&batch.sizes).for_each(|(word, &size)| *word = size as u32);
        for (field, room) in batch.fields.iter().zip(self.starts.windows(2)) {
            words[room[0]..room[1]][..field.len()].copy_from_slice(field);
        }
        // SAFETY: both sides have the same length, and the stage is neither written nor freed before the event.
        unsafe { result::memcpy_htod_async(self.memory.address(), words, stream.cu_stream()) }
            .while_("uploading a batch")?;
        uploaded.record(stream).while_("uploading a batch")
    }
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: [usize; 3],
    pub threads: usize,
    /// Dynamic shared memory, in floats.
    pub shared: usize,
    /// Whether all blocks must be resident at once, because they wait for each other.
    pub cooperative: bool,
}

impl Grid {
    /// The shared memory that a block may have on every card, in floats.
    pub const MOST_SHARED: usize = 48 * 1024 / 4;

    pub fn new(blocks: [usize; 3], threads: usize) -> Grid {
        Grid { blocks: blocks.map(|count| count.max(1)), threads, shared: 0, cooperative: false }
    }

    /// A thread for each element.
    pub fn over(elements: usize) -> Grid {
        Grid::new([elements.div_ceil(args::BLOCK), 1, 1], args::BLOCK)
    }

    pub fn sharing(self, shared: usize) -> Grid {
        Grid { shared, ..self }
    }
}

/// What an op needs to launch its kernels.
pub struct Launcher<'a> {
    descriptor: &'a Descriptor,
    capacity: &'a Batch,
    /// In training, a typical batch.
    usual: Option<&'a Batch>,
    sites: RefCell<Vec<Site>>,
    main: &'a Arc<CudaStream>,
    is_aside: Cell<bool>,
    has_work_aside: Cell<bool>,
}

impl<'a> Launcher<'a> {
    pub fn new(descriptor: &'a Descriptor, capacity: &'a Batch, usual: Option<&'a Batch>) -> Result<Launcher<'a>> {
        let main = descriptor.gpu.stream()?;
        Ok(Launcher {
            descriptor,
            capacity,
            usual,
            sites: RefCell::default(),
            main,
            is_aside: false.into(),
            has_work_aside: false.into(),
        })
    }

    pub fn card(&self) -> &Card {
        self.descriptor.gpu.card()
    }

    /// The most rows that any batch has.
    pub fn capacity(&self, rows: Rows) -> usize {
        self.capacity.size(rows)
    }

    /// The rows of a typical batch, for which grids should fill the card.
    pub fn usual(&self, rows: Rows) -> usize {
        self.usual.unwrap_or(self.capacity).size(rows)
    }

    pub fn precision(&self) -> Precision {
        self.descriptor.gpu.variants().precision
    }

    /// One of `options` for the launches of this name: in a training step the tuned one, and otherwise `untuned`.
    pub fn choose(&self, name: String, options: &[usize], untuned: usize) -> usize {
        let name = format!("{name} {}", self.precision().name());
        let tuned =
            self.usual.and(self.descriptor.gpu.variants().chosen.get(&name)).filter(|tuned| options.contains(tuned));
        let (taken, mut sites) = (*tuned.unwrap_or(&untuned), self.sites.borrow_mut());
        if sites.iter().all(|site| site.name != name) {
            sites.push(Site { name, options: options.into(), taken });
        }
        taken
    }

    /// The choices that were made.
    pub fn into_sites(self) -> Vec<Site> {
        self.sites.into_inner()
    }

    /// The most elements that `tensor` has.
    pub fn elements(&self, tensor: &Tensor) -> usize {
        self.capacity(tensor.rows()) * tensor.columns()
    }

    /// A number of rows that the kernel looks up when it runs.
    pub fn size(&self, rows: Rows) -> args::Size {
        let count = match rows {
            Rows::Fixed(_) => 0,
            Rows::Varying(axis) => self.descriptor.memory.address() + 4 * axis as u64,
        };
        args::Size { count, skip: 0, limit: self.capacity(rows) as i32 }
    }

    pub fn field(&self, field: Field) -> u64 {
        self.descriptor.memory.address() + 4 * self.descriptor.starts[field.0] as u64
    }

    fn stream(&self) -> sys::CUstream {
        if self.is_aside.get() { self.descriptor.gpu.side_stream() } else { self.main }.cu_stream()
    }

    /// How many blocks of a kernel the whole card holds at once.
    pub fn resident_blocks(&self, kernel: &str, threads: usize, shared: usize) -> Result<usize> {
        let function = self.descriptor.gpu.function(kernel)?;
        // SAFETY: the function belongs to a loaded module.
        let blocks =
            unsafe { result::occupancy::max_active_block_per_multiprocessor(function, threads as i32, 4 * shared) };
        Ok(blocks.while_(format_args!("sizing {kernel}"))? as usize * self.card().multiprocessors)
    }

    /// `arguments` is the kernel's one parameter, its struct from [`args`].
    pub(crate) fn launch<A: Copy>(&self, kernel: &str, grid: Grid, mut arguments: A) -> Result<()> {
        let function = self.descriptor.gpu.function(kernel)?;
        let blocks = grid.blocks.map(|count| count as u32).into();
        let parameters = &mut [(&raw mut arguments).cast()];
        let launch = if grid.cooperative { result::launch_cooperative_kernel } else { result::launch_kernel };
        // SAFETY: ops pass the struct that their kernel declares, with addresses of tensors sized to the capacity.
        // The tests run every kernel under bounds checks.
        let launched = unsafe {
            launch(function, blocks, (grid.threads as u32, 1, 1), 4 * grid.shared as u32, self.stream(), parameters)
        };
        launched.while_(format_args!("launching {kernel}"))
    }

    pub fn clear(&self, tensor: &Tensor) -> Result<()> {
        // SAFETY: the tape has sized the tensor to the capacity.
        unsafe { result::memset_d8_async(tensor.address(), 0, 4 * self.elements(tensor), self.stream()) }
            .while_("clearing memory")
    }

    /// Lets the launches of `work` overlap with those that follow, until [`Launcher::rejoin`].
    pub fn aside(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.descriptor.gpu.side_stream().join(self.main).while_("forking a stream")?;
        self.has_work_aside.set(true);
        self.is_aside.set(true);
        let outcome = work();
        self.is_aside.set(false);
        outcome
    }

    pub fn rejoin(&self) -> Result<()> {
        match self.has_work_aside.take() {
            true => self.main.join(self.descriptor.gpu.side_stream()).while_("joining streams"),
            false => Ok(()),
        }
    }
}

//! Kernel launches that do not depend on the batch.
//!
//! Sizes and lists reach kernels through a descriptor in device memory, and grids are sized to a
//! capacity. The same launches, captured once, then serve every batch that fits.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use bytemuck::Zeroable;
use cudarc::driver::{CudaStream, result, sys};

use super::driver::While;
use super::kernels::{self, Arguments};
use super::{Batch, Card, Descriptor, Field, Kernel, Precision, Result, Rows, Site, Tensor, args};

impl args::Split {
    /// How many blocks share each of `tasks` sums, which have `pieces` pieces. The same as in
    /// `kernels/split.cuh`.
    pub fn shares(&self, tasks: usize, pieces: usize) -> usize {
        (self.blocks as usize / tasks.max(1))
            .min(pieces)
            .clamp(1, args::MOST_SHARES)
    }

    /// The most blocks that up to so many sums take, of up to so many pieces.
    pub fn most_blocks(&self, tasks: usize, pieces: usize) -> usize {
        (tasks * pieces.min(args::MOST_SHARES))
            .min(self.blocks as usize)
            .max(tasks)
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
        Grid {
            blocks: blocks.map(|count| count.max(1)),
            threads,
            shared: 0,
            cooperative: false,
        }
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
    is_on_side_stream: Cell<bool>,
    has_side_work: Cell<bool>,
}

impl<'a> Launcher<'a> {
    pub fn new(
        descriptor: &'a Descriptor,
        capacity: &'a Batch,
        usual: Option<&'a Batch>,
    ) -> Result<Launcher<'a>> {
        let main = descriptor.gpu.stream()?;
        Ok(Launcher {
            descriptor,
            capacity,
            usual,
            sites: RefCell::default(),
            main,
            is_on_side_stream: false.into(),
            has_side_work: false.into(),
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

    /// One of `options` for the launches of this name: in a training step the tuned one, and
    /// otherwise `untuned`.
    pub fn choose(&self, name: String, options: &[usize], untuned: usize) -> usize {
        let name = self.descriptor.gpu.variants().key(&name);
        let tuned = self
            .usual
            .and(self.descriptor.gpu.variants().chosen.get(&name))
            .filter(|tuned| options.contains(tuned));
        let taken = *tuned.unwrap_or(&untuned);
        let mut sites = self.sites.borrow_mut();
        if sites.iter().all(|site| site.name != name) {
            sites.push(Site {
                name,
                options: options.into(),
                taken,
            });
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
            Rows::Varying(axis) => self.descriptor.size_address(axis),
        };
        args::Size {
            count,
            skip: 0,
            limit: self.capacity(rows) as i32,
        }
    }

    pub fn field(&self, field: Field) -> u64 {
        self.descriptor.field_address(field)
    }

    /// Whether sums may be split. Tagging never does that, since a sentence's rounding would depend
    /// on its batch.
    pub fn may_split(&self) -> bool {
        !self.descriptor.partial_sums.is_empty()
    }

    /// Memory in which the next launch may split its sums, as far as that gives each multiprocessor
    /// so many blocks.
    pub fn split(&self, blocks_each: usize) -> args::Split {
        assert!(
            blocks_each <= Descriptor::SPLIT_BLOCKS_EACH,
            "split: too many blocks"
        );
        let Some(own) = self
            .descriptor
            .partial_sums
            .get(usize::from(self.is_on_side_stream.get()))
        else {
            return args::Split::zeroed();
        };
        args::Split {
            partials: own.partials.address(),
            arrivals: own.arrivals.address(),
            blocks: (blocks_each * self.card().multiprocessors) as i32,
        }
    }

    /// The first launch of a step, which puts the uploaded batch's fields in their places.
    pub fn unpack_batch(&self) -> Result<()> {
        let Some((blocks, arguments)) = self.descriptor.unpacking() else {
            return Ok(());
        };
        let grid = Grid::new(blocks, args::BLOCK);
        // SAFETY: each upload checks that its fields fit their places.
        unsafe { self.launch(kernels::UNPACK_BATCH, grid, arguments) }
    }

    fn stream(&self) -> sys::CUstream {
        if self.is_on_side_stream.get() {
            self.descriptor.gpu.side_stream()
        } else {
            self.main
        }
        .cu_stream()
    }

    /// How many blocks of a kernel the whole card holds at once.
    pub fn resident_blocks(
        &self,
        kernel: Kernel<impl Arguments>,
        threads: usize,
        shared: usize,
    ) -> Result<usize> {
        let kernel = kernel.name();
        let function = self.descriptor.gpu.function(kernel);
        // SAFETY: the function belongs to a loaded module.
        let blocks = unsafe {
            result::occupancy::max_active_block_per_multiprocessor(
                function,
                threads as i32,
                4 * shared,
            )
        };
        Ok(blocks.while_(format_args!("sizing {kernel}"))? as usize * self.card().multiprocessors)
    }

    /// # Safety
    ///
    /// Each address in `arguments` must be null where the kernel allows that, or else of memory on
    /// this card that is as large as the sizes beside it say, and that outlives the launch and any
    /// graph that captures it. `grid` must have the threads and the shared memory that the kernel
    /// is written for.
    pub(crate) unsafe fn launch<A: Arguments>(
        &self,
        kernel: Kernel<A>,
        grid: Grid,
        mut arguments: A,
    ) -> Result<()> {
        let kernel = kernel.name();
        let function = self.descriptor.gpu.function(kernel);
        let blocks = grid.blocks.map(|count| count as u32).into();
        let parameters = &mut [(&raw mut arguments).cast()];
        let launch = if grid.cooperative {
            result::launch_cooperative_kernel
        } else {
            result::launch_kernel
        };
        // SAFETY: the kernel declares one parameter, of type `A`. The caller vouches for what is in
        // it.
        let launched = unsafe {
            launch(
                function,
                blocks,
                (grid.threads as u32, 1, 1),
                4 * grid.shared as u32,
                self.stream(),
                parameters,
            )
        };
        launched.while_(format_args!("launching {kernel}"))
    }

    pub fn clear(&self, tensor: &Tensor) -> Result<()> {
        // SAFETY: the tape has sized the tensor to the capacity.
        unsafe {
            result::memset_d8_async(
                tensor.address(),
                0,
                4 * self.elements(tensor),
                self.stream(),
            )
        }
        .while_("clearing memory")
    }

    /// Lets the launches of `work` overlap with those that follow, until
    /// [`Launcher::join_side_stream`].
    pub fn on_side_stream(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.descriptor
            .gpu
            .side_stream()
            .join(self.main)
            .while_("forking a stream")?;
        self.has_side_work.set(true);
        self.is_on_side_stream.set(true);
        let outcome = work();
        self.is_on_side_stream.set(false);
        outcome
    }

    pub fn join_side_stream(&self) -> Result<()> {
        match self.has_side_work.take() {
            true => self
                .main
                .join(self.descriptor.gpu.side_stream())
                .while_("joining streams"),
            false => Ok(()),
        }
    }
}

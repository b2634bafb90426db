//! An open GPU: its streams, its kernels and its allowance of memory.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cudarc::driver::{CudaContext, CudaStream, sys};

use super::driver::{self, While};
use super::kernels::{self, Arguments};
use super::module::Module;
use super::{Card, Error, Image, Kernel, Precision, Result, Variants};

/// Clones share their streams, so one thread uses them at a time.
#[derive(Clone)]
pub struct Gpu(Arc<Shared>, Arc<Variants>);

struct Shared {
    card: Card,
    handles: ManuallyDrop<Handles>,
    /// Bytes in use, and the most that may be.
    allocated: AtomicUsize,
    allowance: AtomicUsize,
}

/// In the order in which they are released.
struct Handles {
    module: Module,
    stream: Arc<CudaStream>,
    side_stream: Arc<CudaStream>,
    context: Arc<CudaContext>,
}

// SAFETY: the driver's handles are valid on any thread that has bound their context, which every
// use does first.
unsafe impl Send for Handles {}
// SAFETY: as above, and the driver's calls are thread-safe.
unsafe impl Sync for Handles {}

impl Gpu {
    /// Opens a card and loads `image`, normally [`super::KERNELS`], on it.
    pub fn open(ordinal: usize, image: Image) -> Result<Gpu> {
        if image.is_empty() {
            return Err(Error::NoKernels);
        }
        let cards = driver::cards()?;
        let card = cards
            .get(ordinal)
            .ok_or(Error::NoSuchGpu {
                asked: ordinal,
                count: cards.len(),
            })?
            .clone();
        let context = CudaContext::new(ordinal).while_("opening the card")?;
        // SAFETY: no cudarc slices are used; order comes from our own streams and events.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream().while_("creating a stream")?;
        let side_stream = context.new_stream().while_("creating a stream")?;
        let module = Module::load(image, &card)?;
        let handles = ManuallyDrop::new(Handles {
            module,
            stream,
            side_stream,
            context,
        });
        let shared = Shared {
            card,
            handles,
            allocated: 0.into(),
            allowance: usize::MAX.into(),
        };
        Ok(Gpu(shared.into(), Arc::default()))
    }

    /// The same card and memory, running other kernels.
    pub fn with_variants(&self, variants: Variants) -> Result<Gpu> {
        let card = self.card();
        let precision = variants.precision;
        if precision != Precision::F32 && !card.has_tensor_cores() {
            return Err(Error::NoTensorCores {
                card: card.name.clone(),
                precision,
            });
        }
        if precision != Precision::F32 && !self.has_kernel(kernels::GEMM_NN_BF16_32) {
            return Err(Error::NoTensorKernels {
                card: card.name.clone(),
                precision,
            });
        }
        Ok(Gpu(self.0.clone(), variants.into()))
    }

    pub fn variants(&self) -> &Variants {
        &self.1
    }

    /// From now on, an allocation that would bring the total above `bytes` fails as if the card
    /// were full.
    pub fn allow(&self, bytes: usize) {
        self.0.allowance.store(bytes, Ordering::Relaxed);
    }

    pub fn allocated(&self) -> usize {
        self.0.allocated.load(Ordering::Relaxed)
    }

    pub(super) fn may_allocate(&self, bytes: usize) -> bool {
        self.allocated() + bytes <= self.0.allowance.load(Ordering::Relaxed)
    }

    pub(super) fn count_allocated(&self, bytes: usize) {
        self.0.allocated.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(super) fn count_freed(&self, bytes: usize) {
        self.0.allocated.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub fn card(&self) -> &Card {
        &self.0.card
    }

    /// Whether both come from one opening of a card.
    pub(super) fn is(&self, other: &Gpu) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The main stream, with its context bound to this thread.
    pub(super) fn stream(&self) -> Result<&Arc<CudaStream>> {
        driver::check_process()?;
        self.0
            .handles
            .context
            .bind_to_thread()
            .while_("binding its context")?;
        Ok(&self.0.handles.stream)
    }

    pub(super) fn side_stream(&self) -> &Arc<CudaStream> {
        &self.0.handles.side_stream
    }

    /// Some kernels are built only for some generations of cards.
    fn has_kernel(&self, kernel: Kernel<impl Arguments>) -> bool {
        self.0.handles.module.has(kernel.name())
    }

    pub(super) fn function(&self, name: &str) -> sys::CUfunction {
        self.0.handles.module.function(name)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.stream()?.synchronize().while_("running kernels")
    }

    /// Waits for the card, before something that it may be using is released. In a forked process
    /// nothing may be.
    /// A failed card has been, or will be, reported by another call.
    pub(super) fn may_release(&self) -> bool {
        !matches!(self.synchronize(), Err(Error::Forked))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if driver::check_process().is_ok() {
            let _ = self.handles.stream.synchronize();
            // SAFETY: they are not used again. Every graph and allocation holds a clone of the
            // `Gpu`, so none is left.
            unsafe { ManuallyDrop::drop(&mut self.handles) };
        }
    }
}

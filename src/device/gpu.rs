//! A GPU through the CUDA driver: opening it, its memory, and captured graphs.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Error, Precision, Result, Variants};

#[repr(align(16))]
struct Aligned<T: ?Sized>(T);
const IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin")));
/// The compiled kernels. Empty in a build without nvcc.
pub static KERNELS: &[u8] = &IMAGE.0;

const OLDEST_DRIVER: i32 = 12_000;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Card {
    pub name: String,
    pub capability: (i32, i32),
    pub memory_bytes: usize,
    pub multiprocessors: usize,
    /// Whether all blocks of a launch can wait for each other.
    pub cooperative: bool,
}

/// An open GPU. Clones share its streams, so one thread uses it at a time.
#[derive(Clone)]
pub struct Gpu(Arc<Shared>, Arc<Variants>);

struct Shared {
    card: Card,
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    side_stream: Arc<CudaStream>,
    module: sys::CUmodule,
    functions: Mutex<HashMap<String, sys::CUfunction>>,
    /// Bytes in use, and the most that may be.
    allocated: AtomicUsize,
    allowance: AtomicUsize,
}

// SAFETY: the driver's handles are valid on any thread that has bound their context, which every use does first.
unsafe impl Send for Shared {}
// SAFETY: as above, and the driver's calls are thread-safe.
unsafe impl Sync for Shared {}

/// Turns a driver's failure into ours, naming what was being done.
pub(super) trait While<T> {
    fn while_(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T> While<T> for std::result::Result<T, DriverError> {
    fn while_(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory(action.to_string()),
            code => {
                let meaning = error.error_string().map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
                Error::Driver { action: action.to_string(), cause: format!("{meaning} ({code:?})") }
            }
        })
    }
}

impl Gpu {
    pub fn cards() -> Result<Vec<Card>> {
        // SAFETY: this only loads the driver's library. cudarc would panic without it, or without a newer symbol.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::NoDriver);
        }
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().while_("asking for the driver's version")?;
        if version < OLDEST_DRIVER {
            return Err(Error::OldDriver(version));
        }
        let count = match CudaContext::device_count() {
            Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
            count => count.while_("starting the driver")?,
        };
        (0..count).map(|ordinal| describe(ordinal).while_("describing a card")).collect()
    }

    /// Opens a card and loads `image`, normally [`KERNELS`], on it.
    pub fn open(ordinal: usize, image: &'static [u8]) -> Result<Gpu> {
        if image.is_empty() {
            return Err(Error::NoKernels);
        }
        let cards = Gpu::cards()?;
        let card = cards.get(ordinal).ok_or(Error::NoSuchGpu { asked: ordinal, count: cards.len() })?.clone();
        let context = CudaContext::new(ordinal).while_("opening the card")?;
        // SAFETY: no cudarc slices are used; order comes from our own streams and events.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream().while_("creating a stream")?;
        let side_stream = context.new_stream().while_("creating a stream")?;
        // SAFETY: the context is bound, and the image is nvcc's output and lives for ever.
        let module = match unsafe { result::module::load_data(image.as_ptr().cast()) } {
            Err(DriverError(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU)) => return Err(Error::NoKernelsForCard(card.name)),
            module => module.while_("loading the kernels")?,
        };
        let (functions, allocated, allowance) = (Mutex::default(), 0.into(), usize::MAX.into());
        Ok(Gpu(
            Arc::new(Shared { card, context, stream, side_stream, module, functions, allocated, allowance }),
            Arc::default(),
        ))
    }

    /// The same card and memory, running other kernels.
    pub fn with_variants(&self, variants: Variants) -> Result<Gpu> {
        if variants.precision == Precision::Bf16 && self.card().capability.0 < 8 {
            return Err(Error::NoTensorCores(self.card().name.clone()));
        }
        Ok(Gpu(self.0.clone(), variants.into()))
    }

    pub fn variants(&self) -> &Variants {
        &self.1
    }

    /// From now on, an allocation that would bring the total above `bytes` fails as if the card were full.
    pub fn allow(&self, bytes: usize) {
        self.0.allowance.store(bytes, Ordering::Relaxed);
    }

    pub fn allocated(&self) -> usize {
        self.0.allocated.load(Ordering::Relaxed)
    }

    pub fn card(&self) -> &Card {
        &self.0.card
    }

    /// The main stream, with its context bound to this thread.
    pub(super) fn stream(&self) -> Result<&Arc<CudaStream>> {
        self.0.context.bind_to_thread().while_("binding its context")?;
        Ok(&self.0.stream)
    }

    pub(super) fn side_stream(&self) -> &Arc<CudaStream> {
        &self.0.side_stream
    }

    pub(super) fn function(&self, name: &str) -> Result<sys::CUfunction> {
        let mut functions = self.0.functions.lock();
        if let Some(&function) = functions.get(name) {
            return Ok(function);
        }
        let symbol = CString::new(name).expect("kernel names hold no NUL");
        // SAFETY: the module stays loaded while `self` lives.
        let function = unsafe { result::module::get_function(self.0.module, symbol) };
        let function = function.while_(format_args!("finding the kernel {name}"))?;
        functions.insert(name.into(), function);
        Ok(function)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.stream()?.synchronize().while_("running kernels")
    }

    pub(super) fn zeros(&self, words: usize) -> Result<Memory> {
        let (stream, bytes) = (self.stream()?.cu_stream(), 4 * words.max(1));
        let address = match self.allocated() + 4 * words > self.0.allowance.load(Ordering::Relaxed) {
            true => Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)),
            // SAFETY: the context is bound.
            false => unsafe { result::malloc_sync(bytes) },
        };
        let address = address.while_(format_args!("allocating {:.1} MB", bytes as f64 / 1e6))?;
        self.0.allocated.fetch_add(4 * words, Ordering::Relaxed);
        let memory = Memory { gpu: self.clone(), address, words };
        // SAFETY: these bytes were just allocated.
        unsafe { result::memset_d8_async(address, 0, bytes, stream) }.while_("clearing memory")?;
        Ok(memory)
    }

    /// Records what `launch` puts on the streams, without running it.
    pub fn capture(&self, launch: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let stream = self.stream()?;
        stream
            .begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
            .while_("capturing a step")?;
        let launched = launch();
        // SAFETY: the stream is live and capturing.
        let graph = unsafe { result::stream::end_capture(stream.cu_stream()) };
        launched?;
        let graph = graph.while_("capturing a step")?;
        let mut executable = std::ptr::null_mut();
        // SAFETY: the graph is live, and the executable copy does not need it afterwards.
        unsafe {
            let instantiated = sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result();
            result::graph::destroy(graph).and(instantiated).while_("preparing a step")?;
        }
        Ok(Graph { gpu: self.clone(), executable })
    }
}

fn describe(ordinal: i32) -> std::result::Result<Card, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: the driver has just handed out `device`.
    let (attribute, memory_bytes) =
        unsafe { (|which| result::device::get_attribute(device, which), result::device::total_mem(device)?) };
    Ok(Card {
        name: result::device::get_name(device)?,
        capability: (
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        memory_bytes,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        cooperative: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
    })
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: every graph and allocation holds a clone of the `Gpu`, so none is left. Failure cannot be reported.
        let _ = self.stream.synchronize().and_then(|()| unsafe { result::module::unload(self.module) });
    }
}

/// An allocation of 32-bit words.
pub(super) struct Memory {
    gpu: Gpu,
    address: u64,
    words: usize,
}

impl Memory {
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn is_on(&self, gpu: &Gpu) -> bool {
        Arc::ptr_eq(&self.gpu.0, &gpu.0)
    }

    pub fn upload(&mut self, floats: &[f32]) -> Result<()> {
        assert!(floats.len() <= self.words, "upload: past the end");
        // SAFETY: the copy is within the allocation, and ends before `floats` is released.
        unsafe { result::memcpy_htod_async(self.address, floats, self.gpu.stream()?.cu_stream()) }
            .while_("uploading")?;
        self.gpu.synchronize()
    }

    pub fn download(&self, length: usize) -> Result<Vec<f32>> {
        assert!(length <= self.words, "download: past the end");
        let mut floats = vec![0.0; length];
        // SAFETY: the copy is within the allocation, and ends before `floats` is read.
        unsafe { result::memcpy_dtoh_async(&mut floats, self.address, self.gpu.stream()?.cu_stream()) }
            .while_("downloading")?;
        self.gpu.synchronize()?;
        Ok(floats)
    }

    pub fn paste(&mut self, at: usize, source: &Memory, length: usize) -> Result<()> {
        assert!(at + length <= self.words && length <= source.words, "paste: past the end");
        let stream = self.gpu.stream()?.cu_stream();
        // SAFETY: both ranges were checked, and freeing either waits for the stream.
        unsafe { result::memcpy_dtod_async(self.address + 4 * at as u64, source.address, 4 * length, stream) }
            .while_("copying")
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // A failed card has been, or will be, reported by another call.
        let _ = self.gpu.synchronize();
        // SAFETY: nothing queued uses the memory any longer.
        let _ = unsafe { result::free_sync(self.address) };
        self.gpu.0.allocated.fetch_sub(4 * self.words, Ordering::Relaxed);
    }
}

/// Captured launches, replayed as one.
pub struct Graph {
    gpu: Gpu,
    executable: sys::CUgraphExec,
}

// SAFETY: the handle is valid on any thread that has bound its context, and `Graph` is not `Sync`.
unsafe impl Send for Graph {}

impl Graph {
    /// The tensors that the launches named must not have been reallocated since the capture.
    pub(crate) fn replay(&self) -> Result<()> {
        // SAFETY: the handle is live, and the tape drops its graph whenever it reallocates.
        unsafe { result::graph::launch(self.executable, self.gpu.stream()?.cu_stream()) }.while_("running a step")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _ = self.gpu.synchronize();
        // SAFETY: the handle is live, and is not used again.
        let _ = unsafe { result::graph::exec_destroy(self.executable) };
    }
}

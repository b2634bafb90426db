//! Buffers, CPU threads and vectors, and CUDA launches. Nothing here knows of models.

mod batch;
mod cpu;
mod descriptor;
mod driver;
mod floats;
mod gpu;
mod graph;
pub mod kernels;
mod launch;
pub mod matmul;
mod memory;
mod module;
mod peak;
mod tensor;
mod variants;
pub mod vector;

pub use batch::{Bags, Batch, Field, Index, Inverse, Layout, NO_ROW, Rows, Segments};
pub use cpu::{Cpu, split_rows};
pub use descriptor::Descriptor;
pub use driver::{Card, cards};
pub use floats::Floats;
pub use gpu::Gpu;
pub use graph::Graph;
pub use kernels::{Kernel, args};
pub use launch::{Grid, Launcher};
pub use module::{Image, KERNELS};
pub use peak::Peak;
pub use tensor::Tensor;
pub use variants::{Precision, Site, Variants};

/// Where tensors live and ops run.
#[derive(Clone)]
pub enum Device {
    /// Slow, obvious code in `f64`, against which the others are checked.
    Reference,
    Cpu(Cpu),
    Gpu(Gpu),
}

impl Device {
    /// The CPU, with one thread for each core unless a number is given.
    pub fn cpu(threads: Option<usize>) -> Result<Device> {
        Ok(Device::Cpu(Cpu::new(
            threads.and_then(std::num::NonZero::new),
        )?))
    }

    pub fn name(&self) -> String {
        match self {
            Device::Reference => "reference".into(),
            Device::Cpu(cpu) => format!("CPU ({}, {} threads)", cpu.instructions(), cpu.threads()),
            Device::Gpu(gpu) => gpu.card().name.clone(),
        }
    }

    /// Waits until all queued work is done.
    pub fn synchronize(&self) -> Result<()> {
        match self {
            Device::Gpu(gpu) => gpu.synchronize(),
            _ => Ok(()),
        }
    }
}

fn cuda_version(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this binary was built without CUDA kernels\nhelp: rebuild with NVCC set to nvcc 12 or 13, or leave out --gpu"
    )]
    NoKernels,
    #[error(
        "the NVIDIA driver was not found\nhelp: install it, or leave out --gpu to run on the CPU"
    )]
    NoDriver,
    #[error("the NVIDIA driver supports CUDA {}, but 12.0 is needed\nhelp: update the driver", cuda_version(*.0))]
    OldDriver(i32),
    #[error(
        "this binary's kernels were built by nvcc {}, but the NVIDIA driver supports only CUDA {}\nhelp: update the driver, or rebuild with an nvcc that is no newer than it",
        cuda_version(*toolkit), cuda_version(*driver)
    )]
    NewKernels { toolkit: i32, driver: i32 },
    #[error(
        "a GPU cannot be used in a process that was forked after CUDA had started\nhelp: spawn workers instead (in Python, multiprocessing.get_context(\"spawn\")), or fork before the first use of a GPU"
    )]
    Forked,
    #[error(
        "there is no GPU {asked}: this machine has {count}\nhelp: `engine devices` lists them, counting from 0"
    )]
    NoSuchGpu { asked: usize, count: usize },
    #[error(
        "this binary has no kernels for the {0}\nhelp: cards from the GTX 10 series on are supported; before the RTX 20 series, build with nvcc 12"
    )]
    NoKernelsForCard(String),
    #[error(
        "the GPU is out of memory (while {0})\nhelp: close other programs on the card, lower the model's sizes, or leave out --gpu"
    )]
    OutOfMemory(String),
    #[error("the {card} has no tensor cores for {}\nhelp: leave out --precision", precision.name())]
    NoTensorCores { card: String, precision: Precision },
    #[error(
        "this binary was built for older cards than the {card}, and has no {} kernels\nhelp: rebuild without NISHAN_CUDA_ARCHS, or leave out --precision",
        precision.name()
    )]
    NoTensorKernels { card: String, precision: Precision },
    #[error("the GPU failed while {action}: {cause}")]
    Driver { action: String, cause: String },
    #[error("{0} is too large for this GPU's kernels\nhelp: leave out --gpu")]
    TooLarge(String),
    #[error(
        "the kernels on the {card} disagree with the CPU: {detail}\nhelp: the card or its driver may be faulty; leave out --gpu"
    )]
    Disagrees { card: String, detail: String },
    #[error("cannot start threads")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

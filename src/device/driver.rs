//! The CUDA driver: whether this process can use it, the cards that it sees, and its failures.

use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};

use super::{Error, Result};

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

impl Card {
    /// Whether it multiplies TF32 and bfloat16 on tensor cores.
    pub fn has_tensor_cores(&self) -> bool {
        self.capability.0 >= 8
    }
}

/// Turns a driver's failure into ours, naming what was being done.
pub(super) trait While<T> {
    fn while_(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T> While<T> for std::result::Result<T, DriverError> {
    fn while_(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory(action.to_string()),
            code => {
                let meaning = error
                    .error_string()
                    .map(|text| text.to_string_lossy().into_owned())
                    .unwrap_or_default();
                Error::Driver {
                    action: action.to_string(),
                    cause: format!("{meaning} ({code:?})"),
                }
            }
        })
    }
}

/// Fails in a process that was forked from one that had used the driver. Nothing of CUDA works
/// there.
pub(super) fn check_process() -> Result<()> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    let process = std::process::id();
    if *FIRST_USER.get_or_init(|| process) == process {
        Ok(())
    } else {
        Err(Error::Forked)
    }
}

/// The newest CUDA that the driver supports: 12090 for 12.9.
pub(super) fn version() -> Result<i32> {
    // SAFETY: this only loads the driver's library. cudarc would panic without it, or without a
    // newer symbol.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoDriver);
    }
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }
        .result()
        .while_("asking for the driver's version")?;
    if version < OLDEST_DRIVER {
        Err(Error::OldDriver(version))
    } else {
        Ok(version)
    }
}

pub fn cards() -> Result<Vec<Card>> {
    version()?;
    check_process()?;
    let count = match CudaContext::device_count() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        // Another library, such as PyTorch, had started the driver before the fork.
        Err(DriverError(CUresult::CUDA_ERROR_NOT_INITIALIZED)) => return Err(Error::Forked),
        count => count.while_("starting the driver")?,
    };
    (0..count)
        .map(|ordinal| describe(ordinal).while_("describing a card"))
        .collect()
}

fn describe(ordinal: i32) -> std::result::Result<Card, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: the driver has just handed out `device`.
    let (attribute, memory_bytes) = unsafe {
        (
            |which| result::device::get_attribute(device, which),
            result::device::total_mem(device)?,
        )
    };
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

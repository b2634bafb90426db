//! The compiled kernels, and their loading on a card.

use std::ffi::CString;

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use foldhash::HashMap;

use super::args::TENSOR_TILE_FLOATS;
use super::driver::{self, While};
use super::{Card, Error, Precision, Result, kernels};

const TOOLKIT: i32 = include!(concat!(env!("OUT_DIR"), "/toolkit.rs"));

#[repr(align(16))]
struct Aligned<T: ?Sized>(T);
const IMAGE: &Aligned<[u8]> =
    &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin")));

/// What nvcc made of the kernels.
#[derive(Clone, Copy)]
pub struct Image {
    /// Empty in a build without nvcc.
    pub bytes: &'static [u8],
    /// The version of nvcc: 12090 for 12.9.
    pub toolkit: i32,
}

pub static KERNELS: Image = Image {
    bytes: &IMAGE.0,
    toolkit: TOOLKIT,
};

impl Image {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// An image on a card.
pub(super) struct Module {
    handle: sys::CUmodule,
    functions: HashMap<&'static str, sys::CUfunction>,
}

fn needs_tensor_cores(kernel: &str) -> bool {
    [Precision::Tf32, Precision::Bf16]
        .iter()
        .any(|precision| kernel.contains(precision.name()))
}

impl Module {
    /// Loads every kernel now. Left to itself, a driver would load each at its first use, while a
    /// step is captured.
    /// The card's context must be bound.
    pub fn load(image: Image, card: &Card) -> Result<Module> {
        let driver = driver::version()?;
        let too_new = Error::NewKernels {
            toolkit: image.toolkit,
            driver,
        };
        // A driver runs machine code from any toolkit of its own major version, but compiles no PTX
        // newer than itself.
        if image.toolkit / 1000 > driver / 1000 {
            return Err(too_new);
        }
        // SAFETY: the image is nvcc's output and lives for ever.
        let handle = match unsafe { result::module::load_data(image.bytes.as_ptr().cast()) } {
            Err(DriverError(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU)) => {
                Err(Error::NoKernelsForCard(card.name.clone()))
            }
            Err(DriverError(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION)) => Err(too_new),
            loaded => loaded.while_("loading the kernels"),
        }?;
        let mut module = Module {
            handle,
            functions: HashMap::default(),
        };
        for &name in kernels::NAMES
            .iter()
            .filter(|name| !needs_tensor_cores(name))
        {
            module
                .load_kernel(name)
                .while_(format_args!("loading the kernel {name}"))?;
        }
        for &name in kernels::NAMES
            .iter()
            .filter(|name| needs_tensor_cores(name) && card.has_tensor_cores())
        {
            match module.load_kernel(name) {
                // The card runs code that was built for another generation than this kernel's.
                Err(DriverError(CUresult::CUDA_ERROR_NOT_FOUND)) => {}
                loaded => loaded.while_(format_args!("loading the kernel {name}"))?,
            }
        }
        Ok(module)
    }

    fn load_kernel(&mut self, name: &'static str) -> std::result::Result<(), DriverError> {
        let symbol = CString::new(name).expect("kernel names hold no NUL");
        // SAFETY: the module is loaded.
        let function = unsafe { result::module::get_function(self.handle, symbol) }?;
        if needs_tensor_cores(name) {
            let attribute = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the driver has just handed out `function`.
            unsafe {
                result::function::set_function_attribute(
                    function,
                    attribute,
                    4 * TENSOR_TILE_FLOATS as i32,
                )
            }?;
        }
        self.functions.insert(name, function);
        Ok(())
    }

    pub fn has(&self, kernel: &str) -> bool {
        self.functions.contains_key(kernel)
    }

    pub fn function(&self, name: &str) -> sys::CUfunction {
        *self
            .functions
            .get(name)
            .unwrap_or_else(|| panic!("there is no kernel {name}"))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: its owner has waited for the card. Failure cannot be reported.
        let _ = unsafe { result::module::unload(self.handle) };
    }
}

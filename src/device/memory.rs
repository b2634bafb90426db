//! Memory on a GPU.

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};

use super::driver::While;
use super::{Gpu, Result};

/// An allocation of 32-bit words.
pub(super) struct Memory {
    gpu: Gpu,
    address: u64,
    words: usize,
}

impl Memory {
    pub fn zeros(gpu: &Gpu, words: usize) -> Result<Memory> {
        let stream = gpu.stream()?.cu_stream();
        let bytes = 4 * words.max(1);
        let address = match gpu.may_allocate(4 * words) {
            // SAFETY: the context is bound.
            true => unsafe { result::malloc_sync(bytes) },
            false => Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)),
        };
        let address = address.while_(format_args!("allocating {:.1} MB", bytes as f64 / 1e6))?;
        gpu.count_allocated(4 * words);
        let memory = Memory {
            gpu: gpu.clone(),
            address,
            words,
        };
        // SAFETY: these bytes were just allocated.
        unsafe { result::memset_d8_async(address, 0, bytes, stream) }.while_("clearing memory")?;
        Ok(memory)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn is_on(&self, gpu: &Gpu) -> bool {
        self.gpu.is(gpu)
    }

    pub fn is_beside(&self, other: &Memory) -> bool {
        self.is_on(&other.gpu)
    }

    pub fn upload(&mut self, floats: &[f32]) -> Result<()> {
        assert!(floats.len() <= self.words, "upload: past the end");
        // SAFETY: the copy is within the allocation, and ends before `floats` is released.
        unsafe { result::memcpy_htod_async(self.address, floats, self.gpu.stream()?.cu_stream()) }
            .while_("uploading")?;
        self.gpu.synchronize()
    }

    pub fn download(&self, floats: &mut [f32]) -> Result<()> {
        assert!(floats.len() <= self.words, "download: past the end");
        // SAFETY: the copy is within the allocation, and ends before `floats` is read.
        unsafe { result::memcpy_dtoh_async(floats, self.address, self.gpu.stream()?.cu_stream()) }
            .while_("downloading")?;
        self.gpu.synchronize()
    }

    pub fn paste(&mut self, at: usize, source: &Memory, length: usize) -> Result<()> {
        assert!(
            at + length <= self.words && length <= source.words,
            "paste: past the end"
        );
        let stream = self.gpu.stream()?.cu_stream();
        // SAFETY: both ranges were checked, and freeing either waits for the stream.
        unsafe {
            result::memcpy_dtod_async(
                self.address + 4 * at as u64,
                source.address,
                4 * length,
                stream,
            )
        }
        .while_("copying")
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.gpu.may_release() {
            // SAFETY: nothing queued uses the memory any longer.
            let _ = unsafe { result::free_sync(self.address) };
        }
        self.gpu.count_freed(4 * self.words);
    }
}

//! Host memory for vector code.

use std::ops::{Deref, DerefMut};

const CACHE_LINE: usize = 64;

/// Floats that start on a cache line. The system provides the pages only as they are touched.
#[derive(Default)]
pub struct Floats {
    memory: Vec<f32>,
    start: usize,
    length: usize,
}

impl Floats {
    pub fn zeros(length: usize) -> Floats {
        let memory = vec![0.0; length + CACHE_LINE / size_of::<f32>()];
        Floats {
            start: memory.as_ptr().align_offset(CACHE_LINE),
            memory,
            length,
        }
    }

    /// Sets the length, for use as scratch space: the contents are left over from earlier use, or
    /// zero.
    pub fn reuse(&mut self, length: usize) -> &mut [f32] {
        if self.start + length > self.memory.len() {
            *self = Floats::zeros(length + length / 4);
        }
        self.length = length;
        self
    }
}

impl Deref for Floats {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.memory[self.start..][..self.length]
    }
}

impl DerefMut for Floats {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.start..][..self.length]
    }
}

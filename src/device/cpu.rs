//! The CPU's threads and its choice of vector instructions.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch, prelude::*};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Result;

/// Work on fewer floats than this is not worth waking another thread for.
const SMALLEST_TASK: usize = 1 << 14;

#[derive(Clone)]
pub struct Cpu {
    level: Level,
    lanes: usize,
    uses_integers: bool,
    pool: Option<Arc<ThreadPool>>,
}

fn lanes(level: Level) -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::f32s::LEN
    }
    dispatch!(level, simd => of(simd))
}

impl Default for Cpu {
    /// The calling thread alone.
    fn default() -> Cpu {
        Cpu {
            level: Level::new(),
            lanes: lanes(Level::new()),
            uses_integers: false,
            pool: None,
        }
    }
}

impl Cpu {
    /// `None` takes every core.
    pub fn new(threads: Option<NonZero<usize>>) -> Result<Cpu> {
        let threads = threads
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZero::get);
        let pool = (threads > 1)
            .then(|| ThreadPoolBuilder::new().num_threads(threads).build())
            .transpose()?;
        Ok(Cpu {
            pool: pool.map(Arc::new),
            ..Cpu::default()
        })
    }

    pub fn with_level(self, level: Level) -> Cpu {
        Cpu {
            level,
            lanes: lanes(level),
            ..self
        }
    }

    /// Whether weights that are packed for reuse are rounded to 8 bits, and multiplied as integers.
    pub fn with_integers(self, uses_integers: bool) -> Cpu {
        Cpu {
            uses_integers,
            ..self
        }
    }

    pub fn uses_integers(&self) -> bool {
        self.uses_integers
    }

    /// The same instructions on the calling thread alone, for use inside a task.
    pub fn alone(&self) -> Cpu {
        Cpu {
            pool: None,
            ..*self
        }
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn threads(&self) -> usize {
        self.pool
            .as_ref()
            .map_or(1, |pool| pool.current_num_threads())
    }

    /// Floats in a vector register.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub fn instructions(&self) -> &'static str {
        match self.lanes() {
            16 => "AVX-512",
            8 => "AVX2",
            _ if cfg!(target_arch = "aarch64") => "NEON",
            _ => "128-bit vectors",
        }
    }

    /// Runs `work` on one of the threads, so that its parallel loops start without a hand-over.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Runs `work` on every task, in parallel.
    pub fn each<T: Send>(&self, tasks: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
        let Some(pool) = &self.pool else {
            return tasks.into_iter().for_each(work);
        };
        let tasks: Vec<T> = tasks.into_iter().collect();
        if tasks.len() < 2 {
            return tasks.into_iter().for_each(work);
        }
        pool.install(|| tasks.into_par_iter().with_max_len(1).for_each(&work));
    }

    /// Rows for each task, when `rows` rows of `width` floats are shared among the threads.
    pub fn task_rows(&self, rows: usize, width: usize) -> usize {
        rows.div_ceil(self.threads())
            .max(SMALLEST_TASK / width.max(1))
            .max(1)
    }

    /// Runs `work` on blocks of whole rows, in parallel. It is given the number of the block's
    /// first row.
    pub fn each_block(
        &self,
        matrix: &mut [f32],
        width: usize,
        work: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        let rows = self.task_rows(matrix.len() / width, width);
        self.each(
            matrix.chunks_mut(rows * width).enumerate(),
            |(block, floats)| work(block * rows, floats),
        );
    }

    /// Cuts segments into at most `count` runs of about equal numbers of rows.
    pub fn runs(offsets: &[u32], count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let segments = offsets.len() - 1;
        let rows = offsets[segments] as usize;
        let edge = move |run: usize| match run == count {
            true => segments,
            false => offsets.partition_point(|&offset| (offset as usize) < rows * run / count),
        };
        (0..count)
            .map(move |run| edge(run)..edge(run + 1))
            .filter(|run| !run.is_empty())
    }
}

/// Cuts `matrix` into consecutive blocks with the given numbers of rows.
pub fn split_rows<T>(
    mut matrix: &mut [T],
    width: usize,
    rows: impl Iterator<Item = usize>,
) -> impl Iterator<Item = &mut [T]> {
    rows.map(move |rows| {
        matrix
            .split_off_mut(..rows * width)
            .expect("the blocks lie within the matrix")
    })
}

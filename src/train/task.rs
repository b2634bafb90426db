//! The host's work that a GPU need not wait for.

use std::thread::{Scope, ScopedJoinHandle};

use crate::device::Device;

/// Starts tasks: beside a GPU on threads of their own, and otherwise at once, since training has
/// every core then.
#[derive(Clone, Copy)]
pub struct Spawner<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    is_beside_gpu: bool,
}

pub enum Task<'scope, T> {
    Done(T),
    Running(ScopedJoinHandle<'scope, T>),
}

impl<'scope, 'env> Spawner<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, device: &Device) -> Spawner<'scope, 'env> {
        Spawner {
            scope,
            is_beside_gpu: matches!(device, Device::Gpu(_)),
        }
    }

    /// `work` must not touch the GPU, whose streams serve one thread at a time.
    pub fn start<T: Send + 'scope>(
        self,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Task<'scope, T> {
        if self.is_beside_gpu {
            Task::Running(self.scope.spawn(work))
        } else {
            Task::Done(work())
        }
    }

    /// Does `work` on this thread. Beside a GPU, another thread meanwhile does `preparation`, which
    /// may be left undone.
    pub fn prepare_during<T>(
        self,
        preparation: impl FnOnce() + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        std::thread::scope(|scope| {
            if self.is_beside_gpu {
                scope.spawn(preparation);
            }
            work()
        })
    }
}

impl<T> Task<'_, T> {
    pub fn is_done(&self) -> bool {
        match self {
            Task::Done(_) => true,
            Task::Running(thread) => thread.is_finished(),
        }
    }

    pub fn wait(self) -> T {
        match self {
            Task::Done(outcome) => outcome,
            Task::Running(thread) => thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        }
    }
}

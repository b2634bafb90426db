//! CUDA graphs.

use cudarc::driver::{result, sys};

use super::driver::While;
use super::{Gpu, Result};

/// Captured launches, replayed as one.
pub struct Graph {
    gpu: Gpu,
    executable: sys::CUgraphExec,
}

// SAFETY: the handle is valid on any thread that has bound its context, and `Graph` is not `Sync`.
unsafe impl Send for Graph {}

impl Graph {
    /// Records what `launch` puts on the streams, without running it.
    pub fn capture(gpu: &Gpu, launch: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let stream = gpu.stream()?;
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
            result::graph::destroy(graph)
                .and(instantiated)
                .while_("preparing a step")?;
        }
        Ok(Graph {
            gpu: gpu.clone(),
            executable,
        })
    }

    /// # Safety
    ///
    /// The memory that the launches named must not have been freed since the capture.
    pub(crate) unsafe fn replay(&self) -> Result<()> {
        // SAFETY: the handle is live, and the caller vouches for the memory.
        unsafe { result::graph::launch(self.executable, self.gpu.stream()?.cu_stream()) }
            .while_("running a step")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.gpu.may_release() {
            // SAFETY: the handle is live, and is not used again.
            let _ = unsafe { result::graph::exec_destroy(self.executable) };
        }
    }
}

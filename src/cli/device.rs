//! The options that choose where a model runs.

use std::num::NonZero;

use nishan::device::{Cpu, Device};
use nishan::model::open_gpu;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// Run on this GPU, counting from 0, or fail [default: the CPU]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl DeviceArgs {
    pub fn open(&self) -> anyhow::Result<Device> {
        Ok(match self.gpu {
            Some(ordinal) => open_gpu(ordinal)?,
            None => Device::Cpu(Cpu::new(self.threads.and_then(|threads| NonZero::new(threads.into())))?),
        })
    }
}

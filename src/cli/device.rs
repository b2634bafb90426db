//! The options that choose a model and where it runs.

use std::path::{Path, PathBuf};

use nishan::device::Precision;
use nishan::{Device, Model, Pipeline, open_gpu};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// Run on this GPU, counting from 0, or fail [default: the CPU]
    #[arg(long, value_name = "N")]
    pub gpu: Option<usize>,
    /// On a GPU, the operands of matrix products [default: f32]
    #[arg(long, value_enum, ignore_case = true, requires = "gpu")]
    pub precision: Option<Precision>,
    /// Use at most this much of the GPU's memory; batches that do not fit are split
    #[arg(long, value_name = "MIB", requires = "gpu")]
    pub gpu_memory: Option<u32>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

impl DeviceArgs {
    pub fn open(&self) -> anyhow::Result<Device> {
        let Some(ordinal) = self.gpu else {
            return Ok(Device::cpu(self.threads.map(usize::from))?);
        };
        let device = open_gpu(ordinal, self.precision.unwrap_or_default())?;
        if let (Device::Gpu(gpu), Some(mebibytes)) = (&device, self.gpu_memory) {
            gpu.allow((mebibytes as usize) << 20);
        }
        Ok(device)
    }

    pub fn load(&self, model: &Path) -> anyhow::Result<Model> {
        Ok(Model::load(model, &self.open()?)?)
    }
}

#[derive(clap::Args)]
pub struct PipelineArgs {
    /// A model file, or the folder of a run
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// A model from `train --segmenter`, which first joins the syllables of raw text into words
    #[arg(long, value_name = "MODEL")]
    segmenter: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
}

impl PipelineArgs {
    pub fn open(&self) -> anyhow::Result<Pipeline> {
        let model = self.device.load(&self.model)?;
        let pipeline = Pipeline::new(&model)?;
        let Some(path) = &self.segmenter else {
            return Ok(pipeline);
        };
        Ok(pipeline.with_segmenter(&Model::load(path, model.device())?)?)
    }
}

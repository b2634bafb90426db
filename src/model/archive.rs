//! The container of models and checkpoints: a safetensors file of matrices and byte strings, with a checksum.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Result, Vocabulary};
use crate::device::{Batch, Device, Tensor};
use crate::files::write_atomically;

/// Raise this, with a migration, when what an older release wrote would otherwise be misread.
pub const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "nishan_format";
/// The last entry: the CRC-32 of the data of all others.
const CHECKSUM: &str = "checksum";

const _: () = assert!(cfg!(target_endian = "little"), "safetensors are little-endian, and floats are not converted");

#[derive(Default)]
pub struct Contents {
    matrices: Vec<(String, Tensor)>,
    strings: Vec<(String, Vec<u8>)>,
}

impl Contents {
    pub fn add_matrix(&mut self, name: impl Into<String>, tensor: &Tensor) {
        self.matrices.push((name.into(), tensor.clone()));
    }

    pub fn add_vocabulary(&mut self, name: impl Into<String>, vocabulary: &Vocabulary) {
        self.strings.push((name.into(), vocabulary.to_bytes()));
    }

    pub fn add_json(&mut self, name: &str, value: &impl Serialize) {
        self.strings.push((name.into(), serde_json::to_vec(value).expect("descriptions are plain data")));
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        // The matrices come first, so that they are aligned.
        let matrices = self
            .matrices
            .iter()
            .map(|(name, tensor)| (name.as_str(), Dtype::F32, vec![tensor.height(), tensor.columns()]));
        let strings = self.strings.iter().map(|(name, bytes)| (name.as_str(), Dtype::U8, vec![bytes.len()]));
        let mut end = 0;
        let entries = matrices.chain(strings).chain([(CHECKSUM, Dtype::U8, vec![4])]).map(|(name, dtype, shape)| {
            let start = end;
            end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
            (name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) })
        });
        let format = HashMap::from([(FORMAT_KEY.to_owned(), FORMAT.to_string())]);
        let metadata = Metadata::new(Some(format), entries.collect()).expect("the entries lie end to end");
        let mut header = serde_json::to_vec(&metadata).expect("a header is plain data");
        header.resize(header.len().next_multiple_of(8), b' ');

        let written = write_atomically(path, |out| {
            out.write_all(&(header.len() as u64).to_le_bytes())?;
            out.write_all(&header)?;
            let mut checksum = crc32fast::Hasher::new();
            let mut put = |bytes: &[u8]| {
                checksum.update(bytes);
                out.write_all(bytes)
            };
            for (_, tensor) in &self.matrices {
                tensor
                    .inspect(&Batch::default(), |floats| put(bytemuck::cast_slice(floats)))
                    .map_err(io::Error::other)??;
            }
            self.strings.iter().try_for_each(|(_, bytes)| put(bytes))?;
            out.write_all(&checksum.finalize().to_le_bytes())
        });
        written.map_err(|source| Error::Write { path: path.into(), source })
    }
}

/// A file whose layout and checksum have been checked. Nothing read from it is larger than the file.
pub struct Archive<'a> {
    name: String,
    metadata: Metadata,
    data: &'a [u8],
}

impl<'a> Archive<'a> {
    /// Shows the archive at `path` to `read`.
    pub fn open<T>(path: &Path, read: impl FnOnce(&Archive) -> Result<T>) -> Result<T> {
        let unreadable = |source| Error::Read { path: path.into(), source };
        let file = File::open(path).map_err(unreadable)?;
        // SAFETY: our own writers replace files and never change them in place. The map ends with this call.
        let bytes = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
        read(&Archive::parse(&path.display().to_string(), &bytes)?)
    }

    pub fn parse(name: &str, bytes: &'a [u8]) -> Result<Archive<'a>> {
        let damaged = |cause: String| Error::Damaged { file: name.into(), cause };
        let (header, metadata) = SafeTensors::read_metadata(bytes).map_err(|error| damaged(error.to_string()))?;
        let format = metadata.metadata().as_ref().and_then(|keys| keys.get(FORMAT_KEY)?.parse::<u32>().ok());
        match format {
            Some(FORMAT) => {}
            Some(format) if format > FORMAT => return Err(Error::Newer { file: name.into(), format }),
            _ => return Err(damaged("it has no Nishan format version".into())),
        }
        let data = &bytes[8 + header..];
        match data.split_last_chunk() {
            Some((rest, &stored)) if crc32fast::hash(rest) == u32::from_le_bytes(stored) => {
                Ok(Archive { name: name.into(), metadata, data })
            }
            _ => Err(damaged("its checksum does not match".into())),
        }
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::Damaged { file: self.name.clone(), cause: cause.to_string() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.metadata.info(name).is_some()
    }

    fn entry(&self, name: &str, dtype: Dtype) -> Result<(&[usize], &[u8])> {
        let info = self.metadata.info(name).filter(|info| info.dtype == dtype);
        let info = info.ok_or_else(|| self.damaged(format_args!("it lacks {name}")))?;
        Ok((&info.shape, &self.data[info.data_offsets.0..info.data_offsets.1]))
    }

    /// With no `shape`, any is accepted.
    pub fn floats(&self, name: &str, shape: Option<[usize; 2]>) -> Result<&[f32]> {
        let (found, bytes) = self.entry(name, Dtype::F32)?;
        if let Some(shape) = shape.filter(|shape| shape != found) {
            return Err(self.damaged(format_args!("{name} has the shape {found:?}, not {shape:?}")));
        }
        if bytes.is_empty() {
            return Ok(&[]);
        }
        bytemuck::try_cast_slice(bytes).map_err(|_| self.damaged(format_args!("{name} is not aligned")))
    }

    pub fn matrix(&self, device: &Device, name: &str, shape: [usize; 2]) -> Result<Tensor> {
        Ok(Tensor::from_floats(device, shape[1], self.floats(name, Some(shape))?)?)
    }

    pub fn vocabulary(&self, name: &str) -> Result<Vocabulary> {
        Vocabulary::from_bytes(self.entry(name, Dtype::U8)?.1)
            .ok_or_else(|| self.damaged(format_args!("{name} is not a list of names")))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.entry(name, Dtype::U8)?.1)
            .map_err(|error| self.damaged(format_args!("{name}: {error}")))
    }
}

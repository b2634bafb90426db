//! Checking an archive, and reading its entries.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;

use super::FORMAT_KEY;
use crate::device::{Device, Tensor};
use crate::hub::Stored;
use crate::model::hashed::{HashedVocabulary, Key};
use crate::model::piece_table::PieceTable;
use crate::model::{Error, FORMAT, Result, Vocabulary};
use crate::parameter::Parameters;

/// A file whose layout and checksum have been checked. What is read from it is at most four times
/// its size.
pub struct Archive<'a> {
    name: String,
    format: u32,
    metadata: Metadata,
    data: &'a [u8],
}

impl<'a> Archive<'a> {
    /// Shows the archive at `path` to `read`.
    pub fn open<T>(path: &Path, read: impl FnOnce(&Archive) -> Result<T>) -> Result<T> {
        let unreadable = |source| Error::Read {
            path: path.into(),
            source,
        };
        let file = File::open(path).map_err(unreadable)?;
        // SAFETY: our own writers replace files and never change them in place. The map ends with
        // this call.
        let bytes = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
        read(&Archive::parse(&path.display().to_string(), &bytes)?)
    }

    pub fn parse(name: &str, bytes: &'a [u8]) -> Result<Archive<'a>> {
        let damaged = |cause: String| Error::Damaged {
            file: name.into(),
            cause,
        };
        let (header, metadata) =
            SafeTensors::read_metadata(bytes).map_err(|error| damaged(error.to_string()))?;
        let format = metadata
            .metadata()
            .as_ref()
            .and_then(|keys| keys.get(FORMAT_KEY)?.parse::<u32>().ok());
        let format = match format {
            Some(format @ 1..=FORMAT) => format,
            Some(format) if format > FORMAT => {
                return Err(Error::Newer {
                    file: name.into(),
                    format,
                });
            }
            _ => return Err(damaged("it has no Nishan format version".into())),
        };
        let data = &bytes[8 + header..];
        match data.split_last_chunk() {
            Some((rest, &stored)) if crc32fast::hash(rest) == u32::from_le_bytes(stored) => {
                Ok(Archive {
                    name: name.into(),
                    format,
                    metadata,
                    data,
                })
            }
            _ => Err(damaged("its checksum does not match".into())),
        }
    }

    pub fn format(&self) -> u32 {
        self.format
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::Damaged {
            file: self.name.clone(),
            cause: cause.to_string(),
        }
    }

    /// For a sound file that holds something else than was `wanted`.
    pub fn other_kind(&self, wanted: &'static str, maker: &'static str) -> Error {
        Error::OtherKind {
            file: self.name.clone(),
            wanted,
            maker,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.metadata.info(name).is_some()
    }

    fn entry(&self, name: &str, dtype: Dtype) -> Result<(&[usize], &[u8])> {
        let info = self.metadata.info(name).filter(|info| info.dtype == dtype);
        let info = info.ok_or_else(|| self.damaged(format_args!("it lacks {name}")))?;
        Ok((
            &info.shape,
            &self.data[info.data_offsets.0..info.data_offsets.1],
        ))
    }

    fn two_dimensional(&self, name: &str, dtype: Dtype) -> Result<([usize; 2], &[u8])> {
        let (shape, bytes) = self.entry(name, dtype)?;
        Ok((
            shape
                .try_into()
                .map_err(|_| self.damaged(format_args!("{name} is not a matrix")))?,
            bytes,
        ))
    }

    fn unrounded(&self, name: &str) -> Result<([usize; 2], Cow<'_, [f32]>)> {
        let (shape, bytes) = self.two_dimensional(name, Dtype::F32)?;
        Ok((
            shape,
            bytemuck::try_cast_slice(bytes)
                .map_or_else(|_| bytemuck::pod_collect_to_vec(bytes).into(), Cow::from),
        ))
    }

    /// A matrix's shape and elements.
    pub fn floats(&self, name: &str) -> Result<([usize; 2], Cow<'_, [f32]>)> {
        let Ok((shape, integers)) = self.two_dimensional(name, Dtype::I8) else {
            return self.unrounded(name);
        };
        let (scales_shape, scales) = self.unrounded(&format!("{name}.steps"))?;
        if integers.is_empty() || ![[shape[0], 1], [1, shape[1]]].contains(&scales_shape) {
            return Err(self.damaged(format_args!("the scales of {name} do not fit it")));
        }
        let mut floats: Vec<f32> = integers
            .iter()
            .map(|integer| integer.cast_signed().into())
            .collect();
        for (number, row) in floats.chunks_exact_mut(shape[1]).enumerate() {
            match scales_shape == [1, shape[1]] {
                true => row
                    .iter_mut()
                    .zip(&*scales)
                    .for_each(|(value, scale)| *value *= scale),
                false => row.iter_mut().for_each(|value| *value *= scales[number]),
            }
        }
        Ok((shape, floats.into()))
    }

    pub fn floats_of_shape(&self, name: &str, shape: [usize; 2]) -> Result<Cow<'_, [f32]>> {
        match self.floats(name)? {
            (found, floats) if found == shape => Ok(floats),
            (found, _) => Err(self.damaged(format_args!(
                "{name} has the shape {found:?}, not {shape:?}"
            ))),
        }
    }

    /// Gives parameters that have just been declared their stored values, on `device`.
    pub fn load(&self, parameters: &Parameters, device: &Device) -> Result<()> {
        parameters.allocate(device, |parameter| {
            self.floats_of_shape(&parameter.name, parameter.shape())
        })
    }

    pub fn piece_table(&self, name: &str, columns: usize) -> Result<PieceTable> {
        let dtype = self
            .metadata
            .info(name)
            .map_or(Dtype::F32, |info| info.dtype);
        let (shape, bytes) = self.two_dimensional(name, dtype)?;
        let scales = match dtype {
            Dtype::I8 => self.unrounded(&format!("{name}.steps"))?.1.into(),
            _ => Vec::new(),
        };
        PieceTable::new(
            Stored {
                dtype,
                columns,
                bytes,
            },
            scales,
        )
        .filter(|_| shape[1] == columns)
        .ok_or_else(|| self.damaged(format_args!("{name} does not fit its encoder")))
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        str::from_utf8(self.entry(name, Dtype::U8)?.1)
            .map_err(|error| self.damaged(format_args!("{name}: {error}")))
    }

    pub fn vocabulary(&self, name: &str) -> Result<Vocabulary> {
        Vocabulary::from_bytes(self.entry(name, Dtype::U8)?.1)
            .ok_or_else(|| self.damaged(format_args!("{name} is not a list of names")))
    }

    pub fn hashed(&self, name: &str, key: Key) -> Result<HashedVocabulary> {
        HashedVocabulary::from_bytes(key, self.entry(name, Dtype::U8)?.1)
            .ok_or_else(|| self.damaged(format_args!("{name} is not a sorted list of hashes")))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.entry(name, Dtype::U8)?.1)
            .map_err(|error| self.damaged(format_args!("{name}: {error}")))
    }

    /// Overwrites `tensors` with what [`super::Contents::add_matrices`] stored.
    pub fn restore(&self, prefix: &str, tensors: &[Tensor]) -> Result<()> {
        for (number, tensor) in tensors.iter().enumerate() {
            tensor.upload(&self.floats_of_shape(
                &format!("{prefix}.{number}"),
                [tensor.height(), tensor.columns()],
            )?)?;
        }
        Ok(())
    }
}

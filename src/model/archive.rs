//! The container of models and checkpoints: a safetensors file of matrices and byte strings, with a
//! checksum.
//!
//! A matrix is stored as floats, or rounded to 8-bit integers beside `NAME.steps`, their scales: a
//! column of those for its rows, or a row for its columns. A table of word pieces may also have floats of 16 bits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::hashed::{HashedVocabulary, Key};
use super::piece_table::{PieceTable, round_weight};
use super::{Error, FORMAT, Result, Vocabulary};
use crate::device::matmul::{MAX_WEIGHT, scale_for};
use crate::device::{self, Batch, Device, Tensor};
use crate::files::write_atomically;
use crate::hub::Stored;
use crate::parameter::{Parameters, Role};

const FORMAT_KEY: &str = "nishan_format";
/// The last entry: the CRC-32 of the data of all others.
const CHECKSUM: &str = "checksum";
/// A matrix with fewer rows is never rounded.
const FEWEST_ROUNDED_ROWS: usize = 32;

const _: () = assert!(
    cfg!(target_endian = "little"),
    "safetensors are little-endian, and floats are not converted"
);

enum Floats<'a> {
    Tensor(Tensor),
    Host(Cow<'a, [f32]>),
}

impl Floats<'_> {
    fn inspect<T>(&self, look: impl FnOnce(&[f32]) -> T) -> device::Result<T> {
        match self {
            Floats::Tensor(tensor) => tensor.inspect(&Batch::default(), look),
            Floats::Host(floats) => Ok(look(floats)),
        }
    }
}

struct Matrix<'a> {
    name: String,
    shape: [usize; 2],
    floats: Floats<'a>,
    /// What it is to a layer, if anything.
    role: Option<Role>,
}

impl Matrix<'_> {
    /// The shape of its scales, if it may be rounded. An embedding has its own, and so has each
    /// output of a layer.
    fn scales_shape(&self) -> Option<[usize; 2]> {
        let [rows, columns] = self.shape;
        match self.role.filter(|_| rows >= FEWEST_ROUNDED_ROWS)? {
            Role::Embedding => Some([rows, 1]),
            Role::Weight => Some([1, columns]),
            Role::Bias | Role::Transitions => None,
        }
    }
}

#[derive(Default)]
pub struct Contents<'a> {
    matrices: Vec<Matrix<'a>>,
    piece_tables: Vec<(String, Cow<'a, PieceTable>)>,
    bytes: Vec<(String, Dtype, Vec<usize>, Cow<'a, [u8]>)>,
}

/// For each element of a matrix in turn, its place among scales of the given shape.
fn scale_places([rows, columns]: [usize; 2], scales: [usize; 2]) -> impl Iterator<Item = usize> {
    (0..rows).flat_map(move |row| {
        (0..columns).map(move |column| if scales[0] == 1 { column } else { row })
    })
}

impl<'a> Contents<'a> {
    fn add_tensor(&mut self, name: String, tensor: &Tensor, role: Option<Role>) {
        let shape = [tensor.height(), tensor.columns()];
        self.matrices.push(Matrix {
            name,
            shape,
            floats: Floats::Tensor(tensor.clone()),
            role,
        });
    }

    pub fn add_parameters(&mut self, parameters: &Parameters) {
        for (name, parameter) in parameters.iter() {
            self.add_tensor(name.clone(), parameter, Some(parameter.role));
        }
    }

    /// As `PREFIX.0`, `PREFIX.1` and so on.
    pub fn add_matrices(&mut self, prefix: &str, tensors: &[Tensor]) {
        for (number, tensor) in tensors.iter().enumerate() {
            self.add_tensor(format!("{prefix}.{number}"), tensor, None);
        }
    }

    /// A table of vectors that lives on the host.
    pub fn add_embeddings(&mut self, name: &str, columns: usize, floats: &'a [f32]) {
        let shape = [floats.len() / columns, columns];
        let floats = Floats::Host(floats.into());
        self.matrices.push(Matrix {
            name: name.into(),
            shape,
            floats,
            role: Some(Role::Embedding),
        });
    }

    /// The names can be read from the file, so none may be a word of a user's text.
    pub fn add_vocabulary(&mut self, name: impl Into<String>, vocabulary: &Vocabulary) {
        self.add_bytes(name.into(), vocabulary.to_bytes());
    }

    pub fn add_hashed(&mut self, name: impl Into<String>, vocabulary: &HashedVocabulary) {
        self.add_bytes(name.into(), vocabulary.to_bytes());
    }

    pub fn add_json(&mut self, name: &str, value: &impl Serialize) {
        self.add_bytes(
            name.into(),
            serde_json::to_vec(value).expect("descriptions are plain data"),
        );
    }

    pub fn add_text(&mut self, name: &str, text: &'a str) {
        self.bytes.push((
            name.into(),
            Dtype::U8,
            vec![text.len()],
            text.as_bytes().into(),
        ));
    }

    pub fn add_piece_table(&mut self, name: &str, table: &'a PieceTable) {
        self.piece_tables.push((name.into(), Cow::Borrowed(table)));
    }

    fn add_bytes(&mut self, name: String, bytes: Vec<u8>) {
        self.bytes
            .push((name, Dtype::U8, vec![bytes.len()], bytes.into()));
    }

    /// Rounds the large matrices to 8 bits.
    pub fn round(&mut self) -> Result<()> {
        for (_, table) in &mut self.piece_tables {
            if table.scales().is_empty() {
                *table = Cow::Owned(table.rounded());
            }
        }
        let rounded: Vec<Matrix> = self
            .matrices
            .extract_if(.., |matrix| matrix.scales_shape().is_some())
            .collect();
        for matrix in rounded {
            let scales_shape = matrix.scales_shape().expect("only these were taken");
            let Matrix {
                name,
                shape,
                floats,
                ..
            } = matrix;
            let mut scales = vec![0.0f32; scales_shape[0] * scales_shape[1]];
            let integers = floats.inspect(|floats| {
                let placed = || scale_places(shape, scales_shape).zip(floats);
                placed().for_each(|(place, value)| scales[place] = scales[place].max(value.abs()));
                scales
                    .iter_mut()
                    .for_each(|scale| *scale = scale_for(*scale, MAX_WEIGHT));
                placed()
                    .map(|(place, value)| round_weight(value / scales[place]))
                    .collect::<Vec<u8>>()
            })?;
            let floats = Floats::Host(scales.into());
            self.matrices.push(Matrix {
                name: format!("{name}.steps"),
                shape: scales_shape,
                floats,
                role: None,
            });
            self.bytes
                .push((name, Dtype::I8, shape.into(), integers.into()));
        }
        Ok(())
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, |out| self.write_to(out)).map_err(|source| Error::Write {
            path: path.into(),
            source,
        })
    }

    /// The name, type, shape and bytes of each entry that is not one of the matrices.
    fn others(&self) -> Vec<(String, Dtype, Vec<usize>, &[u8])> {
        let mut entries = Vec::new();
        for (name, table) in &self.piece_tables {
            let stored = table.stored();
            let rows = stored.rows();
            if !table.scales().is_empty() {
                let scales = bytemuck::cast_slice(table.scales());
                entries.push((format!("{name}.steps"), Dtype::F32, vec![rows, 1], scales));
            }
            entries.push((
                name.clone(),
                stored.dtype,
                vec![rows, stored.columns],
                stored.bytes,
            ));
        }
        for (name, dtype, shape, bytes) in &self.bytes {
            entries.push((name.clone(), *dtype, shape.clone(), bytes));
        }
        entries
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        // The matrices come first, so that they are aligned.
        let matrices = self
            .matrices
            .iter()
            .map(|Matrix { name, shape, .. }| (name.as_str(), Dtype::F32, shape.to_vec()));
        let others = self.others();
        let mut end = 0;
        let entries = matrices
            .chain(
                others
                    .iter()
                    .map(|(name, dtype, shape, _)| (name.as_str(), *dtype, shape.clone())),
            )
            .chain([(CHECKSUM, Dtype::U8, vec![4])])
            .map(|(name, dtype, shape)| {
                let start = end;
                end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
                (
                    name.to_owned(),
                    TensorInfo {
                        dtype,
                        shape,
                        data_offsets: (start, end),
                    },
                )
            });
        let format = HashMap::from([(FORMAT_KEY.to_owned(), FORMAT.to_string())]);
        let metadata =
            Metadata::new(Some(format), entries.collect()).expect("the entries lie end to end");
        let mut header = serde_json::to_vec(&metadata).expect("a header is plain data");
        header.resize(header.len().next_multiple_of(8), b' ');

        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        let mut checksum = crc32fast::Hasher::new();
        let mut put = |bytes: &[u8]| {
            checksum.update(bytes);
            out.write_all(bytes)
        };
        for Matrix { floats, .. } in &self.matrices {
            floats
                .inspect(|floats| put(bytemuck::cast_slice(floats)))
                .map_err(io::Error::other)??;
        }
        others.iter().try_for_each(|entry| put(entry.3))?;
        out.write_all(&checksum.finalize().to_le_bytes())
    }
}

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

    /// Overwrites `tensors` with what [`Contents::add_matrices`] stored.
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

//! Gathering the entries of an archive, and writing them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;

use super::FORMAT_KEY;
use crate::device::matmul::{MAX_WEIGHT, scale_for};
use crate::device::{self, Batch, Tensor};
use crate::files::write_atomically;
use crate::model::hashed::HashedVocabulary;
use crate::model::piece_table::{PieceTable, round_weight};
use crate::model::{Error, FORMAT, Result, Vocabulary};
use crate::parameter::{Parameters, Role};

/// The last entry: the CRC-32 of the data of all others.
const CHECKSUM: &str = "checksum";
/// A matrix with fewer rows is never rounded.
const FEWEST_ROUNDED_ROWS: usize = 32;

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

/// An entry whose bytes are ready to be written.
struct Entry<'a> {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Entry<'a> {
    fn new(
        name: &str,
        dtype: Dtype,
        shape: &[usize],
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Entry<'a> {
        Entry {
            name: name.into(),
            dtype,
            shape: shape.into(),
            bytes: bytes.into(),
        }
    }
}

#[derive(Default)]
pub struct Contents<'a> {
    matrices: Vec<Matrix<'a>>,
    piece_tables: Vec<(String, Cow<'a, PieceTable>)>,
    bytes: Vec<Entry<'a>>,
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
        self.bytes
            .push(Entry::new(name, Dtype::U8, &[text.len()], text.as_bytes()));
    }

    pub fn add_piece_table(&mut self, name: &str, table: &'a PieceTable) {
        self.piece_tables.push((name.into(), Cow::Borrowed(table)));
    }

    fn add_bytes(&mut self, name: String, bytes: Vec<u8>) {
        self.bytes
            .push(Entry::new(&name, Dtype::U8, &[bytes.len()], bytes));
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
                .push(Entry::new(&name, Dtype::I8, &shape, integers));
        }
        Ok(())
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, |out| self.write_to(out)).map_err(|source| Error::Write {
            path: path.into(),
            source,
        })
    }

    /// The entries that are not among the matrices.
    fn others(&self) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        for (name, table) in &self.piece_tables {
            let stored = table.stored();
            let rows = stored.rows();
            let scales: &[u8] = bytemuck::cast_slice(table.scales());
            if !scales.is_empty() {
                entries.push(Entry::new(
                    &format!("{name}.steps"),
                    Dtype::F32,
                    &[rows, 1],
                    scales,
                ));
            }
            entries.push(Entry::new(
                name,
                stored.dtype,
                &[rows, stored.columns],
                stored.bytes,
            ));
        }
        for entry in &self.bytes {
            entries.push(Entry::new(
                &entry.name,
                entry.dtype,
                &entry.shape,
                &*entry.bytes,
            ));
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
                    .map(|entry| (entry.name.as_str(), entry.dtype, entry.shape.clone())),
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
        others.iter().try_for_each(|entry| put(&entry.bytes))?;
        out.write_all(&checksum.finalize().to_le_bytes())
    }
}

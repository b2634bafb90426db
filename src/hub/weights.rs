//! A model's weights in safetensors files, by the names that BERT has for them. Pickled weights
//! can run code as they load, so they are never fetched or opened.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use super::config::Family;
use super::error::{Error, Result};
use super::source::{Fetched, Source};

const FILE: &str = "model.safetensors";
/// Lists the files of a model that has several.
const INDEX_FILE: &str = "model.safetensors.index.json";

/// Parts of other names, each with BERT's.
const OLD_NAMES: [(&str, &str); 2] = [(".gamma", ".weight"), (".beta", ".bias")];
const DISTILBERT_NAMES: [(&str, &str); 9] = [
    ("transformer.", "encoder."),
    ("q_lin", "self.query"),
    ("k_lin", "self.key"),
    ("v_lin", "self.value"),
    ("out_lin", "output.dense"),
    ("sa_layer_norm", "attention.output.LayerNorm"),
    ("ffn.lin1", "intermediate.dense"),
    ("ffn.lin2", "output.dense"),
    ("output_layer_norm", "output.LayerNorm"),
];

/// A matrix as a file has it. A vector is one row.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub dtype: Dtype,
    pub columns: usize,
    pub bytes: &'a [u8],
}

impl Stored<'_> {
    fn row_bytes(&self) -> usize {
        self.columns * self.dtype.bitsize() / 8
    }

    pub fn rows(&self) -> usize {
        self.bytes.len() / self.row_bytes()
    }

    /// Fills `floats` with the elements from the start of `row` on.
    pub fn read(&self, row: usize, floats: &mut [f32]) {
        let bytes =
            &self.bytes[row * self.row_bytes()..][..floats.len() * self.dtype.bitsize() / 8];
        // A file need not align its numbers, so they are copied.
        match self.dtype {
            Dtype::F32 => bytemuck::cast_slice_mut(floats).copy_from_slice(bytes),
            Dtype::F16 => {
                bytemuck::pod_collect_to_vec::<_, f16>(bytes).convert_to_f32_slice(floats)
            }
            Dtype::BF16 => {
                bytemuck::pod_collect_to_vec::<_, bf16>(bytes).convert_to_f32_slice(floats)
            }
            Dtype::I8 => {
                for (float, byte) in floats.iter_mut().zip(bytes) {
                    *float = byte.cast_signed().into();
                }
            }
            other => unreachable!("whoever makes a matrix refuses {other}"),
        }
    }
}

pub struct Weights {
    name: String,
    /// Each file, and where its numbers begin.
    files: Vec<(Mmap, usize)>,
    /// For each name, its file's number and its place there.
    entries: HashMap<String, (usize, TensorInfo)>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

fn paths(source: &Source, observe: &mut dyn FnMut(Fetched)) -> Result<Vec<PathBuf>> {
    if let Some(path) = source.find(FILE, observe)? {
        return Ok(vec![path]);
    }
    let help = "pickled weights, such as pytorch_model.bin, are never loaded; if you trust them, `save_pretrained` in transformers converts them";
    let index: Index = source
        .json(INDEX_FILE)?
        .ok_or_else(|| source.missing(FILE, help))?;
    let mut paths = Vec::new();
    for shard in index.weight_map.into_values().collect::<BTreeSet<_>>() {
        let is_beside_index = Path::new(&shard).file_name() == Some(shard.as_ref());
        let path = match is_beside_index && shard.ends_with(".safetensors") {
            true => source.find(&shard, observe)?,
            false => None,
        };
        paths.push(path.ok_or_else(|| source.damaged(format_args!("it lacks {shard}")))?);
    }
    Ok(paths)
}

fn name_in_bert(name: &str, family: Family) -> String {
    let prefixes = ["bert.", "roberta.", "distilbert."];
    let bare = prefixes
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);
    let own: &[_] = if family == Family::DistilBert {
        &DISTILBERT_NAMES
    } else {
        &[]
    };
    own.iter()
        .chain(&OLD_NAMES)
        .fold(bare.into(), |name: String, (old, new)| {
            name.replace(old, new)
        })
}

impl Weights {
    pub(super) fn open(
        source: &Source,
        family: Family,
        observe: &mut dyn FnMut(Fetched),
    ) -> Result<Weights> {
        let mut weights = Weights {
            name: source.name.clone(),
            files: Vec::new(),
            entries: HashMap::default(),
        };
        for path in paths(source, observe)? {
            // SAFETY: the Hub's cache never changes a file in place, and the map lasts only while
            // a model is made.
            let bytes = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
            let bytes = bytes.map_err(|source| Error::Read {
                path: path.clone(),
                source,
            })?;
            let (header, metadata) = SafeTensors::read_metadata(&bytes)
                .map_err(|error| source.damaged(format_args!("{}: {error}", path.display())))?;
            for (name, info) in metadata.tensors() {
                weights.entries.insert(
                    name_in_bert(&name, family),
                    (weights.files.len(), info.clone()),
                );
            }
            weights.files.push((bytes, size_of::<u64>() + header));
        }
        Ok(weights)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::Damaged {
            name: self.name.clone(),
            cause: cause.to_string(),
        }
    }

    /// A matrix with these columns, and with at least `rows` rows.
    pub fn matrix(&self, name: &str, [rows, columns]: [usize; 2]) -> Result<Stored<'_>> {
        let (file, info) = self
            .entries
            .get(name)
            .ok_or_else(|| self.damaged(format_args!("it lacks the weight {name}")))?;
        if !matches!(info.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            return Err(Error::Unsupported {
                name: self.name.clone(),
                what: format!("weights of type {}", info.dtype),
            });
        }
        let (bytes, start) = &self.files[*file];
        let stored = Stored {
            dtype: info.dtype,
            columns,
            bytes: &bytes[*start..][info.data_offsets.0..info.data_offsets.1],
        };
        if info.shape.last() != Some(&columns) || stored.rows() < rows {
            let shape = &info.shape;
            return Err(self.damaged(format_args!(
                "{name} has the shape {shape:?}, but config.json calls for [{rows}, {columns}]"
            )));
        }
        Ok(stored)
    }

    /// The first rows of a matrix.
    pub fn floats(&self, name: &str, shape: [usize; 2]) -> Result<Vec<f32>> {
        let stored = self.matrix(name, shape)?;
        let mut floats = vec![0.0; shape[0] * shape[1]];
        stored.read(0, &mut floats);
        if !floats.iter().all(|float| float.is_finite()) {
            return Err(self.damaged(format_args!("{name} has numbers that are not finite")));
        }
        Ok(floats)
    }
}

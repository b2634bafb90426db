//! A transformer's embeddings of word pieces. They are most of a multilingual model and are never
//! trained, so they stay on the host in the form in which they are stored.

use half::f16;
use half::slice::HalfFloatSliceExt;
use safetensors::Dtype;

use crate::device::matmul::{MAX_WEIGHT, scale_for};
use crate::hub::Stored;

#[derive(Clone)]
pub struct PieceTable {
    dtype: Dtype,
    columns: usize,
    bytes: Vec<u8>,
    /// With 8-bit integers, the scale of each row.
    scales: Vec<f32>,
}

/// The matrix in half precision, if that loses nothing, as with a model that was trained so.
fn exact_halves(stored: Stored) -> Option<Vec<u8>> {
    let mut row = vec![0.0; stored.columns];
    let mut halves = vec![f16::ZERO; stored.columns];
    let mut rounded = row.clone();
    let mut bytes = Vec::with_capacity(stored.rows() * size_of_val(&halves[..]));
    for number in 0..stored.rows() {
        stored.read(number, &mut row);
        halves.convert_from_f32_slice(&row);
        halves.convert_to_f32_slice(&mut rounded);
        if bytemuck::cast_slice::<_, u8>(&rounded) != bytemuck::cast_slice::<_, u8>(&row) {
            return None;
        }
        bytes.extend_from_slice(bytemuck::cast_slice(&halves));
    }
    Some(bytes)
}

impl PieceTable {
    /// `None` unless it has floats, or integers and a scale for each row.
    pub fn new(stored: Stored, scales: Vec<f32>) -> Option<PieceTable> {
        let is_sound = match stored.dtype {
            Dtype::F32 | Dtype::F16 | Dtype::BF16 => scales.is_empty(),
            Dtype::I8 => scales.len() == stored.rows(),
            _ => false,
        };
        is_sound.then(|| PieceTable {
            dtype: stored.dtype,
            columns: stored.columns,
            bytes: stored.bytes.into(),
            scales,
        })
    }

    /// As small as it can be without rounding.
    pub fn compact(stored: Stored) -> PieceTable {
        let (dtype, bytes) = match exact_halves(stored) {
            Some(bytes) => (Dtype::F16, bytes),
            None => (stored.dtype, stored.bytes.into()),
        };
        PieceTable {
            dtype,
            columns: stored.columns,
            bytes,
            scales: Vec::new(),
        }
    }

    pub fn stored(&self) -> Stored<'_> {
        Stored {
            dtype: self.dtype,
            columns: self.columns,
            bytes: &self.bytes,
        }
    }

    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    pub fn read(&self, piece: usize, vector: &mut [f32]) {
        self.stored().read(piece, vector);
        if let Some(scale) = self.scales.get(piece) {
            vector.iter_mut().for_each(|value| *value *= scale);
        }
    }

    /// In 8-bit integers.
    pub fn rounded(&self) -> PieceTable {
        let rows = self.stored().rows();
        let mut vector = vec![0.0; self.columns];
        let mut bytes = Vec::with_capacity(rows * self.columns);
        let mut scales = Vec::with_capacity(rows);
        for piece in 0..rows {
            self.read(piece, &mut vector);
            let largest = vector
                .iter()
                .fold(0.0f32, |largest, value| largest.max(value.abs()));
            let scale = scale_for(largest, MAX_WEIGHT);
            bytes.extend(vector.iter().map(|value| round_weight(value / scale)));
            scales.push(scale);
        }
        PieceTable {
            dtype: Dtype::I8,
            columns: self.columns,
            bytes,
            scales,
        }
    }
}

/// The byte of the nearest 8-bit integer.
pub fn round_weight(scaled: f32) -> u8 {
    (scaled.round() as i8).cast_unsigned()
}
